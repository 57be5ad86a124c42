//! The end of a SELECT: computing its list, DISTINCT [ON] and ORDER BY.

use std::collections::HashMap;

use itertools::Itertools;
use threescore_functions::WindowFunction;
use threescore_plan::{ColumnId, ColumnSet, CompareOp, Expr, Node, Plan, SortKey};
use threescore_syntax::ast;
use threescore_types::{Result, SqlError, SqlType, Value, bail, sql_error};

use super::target::Target;
use super::{Output, Relation, Tail, extend, filter, foreign_syntax};
use crate::binder::{Binder, Clause};
use crate::expr::function_name;

/// A target to sort by.
#[derive(Clone, Copy)]
struct SortItem {
    target: usize,
    descending: bool,
    nulls_first: bool,
}

enum Distinct {
    No,
    Rows,
    /// On so many of the first sort items.
    On(usize),
}

/// How a query's rows are ordered and made distinct.
pub(super) struct Arrangement {
    order: Vec<SortItem>,
    distinct: Distinct,
    is_limited: bool,
}

/// Whether an item is descending, and whether its nulls come first.
fn direction(item: &ast::OrderByExpr) -> Result<(bool, bool)> {
    if item.with_fill.is_some() {
        return Err(foreign_syntax());
    }
    let descending = match &item.options.sort {
        None | Some(ast::OrderBySort::Asc) => false,
        Some(ast::OrderBySort::Desc) => true,
        Some(ast::OrderBySort::Using(operator)) => match function_name(operator).as_str() {
            "<" => false,
            ">" => true,
            other => bail!(WrongObjectType, "operator {other} is not a valid ordering operator"),
        },
    };
    Ok((descending, item.options.nulls_first.unwrap_or(descending)))
}

pub(super) fn sorted(input: Plan, keys: &[SortKey]) -> Plan {
    if keys.is_empty() { input } else { Node::Sort { input, keys: keys.to_vec() }.into() }
}

pub(super) fn bigint(value: u64) -> Expr {
    Expr::Constant(Value::Int(value.try_into().unwrap_or(i64::MAX)), SqlType::Int8)
}

impl Binder<'_> {
    pub(crate) fn sort_key(&mut self, value: Expr, item: &ast::OrderByExpr) -> Result<SortKey> {
        let (descending, nulls_first) = direction(item)?;
        let expr = self.ordering_key(value).map_err(|error| error.at(self.locate(&item.expr)))?;
        Ok(SortKey { expr, descending, nulls_first })
    }

    fn ordering_key(&mut self, value: Expr) -> Result<Expr> {
        self.key(value).map_err(|error| {
            SqlError::new(error.state, error.message.replace("an equality", "an ordering"))
        })
    }

    pub(super) fn bind_arrangement(
        &mut self,
        distinct: Option<&ast::Distinct>,
        tail: Tail,
        targets: &mut Vec<Target>,
    ) -> Result<Arrangement> {
        let mut order: Vec<SortItem> = Vec::new();
        for item in tail.order {
            let target = self.target_for(&item.expr, targets, Clause::OrderBy)?;
            if targets[target].hidden && matches!(distinct, Some(ast::Distinct::Distinct)) {
                let rule = "ORDER BY expressions must appear in select list";
                let error = sql_error!(InvalidColumnReference, "for SELECT DISTINCT, {rule}");
                return Err(error.at(self.locate(&item.expr)));
            }
            let (descending, nulls_first) = direction(item)?;
            if !order.iter().any(|earlier| earlier.target == target) {
                order.push(SortItem { target, descending, nulls_first });
            }
        }
        let distinct = match distinct {
            None | Some(ast::Distinct::All) => Distinct::No,
            Some(ast::Distinct::Distinct) => {
                for target in targets.iter_mut() {
                    target.expr = self.settle(target.expr.take())?;
                }
                Distinct::Rows
            }
            Some(ast::Distinct::On(items)) => self.bind_distinct_on(items, &mut order, targets)?,
        };
        Ok(Arrangement { order, distinct, is_limited: tail.is_limited() })
    }

    /// Makes the items the first of `order`.
    fn bind_distinct_on(
        &mut self,
        items: &[ast::Expr],
        order: &mut Vec<SortItem>,
        targets: &mut Vec<Target>,
    ) -> Result<Distinct> {
        let chosen = items.iter().map(|item| self.target_for(item, targets, Clause::DistinctOn));
        let chosen: Vec<usize> = chosen.collect::<Result<Vec<_>>>()?.into_iter().unique().collect();
        let leading = order.iter().take_while(|item| chosen.contains(&item.target)).count();
        if leading < chosen.len() && leading < order.len() {
            let rule = "must match initial ORDER BY expressions";
            let error = sql_error!(InvalidColumnReference, "SELECT DISTINCT ON expressions {rule}");
            return Err(error.at(items.first().and_then(|item| self.locate(item))));
        }
        for &target in &chosen {
            if !order.iter().any(|item| item.target == target) {
                order.push(SortItem { target, descending: false, nulls_first: false });
            }
        }
        Ok(Distinct::On(chosen.len()))
    }

    pub(super) fn arrange(
        &mut self,
        mut plan: Plan,
        targets: Vec<Target>,
        arrangement: Arrangement,
    ) -> Result<Relation> {
        let shown = targets.iter().filter(|target| !target.hidden).count();
        let (mut outputs, mut early, mut late) = (Vec::new(), Vec::new(), Vec::new());
        // Sets run side by side, so if one is sorted by, all come before the sort.
        let is_set =
            |item: &SortItem| self.level().set_calls.is_read_by(&targets[item.target].expr);
        let can_wait = !arrangement.order.iter().any(is_set);
        for (index, target) in targets.into_iter().enumerate() {
            let (output, expr) = self.output_of(target);
            let computed = if can_wait && self.waits(index, &expr, &arrangement) {
                &mut late
            } else {
                &mut early
            };
            computed.push((output.id, expr));
            outputs.push(output);
        }
        let set_calls = &mut self.level_mut().set_calls;
        plan = set_calls.compute_for(plan, early.iter().map(|(_, expr)| expr));
        let read_late: ColumnSet = (late.iter().map(|(_, expr)| expr.columns()))
            .chain(set_calls.exprs_mut().map(|expr| expr.columns()))
            .flatten()
            .collect();
        if !read_late.is_empty() {
            let kept = plan.output().into_iter().filter(|id| read_late.contains(id));
            early.extend(kept.map(|id| (id, Expr::Column(id))));
        }
        plan = Node::Project { input: plan, columns: early }.into();
        if matches!(arrangement.distinct, Distinct::Rows) {
            plan = self.distinct(plan, &mut outputs)?;
        }
        let (mut plan, order) = self.sort_keys(plan, &outputs, &arrangement.order)?;
        if let Distinct::On(count) = arrangement.distinct {
            plan = self.first_of_each(plan, &order[..count], &order[count..]);
        }
        plan = self.level_mut().set_calls.compute_all(sorted(plan, &order));
        outputs.truncate(shown);
        Ok(Relation { plan: extend(plan, late), outputs, order })
    }

    /// Whether a target is computed after the sort. Sets and side effects must come out in order,
    /// and under a LIMIT most rows never need it.
    fn waits(&self, target: usize, expr: &Expr, arrangement: &Arrangement) -> bool {
        let Arrangement { order, distinct, is_limited } = arrangement;
        if order.is_empty()
            || matches!(distinct, Distinct::Rows)
            || order.iter().any(|item| item.target == target)
        {
            return false;
        }
        let is_work = expr.as_column().is_none() && !expr.has_subquery();
        self.level().set_calls.is_read_by(expr) || expr.is_volatile() || (*is_limited && is_work)
    }

    /// The keys as columns, which are added to the plan where a value is not its own key.
    fn sort_keys(
        &mut self,
        plan: Plan,
        outputs: &[Output],
        items: &[SortItem],
    ) -> Result<(Plan, Vec<SortKey>)> {
        let (mut computed, mut keys) = (Vec::new(), Vec::new());
        for &SortItem { target, descending, nulls_first } in items {
            let Output { id, name, .. } = &outputs[target];
            let key = self.ordering_key(Expr::Column(*id))?;
            let id = key.as_column().unwrap_or_else(|| self.column_for(key, name, &mut computed));
            keys.push(SortKey { expr: Expr::Column(id), descending, nulls_first });
        }
        Ok((extend(plan, computed), keys))
    }

    fn first_of_each(&mut self, plan: Plan, partition: &[SortKey], order: &[SortKey]) -> Plan {
        let partition = partition.iter().map(|key| key.expr.clone()).collect();
        let (plan, number) =
            self.number_rows(plan, WindowFunction::RowNumber, partition, order.to_vec());
        filter(plan, Expr::compare(CompareOp::LtEq, Expr::Column(number), bigint(1)))
    }

    /// Drops repeated rows. An output that is not its own key gets a new column.
    pub(super) fn distinct(&mut self, input: Plan, outputs: &mut [Output]) -> Result<Plan> {
        if outputs.is_empty() {
            return Ok(Node::Limit { input, offset: 0, fetch: Some(1) }.into());
        }
        let (mut groups, mut aggregates) = (Vec::new(), Vec::new());
        let mut kept: HashMap<ColumnId, ColumnId> = HashMap::new();
        for output in outputs {
            output.id = match kept.get(&output.id) {
                Some(id) => *id,
                None => {
                    let id = self.group_by_column(output.id, &mut groups, &mut aggregates)?;
                    *kept.entry(output.id).or_insert(id)
                }
            };
        }
        Ok(Node::Aggregate { input, groups, aggregates }.into())
    }
}
