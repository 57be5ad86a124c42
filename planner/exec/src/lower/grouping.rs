//! Lowers aggregates and windows, which need the rows of each group in one place.

use std::sync::Arc;

use threescore_plan::{
    AggregateCall, ColumnId, ColumnSet, Expr, FrameBound, Plan, SortKey, WindowCall,
};
use threescore_types::Result;

use super::moves::gathered;
use super::placement::{Origin, Placement, renamed_origins, underlying_column};
use super::residence::is_scattered;
use super::simple::{copies_in, direction};
use super::{Lowered, Lowering, PARTITION_ROWS_MIN, Shape, also_reading};
use crate::aggregate::{Absorb, Aggregate, Call, CallInputs, Grouping, MergeStates};
use crate::distributed::Exchange;
use crate::eval::Projection;
use crate::explain::{Detail, Label};
use crate::movement::Dealt;
use crate::step::Step;
use crate::windowing::{self, Window};

/// Up to this many groups in all lanes together, one lane merges them. Past it they are shuffled,
/// so that merging and all that follows use every core.
const MERGED_GROUPS_MAX: f64 = 400_000.0;

/// What a call's fold is given: the arguments, then the keys of its ORDER BY.
fn inputs_of(call: &AggregateCall) -> impl Iterator<Item = &Expr> {
    call.arguments.iter().chain(call.order.iter().map(|key| &key.expr))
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
        let call_inputs = aggregates.iter().flat_map(|(_, call)| inputs_of(call));
        let filters = aggregates.iter().filter_map(|(_, call)| call.filter.as_ref());
        let read = also_reading(&ColumnSet::new(), keys.iter().chain(call_inputs).chain(filters));
        let mut input = self.lower(input, &read)?;
        input.step = self.pinned(input.step);
        let layout: Vec<ColumnId> =
            groups.iter().map(|(id, _)| *id).chain(aggregates.iter().map(|(id, _)| *id)).collect();
        let grouping = Arc::new(self.grouping(&keys, &aggregates, &input, &layout)?);
        let mut is_partitioned = input.placement.keeps_together(keys.iter());
        let mut absorbed = None;
        let can_shuffle = !keys.is_empty() && !keys.iter().any(Expr::is_volatile);
        if !is_partitioned && can_shuffle && rows * self.lanes as f64 > MERGED_GROUPS_MAX {
            if grouping.reduces() {
                absorbed = Some(self.absorb(&mut input.step, &keys, &grouping));
            }
            input = self.shuffle(input, keys.clone())?;
            is_partitioned = true;
        }

        let copies = copies_in(&groups);
        let origins = below_grouping(renamed_origins(&input.origins, &copies));
        let source = input.step;
        let (title, placement, origins) = match input.placement {
            Placement::Hashed(_) if is_partitioned => {
                ("Aggregate in each distribution", input.placement.renamed(&copies), origins)
            }
            _ if is_partitioned => ("Aggregate", Placement::Single, origins),
            _ => ("Aggregate of partial results", Placement::Single, gathered(origins, &source)),
        };
        let label = Label::new(title).with("Group Key", Detail::List(keys));
        let shape = match placement {
            Placement::Single => self.in_one(&source, label),
            _ => Shape::like(&source, label),
        };
        let shape = Shape { rows, schema: self.schema(&layout), ..shape };
        let yields_states = !is_partitioned && is_scattered(&source);
        let (input, own) = (source.clone(), grouping.clone());
        let operator = Aggregate { input, is_partitioned, absorbed, yields_states, grouping: own };
        let step = if yields_states {
            let states = Arc::new(self.exchange(Arc::new(operator), &source));
            self.step(MergeStates { states, grouping }, shape)
        } else {
            self.step(operator, shape)
        };
        Ok(Lowered { step, layout, placement, origins })
    }

    /// Puts an [`Absorb`] above the step, and gives the states that it makes.
    fn absorb(&self, step: &mut Step, keys: &[Expr], grouping: &Arc<Grouping>) -> Arc<Exchange> {
        let types = keys.iter().map(|key| key.ty(&self.columns)).collect();
        let states = Arc::new(Dealt::new(types, self.hashed_partitions, &self.run));
        let absorb = Absorb::new(step, grouping.clone(), states.clone());
        let (mut shape, lanes) = (Shape::like(step, Label::hidden()), absorb.lanes());
        // Each host numbers its own lanes.
        shape.partitions = lanes;
        shape.residence.iter_mut().for_each(|it| it.partitions = (0..lanes).collect());
        *step = self.step(absorb, shape);
        Arc::new(self.exchange(states, step))
    }

    fn grouping(
        &self,
        keys: &[Expr],
        aggregates: &[(ColumnId, AggregateCall)],
        input: &Lowered,
        layout: &[ColumnId],
    ) -> Result<Grouping> {
        let scope = self.scope(&input.layout);
        let (mut shared, mut calls) = (keys.to_vec(), Vec::new());
        for (_, call) in aggregates {
            let inputs = match &call.filter {
                Some(filter) => CallInputs::Filtered(
                    scope.evaluator(filter)?,
                    Projection::new(inputs_of(call), scope)?,
                ),
                None => {
                    let start = shared.len();
                    shared.extend(inputs_of(call).cloned());
                    CallInputs::Shared(start..shared.len())
                }
            };
            let order = call.order.iter().map(|key| (key.expr.ty(&self.columns), direction(key)));
            let (function, distinct) = (call.function.clone(), call.distinct);
            calls.push(Call { function, distinct, order: order.collect(), inputs });
        }
        Ok(Grouping {
            inputs: Projection::new(&shared, scope)?,
            keys: keys.len(),
            calls,
            schema: self.schema(layout),
            run: self.run.clone(),
        })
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
        let is_divisible = !partition.is_empty() && !partition.iter().any(Expr::is_volatile);
        if !input.placement.keeps_together(partition.iter()) {
            input = match is_divisible && input.rows() > PARTITION_ROWS_MIN {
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
            is_divisible,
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
