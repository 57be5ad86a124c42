//! Lowers filters, projections, sorts, limits and unions.

use std::sync::Arc;

use arrow::compute::SortOptions;
use threescore_plan::{ColumnId, ColumnSet, Expr, Node, Plan, SetCall, SortKey};
use threescore_types::Result;

use super::moves::gathered;
use super::placement::{Placement, moved, renamed_origins};
use super::residence::is_scattered;
use super::{Lowered, Lowering, Shape, also_reading};
use crate::batch;
use crate::eval::{Predicates, Projection};
use crate::explain::{Detail, Label};
use crate::project_set::ProjectSet;
use crate::relational::{Filter, Limit, Project, UnionAll};
use crate::sort::{MergeSorted, Sort};

/// The outputs that only copy a column, each with that column.
pub fn copies_in(columns: &[(ColumnId, Expr)]) -> Vec<(ColumnId, ColumnId)> {
    columns.iter().filter_map(|(id, expr)| Some((*id, expr.as_column()?))).collect()
}

pub fn direction(key: &SortKey) -> SortOptions {
    SortOptions { descending: key.descending, nulls_first: key.nulls_first }
}

impl Lowering {
    pub(super) fn filter(
        &mut self,
        input: Plan,
        predicates: Vec<Expr>,
        needed: &ColumnSet,
        rows: f64,
    ) -> Result<Lowered> {
        let input = match *input.node {
            Node::Files(scan) => self.files(scan, &predicates, input.rows)?,
            _ => self.lower(input, &also_reading(needed, &predicates))?,
        };
        let (layout, output) = input.keep(needed);
        let compiled = Predicates::new(&predicates, self.scope(&input.layout))?;
        let label = Label::new("Filter").with("Condition", Detail::Conditions(predicates));
        let shape = Shape { rows, schema: self.schema(&layout), ..Shape::like(&input.step, label) };
        let filter = Filter {
            input: input.step,
            predicates: compiled,
            output,
            schema: shape.schema.clone(),
        };
        Ok(Lowered { step: self.step(filter, shape), layout, ..input })
    }

    /// Yields `columns`, followed by `extra` ones that have no id.
    pub(super) fn project(
        &self,
        input: Lowered,
        columns: Vec<(ColumnId, Expr)>,
        extra: &[&Expr],
    ) -> Result<Lowered> {
        let copies = copies_in(&columns);
        let (placement, origins) =
            (input.placement.renamed(&copies), renamed_origins(&input.origins, &copies));
        let layout = columns.iter().map(|(id, _)| *id).collect();
        let exprs = || columns.iter().map(|(_, expr)| expr).chain(extra.iter().copied());
        let only_renames = input.step.schema.fields().len() == input.layout.len()
            && exprs().map(Expr::as_column).eq(input.layout.iter().copied().map(Some));
        if only_renames {
            return Ok(Lowered { step: input.step, layout, placement, origins });
        }
        let projection = Projection::new(exprs(), self.scope(&input.layout))?;
        let schema = batch::schema_of(exprs().map(|expr| expr.ty(&self.columns).arrow()));
        let shape = Shape { schema: schema.clone(), ..Shape::like(&input.step, Label::hidden()) };
        Ok(Lowered {
            step: self.step(Project { input: input.step, projection, schema }, shape),
            layout,
            placement,
            origins,
        })
    }

    pub(super) fn project_set(
        &mut self,
        input: Plan,
        calls: Vec<SetCall>,
        ordinality: Option<ColumnId>,
        needed: &ColumnSet,
        rows: f64,
    ) -> Result<Lowered> {
        let input = self
            .lower(input, &also_reading(needed, calls.iter().flat_map(|call| &call.arguments)))?;
        let (mut layout, kept) = input.keep(needed);
        layout.extend(calls.iter().flat_map(|call| &call.columns).chain(&ordinality));
        let names: Vec<&str> = calls.iter().map(|call| call.function.name.as_str()).collect();
        let label = Label::new(format!("Function Scan on {}", names.join(", ")));
        let shape = Shape { rows, schema: self.schema(&layout), ..Shape::like(&input.step, label) };
        let compile = |call: SetCall| {
            Ok((call.function, Projection::new(&call.arguments, self.scope(&input.layout))?))
        };
        let calls = calls.into_iter().map(compile).collect::<Result<_>>()?;
        let operator = ProjectSet {
            input: input.step,
            kept,
            calls,
            has_ordinality: ordinality.is_some(),
            schema: shape.schema.clone(),
        };
        Ok(Lowered {
            step: self.step(operator, shape),
            layout,
            placement: input.placement,
            origins: input.origins,
        })
    }

    /// `wanted` is how many of the first rows will be read, if that is known.
    pub(super) fn sort(
        &mut self,
        input: Plan,
        keys: Vec<SortKey>,
        wanted: Option<u64>,
        needed: &ColumnSet,
    ) -> Result<Lowered> {
        let input = self.lower(input, &also_reading(needed, keys.iter().map(|key| &key.expr)))?;
        if keys.is_empty() {
            return Ok(input);
        }
        let kept = input.keep(needed).0;
        let mut extra = Vec::new();
        let mut places = Vec::new();
        for key in &keys {
            let place = kept.iter().position(|&id| key.expr.as_column() == Some(id));
            places.push((place.unwrap_or(kept.len() + extra.len()), direction(key)));
            extra.extend(place.is_none().then_some(&key.expr));
        }
        let columns: Vec<_> = kept.iter().map(|&id| (id, Expr::Column(id))).collect();
        let input = self.project(input, columns.clone(), &extra)?;
        let label = Label::new(if wanted.is_some() { "Top-N Sort" } else { "Sort" })
            .with("Sort Key", Detail::Order(keys));
        let source = self.pinned(input.step);
        let (shape, origins) = (self.in_one(&source, label), gathered(input.origins, &source));
        let sort = Sort { input: source.clone(), keys: places, wanted };
        let step = if is_scattered(&source) {
            let sort = Arc::new(sort);
            self.step(MergeSorted { parts: self.exchange(sort.clone(), &source), sort }, shape)
        } else {
            self.step(sort, shape)
        };
        let sorted = Lowered { step, layout: input.layout, placement: Placement::Sorted, origins };
        self.project(sorted, columns, &[])
    }

    pub(super) fn limit(
        &mut self,
        input: Plan,
        offset: u64,
        fetch: Option<u64>,
        needed: &ColumnSet,
        rows: f64,
    ) -> Result<Lowered> {
        let input =
            self.lower_first_rows(input, fetch.map(|fetch| fetch.saturating_add(offset)), needed)?;
        let input = self.gather(input);
        let shape = Shape { rows, ..Shape::like(&input.step, Label::new("Limit")) };
        let limit = Limit { input: input.step, offset, fetch: fetch.unwrap_or(u64::MAX) };
        Ok(Lowered { step: self.step(limit, shape), origins: Vec::new(), ..input })
    }

    pub(super) fn union_all(
        &mut self,
        columns: Vec<ColumnId>,
        inputs: Vec<(Plan, Vec<ColumnId>)>,
        needed: &ColumnSet,
        rows: f64,
    ) -> Result<Lowered> {
        let (layout, places): (Vec<ColumnId>, Vec<usize>) =
            columns.into_iter().zip(0..).filter(|(id, _)| needed.contains(id)).unzip();
        let (mut steps, mut origins, mut is_single) = (Vec::new(), Vec::new(), true);
        for (plan, output) in inputs {
            let output: Vec<ColumnId> = places.iter().map(|&place| output[place]).collect();
            let input = self.lower_exactly(plan, &output)?;
            is_single &= matches!(input.placement, Placement::Single | Placement::Sorted);
            origins.extend(renamed_origins(
                &input.origins,
                &layout.iter().copied().zip(output).collect::<Vec<_>>(),
            ));
            steps.push(self.pinned(input.step));
        }
        let parts = steps.iter().flat_map(|it| (0..it.partitions).map(|at| vec![(it.clone(), at)]));
        let (mut partitions, mut residence) = (Vec::from_iter(parts), self.side_by_side(&steps));
        if partitions.len() == steps.len() {
            (partitions, residence) = (vec![partitions.concat()], self.on_first_host(1));
        }
        let shape = Shape {
            label: Label::new("Union All"),
            rows,
            schema: self.schema(&layout),
            partitions: partitions.len(),
            residence,
            inputs: steps.iter().map(|step| step.report.clone()).collect(),
        };
        let placement = if is_single { Placement::Single } else { Placement::Spread };
        Ok(Lowered {
            step: self.step(UnionAll { partitions }, shape),
            layout,
            placement,
            origins: moved(origins),
        })
    }
}
