//! Casts of strings, dates and times, JSON, OIDs, arrays and records.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, StringViewBuilder, StructArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, Field};
use threescore_types::datetime::{self, round_micros};
use threescore_types::json::{Document, JsonKind};
use threescore_types::{
    ColumnBuilder, Interval, Result, SqlError, SqlType, TextWriter, Value, bail, fit_text,
    parse_text, sql_error, truncate_text,
};

use super::{Coercion, Conversion, cast};
use crate::numeric::lanes::convert;
use crate::numeric::out_of_range;
use crate::{Call, ScalarFunction, Vector, Volatility, numeric_literal};

/// The pair is one that may be cast.
pub(super) fn conversion(from: &SqlType, to: &SqlType, coercion: Coercion) -> Option<Conversion> {
    use SqlType as T;
    let is_text = |ty: &T| ty.is_string() || matches!(ty, T::Unknown | T::CatalogChar);
    let reads_session = reads_session(from) || reads_session(to);
    Some(match (from, to) {
        (T::CatalogChar, T::Int4) => Conversion::infallible(|call| {
            call.map1(|text: &str| Ok(i32::from(text.bytes().next().unwrap_or(0).cast_signed())))
        }),
        _ if is_text(from) && is_text(to) => between_strings(from, to, coercion),
        _ if is_text(from) => read_text(to, coercion).stable_if(reads_session),
        _ if to.is_string() => write_text(to, coercion).stable_if(reads_session),
        (_, T::Array(element)) => each_element(cast(from.element()?, element, coercion)?),
        (T::Record(from), T::Record(to)) => {
            let casts =
                from.iter().zip(to.iter()).map(|(from, to)| cast(&from.ty, &to.ty, coercion));
            each_field(casts.collect::<Option<_>>()?)
        }
        (T::Bool, _) => {
            Conversion::infallible(|call| call.map1(|truth: bool| Ok(i32::from(truth))))
        }
        (T::Int4, T::Bool) => Conversion::infallible(|call| call.map1(|value: i32| Ok(value != 0))),
        (T::Int4, T::CatalogChar) => Conversion::checked(|call| {
            call.map1(|value: i32| match u8::try_from(value) {
                Ok(0) => Ok(String::new()),
                Ok(byte) if byte.is_ascii() => Ok(char::from(byte).to_string()),
                _ => Err(out_of_range(call.returns)),
            })
        }),
        (T::Json, _) => read_text(to, coercion),
        (T::Jsonb, T::Json) => Conversion { lossless: false, ..Conversion::relabel() },
        (T::Jsonb, _) => {
            Conversion::checked(|call| call.map1(|text: &str| json_scalar(text, call)))
        }
        (T::Oid | T::Reg(_), _) | (_, T::Oid | T::Reg(_)) => object_identifier(from, to),
        _ => temporal(from, to),
    })
}

/// Whether the type's text form depends on a setting, the clock or the catalog.
fn reads_session(ty: &SqlType) -> bool {
    use SqlType as T;
    match ty {
        T::Array(element) => reads_session(element),
        T::Record(fields) => fields.iter().any(|field| reads_session(&field.ty)),
        _ => matches!(ty, T::Date | T::Time(_) | T::Timestamp(_) | T::TimestampTz(_) | T::Reg(_)),
    }
}

/// An explicit cast cuts what an assignment refuses.
fn fit<'a>(text: &'a str, ty: &SqlType, coercion: Coercion) -> Result<&'a str> {
    if coercion == Coercion::Explicit { Ok(truncate_text(text, ty)) } else { fit_text(text, ty) }
}

fn can_be_too_long(to: &SqlType, coercion: Coercion) -> bool {
    coercion != Coercion::Explicit
        && matches!(to, SqlType::Varchar(Some(_)) | SqlType::Char(Some(_)))
}

fn between_strings(from: &SqlType, to: &SqlType, coercion: Coercion) -> Conversion {
    use SqlType::{Char, Text, Varchar};
    match (from, to) {
        (_, Text | Varchar(None)) | (Char(_), Char(None)) => Conversion::relabel(),
        (Varchar(Some(short)) | Char(Some(short)), Varchar(Some(long)))
        | (Char(Some(short)), Char(Some(long)))
            if short <= long =>
        {
            Conversion::relabel()
        }
        _ => Conversion {
            fallible: can_be_too_long(to, coercion),
            ..Conversion::checked(move |call| call.map1(|text| fit(text, call.returns, coercion)))
        },
    }
}

fn read_text(to: &SqlType, coercion: Coercion) -> Conversion {
    // Input functions refuse long strings, so an explicit cast cuts the elements afterwards.
    let bare = to.without_modifier();
    if coercion == Coercion::Explicit
        && to.element().is_some_and(SqlType::is_string)
        && *to != bare
        && let (Some(read), Some(cut)) =
            (cast(&SqlType::Text, &bare, coercion), cast(&bare, to, coercion))
    {
        return Conversion::checked(move |call| {
            apply(&cut, apply(&read, call.arguments[0].array.clone(), call)?, call)
        });
    }
    Conversion::checked(|call| {
        let mut builder = ColumnBuilder::new(call.returns, call.rows);
        for text in call.arguments[0].array.as_string_view() {
            match text {
                Some(text) => builder.push_text(text, &call.context.style)?,
                None => builder.push_null(),
            }
        }
        Ok(builder.finish())
    })
}

fn write_text(to: &SqlType, coercion: Coercion) -> Conversion {
    let conversion = Conversion::checked(move |call| {
        let array = &call.arguments[0].array;
        // The cast spells booleans out, though their output function does not.
        if call.types[0] == SqlType::Bool && *call.returns != SqlType::Name {
            return call
                .map1(|truth| fit(if truth { "true" } else { "false" }, call.returns, coercion));
        }
        let writer = TextWriter::new(array, &call.types[0], &call.context.style);
        let (mut builder, mut text) = (StringViewBuilder::with_capacity(call.rows), Vec::new());
        for row in 0..call.rows {
            if array.is_null(row) {
                builder.append_null();
                continue;
            }
            text.clear();
            writer.write(row, &mut text);
            let text = str::from_utf8(&text).map_err(SqlError::internal)?;
            builder.append_value(fit(text, call.returns, coercion)?);
        }
        Ok(Arc::new(builder.finish()))
    });
    Conversion { fallible: can_be_too_long(to, coercion), ..conversion }
}

fn apply(function: &ScalarFunction, array: ArrayRef, call: &Call) -> Result<ArrayRef> {
    let rows = array.len();
    Ok(function.call(&[Vector::array(array)], rows, call.context)?.into_array(rows))
}

/// The array without the elements that belong to no row, on which a cast must not fail.
fn compact(list: &ListArray) -> Result<ArrayRef> {
    let rows = arrow::array::UInt32Array::from_iter_values(0..list.len() as u32);
    Ok(arrow::compute::take(list, &rows, None)?)
}

fn each_element(element: Arc<ScalarFunction>) -> Conversion {
    let (fallible, is_stable) = (element.fallible, element.volatility == Volatility::Stable);
    let conversion = Conversion::checked(move |call| {
        let list = compact(call.arguments[0].array.as_list())?;
        let list = list.as_list::<i32>();
        let values = apply(&element, list.values().clone(), call)?;
        let field = Arc::new(Field::new_list_field(values.data_type().clone(), true));
        let offsets = OffsetBuffer::clone(list.offsets());
        Ok(Arc::new(ListArray::try_new(field, offsets, values, list.nulls().cloned())?))
    });
    Conversion { fallible, ..conversion.stable_if(is_stable) }
}

fn each_field(casts: Vec<Arc<ScalarFunction>>) -> Conversion {
    let fallible = casts.iter().any(|cast| cast.fallible);
    let is_stable = casts.iter().any(|cast| cast.volatility == Volatility::Stable);
    let conversion = Conversion::checked(move |call| {
        let record = call.arguments[0].array.as_struct();
        let is_null = arrow::compute::is_null(record)?;
        let columns = (casts.iter().zip(record.columns()))
            .map(|(cast, column)| apply(cast, arrow::compute::nullif(column, &is_null)?, call))
            .collect::<Result<_>>()?;
        let DataType::Struct(fields) = call.returns.arrow() else {
            return Err(SqlError::internal("a record is not held as a struct"));
        };
        let nulls = record.nulls().cloned();
        Ok(Arc::new(StructArray::try_new_with_length(fields, columns, nulls, call.rows)?))
    });
    Conversion { fallible, ..conversion.stable_if(is_stable) }
}

fn json_scalar(text: &str, call: &Call) -> Result<Value> {
    let to = call.returns;
    match Document::new(text).kind() {
        JsonKind::Boolean if *to == SqlType::Bool => Ok(Value::Bool(text == "true")),
        JsonKind::Number if to.is_integer() => {
            let (value, ty) = numeric_literal(text)?;
            let round = cast(&ty, to, Coercion::Explicit).ok_or_else(|| out_of_range(to))?;
            round.call_values(&[value], call.context)
        }
        JsonKind::Number if to.is_number() => parse_text(text, to, &call.context.style),
        kind => {
            let kind = if kind == JsonKind::Number { "numeric" } else { kind.name() };
            bail!(
                InvalidParameterValue,
                "cannot cast jsonb {kind} to type {}",
                to.without_modifier()
            )
        }
    }
}

/// An OID is 32 bits without a sign; an integer of that width lends it its bits.
fn object_identifier(from: &SqlType, to: &SqlType) -> Conversion {
    let from_bits = |bits: i32| i64::from(bits.cast_unsigned());
    match (from, to) {
        (SqlType::Int2, _) => {
            Conversion::infallible(move |call| convert(call, |value: i16| from_bits(value.into())))
        }
        (SqlType::Int4, _) => Conversion::infallible(move |call| convert(call, from_bits)),
        (SqlType::Int8, _) => Conversion::checked(|call| {
            call.map1(|value: i64| match u32::try_from(value) {
                Ok(_) => Ok(value),
                Err(_) => Err(sql_error!(NumericValueOutOfRange, "OID out of range")),
            })
        }),
        (_, SqlType::Int4) => Conversion::infallible(|call| convert(call, |oid: i64| oid as i32)),
        _ => Conversion::relabel(),
    }
}

fn temporal(from: &SqlType, to: &SqlType) -> Conversion {
    use SqlType::{Date, Time, Timestamp, TimestampTz};
    let digits = match *to {
        Time(digits) | Timestamp(digits) | TimestampTz(digits) => digits,
        _ => None,
    };
    let is_zoned = matches!(from, TimestampTz(_));
    let local = move |micros: i64, call: &Call| {
        if is_zoned { call.context.style.time_zone.to_local(micros) } else { Ok(micros) }
    };
    let instant = move |micros: i64, call: &Call| {
        call.context.style.time_zone.to_instant(micros).map(|micros| round_micros(micros, digits))
    };
    let conversion = match (from, to) {
        (Time(kept), Time(_))
        | (Timestamp(kept), Timestamp(_))
        | (TimestampTz(kept), TimestampTz(_)) => {
            return match digits {
                Some(digits) if kept.is_none_or(|kept| kept > digits) => {
                    Conversion::infallible(move |call| {
                        call.map1(|micros: i64| Ok(round_micros(micros, Some(digits))))
                    })
                }
                _ => Conversion::relabel(),
            };
        }
        (Date, Timestamp(_)) => Conversion {
            fallible: true,
            ..Conversion::lossless(|call| call.map1(datetime::date_to_timestamp))
        },
        (Date, _) => Conversion::checked(move |call| {
            call.map1(|days: i32| instant(datetime::date_to_timestamp(days)?, call))
        }),
        (Time(_), _) => Conversion::infallible(|call| {
            call.map1(|micros: i64| Ok(Interval::from_micros(micros)))
        }),
        (SqlType::Interval, _) => Conversion::infallible(move |call| {
            call.map1(|span: Interval| Ok(round_micros(datetime::interval_to_time(span), digits)))
        }),
        (_, TimestampTz(_)) => {
            Conversion::checked(move |call| call.map1(|micros: i64| instant(micros, call)))
        }
        (_, Timestamp(_)) => Conversion::checked(move |call| {
            call.map1(|micros: i64| Ok(round_micros(local(micros, call)?, digits)))
        }),
        (_, Date) => Conversion::checked(move |call| {
            call.map1(|micros: i64| Ok(datetime::timestamp_to_date(local(micros, call)?)))
        }),
        _ => Conversion::checked(move |call| {
            call.map1(|micros: i64| {
                let time = datetime::timestamp_to_time(local(micros, call)?);
                Ok(time.map(|time| round_micros(time, digits)))
            })
        }),
    };
    conversion.stable_if(is_zoned || matches!(to, TimestampTz(_)))
}
