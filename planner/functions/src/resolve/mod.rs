//! From a name and the types of its arguments to one overload with exact types.
//!
//! The rules are those of chapter 10 of PostgreSQL's manual: [`choose`] picks the overload, and
//! [`settle`] gives its parameters and result their exact types.

mod choose;
mod settle;

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use threescore_types::{RecordField, Result, SqlError, SqlType, Value, sql_error};

use crate::registry::{Entry, Implementation, overloads};
use crate::{Kind, Recipe, ScalarFunction, SetFunction};

/// An argument as written. An untyped literal has the type `Unknown` and a text constant.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Argument {
    pub ty: SqlType,
    pub constant: Option<Value>,
}

impl From<SqlType> for Argument {
    fn from(ty: SqlType) -> Self {
        Self { ty, constant: None }
    }
}

/// The overload chosen, with every polymorphic type settled.
pub(crate) struct Resolved {
    pub entry: &'static Entry,
    /// What each argument must be cast to.
    pub arguments: Vec<SqlType>,
    /// The return type, or the types of a set's columns.
    pub results: Vec<SqlType>,
}

pub(crate) fn resolve(kind: Kind, name: &str, arguments: &[Argument]) -> Result<Resolved> {
    let plain =
        |argument: &Argument| Argument { ty: argument.ty.plain().clone(), ..argument.clone() };
    let arguments = &arguments.iter().map(plain).collect::<Vec<_>>();
    let types: Vec<_> = arguments.iter().map(|argument| argument.ty.without_modifier()).collect();
    let candidates = (overloads(name).iter())
        .filter(|entry| entry.kind == kind && entry.signature.accepts_count(types.len()))
        .collect();
    match choose::best_candidates(candidates, &types, is_operator(name))[..] {
        [entry] => settle::settle(entry, arguments),
        [] => Err(undefined(name, &types)),
        _ => Err(ambiguous(name, &types)),
    }
}

fn is_operator(name: &str) -> bool {
    name.starts_with(|first| "+-*/<>=~!@#%^&|`?".contains(first))
}

/// The call as error messages show it.
fn describe(name: &str, types: &[SqlType]) -> String {
    match types {
        [left, right] if is_operator(name) => format!("{left} {name} {right}"),
        [operand] if is_operator(name) => format!("{name} {operand}"),
        _ => {
            let types: Vec<_> = types.iter().map(SqlType::to_string).collect();
            format!("{name}({})", types.join(", "))
        }
    }
}

fn undefined(name: &str, types: &[SqlType]) -> SqlError {
    let call = describe(name, types);
    match (is_operator(name), types.len()) {
        (true, 1) => sql_error!(UndefinedFunction, "operator does not exist: {call}").hint(
            "No operator matches the given name and argument type. \
             You might need to add an explicit type cast.",
        ),
        (true, _) => sql_error!(UndefinedFunction, "operator does not exist: {call}").hint(
            "No operator matches the given name and argument types. \
             You might need to add explicit type casts.",
        ),
        (false, _) => sql_error!(UndefinedFunction, "function {call} does not exist").hint(
            "No function matches the given name and argument types. \
             You might need to add explicit type casts.",
        ),
    }
}

fn ambiguous(name: &str, types: &[SqlType]) -> SqlError {
    let call = describe(name, types);
    let (what, message) = match is_operator(name) {
        true => ("operator", format!("operator is not unique: {call}")),
        false => ("function", format!("function {call} is not unique")),
    };
    sql_error!(AmbiguousFunction, "{message}").hint(format!(
        "Could not choose a best candidate {what}. You might need to add explicit type casts."
    ))
}

/// The caller casts each argument to the type that the function lists for it.
pub fn resolve_function(name: &str, arguments: &[Argument]) -> Result<Arc<ScalarFunction>> {
    let Resolved { entry, arguments: types, mut results } = resolve(Kind::Scalar, name, arguments)?;
    let Implementation::Scalar(kernel) = &entry.implementation else {
        return Err(SqlError::internal(format!("function {name} has no kernel")));
    };
    let mut function = ScalarFunction {
        volatility: entry.volatility,
        strict: entry.strict,
        fallible: entry.fallible,
        recipe: entry.travels().then(|| Recipe::Registered(arguments.to_vec())),
        ..ScalarFunction::with_kernel(name.to_owned(), types, results.remove(0), kernel.clone())
    };
    if let Some(refine) = &entry.refinement {
        refine(&mut function, arguments)?;
    }
    Ok(Arc::new(function))
}

/// Any prefix or infix operator but the six comparisons.
pub fn resolve_operator(symbol: &str, arguments: &[Argument]) -> Result<Arc<ScalarFunction>> {
    resolve_function(symbol, arguments)
}

pub fn resolve_set_function(name: &str, arguments: &[Argument]) -> Result<Arc<SetFunction>> {
    let written = arguments.to_vec();
    let Resolved { entry, arguments, results } = resolve(Kind::Set, name, arguments)?;
    let Implementation::Set(kernel) = &entry.implementation else {
        return Err(SqlError::internal(format!("function {name} has no kernel")));
    };
    let columns = (entry.signature.results.iter().zip(results))
        .map(|((column, _), ty)| RecordField {
            name: if column.is_empty() { name } else { column }.to_owned(),
            ty,
        })
        .collect();
    let (name, kernel, written) =
        (name.to_owned(), kernel.clone(), entry.travels().then_some(written));
    Ok(Arc::new(SetFunction { name, arguments, columns, strict: entry.strict, kernel, written }))
}
