//! MERGE: the source joined to the target, with each row marked by the clause that takes it.
//!
//! ```text
//! Project  CASE clause WHEN 0 THEN .. WHEN 1 THEN .. END for each column, write?, row id
//!   Filter  clause IS NOT NULL
//!     Project  *, clause := CASE WHEN row id IS NOT NULL AND .. THEN 0 WHEN row id IS NULL ..
//!       Join  source LEFT JOIN target
//! ```

use std::sync::Arc;

use threescore_plan::{ColumnId, CompareOp, Expr, Join, JoinKind, Node, Plan};
use threescore_storage::{Permission, Table};
use threescore_syntax::{Dml, Merge, MergeAction, MergeClause, Overriding, ast};
use threescore_types::{Result, SqlType, Value};

use super::assignments::is_default;
use super::insert::takes_value;
use super::{Change, Stages};
use crate::binder::{Binder, Clause};
use crate::scope::Access;

impl Binder<'_> {
    pub(super) fn bind_merge(
        &mut self,
        statement: &Dml,
        table: &Arc<Table>,
        merge: &Merge,
    ) -> Result<Stages> {
        let left = self.bind_from(std::slice::from_ref(&merge.source))?;
        let target = self.scan_target(statement, table)?;
        self.add_to_scope(target.item)?;
        let conditions = self.bind_condition(Clause::JoinOn, &merge.on)?.conjuncts();
        let only_matches = merge.clauses.iter().all(|clause| clause.matched);
        let kind = if only_matches { JoinKind::Inner } else { JoinKind::Left };
        let joined =
            Node::Join(Join { kind, left, right: target.plan, conditions, lateral: false });

        let (mut plan, chosen) =
            self.choose_clause(joined.into(), target.row_id, &merge.clauses)?;
        let mut arms = vec![Vec::new(); table.columns.len()];
        let mut writes = Vec::new();
        for (number, clause) in merge.clauses.iter().enumerate() {
            self.show_target(clause.matched);
            let row = match &clause.action {
                MergeAction::Update(assignments) => {
                    self.updated_row(table, &target.columns, assignments, &mut plan)?
                }
                MergeAction::Insert { columns, overriding, values } => {
                    self.inserted_row(table, columns, *overriding, values)?
                }
                MergeAction::Delete => {
                    self.require_permission(Permission::Delete, table.id, None)?;
                    continue;
                }
                MergeAction::Nothing => continue,
            };
            let is_chosen = Expr::compare(CompareOp::Eq, Expr::Column(chosen), integer(number));
            for (arms, value) in arms.iter_mut().zip(row) {
                arms.push((is_chosen.clone(), value));
            }
            writes.push(is_chosen);
        }
        let mut values = Vec::new();
        for (arms, column) in arms.into_iter().zip(&table.columns) {
            let null = Expr::null(column.ty.clone());
            values.push(if arms.is_empty() { null } else { Expr::Case(arms, Box::new(null)) });
        }
        values.extend([Expr::or(writes), Expr::Column(target.row_id)]);
        Ok(Stages { main: self.yielding(plan, values), change: Change::Merge, returning: None })
    }

    /// Adds the number of each row's clause, and drops the rows to which nothing is done.
    fn choose_clause(
        &mut self,
        input: Plan,
        row_id: ColumnId,
        clauses: &[MergeClause],
    ) -> Result<(Plan, ColumnId)> {
        let mut arms = Vec::new();
        for (number, clause) in clauses.iter().enumerate() {
            self.show_target(clause.matched);
            let unmatched = Expr::Column(row_id).is_null();
            let mut tests = vec![if clause.matched { unmatched.negate() } else { unmatched }];
            if let Some(condition) = &clause.condition {
                tests.push(self.bind_condition(Clause::Where, condition)?);
            }
            let outcome = match clause.action {
                MergeAction::Nothing => Expr::null(SqlType::Int4),
                _ => integer(number),
            };
            arms.push((Expr::and(tests), outcome));
        }
        let chosen = self.columns.add("clause", SqlType::Int4);
        let mut columns: Vec<_> =
            input.output().into_iter().map(|id| (id, Expr::Column(id))).collect();
        columns.push((chosen, Expr::Case(arms, Box::new(Expr::null(SqlType::Int4)))));
        let input = Node::Project { input, columns }.into();
        let predicates = vec![Expr::Column(chosen).is_null().negate()];
        Ok((Node::Filter { input, predicates }.into(), chosen))
    }

    /// WHEN NOT MATCHED cannot see the target, which is the last item in scope.
    fn show_target(&mut self, visible: bool) {
        if let Some(target) = self.level_mut().items.last_mut() {
            target.access = if visible { Access::Visible } else { Access::LateralOnly };
        }
    }

    fn inserted_row(
        &mut self,
        table: &Table,
        names: &[ast::Ident],
        overriding: Option<Overriding>,
        values: &[ast::Expr],
    ) -> Result<Vec<Expr>> {
        let places =
            self.insert_columns(table, names, values.len(), |at| self.locate(&values[at]))?;
        let mut row = Vec::new();
        for (place, column) in table.columns.iter().enumerate() {
            let given = places.iter().position(|given| *given == place).map(|at| &values[at]);
            row.push(match given {
                Some(value)
                    if !is_default(value)
                        && takes_value(column, self.overriding(table, overriding))? =>
                {
                    self.column_value(Clause::Values, table, column, value)?
                }
                _ => self.column_default(table, column)?,
            });
        }
        Ok(row)
    }
}

fn integer(number: usize) -> Expr {
    Expr::Constant(Value::Int(number as i64), SqlType::Int4)
}
