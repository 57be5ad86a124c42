//! A table's constraints, of all three kinds.

use threescore_storage::{Check, ColumnNumber, ForeignKey, Key, KeyKind, Oid, Table};

use crate::system::Scope;

#[derive(Clone, Copy)]
pub struct Constraint<'a> {
    pub table: &'a Table,
    pub id: Oid,
    pub name: &'a str,
    pub columns: &'a [ColumnNumber],
    pub comment: Option<&'a str>,
    pub kind: ConstraintKind<'a>,
}

#[derive(Clone, Copy)]
pub enum ConstraintKind<'a> {
    Check(&'a Check),
    Key(&'a Key),
    Foreign(&'a ForeignKey),
}

impl<'a> Constraint<'a> {
    pub fn all(table: &'a Table) -> impl Iterator<Item = Self> {
        let checks = table.checks.iter().map(ConstraintKind::Check);
        let keys = table.keys.iter().filter(|key| key.kind != KeyKind::UniqueIndex);
        let foreign_keys = table.foreign_keys.iter().map(ConstraintKind::Foreign);
        checks.chain(keys.map(ConstraintKind::Key)).chain(foreign_keys).map(move |kind| {
            let (id, name, columns, comment) = match kind {
                ConstraintKind::Check(it) => (it.id, &it.name, &it.columns, &it.comment),
                ConstraintKind::Key(it) => (it.id, &it.name, &it.columns, &it.comment),
                ConstraintKind::Foreign(it) => (it.id, &it.name, &it.columns, &it.comment),
            };
            Self { table, id, name, columns, comment: comment.as_deref(), kind }
        })
    }

    /// `pg_constraint.contype`.
    pub fn letter(&self) -> char {
        match self.kind {
            ConstraintKind::Check(_) => 'c',
            ConstraintKind::Key(key) if key.kind == KeyKind::Primary => 'p',
            ConstraintKind::Key(_) => 'u',
            ConstraintKind::Foreign(_) => 'f',
        }
    }

    pub fn check(&self) -> Option<&'a Check> {
        match self.kind {
            ConstraintKind::Check(check) => Some(check),
            _ => None,
        }
    }

    pub fn foreign_key(&self) -> Option<&'a ForeignKey> {
        match self.kind {
            ConstraintKind::Foreign(key) => Some(key),
            _ => None,
        }
    }

    /// The key that it is, or that it refers to, with that key's table.
    pub fn key(&self, scope: &'a Scope) -> Option<(&'a Table, &'a Key)> {
        match self.kind {
            ConstraintKind::Check(_) => None,
            ConstraintKind::Key(key) => Some((self.table, key)),
            ConstraintKind::Foreign(foreign) => {
                let table = scope.class(foreign.referenced_table)?.table()?;
                let wanted = &foreign.referenced_columns;
                let key = table.keys.iter().find(|key| {
                    key.columns.len() == wanted.len()
                        && wanted.iter().all(|column| key.columns.contains(column))
                })?;
                Some((table, key))
            }
        }
    }

    /// The words for a letter of `confupdtype` or `confdeltype`.
    pub fn action(letter: char) -> &'static str {
        match letter {
            'r' => "RESTRICT",
            'c' => "CASCADE",
            'n' => "SET NULL",
            'd' => "SET DEFAULT",
            _ => "NO ACTION",
        }
    }
}

impl Scope<'_> {
    pub(in crate::system) fn constraints(&self) -> impl Iterator<Item = Constraint<'_>> {
        self.tables().flat_map(|table| Constraint::all(table))
    }
}
