//! The ways in: a whole query, and one expression over a table's row.

use std::sync::Arc;

use threescore_plan::{ColumnId, Columns, Expr, Query};
use threescore_storage::{ColumnNumber, Oid, Table, View, ViewBinding, ViewLiteral};
use threescore_syntax::{Source, ast};
use threescore_types::{Result, SqlType};

use crate::binder::{Binder, Clause};
use crate::query::Relation;
use crate::{Environment, Parameters};

#[derive(Debug, Clone)]
pub struct BoundQuery {
    pub query: Query,
    pub fields: Vec<Field>,
    /// The stored relations that the query names, as a view of it would keep them.
    pub dependencies: Vec<ViewBinding>,
    pub literals: Vec<ViewLiteral>,
    /// Under a row filter or a mask, the result is for this caller alone.
    pub filtered: bool,
    pub masked: bool,
    pub calls_routine: bool,
}

/// A column of a result, as RowDescription tells of it.
#[derive(Debug, Clone, PartialEq)]
pub struct Field {
    pub name: String,
    pub ty: SqlType,
    /// PostgreSQL's, which is -1 for a computed numeric even when `ty` knows the scale.
    pub typmod: i32,
    /// The column that this one merely repeats, or zeros.
    pub table_oid: Oid,
    pub column_number: ColumnNumber,
}

impl Field {
    /// A column that no table is behind.
    pub fn new(name: impl Into<String>, ty: SqlType) -> Self {
        Self { name: name.into(), typmod: ty.typmod(), ty, table_oid: 0, column_number: 0 }
    }
}

/// What an expression outside a query is for, which decides its type and what it may contain.
#[derive(Debug, Clone, Copy)]
pub enum RowExpressionUse<'a> {
    Check,
    Default {
        column: &'a str,
        ty: &'a SqlType,
    },
    Generated {
        column: &'a str,
        ty: &'a SqlType,
    },
    /// `ALTER COLUMN ... TYPE ... USING`.
    Using {
        column: &'a str,
        ty: &'a SqlType,
    },
    /// An argument of EXECUTE.
    Argument {
        ty: &'a SqlType,
    },
}

#[derive(Debug, Clone)]
pub struct RowExpression {
    pub expr: Expr,
    /// One for each of the table's columns, in order.
    pub layout: Vec<ColumnId>,
    pub columns: Columns,
    /// The table's columns that it reads.
    pub used: Vec<ColumnNumber>,
    pub literals: Vec<ViewLiteral>,
}

pub fn bind_query(
    query: &ast::Query,
    source: &Source,
    environment: &dyn Environment,
    parameters: &mut Parameters,
) -> Result<BoundQuery> {
    let mut binder = Binder::new(source, environment, parameters);
    let relation = binder.bind_query(query)?;
    let fields = binder.fields(&relation)?;
    let dependencies = binder.dependencies();
    let literals = binder.take_literals();
    let output = relation.ids();
    binder.check_reads()?;
    let calls_routine = binder.protection.calls_routine;
    let (filtered, masked) = (binder.protection.filtered, !binder.protection.masked.is_empty());
    Ok(BoundQuery {
        query: binder.finish(relation.plan, output),
        fields,
        dependencies,
        literals,
        filtered,
        masked,
        calls_routine,
    })
}

/// A view's query, also where reading the view would scan its stored rows.
pub fn bind_view(view: &View, environment: &dyn Environment) -> Result<Query> {
    let (source, mut parameters) = (Source::new(""), Parameters::none());
    let mut binder = Binder::new(&source, environment, &mut parameters);
    let relation = binder.through_owner(view.owner, |binder| binder.expand_view(view))?;
    binder.check_reads()?;
    let output = relation.ids();
    Ok(binder.finish(relation.plan, output))
}

pub fn bind_row_expression(
    expression: &ast::Expr,
    source: &Source,
    environment: &dyn Environment,
    table: Option<&Arc<Table>>,
    purpose: RowExpressionUse,
) -> Result<RowExpression> {
    let mut parameters = Parameters::none();
    let mut binder = Binder::new(source, environment, &mut parameters);
    binder.push_level();
    let mut layout = Vec::new();
    if let Some(table) = table {
        let scan = binder.scan_table(table, None)?;
        binder.add_to_scope(scan.item)?;
        layout = scan.columns;
    }
    let mut assigned = |clause, column: &str, ty| {
        let value = binder.bind_in(clause, expression)?;
        binder.assign(value, ty, column).map_err(|error| error.at(binder.locate(expression)))
    };
    let expr = match purpose {
        RowExpressionUse::Default { column, ty } => assigned(Clause::Default, column, ty)?,
        RowExpressionUse::Generated { column, ty } => assigned(Clause::Generated, column, ty)?,
        RowExpressionUse::Using { column, ty } => assigned(Clause::Using, column, ty)?,
        RowExpressionUse::Argument { ty } => {
            let value = binder.bind_in(Clause::Argument, expression)?;
            let stored = binder.store(value, ty, "?column?");
            stored.map_err(|error| error.at(binder.locate(expression)))?
        }
        RowExpressionUse::Check => binder.bind_condition(Clause::Check, expression)?,
    };
    let read = expr.columns();
    let stored = table.iter().flat_map(|table| &table.columns).zip(&layout);
    let used = stored.filter(|(_, id)| read.contains(id)).map(|(column, _)| column.id).collect();
    let literals = binder.take_literals();
    Ok(RowExpression { expr, layout, columns: binder.columns, used, literals })
}

impl Binder<'_> {
    fn take_literals(&mut self) -> Vec<ViewLiteral> {
        self.literals.drain().map(|((text, ty), value)| ViewLiteral { text, ty, value }).collect()
    }

    /// Describes a result. Whatever is still of unknown type becomes text.
    pub(crate) fn fields(&mut self, relation: &Relation) -> Result<Vec<Field>> {
        self.settle_literals(relation)?;
        let fields = relation.outputs.iter().map(|output| {
            let (ty, default) = (self.columns.ty(output.id), self.environment.default_collation());
            let ty = ty.with_collation(ty.collation().or(default)).for_column(default);
            let mut field = Field::new(&output.name, ty);
            let provenance = self.provenance_of(output.id);
            (field.table_oid, field.column_number) = provenance.origin.unwrap_or_default();
            let numeric = matches!(field.ty.element().unwrap_or(&field.ty), SqlType::Numeric(_));
            if numeric && !provenance.declared {
                field.typmod = -1;
            }
            field
        });
        Ok(fields.collect())
    }
}
