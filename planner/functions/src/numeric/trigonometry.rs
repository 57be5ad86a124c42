//! Trigonometric and hyperbolic functions.
//!
//! Those in degrees are exact where the answer is: each is scaled so that it passes through its
//! landmark, `sind(30) = 0.5` for one, and is continued from the first quadrant by symmetry.

use threescore_types::{Result, bail};

use super::check_float;
use super::float::unary;
use crate::registry::Registry;

const RADIANS_PER_DEGREE: f64 = std::f64::consts::PI / 180.0;

pub(super) fn register(registry: &mut Registry) {
    unary(registry, "degrees", |x| check_float(x / RADIANS_PER_DEGREE, x.is_infinite(), x == 0.0));
    unary(registry, "radians", |x| check_float(x * RADIANS_PER_DEGREE, x.is_infinite(), x == 0.0));

    unary(registry, "sin", |x| finite(x).map(f64::sin));
    unary(registry, "cos", |x| finite(x).map(f64::cos));
    unary(registry, "tan", |x| finite(x).map(f64::tan));
    unary(registry, "cot", |x| finite(x).map(|x| 1.0 / x.tan()));
    unary(registry, "asin", |x| unit(x).map(f64::asin));
    unary(registry, "acos", |x| unit(x).map(f64::acos));
    unary(registry, "atan", |x| Ok(x.atan()));
    registry
        .scalar("atan2(float8, float8) -> float8", |call| call.map2(|y: f64, x| Ok(y.atan2(x))));

    unary(registry, "sind", |x| finite(x).map(|x| sine_and_cosine(x).0));
    unary(registry, "cosd", |x| finite(x).map(|x| sine_and_cosine(x).1));
    unary(registry, "tand", |x| finite(x).map(|x| ratio(x, |(sine, cosine)| sine / cosine)));
    unary(registry, "cotd", |x| finite(x).map(|x| ratio(x, |(sine, cosine)| cosine / sine)));
    unary(registry, "asind", |x| unit(x).map(|x| arcsine(x.abs()).copysign(x)));
    unary(registry, "acosd", |x| unit(x).map(arccosine));
    unary(registry, "atand", |x| Ok(to_degrees(x.atan())));
    registry.scalar("atan2d(float8, float8) -> float8", |call| {
        call.map2(|y: f64, x| Ok(to_degrees(y.atan2(x))))
    });

    unary(registry, "sinh", |x| Ok(x.sinh()));
    unary(registry, "cosh", |x| Ok(x.cosh()));
    unary(registry, "tanh", |x| Ok(x.tanh()));
    unary(registry, "asinh", |x| Ok(libm::asinh(x)));
    unary(registry, "acosh", |x| in_domain(x, x < 1.0).map(libm::acosh));
    unary(registry, "atanh", |x| unit(x).map(libm::atanh));
}

fn in_domain(x: f64, is_outside: bool) -> Result<f64> {
    if is_outside {
        bail!(NumericValueOutOfRange, "input is out of range");
    }
    Ok(x)
}

fn finite(x: f64) -> Result<f64> {
    in_domain(x, x.is_infinite())
}

fn unit(x: f64) -> Result<f64> {
    in_domain(x, x.abs() > 1.0)
}

fn sine_to_30(degrees: f64) -> f64 {
    (degrees * RADIANS_PER_DEGREE).sin() / (30.0 * RADIANS_PER_DEGREE).sin() / 2.0
}

fn cosine_to_60(degrees: f64) -> f64 {
    let versine = |degrees: f64| 1.0 - (degrees * RADIANS_PER_DEGREE).cos();
    1.0 - versine(degrees) / versine(60.0) / 2.0
}

fn sine_and_cosine(degrees: f64) -> (f64, f64) {
    let mut angle = degrees % 360.0;
    let (mut sine_sign, mut cosine_sign) = (1.0, 1.0);
    if angle < 0.0 {
        (angle, sine_sign) = (-angle, -sine_sign);
    }
    if angle > 180.0 {
        (angle, sine_sign) = (360.0 - angle, -sine_sign);
    }
    if angle > 90.0 {
        (angle, cosine_sign) = (180.0 - angle, -cosine_sign);
    }
    let sine = if angle <= 30.0 { sine_to_30(angle) } else { cosine_to_60(90.0 - angle) };
    let cosine = if angle <= 60.0 { cosine_to_60(angle) } else { sine_to_30(90.0 - angle) };
    (sine_sign * sine, cosine_sign * cosine)
}

/// A tangent or cotangent that is exactly 1 at 45 degrees, and never minus zero.
fn ratio(degrees: f64, of: fn((f64, f64)) -> f64) -> f64 {
    of(sine_and_cosine(degrees)) / of(sine_and_cosine(45.0)) + 0.0
}

fn arcsine_to_half(x: f64) -> f64 {
    x.asin() / 0.5f64.asin() * 30.0
}

fn arccosine_from_half(x: f64) -> f64 {
    x.acos() / 0.5f64.acos() * 60.0
}

/// Of a number from 0 to 1.
fn arcsine(x: f64) -> f64 {
    if x <= 0.5 { arcsine_to_half(x) } else { 90.0 - arccosine_from_half(x) }
}

fn arccosine(x: f64) -> f64 {
    if x > 0.5 { arccosine_from_half(x) } else { 90.0 - arcsine(x.abs()).copysign(x) }
}

fn to_degrees(radians: f64) -> f64 {
    radians / std::f64::consts::FRAC_PI_4 * 45.0
}
