//! Lowers the nodes where rows begin, other than tables: constants and common table expressions.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use threescore_functions::comparison_key;
use threescore_plan::{ColumnId, ColumnSet, CteId, Expr, Plan};
use threescore_types::{Result, SqlError, array_of};

use super::placement::Placement;
use super::{Lowered, Lowering, Shape};
use crate::batch;
use crate::distributed::Residence;
use crate::eval::Projection;
use crate::explain::Label;
use crate::lanes::Once;
use crate::movement::{PassThrough, Stored, StoredScan};
use crate::recursive::Recursive;
use crate::relational::{Batches, Values, ValuesPart};
use crate::step::Step;

#[derive(Clone)]
pub struct Cte {
    stored: Arc<Once<Stored>>,
    partitions: usize,
    residence: Option<Residence>,
    layout: Vec<ColumnId>,
    placement: Placement,
}

impl Lowering {
    pub(super) fn values(&self, layout: Vec<ColumnId>, rows: Vec<Vec<Expr>>) -> Result<Lowered> {
        let column = |(place, id): (usize, &ColumnId)| {
            let (mut parts, mut constants) = (Vec::new(), Vec::new());
            for expr in rows.iter().map(|row| Some(&row[place])).chain([None]) {
                if let Some(Expr::Constant(value, _)) = expr {
                    constants.push(value);
                    continue;
                }
                if !constants.is_empty() {
                    parts.push(ValuesPart::Constants(array_of(
                        std::mem::take(&mut constants),
                        self.columns.ty(*id),
                    )?));
                }
                parts.extend(
                    expr.map(|expr| self.scope(&[]).evaluator(expr))
                        .transpose()?
                        .map(ValuesPart::Computed),
                );
            }
            Ok(parts)
        };
        let columns = layout.iter().enumerate().map(column).collect::<Result<_>>()?;
        let schema = self.schema(&layout);
        let label = Label::new(if layout.is_empty() { "Result" } else { "Values" });
        let shape = self.leaf(label, rows.len() as f64, schema.clone());
        Ok(single(self.step(Values { columns, rows: rows.len(), schema }, shape), layout))
    }

    pub(super) fn batches(
        &self,
        name: &str,
        columns: Vec<(ColumnId, usize)>,
        batches: &[RecordBatch],
    ) -> Result<Lowered> {
        let (layout, places): (Vec<ColumnId>, Vec<usize>) = columns.into_iter().unzip();
        let schema = self.schema(&layout);
        let select = |rows: &RecordBatch| {
            batch::assemble(&schema, batch::select(rows, &places), rows.num_rows())
        };
        let operator = Batches(batches.iter().map(select).collect::<Result<_>>()?);
        let rows = batches.iter().map(|rows| rows.num_rows() as f64).sum();
        let shape = self.leaf(Label::new(format!("Scan on {name}")), rows, schema);
        Ok(single(self.step(operator, shape), layout))
    }

    pub(super) fn with(
        &mut self,
        id: CteId,
        definition: Plan,
        output: Vec<ColumnId>,
        body: Plan,
        needed: &ColumnSet,
    ) -> Result<Lowered> {
        let Lowered { step, layout, placement, .. } = self.lower_exactly(definition, &output)?;
        let definition = step.report.clone();
        let cte = Cte {
            partitions: step.partitions,
            residence: step.residence.clone(),
            stored: Arc::new(Stored::from_step(step)),
            layout,
            placement,
        };
        let shadowed = self.ctes.insert(id, cte);
        let body = self.lower(body, needed)?;
        self.ctes.extend(shadowed.map(|cte| (id, cte)));
        let mut shape = Shape::like(&body.step, Label::new(format!("With CTE {}", id.0)));
        shape.inputs.insert(0, definition);
        Ok(Lowered { step: self.step(PassThrough(body.step), shape), ..body })
    }

    pub(super) fn cte_scan(
        &self,
        id: CteId,
        columns: Vec<(ColumnId, usize)>,
        rows: f64,
    ) -> Result<Lowered> {
        let cte = self
            .ctes
            .get(&id)
            .ok_or_else(|| SqlError::internal("a WITH query is read outside its scope"))?;
        let copies: Vec<_> =
            columns.iter().map(|&(column, place)| (column, cte.layout[place])).collect();
        let (layout, places): (Vec<ColumnId>, Vec<usize>) = columns.into_iter().unzip();
        let schema = self.schema(&layout);
        let scan = StoredScan { stored: cte.stored.clone(), places, schema: schema.clone() };
        let label = Label::new(format!("Scan on CTE {}", id.0));
        let (partitions, residence) = (cte.partitions, cte.residence.clone());
        let step =
            self.step(scan, Shape { partitions, residence, ..self.leaf(label, rows, schema) });
        Ok(Lowered { step, layout, placement: cte.placement.renamed(&copies), origins: Vec::new() })
    }

    pub(super) fn recursive(
        &mut self,
        id: CteId,
        layout: Vec<ColumnId>,
        [(seed, seed_output), (step, step_output)]: [(Plan, Vec<ColumnId>); 2],
        distinct: bool,
        rows: f64,
    ) -> Result<Lowered> {
        let seed = self.lower_exactly(seed, &seed_output)?;
        let seed = self.gather(seed).step;
        // A round is too short to be worth sending to the nodes.
        let (lowering, cte_layout) = (Self { delegate: None, ..self.clone() }, layout.clone());
        let round = move |last_round: Once<Stored>| {
            let mut lowering = lowering.clone();
            let cte = Cte {
                stored: Arc::new(last_round),
                partitions: 1,
                residence: None,
                layout: cte_layout.clone(),
                placement: Placement::Single,
            };
            lowering.ctes.insert(id, cte);
            let round = lowering.lower_exactly(step.clone(), &step_output)?;
            Ok(lowering.gather(round).step)
        };
        let example = round(Stored::from_pile(Vec::new()))?;
        let mut shape =
            Shape { rows, ..Shape::like(&seed, Label::new(format!("Recursive CTE {}", id.0))) };
        shape.inputs.push(example.report);
        let distinct = distinct.then(|| self.row_keys(&layout)).transpose()?;
        let step = self.step(Recursive { seed, round: Box::new(round), distinct }, shape);
        Ok(Lowered { placement: Placement::Sorted, ..single(step, layout) })
    }

    /// Keys that are equal just when rows are, and their types.
    fn row_keys(&self, layout: &[ColumnId]) -> Result<(Projection, SchemaRef)> {
        let key = |id: &ColumnId| {
            let (key, column) = (comparison_key(self.columns.ty(*id))?, Expr::Column(*id));
            Ok(key.map_or(column.clone(), |key| Expr::Call(key, vec![column])))
        };
        let keys: Vec<Expr> = layout.iter().map(key).collect::<Result<_>>()?;
        let types = batch::schema_of(keys.iter().map(|key| key.ty(&self.columns).arrow()));
        Ok((Projection::new(&keys, self.scope(layout))?, types))
    }
}

fn single(step: Step, layout: Vec<ColumnId>) -> Lowered {
    Lowered { step, layout, placement: Placement::Single, origins: Vec::new() }
}
