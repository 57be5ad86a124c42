//! Keeps the request log in step with a session.

use std::sync::Arc;

use threescore_syntax::{Parsed, Statement, without_secrets};
use threescore_types::{Result, SqlState};
use threescore_wire::TransactionStatus;

use super::Session;
use super::response::Response;
use crate::requests::{Ending, Submission, Tracker};

impl Session {
    pub(super) fn begin_request(&self, parsed: &Parsed) -> Tracker {
        self.note_activity();
        let submission = Submission {
            command: without_secrets(&parsed.text).into_owned(),
            label: parsed.label.clone().or_else(|| self.prepared_label(&parsed.statement)),
            correlation_id: self.state.context_value("client_correlation_id"),
            is_query: matches!(parsed.statement, Statement::Query(_) | Statement::Execute { .. }),
        };
        let request = self.state.server.requests.begin(&self.state.activity, submission);
        let account = self.state.server.governor.exempt_account();
        account.adopt_thread();
        request.progress().account = Some(account);
        Tracker::new(request, Arc::clone(&self.state))
    }

    fn prepared_label(&self, statement: &Statement) -> Option<String> {
        let Statement::Execute { name, .. } = statement else { return None };
        self.prepared_statement(name).ok()?.parsed.as_ref()?.label.clone()
    }

    pub(super) fn note_activity(&self) {
        let settings = self.state.settings();
        let mut activity = self.state.activity.state();
        activity.in_transaction = self.status() != TransactionStatus::Idle;
        settings.get("application_name").clone_into(&mut activity.application);
    }

    pub(super) fn end_activity(&self) {
        self.note_activity();
        let ending = match self.state.interrupt.check() {
            Err(error) if error.state == SqlState::AdminShutdown => Ending::Terminated,
            _ => Ending::Closed,
        };
        self.state.server.requests.close_session(&self.state.activity, ending);
    }
}

/// Ends the request, unless it has rows to send first.
pub(super) fn settle(tracker: Tracker, result: Result<Response>) -> Result<Response> {
    let mut response = result.inspect_err(|error| tracker.request.fail(error))?;
    if response.table.is_some() {
        tracker.request.progress().returns_rows = true;
        response.tracker = Some(tracker);
    } else {
        let tag = response.tag(0);
        tracker.request.progress().rows = tag.rsplit(' ').next().and_then(|it| it.parse().ok());
        tracker.complete();
    }
    Ok(response)
}
