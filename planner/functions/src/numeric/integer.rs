//! Checked arithmetic and the bit operators for smallint, integer and bigint.

use arrow::array::ArrayRef;
use threescore_types::{Result, Value};

use super::lanes::{Lane, attempt, convert};
use super::number::division_by_zero;
use super::out_of_range;
use crate::registry::Registry;
use crate::{Argument, Call, ScalarFunction};

macro_rules! register_width {
    ($registry:ident, $native:ty, $name:literal) => {
        let unary = |name: &str| format!("{name}({0}) -> {0}", $name);
        let binary = |name: &str| format!("{name}({0}, {0}) -> {0}", $name);
        let shift = |name: &str| format!("{name}({0}, int4) -> {0}", $name);

        $registry.scalar(&binary("+"), |call| checked(call, <$native>::overflowing_add));
        $registry.scalar(&binary("-"), |call| checked(call, <$native>::overflowing_sub));
        $registry.scalar(&binary("*"), |call| checked(call, <$native>::overflowing_mul));
        let divide = |call: &Call| {
            call.map2(|a: $native, b: $native| match b {
                0 => Err(division_by_zero()),
                _ => a.checked_div(b).ok_or_else(|| out_of_range(call.returns)),
            })
        };
        $registry.scalar(&binary("/"), divide).refine(trust_constant_divisor);
        for name in ["%", "mod"] {
            let remainder = |call: &Call| {
                call.map2(|a: $native, b: $native| match b {
                    0 => Err(division_by_zero()),
                    _ => Ok(a.wrapping_rem(b)),
                })
            };
            $registry.scalar(&binary(name), remainder).refine(trust_constant_divisor);
        }

        $registry.scalar(&unary("+"), |call| Ok(call.arguments[0].array.clone())).infallible();
        $registry.scalar(&unary("-"), |call| checked_unary(call, <$native>::checked_neg));
        for name in ["@", "abs"] {
            $registry.scalar(&unary(name), |call| checked_unary(call, <$native>::checked_abs));
        }

        $registry.scalar(&unary("~"), |call| convert(call, |a: $native| !a)).infallible();
        $registry.scalar(&binary("&"), |call| bits::<$native>(call, |a, b| a & b)).infallible();
        $registry.scalar(&binary("|"), |call| bits::<$native>(call, |a, b| a | b)).infallible();
        $registry.scalar(&binary("#"), |call| bits::<$native>(call, |a, b| a ^ b)).infallible();
        // As in C, the count is taken modulo the width, and a smallint shifts as an integer.
        let mask = <$native>::BITS.max(32).cast_signed() - 1;
        let left = move |a: $native, count: i32| Ok((i128::from(a) << (count & mask)) as $native);
        let right = move |a: $native, count: i32| Ok((i128::from(a) >> (count & mask)) as $native);
        $registry.scalar(&shift("<<"), move |call| call.map2(left)).infallible();
        $registry.scalar(&shift(">>"), move |call| call.map2(right)).infallible();
    };
}

pub(super) fn register(registry: &mut Registry) {
    register_width!(registry, i16, "int2");
    register_width!(registry, i32, "int4");
    register_width!(registry, i64, "int8");
    registry.scalar("gcd(int4, int4) -> int4", |call| widened::<i32>(call, gcd));
    registry.scalar("gcd(int8, int8) -> int8", |call| widened::<i64>(call, gcd));
    registry.scalar("lcm(int4, int4) -> int4", |call| widened::<i32>(call, lcm));
    registry.scalar("lcm(int8, int8) -> int8", |call| widened::<i64>(call, lcm));
}

#[inline]
fn checked<T: Lane>(call: &Call, compute: impl Fn(T, T) -> (T, bool)) -> Result<ArrayRef> {
    attempt(call, &compute).unwrap_or_else(|| {
        call.map2(|a, b| match compute(a, b) {
            (result, false) => Ok(result),
            (_, true) => Err(out_of_range(call.returns)),
        })
    })
}

fn checked_unary<T: Lane>(call: &Call, compute: impl Fn(T) -> Option<T>) -> Result<ArrayRef> {
    call.map1(|a| compute(a).ok_or_else(|| out_of_range(call.returns)))
}

fn bits<T: Lane>(call: &Call, compute: fn(T, T) -> T) -> Result<ArrayRef> {
    call.map2(|a, b| Ok(compute(a, b)))
}

/// Dividing by a positive constant cannot fail.
fn trust_constant_divisor(function: &mut ScalarFunction, arguments: &[Argument]) -> Result<()> {
    function.fallible = !matches!(arguments[1].constant, Some(Value::Int(1..)));
    Ok(())
}

fn widened<T>(call: &Call, compute: fn(i128, i128) -> i128) -> Result<ArrayRef>
where
    T: Lane + Into<i128> + TryFrom<i128>,
{
    call.map2(|a: T, b: T| {
        T::try_from(compute(a.into(), b.into())).map_err(|_| out_of_range(call.returns))
    })
}

fn gcd(mut a: i128, mut b: i128) -> i128 {
    while b != 0 {
        (a, b) = (b, a % b);
    }
    a.abs()
}

fn lcm(a: i128, b: i128) -> i128 {
    (a * b).abs().checked_div(gcd(a, b)).unwrap_or(0)
}
