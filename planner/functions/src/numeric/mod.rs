//! Arithmetic and the mathematical functions. Nothing wraps: a result is right, or it is an error.
//!
//! A numeric whose scale is known is a 64-bit or 128-bit integer, and the precision of each result
//! is derived from its operands': numeric(15,2) * numeric(16,2) is numeric(31,4). Where that proves
//! that the result fits, no row is checked.

mod arithmetic;
mod float;
mod integer;
pub(crate) mod lanes;
pub(crate) mod number;
mod rounding;
pub(crate) mod transcendental;
mod trigonometry;

use threescore_types::{Decimal, Result, SqlError, SqlType, Value, decimal, sql_error};

use crate::registry::Registry;

/// A type that needs over 38 digits keeps its scale only up to here, which leaves 18 for the rest.
const CAPPED_SCALE_MAX: u8 = 20;

pub(crate) fn register(registry: &mut Registry) {
    integer::register(registry);
    float::register(registry);
    trigonometry::register(registry);
    arithmetic::register(registry);
    rounding::register(registry);
    transcendental::register(registry);
}

/// A constant as the numeric of its own digits, or a double precision if no numeric holds it.
pub fn numeric_literal(text: &str) -> Result<(Value, SqlType)> {
    decimal::literal(text)
}

/// Digits before and after the point.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Shape {
    pub whole: u8,
    pub scale: u8,
}

impl Shape {
    /// The shape of an integer type or of a numeric with a known scale.
    pub fn of(ty: &SqlType) -> Option<Self> {
        let (whole, scale) = match ty {
            SqlType::Int2 => (5, 0),
            SqlType::Int4 => (10, 0),
            SqlType::Int8 => (19, 0),
            SqlType::Numeric(Some(known)) => (known.precision - known.scale, known.scale),
            _ => return None,
        };
        Some(Self { whole, scale })
    }

    /// The least shape that holds both.
    pub fn union(self, other: Self) -> Self {
        Self { whole: self.whole.max(other.whole), scale: self.scale.max(other.scale) }
    }

    /// Whether a numeric with a known scale holds every value of this shape.
    pub fn fits(self) -> bool {
        self.whole + self.scale <= Decimal::PRECISION_MAX
    }

    /// The type for results of this shape. Unless it [fits](Self::fits), they must be checked.
    pub fn to_type(self) -> SqlType {
        if self.fits() || self.scale <= CAPPED_SCALE_MAX {
            SqlType::numeric((self.whole + self.scale).clamp(1, Decimal::PRECISION_MAX), self.scale)
        } else {
            SqlType::Numeric(None)
        }
    }
}

#[cold]
pub(crate) fn out_of_range(ty: &SqlType) -> SqlError {
    sql_error!(NumericValueOutOfRange, "{ty} out of range")
}

/// Fails if a float became infinite or zero when its inputs do not allow that.
#[inline]
pub(crate) fn check_float(result: f64, may_be_infinite: bool, may_be_zero: bool) -> Result<f64> {
    if result.is_infinite() && !may_be_infinite {
        Err(sql_error!(NumericValueOutOfRange, "value out of range: overflow"))
    } else if result == 0.0 && !may_be_zero {
        Err(sql_error!(NumericValueOutOfRange, "value out of range: underflow"))
    } else {
        Ok(result)
    }
}
