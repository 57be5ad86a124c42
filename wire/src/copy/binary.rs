//! The framing of binary COPY: a header, rows of counted values, and a trailer.

use threescore_types::{Result, bail};

/// The signature, no flags, and no extension.
pub(super) const HEADER: &[u8; 19] = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0";
const SIGNATURE_BYTES: usize = 11;

/// Stands where the next row's count of values would.
pub(super) const TRAILER: i16 = -1;

/// Checks the header at the start of `bytes` and gives its length, once all of it is there.
pub(super) fn header_length(bytes: &[u8]) -> Result<Option<usize>> {
    let compared = bytes.len().min(SIGNATURE_BYTES);
    if bytes[..compared] != HEADER[..compared] {
        bail!(BadCopyFileFormat, "COPY file signature not recognized");
    }
    let mut rest = Cursor(&bytes[compared..]);
    let (Some(flags), Some(extension)) = (rest.int32(), rest.int32()) else { return Ok(None) };
    if flags >> 16 != 0 {
        bail!(BadCopyFileFormat, "unrecognized critical flags in COPY file header");
    }
    if extension < 0 {
        bail!(BadCopyFileFormat, "invalid COPY file header (wrong length)");
    }
    Ok(Some(HEADER.len() + extension as usize).filter(|length| *length <= bytes.len()))
}

/// Each method gives `None` when the bytes end too soon.
pub(super) struct Cursor<'a>(pub &'a [u8]);

impl<'a> Cursor<'a> {
    pub fn int16(&mut self) -> Option<i16> {
        let (bytes, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(i16::from_be_bytes(*bytes))
    }

    fn int32(&mut self) -> Option<i32> {
        let (bytes, rest) = self.0.split_first_chunk()?;
        self.0 = rest;
        Some(i32::from_be_bytes(*bytes))
    }

    /// A value, or NULL.
    pub fn value(&mut self) -> Option<Option<&'a [u8]>> {
        match self.int32()? {
            -1 => Some(None),
            length => self.0.split_off(..length as usize).map(Some),
        }
    }

    pub fn skip_row(&mut self) -> Option<()> {
        (0..self.int16()?).try_for_each(|_| self.value().map(drop))
    }
}
