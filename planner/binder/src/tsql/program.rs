//! Scalar functions. The body becomes a [`Program`], in which each variable is a column.
//!
//! The server runs a program on whole batches. One that reads tables cannot run inside an
//! expression, so `inline` makes a subquery of it instead.

use std::collections::HashMap;
use std::sync::Arc;

use threescore_functions::{ScalarFunction, Volatility};
use threescore_plan::{ColumnId, Columns, Expr, Node, SortKey, SubqueryKind};
use threescore_storage::{Oid, Routine};
use threescore_syntax::{Assignee, RoutineBody, Statement, Step, ast, parse_routine};
use threescore_types::{Result, SqlError, SqlType, bail, sql_error};

use super::variables::undeclared;
use super::{RowByRow, variable_type};
use crate::binder::{Binder, Clause};
use crate::coerce::Operand;

pub enum FunctionBody {
    Program(Arc<Program>),
    /// That of this function, which is running when its own call is reached.
    Running(Oid),
}

#[derive(Debug)]
pub struct Program {
    pub function: Oid,
    pub columns: Columns,
    /// The parameters come first.
    pub variables: Vec<ColumnId>,
    pub instructions: Vec<Instruction>,
}

#[derive(Debug)]
pub enum Instruction {
    Set(ColumnId, Expr),
    /// The first branch whose condition is true.
    If(Vec<(Expr, Vec<Instruction>)>),
    While(Expr, Vec<Instruction>),
    Break,
    Continue,
    Return(Expr),
}

impl Instruction {
    fn any_expr(&self, test: fn(&Expr) -> bool) -> bool {
        let guarded =
            |condition, body: &[Self]| test(condition) || body.iter().any(|it| it.any_expr(test));
        match self {
            Self::Set(_, value) | Self::Return(value) => test(value),
            Self::If(branches) => branches.iter().any(|(condition, body)| guarded(condition, body)),
            Self::While(condition, body) => guarded(condition, body),
            Self::Break | Self::Continue => false,
        }
    }
}

/// What the steps of one body share.
struct Frame {
    variables: Vec<ColumnId>,
    returns: SqlType,
}

fn not_in_function() -> SqlError {
    sql_error!(InvalidFunctionDefinition, "a function can only compute its result")
        .detail(
            "It may hold DECLARE, SET, SELECT into variables, IF, WHILE, and RETURN with a value.",
        )
        .hint("Use a procedure.")
}

impl Binder<'_> {
    pub(crate) fn call_routine(
        &mut self,
        routine: &Routine,
        arguments: Vec<Option<Operand>>,
    ) -> Result<Expr> {
        let (definition, _) = parse_routine(&routine.sql)?;
        let RoutineBody::Scalar { returns, batch } = &definition.body else {
            let (noun, name) = (routine.kind.noun(), &routine.name);
            return Err(sql_error!(WrongObjectType, "{noun} \"{name}\" does not return one value")
                .hint("Run a procedure with EXEC, and read a table function in FROM."));
        };
        let values = self.supply(routine, &definition, arguments)?;
        let returns = variable_type(returns, self.environment)?;
        if let Some(open) = self.tsql.routines.iter_mut().find(|open| open.id == routine.id) {
            open.calls_itself = true;
            return self.interpreted(routine, FunctionBody::Running(routine.id), values, returns);
        }
        let mut frame = Frame { variables: Vec::new(), returns };
        let mut names = HashMap::new();
        for variable in definition.parameters.iter().map(|it| &it.variable).chain(&batch.variables)
        {
            let id =
                self.columns.add(&variable.name, variable_type(&variable.ty, self.environment)?);
            names.insert(variable.name.clone(), Expr::Column(id));
            frame.variables.push(id);
        }
        let (instructions, calls_itself) = self
            .in_routine(routine, names, |binder| binder.instructions(&batch.steps, &mut frame))?;
        let Frame { variables, returns } = frame;
        if instructions.iter().any(|instruction| instruction.any_expr(Expr::has_subquery)) {
            if calls_itself {
                return Err(SqlError::unsupported(
                    "a function that holds a query and calls itself",
                ));
            }
            return self.inline(instructions, &variables, values, &returns);
        }
        let program = Program {
            function: routine.id,
            columns: self.columns.clone(),
            variables,
            instructions,
        };
        self.interpreted(routine, FunctionBody::Program(Arc::new(program)), values, returns)
    }

    fn interpreted(
        &mut self,
        routine: &Routine,
        body: FunctionBody,
        values: Vec<Expr>,
        returns: SqlType,
    ) -> Result<Expr> {
        let is_stable = matches!(&body, FunctionBody::Program(program)
            if !program.instructions.iter().any(|it| it.any_expr(Expr::is_volatile)));
        let schema = self.environment.catalog().schema(routine.schema).map(|schema| &schema.name);
        let name = format!("{}.{}", schema.map_or("", String::as_str), routine.name);
        let types = values.iter().map(|value| self.ty(value)).collect();
        let function = ScalarFunction {
            volatility: if is_stable { Volatility::Stable } else { Volatility::Volatile },
            strict: false,
            ..ScalarFunction::with_kernel(name, types, returns, self.environment.interpreter(body)?)
        };
        Ok(Expr::Call(Arc::new(function), values))
    }

    fn instructions(&mut self, steps: &[Step], frame: &mut Frame) -> Result<Vec<Instruction>> {
        let mut instructions = Vec::new();
        for step in steps {
            instructions.extend(self.instructions_of(step, frame)?);
        }
        Ok(instructions)
    }

    fn instructions_of(&mut self, step: &Step, frame: &mut Frame) -> Result<Vec<Instruction>> {
        Ok(vec![match step {
            Step::At(_, step) => return self.instructions_of(step, frame),
            Step::Block(steps) => return self.instructions(steps, frame),
            Step::Select(assignees, parsed) if let Statement::Query(query) = &parsed.statement => {
                return self.select_into(assignees, query, frame);
            }
            Step::Set(assignee, value) => {
                let value = self.bind_in(Clause::Script, value)?;
                self.set(assignee, value)?
            }
            Step::If(branches, otherwise) => {
                let mut bound = Vec::new();
                for (condition, step) in branches {
                    let condition = self.bind_condition(Clause::Script, condition)?;
                    bound.push((condition, self.instructions_of(step, frame)?));
                }
                if let Some(step) = otherwise {
                    bound.push((Expr::boolean(true), self.instructions_of(step, frame)?));
                }
                Instruction::If(bound)
            }
            Step::While(condition, body) => Instruction::While(
                self.bind_condition(Clause::Script, condition)?,
                self.instructions_of(body, frame)?,
            ),
            Step::Break => Instruction::Break,
            Step::Continue => Instruction::Continue,
            Step::Return(Some(value)) => {
                let value = self.bind_in(Clause::Script, value)?;
                Instruction::Return(self.tsql_cast(value, &frame.returns)?)
            }
            _ => return Err(not_in_function()),
        }])
    }

    fn variable_column(&self, (name, _): &Assignee) -> Result<ColumnId> {
        let variable = self.tsql.routines.last().and_then(|open| open.variables.get(name));
        variable.and_then(Expr::as_column).ok_or_else(|| undeclared(name))
    }

    fn set(&mut self, assignee: &Assignee, value: Expr) -> Result<Instruction> {
        let id = self.variable_column(assignee)?;
        let ty = self.columns.ty(id).clone();
        Ok(Instruction::Set(id, self.tsql_cast(value, &ty)?))
    }

    /// Keeps the query's last row in a hidden variable, and assigns its fields if there was one.
    /// A subquery cannot carry a value from row to row, so then a second row is an error.
    fn select_into(
        &mut self,
        assignees: &[Assignee],
        query: &ast::Query,
        frame: &mut Frame,
    ) -> Result<Vec<Instruction>> {
        let by_row = RowByRow::of(assignees, query);
        let relation = self.bind_query(by_row.as_ref().map_or(query, |it| &it.query))?;
        if by_row.is_none() && relation.outputs.len() != assignees.len() {
            bail!(SyntaxError, "each variable takes one column");
        }
        let record = self.record(relation.scope_columns())?;
        let reversed = |key: SortKey| SortKey {
            descending: !key.descending,
            nulls_first: !key.nulls_first,
            ..key
        };
        let mut input = relation.plan;
        if !relation.order.is_empty() {
            input = Node::Sort { input, keys: relation.order.into_iter().map(reversed).collect() }
                .into();
        }
        if !by_row.as_ref().is_some_and(|it| it.accumulates(assignees)) {
            input = Node::Limit { input, offset: 0, fetch: Some(1) }.into();
        }
        let mut columns = Vec::new();
        let last = self.column_for(record, "row", &mut columns);
        let row = self.columns.add_like(last);
        frame.variables.push(row);
        let found =
            self.subquery(SubqueryKind::Scalar(last), Node::Project { input, columns }.into());
        let mut values: Vec<_> =
            self.fields_of(&Expr::Column(row)).into_iter().map(|field| field.expr).collect();
        if let (Some(by_row), Some(open)) = (by_row, self.tsql.routines.last_mut()) {
            open.variables.extend((0..).map(RowByRow::variable).zip(values));
            let bound = by_row.values.iter().map(|value| self.bind_in(Clause::Script, value));
            values = bound.collect::<Result<_>>()?;
        }
        let sets = (assignees.iter().zip(values))
            .map(|(assignee, value)| self.set(assignee, value))
            .collect::<Result<_>>()?;
        Ok(vec![
            Instruction::Set(row, found),
            Instruction::If(vec![(Expr::Column(row).is_null().negate(), sets)]),
        ])
    }
}
