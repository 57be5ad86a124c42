//! `pg_catalog`, `information_schema`, and the functions that read the catalog.

use std::sync::Arc;

use threescore_binder::SystemRelation;
use threescore_functions::{Argument, ScalarFunction, SetFunction};
use threescore_types::{ObjectNames, Reg, Result, SqlError};

use crate::environment::Viewpoint;

pub fn relation(_: &Arc<Viewpoint>, _schema: &str, _name: &str) -> Result<Option<SystemRelation>> {
    Ok(None)
}

pub fn function(
    _: &Arc<Viewpoint>,
    _: &str,
    _: &[Argument],
) -> Result<Option<Arc<ScalarFunction>>> {
    Ok(None)
}

pub fn set_function(
    _: &Arc<Viewpoint>,
    _: &str,
    _: &[Argument],
) -> Result<Option<Arc<SetFunction>>> {
    Ok(None)
}

impl ObjectNames for Viewpoint {
    fn name(&self, _: Reg, _: u32) -> Option<String> {
        None
    }

    fn oid(&self, _: Reg, _: &str) -> Result<u32> {
        Err(SqlError::unsupported("looking up an object by name"))
    }
}
