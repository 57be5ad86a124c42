//! Changing `jsonb` values: joining them, and setting, inserting and deleting parts.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::ArrayRef;
use threescore_types::json::{Json, Object, validate};
use threescore_types::{Result, SqlError, SqlType, Value, bail, sql_error};

use super::{position, text, texts};
use crate::array::check_element_count;
use crate::registry::Registry;
use crate::text::map_texts;
use crate::{Call, ScalarFunction};

/// Changes the first argument, given the others.
type Editor = fn(Json, &[Value]) -> Result<Json>;

pub(super) fn register(registry: &mut Registry) {
    let edited = |editor: Editor| move |call: &Call| edit(call, editor);
    for name in ["||", "jsonb_concat"] {
        registry.scalar(&format!("{name}(jsonb, jsonb) -> jsonb"), edited(concatenate));
    }
    for name in ["-", "jsonb_delete"] {
        registry.scalar(&format!("{name}(jsonb, text) -> jsonb"), edited(delete_keys));
        registry.scalar(&format!("{name}(jsonb, text[]) -> jsonb"), edited(delete_keys));
        registry.scalar(&format!("{name}(jsonb, int4) -> jsonb"), edited(delete_element));
    }
    for name in ["#-", "jsonb_delete_path"] {
        registry.scalar(&format!("{name}(jsonb, text[]) -> jsonb"), edited(delete_path));
    }
    let parameters = "jsonb_in jsonb, path text[], replacement jsonb";
    registry
        .scalar(&format!("jsonb_set({parameters}, create_if_missing bool?) -> jsonb"), edited(set));
    registry.scalar(
        &format!("jsonb_insert({parameters}, insert_after bool?) -> jsonb"),
        edited(insert),
    );
    let signature = format!(
        "jsonb_set_lax({parameters}, create_if_missing bool?, null_value_treatment text?) -> jsonb"
    );
    registry.scalar(&signature, edited(set_lax)).not_strict();
}

fn edit(call: &Call, editor: Editor) -> Result<ArrayRef> {
    let targets = call.reader::<&str>(0);
    map_texts(call, &mut |row, out| {
        // Only `jsonb_set_lax` and an assignment get here with nulls, and only two have a meaning.
        if [0, 1, 3]
            .iter()
            .any(|&index| call.arguments.get(index).is_some_and(|argument| argument.is_null(row)))
        {
            return Ok(false);
        }
        let others: Vec<_> =
            call.arguments[1..].iter().map(|argument| argument.value(row)).collect();
        editor(Json::from_valid(targets.get(row))?, &others)?.write(out);
        // A new part can pass the limit on depth.
        validate(out)?;
        Ok(true)
    })
}

/// SQL's null is JSON's.
fn tree(value: &Value) -> Result<Json> {
    text(value).map_or(Ok(Json::Null), Json::from_valid)
}

fn concatenate(left: Json, others: &[Value]) -> Result<Json> {
    let elements = |value| match value {
        Json::Array(elements) => elements,
        other => vec![other],
    };
    Ok(match (left, tree(&others[0])?) {
        (Json::Object(left), Json::Object(right)) => Json::Object(Object::new(
            left.into_members().into_iter().chain(right.into_members()).collect(),
        )),
        (left, right) => Json::Array(elements(left).into_iter().chain(elements(right)).collect()),
    })
}

fn delete_keys(target: Json, others: &[Value]) -> Result<Json> {
    let keys: HashSet<_> =
        texts(&others[0]).into_iter().chain([text(&others[0])]).flatten().collect();
    match target {
        Json::Object(object) => {
            let kept =
                object.into_members().into_iter().filter(|(key, _)| !keys.contains(key.as_str()));
            Ok(Json::Object(Object::new(kept.collect())))
        }
        Json::Array(mut elements) => {
            elements.retain(
                |element| !matches!(element, Json::String(text) if keys.contains(text.as_str())),
            );
            Ok(Json::Array(elements))
        }
        _ => bail!(InvalidParameterValue, "cannot delete from scalar"),
    }
}

fn delete_element(target: Json, others: &[Value]) -> Result<Json> {
    match (target, &others[0]) {
        (Json::Array(mut elements), &Value::Int(subscript)) => {
            if let Some(position) = position(subscript as i32, elements.len()) {
                elements.remove(position);
            }
            Ok(Json::Array(elements))
        }
        (Json::Object(_), _) => {
            bail!(InvalidParameterValue, "cannot delete from object using integer index")
        }
        _ => bail!(InvalidParameterValue, "cannot delete from scalar"),
    }
}

fn delete_path(target: Json, others: &[Value]) -> Result<Json> {
    if target.is_scalar() {
        bail!(InvalidParameterValue, "cannot delete path in scalar");
    }
    if matches!(&target, Json::Array(elements) if elements.is_empty()) {
        return Ok(target);
    }
    change_at(target, &others[0], Change::Delete)
}

fn set(target: Json, others: &[Value]) -> Result<Json> {
    let create = others.get(2) != Some(&Value::Bool(false));
    change_at(target, &others[0], Change::Set { value: tree(&others[1])?, create })
}

fn insert(target: Json, others: &[Value]) -> Result<Json> {
    let after = others.get(2) == Some(&Value::Bool(true));
    change_at(target, &others[0], Change::Insert { value: tree(&others[1])?, after })
}

fn set_lax(target: Json, others: &[Value]) -> Result<Json> {
    match others.get(3).map_or(Some("use_json_null"), text) {
        Some(_) if !others[1].is_null() => set(target, others),
        Some("use_json_null") => set(target, others),
        Some("delete_key") => delete_path(target, others),
        Some("return_target") => Ok(target),
        Some("raise_exception") => {
            Err(sql_error!(NullValueNotAllowed, "JSON value must not be null").detail(
                "Exception was raised because null_value_treatment is \"raise_exception\".",
            ))
        }
        _ => bail!(
            InvalidParameterValue,
            "null_value_treatment must be \"delete_key\", \"return_target\", \"use_json_null\", or \"raise_exception\""
        ),
    }
}

/// What `SET j[a][b] = v` makes of `j`, the path and `v`.
pub fn jsonb_assign() -> Arc<ScalarFunction> {
    let arguments = vec![SqlType::Jsonb, SqlType::array_of(SqlType::Text), SqlType::Jsonb];
    let kernel = |call: &Call| edit(call, assign);
    let function = ScalarFunction::new("jsonb_assign", arguments, SqlType::Jsonb, kernel);
    Arc::new(ScalarFunction { strict: false, ..function })
}

/// Unlike `set`, it makes the steps that are missing, and fills the gaps in arrays with nulls.
fn assign(mut target: Json, others: &[Value]) -> Result<Json> {
    let Some(path) = texts(&others[0]).into_iter().collect::<Option<Vec<_>>>() else {
        bail!(NullValueNotAllowed, "jsonb subscript in assignment must not be null");
    };
    let mut part = &mut target;
    for (number, step) in (1..).zip(&path) {
        let missing = || match path.get(number).map(|next| subscript_at(number, next)) {
            Some(Ok(_)) => Json::Array(Vec::new()),
            _ => Json::Object(Object::new(Vec::new())),
        };
        let next = match part {
            Json::Object(object) => {
                if object.get(step).is_none() {
                    object.insert(step, missing());
                }
                object.get_mut(step)
            }
            Json::Array(elements) => {
                let subscript = subscript_at(number, step)?;
                if let Ok(place) = usize::try_from(subscript)
                    && place >= elements.len()
                {
                    check_element_count(place)?;
                    elements.resize_with(place, || Json::Null);
                    elements.push(missing());
                }
                position(subscript, elements.len()).map(|place| &mut elements[place])
            }
            _ => bail!(InvalidParameterValue, "cannot replace existing key"),
        };
        part = next.ok_or_else(|| {
            sql_error!(
                InvalidParameterValue,
                "path element at position {number} is out of range: {step}"
            )
        })?;
    }
    *part = tree(&others[1])?;
    Ok(target)
}

enum Change {
    Delete,
    Set { value: Json, create: bool },
    Insert { value: Json, after: bool },
}

/// Makes the change at the end of the path. If an earlier step is missing, nothing changes.
fn change_at(mut target: Json, path: &Value, change: Change) -> Result<Json> {
    if target.is_scalar() {
        bail!(InvalidParameterValue, "cannot set path in scalar");
    }
    let path = texts(path);
    let mut part = &mut target;
    for (number, step) in (1..).zip(&path) {
        let Some(step) = *step else {
            bail!(NullValueNotAllowed, "path element at position {number} is null")
        };
        let subscript = || subscript_at(number, step);
        if number == path.len() {
            match part {
                Json::Object(object) => change_member(object, step, change)?,
                Json::Array(elements) => change_element(elements, subscript()?, change),
                _ => {}
            }
            break;
        }
        let next = match part {
            Json::Object(object) => object.get_mut(step),
            Json::Array(elements) => {
                position(subscript()?, elements.len()).map(|position| &mut elements[position])
            }
            _ => None,
        };
        let Some(next) = next else { break };
        part = next;
    }
    Ok(target)
}

fn subscript_at(number: usize, step: &str) -> Result<i32, SqlError> {
    step.trim_ascii_start().parse().map_err(|_| {
        sql_error!(
            InvalidTextRepresentation,
            "path element at position {number} is not an integer: \"{step}\""
        )
    })
}

fn change_member(object: &mut Object, key: &str, change: Change) -> Result<()> {
    match (change, object.get(key).is_some()) {
        (Change::Delete, _) => object.remove(key),
        (Change::Set { create: false, .. }, false) => {}
        (Change::Insert { .. }, true) => {
            return Err(sql_error!(InvalidParameterValue, "cannot replace existing key")
                .hint("Try using the function jsonb_set to replace key value."));
        }
        (Change::Set { value, .. } | Change::Insert { value, .. }, _) => object.insert(key, value),
    }
    Ok(())
}

/// Past either end, a new element goes at that end.
fn change_element(elements: &mut Vec<Json>, subscript: i32, change: Change) {
    match (change, position(subscript, elements.len())) {
        (Change::Delete, Some(position)) => drop(elements.remove(position)),
        (Change::Set { value, .. }, Some(position)) => elements[position] = value,
        (Change::Insert { value, after }, Some(position)) => {
            elements.insert(position + usize::from(after), value)
        }
        (Change::Delete | Change::Set { create: false, .. }, None) => {}
        (Change::Set { value, .. } | Change::Insert { value, .. }, None) => {
            elements.insert(if subscript < 0 { 0 } else { elements.len() }, value);
        }
    }
}
