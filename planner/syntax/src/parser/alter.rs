//! ALTER of tables, views, sequences, indexes and schemas.

use sqlparser::tokenizer::Token;
use threescore_types::{Result, SqlError};

use super::create::UNSUPPORTED_OBJECTS;
use super::reader::Reader;
use crate::{
    AlterAction, ColumnChange, CreateView, Ddl, NewRelation, RelationKind, SequenceOptions,
};

pub(super) const RELATION_KINDS: &[(&str, RelationKind)] = &[
    ("table", RelationKind::Table),
    ("view", RelationKind::View),
    ("materialized view", RelationKind::MaterializedView),
    ("sequence", RelationKind::Sequence),
    ("index", RelationKind::Index),
];

const UNSUPPORTED_ACTIONS: &[&str] = &[
    "alter constraint",
    "attach partition",
    "cluster on",
    "depends on",
    "detach partition",
    "disable",
    "enable",
    "force row level security",
    "inherit",
    "no force",
    "no inherit",
    "not of",
    "of",
    "replica identity",
    "reset",
    "set",
];

impl Reader<'_> {
    pub(super) fn alter(&mut self) -> Result<Ddl> {
        if self.eat("schema") {
            let name = self.name()?;
            if self.eat("owner to") {
                return Ok(Ddl::SetSchemaOwner { name, owner: self.role()? });
            }
            if self.eat("transfer") {
                return self.transfer(name);
            }
            self.expect("rename to")?;
            return Ok(Ddl::RenameSchema { name, to: self.name()? });
        }
        if let Some(ddl) = self.alter_index_on()? {
            return Ok(ddl);
        }
        self.refuse("ALTER", UNSUPPORTED_OBJECTS)?;
        if self.at("database") {
            return Err(self.here(SqlError::unsupported("this form of ALTER DATABASE")));
        }
        self.refuse("ALTER", &["table all in", "index all"])?;
        let kind = self.choice(RELATION_KINDS)?;
        let if_exists = self.eat("if exists");
        let name = self.table_name()?;
        if kind == RelationKind::Table
            && !if_exists
            && let Some(ddl) = self.alter_design(&name)?
        {
            return Ok(ddl);
        }
        if kind == RelationKind::View
            && !if_exists
            && (self.at_any(&["as", "with"]) || self.at_parenthesis())
        {
            let target = NewRelation { name, temporary: false, if_not_exists: false };
            let view = self.view_definition(target, true)?;
            return Ok(Ddl::CreateView(CreateView { alters: true, must_exist: true, ..view }));
        }
        if kind == RelationKind::MaterializedView
            && let Some(refill) = self.view_refill()
        {
            return Ok(Ddl::RefillView { name, refill });
        }
        let actions = if self.eat("rename") {
            vec![self.rename()?]
        } else if self.eat("set schema") {
            vec![AlterAction::SetSchema(self.name()?)]
        } else if kind == RelationKind::Sequence && !self.at_any(&["owner", "set"]) {
            let mut options = SequenceOptions::default();
            if !self.sequence_option(&mut options)? {
                return Err(self.unexpected());
            }
            while self.sequence_option(&mut options)? {}
            vec![AlterAction::SetSequenceOptions(Box::new(options))]
        } else {
            let mut verb = "";
            self.list(|reader| reader.alter_action(kind, &mut verb))?
        };
        Ok(Ddl::Alter { kind, name, if_exists, actions })
    }

    pub(super) fn rename(&mut self) -> Result<AlterAction> {
        if self.eat("to") {
            return self.name().map(AlterAction::Rename);
        }
        let constraint = self.eat_choice(&[("constraint", true), ("column", false)]) == Some(true);
        let name = self.name()?;
        self.expect("to")?;
        let to = self.name()?;
        Ok(match constraint {
            true => AlterAction::RenameConstraint { name, to },
            false => AlterAction::RenameColumn { name, to },
        })
    }

    /// `verb` is that of the last action. As in Synapse, ADD and DROP need not be repeated.
    fn alter_action(&mut self, kind: RelationKind, verb: &mut &str) -> Result<AlterAction> {
        self.refuse(&format!("ALTER {} ...", kind.noun().to_uppercase()), UNSUPPORTED_ACTIONS)?;
        match ["owner to", "validate constraint", "add", "drop", "alter"]
            .into_iter()
            .find(|it| self.eat(it))
        {
            Some(written) => *verb = written,
            None if ["add", "drop", "drop constraint"].contains(&*verb) => {}
            None => return Err(self.unexpected()),
        }
        if *verb == "owner to" {
            self.role().map(AlterAction::SetOwner)
        } else if *verb == "validate constraint" {
            self.name().map(AlterAction::ValidateConstraint)
        } else if *verb == "add" {
            if self.at("default") || (self.at("constraint") && self.at_nth(2, "default")) {
                return self.add_default();
            }
            if self.at_table_constraint() {
                return self.table_constraint().map(AlterAction::AddConstraint);
            }
            self.eat("column");
            let if_not_exists = self.eat("if not exists");
            let (column, constraints) = self.column_definition()?;
            Ok(AlterAction::AddColumn { column: Box::new(column), constraints, if_not_exists })
        } else if verb.starts_with("drop") {
            *verb = self
                .eat_choice(&[("constraint", "drop constraint"), ("column", "drop")])
                .unwrap_or(*verb);
            let (if_exists, name, cascade) = (self.eat("if exists"), self.name()?, self.cascade());
            Ok(match *verb {
                "drop constraint" => AlterAction::DropConstraint { name, if_exists, cascade },
                _ => AlterAction::DropColumn { name, if_exists, cascade },
            })
        } else {
            self.eat("column");
            Ok(AlterAction::AlterColumn { name: self.name()?, change: self.column_change()? })
        }
    }

    /// T-SQL's `[CONSTRAINT name] DEFAULT value FOR column`.
    fn add_default(&mut self) -> Result<AlterAction> {
        let name = self.after("constraint", Self::name)?;
        self.expect("default")?;
        let value = Box::new(self.written(Self::expression)?);
        self.expect("for")?;
        Ok(AlterAction::AlterColumn {
            name: self.name()?,
            change: ColumnChange::AddDefault { name, value },
        })
    }

    fn column_change(&mut self) -> Result<ColumnChange> {
        let lacking = ["set statistics", "set storage", "set compression", "reset"];
        self.refuse("ALTER COLUMN ...", &lacking)?;
        if self.at("set") && *self.peek_nth(1) == Token::LParen {
            return Err(self.here(SqlError::unsupported("setting a column's options")));
        }
        if self.eat_any(&["type", "set data type"]) {
            let mut ty = self.data_type()?;
            self.collation(&mut ty)?;
            let using = self.after("using", Self::expression)?.map(Box::new);
            Ok(ColumnChange::Type { ty, using })
        } else if self.eat("set default") {
            Ok(ColumnChange::Default(Some(Box::new(self.written(Self::expression)?))))
        } else if self.eat("add masked") {
            Ok(ColumnChange::Mask(Some(self.masking_function()?)))
        } else if self.eat("drop masked") {
            Ok(ColumnChange::Mask(None))
        } else if self.eat("drop default") {
            Ok(ColumnChange::Default(None))
        } else if self.eat("set not null") {
            Ok(ColumnChange::NotNull(true))
        } else if self.eat("drop not null") {
            Ok(ColumnChange::NotNull(false))
        } else if self.eat("add generated") {
            Ok(ColumnChange::AddIdentity(Box::new(self.identity()?)))
        } else if self.eat("drop expression") {
            Ok(ColumnChange::DropExpression { if_exists: self.eat("if exists") })
        } else if self.eat("drop identity") {
            Ok(ColumnChange::DropIdentity { if_exists: self.eat("if exists") })
        } else if !self.at_any(&["set", "restart", "drop", "add"]) {
            let mut ty = self.data_type()?;
            self.collation(&mut ty)?;
            let not_null = self.eat_choice(&[("not null", true), ("null", false)]);
            Ok(ColumnChange::Redefine { ty, not_null })
        } else {
            self.identity_change()
        }
    }

    fn identity_change(&mut self) -> Result<ColumnChange> {
        let (mut always, mut options) = (None, SequenceOptions::default());
        loop {
            if self.eat("set generated") {
                always = Some(self.generated_always()?);
            } else if !((self.at("restart") || self.eat("set"))
                && self.sequence_option(&mut options)?)
            {
                return Err(self.unexpected());
            }
            if !self.at_any(&["set", "restart"]) {
                return Ok(ColumnChange::SetIdentity { always, options: Box::new(options) });
            }
        }
    }
}
