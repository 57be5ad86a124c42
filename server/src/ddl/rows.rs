//! The DDL that touches rows: TRUNCATE, checking a new constraint, and rewriting a column.

use std::sync::Arc;

use futures::TryStreamExt;
use threescore_binder::RowExpression;
use threescore_plan::{ColumnId, Columns, Expr, Node, Plan, Query, Scan, ScanColumn};
use threescore_storage::{Check, Identity, Object, Permission, Table};
use threescore_syntax::ast;
use threescore_types::{Result, sql_error};

use super::Editor;
use super::sequence::owned_sequences;
use crate::security::Securable;

impl Editor<'_> {
    /// Foreign keys are not enforced, so they stop nothing; CASCADE still follows them.
    pub(super) async fn truncate(
        &self,
        names: &[ast::ObjectName],
        restart_identity: bool,
        cascade: bool,
    ) -> Result<()> {
        let mut tables = Vec::new();
        for name in names {
            tables.push(self.lock_table(name).await?.id);
        }
        let mut next = 0;
        while let Some(&id) = tables.get(next) {
            next += 1;
            self.context.rights().require(Permission::Truncate, Securable::Object(id))?;
            self.lock(id).await?;
            self.transaction().truncate(self.table(id)?)?;
            let catalog = self.catalog();
            for dependent in catalog.dependents(id).filter(|_| cascade) {
                if let Object::Table(table) = dependent
                    && !tables.contains(&table.id)
                {
                    let notice = format!("truncate cascades to table \"{}\"", table.name);
                    self.context.notice(sql_error!(SuccessfulCompletion, "{notice}"));
                    tables.push(table.id);
                }
            }
            // Synapse's IDENTITY starts over unasked.
            let columns = self.table(id)?.columns;
            let reseeded = columns.iter().filter(|it| it.identity == Some(Identity::Skipped));
            let sequences = match restart_identity {
                true => owned_sequences(&catalog, id, None),
                false => {
                    reseeded.flat_map(|it| owned_sequences(&catalog, id, Some(it.id))).collect()
                }
            };
            for sequence in &sequences {
                self.restart_sequence(sequence, sequence.start)?;
            }
        }
        Ok(())
    }

    pub(super) async fn verify_check(&self, table: &Arc<Table>, check: &Check) -> Result<()> {
        let RowExpression { expr, layout, columns, .. } =
            self.bind_stored_condition(table, &check.expression)?;
        if !self.has_row(scan(table, &layout), expr.negate(), columns).await? {
            return Ok(());
        }
        let (name, table) = (&check.name, &table.name);
        Err(sql_error!(
            CheckViolation,
            "check constraint \"{name}\" of relation \"{table}\" is violated by some row"
        )
        .table(table)
        .constraint(name))
    }

    pub(super) async fn verify_not_null(&self, table: &Arc<Table>, index: usize) -> Result<()> {
        let mut columns = Columns::default();
        let layout = layout_of(table, &mut columns);
        if !self
            .has_row(scan(table, &layout), Expr::Column(layout[index]).is_null(), columns)
            .await?
        {
            return Ok(());
        }
        let (name, table) = (&table.columns[index].name, &table.name);
        Err(sql_error!(
            NotNullViolation,
            "column \"{name}\" of relation \"{table}\" contains null values"
        )
        .table(table)
        .column(name))
    }

    async fn has_row(&self, input: Plan, test: Expr, columns: Columns) -> Result<bool> {
        let input = Node::Filter { input, predicates: vec![test] }.into();
        let plan = Node::Limit { input, offset: 0, fetch: Some(1) }.into();
        let mut batches = self.context.run(Query { plan, output: Vec::new(), columns })?;
        while let Some(batch) = batches.try_next().await? {
            if batch.num_rows() > 0 {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Stores `new` with the rows of `old`, the column at `index` computed by `value`. The value
    /// may have been bound without a table.
    pub(super) async fn rewrite(
        &self,
        old: &Arc<Table>,
        new: Table,
        index: usize,
        value: RowExpression,
    ) -> Result<Arc<Table>> {
        let RowExpression { expr, mut layout, mut columns, .. } = value;
        if layout.is_empty() {
            layout = layout_of(old, &mut columns);
        }
        let mut projected: Vec<_> = layout.iter().map(|id| (*id, Expr::Column(*id))).collect();
        let column = &new.columns[index];
        projected[index] = (columns.add(&column.name, column.ty.clone()), expr);
        let output = projected.iter().map(|(id, _)| *id).collect();
        let plan = Node::Project { input: scan(old, &layout), columns: projected }.into();
        let before = self.transaction().reader();
        let mut batches = self.context.run_on(Query { plan, output, columns }, &before)?;
        let table = self.transaction().truncate(new)?;
        let mut writer = self.transaction().writer(&table)?;
        while let Some(batch) = batches.try_next().await? {
            self.context.check_cancelled()?;
            writer.write(&batch)?;
        }
        writer.finish()?;
        Ok(table)
    }
}

fn layout_of(table: &Table, columns: &mut Columns) -> Vec<ColumnId> {
    table.columns.iter().map(|column| columns.add(&column.name, column.ty.clone())).collect()
}

fn scan(table: &Arc<Table>, layout: &[ColumnId]) -> Plan {
    let columns = layout.iter().enumerate().map(|(index, id)| (*id, ScanColumn::Stored(index)));
    let (alias, filters) = (table.name.clone(), Vec::new());
    Node::Scan(Scan { table: table.clone(), alias, columns: columns.collect(), filters }).into()
}
