//! Option lists: the `(name value, ...)` of EXPLAIN, COPY and VACUUM, and a sequence's options.

use sqlparser::tokenizer::Token;
use threescore_types::{Result, SqlError, sql_error};

use super::reader::Reader;
use crate::{SequenceOptions, identifier};

pub(super) struct UtilityOption {
    pub(super) name: String,
    pub(super) value: OptionValue,
    pub(super) position: Option<u32>,
}

pub(super) enum OptionValue {
    Absent,
    Simple(String),
    Star,
    List(Vec<String>),
}

impl UtilityOption {
    pub(super) fn boolean(&self) -> Result<bool> {
        match &self.value {
            OptionValue::Absent => Some(true),
            OptionValue::Simple(text) => match text.to_ascii_lowercase().as_str() {
                "true" | "on" | "1" => Some(true),
                "false" | "off" | "0" => Some(false),
                _ => None,
            },
            OptionValue::Star | OptionValue::List(_) => None,
        }
        .ok_or_else(|| sql_error!(SyntaxError, "{} requires a Boolean value", self.name))
    }

    pub(super) fn text(&self) -> Result<String> {
        match &self.value {
            OptionValue::Simple(text) => Ok(text.clone()),
            _ => Err(sql_error!(SyntaxError, "{} requires a parameter", self.name)),
        }
    }

    /// Accepts an option that we lack only when it is turned off.
    pub(super) fn require_off(&self, command: &str) -> Result<()> {
        if !self.boolean()? {
            return Ok(());
        }
        let what = format!("{command} option {}", self.name.to_uppercase());
        Err(SqlError::unsupported(what).at(self.position))
    }

    pub(super) fn unrecognized(&self, command: &str) -> SqlError {
        sql_error!(SyntaxError, "unrecognized {command} option \"{}\"", self.name).at(self.position)
    }
}

pub(super) fn redundant_option(position: Option<u32>) -> SqlError {
    sql_error!(SyntaxError, "conflicting or redundant options").at(position)
}

impl Reader<'_> {
    pub(super) fn utility_options(&mut self) -> Result<Vec<UtilityOption>> {
        self.tuple(|reader| {
            let position = reader.source.position(reader.mark());
            let name = identifier(&reader.label()?);
            let value = match reader.peek() {
                Token::Comma | Token::RParen => OptionValue::Absent,
                Token::LParen => OptionValue::List(reader.tuple(Self::simple_value)?),
                Token::Mul => {
                    reader.advance();
                    OptionValue::Star
                }
                _ => OptionValue::Simple(reader.simple_value()?),
            };
            Ok(UtilityOption { name, value, position })
        })
    }

    pub(super) fn sequence_options(&mut self) -> Result<SequenceOptions> {
        let mut options = SequenceOptions::default();
        while self.sequence_option(&mut options)? {}
        Ok(options)
    }

    /// Reads one option, if one is next.
    pub(super) fn sequence_option(&mut self, options: &mut SequenceOptions) -> Result<bool> {
        let position = self.source.position(self.mark());
        let repeated = if self.eat("as") {
            options.ty.replace(self.data_type()?).is_some()
        } else if self.eat_any(&["increment by", "increment"]) {
            options.increment.replace(self.integer()?).is_some()
        } else if self.eat("minvalue") {
            options.min.replace(Some(self.integer()?)).is_some()
        } else if self.eat("no minvalue") {
            options.min.replace(None).is_some()
        } else if self.eat("maxvalue") {
            options.max.replace(Some(self.integer()?)).is_some()
        } else if self.eat("no maxvalue") {
            options.max.replace(None).is_some()
        } else if self.eat_any(&["start with", "start"]) {
            options.start.replace(self.integer()?).is_some()
        } else if self.eat("restart") {
            let value = (self.eat("with") || self.at_number()).then(|| self.integer());
            options.restart.replace(value.transpose()?).is_some()
        } else if self.eat("cache") {
            options.cache.replace(self.integer()?).is_some()
        } else if let Some(cycle) = self.eat_choice(&[("cycle", true), ("no cycle", false)]) {
            options.cycle.replace(cycle).is_some()
        } else if self.eat("owned by") {
            let none = *self.peek_nth(1) != Token::Period && self.eat("none");
            options.owned_by.replace((!none).then(|| self.column_name()).transpose()?).is_some()
        } else if self.eat("sequence name") {
            options.name.replace(self.object_name()?).is_some()
        } else {
            return Ok(false);
        };
        if repeated { Err(redundant_option(position)) } else { Ok(true) }
    }
}
