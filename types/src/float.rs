//! Printing floats: the digits come from a library, and the layout is that of C's `%g`.

use std::fmt::LowerExp;

pub(crate) fn write_float4(number: f32, extra_digits: i32, out: &mut Vec<u8>) {
    write(number, f32::DIGITS as i32, extra_digits, out);
}

pub(crate) fn write_float8(number: f64, extra_digits: i32, out: &mut Vec<u8>) {
    write(number, f64::DIGITS as i32, extra_digits, out);
}

fn write<T>(number: T, digits: i32, extra_digits: i32, out: &mut Vec<u8>)
where
    T: ryu::Float + Into<f64> + LowerExp + Copy,
{
    let wide: f64 = number.into();
    if wide.is_nan() {
        return out.extend_from_slice(b"NaN");
    }
    if wide.is_sign_negative() {
        out.push(b'-');
    }
    if wide.is_infinite() {
        out.extend_from_slice(b"Infinity");
    } else if wide == 0.0 {
        out.push(b'0');
    } else if extra_digits > 0 {
        let mut buffer = ryu::Buffer::new();
        let shortest = buffer.format_finite(number);
        match strictly_nearest(wide.abs(), digits, shortest) {
            Some(longer) => lay_out(&longer, digits, out),
            None => lay_out(shortest, digits, out),
        }
    } else {
        let digits = (digits + extra_digits).max(1);
        lay_out(&format!("{number:.*e}", digits as usize - 1), digits, out);
    }
}

/// The shortest digits of a large float may lie just halfway to its neighbour, as 1e23 does.
/// PostgreSQL then prints as many more as it takes to be nearer.
fn strictly_nearest(number: f64, digits: i32, shortest: &str) -> Option<String> {
    let bits =
        if digits == f32::DIGITS as i32 { f32::MANTISSA_DIGITS } else { f64::MANTISSA_DIGITS };
    if number < (1_u64 << bits) as f64 || number >= u128::MAX as f64 {
        return None;
    }
    let whole = number as u128;
    let half_gap = 1_u128 << (whole.ilog2() - bits);
    let distance = |text: &str| {
        let written: bigdecimal::BigDecimal = text.trim_start_matches('-').parse().ok()?;
        Some(bigdecimal::ToPrimitive::to_u128(&written)?.abs_diff(whole))
    };
    if distance(shortest)? != half_gap {
        return None;
    }
    let mut longer = (1..=f64::DIGITS as usize + 1).map(|places| format!("{number:.places$e}"));
    longer.find(|text| distance(text).is_some_and(|distance| distance < half_gap))
}

/// Rewrites a nonzero number without its sign, using an exponent below 1e-4 and from `10^limit`.
fn lay_out(text: &str, limit: i32, out: &mut Vec<u8>) {
    let text = text.trim_start_matches('-');
    let (mantissa, exponent) = text.split_once('e').unwrap_or((text, "0"));
    let (integer, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let mut buffer = [b'0'; 32];
    buffer[..integer.len()].copy_from_slice(integer.as_bytes());
    buffer[integer.len()..][..fraction.len()].copy_from_slice(fraction.as_bytes());
    let first = buffer.iter().position(|digit| *digit != b'0').unwrap_or(0);
    let last = buffer.iter().rposition(|digit| *digit != b'0').unwrap_or(0);
    let digits = &buffer[first..=last];
    let exponent = exponent.parse().unwrap_or(0) + integer.len() as i32 - first as i32 - 1;

    if exponent < -4 || exponent >= limit {
        write_point_after(1, digits, out);
        out.extend_from_slice(if exponent < 0 { b"e-" } else { b"e+" });
        if exponent.abs() < 10 {
            out.push(b'0');
        }
        out.extend_from_slice(itoa::Buffer::new().format(exponent.abs()).as_bytes());
    } else if exponent < 0 {
        out.extend_from_slice(&b"0.000"[..(1 - exponent) as usize]);
        out.extend_from_slice(digits);
    } else {
        write_point_after(exponent as usize + 1, digits, out);
    }
}

fn write_point_after(count: usize, digits: &[u8], out: &mut Vec<u8>) {
    let (integer, fraction) = digits.split_at(count.min(digits.len()));
    out.extend_from_slice(integer);
    out.resize(out.len() + count - integer.len(), b'0');
    if !fraction.is_empty() {
        out.push(b'.');
        out.extend_from_slice(fraction);
    }
}
