//! Turns an optimized plan into steps, deciding where rows must move.
//!
//! It works from the leaves up. Each lowered node says which columns it yields and where its rows
//! are; its parent moves them only if it cannot work on them there.

mod files;
mod fragment;
mod grouping;
mod join;
mod key_filters;
mod moves;
mod placement;
mod residence;
mod scan;
mod simple;
mod sources;

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use hashbrown::HashMap;
use parking_lot::Mutex;
use threescore_plan::{ColumnId, ColumnSet, Columns, CteId, Expr, Node, Plan};
use threescore_storage::Reader;
use threescore_types::{DISTRIBUTIONS, Result};

use crate::batch::{self, BATCH_ROWS};
use crate::distributed::{Delegation, Residence, Sink};
use crate::eval::Scope;
use crate::explain::{Label, Report};
use crate::step::{Operator, Run, Step};
use fragment::{Delegate, Fragment};
pub use fragment::{Received, lower_on_host};
use placement::{Origin, Placement};

/// A partition is worth its overhead from about this many rows.
const PARTITION_ROWS_MIN: f64 = 4.0 * BATCH_ROWS as f64;

pub fn lower_query(
    plan: Plan,
    output: &[ColumnId],
    columns: &Arc<Columns>,
    reader: &Reader,
    delegation: Option<&Delegation>,
    run: &Arc<Run>,
) -> Result<Step> {
    let delegate = delegation.and_then(|Delegation { cluster, database, nodes, .. }| {
        let hosts = cluster.members.hosts(*database, *nodes)?;
        Some(Delegate { cluster: Arc::clone(cluster), hosts })
    });
    let mut lowering = Lowering {
        columns: columns.clone(),
        tables: Tables::Read(reader.clone()),
        run: run.clone(),
        hashed_partitions: partitions_for(largest_rows(&plan, reader)),
        lanes: run.threads,
        ctes: HashMap::new(),
        delegate,
        fragment: None,
    };
    if let Some(consignment) = delegation.and_then(|it| it.consignment.clone())
        && let Some(stored) =
            lowering.delegated(&plan, Sink::Table { output: output.to_vec(), consignment })?
    {
        return Ok(stored.step);
    }
    Ok(lowering.lower_exactly(plan, output)?.step)
}

fn partitions_for(rows: f64) -> usize {
    ((rows / PARTITION_ROWS_MIN) as usize).clamp(1, DISTRIBUTIONS)
}

fn largest_rows(plan: &Plan, reader: &Reader) -> f64 {
    match &*plan.node {
        Node::Scan(scan) => reader.statistics(&scan.table).rows as f64,
        _ => plan
            .inputs()
            .into_iter()
            .map(|input| largest_rows(input, reader))
            .fold(plan.rows, f64::max),
    }
}

#[derive(Clone)]
struct Lowering {
    columns: Arc<Columns>,
    tables: Tables,
    run: Arc<Run>,
    /// How many partitions all hashed rows of this query have: sixty, unless the tables are small.
    hashed_partitions: usize,
    /// How many there are taken to be. Hosts must decide alike, whatever cores they have.
    lanes: usize,
    ctes: HashMap<CteId, sources::Cte>,
    delegate: Option<Delegate>,
    /// The one that is being lowered.
    fragment: Option<Arc<Fragment>>,
}

/// Where scans find their rows.
#[derive(Clone)]
enum Tables {
    Read(Reader),
    /// On a compute node: for each scan in turn.
    Received(Arc<Mutex<std::vec::IntoIter<Received>>>),
}

struct Lowered {
    step: Step,
    /// The columns of the step's batches. Only a sort has more: its computed keys follow.
    layout: Vec<ColumnId>,
    placement: Placement,
    origins: Vec<Origin>,
}

impl Lowered {
    fn rows(&self) -> f64 {
        self.step.report.estimated_rows
    }

    /// The columns that are `needed`, with their places.
    fn keep(&self, needed: &ColumnSet) -> (Vec<ColumnId>, Vec<usize>) {
        self.layout.iter().copied().zip(0..).filter(|(id, _)| needed.contains(id)).unzip()
    }
}

/// All that a step has besides its operator.
struct Shape {
    label: Label,
    rows: f64,
    schema: SchemaRef,
    partitions: usize,
    residence: Option<Residence>,
    inputs: Vec<Arc<Report>>,
}

impl Shape {
    /// The shape of a step that yields what `input` does.
    fn like(input: &Step, label: Label) -> Self {
        let rows = input.report.estimated_rows;
        Self {
            label,
            rows,
            schema: input.schema.clone(),
            partitions: input.partitions,
            residence: input.residence.clone(),
            inputs: vec![input.report.clone()],
        }
    }
}

/// `needed`, and the columns that `exprs` read.
fn also_reading<'a>(needed: &ColumnSet, exprs: impl IntoIterator<Item = &'a Expr>) -> ColumnSet {
    let mut all = needed.clone();
    all.extend(exprs.into_iter().flat_map(Expr::columns));
    all
}

impl Lowering {
    /// The result has at least those of the plan's columns that are `needed`.
    fn lower(&mut self, plan: Plan, needed: &ColumnSet) -> Result<Lowered> {
        self.lower_first_rows(plan, None, needed)
    }

    /// As `lower`, telling a sort at the top how many of its rows are `wanted`.
    fn lower_first_rows(
        &mut self,
        plan: Plan,
        wanted: Option<u64>,
        needed: &ColumnSet,
    ) -> Result<Lowered> {
        let Some(delegate) = self.delegate.clone() else {
            return self.lower_here(plan, wanted, needed);
        };
        let lowered =
            match self.delegated(&plan, Sink::Control { needed: needed.clone(), wanted })? {
                Some(fragment) => Ok(fragment),
                None => self.lower_here(plan, wanted, needed),
            };
        self.delegate = Some(delegate);
        lowered
    }

    fn lower_here(
        &mut self,
        plan: Plan,
        wanted: Option<u64>,
        needed: &ColumnSet,
    ) -> Result<Lowered> {
        let rows = plan.rows;
        match *plan.node {
            Node::Scan(scan) => self.scan(scan, needed, rows),
            Node::Files(scan) => self.files(scan, &[], rows),
            Node::Values { columns, rows } => self.values(columns, rows),
            Node::Batches { name, columns, batches } => self.batches(&name, columns, &batches),
            Node::Filter { input, predicates } => self.filter(input, predicates, needed, rows),
            Node::Project { input, mut columns } => {
                columns.retain(|(id, expr)| needed.contains(id) || expr.is_volatile());
                let read = columns.iter().flat_map(|(_, expr)| expr.columns()).collect();
                let input = self.lower_first_rows(input, wanted, &read)?;
                self.project(input, columns, &[])
            }
            Node::ProjectSet { input, calls, ordinality } => {
                self.project_set(input, calls, ordinality, needed, rows)
            }
            Node::Join(join) => self.join(join, needed, rows),
            Node::Aggregate { input, groups, aggregates } => {
                self.aggregate(input, groups, aggregates, rows)
            }
            Node::Window { input, partition, order, calls } => {
                self.window(input, partition, order, calls, needed)
            }
            Node::Barrier { input } => self.lower(input, needed),
            Node::Sort { input, keys } => self.sort(input, keys, wanted, needed),
            Node::Limit { input, offset, fetch } => self.limit(input, offset, fetch, needed, rows),
            Node::UnionAll { columns, inputs } => self.union_all(columns, inputs, needed, rows),
            Node::With { id, definition, output, body } => {
                self.with(id, definition, output, body, needed)
            }
            Node::CteScan { id, columns } => self.cte_scan(id, columns, rows),
            Node::Recursive { id, columns, seed, step, distinct } => {
                self.recursive(id, columns, [seed, step], distinct, rows)
            }
        }
    }

    /// The result has just these columns, in this order.
    fn lower_exactly(&mut self, plan: Plan, output: &[ColumnId]) -> Result<Lowered> {
        let input = self.lower(plan, &output.iter().copied().collect())?;
        self.project(input, output.iter().map(|&id| (id, Expr::Column(id))).collect(), &[])
    }

    fn scope<'a>(&'a self, layout: &'a [ColumnId]) -> Scope<'a> {
        Scope { layout, columns: &self.columns, context: &self.run.functions }
    }

    fn schema(&self, layout: &[ColumnId]) -> SchemaRef {
        batch::schema_of(layout.iter().map(|&id| self.columns.ty(id).arrow()))
    }

    /// The shape of a step that brings what `input` yields into one partition.
    fn in_one(&self, input: &Step, label: Label) -> Shape {
        Shape { partitions: 1, residence: self.on_first_host(1), ..Shape::like(input, label) }
    }

    /// The shape of a step that has one partition and no inputs.
    fn leaf(&self, label: Label, rows: f64, schema: SchemaRef) -> Shape {
        let (residence, inputs) = (self.on_first_host(1), Vec::new());
        Shape { label, rows, schema, partitions: 1, residence, inputs }
    }

    fn step(&self, operator: impl Operator, shape: Shape) -> Step {
        let Shape { label, rows, schema, partitions, residence, inputs } = shape;
        let (metrics, hosts) = Default::default();
        let report = Arc::new(Report { label, estimated_rows: rows, inputs, metrics, hosts });
        if let Some(fragment) = self.fragment.as_ref().filter(|_| !report.label.title.is_empty()) {
            let ports = fragment.ports.lock();
            let unclaimed = ports.iter().rev().take_while(|port| port.report.get().is_none());
            unclaimed.for_each(|port| _ = port.report.set(Arc::clone(&report)));
        }
        let (operator, run) = (Arc::new(operator), self.run.clone());
        Step { operator, schema, partitions, residence, run, report }
    }
}
