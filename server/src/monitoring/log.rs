//! The server's log: its format, and the entries for slow statements.

use std::io::IsTerminal;

use threescore_config::{Log, LogFormat};

use crate::requests::Request;
use crate::requests::views::{first_chars, request_id, session_id};
use crate::session::SessionState;

pub fn init(config: &Log) {
    let builder = tracing_subscriber::fmt().with_writer(std::io::stderr).with_target(false);
    match config.format {
        LogFormat::Text => builder.with_ansi(std::io::stderr().is_terminal()).init(),
        LogFormat::Json => builder.json().flatten_event(true).init(),
    }
}

/// Logs a request that has ended, if it took long enough.
pub fn note_if_slow(session: &SessionState, request: &Request) {
    let threshold = i64::from(session.server.config.log.slow_query_milliseconds);
    if threshold == 0 {
        return;
    }
    let progress = request.progress();
    let Some(milliseconds) = progress.ended.map(|end| (end - request.submitted) / 1000) else {
        return;
    };
    if milliseconds < threshold {
        return;
    }
    let governed = progress.governed.as_ref();
    let queued = governed.map(|it| {
        (it.start.map_or(progress.ended.unwrap_or(it.asked), |it| it.0) - it.asked) / 1000
    });
    // Fields of text are quoted and escaped in either format.
    tracing::warn!(
        request_id = request_id(request.number),
        session_id = session_id(request.session),
        login = session.login.name,
        database = session.database,
        status = format!("{:?}", progress.status),
        milliseconds,
        queued_milliseconds = queued,
        group = governed.map(|it| &it.group),
        label = request.label,
        rows = progress.rows,
        statement = first_chars(&request.command),
        "slow statement"
    );
}
