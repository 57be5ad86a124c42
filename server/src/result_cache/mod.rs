//! The result-set cache.
//!
//! It is asked after binding, so names are resolved and permissions checked on every request, and
//! an entry can be shared by all users. An entry carries the data version of each table that it
//! read, and serves only a snapshot that has exactly those. Nothing has to invalidate it in time:
//! outdated entries are evicted only to free their memory.

mod key;
mod store;

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, RecordBatch};
use futures::stream::{self, LocalBoxStream};
use futures::{StreamExt, TryStreamExt};
use threescore_binder::BoundQuery;
use threescore_exec::BatchStream;
use threescore_plan::Query;
use threescore_types::{Result, batch_of};

use self::key::{Key, reason};
pub use self::store::ResultCache;
use self::store::{Entry, Versions};
use crate::context::StatementContext;
use crate::requests::Request;
use crate::server::Server;
use crate::widths::{compacted, value_bytes};
use crate::workload::Launch;

const ROW_BYTES_MAX: usize = 64 << 10;
const HIT: i32 = 1;
const MISS: i32 = 0;

type Batches = LocalBoxStream<'static, Result<RecordBatch>>;

/// A query's rows, from the cache or else computed once the first is asked for.
pub fn rows(context: &StatementContext, bound: BoundQuery) -> Result<Batches> {
    let session = context.session();
    let Some(request) = session.activity.latest().filter(|request| request.is_query) else {
        return uncached(context, bound.query);
    };
    let reader = context.reader();
    let (tables, in_plan) = key::inspect(&bound, reader.catalog());
    let reasons = in_plan | reasons_of_session(context, &bound);
    request.progress().result_cache_hit = Some(MISS - reasons);
    if reasons != 0 {
        return uncached(context, bound.query);
    }
    let versions = tables.iter().map(|table| Some((table.id, reader.data_version(table)?)));
    let Some(versions) = versions.collect::<Option<Versions>>() else {
        // The transaction has changed one of them, which is for nobody else to see.
        return uncached(context, bound.query);
    };
    let settings = session.settings();
    let circumstances = (&request.command, settings.affecting_results());
    let key = Key::new(session.database_id, circumstances, &bound.query);
    if let Some(entry) = session.server.result_cache.get(&key, &versions) {
        request.progress().result_cache_hit = Some(HIT);
        return Ok(replay(&entry));
    }
    let miss = Miss { server: Arc::clone(&session.server), request, key, versions };
    let launch = context.prepare_launch(bound.query)?;
    Ok(stream::once(miss.resolve(launch)).try_flatten().boxed_local())
}

fn uncached(context: &StatementContext, query: Query) -> Result<Batches> {
    let launch = context.prepare_launch(query)?;
    Ok(stream::once(async move { launch.start().await }).try_flatten().boxed_local())
}

fn replay(entry: &Entry) -> Batches {
    stream::iter(entry.batches.clone()).map(Ok).boxed_local()
}

fn reasons_of_session(context: &StatementContext, bound: &BoundQuery) -> i32 {
    let database = context.warehouse().database(&context.transaction.database().name());
    let reasons = [
        (database.is_none_or(|it| !it.switches.result_set_caching), reason::OFF_FOR_DATABASE),
        (!context.session().settings().result_set_caching, reason::OFF_FOR_SESSION),
        (bound.filtered, reason::ROW_SECURITY),
        (bound.masked, reason::MASKING),
        (bound.calls_routine, reason::NOT_DETERMINISTIC),
    ];
    reasons.into_iter().filter(|(applies, _)| *applies).map(|(_, reason)| reason).sum()
}

struct Miss {
    server: Arc<Server>,
    request: Arc<Request>,
    key: Key,
    versions: Versions,
}

impl Miss {
    /// Runs the query, unless another session is running it already. The result is gathered before
    /// any of it is sent, so that a slow client holds up nobody else.
    async fn resolve(self, launch: Launch) -> Result<Batches> {
        // First, or others would wait for a run that is itself waiting, perhaps for them.
        let _admission = launch.admit().await?;
        let cache = &self.server.result_cache;
        let (mut outcome, mut own_rows) = (HIT, None);
        let flight = cache.flight(&self.key, &self.versions);
        let run = async || -> Result<_> {
            if let Some(entry) = cache.get(&self.key, &self.versions) {
                return Ok(Ok(entry));
            }
            outcome = MISS;
            let (mut batches, mut rest) = (Vec::new(), launch.start().await?);
            Ok(match self.gather(&mut rest, &mut batches).await? {
                Ok(data_bytes) => {
                    let versions = self.versions.clone();
                    let entry = Arc::new(Entry { versions, batches, data_bytes });
                    cache.put(self.key.clone(), Arc::clone(&entry));
                    Ok(entry)
                }
                Err(reason) => {
                    own_rows = Some(stream::iter(batches).map(Ok).chain(rest).boxed());
                    Err(reason)
                }
            })
        };
        let (outcome, rows) = match flight.get_or_try_init(run).await? {
            Ok(entry) => (outcome, replay(entry)),
            Err(reason) => match own_rows {
                Some(rows) => (-reason, rows.boxed_local()),
                None => (-reason, launch.start().await?.boxed_local()),
            },
        };
        self.request.progress().result_cache_hit = Some(outcome);
        Ok(rows)
    }

    /// Reads to the end and gives the size, or stops at a reason not to keep the result.
    async fn gather(
        &self,
        source: &mut BatchStream,
        batches: &mut Vec<RecordBatch>,
    ) -> Result<Result<usize, i32>> {
        let mut bytes = 0;
        while let Some(batch) = source.try_next().await? {
            if has_large_row(&batch) {
                batches.push(batch);
                return Ok(Err(reason::ROW_TOO_LARGE));
            }
            let arrays = batch.columns().iter().map(compacted).collect::<Result<_>>()?;
            let batch = batch_of(arrays, batch.num_rows())?;
            bytes += size_of::<RecordBatch>() + batch.get_array_memory_size();
            batches.push(batch);
            if bytes > self.server.result_cache.result_bytes_max {
                return Ok(Err(reason::RESULT_TOO_LARGE));
            }
        }
        Ok(Ok(bytes))
    }
}

fn has_large_row(batch: &RecordBatch) -> bool {
    let is_fixed = |array: &ArrayRef| array.data_type().is_primitive();
    let bytes = |row| batch.columns().iter().map(|array| value_bytes(array, row)).sum::<usize>();
    !batch.columns().iter().all(is_fixed)
        && (0..batch.num_rows()).any(|row| bytes(row) > ROW_BYTES_MAX)
}
