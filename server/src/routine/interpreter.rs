//! Runs a scalar function's program on a whole batch at once.
//!
//! Each row of the batch is one call, with a column for each variable and its number last. IF
//! splits the rows among its branches and joins them again after; WHILE goes round until no row's
//! condition holds; RETURN sets rows aside with their results.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, RecordBatch, UInt32Array, new_null_array,
};
use arrow::compute::{concat, concat_batches, filter_record_batch, not, sort_to_indices, take};
use threescore_binder::{FunctionBody, Instruction, Program};
use threescore_exec::Evaluator;
use threescore_functions::{Call, Context, Kernel};
use threescore_plan::Expr;
use threescore_types::{Result, SqlError, bail, batch_of, sql_error};

/// Calls of functions, one inside another.
const CALLS_MAX: usize = 32;

thread_local! {
    /// The programs that this thread is inside.
    static RUNNING: RefCell<Vec<Arc<Program>>> = const { RefCell::new(Vec::new()) };
}

/// Takes its program off [`RUNNING`] when dropped.
struct Entered(Arc<Program>);

impl Entered {
    fn new(body: &FunctionBody) -> Result<Self> {
        RUNNING.with_borrow_mut(|running| {
            if running.len() >= CALLS_MAX {
                return Err(sql_error!(StatementTooComplex, "functions are nested too deeply")
                    .detail(format!("Functions nest at most {CALLS_MAX} deep.")));
            }
            let program = match body {
                FunctionBody::Program(program) => Some(program),
                FunctionBody::Running(id) => running.iter().rfind(|it| it.function == *id),
            };
            let program =
                program.cloned().ok_or_else(|| SqlError::internal("a function is not running"))?;
            running.push(Arc::clone(&program));
            Ok(Self(program))
        })
    }
}

impl Drop for Entered {
    fn drop(&mut self) {
        RUNNING.with_borrow_mut(Vec::pop);
    }
}

pub fn kernel(body: FunctionBody) -> Kernel {
    Arc::new(move |call| {
        call.context.check_cancelled()?;
        run(&Entered::new(&body)?.0, call)
    })
}

fn run(program: &Program, call: &Call) -> Result<ArrayRef> {
    let mut arguments =
        call.arguments.iter().map(|argument| argument.clone().into_array(call.rows));
    let variables = program.variables.iter().map(|id| {
        arguments
            .next()
            .unwrap_or_else(|| new_null_array(&program.columns.ty(*id).arrow(), call.rows))
    });
    let numbers: ArrayRef = Arc::new(UInt32Array::from_iter_values(0..call.rows as u32));
    let rows = batch_of(variables.chain([numbers]).collect(), call.rows)?;
    let context = Arc::new(call.context.clone());
    let mut machine =
        Machine { program, context, evaluators: HashMap::new(), returned: Vec::new() };
    if machine.block(&program.instructions, rows, &mut Exits::default())?.num_rows() > 0 {
        bail!(FunctionExecutedNoReturnStatement, "control reached end of function without RETURN");
    }
    let (numbers, results): (Vec<&dyn Array>, Vec<&dyn Array>) =
        machine.returned.iter().map(|(numbers, results)| (&**numbers, &**results)).unzip();
    let order = sort_to_indices(&concat(&numbers)?, None, None)?;
    Ok(take(&concat(&results)?, &order, None)?)
}

struct Machine<'a> {
    program: &'a Program,
    context: Arc<Context>,
    /// By the address of the expression, made when first reached.
    evaluators: HashMap<*const Expr, Evaluator>,
    /// The numbers of rows, and their results.
    returned: Vec<(ArrayRef, ArrayRef)>,
}

/// The rows that have left the body of a loop early.
#[derive(Default)]
struct Exits {
    broken: Vec<RecordBatch>,
    continued: Vec<RecordBatch>,
}

fn joined(first: RecordBatch, others: &[RecordBatch]) -> Result<RecordBatch> {
    Ok(concat_batches(first.schema_ref(), others.iter().chain([&first]))?)
}

impl Machine<'_> {
    fn evaluate(&mut self, expr: &Expr, rows: &RecordBatch) -> Result<ArrayRef> {
        let (Program { variables, columns, .. }, key) = (self.program, std::ptr::from_ref(expr));
        if !self.evaluators.contains_key(&key) {
            self.evaluators.insert(key, Evaluator::new(expr, variables, columns, &self.context)?);
        }
        let values = rows.columns()[..variables.len()].to_vec();
        self.evaluators[&key].evaluate(&batch_of(values, rows.num_rows())?)
    }

    /// The rows for which the condition is true, and the rest.
    fn split(&mut self, condition: &Expr, rows: RecordBatch) -> Result<(RecordBatch, RecordBatch)> {
        if rows.num_rows() == 0 {
            return Ok((rows.clone(), rows));
        }
        let holds = self.evaluate(condition, &rows)?;
        let holds: BooleanArray =
            holds.as_boolean().iter().map(|it| Some(it == Some(true))).collect();
        Ok((filter_record_batch(&rows, &holds)?, filter_record_batch(&rows, &not(&holds)?)?))
    }

    /// Gives the rows that reach the end.
    fn block(
        &mut self,
        block: &[Instruction],
        mut rows: RecordBatch,
        exits: &mut Exits,
    ) -> Result<RecordBatch> {
        for instruction in block {
            if rows.num_rows() > 0 {
                rows = self.instruction(instruction, rows, exits)?;
            }
        }
        Ok(rows)
    }

    fn instruction(
        &mut self,
        instruction: &Instruction,
        mut rows: RecordBatch,
        exits: &mut Exits,
    ) -> Result<RecordBatch> {
        let none = rows.slice(0, 0);
        match instruction {
            Instruction::Set(id, value) => {
                let (value, mut columns) = (self.evaluate(value, &rows)?, rows.columns().to_vec());
                if let Some(place) = self.program.variables.iter().position(|it| it == id) {
                    columns[place] = value;
                }
                return batch_of(columns, rows.num_rows());
            }
            Instruction::If(branches) => {
                let mut done = Vec::new();
                for (condition, body) in branches {
                    let taken;
                    (taken, rows) = self.split(condition, rows)?;
                    done.push(self.block(body, taken, exits)?);
                }
                return joined(rows, &done);
            }
            Instruction::While(condition, body) => return self.repeat(condition, body, rows),
            Instruction::Break => exits.broken.push(rows),
            Instruction::Continue => exits.continued.push(rows),
            Instruction::Return(value) => {
                let results = self.evaluate(value, &rows)?;
                self.returned.push((rows.column(rows.num_columns() - 1).clone(), results));
            }
        }
        Ok(none)
    }

    fn repeat(
        &mut self,
        condition: &Expr,
        body: &[Instruction],
        mut rows: RecordBatch,
    ) -> Result<RecordBatch> {
        let mut exits = Exits::default();
        while rows.num_rows() > 0 {
            self.context.check_cancelled()?;
            let (going, ended) = self.split(condition, rows)?;
            exits.broken.extend(Some(ended).filter(|ended| ended.num_rows() > 0));
            let reached = self.block(body, going, &mut exits)?;
            rows = joined(reached, &std::mem::take(&mut exits.continued))?;
        }
        joined(rows, &exits.broken)
    }
}
