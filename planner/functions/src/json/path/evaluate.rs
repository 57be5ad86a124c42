//! Following a path through a document.

use std::borrow::Cow;

use threescore_types::json::{Json, Object};
use threescore_types::{Result, SqlError, bail, sql_error};

use super::parse::{Accessor, Path, Predicate, Term};
use super::values::{self, Item};
use crate::Context;
use crate::pattern::Regexes;

/// The values that one step may yield. A path can double them at each.
const ITEMS_MAX: usize = 10_000_000;
const STEPS_BETWEEN_CHECKS: usize = 4096;

/// Whether an error is about the data, so that a filter or `silent` hides it.
pub(super) fn is_suppressible(error: &SqlError) -> bool {
    error.state.code().starts_with("22")
}

pub(super) fn evaluate<'a>(
    path: &'a Path,
    root: &'a Json,
    variables: &'a Object,
    context: &'a Context,
) -> Result<Vec<Item<'a>>> {
    let regexes = Regexes::new("like_regex");
    let mut walk =
        Walk { strict: path.strict, root, variables, context, regexes, steps: 0, objects: 0 };
    walk.term(&path.root, Place { current: root, last: 0 })
}

struct Walk<'a> {
    strict: bool,
    root: &'a Json,
    variables: &'a Object,
    context: &'a Context,
    regexes: Regexes,
    steps: usize,
    /// How many `keyvalue()` has taken apart.
    objects: usize,
}

/// What `@` and `last` stand for.
#[derive(Clone, Copy)]
struct Place<'p> {
    current: &'p Json,
    last: i64,
}

fn children(value: &Json) -> Vec<&Json> {
    match value {
        Json::Array(elements) => elements.iter().collect(),
        Json::Object(object) => object.members().iter().map(|(_, value)| value).collect(),
        _ => Vec::new(),
    }
}

fn descendants<'p>(value: &'p Json, depth: usize, wanted: (usize, usize), out: &mut Vec<Item<'p>>) {
    let only_leaves = wanted.0 == usize::MAX;
    if depth >= wanted.0 || (only_leaves && depth > 0 && value.is_scalar()) {
        out.push(Cow::Borrowed(value));
    }
    if depth < wanted.1 {
        children(value).into_iter().for_each(|child| descendants(child, depth + 1, wanted, out));
    }
}

/// Whether `.**` comes before the end of a term. After it even a strict path skips what is missing.
fn descends(term: &Term) -> bool {
    match term {
        Term::Access(_, Accessor::Descendants(..)) => true,
        Term::Access(before, _) => descends(before),
        _ => false,
    }
}

impl<'a> Walk<'a> {
    fn term<'p>(&mut self, term: &'p Term, place: Place<'p>) -> Result<Vec<Item<'p>>>
    where
        'a: 'p,
    {
        self.steps += 1;
        if self.steps.is_multiple_of(STEPS_BETWEEN_CHECKS) {
            self.context.check_cancelled()?;
        }
        Ok(vec![match term {
            Term::Root => Cow::Borrowed(self.root),
            Term::Current => Cow::Borrowed(place.current),
            Term::Last => values::from_number(place.last),
            Term::Literal(value) => Cow::Borrowed(value),
            Term::Variable(name) => Cow::Borrowed(self.variables.get(name).ok_or_else(|| {
                sql_error!(UndefinedObject, "could not find jsonpath variable \"{name}\"")
            })?),
            Term::Test(test) => Cow::Owned(self.test(test, place)?.map_or(Json::Null, Json::Bool)),
            Term::Arithmetic(symbol, left, right) => values::arithmetic(
                symbol,
                &self.operand(left, place)?,
                &self.operand(right, place)?,
            )?,
            Term::Sign(sign, operand) => {
                let operand = self.operand(operand, place)?;
                return operand.iter().map(|item| values::signed(sign, item)).collect();
            }
            Term::Access(before, accessor) => return self.access_each(before, accessor, place),
        }])
    }

    /// A term's values, with arrays unwrapped unless the path is strict.
    fn operand<'p>(&mut self, term: &'p Term, place: Place<'p>) -> Result<Vec<Item<'p>>>
    where
        'a: 'p,
    {
        let mut unwrapped = Vec::new();
        for item in self.term(term, place)? {
            match item {
                Cow::Borrowed(Json::Array(elements)) if !self.strict => {
                    unwrapped.extend(elements.iter().map(Cow::Borrowed));
                }
                Cow::Owned(Json::Array(elements)) if !self.strict => {
                    unwrapped.extend(elements.into_iter().map(Cow::Owned));
                }
                other => unwrapped.push(other),
            }
        }
        Ok(unwrapped)
    }

    fn access_each<'p>(
        &mut self,
        before: &'p Term,
        accessor: &'p Accessor,
        place: Place<'p>,
    ) -> Result<Vec<Item<'p>>>
    where
        'a: 'p,
    {
        let items = match accessor {
            Accessor::AnyElement
            | Accessor::Elements(_)
            | Accessor::Descendants(..)
            | Accessor::Method("type" | "size") => self.term(before, place)?,
            _ => self.operand(before, place)?,
        };
        let insists = self.strict && !descends(before);
        let mut out = Vec::new();
        for item in items {
            match item {
                Cow::Borrowed(value) => out.extend(self.access(value, accessor, place, insists)?),
                Cow::Owned(value) => {
                    let found = self.access(&value, accessor, place, insists)?;
                    out.extend(found.into_iter().map(|item| Cow::Owned(item.into_owned())));
                }
            }
            if out.len() > ITEMS_MAX {
                bail!(ProgramLimitExceeded, "a jsonpath yields at most {ITEMS_MAX} values");
            }
        }
        Ok(out)
    }

    /// With `insists`, what is not there is an error.
    fn access<'v>(
        &mut self,
        value: &'v Json,
        accessor: &Accessor,
        place: Place,
        insists: bool,
    ) -> Result<Vec<Item<'v>>> {
        let absent = |error: SqlError| if insists { Err(error) } else { Ok(Vec::new()) };
        let only =
            |what: &str, kind: &str| format!("jsonpath {what} can only be applied to an {kind}");
        Ok(match (accessor, value) {
            (Accessor::Key(key), Json::Object(object)) => match object.get(key) {
                Some(member) => vec![Cow::Borrowed(member)],
                None => absent(sql_error!(
                    JsonMemberNotFound,
                    "JSON object does not contain key \"{key}\""
                ))?,
            },
            (Accessor::Key(_), _) => {
                absent(sql_error!(JsonMemberNotFound, "{}", only("member accessor", "object")))?
            }
            (Accessor::AnyKey, Json::Object(_)) | (Accessor::AnyElement, Json::Array(_)) => {
                children(value).into_iter().map(Cow::Borrowed).collect()
            }
            (Accessor::AnyKey, _) => absent(sql_error!(
                JsonObjectNotFound,
                "{}",
                only("wildcard member accessor", "object")
            ))?,
            (Accessor::Elements(ranges), Json::Array(all)) => {
                self.elements(all, ranges, place, insists)?
            }
            (Accessor::Method("size"), Json::Array(all)) => {
                vec![values::from_number(all.len() as u64)]
            }
            (Accessor::AnyElement | Accessor::Elements(_) | Accessor::Method("size"), _)
                if self.strict =>
            {
                absent(sql_error!(
                    JsonArrayNotFound,
                    "{}",
                    only("array accessor or .size()", "array")
                ))?
            }
            (Accessor::AnyElement, _) => vec![Cow::Borrowed(value)],
            (Accessor::Elements(ranges), _) => {
                self.elements(std::slice::from_ref(value), ranges, place, insists)?
            }
            (Accessor::Descendants(first, last), _) => {
                let mut found = Vec::new();
                descendants(value, 0, (*first, *last), &mut found);
                found
            }
            (Accessor::Filter(test), _) => {
                let passes =
                    self.test(test, Place { current: value, last: place.last })? == Some(true);
                passes.then_some(Cow::Borrowed(value)).into_iter().collect()
            }
            (Accessor::Method("size"), _) => vec![values::from_number(1)],
            (Accessor::Method("type"), _) => vec![values::type_name(value)],
            (Accessor::Method("keyvalue"), _) => {
                self.objects += 1;
                values::key_values(value, self.objects - 1)?
            }
            (Accessor::Method(method), _) => vec![values::numeric_method(method, value)?],
        })
    }

    fn elements<'v>(
        &mut self,
        elements: &'v [Json],
        ranges: &[(Term, Option<Term>)],
        place: Place,
        insists: bool,
    ) -> Result<Vec<Item<'v>>> {
        let place = Place { last: elements.len() as i64 - 1, ..place };
        let mut found = Vec::new();
        for (first, last) in ranges {
            let first = values::subscript(&self.term(first, place)?)?;
            let last = match last {
                Some(last) => values::subscript(&self.term(last, place)?)?,
                None => first,
            };
            if insists && (first < 0 || first > last || last > place.last) {
                bail!(InvalidJsonSubscript, "jsonpath array subscript is out of bounds");
            }
            let places = first.max(0)..=last.min(place.last);
            found.extend(places.map(|at| Cow::Borrowed(&elements[at as usize])));
        }
        Ok(found)
    }

    /// `None` is unknown, which is also what an error in an operand gives.
    fn test(&mut self, predicate: &Predicate, place: Place) -> Result<Option<bool>> {
        match self.try_test(predicate, place) {
            Err(error) if is_suppressible(&error) => Ok(None),
            outcome => outcome,
        }
    }

    fn try_test(&mut self, predicate: &Predicate, place: Place) -> Result<Option<bool>> {
        Ok(match predicate {
            Predicate::Logic(decider, left, right) => match self.test(left, place)? {
                Some(left) if left == *decider => Some(left),
                left => self.test(right, place)?.filter(|right| right == decider || left.is_some()),
            },
            Predicate::Not(operand) => self.test(operand, place)?.map(|truth| !truth),
            Predicate::IsUnknown(operand) => Some(self.test(operand, place)?.is_none()),
            Predicate::Exists(term) => Some(!self.term(term, place)?.is_empty()),
            Predicate::Compare(symbol, left, right) => {
                let (left, right) = (self.operand(left, place)?, self.operand(right, place)?);
                let pairs =
                    left.iter().flat_map(|left| right.iter().map(move |right| (left, right)));
                self.any(pairs.map(|(left, right)| values::compare(symbol, left, right)))
            }
            Predicate::StartsWith(text, prefix) => {
                let (texts, prefix) = (self.operand(text, place)?, self.term(prefix, place)?);
                self.any(texts.iter().map(|text| match (&**text, prefix.first().map(|it| &**it)) {
                    (Json::String(text), Some(Json::String(prefix))) => {
                        Some(text.starts_with(prefix))
                    }
                    _ => None,
                }))
            }
            Predicate::Matches { text, pattern, flags } => {
                let texts = self.operand(text, place)?;
                let regex = self.regexes.get(pattern, flags)?;
                let matches = texts.iter().map(|text| match &**text {
                    Json::String(text) => regex.is_match(text).map(Some),
                    _ => Ok(None),
                });
                let matches = matches.collect::<Result<Vec<_>>>()?;
                self.any(matches.into_iter())
            }
        })
    }

    /// In a lax path one match outweighs an unknown; in a strict one it does not.
    fn any(&self, outcomes: impl Iterator<Item = Option<bool>>) -> Option<bool> {
        let (mut found, mut unknown) = (false, false);
        for outcome in outcomes {
            found |= outcome == Some(true);
            unknown |= outcome.is_none();
        }
        (!unknown || (found && !self.strict)).then_some(found)
    }
}
