//! A RocksDB environment whose every file is in the format of [`super::cipher`].

use std::slice;

use librocksdb_sys::rocksdb_env_t;

use super::cipher::{FileKey, HEADER_BYTES, Key};

/// As in env.cc.
#[repr(C)]
struct Cipher {
    key: *mut Key,
    header_bytes: usize,
    write_header: extern "C" fn(&Key, &mut [u8; HEADER_BYTES]),
    open_file: unsafe extern "C" fn(&Key, *const u8, usize) -> Option<Box<FileKey>>,
    apply: unsafe extern "C" fn(&FileKey, u64, *mut u8, usize),
    close_file: extern "C" fn(Box<FileKey>),
    release: extern "C" fn(Box<Key>),
}

unsafe extern "C" {
    #[expect(improper_ctypes, reason = "C++ only hands the keys back")]
    fn threescore_encrypted_env(cipher: &Cipher) -> *mut rocksdb_env_t;
}

pub(crate) fn encrypted_env(key: &Key) -> rocksdb::Env {
    let cipher = Cipher {
        key: Box::into_raw(Box::new(key.clone())),
        header_bytes: HEADER_BYTES,
        write_header,
        open_file,
        apply,
        close_file: free,
        release: free,
    };
    // SAFETY: the shim copies `cipher`, owns its key from here on, and returns a new environment.
    unsafe { rocksdb::Env::from_raw(threescore_encrypted_env(&cipher)) }
}

extern "C" fn write_header(key: &Key, header: &mut [u8; HEADER_BYTES]) {
    *header = key.new_file().0;
}

/// # Safety
/// `header` must point to `length` bytes.
unsafe extern "C" fn open_file(
    key: &Key,
    header: *const u8,
    length: usize,
) -> Option<Box<FileKey>> {
    // A crash can leave a new file with less than its header, and so with nothing to decrypt.
    if length < HEADER_BYTES {
        return Some(Box::new(FileKey::random()));
    }
    // SAFETY: as required of the caller.
    key.open_file(unsafe { slice::from_raw_parts(header, length) }).map(Box::new)
}

/// # Safety
/// `data` must point to `length` bytes that nothing else uses meanwhile.
unsafe extern "C" fn apply(key: &FileKey, offset: u64, data: *mut u8, length: usize) {
    if length > 0 {
        // SAFETY: as required of the caller.
        key.apply(offset, unsafe { slice::from_raw_parts_mut(data, length) });
    }
}

extern "C" fn free<T>(_: Box<T>) {}
