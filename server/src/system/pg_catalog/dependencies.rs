//! What depends on what, which orders a dump and tells dbt what each view reads; and comments.

use std::cell::RefCell;
use std::collections::BTreeSet;

use threescore_storage::{ColumnNumber, Oid, Sequence, Table, View};
use threescore_syntax::rewrite_sequences;
use threescore_types::{Reg, Result};

use super::columns::{default_id, defaults};
use crate::system::model::catalogs::{
    PG_ATTRDEF, PG_AUTHID, PG_CLASS, PG_CONSTRAINT, PG_DATABASE, PG_NAMESPACE, PG_REWRITE, PG_TYPE,
};
use crate::system::model::{ClassKind, Constraint, IndexOf};
use crate::system::{Scope, Views, view};

/// A catalog, an object in it, and a column of that or 0.
pub type Address = (Oid, Oid, ColumnNumber);
/// What depends, on what, and how.
type Dependencies = BTreeSet<(Address, Address, char)>;

/// The letters of `deptype`: whether it blocks a drop, is dropped too, or is part of the other.
const NORMAL: char = 'n';
const AUTOMATIC: char = 'a';
const INTERNAL: char = 'i';

pub fn register(views: &mut Views) {
    views.add_cached(view! { pg_catalog.pg_depend = 2608, |scope|
        for (object, needed, kind) in dependencies(scope)? => {
            classid: oid = object.0,
            objid: oid = object.1,
            objsubid: int4 = object.2,
            refclassid: oid = needed.0,
            refobjid: oid = needed.1,
            refobjsubid: int4 = needed.2,
            deptype: char = kind,
        }
    });
    views.add(
        view! { pg_catalog.pg_shdepend = 1214, |scope| for (catalog, id, owner) in owned(scope) => {
            dbid: oid = scope.session.database_id,
            classid: oid = catalog,
            objid: oid = id,
            objsubid: int4 = 0,
            refclassid: oid = PG_AUTHID,
            refobjid: oid = owner,
            deptype: char = 'o',
        }},
    );
    views.add_cached(view! { pg_catalog.pg_description = 2609, |scope|
        for ((catalog, id, column), text) in descriptions(scope) => {
            objoid: oid = id,
            classoid: oid = catalog,
            objsubid: int4 = column,
            description: text = text,
        }
    });
    views.add(view! { pg_catalog.pg_shdescription = 2396, |scope|
        for database in scope.databases().into_iter().filter(|it| it.comment.is_some()) => {
            objoid: oid = database.id,
            classoid: oid = PG_DATABASE,
            description: text = database.comment,
        }
    });
}

pub fn descriptions<'a>(scope: &'a Scope) -> impl Iterator<Item = (Address, &'a str)> {
    let schemas = scope.schemas().map(|it| ((PG_NAMESPACE, it.id, 0), it.comment.as_deref()));
    let classes = scope.stored_classes().flat_map(|class| {
        let columns = match class.kind {
            ClassKind::Table(table) => &table.columns[..],
            ClassKind::View(view) => &view.columns,
            _ => &[],
        };
        let columns =
            columns.iter().map(move |it| (column(class.id, it.id), it.comment.as_deref()));
        columns.chain([(relation(class.id), class.comment)])
    });
    let constraints = scope.constraints().map(|it| ((PG_CONSTRAINT, it.id, 0), it.comment));
    (schemas.chain(classes).chain(constraints)).filter_map(|(address, text)| Some((address, text?)))
}

fn owned<'a>(scope: &'a Scope) -> impl Iterator<Item = (Oid, Oid, Oid)> + 'a {
    let classes = scope.stored_classes().filter(|class| class.letter() != 'i');
    (scope.schemas().map(|schema| (PG_NAMESPACE, schema.id, schema.owner)))
        .chain(classes.map(|class| (PG_CLASS, class.id, class.owner)))
}

fn relation(id: Oid) -> Address {
    column(id, 0)
}

fn column(relation: Oid, number: ColumnNumber) -> Address {
    (PG_CLASS, relation, number)
}

/// On those columns, or without any on the whole relation.
fn depend(found: &mut Dependencies, object: Address, on: (Oid, &[ColumnNumber]), kind: char) {
    let columns = if on.1.is_empty() { &[0] } else { on.1 };
    found.extend(columns.iter().map(|number| (object, column(on.0, *number), kind)));
}

fn dependencies(scope: &Scope) -> Result<Dependencies> {
    let mut found = Dependencies::new();
    for class in scope.stored_classes() {
        if class.letter() != 'i' {
            found.insert((relation(class.id), (PG_NAMESPACE, class.schema, 0), NORMAL));
        }
        found.extend(class.row_type().map(|id| ((PG_TYPE, id, 0), relation(class.id), INTERNAL)));
        match class.kind {
            ClassKind::Table(table) => of_constraints(&mut found, scope, table),
            ClassKind::View(view) => of_view(&mut found, view),
            ClassKind::Sequence(sequence) => of_sequence(&mut found, scope, sequence),
            ClassKind::Index(index) => of_index(&mut found, index),
            ClassKind::System(_) => {}
        }
    }
    for (table, owner) in defaults(scope) {
        let default = (PG_ATTRDEF, default_id(table.id, owner.id), 0);
        let kind = if owner.generated.is_some() { INTERNAL } else { AUTOMATIC };
        found.insert((default, column(table.id, owner.id), kind));
        let sequences =
            owner.default.as_deref().map(|text| sequences_in(scope, text)).transpose()?;
        found.extend(sequences.into_iter().flatten().map(|id| (default, relation(id), NORMAL)));
    }
    Ok(found)
}

fn of_constraints(found: &mut Dependencies, scope: &Scope, table: &Table) {
    for constraint in Constraint::all(table) {
        let address = (PG_CONSTRAINT, constraint.id, 0);
        depend(found, address, (table.id, constraint.columns), AUTOMATIC);
        if let Some(key) = constraint.foreign_key() {
            depend(found, address, (key.referenced_table, &key.referenced_columns), NORMAL);
            found.extend(
                constraint.key(scope).map(|(_, key)| (address, relation(key.index), NORMAL)),
            );
        }
    }
}

fn of_view(found: &mut Dependencies, view: &View) {
    let rule = (PG_REWRITE, view.id, 0);
    found.insert((rule, relation(view.id), INTERNAL));
    for binding in &view.bindings {
        depend(found, rule, (binding.relation, &binding.used), NORMAL);
    }
}

fn of_sequence(found: &mut Dependencies, scope: &Scope, sequence: &Sequence) {
    let Some((table, number)) = sequence.owned_by else { return };
    let owner = scope.catalog.table(table).and_then(|table| table.column(number));
    let kind = if owner.is_some_and(|it| it.identity.is_some()) { INTERNAL } else { AUTOMATIC };
    found.insert((relation(sequence.id), column(table, number), kind));
}

fn of_index(found: &mut Dependencies, index: IndexOf) {
    let address = relation(index.id);
    let key = index.key().map(|key| key.id);
    match Constraint::all(index.table).find(|constraint| Some(constraint.id) == key) {
        Some(constraint) => found.extend([(address, (PG_CONSTRAINT, constraint.id, 0), INTERNAL)]),
        None => {
            let columns: Vec<_> = index.columns().iter().map(|part| part.column).collect();
            depend(found, address, (index.table.shown_id(), &columns), AUTOMATIC);
        }
    }
}

fn sequences_in(scope: &Scope, expression: &str) -> Result<Vec<Oid>> {
    let sequences = RefCell::new(Vec::new());
    rewrite_sequences(expression, |name| {
        sequences.borrow_mut().extend(scope.object_id(Reg::Class, name));
        None
    })?;
    Ok(sequences.into_inner())
}
