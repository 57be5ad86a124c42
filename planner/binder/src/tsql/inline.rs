//! A scalar function that reads tables, as a subquery over one row.
//!
//! Each assignment adds a column, which keeps the old value unless the assignment is reached:
//!
//! ```text
//! IF @a > 0 RETURN (SELECT ...)      taken   := a > 0
//! RETURN 0                           result  := CASE WHEN taken THEN (SELECT ...) END
//!                                    running := NOT taken
//!                                    result' := CASE WHEN running THEN 0 ELSE result END
//! ```

use std::collections::HashMap;

use threescore_plan::{ColumnId, Expr, Plan, SubqueryKind};
use threescore_syntax::limits::check_chain;
use threescore_types::{Result, SqlError, SqlType};

use super::Instruction;
use crate::binder::Binder;
use crate::query::{extend, one_row};

struct Row {
    plan: Plan,
    length: usize,
    /// What each variable is by now.
    values: HashMap<ColumnId, Expr>,
    /// Whether no RETURN has been reached.
    running: Expr,
    result: Expr,
}

impl Binder<'_> {
    pub(super) fn inline(
        &mut self,
        instructions: Vec<Instruction>,
        variables: &[ColumnId],
        arguments: Vec<Expr>,
        returns: &SqlType,
    ) -> Result<Expr> {
        let clause = self.level().clause;
        if !clause.allows_subqueries() {
            return Err(SqlError::unsupported(format!(
                "a function that holds a query, in {}",
                clause.place()
            )));
        }
        let (running, result) = (Expr::boolean(true), Expr::null(returns.clone()));
        let mut row = Row { plan: one_row(), length: 0, values: HashMap::new(), running, result };
        let mut arguments = arguments.into_iter();
        for id in variables {
            let value = match arguments.next() {
                Some(argument) => self.keep(&mut row, argument)?,
                None => Expr::null(self.columns.ty(*id).clone()),
            };
            row.values.insert(*id, value);
        }
        self.lay_out(&mut row, instructions, &Expr::boolean(true))?;
        let mut columns = Vec::new();
        let result = self.column_for(row.result, "result", &mut columns);
        Ok(self.subquery(SubqueryKind::Scalar(result), extend(row.plan, columns)))
    }

    fn keep(&mut self, row: &mut Row, value: Expr) -> Result<Expr> {
        row.length += 1;
        check_chain(row.length)?;
        let mut columns = Vec::new();
        let id = self.column_for(value, "value", &mut columns);
        row.plan = extend(row.plan.take(), columns);
        Ok(Expr::Column(id))
    }

    /// Keeps `value` where `guard` holds and the function still runs, and `otherwise` elsewhere.
    fn keep_if(
        &mut self,
        row: &mut Row,
        guard: &Expr,
        mut value: Expr,
        otherwise: Expr,
    ) -> Result<Expr> {
        value.substitute(&|id| row.values.get(&id).cloned());
        let reached = Expr::And(vec![guard.clone(), row.running.clone()]);
        self.keep(row, Expr::Case(vec![(reached, value)], Box::new(otherwise)))
    }

    fn lay_out(
        &mut self,
        row: &mut Row,
        instructions: Vec<Instruction>,
        guard: &Expr,
    ) -> Result<()> {
        for instruction in instructions {
            match instruction {
                Instruction::Set(id, value) => {
                    let old = row.values[&id].clone();
                    let new = self.keep_if(row, guard, value, old)?;
                    row.values.insert(id, new);
                }
                Instruction::Return(value) => {
                    row.result = self.keep_if(row, guard, value, row.result.clone())?;
                    row.running =
                        self.keep_if(row, guard, Expr::boolean(false), row.running.clone())?;
                }
                Instruction::If(branches) => {
                    let mut untaken = guard.clone();
                    for (condition, body) in branches {
                        let holds = Expr::Coalesce(vec![condition, Expr::boolean(false)]);
                        let taken = self.keep_if(row, &untaken, holds, Expr::boolean(false))?;
                        self.lay_out(row, body, &taken)?;
                        untaken = self.keep(row, Expr::And(vec![untaken, taken.negate()]))?;
                    }
                }
                Instruction::While(..) | Instruction::Break | Instruction::Continue => {
                    return Err(SqlError::unsupported(
                        "a function that holds both a query and a loop",
                    ));
                }
            }
        }
        Ok(())
    }
}
