//! What names mean inside a query: the items of its FROM clause and their columns.

use threescore_plan::{ColumnId, Expr};
use threescore_storage::Oid;
use threescore_syntax::{Span, ast, identifier};
use threescore_types::{Result, SqlError, SqlType, Value, bail, sql_error};

use crate::binder::{Binder, Level};
use crate::names::QualifiedName;

/// A table, subquery, function or join in FROM.
#[derive(Debug, Clone)]
pub(crate) struct ScopeItem {
    /// A join has none, unless it is given one.
    pub name: Option<String>,
    pub columns: Vec<ScopeColumn>,
    /// Found by name, but no part of `*`.
    pub hidden_columns: Vec<ScopeColumn>,
    /// The stored or system relation that it reads.
    pub relation: Option<Oid>,
    /// Without an alias, it can also be named with its schema.
    pub aliased: bool,
    /// Under a USING join its columns are found only through its name.
    pub columns_visible: bool,
    pub access: Access,
    pub primary_key: Vec<ColumnId>,
    /// A column that is NULL only in rows that an outer join made up.
    pub witness: Option<ColumnId>,
    pub outer_joined: bool,
    /// A function of one column, whose whole row is that column.
    pub scalar: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    Visible,
    /// An earlier item, while the rest of FROM is bound.
    LateralOnly,
    /// The left side of a RIGHT or FULL join, while its right side is bound.
    Forbidden,
}

#[derive(Debug, Clone)]
pub(crate) struct ScopeColumn {
    pub name: String,
    /// A column, or for USING perhaps a cast or a COALESCE of some.
    pub expr: Expr,
}

impl ScopeColumn {
    pub fn new(name: impl Into<String>, expr: Expr) -> Self {
        Self { name: name.into(), expr }
    }
}

impl ScopeItem {
    pub fn new(name: impl Into<String>, columns: Vec<ScopeColumn>) -> Self {
        Self { name: Some(name.into()), ..Self::unnamed(columns) }
    }

    pub fn unnamed(columns: Vec<ScopeColumn>) -> Self {
        Self {
            name: None,
            columns,
            hidden_columns: Vec::new(),
            relation: None,
            aliased: false,
            columns_visible: true,
            access: Access::Visible,
            primary_key: Vec::new(),
            witness: None,
            outer_joined: false,
            scalar: false,
        }
    }

    pub fn with_alias(mut self, alias: Option<&ast::TableAlias>) -> Result<Self> {
        let Some(alias) = alias else { return Ok(self) };
        let name = identifier(&alias.name);
        if alias.columns.len() > self.columns.len() {
            bail!(
                InvalidColumnReference,
                "table \"{name}\" has {} columns available but {} columns specified",
                self.columns.len(),
                alias.columns.len()
            );
        }
        for (column, renamed) in self.columns.iter_mut().zip(&alias.columns) {
            if renamed.data_type.is_some() {
                bail!(
                    SyntaxError,
                    "a column definition list is only allowed for functions returning \"record\""
                );
            }
            column.name = identifier(&renamed.name);
        }
        Ok(Self { name: Some(name), aliased: true, ..self })
    }

    pub fn column(&self, name: &str) -> Result<Option<Expr>> {
        let mut matches =
            self.columns.iter().chain(&self.hidden_columns).filter(|it| it.name == name);
        match (matches.next(), matches.next(), self.relation) {
            (Some(_), Some(_), _) => Err(ambiguous_column(name)),
            (Some(column), None, _) => Ok(Some(column.expr.clone())),
            (None, _, Some(oid)) if name == "tableoid" => {
                Ok(Some(Expr::Constant(Value::Int(oid.into()), SqlType::Oid)))
            }
            (None, ..) => Ok(None),
        }
    }

    /// Whether both answer to one name. Tables of different schemas may.
    fn conflicts_with(&self, other: &ScopeItem) -> bool {
        let distinct_tables = !self.aliased
            && !other.aliased
            && self.relation.zip(other.relation).is_some_and(|(left, right)| left != right);
        self.name.is_some() && self.name == other.name && !distinct_tables
    }
}

pub(crate) fn check_conflicts(existing: &[ScopeItem], added: &[ScopeItem]) -> Result<()> {
    match added.iter().find(|item| existing.iter().any(|other| item.conflicts_with(other))) {
        Some(ScopeItem { name: Some(name), .. }) => {
            bail!(DuplicateAlias, "table name \"{name}\" specified more than once")
        }
        _ => Ok(()),
    }
}

fn ambiguous_column(name: &str) -> SqlError {
    sql_error!(AmbiguousColumn, "column reference \"{name}\" is ambiguous")
}

impl Level {
    fn sees(&self, item: &ScopeItem) -> bool {
        item.access == Access::Visible || self.lateral
    }
}

fn check_access(item: &ScopeItem) -> Result<()> {
    if item.access == Access::Forbidden {
        let name = item.name.as_deref().unwrap_or("unnamed_join");
        return Err(sql_error!(
            InvalidColumnReference,
            "invalid reference to FROM-clause entry for table \"{name}\""
        )
        .detail("The combining JOIN type must be INNER or LEFT for a LATERAL reference."));
    }
    Ok(())
}

impl Binder<'_> {
    pub(crate) fn add_to_scope(&mut self, item: ScopeItem) -> Result<()> {
        check_conflicts(&self.level().items, std::slice::from_ref(&item))?;
        self.level_mut().items.push(item);
        Ok(())
    }

    /// A column by its name alone, from the innermost level that has one, with that level.
    pub(crate) fn find_column(&self, name: &str) -> Result<Option<(usize, Expr)>> {
        for depth in (0..self.levels.len()).rev() {
            if let Some(column) = self.find_column_in(depth, name)? {
                return Ok(Some((depth, column)));
            }
        }
        Ok(None)
    }

    pub(crate) fn find_column_in(&self, depth: usize, name: &str) -> Result<Option<Expr>> {
        let level = &self.levels[depth];
        let mut found = None;
        for item in level.items.iter().filter(|item| item.columns_visible && level.sees(item)) {
            if let Some(column) = item.column(name)? {
                check_access(item)?;
                if found.replace(column).is_some() {
                    return Err(ambiguous_column(name));
                }
            }
        }
        Ok(found)
    }

    /// An item by its name, with its level.
    pub(crate) fn find_item(&self, name: &QualifiedName) -> Result<Option<(usize, &ScopeItem)>> {
        let relation = match &name.schema {
            Some(_) => self.find_named_relation(name)?.map(|relation| relation.id()),
            None => None,
        };
        let answers = |item: &ScopeItem| match &name.schema {
            Some(_) => !item.aliased && relation.is_some() && item.relation == relation,
            None => item.name.as_ref() == Some(&name.name),
        };
        for (depth, level) in self.levels.iter().enumerate().rev() {
            let mut items = level.items.iter().filter(|item| level.sees(item) && answers(item));
            if let Some(item) = items.next() {
                if items.next().is_some() {
                    bail!(AmbiguousAlias, "table reference \"{}\" is ambiguous", name.name);
                }
                check_access(item)?;
                return Ok(Some((depth, item)));
            }
        }
        Ok(None)
    }

    pub(crate) fn resolve_item(&self, name: &QualifiedName) -> Result<(usize, &ScopeItem)> {
        self.find_item(name)?.ok_or_else(|| self.missing_item(name))
    }

    fn missing_item(&self, qualified: &QualifiedName) -> SqlError {
        let name = &qualified.name;
        let relation = self.find_named_relation(qualified).ok().flatten().map(|found| found.id());
        let invalid = || {
            sql_error!(
                UndefinedTable,
                "invalid reference to FROM-clause entry for table \"{name}\""
            )
        };
        for item in self.levels.iter().rev().flat_map(|level| &level.items) {
            match &item.name {
                Some(own) if own == name => {
                    return invalid().hint(format!(
                        "There is an entry for table \"{name}\", but it cannot be referenced \
                         from this part of the query."
                    ));
                }
                Some(alias) if relation.is_some() && item.relation == relation => {
                    let hint =
                        format!("Perhaps you meant to reference the table alias \"{alias}\".");
                    return invalid().hint(hint);
                }
                _ => {}
            }
        }
        sql_error!(UndefinedTable, "missing FROM-clause entry for table \"{name}\"")
    }

    /// Notes that the statement reads a column of the level at `depth`.
    pub(crate) fn note_read(&mut self, depth: usize, column: &Expr, span: Span) {
        let level = &mut self.levels[depth];
        level.references += 1;
        level.lateral_references += usize::from(level.lateral);
        let grouped = level.clause.allows_aggregates() && !level.aggregates.is_binding_call();

        for id in column.columns() {
            self.protection.note_read(id);
            if grouped {
                level.read_at.entry(id).or_insert(span);
            }
            if self.stored.is_none() {
                self.used_columns.extend(self.provenance.get(&id).and_then(|known| known.origin));
            }
        }
    }
}
