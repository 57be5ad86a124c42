//! Starts a write over when it has lost a compute node. The executor does so itself until the first row.

use threescore_cluster::is_node_lost;
use threescore_exec::RETRIES_MAX;
use threescore_storage::Savepoint;
use threescore_types::SqlError;

use crate::context::StatementContext;

pub struct Attempts {
    /// `None` without compute nodes.
    start: Option<Savepoint>,
    retries: usize,
}

impl Attempts {
    pub fn begin(context: &StatementContext) -> Self {
        let cluster = context.session().server.cluster.as_ref();
        Self { start: cluster.map(|_| context.transaction.savepoint()), retries: 0 }
    }

    /// If so, it has undone the attempt that failed.
    pub async fn go_on_after(&mut self, error: &SqlError, context: &StatementContext) -> bool {
        let (Some(start), Some(cluster)) = (&self.start, &context.session().server.cluster) else {
            return false;
        };
        if !is_node_lost(error) || self.retries == RETRIES_MAX {
            return false;
        }
        self.retries += 1;
        context.transaction.rollback_to(start);
        cluster.members.recheck().await;
        true
    }
}
