//! INSERT, UPDATE, DELETE and MERGE, each as a query that yields the rows to change.
//!
//! ```text
//! UPDATE t SET b = b + 1 WHERE a > 0      Project  a, b + 1, row id
//!                                           Filter  a > 0
//!                                             Scan t  a, b, row id
//! ```
//!
//! RETURNING and ON CONFLICT DO UPDATE read rows that exist only once the statement runs. Each is
//! a further query, a [`RowQuery`], which is given its rows then.

mod assignments;
mod conflict;
mod insert;
mod merge;
mod update;

use std::sync::Arc;

use arrow::array::RecordBatch;
use threescore_plan::{ColumnId, Expr, Node, Plan, Query};
use threescore_storage::{Catalog, Column, Key, Object, Oid, Table};
use threescore_syntax::{Dml, DmlAction, Source, ast};
use threescore_types::{Result, SqlError, bail, sql_error};

pub(crate) use self::assignments::is_default;
use crate::binder::{Binder, Clause};
use crate::from::TableScan;
use crate::masking::{Destination, mask_outputs};
use crate::query::one_row;
use crate::{Environment, Field, NamedRelation, Parameters, QualifiedName, resolve_relation};

/// Marks the place in a [`RowQuery`] where its rows go.
const GIVEN_ROWS: &str = "changed rows";

#[derive(Debug)]
pub struct BoundDml {
    pub table: Arc<Table>,
    pub query: Query,
    pub change: Change,
    /// Reads the table's columns, then whatever the query yields between those and the row id.
    pub returning: Option<(RowQuery, Vec<Field>)>,
}

/// What to do with the query's rows, which also says what they hold.
#[derive(Debug)]
pub enum Change<Q = RowQuery> {
    /// The table's columns at these places. The others take their defaults.
    Insert { columns: Vec<usize>, conflict: Option<Conflict<Q>> },
    /// The new row first, and the old row's id last. A join may yield a row more than once.
    Update,
    /// The row's id last, after the row itself if there is a RETURNING.
    Delete,
    /// A row, whether to write it, and the id of a row to delete or NULL.
    Merge,
}

#[derive(Debug)]
pub enum Conflict<Q = RowQuery> {
    /// Leaves out the rows that would break one of these keys.
    Skip(Vec<Key>),
    /// The query reads the stored row, the proposed row and a bigint. It yields the new row and
    /// that bigint, or nothing if the stored row is to stay as it is.
    Update(Key, Q),
}

/// A query over rows that are not known yet.
#[derive(Debug)]
pub struct RowQuery(Query);

impl RowQuery {
    pub fn over(&self, rows: Vec<RecordBatch>) -> Query {
        let (mut query, rows) = (self.0.clone(), Arc::from(rows));
        let mut pending = vec![&mut query.plan];
        while let Some(plan) = pending.pop() {
            if let Node::Batches { name, batches, .. } = &mut *plan.node
                && name == GIVEN_ROWS
            {
                *batches = Arc::clone(&rows);
            }
            pending.extend(plan.inputs_mut());
        }
        query
    }
}

/// A plan with the columns that it returns.
type Stage = (Plan, Vec<ColumnId>);

/// A statement's stages, before they are put under its WITH.
struct Stages {
    main: Stage,
    change: Change<Stage>,
    returning: Option<(Stage, Vec<Field>)>,
}

pub fn bind_dml(
    statement: &Dml,
    source: &Source,
    environment: &dyn Environment,
    parameters: &mut Parameters,
) -> Result<BoundDml> {
    let table = writable_table(&statement.table, source, environment)?;
    let mut binder = Binder::new(source, environment, parameters);
    let with = binder.enter_with(statement.with.as_ref())?;
    binder.push_level();
    let Stages { main, change, returning } = match &statement.action {
        DmlAction::Insert(insert) => binder.bind_insert(statement, &table, insert)?,
        DmlAction::Update { assignments, from, filter } => {
            binder.bind_update(statement, &table, Some(assignments), from, filter.as_ref())?
        }
        DmlAction::Delete { using, filter } => {
            binder.bind_update(statement, &table, None, using, filter.as_ref())?
        }
        DmlAction::Merge(merge) => binder.bind_merge(statement, &table, merge)?,
    };
    binder.pop_level();
    let definitions = binder.leave_with(with, one_row());
    binder.check_reads()?;
    // A stage that writes starts with the row. The rest is for later stages, which mask it.
    let row = |place: usize| match table.columns.get(place) {
        Some(column) => Destination::Column((table.id, column.id)),
        None => Destination::Internal,
    };
    let mut finish = |(plan, output): Stage, destination: &dyn Fn(usize) -> Destination| {
        let stage = (under(definitions.clone(), plan), output);
        let (columns, masked) = (&mut binder.columns, &mut binder.protection.masked);
        let (plan, output) = mask_outputs(stage, columns, masked, destination);
        Query { plan, output, columns: binder.columns.clone() }
    };
    let outside = |_| Destination::Outside;
    let query = finish(main, if matches!(change, Change::Insert { .. }) { &outside } else { &row });
    let change = match change {
        Change::Insert { columns, conflict } => Change::Insert {
            columns,
            conflict: conflict.map(|conflict| match conflict {
                Conflict::Skip(keys) => Conflict::Skip(keys),
                Conflict::Update(key, stage) => {
                    Conflict::Update(key, RowQuery(finish(stage, &row)))
                }
            }),
        },
        Change::Update => Change::Update,
        Change::Delete => Change::Delete,
        Change::Merge => Change::Merge,
    };
    let returning = returning.map(|(stage, fields)| (RowQuery(finish(stage, &outside)), fields));
    Ok(BoundDml { table, query, change, returning })
}

/// The table that a statement names as the one to change.
pub fn writable_table(
    name: &ast::ObjectName,
    source: &Source,
    environment: &dyn Environment,
) -> Result<Arc<Table>> {
    let first = name.0.first().and_then(ast::ObjectNamePart::as_ident);
    let position = first.and_then(|part| source.position(part.span));
    let qualified = QualifiedName::new(name, environment)?;
    let name = &qualified.name;
    match resolve_relation(&qualified, environment).map_err(|error| error.at(position))? {
        NamedRelation::Table(table) if table.external.is_some() => {
            Err(SqlError::unsupported(format!("changing the rows of external table \"{name}\""))
                .hint("Write new files with CREATE EXTERNAL TABLE AS."))
        }
        NamedRelation::Table(table) => Ok(table),
        NamedRelation::View(view) if view.materialized.is_some() => {
            bail!(WrongObjectType, "cannot change materialized view \"{name}\"")
        }
        NamedRelation::View(_) => Err(SqlError::unsupported(format!("changing view \"{name}\""))
            .hint("Change the table that the view reads.")),
        NamedRelation::Sequence(_) => bail!(WrongObjectType, "cannot change sequence \"{name}\""),
        NamedRelation::Index { .. } => bail!(WrongObjectType, "\"{name}\" is an index"),
        NamedRelation::System(_) => {
            Err(sql_error!(InsufficientPrivilege, "permission denied for table {name}")
                .detail("System catalogs are views that cannot be changed."))
        }
    }
}

/// The text of the expression that gives a column its value when a statement does not.
pub fn default_text(catalog: &Catalog, table: Oid, column: &Column) -> Option<String> {
    if column.identity.is_none() {
        return column.default.clone();
    }
    catalog.dependents(table).find_map(|object| match object {
        Object::Sequence(sequence) if sequence.owned_by == Some((table, column.id)) => {
            Some(format!("nextval({}::regclass)", sequence.id))
        }
        _ => None,
    })
}

/// Puts `plan` in the place of the innermost body of a nest of WITH queries.
fn under(mut definitions: Plan, plan: Plan) -> Plan {
    let Node::With { body, .. } = &mut *definitions.node else {
        return plan;
    };
    *body = under(body.take(), plan);
    definitions
}

/// The input of a [`RowQuery`], whose batches hold these columns in order.
fn given_rows(columns: impl IntoIterator<Item = ColumnId>) -> Plan {
    let columns = columns.into_iter().zip(0..).collect();
    Node::Batches { name: GIVEN_ROWS.into(), columns, batches: Arc::default() }.into()
}

impl Binder<'_> {
    fn scan_target(&mut self, statement: &Dml, table: &Arc<Table>) -> Result<TableScan> {
        let alias = (statement.alias.clone()).map(|name| ast::TableAlias {
            explicit: true,
            name,
            columns: Vec::new(),
            at: None,
        });
        let scan = self.scan_table(table, alias.as_ref())?;
        let only_adds = statement.returning.is_empty()
            && matches!(&statement.action, DmlAction::Insert(it) if it.on_conflict.is_none());
        if only_adds {
            return Ok(scan);
        }
        Ok(TableScan { plan: self.guard_target(table, scan.plan, &scan.columns)?, ..scan })
    }

    /// Binds RETURNING in the present scope, over `row` and those of `others` that it reads, which
    /// are all that is left in `others`.
    fn bind_returning(
        &mut self,
        statement: &Dml,
        row: &[ColumnId],
        others: &mut Vec<ColumnId>,
    ) -> Result<Option<(Stage, Vec<Field>)>> {
        if statement.returning.is_empty() {
            others.clear();
            return Ok(None);
        }
        let targets = self.bind_select_list(Clause::Returning, &statement.returning)?;
        let mut relation = self.project(given_rows([]), targets);
        let fields = self.fields(&relation)?;
        let read = relation.plan.free_columns();
        others.retain(|id| read.contains(id));
        let mut input = &mut relation.plan;
        while !matches!(*input.node, Node::Batches { .. }) {
            input = input.inputs_mut().swap_remove(0);
        }
        *input = given_rows(row.iter().chain(others.iter()).copied());
        let output = relation.ids();
        Ok(Some(((relation.plan, output), fields)))
    }

    /// Computes values over a plan, as a stage that returns just those.
    fn yielding(&mut self, input: Plan, values: Vec<Expr>) -> Stage {
        let name = |value: &Expr| value.as_column().map(|id| self.columns.name(id).to_owned());
        let names: Vec<_> = values.iter().map(name).collect();
        let mut columns = Vec::new();
        for (value, name) in values.into_iter().zip(names) {
            let ty = value.ty(&self.columns);
            columns.push((self.columns.add(name.unwrap_or_else(|| "value".into()), ty), value));
        }
        let output = columns.iter().map(|(id, _)| *id).collect();
        (Node::Project { input, columns }.into(), output)
    }

    fn filtered(&mut self, input: Plan, condition: Option<&ast::Expr>) -> Result<Plan> {
        let Some(condition) = condition else {
            return Ok(input);
        };
        let predicates = self.bind_condition(Clause::Where, condition)?.conjuncts();
        Ok(Node::Filter { input, predicates }.into())
    }
}
