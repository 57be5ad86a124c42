//! A request's way through the queue.
//!
//! Two rules keep the queue out of deadlocks that the locks could not see. A session has one place
//! at a time, which its open cursors and later statements share. And a request gives up its place
//! while it waits for a lock, whose holder may need one to finish.

use std::ops::ControlFlow;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use threescore_resources::Account;
use threescore_storage::{Asker, LockMode, Oid};
use threescore_syntax::{
    Ddl, DesignChange, DmlAction, ExternalStatement, Statement, ViewRefill, ast,
};
use threescore_types::{Result, datetime, sql_error};

use super::classify::{Caller, Class};
use super::governor::{Ledger, Place};
use super::queue::Claim;
use crate::environment::Viewpoint;
use crate::requests::{Governed, Request, Wait};
use crate::server::Server;
use crate::session::SessionState;

/// Gives up the place when dropped.
pub struct Admission {
    server: Arc<Server>,
    claim: Claim,
    place: Mutex<Option<Arc<Place>>>,
}

/// Whether a statement needs a grant. A query does if its plan reads data, and COPY if it loads.
pub fn is_governed(statement: &Statement) -> bool {
    match statement {
        Statement::Dml(dml) => match &dml.action {
            DmlAction::Insert(insert) => insert.source.as_ref().is_some_and(|source| {
                !matches!(*source.body, ast::SetExpr::Values(_))
                    || ast::visit_relations(source, |_| ControlFlow::Break(())).is_break()
            }),
            _ => true,
        },
        Statement::ChangingWith(_) | Statement::CopyInto(_) => true,
        Statement::Ddl(ddl) => match &**ddl {
            Ddl::CreateTableAs(_) | Ddl::CreateMaterializedView(_) | Ddl::CreateIndex(_) => true,
            Ddl::RefillView { refill, .. } => !matches!(refill, ViewRefill::Disable),
            Ddl::External(it) => matches!(**it, ExternalStatement::CreateTableAs { .. }),
            Ddl::Design(design) => matches!(
                design.change,
                DesignChange::Cluster { .. }
                    | DesignChange::Rebuild(_)
                    | DesignChange::Reorganize(_)
                    | DesignChange::Distribute(_)
            ),
            _ => false,
        },
        _ => false,
    }
}

fn classify(viewpoint: &Viewpoint, request: Option<&Request>) -> Result<Claim> {
    let session = &viewpoint.session;
    let policy = session.server.governor.policy(session.database_id)?;
    let context = session.context_value("wlm_context");
    let class = policy.classify(&Caller {
        rights: &viewpoint.rights(),
        label: request.and_then(|request| request.label.as_deref()),
        context: context.as_deref(),
    });
    Ok(Claim { database: session.database_id, level: policy.level, class, grant: None })
}

/// Waits until the session's running request may start, and gives the account its grant. `origin` is
/// the request whose label counts: for a FETCH, the DECLARE.
pub async fn admit(
    viewpoint: &Viewpoint,
    account: &Account,
    origin: Option<&Request>,
) -> Result<Arc<Admission>> {
    let session = &viewpoint.session;
    let request = session.activity.running();
    let held = session.admission.lock().upgrade();
    let claim = classify(viewpoint, origin.or(request.as_deref()))?;
    // This is its own, even if the place is that of an open cursor.
    let timeout_seconds = claim.class.group.declared.timeout_seconds;
    let admission = match held {
        Some(admission) => admission,
        None => Arc::new(Admission {
            server: Arc::clone(&session.server),
            claim,
            place: Mutex::default(),
        }),
    };
    *session.admission.lock() = Arc::downgrade(&admission);
    let (governor, Class { group, classifier, importance }) =
        (&session.server.governor, &admission.claim.class);
    let (place, is_new) = admission.take_place()?;
    let granted = governor.grant_of(&place);
    let is_first = request.as_ref().is_none_or(|request| request.progress().governed.is_none());
    request.iter().filter(|_| is_first).for_each(|request| {
        request.progress().governed = Some(Governed {
            group: group.declared.name.clone(),
            classifier: classifier.clone(),
            importance: *importance,
            slots: admission.claim.level.slots,
            asked: datetime::now(),
            was_queued: granted.is_none(),
            start: None,
        });
    });
    let grant = match granted {
        Some(grant) => grant,
        None => {
            place.ledger.queued_requests.fetch_add(u64::from(is_first), Relaxed);
            let _waiting = request.as_ref().map(|request| request.wait(Wait::Resources));
            loop {
                place.granted.notified().await;
                if let Some(grant) = governor.grant_of(&place) {
                    break grant;
                }
            }
        }
    };
    if is_new && is_first {
        place.ledger.count_start(grant);
    }
    account.grant(governor.bytes_of(grant.share), group.source.is_built_in(), &place.ledger.share);
    account.adopt_thread();
    viewpoint.transaction.limit_loads(account.memory.room().limit());
    if let Some(request) = request.filter(|_| is_first) {
        request.start(grant.share);
        if timeout_seconds > 0 {
            let timeout = Duration::from_secs(timeout_seconds.into());
            start_clock(session, &request, timeout, Arc::clone(&place.ledger));
        }
    }
    Ok(admission)
}

fn start_clock(session: &SessionState, request: &Request, timeout: Duration, ledger: Arc<Ledger>) {
    request.progress().deadline = Some((Instant::now() + timeout, ledger));
    session.interrupt.set_group_timeout(Some(timeout));
}

impl Admission {
    /// Says whether the place is a new one.
    fn take_place(&self) -> Result<(Arc<Place>, bool)> {
        Ok(match &mut *self.place.lock() {
            Some(place) => (Arc::clone(place), false),
            vacant => {
                let place = Arc::new(self.server.governor.enqueue(self.claim.clone())?);
                (Arc::clone(vacant.insert(place)), true)
            }
        })
    }

    fn make_way(&self) {
        if let Some(place) = self.place.lock().take() {
            self.server.governor.leave(&place);
        }
    }
}

impl Drop for Admission {
    fn drop(&mut self) {
        self.make_way();
    }
}

/// Tells the transaction who is about to ask for a lock.
pub fn identify(viewpoint: &Viewpoint) -> Result<()> {
    let activity = &viewpoint.session.activity;
    let request = activity.running();
    viewpoint.transaction.identify(Asker {
        session: activity.number,
        request: request.as_ref().map_or(0, |request| request.number),
        importance: classify(viewpoint, request.as_deref())?.class.importance,
    });
    Ok(())
}

/// Waits for a lock, up to `lock_timeout`, ahead of less important requests.
pub async fn wait_for_lock(
    viewpoint: &Viewpoint,
    account: &Account,
    relation: Oid,
    mode: LockMode,
) -> Result<()> {
    let Viewpoint { session, transaction, .. } = viewpoint;
    identify(viewpoint)?;
    let mut lock = pin!(transaction.lock(relation, mode));
    if let std::task::Poll::Ready(result) = futures::poll!(&mut lock) {
        return result;
    }
    let admission = session.admission.lock().upgrade();
    admission.iter().for_each(|admission| admission.make_way());
    let waiting = session.activity.running().map(|request| request.wait(Wait::Lock));
    match session.settings().lock_timeout {
        None => lock.await?,
        Some(limit) => tokio::time::timeout(limit, lock).await.map_err(|_| {
            sql_error!(LockNotAvailable, "canceling statement due to lock timeout")
        })??,
    }
    drop(waiting);
    if admission.is_none() {
        return Ok(());
    }
    // Time in the queue does not count toward the group's timeout.
    let request = session.activity.running();
    let deadline = request.as_ref().and_then(|request| request.progress().deadline.take());
    let left =
        deadline.map(|(time, ledger)| (time.saturating_duration_since(Instant::now()), ledger));
    session.interrupt.set_group_timeout(None);
    admit(viewpoint, account, None).await?;
    if let Some((request, (timeout, ledger))) = request.zip(left) {
        start_clock(session, &request, timeout, ledger);
    }
    Ok(())
}
