//! What one statement runs with: its transaction, its parameters, and the way to the executor.

use std::cell::RefCell;
use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::{FutureExt, StreamExt};
use threescore_binder::{Field, Parameters, SystemRelation};
use threescore_exec::{BatchStream, Delegation, Prepared};
use threescore_functions::Context;
use threescore_optimizer::{Level, optimize};
use threescore_plan::{Node, Query};
use threescore_resources::{Account, heap};
use threescore_storage::{
    Consignment, LockMode, Object, Oid, Reader, Transaction, Warehouse, Writer,
};
use threescore_types::{Result, Severity, SqlError, sql_error};

use crate::environment::{SessionEnvironment, Viewpoint};
use crate::materialized::answer_from_views;
use crate::plans::each_node;
use crate::security::{Actor, Call, Rights, StatementSecurity};
use crate::session::SessionState;
use crate::statistics::Supplier;
use crate::workload::{self, Admission, Launch};

pub struct StatementContext {
    pub transaction: Transaction,
    pub parameters: Parameters,
    viewpoint: Arc<Viewpoint>,
    functions: Arc<Context>,
    account: Arc<Account>,
    /// The plans that have run, while EXPLAIN ANALYZE wants them.
    recorded: Option<RefCell<Vec<Prepared>>>,
    /// For a statement of several parts: what they all read, and what those so far returned.
    pinned: Option<Reader>,
    kept_rows: Vec<SystemRelation>,
}

/// What DDL or DML tells the client.
pub struct Outcome {
    pub tag: String,
    /// The result of RETURNING.
    pub rows: Option<(Vec<Field>, Vec<RecordBatch>)>,
}

impl Outcome {
    pub fn tag(tag: impl Into<String>) -> Self {
        Self { tag: tag.into(), rows: None }
    }
}

impl StatementContext {
    pub fn new(viewpoint: Arc<Viewpoint>, functions: Context, parameters: Parameters) -> Self {
        let transaction = viewpoint.transaction.clone();
        let SessionState { activity, server, .. } = &*viewpoint.session;
        let account = activity.running().and_then(|request| request.progress().account.clone());
        Self {
            account: account.unwrap_or_else(|| server.governor.exempt_account()),
            transaction,
            parameters,
            viewpoint,
            functions: Arc::new(functions),
            recorded: None,
            pinned: None,
            kept_rows: Vec::new(),
        }
    }

    pub fn session(&self) -> &SessionState {
        &self.viewpoint.session
    }

    pub fn viewpoint(&self) -> &Viewpoint {
        &self.viewpoint
    }

    /// `current_user`.
    pub fn user(&self) -> Actor {
        self.rights().actor
    }

    pub fn rights(&self) -> Rights {
        self.viewpoint.rights()
    }

    /// Has only this principal's rights until the result is dropped.
    pub fn act_as(&self, principal: Oid) -> Result<Call> {
        self.viewpoint.session.begin_call_as(principal)
    }

    pub fn security(&self) -> &StatementSecurity {
        &self.viewpoint.security
    }

    pub fn warehouse(&self) -> &Arc<Warehouse> {
        &self.session().server.warehouse
    }

    pub fn functions(&self) -> &Arc<Context> {
        &self.functions
    }

    /// For binding against the catalog as it is now.
    pub fn environment(&self) -> SessionEnvironment {
        SessionEnvironment::new(Arc::clone(&self.viewpoint), Arc::clone(&self.functions))
            .with_kept_rows(&self.kept_rows)
    }

    /// The data that the statement reads.
    pub fn reader(&self) -> Reader {
        self.pinned.clone().unwrap_or_else(|| self.transaction.reader())
    }

    /// Hides from the rest of the statement what it writes from now on.
    pub fn pin_snapshot(&mut self) {
        self.pinned = Some(self.transaction.reader());
    }

    /// Lets the rest of the statement read these rows, by the number returned.
    pub fn keep_rows(&mut self, rows: SystemRelation) -> usize {
        self.kept_rows.push(rows);
        self.kept_rows.len() - 1
    }

    /// Waits for a lock, up to `lock_timeout`. Names must be resolved again afterwards.
    pub async fn lock(&self, relation: Oid, mode: LockMode) -> Result<()> {
        workload::wait_for_lock(&self.viewpoint, &self.account, relation, mode).await
    }

    pub fn account(&self) -> &Arc<Account> {
        &self.account
    }

    /// Waits in the queue. The statement has its grant until the result is dropped.
    pub async fn admit(&self) -> Result<Arc<Admission>> {
        workload::admit(&self.viewpoint, &self.account, None).await
    }

    /// As `prepare`, for a query that is the whole statement, and so has yet to be admitted.
    pub fn prepare_launch(&self, query: Query) -> Result<Launch> {
        Ok(Launch {
            prepared: self.prepare(query)?,
            viewpoint: Arc::clone(&self.viewpoint),
            account: Arc::clone(&self.account),
            origin: self.session().activity.running(),
        })
    }

    /// Takes a lock only if that needs no waiting.
    pub fn lock_now(&self, relation: Oid, mode: LockMode) -> Result<()> {
        workload::identify(&self.viewpoint)?;
        self.transaction.lock(relation, mode).now_or_never().unwrap_or_else(|| {
            let catalog = self.transaction.catalog();
            let name = catalog.object(relation).map_or("", Object::name);
            Err(sql_error!(LockNotAvailable, "could not obtain lock on relation \"{name}\""))
        })
    }

    /// Optimizes a query and readies it to read the statement's snapshot.
    pub fn prepare(&self, query: Query) -> Result<Prepared> {
        self.prepare_on(query, &self.reader(), None)
    }

    fn prepare_on(
        &self,
        mut query: Query,
        reader: &Reader,
        consignment: Option<Consignment>,
    ) -> Result<Prepared> {
        let SessionState { server, activity, database_id, .. } = self.session();
        let level = self.session().settings().optimizer;
        if level == Level::Full {
            answer_from_views(&mut query, self, reader)?;
            server.workload.note_aggregates(&query, self, reader);
        }
        let statistics = Supplier { context: self, reader };
        let query = optimize(query, reader, &statistics, &self.functions, level)?;
        server.workload.note_plan(&query.plan, *database_id, reader);
        let delegation = server.cluster.clone().map(|cluster| {
            let nodes = server.governor.policy(*database_id)?.level.nodes;
            Ok::<_, SqlError>(Delegation { cluster, database: *database_id, nodes, consignment })
        });
        let (functions, account) = (&self.functions, &self.account);
        let prepared =
            server.engine.prepare(query, reader, functions, account, delegation.transpose()?)?;
        let shows_moves = self.security().require_plan_visible().is_ok();
        activity.latest().inspect(|request| request.planned(&prepared, shows_moves));
        Ok(prepared)
    }

    pub fn run(&self, query: Query) -> Result<BatchStream> {
        self.run_on(query, &self.reader())
    }

    /// Runs a query on the data as they were when `reader` was taken.
    pub fn run_on(&self, query: Query, reader: &Reader) -> Result<BatchStream> {
        self.run_for_table(query, reader, None).map(|(batches, _)| batches)
    }

    /// Lets compute nodes write a query's rows, if any could run it.
    pub fn consign(&self, query: &Query, writer: &mut Writer) -> Result<Option<Consignment>> {
        let mut scans = false;
        if self.session().server.cluster.is_some() {
            each_node(&query.plan, &mut |plan| scans |= matches!(*plan.node, Node::Scan(_)));
        }
        if scans { writer.consign() } else { Ok(None) }
    }

    /// With a consignment, compute nodes may store some of the rows, which are then not in the stream.
    /// Once that has ended, the prepared query has their files.
    pub fn run_for_table(
        &self,
        query: Query,
        reader: &Reader,
        consignment: Option<Consignment>,
    ) -> Result<(BatchStream, Prepared)> {
        let prepared = self.prepare_on(query, reader, consignment)?;
        let batches = prepared.run()?;
        if let Some(recorded) = &self.recorded {
            recorded.borrow_mut().push(prepared.clone());
        }
        // A reader slower than the executor never waits, so nothing else would interrupt it.
        let interrupt = Arc::clone(&self.session().interrupt);
        let batches = batches.map(move |batch| interrupt.check().and(heap::check()).and(batch));
        Ok((batches.boxed(), prepared))
    }

    /// Keeps the plans that run from now on.
    pub fn record_plans(&mut self) {
        self.recorded = Some(RefCell::default());
    }

    pub fn recorded_plans(&mut self) -> Vec<Prepared> {
        self.recorded.take().map(RefCell::into_inner).unwrap_or_default()
    }

    pub fn notice(&self, report: SqlError) {
        self.session().notify(Severity::Notice, report);
    }

    pub fn warning(&self, report: SqlError) {
        self.session().notify(Severity::Warning, report);
    }

    pub fn require_writable(&self, command: &str) -> Result<()> {
        self.session().require_writable(command)
    }

    pub fn check_cancelled(&self) -> Result<()> {
        self.session().interrupt.check().and(heap::check())
    }
}
