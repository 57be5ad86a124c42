//! How far each COPY and COPY INTO has come.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use threescore_lake::Progress;
use threescore_storage::Oid;

use super::views::requests;
use super::{Request, Status};
use crate::context::StatementContext;
use crate::system::{Scope, Views, view};

#[derive(Clone)]
pub struct Load {
    table: Oid,
    /// PIPE or FILE.
    source: &'static str,
    pub(super) progress: Arc<Progress>,
}

impl Load {
    /// Marks the running request as a load, and gives the counters for it to raise.
    pub fn begin(context: &StatementContext, table: Oid, source: &'static str) -> Arc<Progress> {
        let progress = Arc::<Progress>::default();
        if let Some(request) = context.session().activity.latest() {
            request.progress().load = Some(Self { table, source, progress: progress.clone() });
        }
        progress
    }
}

fn running_loads(scope: &Scope) -> impl Iterator<Item = (Arc<Request>, Load)> + use<> {
    requests(scope).filter_map(|request| {
        let progress = request.progress();
        let load = progress.load.clone().filter(|_| progress.status == Status::Running)?;
        drop(progress);
        Some((request, load))
    })
}

pub fn register_views(views: &mut Views) {
    views.add(view! { pg_catalog.pg_stat_progress_copy = 13990, |scope|
        for (request, load) in running_loads(scope) => {
        pid: int4 = request.process_id,
        datid: oid = request.database,
        datname: name = scope.session.database,
        relid: oid = load.table,
        command: text = "COPY FROM",
        type: text = load.source,
        bytes_processed: int8 = load.progress.bytes.load(Relaxed),
        bytes_total: int8 = load.progress.bytes_total.load(Relaxed),
        tuples_processed: int8 = load.progress.rows.load(Relaxed),
        tuples_excluded: int8 = load.progress.rejected_rows.load(Relaxed),
    }});
}
