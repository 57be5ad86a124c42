//! What T-SQL's scripts, procedures and functions need of the server, apart from the running of
//! statements, which is in the session's `script`.

mod errors;
mod interpreter;
mod state;
mod system;
mod views;

pub use errors::{Fault, raised_message};
pub use interpreter::kernel;
pub use state::{Frame, ScriptState, Typed};
pub use system::{Action, Arguments, SystemProcedure, system_procedure};
pub use views::{definition, register_functions, register_views};
