//! The SQL/JSON path language: `jsonb_path_query('{"a": [1, 5]}', '$.a[*] ? (@ > 2)')`.
//!
//! A path is held as its text, and parsed once for each batch when it is a constant.

mod evaluate;
mod parse;
mod tokens;
mod values;

use arrow::array::ArrayRef;
use threescore_types::json::{Json, Object};
use threescore_types::{Result, Value, bail};

use self::evaluate::{evaluate, is_suppressible};
use self::parse::{Path, parse};
use self::values::Item;
use super::text;
use crate::registry::Registry;
use crate::{Call, Context};

/// Makes a function's result of what a path yields; that is `None` after a silenced error.
type Finish = fn(Option<&[Item]>) -> Result<Value>;

pub(super) fn register(registry: &mut Registry) {
    let parameters = "target jsonb, path text, vars jsonb?, silent bool?";
    let functions: [(&str, &str, Finish); 4] = [
        ("exists", "bool", exists),
        ("match", "bool", matches),
        ("query_array", "jsonb", |items| {
            let elements = items.unwrap_or_default().iter().map(|item| (**item).clone());
            Ok(Value::Text(Json::Array(elements.collect()).to_text()))
        }),
        ("query_first", "jsonb", |items| {
            Ok(items.and_then(<[Item]>::first).map_or(Value::Null, |it| Value::Text(it.to_text())))
        }),
    ];
    for zoned in ["", "_tz"] {
        for (name, returns, finish) in functions {
            let signature = format!("jsonb_path_{name}{zoned}({parameters}) -> {returns}");
            registry.scalar(&signature, move |call| each_row(call, false, finish));
        }
        registry.set(&format!("jsonb_path_query{zoned}({parameters}) -> jsonb"), |call| {
            let path = parse(text(&call.arguments[1]).unwrap_or_default())?;
            let rows = query(&path, call.arguments, false, call.context, |items| {
                Ok(items.unwrap_or_default().iter().map(|item| item.to_text()).collect::<Vec<_>>())
            })?;
            Ok(call.batches(rows.unwrap_or_default().into_iter().map(|row| Ok(Value::Text(row)))))
        });
    }
    registry.scalar("@?(jsonb, text) -> bool", |call| each_row(call, true, exists));
    registry.scalar("@@(jsonb, text) -> bool", |call| each_row(call, true, matches));
}

fn exists(items: Option<&[Item]>) -> Result<Value> {
    Ok(items.map_or(Value::Null, |items| Value::Bool(!items.is_empty())))
}

fn matches(items: Option<&[Item]>) -> Result<Value> {
    match items {
        None => Ok(Value::Null),
        Some([only]) if let Json::Bool(truth) = **only => Ok(Value::Bool(truth)),
        Some([only]) if matches!(**only, Json::Null) => Ok(Value::Null),
        Some(_) => bail!(SingletonJsonItemRequired, "single boolean result is expected"),
    }
}

fn each_row(call: &Call, silent: bool, finish: Finish) -> Result<ArrayRef> {
    let constant = call.constant::<&str>(1).map(parse).transpose()?;
    call.map_values(|arguments| {
        let own;
        let path = match &constant {
            Some(path) => path,
            None => {
                own = parse(text(&arguments[1]).unwrap_or_default())?;
                &own
            }
        };
        Ok(query(path, arguments, silent, call.context, finish)?.unwrap_or(Value::Null))
    })
}

/// `None` if `finish` fails and that is silenced.
fn query<T>(
    path: &Path,
    arguments: &[Value],
    silent: bool,
    context: &Context,
    finish: impl Fn(Option<&[Item]>) -> Result<T>,
) -> Result<Option<T>> {
    let tree = |value: &Value| Json::from_valid(text(value).unwrap_or("null"));
    let variables = match arguments.get(2).map(tree).transpose()? {
        None => Object::default(),
        Some(Json::Object(variables)) => variables,
        Some(_) => bail!(InvalidParameterValue, "\"vars\" argument is not an object"),
    };
    let silent = silent || arguments.get(3) == Some(&Value::Bool(true));
    let root = tree(&arguments[0])?;
    let items = silenced(evaluate(path, &root, &variables, context), silent)?;
    silenced(finish(items.as_deref()), silent)
}

fn silenced<T>(outcome: Result<T>, silent: bool) -> Result<Option<T>> {
    match outcome {
        Err(error) if silent && is_suppressible(&error) => Ok(None),
        outcome => outcome.map(Some),
    }
}
