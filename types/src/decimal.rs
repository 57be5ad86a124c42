//! Numerics as scaled integers: 12.50 at scale 2 is 1250.
//!
//! Throughout, a target of `None` is the unconstrained numeric, with 38 digits on each side of the
//! point. Rounding is half away from zero.

use std::sync::LazyLock;

use arrow::datatypes::i256;
use bigdecimal::num_bigint::BigInt;
use bigdecimal::{BigDecimal, RoundingMode};

use crate::{Decimal, Result, SqlError, SqlType, Value, sql_error};

/// The most digits that 256 bits always hold.
pub const DIGITS_MAX: u32 = 76;

/// Exponents are clamped here: anything larger overflows, or rounds to zero, just the same.
const EXPONENT_MAX: i64 = 1 << 40;

static POWERS: [i256; DIGITS_MAX as usize + 1] = {
    let mut powers = [i256::ONE; DIGITS_MAX as usize + 1];
    let mut exponent = 1;
    while exponent < powers.len() {
        powers[exponent] = powers[exponent - 1].wrapping_mul(i256::from_i128(10));
        exponent += 1;
    }
    powers
};

/// Ten to a power of at most [`DIGITS_MAX`].
#[inline]
pub fn pow10(exponent: u32) -> i256 {
    POWERS[exponent as usize]
}

/// How many digits the number has; none for zero.
pub fn digit_count(digits: i256) -> u32 {
    let magnitude = digits.wrapping_abs();
    // 1233 / 4096 is just under log10(2), so the guess is right or one short.
    let guess = ((256 - magnitude.leading_zeros()) * 1233) >> 12;
    guess + u32::from(guess <= DIGITS_MAX && magnitude >= pow10(guess))
}

/// The places that values of this type are held with; none unless it is a numeric.
pub fn scale_of(ty: &SqlType) -> u8 {
    match ty {
        SqlType::Numeric(target) => bounds(*target).1,
        _ => 0,
    }
}

/// The precision and scale that the target holds.
fn bounds(target: Option<Decimal>) -> (u32, u8) {
    target.map_or((DIGITS_MAX, Decimal::UNCONSTRAINED_SCALE), |decimal| {
        (decimal.precision.into(), decimal.scale)
    })
}

/// The quotient, toward zero, and the remainder. The divisor is not zero.
#[inline]
pub fn divide(dividend: i256, divisor: i256) -> (i256, i256) {
    if let (Some(dividend), Some(divisor)) = (dividend.to_i128(), divisor.to_i128())
        && let Some(quotient) = dividend.checked_div(divisor)
    {
        return (i256::from_i128(quotient), i256::from_i128(dividend - quotient * divisor));
    }
    // A power of ten ends in zero bits, and without them both operands often fit 128 bits.
    let zeros = divisor.trailing_zeros() as u8;
    let shortened = |number: i256| (number.checked_abs()? >> zeros).to_i128();
    let quotient = match shortened(dividend).zip(shortened(divisor)) {
        Some((a, b)) if dividend.is_negative() == divisor.is_negative() => i256::from_i128(a / b),
        Some((a, b)) => i256::from_i128(-(a / b)),
        None => dividend.wrapping_div(divisor),
    };
    (quotient, dividend.wrapping_sub(quotient.wrapping_mul(divisor)))
}

/// The rounded quotient. The divisor is not zero.
#[inline]
pub fn divide_rounding(dividend: i256, divisor: i256) -> i256 {
    let (quotient, remainder) = divide(dividend, divisor);
    let remainder = remainder.wrapping_abs();
    if remainder < divisor.wrapping_abs().wrapping_sub(remainder) {
        quotient
    } else if dividend.is_negative() == divisor.is_negative() {
        quotient.wrapping_add(i256::ONE)
    } else {
        quotient.wrapping_sub(i256::ONE)
    }
}

/// The same number at another scale, rounded; `None` if 256 bits cannot hold it.
#[inline(always)]
pub fn rescale(digits: i256, from: i32, to: i32) -> Option<i256> {
    let shift = from.abs_diff(to);
    if shift == 0 || digits == i256::ZERO {
        Some(digits)
    } else if shift > DIGITS_MAX {
        (to < from).then_some(i256::ZERO)
    } else if to > from && shift <= DIGITS_MAX / 2 && digits.to_i128().is_some() {
        Some(digits.wrapping_mul(pow10(shift)))
    } else if to > from {
        digits.checked_mul(pow10(shift))
    } else {
        Some(divide_rounding(digits, pow10(shift)))
    }
}

/// Rounds a number held at `scale` to the target, and checks that it fits.
#[inline(always)]
pub fn fit(digits: i256, scale: i32, target: Option<Decimal>) -> Result<i256> {
    let (precision, target_scale) = bounds(target);
    rescale(digits, scale, target_scale.into())
        .filter(|digits| digits.checked_abs().is_some_and(|size| size < pow10(precision)))
        .ok_or_else(|| overflow(target))
}

#[cold]
pub fn overflow(target: Option<Decimal>) -> SqlError {
    let Some(Decimal { precision, scale }) = target else {
        return sql_error!(NumericValueOutOfRange, "value overflows numeric format")
            .detail("A numeric holds at most 38 digits before the decimal point.")
            .hint("Use double precision for larger values.");
    };
    let limit = match precision - scale {
        0 => "1".to_string(),
        digits => format!("10^{digits}"),
    };
    sql_error!(NumericValueOutOfRange, "numeric field overflow").detail(format!(
        "A field with precision {precision}, scale {scale} must round to an absolute value less than {limit}."
    ))
}

#[cold]
pub fn not_finite() -> SqlError {
    SqlError::unsupported("NaN or infinity in a numeric")
        .hint("Use double precision, which has both.")
}

/// Exact division by `5^exponent`, done by multiplying: a multiple of it times its inverse modulo
/// 2^256 is the quotient, and any other number gives something larger than any quotient.
struct PowerOfFive {
    exponent: u32,
    inverse: i256,
    quotient_max: i256,
}

static POWERS_OF_FIVE: LazyLock<[PowerOfFive; 6]> = LazyLock::new(|| {
    [32, 16, 8, 4, 2, 1].map(|exponent| {
        let power = i256::from(5).wrapping_pow(exponent);
        // Newton's method doubles the number of correct bits each time.
        let inverse = (0..8).fold(i256::ONE, |inverse, _| {
            inverse.wrapping_mul(i256::from(2).wrapping_sub(power.wrapping_mul(inverse)))
        });
        PowerOfFive { exponent, inverse, quotient_max: i256::MAX.wrapping_div(power) }
    })
});

/// Drops the zeros that end the fraction, and gives the scale that is left.
pub fn trim(digits: i256, mut scale: u32) -> (i256, u32) {
    let mut size = digits.wrapping_abs();
    for &PowerOfFive { exponent, inverse, quotient_max } in POWERS_OF_FIVE.iter() {
        while exponent <= scale && size.trailing_zeros() >= exponent {
            let quotient = (size >> exponent as u8).wrapping_mul(inverse);
            if quotient.is_negative() || quotient > quotient_max {
                break;
            }
            (size, scale) = (quotient, scale - exponent);
        }
    }
    (if digits.is_negative() { size.wrapping_neg() } else { size }, scale)
}

/// The nearest float.
pub fn to_f64(digits: i256, scale: u32) -> f64 {
    // Up to these bounds both operands are exact, so their quotient is correctly rounded.
    let exact = |digits: i256, scale: u32| {
        let digits = digits.to_i128().filter(|digits| digits.unsigned_abs() <= 1 << 53)?;
        (scale <= 22).then(|| digits as i64 as f64 / pow10(scale).as_i128() as f64)
    };
    exact(digits, scale).unwrap_or_else(|| {
        let (digits, scale) = trim(digits, scale);
        exact(digits, scale).unwrap_or_else(|| to_string(digits, scale).parse().unwrap_or(f64::NAN))
    })
}

pub fn to_big(digits: i256, scale: u32) -> BigDecimal {
    BigDecimal::new(BigInt::from_signed_bytes_le(&digits.to_le_bytes()), scale.into())
}

pub fn from_big(number: &BigDecimal, target: Option<Decimal>) -> Result<i256> {
    let (precision, scale) = bounds(target);
    // Checked first, because rescaling a number of extreme size takes time in proportion.
    let integer_digits = number.digits() as i64 - number.fractional_digit_count();
    if bigdecimal::Zero::is_zero(number) || integer_digits < -i64::from(DIGITS_MAX) {
        return Ok(i256::ZERO);
    }
    if integer_digits > i64::from(precision) - i64::from(scale) {
        return Err(overflow(target));
    }
    let rounded = number.with_scale_round(scale.into(), RoundingMode::HalfUp);
    let bytes = rounded.into_bigint_and_scale().0.to_signed_bytes_le();
    let mut wide = [if bytes.last().is_some_and(|last| *last >= 0x80) { 0xff } else { 0 }; 32];
    wide[..bytes.len()].copy_from_slice(&bytes);
    fit(i256::from_le_bytes(wide), scale.into(), target)
}

/// A number as written: `sign integer . fraction e exponent`.
struct Written<'a> {
    negative: bool,
    integer: &'a str,
    fraction: &'a str,
    exponent: i64,
}

fn split_sign(text: &str) -> (bool, &str) {
    match text.strip_prefix('-') {
        Some(rest) => (true, rest),
        None => (false, text.strip_prefix('+').unwrap_or(text)),
    }
}

impl<'a> Written<'a> {
    fn scan(text: &'a str) -> Result<Self> {
        let all_digits = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit());
        let (negative, unsigned) = split_sign(crate::input::trim_space(text));
        let (mantissa, exponent) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let (integer, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let (is_small, exponent) = split_sign(exponent);
        if [integer, fraction, exponent].into_iter().all(all_digits)
            && integer.len() + fraction.len() > 0
            && !exponent.is_empty()
        {
            let size = exponent.parse().unwrap_or(EXPONENT_MAX).min(EXPONENT_MAX);
            let exponent = if is_small { -size } else { size };
            return Ok(Self { negative, integer, fraction, exponent });
        }
        if ["nan", "inf", "infinity"].iter().any(|word| unsigned.eq_ignore_ascii_case(word)) {
            return Err(not_finite());
        }
        Err(crate::input::invalid_syntax("numeric", text))
    }

    fn significant_digits(&self) -> impl Iterator<Item = u8> + Clone {
        let digits = self.integer.bytes().chain(self.fraction.bytes());
        digits.map(|byte| byte - b'0').skip_while(|digit| *digit == 0)
    }

    /// The places after the point, which is negative for `1e3`.
    fn scale(&self) -> i64 {
        self.fraction.len() as i64 - self.exponent
    }

    fn to_target(&self, target: Option<Decimal>) -> Result<i256> {
        let (precision, scale) = bounds(target);
        let mut digits = self.significant_digits();
        let count = digits.clone().count() as i64;
        let kept = count + i64::from(scale) - self.scale();
        if count == 0 || kept < 0 {
            return Ok(i256::ZERO);
        }
        if kept > precision.into() {
            return Err(overflow(target));
        }
        let mut size = digits.by_ref().take(kept as usize).fold(i256::ZERO, |size, digit| {
            size.wrapping_mul(pow10(1)).wrapping_add(i256::from_i128(digit.into()))
        });
        if kept > count {
            size = size.wrapping_mul(pow10((kept - count) as u32));
        } else if digits.next().is_some_and(|digit| digit >= 5) {
            size = size.wrapping_add(i256::ONE);
        }
        fit(if self.negative { size.wrapping_neg() } else { size }, scale.into(), target)
    }
}

pub fn parse(text: &str, target: Option<Decimal>) -> Result<i256> {
    match target.and_then(|decimal| parse_plain(text, decimal)) {
        Some(digits) => Ok(digits.into()),
        None => Written::scan(text)?.to_target(target),
    }
}

/// The common case of [`parse`]: few digits, nothing around them and nothing to round.
#[inline]
pub(crate) fn parse_plain(text: &str, decimal: Decimal) -> Option<i64> {
    let (negative, unsigned) = split_sign(text);
    if unsigned.len() > usize::from(Decimal::NARROW_PRECISION_MAX) || matches!(unsigned, "" | ".") {
        return None;
    }
    let (mut size, mut places) = (0i64, None);
    for (index, byte) in unsigned.bytes().enumerate() {
        match byte {
            b'0'..=b'9' => size = size * 10 + i64::from(byte - b'0'),
            b'.' if places.is_none() => places = Some((unsigned.len() - index - 1) as u8),
            _ => return None,
        }
    }
    let shift = decimal.scale.checked_sub(places.unwrap_or(0))?;
    let size = size.checked_mul(i64::try_from(pow10(shift.into()).as_i128()).ok()?)?;
    (i128::from(size) < pow10(decimal.precision.into()).as_i128()).then_some(if negative {
        -size
    } else {
        size
    })
}

/// A constant with the type of its own digits: `1.50` is numeric(3,2).
///
/// One that is too large or too small for any numeric, such as `1e300`, is a double precision.
pub fn literal(text: &str) -> Result<(Value, SqlType)> {
    let written = Written::scan(text)?;
    let count = written.significant_digits().count() as i64;
    let magnitude = if count == 0 { 0 } else { count - written.scale() };
    let limit = i64::from(Decimal::PRECISION_MAX);
    if magnitude > limit || (magnitude < 0 && written.scale() > limit && magnitude < 17 - limit) {
        return Ok((Value::Float(crate::input::parse_float8(text)?), SqlType::Float8));
    }
    let scale = written.scale().max(0);
    let precision = (magnitude.max(0) + scale).max(1);
    let target =
        (precision <= limit).then_some(Decimal { precision: precision as u8, scale: scale as u8 });
    Ok((Value::Decimal(written.to_target(target)?), SqlType::Numeric(target)))
}

/// Prints exactly `scale` places.
#[inline]
pub(crate) fn write_narrow(digits: i64, scale: usize, out: &mut Vec<u8>) {
    write_parts(digits < 0, itoa::Buffer::new().format(digits.unsigned_abs()), scale, out);
}

fn write_parts(negative: bool, digits: &str, scale: usize, out: &mut Vec<u8>) {
    if negative {
        out.push(b'-');
    }
    let (integer, fraction) = digits.as_bytes().split_at(digits.len().saturating_sub(scale));
    out.extend_from_slice(if integer.is_empty() { b"0" } else { integer });
    if scale > 0 {
        out.push(b'.');
        out.resize(out.len() + scale - fraction.len(), b'0');
        out.extend_from_slice(fraction);
    }
}

/// Prints exactly `scale` places.
pub(crate) fn write(digits: i256, scale: u32, out: &mut Vec<u8>) {
    let negative = digits.is_negative();
    match digits.to_i128() {
        Some(digits) => {
            let mut buffer = itoa::Buffer::new();
            write_parts(negative, buffer.format(digits.unsigned_abs()), scale as usize, out);
        }
        None => write_parts(negative, &digits.wrapping_abs().to_string(), scale as usize, out),
    }
}

/// With exactly `scale` places.
pub fn to_string(digits: i256, scale: u32) -> String {
    let mut text = Vec::new();
    write(digits, scale, &mut text);
    text.into_iter().map(char::from).collect()
}

/// The digits and scale that a value of this type shows.
pub fn displayed(digits: i256, target: Option<Decimal>) -> (i256, u32) {
    match target {
        Some(decimal) => (digits, decimal.scale.into()),
        None => trim(digits, Decimal::UNCONSTRAINED_SCALE.into()),
    }
}
