//! Restore points, clones, BACKUP and RESTORE.

use sqlparser::tokenizer::Token;
use threescore_types::Result;

use super::reader::Reader;
use crate::{BackupStatement, BackupUrl, CloneTable, NewRelation, Statement};

impl Reader<'_> {
    pub(super) fn backup_statement(&mut self) -> Result<Option<Statement>> {
        let statement = if self.eat("create restore point") {
            BackupStatement::CreatePoint(self.point_name()?)
        } else if self.eat("drop restore point") {
            let (if_exists, name) = (self.eat("if exists"), self.point_name()?);
            BackupStatement::DropPoint {
                name,
                if_exists,
                database: self.after("from", Self::name)?,
            }
        } else if self.at_nth(3, "clone") && self.eat("create database") {
            let name = self.name()?;
            self.expect("clone")?;
            BackupStatement::Clone { name, source: self.name()?, point: self.restore_point()? }
        } else if self.eat("backup database") {
            let database = self.name()?;
            self.expect("to")?;
            BackupStatement::Backup { database, place: self.backup_url()? }
        } else if self.eat("restore verifyonly from") {
            BackupStatement::Verify(self.backup_url()?)
        } else if self.eat("restore database") {
            let name = self.name()?;
            self.expect("from")?;
            match self.peek_nth(1) {
                Token::Eq => BackupStatement::RestoreBackup { name, place: self.backup_url()? },
                _ => {
                    let (source, point) = (self.name()?, self.restore_point()?);
                    BackupStatement::Restore { name, source, point }
                }
            }
        } else {
            self.refuse("", &["backup log", "restore log", "restore headeronly"])?;
            return Ok(None);
        };
        Ok(Some(Statement::Backup(Box::new(statement))))
    }

    /// After `CREATE TABLE name CLONE`.
    pub(super) fn clone_table(&mut self, target: NewRelation) -> Result<CloneTable> {
        Ok(CloneTable { target, source: self.object_name()?, point: self.restore_point()? })
    }

    fn restore_point(&mut self) -> Result<Option<String>> {
        self.after("at restore point", Self::point_name)
    }

    fn point_name(&mut self) -> Result<String> {
        self.label().map(|label| crate::identifier(&label))
    }

    fn backup_url(&mut self) -> Result<BackupUrl> {
        self.refuse("a backup on", &["disk", "tape"])?;
        self.expect("url")?;
        let url = self.assigned()?;
        let options = self.after("with", |reader| match reader.at_parenthesis() {
            true => reader.parenthesized(|reader| reader.named_options(true)),
            false => reader.named_options(true),
        })?;
        Ok(BackupUrl { url, options: options.unwrap_or_default() })
    }
}
