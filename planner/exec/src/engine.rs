//! The threads and memory that all queries share, and the way in for one query.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use datafusion_execution::config::SessionConfig;
use datafusion_execution::runtime_env::RuntimeEnvBuilder;
use datafusion_execution::{DiskManager, TaskContext};
use futures::{StreamExt, TryStreamExt};
use threescore_functions::{Context, from_datafusion};
use threescore_plan::{Columns, Expr, Node, Plan, Query};
use threescore_resources::Account;
use threescore_resources::cpu::{self, Niceness};
use threescore_storage::Reader;
use threescore_types::Result;

use crate::batch::BATCH_ROWS;
use crate::spill::SpillDirectory;
use crate::step::{BatchStream, Run, Step};
use crate::trace::{self, Movement};
use crate::{explain, lanes, lower};

/// Turns keep the busy threads to one for each core. The rest are for urgent lanes, and for those that
/// have stepped aside.
const SPARE_THREADS: usize = 6;
/// Streams nest as deeply as plans do. Only the pages that are touched cost memory.
const STACK_BYTES: usize = 256 << 20;
/// With more, a sort that has spilled can run out of memory in its last merge.
const SPILL_MERGE_FILES_MAX: usize = 4;

pub struct Engine {
    /// Always present until the engine is dropped.
    runtime: Option<tokio::runtime::Runtime>,
    handle: tokio::runtime::Handle,
    task: Arc<TaskContext>,
    spills: Arc<SpillDirectory>,
}

impl Engine {
    pub fn new(spills: SpillDirectory) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_multi_thread()
            .worker_threads(cpu::cores() + SPARE_THREADS)
            .thread_name("query")
            .on_thread_start(|| Niceness::Queries.apply_to_thread())
            .thread_stack_size(STACK_BYTES)
            // Lanes run for whole time slices, so new queries must be looked for after each.
            .global_queue_interval(2)
            .build()?;
        let spills = Arc::new(spills);
        let environment = RuntimeEnvBuilder::new()
            .with_disk_manager_builder(
                DiskManager::builder().with_temp_file_factory(spills.clone()),
            )
            .with_max_spill_merge_fan_in(SPILL_MERGE_FILES_MAX)
            .build_arc()
            .map_err(from_datafusion)?;
        let mut config = SessionConfig::new().with_batch_size(BATCH_ROWS);
        config.options_mut().execution.sort_spill_reservation_bytes = 1 << 20;
        let task = TaskContext::default().with_session_config(config).with_runtime(environment);
        Ok(Self {
            handle: runtime.handle().clone(),
            runtime: Some(runtime),
            task: Arc::new(task),
            spills,
        })
    }

    /// What the spill files take now.
    pub fn spilled_bytes(&self) -> u64 {
        self.spills.used_bytes()
    }

    /// Lowers an optimized query. Nothing runs yet.
    pub fn prepare(
        &self,
        query: Query,
        reader: &Reader,
        functions: &Arc<Context>,
        account: &Arc<Account>,
    ) -> Result<Prepared> {
        let run = Arc::new(Run {
            functions: Arc::new(Context { abandoned: Arc::default(), ..Context::clone(functions) }),
            task: self.task.clone(),
            runtime: self.handle.clone(),
            account: Arc::clone(account),
            spills: Arc::clone(&self.spills),
            threads: cpu::cores(),
            reads_data: Default::default(),
            scanned_rows: Default::default(),
            spilled_bytes: Default::default(),
        });
        let is_simple = is_brief(&query.plan);
        let columns = Arc::new(query.columns);
        let root = lower::lower_query(query.plan, &query.output, &columns, reader, &run)?;
        let is_brief = is_simple && run.scanned_rows.load(Relaxed) <= BATCH_ROWS;
        Ok(Prepared { root, columns, is_brief })
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        // An ordinary drop waits for running queries, and panics inside another runtime.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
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

/// A query that is ready to run, once.
pub struct Prepared {
    root: Step,
    columns: Arc<Columns>,
    is_brief: bool,
}

impl Prepared {
    /// Starts the query. Dropping the stream stops it.
    pub fn run(&self) -> Result<BatchStream> {
        let session = self.root.run.functions.session.clone();
        let screen = move |error| session.screen(error);
        if self.is_brief && self.root.partitions == 1 {
            // Handing this to another thread would cost more than the work.
            return Ok(self.root.stream(0).map_err(screen).boxed());
        }
        let stop = StopOnDrop(self.root.run.clone());
        let batches = lanes::gather(&self.root).inspect(move |_| {
            let _owned_by_the_stream = &stop;
        });
        Ok(batches.map_err(screen).boxed())
    }

    /// Whether it reads a table or files, and not only constants and system views.
    pub fn reads_data(&self) -> bool {
        self.root.run.reads_data.load(Relaxed)
    }

    pub fn movements(&self) -> Vec<Movement> {
        trace::movements(&self.root.report, &self.columns)
    }

    /// The plan as EXPLAIN prints it; when `analyzed`, with what each step did.
    pub fn explain(&self, analyzed: bool) -> Vec<String> {
        let Step { report, run, .. } = &self.root;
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
