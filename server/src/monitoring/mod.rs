//! What operators watch from outside SQL: the log, Prometheus metrics, and a health check.

mod http;
pub mod log;
pub mod memory;
mod metrics;

pub use http::start;
