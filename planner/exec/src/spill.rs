//! The files to which queries spill.
//!
//! Each has no name, and is encrypted under a key that exists only in memory. So whatever the
//! database and however the server ends, nothing readable is left.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use bytes::Bytes;
use datafusion_common::{DataFusionError, Result};
use datafusion_execution::{SpillFile, SpillWriter, TempFileFactory};
use futures::{Stream, stream};
use threescore_storage::FileKey;

const PIECE_BYTES: usize = 128 << 10;

pub struct SpillDirectory(pub PathBuf);

#[derive(Clone)]
struct Spill(Arc<Contents>);

struct Contents {
    file: File,
    key: FileKey,
    length: AtomicU64,
}

struct Writer(BufWriter<Spill>);

impl TempFileFactory for SpillDirectory {
    fn create_temp_file(&self, _: &str) -> Result<Arc<dyn SpillFile>> {
        std::fs::create_dir_all(&self.0)?;
        let (file, key) = (tempfile::tempfile_in(&self.0)?, FileKey::random());
        Ok(Arc::new(Spill(Arc::new(Contents { file, key, length: AtomicU64::new(0) }))))
    }
}

impl Spill {
    fn length(&self) -> u64 {
        self.0.length.load(Ordering::Acquire)
    }

    fn piece(&self, offset: u64) -> Result<Option<Bytes>> {
        let mut piece = vec![0; PIECE_BYTES.min((self.length() - offset) as usize)];
        self.0.file.read_exact_at(&mut piece, offset)?;
        self.0.key.apply(offset, &mut piece);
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
        let (mut piece, offset) = (bytes[..bytes.len().min(PIECE_BYTES)].to_vec(), self.length());
        self.0.key.apply(offset, &mut piece);
        self.0.file.write_all_at(&piece, offset)?;
        self.0.length.fetch_add(piece.len() as u64, Ordering::Release);
        Ok(piece.len())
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
