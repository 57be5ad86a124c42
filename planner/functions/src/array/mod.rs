//! Arrays, which have one dimension and count from 1.
//!
//! Most functions here only choose elements, so they work on positions in the Arrow list and gather
//! the elements once for the whole batch, whatever their type.

mod access;
mod edit;
mod lists;
mod quantifier;
mod search;

pub use access::{array_slice, array_subscript};
pub use edit::{array_assign, make_array};
pub(crate) use lists::check_element_count;
pub use quantifier::array_quantifier;

use crate::registry::Registry;

pub(crate) fn register(registry: &mut Registry) {
    access::register(registry);
    edit::register(registry);
    search::register(registry);
}
