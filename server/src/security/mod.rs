//! Who may connect, what they may see, and a record of both.
//!
//! Synapse's principals and PostgreSQL's roles are one model. A *login* is a server-wide role; a
//! database adds users and roles of its own; the [`Directory`] holds them all under one series of
//! OIDs. For each check, the session's [`Actor`] is worked out anew from it, so that a REVOKE or a
//! DROP USER reaches sessions that are already open.
//!
//! | What | Is checked by |
//! |---|---|
//! | A statement's kind, and the objects that it defines or changes | [`authorize`], from the table in `needs` |
//! | The tables, views and columns that it reads or writes | the binder, through [`StatementGuard`] |
//! | A statement about principals or permissions | its own code, in `statements` |
//! | What a system view shows | `system::access` |
//!
//! All of them ask [`Rights`]. Before any of that comes `login`, and after it `audit`. Row filters
//! and masks are applied by the binder, and encryption is storage's.

mod actor;
mod audit;
mod authorize;
mod directory;
mod fixed;
mod functions;
mod guard;
mod login;
mod needs;
mod procedures;
mod rights;
mod statements;
mod upkeep;
mod views;

pub use actor::{Actor, Call, SessionSecurity, check_setting};
pub use audit::{Audit, Watch};
pub use authorize::authorize;
pub use directory::Directory;
pub use functions::{object_named, register_functions};
pub use guard::{StatementGuard, StatementSecurity};
pub use login::{Admitted, Gate, TokenChecker, admit, note_attempt};
pub use procedures::PROCEDURES;
pub use rights::{Rights, Securable, owner_of};
pub use statements::{
    execute, grant_defaults, release_from_policies, require_filters_whole, require_unbound,
    require_uncopied,
};
pub use upkeep::{keep_up, reset_password};
pub use views::register_views;
