//! Storage: the catalog, transactions, the deltastore, rowgroups and caches.
#![allow(unused)]

mod api;
mod catalog;
mod format;
pub mod segment;

pub use api::*;
pub use catalog::*;
