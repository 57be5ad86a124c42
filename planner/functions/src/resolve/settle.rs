//! Giving the chosen overload exact types: polymorphic ones, and the modifiers that decide how a
//! numeric is held.

use threescore_types::{Result, SqlType, Value, sql_error};

use super::{Argument, Resolved};
use crate::registry::Entry;
use crate::signature::Signature;
use crate::{Parameter, common_type, numeric_literal};

pub(super) fn settle(entry: &'static Entry, arguments: &[Argument]) -> Result<Resolved> {
    let signature = &entry.signature;
    let types: Vec<_> = arguments.iter().map(|argument| argument.ty.clone()).collect();
    let mut element = element_type(signature, &types).unwrap_or(SqlType::Unknown);
    // A literal must not be cut or rounded to the modifier of its neighbours.
    if arguments.iter().enumerate().any(|(index, argument)| {
        is_polymorphic(signature.parameter(index))
            && argument.ty == SqlType::Unknown
            && argument.constant != Some(Value::Null)
    }) {
        element = element.without_modifier();
    }
    let exact_type = |parameter: &Parameter| match (parameter, &element) {
        (Parameter::Type(ty), _) => Ok(ty.clone()),
        (Parameter::Any, _) => Ok(SqlType::Text),
        (Parameter::AnyCompatible, SqlType::Unknown) => Ok(SqlType::Text),
        (Parameter::AnyCompatibleArray, SqlType::Unknown) => Ok(SqlType::array_of(SqlType::Text)),
        (Parameter::Record, _) => Ok(SqlType::Record([].into())),
        (_, SqlType::Unknown) => Err(sql_error!(
            DatatypeMismatch,
            "could not determine polymorphic type because input has type unknown"
        )),
        (Parameter::AnyArray | Parameter::AnyCompatibleArray, _) => {
            Ok(SqlType::array_of(element.clone()))
        }
        _ => Ok(element.clone()),
    };
    let arguments = (arguments.iter().enumerate())
        .map(|(index, argument)| match (signature.parameter(index), &argument.ty) {
            (Parameter::Type(ty), own) if *ty == own.without_modifier() => Ok(own.clone()),
            (Parameter::Type(SqlType::Numeric(_)), _) => Ok(as_numeric(argument)),
            (Parameter::Any | Parameter::Record, own) if *own != SqlType::Unknown => {
                Ok(own.clone())
            }
            (Parameter::AnyArray, own @ (SqlType::Int2Vector | SqlType::OidVector)) => {
                Ok(own.clone())
            }
            (parameter, _) => exact_type(parameter),
        })
        .collect::<Result<Vec<_>>>()?;
    let results = match entry.result_types {
        Some(result_types) => result_types(&arguments),
        None => {
            signature.results.iter().map(|(_, result)| exact_type(result)).collect::<Result<_>>()?
        }
    };
    Ok(Resolved { entry, arguments, results })
}

fn is_polymorphic(parameter: &Parameter) -> bool {
    !matches!(parameter, Parameter::Type(_) | Parameter::Any | Parameter::Record)
}

/// The element type on which the polymorphic arguments agree: `Unknown` if none has a type, and
/// `None` if they disagree.
pub(super) fn element_type(signature: &Signature, types: &[SqlType]) -> Option<SqlType> {
    let mut elements = Vec::new();
    let mut may_cast = false;
    for (index, ty) in types.iter().enumerate().filter(|(_, ty)| **ty != SqlType::Unknown) {
        let parameter = signature.parameter(index);
        may_cast |= matches!(parameter, Parameter::AnyCompatible | Parameter::AnyCompatibleArray);
        match parameter {
            Parameter::AnyArray | Parameter::AnyCompatibleArray => {
                elements.push(ty.element()?.clone())
            }
            _ if is_polymorphic(parameter) => elements.push(ty.clone()),
            _ => {}
        }
    }
    let Some(first) = elements.first() else { return Some(SqlType::Unknown) };
    let takes_array =
        |parameter| matches!(parameter, &Parameter::AnyArray | &Parameter::AnyCompatibleArray);
    if first.element().is_some() && signature.parameters.iter().any(takes_array) {
        return None;
    }
    if elements.iter().all(|element| element == first) {
        return Some(first.clone());
    }
    let differ_in_modifier =
        elements.iter().all(|element| element.without_modifier() == first.without_modifier());
    if may_cast || differ_in_modifier { common_type(&elements) } else { None }
}

/// The narrowest numeric that holds an integer or a literal, so that arithmetic on it stays narrow.
fn as_numeric(argument: &Argument) -> SqlType {
    match (&argument.ty, &argument.constant) {
        (ty, Some(Value::Int(value))) if ty.is_integer() => {
            SqlType::numeric(value.unsigned_abs().checked_ilog10().unwrap_or(0) as u8 + 1, 0)
        }
        (SqlType::Int2, _) => SqlType::numeric(5, 0),
        (SqlType::Int4, _) => SqlType::numeric(10, 0),
        (SqlType::Int8, _) => SqlType::numeric(19, 0),
        (SqlType::Unknown, Some(Value::Text(literal))) => match numeric_literal(literal) {
            Ok((_, own @ SqlType::Numeric(_))) => own,
            _ => SqlType::Numeric(None),
        },
        _ => SqlType::Numeric(None),
    }
}
