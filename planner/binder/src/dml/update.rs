//! UPDATE and DELETE, which differ only in whether there is a new row.

use std::sync::Arc;

use threescore_plan::{Expr, Join, JoinKind, Node};
use threescore_storage::{Permission, Table};
use threescore_syntax::{Assignment, Dml, TargetPlace, ast};
use threescore_types::Result;

use super::{Change, Stages};
use crate::binder::Binder;
use crate::position::name_span;
use crate::query::filter as filter_rows;

impl Binder<'_> {
    /// Without assignments it is a DELETE.
    pub(super) fn bind_update(
        &mut self,
        statement: &Dml,
        table: &Arc<Table>,
        assignments: Option<&[Assignment]>,
        from: &[ast::TableWithJoins],
        filter: Option<&ast::Expr>,
    ) -> Result<Stages> {
        if assignments.is_none() {
            self.require_permission(Permission::Delete, table.id, None)?;
        }
        let target = self.scan_target(statement, table)?;
        let (mut plan, mut carried) = (target.plan, Vec::new());
        if statement.place == TargetPlace::InFrom {
            self.tsql.joined_target =
                Some((name_span(&statement.table), plan, target.item.clone()));
            // An outer join may make up rows in which there is no target.
            plan =
                filter_rows(self.bind_from(from)?, Expr::Column(target.row_id).is_null().negate());
            carried = plan.output();
            carried.retain(|id| !target.columns.contains(id) && *id != target.row_id);
        } else if !from.is_empty() {
            let (right, conditions) = (self.bind_from(from)?, Vec::new());
            carried = right.output();
            let join =
                Join { kind: JoinKind::Inner, left: plan, right, conditions, lateral: false };
            plan = Node::Join(join).into();
        }
        if statement.place != TargetPlace::InFrom {
            // The target is hidden from FROM, yet comes first in `RETURNING *`.
            self.add_to_scope(target.item)?;
            self.level_mut().items.rotate_right(1);
        }

        let mut plan = self.filtered(plan, filter)?;
        let returning = self.bind_returning(statement, &target.columns, &mut carried)?;
        let mut values = match assignments {
            Some(assignments) => {
                self.updated_row(table, &target.columns, assignments, &mut plan)?
            }
            None if returning.is_some() => target.columns.into_iter().map(Expr::Column).collect(),
            None => Vec::new(),
        };
        values.extend(carried.into_iter().chain([target.row_id]).map(Expr::Column));
        let change = if assignments.is_some() { Change::Update } else { Change::Delete };
        Ok(Stages { main: self.yielding(plan, values), change, returning })
    }
}
