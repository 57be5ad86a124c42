//! What is believed about the values of one column, at one place in the plan.

use threescore_plan::ColumnId;
use threescore_storage::ColumnStatistics;
use threescore_types::{Decimal, SqlType, Value};

/// A column whose distinct count is within the sketch's error of its row count is taken as a key.
const KEY_SHARE: f64 = 0.95;

#[derive(Debug, Clone, Copy)]
pub struct Profile {
    /// At least 1. It may exceed the rows that are left; readers cap it.
    pub distinct: f64,
    /// The share of rows that are NULL.
    pub nulls: f64,
    pub range: Option<Range>,
    pub origin: Option<Origin>,
    /// Whether rows are spread over the distributions by this column alone.
    pub distributes: bool,
}

/// The relation that a column comes from. Columns of one relation have no more combinations than
/// it has rows, which is all that is known about how they depend on each other.
#[derive(Debug, Clone, Copy)]
pub struct Origin {
    /// Any one of its columns, as a name for it.
    pub relation: ColumnId,
    pub unfiltered_rows: f64,
    pub rows: f64,
}

/// Both ends included.
#[derive(Debug, Clone, Copy)]
pub struct Range {
    pub low: f64,
    pub high: f64,
}

impl Profile {
    pub fn unknown(distinct: f64) -> Self {
        Self {
            distinct: distinct.max(1.0),
            nulls: 0.0,
            range: None,
            origin: None,
            distributes: false,
        }
    }

    pub fn of_stored(statistics: &ColumnStatistics, ty: &SqlType, rows: f64) -> Self {
        let present = (rows - statistics.nulls as f64).max(1.0);
        let bound = |value: &Option<Value>| as_number(value.as_ref()?, ty);
        let range = bound(&statistics.min).zip(bound(&statistics.max));
        let mut distinct = statistics.distinct as f64;
        if distinct >= present * KEY_SHARE {
            distinct = present;
        }
        if let (Some((low, high)), Some(Value::Int(_))) = (range, &statistics.min) {
            distinct = distinct.min(high - low + 1.0);
        }
        Self {
            nulls: (statistics.nulls as f64 / rows).min(1.0),
            range: range.map(|(low, high)| Range { low, high }),
            ..Self::unknown(distinct)
        }
    }

    /// After a filter on other columns has kept this share of so many rows.
    pub fn thinned(mut self, rows: f64, kept: f64) -> Self {
        let distinct = self.distinct.min(rows);
        self.distinct = (distinct * (1.0 - (1.0 - kept.min(1.0)).powf(rows / distinct))).max(1.0);
        self
    }

    /// The share of the values that lie in the other range, if they are spread evenly.
    pub fn share_within(&self, other: Range) -> f64 {
        let Some(own) = self.range else { return 1.0 };
        let common = own.intersection(other);
        if common.high < common.low {
            return 0.0;
        }
        let gap = (own.high - own.low) / (self.distinct - 1.0).max(1.0);
        if gap > 0.0 { (common.high - common.low + gap) / (own.high - own.low + gap) } else { 1.0 }
    }
}

impl Range {
    pub const ALL: Self = Self { low: f64::NEG_INFINITY, high: f64::INFINITY };

    pub fn intersection(self, other: Self) -> Self {
        Self { low: self.low.max(other.low), high: self.high.min(other.high) }
    }

    pub fn union(self, other: Self) -> Self {
        Self { low: self.low.min(other.low), high: self.high.max(other.high) }
    }
}

/// A value's place on a line, for the types that have one.
pub fn as_number(value: &Value, ty: &SqlType) -> Option<f64> {
    match (value, ty) {
        (Value::Int(value), _) => Some(*value as f64),
        (Value::Float(value), _) => Some(*value).filter(|value| value.is_finite()),
        (Value::Decimal(digits), SqlType::Numeric(decimal)) => {
            let scale = decimal.map_or(Decimal::UNCONSTRAINED_SCALE, |decimal| decimal.scale);
            let (low, high) = digits.to_parts();
            let wide = || high as f64 * 2f64.powi(128) + low as f64;
            let digits = digits.to_i128().map_or_else(wide, |digits| digits as f64);
            Some(digits / 10f64.powi(scale.into()))
        }
        _ => None,
    }
}
