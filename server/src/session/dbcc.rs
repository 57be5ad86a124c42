//! The DBCC commands.

use threescore_syntax::Dbcc;
use threescore_types::{Result, SqlError};

use super::Session;
use super::response::{Columns, Response};

impl Session {
    pub(super) fn dbcc(&mut self, dbcc: &Dbcc) -> Result<Response> {
        match dbcc.command.as_str() {
            // Every execution plans anew, so there is no plan to forget.
            "freeproccache" => Ok(Response::done("DBCC")),
            _ => Err(unknown(dbcc)),
        }
    }

    /// The columns of the command's first result.
    pub(super) fn dbcc_columns(&mut self, dbcc: &Dbcc) -> Result<Option<Columns>> {
        match dbcc.command.as_str() {
            "freeproccache" => Ok(None),
            _ => Err(unknown(dbcc)),
        }
    }
}

fn unknown(dbcc: &Dbcc) -> SqlError {
    SqlError::unsupported(format!("DBCC {}", dbcc.command.to_uppercase()))
}
