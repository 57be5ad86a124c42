//! The DBCC commands.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array};
use futures::{StreamExt, stream};
use threescore_binder::Parameters;
use threescore_syntax::Dbcc;
use threescore_types::{Result, SqlError, SqlType, TextStyle};
use threescore_wire::Column;

use super::response::{Columns, Response, Tag};
use super::{Session, space_used};
use crate::dml::batch_of;

impl Session {
    pub(super) fn dbcc(&mut self, dbcc: &Dbcc) -> Result<Response> {
        match dbcc.command.as_str() {
            // Every execution plans anew, so there is no plan to forget.
            "freeproccache" => Ok(Response::done("DBCC")),
            "dropcleanbuffers" => {
                let context = self.statement_context(Parameters::none())?;
                context.transaction.database().drop_clean_buffers();
                Ok(Response::done("DBCC"))
            }
            "pdw_showspaceused" | "pdw_showpartitionstats" => self.show_space(dbcc),
            _ => Err(unknown(dbcc)),
        }
    }

    /// The columns of the command's first result.
    pub(super) fn dbcc_columns(&mut self, dbcc: &Dbcc) -> Result<Option<Columns>> {
        match dbcc.command.as_str() {
            "freeproccache" | "dropcleanbuffers" => Ok(None),
            "pdw_showspaceused" | "pdw_showpartitionstats" => Ok(Some(space_columns(dbcc))),
            _ => Err(unknown(dbcc)),
        }
    }

    fn show_space(&mut self, dbcc: &Dbcc) -> Result<Response> {
        let rows = space_used::rows(&self.statement_context(Parameters::none())?, dbcc)?;
        let columns = space_columns(dbcc);
        let column = |place: usize| -> ArrayRef {
            Arc::new(Int64Array::from_iter_values(rows.iter().map(|row| row[place])))
        };
        let batch = batch_of((0..columns.len()).map(column).collect(), rows.len());
        let batches = stream::iter([batch]).boxed_local();
        Ok(Response::rows(Tag::Fixed("DBCC".to_owned()), columns, batches, TextStyle::default()))
    }
}

fn space_columns(dbcc: &Dbcc) -> Columns {
    space_used::column_names(dbcc).iter().map(|name| Column::new(*name, SqlType::Int8)).collect()
}

fn unknown(dbcc: &Dbcc) -> SqlError {
    SqlError::unsupported(format!("DBCC {}", dbcc.command.to_uppercase()))
}
