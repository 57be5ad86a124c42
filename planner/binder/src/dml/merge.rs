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
use crate::query::extend;
use crate::scope::Access;

impl Binder<'_> {
    pub(super) fn bind_merge(
        &mut self,
        statement: &Dml,
        table: &Arc<Table>,
        merge: &Merge,
    ) -> Result<Stages> {
        let mut left = self.bind_from(std::slice::from_ref(&merge.source))?;
        let mut in_source = Expr::boolean(true);
        let by_source = merge.clauses.iter().any(|clause| !clause.has_source);
        if by_source {
            let mut marks = Vec::new();
            let mark = self.column_for(in_source, "in source", &mut marks);
            (left, in_source) = (extend(left, marks), Expr::Column(mark).is_null().negate());
        }
        let target = self.scan_target(statement, table)?;
        self.add_to_scope(target.item)?;
        let conditions = self.bind_condition(Clause::JoinOn, &merge.on)?.conjuncts();
        let only_matches = merge.clauses.iter().all(|clause| clause.matched);
        let (kind, left, right) = match (only_matches, by_source) {
            (true, false) => (JoinKind::Inner, left, target.plan),
            (false, false) => (JoinKind::Left, left, target.plan),
            (true, true) => (JoinKind::Left, target.plan, left),
            (false, true) => (JoinKind::Full, left, target.plan),
        };
        let joined = Node::Join(Join { kind, left, right, conditions, lateral: false });

        let (mut plan, chosen) =
            self.choose_clause(joined.into(), target.row_id, &in_source, &merge.clauses)?;
        let mut arms = vec![Vec::new(); table.columns.len()];
        let mut writes = Vec::new();
        for (number, clause) in merge.clauses.iter().enumerate() {
            self.show_sides(clause);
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
        in_source: &Expr,
        clauses: &[MergeClause],
    ) -> Result<(Plan, ColumnId)> {
        let mut arms = Vec::new();
        for (number, clause) in clauses.iter().enumerate() {
            self.show_sides(clause);
            let unmatched = Expr::Column(row_id).is_null();
            let mut tests = vec![if clause.matched { unmatched.negate() } else { unmatched }];
            tests.push(if clause.has_source {
                in_source.clone()
            } else {
                in_source.clone().negate()
            });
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

    /// WHEN NOT MATCHED cannot see the side that is missing. The target is the last item in scope.
    fn show_sides(&mut self, clause: &MergeClause) {
        for (place, item) in self.level_mut().items.iter_mut().rev().enumerate() {
            let visible = if place == 0 { clause.matched } else { clause.has_source };
            item.access = if visible { Access::Visible } else { Access::LateralOnly };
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
