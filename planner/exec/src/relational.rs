//! The steps that need no memory: constants, filters, projections, limits and unions.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::SchemaRef;
use futures::{StreamExt, TryStreamExt, stream};
use threescore_types::Result;

use crate::batch;
use crate::eval::{Evaluator, Predicates, Projection};
use crate::step::{self, BatchStream, Operator, Step};

/// Rows that are already in memory.
pub struct Batches(pub Vec<RecordBatch>);

impl Operator for Batches {
    fn stream(self: Arc<Self>, _: usize) -> BatchStream {
        step::from_iter(self.0.clone().into_iter().flat_map(batch::split))
    }
}

/// A VALUES list, each of whose columns is a sequence of parts.
pub struct Values {
    pub columns: Vec<Vec<ValuesPart>>,
    pub rows: usize,
    pub schema: SchemaRef,
}

pub enum ValuesPart {
    Constants(ArrayRef),
    /// One row.
    Computed(Evaluator),
}

impl Values {
    fn evaluate(&self) -> Result<RecordBatch> {
        if self.rows == 0 {
            return Ok(RecordBatch::new_empty(self.schema.clone()));
        }
        let one_row = batch::assemble(&batch::schema_of([]), Vec::new(), 1)?;
        let part = |part: &ValuesPart| match part {
            ValuesPart::Constants(array) => Ok(array.clone()),
            ValuesPart::Computed(evaluator) => evaluator.evaluate(&one_row),
        };
        let column = |parts: &Vec<ValuesPart>| {
            batch::concat_arrays(&parts.iter().map(part).collect::<Result<Vec<_>>>()?)
        };
        batch::assemble(
            &self.schema,
            self.columns.iter().map(column).collect::<Result<_>>()?,
            self.rows,
        )
    }
}

impl Operator for Values {
    fn stream(self: Arc<Self>, _: usize) -> BatchStream {
        step::after(async move { Ok(step::from_iter(batch::split(self.evaluate()?))) })
    }
}

pub struct Filter {
    pub input: Step,
    pub predicates: Predicates,
    pub output: Vec<usize>,
    pub schema: SchemaRef,
}

impl Operator for Filter {
    fn stream(self: Arc<Self>, partition: usize) -> BatchStream {
        step::map_batches(self.input.stream(partition), move |rows| {
            let columns = batch::select(&rows, &self.output);
            match self.predicates.passing(rows.columns(), rows.num_rows())? {
                None => batch::assemble(&self.schema, columns, rows.num_rows()),
                Some(passing) => batch::assemble(
                    &self.schema,
                    batch::take_all(&columns, &passing)?,
                    passing.len(),
                ),
            }
        })
    }
}

pub struct Project {
    pub input: Step,
    pub projection: Projection,
    pub schema: SchemaRef,
}

impl Operator for Project {
    fn stream(self: Arc<Self>, partition: usize) -> BatchStream {
        step::map_batches(self.input.stream(partition), move |rows| {
            batch::assemble(&self.schema, self.projection.evaluate(&rows)?, rows.num_rows())
        })
    }
}

pub struct Limit {
    pub input: Step,
    pub offset: u64,
    pub fetch: u64,
}

impl Operator for Limit {
    fn stream(self: Arc<Self>, partition: usize) -> BatchStream {
        let start = (self.input.stream(partition), self.offset, self.fetch);
        stream::try_unfold(start, |(mut input, offset, fetch)| async move {
            let rows = if fetch == 0 { None } else { input.try_next().await? };
            Ok(rows.map(|rows| {
                let skipped = offset.min(rows.num_rows() as u64);
                let taken = fetch.min(rows.num_rows() as u64 - skipped);
                (
                    rows.slice(skipped as usize, taken as usize),
                    (input, offset - skipped, fetch - taken),
                )
            }))
        })
        .boxed()
    }
}

/// The partitions of all the inputs, side by side; or all in one, in order, when each has just one.
pub struct UnionAll {
    /// For each partition, the inputs' partitions that make it up.
    pub partitions: Vec<Vec<(Step, usize)>>,
}

impl Operator for UnionAll {
    fn stream(self: Arc<Self>, partition: usize) -> BatchStream {
        stream::iter(self.partitions[partition].clone())
            .flat_map(|(input, partition)| input.stream(partition))
            .boxed()
    }
}
