//! What goes with something that is dropped.
//!
//! Whatever can be dropped is a [`Part`]. From the parts that a statement names, a walk finds the
//! rest: those that go silently with their owner, such as a serial column's sequence, and those
//! that need CASCADE, such as a view.

use std::collections::HashSet;

use threescore_storage::{Catalog, ColumnNumber, Object, Oid, Relation};

use super::constraint::same_columns;
use super::generated::computed_from;
use super::sequence::{defaults_using, sequence_name};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Part {
    Object(Oid),
    /// The others belong to the table that they name first.
    Column(Oid, ColumnNumber),
    Default(Oid, ColumnNumber),
    /// A check, key, foreign key or index, by its own OID.
    Member(Oid, Oid),
}

impl Part {
    pub fn holder(self) -> Oid {
        let (Self::Object(id) | Self::Column(id, _) | Self::Default(id, _) | Self::Member(id, _)) =
            self;
        id
    }
}

#[derive(Default)]
pub struct Doomed {
    pub parts: Vec<Part>,
    /// Those that need CASCADE, each with what it depends on.
    pub cascades: Vec<(Part, Part)>,
}

pub fn walk(catalog: &Catalog, named: &[Part]) -> Doomed {
    let mut doomed = Doomed::default();
    let mut seen = HashSet::new();
    let named_set: HashSet<Part> = named.iter().copied().collect();
    let mut pending: Vec<(Part, Option<Part>)> =
        named.iter().rev().map(|part| (*part, None)).collect();
    while let Some((part, on)) = pending.pop() {
        if seen.insert(part) {
            doomed.parts.push(part);
            doomed.cascades.extend(on.filter(|_| !named_set.contains(&part)).map(|on| (part, on)));
            let found = dependents(catalog, part).into_iter().rev();
            pending.extend(found.map(|(dependent, silent)| (dependent, (!silent).then_some(part))));
        }
    }
    // What belongs to a table or column that goes anyway is no loss of its own.
    let stands_alone = |part: Part| match part {
        Part::Object(_) => true,
        Part::Default(table, column) if seen.contains(&Part::Column(table, column)) => false,
        member => !seen.contains(&Part::Object(member.holder())),
    };
    doomed.parts.retain(|part| stands_alone(*part));
    doomed.cascades.retain(|(part, _)| stands_alone(*part));
    doomed
}

/// What depends directly on a part, and whether it goes without CASCADE.
fn dependents(catalog: &Catalog, part: Part) -> Vec<(Part, bool)> {
    let id = part.holder();
    let mut found = Vec::new();
    match (part, catalog.object(id)) {
        (Part::Object(_), Some(Object::Schema(_))) => {
            let relations = catalog.relations_in(id).filter(|relation| match relation {
                Relation::Index { .. } => false,
                Relation::Sequence(sequence) => sequence.owned_by.is_none(),
                Relation::Table(_) | Relation::View(_) => true,
            });
            found.extend(relations.map(|relation| (Part::Object(relation.id()), false)));
            found.extend(catalog.routines_in(id).map(|routine| (Part::Object(routine.id), false)));
            found.sort_by_key(|(part, _)| part.holder());
        }
        (Part::Column(_, column), Some(Object::Table(table))) => {
            let users =
                table.column(column).into_iter().flat_map(|it| computed_from(table, &it.name));
            found.extend(users.map(|user| (Part::Column(id, user.id), false)));
        }
        (Part::Object(_), Some(Object::Sequence(sequence))) => {
            let users = defaults_using(catalog, &sequence_name(catalog, sequence));
            found.extend(
                users.iter().map(|(table, column)| (Part::Default(table.id, *column), false)),
            );
        }
        _ => {}
    }
    let covers = |columns: &[ColumnNumber]| match part {
        Part::Object(_) => true,
        Part::Column(_, column) => columns.contains(&column),
        Part::Default(..) | Part::Member(..) => false,
    };
    let itself = catalog.object(id).filter(|object| matches!(object, Object::Table(_)));
    for object in catalog.dependents(id).chain(itself) {
        match object {
            Object::View(view)
                if view.bindings.iter().any(|it| it.relation == id && covers(&it.used)) =>
            {
                found.push((Part::Object(view.id), false));
            }
            Object::Sequence(sequence)
                if sequence.owned_by.is_some_and(|(_, it)| covers(&[it])) =>
            {
                found.push((Part::Object(sequence.id), true));
            }
            Object::Table(table) if table.stores_view == Some(id) => {
                found.push((Part::Object(table.id), true));
            }
            Object::Table(table) => {
                let keys = table.foreign_keys.iter().filter(|key| {
                    let columns = &key.referenced_columns;
                    key.referenced_table == id
                        && (covers(columns) || is_only_key(catalog, part, columns))
                });
                found.extend(keys.map(|key| (Part::Member(table.id, key.id), false)));
            }
            _ => {}
        }
    }
    found
}

/// Whether a part is the one key that makes these columns of its table unique.
fn is_only_key(catalog: &Catalog, part: Part, columns: &[ColumnNumber]) -> bool {
    let (Part::Member(_, id), Some(table)) = (part, catalog.table(part.holder())) else {
        return false;
    };
    let keys = table.keys.iter().filter(|key| same_columns(&key.columns, columns));
    keys.map(|key| key.id).eq([id])
}
