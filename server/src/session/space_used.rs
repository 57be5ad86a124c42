//! The DBCC commands that report rows and space.

use std::collections::BTreeMap;
use std::sync::Arc;

use threescore_binder::{NamedRelation, QualifiedName, resolve_relation};
use threescore_storage::{Distribution, Oid, Reader, Table};
use threescore_syntax::{Dbcc, parse_name};
use threescore_types::{Result, SqlType, Value, bail};

use crate::context::StatementContext;
use crate::routine::{Arguments, SystemProcedure};
use crate::system::sys::{Nodes, Space, space_by_distribution, space_by_partition};

/// What DBCC gives as the distribution of a replicated table.
const REPLICATED: i64 = -1;

/// All are of type bigint.
pub(super) fn column_names(dbcc: &Dbcc) -> &'static [&'static str] {
    const SPACE: [&str; 7] = [
        "rows",
        "reserved_space",
        "data_space",
        "index_space",
        "unused_space",
        "pdw_node_id",
        "distribution_id",
    ];
    match dbcc.command.as_str() {
        "pdw_showspaceused" if dbcc.arguments.is_empty() => &SPACE[1..6],
        "pdw_showspaceused" => &SPACE,
        _ => &[
            "partition_number",
            "used_page_count",
            "reserved_page_count",
            "row_count",
            "pdw_node_id",
            "distribution_id",
        ],
    }
}

pub(super) fn rows(context: &StatementContext, dbcc: &Dbcc) -> Result<Vec<Vec<i64>>> {
    let reader = context.transaction.reader();
    let nodes = Nodes::of(context.session())?;
    let node = |distribution: i64| i64::from(nodes.owner_of(distribution.max(0) as usize));
    match (dbcc.command.as_str(), dbcc.arguments.as_slice(), dbcc.options.as_slice()) {
        ("pdw_showspaceused", [], []) => {
            let mut totals = BTreeMap::<i64, Space>::new();
            totals.extend(nodes.ids().map(|id| (id.into(), Space::default())));
            for table in reader.catalog().tables() {
                for (space, id) in numbered(table, space_by_distribution(&reader, table)) {
                    *totals.entry(node(id)).or_default() += space;
                }
            }
            let row = |(node, total): (i64, Space)| {
                total.kilobytes().map(|it| it as i64).into_iter().chain([node]).collect()
            };
            Ok(totals.into_iter().map(row).collect())
        }
        ("pdw_showspaceused", [name], []) => {
            let table = table_named(context, name)?;
            let row = |(space, id): (Space, i64)| {
                let counts = [space.rows].into_iter().chain(space.kilobytes());
                counts.map(|it| it as i64).chain([node(id), id]).collect()
            };
            Ok(numbered(&table, space_by_distribution(&reader, &table)).map(row).collect())
        }
        ("pdw_showpartitionstats", [name], []) => {
            let table = table_named(context, name)?;
            let partitions = space_by_partition(&reader, &table).into_iter().zip(1..);
            let rows = partitions.flat_map(|(spaces, number)| {
                numbered(&table, spaces).map(move |(it, id)| {
                    vec![number, it.used() as i64, it.reserved as i64, it.rows as i64, node(id), id]
                })
            });
            Ok(rows.collect())
        }
        (command, ..) => {
            bail!(SyntaxError, "DBCC {} takes one table and no options", command.to_uppercase())
        }
    }
}

/// Each distribution's id. A replicated table has its master copy in the first.
fn numbered(
    table: &Table,
    spaces: impl IntoIterator<Item = Space>,
) -> impl Iterator<Item = (Space, i64)> {
    let ids =
        if table.distribution == Distribution::Replicate { REPLICATED..0 } else { 1..i64::MAX };
    spaces.into_iter().zip(ids)
}

fn table_space(reader: &Reader, table: &Table) -> Space {
    let mut total = Space::default();
    space_by_distribution(reader, table).into_iter().for_each(|space| total += space);
    total
}

fn table_named(context: &StatementContext, parts: &[String]) -> Result<Arc<Table>> {
    let environment = context.environment();
    let name = QualifiedName::from_parts(parts, &environment)?;
    match resolve_relation(&name, &environment)? {
        NamedRelation::Table(table) => {
            require_countable(context, table.id, &table.name)?;
            Ok(table)
        }
        NamedRelation::View(view) if view.materialized.is_some() => {
            require_countable(context, view.id, &view.name)?;
            let table = context.transaction.catalog().stored_rows(&view).cloned();
            table.ok_or_else(|| threescore_types::SqlError::internal("a view has lost its table"))
        }
        _ => bail!(WrongObjectType, "\"{name}\" is not a table"),
    }
}

pub const SPACE_PROCEDURES: &[SystemProcedure] = &[SystemProcedure {
    name: "sp_spaceused",
    parameters: &["objname"],
    required: 1,
    columns: &[
        ("name", SqlType::Text),
        ("rows", SqlType::Int8),
        ("reserved", SqlType::Text),
        ("data", SqlType::Text),
        ("index_size", SqlType::Text),
        ("unused", SqlType::Text),
    ],
    run: crate::routine::Action::Rows(space_used),
}];

fn space_used(context: &StatementContext, arguments: &Arguments) -> Result<Vec<Vec<Value>>> {
    let table = table_named(context, &parse_name(arguments.text(0)?)?)?;
    let space = table_space(&context.transaction.reader(), &table);
    let sizes = space.kilobytes().map(|size| Value::Text(format!("{size} KB")));
    let row = [Value::Text(table.name.clone()), Value::Int(space.rows as i64)];
    Ok(vec![row.into_iter().chain(sizes).collect()])
}

fn require_countable(context: &StatementContext, id: Oid, name: &str) -> Result<()> {
    let rights = context.rights();
    if rights.hides_rows_of(id) || !rights.has_any_on(id) {
        bail!(InsufficientPrivilege, "permission denied for table {name}");
    }
    Ok(())
}
