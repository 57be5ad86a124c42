//! What a view stores for each aggregate, and how those parts add up to it again.

use threescore_functions::Stage;
use threescore_plan::{AggregateCall, ColumnId, Columns, CompareOp, Expr, Node, Plan};
use threescore_types::{Decimal, Result, SqlType, Value};

use crate::plans::{self, aggregate, cast_to, operator};

/// An aggregate over the base tables, whose results for several sets of rows can be merged.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Part {
    pub call: AggregateCall,
    pub deletion: Deletion,
}

/// What it takes to remove rows from a part.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Deletion {
    /// A negative tracking row.
    Subtract,
    /// Nothing, unless the rows held the extreme; then their group is computed again.
    CheckExtreme,
    /// Their group is computed again. A sum of floats is one: 1e20 + 1 - 1e20 is not 1.
    Recompute,
}

impl Part {
    /// `count(*)`, which is every view's first part.
    pub fn row_count(columns: &Columns) -> Result<Self> {
        Ok(Self { call: aggregate("count", Vec::new(), columns)?, deletion: Deletion::Subtract })
    }

    /// The parts from which an aggregate follows; none if there are no such parts.
    pub fn all_of(call: &AggregateCall, columns: &Columns) -> Result<Vec<Self>> {
        let part = |name: &str, arguments: Vec<Expr>, deletion| -> Result<Self> {
            let filter = call.filter.clone();
            Ok(Self {
                call: AggregateCall { filter, ..aggregate(name, arguments, columns)? },
                deletion,
            })
        };
        let (name, arguments) = (call.function.name.as_str(), || call.arguments.clone());
        let itself = |deletion| vec![Self { call: call.clone(), deletion }];
        Ok(match name {
            _ if call.distinct || !call.order.is_empty() => Vec::new(),
            "count" => vec![part("count", arguments(), Deletion::Subtract)?],
            "sum" | "avg" => {
                let (mut summed, mut deletion) = (call.arguments[0].clone(), Deletion::Subtract);
                if call.function.returns.is_float() {
                    summed = cast_to(summed, &call.function.returns, columns)?;
                    deletion = Deletion::Recompute;
                }
                let count = part("count", arguments(), Deletion::Subtract)?;
                vec![part("sum", vec![summed], deletion)?, count]
            }
            "min" | "max" | "bool_and" | "bool_or" | "every" => itself(Deletion::CheckExtreme),
            "any_value" => itself(Deletion::Recompute),
            _ => Vec::from_iter(call.function.in_stage(Stage::Start).map(|function| Self {
                call: AggregateCall { function, ..call.clone() },
                deletion: Deletion::Recompute,
            })),
        })
    }

    pub fn ty(&self) -> &SqlType {
        &self.call.function.returns
    }

    /// What a tracking row holds to take away rows whose part is in this column.
    pub fn withdrawn(&self, column: ColumnId, columns: &Columns) -> Result<Expr> {
        match self.deletion {
            Deletion::Subtract => {
                cast_to(operator("-", vec![Expr::Column(column)], columns)?, self.ty(), columns)
            }
            _ => Ok(Expr::null(self.ty().clone())),
        }
    }
}

/// Builds an aggregate over stored parts.
pub(super) struct Merger<'a> {
    pub columns: &'a mut Columns,
    calls: Vec<(ColumnId, AggregateCall)>,
}

impl<'a> Merger<'a> {
    pub fn new(columns: &'a mut Columns) -> Self {
        Self { columns, calls: Vec::new() }
    }

    pub fn add(&mut self, call: AggregateCall) -> Expr {
        if let Some((id, _)) = self.calls.iter().find(|(_, known)| *known == call) {
            return Expr::Column(*id);
        }
        let id = self.columns.add(&call.function.name, call.function.returns.clone());
        self.calls.push((id, call));
        Expr::Column(id)
    }

    fn staged(&mut self, part: &Part, column: ColumnId, stage: Stage) -> Option<Expr> {
        let (function, arguments) =
            (part.call.function.in_stage(stage)?, vec![Expr::Column(column)]);
        let order = Vec::new();
        Some(self.add(AggregateCall { function, arguments, distinct: false, filter: None, order }))
    }

    /// The part of all the rows that the parts in this column stand for.
    pub fn merged(&mut self, part: &Part, column: ColumnId) -> Result<Expr> {
        if let Some(state) = self.staged(part, column, Stage::Merge) {
            return Ok(state);
        }
        let (function, stored) = (&part.call.function, Expr::Column(column));
        let call = match function.name.as_str() {
            "count" | "sum" => aggregate("sum", vec![stored], self.columns)?,
            _ => {
                let arguments = vec![cast_to(stored, &function.arguments[0], self.columns)?];
                AggregateCall { arguments, filter: None, ..part.call.clone() }
            }
        };
        let merged = self.add(call);
        cast_to(merged, part.ty(), self.columns)
    }

    /// An aggregate's result, from the parts that [`Part::all_of`] lists for it and their columns.
    pub fn result(&mut self, call: &AggregateCall, parts: &[(&Part, ColumnId)]) -> Result<Expr> {
        let ((first, column), returns) = (parts[0], &call.function.returns);
        if let Some(result) = self.staged(first, column, Stage::Finish) {
            return Ok(result);
        }
        let mut value = self.merged(first, column)?;
        let Some((counted, counts)) = parts.get(1) else {
            let is_count = call.function.name == "count";
            return Ok(if is_count { Expr::Coalesce(vec![value, zero()]) } else { value });
        };
        let count = self.merged(counted, *counts)?;
        if call.function.name == "avg" {
            if first.ty().is_integer() {
                value = cast_to(value, &SqlType::numeric(Decimal::PRECISION_MAX, 0), self.columns)?;
            }
            value = operator("/", vec![value, count.clone()], self.columns)?;
        }
        let present = (is_positive(count), cast_to(value, returns, self.columns)?);
        Ok(Expr::Case(vec![present], Box::new(Expr::null(returns.clone()))))
    }

    /// The aggregate, keeping only the groups in which the count in `row_count` is positive.
    pub fn over(self, input: Plan, groups: Vec<(ColumnId, Expr)>, row_count: Option<Expr>) -> Plan {
        let plan = Node::Aggregate { input, groups, aggregates: self.calls }.into();
        plans::filter(plan, Vec::from_iter(row_count.map(is_positive)))
    }
}

fn zero() -> Expr {
    Expr::Constant(Value::Int(0), SqlType::Int8)
}

fn is_positive(count: Expr) -> Expr {
    Expr::compare(CompareOp::Gt, count, zero())
}
