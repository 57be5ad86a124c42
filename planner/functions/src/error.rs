//! Carrying our errors through DataFusion's operators without losing their SQLSTATE.

use std::error::Error;

use datafusion_common::DataFusionError;
use threescore_resources::heap;
use threescore_types::{SqlError, sql_error};

pub fn to_datafusion(error: SqlError) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}

/// Finds the cause however deeply operators have wrapped or shared it.
pub fn from_datafusion(error: DataFusionError) -> SqlError {
    let outermost: &(dyn Error + 'static) = &error;
    for cause in std::iter::successors(Some(outermost), |cause| (*cause).source()) {
        if let Some(ours) = cause.downcast_ref::<SqlError>() {
            return ours.clone();
        }
        if let Some(io) = cause.downcast_ref::<std::io::Error>() {
            let ours = io.get_ref().and_then(|inner| inner.downcast_ref::<SqlError>()).cloned();
            return ours.unwrap_or_else(|| std::io::Error::new(io.kind(), io.to_string()).into());
        }
    }
    match error.find_root() {
        DataFusionError::ResourcesExhausted(detail) => heap::out_of_memory(detail.clone()),
        DataFusionError::NotImplemented(what) => sql_error!(FeatureNotSupported, "{what}"),
        root => SqlError::internal(root.strip_backtrace()),
    }
}
