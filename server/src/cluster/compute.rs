//! `threescore compute`: a process that keeps nothing but caches, and does what the control node orders.

use std::path::Path;

use threescore_cluster::Role;
use threescore_config::Config;
use threescore_exec::{ComputeNode, Engine, SpillDirectory};
use threescore_resources::budget::Budget;
use threescore_resources::{heap, resident};
use threescore_storage::Depot;
use threescore_types::{Result, sql_error};
use tokio::signal::unix::{SignalKind, signal};

use crate::background::{Recall, sessionless_context};
use crate::monitoring;
use crate::serve::raise_open_file_limit;
use crate::server::{QUERY_PERCENT, ROW_CACHE_PERCENT, SEGMENT_CACHE_PERCENT};

pub fn compute(config: Config, listen: Option<String>, cache_dir: &Path) -> Result<()> {
    let (Some(cluster), Some(objects)) = (&config.cluster, super::shared_storage(&config)?) else {
        return Err(sql_error!(ConfigFileError, "a compute node needs the [cluster] settings")
            .hint("Name a file that has them with --config."));
    };
    monitoring::log::init(&config.log);
    raise_open_file_limit();
    threescore_functions::extend_registry(crate::system::register_functions);
    let (limit_bytes, percent_bytes) =
        (config.memory.limit_bytes(), config.memory.limit_bytes() / 100);
    // It has no rows of its own to cache.
    let cache_bytes = percent_bytes * (SEGMENT_CACHE_PERCENT + ROW_CACHE_PERCENT);
    let depot = Depot::open(objects, cache_bytes, cache_dir, cluster.cache_size.0)?;
    let engine =
        Engine::new(SpillDirectory::new(cache_dir.join("spill"), config.memory.spill_limit.0))?;
    let budget = Budget::new((percent_bytes * QUERY_PERCENT) as usize);
    heap::set_limit(limit_bytes as usize);
    resident::watch(limit_bytes as usize)?;

    let mesh = super::join(cluster, Role::Compute, listen.as_ref().unwrap_or(&cluster.listen))?;
    ComputeNode::start(engine, &mesh, depot, budget, sessionless_context(Recall::default()));
    mesh.runtime().block_on(async {
        let mut terminate = signal(SignalKind::terminate())?;
        let mut interrupt = signal(SignalKind::interrupt())?;
        tracing::info!("listening on {}", mesh.address());
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
        tracing::info!("stopped");
        Ok(())
    })
}
