//! The threads that wait for stores, so that those of queries never do.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use threescore_types::{Result, SqlError, TextStyle};
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::task::JoinSet;

const CANCEL_CHECK_INTERVAL: Duration = Duration::from_millis(50);

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let runtime = Builder::new_multi_thread().thread_name("lake").enable_all().build();
    runtime.expect("the process can start threads")
});

pub(crate) fn handle() -> &'static Handle {
    RUNTIME.handle()
}

/// Any thread may await this. Dropping it stops the work.
pub(crate) async fn run<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    let mut tasks = JoinSet::new();
    tasks.spawn_on(work, handle());
    let ended = tasks.join_next().await.ok_or_else(|| SqlError::internal("a task was lost"))?;
    ended.map_err(SqlError::internal)?
}

/// For work that computes, or that waits in the manner of [`std::io::Read`].
pub(crate) async fn run_blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    handle().spawn_blocking(work).await.map_err(SqlError::internal)?
}

/// The statement on whose behalf files are read.
#[derive(Clone)]
pub struct Caller {
    pub style: TextStyle,
    pub check_cancelled: Arc<dyn Fn() -> Result<()> + Send + Sync>,
    pub notify: Arc<dyn Fn(SqlError) + Send + Sync>,
}

/// One that is never cancelled, and hears of nothing.
impl Default for Caller {
    fn default() -> Self {
        let (check_cancelled, notify) = (Arc::new(|| Ok(())), Arc::new(drop));
        Self { style: TextStyle::default(), check_cancelled, notify }
    }
}

impl Caller {
    /// Blocks, for the planner, which cannot await.
    pub(crate) fn wait<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        let ((sender, receiver), mut tasks) = (mpsc::channel(), JoinSet::new());
        tasks.spawn_on(async move { sender.send(work.await).is_ok() }, handle());
        loop {
            match receiver.recv_timeout(CANCEL_CHECK_INTERVAL) {
                Ok(result) => return result,
                Err(RecvTimeoutError::Timeout) => (self.check_cancelled)()?,
                Err(lost) => return Err(SqlError::internal(lost)),
            }
        }
    }
}
