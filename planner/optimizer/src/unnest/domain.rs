//! The general way to remove a dependent join.
//!
//! The *domain* is the distinct values of the outer columns that the right side reads. The right
//! side is computed once for the whole domain: each of its operators carries a copy of those
//! columns and treats each of their values apart, as a group or a partition. The left side then
//! joins to the result on the copies.
//!
//! ```text
//! left DEPENDENT JOIN right(x)    =>    WITH l AS (left), d AS (SELECT DISTINCT x FROM l)
//!                                       l JOIN right(d.x) ON l.x IS NOT DISTINCT FROM d.x
//! ```
//!
//! Both `l` and `d` are shared, never copied, so nesting cannot make a plan exponential.

use std::collections::HashMap;

use threescore_functions::{WindowFunction, comparison_key};
use threescore_plan::{
    ColumnId, ColumnSet, CompareOp, CteId, Expr, Frame, FrameBound, FrameExclude, FrameUnits, Join,
    JoinKind, Node, Plan, SortKey, WindowCall,
};
use threescore_types::{SqlType, Value};

use super::dependent::{plain_join, reads};
use super::{Unnester, sort_keys};
use crate::construct::{
    extend, filter, join, not_distinct, output_set, pass_also, passing, project,
};
use crate::safety::node_has_hazard;

/// A `With` that still lacks its body.
pub struct Shared {
    id: CteId,
    definition: Plan,
    output: Vec<ColumnId>,
}

impl Shared {
    pub fn around(self, body: Plan) -> Plan {
        Node::With { id: self.id, definition: self.definition, output: self.output, body }.into()
    }
}

impl Unnester<'_> {
    /// Makes the plan a CTE, and returns a reader of it that yields the very same columns.
    pub(super) fn share(&mut self, definition: Plan) -> (Plan, Shared) {
        let (id, output) = (self.new_cte(), definition.output());
        let reader = Node::CteScan { id, columns: output.iter().copied().zip(0..).collect() };
        (reader.into(), Shared { id, definition, output })
    }

    /// A dependent join whose right side does its risky work only for rows where `guard` is true.
    pub(super) fn guarded_join(
        &mut self,
        kind: JoinKind,
        left: Plan,
        right: Plan,
        guard: ColumnId,
    ) -> Plan {
        let mut outer = &right.free_columns() & &output_set(&left);
        outer.insert(guard);
        self.join_through_domain(kind, left, right, Vec::new(), outer, Some(guard))
    }

    pub(super) fn join_through_domain(
        &mut self,
        kind: JoinKind,
        mut left: Plan,
        right: Plan,
        conditions: Vec<Expr>,
        mut outer: ColumnSet,
        guard: Option<ColumnId>,
    ) -> Plan {
        // What is volatile runs for each row, even for rows that agree in all that it reads.
        let is_volatile =
            outer.iter().any(|id| guard != Some(*id)) && right.any_expr(&Expr::is_volatile);
        // A recursive UNION would take outer values such as '1 day' and '24 hours' for one.
        let has_aliases = |id: &ColumnId| !matches!(comparison_key(self.columns.ty(*id)), Ok(None));
        if is_volatile || (outer.iter().any(has_aliases) && has_distinct_recursion(&right)) {
            let number;
            (left, number) = self.numbered(left, Vec::new(), Vec::new());
            outer.insert(number);
        }
        let (left, shared_left) = self.share(left);
        let (mut originals, mut read, mut reached) = (Vec::new(), Vec::new(), Vec::new());
        for (place, id) in shared_left.output.iter().enumerate() {
            if outer.contains(id) && !originals.contains(id) {
                let copy = self.columns.add_like(*id);
                originals.push(*id);
                read.push((copy, place));
                reached.extend((guard == Some(*id)).then_some(Expr::Column(copy)));
            }
        }
        let groups = passing(read.iter().map(|(copy, _)| *copy));
        let input = filter(Node::CteScan { id: shared_left.id, columns: read }.into(), reached);
        let (_, domain) =
            self.share(Node::Aggregate { input, groups, aggregates: Vec::new() }.into());
        let mut pusher = Pusher {
            unnester: self,
            domain: domain.id,
            outer,
            originals: originals.clone(),
            guarded: guard.is_some(),
            widened: HashMap::new(),
        };
        let right = pusher.push(right);
        let mut on = not_distinct(&originals, &right.copies);
        on.extend(conditions);
        shared_left.around(domain.around(plain_join(kind, left, right.plan, on)))
    }

    /// Adds a column that numbers the rows of each partition.
    fn numbered(
        &mut self,
        input: Plan,
        partition: Vec<Expr>,
        order: Vec<SortKey>,
    ) -> (Plan, ColumnId) {
        let number = self.columns.add("row_number", SqlType::Int8);
        let frame = Frame {
            units: FrameUnits::Rows,
            start: FrameBound::Unbounded,
            end: FrameBound::CurrentRow,
            exclude: FrameExclude::NoOthers,
        };
        let function = WindowFunction::RowNumber;
        let calls =
            vec![(number, WindowCall { function, arguments: Vec::new(), filter: None, frame })];
        (Node::Window { input, partition, order, calls }.into(), number)
    }
}

fn has_distinct_recursion(plan: &Plan) -> bool {
    matches!(*plan.node, Node::Recursive { distinct: true, .. })
        || plan.inputs().into_iter().any(has_distinct_recursion)
}

/// Moves the dependent join down the right side until nothing below it depends on the left.
struct Pusher<'a, 'b> {
    unnester: &'a mut Unnester<'b>,
    domain: CteId,
    outer: ColumnSet,
    /// The outer columns in the order of the domain's.
    originals: Vec<ColumnId>,
    /// Whether the domain must also go below every hazard, so that an empty one prevents it.
    guarded: bool,
    /// CTEs that now carry the copies, with the place of the first.
    widened: HashMap<CteId, usize>,
}

/// A plan that yields, for each value of the domain, what the original would for that value.
struct Pushed {
    plan: Plan,
    copies: Vec<ColumnId>,
    /// The order that the original had, as columns, for a LIMIT or an aggregate above to use.
    order: Vec<SortKey>,
}

impl Pushed {
    fn unordered(plan: Plan, copies: Vec<ColumnId>) -> Self {
        Self { plan, copies, order: Vec::new() }
    }
}

impl Pusher<'_, '_> {
    fn depends(&self, plan: &Plan) -> bool {
        matches!(&*plan.node, Node::CteScan { id, .. } if self.widened.contains_key(id))
            || plan.exprs().into_iter().any(|expr| reads(expr, &self.outer))
            || (self.guarded && node_has_hazard(plan))
            || plan.inputs().into_iter().any(|input| self.depends(input))
    }

    fn new_copies(&mut self) -> Vec<ColumnId> {
        self.originals.iter().map(|id| self.unnester.columns.add_like(*id)).collect()
    }

    fn read_domain(&mut self) -> (Plan, Vec<ColumnId>) {
        let copies = self.new_copies();
        let columns = copies.iter().copied().zip(0..).collect();
        (Node::CteScan { id: self.domain, columns }.into(), copies)
    }

    fn redirect<'e>(&self, exprs: impl IntoIterator<Item = &'e mut Expr>, copies: &[ColumnId]) {
        let copy = |id| Some(Expr::Column(copies[self.originals.iter().position(|o| *o == id)?]));
        exprs.into_iter().for_each(|expr| expr.substitute(&copy));
    }

    fn push(&mut self, mut plan: Plan) -> Pushed {
        if !self.depends(&plan) && sort_keys(&plan).is_none() {
            let (domain, copies) = self.read_domain();
            let plan = match &*plan.node {
                Node::Values { columns, rows } if columns.is_empty() && rows.len() == 1 => domain,
                _ => join(JoinKind::Inner, plan, domain, Vec::new()),
            };
            return Pushed::unordered(plan, copies);
        }
        let copies = match &mut *plan.node {
            Node::Values { columns, rows } => {
                let (columns, rows) = (std::mem::take(columns), std::mem::take(rows));
                let union = self.unnester.values_as_union(columns, rows);
                return self.push(union);
            }
            Node::With { id, definition, output, body } => {
                if self.depends(definition) {
                    self.widened.insert(*id, output.len());
                    self.push_listed(definition, output);
                }
                let pushed = self.push(body.take());
                *body = pushed.plan;
                return Pushed { plan, ..pushed };
            }
            Node::CteScan { id, columns } => {
                let copies = self.new_copies();
                columns.extend(copies.iter().copied().zip(self.widened[id]..));
                copies
            }
            Node::Recursive { id, columns, seed, step, .. } => {
                self.widened.insert(*id, columns.len());
                self.push_listed(&mut seed.0, &mut seed.1);
                self.push_listed(&mut step.0, &mut step.1);
                self.append_copies(columns)
            }
            Node::UnionAll { columns, inputs } => {
                inputs.iter_mut().for_each(|(input, listed)| self.push_listed(input, listed));
                self.append_copies(columns)
            }
            Node::Join(_) => return self.push_join(plan),
            _ => return self.push_through(plan),
        };
        Pushed::unordered(plan, copies)
    }

    fn push_listed(&mut self, plan: &mut Plan, listed: &mut Vec<ColumnId>) {
        let pushed = self.push(plan.take());
        *plan = pushed.plan;
        listed.extend(pushed.copies);
    }

    fn append_copies(&mut self, columns: &mut Vec<ColumnId>) -> Vec<ColumnId> {
        let copies = self.new_copies();
        columns.extend(&copies);
        copies
    }

    /// For the operators with one input.
    fn push_through(&mut self, mut plan: Plan) -> Pushed {
        let Pushed { plan: below, copies, mut order } = self.push(plan.inputs_mut()[0].take());
        *plan.inputs_mut()[0] = below;
        self.redirect(plan.exprs_mut(), &copies);
        let keys = || copies.iter().copied().map(Expr::Column);
        match &mut *plan.node {
            Node::Project { columns, .. } => {
                let sorted_by = order.iter().filter_map(|key| key.expr.as_column());
                pass_also(columns, copies.iter().copied().chain(sorted_by));
            }
            Node::Sort { input, keys } => {
                order = std::mem::take(keys);
                let computed = order.iter_mut().map(|key| {
                    let ty = key.expr.ty(self.unnester.columns);
                    let id = self.unnester.columns.add("order", ty);
                    (id, std::mem::replace(&mut key.expr, Expr::Column(id)))
                });
                plan = extend(input.take(), computed.collect());
            }
            Node::Limit { input, offset, fetch } => {
                plan = self.limit_each(input.take(), keys().collect(), &order, *offset, *fetch);
            }
            Node::Window { partition, .. } => partition.extend(keys()),
            Node::Aggregate { .. } => return self.aggregate_each(plan, copies, &order),
            _ => {}
        }
        Pushed { plan, copies, order }
    }

    fn limit_each(
        &mut self,
        input: Plan,
        partition: Vec<Expr>,
        order: &[SortKey],
        offset: u64,
        fetch: Option<u64>,
    ) -> Plan {
        let (numbered, number) = self.unnester.numbered(input, partition, order.to_vec());
        let bound = |op, rows: u64| {
            let rows = Value::Int(i64::try_from(rows).unwrap_or(i64::MAX));
            Expr::compare(op, Expr::Column(number), Expr::Constant(rows, SqlType::Int8))
        };
        let mut predicates = Vec::from_iter((offset > 0).then(|| bound(CompareOp::Gt, offset)));
        predicates.extend(fetch.map(|fetch| bound(CompareOp::LtEq, offset.saturating_add(fetch))));
        filter(numbered, predicates)
    }

    fn aggregate_each(
        &mut self,
        mut plan: Plan,
        copies: Vec<ColumnId>,
        order: &[SortKey],
    ) -> Pushed {
        let Node::Aggregate { groups, aggregates, .. } = &mut *plan.node else {
            return Pushed::unordered(plan, copies);
        };
        for (_, call) in aggregates.iter_mut() {
            if call.order.is_empty() && !call.distinct && call.function.name.ends_with("_agg") {
                call.order = order.to_vec();
            }
        }
        let yields_row_for_nothing = groups.is_empty();
        groups.extend(passing(copies.iter().copied()));
        if !yields_row_for_nothing {
            return Pushed::unordered(plan, copies);
        }
        let mut columns = self.unnester.with_empty_values(aggregates);
        let (domain, all) = self.read_domain();
        columns.extend(passing(all.iter().copied()));
        let complete = join(JoinKind::Left, domain, plan, not_distinct(&all, &copies));
        Pushed::unordered(project(complete, columns), all)
    }

    fn push_join(&mut self, mut plan: Plan) -> Pushed {
        let Node::Join(Join { kind, left, right, conditions, .. }) = &mut *plan.node else {
            return self.push(plan);
        };
        if *kind == JoinKind::Inner && !self.depends(left) && self.depends(right) {
            std::mem::swap(left, right);
        }
        let mut copies = Vec::new();
        self.push_listed(left, &mut copies);
        let is_full = *kind == JoinKind::Full;
        let mut on_right = Vec::new();
        if is_full || self.depends(right) {
            self.push_listed(right, &mut on_right);
            conditions.splice(0..0, not_distinct(&copies, &on_right));
        }
        self.redirect(plan.exprs_mut(), &copies);
        if !is_full {
            return Pushed::unordered(plan, copies);
        }
        let merged = self.new_copies();
        let either = (copies.into_iter().zip(on_right))
            .map(|(a, b)| Expr::Coalesce(vec![Expr::Column(a), Expr::Column(b)]));
        Pushed::unordered(extend(plan, merged.iter().copied().zip(either).collect()), merged)
    }
}
