//! A script's expressions and variables.

use futures::TryStreamExt;
use threescore_binder::{RowByRow, bind_script_expression, variable_type};
use threescore_exec::Evaluator;
use threescore_functions::tsql::conversion_steps;
use threescore_plan::{Node, Query};
use threescore_syntax::{Assignee, Parsed, Source, Statement, Variable, ast};
use threescore_types::{Result, SqlType, Value, bail, batch_of, sql_error};
use threescore_wire::{Session as _, TransactionStatus};

use super::Run;
use crate::context::StatementContext;
use crate::routine::{Frame, Typed};
use crate::session::Session;

/// The value of a query that reads nothing, without the cost of planning it.
fn computed(query: &Query, context: &StatementContext) -> Result<Option<Value>> {
    let Node::Project { input, columns } = &*query.plan.node else { return Ok(None) };
    let ([(_, value)], Node::Values { .. }) = (&columns[..], &*input.node) else { return Ok(None) };
    if value.has_subquery() {
        return Ok(None);
    }
    let evaluator = Evaluator::new(value, &[], &query.columns, context.functions())?;
    Ok(Some(Value::from_array(&evaluator.evaluate(&batch_of(Vec::new(), 1)?)?, 0)))
}

impl Session {
    /// A doomed transaction has no snapshot, yet a script must still be able to ask what to do.
    pub(super) fn script_context(
        &mut self,
        parameters: threescore_binder::Parameters,
    ) -> Result<StatementContext> {
        match self.status() {
            TransactionStatus::Failed => Ok(self.context_without_snapshot(parameters)),
            _ => self.statement_context(parameters),
        }
    }

    /// Adds variables that are NULL.
    pub(super) fn add_variables<'v>(
        &mut self,
        frame: &mut Frame,
        variables: impl IntoIterator<Item = &'v Variable>,
    ) -> Result<()> {
        let environment = self.context_without_snapshot(Default::default()).environment();
        for Variable { name, ty } in variables {
            if frame
                .variables
                .insert(name.clone(), (Value::Null, variable_type(ty, &environment)?))
                .is_some()
            {
                bail!(DuplicateObject, "variable \"{name}\" is declared twice");
            }
        }
        Ok(())
    }
}

impl Run<'_> {
    pub(super) fn declare<'v>(
        &mut self,
        frame: &mut Frame,
        variables: impl IntoIterator<Item = &'v Variable>,
    ) -> Result<()> {
        self.session.add_variables(frame, variables)?;
        self.session.sync()
    }

    pub(super) async fn value(
        &mut self,
        expr: &ast::Expr,
        is_condition: bool,
        source: &Source,
    ) -> Result<Typed> {
        let mut context = self.session.script_context(self.parameters.clone())?;
        let environment = context.environment();
        let query = bind_script_expression(
            expr,
            is_condition,
            source,
            &environment,
            &mut context.parameters,
        )?;
        let ty = query.columns.ty(query.output[0]).clone();
        let value = match computed(&query, &context)? {
            Some(value) => value,
            None => {
                self.session.require_usable(None)?;
                let launch = context.prepare_launch(query)?;
                let batches: Vec<_> = launch.start().await?.try_collect().await?;
                let batch = batches.iter().find(|batch| batch.num_rows() > 0);
                batch.map_or(Value::Null, |batch| Value::from_array(batch.column(0), 0))
            }
        };
        self.settle()?;
        Ok((value, ty))
    }

    /// Ends the implicit transaction, unless a statement's rows are still being read.
    fn settle(&mut self) -> Result<()> {
        if self.is_reading { Ok(()) } else { self.session.sync() }
    }

    pub(super) async fn holds(&mut self, condition: &ast::Expr, source: &Source) -> Result<bool> {
        Ok(self.value(condition, true, source).await?.0 == Value::Bool(true))
    }

    pub(super) async fn value_as(
        &mut self,
        expr: &ast::Expr,
        ty: &SqlType,
        source: &Source,
    ) -> Result<Value> {
        let value = self.value(expr, false, source).await?;
        self.convert(value, ty)
    }

    pub(super) async fn text(
        &mut self,
        expr: &ast::Expr,
        source: &Source,
    ) -> Result<Option<String>> {
        let value = self.value(expr, false, source).await?;
        self.as_text(value)
    }

    pub(super) fn as_text(&mut self, value: Typed) -> Result<Option<String>> {
        Ok(match self.convert(value, &SqlType::Text)? {
            Value::Text(text) => Some(text),
            _ => None,
        })
    }

    /// As CONVERT does.
    pub(super) fn convert(&mut self, (value, from): Typed, to: &SqlType) -> Result<Value> {
        if from == *to || value.is_null() {
            return Ok(value);
        }
        let Some(steps) = conversion_steps(&from, to, None)? else {
            bail!(CannotCoerce, "cannot cast type {from} to {to}");
        };
        let context = self.session.context_without_snapshot(Default::default());
        let value = steps
            .iter()
            .try_fold(value, |value, step| step.call_values(&[value], context.functions()))?;
        self.settle().map(|()| value)
    }

    pub(super) fn assign(
        &mut self,
        (name, span): &Assignee,
        value: Typed,
        source: &Source,
    ) -> Result<()> {
        let declared =
            self.session.state.script.lock().variable_mut(name).map(|(_, ty)| ty.clone());
        let ty = declared.ok_or_else(|| {
            sql_error!(UndefinedColumn, "variable \"{name}\" has not been declared")
                .at(source.position(*span))
        })?;
        let value = self.convert(value, &ty)?;
        if let Some(variable) = self.session.state.script.lock().variable_mut(name) {
            variable.0 = value;
        }
        Ok(())
    }

    pub(super) async fn select_into(
        &mut self,
        assignees: &[Assignee],
        parsed: &Parsed,
    ) -> Result<()> {
        let by_row = match &parsed.statement {
            Statement::Query(query) => RowByRow::of(assignees, query),
            _ => None,
        };
        let (split, values) = (by_row.map(|RowByRow { query, values }| {
            (Parsed { statement: Statement::Query(Box::new(query)), ..parsed.clone() }, values)
        }))
        .unzip();
        let (query, source) = (split.as_ref().unwrap_or(parsed), &*parsed.source);
        let response = self.session.run(query, self.parameters.clone(), self.client).await?;
        let (mut last, mut count) = (Vec::new(), 0);
        if let Some(mut table) = response.table {
            let note = |error: &_| response.tracker.iter().for_each(|it| it.request.fail(error));
            while let Some(batch) = table.rows.next(usize::MAX).await.inspect_err(note)? {
                count += batch.num_rows();
                let row_at = |row| -> Vec<Typed> {
                    let typed = batch.columns().iter().zip(table.columns.iter());
                    typed.map(|(all, it)| (Value::from_array(all, row), it.ty.clone())).collect()
                };
                let Some(values) = &values else {
                    last = row_at(batch.num_rows() - 1);
                    continue;
                };
                for row in 0..batch.num_rows() {
                    self.is_reading = true;
                    let assigned = self.assign_row(assignees, values, row_at(row), source).await;
                    self.is_reading = false;
                    assigned.inspect_err(note)?;
                }
            }
        }
        self.session.sync()?;
        self.session.state.script.lock().note_tag(&count.to_string());
        assignees.iter().zip(last).try_for_each(|(to, value)| self.assign(to, value, source))
    }

    async fn assign_row(
        &mut self,
        assignees: &[Assignee],
        values: &[ast::Expr],
        row: Vec<Typed>,
        source: &Source,
    ) -> Result<()> {
        self.session.state.interrupt.check()?;
        self.session.state.script.lock().define((0..).map(RowByRow::variable).zip(row));
        for (assignee, value) in assignees.iter().zip(values) {
            let value = self.value(value, false, source).await?;
            self.assign(assignee, value, source)?;
        }
        Ok(())
    }
}
