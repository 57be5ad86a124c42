//! Our objects in PostgreSQL's terms, which the views and the functions share.

pub mod acl;
mod class;
mod constraint;
mod index;
pub mod namespace;
pub mod routine;
pub mod types;

pub use class::{Class, ClassKind};
pub use constraint::{Constraint, ConstraintKind};
pub use index::{BTREE, IndexOf};
pub use routine::Routine;
pub use types::TypeEntry;

/// The OIDs of the catalogs that other catalogs refer to.
pub mod catalogs {
    use threescore_storage::Oid;

    pub const PG_TYPE: Oid = 1247;
    pub const PG_CLASS: Oid = 1259;
    pub const PG_AUTHID: Oid = 1260;
    pub const PG_DATABASE: Oid = 1262;
    pub const PG_ATTRDEF: Oid = 2604;
    pub const PG_CONSTRAINT: Oid = 2606;
    pub const PG_NAMESPACE: Oid = 2615;
    pub const PG_REWRITE: Oid = 2618;
}
