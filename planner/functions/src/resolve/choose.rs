//! Choosing among overloads. Each step keeps the candidates that do best at it:
//!
//! 1. the arguments can be cast to the parameters implicitly;
//! 2. most parameters have exactly their argument's type;
//! 3. most of the rest have the preferred type of their argument's category;
//! 4. untyped literals go to strings, or else to the one category on offer;
//! 5. untyped literals take the type of the other arguments.
//!
//! So `round(1)` is of a float8 (step 3) and `'a' || 'b'` joins texts (step 4).
//! All types here are without modifiers.

use threescore_types::SqlType;

use super::settle::element_type;
use crate::registry::Entry;
use crate::{Coercion, Parameter, can_cast};

type Candidates = Vec<&'static Entry>;

#[derive(Clone, Copy, PartialEq)]
enum Category {
    Boolean,
    Number,
    String,
    DateTime,
    Timespan,
    Array,
    Polymorphic,
    Other,
}

/// One candidate if the call resolves, none if nothing fits, several if it is ambiguous.
pub(super) fn best_candidates(
    mut candidates: Candidates,
    types: &[SqlType],
    is_operator: bool,
) -> Candidates {
    let assumed = match types {
        [SqlType::Unknown, known] | [known, SqlType::Unknown] if is_operator => {
            &[known.clone(), known.clone()]
        }
        _ => types,
    };
    if let Some(exact) =
        candidates.iter().find(|entry| count(entry, assumed, is_exact) == types.len())
    {
        return vec![exact];
    }
    candidates.retain(|entry| accepts(entry, types));
    keep_highest(&mut candidates, |entry| count(entry, types, is_exact));
    keep_highest(&mut candidates, |entry| {
        count(entry, types, |parameter, ty| {
            is_exact(parameter, ty)
                || (is_preferred(parameter) && parameter_category(parameter) == category(ty))
        })
    });
    if candidates.len() > 1
        && let Some(narrowed) = by_literal_categories(&candidates, types)
    {
        candidates = narrowed;
    }
    if candidates.len() > 1
        && let Some(only) = by_known_type(&candidates, types)
    {
        return vec![only];
    }
    candidates
}

fn accepts(entry: &Entry, types: &[SqlType]) -> bool {
    let fits = |parameter: &Parameter, ty: &SqlType| match parameter {
        _ if *ty == SqlType::Unknown => true,
        Parameter::Type(target) => target == ty || can_cast(ty, target, Coercion::Implicit),
        Parameter::Any | Parameter::AnyElement | Parameter::AnyCompatible => true,
        Parameter::Record => matches!(ty, SqlType::Record(_)),
        Parameter::AnyNonArray => ty.element().is_none(),
        Parameter::AnyArray | Parameter::AnyCompatibleArray => ty.element().is_some(),
    };
    count(entry, types, fits) == types.len() && element_type(&entry.signature, types).is_some()
}

/// At how many positions the test holds.
fn count(entry: &Entry, types: &[SqlType], test: impl Fn(&Parameter, &SqlType) -> bool) -> usize {
    types
        .iter()
        .enumerate()
        .filter(|(index, ty)| test(entry.signature.parameter(*index), ty))
        .count()
}

fn keep_highest(candidates: &mut Candidates, score: impl Fn(&Entry) -> usize) {
    let highest = candidates.iter().map(|entry| score(entry)).max();
    candidates.retain(|entry| Some(score(entry)) == highest);
}

fn by_literal_categories(candidates: &Candidates, types: &[SqlType]) -> Option<Candidates> {
    let mut narrowed = candidates.clone();
    for index in (0..types.len()).filter(|&index| types[index] == SqlType::Unknown) {
        let offered = || candidates.iter().map(|entry| entry.signature.parameter(index));
        let mut chosen = Category::String;
        if !offered().any(|parameter| parameter_category(parameter) == chosen) {
            chosen = parameter_category(offered().next()?);
            if offered().any(|parameter| parameter_category(parameter) != chosen) {
                return None;
            }
        }
        let has_preferred = offered()
            .any(|parameter| parameter_category(parameter) == chosen && is_preferred(parameter));
        narrowed.retain(|entry| {
            let parameter = entry.signature.parameter(index);
            parameter_category(parameter) == chosen && (!has_preferred || is_preferred(parameter))
        });
    }
    (!narrowed.is_empty()).then_some(narrowed)
}

fn by_known_type(candidates: &Candidates, types: &[SqlType]) -> Option<&'static Entry> {
    let mut known = types.iter().filter(|ty| **ty != SqlType::Unknown);
    let first = known.next()?;
    if known.any(|ty| ty != first) {
        return None;
    }
    let assumed = vec![first.clone(); types.len()];
    let mut accepting = candidates.iter().filter(|entry| accepts(entry, &assumed));
    accepting.next().copied().filter(|_| accepting.next().is_none())
}

fn is_exact(parameter: &Parameter, ty: &SqlType) -> bool {
    matches!(parameter, Parameter::Type(target) if target == ty)
}

fn is_preferred(parameter: &Parameter) -> bool {
    use SqlType::{Bool, Float8, Interval, Oid, Text, TimestampTz};
    matches!(parameter, Parameter::Type(Bool | Float8 | Oid | Text | TimestampTz(_) | Interval))
}

fn parameter_category(parameter: &Parameter) -> Category {
    match parameter {
        Parameter::Type(ty) => category(ty),
        _ => Category::Polymorphic,
    }
}

fn category(ty: &SqlType) -> Category {
    match ty {
        SqlType::Bool => Category::Boolean,
        SqlType::Oid | SqlType::Reg(_) => Category::Number,
        SqlType::Date | SqlType::Time(_) | SqlType::Timestamp(_) | SqlType::TimestampTz(_) => {
            Category::DateTime
        }
        SqlType::Interval => Category::Timespan,
        _ if ty.is_number() => Category::Number,
        _ if ty.is_string() => Category::String,
        _ if ty.element().is_some() => Category::Array,
        _ => Category::Other,
    }
}
