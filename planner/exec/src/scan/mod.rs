//! Reads a table through the segment cache.
//!
//! A scan does as little as it can for rows that will not survive. It skips chunks by their minimum
//! and maximum, tests what it can on the compact segments, then applies the key filters of the
//! joins above, then the remaining conditions, and only then widens the columns that are wanted.

mod access;
mod conditions;
mod constraints;
mod selection;

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use arrow::datatypes::SchemaRef;
use parking_lot::Mutex;
use threescore_plan::ScanColumn;
use threescore_storage::Scannable;
use threescore_storage::segment::Segment;
use threescore_types::{DISTRIBUTIONS, Result};

use crate::batch::{self, BATCH_ROWS};
use crate::join::KeyFilterSource;
use crate::step::{self, BatchStream, Operator};
pub use access::{Access, JoinLookup, Request, scannable};
pub use conditions::{Conditions, against_constants};
use selection::Selector;

/// Rows are selected this many at a time, so that selective scans still yield sizeable batches.
const WINDOW_ROWS: usize = 8 * BATCH_ROWS;

/// Which rows each partition reads.
pub enum Split {
    /// Each partition covers consecutive distributions. A filter on the key may leave `only` one.
    Distributions { partitions: usize, only: Option<usize> },
    /// Each partition covers an equal run of rows.
    Evenly { partitions: usize },
}

/// Where the joins above a scan leave word of their keys.
pub type Inbox = Mutex<Vec<(usize, KeyFilterSource)>>;

pub struct Scan {
    pub chunks: Vec<Arc<dyn Scannable>>,
    pub by_join: Option<JoinLookup>,
    pub split: Split,
    /// All that is read. Conditions, the inbox and `output` refer to places in this list.
    pub columns: Vec<ScanColumn>,
    pub conditions: Conditions,
    pub inbox: Arc<Inbox>,
    pub output: Vec<usize>,
    pub schema: SchemaRef,
}

/// The distributions that make up one of so many partitions.
pub fn distributions_in(partition: usize, partitions: usize) -> Range<usize> {
    let start = |partition: usize| (partition * DISTRIBUTIONS).div_ceil(partitions);
    start(partition)..start(partition + 1)
}

/// The inverse of [`distributions_in`].
pub fn partition_of(distribution: usize, partitions: usize) -> usize {
    distribution * partitions / DISTRIBUTIONS
}

impl Scan {
    /// For each chunk, the rows of it that belong to the partition.
    fn rows_of(&self, chunks: &[Arc<dyn Scannable>], partition: usize) -> Vec<Range<usize>> {
        match self.split {
            Split::Distributions { partitions, only } => {
                let distributions = distributions_in(partition, partitions);
                let (first, last) = match only {
                    Some(only) if !distributions.contains(&only) => return Vec::new(),
                    Some(only) => (only, only),
                    None => (distributions.start, distributions.end - 1),
                };
                chunks.iter().map(|chunk| chunk.range(first).start..chunk.range(last).end).collect()
            }
            Split::Evenly { partitions } => {
                let total: usize = chunks.iter().map(|chunk| chunk.rows()).sum();
                let (mut start, mut end) =
                    (total * partition / partitions, total * (partition + 1) / partitions);
                let clip = |chunk: &Arc<dyn Scannable>| {
                    let rows = start.min(chunk.rows())..end.min(chunk.rows());
                    (start, end) = (start - rows.start, end - rows.end);
                    rows
                };
                chunks.iter().map(clip).collect()
            }
        }
    }

    fn read(self: Arc<Self>, partition: usize) -> BatchStream {
        let found = match self.by_join.as_ref().map(|it| it.chunks(&self, partition)).transpose() {
            Ok(found) => found.flatten(),
            Err(error) => return step::from_iter(std::iter::once(Err(error))),
        };
        let chunks = found.as_deref().unwrap_or(&self.chunks);
        let pieces = self
            .rows_of(chunks, partition)
            .into_iter()
            .zip(chunks)
            .filter(|(rows, _)| !rows.is_empty());
        let pieces: Vec<Piece> =
            pieces.map(|(rows, chunk)| Piece::new(chunk, rows, self.columns.len())).collect();
        let selector = Selector::new(&self.inbox.lock(), partition);
        let mut cursor = Cursor {
            scan: self,
            selector,
            pieces: pieces.into_iter(),
            piece: None,
            selected: None,
        };
        step::from_iter(std::iter::from_fn(move || cursor.next().transpose()))
    }
}

impl Operator for Scan {
    fn stream(self: Arc<Self>, partition: usize) -> BatchStream {
        let relays: Vec<_> = self.inbox.lock().iter().filter_map(|it| it.1.relay.clone()).collect();
        if relays.is_empty() {
            return self.read(partition);
        }
        step::after(async move {
            for relay in relays {
                relay.get().await?;
            }
            Ok(self.read(partition))
        })
    }
}

/// The rows of one chunk that are still to be read, and the segments fetched for them so far.
struct Piece {
    chunk: Arc<dyn Scannable>,
    rows: Range<usize>,
    segments: Vec<Option<Arc<Segment>>>,
}

/// Rows of a chunk that passed the filters.
#[derive(Clone)]
enum Selected {
    Run(Range<usize>),
    At(UInt32Array),
}

impl Selected {
    fn len(&self) -> usize {
        match self {
            Self::Run(rows) => rows.len(),
            Self::At(positions) => positions.len(),
        }
    }

    fn slice(&self, start: usize, length: usize) -> Self {
        match self {
            Self::Run(rows) => Self::Run(rows.start + start..rows.start + start + length),
            Self::At(positions) => Self::At(positions.slice(start, length)),
        }
    }
}

impl Piece {
    fn new(chunk: &Arc<dyn Scannable>, rows: Range<usize>, columns: usize) -> Self {
        Self { chunk: chunk.clone(), rows, segments: vec![None; columns] }
    }

    fn segment(&mut self, scan: &Scan, place: usize) -> Result<Arc<Segment>> {
        if let Some(segment) = &self.segments[place] {
            return Ok(segment.clone());
        }
        let segment = match scan.columns[place] {
            ScanColumn::Stored(column) => self.chunk.segment(column)?,
            ScanColumn::RowId => Arc::new(Segment::Plain(self.chunk.all_row_ids()?)),
        };
        Ok(self.segments[place].insert(segment).clone())
    }

    fn read(&mut self, scan: &Scan, places: &[usize], rows: &Selected) -> Result<Vec<ArrayRef>> {
        let read = |&place: &usize| {
            let segment = self.segment(scan, place)?;
            match rows {
                Selected::Run(rows) => Ok(segment.decode(rows.clone())),
                Selected::At(positions) => segment.take(positions),
            }
        };
        places.iter().map(read).collect()
    }
}

struct Cursor {
    scan: Arc<Scan>,
    selector: Selector,
    pieces: std::vec::IntoIter<Piece>,
    piece: Option<Piece>,
    /// What is left to yield of the current window.
    selected: Option<Selected>,
}

impl Cursor {
    fn next(&mut self) -> Result<Option<RecordBatch>> {
        let scan = &*self.scan;
        loop {
            if let Some(piece) = &mut self.piece {
                if self.selected.is_none() && !piece.rows.is_empty() {
                    let window =
                        piece.rows.start..piece.rows.end.min(piece.rows.start + WINDOW_ROWS);
                    piece.rows.start = window.end;
                    self.selected = Some(self.selector.select(scan, piece, window)?);
                }
                if let Some(selected) = self.selected.take() {
                    let length = selected.len().min(BATCH_ROWS);
                    if length == 0 {
                        return Ok(Some(RecordBatch::new_empty(scan.schema.clone())));
                    }
                    if length < selected.len() {
                        self.selected = Some(selected.slice(length, selected.len() - length));
                    }
                    let columns = piece.read(scan, &scan.output, &selected.slice(0, length))?;
                    return batch::assemble(&scan.schema, columns, length).map(Some);
                }
            }
            self.piece = self.pieces.find(|piece| self.selector.may_match(scan, &*piece.chunk));
            match &mut self.piece {
                Some(piece) => self.selector.begin(scan, piece)?,
                None => return Ok(None),
            }
        }
    }
}
