//! The procedures that are built in. Each takes text, and may return rows.

use threescore_syntax::{Security, parse_name, principal_name};
use threescore_types::{Result, SqlError, SqlType, Value, parse_text, sql_error};

use crate::context::StatementContext;

/// One line for each module that has procedures.
const GROUPS: &[&[SystemProcedure]] = &[
    // T-SQL's own.
    PROCEDURES,
    crate::session::SPACE_PROCEDURES,
    crate::security::PROCEDURES,
];

pub struct SystemProcedure {
    pub name: &'static str,
    /// Without their `@`.
    pub parameters: &'static [&'static str],
    /// How many of the first parameters need a value.
    pub required: usize,
    /// Those of its rows, if it returns any.
    pub columns: &'static [(&'static str, SqlType)],
    pub run: Action,
}

pub enum Action {
    Rows(fn(&StatementContext, &Arguments) -> Result<Vec<Vec<Value>>>),
    /// Another way to write a statement.
    Security(fn(&Arguments) -> Result<Security>),
    /// The same, as text.
    Sql(fn(&Arguments) -> Result<String>),
}

/// A value for each parameter; `None` if it is NULL or was left out.
pub struct Arguments {
    pub procedure: &'static SystemProcedure,
    pub values: Vec<Option<String>>,
}

impl Arguments {
    pub fn optional(&self, index: usize) -> Option<&str> {
        self.values.get(index)?.as_deref()
    }

    pub fn text(&self, index: usize) -> Result<&str> {
        let SystemProcedure { name, parameters, .. } = self.procedure;
        self.optional(index).ok_or_else(|| {
            sql_error!(NullValueNotAllowed, "@{} of {name} cannot be NULL", parameters[index])
        })
    }
}

pub fn system_procedure(name: &str) -> Option<&'static SystemProcedure> {
    GROUPS.iter().copied().flatten().find(|procedure| procedure.name == name)
}

const PROCEDURES: &[SystemProcedure] = &[
    SystemProcedure {
        name: "sp_set_session_context",
        parameters: &["key", "value", "read_only"],
        required: 2,
        columns: &[],
        run: Action::Rows(set_session_context),
    },
    SystemProcedure {
        name: "sp_rename",
        parameters: &["objname", "newname", "objtype"],
        required: 2,
        columns: &[],
        run: Action::Sql(rename),
    },
];

fn rename(arguments: &Arguments) -> Result<String> {
    let quoted = |name: &String| format!("\"{}\"", name.replace('"', "\"\""));
    let parts: Vec<_> = parse_name(arguments.text(0)?)?.iter().map(quoted).collect();
    let to = quoted(&principal_name(arguments.text(1)?));
    let kind = arguments.optional(2).unwrap_or("object").to_ascii_uppercase();
    match (kind.as_str(), parts.as_slice()) {
        ("OBJECT", _) => Ok(format!("RENAME OBJECT {} TO {to}", parts.join("."))),
        ("COLUMN", [table @ .., column]) if !table.is_empty() => {
            Ok(format!("RENAME OBJECT {} COLUMN {column} TO {to}", table.join(".")))
        }
        ("COLUMN", _) => Err(sql_error!(InvalidName, "sp_rename names a column as table.column")),
        _ => Err(SqlError::unsupported(format!("sp_rename of type {kind}"))),
    }
}

fn set_session_context(
    context: &StatementContext,
    arguments: &Arguments,
) -> Result<Vec<Vec<Value>>> {
    let read_only = arguments.optional(2).unwrap_or("0");
    let read_only = parse_text(read_only, &SqlType::Bit, &context.functions().style)?;
    let mut script = context.session().script.lock();
    script.set_context(
        arguments.text(0)?,
        arguments.optional(1),
        read_only == Value::Bool(true),
    )?;
    Ok(Vec::new())
}
