//! DROP, TRUNCATE and COMMENT.

use threescore_types::Result;

use super::alter::RELATION_KINDS;
use super::create::UNSUPPORTED_OBJECTS;
use super::reader::Reader;
use crate::{CommentTarget, DatabaseStatement, Ddl, RelationKind, Statement};

impl Reader<'_> {
    pub(super) fn drop(&mut self) -> Result<Statement> {
        if self.eat("database") {
            let (if_exists, name) = (self.eat("if exists"), self.name()?);
            let force = self.eat("with") || self.at_parenthesis();
            if force {
                self.tuple(|reader| reader.expect("force"))?;
            }
            return Ok(Statement::Database(DatabaseStatement::Drop { name, if_exists, force }));
        }
        if self.eat("schema") {
            let (if_exists, names) = (self.eat("if exists"), self.list(Self::name)?);
            return Ok(Ddl::DropSchema { names, if_exists, cascade: self.cascade() }.into());
        }
        if let Some(ddl) = self.drop_routines()? {
            return Ok(ddl.into());
        }
        self.refuse("DROP", UNSUPPORTED_OBJECTS)?;
        let kind = self.choice(RELATION_KINDS)?;
        if kind == RelationKind::Index {
            self.refuse("DROP INDEX", &["concurrently"])?;
        }
        let if_exists = self.eat("if exists");
        if kind == RelationKind::Index
            && let Some(ddl) = self.drop_index_on(if_exists)?
        {
            return Ok(ddl.into());
        }
        let names = self.list(Self::object_name)?;
        Ok(Ddl::Drop { kind, names, if_exists, cascade: self.cascade() }.into())
    }

    pub(super) fn truncate(&mut self) -> Result<Ddl> {
        self.eat("table");
        let tables = self.list(Self::table_name)?;
        self.refuse("TRUNCATE", &["with"])?;
        let restart = self.eat_choice(&[("restart identity", true), ("continue identity", false)]);
        Ok(Ddl::Truncate {
            tables,
            restart_identity: restart == Some(true),
            cascade: self.cascade(),
        })
    }

    pub(super) fn comment(&mut self) -> Result<Ddl> {
        self.expect("on")?;
        self.refuse("COMMENT ON", UNSUPPORTED_OBJECTS)?;
        self.refuse("COMMENT ON", &["database"])?;
        let target = if self.eat("schema") {
            CommentTarget::Schema(self.name()?)
        } else if self.eat("column") {
            let (relation, name) = self.column_name()?;
            CommentTarget::Column { relation, name }
        } else if self.eat("constraint") {
            let name = self.name()?;
            self.expect("on")?;
            CommentTarget::Constraint { table: self.object_name()?, name }
        } else {
            CommentTarget::Relation(self.choice(RELATION_KINDS)?, self.object_name()?)
        };
        self.expect("is")?;
        let text = (!self.eat("null")).then(|| self.string()).transpose()?;
        Ok(Ddl::Comment { target, text: text.filter(|text| !text.is_empty()) })
    }
}
