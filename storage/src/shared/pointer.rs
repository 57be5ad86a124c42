//! What stands in the data directory for a rowgroup file on shared storage.
//!
//! ```text
//! "3shared1" | owner | lease | id | length | the object's first 48 bytes | XXH3 of all that
//! ```

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::Path;

use bytes::{Buf, BufMut};
use serde::{Deserialize, Serialize};
use threescore_types::Result;
use xxhash_rust::xxh3::xxh3_64;

use super::{Objects, Prefix, SharedStorage};
use crate::FailPoint;
use crate::encryption::HEADER_BYTES;

const MAGIC: &[u8; 8] = b"3shared1";
/// No rowgroup file is so short.
pub(super) const POINTER_BYTES: usize = MAGIC.len() + 4 * 8 + HEADER_BYTES + 8;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Pointer {
    pub prefix: Prefix,
    pub id: u64,
    length: u64,
    /// Says which key it is under, if any.
    pub header: Vec<u8>,
}

impl Pointer {
    /// Writes a new object.
    pub fn store(objects: &dyn Objects, prefix: Prefix, bytes: Vec<u8>) -> Result<Self> {
        let (length, header) = (bytes.len() as u64, bytes[..HEADER_BYTES].to_vec());
        let pointer = Self { prefix, id: rand::random(), length, header };
        FailPoint::SharedWrite.hit()?;
        objects.write(&pointer.name(), bytes).map(|()| pointer)
    }

    pub fn name(&self) -> String {
        let Prefix { owner, lease } = self.prefix;
        format!("{owner:016x}/{lease:016x}{:016x}.parquet", self.id)
    }

    /// The lease and the id in the last part of a name, or of its draft's.
    pub(super) fn parse_name(name: &str) -> Option<(u64, u64)> {
        let digits =
            name.split_once(".parquet").map(|it| it.0).filter(|digits| digits.len() == 32)?;
        let both = u128::from_str_radix(digits, 16).ok()?;
        Some(((both >> 64) as u64, both as u64))
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = MAGIC.to_vec();
        let numbers = [self.prefix.owner, self.prefix.lease, self.id, self.length];
        numbers.into_iter().for_each(|number| bytes.put_u64_le(number));
        bytes.extend(&self.header);
        bytes.put_u64_le(xxh3_64(&bytes));
        bytes
    }

    /// `None` for any other file.
    pub fn read(file: &File) -> io::Result<Option<Self>> {
        if file.metadata()?.len() != POINTER_BYTES as u64 {
            return Ok(None);
        }
        let mut bytes = [0; POINTER_BYTES];
        file.read_exact_at(&mut bytes, 0)?;
        let mut rest = &bytes[MAGIC.len()..];
        let [owner, lease, id, length] = std::array::from_fn(|_| rest.get_u64_le());
        let header = rest[..HEADER_BYTES].to_vec();
        let pointer = Self { prefix: Prefix { owner, lease }, id, length, header };
        match pointer.to_bytes() == bytes {
            true => Ok(Some(pointer)),
            false => Err(io::Error::new(ErrorKind::InvalidData, "it fails its checksum")),
        }
    }
}

/// The bytes of a file as they are stored, wherever that is.
pub(crate) enum StoredFile<'a> {
    Local(File),
    Shared(Pointer, &'a dyn Objects),
}

impl<'a> StoredFile<'a> {
    pub fn open(path: &Path, shared: Option<&'a SharedStorage>) -> io::Result<Self> {
        let file = File::open(path)?;
        let is_rowgroup = path.extension().is_some_and(|it| it == "parquet");
        match (if is_rowgroup { Pointer::read(&file)? } else { None }, shared) {
            (None, _) => Ok(Self::Local(file)),
            (Some(pointer), Some(shared)) => Ok(Self::Shared(pointer, &*shared.objects)),
            (Some(_), None) => {
                Err(io::Error::other("it is on shared storage, and cluster.storage is not set"))
            }
        }
    }

    pub fn length(&self) -> io::Result<u64> {
        match self {
            Self::Local(file) => Ok(file.metadata()?.len()),
            Self::Shared(pointer, _) => Ok(pointer.length),
        }
    }

    /// Zeros if the file is too short to have one.
    pub fn header(&self) -> io::Result<Vec<u8>> {
        let mut header = vec![0; HEADER_BYTES];
        match self {
            Self::Shared(pointer, _) => header.clone_from(&pointer.header),
            Self::Local(file) => match file.read_exact_at(&mut header, 0) {
                Err(error) if error.kind() == ErrorKind::UnexpectedEof => header.fill(0),
                other => other?,
            },
        }
        Ok(header)
    }

    pub fn read_exact_at(&self, bytes: &mut [u8], offset: u64) -> io::Result<()> {
        match self {
            Self::Local(file) => file.read_exact_at(bytes, offset),
            Self::Shared(..) if bytes.is_empty() => Ok(()),
            Self::Shared(pointer, objects) => {
                let read = objects.read(&pointer.name(), offset..offset + bytes.len() as u64);
                io::Read::read_exact(&mut &read.map_err(io::Error::other)?[..], bytes)
            }
        }
    }
}
