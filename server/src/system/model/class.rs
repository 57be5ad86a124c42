//! What PostgreSQL calls a class: a table, view, sequence or index, stored or built in.

use std::borrow::Cow;

use threescore_storage::{
    Column, ColumnNumber, FIRST_LOGIN, Object, Oid, Relation, Sequence, Table, View,
};
use threescore_types::{Result, SqlType, quote_identifier};

use super::{IndexOf, namespace};
use crate::system::{Scope, SystemView, VIEWS};

/// PostgreSQL's catalogs with lower OIDs are tables, and those with higher ones views.
const FIRST_BUILT_IN_VIEW: Oid = 10_000;

#[derive(Clone, Copy)]
pub struct Class<'a> {
    pub id: Oid,
    pub schema: Oid,
    pub name: &'a str,
    pub owner: Oid,
    pub comment: Option<&'a str>,
    pub kind: ClassKind<'a>,
}

#[derive(Clone, Copy)]
pub enum ClassKind<'a> {
    Table(&'a Table),
    View(&'a View),
    Sequence(&'a Sequence),
    Index(IndexOf<'a>),
    System(&'static SystemView),
}

impl<'a> Class<'a> {
    fn stored(object: &'a Object) -> Option<Self> {
        let (owner, comment, kind) = match object {
            Object::Table(table) if table.stores_view.is_some() => return None,
            Object::Table(table) => (table.owner, &table.comment, ClassKind::Table(table)),
            Object::View(view) => (view.owner, &view.comment, ClassKind::View(view)),
            Object::Sequence(it) => (it.owner, &it.comment, ClassKind::Sequence(it)),
            _ => return None,
        };
        let (id, schema, name) = (object.id(), object.schema()?, object.name());
        Some(Self { id, schema, name, owner, comment: comment.as_deref(), kind })
    }

    fn index(index: IndexOf<'a>) -> Self {
        let IndexOf { id, name, comment, table, .. } = index;
        let kind = ClassKind::Index(index);
        Self { id, schema: table.schema, name, owner: table.owner, comment, kind }
    }

    fn system(view: &'static SystemView) -> Option<Self> {
        Some(Self {
            id: view.oid,
            schema: namespace::built_in(view.schema)?,
            name: view.name,
            owner: FIRST_LOGIN,
            comment: None,
            kind: ClassKind::System(view),
        })
    }

    /// `pg_class.relkind`.
    pub fn letter(&self) -> char {
        match self.kind {
            ClassKind::Table(_) => 'r',
            ClassKind::System(view) if view.oid < FIRST_BUILT_IN_VIEW => 'r',
            ClassKind::View(view) if view.materialized.is_some() => 'm',
            ClassKind::View(_) | ClassKind::System(_) => 'v',
            ClassKind::Sequence(_) => 'S',
            ClassKind::Index(_) => 'i',
        }
    }

    /// False for a materialized view after DISABLE or WITH NO DATA.
    pub fn is_populated(&self) -> bool {
        let ClassKind::View(view) = self.kind else { return true };
        view.materialized.as_ref().is_none_or(|it| it.populated)
    }

    pub fn table(&self) -> Option<&'a Table> {
        match self.kind {
            ClassKind::Table(table) => Some(table),
            _ => None,
        }
    }

    /// The type of its rows has its own OID, which no built-in type can have.
    pub fn row_type(&self) -> Option<Oid> {
        matches!(self.kind, ClassKind::Table(_) | ClassKind::View(_)).then_some(self.id)
    }

    pub fn columns(&self, scope: &Scope) -> Result<Cow<'a, [Column]>> {
        Ok(match self.kind {
            ClassKind::Table(table) => Cow::Borrowed(&table.columns),
            ClassKind::View(view) => Cow::Borrowed(&view.columns),
            ClassKind::System(view) => Cow::Borrowed(view.columns(scope)?),
            ClassKind::Index(index) => Cow::Owned(index.attributes(scope)?),
            ClassKind::Sequence(_) => {
                let column = |id, name, ty| Column { not_null: true, ..Column::new(id, name, ty) };
                Cow::Owned(vec![
                    column(1, "last_value", SqlType::Int8),
                    column(2, "log_cnt", SqlType::Int8),
                    column(3, "is_called", SqlType::Bool),
                ])
            }
        })
    }

    /// Dropped columns count.
    pub fn last_column(&self, scope: &Scope) -> Result<ColumnNumber> {
        Ok(match self.kind {
            ClassKind::Table(table) => table.last_column,
            ClassKind::Index(index) => index.columns().len() as ColumnNumber,
            _ => self.columns(scope)?.len() as ColumnNumber,
        })
    }
}

impl Scope<'_> {
    pub(in crate::system) fn classes(&self) -> impl Iterator<Item = Class<'_>> {
        VIEWS.all().filter_map(Class::system).chain(self.stored_classes())
    }

    pub(in crate::system) fn stored_classes(&self) -> impl Iterator<Item = Class<'_>> {
        let visible = self.catalog.objects().filter(|object| self.access.can_see(object));
        visible.filter_map(Class::stored).flat_map(|class| {
            let indexes = self.indexed(class).into_iter().flat_map(IndexOf::all).map(Class::index);
            std::iter::once(class).chain(indexes)
        })
    }

    /// The table that has a class's indexes.
    pub(in crate::system) fn indexed<'a>(&'a self, class: Class<'a>) -> Option<&'a Table> {
        class.table().or_else(|| self.catalog.snapshot_rows(class.id).map(|table| &**table))
    }

    pub(in crate::system) fn class(&self, id: Oid) -> Option<Class<'_>> {
        if let Some(object) = self.catalog.object(id) {
            return Class::stored(object).filter(|_| self.access.can_see(object));
        }
        if let Some(view) = VIEWS.get(id) {
            return Class::system(view);
        }
        let Relation::Index { table, .. } = self.catalog.relation(id)? else { return None };
        let table = self.indexed(self.class(table.shown_id())?)?;
        IndexOf::all(table).find(|index| index.id == id).map(Class::index)
    }

    /// Whether its name alone, under the search path, means this relation.
    pub(in crate::system) fn is_on_path(&self, id: Oid, name: &str) -> bool {
        matches!(self.find_relation(&[name.to_owned()]), Ok(Some(found)) if found.id() == id)
    }

    /// The name as SQL, with its schema only if it needs one.
    pub(in crate::system) fn relation_name(&self, id: Oid, schema: Oid, name: &str) -> String {
        if self.is_on_path(id, name) {
            quote_identifier(name)
        } else {
            self.qualified(schema, name)
        }
    }

    /// The sequence behind a serial or identity column.
    pub(in crate::system) fn owned_sequence(
        &self,
        table: Oid,
        column: ColumnNumber,
    ) -> Option<&Sequence> {
        self.catalog.dependents(table).find_map(|object| match object {
            Object::Sequence(it) if it.owned_by == Some((table, column)) => Some(&**it),
            _ => None,
        })
    }
}
