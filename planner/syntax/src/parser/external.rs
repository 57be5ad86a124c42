//! COPY INTO, OPENROWSET, external tables, and the objects that those name.

use sqlparser::tokenizer::Token;
use threescore_types::{Result, SqlError, bail, sql_error};

use super::options::redundant_option;
use super::parse_whole;
use super::reader::Reader;
use crate::{
    CopiedColumn, CopyInto, Ddl, ExternalKind, ExternalStatement, NamedOptions, NamedValue,
    NewRelation, OpenRowset, RowsetColumn, Statement,
};

/// Far more than a table has columns.
const FIELD_NUMBER_MAX: i64 = 100_000;
/// No statement takes half as many.
const OPTIONS_MAX: usize = 64;

const KINDS: [ExternalKind; 4] = [
    ExternalKind::MasterKey,
    ExternalKind::Credential,
    ExternalKind::DataSource,
    ExternalKind::FileFormat,
];

/// Reads what follows the word OPENROWSET, up to its alias.
pub fn parse_rowset(text: &str) -> Result<OpenRowset> {
    Ok(parse_whole(text, |reader| reader.rowset()).map_err(SqlError::without_position)?.0)
}

impl Reader<'_> {
    pub(super) fn external_statement(&mut self) -> Result<Option<Statement>> {
        if self.eat("copy into") {
            return Ok(Some(Statement::CopyInto(Box::new(self.copy_into()?))));
        }
        let statement = if self.eat("create external table") {
            self.create_external_table()?
        } else if self.eat("drop external table") {
            let (if_exists, names) = (self.eat("if exists"), self.list(Self::object_name)?);
            ExternalStatement::DropTables { names, if_exists, cascade: self.cascade() }
        } else if self.eat("alter database scoped credential") {
            ExternalStatement::AlterCredential {
                name: self.name()?,
                options: self.identity_and_secret()?,
            }
        } else if let Some(kind) = self.external_kind("create") {
            let name = self.external_name(kind)?;
            let options = match kind {
                // Secrets are under the server's key, so the password protects nothing.
                ExternalKind::MasterKey => {
                    self.after("encryption by password", Self::assigned).map(|_| Vec::new())?
                }
                ExternalKind::Credential => self.identity_and_secret()?,
                _ => self.with_options()?,
            };
            ExternalStatement::Create { kind, name, options }
        } else if let Some(kind) = self.external_kind("drop") {
            let if_exists = self.eat("if exists");
            ExternalStatement::Drop { kind, name: self.external_name(kind)?, if_exists }
        } else {
            self.refuse("", &["alter external", "alter master key", "open master key"])?;
            return Ok(None);
        };
        Ok(Some(Ddl::External(Box::new(statement)).into()))
    }

    fn external_kind(&mut self, verb: &str) -> Option<ExternalKind> {
        let kind = KINDS.into_iter().find(|kind| self.at(verb) && self.at_nth(1, kind.words()))?;
        (self.eat(verb) && self.eat(kind.words())).then_some(kind)
    }

    fn external_name(&mut self, kind: ExternalKind) -> Result<String> {
        match kind {
            ExternalKind::MasterKey => Ok("##MS_DatabaseMasterKey##".to_owned()),
            _ => self.name(),
        }
    }

    pub(super) fn assigned(&mut self) -> Result<String> {
        self.expect_token(&Token::Eq)?;
        self.string()
    }

    fn identity_and_secret(&mut self) -> Result<NamedOptions> {
        self.expect("with")?;
        self.named_options(false)
    }

    fn with_options(&mut self) -> Result<NamedOptions> {
        self.expect("with")?;
        self.parenthesized(|reader| reader.named_options(true))
    }

    pub(super) fn named_options(&mut self, may_nest: bool) -> Result<NamedOptions> {
        let mut options = NamedOptions::new();
        self.list(|reader| {
            let position = reader.source.position(reader.mark());
            let name = reader.label()?.value.to_ascii_uppercase();
            if options.len() == OPTIONS_MAX || options.iter().any(|(earlier, _)| *earlier == name) {
                return Err(redundant_option(position));
            }
            let is_assigned = reader.eat_token(&Token::Eq);
            let value = if may_nest && reader.at_parenthesis() {
                NamedValue::List(reader.parenthesized(|reader| reader.named_options(false))?)
            } else if name == "SECRET" {
                // The usual error would quote what stands here.
                let secret = reader.eat_string().filter(|_| is_assigned);
                let missing = || sql_error!(SyntaxError, "SECRET takes = and a quoted string");
                NamedValue::Simple(secret.ok_or_else(missing)?)
            } else if is_assigned {
                NamedValue::Simple(reader.simple_value()?)
            } else {
                return Err(reader.unexpected());
            };
            options.push((name, value));
            Ok(())
        })?;
        Ok(options)
    }

    fn create_external_table(&mut self) -> Result<ExternalStatement> {
        let if_not_exists = self.eat("if not exists");
        let target = NewRelation::new(self.object_name()?, false, if_not_exists);
        if !self.at_parenthesis() || matches!(self.peek_nth(2), Token::Comma | Token::RParen) {
            let (columns, options) = (self.optional_tuple(Self::name)?, self.with_options()?);
            self.expect("as")?;
            return Ok(ExternalStatement::CreateTableAs {
                target,
                columns,
                options,
                query: self.query()?,
            });
        }
        let columns = self.tuple(|reader| {
            reader.refuse(
                "an external table with",
                &["constraint", "primary key", "unique", "check"],
            )?;
            let (column, constraints) = reader.column_definition()?;
            let computed =
                column.default.is_some() || column.identity.is_some() || column.generated.is_some();
            if computed || column.mask.is_some() || !constraints.is_empty() {
                let what = "a default, IDENTITY, mask or constraint on an external table's column";
                return Err(reader.here(SqlError::unsupported(what)));
            }
            Ok(column)
        })?;
        Ok(ExternalStatement::CreateTable { target, columns, options: self.with_options()? })
    }

    fn field_number(&mut self) -> Result<Option<usize>> {
        match self.at_number().then(|| self.integer()).transpose()? {
            None => Ok(None),
            Some(number @ 1..=FIELD_NUMBER_MAX) => Ok(Some(number as usize - 1)),
            Some(_) => bail!(
                InvalidParameterValue,
                "a field's number must be from 1 to {FIELD_NUMBER_MAX}"
            ),
        }
    }

    fn copy_into(&mut self) -> Result<CopyInto> {
        let table = self.object_name()?;
        let columns = self.optional_tuple(|reader| {
            let name = reader.name()?;
            let default = reader.after("default", |reader| reader.written(Self::expression))?;
            Ok(CopiedColumn { name, default, field: reader.field_number()? })
        })?;
        self.expect("from")?;
        let locations = self.list(Self::string)?;
        let has_options = self.at("with") && *self.peek_nth(1) == Token::LParen;
        let options = has_options.then(|| self.with_options()).transpose()?.unwrap_or_default();
        Ok(CopyInto { table, columns, locations, options })
    }

    fn rowset(&mut self) -> Result<OpenRowset> {
        let (locations, options) = self.parenthesized(|reader| {
            reader.expect("bulk")?;
            let locations = match reader.at_parenthesis() {
                true => reader.tuple(Self::string)?,
                false => vec![reader.string()?],
            };
            let options = reader.eat_token(&Token::Comma).then(|| reader.named_options(false));
            Ok((locations, options.transpose()?.unwrap_or_default()))
        })?;
        let column = |reader: &mut Self| {
            let (name, mut ty) = (reader.name()?, reader.data_type()?);
            reader.collation(&mut ty)?;
            Ok(RowsetColumn {
                name,
                ty,
                field: reader.field_number()?,
                json_path: reader.eat_string(),
            })
        };
        let columns = self.after("with", |reader| reader.tuple(column))?.unwrap_or_default();
        Ok(OpenRowset { locations, options, columns })
    }
}
