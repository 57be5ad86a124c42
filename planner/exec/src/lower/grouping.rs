//! Lowers aggregates and windows, which need the rows of each group in one place.

use threescore_plan::{
    AggregateCall, ColumnId, ColumnSet, Expr, FrameBound, Plan, SortKey, WindowCall,
};
use threescore_types::Result;

use super::placement::{Origin, Placement, moved, renamed_origins, underlying_column};
use super::simple::{copies_in, direction};
use super::{Lowered, Lowering, PARTITION_ROWS_MIN, Shape, also_reading};
use crate::aggregate::{self, Aggregate, CallInputs};
use crate::batch;
use crate::eval::Projection;
use crate::explain::{Detail, Label};
use crate::windowing::{self, Window};

/// Up to this many groups, each lane aggregates what it reads and the results are merged. Past it
/// their tables leave the CPU's cache, and shuffling the rows first is cheaper.
const MERGED_GROUPS_MAX: f64 = 200_000.0;

/// What a call's accumulator is given: the arguments, then the keys of its ORDER BY.
fn inputs_of(call: &AggregateCall) -> Vec<Expr> {
    let mut inputs: Vec<Expr> =
        call.arguments.iter().chain(call.order.iter().map(|key| &key.expr)).cloned().collect();
    if inputs.is_empty() {
        inputs.push(Expr::boolean(true));
    }
    inputs
}

/// A filter on a grouping key removes whole groups, so it may be applied below the grouping.
fn below_grouping(mut origins: Vec<Origin>) -> Vec<Origin> {
    origins.iter_mut().for_each(|origin| origin.is_below_grouping = true);
    origins
}

impl Lowering {
    pub(super) fn aggregate(
        &mut self,
        input: Plan,
        groups: Vec<(ColumnId, Expr)>,
        aggregates: Vec<(ColumnId, AggregateCall)>,
        rows: f64,
    ) -> Result<Lowered> {
        let keys: Vec<Expr> = groups.iter().map(|(_, key)| key.clone()).collect();
        let call_inputs: Vec<Vec<Expr>> =
            aggregates.iter().map(|(_, call)| inputs_of(call)).collect();
        let filters = aggregates.iter().filter_map(|(_, call)| call.filter.as_ref());
        let read = also_reading(
            &ColumnSet::new(),
            keys.iter().chain(call_inputs.iter().flatten()).chain(filters),
        );
        let mut input = self.lower(input, &read)?;
        let mut is_partitioned = input.placement.keeps_together(keys.iter());
        if !is_partitioned
            && !keys.is_empty()
            && rows > MERGED_GROUPS_MAX
            && !keys.iter().any(Expr::is_volatile)
        {
            input = self.shuffle(input, keys.clone())?;
            is_partitioned = true;
        }

        let scope = self.scope(&input.layout);
        let (mut shared, mut calls) = (keys.clone(), Vec::new());
        for ((_, call), exprs) in aggregates.iter().zip(call_inputs) {
            let order: Vec<_> =
                call.order.iter().map(|key| (key.expr.ty(&self.columns), direction(key))).collect();
            let schema = batch::schema_of(exprs.iter().map(|expr| expr.ty(&self.columns).arrow()));
            let inputs = match &call.filter {
                Some(filter) => {
                    CallInputs::Filtered(scope.evaluator(filter)?, Projection::new(&exprs, scope)?)
                }
                None => {
                    let start = shared.len();
                    shared.extend(exprs);
                    CallInputs::Shared(start..shared.len())
                }
            };
            calls.push(aggregate::Call::new(
                call.function.udaf(call.distinct, &order, &self.run.functions),
                schema,
                inputs,
            )?);
        }
        let inputs = Projection::new(&shared, scope)?;

        let layout: Vec<ColumnId> =
            groups.iter().map(|(id, _)| *id).chain(aggregates.iter().map(|(id, _)| *id)).collect();
        let copies = copies_in(&groups);
        let origins = below_grouping(renamed_origins(&input.origins, &copies));
        let (title, partitions, placement, origins) = match input.placement {
            Placement::Hashed(_) if is_partitioned => (
                "Aggregate in each distribution",
                input.step.partitions,
                input.placement.renamed(&copies),
                origins,
            ),
            _ if is_partitioned => ("Aggregate", 1, Placement::Single, origins),
            _ => ("Aggregate of partial results", 1, Placement::Single, moved(origins)),
        };
        let label = Label::new(title).with("Group Key", Detail::List(keys));
        let shape = Shape {
            rows,
            partitions,
            schema: self.schema(&layout),
            ..Shape::like(&input.step, label)
        };
        let operator = Aggregate {
            input: input.step,
            is_partitioned,
            inputs,
            keys: groups.len(),
            calls,
            schema: shape.schema.clone(),
        };
        Ok(Lowered { step: self.step(operator, shape), layout, placement, origins })
    }

    pub(super) fn window(
        &mut self,
        input: Plan,
        partition: Vec<Expr>,
        order: Vec<SortKey>,
        calls: Vec<(ColumnId, WindowCall)>,
        needed: &ColumnSet,
    ) -> Result<Lowered> {
        let mut read =
            also_reading(needed, partition.iter().chain(order.iter().map(|key| &key.expr)));
        for (_, call) in &calls {
            let bounds =
                [&call.frame.start, &call.frame.end].into_iter().flat_map(|bound| match bound {
                    FrameBound::Value { key, edge } => vec![key, edge],
                    _ => Vec::new(),
                });
            read = also_reading(&read, call.arguments.iter().chain(&call.filter).chain(bounds));
        }
        let mut input = self.lower(input, &read)?;
        if !input.placement.keeps_together(partition.iter()) {
            let can_shuffle = !partition.is_empty() && !partition.iter().any(Expr::is_volatile);
            input = match can_shuffle && input.rows() > PARTITION_ROWS_MIN {
                true => self.shuffle(input, partition.clone())?,
                false => self.gather(input),
            };
        }
        let scope = self.scope(&input.layout);
        let layout: Vec<ColumnId> =
            input.layout.iter().copied().chain(calls.iter().map(|(id, _)| *id)).collect();
        let compile = |(id, call)| windowing::Call::new(call, self.columns.ty(id).clone(), scope);
        let operator = Window {
            partition: Projection::new(&partition, scope)?,
            order: Projection::new(order.iter().map(|key| &key.expr), scope)?,
            directions: order.iter().map(direction).collect(),
            calls: calls.into_iter().map(compile).collect::<Result<_>>()?,
            schema: self.schema(&layout),
            input: input.step.clone(),
        };
        input.origins.retain(|origin| {
            partition.iter().any(|key| underlying_column(key) == Some(origin.column))
        });
        let label = Label::new("Window")
            .with("Partition Key", Detail::List(partition))
            .with("Sort Key", Detail::Order(order));
        let shape = Shape { schema: operator.schema.clone(), ..Shape::like(&input.step, label) };
        Ok(Lowered {
            step: self.step(operator, shape),
            layout,
            placement: input.placement.unordered(),
            origins: below_grouping(input.origins),
        })
    }
}
