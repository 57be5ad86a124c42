//! The share of a statistics object's rows that pass some tests of its first column.
//!
//! A histogram is as old as its last refresh, but storage always knows a column's greatest value.
//! Rows that have come since are taken to lie between the last step and that value, which is where
//! the newest dates are.

use threescore_storage::{Findings, HistogramStep, ValueTest};
use threescore_types::{SqlType, Value};

use super::profile::{Profile, as_number};
use super::value_tests::passes;

/// The least share of rows beyond the last step, when there are values there.
const NEWER_SHARE_MIN: f64 = 0.002;
/// Checking a longer IN list value by value would slow planning.
const LIST_VALUES_MAX: usize = 200;

pub struct Histogram<'a> {
    findings: &'a Findings,
    ty: &'a SqlType,
    /// What storage knows of the column now.
    profile: Profile,
    /// The rows beyond the last step, in the histogram's units.
    newer_rows: f64,
}

impl<'a> Histogram<'a> {
    pub fn new(findings: &'a Findings, ty: &'a SqlType, profile: Profile, table_rows: f64) -> Self {
        let mut histogram = Self { findings, ty, profile, newer_rows: 0.0 };
        if histogram.newer_range().is_some() {
            let growth = table_rows / findings.table_rows as f64 - 1.0;
            histogram.newer_rows = findings.rows * growth.max(NEWER_SHARE_MIN);
        }
        histogram
    }

    /// From the last step to the greatest value, if that is greater.
    fn newer_range(&self) -> Option<(f64, f64)> {
        let last = as_number(&self.findings.steps.last()?.bound, self.ty)?;
        Some((last, self.profile.range?.high)).filter(|(last, greatest)| last < greatest)
    }

    pub fn share(&self, tests: &[&ValueTest]) -> Option<f64> {
        let total = self.findings.rows + self.newer_rows;
        let (mut low, mut high) = (0.0_f64, total - self.findings.nulls);
        let (mut listed, mut excluded) = (None, Vec::new());
        for test in tests {
            match test {
                ValueTest::IsNull => return Some(self.findings.nulls.max(1.0) / total),
                ValueTest::Among(values) | ValueTest::NotAmong(values)
                    if values.len() > LIST_VALUES_MAX =>
                {
                    return None;
                }
                ValueTest::Among(values) => listed = Some(values),
                ValueTest::NotAmong(values) => excluded.extend(values),
                ValueTest::Above { bound, inclusive } => {
                    low = low.max(self.rows_below(bound, !inclusive));
                }
                ValueTest::Below { bound, inclusive } => {
                    high = high.min(self.rows_below(bound, *inclusive));
                }
            }
        }
        let rows = match listed {
            Some(values) => (values.iter())
                .filter(|value| tests.iter().all(|test| passes(test, value)))
                .map(|value| self.rows_equal(value))
                .sum(),
            None => high - low - excluded.iter().map(|value| self.rows_equal(value)).sum::<f64>(),
        };
        // Half a sampled row: what the sample did not see may still be there.
        let unseen = 0.5 / self.findings.rows_sampled as f64;
        Some((rows / total).clamp(unseen, 1.0))
    }

    /// The place of the first step whose bound is not less than the value.
    fn place(&self, value: &Value) -> (usize, Option<&HistogramStep>) {
        let place = self.findings.steps.partition_point(|it| it.bound.compare(value).is_lt());
        (place, self.findings.steps.get(place))
    }

    fn rows_equal(&self, value: &Value) -> f64 {
        match self.place(value).1 {
            Some(step) if step.bound.compare(value).is_eq() => step.equal_rows,
            Some(step) if step.range_rows > 0.0 => step.range_rows / step.range_distinct.max(1.0),
            Some(_) => 0.0,
            None => {
                let known = self.findings.prefixes[0].distinct;
                match self.newer_range().zip(as_number(value, self.ty)) {
                    Some(((_, greatest), value)) if value > greatest => 0.0,
                    Some(_) => (self.newer_rows / (self.profile.distinct - known).max(1.0))
                        .min(self.newer_rows.max(self.findings.rows / known)),
                    None if self.profile.distinct > known => self.findings.rows / known,
                    None => 0.0,
                }
            }
        }
    }

    fn rows_below(&self, value: &Value, inclusive: bool) -> f64 {
        let (place, step) = self.place(value);
        let steps = &self.findings.steps[..place];
        let before: f64 = steps.iter().map(|step| step.range_rows + step.equal_rows).sum();
        let (rows, ends) = match step {
            Some(step) if step.bound.compare(value).is_eq() => {
                return before + step.range_rows + if inclusive { step.equal_rows } else { 0.0 };
            }
            Some(step) => {
                let low = steps.last().and_then(|step| as_number(&step.bound, self.ty));
                (step.range_rows, low.zip(as_number(&step.bound, self.ty)))
            }
            None => (self.newer_rows, self.newer_range()),
        };
        let part = match ends.zip(as_number(value, self.ty)) {
            Some(((low, high), value)) if low < high => (value - low) / (high - low),
            _ => 0.5,
        };
        let equal = self.rows_equal(value).min(rows);
        let below = (rows - equal) * part.clamp(0.0, 1.0);
        before + below + if inclusive || part > 1.0 { equal } else { 0.0 }
    }
}
