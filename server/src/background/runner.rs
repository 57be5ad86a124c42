//! Runs the plans that the server builds for itself, with or without a session.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use futures::{StreamExt, TryStreamExt};
use threescore_exec::BatchStream;
use threescore_functions::{Context, RandomSource, SessionInfo};
use threescore_optimizer::{Level, NoStatistics, optimize};
use threescore_plan::Query;
use threescore_resources::Account;
use threescore_storage::{Reader, Table, Transaction};
use threescore_types::{Result, SqlError, TextStyle, bail};

use super::Recall;
use crate::context::StatementContext;
use crate::server::Server;

/// Its plans run as they are: no view stands in for a table, and they leave no trace in any log.
pub struct Runner<'a> {
    pub server: &'a Server,
    pub functions: Arc<Context>,
    account: Arc<Account>,
}

impl<'a> Runner<'a> {
    /// Its work ends when the statement is cancelled.
    pub fn of(context: &'a StatementContext) -> Self {
        Self {
            server: &context.session().server,
            functions: Arc::clone(context.functions()),
            account: Arc::clone(context.account()),
        }
    }

    pub(super) fn unattended(server: &'a Server) -> Self {
        Self {
            server,
            functions: sessionless_context(server.recall.clone()),
            account: server.governor.upkeep_account(),
        }
    }

    pub fn run(&self, query: Query, reader: &Reader) -> Result<BatchStream> {
        let query = optimize(query, reader, &NoStatistics, &self.functions, Level::Full)?;
        let batches = self
            .server
            .engine
            .prepare(query, reader, &self.functions, &self.account, None)?
            .run()?;
        let session = Arc::clone(&self.functions.session);
        Ok(batches.map(move |batch| session.check_cancelled().and(batch)).boxed())
    }

    /// Adds a query's rows to a table, and counts them.
    pub async fn append(
        &self,
        query: Query,
        reader: &Reader,
        transaction: &Transaction,
        table: &Arc<Table>,
    ) -> Result<u64> {
        let (mut batches, mut writer, mut rows) =
            (self.run(query, reader)?, transaction.writer(table)?, 0);
        while let Some(batch) = batches.try_next().await? {
            writer.write(&batch)?;
            rows += batch.num_rows() as u64;
        }
        writer.finish().map(|()| rows)
    }
}

/// For expressions that depend on their arguments alone. Its clock stands still.
pub fn sessionless_context(recall: Recall) -> Arc<Context> {
    Arc::new(Context {
        style: TextStyle { now: 0, ..TextStyle::default() },
        abandoned: Arc::default(),
        transaction_start: 0,
        statement_start: 0,
        session: Arc::new(Nobody(recall, RandomSource::default())),
    })
}

struct Nobody(Recall, RandomSource);

fn no_session<T>() -> Result<T> {
    Err(SqlError::internal("a function that needs a session was called without one"))
}

impl SessionInfo for Nobody {
    fn current_user(&self) -> String {
        String::new()
    }

    fn session_user(&self) -> String {
        String::new()
    }

    fn database(&self) -> String {
        String::new()
    }

    fn search_path(&self, _: bool) -> Vec<String> {
        Vec::new()
    }

    fn setting(&self, _: &str) -> Option<String> {
        None
    }

    fn set_setting(&self, _: &str, _: Option<&str>, _: bool) -> Result<String> {
        no_session()
    }

    fn next_value(&self, _: u32) -> Result<i64> {
        no_session()
    }

    fn current_value(&self, _: u32) -> Result<i64> {
        no_session()
    }

    fn set_value(&self, _: u32, _: i64, _: bool) -> Result<()> {
        no_session()
    }

    fn last_value(&self) -> Result<i64> {
        no_session()
    }

    fn backend_pid(&self) -> i32 {
        0
    }

    fn random_source(&self) -> &RandomSource {
        &self.1
    }

    fn check_cancelled(&self) -> Result<()> {
        if self.0.0.load(Relaxed) {
            bail!(QueryCanceled, "background upkeep was asked to make way");
        }
        Ok(())
    }
}
