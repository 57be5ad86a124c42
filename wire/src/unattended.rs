//! A session with no client, for SQL that the server runs on its own account.

use std::sync::Arc;

use threescore_types::{Result, SqlError};

use crate::channel::Channel;
use crate::limits::STACK_BYTES;
use crate::{Attempt, Backend, Client, Interrupt, Login, Session};

/// Runs simple queries up to the first error, and drops their results. The login is taken on trust.
pub fn run_unattended<B: Backend>(
    backend: &Arc<B>,
    attempt: Attempt,
    queries: &[&str],
) -> Result<()> {
    let login =
        Login { attempt, bearer: None, process_id: 0, interrupt: Arc::new(Interrupt::new()) };
    let work = async || {
        let mut session = Arc::clone(backend).connect(login)?;
        let mut client = Client { channel: Channel::unconnected() };
        for query in queries {
            session.query(query, &mut client).await.inspect_err(|error| session.fail(error))?;
            session.report_ready(client.outbox());
        }
        Ok(())
    };
    std::thread::scope(|scope| {
        let thread =
            std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, || {
                let mut runtime = tokio::runtime::Builder::new_current_thread();
                runtime.enable_all().thread_stack_size(STACK_BYTES).build()?.block_on(work())
            })?;
        thread.join().unwrap_or_else(|_| Err(SqlError::internal("a session panicked")))
    })
}
