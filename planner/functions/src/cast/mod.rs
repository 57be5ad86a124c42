//! Which types convert to which.

use threescore_types::SqlType;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Coercion {
    Implicit,
    Assignment,
    Explicit,
}

pub fn can_cast(from: &SqlType, to: &SqlType, _: Coercion) -> bool {
    from == to
}

pub fn common_type(types: &[SqlType]) -> Option<SqlType> {
    types.first().filter(|first| types.iter().all(|ty| ty == *first)).cloned()
}
