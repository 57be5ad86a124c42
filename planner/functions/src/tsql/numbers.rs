//! Functions of floats.

use arrow::array::ArrayRef;
use bigdecimal::{BigDecimal, RoundingMode};
use threescore_types::{Result, bail};

use crate::Call;
use crate::registry::Registry;

const STR_WIDTH_DEFAULT: i64 = 10;
const STR_WIDTH_MAX: i64 = 8000;
const STR_DECIMALS_MAX: i64 = 16;

pub(super) fn register(registry: &mut Registry) {
    registry.scalar("square(float8) -> float8", |call| {
        call.map1(|number: f64| match number * number {
            square if square.is_infinite() && number.is_finite() => {
                bail!(NumericValueOutOfRange, "value out of range: overflow")
            }
            square => Ok(square),
        })
    });
    registry.scalar("str(float8, int8?, int8?) -> text", str);
}

fn str(call: &Call) -> Result<ArrayRef> {
    let numbers = call.reader::<f64>(0);
    let (widths, decimals) = (call.optional::<i64>(1), call.optional::<i64>(2));
    call.map_rows(|row| {
        let width = widths.as_ref().map_or(STR_WIDTH_DEFAULT, |widths| widths.get(row));
        Ok(in_width(numbers.get(row), width, decimals.as_ref().map_or(0, |it| it.get(row))))
    })
}

/// Right-aligned, with as many of the decimals as fit; stars if not even the whole part does.
fn in_width(number: f64, width: i64, decimals: i64) -> Option<String> {
    if !(1..=STR_WIDTH_MAX).contains(&width) || decimals < 0 {
        return None;
    }
    let (exact, width) = (BigDecimal::try_from(number).ok()?, width as usize);
    let rounded = |scale| exact.with_scale_round(scale, RoundingMode::HalfUp).to_plain_string();
    let mut texts = (0..=decimals.min(STR_DECIMALS_MAX)).rev().map(rounded);
    let fitting = texts.find(|text| text.len() <= width);
    Some(fitting.map_or_else(|| "*".repeat(width), |text| format!("{text:>width$}")))
}
