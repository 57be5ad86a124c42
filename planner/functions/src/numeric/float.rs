//! Arithmetic and the algebraic functions for real and double precision.
//!
//! Unlike IEEE 754, finite operands never give infinity, and nonzero ones never underflow to zero.

use arrow::array::ArrayRef;
use threescore_types::{Result, SqlError, SqlType, bail, sql_error};

use super::check_float;
use super::lanes::{Lane, attempt, convert};
use super::number::division_by_zero;
use crate::Call;
use crate::registry::Registry;

type Kernel = fn(&Call) -> Result<ArrayRef>;

/// A function that is defined everywhere.
type Total = fn(f64) -> f64;

macro_rules! operators {
    ($native:ty) => {
        [
            ("+", (|call| sum(call, |a: $native, b| a + b)) as Kernel),
            ("-", |call| sum(call, |a: $native, b| a - b)),
            ("*", |call| product(call, |a: $native, b| a * b)),
            ("/", |call| quotient(call, |a: $native, b| a / b)),
        ]
    };
}

pub(super) fn register(registry: &mut Registry) {
    for (symbol, kernel) in operators!(f32) {
        registry.scalar(&format!("{symbol}(float4, float4) -> float4"), kernel);
    }
    for (symbol, kernel) in operators!(f64) {
        for operands in ["float8, float8", "float4, float8", "float8, float4"] {
            registry.scalar(&format!("{symbol}({operands}) -> float8"), kernel).refine(
                |function, _| {
                    function.arguments.fill(SqlType::Float8);
                    Ok(())
                },
            );
        }
    }
    registry.scalar("+(float4) -> float4", |call| Ok(call.arguments[0].array.clone())).infallible();
    registry.scalar("-(float4) -> float4", |call| convert(call, |a: f32| -a)).infallible();
    for name in ["@", "abs"] {
        let signature = format!("{name}(float4) -> float4");
        registry.scalar(&signature, |call| convert(call, f32::abs)).infallible();
    }
    register_functions(registry);
}

fn register_functions(registry: &mut Registry) {
    let total: [(&[&str], Total); 9] = [
        (&["+"], |x| x),
        (&["-"], |x| -x),
        (&["@", "abs"], f64::abs),
        (&["||/", "cbrt"], f64::cbrt),
        (&["ceil", "ceiling"], f64::ceil),
        (&["floor"], f64::floor),
        (&["round"], f64::round_ties_even),
        (&["trunc"], f64::trunc),
        (&["sign"], |x| f64::from(i8::from(x > 0.0) - i8::from(x < 0.0))),
    ];
    for (names, compute) in total {
        for name in names {
            let signature = format!("{name}(float8) -> float8");
            registry.scalar(&signature, move |call| convert(call, compute)).infallible();
        }
    }
    for name in ["|/", "sqrt"] {
        unary(registry, name, |x| if x < 0.0 { Err(negative_root()) } else { Ok(x.sqrt()) });
    }
    unary(registry, "exp", |x| check_float(x.exp(), x.is_infinite(), x.is_infinite()));
    unary(registry, "ln", |x| check_logarithm(x == 0.0, x < 0.0).map(|()| x.ln()));
    for name in ["log", "log10"] {
        unary(registry, name, |x| check_logarithm(x == 0.0, x < 0.0).map(|()| x.log10()));
    }
    for name in ["^", "power", "pow"] {
        registry.scalar(&format!("{name}(float8, float8) -> float8"), |call| call.map2(power));
    }
    registry
        .scalar("pi() -> float8", |call| call.map_rows(|_| Ok(std::f64::consts::PI)))
        .infallible();
}

pub(super) fn unary(registry: &mut Registry, name: &str, compute: fn(f64) -> Result<f64>) {
    registry.scalar(&format!("{name}(float8) -> float8"), move |call| call.map1(compute));
}

/// Computes all rows at once, and again with `check` only if some result looks suspect.
#[inline]
fn checked<T: Lane + Into<f64>>(
    call: &Call,
    compute: impl Fn(T, T) -> T,
    may_underflow: bool,
    check: fn(f64, f64, f64) -> Result<f64>,
) -> Result<ArrayRef> {
    let optimistic = attempt(call, |a: T, b: T| {
        let result = compute(a, b);
        let underflowed = (result.into() == 0.0) & (a.into() != 0.0) & (b.into() != 0.0);
        (result, !result.into().is_finite() | (may_underflow & underflowed))
    });
    optimistic.unwrap_or_else(|| {
        call.map2(|a: T, b: T| {
            let result = compute(a, b);
            check(a.into(), b.into(), result.into()).map(|_| result)
        })
    })
}

fn sum<T: Lane + Into<f64>>(call: &Call, compute: impl Fn(T, T) -> T) -> Result<ArrayRef> {
    checked(call, compute, false, |a, b, sum| {
        check_float(sum, a.is_infinite() || b.is_infinite(), true)
    })
}

fn product<T: Lane + Into<f64>>(call: &Call, compute: impl Fn(T, T) -> T) -> Result<ArrayRef> {
    checked(call, compute, true, |a, b, product| {
        check_float(product, a.is_infinite() || b.is_infinite(), a == 0.0 || b == 0.0)
    })
}

fn quotient<T: Lane + Into<f64>>(call: &Call, compute: impl Fn(T, T) -> T) -> Result<ArrayRef> {
    checked(call, compute, true, |a, b, quotient| {
        if b == 0.0 && !a.is_nan() {
            return Err(division_by_zero());
        }
        check_float(quotient, a.is_infinite(), a == 0.0 || b.is_infinite())
    })
}

fn power(base: f64, exponent: f64) -> Result<f64> {
    if base.is_nan() || exponent.is_nan() {
        return Ok(base.powf(exponent));
    }
    check_power(base == 0.0 && exponent < 0.0, base < 0.0 && exponent.floor() != exponent)?;
    let is_limit = base.is_infinite() || exponent.is_infinite();
    check_float(base.powf(exponent), is_limit, is_limit || base == 0.0)
}

#[cold]
pub(super) fn negative_root() -> SqlError {
    sql_error!(InvalidArgumentForPowerFunction, "cannot take square root of a negative number")
}

pub(super) fn check_logarithm(of_zero: bool, of_negative: bool) -> Result<()> {
    if of_zero {
        bail!(InvalidArgumentForLogarithm, "cannot take logarithm of zero");
    }
    if of_negative {
        bail!(InvalidArgumentForLogarithm, "cannot take logarithm of a negative number");
    }
    Ok(())
}

pub(super) fn check_power(inverts_zero: bool, is_complex: bool) -> Result<()> {
    if inverts_zero {
        bail!(InvalidArgumentForPowerFunction, "zero raised to a negative power is undefined");
    }
    if is_complex {
        bail!(
            InvalidArgumentForPowerFunction,
            "a negative number raised to a non-integer power yields a complex result"
        );
    }
    Ok(())
}
