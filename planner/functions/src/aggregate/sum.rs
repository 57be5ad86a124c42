//! count, sum and avg.
//!
//! Integers and narrow numerics add up in 128 bits, which no number of rows can overflow, so their
//! loop has no check. Only the final result must fit its type.

use std::marker::PhantomData;

use arrow::array::{Array, ArrayRef};
use arrow::datatypes::{DataType, IntervalMonthDayNano, i256};
use threescore_types::{Decimal, Interval, Result, SqlType, decimal};

use super::AggregateFunction;
use super::fold::{Fold, Rows};
use super::reducer::{Reducer, boxed, column};
use super::split::SUM_OF_COUNTS;
use crate::Input;
use crate::numeric::lanes::Lane;
use crate::numeric::number::Number;
use crate::numeric::{Shape, check_float, out_of_range};

pub(super) fn declare(declare: &mut dyn FnMut(&str)) {
    declare("count() -> int8");
    declare("count(any) -> int8");
    for (input, sum, average) in [
        ("int2", "int8", "numeric"),
        ("int4", "int8", "numeric"),
        ("int8", "numeric", "numeric"),
        ("numeric", "numeric", "numeric"),
        ("float4", "float4", "float8"),
        ("float8", "float8", "float8"),
        ("interval", "interval", "interval"),
    ] {
        declare(&format!("sum({input}) -> {sum}"));
        declare(&format!("avg({input}) -> {average}"));
    }
}

/// A sum keeps the scale of its input, with room for as many rows as a bigint counts.
pub(super) fn refine(sum: &mut AggregateFunction) {
    const COUNT_DIGITS: u8 = 19;
    if let (SqlType::Numeric(_), Some(input)) = (&sum.returns, Shape::of(&sum.arguments[0])) {
        sum.returns = Shape { whole: input.whole + COUNT_DIGITS, ..input }.to_type();
    }
}

pub(super) fn fold(function: &AggregateFunction) -> Option<Box<dyn Fold>> {
    fn summing<A: Lane + Into<T>, T: Total>(function: &AggregateFunction) -> Box<dyn Fold> {
        boxed(Sum::<A, T> { function: function.clone(), types: PhantomData })
    }
    match function.name.as_str() {
        "count" => return Some(boxed(Count { adds_counts: false })),
        SUM_OF_COUNTS => return Some(boxed(Count { adds_counts: true })),
        "sum" | "avg" => {}
        _ => return None,
    }
    Some(match function.arguments[0].arrow() {
        DataType::Int16 => summing::<i16, i128>(function),
        DataType::Int32 => summing::<i32, i128>(function),
        DataType::Int64 | DataType::Decimal64(..) => summing::<i64, i128>(function),
        DataType::Decimal128(..) => summing::<i128, i128>(function),
        DataType::Decimal256(..) => summing::<i256, i256>(function),
        DataType::Float32 if function.returns == SqlType::Float4 => summing::<f32, f32>(function),
        DataType::Float32 => summing::<f32, f64>(function),
        DataType::Float64 => summing::<f64, f64>(function),
        _ => summing::<IntervalMonthDayNano, IntervalMonthDayNano>(function),
    })
}

struct Count {
    adds_counts: bool,
}

impl Count {
    fn add(counts: &mut [i64], inputs: &[ArrayRef], rows: &Rows, step: i64) -> Result<()> {
        let nulls = inputs.first().and_then(|input| input.nulls());
        if let Some(count) = rows.ungrouped_count(nulls) {
            counts[0] += count as i64 * step;
            return Ok(());
        }
        rows.each(counts, nulls, |count, _| {
            *count += step;
            Ok(())
        })
    }
}

impl Reducer for Count {
    type State = i64;

    fn update(&self, counts: &mut [i64], inputs: &[ArrayRef], rows: &Rows) -> Result<()> {
        if self.adds_counts {
            self.merge(counts, inputs, rows)
        } else {
            Self::add(counts, inputs, rows, 1)
        }
    }

    fn can_retract(&self) -> bool {
        true
    }

    fn retract(&self, counts: &mut [i64], inputs: &[ArrayRef], rows: &Rows) -> Result<()> {
        Self::add(counts, inputs, rows, -1)
    }

    fn export(&self, counts: &[i64]) -> Result<Vec<ArrayRef>> {
        Ok(vec![self.results(counts)?])
    }

    fn merge(&self, counts: &mut [i64], partial: &[ArrayRef], rows: &Rows) -> Result<()> {
        let others = i64::source(&partial[0]);
        rows.each(counts, partial[0].nulls(), |count, row| {
            *count += others[row];
            Ok(())
        })
    }

    fn results(&self, counts: &[i64]) -> Result<ArrayRef> {
        column(counts, &SqlType::Int8, |count| Ok(*count))
    }
}

/// A type in which values add up.
trait Total: Lane {
    /// The type that carries a partial sum. For integers it is only a container of their width.
    const CARRIER: SqlType;

    fn plus(self, other: Self) -> Result<Self>;

    /// Adds a value of a narrower type.
    fn plus_narrow(self, other: Self) -> Result<Self> {
        self.plus(other)
    }

    /// `None` for floats, from whose sum a value cannot be taken back exactly.
    const NEGATE: Option<fn(Self) -> Result<Self>> = None;

    /// The sums or the averages.
    fn results(tallies: &[Tally<Self>], function: &AggregateFunction) -> Result<ArrayRef>;
}

#[derive(Default, Clone, Copy)]
struct Tally<T> {
    sum: T,
    count: i64,
}

/// Null for a group without values.
fn tally_column<T: Copy, R: crate::Output>(
    tallies: &[Tally<T>],
    function: &AggregateFunction,
    compute: impl Fn(T, i64) -> Result<R>,
) -> Result<ArrayRef> {
    column(tallies, &function.returns, |tally| {
        (tally.count > 0).then(|| compute(tally.sum, tally.count)).transpose()
    })
}

fn average(sum: i256, count: i64, function: &AggregateFunction) -> Result<Number> {
    Number::held(sum, &function.arguments[0]).divided_by(i128::from(count).into())
}

impl Total for i128 {
    const CARRIER: SqlType =
        SqlType::Numeric(Some(Decimal { precision: Decimal::PRECISION_MAX, scale: 0 }));
    const NEGATE: Option<fn(Self) -> Result<Self>> = Some(|value| Ok(value.wrapping_neg()));

    #[inline]
    fn plus(self, other: Self) -> Result<Self> {
        self.checked_add(other).ok_or_else(|| decimal::overflow(None))
    }

    #[inline]
    fn plus_narrow(self, other: Self) -> Result<Self> {
        Ok(self.wrapping_add(other))
    }

    fn results(tallies: &[Tally<Self>], function: &AggregateFunction) -> Result<ArrayRef> {
        let (input, returns) = (&function.arguments[0], &function.returns);
        let limit = decimal::pow10(Decimal::PRECISION_MAX.into()).as_i128().unsigned_abs();
        match (function.name.as_str(), returns.arrow()) {
            ("avg", _) => tally_column(tallies, function, |sum, count| {
                average(i256::from_i128(sum), count, function)
            }),
            (_, DataType::Int64) => tally_column(tallies, function, |sum, _| {
                i64::try_from(sum).map_err(|_| out_of_range(returns))
            }),
            (_, DataType::Decimal128(..)) => tally_column(tallies, function, |sum, _| {
                if sum.unsigned_abs() < limit { Ok(sum) } else { Err(decimal::overflow(None)) }
            }),
            _ => tally_column(tallies, function, |sum, _| {
                Ok(Number::held(i256::from_i128(sum), input))
            }),
        }
    }
}

impl Total for i256 {
    const CARRIER: SqlType = SqlType::Numeric(None);
    const NEGATE: Option<fn(Self) -> Result<Self>> = Some(|value| Ok(value.wrapping_neg()));

    #[inline]
    fn plus(self, other: Self) -> Result<Self> {
        self.checked_add(other).ok_or_else(|| decimal::overflow(None))
    }

    fn results(tallies: &[Tally<Self>], function: &AggregateFunction) -> Result<ArrayRef> {
        if function.name == "avg" {
            return tally_column(tallies, function, |sum, count| average(sum, count, function));
        }
        tally_column(tallies, function, |sum, _| {
            decimal::fit(sum, Decimal::UNCONSTRAINED_SCALE.into(), None)
        })
    }
}

macro_rules! float_total {
    ($native:ty, $carrier:expr) => {
        impl Total for $native {
            const CARRIER: SqlType = $carrier;

            #[inline]
            fn plus(self, other: Self) -> Result<Self> {
                let sum = self + other;
                check_float(sum.into(), self.is_infinite() || other.is_infinite(), true)
                    .map(|_| sum)
            }

            fn results(tallies: &[Tally<Self>], function: &AggregateFunction) -> Result<ArrayRef> {
                let is_average = function.name == "avg";
                tally_column(tallies, function, |sum, count| {
                    Ok(if is_average { sum / count as Self } else { sum })
                })
            }
        }
    };
}

float_total!(f32, SqlType::Float4);
float_total!(f64, SqlType::Float8);

impl Total for IntervalMonthDayNano {
    const CARRIER: SqlType = SqlType::Interval;
    const NEGATE: Option<fn(Self) -> Result<Self>> =
        Some(|value| Interval::from(value).checked_neg().map(Self::from));

    fn plus(self, other: Self) -> Result<Self> {
        Interval::from(self).checked_add(other.into()).map(Self::from)
    }

    fn results(tallies: &[Tally<Self>], function: &AggregateFunction) -> Result<ArrayRef> {
        let is_average = function.name == "avg";
        tally_column(tallies, function, |sum, count| {
            if is_average { Interval::from(sum).divide(count as f64) } else { Ok(sum.into()) }
        })
    }
}

/// Adds up values of type `A` in a `T`.
struct Sum<A, T> {
    function: AggregateFunction,
    types: PhantomData<(A, T)>,
}

impl<A: Lane + Into<T>, T: Total> Reducer for Sum<A, T> {
    type State = Tally<T>;

    fn update(&self, tallies: &mut [Tally<T>], inputs: &[ArrayRef], rows: &Rows) -> Result<()> {
        let values = A::source(&inputs[0]);
        let values = &values[..rows.length];
        // An average of sums and their counts, which `AggregateFunction::split` makes.
        if self.function.arguments.len() == 2 {
            let counts = i64::source(&inputs[1]);
            return rows.each(tallies, inputs[0].nulls(), |tally, row| {
                tally.sum = tally.sum.plus(values[row].into())?;
                tally.count += counts[row];
                Ok(())
            });
        }
        rows.each(tallies, inputs[0].nulls(), |tally, row| {
            let (value, is_narrow) = (values[row].into(), size_of::<A>() < size_of::<T>());
            tally.sum =
                if is_narrow { tally.sum.plus_narrow(value) } else { tally.sum.plus(value) }?;
            tally.count += 1;
            Ok(())
        })
    }

    fn can_retract(&self) -> bool {
        T::NEGATE.is_some()
    }

    fn retract(&self, tallies: &mut [Tally<T>], inputs: &[ArrayRef], rows: &Rows) -> Result<()> {
        let (values, negate) =
            (A::source(&inputs[0]), T::NEGATE.ok_or_else(super::fold::cannot_retract)?);
        rows.each(tallies, inputs[0].nulls(), |tally, row| {
            tally.sum = tally.sum.plus(negate(values[row].into())?)?;
            tally.count -= 1;
            Ok(())
        })
    }

    fn export(&self, tallies: &[Tally<T>]) -> Result<Vec<ArrayRef>> {
        Ok(vec![
            column(tallies, &T::CARRIER, |tally| Ok(tally.sum))?,
            column(tallies, &SqlType::Int8, |tally| Ok(tally.count))?,
        ])
    }

    fn merge(&self, tallies: &mut [Tally<T>], partial: &[ArrayRef], rows: &Rows) -> Result<()> {
        let (sums, counts) = (T::source(&partial[0]), i64::source(&partial[1]));
        rows.each(tallies, None, |tally, row| {
            tally.sum = tally.sum.plus(sums[row])?;
            tally.count += counts[row];
            Ok(())
        })
    }

    fn results(&self, tallies: &[Tally<T>]) -> Result<ArrayRef> {
        T::results(tallies, &self.function)
    }
}
