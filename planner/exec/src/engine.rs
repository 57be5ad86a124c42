//! The threads and memory that all queries share, and the way in for one query.

use std::sync::Arc;

use datafusion_execution::config::SessionConfig;
use datafusion_execution::runtime_env::RuntimeEnvBuilder;
use datafusion_execution::{DiskManager, TaskContext};
use threescore_functions::{Context, from_datafusion};
use threescore_plan::Query;
use threescore_resources::Account;
use threescore_resources::cpu::{self, Niceness};
use threescore_storage::Reader;
use threescore_types::Result;

use crate::batch::BATCH_ROWS;
use crate::distributed::Delegation;
use crate::prepared::Prepared;
use crate::spill::SpillDirectory;
use crate::step::Run;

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
        functions: &Context,
        account: &Arc<Account>,
        delegation: Option<Delegation>,
    ) -> Result<Prepared> {
        Prepared::new(query, reader, delegation, &self.new_run(functions, account))
    }

    pub(crate) fn new_run(&self, functions: &Context, account: &Arc<Account>) -> Arc<Run> {
        Run::new(functions, account, &self.task, &self.handle, &self.spills)
    }

    pub(crate) fn runtime(&self) -> &tokio::runtime::Handle {
        &self.handle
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
