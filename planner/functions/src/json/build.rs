//! Making JSON from SQL values. The `json` functions space their output as PostgreSQL's do, and
//! each `jsonb` function normalizes what its twin writes.

use arrow::array::ArrayRef;
use threescore_types::json::{Json, validate, write_string};
use threescore_types::{
    Result, SqlError, SqlType, TextStyle, Value, bail, datetime, format_value, sql_error,
};

use super::{TYPES, texts};
use crate::Call;
use crate::registry::Registry;
use crate::text::{check_length, map_texts};

type Builder = fn(&Call, &[Value], &mut String) -> Result<()>;

pub(super) fn register(registry: &mut Registry) {
    let built = |builder: Builder| move |call: &Call| build(call, builder);
    for ty in TYPES {
        registry.scalar(&format!("to_{ty}(anyelement) -> {ty}"), built(convert)).stable();
        registry
            .scalar(&format!("{ty}_build_array(any?...) -> {ty}"), built(build_array))
            .stable()
            .not_strict();
        registry
            .scalar(&format!("{ty}_build_object(any?...) -> {ty}"), built(build_object))
            .stable()
            .not_strict();
        registry.scalar(&format!("{ty}_object(text[], text[]?) -> {ty}"), built(object_of_texts));
    }
    registry.scalar("row_to_json(record, bool?) -> json", built(convert)).stable();
    registry.scalar("array_to_json(anyarray, bool?) -> json", built(convert)).stable();
}

fn build(call: &Call, builder: Builder) -> Result<ArrayRef> {
    map_texts(call, &mut |row, out| {
        let values: Vec<_> = call.arguments.iter().map(|argument| argument.value(row)).collect();
        builder(call, &values, out)?;
        match call.returns {
            SqlType::Jsonb => *out = Json::from_valid(out)?.to_text(),
            // Wrapping other JSON can pass the limit on depth.
            _ if call.types.iter().any(|ty| matches!(ty, SqlType::Json | SqlType::Jsonb)) => {
                validate(out)?
            }
            _ => {}
        }
        Ok(true)
    })
}

fn convert(call: &Call, values: &[Value], out: &mut String) -> Result<()> {
    let separator = if values.get(1) == Some(&Value::Bool(true)) { ",\n " } else { "," };
    write_separated(&values[0], &call.types[0], separator, &call.context.style, out)
}

/// Writes a value as `to_json` does.
pub(crate) fn write_value(
    value: &Value,
    ty: &SqlType,
    style: &TextStyle,
    out: &mut String,
) -> Result<()> {
    write_separated(value, ty, ",", style, out)
}

/// `separator` goes between the value's own elements or fields, not those nested in them.
fn write_separated(
    value: &Value,
    ty: &SqlType,
    separator: &str,
    style: &TextStyle,
    out: &mut String,
) -> Result<()> {
    match (value, ty) {
        (Value::Null, _) => out.push_str("null"),
        (Value::Text(json), SqlType::Json | SqlType::Jsonb) => out.push_str(json),
        (Value::List(values), SqlType::Record(fields)) => {
            out.push('{');
            for (index, (value, field)) in values.iter().zip(fields.iter()).enumerate() {
                out.push_str(if index > 0 { separator } else { "" });
                write_string(&field.name, out);
                out.push(':');
                write_value(value, &field.ty, style, out)?;
            }
            out.push('}');
        }
        (Value::List(values), _) => {
            out.push('[');
            for (index, value) in values.iter().enumerate() {
                out.push_str(if index > 0 { separator } else { "" });
                write_value(value, ty.element().unwrap_or(ty), style, out)?;
            }
            out.push(']');
        }
        (Value::Float(number), _) if !number.is_finite() => {
            write_string(&scalar_text(value, ty, style)?, out)
        }
        _ if ty.is_number() || *ty.plain() == SqlType::Bool => {
            out.push_str(&scalar_text(value, ty, style)?)
        }
        _ => write_string(&scalar_text(value, ty, style)?, out),
    }
    check_length(out.len())
}

fn scalar_text(value: &Value, ty: &SqlType, style: &TextStyle) -> Result<String> {
    let mut text = Vec::new();
    match (value, ty) {
        (Value::Bool(truth), _) => return Ok(truth.to_string()),
        (&Value::Int(micros), SqlType::Timestamp(_)) => {
            datetime::format_iso8601(micros, None, &mut text)
        }
        (&Value::Int(micros), SqlType::TimestampTz(_)) => {
            datetime::format_iso8601(micros, Some(&style.time_zone), &mut text)
        }
        _ => return Ok(format_value(value, ty, style)),
    }
    String::from_utf8(text).map_err(SqlError::internal)
}

/// Writes a value as the key of an object.
pub(crate) fn write_key(
    value: &Value,
    ty: &SqlType,
    style: &TextStyle,
    out: &mut String,
) -> Result<()> {
    match (value, ty) {
        (Value::Null, _) => bail!(NullValueNotAllowed, "null value not allowed for object key"),
        (Value::List(_), _) | (_, SqlType::Json | SqlType::Jsonb) => {
            bail!(InvalidParameterValue, "key value must be scalar, not array, composite, or json")
        }
        _ => write_string(&scalar_text(value, ty, style)?, out),
    }
    Ok(())
}

fn build_array(call: &Call, values: &[Value], out: &mut String) -> Result<()> {
    out.push('[');
    for (index, (value, ty)) in values.iter().zip(call.types).enumerate() {
        out.push_str(if index > 0 { ", " } else { "" });
        write_value(value, ty, &call.context.style, out)?;
    }
    out.push(']');
    Ok(())
}

fn build_object(call: &Call, values: &[Value], out: &mut String) -> Result<()> {
    if values.len() % 2 == 1 {
        return Err(sql_error!(
            InvalidParameterValue,
            "argument list must have even number of elements"
        )
        .hint(format!(
            "The arguments of {}_build_object() must consist of alternating keys and values.",
            call.returns
        )));
    }
    out.push('{');
    for index in (0..values.len()).step_by(2) {
        if values[index].is_null() {
            bail!(InvalidParameterValue, "argument {}: key must not be null", index + 1);
        }
        out.push_str(if index > 0 { ", " } else { "" });
        write_key(&values[index], &call.types[index], &call.context.style, out)?;
        out.push_str(" : ");
        write_value(&values[index + 1], &call.types[index + 1], &call.context.style, out)?;
    }
    out.push('}');
    Ok(())
}

/// From an array of keys and one of values, or from one array in which they alternate.
fn object_of_texts(_: &Call, arrays: &[Value], out: &mut String) -> Result<()> {
    let first = texts(&arrays[0]);
    let pairs: Vec<_> = match arrays.get(1).map(texts) {
        Some(values) if values.len() != first.len() => {
            bail!(ArraySubscriptError, "mismatched array dimensions")
        }
        Some(values) => first.into_iter().zip(values).collect(),
        None if first.len() % 2 == 1 => {
            bail!(ArraySubscriptError, "array must have even number of elements")
        }
        None => first.chunks(2).map(|pair| (pair[0], pair[1])).collect(),
    };
    out.push('{');
    for (index, (key, value)) in pairs.into_iter().enumerate() {
        let Some(key) = key else {
            bail!(NullValueNotAllowed, "null value not allowed for object key")
        };
        out.push_str(if index > 0 { ", " } else { "" });
        write_string(key, out);
        out.push_str(" : ");
        match value {
            Some(value) => write_string(value, out),
            None => out.push_str("null"),
        }
    }
    out.push('}');
    Ok(())
}
