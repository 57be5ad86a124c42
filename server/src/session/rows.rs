//! A position in a stream of rows.
//!
//! Rows are numbered from 1. Position 0 is before the first, and one more than their count is after
//! the last. To move backward, batches already passed are kept, up to a limit in bytes.

use std::collections::VecDeque;

use arrow::array::RecordBatch;
use futures::TryStreamExt;
use threescore_types::{Result, SqlError, sql_error};

use super::response::Batches;

pub(super) struct Rows {
    /// `None` once it has ended.
    source: Option<Batches>,
    /// The latest batches, each with the count of rows before it.
    window: VecDeque<(u64, RecordBatch)>,
    window_bytes: usize,
    history_bytes_max: usize,
    rows_read: u64,
    position: u64,
    /// Set while the source is awaited, and so left set by an error or a cancel.
    interrupted: bool,
}

impl Rows {
    pub fn new(source: Batches) -> Self {
        Self {
            source: Some(source),
            window: VecDeque::new(),
            window_bytes: 0,
            history_bytes_max: 0,
            rows_read: 0,
            position: 0,
            interrupted: false,
        }
    }

    pub fn keep_history(&mut self, bytes_max: usize) {
        self.history_bytes_max = bytes_max;
    }

    pub fn position(&self) -> u64 {
        self.position
    }

    /// The rows after the position, at least one and at most `rows_max`, unless there are none.
    pub async fn next(&mut self, rows_max: usize) -> Result<Option<RecordBatch>> {
        self.read_to(self.position + 1).await?;
        let rows = self.rows_from(self.position + 1, rows_max)?;
        self.position = match &rows {
            Some(rows) => self.position + rows.num_rows() as u64,
            None => self.rows_read + 1,
        };
        Ok(rows)
    }

    /// Moves to a position, or as near as there is, and gives the row there if there is one.
    pub async fn seek(&mut self, position: u64) -> Result<Option<RecordBatch>> {
        self.read_to(position).await?;
        let position = position.min(self.rows_read + 1);
        let row = self.rows_from(position, 1)?;
        self.position = position;
        Ok(row)
    }

    fn rows_from(&self, row: u64, rows_max: usize) -> Result<Option<RecordBatch>> {
        if row == 0 || row > self.rows_read {
            return Ok(None);
        }
        let index = self.window.partition_point(|(before, _)| *before < row);
        let (before, batch) = &self.window[index.checked_sub(1).ok_or_else(forward_only)?];
        let offset = (row - 1 - before) as usize;
        Ok(Some(batch.slice(offset, rows_max.min(batch.num_rows() - offset))))
    }

    async fn read_to(&mut self, row: u64) -> Result<()> {
        while self.rows_read < row && (self.source.is_some() || self.interrupted) {
            // Going on after a failure would silently leave out rows.
            if std::mem::replace(&mut self.interrupted, true) {
                return Err(sql_error!(ObjectNotInPrerequisiteState, "portal cannot be run")
                    .detail("An earlier fetch from it failed."));
            }
            // Held here while awaited, so that a cancel drops the query at once.
            let Some(mut source) = self.source.take() else { break };
            let batch = source.try_next().await?;
            (self.source, self.interrupted) = (Some(source), false);
            match batch {
                Some(batch) if batch.num_rows() == 0 => {}
                Some(batch) => self.keep(batch),
                None => self.source = None,
            }
        }
        Ok(())
    }

    fn keep(&mut self, batch: RecordBatch) {
        while self.window_bytes > self.history_bytes_max
            && let Some((_, oldest)) = self.window.pop_front()
        {
            self.window_bytes -= size_bytes(&oldest);
        }
        self.window_bytes += size_bytes(&batch);
        let before = self.rows_read;
        self.rows_read += batch.num_rows() as u64;
        self.window.push_back((before, batch));
    }
}

fn size_bytes(batch: &RecordBatch) -> usize {
    size_of::<RecordBatch>() + batch.get_array_memory_size()
}

pub(super) fn forward_only() -> SqlError {
    sql_error!(ObjectNotInPrerequisiteState, "cursor can only scan forward")
        .hint("Declare it with SCROLL option to enable backward scan, over up to 1 GiB of rows.")
}
