//! `information_schema`, as the SQL standard lays it out and PostgreSQL 15 fills it in.
//!
//! Its domains are held as the types under them: `name`, `varchar` and `int4`.

mod columns;
mod constraints;
mod data_type;
mod privileges;
mod routines;
mod tables;

pub use data_type::{character_length, datetime_precision, numeric_shape, octet_length};

use super::model::Class;
use super::{Scope, Views};

pub fn register_views(views: &mut Views) {
    columns::register(views);
    constraints::register(views);
    privileges::register(views);
    routines::register(views);
    tables::register(views);
}

fn yes_or_no(truth: bool) -> &'static str {
    if truth { "YES" } else { "NO" }
}

/// The tables and views that the session could name.
fn tables_and_views<'a>(scope: &'a Scope) -> impl Iterator<Item = Class<'a>> {
    (scope.classes()).filter(|class| {
        matches!(class.letter(), 'r' | 'v') && !scope.is_others_temporary(class.schema)
    })
}
