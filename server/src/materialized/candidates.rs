//! The materialized views that would speed a query up.
//!
//! Each aggregate over stored tables suggests one. A filter on a column with few values becomes a
//! key, so that the view also serves the same query with other constants. A suggestion is given
//! only after its text has been bound and found to serve the aggregate that it came from.

use std::collections::HashMap;

use threescore_binder::{Parameters, bind_query};
use threescore_plan::{ColumnId, ColumnSet, Columns, Expr, Query, ScanColumn};
use threescore_storage::{Oid, Reader};
use threescore_syntax::{IDENTIFIER_BYTES_MAX, parse_query};
use threescore_types::quote_identifier;

use super::block::Block;
use super::definition::Definition;
use super::matching::Match;
use super::sql_text::SqlWriter;
use crate::context::StatementContext;
use crate::plans::each_node;

/// A filter becomes a key only while the view keeps this many times fewer rows than its tables.
const LIFTED_SAVING_MIN: f64 = 20.0;
/// With fewer groups, hashing would leave most distributions empty.
const HASHED_GROUPS_MIN: f64 = 10_000.0;

pub struct Candidate<'a> {
    /// The largest of the tables that it reads.
    pub table: Oid,
    pub table_rows: f64,
    /// At most so many.
    pub groups: f64,
    block: Block<'a>,
    columns: &'a Columns,
    names: HashMap<ColumnId, String>,
    from: Vec<String>,
    keys: Vec<Expr>,
    predicates: Vec<Expr>,
}

/// Of the aggregates over tables of which one has at least so many rows.
pub fn candidates<'a>(
    query: &'a Query,
    context: &StatementContext,
    reader: &Reader,
    table_rows_min: u64,
) -> Vec<Candidate<'a>> {
    let mut found = Vec::new();
    each_node(&query.plan, &mut |plan| {
        let block = Block::of(plan, context.functions()).filter(|block| {
            block.scans().count() == block.relations.len()
                && block.scans().any(|(_, scan)| reader.rows(&scan.table) >= table_rows_min)
        });
        found.extend(block.and_then(|block| Candidate::new(block, &query.columns, reader)));
    });
    found
}

impl<'a> Candidate<'a> {
    fn new(block: Block<'a>, columns: &'a Columns, reader: &Reader) -> Option<Self> {
        let (mut names, mut distinct, mut from) = (HashMap::new(), HashMap::new(), Vec::new());
        let (mut table, mut table_rows) = (0, -1.0);
        for (_, scan) in block.scans() {
            let (name, statistics) =
                (quote_identifier(&scan.table.name), reader.statistics(&scan.table));
            let schema = reader.catalog().schema(scan.table.schema)?;
            from.push(format!("{}.{name}", quote_identifier(&schema.name)));
            if statistics.rows as f64 > table_rows {
                (table, table_rows) = (scan.table.id, statistics.rows as f64);
            }
            let prefix = if block.relations.len() > 1 { format!("{name}.") } else { String::new() };
            for (id, source) in &scan.columns {
                let ScanColumn::Stored(index) = source else { continue };
                let column = quote_identifier(&scan.table.columns[*index].name);
                names.insert(*id, format!("{prefix}{column}"));
                distinct.insert(*id, statistics.columns[*index].distinct.max(1) as f64);
            }
        }
        let mut keys: Vec<Expr> = block.groups.iter().map(|(_, key)| key.clone()).collect();
        let read: ColumnSet = keys.iter().flat_map(Expr::columns).collect();
        let mut groups: f64 = read.iter().map(|id| distinct.get(id)).product::<Option<f64>>()?;
        let mut predicates = Vec::new();
        for predicate in &block.predicates {
            let read = predicate.columns();
            let only = read.first().filter(|_| read.len() == 1);
            match only.and_then(|id| Some((Expr::Column(*id), distinct.get(id)?))) {
                Some((column, _)) if keys.contains(&column) => {}
                Some((column, values)) if groups * values * LIFTED_SAVING_MIN <= table_rows => {
                    groups *= values;
                    keys.push(column);
                }
                _ => predicates.push(predicate.clone()),
            }
        }
        let groups = groups.min(table_rows);
        Some(Self { table, table_rows, groups, block, columns, names, from, keys, predicates })
    }

    /// The same for all queries that would have this view. `None` if it cannot be written.
    pub fn outline(&self, context: &StatementContext) -> Option<String> {
        Some(self.select(context, true)?.0)
    }

    /// The query, and the name of its first key.
    fn select(&self, context: &StatementContext, terse: bool) -> Option<(String, Option<String>)> {
        let style = &context.functions().style;
        let writer = SqlWriter { names: &self.names, columns: self.columns, style, terse };
        let write =
            |exprs: &[Expr]| exprs.iter().map(|it| writer.expr(it)).collect::<Option<Vec<_>>>();
        let (keys, predicates) = (write(&self.keys)?, write(&self.predicates)?);
        let (mut labels, mut items) = (Vec::new(), Vec::new());
        let mut select = |text: &str, word: &str| {
            let mut label = quote_identifier(word);
            if labels.contains(&label) || !text.ends_with(&label) {
                label = quote_identifier(&format!("{word}_{}", labels.len() + 1));
            }
            items.push(if text == label { label.clone() } else { format!("{text} AS {label}") });
            labels.push(label);
        };
        for (text, key) in keys.iter().zip(&self.keys) {
            select(text, key.columns().first().map_or("key", |id| self.columns.name(*id)));
        }
        for (_, call) in self.block.aggregates.iter().filter(|it| it.1.function.name != "any_value")
        {
            select(&writer.aggregate(call)?, &call.function.name);
        }
        let mut text = format!("SELECT {} FROM {}", items.join(", "), self.from.join(", "));
        for (clause, listed, separator) in
            [("WHERE", predicates, " AND "), ("GROUP BY", keys, ", ")]
        {
            if !listed.is_empty() {
                text += &format!(" {clause} {}", listed.join(separator));
            }
        }
        Some((text, labels.into_iter().next().filter(|_| !self.keys.is_empty())))
    }

    /// The statement that creates the view, if that would be accepted and would serve the query.
    pub fn statement(&self, context: &StatementContext) -> Option<String> {
        let mut texts = [true, false].into_iter().filter_map(|terse| self.select(context, terse));
        let (select, first_key) = texts.find(|(text, _)| self.is_served_by(text, context))?;
        let distribution = match first_key.filter(|_| self.groups >= HASHED_GROUPS_MIN) {
            Some(key) => format!("HASH({key})"),
            None => "ROUND_ROBIN".to_owned(),
        };
        let catalog = context.transaction.catalog();
        let table = catalog.table(self.table)?;
        // The name follows from the query, so that two suggestions do not share one.
        let digest =
            select.bytes().fold(0_u32, |sum, byte| sum.wrapping_mul(31).wrapping_add(byte.into()));
        let suffix = format!("_summary_{digest:08x}");
        let stem =
            &table.name[..table.name.floor_char_boundary(IDENTIFIER_BYTES_MAX - suffix.len())];
        let (schema, name) = (&catalog.schema(table.schema)?.name, format!("{stem}{suffix}"));
        let name = format!("{}.{}", quote_identifier(schema), quote_identifier(&name));
        Some(format!(
            "CREATE MATERIALIZED VIEW {name} WITH (DISTRIBUTION = {distribution}) AS {select}"
        ))
    }

    fn is_served_by(&self, select: &str, context: &StatementContext) -> bool {
        let definition = parse_query(select).and_then(|(query, source)| {
            let bound =
                bind_query(&query, &source, &context.environment(), &mut Parameters::none())?;
            Definition::of(bound.query, &context.transaction.catalog(), context.functions())
        });
        definition.is_ok_and(|view| {
            Match::new(&self.block, &view).is_some_and(|it| it.serves(self.columns))
        })
    }
}
