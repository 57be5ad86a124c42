//! The files to which queries spill.
//!
//! Each has no name, and is encrypted under a key that exists only in memory. So whatever the
//! database and however the server ends, nothing readable is left.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bytes::Bytes;
use datafusion_common::{DataFusionError, Result};
use datafusion_execution::{SpillFile, SpillWriter, TempFileFactory};
use futures::{Stream, stream};
use threescore_functions::to_datafusion;
use threescore_storage::FileKey;
use threescore_types::{SqlError, sql_error};

const PIECE_BYTES: usize = 128 << 10;

pub struct SpillDirectory {
    path: PathBuf,
    usage: Arc<Usage>,
}

/// Of all the files together.
struct Usage {
    bytes: AtomicU64,
    bytes_max: u64,
}

#[derive(Clone)]
pub(super) struct Spill(Arc<Contents>);

struct Contents {
    file: File,
    key: FileKey,
    length: AtomicU64,
    usage: Arc<Usage>,
}

struct Writer(BufWriter<Spill>);

impl SpillDirectory {
    pub fn new(path: PathBuf, bytes_max: u64) -> Self {
        Self { path, usage: Arc::new(Usage { bytes: AtomicU64::new(0), bytes_max }) }
    }

    pub fn used_bytes(&self) -> u64 {
        self.usage.bytes.load(Relaxed)
    }

    pub(super) fn create(&self) -> Result<Spill, SqlError> {
        std::fs::create_dir_all(&self.path)?;
        let (file, key) = (tempfile::tempfile_in(&self.path)?, FileKey::random());
        let usage = Arc::clone(&self.usage);
        Ok(Spill(Arc::new(Contents { file, key, length: AtomicU64::new(0), usage })))
    }
}

impl TempFileFactory for SpillDirectory {
    fn create_temp_file(&self, _: &str) -> Result<Arc<dyn SpillFile>> {
        Ok(Arc::new(self.create().map_err(to_datafusion)?))
    }
}

impl Drop for Contents {
    fn drop(&mut self) {
        self.usage.bytes.fetch_sub(*self.length.get_mut(), Relaxed);
    }
}

impl Spill {
    fn length(&self) -> u64 {
        self.0.length.load(Relaxed)
    }

    pub fn append(&self, mut bytes: Vec<u8>) -> Result<Range<u64>, SqlError> {
        let (Contents { file, key, length, usage }, count) = (&*self.0, bytes.len() as u64);
        let offset = length.fetch_add(count, Relaxed);
        if usage.bytes.fetch_add(count, Relaxed) + count > usage.bytes_max {
            return Err(sql_error!(ConfigurationLimitExceeded, "spill files exceed their limit")
                .detail(format!("All statements together may spill {} MiB.", usage.bytes_max >> 20))
                .hint("Raise memory.spill_limit, or memory.limit."));
        }
        key.apply(offset, &mut bytes);
        file.write_all_at(&bytes, offset)?;
        Ok(offset..offset + count)
    }

    pub fn read(&self, extent: Range<u64>) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; (extent.end - extent.start) as usize];
        self.0.file.read_exact_at(&mut bytes, extent.start)?;
        self.0.key.apply(extent.start, &mut bytes);
        Ok(bytes)
    }

    fn piece(&self, offset: u64) -> Result<Option<Bytes>> {
        let piece = self.read(offset..self.length().min(offset + PIECE_BYTES as u64))?;
        Ok((!piece.is_empty()).then(|| piece.into()))
    }
}

impl SpillFile for Spill {
    fn size(&self) -> Option<u64> {
        Some(self.length())
    }

    fn read_stream(&self) -> Result<Pin<Box<dyn Stream<Item = Result<Bytes>> + Send>>> {
        Ok(Box::pin(stream::try_unfold((self.clone(), 0), |(spill, offset)| async move {
            Ok::<_, DataFusionError>(spill.piece(offset)?.map(|piece| {
                let next = offset + piece.len() as u64;
                (piece, (spill, next))
            }))
        })))
    }

    fn open_writer(&self) -> Result<Box<dyn SpillWriter>> {
        Ok(Box::new(Writer(BufWriter::with_capacity(PIECE_BYTES, self.clone()))))
    }
}

impl Write for Spill {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let piece = &bytes[..bytes.len().min(PIECE_BYTES)];
        self.append(piece.to_vec()).map(|_| piece.len()).map_err(io::Error::other)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Write for Writer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

impl SpillWriter for Writer {
    fn finish(&mut self) -> Result<()> {
        Ok(self.flush()?)
    }
}
