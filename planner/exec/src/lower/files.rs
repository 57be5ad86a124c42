//! Lowers a scan of files outside the warehouse.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arrow::datatypes::SchemaRef;
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use threescore_plan::{Bound, ColumnId, Expr, FileReading, FileScan};
use threescore_types::Result;

use super::placement::Placement;
use super::{Lowered, Lowering, Shape};
use crate::batch;
use crate::explain::{Detail, Label};
use crate::scan::against_constants;
use crate::step::{self, BatchStream, Operator};

/// Each partition takes a lane.
struct FileLanes {
    lanes: Mutex<Vec<BatchStream>>,
    schema: SchemaRef,
}

impl Operator for FileLanes {
    fn stream(self: Arc<Self>, _: usize) -> BatchStream {
        let Some(lane) = self.lanes.lock().pop() else { return stream::empty().boxed() };
        step::expand_batches(lane, move |rows| {
            let rows = batch::assemble(&self.schema, rows.columns().to_vec(), rows.num_rows())?;
            // A query stops only between batches, so one without rows is passed on too.
            let empty = (rows.num_rows() == 0).then(|| Ok(rows.clone()));
            Ok(batch::split(rows).chain(empty))
        })
    }
}

impl Lowering {
    /// `filters` are those of the node above, which still applies them.
    pub(super) fn files(&self, scan: FileScan, filters: &[Expr], rows: f64) -> Result<Lowered> {
        self.run.reads_data.store(true, Relaxed);
        let (layout, places): (Vec<ColumnId>, Vec<usize>) = scan.columns.into_iter().unzip();
        let bounds = filters.iter().filter_map(against_constants).filter_map(|(id, op, values)| {
            Some(Bound { place: places[layout.iter().position(|it| *it == id)?], op, values })
        });
        let FileReading { lanes, description } =
            scan.source.files.read(&places, bounds.collect(), self.run.threads)?;
        let (schema, partitions) = (self.schema(&layout), lanes.len());
        let label = Label::new(format!("External Scan on {}", scan.name))
            .with("Files Read", Detail::Text(description));
        let operator = FileLanes { lanes: Mutex::new(lanes), schema: schema.clone() };
        let step = self.step(operator, Shape { partitions, ..self.leaf(label, rows, schema) });
        let placement = if partitions == 1 { Placement::Single } else { Placement::Spread };
        Ok(Lowered { step, layout, placement, origins: Vec::new() })
    }
}
