//! Turning a JSON value into rows: its elements, its members, or records with given columns.

use std::collections::HashMap;
use std::sync::Arc;

use threescore_types::json::{Document, JsonKind, unquote};
use threescore_types::{
    RecordField, Result, SqlError, SqlType, TextStyle, Value, bail, parse_text, sql_error,
};

use super::{TYPES, text};
use crate::registry::Registry;
use crate::{Argument, Batches, SetCall, SetFunction, resolve_set_function};

pub(super) fn register(registry: &mut Registry) {
    for ty in TYPES {
        for (suffix, returns) in [("", ty), ("_text", "text")] {
            registry
                .set(&format!("{ty}_array_elements{suffix}({ty}) -> value {returns}"), elements);
            registry.set(&format!("{ty}_each{suffix}({ty}) -> key text, value {returns}"), members);
        }
        registry.set(&format!("{ty}_object_keys({ty}) -> text"), members);
        for name in ["to_record", "to_recordset"] {
            registry.set(
                &format!("{ty}_{name}({ty}) -> record"),
                if name == "to_record" { record } else { records },
            );
        }
    }
}

/// A function such as `json_to_record`, whose columns the query lists.
pub fn resolve_record_function(
    name: &str,
    arguments: &[Argument],
    columns: Vec<RecordField>,
) -> Result<Arc<SetFunction>> {
    let function = resolve_set_function(name, arguments)?;
    if !function.needs_columns() {
        bail!(
            SyntaxError,
            "a column definition list is only allowed for functions returning \"record\""
        );
    }
    Ok(Arc::new(SetFunction { columns, ..Arc::unwrap_or_clone(function) }))
}

fn argument<'a>(call: &SetCall<'a>) -> Document<'a> {
    Document::new(text(&call.arguments[0]).unwrap_or("null"))
}

fn require(document: Document, kind: JsonKind) -> Result<Document> {
    let parts = if kind == JsonKind::Array { "elements" } else { "fields" };
    match document.kind() {
        found if found == kind => Ok(document),
        JsonKind::Array => bail!(InvalidParameterValue, "cannot extract {parts} from an array"),
        JsonKind::Object => bail!(InvalidParameterValue, "cannot extract {parts} from an object"),
        _ => bail!(InvalidParameterValue, "cannot extract {parts} from a scalar"),
    }
}

fn part_value(part: Document, ty: &SqlType) -> Result<Value> {
    let text = if *ty == SqlType::Text { part.to_sql_text()? } else { Some(part.text().into()) };
    Ok(text.map_or(Value::Null, |text| Value::Text(text.into_owned())))
}

fn elements(call: &SetCall) -> Result<Batches> {
    let elements = require(argument(call), JsonKind::Array)?.elements();
    let values: Vec<_> = elements.map(|element| part_value(element, &call.columns[0].ty)).collect();
    Ok(call.batches(values.into_iter()))
}

/// The keys and, if there is a column for them, the values.
fn members(call: &SetCall) -> Result<Batches> {
    let mut values = Vec::new();
    for (key, value) in require(argument(call), JsonKind::Object)?.members() {
        values.push(Ok(Value::Text(unquote(key)?.into_owned())));
        values.extend(call.columns.get(1).map(|column| part_value(value, &column.ty)));
    }
    Ok(call.batches(values.into_iter()))
}

fn record(call: &SetCall) -> Result<Batches> {
    let values = fields(argument(call), call.columns, &call.context.style)?;
    Ok(call.batches(values.into_iter().map(Ok)))
}

fn records(call: &SetCall) -> Result<Batches> {
    let mut values = Vec::new();
    for object in require(argument(call), JsonKind::Array)?.elements() {
        values.extend(fields(object, call.columns, &call.context.style)?);
    }
    Ok(call.batches(values.into_iter().map(Ok)))
}

/// Each column's value is the member of its name, or null.
fn fields(object: Document, columns: &[RecordField], style: &TextStyle) -> Result<Vec<Value>> {
    let members =
        require(object, JsonKind::Object)?.members().map(|(key, value)| Ok((unquote(key)?, value)));
    let members = members.collect::<Result<HashMap<_, _>>>()?;
    let field = |column: &RecordField| match members.get(column.name.as_str()) {
        Some(member) => convert(*member, &column.ty, style),
        None => Ok(Value::Null),
    };
    columns.iter().map(field).collect()
}

fn convert(part: Document, ty: &SqlType, style: &TextStyle) -> Result<Value> {
    match (ty, part.kind()) {
        (_, JsonKind::Null) => Ok(Value::Null),
        (SqlType::Json | SqlType::Jsonb, _) => parse_text(part.text(), ty, style),
        (SqlType::Array(element), JsonKind::Array) => {
            let holds_json = matches!(**element, SqlType::Json | SqlType::Jsonb);
            if !holds_json && part.elements().any(|part| part.kind() == JsonKind::Array) {
                return Err(SqlError::unsupported("an array of more than one dimension"));
            }
            part.elements()
                .map(|part| convert(part, element, style))
                .collect::<Result<_>>()
                .map(Value::List)
        }
        (SqlType::Array(_), kind) if kind != JsonKind::String => {
            Err(sql_error!(InvalidTextRepresentation, "expected JSON array"))
        }
        _ => parse_text(&part.to_sql_text()?.unwrap_or_default(), ty, style),
    }
}
