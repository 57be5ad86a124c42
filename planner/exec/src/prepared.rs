//! A query that is ready to run, and that starts over if it loses a node before its first row.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use threescore_cluster::is_node_lost;
use threescore_plan::{Columns, Expr, Node, Plan, Query};
use threescore_storage::{ConsignedRun, Reader};
use threescore_types::Result;

use crate::batch::BATCH_ROWS;
use crate::distributed::{Delegation, RETRIES_MAX};
use crate::step::{self, BatchStream, Run, Step};
use crate::trace::Movements;
use crate::{explain, lanes, lower};

/// It runs once. A clone is another handle to the same query.
#[derive(Clone)]
pub struct Prepared {
    /// Of the latest attempt.
    root: Arc<Mutex<Step>>,
    columns: Arc<Columns>,
    movements: Movements,
    is_brief: bool,
    /// Kept if it uses compute nodes.
    source: Option<Arc<(Query, Reader, Delegation)>>,
}

/// Whether the plan reads few rows, if its scan does, and cannot multiply them or sleep.
fn is_brief(plan: &Plan) -> bool {
    let reads_little = match &*plan.node {
        Node::Batches { batches, .. } => {
            batches.iter().map(|batch| batch.num_rows()).sum::<usize>() <= BATCH_ROWS
        }
        Node::Scan(_) | Node::Values { .. } => true,
        Node::Filter { input, .. }
        | Node::Project { input, .. }
        | Node::Aggregate { input, .. }
        | Node::Sort { input, .. }
        | Node::Limit { input, .. } => is_brief(input),
        _ => false,
    };
    reads_little && !plan.exprs().into_iter().any(Expr::is_volatile)
}

impl Prepared {
    pub(crate) fn new(
        query: Query,
        reader: &Reader,
        delegation: Option<Delegation>,
        run: &Arc<Run>,
    ) -> Result<Self> {
        let (is_simple, copy) = (is_brief(&query.plan), delegation.as_ref().map(|_| query.clone()));
        let (Query { plan, output, columns }, to) = (query, delegation.as_ref());
        let columns = Arc::new(columns);
        let root = lower::lower_query(plan, &output, &columns, reader, to, run)?;
        let source = copy.zip(delegation).filter(|_| run.is_delegated.load(Relaxed));
        let reads_little = source.is_none() && run.scanned_rows.load(Relaxed) <= BATCH_ROWS;
        Ok(Self {
            movements: Movements::new(&root.report, &columns),
            root: Arc::new(Mutex::new(root)),
            columns,
            is_brief: is_simple && reads_little,
            source: source.map(|(query, to)| Arc::new((query, reader.clone(), to))),
        })
    }

    /// Starts the query. Dropping the stream stops it.
    pub fn run(&self) -> Result<BatchStream> {
        let session = self.root.lock().run.functions.session.clone();
        let batches = match &self.source {
            None => self.start(),
            Some(source) => step::after(self.clone().persist(Arc::clone(source))),
        };
        Ok(batches.map_err(move |error| session.screen(error)).boxed())
    }

    fn start(&self) -> BatchStream {
        let root = self.root.lock();
        if self.is_brief && root.partitions == 1 {
            // Handing this to another thread would cost more than the work.
            return root.stream(0);
        }
        let stop = StopOnDrop(root.run.clone());
        let batches = lanes::gather(&root).inspect(move |_| {
            let _owned_by_the_stream = &stop;
        });
        batches.boxed()
    }

    async fn persist(self, source: Arc<(Query, Reader, Delegation)>) -> Result<BatchStream> {
        let (Query { plan, output, .. }, reader, delegation) = &*source;
        for _ in 0..RETRIES_MAX {
            let mut batches = self.start().fuse();
            match batches.next().await {
                Some(Err(error)) if is_node_lost(&error) => drop(batches),
                first => return Ok(stream::iter(first).chain(batches).boxed()),
            }
            delegation.cluster.members.recheck().await;
            let (run, to) = (self.root.lock().run.anew(), Some(delegation));
            let root = lower::lower_query(plan.clone(), output, &self.columns, reader, to, &run)?;
            self.movements.follow(&root.report);
            *self.root.lock() = root;
        }
        Ok(self.start())
    }

    /// Whether it reads a table or files, and not only constants and system views.
    pub fn reads_data(&self) -> bool {
        self.root.lock().run.reads_data.load(Relaxed)
    }

    pub fn movements(&self) -> Movements {
        self.movements.clone()
    }

    /// The files that compute nodes have stored, once its stream has ended.
    pub fn take_written(&self) -> Vec<ConsignedRun> {
        std::mem::take(&mut self.root.lock().run.written.lock())
    }

    /// The plan as EXPLAIN prints it; when `analyzed`, with what each step did.
    pub fn explain(&self, analyzed: bool) -> Vec<String> {
        let Step { report, run, .. } = &*self.root.lock();
        let mut lines = explain::lines(report, &self.columns, &run.functions, analyzed);
        let spilled = run.spilled_bytes.load(Relaxed);
        lines.extend((spilled > 0).then(|| format!("  Spilled: {} kB", spilled.div_ceil(1024))));
        lines
    }
}

struct StopOnDrop(Arc<Run>);

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        self.0.functions.abandoned.store(true, Relaxed);
    }
}
