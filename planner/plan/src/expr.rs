//! Typed scalar expressions.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use threescore_functions::ScalarFunction;
use threescore_types::{SqlType, Value};

use crate::{ColumnId, Columns, Plan};

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Expr {
    Column(ColumnId),
    Constant(Value, SqlType),
    /// A function, operator or cast. The arguments have exactly the types that it asks for.
    Call(Arc<ScalarFunction>, Vec<Expr>),
    Compare(CompareOp, Box<Expr>, Box<Expr>),
    /// An operand that can fail is evaluated only on the rows that those before it left undecided.
    And(Vec<Expr>),
    Or(Vec<Expr>),
    Not(Box<Expr>),
    IsNull(Box<Expr>),
    /// `IN` with constants, which have the operand's Arrow type and may include NULL.
    InList(Box<Expr>, Arc<[Value]>),
    /// Conditions with their results, then the ELSE. All results have one type.
    Case(Vec<(Expr, Expr)>, Box<Expr>),
    Coalesce(Vec<Expr>),
    /// Evaluates `value` once and lets `body` read it as `column`.
    Let {
        column: ColumnId,
        value: Box<Expr>,
        body: Box<Expr>,
    },
    /// Only before unnesting.
    #[serde(skip)]
    Subquery(Box<Subquery>),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum CompareOp {
    Eq,
    NotEq,
    Lt,
    LtEq,
    Gt,
    GtEq,
    NotDistinct,
    Distinct,
}

#[derive(Debug, Clone)]
pub struct Subquery {
    pub kind: SubqueryKind,
    pub plan: Plan,
    /// Stands for the result. Subqueries are equal when these are.
    pub result: ColumnId,
}

#[derive(Debug, Clone)]
pub enum SubqueryKind {
    /// This column of the only row; NULL without one, 21000 with several.
    Scalar(ColumnId),
    Exists,
    /// The three-valued OR of this test, which reads columns of both sides, over all rows.
    /// `ALL` is `NOT ANY (NOT test)`.
    Any(Expr),
}

impl PartialEq for Subquery {
    fn eq(&self, other: &Self) -> bool {
        self.result == other.result
    }
}

impl Eq for Subquery {}

impl std::hash::Hash for Subquery {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.result.hash(state);
    }
}

impl CompareOp {
    /// The operator that gives the same answer with the operands swapped.
    pub fn flipped(self) -> Self {
        match self {
            Self::Lt => Self::Gt,
            Self::LtEq => Self::GtEq,
            Self::Gt => Self::Lt,
            Self::GtEq => Self::LtEq,
            symmetric => symmetric,
        }
    }

    pub fn negated(self) -> Self {
        match self {
            Self::Eq => Self::NotEq,
            Self::NotEq => Self::Eq,
            Self::Lt => Self::GtEq,
            Self::LtEq => Self::Gt,
            Self::Gt => Self::LtEq,
            Self::GtEq => Self::Lt,
            Self::NotDistinct => Self::Distinct,
            Self::Distinct => Self::NotDistinct,
        }
    }

    pub fn symbol(self) -> &'static str {
        match self {
            Self::Eq => "=",
            Self::NotEq => "<>",
            Self::Lt => "<",
            Self::LtEq => "<=",
            Self::Gt => ">",
            Self::GtEq => ">=",
            Self::NotDistinct => "IS NOT DISTINCT FROM",
            Self::Distinct => "IS DISTINCT FROM",
        }
    }
}

impl Expr {
    pub fn boolean(value: bool) -> Self {
        Self::Constant(Value::Bool(value), SqlType::Bool)
    }

    pub fn null(ty: SqlType) -> Self {
        Self::Constant(Value::Null, ty)
    }

    pub fn compare(op: CompareOp, left: Expr, right: Expr) -> Self {
        Self::Compare(op, Box::new(left), Box::new(right))
    }

    pub fn negate(self) -> Self {
        Self::Not(Box::new(self))
    }

    pub fn is_null(self) -> Self {
        Self::IsNull(Box::new(self))
    }

    pub fn as_column(&self) -> Option<ColumnId> {
        match self {
            Self::Column(id) => Some(*id),
            _ => None,
        }
    }

    pub fn ty(&self, columns: &Columns) -> SqlType {
        match self {
            Self::Column(id) => columns.ty(*id).clone(),
            Self::Constant(_, ty) => ty.clone(),
            Self::Call(function, _) => function.returns.clone(),
            Self::Compare(..)
            | Self::And(_)
            | Self::Or(_)
            | Self::Not(_)
            | Self::IsNull(_)
            | Self::InList(..) => SqlType::Bool,
            Self::Case(_, otherwise) => otherwise.ty(columns),
            Self::Coalesce(operands) => operands[0].ty(columns),
            Self::Let { body, .. } => body.ty(columns),
            Self::Subquery(subquery) => columns.ty(subquery.result).clone(),
        }
    }
}
