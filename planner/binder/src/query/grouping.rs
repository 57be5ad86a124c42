//! The `Aggregate` of a grouped query, and the rewriting of what is computed above it.
//!
//! Several grouping sets are still one `Aggregate`. Each input row is repeated for each set, with
//! the keys that the set lacks made NULL, and the set's number is one more key:
//!
//! ```text
//! GROUP BY ROLLUP (a)      Aggregate  by set, CASE WHEN set IN (0) THEN a END
//!                            Join  input, VALUES (0), (1)
//! ```

use std::collections::{BTreeMap, HashMap};

use threescore_plan::{
    AggregateCall, ColumnId, ColumnSet, CompareOp, Expr, Join, JoinKind, Node, Plan,
};
use threescore_types::{Result, SqlError, SqlType, Value, sql_error};

use super::extend;
use super::group_by::{GroupBy, GroupingSet};
use super::target::Target;
use crate::binder::Binder;
use crate::expr::GroupingCall;
use crate::scope::ScopeItem;

type Groups = Vec<(ColumnId, Expr)>;
type Calls = Vec<(ColumnId, AggregateCall)>;

/// A grouping expression, and the column that holds it after grouping.
struct Grouped {
    expr: Expr,
    column: ColumnId,
    /// It is a column to the user, so subqueries may read it too.
    is_named: bool,
}

fn integer(value: usize) -> Value {
    Value::Int(value as i64)
}

fn is_among(set: ColumnId, numbers: impl IntoIterator<Item = usize>) -> Expr {
    Expr::InList(Box::new(Expr::Column(set)), numbers.into_iter().map(integer).collect())
}

fn numbers(column: ColumnId, numbers: impl Iterator<Item = usize>) -> Plan {
    let rows = numbers.map(|it| vec![Expr::Constant(integer(it), SqlType::Int4)]).collect();
    Node::Values { columns: vec![column], rows }.into()
}

/// Puts each group's column in the place of its expression.
fn replace_groups(expr: &mut Expr, groups: &[Grouped], in_subquery: bool) {
    if matches!(expr, Expr::Constant(..)) {
        return;
    }
    if let Some(group) = groups.iter().find(|it| (it.is_named || !in_subquery) && it.expr == *expr)
    {
        *expr = Expr::Column(group.column);
        return;
    }
    if let Expr::Subquery(subquery) = expr {
        let mut pending = vec![&mut subquery.plan];
        while let Some(plan) = pending.pop() {
            plan.exprs_mut().into_iter().for_each(|inner| replace_groups(inner, groups, true));
            pending.extend(plan.inputs_mut());
        }
    }
    expr.for_each_child_mut(|child| replace_groups(child, groups, in_subquery));
}

impl Binder<'_> {
    /// Groups `input`, and makes the targets and the `others` read the groups.
    pub(super) fn group(
        &mut self,
        input: Plan,
        group_by: GroupBy,
        targets: &mut [Target],
        mut others: Vec<&mut Expr>,
    ) -> Result<Plan> {
        let mut set_calls = std::mem::take(&mut self.level_mut().set_calls);
        let input = set_calls.compute_for(input, group_by.exprs.iter());
        let ungrouped: ColumnSet = input.output().into_iter().collect();
        let set =
            (group_by.sets.len() > 1).then(|| self.columns.add("grouping set", SqlType::Int4));
        let (input, keys) = self.grouping_columns(input, &ungrouped, &group_by, set);

        let (mut groups, mut grouped) = (Groups::new(), Vec::new());
        let mut calls = std::mem::take(&mut self.level_mut().aggregates.calls);
        for (expr, key) in group_by.exprs.iter().zip(keys) {
            let column = self.group_by_column(key, &mut groups, &mut calls)?;
            let mut named = self.level().items.iter().flat_map(|item| &item.columns);
            let is_named = expr.as_column().is_some() || named.any(|it| it.expr == *expr);
            grouped.push(Grouped { expr: expr.clone(), column, is_named });
        }
        self.check_direct_arguments(&calls, &grouped, &ungrouped, &group_by)?;
        for target in targets.iter_mut() {
            // Only here is a constant replaced: elsewhere it is not NULL in any grouping set.
            if let Some(group) = grouped.iter().find(|group| group.expr == target.expr) {
                target.expr = Expr::Column(group.column);
            }
        }
        let mut above: Vec<&mut Expr> = targets.iter_mut().map(|target| &mut target.expr).collect();
        above.extend(others.iter_mut().map(|expr| &mut **expr).chain(set_calls.exprs_mut()));
        let mut dependent = HashMap::new();
        for expr in above {
            replace_groups(expr, &grouped, false);
            for id in expr.columns().intersection(&ungrouped) {
                if !dependent.contains_key(id) && !grouped.iter().any(|it| it.column == *id) {
                    self.check_dependent(*id, &group_by)?;
                    dependent.insert(*id, self.any_value(*id, &mut calls)?);
                }
            }
            expr.substitute(&|id| dependent.get(&id).copied().map(Expr::Column));
        }
        self.level_mut().set_calls = set_calls;

        let (plan, set) = match set {
            None => (Node::Aggregate { input, groups, aggregates: calls }.into(), None),
            Some(set) => self.aggregate_sets(input, groups, calls, set, &group_by.sets)?,
        };
        let calls = std::mem::take(&mut self.level_mut().aggregates.groupings);
        let bits = calls.iter().map(|it| Ok((it.result, self.grouping_bits(it, &group_by, set)?)));
        Ok(extend(plan, bits.collect::<Result<_>>()?))
    }

    /// The arguments before WITHIN GROUP must be the same for all rows of a group.
    fn check_direct_arguments(
        &self,
        calls: &Calls,
        grouped: &[Grouped],
        ungrouped: &ColumnSet,
        group_by: &GroupBy,
    ) -> Result<()> {
        for (_, call) in calls.iter().filter(|(_, call)| call.function.ordered_set) {
            for mut direct in
                call.arguments[..call.arguments.len() - call.order.len()].iter().cloned()
            {
                replace_groups(&mut direct, grouped, false);
                let read = &direct.columns() & ungrouped;
                let mut loose =
                    read.into_iter().filter(|id| !grouped.iter().any(|it| it.column == *id));
                loose.try_for_each(|id| self.check_dependent(id, group_by))?;
            }
        }
        Ok(())
    }

    /// A column of the input for each grouping expression.
    fn grouping_columns(
        &mut self,
        input: Plan,
        available: &ColumnSet,
        group_by: &GroupBy,
        set: Option<ColumnId>,
    ) -> (Plan, Vec<ColumnId>) {
        let (mut computed, mut keys) = (Vec::new(), Vec::new());
        for expr in &group_by.exprs {
            let own = expr.as_column().filter(|id| available.contains(id));
            keys.push(own.unwrap_or_else(|| self.column_for(expr.clone(), "group", &mut computed)));
        }
        let left = extend(input, computed);
        let Some(set) = set else { return (left, keys) };
        let sets = &group_by.sets;
        let mut masked = Vec::new();
        for (place, key) in keys.iter_mut().enumerate() {
            let holding: Vec<_> = (0..sets.len()).filter(|it| sets[*it].contains(&place)).collect();
            if holding.len() < sets.len() {
                let null = Box::new(Expr::null(self.columns.ty(*key).clone()));
                let value = Expr::Case(vec![(is_among(set, holding), Expr::Column(*key))], null);
                *key = self.columns.add_like(*key);
                masked.push((*key, value));
            }
        }
        let (right, conditions) = (numbers(set, 0..sets.len()), Vec::new());
        let repeated = Join { kind: JoinKind::Inner, left, right, conditions, lateral: false };
        (extend(Node::Join(repeated).into(), masked), keys)
    }

    /// Groups by a column, and returns the column that holds it afterwards. That is another when
    /// values that differ are equal, as `'1 day'` and `'24 hours'` are.
    pub(crate) fn group_by_column(
        &mut self,
        column: ColumnId,
        groups: &mut Groups,
        calls: &mut Calls,
    ) -> Result<ColumnId> {
        let key = self.key(Expr::Column(column))?;
        if key.as_column() == Some(column) {
            groups.push((column, key));
            return Ok(column);
        }
        let name = self.columns.name(column).to_owned();
        self.column_for(key, &name, groups);
        self.any_value(column, calls)
    }

    fn any_value(&mut self, column: ColumnId, calls: &mut Calls) -> Result<ColumnId> {
        let call = self.aggregate_call("any_value", Expr::Column(column))?;
        let id = self.copy_column(column);
        calls.push((id, call));
        Ok(id)
    }

    /// A column that is not grouped may be read if its table's primary key is.
    fn check_dependent(&self, column: ColumnId, group_by: &GroupBy) -> Result<()> {
        let is_grouped = |id: &ColumnId| {
            let place = group_by.exprs.iter().position(|expr| expr.as_column() == Some(*id));
            place.is_some_and(|place| group_by.sets.iter().all(|set| set.contains(&place)))
        };
        let holds =
            |item: &&ScopeItem| item.columns.iter().any(|it| it.expr == Expr::Column(column));
        match self.level().items.iter().find(holds) {
            Some(item)
                if !item.primary_key.is_empty() && item.primary_key.iter().all(is_grouped) =>
            {
                Ok(())
            }
            item => Err(self.ungrouped(column, item)),
        }
    }

    fn ungrouped(&self, column: ColumnId, item: Option<&ScopeItem>) -> SqlError {
        let own = item.and_then(|it| it.columns.iter().find(|it| it.expr == Expr::Column(column)));
        let name = own.map_or(self.columns.name(column), |own| &own.name);
        let table = item.and_then(|item| item.name.as_ref()).map(|name| format!("{name}."));
        sql_error!(
            GroupingError,
            "column \"{}{name}\" must appear in the GROUP BY clause or be used in an aggregate \
             function",
            table.unwrap_or_default()
        )
        .at(self.level().read_at.get(&column).and_then(|span| self.position(*span)))
    }

    /// Also returns the column that holds each row's set. An empty set has its row even when there
    /// is no input.
    fn aggregate_sets(
        &mut self,
        input: Plan,
        mut groups: Groups,
        mut calls: Calls,
        set: ColumnId,
        sets: &[GroupingSet],
    ) -> Result<(Plan, Option<ColumnId>)> {
        groups.push((set, Expr::Column(set)));
        if !sets.iter().any(GroupingSet::is_empty) {
            return Ok((Node::Aggregate { input, groups, aggregates: calls }.into(), Some(set)));
        }
        let mut filled = Vec::new();
        for (id, call) in &mut calls {
            let empty = call.function.empty_value();
            if !empty.is_null() {
                let result = std::mem::replace(id, self.columns.add_like(*id));
                let empty = Expr::Constant(empty, call.function.returns.clone());
                filled.push((result, Expr::Coalesce(vec![Expr::Column(*id), empty])));
            }
        }
        let (wanted, either) = (self.columns.add_like(set), self.columns.add_like(set));
        filled.push((either, Expr::Coalesce(vec![Expr::Column(set), Expr::Column(wanted)])));
        let complete = Join {
            kind: JoinKind::Full,
            left: Node::Aggregate { input, groups, aggregates: calls }.into(),
            right: numbers(wanted, (0..sets.len()).filter(|it| sets[*it].is_empty())),
            conditions: vec![Expr::compare(CompareOp::Eq, Expr::Column(set), Expr::Column(wanted))],
            lateral: false,
        };
        Ok((extend(Node::Join(complete).into(), filled), Some(either)))
    }

    /// The value of a GROUPING call: a bit for each argument, set where the row's set lacks it.
    fn grouping_bits(
        &self,
        call: &GroupingCall,
        group_by: &GroupBy,
        set: Option<ColumnId>,
    ) -> Result<Expr> {
        let place = |argument| group_by.exprs.iter().position(|expr| expr == argument);
        let Some(places) = call.arguments.iter().map(place).collect::<Option<Vec<_>>>() else {
            let rule = "must be grouping expressions of the associated query level";
            let error = sql_error!(GroupingError, "arguments to GROUPING {rule}");
            return Err(error.at(self.position(call.span)));
        };
        let constant = |bits| Expr::Constant(integer(bits), SqlType::Int4);
        let Some(set) = set else { return Ok(constant(0)) };
        let mut sets_by_bits: BTreeMap<usize, Vec<usize>> = BTreeMap::new();
        for (number, held) in group_by.sets.iter().enumerate() {
            let bits =
                places.iter().fold(0, |bits, it| bits << 1 | usize::from(!held.contains(it)));
            sets_by_bits.entry(bits).or_default().push(number);
        }
        let arms =
            sets_by_bits.into_iter().map(|(bits, sets)| (is_among(set, sets), constant(bits)));
        Ok(Expr::Case(arms.collect(), Box::new(constant(0))))
    }
}
