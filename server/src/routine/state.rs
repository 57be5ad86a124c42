//! What a session remembers for T-SQL: variables, the error being handled, and its context.

use std::collections::HashMap;
use std::sync::Arc;

use threescore_storage::{Oid, Routine};
use threescore_types::{Result, SqlType, Value, bail, sql_error};
use threescore_wire::TransactionStatus;

use super::Fault;
use crate::session::SessionState;

/// Procedures and dynamic batches, one inside another.
const CALLS_MAX: usize = 32;
/// The keys and values of a session's context.
const CONTEXT_BYTES_MAX: usize = 1 << 20;

pub type Typed = (Value, SqlType);

/// One running batch or procedure.
#[derive(Default)]
pub struct Frame {
    pub variables: HashMap<String, Typed>,
    pub procedure: Option<Arc<Routine>>,
}

#[derive(Default)]
pub struct ScriptState {
    frames: Vec<Frame>,
    /// One for each CATCH that is running.
    caught: Vec<Fault>,
    /// The last error that was raised on purpose or left a procedure.
    pub last_fault: Option<Fault>,
    /// By folded key: the value, and whether it is read-only.
    context: HashMap<String, (Option<String>, bool)>,
    context_bytes: usize,
    row_count: i64,
    /// As the running statement found it.
    pub status: Option<TransactionStatus>,
}

/// Undoes a push when it is dropped, as it also is when a statement is cancelled.
pub struct Scoped {
    session: Arc<SessionState>,
    undo: fn(&mut ScriptState),
}

impl Drop for Scoped {
    fn drop(&mut self) {
        (self.undo)(&mut self.session.script.lock());
    }
}

impl ScriptState {
    pub fn frame(&self) -> Option<&Frame> {
        self.frames.last()
    }

    pub fn variable_mut(&mut self, name: &str) -> Option<&mut Typed> {
        self.frames.last_mut()?.variables.get_mut(name)
    }

    /// Adds variables to the running batch, or replaces them.
    pub fn define(&mut self, variables: impl Iterator<Item = (String, Typed)>) {
        if let Some(frame) = self.frames.last_mut() {
            frame.variables.extend(variables);
        }
    }

    pub fn caught(&self) -> Option<&Fault> {
        self.caught.last()
    }

    /// Takes the count that a command tag ends with.
    pub fn note_tag(&mut self, tag: &str) {
        self.row_count = tag.rsplit(' ').next().and_then(|count| count.parse().ok()).unwrap_or(0);
    }

    pub fn set_context(&mut self, key: &str, value: Option<&str>, read_only: bool) -> Result<()> {
        let folded = key.to_lowercase();
        let size = |value: Option<&str>| folded.len() + value.map_or(0, str::len);
        let freed = match self.context.get(&folded) {
            Some((_, true)) => {
                bail!(CantChangeRuntimeParam, "session context \"{key}\" is read-only")
            }
            Some((old, false)) => size(old.as_deref()),
            None => 0,
        };
        let bytes = self.context_bytes - freed + size(value);
        if bytes > CONTEXT_BYTES_MAX {
            bail!(
                ProgramLimitExceeded,
                "a session's context holds at most {CONTEXT_BYTES_MAX} bytes"
            );
        }
        self.context_bytes = bytes;
        self.context.insert(folded, (value.map(str::to_owned), read_only));
        Ok(())
    }

    /// What is read-only stays: it may be what row-level security relies on.
    pub fn discard_context(&mut self) {
        self.context.retain(|_, (_, read_only)| *read_only);
        let size = |(key, (value, _)): (&String, &(Option<String>, bool))| {
            key.len() + value.as_ref().map_or(0, String::len)
        };
        self.context_bytes = self.context.iter().map(size).sum();
    }
}

impl SessionState {
    pub fn enter(self: &Arc<Self>, frame: Frame) -> Result<Scoped> {
        let mut script = self.script.lock();
        if script.frames.len() > CALLS_MAX {
            return Err(sql_error!(StatementTooComplex, "procedures are nested too deeply")
                .detail(format!("Procedures and dynamic batches nest at most {CALLS_MAX} deep.")));
        }
        script.frames.push(frame);
        Ok(Scoped { session: Arc::clone(self), undo: |script| drop(script.frames.pop()) })
    }

    pub fn catch(self: &Arc<Self>, fault: Fault) -> Scoped {
        self.script.lock().caught.push(fault);
        Scoped { session: Arc::clone(self), undo: |script| drop(script.caught.pop()) }
    }

    /// The procedure whose own statement is running.
    pub fn procedure(&self) -> Option<Arc<Routine>> {
        self.script.lock().frame()?.procedure.clone()
    }

    pub fn procedure_schema(&self) -> Option<Oid> {
        self.procedure().map(|procedure| procedure.schema)
    }

    /// What `sp_set_session_context` was given.
    pub fn context_value(&self, key: &str) -> Option<String> {
        self.script.lock().context.get(&key.to_lowercase())?.0.clone()
    }

    /// A variable of the running batch, or one of the `@@` that every session has.
    pub fn variable(&self, name: &str) -> Option<Typed> {
        let script = self.script.lock();
        let integer = |value: i64| Some((Value::Int(value), SqlType::Int4));
        match name {
            "@@trancount" => {
                integer(script.status.is_some_and(|it| it != TransactionStatus::Idle).into())
            }
            "@@rowcount" => integer(script.row_count.min(i32::MAX.into())),
            "@@error" => integer(script.caught().map_or(0, |fault| fault.number)),
            "@@nestlevel" => integer(script.frames.len().saturating_sub(1) as i64),
            "@@spid" => integer(self.process_id.into()),
            "@@procid" => integer(script.frame()?.procedure.as_ref()?.id.into()),
            "@@datefirst" => integer(7),
            "@@version" => {
                let version = concat!("Threescore ", env!("CARGO_PKG_VERSION"));
                Some((Value::Text(version.to_owned()), SqlType::Text))
            }
            _ => script.frame()?.variables.get(name).cloned(),
        }
    }
}
