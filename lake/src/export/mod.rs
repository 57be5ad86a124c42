//! Writes a result into a folder, on several threads, and takes the files away unless they are kept.

mod parquet;
mod text;

use std::sync::Arc;
use std::thread::{self, JoinHandle};

use arrow::array::RecordBatch;
use object_store::buffered::BufWriter;
use object_store::path::Path;
use object_store::{Error, ObjectStoreExt};
use threescore_types::{Result, SqlError, sql_error};
use tokio::io::AsyncWriteExt;
use tokio::sync::mpsc;

use crate::listing::{Pattern, Reach};
use crate::{Caller, Codec, Column, Format, Place, Store, runtime};

/// Each file in turn takes this many rows, so that a small result is one file.
const RUN_ROWS: usize = 1 << 17;
const BATCHES_WAITING_MAX: usize = 32;
const UPLOAD_PARTS_AT_ONCE: usize = 2;

/// Turns batches into the bytes of one file.
trait Encoder: Send {
    /// Gives the bytes that are ready.
    fn encode(&mut self, batch: &RecordBatch) -> Result<Vec<u8>>;

    fn finish(self: Box<Self>) -> Result<Vec<u8>>;
}

pub struct Export {
    format: Format,
    columns: Arc<[Column]>,
    folder: Path,
    name: String,
    files_max: usize,
    rows: usize,
    // The writers are dropped first, so that none is still at work when its file is removed.
    writers: Vec<Writer>,
    written: Written,
}

/// Files that are removed when this is dropped.
pub struct Written {
    store: Arc<Store>,
    paths: Vec<Path>,
}

struct Writer {
    /// `None` on the channel completes the file. Closing the channel abandons it.
    batches: Option<mpsc::Sender<Option<RecordBatch>>>,
    thread: Option<JoinHandle<Result<()>>>,
}

impl Export {
    /// The files' names start with `name`.
    pub fn start(
        place: &Place,
        format: Format,
        columns: Arc<[Column]>,
        (name, files_max): (String, usize),
        caller: &Caller,
    ) -> Result<Self> {
        let (pattern, location) = (Pattern::new(&place.location, Reach::Deep)?, &place.location);
        if pattern.wildcards > 0 {
            return Err(sql_error!(
                InvalidParameterValue,
                "cannot write to \"{location}\", which has a wildcard"
            ));
        }
        let (folder, store) = (pattern.prefix.clone(), place.store.clone());
        let found = caller.wait(async move { pattern.list(&store).await })?;
        if let Some(file) = found.iter().flatten().find(|file| file.meta.size > 0) {
            return Err(sql_error!(DuplicateFile, "\"{location}\" already holds data")
                .detail(format!("It has the file \"{}\".", file.name()))
                .hint("Choose another LOCATION, or remove the files."));
        }
        let written = Written { store: place.store.clone(), paths: Vec::new() };
        let mut export = Self {
            format,
            columns,
            folder,
            name,
            files_max,
            rows: 0,
            writers: Vec::new(),
            written,
        };
        // Even a result without rows has a file, as a store has no empty folders.
        export.add_writer()?;
        Ok(export)
    }

    fn add_writer(&mut self) -> Result<()> {
        let (encoder, extension): (Box<dyn Encoder>, _) = match &self.format {
            Format::Text(format) => {
                let extension = if format.codec == Some(Codec::Gzip) { "txt.gz" } else { "txt" };
                (Box::new(text::TextEncoder::new(format, &self.columns)?), extension)
            }
            Format::Parquet(codec) => {
                (Box::new(parquet::ParquetEncoder::new(*codec, &self.columns)?), "parquet")
            }
            Format::Delta => return Err(SqlError::unsupported("writing a Delta table")),
        };
        let path =
            self.folder.clone().join(format!("{}_{}.{extension}", self.name, self.writers.len()));
        let (store, (sender, receiver)) =
            (self.written.store.clone(), mpsc::channel(BATCHES_WAITING_MAX));
        store.admit(&path)?;
        self.written.paths.push(path.clone());
        let write =
            move || runtime::handle().block_on(write_file(&store, &path, encoder, receiver));
        let thread = thread::Builder::new().name("export".to_owned()).spawn(write)?;
        self.writers.push(Writer { batches: Some(sender), thread: Some(thread) });
        Ok(())
    }

    pub async fn write(&mut self, batch: RecordBatch) -> Result<()> {
        let turn = self.rows / RUN_ROWS % self.files_max;
        while self.writers.len() <= turn {
            self.add_writer()?;
        }
        self.rows += batch.num_rows();
        self.writers[turn].send(Some(batch)).await
    }

    /// Gives the number of rows, once they are durable.
    pub async fn finish(mut self) -> Result<(u64, Written)> {
        for writer in &mut self.writers {
            writer.send(None).await?;
        }
        self.writers.iter_mut().try_for_each(Writer::join)?;
        Ok((self.rows as u64, self.written))
    }
}

async fn write_file(
    store: &Store,
    path: &Path,
    mut encoder: Box<dyn Encoder>,
    mut batches: mpsc::Receiver<Option<RecordBatch>>,
) -> Result<()> {
    let mut upload = BufWriter::new(store.objects.clone(), path.clone())
        .with_max_concurrency(UPLOAD_PARTS_AT_ONCE);
    let failed = |error| store.failure("write", path, error);
    let send_all = async {
        loop {
            match batches.recv().await {
                Some(Some(batch)) if !batches.is_closed() => {
                    upload.put(encoder.encode(&batch)?.into()).await.map_err(failed)?;
                }
                Some(None) => return upload.put(encoder.finish()?.into()).await.map_err(failed),
                _ => return Err(sql_error!(QueryCanceled, "the export was abandoned")),
            }
        }
    };
    if let Err(error) = send_all.await {
        let _nothing_more_can_be_done = upload.abort().await;
        return Err(error);
    }
    let completed = upload.shutdown().await;
    completed.map_err(|error| failed(Error::Generic { store: "upload", source: error.into() }))?;
    store.sync(path)
}

impl Writer {
    async fn send(&mut self, batch: Option<RecordBatch>) -> Result<()> {
        match &self.batches {
            Some(batches) if batches.send(batch).await.is_ok() => Ok(()),
            _ => self.join().and(Err(SqlError::internal("an export ended early"))),
        }
    }

    fn join(&mut self) -> Result<()> {
        let ended = self.thread.take().map_or(Ok(Ok(())), JoinHandle::join);
        ended.unwrap_or_else(|_| Err(SqlError::internal("an export panicked")))
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        self.batches = None;
        let _the_statement_has_its_own_error = self.join();
    }
}

impl Written {
    pub fn keep(mut self) {
        self.paths.clear();
    }
}

impl Drop for Written {
    fn drop(&mut self) {
        for path in self.paths.drain(..) {
            let store = self.store.clone();
            let remove = runtime::run(async move {
                match store.objects.delete(&path).await {
                    Ok(()) | Err(Error::NotFound { .. }) => Ok(()),
                    Err(error) => Err(store.failure("remove", &path, error)),
                }
            });
            // On a thread of its own, as this one may be inside a runtime.
            if let Ok(Err(error)) = thread::spawn(|| runtime::handle().block_on(remove)).join() {
                tracing::warn!(%error, "a failed export may have left a file");
            }
        }
    }
}
