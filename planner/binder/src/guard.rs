//! Permissions and row filters, applied to each relation as it enters a query.
//!
//! A column that the caller may not read stays in scope, so that names mean the same to everyone,
//! and the statement is refused when something reads it. Masks are in [`crate::masking`].

use std::collections::HashMap;
use std::sync::Arc;

use threescore_plan::{ColumnId, Expr, Node, Plan, SubqueryKind};
use threescore_storage::{Column, ColumnNumber, Oid, Permission, RowFilter, Table};
use threescore_syntax::Source;
use threescore_types::{Result, SqlError, sql_error};

use crate::binder::Binder;
use crate::coerce::Operand;
use crate::masking::{Taint, Taints};
use crate::{Environment, Parameters};

/// What the caller may do.
pub trait Guard {
    /// `through` is the owner of the view or function in whose text the object is named.
    fn allows(
        &self,
        permission: Permission,
        object: Oid,
        column: Option<ColumnNumber>,
        through: Option<Oid>,
    ) -> bool;

    /// Notes that the statement handles values which its errors must not show.
    fn conceal_values(&self);

    /// Notes that the statement reads a table of which the caller may not see everything.
    fn conceal_plan(&self, table: Oid);

    /// Fails if the caller would rather have an error than a table with rows left out.
    fn accept_filter(&self, table: &Table) -> Result<()>;
}

#[derive(Default)]
pub(crate) struct Protection {
    through: Option<Oid>,
    /// A row filter is being bound, which reads what it likes.
    trusted: bool,
    /// The columns that may not be read, each with its relation.
    forbidden: HashMap<ColumnId, Oid>,
    /// The relation of the first of them that was read.
    trespass: Option<Oid>,
    pub masked: Taints,
    pub filtered: bool,
    /// The statement calls a user's function, other than in a row filter.
    pub calls_routine: bool,
}

impl Protection {
    pub fn note_routine(&mut self) {
        self.calls_routine |= !self.trusted;
    }

    pub fn note_read(&mut self, column: ColumnId) {
        self.trespass = self.trespass.or(self.forbidden.get(&column).copied());
    }
}

impl<'a> Binder<'a> {
    fn guard(&self) -> Option<&'a dyn Guard> {
        self.environment.guard().filter(|_| !self.protection.trusted)
    }

    fn allows(&self, permission: Permission, object: Oid, column: Option<ColumnNumber>) -> bool {
        let through = self.protection.through;
        self.guard().is_none_or(|guard| guard.allows(permission, object, column, through))
    }

    fn refusal(&self, object: Oid) -> SqlError {
        let object = self.environment.catalog().object(object);
        let (kind, name) = object.map_or(("object", ""), |it| (it.kind(), it.name()));
        sql_error!(InsufficientPrivilege, "permission denied for {kind} {name}")
    }

    pub(crate) fn require_permission(
        &self,
        permission: Permission,
        object: Oid,
        column: Option<ColumnNumber>,
    ) -> Result<()> {
        if self.allows(permission, object, column) { Ok(()) } else { Err(self.refusal(object)) }
    }

    /// Requires the permission on the relation, or on at least one of its columns.
    pub(crate) fn require_on_any(
        &self,
        permission: Permission,
        relation: Oid,
        columns: &[Column],
    ) -> Result<()> {
        match columns.iter().any(|column| self.allows(permission, relation, Some(column.id))) {
            true => Ok(()),
            false => self.require_permission(permission, relation, None),
        }
    }

    /// Fails if a forbidden column has been read.
    pub(crate) fn check_reads(&self) -> Result<()> {
        self.protection.trespass.map_or(Ok(()), |relation| Err(self.refusal(relation)))
    }

    /// Binds the text of a view or a function.
    pub(crate) fn through_owner<T>(&mut self, owner: Oid, bind: impl FnOnce(&mut Self) -> T) -> T {
        let outer = self.protection.through.replace(owner);
        let bound = bind(self);
        self.protection.through = outer;
        bound
    }

    /// Forbids those of a relation's columns, which `ids` stand for, that may not be read.
    pub(crate) fn guard_columns(&mut self, relation: Oid, columns: &[Column], ids: &[ColumnId]) {
        for (column, id) in columns.iter().zip(ids) {
            if !self.allows(Permission::Select, relation, Some(column.id)) {
                self.protection.forbidden.insert(*id, relation);
            }
        }
    }

    /// Applies all that protects a table to `rows`, in which `ids` are its columns.
    pub(crate) fn guard_table(
        &mut self,
        table: &Arc<Table>,
        rows: Plan,
        ids: &[ColumnId],
    ) -> Result<Plan> {
        let Some(guard) = self.guard() else { return Ok(rows) };
        let rows = self.filter_rows(table, rows, ids)?;
        self.guard_columns(table.id, &table.columns, ids);
        for (column, id) in table.columns.iter().zip(ids) {
            if let Some(mask) = crate::masking::mask_of(table, column)
                && !guard.allows(Permission::Unmask, table.id, Some(column.id), None)
            {
                let taint = Taint { mask, source: Some((table.id, column.id)) };
                self.protection.masked.insert(*id, taint);
                guard.conceal_values();
                guard.conceal_plan(table.id);
            }
        }
        Ok(rows)
    }

    /// As [`Self::guard_table`], for the table that a statement changes. A broken constraint is
    /// usually reported with the whole row.
    pub(crate) fn guard_target(
        &mut self,
        table: &Arc<Table>,
        rows: Plan,
        ids: &[ColumnId],
    ) -> Result<Plan> {
        let rows = self.guard_table(table, rows, ids)?;
        if ids.iter().any(|id| self.protection.forbidden.contains_key(id)) {
            self.guard().inspect(|guard| guard.conceal_values());
        }
        Ok(rows)
    }

    /// As [`Self::guard_target`], for an external table. Its bad rows are met below any row filter.
    pub(crate) fn guard_external(
        &mut self,
        table: &Arc<Table>,
        rows: Plan,
        ids: &[ColumnId],
    ) -> Result<Plan> {
        let rows = self.guard_target(table, rows, ids)?;
        if matches!(*rows.node, Node::Barrier { .. }) {
            self.guard().inspect(|guard| guard.conceal_values());
        }
        Ok(rows)
    }

    /// Keeps the rows that the table's policy lets through, under a barrier.
    pub(crate) fn filter_rows(
        &mut self,
        table: &Table,
        mut input: Plan,
        ids: &[ColumnId],
    ) -> Result<Plan> {
        let Some(guard) = self.guard() else { return Ok(input) };
        let filters = self.environment.catalog().row_filters(table.id);
        for (_, filter) in filters.filter(|(policy, _)| policy.enabled) {
            guard.conceal_plan(table.id);
            guard.accept_filter(table)?;
            self.protection.filtered = true;
            self.protection.trusted = true;
            let predicates = self.row_filter(table, filter, ids)?;
            self.protection.trusted = false;
            input = Node::Barrier { input: Node::Filter { input, predicates }.into() }.into();
        }
        Ok(input)
    }

    fn row_filter(
        &mut self,
        table: &Table,
        filter: &RowFilter,
        ids: &[ColumnId],
    ) -> Result<Vec<Expr>> {
        let lost = || SqlError::internal("a row filter has lost its function or its columns");
        let function = self.environment.catalog().routine(filter.function).ok_or_else(lost)?;
        let argument = |number: &ColumnNumber| {
            let place = table.column_index(*number).ok_or_else(lost)?;
            Ok(Some(Operand::new(Expr::Column(ids[place]))))
        };
        let arguments = filter.columns.iter().map(argument).collect::<Result<_>>()?;
        let rows = self.expand_function(function, arguments)?.plan;
        Ok(match conditions_of(&rows) {
            Some(conditions) => conditions,
            None => vec![self.subquery(SubqueryKind::Exists, rows)],
        })
    }
}

/// The WHERE of a SELECT without FROM. As plain conditions, a scan can apply them.
fn conditions_of(plan: &Plan) -> Option<Vec<Expr>> {
    let is_one_row = |plan: &Plan| matches!(&*plan.node, Node::Values { columns, rows } if columns.is_empty() && rows.len() == 1);
    match &*plan.node {
        Node::Project { input, .. } => conditions_of(input),
        Node::Filter { input, predicates } if is_one_row(input) => Some(predicates.clone()),
        _ => None,
    }
}

/// Binds a filter that has just been defined, so that a mistake in it shows at once.
pub fn check_row_filter(
    table: &Arc<Table>,
    filter: &RowFilter,
    environment: &dyn Environment,
) -> Result<()> {
    let (source, mut parameters) = (Source::default(), Parameters::none());
    let mut binder = Binder::new(&source, environment, &mut parameters);
    binder.protection.trusted = true;
    let scan = binder.scan_table(table, None)?;
    binder.row_filter(table, filter, &scan.columns).map(drop)
}
