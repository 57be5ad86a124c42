//! Lowers the nodes where rows begin: tables, constants and common table expressions.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use itertools::Itertools;
use threescore_functions::comparison_key;
use threescore_plan::{self as plan, ColumnId, ColumnSet, CteId, Expr, Plan, ScanColumn};
use threescore_storage::Distribution;
use threescore_types::{Result, SqlError, array_of};

use super::placement::{KeyPart, Origin, Placement};
use super::{Lowered, Lowering, Shape, partitions_for};
use crate::batch;
use crate::eval::Projection;
use crate::explain::{Detail, Label};
use crate::lanes::Once;
use crate::movement::{PassThrough, Stored, StoredScan};
use crate::recursive::Recursive;
use crate::relational::{Batches, Values, ValuesPart};
use crate::scan::{Access, Conditions, Request, Scan, Split};
use crate::step::Step;

#[derive(Clone)]
pub struct Cte {
    stored: Arc<Once<Stored>>,
    partitions: usize,
    layout: Vec<ColumnId>,
    placement: Placement,
}

impl Lowering {
    pub(super) fn scan(&self, scan: plan::Scan, needed: &ColumnSet, rows: f64) -> Result<Lowered> {
        let plan::Scan { table, alias, columns, filters } = scan;
        let (read, columns): (Vec<ColumnId>, Vec<ScanColumn>) = columns.into_iter().unzip();
        let conditions = Conditions::new(&filters, self.scope(&read))?;
        let request = Request {
            table: &table,
            ids: &read,
            columns: &columns,
            filters: &filters,
            conditions: &conditions,
            estimated_rows: rows,
        };
        let access = Access::choose(&self.reader, &request)?;
        let scanned_rows: usize = access.chunks.iter().map(|chunk| chunk.rows()).sum();
        self.run.reads_data.store(true, Relaxed);
        self.run.scanned_rows.fetch_add(scanned_rows, Relaxed);
        let evenly = Split::Evenly { partitions: partitions_for(scanned_rows as f64) };
        let (placement, split, distribution) = match &table.distribution {
            Distribution::RoundRobin => (Placement::Spread, evenly, "ROUND_ROBIN".to_owned()),
            Distribution::Replicate => {
                self.reader.request_replica(&table);
                (Placement::Replicated, evenly, "REPLICATE".to_owned())
            }
            Distribution::Hash(key) => {
                let key: Vec<usize> =
                    key.iter().filter_map(|&number| table.column_index(number)).collect();
                let places = |column: usize| {
                    columns.iter().positions(move |read| *read == ScanColumn::Stored(column))
                };
                let part = |&column: &usize| KeyPart {
                    ty: table.columns[column].ty.clone(),
                    columns: places(column).map(|place| read[place]).collect(),
                };
                let only = access.distribution;
                let names = key.iter().map(|&column| &table.columns[column].name).join(", ");
                let text = format!(
                    "HASH({names}){}",
                    if only.is_some() { ", one distribution read" } else { "" }
                );
                let split = Split::Distributions { partitions: self.hashed_partitions, only };
                match evenly {
                    // The few rows of a lookup are not worth sixty partitions.
                    Split::Evenly { partitions: 1 } if access.index.is_some() => {
                        (Placement::Spread, evenly, text)
                    }
                    _ => (Placement::Hashed(key.iter().map(part).collect()), split, text),
                }
            }
        };
        let (Split::Distributions { partitions, .. } | Split::Evenly { partitions }) = split;
        let (layout, output): (Vec<ColumnId>, Vec<usize>) =
            read.iter().copied().zip(0..).filter(|(id, _)| needed.contains(id)).unzip();
        let inbox = Arc::default();
        let origin = |(&column, &place)| Origin {
            column,
            inbox: Arc::clone(&inbox),
            place,
            is_local: true,
            is_below_grouping: false,
            rows,
        };
        let origins = layout.iter().zip(&output).map(origin).collect();
        let kind =
            access.index.as_ref().map_or("Scan".to_owned(), |it| format!("Index Scan using {it}"));
        let title = if alias == table.name {
            format!("{kind} on {alias}")
        } else {
            format!("{kind} on {} {alias}", table.name)
        };
        let label = Label::new(title)
            .with("Distribution", Detail::Text(distribution))
            .with("Filter", Detail::Conditions(filters));
        let label = access.describe(label);
        let Access { chunks, by_join, .. } = access;
        let schema = self.schema(&layout);
        let scan = Scan {
            chunks,
            by_join,
            split,
            columns,
            conditions,
            inbox,
            output,
            schema: schema.clone(),
        };
        let step = self.step(scan, Shape { label, rows, schema, partitions, inputs: Vec::new() });
        Ok(Lowered { step, layout, placement, origins })
    }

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
        let shape = Shape {
            label,
            rows: rows.len() as f64,
            schema: schema.clone(),
            partitions: 1,
            inputs: Vec::new(),
        };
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
        let shape = Shape {
            label: Label::new(format!("Scan on {name}")),
            rows,
            schema,
            partitions: 1,
            inputs: Vec::new(),
        };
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
        let step = self.step(
            scan,
            Shape { label, rows, schema, partitions: cte.partitions, inputs: Vec::new() },
        );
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
        let (lowering, cte_layout) = (self.clone(), layout.clone());
        let round = move |last_round: Once<Stored>| {
            let mut lowering = lowering.clone();
            let cte = Cte {
                stored: Arc::new(last_round),
                partitions: 1,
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
