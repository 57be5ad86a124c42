//! The built-in functions and operators, as `pg_proc` and `pg_operator` list them.
//!
//! They are numbered in the order of their names, so their OIDs hold for one release.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use threescore_functions::{Kind, Listing, Volatility, list_functions};
use threescore_storage::Oid;
use threescore_types::SqlType;

use super::TypeEntry;
use super::types::{ANY_ARRAY, CSTRING, INTERNAL, RECORD, parameter_type};
use crate::system::Scope;

const FIRST_OID: Oid = 6500;

pub struct Routine {
    pub id: Oid,
    pub name: String,
    pub kind: Kind,
    /// Names, which may be empty, and types.
    pub parameters: Vec<(String, Oid)>,
    pub results: Vec<(String, Oid)>,
    pub optional: usize,
    pub variadic: bool,
    pub volatility: Volatility,
    pub strict: bool,
}

static ROUTINES: LazyLock<Vec<Routine>> = LazyLock::new(|| {
    let mut routines: Vec<_> = list_functions().iter().map(Routine::listed).collect();
    routines.extend(conversions());
    routines.sort_by(|left, right| left.name.cmp(&right.name));
    (FIRST_OID..).zip(routines).map(|(id, routine)| Routine { id, ..routine }).collect()
});

/// What turns each type to and from text and binary. Drivers find a type's kind by these names.
fn conversions() -> Vec<Routine> {
    let mut seen = BTreeSet::new();
    let mut routines = Vec::new();
    for entry in TypeEntry::built_in() {
        let Some(prefix) = entry.routine_prefix.as_ref().filter(|it| seen.insert(*it)) else {
            continue;
        };
        let ty = if prefix == "array_" { ANY_ARRAY } else { entry.id };
        let bytes = SqlType::Bytea.oid();
        let ways = [
            ("in", CSTRING, ty),
            ("out", ty, CSTRING),
            ("recv", INTERNAL, ty),
            ("send", ty, bytes),
        ];
        routines.extend(ways.map(|(suffix, from, to)| Routine {
            id: 0,
            name: format!("{prefix}{suffix}"),
            kind: Kind::Scalar,
            parameters: vec![(String::new(), from)],
            results: vec![(String::new(), to)],
            optional: 0,
            variadic: false,
            volatility: Volatility::Stable,
            strict: true,
        }));
    }
    routines
}

impl Routine {
    fn listed(listing: &Listing) -> Self {
        let names = listing.parameter_names.iter().cloned();
        Self {
            id: 0,
            name: listing.name.to_owned(),
            kind: listing.kind,
            parameters: names.zip(listing.parameters.iter().map(parameter_type)).collect(),
            results: (listing.results.iter())
                .map(|(name, ty)| (name.clone(), parameter_type(ty)))
                .collect(),
            optional: listing.parameters.len() - listing.required,
            variadic: listing.variadic,
            volatility: listing.volatility,
            strict: listing.strict,
        }
    }

    pub fn functions() -> impl Iterator<Item = &'static Self> {
        ROUTINES.iter().filter(|routine| !routine.is_operator())
    }

    pub fn operators() -> impl Iterator<Item = &'static Self> {
        ROUTINES.iter().filter(|routine| routine.is_operator())
    }

    pub fn find(id: Oid) -> Option<&'static Self> {
        ROUTINES.get(id.checked_sub(FIRST_OID)? as usize)
    }

    pub fn named(name: &str) -> &'static [Self] {
        let start = ROUTINES.partition_point(|routine| routine.name.as_str() < name);
        let count = ROUTINES[start..].partition_point(|routine| routine.name == name);
        &ROUTINES[start..start + count]
    }

    pub fn is_operator(&self) -> bool {
        !self.name.starts_with(|first: char| first.is_alphabetic() || first == '_')
    }

    pub fn parameter_types(&self) -> Vec<Oid> {
        self.parameters.iter().map(|(_, ty)| *ty).collect()
    }

    pub fn result_type(&self) -> Oid {
        match &self.results[..] {
            [(_, only)] => *only,
            _ => RECORD,
        }
    }

    /// The parameters and then the named results, each with its letter of `proargmodes`.
    pub fn arguments(&self) -> impl Iterator<Item = (char, &str, Oid)> {
        let inputs = self.parameters.iter().enumerate().map(|(index, (name, ty))| {
            let repeats = self.variadic && index + 1 == self.parameters.len();
            (if repeats { 'v' } else { 'i' }, name.as_str(), *ty)
        });
        let outputs = self.results.iter().filter(|(name, _)| !name.is_empty());
        inputs.chain(outputs.map(|(name, ty)| ('o', name.as_str(), *ty)))
    }

    /// As `pg_get_function_arguments` writes them.
    pub fn argument_list(&self, scope: &Scope) -> String {
        let arguments = self.arguments().map(|(mode, name, ty)| {
            let mode = match mode {
                'v' => "VARIADIC ",
                'o' => "OUT ",
                _ => "",
            };
            let space = if name.is_empty() { "" } else { " " };
            format!("{mode}{name}{space}{}", scope.type_name(ty, None).unwrap_or_default())
        });
        arguments.collect::<Vec<_>>().join(", ")
    }

    pub fn result(&self, scope: &Scope) -> String {
        let set = if self.kind == Kind::Set { "SETOF " } else { "" };
        format!("{set}{}", scope.type_name(self.result_type(), None).unwrap_or_default())
    }
}
