//! Indexes and constraints.

use threescore_storage::{IndexColumn, KeyKind, Oid};
use threescore_types::{Result, SqlType};

use crate::system::model::types::{collation_of, operator_class};
use crate::system::model::{BTREE, IndexOf};
use crate::system::sql_text::{expression, index_definition};
use crate::system::{Scope, SystemView, Views, view};

/// The bits of `pg_index.indoption`.
const DESCENDING: i16 = 1;
const NULLS_FIRST: i16 = 2;

pub fn register(views: &mut Views) {
    views.add_cached(pg_index());
    views.add_cached(pg_constraint());
    views.add_cached(
        view! { pg_catalog.pg_indexes = 12043, |scope| for index in indexes(scope) => {
            schemaname: name = scope.namespace_name(index.table.schema),
            tablename: name = index.table.name,
            indexname: name = index.name,
            tablespace: name,
            indexdef: text = index_definition(scope, index, false),
        }},
    );
    views.add(view! { pg_catalog.pg_am = 2601, |_| for method in [BTREE] => {
        oid: oid = method,
        amname: name = "btree",
        amhandler: regproc = 0,
        amtype: char = 'i',
    }});
}

pub fn indexes<'a>(scope: &'a Scope) -> impl Iterator<Item = IndexOf<'a>> {
    let snapshots = scope.views().filter_map(|view| scope.catalog.snapshot_rows(view.id));
    scope.tables().chain(snapshots).flat_map(|table| IndexOf::all(table))
}

fn pg_index() -> SystemView {
    view! { pg_catalog.pg_index = 2610, |scope| for index in indexes(scope) => {
        indexrelid: oid = index.id,
        indrelid: oid = index.table.shown_id(),
        indnatts: int2 = index.columns().len(),
        indnkeyatts: int2 = index.columns().len(),
        indisunique: bool = index.key().is_some(),
        indnullsnotdistinct: bool = index.key().is_some_and(|key| !key.nulls_distinct),
        indisprimary: bool = index.key().is_some_and(|key| key.kind == KeyKind::Primary),
        indisexclusion: bool = false,
        indimmediate: bool = true,
        indisclustered: bool = false,
        indisvalid: bool = true,
        indcheckxmin: bool = false,
        indisready: bool = true,
        indislive: bool = true,
        indisreplident: bool = false,
        indkey: int2vector = index.columns().iter().map(|part| part.column).collect::<Vec<_>>(),
        indcollation: oidvector = by_type(scope, index, collation_of)?,
        indclass: oidvector = by_type(scope, index, |ty| operator_class(ty.oid()))?,
        indoption: int2vector = index.columns().iter().map(order_bits).collect::<Vec<_>>(),
        indexprs: text = expressions(scope, index),
        indpred: text = index.predicate(),
    }}
}

fn by_type(scope: &Scope, index: IndexOf, fact: fn(&SqlType) -> Oid) -> Result<Vec<Oid>> {
    Ok(index.attributes(scope)?.iter().map(|column| fact(&column.ty)).collect())
}

fn order_bits(part: &IndexColumn) -> i16 {
    i16::from(part.descending) * DESCENDING + i16::from(part.nulls_first) * NULLS_FIRST
}

fn expressions(scope: &Scope, index: IndexOf) -> Option<String> {
    let columns = index.columns();
    let texts: Vec<_> = (columns.iter().filter_map(|part| part.expression.as_deref()))
        .map(|text| expression(scope, text, Some(index.table), false))
        .collect();
    (!texts.is_empty()).then(|| texts.join(", "))
}

fn pg_constraint() -> SystemView {
    view! { pg_catalog.pg_constraint = 2606, |scope|
        for (constraint, foreign) in scope.constraints().map(|it| (it, it.foreign_key())) => {
            oid: oid = constraint.id,
            conname: name = constraint.name,
            connamespace: oid = constraint.table.schema,
            contype: char = constraint.letter(),
            condeferrable: bool = foreign.is_some_and(|key| key.deferrable),
            condeferred: bool = foreign.is_some_and(|key| key.initially_deferred),
            convalidated: bool = constraint.check().is_none_or(|check| !check.not_valid),
            conrelid: oid = constraint.table.id,
            contypid: oid = 0,
            conindid: oid = constraint.key(scope).map_or(0, |(_, key)| key.index),
            conparentid: oid = 0,
            confrelid: oid = foreign.map_or(0, |key| key.referenced_table),
            confupdtype: char = foreign.map_or(' ', |key| key.on_update),
            confdeltype: char = foreign.map_or(' ', |key| key.on_delete),
            confmatchtype: char = foreign.map_or(' ', |key| if key.match_full { 'f' } else { 's' }),
            conislocal: bool = true,
            coninhcount: int4 = 0,
            connoinherit: bool = constraint.check().is_none(),
            conkey: _int2 = Some(constraint.columns).filter(|columns| !columns.is_empty()),
            confkey: _int2 = foreign.map(|key| &key.referenced_columns),
            conpfeqop: _oid, conppeqop: _oid, conffeqop: _oid, confdelsetcols: _int2, conexclop: _oid,
            conbin: text = constraint.check().map(|check| &check.expression),
        }
    }
}
