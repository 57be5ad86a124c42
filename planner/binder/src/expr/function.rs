//! Function calls: their arguments, and which kind of function a name stands for.

use threescore_functions::{Kind, has_function, list_functions, resolve_function};
use threescore_plan::Expr;
use threescore_syntax::ast::{self, FunctionArg, FunctionArgExpr, FunctionArguments};
use threescore_syntax::identifier;
use threescore_types::{Result, SqlError, SqlType, Value, bail, sql_error};

use crate::binder::Binder;
use crate::coerce::{Operand, type_name};
use crate::names::{QualifiedName, SYSTEM_SCHEMA, name_parts};
use crate::position::name_span;
use crate::tsql::standard_name;
use crate::type_names::base_type;

/// PostgreSQL's bound. COALESCE, GREATEST and LEAST are not functions to it.
const ARGUMENTS_MAX: usize = 100;

/// A call as written, with what sqlparser allows only for other databases refused.
pub(super) struct CallSyntax<'a> {
    pub name: String,
    pub arguments: &'a [FunctionArg],
    pub star: bool,
    pub distinct: bool,
    pub order: &'a [ast::OrderByExpr],
    pub within_group: &'a [ast::OrderByExpr],
    pub filter: Option<&'a ast::Expr>,
}

impl<'a> CallSyntax<'a> {
    fn new(name: String, function: &'a ast::Function) -> Result<Self> {
        if function.null_treatment.is_some() {
            return Err(SqlError::unsupported("IGNORE NULLS or RESPECT NULLS"));
        }
        let mut call = Self {
            name,
            arguments: &[],
            star: false,
            distinct: false,
            order: &[],
            within_group: &function.within_group,
            filter: function.filter.as_deref(),
        };
        let FunctionArguments::List(list) = &function.args else { return Ok(call) };
        call.distinct = list.duplicate_treatment == Some(ast::DuplicateTreatment::Distinct);
        match list.args.as_slice() {
            [FunctionArg::Unnamed(FunctionArgExpr::Wildcard)] if !call.distinct => call.star = true,
            arguments => call.arguments = arguments,
        }
        call.distinct |= function_name(&function.name) == "approx_count_distinct";
        if call.name == "string_agg" && list.clauses.is_empty() {
            call.order = std::mem::take(&mut call.within_group);
        }
        for clause in &list.clauses {
            match clause {
                ast::FunctionArgumentClause::OrderBy(order) => call.order = order,
                _ => bail!(SyntaxError, "only ORDER BY may follow the arguments of a function"),
            }
        }
        Ok(call)
    }

    /// The first thing written that only an aggregate may have.
    pub fn aggregate_decoration(&self) -> Option<String> {
        let decorations = [
            (self.star, format!("{}(*)", self.name)),
            (self.distinct, "DISTINCT".to_owned()),
            (!self.within_group.is_empty(), "WITHIN GROUP".to_owned()),
            (!self.order.is_empty(), "ORDER BY".to_owned()),
            (self.filter.is_some(), "FILTER".to_owned()),
        ];
        decorations.into_iter().find_map(|(written, words)| written.then_some(words))
    }
}

fn is_parameter(expr: &ast::Expr) -> bool {
    matches!(expr, ast::Expr::Value(it) if matches!(it.value, ast::Value::Placeholder(_)))
}

/// The value of a parameter that a named argument after it skips.
fn default_argument(function: &str, parameter: &str) -> Option<&'static str> {
    match (function, parameter) {
        ("make_interval", _) => Some("0"),
        (_, "vars") => Some("{}"),
        (_, "create_if_missing") => Some("true"),
        _ => None,
    }
}

/// A function's name without its schema.
pub(crate) fn function_name(name: &ast::ObjectName) -> String {
    name_parts(name).pop().unwrap_or_default()
}

impl Binder<'_> {
    pub(super) fn bind_function(&mut self, function: &ast::Function) -> Result<Expr> {
        if let FunctionArguments::Subquery(query) = &function.args {
            return self.bind_array_subquery(query);
        }
        let call = CallSyntax::new(self.resolve_function_name(&function.name)?, function)?;
        let name = call.name.as_str();
        if let Some(routine) = self.find_function(&function.name)? {
            if function.over.is_some() || call.aggregate_decoration().is_some() {
                bail!(WrongObjectType, "{name} is not an aggregate or window function");
            }
            let arguments = self.bind_routine_arguments(call.arguments)?;
            return self.call_routine(&routine, arguments);
        }
        if let Some(over) = &function.over {
            return self.bind_window_call(&call, over).map(|result| self.without_rank(result));
        }
        if has_function(name, Kind::Window) && call.within_group.is_empty() {
            bail!(WrongObjectType, "window function {name} requires an OVER clause");
        }
        if has_function(name, Kind::Aggregate) {
            return self.bind_aggregate(&call).map(|result| self.without_rank(result));
        }
        if name == "grouping" {
            return self.bind_grouping(&call, name_span(&function.name));
        }
        let sets_before = self.level().set_calls.count;
        let operands = self.bind_arguments(name, call.arguments)?;
        if name == "coalesce" {
            self.forbid_sets_since(sets_before, "COALESCE")?;
        }
        let result = match self.find_set_function(name, &operands)? {
            Some(set_function) if set_function.needs_columns() => {
                bail!(FeatureNotSupported, "could not determine row type for result of {name}")
            }
            Some(set_function) => self.add_set_call(set_function, operands)?,
            None => self.scalar_call(name, operands)?,
        };
        match call.aggregate_decoration() {
            Some(words) => {
                bail!(WrongObjectType, "{words} specified, but {name} is not an aggregate function")
            }
            None => Ok(result),
        }
    }

    /// The bare name of a built-in function. Under a schema that is not the system's it stays
    /// dotted, and matches none.
    pub(crate) fn resolve_function_name(&self, name: &ast::ObjectName) -> Result<String> {
        let name = QualifiedName::new(name, self.environment)?;
        match name.schema.as_deref() {
            None | Some(SYSTEM_SCHEMA | "information_schema" | "sys") => {
                Ok(standard_name(&name.name).map_or(name.name, str::to_owned))
            }
            Some(schema) if self.environment.catalog().schema_named(schema).is_none() => {
                bail!(InvalidSchemaName, "schema \"{schema}\" does not exist")
            }
            Some(_) => Ok(name.to_string()),
        }
    }

    pub(crate) fn scalar_call(&mut self, name: &str, mut operands: Vec<Operand>) -> Result<Expr> {
        if let Some(whole) = self.tsql_call(name, &mut operands)? {
            return Ok(whole);
        }
        let name = match name {
            "coalesce" => return self.coalesce(operands),
            "nullif" => return self.null_if(operands),
            "greatest" | "least" => {
                let (exprs, _) = self.unify(operands, &name.to_uppercase())?;
                operands = exprs.into_iter().map(Operand::new).collect();
                name
            }
            _ if operands.len() > ARGUMENTS_MAX => bail!(
                TooManyArguments,
                "cannot pass more than {ARGUMENTS_MAX} arguments to a function"
            ),
            "user" | "current_role" => "current_user",
            "current_catalog" => "current_database",
            _ => name,
        };
        let arguments = self.arguments(&operands);
        match resolve_function(name, &arguments) {
            Ok(function) => self.call_written(function, operands),
            Err(_) if let Some(call) = self.tsql_overload(name, operands.clone())? => Ok(call),
            // A type's name is a cast to it.
            Err(error) => match (operands.len(), base_type(name)) {
                (1, Ok(Some(ty))) => {
                    let literal = arguments[0].ty == SqlType::Unknown;
                    let result = self.explicit_cast(operands.remove(0).expr, &ty);
                    result.map_err(|failure| if literal { failure } else { error })
                }
                _ => Err(error),
            },
        }
    }

    /// The arguments by position, with named ones put in their places and VARIADIC spread out.
    pub(crate) fn bind_arguments(
        &mut self,
        function: &str,
        arguments: &[FunctionArg],
    ) -> Result<Vec<Operand>> {
        let (mut operands, mut named) = (Vec::with_capacity(arguments.len()), Vec::new());
        for argument in arguments {
            match argument {
                FunctionArg::Named { name, arg: FunctionArgExpr::Expr(value), .. } => {
                    named.push((identifier(name), self.bind_operand(value)?));
                }
                FunctionArg::Unnamed(_) if !named.is_empty() => {
                    bail!(SyntaxError, "positional argument cannot follow named argument")
                }
                FunctionArg::Unnamed(FunctionArgExpr::Expr(ast::Expr::Prefixed {
                    prefix,
                    value,
                })) if identifier(prefix) == "variadic" => {
                    operands.extend(self.bind_spread(value)?)
                }
                FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => {
                    let operand = self.bind_operand(value)?;
                    // JDBC and ODBC send the result of `{? = call f(?)}` as a void argument.
                    if !(is_parameter(value) && self.ty(&operand.expr) == SqlType::Void) {
                        operands.push(operand);
                    }
                }
                FunctionArg::Unnamed(FunctionArgExpr::QualifiedWildcard(table)) => operands
                    .push(Operand { expr: self.bind_whole_row(table)?, span: name_span(table) }),
                _ => return Err(super::misplaced("*")),
            }
        }
        if named.is_empty() { Ok(operands) } else { self.place_named(function, operands, named) }
    }

    fn bind_spread(&mut self, array: &ast::Expr) -> Result<Vec<Operand>> {
        if let ast::Expr::Array(array) = array {
            return array.elem.iter().map(|element| self.bind_operand(element)).collect();
        }
        let Operand { expr, span } = self.bind_operand(array)?;
        match self.convert_to_array(expr)? {
            Expr::Constant(Value::List(values), SqlType::Array(element)) => Ok(values
                .into_iter()
                .map(|value| Operand { expr: Expr::Constant(value, (*element).clone()), span })
                .collect()),
            _ => Err(SqlError::unsupported("VARIADIC with an array that is not a constant")),
        }
    }

    fn convert_to_array(&mut self, expr: Expr) -> Result<Expr> {
        let expr = self.settle_like(expr, &SqlType::array_of(SqlType::Text))?;
        if self.ty(&expr).element().is_none() {
            bail!(DatatypeMismatch, "VARIADIC argument must be an array");
        }
        Ok(expr)
    }

    fn place_named(
        &self,
        function: &str,
        positional: Vec<Operand>,
        named: Vec<(String, Operand)>,
    ) -> Result<Vec<Operand>> {
        let default = |parameter: &str| {
            let text = default_argument(function, parameter)?;
            Some(Operand::new(Expr::Constant(Value::Text(text.to_owned()), SqlType::Unknown)))
        };
        for overload in list_functions().iter().filter(|listing| listing.name == function) {
            let names = overload.parameter_names.get(positional.len()..).unwrap_or_default();
            let given = |name: &String| named.iter().find(|(written, _)| written == name);
            if names.iter().filter_map(given).count() != named.len() {
                continue;
            }
            let used = names.iter().rposition(|name| given(name).is_some()).map_or(0, |at| at + 1);
            let placed = names[..used].iter().map(|name| {
                given(name).map(|(_, operand)| operand.clone()).or_else(|| default(name))
            });
            if let Some(placed) = placed.collect::<Option<Vec<_>>>() {
                return Ok([positional, placed].concat());
            }
        }
        let ty = |operand: &Operand| type_name(&self.ty(&operand.expr));
        let written = (positional.iter().map(ty))
            .chain(named.iter().map(|(name, operand)| format!("{name} => {}", ty(operand))));
        let written = written.collect::<Vec<_>>().join(", ");
        Err(sql_error!(UndefinedFunction, "function {function}({written}) does not exist"))
    }
}
