//! CONVERT: a cast, after a step that gives it T-SQL's meaning where that differs.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, new_null_array};
use threescore_types::datetime::{self, MICROS_PER_DAY};
use threescore_types::{Result, SqlError, SqlType, bail, decimal, parse_hex, sql_error};

use super::date_style::{DAY_ZERO, DateStyle, read_timestamp};
use super::dates::finite;
use super::format::write_number;
use crate::recipe::Recipe;
use crate::text::map_texts;
use crate::{Argument, Call, Coercion, ScalarFunction, Vector, Volatility, cast, resolve_function};

const TIMESTAMP: SqlType = SqlType::Timestamp(None);
/// What `money` stands for.
const MONEY: SqlType =
    SqlType::Numeric(Some(threescore_types::Decimal { precision: 19, scale: 4 }));

/// The functions that take a value from one type to the other, in order; `None` if none do.
pub fn conversion_steps(
    from: &SqlType,
    to: &SqlType,
    style: Option<i64>,
) -> Result<Option<Vec<Arc<ScalarFunction>>>> {
    let mut steps = Vec::new();
    let mut reached = from.clone();
    let mut go_to = |reached: &SqlType, ty: &SqlType, then: Option<Arc<ScalarFunction>>| {
        if reached != ty {
            steps.push(cast(reached, ty, Coercion::Explicit)?);
        }
        steps.extend(then);
        Some(())
    };
    // Only a bit converts to and from every number.
    if *from == SqlType::Bool && to.is_number() {
        go_to(&reached, &SqlType::Bit, None);
        reached = SqlType::Bit;
    }
    if let Some(step) = special_step(reached.plain(), to.plain(), style)? {
        let (takes, gives) = (step.arguments[0].clone(), step.returns.clone());
        go_to(&reached, &takes, Some(step));
        reached = gives;
    }
    Ok(go_to(&reached, to, None).map(|()| steps))
}

fn is_temporal(ty: &SqlType) -> bool {
    matches!(ty, SqlType::Date | SqlType::Time(_) | SqlType::Timestamp(_) | SqlType::TimestampTz(_))
}

pub(crate) fn special_step(
    from: &SqlType,
    to: &SqlType,
    style: Option<i64>,
) -> Result<Option<Arc<ScalarFunction>>> {
    use SqlType as T;
    if from.is_number() && !from.is_integer() && to.is_integer() {
        return resolve_function("trunc", &[Argument::from(from.clone())]).map(Some);
    }
    let mut step = match (from, to, style) {
        (_, _, Some(style)) if is_temporal(from) && to.is_string() => write_date(from, style)?,
        (_, T::Timestamp(_), _) | (_, T::Date | T::Time(_), Some(_)) if from.is_string() => {
            read_date(style)?
        }
        // Text in an ISO style may carry an offset, which a cast reads.
        (_, T::TimestampTz(_), Some(..120)) if from.is_string() => read_date(style)?,
        (T::Time(_), T::Timestamp(_), _) => step(from.clone(), TIMESTAMP, |call| {
            call.map1(|time: i64| Ok(DAY_ZERO * MICROS_PER_DAY + time))
        }),
        (_, T::Date | T::Timestamp(_), _) if from.is_number() => days_as_timestamp(),
        (T::Timestamp(_), _, _) if to.is_number() => step(TIMESTAMP, T::Float8, |call| {
            call.map1(|moment| Ok(finite(moment)? as f64 / MICROS_PER_DAY as f64 - DAY_ZERO as f64))
        }),
        (T::Bytea, _, _) if to.is_string() => write_bytes(style.unwrap_or(0))?,
        (_, T::Bytea, _) if from.is_string() => read_bytes(style.unwrap_or(0))?,
        (T::Bytea, _, _) if to.is_integer() => bytes_as_integer(to),
        (_, T::Bytea, _) if from.is_integer() => integer_as_bytes(from),
        (_, _, Some(style @ (0 | 1))) if *from == MONEY && to.is_string() => write_money(style),
        (_, _, Some(1..)) if from.is_float() && to.is_string() => {
            return Err(SqlError::unsupported("a style for converting a float"));
        }
        _ => return Ok(None),
    };
    // Functions are told apart by name and types.
    step.name = format!("convert_{}_{}", from.catalog_name(), style.unwrap_or(-1));
    step.recipe = Some(Recipe::Convert { from: from.clone(), to: to.clone(), style });
    Ok(Some(Arc::new(step)))
}

fn step(
    from: SqlType,
    to: SqlType,
    kernel: impl Fn(&Call) -> Result<ArrayRef> + Send + Sync + 'static,
) -> ScalarFunction {
    ScalarFunction::new("convert", vec![from], to, kernel)
}

fn write_date(from: &SqlType, style: i64) -> Result<ScalarFunction> {
    let (style, original) = (DateStyle::numbered(style)?, from.clone());
    let takes = if matches!(from, SqlType::Time(_)) { from.clone() } else { TIMESTAMP };
    let origin = if takes == TIMESTAMP { 0 } else { DAY_ZERO * MICROS_PER_DAY };
    Ok(step(takes, SqlType::Text, move |call| {
        let moments = call.reader::<i64>(0);
        map_texts(call, &mut |row, out| {
            style.write(origin + moments.get(row), &original, out).map(|()| true)
        })
    }))
}

fn read_date(style: Option<i64>) -> Result<ScalarFunction> {
    // Style 0 is the default, which reads any usual form.
    let style = style.filter(|style| *style != 0).map(DateStyle::numbered).transpose()?;
    let read = step(SqlType::Text, TIMESTAMP, move |call| {
        call.map1(|text| read_timestamp(text, style.as_ref(), &call.context.style))
    });
    Ok(ScalarFunction { volatility: Volatility::Stable, ..read })
}

fn days_as_timestamp() -> ScalarFunction {
    step(SqlType::Float8, TIMESTAMP, |call| {
        call.map1(|days: f64| {
            if days.is_nan() {
                bail!(DatetimeFieldOverflow, "timestamp out of range");
            }
            let time = ((days - days.floor()) * MICROS_PER_DAY as f64).round() as i64;
            datetime::timestamp_at(DAY_ZERO.saturating_add(days.floor() as i64), time)
        })
    })
}

fn require_binary_style(style: i64) -> Result<()> {
    if !(0..=2).contains(&style) {
        bail!(InvalidParameterValue, "{style} is not a style for converting binary values");
    }
    Ok(())
}

fn write_bytes(style: i64) -> Result<ScalarFunction> {
    require_binary_style(style)?;
    Ok(step(SqlType::Bytea, SqlType::Text, move |call| {
        call.map1(|bytes: &[u8]| match style {
            0 => (str::from_utf8(bytes).ok().filter(|text| !text.contains('\0')))
                .map(str::to_owned)
                .ok_or_else(|| {
                    sql_error!(CharacterNotInRepertoire, "the binary value is not UTF-8 text")
                        .hint("Style 1 or 2 writes it in hexadecimal.")
                }),
            1 => Ok(format!("0x{}", hex::encode_upper(bytes))),
            _ => Ok(hex::encode_upper(bytes)),
        })
    }))
}

fn read_bytes(style: i64) -> Result<ScalarFunction> {
    require_binary_style(style)?;
    Ok(step(SqlType::Text, SqlType::Bytea, move |call| {
        call.map1(|text: &str| match (style, text.split_at_checked(2)) {
            (0, _) => Ok(text.as_bytes().to_vec()),
            (1, Some(("0x" | "0X", digits))) => parse_hex(digits),
            (1, _) => bail!(InvalidTextRepresentation, "binary text in style 1 must start with 0x"),
            _ => parse_hex(text),
        })
    }))
}

/// The last bytes, as many as the integer has.
fn bytes_as_integer(to: &SqlType) -> ScalarFunction {
    let unused_bits = 64 - 8 * to.size() as u32;
    step(SqlType::Bytea, to.clone(), move |call| {
        call.map1(|bytes: &[u8]| {
            let last = bytes.iter().fold(0_i64, |number, byte| (number << 8) | i64::from(*byte));
            Ok(threescore_types::Value::Int((last << unused_bits) >> unused_bits))
        })
    })
}

fn integer_as_bytes(from: &SqlType) -> ScalarFunction {
    let size = from.size() as usize;
    step(SqlType::Int8, SqlType::Bytea, move |call| {
        call.map1(|number: i64| Ok(number.to_be_bytes()[8 - size..].to_vec()))
    })
}

fn write_money(style: i64) -> ScalarFunction {
    let pattern = if style == 1 { "N2" } else { "F2" };
    step(MONEY, SqlType::Text, move |call| {
        let amounts = call.reader::<i128>(0);
        map_texts(call, &mut |row, out| {
            let digits = arrow::datatypes::i256::from_i128(amounts.get(row));
            let amount = decimal::to_big(digits, decimal::scale_of(&MONEY).into());
            write_number(&amount, pattern, out).map(|()| true)
        })
    })
}

/// Text as it is, or NULL for the words that only PostgreSQL takes as values: `NaN`, `today`.
pub fn if_it_has_digits() -> Arc<ScalarFunction> {
    let function = step(SqlType::Text, SqlType::Text, |call| {
        let texts = call.reader::<&str>(0);
        map_texts(call, &mut |row, out| {
            let kept = Some(texts.get(row)).filter(|it| it.bytes().any(|it| it.is_ascii_digit()));
            Ok(kept.map(|text| out.push_str(text)).is_some())
        })
    });
    Arc::new(ScalarFunction {
        name: "if_it_has_digits".to_owned(),
        fallible: false,
        recipe: Some(Recipe::IfItHasDigits),
        ..function
    })
}

/// The same function of one argument, giving NULL where it would refuse a value.
pub fn or_null(function: Arc<ScalarFunction>) -> Arc<ScalarFunction> {
    if !function.fallible {
        return function;
    }
    let inner = Arc::clone(&function);
    Arc::new(ScalarFunction {
        name: format!("try_{}", function.name),
        fallible: false,
        lossless: false,
        recipe: Some(Recipe::OrNull(Arc::clone(&function))),
        kernel: Arc::new(move |call| call_or_null(&inner, &call.arguments[0].array, call)),
        ..ScalarFunction::clone(&function)
    })
}

/// Tries all the rows at once, and only after a failure one at a time.
fn call_or_null(function: &ScalarFunction, values: &ArrayRef, call: &Call) -> Result<ArrayRef> {
    let rows = values.len();
    match function.call(&[Vector::array(values.clone())], rows, call.context) {
        Ok(results) => Ok(results.into_array(rows)),
        // Class 22 is that of bad data.
        Err(error) if !error.state.code().starts_with("22") => Err(error),
        Err(_) if rows == 1 => Ok(new_null_array(&function.returns.arrow(), 1)),
        Err(_) => {
            let each = (0..rows).map(|row| call_or_null(function, &values.slice(row, 1), call));
            let each = each.collect::<Result<Vec<_>>>()?;
            Ok(arrow::compute::concat(&each.iter().map(AsRef::as_ref).collect::<Vec<_>>())?)
        }
    }
}
