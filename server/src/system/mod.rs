//! The schemas that are not stored (`pg_catalog`, `information_schema` and `sys`), and the
//! functions that read the catalog.
//!
//! A system view is a name, typed columns, and a loop that makes its rows from a [`Scope`]: the
//! catalog as the asking session sees it. The rows are made when a query names the view; from there
//! on it is a relation like any other. [`view`] shows how to declare one.
//!
//! A function is declared like a built-in one, and reaches the session through [`Scope::of`].
//!
//! | Module | Holds |
//! |---|---|
//! | `model` | our objects in PostgreSQL's terms: classes, constraints, types, routines, ACLs |
//! | `sql_text` | definitions written back as SQL, for `psql` and `pg_dump` |
//! | `pg_catalog`, `information_schema`, `functions` | what clients read, made from those two |
//! | `absent` | the catalogs of what Threescore lacks, which are always empty |
//! | `names` | `regclass` and its kin |
//! | `access` | roles, privileges, and who may see what |

mod absent;
mod access;
mod cell;
mod functions;
mod information_schema;
mod model;
mod names;
mod pg_catalog;
mod scope;
mod sql_text;
pub mod sys;
mod table_options;
mod view;

use std::sync::{Arc, LazyLock};

use threescore_binder::SystemRelation;
use threescore_functions::Registry;
use threescore_types::Result;

pub use cell::{Cell, NULL};
pub use scope::Scope;
pub(crate) use view::view;
pub use view::{SystemView, Views};

use crate::environment::Viewpoint;

/// One line for each module that declares views.
const VIEW_MODULES: &[fn(&mut Views)] = &[
    // pg_catalog and information_schema: OIDs below 14000.
    absent::register_views,
    pg_catalog::register_views,
    information_schema::register_views,
    // Objects, partitions and storage: from 14000.
    sys::register_views,
    // Procedures and types of T-SQL: from 14200.
    crate::routine::register_views,
    // Security: from 14400.
    crate::security::register_views,
    // Statistics and caches: from 14600.
    crate::advisor::register_views,
    crate::materialized::views::register_views,
    crate::requests::views::register_views,
    crate::statistics::views::register_views,
    // External data and loads: from 14800.
    crate::external::register_views,
    crate::requests::loads::register_views,
    // Workload management and monitoring: from 15000.
    crate::monitoring::memory::register_views,
    crate::requests::waits::register_views,
    crate::workload::register_views,
    // Restore points and backups: from 15200.
    crate::backup::register_views,
    crate::cluster::register_views,
];

/// One line for each module that declares functions.
const FUNCTION_MODULES: &[fn(&mut Registry)] = &[
    // PostgreSQL's.
    functions::register,
    // Objects, partitions and storage.
    sys::register_functions,
    // T-SQL.
    crate::routine::register_functions,
    // Security.
    crate::security::register_functions,
    // Statistics and caches.
    crate::requests::views::register_functions,
    crate::statistics::views::register_functions,
];

static VIEWS: LazyLock<Views> = LazyLock::new(|| {
    let mut views = Views::default();
    VIEW_MODULES.iter().for_each(|register| register(&mut views));
    views
});

pub fn register_functions(registry: &mut Registry) {
    FUNCTION_MODULES.iter().for_each(|register| register(registry));
}

pub fn relation(
    viewpoint: &Arc<Viewpoint>,
    schema: &str,
    name: &str,
) -> Result<Option<SystemRelation>> {
    let Some(view) = VIEWS.named(schema, name) else { return Ok(None) };
    let scope = Scope::new(viewpoint);
    scope.access.require_readable(schema, name)?;
    view.read(&scope).map(Some)
}
