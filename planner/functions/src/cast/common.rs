//! The type in which values of several types meet: in a CASE or UNION, or in a comparison.

use threescore_types::{RecordField, SqlType, Value};

use super::{Coercion, can_cast, refined};
use crate::numeric::Shape;
use crate::{Argument, numeric_literal};

/// The type of a CASE, UNION, VALUES list or ARRAY, if the types are of one family.
///
/// An `Unknown` stands for any literal, so it removes the modifier. [`common_type_of`] does better.
pub fn common_type(types: &[SqlType]) -> Option<SqlType> {
    let mut known = types.iter().filter(|ty| **ty != SqlType::Unknown);
    let Some(first) = known.next() else { return Some(SqlType::Text) };
    let common = known.try_fold(first.clone(), |common, ty| common_pair(&common, ty))?;
    Some(if types.contains(&SqlType::Unknown) { common.without_modifier() } else { common })
}

/// [`common_type`], where a NULL has no say and a constant counts only as its own digits.
pub fn common_type_of(arguments: &[Argument]) -> Option<SqlType> {
    let is_numeric = arguments.iter().any(|argument| matches!(argument.ty, SqlType::Numeric(_)));
    let types = arguments.iter().filter_map(|argument| match (&argument.ty, &argument.constant) {
        (SqlType::Unknown, Some(Value::Null)) => None,
        (SqlType::Unknown, Some(Value::Text(text))) if is_numeric => match numeric_literal(text) {
            Ok((_, own @ SqlType::Numeric(_))) => Some(own),
            _ => Some(SqlType::Unknown),
        },
        (ty, Some(Value::Int(value))) if is_numeric && ty.is_integer() => {
            Some(SqlType::numeric(value.unsigned_abs().checked_ilog10().unwrap_or(0) as u8 + 1, 0))
        }
        (ty, _) => Some(ty.clone()),
    });
    common_type(&types.collect::<Vec<_>>())
}

fn common_pair(first: &SqlType, second: &SqlType) -> Option<SqlType> {
    use SqlType as T;
    match (first, second) {
        _ if first == second => return Some(first.clone()),
        (T::Unknown, known) | (known, T::Unknown) => return Some(known.without_modifier()),
        _ if first.plain() != first || second.plain() != second => {
            return refined::meet(first, second, common_pair);
        }
        (T::Record(_), T::Record(_)) => return field_by_field(first, second, common_pair),
        (T::Numeric(Some(_)), other) | (other, T::Numeric(Some(_)))
            if Shape::of(other).is_some() =>
        {
            return Some(Shape::of(first)?.union(Shape::of(second)?).to_type());
        }
        _ => {}
    }
    if let (Some(first), Some(second)) = (first.element(), second.element()) {
        return common_pair(first, second).map(T::array_of);
    }
    let is_text_like = |ty: &SqlType| ty.is_string() || *ty == T::CatalogChar;
    let is_timespan = |ty: &SqlType| *ty == T::Interval;
    if is_text_like(first) != is_text_like(second) || is_timespan(first) != is_timespan(second) {
        return None;
    }
    // The earlier type stays unless it alone gives way.
    let gives_way = !can_cast(second, first, Coercion::Implicit);
    let (winner, loser) = if gives_way { (second, first) } else { (first, second) };
    can_cast(loser, winner, Coercion::Implicit).then(|| winner.without_modifier())
}

fn field_by_field(
    first: &SqlType,
    second: &SqlType,
    meet: fn(&SqlType, &SqlType) -> Option<SqlType>,
) -> Option<SqlType> {
    let (SqlType::Record(first), SqlType::Record(second)) = (first, second) else { return None };
    let fields = first.iter().zip(second.iter()).map(|(first, second)| {
        Some(RecordField { name: first.name.clone(), ty: meet(&first.ty, &second.ty)? })
    });
    fields.collect::<Option<_>>().filter(|_| first.len() == second.len()).map(SqlType::Record)
}

/// The type in which two operands compare exactly, or `None` if PostgreSQL has no such operator.
pub fn comparison_type(left: &SqlType, right: &SqlType) -> Option<SqlType> {
    use SqlType as T;
    Some(match (left, right) {
        (T::Json | T::Void, _) | (_, T::Json | T::Void) => return None,
        (T::Unknown, T::Unknown | T::Varchar(_)) | (T::Varchar(_), T::Unknown) => T::Text,
        (T::Unknown, known) | (known, T::Unknown) => {
            comparison_type(known, known)?.without_modifier()
        }
        (T::Record(_), T::Record(_)) => field_by_field(left, right, comparison_type)?,
        _ if left == right => left.clone(),
        _ if left.plain() != left || right.plain() != right => {
            refined::meet(left, right, comparison_type)?
        }
        (T::Char(_), T::Char(_) | T::Varchar(_)) | (T::Varchar(_), T::Char(_)) => T::Char(None),
        (T::Text | T::Varchar(_) | T::Char(_) | T::Name | T::CatalogChar, _) => {
            (right.is_string() || *right == T::CatalogChar).then_some(T::Text)?
        }
        (T::Float4, other) | (other, T::Float4) if other.is_number() => T::Float8,
        (T::Time(_), T::Interval) | (T::Interval, T::Time(_)) => T::Interval,
        (T::Oid | T::Reg(_), other) | (other, T::Oid | T::Reg(_)) => {
            can_cast(other, &T::Oid, Coercion::Implicit).then_some(T::Oid)?
        }
        _ => match (left.element().zip(right.element()), Shape::of(left).zip(Shape::of(right))) {
            (Some((left, right)), _) if left.without_modifier() == right.without_modifier() => {
                T::array_of(comparison_type(left, right)?)
            }
            (Some(_), _) => return None,
            (_, Some((left, right))) if !left.union(right).fits() => T::Numeric(None),
            _ => common_pair(left, right)?,
        },
    })
}
