//! The DBCC commands.

use threescore_binder::Parameters;
use threescore_syntax::Dbcc;
use threescore_types::{Result, SqlError, SqlState, SqlType, TextStyle, Value};
use threescore_wire::Column;

use super::response::{Columns, Response, Tag};
use super::{Session, space_used};

impl Session {
    pub(super) fn dbcc(&mut self, dbcc: &Dbcc) -> Result<Response> {
        match dbcc.command.as_str() {
            // Every execution plans anew, so there is no plan to forget.
            "freeproccache" => Ok(Response::done("DBCC")),
            "dropcleanbuffers" => {
                let context = self.statement_context(Parameters::none())?;
                context.transaction.database().drop_clean_buffers();
                context.session().server.cluster.iter().for_each(|it| it.drop_clean_buffers());
                Ok(Response::done("DBCC"))
            }
            "checkdb" => self.check_database(dbcc),
            "pdw_showspaceused" | "pdw_showpartitionstats" => self.show_space(dbcc),
            _ => Err(unknown(dbcc)),
        }
    }

    /// The columns of the command's first result.
    pub(super) fn dbcc_columns(&mut self, dbcc: &Dbcc) -> Result<Option<Columns>> {
        match dbcc.command.as_str() {
            "freeproccache" | "dropcleanbuffers" | "checkdb" => Ok(None),
            "pdw_showspaceused" | "pdw_showpartitionstats" => Ok(Some(space_columns(dbcc))),
            _ => Err(unknown(dbcc)),
        }
    }

    /// Damage is an error, so that no script overlooks it. Its detail has a line for each finding.
    fn check_database(&mut self, dbcc: &Dbcc) -> Result<Response> {
        let context = self.statement_context(Parameters::none())?;
        let database = context.transaction.database();
        match dbcc.arguments.concat().as_slice() {
            [] => {}
            [name] if name == "0" || *name == database.name() => {}
            [name] => {
                return Err(SqlError::unsupported("DBCC CHECKDB of another database")
                    .hint(format!("Connect to \"{name}\" and run it there.")));
            }
            _ => return Err(SqlError::unsupported("repair by DBCC CHECKDB")),
        }
        if let Some(option) = dbcc.options.iter().find(|option| *option != "all_errormsgs") {
            let option = option.to_uppercase();
            return Err(SqlError::unsupported(format!("DBCC CHECKDB WITH {option}")));
        }
        let report = database.check(&|| context.check_cancelled())?;
        let summary = format!("database \"{}\": {report}", database.name());
        if report.damage.is_empty() {
            context.notice(SqlError::new(SqlState::SuccessfulCompletion, summary));
            return Ok(Response::done("DBCC"));
        }
        let lines: Vec<_> = report.damage.iter().map(ToString::to_string).collect();
        Err(SqlError::new(SqlState::DataCorrupted, summary).detail(lines.join("\n")))
    }

    fn show_space(&mut self, dbcc: &Dbcc) -> Result<Response> {
        let rows = space_used::rows(&self.statement_context(Parameters::none())?, dbcc)?;
        let rows: Vec<_> =
            rows.into_iter().map(|row| row.into_iter().map(Value::Int).collect()).collect();
        Response::values(
            Tag::Fixed("DBCC".to_owned()),
            space_columns(dbcc),
            &rows,
            TextStyle::default(),
        )
    }
}

fn space_columns(dbcc: &Dbcc) -> Columns {
    space_used::column_names(dbcc).iter().map(|name| Column::new(*name, SqlType::Int8)).collect()
}

fn unknown(dbcc: &Dbcc) -> SqlError {
    SqlError::unsupported(format!("DBCC {}", dbcc.command.to_uppercase()))
}
