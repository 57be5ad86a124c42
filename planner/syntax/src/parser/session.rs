//! Transaction control, LOCK, and the session's settings.

use sqlparser::tokenizer::Token;
use threescore_types::datetime::{MICROS_PER_HOUR, parse_interval};
use threescore_types::{Result, SqlError, bail};

use super::reader::Reader;
use crate::{
    Discard, IsolationLevel, Lock, Statement, TableLockMode, TransactionModes,
    TransactionStatement, identifier,
};

impl From<TransactionStatement> for Statement {
    fn from(statement: TransactionStatement) -> Self {
        Self::Transaction(statement)
    }
}

impl Reader<'_> {
    pub(super) fn begin(&mut self, start: bool) -> Result<Statement> {
        if start {
            self.expect("transaction")?;
        } else {
            self.eat_any(&["work", "transaction"]);
        }
        let modes = if self.at_end() { TransactionModes::default() } else { self.modes()? };
        Ok(TransactionStatement::Begin { modes, start }.into())
    }

    fn modes(&mut self) -> Result<TransactionModes> {
        let mut modes = TransactionModes::default();
        loop {
            if self.eat("isolation") {
                self.expect("level")?;
                modes.isolation = Some(self.choice(&[
                    ("read uncommitted", IsolationLevel::ReadUncommitted),
                    ("read committed", IsolationLevel::ReadCommitted),
                    ("repeatable read", IsolationLevel::RepeatableRead),
                    ("serializable", IsolationLevel::Serializable),
                ])?);
            } else if self.eat("read") {
                modes.read_only = Some(self.choice(&[("only", true), ("write", false)])?);
            } else {
                let choices = [("deferrable", true), ("not deferrable", false)];
                modes.deferrable = Some(self.choice(&choices)?);
            }
            if !self.eat_token(&Token::Comma) && self.at_end() {
                return Ok(modes);
            }
        }
    }

    fn chain(&mut self) -> bool {
        self.eat_choice(&[("and chain", true), ("and no chain", false)]).unwrap_or(false)
    }

    pub(super) fn commit(&mut self) -> Result<Statement> {
        self.eat_any(&["work", "transaction"]);
        Ok(TransactionStatement::Commit { chain: self.chain() }.into())
    }

    pub(super) fn rollback(&mut self) -> Result<Statement> {
        self.eat_any(&["work", "transaction"]);
        Ok(match self.after("to", Self::savepoint_name)? {
            Some(name) => TransactionStatement::RollbackTo(name),
            None => TransactionStatement::Rollback { chain: self.chain() },
        }
        .into())
    }

    pub(super) fn savepoint(&mut self) -> Result<Statement> {
        Ok(TransactionStatement::Savepoint(self.name()?).into())
    }

    pub(super) fn release(&mut self) -> Result<Statement> {
        Ok(TransactionStatement::Release(self.savepoint_name()?).into())
    }

    fn savepoint_name(&mut self) -> Result<String> {
        if matches!(self.peek_nth(1), Token::Word(_)) {
            self.eat("savepoint");
        }
        self.name()
    }

    pub(super) fn lock(&mut self) -> Result<Statement> {
        self.eat("table");
        let tables = self.list(Self::table_name)?;
        let mut mode = TableLockMode::AccessExclusive;
        if self.eat("in") {
            mode = self.choice(&[
                ("access share", TableLockMode::AccessShare),
                ("row share", TableLockMode::RowShare),
                ("row exclusive", TableLockMode::RowExclusive),
                ("share update exclusive", TableLockMode::ShareUpdateExclusive),
                ("share row exclusive", TableLockMode::ShareRowExclusive),
                ("share", TableLockMode::Share),
                ("exclusive", TableLockMode::Exclusive),
                ("access exclusive", TableLockMode::AccessExclusive),
            ])?;
            self.expect("mode")?;
        }
        Ok(Statement::Lock(Lock { tables, mode, nowait: self.eat("nowait") }))
    }

    pub(super) fn set(&mut self) -> Result<Statement> {
        let mut local = false;
        if !self.at_assignment()
            && !self.at_any(&["session authorization", "session characteristics"])
        {
            local = self.eat_choice(&[("local", true), ("session", false)]).unwrap_or(false);
        }
        if self.at_assignment() {
            let name = self.setting_name()?;
            self.refuse("SET ...", &["from current"])?;
            if !self.eat("to") {
                self.expect_token(&Token::Eq)?;
            }
            let values = (!self.eat("default")).then(|| self.list(Self::simple_value));
            return Ok(Statement::Set { name, values: values.transpose()?, local });
        }
        if self.eat("identity_insert") {
            return self.identity_insert();
        }
        self.refuse("SET", &["transaction snapshot"])?;
        if self.eat("transaction") {
            return Ok(TransactionStatement::SetModes(self.modes()?).into());
        }
        if self.eat("session characteristics") {
            self.expect("as transaction")?;
            return Ok(TransactionStatement::SetDefaultModes(self.modes()?).into());
        }
        if self.eat("constraints") {
            if !self.eat("all") {
                return Err(self.here(SqlError::unsupported("SET CONSTRAINTS with names")));
            }
            self.choice(&[("deferred", ()), ("immediate", ())])?;
            return Ok(TransactionStatement::SetConstraints.into());
        }
        self.set_by_phrase(local)
    }

    /// Whether the next word is the name of a setting.
    fn at_assignment(&self) -> bool {
        matches!(self.peek_nth(1), Token::Eq | Token::Period)
            || self.at_nth(1, "to")
            || self.at_nth(1, "from")
    }

    fn set_by_phrase(&mut self, local: bool) -> Result<Statement> {
        let Some(name) = self.eat_choice(&[
            ("time zone", "timezone"),
            ("schema", "search_path"),
            ("names", "client_encoding"),
            ("role", "role"),
            ("session authorization", "session_authorization"),
            ("xml option", "xmloption"),
        ]) else {
            self.name()?;
            return Err(self.unexpected());
        };
        let is_default = self.eat("default")
            || (name == "timezone" && self.eat("local"))
            || (name == "client_encoding" && self.at_end());
        let value = if is_default {
            None
        } else if name == "timezone" && self.eat("interval") {
            let offset = self.string()?;
            self.eat_any(&["hour to minute", "hour"]);
            Some(hours_east(&offset)?)
        } else {
            Some(self.simple_value()?)
        };
        Ok(Statement::Set { name: name.into(), values: value.map(|value| vec![value]), local })
    }

    /// Settings ignore case, quoted or not.
    fn setting_name(&mut self) -> Result<String> {
        let parts: Vec<String> = self.dotted_name()?.iter().map(identifier).collect();
        Ok(parts.join(".").to_ascii_lowercase())
    }

    /// What follows SHOW or RESET.
    pub(super) fn setting_or_all(&mut self) -> Result<Option<String>> {
        if self.eat("all") {
            return Ok(None);
        }
        match self.eat_choice(&[
            ("time zone", "timezone"),
            ("transaction isolation level", "transaction_isolation"),
            ("session authorization", "session_authorization"),
        ]) {
            Some(name) => Ok(Some(name.into())),
            None => self.setting_name().map(Some),
        }
    }

    pub(super) fn discard(&mut self) -> Result<Statement> {
        Ok(Statement::Discard(self.choice(&[
            ("all", Discard::All),
            ("plans", Discard::Plans),
            ("sequences", Discard::Sequences),
            ("temp", Discard::Temporary),
            ("temporary", Discard::Temporary),
        ])?))
    }

    pub(super) fn unlisten(&mut self) -> Result<Statement> {
        if !self.eat_token(&Token::Mul) {
            self.name()?;
        }
        Ok(Statement::Unlisten)
    }
}

/// A time zone that is given as an interval, as the number that the setting also takes.
fn hours_east(interval: &str) -> Result<String> {
    let offset = parse_interval(interval)?;
    if offset.months != 0 || offset.days != 0 {
        bail!(InvalidParameterValue, "a time zone interval cannot have days or months");
    }
    Ok((offset.micros as f64 / MICROS_PER_HOUR as f64).to_string())
}
