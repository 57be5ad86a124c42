//! Reads statements by recursive descent, leaving queries, expressions and types to sqlparser.

mod alter;
mod backup;
mod copy;
mod create;
mod dbcc;
mod design;
mod dml;
mod drop;
mod errors;
mod external;
mod grant;
mod joined_target;
mod message;
mod options;
mod reader;
mod roles;
mod routine;
mod script;
mod session;
mod table;
mod tuning;
mod utility;
mod variables;
mod with;
mod workload;

use sqlparser::tokenizer::Token;
use threescore_types::Result;

pub use self::dbcc::parse_name;
pub use self::external::parse_rowset;
pub use self::message::{parse, parse_parameters, parse_routine, parse_script};
use self::reader::Reader;
pub use self::roles::principal_name;
use crate::{Ddl, Source, Statement, ast, limits};

/// PostgreSQL's commands that are refused whole.
const UNSUPPORTED_COMMANDS: &[&str] = &[
    "call",
    "checkpoint",
    "cluster",
    "do",
    "import foreign schema",
    "listen",
    "load",
    "notify",
    "reindex",
    "security label",
    "prepare transaction",
    "commit prepared",
    "rollback prepared",
];

/// Reads a query that the catalog keeps as text.
pub fn parse_query(text: &str) -> Result<(Box<ast::Query>, Source)> {
    parse_whole(text, |reader| reader.query())
}

/// Reads an expression that the catalog keeps as text.
pub fn parse_expression(text: &str) -> Result<(ast::Expr, Source)> {
    parse_whole(text, |reader| reader.expression())
}

/// Reads a type's name.
pub fn parse_type(text: &str) -> Result<ast::DataType> {
    Ok(parse_whole(text, |reader| reader.data_type())?.0)
}

fn parse_whole<T>(text: &str, read: impl FnOnce(&mut Reader) -> Result<T>) -> Result<(T, Source)> {
    limits::check_size(text)?;
    let source = Source::new(text);
    let mut reader = Reader::new(&source)?;
    let tree = read(&mut reader)?;
    while reader.eat_token(&Token::SemiColon) {}
    if *reader.peek() != Token::EOF {
        return Err(reader.unexpected());
    }
    Ok((tree, source))
}

impl From<Ddl> for Statement {
    fn from(ddl: Ddl) -> Self {
        Self::Ddl(Box::new(ddl))
    }
}

impl Reader<'_> {
    fn statement(&mut self) -> Result<Statement> {
        if let Some(statement) = self.tuning_statement()? {
            return Ok(statement);
        }
        if let Some(statement) = self.external_statement()? {
            return Ok(statement);
        }
        if self.at_query_or_dml() {
            return self.query_or_dml();
        }
        if let Some(statement) = self.backup_statement()? {
            return Ok(statement);
        }
        if let Some(statement) = self.workload_statement()? {
            return Ok(statement);
        }
        if let Some(statement) = self.security()? {
            return Ok(statement);
        }
        self.refuse("", UNSUPPORTED_COMMANDS)?;
        let unknown = self.mark();
        let Token::Word(word) = self.peek() else {
            return Err(self.unexpected());
        };
        let command = word.quote_style.is_none().then(|| word.value.to_ascii_lowercase());
        self.advance();
        match command.as_deref().unwrap_or_default() {
            "create" => self.create(),
            "alter" => self.alter().map(Statement::from),
            "drop" => self.drop(),
            "comment" => self.comment().map(Statement::from),
            "truncate" => self.truncate().map(Statement::from),
            "copy" => self.copy(),
            "begin" => self.begin(false),
            "start" => self.begin(true),
            "commit" | "end" => self.commit(),
            "rollback" | "abort" => self.rollback(),
            "savepoint" => self.savepoint(),
            "release" => self.release(),
            "lock" => self.lock(),
            "set" => self.set(),
            "reset" => self.setting_or_all().map(Statement::Reset),
            "show" => self.setting_or_all().map(Statement::Show),
            "discard" => self.discard(),
            "unlisten" => self.unlisten(),
            "prepare" => self.prepare(),
            "execute" => self.execute(),
            "deallocate" => self.deallocate(),
            "declare" => self.declare(),
            "fetch" => self.fetch(false),
            "move" => self.fetch(true),
            "close" => self.name_or_all().map(Statement::Close),
            "explain" => self.explain(),
            "analyze" | "analyse" => self.analyze(),
            "vacuum" => self.vacuum(),
            "dbcc" => self.dbcc(),
            "rename" => self.rename_object().map(Statement::from),
            _ => Err(errors::unexpected(self.source, unknown)),
        }
    }
}
