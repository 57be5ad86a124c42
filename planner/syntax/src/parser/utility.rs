//! Prepared statements, cursors, EXPLAIN, ANALYZE and VACUUM.

use sqlparser::tokenizer::Token;
use threescore_types::{Result, SqlError, sql_error};

use super::errors;
use super::options::UtilityOption;
use super::reader::Reader;
use crate::{
    Ddl, Declare, Explain, ExplainFormat, Fetch, FetchDirection, MaintenanceTarget, Statement,
};

impl Reader<'_> {
    pub(super) fn prepare(&mut self) -> Result<Statement> {
        let name = self.name()?;
        let types = self.optional_tuple(Self::data_type)?;
        self.expect("as")?;
        Ok(Statement::Prepare { name, types, statement: Box::new(self.query_or_dml()?) })
    }

    pub(super) fn execute(&mut self) -> Result<Statement> {
        let name = self.name()?;
        Ok(Statement::Execute { name, arguments: self.optional_tuple(Self::expression)? })
    }

    pub(super) fn deallocate(&mut self) -> Result<Statement> {
        if matches!(self.peek_nth(1), Token::Word(_)) {
            self.eat("prepare");
        }
        self.name_or_all().map(Statement::Deallocate)
    }

    pub(super) fn declare(&mut self) -> Result<Statement> {
        let name = self.name()?;
        let (mut binary, mut scroll) = (false, None);
        while !self.eat("cursor") {
            if self.eat("binary") {
                binary = true;
            } else if let Some(wanted) = self.eat_choice(&[("scroll", true), ("no scroll", false)])
            {
                if scroll.replace(wanted) == Some(!wanted) {
                    let message = "cannot specify both SCROLL and NO SCROLL";
                    return Err(sql_error!(InvalidCursorDefinition, "{message}"));
                }
            } else {
                // Every cursor reads a snapshot, so it is insensitive.
                self.choice(&[("insensitive", ()), ("asensitive", ())])?;
            }
        }
        let hold = self.eat_choice(&[("with hold", true), ("without hold", false)]) == Some(true);
        self.expect("for")?;
        let query = self.query()?;
        Ok(Statement::Declare(Box::new(Declare { name, binary, scroll, hold, query })))
    }

    pub(super) fn fetch(&mut self, move_only: bool) -> Result<Statement> {
        let only_a_name = matches!(self.peek_nth(1), Token::EOF | Token::SemiColon);
        let direction = if only_a_name { FetchDirection::Forward(1) } else { self.direction()? };
        self.eat_any(&["from", "in"]);
        Ok(Statement::Fetch(Fetch { cursor: self.name()?, direction, move_only }))
    }

    fn direction(&mut self) -> Result<FetchDirection> {
        if let Some(direction) = self.eat_choice(&[
            ("next", FetchDirection::Forward(1)),
            ("prior", FetchDirection::Backward(1)),
            ("first", FetchDirection::Absolute(1)),
            ("last", FetchDirection::Absolute(-1)),
            ("all", FetchDirection::ForwardAll),
            ("forward all", FetchDirection::ForwardAll),
            ("backward all", FetchDirection::BackwardAll),
        ]) {
            return Ok(direction);
        }
        if self.eat("absolute") {
            return self.integer().map(FetchDirection::Absolute);
        }
        if self.eat("relative") {
            return self.integer().map(FetchDirection::Relative);
        }
        let backward = self.eat_choice(&[("forward", false), ("backward", true)]) == Some(true);
        let count = if self.at_number() { self.integer()? } else { 1 };
        Ok(if backward != (count < 0) {
            FetchDirection::Backward(count.unsigned_abs())
        } else {
            FetchDirection::Forward(count.unsigned_abs())
        })
    }

    pub(super) fn explain(&mut self) -> Result<Statement> {
        let mut options = Vec::new();
        let (mut analyze, mut verbose) = (false, false);
        if self.at_parenthesis() && !self.at_parenthesized_query() {
            options = self.utility_options()?;
        } else {
            analyze = self.eat_any(&["analyze", "analyse"]);
            verbose = self.eat("verbose");
        }
        let (mut costs, mut summary, mut timing) = (true, None, None);
        let mut format = ExplainFormat::Text;
        for option in options {
            match option.name.as_str() {
                "analyze" | "analyse" => analyze = option.boolean()?,
                "verbose" => verbose = option.boolean()?,
                "costs" => costs = option.boolean()?,
                "summary" => summary = Some(option.boolean()?),
                "timing" => timing = Some(option.boolean()?),
                "format" => format = explain_format(&option)?,
                "buffers" | "settings" | "wal" => option.require_off("EXPLAIN")?,
                _ => return Err(option.unrecognized("EXPLAIN")),
            }
        }
        if timing == Some(true) && !analyze {
            return Err(sql_error!(
                InvalidParameterValue,
                "EXPLAIN option TIMING requires ANALYZE"
            ));
        }
        let (summary, timing) = (summary.unwrap_or(analyze), timing.unwrap_or(analyze));
        let statement = self.explainable()?;
        let explain = Explain { analyze, verbose, costs, summary, timing, format, statement };
        Ok(Statement::Explain(Box::new(explain)))
    }

    pub(super) fn explainable(&mut self) -> Result<Statement> {
        if !self.at_any(&["execute", "declare", "create"]) {
            return self.query_or_dml();
        }
        let start = self.mark();
        match self.statement()? {
            Statement::Ddl(ddl) if matches!(*ddl, Ddl::CreateTableAs(_)) => Ok(Statement::Ddl(ddl)),
            statement @ (Statement::Execute { .. } | Statement::Declare(_)) => Ok(statement),
            _ => Err(errors::unexpected(self.source, start)),
        }
    }

    pub(super) fn analyze(&mut self) -> Result<Statement> {
        if self.at_parenthesis() {
            for option in self.utility_options()? {
                maintenance_option(&option, "ANALYZE")?;
            }
        }
        self.eat("verbose");
        self.maintenance_targets().map(Statement::Analyze)
    }

    pub(super) fn vacuum(&mut self) -> Result<Statement> {
        let (mut full, mut analyze) = (false, false);
        if self.at_parenthesis() {
            for option in self.utility_options()? {
                match option.name.as_str() {
                    "full" => full = option.boolean()?,
                    "analyze" | "analyse" => analyze = option.boolean()?,
                    "freeze"
                    | "disable_page_skipping"
                    | "index_cleanup"
                    | "process_toast"
                    | "truncate"
                    | "parallel" => option.require_off("VACUUM")?,
                    _ => maintenance_option(&option, "VACUUM")?,
                }
            }
        } else {
            full = self.eat("full");
            self.refuse("VACUUM", &["freeze"])?;
            self.eat("verbose");
            analyze = self.eat_any(&["analyze", "analyse"]);
        }
        Ok(Statement::Vacuum { full, analyze, targets: self.maintenance_targets()? })
    }

    fn maintenance_targets(&mut self) -> Result<Vec<MaintenanceTarget>> {
        if self.at_end() {
            return Ok(Vec::new());
        }
        self.list(|reader| {
            let table = reader.object_name()?;
            Ok(MaintenanceTarget { table, columns: reader.optional_tuple(Self::name)? })
        })
    }
}

/// Neither command has progress to report or waits for a lock, so both options hold as they are.
fn maintenance_option(option: &UtilityOption, command: &str) -> Result<()> {
    match option.name.as_str() {
        "verbose" | "skip_locked" => option.boolean().map(drop),
        _ => Err(option.unrecognized(command)),
    }
}

fn explain_format(option: &UtilityOption) -> Result<ExplainFormat> {
    let error = match option.text()?.as_str() {
        "text" => return Ok(ExplainFormat::Text),
        "json" => return Ok(ExplainFormat::Json),
        other @ ("xml" | "yaml") => {
            SqlError::unsupported(format!("EXPLAIN format {}", other.to_uppercase()))
        }
        other => sql_error!(
            InvalidParameterValue,
            "unrecognized value for EXPLAIN option \"format\": \"{other}\""
        ),
    };
    Err(error.at(option.position))
}
