//! A SELECT whose assignments read the variables that it assigns, and so must see each row in turn.
//!
//! The query yields the parts that read no such variable, and the rest is worked out from those:
//!
//! ```text
//! SELECT @list = @list + upper(name) FROM t     query:     SELECT upper(name) FROM t
//!                                               each row:  SET @list = @list + @#0
//! ```

use std::ops::ControlFlow;

use threescore_functions::{Kind, has_function};
use threescore_syntax::ast::{self, Expr, SelectItem, SetExpr, VisitMut, VisitorMut};
use threescore_syntax::{Assignee, variable_name};

use super::standard_name;
use crate::expr::function_name;
use crate::position::first_span;

pub struct RowByRow {
    pub query: ast::Query,
    /// What each variable is given, in order.
    pub values: Vec<Expr>,
}

impl RowByRow {
    /// `None` if the last row alone decides every variable.
    pub fn of(assignees: &[Assignee], query: &ast::Query) -> Option<Self> {
        let SetExpr::Select(select) = &*query.body else { return None };
        let mut values = Vec::new();
        for item in &select.projection {
            let SelectItem::UnnamedExpr(value) = item else { return None };
            values.push(value.clone());
        }
        let mut splitter = Splitter { assignees, columns: Vec::new() };
        let _ = values.visit(&mut splitter);
        if !values.iter().any(|value| reads(value, assignees)) {
            return None;
        }
        if splitter.columns.is_empty() {
            splitter.columns.push(Expr::Value(ast::Value::Null.with_empty_span()));
        }
        let projection = splitter.columns.into_iter().map(SelectItem::UnnamedExpr).collect();
        let body = SetExpr::Select(Box::new(ast::Select { projection, ..(**select).clone() }));
        Some(Self { query: ast::Query { body: Box::new(body), ..query.clone() }, values })
    }

    /// The variable that stands for a column of the query. No user can write its name.
    pub fn variable(column: usize) -> String {
        format!("@#{column}")
    }

    /// Whether a value depends on what an earlier row assigned.
    pub(super) fn accumulates(&self, assignees: &[Assignee]) -> bool {
        self.values.iter().enumerate().any(|(place, value)| reads(value, &assignees[place..]))
    }
}

fn reads(expr: &Expr, assignees: &[Assignee]) -> bool {
    let found = ast::visit_expressions(expr, |part| match part {
        Expr::Value(ast::ValueWithSpan { value: ast::Value::Placeholder(written), .. })
            if assignees.iter().any(|(name, _)| *name == variable_name(written)) =>
        {
            ControlFlow::Break(())
        }
        _ => ControlFlow::Continue(()),
    });
    found.is_break()
}

/// What looks at other rows than its own sees the variables as they were before the statement.
fn spans_rows(expr: &Expr) -> bool {
    match expr {
        Expr::Function(call) => {
            let name = function_name(&call.name);
            call.over.is_some()
                || has_function(standard_name(&name).unwrap_or(&name), Kind::Aggregate)
        }
        Expr::Subquery(_)
        | Expr::Exists { .. }
        | Expr::In { target: ast::InTarget::Subquery(_), .. } => true,
        _ => false,
    }
}

struct Splitter<'a> {
    assignees: &'a [Assignee],
    columns: Vec<Expr>,
}

impl VisitorMut for Splitter<'_> {
    type Break = ();

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        // A literal stays, to take its type from its neighbour.
        if !matches!(expr, Expr::Value(_)) && (spans_rows(expr) || !reads(expr, self.assignees)) {
            let variable = ast::Value::Placeholder(RowByRow::variable(self.columns.len()));
            let variable = Expr::Value(variable.with_span(first_span(expr)));
            self.columns.push(std::mem::replace(expr, variable));
        }
        ControlFlow::Continue(())
    }
}
