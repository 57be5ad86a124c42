//! Workload groups, classifiers, KILL, and a database's service objective.

use sqlparser::tokenizer::Token;
use threescore_types::{Result, SqlError, sql_error};

use super::options::redundant_option;
use super::reader::Reader;
use crate::{DatabaseChange, DatabaseStatement, Statement, WorkloadParameters, WorkloadStatement};

/// No statement takes half as many.
const PARAMETERS_MAX: usize = 16;

impl Reader<'_> {
    /// Reads one of this module's statements, if one is next.
    pub(super) fn workload_statement(&mut self) -> Result<Option<Statement>> {
        let statement = if self.eat("create workload group") {
            WorkloadStatement::CreateGroup(self.name()?, self.workload_parameters()?)
        } else if self.eat("alter workload group") {
            WorkloadStatement::AlterGroup(self.name()?, self.workload_parameters()?)
        } else if self.eat("drop workload group") {
            WorkloadStatement::DropGroup(self.name()?)
        } else if self.eat("create workload classifier") {
            WorkloadStatement::CreateClassifier(self.name()?, self.workload_parameters()?)
        } else if self.eat("drop workload classifier") {
            WorkloadStatement::DropClassifier(self.name()?)
        } else if self.eat("kill") {
            WorkloadStatement::Kill(self.string()?)
        } else {
            return Ok(self.database_change()?.map(Statement::Database));
        };
        Ok(Some(Statement::Workload(statement)))
    }

    /// The commas between them may be left out.
    fn workload_parameters(&mut self) -> Result<WorkloadParameters> {
        self.expect("with")?;
        self.expect_token(&Token::LParen)?;
        let mut parameters = WorkloadParameters::new();
        loop {
            let position = self.source.position(self.mark());
            let name = self.label()?.value.to_ascii_uppercase();
            if parameters.len() == PARAMETERS_MAX || parameters.iter().any(|it| it.0 == name) {
                return Err(redundant_option(position));
            }
            self.expect_token(&Token::Eq)?;
            parameters.push((name, self.simple_value()?));
            if !self.eat_token(&Token::Comma) && self.eat_token(&Token::RParen) {
                return Ok(parameters);
            }
        }
    }

    fn database_change(&mut self) -> Result<Option<DatabaseStatement>> {
        let is_ours =
            ["modify", "pause", "resume", "rename"].iter().any(|word| self.at_nth(3, word));
        if !(is_ours && self.eat("alter database")) {
            return Ok(None);
        }
        let name = (!self.eat("current")).then(|| self.name()).transpose()?;
        let change = match self.eat_choice(&[("pause", true), ("resume", false)]) {
            Some(is_paused) => DatabaseChange::Pause(is_paused),
            None if self.eat("rename to") => DatabaseChange::Rename(self.name()?),
            None if self.eat("modify name") => {
                self.expect_token(&Token::Eq)?;
                DatabaseChange::Rename(self.name()?)
            }
            None => {
                self.expect("modify")?;
                DatabaseChange::Scale(self.edition_options()?)
            }
        };
        Ok(Some(DatabaseStatement::Change { name, change }))
    }

    /// `(EDITION = ..., SERVICE_OBJECTIVE = ..., MAXSIZE = ...)`. Gives the service objective.
    pub(super) fn edition_options(&mut self) -> Result<Option<String>> {
        let mut objective = None;
        self.tuple(|reader| {
            let position = reader.source.position(reader.mark());
            let name = reader.label()?.value.to_ascii_lowercase();
            reader.expect_token(&Token::Eq)?;
            let value = reader.simple_value()?;
            match name.as_str() {
                "service_objective" if objective.is_some() => Err(redundant_option(position)),
                "service_objective" => {
                    objective = Some(value);
                    Ok(())
                }
                "edition" if value.eq_ignore_ascii_case("datawarehouse") => Ok(()),
                "edition" => {
                    Err(SqlError::unsupported(format_args!("edition \"{value}\"")).at(position))
                }
                // A database is as large as its disk.
                "maxsize" => reader.choice(&[("mb", ()), ("gb", ()), ("tb", ())]),
                _ => Err(sql_error!(SyntaxError, "option \"{name}\" not recognized").at(position)),
            }
        })?;
        Ok(objective)
    }
}
