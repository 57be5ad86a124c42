//! Applies a transaction's catalog changes to the latest catalog, unless that would break it.
//!
//! Each statement was checked against its snapshot, but others have committed since: one may have
//! taken a name, dropped the table under a new view, or put a table in a schema that is dropped.

use imbl::OrdMap;
use threescore_types::{Result, SqlError, bail, sql_error};

use super::concurrent_update;
use super::staging::ObjectChange;
use crate::catalog::{Catalog, Object, Oid, Relation};

pub(super) fn apply(catalog: &mut Catalog, changes: &OrdMap<Oid, ObjectChange>) -> Result<()> {
    // All old names go before any new one is taken, so that two objects can swap theirs.
    for (id, change) in changes {
        if catalog.object(*id) != change.before.as_ref() {
            return Err(concurrent_update());
        }
        catalog.remove(*id);
    }
    for object in changes.values().filter_map(|change| change.after.as_ref()) {
        require_free_names(catalog, object)?;
        catalog.put(object.clone());
    }
    for (id, change) in changes {
        if let Some(object) = &change.after {
            require_references(catalog, object)?;
        }
        if let Some(before) = &change.before {
            require_dependents(catalog, *id, before)?;
        }
    }
    Ok(())
}

pub(super) fn require_free_names(catalog: &Catalog, object: &Object) -> Result<()> {
    if let Object::External(external) = object
        && catalog
            .external_named(external.kind(), &external.name)
            .is_some_and(|it| it.id != external.id)
    {
        bail!(DuplicateObject, "{} \"{}\" already exists", external.kind(), external.name);
    }
    let Some(schema) = object.schema() else {
        let holder = catalog.schema_named(object.name());
        if matches!(object, Object::Schema(_)) && holder.is_some_and(|it| it.id != object.id()) {
            bail!(DuplicateSchema, "schema \"{}\" already exists", object.name());
        }
        return Ok(());
    };
    if let Object::Routine(routine) = object
        && let Some(holder) = catalog.routine_named(schema, &routine.name)
        && holder.id != routine.id
    {
        bail!(DuplicateFunction, "{} \"{}\" already exists", holder.kind.noun(), holder.name);
    }
    let names = object.relation_names();
    for (index, (id, name)) in names.iter().enumerate() {
        let holder = catalog.relation_named(schema, name).and_then(|relation| match relation {
            // The indexes of different tables may share a name.
            Relation::Index { table, id: other, .. }
                if object.has_plain_index(*id) && table.indexes.iter().any(|it| it.id == other) =>
            {
                None
            }
            Relation::Index { table, .. } => Some(table.id),
            other => Some(other.id()),
        });
        let repeated = names[..index].iter().any(|(_, earlier)| earlier == name);
        if repeated || holder.is_some_and(|holder| holder != object.id()) {
            bail!(DuplicateTable, "relation \"{name}\" already exists");
        }
    }
    Ok(())
}

fn require_references(catalog: &Catalog, object: &Object) -> Result<()> {
    let (kind, name) = (object.kind(), object.name());
    if object.schema().is_some_and(|schema| catalog.schema(schema).is_none()) {
        bail!(InvalidSchemaName, "the schema of {kind} \"{name}\" has been dropped");
    }
    if !object.references().iter().all(|(relation, columns)| exists(catalog, *relation, columns)) {
        bail!(UndefinedTable, "a relation or column that {kind} \"{name}\" needs has been dropped");
    }
    Ok(())
}

fn require_dependents(catalog: &Catalog, id: Oid, before: &Object) -> Result<()> {
    if catalog.object(id).is_none()
        && let Some(member) = catalog.relations_in(id).next()
    {
        return Err(still_needed(before, member.kind(), member.name()));
    }
    if catalog.object(id).is_none()
        && let Some(routine) = catalog.routines_in(id).next()
    {
        return Err(still_needed(before, routine.kind.noun(), &routine.name));
    }
    for dependent in catalog.dependents(id) {
        let mut references = dependent.references().into_iter();
        if references.any(|(relation, columns)| relation == id && !exists(catalog, id, columns)) {
            return Err(still_needed(before, dependent.kind(), dependent.name()));
        }
    }
    Ok(())
}

fn exists(catalog: &Catalog, relation: Oid, columns: &[i16]) -> bool {
    match catalog.relation(relation) {
        Some(Relation::Table(table)) => columns.iter().all(|id| table.column(*id).is_some()),
        other => other.is_some() || catalog.object(relation).is_some(),
    }
}

fn still_needed(object: &Object, dependent_kind: &str, dependent: &str) -> SqlError {
    let (kind, name) = (object.kind(), object.name());
    sql_error!(
        DependentObjectsStillExist,
        "cannot drop or alter {kind} {name} because other objects depend on it"
    )
    .detail(format!("{dependent_kind} {dependent} depends on {kind} {name}"))
}
