//! KILL, of a session or of a request.

use threescore_types::{Result, bail, sql_error};

use crate::context::StatementContext;
use crate::session::SessionState;

pub fn kill(context: &StatementContext, id: &str) -> Result<()> {
    let upper = id.to_ascii_uppercase();
    let number = |prefix| upper.strip_prefix(prefix).and_then(|it| it.parse::<u64>().ok());
    let (session_number, request_number) = (number("SID"), number("QID"));
    if session_number.or(request_number).is_none() {
        return Err(sql_error!(
            InvalidParameterValue,
            "\"{id}\" is not a session's or request's id"
        )
        .hint("Give one such as 'SID12' or 'QID34', from sys.dm_pdw_exec_requests."));
    }
    let (own, is_superuser) = (context.session(), context.user().powers.superuser);
    let is_meant = |session: &SessionState| match request_number {
        Some(number) => session.activity.running().is_some_and(|it| it.number == number),
        None => Some(session.activity.number) == session_number,
    };
    let mut sessions = own.server.sessions().into_iter();
    let target =
        sessions.find(|it| (is_superuser || it.database_id == own.database_id) && is_meant(it));
    let Some(target) = target else { bail!(UndefinedObject, "\"{id}\" is not running") };
    if target.activity.number == own.activity.number {
        bail!(InvalidParameterValue, "a session cannot kill itself");
    }
    if target.login.superuser && !is_superuser {
        bail!(InsufficientPrivilege, "permission denied to kill a superuser's session or request");
    }
    if request_number.is_some() {
        target.interrupt.cancel()
    } else {
        target.interrupt.terminate()
    }
    Ok(())
}
