//! CREATE, of everything but a table.

use sqlparser::tokenizer::Token;
use threescore_types::{Result, SqlError, quote_identifier, sql_error};

use super::reader::Reader;
use crate::{
    CreateIndex, CreateView, DatabaseStatement, Ddl, IndexKey, NewRelation, Statement, Written,
    ast, identifier, parse_query,
};

/// The kinds of object that PostgreSQL has and we do not.
pub(super) const UNSUPPORTED_OBJECTS: &[&str] = &[
    "access method",
    "aggregate",
    "cast",
    "collation",
    "constraint trigger",
    "conversion",
    "default conversion",
    "domain",
    "event trigger",
    "extension",
    "foreign data wrapper",
    "foreign table",
    "function",
    "language",
    "large object",
    "operator",
    "policy",
    "procedural language",
    "procedure",
    "publication",
    "role",
    "routine",
    "rule",
    "server",
    "statistics",
    "subscription",
    "system",
    "tablespace",
    "text search",
    "transform",
    "trigger",
    "trusted",
    "type",
];

impl Reader<'_> {
    pub(super) fn create(&mut self) -> Result<Statement> {
        if self.eat("database") {
            return self.create_database().map(Statement::Database);
        }
        if self.eat("schema") {
            return self.create_schema().map(Statement::from);
        }
        if self.eat("clustered") {
            return self.create_clustered().map(Statement::from);
        }
        self.refuse("CREATE", &["columnstore", "nonclustered columnstore", "unique clustered"])?;
        if self.at_any(&["index", "unique", "nonclustered"]) {
            return Ok(Ddl::CreateIndex(self.create_index()?).into());
        }
        let alters = self.at("or alter");
        let or_replace = self.eat_any(&["or replace", "or alter"]);
        let scoped = self.eat_any(&["local", "global"]);
        let temporary = self.eat_any(&["temporary", "temp"]);
        if scoped && !temporary {
            return Err(self.unexpected());
        }
        self.refuse("CREATE", UNSUPPORTED_OBJECTS)?;
        self.refuse("CREATE", &["unlogged", "external"])?;
        let ddl = if self.eat("view") {
            Ddl::CreateView(CreateView { alters, ..self.create_view(temporary, or_replace)? })
        } else if self.eat("recursive view") {
            Ddl::CreateView(recursive(self.create_view(temporary, or_replace)?)?)
        } else if !or_replace && self.eat("table") {
            let target = self.new_relation(temporary)?;
            self.create_table(target)?
        } else if !or_replace && self.eat("sequence") {
            let target = self.new_relation(temporary)?;
            Ddl::CreateSequence { target, options: self.sequence_options()? }
        } else {
            return Err(self.unexpected());
        };
        Ok(ddl.into())
    }

    fn new_relation(&mut self, temporary: bool) -> Result<NewRelation> {
        let if_not_exists = self.eat("if not exists");
        Ok(NewRelation::new(self.object_name()?, temporary, if_not_exists))
    }

    /// Every database is empty at first, in UTF-8 and the C locale; options may only say so.
    fn create_database(&mut self) -> Result<DatabaseStatement> {
        let name = self.name()?;
        self.eat("with");
        let (mut owner, mut collation, mut service_objective) = (None, None, None);
        while !self.at_end() {
            let position = self.source.position(self.mark());
            if self.at_parenthesis() {
                service_objective = self.edition_options()?;
                continue;
            }
            if self.eat("collate") {
                collation = Some(self.label()?.value);
                continue;
            }
            let option = match self.eat("connection limit") {
                true => "connection limit".to_owned(),
                false => identifier(&self.label()?),
            };
            self.eat_token(&Token::Eq);
            if self.eat("default") {
                continue;
            }
            if option == "owner" {
                owner = Some(self.role()?);
                continue;
            }
            let value = self.simple_value()?;
            let accepted: &[&str] = match option.as_str() {
                "encoding" => &["utf8", "utf-8", "unicode"],
                "template" => &["template0", "template1"],
                "locale" | "lc_collate" | "lc_ctype" => &["c", "posix", "c.utf-8", "c.utf8"],
                "locale_provider" => &["libc"],
                "connection limit" => &["-1"],
                "allow_connections" => &["true"],
                "is_template" => &["false"],
                "tablespace" => &["pg_default"],
                "strategy" | "icu_locale" | "collation_version" | "oid" => &[],
                _ => {
                    let error = sql_error!(SyntaxError, "option \"{option}\" not recognized");
                    return Err(error.at(position));
                }
            };
            if !accepted.contains(&value.to_ascii_lowercase().as_str()) {
                let what = format!("a database with {} \"{value}\"", option.to_uppercase());
                return Err(SqlError::unsupported(what).at(position));
            }
        }
        Ok(DatabaseStatement::Create { name, owner, collation, service_objective })
    }

    fn create_schema(&mut self) -> Result<Ddl> {
        let if_not_exists = self.eat("if not exists");
        let name = (!self.at("authorization")).then(|| self.name()).transpose()?;
        let owner = self.after("authorization", Self::role)?;
        self.refuse("CREATE SCHEMA ...", &["create", "grant"])?;
        Ok(Ddl::CreateSchema { name, owner, if_not_exists })
    }

    fn create_view(&mut self, temporary: bool, or_replace: bool) -> Result<CreateView> {
        let name = self.object_name()?;
        self.view_definition(NewRelation { name, temporary, if_not_exists: false }, or_replace)
    }

    /// What follows a view's name.
    pub(super) fn view_definition(
        &mut self,
        target: NewRelation,
        or_replace: bool,
    ) -> Result<CreateView> {
        let columns = self.optional_tuple(Self::name)?;
        // Every view keeps what it reads from being dropped or retyped.
        self.eat("with schemabinding");
        self.refuse("CREATE VIEW ...", &["with"])?;
        self.expect("as")?;
        let query = self.written(Self::query)?;
        let check_options =
            ["with check option", "with local check option", "with cascaded check option"];
        self.refuse("", &check_options)?;
        Ok(CreateView { target, or_replace, alters: false, must_exist: false, columns, query })
    }

    fn create_index(&mut self) -> Result<CreateIndex> {
        let unique = self.eat("unique");
        self.eat("nonclustered");
        self.expect("index")?;
        self.refuse("CREATE INDEX", &["concurrently"])?;
        let if_not_exists = self.eat("if not exists");
        let name = (if_not_exists || !self.at("on")).then(|| self.name()).transpose()?;
        self.expect("on")?;
        let table = self.table_name()?;
        let method = self.after("using", Self::name)?.unwrap_or_else(|| "btree".into());
        let keys = self.tuple(Self::index_key)?;
        let include = self.after("include", |reader| reader.tuple(Self::name))?.unwrap_or_default();
        let nulls_distinct = self.nulls_distinct();
        let drop_existing = self.index_options(&["drop_existing"])?.drop_existing;
        self.refuse("CREATE INDEX ...", &["tablespace"])?;
        let predicate = self.after("where", |reader| reader.written(Self::expression))?;
        Ok(CreateIndex {
            name,
            table,
            if_not_exists,
            unique,
            nulls_distinct,
            method,
            keys,
            include,
            drop_existing,
            predicate: predicate.map(Box::new),
        })
    }

    fn index_key(&mut self) -> Result<IndexKey> {
        let expr = self.written(Self::expression)?;
        if self.at_name() && !self.at("nulls") {
            return Err(self.here(SqlError::unsupported("an operator class")));
        }
        let descending = self.eat_choice(&[("asc", false), ("desc", true)]) == Some(true);
        let nulls_first = self.eat_choice(&[("nulls first", true), ("nulls last", false)]);
        Ok(IndexKey { expr, descending, nulls_first: nulls_first.unwrap_or(descending) })
    }

    pub(super) fn nulls_distinct(&mut self) -> bool {
        self.eat_choice(&[("nulls distinct", true), ("nulls not distinct", false)]).unwrap_or(true)
    }
}

/// Spells out what CREATE RECURSIVE VIEW is short for.
fn recursive(view: CreateView) -> Result<CreateView> {
    let name = view.target.name.0.last().and_then(ast::ObjectNamePart::as_ident);
    let Some(name) = name.filter(|_| !view.columns.is_empty()) else {
        return Err(sql_error!(SyntaxError, "a recursive view must list its columns"));
    };
    let name = quote_identifier(&identifier(name));
    let columns: Vec<_> = view.columns.iter().map(|column| quote_identifier(column)).collect();
    let (columns, query) = (columns.join(", "), &view.query.text);
    let text =
        format!("WITH RECURSIVE {name} ({columns}) AS ({query}) SELECT {columns} FROM {name}");
    let (tree, _) = parse_query(&text).map_err(SqlError::without_position)?;
    Ok(CreateView { query: Written { tree, text }, ..view })
}
