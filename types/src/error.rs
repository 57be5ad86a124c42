//! The one error type: what a client is told, with PostgreSQL's fields.

use std::fmt;
use std::ops::Deref;

use arrow::error::ArrowError;
use serde::{Deserialize, Serialize};

use crate::SqlState;

pub type Result<T, E = SqlError> = std::result::Result<T, E>;

/// An error on its way to a client. Boxed, so that `Result` stays small in per-row code.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SqlError(Box<ErrorFields>);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ErrorFields {
    pub state: SqlState,
    pub message: String,
    pub detail: Option<String>,
    pub hint: Option<String>,
    /// What was being done, such as the line and column of a COPY.
    pub context: Option<String>,
    /// Place in the statement's text, in characters from 1.
    pub position: Option<u32>,
    pub schema: Option<String>,
    pub table: Option<String>,
    pub column: Option<String>,
    pub constraint: Option<String>,
}

/// Builds a [`SqlError`] from a [`SqlState`] variant and a format string.
#[macro_export]
macro_rules! sql_error {
    ($state:ident, $($format:tt)+) => {
        $crate::SqlError::new($crate::SqlState::$state, format!($($format)+))
    };
}

/// Returns early with [`sql_error!`].
#[macro_export]
macro_rules! bail {
    ($($error:tt)+) => {
        return Err($crate::sql_error!($($error)+))
    };
}

impl SqlError {
    #[cold]
    pub fn new(state: SqlState, message: impl Into<String>) -> Self {
        Self(Box::new(ErrorFields {
            state,
            message: message.into(),
            detail: None,
            hint: None,
            context: None,
            position: None,
            schema: None,
            table: None,
            column: None,
            constraint: None,
        }))
    }

    /// 0A000: "`what` is not supported".
    pub fn unsupported(what: impl fmt::Display) -> Self {
        sql_error!(FeatureNotSupported, "{what} is not supported")
    }

    pub fn undefined_column(name: &str, relation: &str) -> Self {
        sql_error!(UndefinedColumn, "column \"{name}\" of relation \"{relation}\" does not exist")
    }

    /// A broken invariant. It ends the statement, not the server.
    pub fn internal(what: impl fmt::Display) -> Self {
        sql_error!(InternalError, "internal error: {what}")
    }

    pub fn detail(mut self, detail: impl Into<String>) -> Self {
        self.0.detail = Some(detail.into());
        self
    }

    pub fn hint(mut self, hint: impl Into<String>) -> Self {
        self.0.hint = Some(hint.into());
        self
    }

    pub fn context(mut self, context: impl Into<String>) -> Self {
        self.0.context = Some(context.into());
        self
    }

    /// Puts where it happened before the message.
    pub fn prefixed(mut self, place: &str) -> Self {
        self.0.message = format!("{place}: {}", self.0.message);
        self
    }

    /// Replaces a name wherever the message, the detail or the hint has it.
    pub fn replacing(mut self, name: &str, by: &str) -> Self {
        let report = &mut *self.0;
        let texts = report.detail.iter_mut().chain(&mut report.hint).chain([&mut report.message]);
        texts.for_each(|text| *text = text.replace(name, by));
        self
    }

    /// Sets the position, unless a more exact one is already there.
    pub fn at(mut self, position: Option<u32>) -> Self {
        self.0.position = self.0.position.or(position);
        self
    }

    /// Drops a position that refers to other text than the client sent, such as a view's.
    pub fn without_position(mut self) -> Self {
        self.0.position = None;
        self
    }

    pub fn schema(mut self, name: Option<impl Into<String>>) -> Self {
        self.0.schema = name.map(Into::into);
        self
    }

    pub fn table(mut self, name: impl Into<String>) -> Self {
        self.0.table = Some(name.into());
        self
    }

    pub fn column(mut self, name: impl Into<String>) -> Self {
        self.0.column = Some(name.into());
        self
    }

    pub fn constraint(mut self, name: impl Into<String>) -> Self {
        self.0.constraint = Some(name.into());
        self
    }
}

impl Deref for SqlError {
    type Target = ErrorFields;

    fn deref(&self) -> &ErrorFields {
        &self.0
    }
}

impl fmt::Display for SqlError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for SqlError {}

impl From<ArrowError> for SqlError {
    fn from(error: ArrowError) -> Self {
        match error {
            ArrowError::ExternalError(inner) => match inner.downcast::<SqlError>() {
                Ok(ours) => *ours,
                Err(other) => Self::internal(other),
            },
            other => Self::internal(other),
        }
    }
}

impl From<std::io::Error> for SqlError {
    fn from(error: std::io::Error) -> Self {
        let state = match error.kind() {
            std::io::ErrorKind::StorageFull => SqlState::DiskFull,
            _ => SqlState::IoError,
        };
        Self::new(state, error.to_string())
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    Notice,
    Warning,
}

/// A message for the client that does not end the statement.
#[derive(Debug, Clone, PartialEq)]
pub struct Notice {
    pub severity: Severity,
    pub report: SqlError,
}
