//! The three kinds of pattern: LIKE, SIMILAR TO and POSIX regular expressions.

mod like;
mod like_search;
mod regex;
mod regexp_functions;
mod similar;
mod translate;

pub(crate) use self::regex::Regexes;
use crate::registry::Registry;

pub(crate) fn register(registry: &mut Registry) {
    like::register(registry);
    regexp_functions::register(registry);
    similar::register(registry);
}
