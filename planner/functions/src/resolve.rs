//! From a name and the types of its arguments to one overload with exact types.

use std::sync::Arc;

use threescore_types::{RecordField, Result, SqlError, SqlType, Value};

use crate::registry::{Entry, Implementation, overloads};
use crate::{Kind, ScalarFunction, SetFunction};

/// An argument as written. An untyped literal has the type `Unknown` and a text constant.
#[derive(Debug, Clone, PartialEq)]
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
    let _ = (kind, overloads(name), arguments);
    Err(SqlError::unsupported(name))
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
    let Resolved { entry, arguments, results } = resolve(Kind::Set, name, arguments)?;
    let Implementation::Set(kernel) = &entry.implementation else {
        return Err(SqlError::internal(format!("function {name} has no kernel")));
    };
    let columns = (entry.signature.results.iter().zip(results))
        .map(|((column, _), ty)| {
            RecordField { name: if column.is_empty() { name } else { column }.to_owned(), ty }
        })
        .collect();
    let (name, kernel) = (name.to_owned(), kernel.clone());
    Ok(Arc::new(SetFunction { name, arguments, columns, strict: entry.strict, kernel }))
}
