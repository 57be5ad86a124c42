//! Evaluates expressions a batch at a time.
//!
//! Whatever might fail is evaluated only on the rows that reach it: in
//! `CASE WHEN b <> 0 THEN a / b END` the division never sees a zero.

mod compare;
mod conditional;
mod input;
mod program;

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, UInt32Array};
use hashbrown::HashMap;
use threescore_functions::Context;
use threescore_plan::{ColumnId, Columns, Expr};
use threescore_types::Result;

use crate::batch;
use input::Input;
use program::{Compiler, Program};

/// What is needed to compile expressions over rows whose columns are `layout`.
#[derive(Clone, Copy)]
pub struct Scope<'a> {
    pub layout: &'a [ColumnId],
    pub columns: &'a Columns,
    pub context: &'a Arc<Context>,
}

impl Scope<'_> {
    pub fn evaluator(self, expr: &Expr) -> Result<Evaluator> {
        Ok(Evaluator { program: Compiler::new(self).compile(expr)?, context: self.context.clone() })
    }
}

/// One expression.
pub struct Evaluator {
    program: Program,
    context: Arc<Context>,
}

impl Evaluator {
    pub fn new(
        expr: &Expr,
        layout: &[ColumnId],
        columns: &Columns,
        context: &Arc<Context>,
    ) -> Result<Self> {
        Scope { layout, columns, context }.evaluator(expr)
    }

    pub fn evaluate(&self, batch: &RecordBatch) -> Result<ArrayRef> {
        self.program.array(&Input::new(batch.columns(), batch.num_rows()), &self.context)
    }
}

/// Several expressions, of which a part that they share is computed once.
pub struct Projection {
    /// Computed in order, each becoming a further column of the input.
    shared: Vec<Program>,
    outputs: Vec<Program>,
    context: Arc<Context>,
}

impl Projection {
    pub fn new<'e>(exprs: impl IntoIterator<Item = &'e Expr>, scope: Scope) -> Result<Self> {
        let exprs: Vec<&Expr> = exprs.into_iter().collect();
        let (mut uses, mut calls) = (HashMap::new(), Vec::new());
        exprs.iter().for_each(|expr| count_calls(expr, 0, &mut uses, &mut calls));
        let mut compiler = Compiler::new(scope);
        let repeated = calls.into_iter().filter(|call| uses[call] > 1 && !call.is_volatile());
        let shared = repeated.map(|call| compiler.share(call)).collect::<Result<_>>()?;
        let outputs = exprs.iter().map(|expr| compiler.compile(expr)).collect::<Result<_>>()?;
        Ok(Self { shared, outputs, context: scope.context.clone() })
    }

    pub fn evaluate(&self, batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
        let (mut columns, rows) = (std::borrow::Cow::Borrowed(batch.columns()), batch.num_rows());
        for shared in &self.shared {
            let array = shared.array(&Input::new(&columns, rows), &self.context)?;
            columns.to_mut().push(array);
        }
        let input = Input::new(&columns, rows);
        self.outputs.iter().map(|output| output.array(&input, &self.context)).collect()
    }

    /// Evaluates only the rows at these positions.
    pub fn evaluate_at(&self, batch: &RecordBatch, rows: &UInt32Array) -> Result<Vec<ArrayRef>> {
        if !self.shared.is_empty() {
            return self.evaluate(&batch::take_rows(batch, rows)?);
        }
        let all = Input::new(batch.columns(), batch.num_rows());
        let input = all.choose(Some(rows));
        self.outputs.iter().map(|output| output.array(&input, &self.context)).collect()
    }
}

/// Looking a call up takes time in its size, so those deep in a long chain are not shared.
const SHARED_DEPTH_MAX: usize = 32;

/// Counts the calls that are made for every row, and lists them, innermost first.
fn count_calls<'e>(
    expr: &'e Expr,
    depth: usize,
    uses: &mut HashMap<&'e Expr, usize>,
    calls: &mut Vec<&'e Expr>,
) {
    let Expr::Call(_, arguments) = expr else { return };
    if depth == SHARED_DEPTH_MAX {
        return;
    }
    let count = uses.entry(expr).or_default();
    *count += 1;
    if *count == 1 {
        arguments.iter().for_each(|argument| count_calls(argument, depth + 1, uses, calls));
        calls.push(expr);
    }
}

/// Conditions that must all be true. Each sees only the rows that passed those before it.
pub struct Predicates {
    conditions: Vec<Program>,
    context: Arc<Context>,
}

impl Predicates {
    pub fn new<'e>(conditions: impl IntoIterator<Item = &'e Expr>, scope: Scope) -> Result<Self> {
        let mut compiler = Compiler::new(scope);
        let conditions =
            conditions.into_iter().map(|expr| compiler.compile(expr)).collect::<Result<_>>()?;
        Ok(Self { conditions, context: scope.context.clone() })
    }

    /// The positions of the rows that pass; `None` when all do.
    pub fn passing(&self, columns: &[ArrayRef], rows: usize) -> Result<Option<UInt32Array>> {
        let all = Input::new(columns, rows);
        let mut passing: Option<UInt32Array> = None;
        for condition in &self.conditions {
            let input = all.choose(passing.as_ref());
            let passed = batch::is_true(&condition.boolean(&input, &self.context)?);
            if passed.count_set_bits() < input.rows() {
                passing = Some(input::narrow(passing.as_ref(), &passed));
            }
        }
        Ok(passing)
    }
}
