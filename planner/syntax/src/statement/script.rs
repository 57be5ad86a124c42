//! T-SQL's batches, and the procedures and functions made of them.

use std::sync::Arc;

use super::Parsed;
use crate::{Source, ast};

/// A message that has variables, control flow, EXEC or GO.
#[derive(Debug, Clone)]
pub struct Script {
    /// Each with the times that it runs.
    pub batches: Vec<(Batch, u64)>,
    pub source: Arc<Source>,
}

/// A variable lasts for its whole batch, wherever it is declared.
#[derive(Debug, Clone, Default)]
pub struct Batch {
    pub variables: Vec<Variable>,
    pub steps: Vec<Step>,
}

#[derive(Debug, Clone)]
pub struct Variable {
    /// Folded, and with its `@`.
    pub name: String,
    pub ty: ast::DataType,
}

/// The name of a variable that is assigned to, as in [`Variable`], and where it was written.
pub type Assignee = (String, crate::Span);

#[derive(Debug, Clone)]
pub enum Step {
    /// A step as written, with the place where it starts.
    At(crate::Span, Box<Step>),
    Statement(Box<Parsed>),
    /// SET, a DECLARE with a value, or a SELECT of nothing but assignments.
    Set(Assignee, Box<ast::Expr>),
    /// A variable for each column of the query, which takes its value in the last row.
    Select(Vec<Assignee>, Box<Parsed>),
    Block(Vec<Step>),
    /// IF and each ELSE IF, then the ELSE.
    If(Vec<(ast::Expr, Step)>, Option<Box<Step>>),
    While(Box<ast::Expr>, Box<Step>),
    Break,
    Continue,
    Return(Option<Box<ast::Expr>>),
    Try {
        body: Vec<Step>,
        handler: Vec<Step>,
    },
    Print(Box<ast::Expr>),
    /// The number, the message and the state; or nothing, for the error that was caught.
    Throw(Vec<ast::Expr>),
    /// The message, the severity, the state, and values for the message.
    RaiseError(Vec<ast::Expr>),
    Call(Box<ProcedureCall>),
    /// `EXEC (text)`.
    Dynamic(Box<ast::Expr>),
    /// EXECUTE AS USER with a variable for the name.
    ExecuteAs {
        user: Box<ast::Expr>,
        no_revert: bool,
    },
    Use(String),
}

#[derive(Debug, Clone)]
pub struct ProcedureCall {
    /// `EXEC @status = ...`.
    pub status: Option<Assignee>,
    pub procedure: Callee,
    pub arguments: Vec<CallArgument>,
}

#[derive(Debug, Clone)]
pub enum Callee {
    Named(ast::ObjectName),
    /// The name in PostgreSQL's EXECUTE, when no statement has been prepared under it.
    NotPrepared(ast::ObjectName),
    /// A variable that holds the name.
    Variable(Box<ast::Expr>),
}

#[derive(Debug, Clone)]
pub struct CallArgument {
    /// The parameter's name, if it was written.
    pub name: Option<String>,
    /// `None` is DEFAULT.
    pub value: Option<ast::Expr>,
    /// The variable that takes the parameter's last value.
    pub output: Option<Assignee>,
}

#[derive(Debug, Clone)]
pub struct RoutineDefinition {
    pub name: ast::ObjectName,
    pub may_create: bool,
    pub may_replace: bool,
    pub parameters: Vec<RoutineParameter>,
    pub body: RoutineBody,
    /// The whole statement.
    pub text: String,
}

#[derive(Debug, Clone)]
pub struct RoutineParameter {
    pub variable: Variable,
    pub default: Option<ast::Expr>,
    pub output: bool,
}

#[derive(Debug, Clone)]
pub enum RoutineBody {
    Procedure(Batch),
    Scalar { returns: ast::DataType, batch: Batch },
    Table(Box<ast::Query>),
}

impl RoutineDefinition {
    pub(super) fn command(&self) -> String {
        let verb = if self.may_create { "CREATE" } else { "ALTER" };
        let is_procedure = matches!(self.body, RoutineBody::Procedure(_));
        format!("{verb} {}", if is_procedure { "PROCEDURE" } else { "FUNCTION" })
    }
}

impl Step {
    /// The steps directly inside it.
    pub fn children(&self) -> Vec<&Step> {
        match self {
            Self::Block(steps) => steps.iter().collect(),
            Self::If(branches, otherwise) => {
                branches.iter().map(|(_, step)| step).chain(otherwise.as_deref()).collect()
            }
            Self::At(_, body) | Self::While(_, body) => vec![body],
            Self::Try { body, handler } => body.iter().chain(handler).collect(),
            _ => Vec::new(),
        }
    }
}

/// The name that a variable's placeholder stands for.
pub fn variable_name(placeholder: &str) -> String {
    placeholder.to_lowercase()
}
