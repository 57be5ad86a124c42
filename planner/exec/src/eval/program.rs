//! An expression with its columns turned into positions and its constants into arrays.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, new_empty_array};
use arrow::datatypes::DataType;
use hashbrown::HashMap;
use threescore_functions::{Context, ScalarFunction, Vector, Volatility};
use threescore_plan::{ColumnId, CompareOp, Expr};
use threescore_types::{Result, SqlError};

use super::Scope;
use super::compare::{ValueSet, compare};
use super::conditional;
use super::input::Input;

pub enum Program {
    Column(usize),
    Constant(Vector),
    Call {
        function: Arc<ScalarFunction>,
        arguments: Vec<Program>,
        returns: DataType,
    },
    Compare(CompareOp, Box<Program>, Box<Program>),
    /// AND when `decider` is false, OR when it is true. Each operand says whether it can fail.
    Logic {
        decider: bool,
        operands: Vec<(Program, bool)>,
    },
    Not(Box<Program>),
    IsNull(Box<Program>),
    InList(Box<Program>, Box<ValueSet>),
    Case(Vec<(Program, Program)>, Box<Program>),
    Coalesce(Vec<Program>),
    Let {
        slot: usize,
        value: Box<Program>,
        body: Box<Program>,
    },
}

pub struct Compiler<'a> {
    scope: Scope<'a>,
    /// The `Let` columns in scope, innermost last. Their slots count down from the top.
    lets: Vec<ColumnId>,
    shared: HashMap<&'a Expr, usize>,
}

impl<'a> Compiler<'a> {
    pub fn new(scope: Scope<'a>) -> Self {
        Self { scope, lets: Vec::new(), shared: HashMap::new() }
    }

    /// Compiles a call whose result will follow the input's columns, where later uses will find it.
    pub fn share(&mut self, call: &'a Expr) -> Result<Program> {
        let program = self.compile(call)?;
        self.shared.insert(call, self.scope.layout.len() + self.shared.len());
        Ok(program)
    }

    pub fn compile(&mut self, expr: &Expr) -> Result<Program> {
        Ok(match expr {
            Expr::Column(id) => Program::Column(self.slot(*id)?),
            Expr::Constant(value, ty) => Program::Constant(Vector::scalar(value.to_array(ty)?)),
            Expr::Call(function, arguments) => {
                let returns = function.returns.arrow();
                if let Some(&slot) = self.shared.get(expr) {
                    Program::Column(slot)
                } else if function.preserves_values() && function.arguments[0].arrow() == returns {
                    self.compile(&arguments[0])?
                } else {
                    Program::Call {
                        function: function.clone(),
                        arguments: self.all(arguments)?,
                        returns,
                    }
                }
            }
            Expr::Compare(op, left, right) => {
                Program::Compare(*op, self.boxed(left)?, self.boxed(right)?)
            }
            Expr::And(operands) | Expr::Or(operands) => Program::Logic {
                decider: matches!(expr, Expr::Or(_)),
                operands: (operands.iter())
                    .map(|operand| {
                        Ok((self.compile(operand)?, operand.can_fail() || operand.is_volatile()))
                    })
                    .collect::<Result<_>>()?,
            },
            Expr::Not(operand) => Program::Not(self.boxed(operand)?),
            Expr::IsNull(operand) => Program::IsNull(self.boxed(operand)?),
            Expr::InList(operand, values) => {
                let set = ValueSet::new(values, &operand.ty(self.scope.columns))?;
                Program::InList(self.boxed(operand)?, Box::new(set))
            }
            Expr::Case(branches, otherwise) => Program::Case(
                (branches.iter())
                    .map(|(when, then)| Ok((self.compile(when)?, self.compile(then)?)))
                    .collect::<Result<_>>()?,
                self.boxed(otherwise)?,
            ),
            Expr::Coalesce(operands) => Program::Coalesce(self.all(operands)?),
            Expr::Let { column, value, body } => {
                let value = self.boxed(value)?;
                self.lets.push(*column);
                let (slot, body) = (self.slot(*column)?, self.boxed(body)?);
                self.lets.pop();
                Program::Let { slot, value, body }
            }
            Expr::Subquery(_) => return Err(SqlError::unsupported("a subquery in this place")),
        })
    }

    fn boxed(&mut self, expr: &Expr) -> Result<Box<Program>> {
        self.compile(expr).map(Box::new)
    }

    fn all(&mut self, exprs: &[Expr]) -> Result<Vec<Program>> {
        exprs.iter().map(|expr| self.compile(expr)).collect()
    }

    fn slot(&self, id: ColumnId) -> Result<usize> {
        let bound =
            self.lets.iter().rposition(|&column| column == id).map(|depth| usize::MAX - depth);
        bound.or_else(|| self.scope.layout.iter().position(|&column| column == id)).ok_or_else(
            || {
                SqlError::internal(format!(
                    "column {} (#{}) is not in the input",
                    self.scope.columns.name(id),
                    id.0
                ))
            },
        )
    }
}

impl Program {
    pub fn array(&self, input: &Input, context: &Context) -> Result<ArrayRef> {
        Ok(self.evaluate(input, context)?.into_array(input.rows()))
    }

    pub fn boolean(&self, input: &Input, context: &Context) -> Result<BooleanArray> {
        Ok(self.array(input, context)?.as_boolean().clone())
    }

    pub fn evaluate(&self, input: &Input, context: &Context) -> Result<Vector> {
        let map = |operand: &Program, test: &dyn Fn(&ArrayRef) -> Result<BooleanArray>| {
            let Vector { array, scalar } = operand.evaluate(input, context)?;
            Ok(Vector { array: Arc::new(test(&array)?), scalar })
        };
        match self {
            Self::Column(slot) => input.column(*slot),
            Self::Constant(value) => Ok(value.clone()),
            // With constant arguments a call could fail although no row asked for it.
            Self::Call { returns, .. } if input.rows() == 0 => {
                Ok(Vector::array(new_empty_array(returns)))
            }
            Self::Call { function, arguments, .. } => {
                let arguments: Vec<Vector> = arguments
                    .iter()
                    .map(|argument| argument.evaluate(input, context))
                    .collect::<Result<_>>()?;
                call(function, &arguments, input.rows(), context)
            }
            Self::Compare(op, left, right) => {
                compare(*op, left.evaluate(input, context)?, right.evaluate(input, context)?)
            }
            Self::Logic { decider, operands } => {
                conditional::logic(*decider, operands, input, context)
            }
            Self::Not(operand) => {
                map(operand, &|array| Ok(arrow::compute::not(array.as_boolean())?))
            }
            Self::IsNull(operand) => map(operand, &|array| Ok(arrow::compute::is_null(array)?)),
            Self::InList(operand, set) => map(operand, &|array| set.contains(array)),
            Self::Case(branches, otherwise) => {
                conditional::case(branches, otherwise, input, context)
            }
            Self::Coalesce(operands) => conditional::coalesce(operands, input, context),
            Self::Let { slot, value, body } => {
                let value = value.evaluate(input, context)?;
                body.evaluate(&Input::Extended { parent: input, slot: *slot, value }, context)
            }
        }
    }
}

fn call(
    function: &ScalarFunction,
    arguments: &[Vector],
    rows: usize,
    context: &Context,
) -> Result<Vector> {
    use tokio::runtime::{Handle, RuntimeFlavor};
    let on_shared_thread = || {
        Handle::try_current()
            .is_ok_and(|runtime| runtime.runtime_flavor() == RuntimeFlavor::MultiThread)
    };
    if function.volatility == Volatility::Volatile && on_shared_thread() {
        // It may sleep or wait for the disk, which must not hold up other queries.
        return tokio::task::block_in_place(|| function.call(arguments, rows, context));
    }
    function.call(arguments, rows, context)
}
