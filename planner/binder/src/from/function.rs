//! Functions in FROM. They run side by side over one row, and may read the items before them.

use std::sync::Arc;

use threescore_functions::{Kind, SetFunction, has_function, resolve_record_function};
use threescore_plan::{Expr, Node, Plan, SetCall};
use threescore_syntax::ast::{self, FunctionArg, FunctionArgExpr, FunctionArguments};
use threescore_syntax::dialect::ROWS_FROM;
use threescore_syntax::identifier;
use threescore_types::{RecordField, Result, SqlType, bail};

use crate::binder::{Binder, Clause};
use crate::coerce::Operand;
use crate::position::name_span;
use crate::query::one_row;
use crate::scope::{ScopeColumn, ScopeItem};

/// A value as a set of one row.
fn single_row(name: &str, ty: SqlType) -> Arc<SetFunction> {
    Arc::new(SetFunction {
        written: None,
        name: name.to_owned(),
        arguments: vec![ty.clone()],
        columns: vec![RecordField { name: name.to_owned(), ty }],
        strict: false,
        kernel: Arc::new(|call| Ok(call.batches(std::iter::once(Ok(call.arguments[0].clone()))))),
    })
}

/// The calls inside `ROWS FROM (...)`.
fn listed_calls(arguments: &[FunctionArg]) -> Result<Vec<(&ast::ObjectName, &[FunctionArg])>> {
    let mut calls = Vec::new();
    for argument in arguments {
        let FunctionArg::Unnamed(FunctionArgExpr::Expr(ast::Expr::Function(ast::Function {
            name,
            args: FunctionArguments::List(list),
            ..
        }))) = argument
        else {
            bail!(SyntaxError, "ROWS FROM takes a list of function calls");
        };
        calls.push((name, &list.args[..]));
    }
    Ok(calls)
}

impl Binder<'_> {
    pub(super) fn bind_table_function(
        &mut self,
        name: &ast::ObjectName,
        arguments: &[FunctionArg],
        with_ordinality: bool,
        alias: Option<&ast::TableAlias>,
    ) -> Result<(Plan, ScopeItem)> {
        let written = match &name.0[..] {
            [ast::ObjectNamePart::Identifier(word)] if word.value == ROWS_FROM => {
                listed_calls(arguments)?
            }
            _ => vec![(name, arguments)],
        };
        let defined = self.defined_columns(alias)?;
        let mut calls = Vec::new();
        for (name, mut arguments) in written {
            // T-SQL writes DEFAULT for the arguments that it leaves out.
            while let [given @ .., FunctionArg::Unnamed(FunctionArgExpr::Expr(last))] = arguments
                && crate::dml::is_default(last)
            {
                arguments = given;
            }
            let bind = |binder: &mut Self| binder.bind_calls(name, arguments, &defined);
            let bound = self.laterally(true, |it| it.in_clause(Clause::FromFunction, bind));
            calls.extend(bound.map_err(self.at(name_span(name)))?);
        }
        let mut item = self.function_item(&calls, alias);
        let ordinality = with_ordinality.then(|| self.columns.add("ordinality", SqlType::Int8));
        if let Some(id) = ordinality {
            item.columns.push(ScopeColumn::new("ordinality", Expr::Column(id)));
            item.scalar = false;
        }
        let alias = alias.cloned().map(|alias| match defined.is_empty() {
            true => alias,
            false => ast::TableAlias { columns: Vec::new(), ..alias },
        });
        let plan = Node::ProjectSet { input: one_row(), calls, ordinality }.into();
        Ok((plan, item.with_alias(alias.as_ref())?))
    }

    /// A call of a user's table function.
    pub(super) fn bind_inline_function(
        &mut self,
        routine: &threescore_storage::Routine,
        arguments: &[FunctionArg],
        alias: Option<&ast::TableAlias>,
    ) -> Result<(Plan, ScopeItem)> {
        let bind = |binder: &mut Self| binder.bind_routine_arguments(arguments);
        let arguments = self.laterally(true, |it| it.in_clause(Clause::FromFunction, bind))?;
        let relation = self.expand_function(routine, arguments)?;
        self.as_item(relation, Some(&routine.name), alias)
    }

    /// The columns of `AS alias (name type, ...)`.
    fn defined_columns(&self, alias: Option<&ast::TableAlias>) -> Result<Vec<RecordField>> {
        let typed = alias.iter().flat_map(|alias| &alias.columns).filter_map(|column| {
            let ty = self.bind_type(column.data_type.as_ref()?);
            Some(ty.map(|ty| RecordField { name: identifier(&column.name), ty }))
        });
        typed.collect()
    }

    /// One call, except that `unnest` of several arrays is one for each.
    fn bind_calls(
        &mut self,
        name: &ast::ObjectName,
        arguments: &[FunctionArg],
        defined: &[RecordField],
    ) -> Result<Vec<SetCall>> {
        let name = self.resolve_function_name(name)?;
        let operands = self.bind_arguments(&name, arguments)?;
        let lists = match name == "unnest" && operands.len() > 1 {
            true => operands.into_iter().map(|operand| vec![operand]).collect(),
            false => vec![operands],
        };
        lists.into_iter().map(|operands| self.bind_call(&name, operands, defined)).collect()
    }

    fn bind_call(
        &mut self,
        name: &str,
        operands: Vec<Operand>,
        defined: &[RecordField],
    ) -> Result<SetCall> {
        let function = match self.find_set_function(name, &operands)? {
            Some(function) if function.needs_columns() && !defined.is_empty() => {
                resolve_record_function(name, &self.arguments(&operands), defined.to_vec())?
            }
            _ if !defined.is_empty() => bail!(
                SyntaxError,
                "a column definition list is only allowed for functions returning \"record\""
            ),
            Some(function) if function.needs_columns() => bail!(
                SyntaxError,
                "a column definition list is required for functions returning \"record\""
            ),
            Some(function) => function,
            None if has_function(name, Kind::Aggregate) => {
                bail!(GroupingError, "aggregate functions are not allowed in functions in FROM")
            }
            None => {
                let value = self.scalar_call(name, operands)?;
                return self.set_call(single_row(name, self.ty(&value)), vec![Operand::new(value)]);
            }
        };
        self.set_call(function, operands)
    }

    /// The item is named after the first function. A lone column without a name of its own takes
    /// the alias.
    fn function_item(&self, calls: &[SetCall], alias: Option<&ast::TableAlias>) -> ScopeItem {
        let mut columns = Vec::new();
        let mut scalar = calls.len() == 1;
        for call in calls {
            for id in &call.columns {
                let (name, value) = (self.columns.name(*id), Expr::Column(*id));
                if call.columns.len() == 1 && matches!(self.columns.ty(*id), SqlType::Record(_)) {
                    columns.extend(self.fields_of(&value));
                    scalar = false;
                    continue;
                }
                let alias = alias.filter(|_| calls.len() == 1 && name == call.function.name);
                let name = alias.map_or_else(|| name.to_owned(), |alias| identifier(&alias.name));
                columns.push(ScopeColumn::new(name, value));
            }
        }
        let name = calls.first().map_or(ROWS_FROM, |call| &call.function.name);
        ScopeItem { scalar: scalar && columns.len() == 1, ..ScopeItem::new(name, columns) }
    }
}
