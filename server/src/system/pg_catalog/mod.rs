//! `pg_catalog`, with the columns and OIDs of PostgreSQL 15.
//!
//! Access control lists and expression trees are held as text. A count that Threescore does not
//! keep is NULL.

mod activity;
mod columns;
mod dependencies;
mod keys;
mod relations;
mod roles;
mod routines;
mod settings;
mod statistics;
mod types;

pub use columns::default_id;
pub use dependencies::descriptions;
pub use roles::DEFAULT_TABLESPACE;

use super::Views;

pub fn register_views(views: &mut Views) {
    activity::register(views);
    columns::register(views);
    dependencies::register(views);
    keys::register(views);
    relations::register(views);
    roles::register(views);
    routines::register(views);
    settings::register(views);
    statistics::register(views);
    types::register(views);
}
