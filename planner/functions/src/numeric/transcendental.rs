//! Roots, powers, logarithms and factorials of numerics.
//!
//! Each is computed in binary fixed point, far more exactly than any numeric can show, and then
//! rounded to the places that PostgreSQL gives it: enough for 16 significant digits.

use std::f64::consts::LOG10_E;
use std::sync::LazyLock;

use arrow::datatypes::i256;
use bigdecimal::num_bigint::BigInt;
use bigdecimal::{BigDecimal, One, RoundingMode, ToPrimitive, Zero};
use threescore_types::{Result, bail, decimal};

use super::float::{check_logarithm, check_power, negative_root};
use super::number::{
    GROUP_DIGITS, Number, SCALE_MAX, SIGNIFICANT_DIGITS_MIN, divide_big, division_by_zero,
};
use crate::registry::Registry;

/// Bits after the point: about 96 digits, against the 76 of the longest result.
const FRACTION_BITS: u64 = 320;

/// Beyond this many powers of ten either way, a result overflows or rounds to zero.
const MAGNITUDE_MAX: f64 = SCALE_MAX as f64 + 2.0;

/// Up to this exponent a whole power is multiplied out exactly.
const EXACT_EXPONENT_MAX: u32 = 128;

static LN_2: LazyLock<BigInt> = LazyLock::new(|| ln_near_one(&(one() * 2)));

pub(super) fn register(registry: &mut Registry) {
    registry.scalar("sqrt(numeric) -> numeric", |call| call.map1(sqrt));
    registry.scalar("exp(numeric) -> numeric", |call| call.map1(exp));
    registry.scalar("ln(numeric) -> numeric", |call| call.map1(ln));
    registry.scalar("log(numeric, numeric) -> numeric", |call| call.map2(log));
    for name in ["log", "log10"] {
        let signature = format!("{name}(numeric) -> numeric");
        registry.scalar(&signature, |call| call.map1(|x| log(10.into(), x)));
    }
    for name in ["^", "power", "pow"] {
        registry.scalar(&format!("{name}(numeric, numeric) -> numeric"), |call| call.map2(power));
    }
    registry.scalar("factorial(int8) -> numeric", |call| call.map1(factorial));
}

fn one() -> BigInt {
    BigInt::one() << FRACTION_BITS
}

fn to_fixed(number: Number) -> BigInt {
    (number.to_big().into_bigint_and_scale().0 << FRACTION_BITS) / ten_to(number.scale)
}

fn from_fixed(fixed: BigInt, scale: i32) -> Result<Number> {
    Number::from_big(&divide_big(&fixed.into(), &one().into(), scale))
}

fn ten_to(exponent: i32) -> BigInt {
    BigInt::from(10).pow(exponent.unsigned_abs())
}

/// The places for a result of about `10^magnitude`, and no fewer than any operand has.
fn result_scale(magnitude: i32, operands: &[Number]) -> i32 {
    let least = operands.iter().map(|operand| operand.scale).max().unwrap_or(0);
    (SIGNIFICANT_DIGITS_MIN - magnitude).max(least).min(SCALE_MAX)
}

/// By the series for 2 atanh((x - 1) / (x + 1)).
fn ln_near_one(x: &BigInt) -> BigInt {
    let ratio = ((x - one()) << FRACTION_BITS) / (x + one());
    let square = (&ratio * &ratio) >> FRACTION_BITS;
    let (mut power, mut sum) = (ratio, BigInt::zero());
    for divisor in (1u32..).step_by(2) {
        let term = &power / divisor;
        if term.is_zero() {
            break;
        }
        sum += term;
        power = (power * &square) >> FRACTION_BITS;
    }
    sum * 2
}

fn ln_fixed(x: Number) -> Result<BigInt> {
    check_logarithm(x.is_zero(), x.is_negative())?;
    let twos = x.to_f64().log2().round() as i64;
    let (digits, unit) = (x.to_big().into_bigint_and_scale().0, ten_to(x.scale));
    let near_one = (digits << FRACTION_BITS.saturating_add_signed(-twos)) / unit;
    Ok(ln_near_one(&near_one) + &*LN_2 * twos)
}

/// By Taylor's series, after taking out the powers of two. The result is within range.
fn exp_fixed(x: &BigInt) -> BigInt {
    let twos = (x / &*LN_2).to_i64().unwrap_or(0);
    let rest = x - &*LN_2 * twos;
    let (mut term, mut sum) = (one(), BigInt::zero());
    for divisor in 1u32.. {
        sum += &term;
        term = ((term * &rest) >> FRACTION_BITS) / divisor;
        if term.is_zero() {
            break;
        }
    }
    if twos < 0 { sum >> -twos } else { sum << twos }
}

/// `e^x`, which is about `10^magnitude`.
fn exp_rounded(x: &BigInt, magnitude: f64, scale: i32) -> Result<Number> {
    if magnitude > MAGNITUDE_MAX {
        Err(decimal::overflow(None))
    } else if magnitude < -MAGNITUDE_MAX {
        Ok(Number::default())
    } else {
        from_fixed(exp_fixed(x), scale)
    }
}

/// The root of a number that is not negative, rounded to `scale` places.
pub(crate) fn sqrt_big(square: &BigDecimal, scale: i32) -> BigDecimal {
    let extended = i64::from(scale) + 1;
    let root = square.with_scale(2 * extended).into_bigint_and_scale().0.sqrt();
    BigDecimal::new(root, extended).with_scale_round(scale.into(), RoundingMode::HalfUp)
}

fn sqrt(x: Number) -> Result<Number> {
    if x.is_negative() {
        return Err(negative_root());
    }
    let groups = x.exponent().div_euclid(GROUP_DIGITS) + 1;
    Number::from_big(&sqrt_big(&x.to_big(), result_scale(groups * GROUP_DIGITS / 2 - 1, &[x])))
}

fn exp(x: Number) -> Result<Number> {
    let magnitude = x.to_f64() * LOG10_E;
    exp_rounded(&to_fixed(x), magnitude, result_scale((magnitude as i16).into(), &[x]))
}

/// PostgreSQL's estimate of the power of ten of a logarithm.
fn ln_magnitude(x: Number) -> Result<i32> {
    let (estimate, excess) = (x.to_f64(), x.minus(1.into())?);
    Ok(match (0.9..=1.1).contains(&estimate) {
        true if excess.is_zero() => 0,
        true => excess.exponent(),
        false => estimate.ln().abs().log10() as i32,
    })
}

fn ln(x: Number) -> Result<Number> {
    from_fixed(ln_fixed(x)?, result_scale(ln_magnitude(x)?, &[x]))
}

fn log(base: Number, x: Number) -> Result<Number> {
    let (divisor, dividend) = (ln_fixed(base)?, ln_fixed(x)?);
    if divisor.is_zero() {
        return Err(division_by_zero());
    }
    let scale = result_scale(ln_magnitude(x)? - ln_magnitude(base)?, &[base, x]);
    Number::from_big(&divide_big(&dividend.into(), &divisor.into(), scale))
}

fn power(base: Number, exponent: Number) -> Result<Number> {
    let trimmed = exponent.trimmed();
    let is_whole = trimmed.scale == 0;
    check_power(base.is_zero() && exponent.is_negative(), base.is_negative() && !is_whole)?;
    if exponent.is_zero() || base.is_zero() {
        return Ok(i128::from(exponent.is_zero()).into());
    }
    let small = trimmed.to_integer::<i32>().filter(|_| is_whole);
    if let Some(small) = small.filter(|small| small.unsigned_abs() <= EXACT_EXPONENT_MAX) {
        return exact_power(base, small);
    }
    let logarithm = ln_fixed(base.abs())? * exponent.to_big().into_bigint_and_scale().0;
    let logarithm = logarithm / ten_to(exponent.scale);
    let magnitude =
        logarithm.to_f64().unwrap_or(f64::MAX) / 2f64.powi(FRACTION_BITS as i32) * LOG10_E;
    let scale = match small {
        Some(_) => result_scale(0, &[base]),
        None => result_scale((magnitude as i16).into(), &[base, exponent]),
    };
    let size = exp_rounded(&logarithm, magnitude, scale)?;
    let is_odd = trimmed.digits & i256::ONE == i256::ONE;
    Ok(if base.is_negative() && is_odd { size.negated() } else { size })
}

fn exact_power(base: Number, exponent: i32) -> Result<Number> {
    let digits = base.to_big().into_bigint_and_scale().0.pow(exponent.unsigned_abs());
    let product = BigDecimal::new(digits, (base.scale * exponent.abs()).into());
    let (dividend, divisor) =
        if exponent < 0 { (BigDecimal::one(), product) } else { (product, BigDecimal::one()) };
    Number::from_big(&divide_big(&dividend, &divisor, result_scale(0, &[base])))
}

fn factorial(count: i64) -> Result<Number> {
    if count < 0 {
        bail!(NumericValueOutOfRange, "factorial of a negative number is undefined");
    }
    let product = (1..=i128::from(count)).try_fold(1, i128::checked_mul);
    product.map(Number::from).ok_or_else(|| decimal::overflow(None))
}
