//! The names that PostgreSQL gives to what a statement leaves unnamed, such as `orders_id_key`.

use threescore_storage::{Catalog, KeyKind, Oid, Table};
use threescore_syntax::IDENTIFIER_BYTES_MAX;
use threescore_types::quote_identifier;

use super::lookup::TEMPORARY_SCHEMA;

/// `table_columns_label`, numbered until it is not `taken`.
pub(super) fn generate(
    table: &str,
    columns: &[&str],
    label: &str,
    taken: impl Fn(&str) -> bool,
) -> String {
    let columns = columns.join("_");
    let mut name = shortened(table, &columns, label);
    let mut number = 0;
    while taken(&name) {
        number += 1;
        name = shortened(table, &columns, &format!("{label}{number}"));
    }
    name
}

/// Joins the parts, cutting the longer of the first two until all fit.
fn shortened(table: &str, columns: &str, label: &str) -> String {
    let room = IDENTIFIER_BYTES_MAX - label.len() - 1 - usize::from(!columns.is_empty());
    let columns_room = (room / 2).max(room.saturating_sub(table.len())).min(columns.len());
    let table = &table[..table.floor_char_boundary(room - columns_room)];
    match &columns[..columns.floor_char_boundary(columns_room)] {
        "" => format!("{table}_{label}"),
        columns => format!("{table}_{columns}_{label}"),
    }
}

pub(super) fn has_constraint(table: &Table, name: &str) -> bool {
    table.checks.iter().any(|check| check.name == name)
        || table.keys.iter().any(|key| key.name == name && key.kind != KeyKind::UniqueIndex)
        || table.foreign_keys.iter().any(|key| key.name == name)
}

/// Whether a new index of this table, which may not be stored yet, would clash by this name.
pub(super) fn is_relation(catalog: &Catalog, table: &Table, name: &str) -> bool {
    catalog.relation_named(table.schema, name).is_some()
        || table.name == name
        || table.keys.iter().any(|key| key.name == name)
        || table.indexes.iter().any(|index| index.name == name)
}

/// `schema.name` as SQL, which finds the relation under any search path.
pub(super) fn qualified(catalog: &Catalog, schema: Oid, name: &str) -> String {
    let schema = catalog.schema(schema).filter(|schema| !schema.temporary);
    let schema = schema.map_or(TEMPORARY_SCHEMA, |schema| &schema.name);
    format!("{}.{}", quote_identifier(schema), quote_identifier(name))
}
