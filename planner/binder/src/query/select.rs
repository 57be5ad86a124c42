//! SELECT, whose clauses become operators in this order:
//!
//! ```text
//! FROM, WHERE, GROUP BY, HAVING, windows, the select list, DISTINCT, ORDER BY, LIMIT
//! ```

use threescore_plan::Plan;
use threescore_syntax::{Span, ast};
use threescore_types::{Result, bail};

use super::target::Target;
use super::{Relation, Tail, filter, foreign_syntax};
use crate::binder::{Binder, Clause};

impl Binder<'_> {
    pub(super) fn bind_select(&mut self, select: &ast::Select, tail: Tail) -> Result<Relation> {
        check_clauses(select)?;
        self.push_level();
        let recursions = self.recursions_read();
        let mut plan = self.bind_from(&select.from)?;
        let is_recursive_term = self.recursions_read() != recursions;
        let is_grouped = matches!(&select.group_by, ast::GroupByExpr::Expressions(items, _) if !items.is_empty());
        if is_grouped || (select.distinct.is_some() && !tail.order.is_empty()) {
            self.level_mut().subqueries = Some(Vec::new());
        }
        self.define_windows(&select.named_window)?;
        let mut targets = self.bind_select_list(Clause::Select, &select.projection)?;
        if let Some(condition) = &select.selection {
            plan = filter(plan, self.bind_condition(Clause::Where, condition)?);
        }
        let having = select.having.as_ref().map(|it| self.bind_condition(Clause::Having, it));
        let mut having = having.transpose()?;
        let arrangement = self.bind_arrangement(select.distinct.as_ref(), tail, &mut targets)?;
        let group_by = self.bind_group_by(&select.group_by, &mut targets)?;
        if is_recursive_term && !self.level().aggregates.is_empty() {
            let place = "a recursive query's recursive term";
            bail!(InvalidRecursion, "aggregate functions are not allowed in {place}");
        }

        let mut windows = self.level_mut().windows.take_nodes();
        if group_by.is_some() || having.is_some() || !self.level().aggregates.is_empty() {
            let others = having.iter_mut().chain(windows.iter_mut().flat_map(Plan::exprs_mut));
            plan =
                self.group(plan, group_by.unwrap_or_default(), &mut targets, others.collect())?;
        }
        if let Some(condition) = having {
            plan = filter(plan, condition);
        }
        for mut window in windows {
            plan = self.level_mut().set_calls.compute_for(plan, window.exprs().into_iter());
            *window.inputs_mut()[0] = plan;
            plan = window;
        }
        let relation = self.arrange(plan, targets, arrangement)?;
        self.finish_level(relation, tail)
    }

    /// `TABLE name`.
    pub(super) fn bind_table_command(
        &mut self,
        table: &ast::Table,
        tail: Tail,
    ) -> Result<Relation> {
        let parts: Vec<_> = table.schema_name.iter().chain(&table.table_name).cloned().collect();
        self.push_level();
        let (plan, item) = self.bind_named(&ast::ObjectName::from(parts), None)?;
        self.add_to_scope(item)?;
        self.select_all(plan, tail)
    }

    /// `SELECT *` from the items of the open level, which it closes.
    pub(super) fn select_all(&mut self, plan: Plan, tail: Tail) -> Result<Relation> {
        let mut targets: Vec<Target> = self.all_columns(Span::empty())?;
        let arrangement = self.bind_arrangement(None, tail, &mut targets)?;
        if !self.level().aggregates.is_empty() || self.level().windows.count > 0 {
            bail!(GroupingError, "aggregate and window functions need a SELECT");
        }
        let relation = self.arrange(plan, targets, arrangement)?;
        self.finish_level(relation, tail)
    }

    pub(super) fn finish_level(&mut self, relation: Relation, tail: Tail) -> Result<Relation> {
        let relation = self.limit(relation, tail)?;
        self.pop_level();
        Ok(relation)
    }
}

fn check_clauses(select: &ast::Select) -> Result<()> {
    if select.into.is_some() {
        bail!(SyntaxError, "SELECT ... INTO is not allowed here");
    }
    if select.projection.is_empty() && matches!(select.distinct, Some(ast::Distinct::Distinct)) {
        bail!(SyntaxError, "SELECT DISTINCT needs at least one column");
    }
    let foreign = select.select_modifiers.is_some()
        || select.exclude.is_some()
        || select.prewhere.is_some()
        || select.qualify.is_some()
        || select.value_table_mode.is_some()
        || select.flavor != ast::SelectFlavor::Standard
        || !select.lateral_views.is_empty()
        || !select.connect_by.is_empty()
        || !select.cluster_by.is_empty()
        || !select.distribute_by.is_empty()
        || !select.sort_by.is_empty();
    if foreign { Err(foreign_syntax()) } else { Ok(()) }
}
