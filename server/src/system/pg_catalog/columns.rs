//! Columns and their defaults.

use std::sync::Arc;

use threescore_storage::{Column, ColumnNumber, Identity, Oid, Table};
use threescore_types::{Result, SqlType};

use crate::system::access::Target;
use crate::system::model::types::collation_of;
use crate::system::model::{Class, TypeEntry, acl};
use crate::system::sql_text::default_expression;
use crate::system::{Scope, Views, view};

/// One more than the columns that a table can have.
const DEFAULTS_PER_TABLE: Oid = 1601;

pub fn register(views: &mut Views) {
    views.add_cached(view! { pg_catalog.pg_attribute = 1249, |scope|
        for Attribute { relation, column, ty } in attributes(scope)? => {
            attrelid: oid = relation,
            attname: name = column.name,
            atttypid: oid = ty.map_or(0, |ty| ty.id),
            attstattarget: int4 = if ty.is_some() { -1 } else { 0 },
            attlen: int2 = ty.map_or(-1, |ty| ty.length),
            attnum: int2 = column.id,
            attndims: int4 = matches!(column.ty, SqlType::Array(_)),
            attcacheoff: int4 = -1,
            atttypmod: int4 = column.ty.typmod(),
            attbyval: bool = ty.is_some_and(TypeEntry::by_value),
            attalign: char = ty.map_or('i', |ty| ty.alignment),
            attstorage: char = ty.map_or('p', |ty| ty.storage),
            attcompression: char = "",
            attnotnull: bool = column.not_null,
            atthasdef: bool = has_default(&column),
            atthasmissing: bool = false,
            attidentity: char = match column.identity {
                Some(Identity::ByDefault) => "d",
                Some(_) => "a",
                None => "",
            },
            attgenerated: char = if column.generated.is_some() { "s" } else { "" },
            attisdropped: bool = ty.is_none(),
            attislocal: bool = true,
            attinhcount: int4 = 0,
            attcollation: oid = collation_of(&column.ty),
            attacl: _text = scope.acl(Target::Column(relation, column.id), acl::COLUMN, None),
            attoptions: _text,
            attfdwoptions: _text,
            attmissingval: _text,
        }
    });
    views.add_cached(view! { pg_catalog.pg_attrdef = 2604, |scope|
        for (table, column) in defaults(scope) => {
            oid: oid = default_id(table.id, column.id),
            adrelid: oid = table.id,
            adnum: int2 = column.id,
            adbin: text = default_expression(scope, table, column),
        }
    });
}

struct Attribute {
    relation: Oid,
    column: Column,
    /// `None` for a dropped column, which keeps its number.
    ty: Option<&'static TypeEntry>,
}

fn attributes(scope: &Scope) -> Result<Vec<Attribute>> {
    let mut attributes = Vec::new();
    for class in scope.classes() {
        attributes.extend(attributes_of(scope, class)?);
    }
    Ok(attributes)
}

fn attributes_of(scope: &Scope, class: Class) -> Result<Vec<Attribute>> {
    let columns = class.columns(scope)?;
    let mut columns = columns.iter().peekable();
    let attribute = |number| match columns.next_if(|column| column.id == number) {
        Some(column) => {
            let ty = TypeEntry::find(column.ty.oid());
            Attribute { relation: class.id, column: column.clone(), ty }
        }
        None => {
            let name = format!("........pg.dropped.{number}........");
            let column = Column::new(number, name, SqlType::Unknown);
            Attribute { relation: class.id, column, ty: None }
        }
    };
    Ok((1..=class.last_column(scope)?).map(attribute).collect())
}

fn has_default(column: &Column) -> bool {
    column.default.is_some() || column.generated.is_some()
}

pub fn defaults<'a>(scope: &'a Scope) -> impl Iterator<Item = (&'a Arc<Table>, &'a Column)> {
    let columns = scope.tables().flat_map(|table| table.columns.iter().map(move |it| (table, it)));
    columns.filter(|(_, column)| has_default(column))
}

/// A default is not an object of ours, so its OID comes from its column's place.
pub fn default_id(table: Oid, column: ColumnNumber) -> Oid {
    table.wrapping_mul(DEFAULTS_PER_TABLE).wrapping_add(column as Oid)
}
