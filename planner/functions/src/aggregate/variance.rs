//! Variance and standard deviation of integers and numerics, from exact sums.

use arrow::array::{Array, ArrayRef};
use bigdecimal::num_bigint::BigInt;
use bigdecimal::{BigDecimal, Signed};
use threescore_types::{Result, SqlType, decimal};

use super::AggregateFunction;
use super::fold::{Fold, Rows};
use super::reducer::{Reducer, boxed, column};
use crate::Input;
use crate::numeric::number::{Group, Number, Untrimmed, divide_big, quotient_scale};
use crate::numeric::transcendental::sqrt_big;

const NAMES: [&str; 6] = ["variance", "var_samp", "var_pop", "stddev", "stddev_samp", "stddev_pop"];

pub(super) fn declare(declare: &mut dyn FnMut(&str)) {
    for name in NAMES {
        for ty in ["int2", "int4", "int8", "numeric"] {
            declare(&format!("{name}({ty}) -> numeric"));
        }
        for ty in ["float4", "float8"] {
            declare(&format!("{name}({ty}) -> float8"));
        }
    }
}

/// Which of the family is wanted.
#[derive(Clone, Copy)]
pub(super) struct Spread {
    /// 1 for a sample, 0 for a whole population.
    pub lost_degrees: u8,
    pub is_root: bool,
}

impl Spread {
    pub fn named(name: &str) -> Option<Self> {
        let lost_degrees = u8::from(!name.ends_with("_pop"));
        NAMES.contains(&name).then_some(Self { lost_degrees, is_root: name.starts_with("stddev") })
    }
}

pub(super) fn fold(function: &AggregateFunction) -> Option<Box<dyn Fold>> {
    let spread = Spread::named(&function.name).filter(|_| !function.returns.is_float())?;
    Some(boxed(Variance { spread, input: function.arguments[0].clone() }))
}

struct Variance {
    spread: Spread,
    input: SqlType,
}

/// Of the digits as held, without the point.
#[derive(Default)]
struct Sums {
    count: i64,
    values: BigInt,
    squares: BigInt,
}

impl Variance {
    fn add(states: &mut [Sums], input: &ArrayRef, rows: &Rows, step: i64) -> Result<()> {
        let numbers = Untrimmed::source(input);
        rows.each(states, input.nulls(), |sums, row| {
            let digits = numbers.untrimmed(row).digits;
            sums.count += step;
            if let Some(narrow) = digits.to_i128().filter(|digits| i64::try_from(*digits).is_ok()) {
                sums.values += narrow * i128::from(step);
                sums.squares += narrow * narrow * i128::from(step);
            } else {
                let wide = BigInt::from_signed_bytes_le(&digits.to_le_bytes());
                sums.squares += &wide * &wide * step;
                sums.values += wide * step;
            }
            Ok(())
        })
    }

    fn result(&self, sums: &Sums) -> Result<Option<Number>> {
        let degrees = sums.count - i64::from(self.spread.lost_degrees);
        if degrees <= 0 {
            return Ok(None);
        }
        let deviation = &sums.squares * sums.count - &sums.values * &sums.values;
        if !deviation.is_positive() {
            return Ok(Some(Number::default()));
        }
        let mut dividend =
            BigDecimal::new(deviation, 2 * i64::from(decimal::scale_of(&self.input)));
        if self.input == SqlType::Numeric(None) {
            dividend = dividend.normalized();
        }
        let divisor = BigDecimal::from(i128::from(sums.count) * i128::from(degrees));
        let scale = quotient_scale(Group::of_big(&dividend), Group::of_big(&divisor))
            .max(dividend.fractional_digit_count() as i32);
        let variance = divide_big(&dividend, &divisor, scale);
        let result = if self.spread.is_root { sqrt_big(&variance, scale) } else { variance };
        Number::from_big(&result).map(Some)
    }
}

impl Reducer for Variance {
    type State = Sums;

    fn update(&self, states: &mut [Sums], inputs: &[ArrayRef], rows: &Rows) -> Result<()> {
        Self::add(states, &inputs[0], rows, 1)
    }

    fn can_retract(&self) -> bool {
        true
    }

    fn retract(&self, states: &mut [Sums], inputs: &[ArrayRef], rows: &Rows) -> Result<()> {
        Self::add(states, &inputs[0], rows, -1)
    }

    fn export(&self, states: &[Sums]) -> Result<Vec<ArrayRef>> {
        Ok(vec![
            column(states, &SqlType::Int8, |sums| Ok(sums.count))?,
            column(states, &SqlType::Bytea, |sums| Ok(sums.values.to_signed_bytes_le()))?,
            column(states, &SqlType::Bytea, |sums| Ok(sums.squares.to_signed_bytes_le()))?,
        ])
    }

    fn merge(&self, states: &mut [Sums], partial: &[ArrayRef], rows: &Rows) -> Result<()> {
        let counts = i64::source(&partial[0]);
        let (values, squares) = (<&[u8]>::source(&partial[1]), <&[u8]>::source(&partial[2]));
        rows.each(states, None, |sums, row| {
            sums.count += counts[row];
            sums.values += BigInt::from_signed_bytes_le(values.value(row));
            sums.squares += BigInt::from_signed_bytes_le(squares.value(row));
            Ok(())
        })
    }

    fn results(&self, states: &[Sums]) -> Result<ArrayRef> {
        column(states, &SqlType::Numeric(None), |sums| self.result(sums))
    }

    fn heap_bytes(&self, sums: &Sums) -> usize {
        (sums.values.bits() + sums.squares.bits()).div_ceil(8) as usize
    }
}
