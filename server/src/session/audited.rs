//! Tells the audit log where statements start and end.

use super::Session;
use crate::security::{Actor, Watch};

impl Session {
    /// `sent` is what to search for signs of injection, which may lie between statements.
    pub(super) fn new_watch(&self, text: &str, sent: &str) -> Option<Watch> {
        self.state.watch(text, sent, || {
            let transaction = self.block.as_ref().map(|block| block.transaction.clone());
            let directory =
                self.state.directory(&transaction.unwrap_or_else(|| self.connection.begin()));
            Actor::current(&self.state, &directory, self.state.database_id)
        })
    }

    /// A statement before it that has not ended has gone well so far, as a portal that waits has.
    pub(super) fn begin_watch(&mut self, text: &str, sent: &str) {
        self.end_watch(None, None);
        self.watch = self.new_watch(text, sent);
    }

    pub(super) fn end_watch(&mut self, failure: Option<&str>, rows: Option<u64>) {
        if let Some(watch) = self.watch.take() {
            watch.end(failure, rows);
        }
    }
}
