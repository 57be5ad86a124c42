//! One exact number of any width: what the general numeric kernels compute with.

use std::cmp::Ordering;

use arrow::array::{ArrayRef, AsArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{
    DataType, Decimal64Type, Decimal128Type, Decimal256Type, Int16Type, Int32Type, Int64Type, i256,
};
use bigdecimal::BigDecimal;
use threescore_types::decimal::{self, DIGITS_MAX, digit_count, divide_rounding, pow10, rescale};
use threescore_types::{Decimal, Result, SqlError, SqlType, sql_error};

use crate::{Input, Output};

/// The most places that any numeric keeps.
pub(crate) const SCALE_MAX: i32 = Decimal::UNCONSTRAINED_SCALE as i32;

/// Inexact results have at least this many significant digits, as in PostgreSQL.
pub(crate) const SIGNIFICANT_DIGITS_MIN: i32 = 16;

/// `digits / 10^scale`. An unconstrained numeric is read without its trailing zeros.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Number {
    pub digits: i256,
    pub scale: i32,
}

#[cold]
pub(crate) fn division_by_zero() -> SqlError {
    sql_error!(DivisionByZero, "division by zero")
}

/// The modifier of a numeric type.
pub(crate) fn target_of(ty: &SqlType) -> Option<Decimal> {
    match ty {
        SqlType::Numeric(target) => *target,
        _ => None,
    }
}

impl From<i128> for Number {
    fn from(integer: i128) -> Self {
        Self { digits: i256::from_i128(integer), scale: 0 }
    }
}

impl Number {
    /// The number that a value of a numeric type holds.
    pub fn held(digits: i256, ty: &SqlType) -> Self {
        let number = Self { digits, scale: decimal::scale_of(ty).into() };
        if *ty == SqlType::Numeric(None) { number.trimmed() } else { number }
    }

    pub fn from_big(number: &BigDecimal) -> Result<Self> {
        Ok(Self { digits: decimal::from_big(number, None)?, scale: SCALE_MAX }.trimmed())
    }

    pub fn to_big(self) -> BigDecimal {
        BigDecimal::new(
            decimal::to_big(self.digits, 0).into_bigint_and_scale().0,
            self.scale.into(),
        )
    }

    pub fn to_f64(self) -> f64 {
        decimal::to_f64(self.digits, self.scale as u32)
    }

    /// The nearest integer, if `T` holds it.
    pub fn to_integer<T: TryFrom<i128>>(self) -> Option<T> {
        T::try_from(rescale(self.digits, self.scale, 0)?.to_i128()?).ok()
    }

    pub fn is_zero(self) -> bool {
        self.digits == i256::ZERO
    }

    pub fn is_negative(self) -> bool {
        self.digits.is_negative()
    }

    pub fn trimmed(self) -> Self {
        let (digits, scale) = decimal::trim(self.digits, self.scale as u32);
        Self { digits, scale: scale as i32 }
    }

    /// The power of ten of the first digit.
    pub fn exponent(self) -> i32 {
        digit_count(self.digits) as i32 - 1 - self.scale
    }

    pub fn negated(self) -> Self {
        Self { digits: self.digits.wrapping_neg(), ..self }
    }

    pub fn abs(self) -> Self {
        Self { digits: self.digits.wrapping_abs(), ..self }
    }

    /// Both numbers' digits at the larger scale.
    fn aligned(self, other: Self) -> Result<(i256, i256, i32)> {
        let scale = self.scale.max(other.scale);
        let align = |number: Self| rescale(number.digits, number.scale, scale).ok_or_else(overflow);
        Ok((align(self)?, align(other)?, scale))
    }

    pub fn compare(self, other: Self) -> Result<Ordering> {
        self.aligned(other).map(|(a, b, _)| a.cmp(&b))
    }

    pub fn plus(self, other: Self) -> Result<Self> {
        let (a, b, scale) = self.aligned(other)?;
        Ok(Self { digits: a.checked_add(b).ok_or_else(overflow)?, scale })
    }

    pub fn minus(self, other: Self) -> Result<Self> {
        self.plus(other.negated())
    }

    pub fn times(self, other: Self) -> Result<Self> {
        match self.digits.checked_mul(other.digits) {
            Some(digits) => Ok(Self { digits, scale: self.scale + other.scale }),
            None => Self::from_big(&(self.to_big() * other.to_big())),
        }
    }

    /// The quotient toward zero, and the remainder.
    pub fn divide_whole(self, divisor: Self) -> Result<(Self, Self)> {
        if divisor.is_zero() {
            return Err(division_by_zero());
        }
        let (a, b, scale) = self.aligned(divisor)?;
        let (quotient, remainder) = decimal::divide(a, b);
        Ok((Self { digits: quotient, scale: 0 }, Self { digits: remainder, scale }))
    }

    /// The quotient, rounded where PostgreSQL rounds it.
    pub fn divided_by(self, divisor: Self) -> Result<Self> {
        if divisor.is_zero() {
            return Err(division_by_zero());
        }
        if let Some(quotient) = self.narrow_quotient(divisor) {
            return Ok(quotient);
        }
        let scale = quotient_scale(self.leading_group(), divisor.leading_group())
            .max(self.scale)
            .max(divisor.scale)
            .min(SCALE_MAX.max(self.scale));
        match rescale(self.digits, self.scale, scale + divisor.scale) {
            Some(dividend) => Ok(Self { digits: divide_rounding(dividend, divisor.digits), scale }),
            None => Self::from_big(&divide_big(&self.to_big(), &divisor.to_big(), scale)),
        }
    }

    /// [`Self::divided_by`] in machine words, which hold nearly all real operands.
    #[inline]
    fn narrow_quotient(self, divisor: Self) -> Option<Self> {
        let size = |number: Self| u64::try_from(number.digits.to_i128()?.unsigned_abs()).ok();
        let (a, b) = (size(self)?, size(divisor)?);
        let groups = (Group::of_narrow(a, self.scale), Group::of_narrow(b, divisor.scale));
        let scale = quotient_scale(groups.0, groups.1).max(self.scale).max(divisor.scale);
        if scale > SCALE_MAX {
            return None;
        }
        let shift =
            u32::try_from(scale + divisor.scale - self.scale).ok().filter(|it| *it <= 38)?;
        let doubled = (u128::from(a) * 2).checked_mul(pow10(shift).as_i128() as u128)?;
        let rounded = i128::try_from((doubled / u128::from(b)).div_ceil(2)).ok()?;
        let signed = if self.is_negative() == divisor.is_negative() { rounded } else { -rounded };
        Some(Self { digits: i256::from_i128(signed), scale })
    }

    fn leading_group(self) -> Group {
        if self.is_zero() {
            return Group::default();
        }
        let weight = self.exponent().div_euclid(GROUP_DIGITS);
        let (size, shift) = (self.digits.wrapping_abs(), weight * GROUP_DIGITS + self.scale);
        let value = match u32::try_from(shift) {
            Ok(shift) => decimal::divide(size, pow10(shift.min(DIGITS_MAX))).0,
            Err(_) => size.wrapping_mul(pow10(shift.unsigned_abs())),
        };
        Group { weight, value: value.as_i128() as i32 }
    }

    /// Rounds to `places`, which may be negative, by a rule given the quotient and the remainder.
    pub fn to_places(self, places: i32, adjust: fn(i256, i256) -> i256) -> Result<Self> {
        let Ok(shift @ 1..) = u32::try_from(self.scale.saturating_sub(places)) else {
            return Ok(self);
        };
        let kept = adjust(self.digits, pow10(shift.min(DIGITS_MAX)));
        let scale = places.max(0);
        Ok(Self { digits: rescale(kept, places, scale).ok_or_else(overflow)?, scale })
    }
}

#[cold]
fn overflow() -> SqlError {
    decimal::overflow(None)
}

/// PostgreSQL holds numerics in groups of four digits, and the scale of a quotient shows it.
pub(crate) const GROUP_DIGITS: i32 = 4;

/// A number's first group of digits that is not zero, and its power of 10,000.
#[derive(Clone, Copy, Default)]
pub(crate) struct Group {
    pub weight: i32,
    value: i32,
}

impl Group {
    #[inline]
    fn of_narrow(size: u64, scale: i32) -> Self {
        let Some(exponent) = size.checked_ilog10() else { return Self::default() };
        let weight = (exponent as i32 - scale).div_euclid(GROUP_DIGITS);
        let shift = weight * GROUP_DIGITS + scale;
        let unit = pow10(shift.unsigned_abs()).as_i128() as u64;
        Self { weight, value: if shift < 0 { size * unit } else { size / unit } as i32 }
    }

    pub fn of_big(number: &BigDecimal) -> Self {
        let text = number.as_bigint_and_scale().0.magnitude().to_string();
        if text == "0" {
            return Self::default();
        }
        let exponent = text.len() as i32 - 1 - number.fractional_digit_count() as i32;
        let digits = text.bytes().chain(std::iter::repeat(b'0'));
        let value = (digits.take(exponent.rem_euclid(GROUP_DIGITS) as usize + 1))
            .fold(0, |value, digit| value * 10 + i32::from(digit - b'0'));
        Self { weight: exponent.div_euclid(GROUP_DIGITS), value }
    }
}

/// The places that give a quotient enough significant digits.
pub(crate) fn quotient_scale(dividend: Group, divisor: Group) -> i32 {
    let weight = dividend.weight - divisor.weight - i32::from(dividend.value <= divisor.value);
    (SIGNIFICANT_DIGITS_MIN - weight * GROUP_DIGITS).max(0)
}

/// The quotient rounded to `scale` places. The divisor is not zero.
pub(crate) fn divide_big(dividend: &BigDecimal, divisor: &BigDecimal, scale: i32) -> BigDecimal {
    let (divisor, divisor_scale) = divisor.as_bigint_and_scale();
    // One more place is enough: rounding half away from zero looks at a single digit.
    let extended = i64::from(scale) + 1;
    let dividend = dividend.with_scale(extended + divisor_scale).into_bigint_and_scale().0;
    BigDecimal::new(dividend / divisor.as_ref(), extended)
        .with_scale_round(scale.into(), bigdecimal::RoundingMode::HalfUp)
}

/// A column of integers or numerics.
pub(crate) enum Numbers<'a> {
    Bits16(&'a [i16]),
    Bits32(&'a [i32]),
    Bits64(&'a [i64], i32),
    Bits128(&'a [i128], i32),
    Unconstrained(&'a [i256]),
}

impl Numbers<'_> {
    /// The number with all the places that it is held with.
    #[inline]
    pub fn untrimmed(&self, index: usize) -> Number {
        let (digits, scale) = match *self {
            Self::Bits16(values) => (values[index].into(), 0),
            Self::Bits32(values) => (values[index].into(), 0),
            Self::Bits64(values, scale) => (values[index].into(), scale),
            Self::Bits128(values, scale) => (i256::from_i128(values[index]), scale),
            Self::Unconstrained(values) => (values[index], SCALE_MAX),
        };
        Number { digits, scale }
    }
}

impl<'a> Input<'a> for Number {
    type Source = Numbers<'a>;

    fn source(array: &'a ArrayRef) -> Numbers<'a> {
        match *array.data_type() {
            DataType::Int16 => Numbers::Bits16(array.as_primitive::<Int16Type>().values()),
            DataType::Int32 => Numbers::Bits32(array.as_primitive::<Int32Type>().values()),
            DataType::Int64 => Numbers::Bits64(array.as_primitive::<Int64Type>().values(), 0),
            DataType::Decimal64(_, scale) => {
                Numbers::Bits64(array.as_primitive::<Decimal64Type>().values(), scale.into())
            }
            DataType::Decimal128(_, scale) => {
                Numbers::Bits128(array.as_primitive::<Decimal128Type>().values(), scale.into())
            }
            _ => Numbers::Unconstrained(array.as_primitive::<Decimal256Type>().values()),
        }
    }

    #[inline]
    fn read(source: &Numbers<'a>, index: usize) -> Self {
        let number = source.untrimmed(index);
        if matches!(source, Numbers::Unconstrained(_)) { number.trimmed() } else { number }
    }
}

/// A number read as it is held, for kernels that have no use for the costly trimming.
pub(crate) struct Untrimmed(pub Number);

impl<'a> Input<'a> for Untrimmed {
    type Source = Numbers<'a>;

    fn source(array: &'a ArrayRef) -> Numbers<'a> {
        Number::source(array)
    }

    #[inline]
    fn read(source: &Numbers<'a>, index: usize) -> Self {
        Self(source.untrimmed(index))
    }
}

/// Each result is rounded to the return type, which must hold it.
impl Output for Number {
    type Builder = Vec<Self>;

    fn builder(rows: usize) -> Vec<Self> {
        Vec::with_capacity(rows)
    }

    #[inline]
    fn push(self, builder: &mut Vec<Self>) {
        builder.push(self);
    }

    fn skip(builder: &mut Vec<Self>) {
        builder.push(Self::default());
    }

    fn finish(builder: Vec<Self>, nulls: Option<NullBuffer>, ty: &SqlType) -> Result<ArrayRef> {
        let target = target_of(ty);
        let fitted = builder.iter().map(|number| decimal::fit(number.digits, number.scale, target));
        match ty.arrow() {
            DataType::Decimal64(..) => {
                let narrow = fitted.map(|digits| Ok(digits?.as_i128() as i64));
                i64::finish(narrow.collect::<Result<_>>()?, nulls, ty)
            }
            DataType::Decimal128(..) => {
                let wide = fitted.map(|digits| Ok(digits?.as_i128()));
                i128::finish(wide.collect::<Result<_>>()?, nulls, ty)
            }
            _ => i256::finish(fitted.collect::<Result<_>>()?, nulls, ty),
        }
    }
}
