//! CREATE TABLE: its columns, constraints and options.

use sqlparser::tokenizer::Token;
use threescore_types::{Result, SqlError, sql_error};

use super::reader::Reader;
use crate::{
    ColumnDefinition, Constraint, ConstraintKind, CreateTable, CreateTableAs, Ddl,
    ForeignKeyDefinition, IdentityDefinition, LikeOptions, NewRelation, OnCommit,
    ReferentialAction, SequenceOptions, TableElement, TableOptions,
};

impl Reader<'_> {
    pub(super) fn create_table(&mut self, target: NewRelation) -> Result<Ddl> {
        self.refuse("CREATE TABLE ...", &["of", "partition of"])?;
        if self.eat("clone") {
            return self.clone_table(target).map(Ddl::CloneTable);
        }
        let only_names = matches!(self.peek_nth(1), Token::Word(_))
            && matches!(self.peek_nth(2), Token::Comma | Token::RParen);
        if self.at_parenthesis() && !only_names {
            let elements = self.parenthesized(Self::table_elements)?;
            let options = self.table_options()?;
            return Ok(Ddl::CreateTable(CreateTable { target, elements, options }));
        }
        let columns = self.optional_tuple(Self::name)?;
        let options = self.table_options()?;
        self.expect("as")?;
        self.refuse("CREATE TABLE AS", &["execute"])?;
        let query = self.query()?;
        let with_data = self.eat_choice(&[("with data", true), ("with no data", false)]);
        let with_data = with_data.unwrap_or(true);
        Ok(Ddl::CreateTableAs(CreateTableAs { target, columns, options, query, with_data }))
    }

    fn table_elements(&mut self) -> Result<Vec<TableElement>> {
        let mut elements = Vec::new();
        if *self.peek() == Token::RParen {
            return Ok(elements);
        }
        self.list(|reader| {
            if reader.eat("like") {
                let table = reader.object_name()?;
                elements.push(TableElement::Like { table, including: reader.like_options()? });
            } else if reader.at_table_constraint() {
                elements.push(TableElement::Constraint(Box::new(reader.table_constraint()?)));
            } else {
                let (column, constraints) = reader.column_definition()?;
                elements.push(TableElement::Column(Box::new(column)));
                elements
                    .extend(constraints.into_iter().map(Box::new).map(TableElement::Constraint));
            }
            Ok(())
        })?;
        Ok(elements)
    }

    fn like_options(&mut self) -> Result<LikeOptions> {
        let mut options = LikeOptions::default();
        while let Some(wanted) = self.eat_choice(&[("including", true), ("excluding", false)]) {
            let all = self.eat("all");
            let mut known = all;
            for (word, flag) in [
                ("comments", &mut options.comments),
                ("constraints", &mut options.constraints),
                ("defaults", &mut options.defaults),
                ("generated", &mut options.generated),
                ("identity", &mut options.identity),
                ("indexes", &mut options.indexes),
            ] {
                if all || (!known && self.eat(word)) {
                    (*flag, known) = (wanted, true);
                }
            }
            // No table has any of these, so there is nothing to copy.
            if !known && !self.eat_any(&["compression", "statistics", "storage"]) {
                return Err(self.unexpected());
            }
        }
        Ok(options)
    }

    pub(super) fn column_definition(&mut self) -> Result<(ColumnDefinition, Vec<Constraint>)> {
        let (name, ty) = (self.name()?, self.data_type()?);
        let mut column = ColumnDefinition {
            name,
            ty,
            not_null: None,
            default: None,
            default_name: None,
            identity: None,
            mask: None,
            generated: None,
        };
        let mut constraints = Vec::new();
        loop {
            self.refuse("column option", &["compression"])?;
            let position = self.source.position(self.mark());
            let name = self.after("constraint", Self::name)?;
            let conflict = if self.at_any(&["check", "unique", "primary", "references"]) {
                let kind = self.constraint_kind(Some(&column.name))?;
                constraints.push(Constraint { name, kind });
                None
            } else if let Some(wanted) = self.eat_choice(&[("not null", true), ("null", false)]) {
                let contradicts = column.not_null.replace(wanted) == Some(!wanted);
                contradicts.then_some("conflicting NULL/NOT NULL declarations")
            } else if self.eat("masked") {
                column.mask.replace(self.masking_function()?).map(|_| "multiple masks specified")
            } else if self.eat("default") {
                let default = self.written(Self::expression)?;
                column.default_name = name;
                column.default.replace(default).map(|_| "multiple default values specified")
            } else if *self.peek_nth(3) == Token::LParen && self.eat("generated always as") {
                let value = self.parenthesized(|reader| reader.written(Self::expression))?;
                self.expect("stored")?;
                column.generated.replace(value).map(|_| "multiple generation clauses specified")
            } else if self.eat("generated") {
                column
                    .identity
                    .replace(self.identity()?)
                    .map(|_| "multiple identity specifications")
            } else if self.eat("identity") {
                column
                    .identity
                    .replace(self.seed_and_step()?)
                    .map(|_| "multiple identity specifications")
            } else if name.is_some() {
                return Err(self.unexpected());
            } else if self.collation(&mut column.ty)? {
                None
            } else {
                return Ok((column, constraints));
            };
            if let Some(conflict) = conflict {
                let error = sql_error!(SyntaxError, "{conflict} for column \"{}\"", column.name);
                return Err(error.at(position));
            }
        }
    }

    /// Reads any COLLATE clause into the type, as a last modifier that is a string.
    pub(super) fn collation(&mut self, ty: &mut crate::ast::DataType) -> Result<bool> {
        if !self.eat("collate") {
            return Ok(false);
        }
        let name = self.dotted_name()?.pop().map(|name| name.value).unwrap_or_default();
        crate::dialect::add_collation(ty, name);
        Ok(true)
    }

    /// What follows GENERATED.
    pub(super) fn identity(&mut self) -> Result<IdentityDefinition> {
        let always = self.generated_always()?;
        self.expect("as")?;
        self.expect("identity")?;
        let options = match self.at_parenthesis() {
            true => self.parenthesized(Self::sequence_options)?,
            false => SequenceOptions::default(),
        };
        Ok(IdentityDefinition { always, skipped: false, options })
    }

    pub(super) fn generated_always(&mut self) -> Result<bool> {
        self.choice(&[("always", true), ("by default", false)])
    }

    pub(super) fn at_table_constraint(&self) -> bool {
        self.at_any(&["constraint", "check", "unique", "primary", "foreign", "exclude using"])
            || (self.at("exclude") && *self.peek_nth(1) == Token::LParen)
    }

    pub(super) fn table_constraint(&mut self) -> Result<Constraint> {
        let name = self.after("constraint", Self::name)?;
        self.refuse("constraint", &["exclude"])?;
        Ok(Constraint { name, kind: self.constraint_kind(None)? })
    }

    /// A constraint of the table, or the one written on `column`.
    fn constraint_kind(&mut self, column: Option<&str>) -> Result<ConstraintKind> {
        let columns = |reader: &mut Self| match column {
            Some(column) => Ok(vec![column.to_owned()]),
            None => reader.tuple(Self::name),
        };
        let mut kind = if self.eat("check") {
            let condition = self.parenthesized(|reader| reader.written(Self::expression))?;
            self.refuse("CHECK ...", &["no inherit"])?;
            ConstraintKind::Check { condition: Box::new(condition), validate: true }
        } else if let Some(primary) = self.eat_choice(&[("primary key", true), ("unique", false)]) {
            let nulls_distinct = primary || self.nulls_distinct();
            self.refuse("a key with", &["using index", "clustered"])?;
            self.eat("nonclustered");
            let columns = match self.at_parenthesis() {
                true => self.tuple(|reader| Ok(reader.sorted_column()?.0))?,
                false => columns(self)?,
            };
            self.refuse("a key with", &["include", "using index"])?;
            ConstraintKind::Key { columns, primary, nulls_distinct, enforced: self.enforced()? }
        } else {
            if column.is_none() {
                self.expect("foreign key")?;
            }
            let columns = columns(self)?;
            ConstraintKind::ForeignKey(self.references(columns)?)
        };
        while self.constraint_attribute(&mut kind)? {}
        Ok(kind)
    }

    /// `pg_dump` writes NOT ENFORCED as an option of the key's index.
    fn enforced(&mut self) -> Result<bool> {
        if !self.eat("with") {
            return Ok(!self.eat("not enforced"));
        }
        self.parenthesized(|reader| {
            if !reader.eat("enforced") {
                return Err(reader.here(SqlError::unsupported("a key with index options")));
            }
            reader.expect_token(&Token::Eq)?;
            match reader.simple_value()?.as_str() {
                value @ ("true" | "false") => Ok(value == "true"),
                _ => Err(sql_error!(InvalidParameterValue, "enforced must be true or false")),
            }
        })
    }

    fn constraint_attribute(&mut self, kind: &mut ConstraintKind) -> Result<bool> {
        if self.eat_any(&["not deferrable", "initially immediate"]) {
            return Ok(true);
        }
        match kind {
            ConstraintKind::ForeignKey(key)
                if self.at_any(&["deferrable", "initially deferred"]) =>
            {
                key.initially_deferred |= self.at("initially");
                key.deferrable = self.eat_any(&["deferrable", "initially deferred"]);
            }
            // A foreign key is never checked, so NOT VALID is what it already is.
            ConstraintKind::ForeignKey(_) => {
                return Ok(self.eat_any(&["not valid", "not enforced"]));
            }
            ConstraintKind::Check { validate, .. } if self.eat("not valid") => *validate = false,
            _ => {
                self.refuse("a constraint that is", &["deferrable", "initially deferred"])?;
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn references(&mut self, columns: Vec<String>) -> Result<ForeignKeyDefinition> {
        self.expect("references")?;
        let table = self.object_name()?;
        let referenced = self.optional_tuple(Self::name)?;
        self.refuse("", &["match partial"])?;
        let match_full = self.eat_choice(&[("match full", true), ("match simple", false)]);
        let (mut on_delete, mut on_update) = (None, None);
        loop {
            let action = if on_delete.is_none() && self.eat("on delete") {
                &mut on_delete
            } else if on_update.is_none() && self.eat("on update") {
                &mut on_update
            } else {
                break;
            };
            *action = Some(self.choice(&[
                ("no action", ReferentialAction::NoAction),
                ("restrict", ReferentialAction::Restrict),
                ("cascade", ReferentialAction::Cascade),
                ("set null", ReferentialAction::SetNull),
                ("set default", ReferentialAction::SetDefault),
            ])?);
        }
        Ok(ForeignKeyDefinition {
            columns,
            table,
            referenced,
            match_full: match_full.unwrap_or(false),
            on_delete: on_delete.unwrap_or(ReferentialAction::NoAction),
            on_update: on_update.unwrap_or(ReferentialAction::NoAction),
            deferrable: false,
            initially_deferred: false,
        })
    }

    fn table_options(&mut self) -> Result<TableOptions> {
        let mut options = TableOptions::default();
        self.refuse("CREATE TABLE ...", &["inherits", "partition by", "using", "with oids"])?;
        if !self.eat("without oids") && self.eat("with") {
            self.tuple(|reader| reader.table_option(&mut options))?;
        }
        options.on_commit = self.after("on commit", |reader| {
            reader.choice(&[
                ("preserve rows", OnCommit::PreserveRows),
                ("delete rows", OnCommit::DeleteRows),
                ("drop", OnCommit::Drop),
            ])
        })?;
        if !self.eat("tablespace pg_default") {
            self.refuse("CREATE TABLE ...", &["tablespace"])?;
        }
        Ok(options)
    }
}
