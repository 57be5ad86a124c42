//! Sending a script's results and notices as they come.

use threescore_types::{Result, Severity, SqlError, SqlState, sql_error};
use threescore_wire::{Formats, Session as _};

use super::Run;
use crate::session::prepared::check_result_type;
use crate::session::response::{Columns, Response};

pub enum Delivery {
    /// Each statement is reported by itself.
    Simple,
    /// A portal has one result, which the client has been told of beforehand.
    Portal(Option<Columns>, Formats),
}

impl Run<'_> {
    /// Sends a statement's rows, commits it if it is on its own, and reports it.
    pub(super) async fn deliver(&mut self, mut response: Response) -> Result<()> {
        let has_rows = response.columns().is_some();
        self.session.report_notices(self.client.outbox());
        let formats = match (&self.delivery, response.columns()) {
            (Delivery::Portal(described, formats), Some(_)) => {
                if self.last_tag.is_some()
                    || check_result_type(described.as_ref(), &response).is_err()
                {
                    return Err(unforeseen_rows());
                }
                formats.clone()
            }
            (_, columns) => {
                let formats = Formats::all(response.format);
                columns
                    .into_iter()
                    .for_each(|it| self.client.outbox().row_description(it, &formats));
                formats
            }
        };
        let rows = response.send(usize::MAX, &formats, self.client).await?;
        let tag = response.tag(rows);
        drop(response);
        self.session.sync()?;
        let is_simple = matches!(self.delivery, Delivery::Simple);
        let is_reported = has_rows || (is_simple && self.nesting == 0);
        match is_reported && is_simple {
            true => self.session.complete(&tag, self.client.outbox()),
            false => self.session.state.script.lock().note_tag(&tag),
        }
        if is_reported {
            self.last_tag = Some(tag);
        }
        if self.nesting > 0 { self.client.flush().await } else { Ok(()) }
    }

    pub(super) async fn print(&mut self, text: String) -> Result<()> {
        self.session
            .state
            .notify(Severity::Notice, SqlError::new(SqlState::SuccessfulCompletion, text));
        self.session.report_notices(self.client.outbox());
        self.client.flush().await
    }

    /// Adds no tag after a result, as many clients keep only what comes last.
    pub(super) fn finish(self) -> Result<()> {
        self.session.sync()?;
        self.session.report_notices(self.client.outbox());
        match (self.delivery, self.last_tag) {
            (Delivery::Simple, Some(_)) => {}
            (_, tag) => self.client.outbox().command_complete(tag.as_deref().unwrap_or("EXECUTE")),
        }
        Ok(())
    }
}

fn unforeseen_rows() -> SqlError {
    sql_error!(
        FeatureNotSupported,
        "a prepared script can return only the result that it was described with"
    )
    .detail("That is the first one whose columns are known before the script runs.")
    .hint("Send the script as a simple query, without parameters.")
}
