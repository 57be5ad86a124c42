//! Queries. Each binds to a [`Relation`]: a plan, and which of its columns are the result.

mod column_name;
mod group_by;
mod grouping;
mod limit;
mod order;
mod recursive;
mod select;
mod set_operation;
mod target;
mod top;
mod traversal;
mod values;
mod with;

pub(crate) use threescore_plan::build::one_row;
use threescore_plan::{ColumnId, Expr, Node, Plan, SortKey, build};
use threescore_syntax::ast::{self, SetExpr};
use threescore_types::{Result, SqlError, bail, sql_error};

pub(crate) use with::Cte;

use crate::binder::Binder;
use crate::position::query_span;
use crate::scope::ScopeColumn;

pub(crate) struct Relation {
    /// It may yield more columns than `outputs`.
    pub plan: Plan,
    pub outputs: Vec<Output>,
    /// The order of its rows, if it promises one. The keys are columns of the plan.
    pub order: Vec<SortKey>,
}

pub(crate) struct Output {
    pub name: String,
    pub id: ColumnId,
    /// The untyped literal or parameter behind the column. The plan holds it as text, but a UNION
    /// or an INSERT may still read it as another type.
    pub literal: Option<Expr>,
}

impl Output {
    pub fn new(name: impl Into<String>, id: ColumnId) -> Self {
        Self { name: name.into(), id, literal: None }
    }

    pub fn value(&self) -> Expr {
        self.literal.clone().unwrap_or(Expr::Column(self.id))
    }
}

impl Relation {
    pub fn unordered(plan: Plan, outputs: Vec<Output>) -> Self {
        Self { plan, outputs, order: Vec::new() }
    }

    pub fn ids(&self) -> Vec<ColumnId> {
        self.outputs.iter().map(|output| output.id).collect()
    }

    pub fn scope_columns(&self) -> Vec<ScopeColumn> {
        let column = |output: &Output| ScopeColumn::new(&output.name, Expr::Column(output.id));
        self.outputs.iter().map(column).collect()
    }
}

/// What follows a query's body. Parentheses around the body make no difference to it.
#[derive(Default, Clone, Copy)]
struct Tail<'a> {
    order: &'a [ast::OrderByExpr],
    offset: Option<&'a ast::Expr>,
    limit: Option<&'a ast::Expr>,
    fetch: Option<&'a ast::Fetch>,
    /// Whether `fetch` was written as TOP, whose count cannot be NULL.
    is_top: bool,
}

impl<'a> Tail<'a> {
    /// Adds the clauses of `query` to those written outside its parentheses.
    fn with(mut self, query: &'a ast::Query) -> Result<Self> {
        let foreign = query.for_clause.is_some()
            || query.settings.is_some()
            || query.format_clause.is_some()
            || !query.pipe_operators.is_empty();
        if foreign {
            return Err(foreign_syntax());
        }
        match query.order_by.as_ref().map(|order| &order.kind) {
            None => {}
            Some(_) if !self.order.is_empty() => return Err(repeated("ORDER BY")),
            Some(ast::OrderByKind::Expressions(items)) => self.order = items,
            Some(ast::OrderByKind::All(_)) => return Err(foreign_syntax()),
        }
        let (limit, offset) = match &query.limit_clause {
            None => (None, None),
            Some(ast::LimitClause::LimitOffset { limit, offset, limit_by })
                if limit_by.is_empty() =>
            {
                (limit.as_ref(), offset.as_ref().map(|offset| &offset.value))
            }
            Some(_) => bail!(SyntaxError, "LIMIT #,# syntax is not supported"),
        };
        let counts =
            [limit.is_some(), query.fetch.is_some(), self.limit.is_some(), self.fetch.is_some()];
        if counts.into_iter().filter(|written| *written).count() > 1 {
            return Err(repeated("LIMIT"));
        }
        if offset.is_some() && self.offset.is_some() {
            return Err(repeated("OFFSET"));
        }
        Ok(Self {
            order: self.order,
            offset: self.offset.or(offset),
            limit: self.limit.or(limit),
            fetch: self.fetch.or(query.fetch.as_ref()),
            is_top: self.is_top,
        })
    }

    fn is_limited(&self) -> bool {
        self.limit.is_some() || self.fetch.is_some()
    }
}

fn repeated(clause: &str) -> SqlError {
    sql_error!(SyntaxError, "multiple {clause} clauses not allowed")
}

/// For what sqlparser reads on behalf of other databases.
pub(crate) fn foreign_syntax() -> SqlError {
    sql_error!(SyntaxError, "syntax error: the query has a clause of another SQL dialect")
}

/// A plan with more columns.
pub(crate) fn extend(input: Plan, added: Vec<(ColumnId, Expr)>) -> Plan {
    if added.is_empty() { input } else { build::extend(input, added) }
}

pub(crate) fn filter(input: Plan, condition: Expr) -> Plan {
    Node::Filter { input, predicates: condition.conjuncts() }.into()
}

impl Binder<'_> {
    pub(crate) fn bind_query(&mut self, query: &ast::Query) -> Result<Relation> {
        self.bind_query_before(query, Tail::default()).map_err(self.at(query_span(query)))
    }

    fn bind_query_before(&mut self, query: &ast::Query, outer: Tail) -> Result<Relation> {
        let tail = outer.with(query)?;
        let with = self.enter_with(query.with.as_ref())?;
        let relation = self.bind_body(&query.body, tail)?;
        Ok(Relation { plan: self.leave_with(with, relation.plan), ..relation })
    }

    fn bind_body(&mut self, body: &SetExpr, tail: Tail) -> Result<Relation> {
        self.count_relation()?;
        self.descend(|binder| match body {
            SetExpr::Select(select) if let Some(top) = &select.top => {
                binder.bind_top(select, top, tail)
            }
            SetExpr::Select(select) => binder.bind_select(select, tail),
            SetExpr::Query(query) => binder.bind_query_before(query, tail),
            SetExpr::Values(values) => binder.bind_values(values, tail),
            SetExpr::Table(table) => binder.bind_table_command(table, tail),
            SetExpr::SetOperation { .. } => binder.bind_set_operation(body, tail),
            _ => Err(SqlError::unsupported("a data-modifying statement inside a query")),
        })
    }

    /// Decides that the relation's untyped literals and parameters are text.
    pub(crate) fn settle_literals(&mut self, relation: &Relation) -> Result<()> {
        for literal in relation.outputs.iter().filter_map(|output| output.literal.clone()) {
            self.settle(literal)?;
        }
        Ok(())
    }

    /// A new column with the name, type and provenance of another.
    pub(crate) fn copy_column(&mut self, original: ColumnId) -> ColumnId {
        let copy = self.columns.add_like(original);
        if let Some(provenance) = self.provenance.get(&original).copied() {
            self.provenance.insert(copy, provenance);
        }
        copy
    }

    /// Adds a column for a value to `computed`.
    pub(crate) fn column_for(
        &mut self,
        value: Expr,
        name: &str,
        computed: &mut Vec<(ColumnId, Expr)>,
    ) -> ColumnId {
        let id = self.columns.add(name, self.ty(&value));
        computed.push((id, value));
        id
    }
}
