//! COPY, with its options in parentheses or in the older form without.

use sqlparser::tokenizer::Token;
use threescore_types::{Result, SqlError, sql_error};

use super::options::{OptionValue, UtilityOption, redundant_option};
use super::reader::Reader;
use crate::{
    CopyColumns, CopyDirection, CopyFormat, CopyHeader, CopyOptions, CopyStatement, Statement,
};

impl Reader<'_> {
    pub(super) fn copy(&mut self) -> Result<Statement> {
        let mut options = Vec::new();
        let direction = if self.at_parenthesis() {
            let statement = self.parenthesized(Self::query_or_dml)?;
            if matches!(statement, Statement::Ddl(_)) {
                return Err(SqlError::unsupported("COPY (SELECT INTO)"));
            }
            self.expect("to")?;
            self.copy_tail(&mut options)?;
            CopyDirection::QueryTo(statement)
        } else {
            if self.at("binary") {
                options.extend(self.old_copy_option()?);
            }
            let table = self.object_name()?;
            let columns = self.optional_tuple(Self::name)?;
            let from = self.choice(&[("from", true), ("to", false)])?;
            self.copy_tail(&mut options)?;
            if from {
                let filter = self.after("where", Self::expression)?.map(Box::new);
                CopyDirection::From { table, columns, filter }
            } else {
                CopyDirection::TableTo { table, columns }
            }
        };
        let options = collect_options(options)?;
        Ok(Statement::Copy(Box::new(CopyStatement { direction, options })))
    }

    /// The other end of the copy, and the options.
    fn copy_tail(&mut self, options: &mut Vec<UtilityOption>) -> Result<()> {
        if self.at("program") || self.eat_string().is_some() {
            return Err(SqlError::unsupported("COPY with a file or program on the server")
                .hint("Use STDIN or STDOUT, as psql's \\copy does."));
        }
        self.choice(&[("stdin", ()), ("stdout", ())])?;
        if self.eat("using") || self.at("delimiters") {
            options.extend(self.old_copy_option()?);
        }
        self.eat("with");
        if self.at_parenthesis() {
            options.extend(self.utility_options()?);
            return Ok(());
        }
        while let Some(option) = self.old_copy_option()? {
            options.push(option);
        }
        Ok(())
    }

    fn old_copy_option(&mut self) -> Result<Option<UtilityOption>> {
        let position = self.source.position(self.mark());
        let Some(name) = self.eat_choice(&[
            ("binary", "binary"),
            ("csv", "csv"),
            ("header", "header"),
            ("freeze", "freeze"),
            ("delimiter", "delimiter"),
            ("delimiters", "delimiter"),
            ("null", "null"),
            ("quote", "quote"),
            ("escape", "escape"),
            ("encoding", "encoding"),
            ("force quote", "force_quote"),
            ("force not null", "force_not_null"),
            ("force null", "force_null"),
        ]) else {
            return Ok(None);
        };
        let (name, value) = match name {
            "binary" | "csv" => ("format", OptionValue::Simple(name.into())),
            "header" | "freeze" => (name, OptionValue::Absent),
            "force_quote" if self.eat_token(&Token::Mul) => (name, OptionValue::Star),
            _ if name.starts_with("force") => (name, OptionValue::List(self.list(Self::name)?)),
            _ => {
                self.eat("as");
                (name, OptionValue::Simple(self.string()?))
            }
        };
        Ok(Some(UtilityOption { name: name.into(), value, position }))
    }
}

fn collect_options(given: Vec<UtilityOption>) -> Result<CopyOptions> {
    let mut options = CopyOptions::default();
    for (index, option) in given.iter().enumerate() {
        if given[..index].iter().any(|earlier| earlier.name == option.name) {
            return Err(redundant_option(option.position));
        }
        match option.name.as_str() {
            "format" => options.format = format(option)?,
            "delimiter" => options.delimiter = Some(option.text()?),
            "null" => options.null = Some(option.text()?),
            "header" => options.header = header(option)?,
            "quote" => options.quote = Some(option.text()?),
            "escape" => options.escape = Some(option.text()?),
            "encoding" => options.encoding = Some(option.text()?),
            "force_quote" => {
                options.force_quote = Some(match option.value {
                    OptionValue::Star => CopyColumns::All,
                    _ => CopyColumns::Named(columns(option)?),
                });
            }
            "force_not_null" => options.force_not_null = columns(option)?,
            "force_null" => options.force_null = columns(option)?,
            "freeze" => option.require_off("COPY")?,
            name => {
                let error = sql_error!(SyntaxError, "option \"{name}\" not recognized");
                return Err(error.at(option.position));
            }
        }
    }
    Ok(options)
}

fn format(option: &UtilityOption) -> Result<CopyFormat> {
    match option.text()?.as_str() {
        "text" => Ok(CopyFormat::Text),
        "csv" => Ok(CopyFormat::Csv),
        "binary" => Ok(CopyFormat::Binary),
        other => Err(sql_error!(InvalidParameterValue, "COPY format \"{other}\" not recognized")
            .at(option.position)),
    }
}

fn header(option: &UtilityOption) -> Result<CopyHeader> {
    match option.boolean() {
        Ok(true) => Ok(CopyHeader::Present),
        Ok(false) => Ok(CopyHeader::Absent),
        Err(_) if option.text()?.eq_ignore_ascii_case("match") => Ok(CopyHeader::Match),
        Err(_) => Err(sql_error!(SyntaxError, "header requires a Boolean value or \"match\"")),
    }
}

fn columns(option: &UtilityOption) -> Result<Vec<String>> {
    match &option.value {
        OptionValue::List(names) => Ok(names.clone()),
        _ => Err(sql_error!(
            InvalidParameterValue,
            "argument to option \"{}\" must be a list of column names",
            option.name
        )
        .at(option.position)),
    }
}
