//! Every setting that there is.
//!
//! One that would change an answer takes only the values that Threescore honours. A few that tune
//! something Threescore lacks take any value, because drivers and `pg_dump` set them unasked.

use super::kind::Kind::{self, *};

pub struct Definition {
    pub name: &'static str,
    pub kind: Kind,
    pub default: &'static str,
    pub description: &'static str,
}

/// Clients choose their catalog queries by this.
const SERVER_VERSION: &str = concat!("15.0 (Threescore ", env!("CARGO_PKG_VERSION"), ")");

/// The settings that a client is told of at login and whenever they change.
pub const REPORTED: [&str; 13] = [
    "application_name",
    "client_encoding",
    "DateStyle",
    "default_transaction_read_only",
    "in_hot_standby",
    "integer_datetimes",
    "IntervalStyle",
    "is_superuser",
    "server_encoding",
    "server_version",
    "session_authorization",
    "standard_conforming_strings",
    "TimeZone",
];

const ISOLATION: Kind =
    Choice(&["serializable", "repeatable read", "read committed", "read uncommitted"]);
const MESSAGE_LEVEL: Kind = Choice(&[
    "debug5", "debug4", "debug3", "debug2", "debug1", "debug", "log", "info", "notice", "warning",
    "error",
]);
const COMMIT_LEVEL: Kind = Choice(&["local", "remote_write", "remote_apply", "on", "off"]);

macro_rules! definitions {
    ($($name:literal, $kind:expr, $default:expr, $description:literal;)*) => {
        /// In the order of their names, whatever the case.
        pub const DEFINITIONS: &[Definition] = &[
            $(Definition { name: $name, kind: $kind, default: $default, description: $description },)*
        ];
    };
}

definitions! {
    "application_name", Label, "", "The client's name for itself.";
    "array_nulls", OnlyDefault(&Boolean), "on", "An unquoted NULL in an array is a null.";
    "block_size", Fixed, "8192", "The bytes of a page, where sizes are given in pages.";
    "bytea_output", OnlyDefault(&Choice(&["escape", "hex"])), "hex", "How bytea prints.";
    "check_function_bodies", Boolean, "on", "No effect: there are no function bodies to check.";
    "client_encoding", CharacterSet, "UTF8", "The client's character set.";
    "client_min_messages", MESSAGE_LEVEL, "notice", "The least severe message sent to the client.";
    "DateStyle", DateStyle, "ISO, MDY", "How dates print, and how they are read.";
    "default_table_access_method", OnlyDefault(&Text), "heap", "The one way of storing tables.";
    "default_tablespace", OnlyDefault(&Text), "", "There are no tablespaces to choose from.";
    "default_transaction_deferrable", Boolean, "off", "Whether new transactions are deferrable.";
    "default_transaction_isolation", ISOLATION, "read committed", "The isolation of new transactions.";
    "default_transaction_read_only", Boolean, "off", "Whether new transactions are read-only.";
    "default_with_oids", OnlyDefault(&Boolean), "off", "Rows have no OIDs.";
    "enable_hashagg", Boolean, "on", "No effect: it steers PostgreSQL's planner.";
    "enable_hashjoin", Boolean, "on", "No effect: it steers PostgreSQL's planner.";
    "enable_indexscan", Boolean, "on", "No effect: it steers PostgreSQL's planner.";
    "enable_mergejoin", Boolean, "on", "No effect: it steers PostgreSQL's planner.";
    "enable_nestloop", Boolean, "on", "No effect: it steers PostgreSQL's planner.";
    "enable_seqscan", Boolean, "on", "No effect: it steers PostgreSQL's planner.";
    "enable_sort", Boolean, "on", "No effect: it steers PostgreSQL's planner.";
    "escape_string_warning", Boolean, "on", "No effect: a backslash in a plain string is literal.";
    "extra_float_digits", Integer(-15, 3), "1", "Above 0, floats print exactly; otherwise rounded.";
    "idle_in_transaction_session_timeout", Milliseconds, "0", "Ends a session idle in a transaction.";
    "idle_session_timeout", Milliseconds, "0", "Ends a session idle outside a transaction.";
    "in_hot_standby", Fixed, "off", "Whether the server is a standby.";
    "integer_datetimes", Fixed, "on", "Times are held as integers.";
    "IntervalStyle", Choice(&["postgres", "iso_8601"]), "postgres", "How intervals print.";
    "is_superuser", Fixed, "off", "Whether the user is a superuser.";
    "jit", Boolean, "off", "No effect: queries are never compiled.";
    "lc_collate", Fixed, "C", "The order of text.";
    "lc_ctype", Fixed, "C.UTF-8", "The classes and cases of characters.";
    "lc_messages", OnlyDefault(&Locale), "C", "The language of messages.";
    "lc_monetary", OnlyDefault(&Locale), "C", "The locale of amounts of money.";
    "lc_numeric", OnlyDefault(&Locale), "C", "The locale of formatted numbers.";
    "lc_time", OnlyDefault(&Locale), "C", "The locale of formatted dates.";
    "lock_timeout", Milliseconds, "0", "The longest wait for a lock; 0 is no limit.";
    "maintenance_work_mem", Memory, "64MB", "No effect: all statements share memory.limit.";
    "max_connections", Fixed, "", "The most sessions at once.";
    "max_function_args", Fixed, "100", "The most arguments that a function takes.";
    "max_identifier_length", Fixed, "63", "The bytes at which a name is cut.";
    "max_index_keys", Fixed, "32", "The most columns in an index.";
    "max_parallel_workers_per_gather", Integer(0, 1024), "2", "No effect: a query uses every core.";
    "password_encryption", OnlyDefault(&Choice(&["md5", "scram-sha-256"])), "scram-sha-256", "How passwords are kept.";
    "plan_cache_mode", Choice(&["auto", "force_generic_plan", "force_custom_plan"]), "auto", "No effect: each execution is planned.";
    "random_page_cost", Text, "4", "No effect: it steers PostgreSQL's planner.";
    "result_set_caching", Boolean, "on", "Off, this session neither reads nor fills the result cache.";
    "role", Role, "none", "The role that the session acts as.";
    "row_security", Boolean, "on", "Off, reading a table with a row filter is an error.";
    "search_path", SearchPath, "\"$user\", public", "The schemas in which names are looked up.";
    "server_encoding", Fixed, "UTF8", "The character set of the data.";
    "server_version", Fixed, SERVER_VERSION, "The version of PostgreSQL that the server follows.";
    "server_version_num", Fixed, "150000", "The same version, as a number.";
    "session_authorization", Role, "", "The user who logged in.";
    "ssl", Fixed, "on", "TLS is always on.";
    "standard_conforming_strings", OnlyDefault(&Boolean), "on", "A backslash in a plain string is literal.";
    "statement_timeout", Milliseconds, "0", "The longest that a statement may run; 0 is no limit.";
    "synchronize_seqscans", Boolean, "on", "No effect: scans are independent.";
    "synchronous_commit", COMMIT_LEVEL, "on", "No effect: every commit waits for the disk.";
    "temp_buffers", Memory, "8MB", "No effect: all statements share memory.limit.";
    "threescore.optimizer", Boolean, "on", "Off, queries run as written, for comparing answers.";
    "TimeZone", TimeZone, "UTC", "The zone in which timestamps are read and printed.";
    "transaction_deferrable", Boolean, "off", "Whether this transaction is deferrable.";
    "transaction_isolation", ISOLATION, "read committed", "The isolation of this transaction.";
    "transaction_read_only", Boolean, "off", "Whether this transaction is read-only.";
    "work_mem", Memory, "4MB", "No effect: all statements share memory.limit.";
    "xmloption", Choice(&["content", "document"]), "content", "No effect: there is no xml type.";
}

pub fn find(name: &str) -> Option<&'static Definition> {
    DEFINITIONS.iter().find(|definition| definition.name.eq_ignore_ascii_case(name))
}
