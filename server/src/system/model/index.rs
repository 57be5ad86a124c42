//! A table's indexes, whether they stand behind keys or were made by CREATE INDEX.

use std::borrow::Cow;

use threescore_binder::{RowExpressionUse, bind_row_expression};
use threescore_plan::Expr;
use threescore_storage::{Column, Index, IndexColumn, Key, KeyKind, Oid, Table};
use threescore_syntax::{ast, parse_expression};
use threescore_types::{Result, SqlType};

use crate::system::Scope;

/// The one access method.
pub const BTREE: Oid = 403;

#[derive(Clone, Copy)]
pub struct IndexOf<'a> {
    pub table: &'a Table,
    pub id: Oid,
    pub name: &'a str,
    pub comment: Option<&'a str>,
    source: Source<'a>,
}

#[derive(Clone, Copy)]
enum Source<'a> {
    Key(&'a Key),
    Index(&'a Index),
}

impl<'a> IndexOf<'a> {
    pub fn all(table: &'a Table) -> impl Iterator<Item = Self> {
        let keys = table.keys.iter().map(move |key| Self {
            table,
            id: key.index,
            name: &key.name,
            // A constraint's comment is not its index's.
            comment: key.comment.as_deref().filter(|_| key.kind == KeyKind::UniqueIndex),
            source: Source::Key(key),
        });
        keys.chain(table.indexes.iter().map(move |index| Self {
            table,
            id: index.id,
            name: &index.name,
            comment: index.comment.as_deref(),
            source: Source::Index(index),
        }))
    }

    /// Present if the index is unique.
    pub fn key(&self) -> Option<&'a Key> {
        match self.source {
            Source::Key(key) => Some(key),
            Source::Index(_) => None,
        }
    }

    pub fn predicate(&self) -> Option<&'a str> {
        match self.source {
            Source::Key(_) => None,
            Source::Index(index) => index.predicate.as_deref(),
        }
    }

    pub fn columns(&self) -> Cow<'a, [IndexColumn]> {
        let ascending = |&column| IndexColumn {
            column,
            expression: None,
            descending: false,
            nulls_first: false,
        };
        match self.source {
            Source::Key(key) => key.columns.iter().map(ascending).collect(),
            Source::Index(index) => Cow::Borrowed(&index.columns),
        }
    }

    /// `pg_dump` writes a key from its index, so this is how NOT ENFORCED outlives a dump.
    pub fn options(&self) -> Vec<String> {
        self.key().iter().filter(|key| !key.enforced).map(|_| "enforced=false".into()).collect()
    }

    /// The index's own columns, as `pg_attribute` lists them.
    pub fn attributes(&self, scope: &Scope) -> Result<Vec<Column>> {
        let attribute = |(id, part): (_, &IndexColumn)| match self.table.column(part.column) {
            Some(column) => Ok(Column::new(id, &column.name, column.ty.clone())),
            None => {
                let (name, ty) = self.computed(part.expression.as_deref().unwrap_or(""), scope)?;
                Ok(Column::new(id, name, ty))
            }
        };
        (1..).zip(self.columns().iter()).map(attribute).collect()
    }

    fn computed(&self, expression: &str, scope: &Scope) -> Result<(String, SqlType)> {
        let (tree, source) = parse_expression(expression)?;
        let name = match &tree {
            ast::Expr::Function(call) => call.name.to_string().to_lowercase(),
            _ => "expr".to_owned(),
        };
        // Only a condition can be bound without a type to give it.
        let test = ast::Expr::IsNull(Box::new(tree));
        let (table, usage) = (scope.catalog.table(self.table.id), RowExpressionUse::Check);
        let bound = bind_row_expression(&test, &source, scope.resolver(), table, usage)?;
        Ok(match &bound.expr {
            Expr::IsNull(operand) => (name, operand.ty(&bound.columns)),
            _ => (name, SqlType::Unknown),
        })
    }
}
