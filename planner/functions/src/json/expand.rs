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
        let own_type = |types: &[SqlType]| vec![types[0].clone()];
        registry
            .scalar(&format!("{ty}_populate_record(record, {ty}) -> record"), |call| {
                call.map_values(|values| match text(&values[1]) {
                    Some(json) => {
                        populate(&values[0], call.returns, Document::new(json), &call.context.style)
                    }
                    None => Ok(values[0].clone()),
                })
            })
            .not_strict()
            .stable()
            .refine_results(own_type);
        registry
            .set(&format!("{ty}_populate_recordset(record, {ty}) -> record"), populate_each)
            .not_strict()
            .refine_results(own_type);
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

/// A record like `base`, with the fields that the object has taken from that.
fn populate(base: &Value, ty: &SqlType, object: Document, style: &TextStyle) -> Result<Value> {
    let SqlType::Record(columns) = ty else { return Ok(Value::Null) };
    let mut values = fields(object, columns, style)?;
    if let Value::List(defaults) = base {
        let keys = object.members().map(|(key, _)| unquote(key)).collect::<Result<Vec<_>>>()?;
        for ((value, default), column) in values.iter_mut().zip(defaults).zip(columns.iter()) {
            if !keys.iter().any(|key| *key == column.name) {
                *value = default.clone();
            }
        }
    }
    Ok(Value::List(values))
}

fn populate_each(call: &SetCall) -> Result<Batches> {
    let objects = Document::new(text(&call.arguments[1]).unwrap_or("[]"));
    let record = |object| populate(&call.arguments[0], &call.types[0], object, &call.context.style);
    let records: Vec<_> = require(objects, JsonKind::Array)?.elements().map(record).collect();
    Ok(call.batches(records.into_iter()))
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
        (SqlType::Record(columns), JsonKind::Object) => {
            fields(part, columns, style).map(Value::List)
        }
        (SqlType::Array(_), kind) if kind != JsonKind::String => {
            Err(sql_error!(InvalidTextRepresentation, "expected JSON array"))
        }
        _ => parse_text(&part.to_sql_text()?.unwrap_or_default(), ty, style),
    }
}
