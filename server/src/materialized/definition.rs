//! A view's query in the form in which it is kept current, and the plans that follow from it.
//!
//! The view's table has a column for each key, and then one for each part.

use std::sync::Arc;

use arrow::array::RecordBatch;
use moka::sync::Cache;
use threescore_binder::{Environment, SystemRelation, bind_view};
use threescore_functions::Context;
use threescore_plan::build::{extend, passing};
use threescore_plan::{
    ColumnId, ColumnSet, Columns, CompareOp, Expr, JoinKind, Node, Plan, Query, Scan, ScanColumn,
};
use threescore_storage::{Catalog, ColumnNumber, Database, Oid, Table, View};
use threescore_types::{Collation, Result, SqlError, SqlType, sql_error};

use super::block::{Block, Values};
use super::parts::{Merger, Part};
use crate::background::{Recall, sessionless_context};
use crate::plans::{self, Dependence, dependence};
use crate::server::Server;

/// As in Synapse.
const KEYS_MAX: usize = 32;
const DEFINITIONS_CACHED_MAX: u64 = 1024;

pub struct Definition {
    pub(super) columns: Columns,
    pub(super) scans: Vec<Scan>,
    pub(super) predicates: Vec<Expr>,
    pub(super) keys: Vec<Expr>,
    pub(super) parts: Vec<Part>,
    /// For each of the view's columns, the key that it shows, if it shows one.
    pub shown_keys: Vec<Option<usize>>,
}

fn refusal(what: &str) -> SqlError {
    SqlError::unsupported(format!("a materialized view that {what}")).hint(
        "Without DISTRIBUTION, a materialized view may have any query, and REFRESH updates it.",
    )
}

impl Definition {
    /// 0A000 for a query that cannot be kept current.
    pub fn of(query: Query, catalog: &Catalog, context: &Context) -> Result<Self> {
        require_deterministic(&query.plan)?;
        let mut values = Values::new(context);
        let grouped = below_projections(&query.plan, &mut values)?;
        let block = Block::of(grouped, context).ok_or_else(|| refusal("is so large"))?;
        let mut parts = vec![Part::row_count(&query.columns)?];
        for (_, call) in &block.aggregates {
            let own = Part::all_of(call, &query.columns)?;
            if own.is_empty() {
                let (name, manner) =
                    (&call.function.name, if call.distinct { "DISTINCT" } else { "..." });
                return Err(refusal(&format!("has the aggregate {name}({manner})")));
            }
            for part in own {
                if !parts.contains(&part) {
                    parts.push(part);
                }
            }
        }
        let shown = query.output.iter().map(|id| values.written_out(&Expr::Column(*id)));
        let shown_keys: Vec<_> = shown.map(|it| key_shown(&block, it?.as_column()?)).collect();
        if block.groups.len() > KEYS_MAX {
            return Err(refusal(&format!("groups by more than {KEYS_MAX} columns")));
        }
        let is_shown =
            |key: &Expr| shown_keys.iter().flatten().any(|at| block.groups[*at].1 == *key);
        if !block.groups.iter().all(|(_, key)| is_shown(key)) {
            return Err(refusal("does not select all that it groups by"));
        }
        let scans = stored_scans(&block, catalog)?;
        let Block { predicates, groups, .. } = block;
        let keys = groups.into_iter().map(|(_, key)| key).collect();
        Ok(Self { columns: query.columns, scans, predicates, keys, parts, shown_keys })
    }

    /// Binds a view's query as no session in particular, so that all writers agree on its meaning.
    pub fn of_view(
        view: &View,
        catalog: &Catalog,
        server: &Server,
        database: &str,
    ) -> Result<Self> {
        let context = sessionless_context(Recall::default());
        let query = bind_view(view, &Impartial { catalog, server, database, context: &context })?;
        Self::of(query, catalog, &context)
    }

    /// The name and type of each column of the view's table.
    pub fn stored_columns(&self, view: &View) -> Vec<(String, SqlType)> {
        let keys = self.keys.iter().enumerate().map(|(place, key)| {
            let shown = self.shown_keys.iter().position(|shown| *shown == Some(place));
            (shown.map_or("key", |at| &view.columns[at].name).to_owned(), key.ty(&self.columns))
        });
        let parts = self.parts.iter().map(|it| (it.call.function.name.clone(), it.ty().clone()));
        keys.chain(parts).collect()
    }

    /// The columns of a base table that the view reads.
    pub(super) fn columns_read(&self, table: Oid) -> Vec<(ColumnId, ColumnNumber)> {
        let calls =
            self.parts.iter().flat_map(|it| it.call.arguments.iter().chain(&it.call.filter));
        let exprs = self.predicates.iter().chain(&self.keys).chain(calls);
        let read: ColumnSet = exprs.flat_map(Expr::columns).collect();
        let scans = self.scans.iter().filter(|scan| scan.table.id == table);
        let columns = scans.flat_map(|scan| {
            scan.columns.iter().filter_map(|(id, source)| match source {
                ScanColumn::Stored(index) => Some((*id, scan.table.columns[*index].id)),
                ScanColumn::RowId => None,
            })
        });
        columns.filter(|(id, _)| read.contains(id)).collect()
    }

    /// Yields the rows of the view's table.
    pub fn all_rows(&self) -> Query {
        self.grouped(self.joined(None), self.columns.clone())
    }

    /// Yields what these rows of one base table, with its [`Self::columns_read`], add to the view.
    pub(super) fn rows_for(&self, table: Oid, batches: Vec<RecordBatch>) -> Query {
        let ids: Vec<_> = self.columns_read(table).into_iter().map(|(id, _)| id).collect();
        let changed = plans::batches("changed rows", &ids, batches);
        self.grouped(self.joined(Some((table, changed))), self.columns.clone())
    }

    /// Yields the rows of just the groups whose keys these batches begin with.
    pub(super) fn rows_of_groups(&self, groups: Vec<RecordBatch>) -> Query {
        let mut columns = self.columns.clone();
        let input = among_groups(self.joined(None), &self.keys, groups, &mut columns);
        self.grouped(input, columns)
    }

    fn joined(&self, mut replaced: Option<(Oid, Plan)>) -> Plan {
        let inputs = self.scans.iter().map(|scan| {
            let replacement = replaced.take_if(|(table, _)| *table == scan.table.id);
            replacement.map_or_else(|| Node::Scan(scan.clone()).into(), |(_, plan)| plan)
        });
        let inputs: Vec<Plan> = inputs.collect();
        plans::filter(cross_join(inputs), self.predicates.clone())
    }

    fn grouped(&self, input: Plan, mut columns: Columns) -> Query {
        let (input, keys) = with_keys(input, &self.keys, &mut columns);
        let mut merger = Merger::new(&mut columns);
        let parts: Vec<Expr> =
            self.parts.iter().map(|part| merger.add(part.call.clone())).collect();
        let plan = merger.over(input, passing(keys.iter().copied()), parts.first().cloned());
        let output = keys.into_iter().chain(parts.iter().filter_map(Expr::as_column)).collect();
        Query { plan, output, columns }
    }

    /// One row for each group of the view's table, whose rows `input` has in these columns.
    pub(super) fn folded(
        &self,
        input: Plan,
        stored: &[ColumnId],
        columns: &mut Columns,
    ) -> Result<(Plan, Vec<ColumnId>)> {
        let (keys, parts) = stored.split_at(self.keys.len());
        let mut merger = Merger::new(columns);
        let merged = self.parts.iter().zip(parts).map(|(part, id)| merger.merged(part, *id));
        let merged = merged.collect::<Result<Vec<_>>>()?;
        let plan = merger.over(input, passing(keys.iter().copied()), merged.first().cloned());
        let values = keys.iter().map(|id| Expr::Column(*id)).chain(merged).collect();
        Ok(plans::project(plan, values, columns))
    }

    /// Yields the view's table with one row for each group.
    pub(super) fn folded_rows(&self, table: &Arc<Table>) -> Result<Query> {
        let mut columns = Columns::default();
        let stored = plans::scan(table, &mut columns);
        let (plan, output) = self.folded(stored.plan, &stored.columns, &mut columns)?;
        Ok(Query { plan, output, columns })
    }
}

/// The input's columns, and a new one for each key.
fn with_keys(input: Plan, keys: &[Expr], columns: &mut Columns) -> (Plan, Vec<ColumnId>) {
    let ids: Vec<_> = keys.iter().map(|key| columns.add("key", key.ty(columns))).collect();
    (extend(input, ids.iter().copied().zip(keys.iter().cloned()).collect()), ids)
}

pub(super) fn cross_join(inputs: Vec<Plan>) -> Plan {
    let joined = inputs.into_iter().reduce(|a, b| plans::join(JoinKind::Inner, a, b, Vec::new()));
    joined.unwrap_or_else(|| Node::Values { columns: Vec::new(), rows: vec![Vec::new()] }.into())
}

/// The input's rows whose keys are among those that the batches begin with.
pub(super) fn among_groups(
    input: Plan,
    keys: &[Expr],
    groups: Vec<RecordBatch>,
    columns: &mut Columns,
) -> Plan {
    let wanted: Vec<_> = keys.iter().map(|key| columns.add("key", key.ty(columns))).collect();
    let conditions = same_keys(keys.iter().cloned(), &wanted);
    plans::join(JoinKind::Semi, input, plans::batches("groups", &wanted, groups), conditions)
}

pub(super) fn same_keys(left: impl Iterator<Item = Expr>, right: &[ColumnId]) -> Vec<Expr> {
    left.zip(right)
        .map(|(a, b)| Expr::compare(CompareOp::NotDistinct, a, Expr::Column(*b)))
        .collect()
}

fn require_deterministic(plan: &Plan) -> Result<()> {
    if plan.any_expr(&Expr::has_subquery) {
        return Err(refusal("has a subquery"));
    }
    let depends = |least| plan.any_expr(&|expr| expr.any(&|expr| dependence(expr) >= least));
    if depends(Dependence::Circumstances) {
        return Err(refusal("calls a function that is not deterministic"));
    }
    if depends(Dependence::Settings) {
        return Err(refusal("depends on the session's time zone or its digits of floats"));
    }
    Ok(())
}

/// The aggregate at the top of a query, having noted the columns computed from it.
fn below_projections<'a>(plan: &'a Plan, values: &mut Values) -> Result<&'a Plan> {
    match &*plan.node {
        Node::Aggregate { .. } => Ok(plan),
        Node::Sort { input, .. } => below_projections(input, values),
        Node::Project { input, columns } => {
            let grouped = below_projections(input, values)?;
            values.define(columns).map(|()| grouped).ok_or_else(|| refusal("is so large"))
        }
        Node::Filter { input, .. } => {
            below_projections(input, values).and(Err(refusal("has HAVING")))
        }
        Node::Limit { .. } => Err(refusal("has TOP or LIMIT")),
        Node::Window { .. } => Err(refusal("has a window function")),
        Node::UnionAll { .. } | Node::With { .. } => Err(refusal("has WITH or a set operation")),
        _ => Err(refusal("has neither an aggregate nor GROUP BY")),
    }
}

/// The key that a column above the aggregate is. Where values that differ can be equal, the column
/// is any one value of those that have the key.
fn key_shown(block: &Block, column: ColumnId) -> Option<usize> {
    let chosen =
        block.aggregates.iter().find(|(id, it)| *id == column && it.function.name == "any_value");
    block.groups.iter().position(|(id, key)| match (key, chosen) {
        (Expr::Call(_, operands), Some((_, call))) => {
            operands.iter().map(uncast).eq(call.arguments.iter().map(uncast))
        }
        _ => *id == column,
    })
}

/// An aggregate takes collated text as plain text.
fn uncast(expr: &Expr) -> &Expr {
    match expr {
        Expr::Call(function, operands) if function.name == "cast" => uncast(&operands[0]),
        other => other,
    }
}

fn stored_scans(block: &Block, catalog: &Catalog) -> Result<Vec<Scan>> {
    let scans: Vec<Scan> = block.scans().map(|(_, scan)| scan.clone()).collect();
    if scans.len() < block.relations.len() {
        return Err(refusal("reads anything but tables and their inner joins"));
    }
    for (place, Scan { table, .. }) in scans.iter().enumerate() {
        if scans[..place].iter().any(|earlier| earlier.table.id == table.id) {
            return Err(refusal("joins a table to itself"));
        }
        if catalog.is_guarded(table.id) {
            return Err(refusal("reads a table with a mask or a row filter"));
        }
        if table.stores_view.is_some() || catalog.schema(table.schema).is_none_or(|it| it.temporary)
        {
            return Err(refusal("reads a view or a temporary table"));
        }
    }
    Ok(scans)
}

struct Impartial<'a> {
    catalog: &'a Catalog,
    server: &'a Server,
    database: &'a str,
    context: &'a Arc<Context>,
}

impl Environment for Impartial<'_> {
    fn catalog(&self) -> &Catalog {
        self.catalog
    }

    fn database(&self) -> &str {
        self.database
    }

    fn search_path(&self) -> &[String] {
        &[]
    }

    fn temporary_schema(&self) -> Option<Oid> {
        None
    }

    fn context(&self) -> &Arc<Context> {
        self.context
    }

    fn default_collation(&self) -> Option<Collation> {
        self.server.collation_of(self.database)
    }

    fn system_relation(&self, _: &str, _: &str) -> Result<Option<SystemRelation>> {
        Ok(None)
    }
}

/// A view that is being kept current.
#[derive(Clone)]
pub(super) struct Maintained {
    pub definition: Arc<Definition>,
    pub table: Arc<Table>,
}

/// By database and view, each with the catalog that it was bound to.
pub struct Definitions(Cache<(Oid, Oid), (Catalog, Maintained)>);

impl Default for Definitions {
    fn default() -> Self {
        Self(Cache::new(DEFINITIONS_CACHED_MAX))
    }
}

impl Maintained {
    pub fn of(
        server: &Server,
        database: &Database,
        catalog: &Catalog,
        view: &View,
    ) -> Result<Self> {
        let (cache, key) = (&server.view_definitions.0, (database.id(), view.id));
        if let Some((_, known)) = cache.get(&key).filter(|(then, _)| then.same_version(catalog)) {
            return Ok(known);
        }
        let definition = Arc::new(Definition::of_view(view, catalog, server, &database.name())?);
        let types = definition.stored_columns(view).into_iter().map(|(_, ty)| ty);
        let fits = |table: &&Arc<Table>| types.eq(table.columns.iter().map(|it| it.ty.clone()));
        let Some(table) = catalog.stored_rows(view).filter(fits).cloned() else {
            let name = &view.name;
            return Err(sql_error!(
                ObjectNotInPrerequisiteState,
                "materialized view \"{name}\" no longer fits its query"
            )
            .hint("Use ALTER MATERIALIZED VIEW ... REBUILD."));
        };
        let maintained = Maintained { definition, table };
        cache.insert(key, (catalog.clone(), maintained.clone()));
        Ok(maintained)
    }
}
