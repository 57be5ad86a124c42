//! Variables. A statement is bound as it runs, so those of a script are constants to it.

use threescore_plan::{Expr, Node, Query};
use threescore_syntax::{Source, Span, ast, variable_name};
use threescore_types::{Result, SqlError, bail, sql_error};

use crate::binder::{Binder, Clause};
use crate::coerce::Operand;
use crate::query::one_row;
use crate::{Environment, Parameters};

/// An expression of a script, as a query of one row and one column.
pub fn bind_script_expression(
    expression: &ast::Expr,
    is_condition: bool,
    source: &Source,
    environment: &dyn Environment,
    parameters: &mut Parameters,
) -> Result<Query> {
    let mut binder = Binder::new(source, environment, parameters);
    let value = match is_condition {
        true => binder.bind_condition(Clause::Script, expression)?,
        false => binder.bind_in(Clause::Script, expression)?,
    };
    let (value, mut columns) = (binder.settle(value)?, Vec::new());
    let id = binder.column_for(value, "value", &mut columns);
    Ok(binder.finish(Node::Project { input: one_row(), columns }.into(), vec![id]))
}

pub(super) fn undeclared(name: &str) -> SqlError {
    sql_error!(UndefinedColumn, "variable \"{name}\" has not been declared")
        .hint("A variable lasts until the end of its batch.")
}

impl Binder<'_> {
    pub(crate) fn bind_variable(&mut self, written: &str, span: Span) -> Result<Expr> {
        let name = variable_name(written);
        self.tsql.convertible.insert(span);
        let is_global = name.starts_with("@@");
        let of_session = || {
            let (value, ty) = self.environment.variable(&name)?;
            Some(Expr::Constant(value, ty))
        };
        let found = match self.tsql.routines.last() {
            Some(routine) if !is_global => routine.variables.get(&name).cloned(),
            _ => of_session(),
        };
        let is_kept =
            matches!(self.level().clause, Clause::Check | Clause::Default | Clause::Generated);
        match found {
            Some(_) if is_kept && !is_global => {
                bail!(InvalidTableDefinition, "a table's definition cannot read a variable")
            }
            Some(value) => Ok(value),
            // It is PostgreSQL's absolute value, then.
            None if self.find_column(&name[1..])?.is_some() => {
                let column = ast::Expr::Identifier(ast::Ident::with_span(span, &name[1..]));
                let operand = Operand::new(self.bind_expr(&column)?);
                self.operator("@", vec![operand])
            }
            None => Err(undeclared(&name)),
        }
    }
}
