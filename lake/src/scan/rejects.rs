//! Bad rows: how many a statement bears, and the files that tell of them.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use arrow::array::RecordBatch;
use parking_lot::Mutex;
use threescore_types::{Result, SqlError, sql_error};

use super::Progress;
use crate::listing::{Pattern, Reach};
use crate::text::DateEvidence;
use crate::{Caller, Place};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum RejectLimit {
    Rows(u64),
    /// Of the rows tried so far, tested each time that so many more have been.
    Percent {
        percent: f64,
        sample_rows: u64,
    },
}

#[derive(Clone)]
pub struct Rejects {
    pub limit: RejectLimit,
    /// What the statement calls the limit.
    pub option: &'static str,
    /// Where rejected rows go, and how the names of their files start.
    pub files: Option<(Place, String)>,
}

pub(crate) struct BadRow {
    /// Its place among the rows that were tried with it.
    pub index: usize,
    /// Names the file, the line and the column.
    pub error: SqlError,
    /// As it is in a text file.
    pub text: Vec<u8>,
}

/// What came of a part of a file.
pub(crate) struct Decoded {
    pub rows: RecordBatch,
    /// Ascending.
    pub bad_rows: Vec<BadRow>,
    /// The share of the file's size.
    pub bytes: u64,
    /// The file, with what its dates show.
    pub dates: Option<(String, DateEvidence)>,
}

/// Puts where it happened before an error's message.
pub(crate) fn located(error: &SqlError, place: String, column: Option<&str>) -> SqlError {
    let column = column.map_or(String::new(), |name| format!(", column \"{name}\""));
    let whole =
        SqlError::new(error.state, format!("{place}{column}: {}", shortened(&error.message)));
    let whole = error.detail.iter().fold(whole, SqlError::detail);
    error.hint.iter().fold(whole, SqlError::hint)
}

fn shortened(message: &str) -> String {
    const BYTES_MAX: usize = 400;
    match message.len() > BYTES_MAX {
        true => format!("{}...", &message[..message.floor_char_boundary(BYTES_MAX)]),
        false => message.to_owned(),
    }
}

/// One reading's count, over all its lanes.
pub(super) struct Tally {
    rejects: Rejects,
    progress: Arc<Progress>,
    counts: Mutex<Counts>,
    /// Named for when the reading began.
    folder: String,
    files_written: AtomicU64,
}

#[derive(Default)]
struct Counts {
    tried: u64,
    rejected: u64,
    first: Option<SqlError>,
    dates: BTreeMap<String, DateEvidence>,
}

impl RejectLimit {
    /// With more bad rows than this in one part of a file, the rest of it need not be read.
    pub(crate) fn rows_max(self) -> usize {
        match self {
            Self::Rows(rows) => usize::try_from(rows).unwrap_or(usize::MAX),
            Self::Percent { .. } => usize::MAX,
        }
    }
}

impl Tally {
    pub fn new(rejects: Rejects, progress: Arc<Progress>) -> Self {
        let folder = jiff::Timestamp::now().strftime("_rejectedrows/%Y%m%d-%H%M%S").to_string();
        Self { rejects, progress, counts: Mutex::default(), folder, files_written: 0.into() }
    }

    /// Gives the good rows, unless the bad ones are now too many.
    pub async fn admit(&self, decoded: Decoded) -> Result<RecordBatch> {
        let Decoded { rows, bad_rows, bytes, dates } = decoded;
        self.progress.bytes.fetch_add(bytes, Relaxed);
        self.progress.rows.fetch_add(rows.num_rows() as u64, Relaxed);
        self.progress.rejected_rows.fetch_add(bad_rows.len() as u64, Relaxed);
        let verdict = self.count(rows.num_rows(), &bad_rows, dates);
        if let Some((place, name)) = self.rejects.files.as_ref().filter(|_| !bad_rows.is_empty()) {
            self.record(place, name, &bad_rows).await?;
        }
        verdict.map(|()| rows)
    }

    fn count(
        &self,
        good: usize,
        bad_rows: &[BadRow],
        dates: Option<(String, DateEvidence)>,
    ) -> Result<()> {
        let counts = &mut *self.counts.lock();
        let (tried, rejected) = (counts.tried, counts.rejected);
        counts.tried += (good + bad_rows.len()) as u64;
        counts.rejected += bad_rows.len() as u64;
        if let Some((file, evidence)) = dates {
            counts.dates.entry(file).or_default().merge(evidence);
        }
        counts.first = counts.first.take().or(bad_rows.first().map(|row| row.error.clone()));
        let option = self.rejects.option;
        match self.rejects.limit {
            RejectLimit::Rows(limit) => {
                let Some(row) = bad_rows.get(limit.saturating_sub(rejected) as usize) else {
                    return Ok(());
                };
                let error = row.error.clone();
                Err(match (limit, &error.hint) {
                    (0, Some(_)) => error,
                    (0, None) => error.hint(format!("{option} lets some bad rows be skipped.")),
                    _ => error.detail(format!("More rows are bad than {option} = {limit} allows.")),
                })
            }
            RejectLimit::Percent { percent, sample_rows } => {
                let tests = (tried / sample_rows + 1..=counts.tried / sample_rows)
                    .map(|number| number * sample_rows);
                for rows in tests {
                    let recent = bad_rows.partition_point(|row| tried + (row.index as u64) < rows);
                    let bad = rejected + recent as u64;
                    if let Some(first) = &counts.first
                        && bad as f64 * 100.0 > percent * rows as f64
                    {
                        return Err(first.clone().detail(format!(
                            "{bad} of {rows} rows are bad, and {option} allows {percent} percent."
                        )));
                    }
                }
                Ok(())
            }
        }
    }

    async fn record(&self, place: &Place, name: &str, bad_rows: &[BadRow]) -> Result<()> {
        let (number, id) = (self.files_written.fetch_add(1, Relaxed) + 1, uuid::Uuid::new_v4());
        let rows = bad_rows.iter().flat_map(|row| row.text.iter().copied()).collect();
        let reason =
            |row: &BadRow| format!("{}\n", row.error.message.replace(char::is_control, " "));
        let reasons = bad_rows.iter().map(reason).collect::<String>().into_bytes();
        for (ending, text) in [("Row", rows), ("Error", reasons)] {
            let file = format!("{}/{name}_{number}_{id}.{ending}.Txt", self.folder);
            let path = Pattern::new(&place.location.join(&file)?, Reach::Deep)?.prefix;
            place.store.clone().write(path, text).await?;
        }
        Ok(())
    }

    /// Called once every row has been tried.
    pub fn finish(&self, caller: &Caller) -> Result<()> {
        let Counts { rejected, first, dates, .. } = std::mem::take(&mut *self.counts.lock());
        dates.into_values().try_for_each(DateEvidence::settle)?;
        if let Some(first) = first {
            let rows = if rejected == 1 { "row was" } else { "rows were" };
            let notice = sql_error!(SuccessfulCompletion, "{rejected} {rows} rejected");
            (caller.notify)(notice.detail(format!("The first is in {first}")));
        }
        Ok(())
    }
}
