//! The arithmetic operators for numerics.
//!
//! Adding and multiplying known scales is the inner loop of most reports, so each pair of widths has
//! a loop of its own that reads the operands as they are held. All else goes through [`Number`].

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, i256};
use threescore_types::decimal::{pow10, scale_of};
use threescore_types::{Decimal, Result, SqlType};

use super::Shape;
use super::lanes::{Lane, attempt, convert};
use super::number::{Number, Untrimmed};
use crate::registry::Registry;
use crate::{Argument, Call, ScalarFunction};

pub(super) fn register(registry: &mut Registry) {
    let binary = |name: &str| format!("{name}(numeric, numeric) -> numeric");
    let carried = |a: Shape, b| Shape { whole: a.union(b).whole + 1, ..a.union(b) };
    let multiplied =
        |a: Shape, b: Shape| Shape { whole: a.whole + b.whole, scale: a.scale + b.scale };
    registry.scalar(&binary("+"), |call| add(call, 1)).refine(total(carried));
    registry.scalar(&binary("-"), |call| add(call, -1)).refine(total(carried));
    registry.scalar(&binary("*"), multiply).refine(total(multiplied));
    registry.scalar(&binary("/"), |call| call.map2(Number::divided_by));
    for name in ["%", "mod"] {
        let remainder = |call: &Call| call.map2(|a: Number, b| Ok(a.divide_whole(b)?.1));
        registry.scalar(&binary(name), remainder).refine(partial(Shape::union));
    }
    registry.scalar(&binary("div"), |call| call.map2(|a: Number, b| Ok(a.divide_whole(b)?.0)));
    registry.scalar(&binary("gcd"), |call| call.map2(gcd)).refine(partial(Shape::union));
    let multiple =
        |a: Shape, b: Shape| Shape { whole: a.whole + b.whole + a.union(b).scale, ..a.union(b) };
    registry.scalar(&binary("lcm"), |call| call.map2(lcm)).refine(partial(multiple));

    let mut unary = |name: &str, kernel: fn(&Call) -> Result<ArrayRef>| {
        let entry = registry.scalar(&format!("{name}(numeric) -> numeric"), kernel);
        entry.infallible().refine(|function, _| {
            function.returns = function.arguments[0].clone();
            Ok(())
        });
    };
    unary("+", |call| Ok(call.arguments[0].array.clone()));
    unary("-", |call| change_sign(call, i64::wrapping_neg, i128::wrapping_neg, i256::wrapping_neg));
    for name in ["@", "abs"] {
        unary(name, |call| {
            change_sign(call, i64::wrapping_abs, i128::wrapping_abs, i256::wrapping_abs)
        });
    }
}

fn result_shape(
    function: &ScalarFunction,
    derive: impl Fn(Shape, Shape) -> Shape,
) -> Option<Shape> {
    Some(derive(Shape::of(&function.arguments[0])?, Shape::of(&function.arguments[1])?))
}

/// Derives the result type of an operation that can fail only by overflowing it.
fn total(
    derive: fn(Shape, Shape) -> Shape,
) -> impl Fn(&mut ScalarFunction, &[Argument]) -> Result<()> {
    move |function, arguments| {
        function.fallible = !result_shape(function, derive).is_some_and(Shape::fits);
        partial(derive)(function, arguments)
    }
}

/// Derives the result type of an operation that can fail anyway.
fn partial(
    derive: fn(Shape, Shape) -> Shape,
) -> impl Fn(&mut ScalarFunction, &[Argument]) -> Result<()> {
    move |function, _| {
        function.returns =
            result_shape(function, derive).map_or(SqlType::Numeric(None), Shape::to_type);
        Ok(())
    }
}

/// The bits of the two operands and of the result.
fn widths(call: &Call) -> [u16; 3] {
    [&call.types[0], &call.types[1], call.returns].map(|ty| match ty.arrow() {
        DataType::Decimal64(..) => 64,
        DataType::Decimal128(..) => 128,
        _ => 256,
    })
}

fn add(call: &Call, sign: i128) -> Result<ArrayRef> {
    let factor =
        |index: usize| pow10((scale_of(call.returns) - scale_of(&call.types[index])).into());
    let factors = [factor(0).as_i128(), factor(1).as_i128() * sign];
    let fast = match widths(call) {
        [64, 64, 64] => {
            let [left, right] = factors.map(|factor| factor as i64);
            attempt(call, |a: i64, b: i64| {
                (a.wrapping_mul(left).wrapping_add(b.wrapping_mul(right)), false)
            })
        }
        [64, 64, 128] => add_wide::<i64, i64>(call, factors),
        [64, 128, 128] => add_wide::<i64, i128>(call, factors),
        [128, 64, 128] => add_wide::<i128, i64>(call, factors),
        [128, 128, 128] => add_wide::<i128, i128>(call, factors),
        _ => None,
    };
    fast.unwrap_or_else(|| {
        call.map2(|Untrimmed(a), Untrimmed(b)| if sign < 0 { a.minus(b) } else { a.plus(b) })
    })
}

/// Operands under half the limit, once aligned, cannot overflow.
fn add_wide<A, B>(call: &Call, [left, right]: [i128; 2]) -> Option<Result<ArrayRef>>
where
    A: Lane + Into<i128>,
    B: Lane + Into<i128>,
{
    let half = pow10(Decimal::PRECISION_MAX.into()).as_i128().unsigned_abs() / 2;
    let [left_limit, right_limit] = [left, right].map(|factor| half / factor.unsigned_abs());
    attempt(call, |a: A, b: B| {
        let (a, b) = (a.into(), b.into());
        let is_large = (a.unsigned_abs() >= left_limit) | (b.unsigned_abs() >= right_limit);
        (a.wrapping_mul(left).wrapping_add(b.wrapping_mul(right)), is_large)
    })
}

fn multiply(call: &Call) -> Result<ArrayRef> {
    let fast = match widths(call) {
        [64, 64, 64] => attempt(call, |a: i64, b: i64| (a.wrapping_mul(b), false)),
        [64, 64, 128] => multiply_wide::<i64, i64>(call),
        [64, 128, 128] => multiply_wide::<i64, i128>(call),
        [128, 64, 128] => multiply_wide::<i128, i64>(call),
        [128, 128, 128] => multiply_wide::<i128, i128>(call),
        _ => None,
    };
    fast.unwrap_or_else(|| call.map2(Number::times))
}

/// Wide operands mostly hold narrow values, and the product of two of those is under 10^38.
fn multiply_wide<A, B>(call: &Call) -> Option<Result<ArrayRef>>
where
    A: Lane + Into<i128>,
    B: Lane + Into<i128>,
{
    attempt(call, |a: A, b: B| {
        let (a, b) = (a.into(), b.into());
        let (narrow_a, narrow_b) = (i128::from(a as i64), i128::from(b as i64));
        (narrow_a.wrapping_mul(narrow_b), (narrow_a != a) | (narrow_b != b))
    })
}

fn change_sign(
    call: &Call,
    narrow: impl Fn(i64) -> i64,
    wide: impl Fn(i128) -> i128,
    unconstrained: impl Fn(i256) -> i256,
) -> Result<ArrayRef> {
    match call.returns.arrow() {
        DataType::Decimal64(..) => convert(call, narrow),
        DataType::Decimal128(..) => convert(call, wide),
        _ => convert(call, unconstrained),
    }
}

fn gcd(mut a: Number, mut b: Number) -> Result<Number> {
    while !b.is_zero() {
        (a, b) = (b, a.divide_whole(b)?.1);
    }
    Ok(a.abs())
}

fn lcm(a: Number, b: Number) -> Result<Number> {
    if a.is_zero() {
        return Ok(a);
    }
    Ok(a.divide_whole(gcd(a, b)?)?.0.times(b)?.abs())
}
