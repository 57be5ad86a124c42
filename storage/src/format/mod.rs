//! Everything whose bytes reach disk. These forms are frozen, and golden tests pin them:
//! a change here needs a new format version. docs/storage-format.md describes them.

pub(crate) mod directory;
pub(crate) mod hash;
pub(crate) mod key;
pub(crate) mod records;
pub(crate) mod value;
