//! Joins one batch of the probe side, a bounded number of pairs at a time.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, RecordBatch, UInt32Array, new_null_array,
};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::datatypes::SchemaRef;
use threescore_types::{Result, SqlError, sql_error};

use super::build::Built;
use super::{Rule, Side, Source, Spec, Yield};
use crate::batch::{self, BATCH_ROWS};
use crate::keys::{self, ABSENT};

/// How a row has matched. The states only rise, as in a three-valued OR.
const NO: u8 = 0;
const UNKNOWN: u8 = 1;
const YES: u8 = 2;

/// The rows of one side that appear in a batch being made.
#[derive(Clone, Copy)]
enum Chosen<'a> {
    All(&'a RecordBatch),
    At(&'a RecordBatch, &'a UInt32Array),
    Nulls,
}

/// Makes a batch of `rows` rows from the two sides.
fn combine(
    sources: &[Source],
    schema: &SchemaRef,
    [probe, build]: [Chosen; 2],
    marks: &[u8],
    rows: usize,
) -> Result<RecordBatch> {
    let column = |(source, field): (&Source, &arrow::datatypes::FieldRef)| -> Result<ArrayRef> {
        let Source::Of(side, place) = *source else {
            let known =
                NullBuffer::new(BooleanBuffer::collect_bool(rows, |row| marks[row] != UNKNOWN));
            return Ok(Arc::new(BooleanArray::new(
                BooleanBuffer::collect_bool(rows, |row| marks[row] == YES),
                Some(known),
            )));
        };
        match if side == Side::Probe { probe } else { build } {
            Chosen::All(batch) => Ok(batch.column(place).clone()),
            Chosen::At(batch, rows) if batch.num_rows() > 0 => {
                batch::take(batch.column(place), rows)
            }
            Chosen::At(..) | Chosen::Nulls => Ok(new_null_array(field.data_type(), rows)),
        }
    };
    batch::assemble(
        schema,
        sources.iter().zip(schema.fields()).map(column).collect::<Result<_>>()?,
        rows,
    )
}

fn second_match() -> SqlError {
    sql_error!(
        CardinalityViolation,
        "more than one row returned by a subquery used as an expression"
    )
}

/// The rows from `first` on whose state satisfies `wanted`.
fn rows_where(states: &[u8], first: usize, wanted: impl Fn(u8) -> bool) -> UInt32Array {
    let (mut rows, mut count) = (vec![0; states.len()], 0);
    for (row, &state) in states.iter().enumerate() {
        rows[count] = (first + row) as u32;
        count += usize::from(wanted(state));
    }
    rows.truncate(count);
    rows.into()
}

/// Candidate matches, as row numbers on both sides.
struct Pairs {
    probe: UInt32Array,
    build: UInt32Array,
    /// Whether `probe` is every row of its batch once, so that its columns need no copying.
    is_whole_batch: bool,
}

pub struct Probe {
    spec: Arc<Spec>,
    built: Arc<Built>,
    batch: RecordBatch,
    /// For each probe row, the next build row to try.
    candidates: Vec<u32>,
    /// The first probe row that may have candidates left.
    row: usize,
    /// For each probe row, how it has matched.
    matches: Vec<u8>,
    /// For each probe row, its only partner, where the join gives each probe row exactly once.
    partners: Option<Vec<u32>>,
    is_finished: bool,
}

impl Probe {
    pub fn new(spec: Arc<Spec>, built: Arc<Built>, batch: RecordBatch) -> Result<Self> {
        let rows = batch.num_rows();
        let keys = spec.probe_keys.evaluate(&batch)?;
        let candidates = built.first_matches(&keys, &spec.null_matches, rows)?;
        let mut matches = vec![NO; rows];
        if spec.yields == Yield::Rows(Side::Probe, Rule::MarkIn) && built.whole.has_rows {
            match built.whole.has_null_key {
                true => matches.fill(UNKNOWN),
                false => keys::for_each_null(&keys[0], |row| matches[row] = UNKNOWN),
            }
        }
        let is_one_to_one = spec.yields == Yield::Pairs { keep_probe: true, keep_build: false }
            && (built.is_unique() || spec.at_most_one.is_some());
        let partners = is_one_to_one.then(|| vec![ABSENT; rows]);
        let mut probe =
            Self { spec, built, batch, candidates, row: 0, matches, partners, is_finished: false };
        if probe.spec.residual.is_none() {
            probe.settle_by_keys();
        }
        Ok(probe)
    }

    /// Where equal keys are the whole condition, some joins need no pairs.
    fn settle_by_keys(&mut self) {
        match self.spec.yields {
            Yield::Rows(Side::Probe, _) => {
                for (state, &candidate) in self.matches.iter_mut().zip(&self.candidates) {
                    *state = if candidate == ABSENT { *state } else { YES };
                }
            }
            Yield::Rows(Side::Build, _) => {
                for mut row in self.candidates.iter().copied() {
                    // A marked row means that the rest of its key's rows are seen to.
                    while row != ABSENT && self.built.matches[row as usize].load(Relaxed) == NO {
                        self.built.matches[row as usize].store(YES, Relaxed);
                        row = self.built.after(row);
                    }
                }
            }
            Yield::Pairs { .. } if self.partners.is_some() && self.built.is_unique() => {
                self.partners = Some(std::mem::take(&mut self.candidates));
            }
            Yield::Pairs { .. } => return,
        }
        self.row = self.batch.num_rows();
    }

    pub fn next(&mut self) -> Result<Option<RecordBatch>> {
        if self.row < self.batch.num_rows() {
            let pairs = self.next_pairs();
            return self.join_pairs(pairs).map(Some);
        }
        if std::mem::replace(&mut self.is_finished, true) { Ok(None) } else { self.probe_rows() }
    }

    fn next_pairs(&mut self) -> Pairs {
        let rows = self.batch.num_rows();
        if self.built.is_unique() {
            self.row = rows;
            let (mut build, mut probe, mut count) =
                (std::mem::take(&mut self.candidates), vec![0; rows], 0);
            for row in 0..rows {
                let candidate = build[row];
                (probe[count], build[count]) = (row as u32, candidate);
                count += usize::from(candidate != ABSENT);
            }
            probe.truncate(count);
            build.truncate(count);
            return Pairs {
                probe: probe.into(),
                build: build.into(),
                is_whole_batch: count == rows,
            };
        }
        let one_is_enough = matches!(self.spec.yields, Yield::Rows(Side::Probe, _));
        let (mut probe, mut build) =
            (Vec::with_capacity(BATCH_ROWS), Vec::with_capacity(BATCH_ROWS));
        while self.row < rows && probe.len() < BATCH_ROWS {
            let mut candidate = if one_is_enough && self.matches[self.row] == YES {
                ABSENT
            } else {
                self.candidates[self.row]
            };
            while candidate != ABSENT && probe.len() < BATCH_ROWS {
                probe.push(self.row as u32);
                build.push(candidate);
                candidate = self.built.after(candidate);
            }
            self.candidates[self.row] = candidate;
            self.row += usize::from(candidate == ABSENT);
        }
        Pairs { probe: probe.into(), build: build.into(), is_whole_batch: false }
    }

    fn sides<'a>(&'a self, pairs: &'a Pairs) -> [Chosen<'a>; 2] {
        let probe = if pairs.is_whole_batch {
            Chosen::All(&self.batch)
        } else {
            Chosen::At(&self.batch, &pairs.probe)
        };
        [probe, Chosen::At(&self.built.rows, &pairs.build)]
    }

    /// Keeps the pairs that meet the residual conditions, and gives a mark's test for each of them.
    fn test_pairs(&self, mut pairs: Pairs) -> Result<(Pairs, Option<ArrayRef>)> {
        let Some(residual) = &self.spec.residual else { return Ok((pairs, None)) };
        let mut tested =
            combine(&residual.reads, &residual.schema, self.sides(&pairs), &[], pairs.probe.len())?;
        if let Some(passing) = residual.conditions.passing(tested.columns(), tested.num_rows())? {
            let narrow = |rows: &UInt32Array| {
                UInt32Array::from_iter_values(
                    passing.values().iter().map(|&pair| rows.value(pair as usize)),
                )
            };
            pairs = Pairs {
                probe: narrow(&pairs.probe),
                build: narrow(&pairs.build),
                is_whole_batch: false,
            };
            if residual.test.is_some() {
                tested = batch::take_rows(&tested, &passing)?;
            }
        }
        Ok((pairs, residual.test.as_ref().map(|test| test.evaluate(&tested)).transpose()?))
    }

    fn join_pairs(&mut self, pairs: Pairs) -> Result<RecordBatch> {
        let (pairs, test) = self.test_pairs(pairs)?;
        let state = |pair: usize| match test.as_ref().map(|test| test.as_boolean()) {
            Some(test) if test.is_null(pair) => UNKNOWN,
            Some(test) if !test.value(pair) => NO,
            _ => YES,
        };
        let yields = self.spec.yields;
        if let Some(partners) = &mut self.partners {
            for (&probe, &build) in pairs.probe.values().iter().zip(pairs.build.values()) {
                if std::mem::replace(&mut partners[probe as usize], build) != ABSENT {
                    return Err(second_match());
                }
            }
        } else if yields.needs_unmatched(Side::Probe)
            || matches!(yields, Yield::Rows(Side::Probe, _))
        {
            for (pair, &row) in pairs.probe.values().iter().enumerate() {
                self.matches[row as usize] = self.matches[row as usize].max(state(pair));
            }
        }
        if yields.ends_with_build() {
            for (pair, &row) in pairs.build.values().iter().enumerate() {
                let (held, state) = (&self.built.matches[row as usize], state(pair));
                // Reading first spares the write, and the other cores' caches, for repeated matches.
                let before = held.load(Relaxed);
                let before = if before < state { held.fetch_max(state, Relaxed) } else { before };
                if before == YES && self.spec.at_most_one.is_some() {
                    return Err(second_match());
                }
            }
        }
        match yields {
            Yield::Pairs { .. } if self.partners.is_none() => {
                self.output(self.sides(&pairs), pairs.probe.len())
            }
            _ => Ok(RecordBatch::new_empty(self.spec.schema.clone())),
        }
    }

    fn output(&self, sides: [Chosen; 2], rows: usize) -> Result<RecordBatch> {
        combine(&self.spec.output, &self.spec.schema, sides, &self.matches, rows)
    }

    /// What the join yields for probe rows once all their candidates have been tried.
    fn probe_rows(&mut self) -> Result<Option<RecordBatch>> {
        let (partners, rows) = (self.partners.take(), self.batch.num_rows());
        let all = Chosen::All(&self.batch);
        if let Some(partners) = partners {
            let matched =
                NullBuffer::new(BooleanBuffer::collect_bool(rows, |row| partners[row] != ABSENT));
            let partners: Vec<u32> =
                partners.into_iter().map(|row| if row == ABSENT { 0 } else { row }).collect();
            let partners = UInt32Array::new(
                partners.into(),
                Some(matched).filter(|nulls| nulls.null_count() > 0),
            );
            return self.output([all, Chosen::At(&self.built.rows, &partners)], rows).map(Some);
        }
        let chosen = match self.spec.yields {
            Yield::Rows(Side::Probe, Rule::Mark | Rule::MarkIn) => {
                return self.output([all, Chosen::Nulls], rows).map(Some);
            }
            Yield::Rows(Side::Probe, Rule::Matched) => {
                rows_where(&self.matches, 0, |state| state == YES)
            }
            yields if yields.needs_unmatched(Side::Probe) => {
                rows_where(&self.matches, 0, |state| state != YES)
            }
            _ => return Ok(None),
        };
        let probe = if chosen.len() == rows { all } else { Chosen::At(&self.batch, &chosen) };
        self.output([probe, Chosen::Nulls], chosen.len()).map(Some)
    }
}

/// What the join yields for build rows once every probe row has passed.
pub fn build_rows(
    spec: Arc<Spec>,
    built: Arc<Built>,
) -> impl Iterator<Item = Result<RecordBatch>> + Send {
    (0..built.matches.len()).step_by(BATCH_ROWS).map(move |first| {
        let states: Vec<u8> = built.matches[first..]
            .iter()
            .take(BATCH_ROWS)
            .map(|state| state.load(Relaxed))
            .collect();
        let chosen = rows_where(&states, first, |state| match spec.yields {
            Yield::Rows(_, Rule::Mark | Rule::MarkIn) => true,
            Yield::Rows(_, Rule::Matched) => state == YES,
            Yield::Rows(_, Rule::Unmatched) | Yield::Pairs { .. } => state != YES,
        });
        combine(
            &spec.output,
            &spec.schema,
            [Chosen::Nulls, Chosen::At(&built.rows, &chosen)],
            &states,
            chosen.len(),
        )
    })
}
