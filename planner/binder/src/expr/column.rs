//! References to columns and to whole rows, and the fields of records.

use threescore_functions::{make_record, record_field};
use threescore_plan::Expr;
use threescore_syntax::{Span, ast, identifier};
use threescore_types::{RecordField, Result, SqlType, bail, sql_error};

use crate::binder::{Binder, Clause};
use crate::coerce::{Operand, type_name};
use crate::names::{QualifiedName, name_parts};
use crate::position::{first_span, name_span};
use crate::scope::ScopeColumn;

/// Rows of rows can double in fields at each level, and their text doubles its quotes.
const ROW_FIELDS_MAX: usize = 10_000;
const ROW_DEPTH_MAX: usize = 16;

/// How many fields a row has, those of nested rows included, and how deep they nest.
fn extent(fields: &[RecordField]) -> (usize, usize) {
    let inner = fields.iter().map(|field| match field.ty.element().unwrap_or(&field.ty) {
        SqlType::Record(fields) => extent(fields),
        _ => (1, 0),
    });
    inner.fold((0, 1), |(count, depth), inner| (count + inner.0, depth.max(inner.1 + 1)))
}

impl Binder<'_> {
    pub(super) fn bind_column(&mut self, parts: &[ast::Ident]) -> Result<Expr> {
        let span = parts[0].span;
        let mut names: Vec<String> = parts.iter().map(identifier).collect();
        let name = names.pop().unwrap_or_default();
        if names.is_empty() && name == "default" && parts[0].quote_style.is_none() {
            bail!(SyntaxError, "DEFAULT is not allowed in this context");
        }
        if self.level().clause == Clause::Default {
            bail!(FeatureNotSupported, "cannot use column reference in DEFAULT expression");
        }
        let (depth, column) = if names.is_empty() {
            match self.find_column(&name)? {
                Some(found) => found,
                None => return self.bind_bare_row(name, span),
            }
        } else {
            let table = QualifiedName::from_parts(&names, self.environment)?;
            let (depth, item) = self.resolve_item(&table)?;
            let missing =
                || sql_error!(UndefinedColumn, "column {}.{name} does not exist", table.name);
            (depth, item.column(&name)?.ok_or_else(missing)?)
        };
        self.note_read(depth, &column, span);
        Ok(column)
    }

    /// A name that is no column may be a table's, or T-SQL's for the login.
    fn bind_bare_row(&mut self, name: String, span: Span) -> Result<Expr> {
        let table = QualifiedName { schema: None, name };
        if self.find_item(&table)?.is_none() {
            if table.name == "system_user" {
                return self.scalar_call("suser_sname", Vec::new());
            }
            bail!(UndefinedColumn, "column \"{table}\" does not exist");
        }
        self.whole_row(&table, span)
    }

    pub(super) fn bind_whole_row(&mut self, name: &ast::ObjectName) -> Result<Expr> {
        self.whole_row(&QualifiedName::new(name, self.environment)?, name_span(name))
    }

    fn whole_row(&mut self, name: &QualifiedName, span: Span) -> Result<Expr> {
        let (depth, item) = self.resolve_item(name)?;
        let (scalar, outer_joined, witness) = (item.scalar, item.outer_joined, item.witness);
        let mut columns = item.columns.clone();
        for column in &columns {
            self.note_read(depth, &column.expr, span);
        }
        if scalar {
            return Ok(columns.remove(0).expr);
        }
        // Where an outer join found no match there is no row, rather than a row of NULLs.
        let absent = match witness {
            Some(witness) => Expr::Column(witness).is_null(),
            None => Expr::and(columns.iter().map(|column| column.expr.clone().is_null()).collect()),
        };
        let row = self.record(columns)?;
        Ok(match outer_joined {
            true => Expr::Case(vec![(absent, Expr::null(self.ty(&row)))], Box::new(row)),
            false => row,
        })
    }

    /// The columns of `name.*`.
    pub(crate) fn expand_item(&mut self, name: &ast::ObjectName) -> Result<Vec<ScopeColumn>> {
        let span = name_span(name);
        let at = self.at(span);
        let table = QualifiedName::from_parts(&name_parts(name), self.environment).map_err(&at)?;
        let (depth, item) = self.resolve_item(&table).map_err(&at)?;
        let columns = item.columns.clone();
        for column in &columns {
            self.note_read(depth, &column.expr, span);
        }
        Ok(columns)
    }

    /// The columns of `table.*` or `(record).*`, if the expression is either.
    pub(crate) fn expand_star(&mut self, expr: &ast::Expr) -> Result<Option<Vec<ScopeColumn>>> {
        let (root, chain) = match expr {
            ast::Expr::QualifiedWildcard(name, _) => return self.expand_item(name).map(Some),
            ast::Expr::CompoundFieldAccess { root, access_chain } => match &access_chain[..] {
                [chain @ .., ast::AccessExpr::Dot(ast::Expr::Wildcard(_))] => (root, chain),
                _ => return Ok(None),
            },
            _ => return Ok(None),
        };
        let record = self.bind_access(root, chain)?;
        match self.ty(&record) {
            SqlType::Record(_) => Ok(Some(self.fields_of(&record))),
            other => {
                Err(sql_error!(WrongObjectType, "type {} is not composite", type_name(&other))
                    .at(self.locate(expr)))
            }
        }
    }

    /// The fields of a row as written, with its stars expanded.
    pub(crate) fn bind_fields(&mut self, fields: &[ast::Expr]) -> Result<Vec<Operand>> {
        let mut operands = Vec::with_capacity(fields.len());
        for field in fields {
            let span = first_span(field);
            match self.expand_star(field)? {
                Some(columns) => operands
                    .extend(columns.into_iter().map(|column| Operand { expr: column.expr, span })),
                None => operands.push(self.bind_operand(field)?),
            }
        }
        Ok(operands)
    }

    pub(super) fn bind_row(&mut self, fields: &[ast::Expr]) -> Result<Expr> {
        let fields = self.bind_fields(fields)?.into_iter().zip(1_usize..);
        let columns =
            fields.map(|(field, number)| ScopeColumn::new(format!("f{number}"), field.expr));
        self.record(columns.collect())
    }

    pub(crate) fn record(&mut self, columns: Vec<ScopeColumn>) -> Result<Expr> {
        if columns.is_empty() {
            bail!(FeatureNotSupported, "a row without fields is not supported");
        }
        let (mut fields, mut operands) = (Vec::new(), Vec::new());
        for ScopeColumn { name, expr } in columns {
            let expr = self.settle(expr)?;
            fields.push(RecordField { name, ty: self.ty(&expr) });
            operands.push(Operand::new(expr));
        }
        let (count, depth) = extent(&fields);
        if count > ROW_FIELDS_MAX || depth > ROW_DEPTH_MAX {
            return Err(sql_error!(ProgramLimitExceeded, "row is too large").detail(format!(
                "A row has at most {ROW_FIELDS_MAX} fields, in rows nested {ROW_DEPTH_MAX} deep."
            )));
        }
        self.call(make_record(fields), operands)
    }

    /// Each field of a record; of any other value, none.
    pub(crate) fn fields_of(&self, record: &Expr) -> Vec<ScopeColumn> {
        let SqlType::Record(fields) = self.ty(record) else { return Vec::new() };
        let field = |(index, field): (usize, &RecordField)| {
            ScopeColumn::new(&field.name, self.field_at(record, &fields, index))
        };
        fields.iter().enumerate().map(field).collect()
    }

    fn field_at(
        &self,
        record: &Expr,
        fields: &std::sync::Arc<[RecordField]>,
        index: usize,
    ) -> Expr {
        match record {
            Expr::Call(function, arguments) if *function == make_record(fields.clone()) => {
                arguments[index].clone()
            }
            _ => Expr::Call(record_field(&self.ty(record), index), vec![record.clone()]),
        }
    }

    pub(super) fn bind_field(&mut self, record: Expr, name: &ast::Ident) -> Result<Expr> {
        let name = identifier(name);
        let fields = match self.ty(&record) {
            SqlType::Record(fields) => fields,
            other => bail!(
                WrongObjectType,
                "column notation .{name} applied to type {}, which is not a composite type",
                type_name(&other)
            ),
        };
        match fields.iter().position(|field| field.name == name) {
            Some(index) => Ok(self.field_at(&record, &fields, index)),
            None => {
                bail!(UndefinedColumn, "could not identify column \"{name}\" in record data type")
            }
        }
    }
}
