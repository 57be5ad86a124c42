//! Reads a dataset on every core.
//!
//! A few threads open the files and cut them into parts: blocks of text, or row groups. Each lane
//! takes the next part and decodes it, so one large file is shared out as well as many small ones.

mod columns;
mod rejects;

use std::fmt;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use arrow::array::{ArrayRef, BooleanArray, RecordBatch};
use arrow::compute::filter_record_batch;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use threescore_plan::{Bound, FileReading, Files};
use threescore_types::{Result, SqlError, batch_of};
use tokio::sync::{Mutex, mpsc};

pub use self::columns::{Binding, Column, Origin};
pub(crate) use self::columns::{Layout, Slot, place_of};
use self::rejects::Tally;
pub(crate) use self::rejects::{BadRow, Decoded, located};
pub use self::rejects::{RejectLimit, Rejects};
use crate::dataset::Listing;
use crate::listing::File;
use crate::{Dataset, Format, parquet, runtime, text};

/// Less than this is not worth another lane, and is read in order.
const LANE_BYTES_MIN: u64 = 2 << 20;
/// The guesses from which rows are estimated.
const TEXT_BYTES_PER_VALUE: f64 = 8.0;
const PARQUET_BYTES_PER_VALUE: f64 = 3.0;

#[derive(Clone)]
pub struct Scan {
    pub dataset: Arc<Dataset>,
    pub columns: Arc<[Column]>,
    pub binding: Binding,
    pub rejects: Rejects,
    pub progress: Arc<Progress>,
}

#[derive(Default)]
pub struct Progress {
    pub bytes_total: AtomicU64,
    pub bytes: AtomicU64,
    pub rows: AtomicU64,
    pub rejected_rows: AtomicU64,
}

/// A part of a file, which is decoded by whichever lane polls it.
pub(crate) type Part = BoxStream<'static, Result<Decoded>>;

/// One reading of a scan.
pub(crate) struct Request {
    pub scan: Scan,
    pub listing: Arc<Listing>,
    /// Places among the scan's columns.
    pub wanted: Vec<usize>,
    pub bounds: Vec<Bound>,
}

struct Reading {
    request: Arc<Request>,
    files: Arc<[Arc<File>]>,
    lanes: usize,
    lanes_left: AtomicUsize,
    /// Set by the first lane to start.
    parts: OnceLock<Mutex<mpsc::Receiver<Result<Part>>>>,
    tally: Tally,
}

impl fmt::Debug for Scan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scan").field("columns", &self.columns).finish_non_exhaustive()
    }
}

impl Files for Scan {
    fn estimated_rows(&self) -> f64 {
        // If they cannot be listed, reading says so.
        let files = self.dataset.listing().map_or(Vec::new(), |it| it.files.clone());
        let per_value = match self.dataset.format {
            Format::Text(_) => TEXT_BYTES_PER_VALUE,
            _ => PARQUET_BYTES_PER_VALUE,
        };
        size_of_all(&files) as f64 / (per_value * self.columns.len().max(1) as f64)
    }

    fn read(&self, wanted: &[usize], bounds: Vec<Bound>, lanes_max: usize) -> Result<FileReading> {
        let (listing, mut files) = (self.dataset.listing()?, Vec::new());
        for file in &listing.files {
            if self.may_match(file, &bounds)? {
                files.push(file.clone());
            }
        }
        let (bytes, listed) = (size_of_all(&files), listing.files.len());
        self.progress.bytes_total.fetch_add(bytes, Relaxed);
        let description = format!("{} of {listed}", files.len());
        let lanes = ((bytes / LANE_BYTES_MIN) as usize).clamp(1, lanes_max);
        let request = Request { scan: self.clone(), listing, wanted: wanted.to_vec(), bounds };
        let reading = Arc::new(Reading {
            request: Arc::new(request),
            files: files.into(),
            lanes,
            lanes_left: AtomicUsize::new(lanes),
            parts: OnceLock::new(),
            tally: Tally::new(self.rejects.clone(), self.progress.clone()),
        });
        Ok(FileReading { lanes: (0..lanes).map(|_| reading.lane()).collect(), description })
    }
}

fn size_of_all(files: &[Arc<File>]) -> u64 {
    files.iter().map(|file| file.meta.size).sum()
}

impl Scan {
    fn may_match(&self, file: &File, bounds: &[Bound]) -> Result<bool> {
        for bound in bounds {
            let value =
                self.columns[bound.place].value_by_path(file, &self.dataset.caller.style)?;
            if value.is_some_and(|value| !value.is_null() && !bound.admits(&value, &value)) {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

impl Reading {
    fn lane(self: &Arc<Self>) -> BoxStream<'static, Result<RecordBatch>> {
        let parts = stream::try_unfold(self.clone(), |reading| async move {
            let part = reading.parts.get_or_init(|| reading.start()).lock().await.recv().await;
            if part.is_none() && reading.lanes_left.fetch_sub(1, Relaxed) == 1 {
                reading.tally.finish(&reading.request.scan.dataset.caller)?;
            }
            Ok::<_, SqlError>(part.transpose()?.map(|part| (part, reading)))
        });
        let reading = self.clone();
        let admit = move |decoded| {
            let reading = reading.clone();
            async move { reading.tally.admit(decoded).await }
        };
        parts.try_flatten().and_then(admit).boxed()
    }

    /// Starts the threads that open files. They end when the receiver is dropped.
    fn start(&self) -> Mutex<mpsc::Receiver<Result<Part>>> {
        let ((sender, receiver), next) = (mpsc::channel(self.lanes), Arc::new(AtomicUsize::new(0)));
        for _ in 0..self.lanes.min(self.files.len()) {
            let (request, files, next) = (self.request.clone(), self.files.clone(), next.clone());
            let (parts, failures) = (sender.clone(), sender.clone());
            let open_all = move || {
                let send = |part: Part| parts.blocking_send(Ok(part)).is_ok();
                while let Some(file) = files.get(next.fetch_add(1, Relaxed))
                    && !parts.is_closed()
                {
                    match &request.scan.dataset.format {
                        Format::Text(format) => text::cut(&request, file, format, &send)?,
                        _ => parquet::cut(&request, file, &send)?,
                    }
                }
                Ok(())
            };
            runtime::handle().spawn(async move {
                // A panic too, which must not pass for the end of the files.
                if let Err(error) = runtime::run_blocking(open_all).await {
                    let _nobody_is_reading = failures.send(Err(error)).await;
                }
            });
        }
        Mutex::new(receiver)
    }
}

/// A batch of the rows that are not among `dropped`.
pub(crate) fn assemble(
    arrays: Vec<ArrayRef>,
    rows: usize,
    dropped: impl IntoIterator<Item = usize>,
) -> Result<RecordBatch> {
    let batch = batch_of(arrays, rows)?;
    let mut dropped = dropped.into_iter().peekable();
    if dropped.peek().is_none() {
        return Ok(batch);
    }
    let mut kept = vec![true; rows];
    dropped.for_each(|row| kept[row] = false);
    Ok(filter_record_batch(&batch, &BooleanArray::from(kept))?)
}
