//! Calls of the functions that users define. A body is bound anew where it is called.

use std::collections::HashMap;
use std::sync::Arc;

use threescore_functions::function_kind;
use threescore_plan::{Expr, Join, JoinKind, Node};
use threescore_storage::{Permission, Routine, RoutineKind};
use threescore_syntax::ast::{self, FunctionArg, FunctionArgExpr};
use threescore_syntax::{RoutineBody, RoutineDefinition, Source, identifier, parse_routine};
use threescore_types::{Result, SqlError, SqlType, bail, sql_error};

use super::{OpenRoutine, standard_name, variable_type};
use crate::binder::{Binder, Clause, Level};
use crate::coerce::Operand;
use crate::query::{Relation, one_row};
use crate::{Environment, NamedRelation, Parameters, QualifiedName};

/// Calls that the binder itself gives a meaning, and so are in no list of functions.
const FORMS: [&str; 7] =
    ["coalesce", "nullif", "grouping", "isnull", "iif", "user", "current_role"];

pub fn find_routine(name: &QualifiedName, environment: &dyn Environment) -> Option<Arc<Routine>> {
    let catalog = environment.catalog();
    let id_of = |schema: &String| catalog.schema_named(schema).map(|schema| schema.id);
    let in_schema = |schema| catalog.routine_named(schema, &name.name).cloned();
    match &name.schema {
        Some(schema) => in_schema(id_of(schema)?),
        None => (environment.routine_schema().into_iter())
            .chain(environment.search_path().iter().filter_map(id_of))
            .find_map(in_schema),
    }
}

/// Binds a function that has just been defined, so that a mistake in it shows at once.
pub fn check_function(routine: &Arc<Routine>, environment: &dyn Environment) -> Result<()> {
    let (source, mut parameters) = (Source::default(), Parameters::none());
    let mut binder = Binder::new(&source, environment, &mut parameters);
    binder.level_mut().clause = Clause::Script;
    let count = parse_routine(&routine.sql)?.0.parameters.len();
    let nulls = vec![Some(Operand::new(Expr::null(SqlType::Unknown))); count];
    match routine.kind {
        RoutineKind::Table => binder.expand_function(routine, nulls).map(drop),
        _ => binder.call_routine(routine, nulls).map(drop),
    }
}

impl Binder<'_> {
    /// The user's function of this name. No built-in one can be hidden.
    pub(crate) fn find_function(&self, name: &ast::ObjectName) -> Result<Option<Arc<Routine>>> {
        let name = QualifiedName::new(name, self.environment)?;
        let bare = name.name.as_str();
        if name.schema.is_none() {
            if function_kind(bare).is_some()
                || FORMS.contains(&bare)
                || standard_name(bare).is_some()
            {
                return Ok(None);
            }
            if let Some(schemas) = self.schemas_of_function() {
                let catalog = self.environment.catalog();
                return Ok(schemas
                    .into_iter()
                    .find_map(|it| catalog.routine_named(it, bare))
                    .cloned());
            }
        }
        Ok(find_routine(&name, self.environment))
    }

    /// Where a bare name in a function is sought, whoever calls it.
    fn schemas_of_function(&self) -> Option<Vec<u32>> {
        let own = self.tsql.routines.last()?.schema;
        let public = self.environment.catalog().schema_named("public").map(|schema| schema.id);
        Some([own].into_iter().chain(public).collect())
    }

    /// `None` outside a function, and for a name that has its schema.
    pub(crate) fn find_for_function(&self, name: &QualifiedName) -> Option<Option<NamedRelation>> {
        let schemas = self.schemas_of_function().filter(|_| name.schema.is_none())?;
        let catalog = self.environment.catalog();
        let found =
            schemas.into_iter().find_map(|schema| catalog.relation_named(schema, &name.name));
        Some(found.map(NamedRelation::from))
    }

    /// `None` for each DEFAULT.
    pub(crate) fn bind_routine_arguments(
        &mut self,
        written: &[FunctionArg],
    ) -> Result<Vec<Option<Operand>>> {
        let bind = |argument: &FunctionArg| match argument {
            FunctionArg::Unnamed(FunctionArgExpr::Expr(ast::Expr::Identifier(word)))
                if word.quote_style.is_none() && identifier(word) == "default" =>
            {
                Ok(None)
            }
            FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => {
                self.bind_operand(value).map(Some)
            }
            _ => bail!(SyntaxError, "this function takes its arguments by position"),
        };
        written.iter().map(bind).collect()
    }

    /// A value of each parameter's type.
    pub(super) fn supply(
        &mut self,
        routine: &Routine,
        definition: &RoutineDefinition,
        arguments: Vec<Option<Operand>>,
    ) -> Result<Vec<Expr>> {
        let is_table = routine.kind == RoutineKind::Table;
        let permission = if is_table { Permission::Select } else { Permission::Execute };
        self.require_permission(permission, routine.id, None)?;
        let (name, count) = (&routine.name, definition.parameters.len());
        if arguments.len() > count {
            bail!(UndefinedFunction, "function \"{name}\" takes only {count} arguments");
        }
        let mut arguments = arguments.into_iter();
        let mut values = Vec::new();
        for parameter in &definition.parameters {
            let value = match (arguments.next().flatten(), &parameter.default) {
                (Some(argument), _) => argument.expr,
                (None, Some(default)) => {
                    self.in_routine(routine, HashMap::new(), |it| {
                        it.bind_in(Clause::Argument, default)
                    })?
                    .0
                }
                (None, None) => {
                    let missing = &parameter.variable.name;
                    bail!(UndefinedFunction, "function \"{name}\" needs a value for {missing}")
                }
            };
            values.push(
                self.tsql_cast(value, &variable_type(&parameter.variable.ty, self.environment)?)?,
            );
        }
        Ok(values)
    }

    /// Binds part of a function, which sees nothing of the statement around it. Also says whether
    /// it led to a call of the function itself.
    pub(super) fn in_routine<T>(
        &mut self,
        routine: &Routine,
        variables: HashMap<String, Expr>,
        bind: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<(T, bool)> {
        let levels = std::mem::replace(&mut self.levels, vec![Level::default()]);
        self.protection.note_routine();
        let (id, schema) = (routine.id, routine.schema);
        self.tsql.routines.push(OpenRoutine { id, schema, variables, calls_itself: false });
        let bound = self.through_owner(routine.owner, |binder| {
            binder.descend(|binder| binder.in_stored_text(Vec::new(), bind))
        });
        let calls_itself = self.tsql.routines.pop().is_some_and(|open| open.calls_itself);
        self.levels = levels;
        let within = |error: SqlError| match error.context {
            Some(_) => error,
            None => error.context(format!("function {}", routine.name)),
        };
        Ok((bound.map_err(within)?, calls_itself))
    }

    /// An inline table function, with its parameters standing for the arguments. Those may read
    /// columns of the query around it.
    pub(crate) fn expand_function(
        &mut self,
        routine: &Routine,
        arguments: Vec<Option<Operand>>,
    ) -> Result<Relation> {
        let (definition, _) = parse_routine(&routine.sql)?;
        let name = &routine.name;
        let RoutineBody::Table(query) = &definition.body else {
            bail!(WrongObjectType, "{} \"{name}\" does not return a table", routine.kind.noun());
        };
        if self.tsql.routines.iter().any(|open| open.id == routine.id) {
            return Err(sql_error!(InvalidRecursion, "table function \"{name}\" calls itself")
                .hint("Use WITH RECURSIVE."));
        }
        let (mut variables, mut columns) = (HashMap::new(), Vec::new());
        for (parameter, value) in
            definition.parameters.iter().zip(self.supply(routine, &definition, arguments)?)
        {
            let name = parameter.variable.name.clone();
            let is_small = match &value {
                Expr::Call(_, operands) => {
                    matches!(operands[..], [Expr::Column(_)]) && !value.is_volatile()
                }
                other => matches!(other, Expr::Column(_) | Expr::Constant(..)),
            };
            let value = if is_small {
                value
            } else {
                Expr::Column(self.column_for(value, &name, &mut columns))
            };
            variables.insert(name, value);
        }
        let (mut relation, _) =
            self.in_routine(routine, variables, |binder| binder.bind_query(query))?;
        self.settle_literals(&relation)?;
        if !columns.is_empty() {
            let (left, right) = (Node::Project { input: one_row(), columns }.into(), relation.plan);
            let join =
                Join { kind: JoinKind::Inner, left, right, conditions: Vec::new(), lateral: true };
            relation = Relation::unordered(Node::Join(join).into(), relation.outputs);
        }
        Ok(relation)
    }
}
