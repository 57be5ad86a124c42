//! What the server's memory and spill files are used for.

use threescore_resources::heap;

use crate::server::Server;
use crate::system::{Views, view};

pub struct Usage {
    pub name: &'static str,
    pub used_bytes: u64,
    pub limit_bytes: u64,
}

pub fn usage(server: &Server) -> [Usage; 5] {
    let (config, budget) = (&server.config, &server.governor.budget);
    let (segments, segments_max) = server.warehouse.segment_cache_bytes();
    [
        ("total", heap::used_bytes() as u64, config.memory.limit_bytes()),
        ("queries", budget.reserved_bytes() as u64, budget.total_bytes as u64),
        ("segment_cache", segments, segments_max),
        (
            "result_cache",
            server.result_cache.used_bytes(),
            config.result_cache.size_bytes(&config.memory),
        ),
        ("spill_files", server.engine.spilled_bytes(), config.memory.spill_limit.0),
    ]
    .map(|(name, used_bytes, limit_bytes)| Usage { name, used_bytes, limit_bytes })
}

pub fn register_views(views: &mut Views) {
    views.add(
        view! { sys.dm_memory_usage = 15008, |scope| for it in usage(&scope.session.server) => {
            name: sysname = it.name,
            used_bytes: int8 = it.used_bytes,
            limit_bytes: int8 = it.limit_bytes,
        }},
    );
}
