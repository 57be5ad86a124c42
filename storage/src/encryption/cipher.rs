//! The format of an encrypted file: a header, then the clear file under AES-256 in counter mode.
//!
//! ```text
//! "3scrypt1" | id of the database's key (8 bytes) | salt (32 bytes) | contents
//! ```
//!
//! Each file has a key of its own, derived from the database's and the salt, and no byte of a file
//! is ever written twice. So no part of a key stream is used twice, and any range can be read alone.

use ring::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};
use ring::hmac;

const MAGIC: &[u8; 8] = b"3scrypt1";
const ID_BYTES: usize = 8;
pub(crate) const KEY_BYTES: usize = 32;
pub(crate) const HEADER_BYTES: usize = MAGIC.len() + ID_BYTES + KEY_BYTES;
/// The key stream starts anew, under the next nonce, after this many bytes.
const PAGE_BYTES: usize = 4096;

/// A database's key or the server's. Has no `Debug`, so that it cannot reach a log.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub(crate) struct Key(pub [u8; KEY_BYTES]);

/// Encrypts and decrypts one file.
pub struct FileKey(LessSafeKey);

fn aes(key: &[u8]) -> LessSafeKey {
    LessSafeKey::new(UnboundKey::new(&AES_256_GCM, key).expect("a key has 32 bytes"))
}

pub(crate) fn is_encrypted(header: &[u8]) -> bool {
    header.starts_with(MAGIC)
}

impl Key {
    pub fn random() -> Self {
        Self(rand::random())
    }

    fn derive(&self, purpose: &[u8]) -> hmac::Tag {
        hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &self.0), purpose)
    }

    pub fn for_backups(&self) -> Self {
        Self(self.derive(b"backup").as_ref().try_into().expect("a tag has 32 bytes"))
    }

    fn header_start(&self) -> Vec<u8> {
        [&MAGIC[..], &self.derive(b"id").as_ref()[..ID_BYTES]].concat()
    }

    pub fn new_file(&self) -> ([u8; HEADER_BYTES], FileKey) {
        let mut header: [u8; HEADER_BYTES] = rand::random();
        header[..MAGIC.len() + ID_BYTES].copy_from_slice(&self.header_start());
        (header, FileKey(aes(self.derive(&header).as_ref())))
    }

    /// `None` unless the header is that of a file under this key.
    pub fn open_file(&self, header: &[u8]) -> Option<FileKey> {
        (header.len() == HEADER_BYTES && header.starts_with(&self.header_start()))
            .then(|| FileKey(aes(self.derive(header).as_ref())))
    }

    /// Another key under this one.
    pub fn wrap(&self, key: &Key) -> Vec<u8> {
        self.seal(&key.0)
    }

    /// With AES-GCM.
    pub fn seal(&self, secret: &[u8]) -> Vec<u8> {
        let (nonce, mut sealed): ([u8; NONCE_LEN], _) = (rand::random(), secret.to_vec());
        aes(&self.0)
            .seal_in_place_append_tag(
                Nonce::assume_unique_for_key(nonce),
                Aad::empty(),
                &mut sealed,
            )
            .expect("a secret is short enough to seal");
        [&nonce[..], &sealed].concat()
    }

    /// `None` unless this is the key that wrapped it.
    pub fn unwrap(&self, wrapped: &[u8]) -> Option<Key> {
        Some(Key(self.unseal(wrapped)?.try_into().ok()?))
    }

    pub fn unseal(&self, sealed: &[u8]) -> Option<Vec<u8>> {
        let (nonce, sealed) = sealed.split_first_chunk()?;
        let (nonce, mut sealed) = (Nonce::assume_unique_for_key(*nonce), sealed.to_vec());
        let opened = aes(&self.0).open_in_place(nonce, Aad::empty(), &mut sealed).ok()?;
        Some(opened.to_vec())
    }
}

impl FileKey {
    /// For a file that no other process will ever read.
    pub fn random() -> Self {
        Self(aes(&Key::random().0))
    }

    /// Encrypts, or decrypts, the bytes at this offset in the file as it is stored.
    pub fn apply(&self, offset: u64, data: &mut [u8]) {
        let mut page = offset / PAGE_BYTES as u64;
        let skipped = (offset % PAGE_BYTES as u64) as usize;
        let unaligned = if skipped == 0 { 0 } else { data.len().min(PAGE_BYTES - skipped) };
        let (first, rest) = data.split_at_mut(unaligned);
        if !first.is_empty() {
            let padded = &mut [0; PAGE_BYTES][..skipped + unaligned];
            padded[skipped..].copy_from_slice(first);
            self.apply_to_page(page, padded);
            first.copy_from_slice(&padded[skipped..]);
            page += 1;
        }
        (page..)
            .zip(rest.chunks_mut(PAGE_BYTES))
            .for_each(|(page, it)| self.apply_to_page(page, it));
    }

    /// ring has counter mode only as GCM, which is that and a tag. The tag is never kept.
    fn apply_to_page(&self, page: u64, data: &mut [u8]) {
        let mut nonce = [0; NONCE_LEN];
        nonce[4..].copy_from_slice(&page.to_be_bytes());
        let nonce = Nonce::assume_unique_for_key(nonce);
        let _tag = (self.0.seal_in_place_separate_tag(nonce, Aad::empty(), data))
            .expect("a page is short enough to seal");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_range_decrypts_by_itself() {
        let (key, clear) = (Key::random(), Vec::from_iter((0..20_000).map(|at| (at % 251) as u8)));
        let ((header, file), mut stored) = (key.new_file(), clear.clone());
        file.apply(0, &mut stored);
        assert!(stored.windows(16).all(|part| part != &clear[..16]));
        let file = key.open_file(&header).unwrap();
        for range in [0..1, 1..4095, 4095..4097, 4096..8192, 5000..20_000, 7..7] {
            let mut part = stored[range.clone()].to_vec();
            file.apply(range.start as u64, &mut part);
            assert_eq!(part, clear[range]);
        }
    }

    #[test]
    fn another_key_opens_nothing() {
        let (key, other, inner) = (Key::random(), Key::random(), Key::random());
        assert!(other.open_file(&key.new_file().0).is_none());
        assert!(other.unwrap(&key.wrap(&inner)).is_none());
        assert_eq!(key.unwrap(&key.wrap(&inner)).unwrap().0, inner.0);
    }
}
