//! T-SQL's functions. The binder gives their arguments T-SQL's implicit conversions first.

mod convert;
mod date_style;
mod dates;
mod format;
mod inspect;
mod numbers;
mod text;

pub(crate) use convert::special_step;
pub use convert::{conversion_steps, if_it_has_digits, or_null};
pub use format::format_by_pattern;

use crate::registry::Registry;

pub(crate) fn register(registry: &mut Registry) {
    dates::register(registry);
    inspect::register(registry);
    numbers::register(registry);
    text::register(registry);
}
