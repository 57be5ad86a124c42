//! What one client may make the server hold.

/// The largest message before login.
pub const LOGIN_MESSAGE_BYTES_MAX: usize = 10_000;

/// A token lists its holder's groups, and so may be longer.
pub const TOKEN_BYTES_MAX: usize = 64 << 10;

/// The largest message after login: a statement, a set of parameters, or a piece of COPY data.
pub const MESSAGE_BYTES_MAX: usize = 256 << 20;

/// The longest row that COPY reads.
pub const COPY_ROW_BYTES_MAX: usize = 256 << 20;

/// Connections that may be logging in at once. One more displaces the oldest.
pub const PENDING_LOGINS_MAX: usize = 512;

/// The stack of a session's thread. Plans are recursive, and untouched pages cost nothing.
pub const STACK_BYTES: usize = 256 << 20;
