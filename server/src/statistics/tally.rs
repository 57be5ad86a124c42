//! Turns sorted rows into a histogram and densities, in one pass and bounded memory.
//!
//! Equal values are adjacent, so each prefix of the columns is counted by its runs. Each of the
//! first 200 runs of the first column ends a step. After that a step ends once it is deep enough,
//! and at the end the steps that say least are merged until 200 are left. A frequent value fills a
//! step by itself, so it stays a bound and keeps its own count.

use arrow::array::{Array, ArrayRef};
use arrow::compute::partition;
use threescore_storage::{Findings, HistogramStep, Prefix};
use threescore_types::{Result, Value};

use crate::widths::total_bytes;

const STEPS_MAX: usize = 200;
/// Steps are cut about this many to the rows, and merged down whenever there are thrice as many.
const STEPS_CUT: usize = 250;
/// As in Synapse.
const BOUND_BYTES_MAX: usize = 900;
/// A sample's count of fewer rows than this says more about chance than about the value.
const TELLING_ROWS_MIN: f64 = 10.0;

#[derive(Default, Clone)]
struct Runs {
    count: u64,
    of_one_row: u64,
    /// The rows of the last, which may go on in the next batch.
    open_rows: u64,
    bytes: usize,
}

impl Runs {
    fn close(&mut self) -> u64 {
        self.count += u64::from(self.open_rows > 0);
        self.of_one_row += u64::from(self.open_rows == 1);
        std::mem::take(&mut self.open_rows)
    }
}

pub(super) struct Tally {
    rows: u64,
    expected_rows: u64,
    prefixes: Vec<Runs>,
    last_keys: Vec<Value>,
    /// Where the first column's open run has a value.
    open_value: Option<(ArrayRef, usize)>,
    nulls: u64,
    steps: Vec<HistogramStep>,
    /// The rows and values since the last step.
    range: (u64, u64),
    stepped_rows: u64,
}

impl Tally {
    /// `expected_rows` may be too few, or 0.
    pub fn new(columns: usize, expected_rows: u64) -> Self {
        Self {
            rows: 0,
            expected_rows,
            prefixes: vec![Runs::default(); columns],
            last_keys: Vec::new(),
            open_value: None,
            nulls: 0,
            steps: Vec::new(),
            range: (0, 0),
            stepped_rows: 0,
        }
    }

    /// The rows must be in the order of their comparison keys, with NULL first.
    pub fn add(&mut self, keys: &[ArrayRef], values: &[ArrayRef]) -> Result<()> {
        let rows = values[0].len();
        if rows == 0 {
            return Ok(());
        }
        let row = |at| keys.iter().map(move |key| Value::from_array(key, at));
        let unchanged = row(0).zip(&self.last_keys).take_while(|(new, old)| new == *old).count();
        for last in 0..keys.len() {
            self.prefixes[last].bytes += total_bytes(&values[last]);
            for run in partition(&keys[..=last])?.ranges() {
                if run.start > 0 || last >= unchanged {
                    let closed = self.prefixes[last].close();
                    if last == 0 {
                        self.end_run(closed, false);
                    }
                }
                if last == 0 {
                    self.open_at(&values[0], run.start);
                }
                self.prefixes[last].open_rows += run.len() as u64;
            }
        }
        self.rows += rows as u64;
        self.last_keys = row(rows - 1).collect();
        Ok(())
    }

    fn open_at(&mut self, values: &ArrayRef, row: usize) {
        match &mut self.open_value {
            Some((_, at)) if row > 0 => *at = row,
            open => *open = Some((values.clone(), row)),
        }
    }

    fn end_run(&mut self, rows: u64, is_last: bool) {
        let Some((values, row)) = &self.open_value else { return };
        if values.is_null(*row) {
            self.nulls += rows;
            return;
        }
        self.stepped_rows += rows;
        let depth = self.stepped_rows.max(self.expected_rows) / STEPS_CUT as u64;
        if self.steps.len() >= STEPS_MAX && self.range.0 + rows < depth && !is_last {
            self.range = (self.range.0 + rows, self.range.1 + 1);
            return;
        }
        let (range_rows, range_distinct) = std::mem::take(&mut self.range);
        self.steps.push(HistogramStep {
            bound: shortened(Value::from_array(values, *row)),
            equal_rows: rows as f64,
            range_rows: range_rows as f64,
            range_distinct: range_distinct as f64,
        });
        if self.steps.len() > 3 * STEPS_CUT {
            self.merge_down(STEPS_CUT);
        }
    }

    /// Removes, again and again, the inner bound that leaves the smallest range behind.
    fn merge_down(&mut self, steps_max: usize) {
        while self.steps.len() > steps_max {
            let joined = |at: usize| {
                let (step, next) = (&self.steps[at], &self.steps[at + 1]);
                (step.range_rows + step.equal_rows + next.range_rows) as u64
            };
            let Some(at) = (1..self.steps.len() - 1).min_by_key(|at| joined(*at)) else { return };
            let gone = self.steps.remove(at);
            self.steps[at].range_rows += gone.range_rows + gone.equal_rows;
            self.steps[at].range_distinct += gone.range_distinct + 1.0;
        }
    }

    /// `scale` is the rows that each one tallied stands for. `distinct` is the first column's count,
    /// if that is known better than a sample tells.
    pub fn finish(mut self, scale: f64, distinct: Option<f64>) -> Findings {
        let last_run = self.prefixes.iter_mut().map(Runs::close).collect::<Vec<_>>()[0];
        self.end_run(last_run, true);
        self.merge_down(STEPS_MAX);
        let (sampled, rows) = (self.rows as f64, self.rows as f64 * scale);
        let (mut prefixes, mut bytes, mut least) = (Vec::<Prefix>::new(), 0, 1.0_f64);
        for runs in self.prefixes.iter().filter(|runs| runs.count > 0) {
            let (seen, once) = (runs.count as f64, runs.of_one_row as f64);
            // The first-order jackknife of Haas and Stokes (1998).
            let estimate = seen / (1.0 - (1.0 - 1.0 / scale) * once / sampled);
            let known = distinct.filter(|_| prefixes.is_empty() && scale > 1.0 && once > 0.0);
            least = known.unwrap_or(estimate).min(rows).max(seen).max(least).round();
            bytes += runs.bytes;
            prefixes.push(Prefix { distinct: least, average_bytes: bytes as f64 / sampled });
        }
        if let Some(first) = prefixes.first().filter(|_| scale > 1.0) {
            let unseen = first.distinct - self.prefixes[0].count as f64;
            scale_steps(&mut self.steps, scale, unseen);
        }
        Findings {
            rows,
            rows_sampled: self.rows,
            prefixes,
            nulls: self.nulls as f64 * scale,
            steps: self.steps,
            ..Findings::default()
        }
    }
}

/// Values that the sample missed are taken to lie where the ones that it saw do.
fn scale_steps(steps: &mut [HistogramStep], scale: f64, unseen_values: f64) {
    let in_ranges: f64 = steps.iter().map(|step| step.range_distinct).sum();
    for step in steps {
        let is_chance = step.equal_rows < TELLING_ROWS_MIN && step.range_rows > 0.0;
        step.equal_rows *= scale;
        step.range_rows *= scale;
        step.range_distinct *= 1.0 + unseen_values / in_ranges.max(1.0);
        step.range_distinct = step.range_distinct.min(step.range_rows).round();
        if is_chance {
            let both = step.equal_rows + step.range_rows;
            step.equal_rows = both / (step.range_distinct + 1.0);
            step.range_rows = both - step.equal_rows;
        }
    }
}

fn shortened(value: Value) -> Value {
    match value {
        Value::Text(text) if text.len() > BOUND_BYTES_MAX => {
            Value::Text(text[..text.floor_char_boundary(BOUND_BYTES_MAX)].to_owned())
        }
        Value::Bytes(bytes) if bytes.len() > BOUND_BYTES_MAX => {
            Value::Bytes(bytes[..BOUND_BYTES_MAX].to_vec())
        }
        other => other,
    }
}
