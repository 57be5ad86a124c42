//! DBCC, and names that are written inside strings.

use sqlparser::tokenizer::Token;
use threescore_types::{Result, bail, sql_error};

use super::parse_whole;
use super::reader::Reader;
use crate::{Dbcc, Statement, identifier};

/// Reads a dotted name and folds its parts. One that is left out, as in `tempdb..#t`, is empty.
pub fn parse_name(text: &str) -> Result<Vec<String>> {
    let parsed = parse_whole(text, |reader| reader.name_parts());
    parsed.map(|(parts, _)| parts).map_err(|_| sql_error!(InvalidName, "invalid name: {text}"))
}

impl Reader<'_> {
    pub(super) fn dbcc(&mut self) -> Result<Statement> {
        let command = self.label()?.value.to_ascii_lowercase();
        let mut arguments = Vec::new();
        if self.eat_token(&Token::LParen) && !self.eat_token(&Token::RParen) {
            arguments = self.list(Self::dbcc_argument)?;
            self.expect_token(&Token::RParen)?;
        }
        let option = |reader: &mut Self| Ok(reader.label()?.value.to_ascii_lowercase());
        let mut options = self.after("with", |reader| reader.list(option))?.unwrap_or_default();
        options.retain(|option| option != "no_infomsgs");
        // Synapse's arguments choose the nodes, which here share their caches.
        if matches!(command.as_str(), "freeproccache" | "dropcleanbuffers")
            && !(options.is_empty()
                && matches!(arguments.concat().concat().as_str(), "" | "compute" | "all"))
        {
            bail!(SyntaxError, "DBCC {} takes only COMPUTE or ALL", command.to_uppercase());
        }
        Ok(Statement::Dbcc(Dbcc { command, arguments, options }))
    }

    fn dbcc_argument(&mut self) -> Result<Vec<String>> {
        if let Some(text) = self.eat_string() {
            return parse_name(&text);
        }
        if self.at_number() {
            return Ok(vec![self.number()?]);
        }
        // Double quotes around a whole argument make it a string, as they do in Synapse.
        let written = self.written(Self::name_parts)?;
        match written.tree.as_slice() {
            [whole] if written.text.starts_with('"') => parse_name(whole).or(Ok(written.tree)),
            _ => Ok(written.tree),
        }
    }

    fn name_parts(&mut self) -> Result<Vec<String>> {
        let mut parts = vec![identifier(&self.label()?)];
        while self.eat_token(&Token::Period) {
            let is_left_out = *self.peek() == Token::Period;
            parts.push(if is_left_out { String::new() } else { identifier(&self.label()?) });
        }
        Ok(parts)
    }
}
