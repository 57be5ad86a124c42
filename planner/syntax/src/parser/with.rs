//! The WITH at the top of a statement, which alone may hold INSERT, UPDATE and DELETE.

use sqlparser::ast::helpers::attached_token::AttachedToken;
use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;
use threescore_types::{Result, SqlError, bail};

use super::dml::DML_WORDS;
use super::reader::Reader;
use crate::{ChangingWith, Statement, WithPart, ast};

/// Each part is planned by itself, under all those before it.
const CHANGING_PARTS_MAX: usize = 256;

impl Reader<'_> {
    /// What follows the word WITH, to the end of the statement.
    pub(super) fn with(&mut self) -> Result<Statement> {
        let recursive = self.eat("recursive");
        let parts = self.list(Self::with_part)?;
        if parts.iter().any(|part| matches!(part, WithPart::Change(..))) {
            if parts.len() > CHANGING_PARTS_MAX {
                let what = "a WITH that changes rows";
                bail!(StatementTooComplex, "{what} can have at most {CHANGING_PARTS_MAX} parts");
            }
            return match self.statement_under(None)? {
                Statement::Ddl(_) => Err(SqlError::unsupported("SELECT INTO under this WITH")),
                body => {
                    Ok(Statement::ChangingWith(Box::new(ChangingWith { recursive, parts, body })))
                }
            };
        }
        let queries = parts.into_iter().filter_map(|part| match part {
            WithPart::Query(query) => Some(*query),
            WithPart::Change(..) => None,
        });
        let (with_token, cte_tables) = (AttachedToken::empty(), queries.collect());
        self.statement_under(Some(ast::With { with_token, recursive, cte_tables }))
    }

    fn with_part(&mut self) -> Result<WithPart> {
        if !self.at_changing_part() {
            return Ok(WithPart::Query(Box::new(self.delegate(Parser::parse_cte)?)));
        }
        let name = self.ident()?;
        let columns = self.optional_tuple(|reader| {
            Ok(ast::TableAliasColumnDef { name: reader.ident()?, data_type: None })
        })?;
        self.expect("as")?;
        self.eat_any(&["materialized", "not materialized"]);
        let statement = self.parenthesized(|reader| {
            reader.refuse("WITH over", &["merge"])?;
            reader.dml(None)
        })?;
        let alias = ast::TableAlias { explicit: false, name, columns, at: None };
        Ok(WithPart::Change(Box::new(alias), Box::new(statement)))
    }

    /// Looks past `name (columns) AS MATERIALIZED (`.
    fn at_changing_part(&self) -> bool {
        let mut ahead = 1;
        while !self.at_nth(ahead, "as") {
            if *self.peek_nth(ahead) == Token::EOF {
                return false;
            }
            ahead += 1;
        }
        let opening = (ahead + 1..=ahead + 3).find(|at| *self.peek_nth(*at) == Token::LParen);
        opening.is_some_and(|at| DML_WORDS.iter().any(|word| self.at_nth(at + 1, word)))
    }
}
