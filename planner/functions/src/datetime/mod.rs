//! The operators and functions of dates, times, timestamps and intervals.
//!
//! A timestamp with time zone is an instant. Whatever involves the calendar is done on its local
//! time in the session's zone, and the result is turned back into an instant.

mod arithmetic;
mod construct;
mod current;
mod extract;
mod truncate;
mod unit;

use threescore_types::Result;

use crate::registry::Registry;

pub(crate) fn register(registry: &mut Registry) {
    arithmetic::register(registry);
    construct::register(registry);
    current::register(registry);
    extract::register(registry);
    truncate::register(registry);
}

/// What was last made of a text argument, such as a unit, zone or template. It seldom changes.
pub(crate) struct Remembered<'a, T> {
    prepare: fn(&str) -> Result<T>,
    last: Option<(&'a str, T)>,
}

impl<'a, T> Remembered<'a, T> {
    pub fn new(prepare: fn(&str) -> Result<T>) -> Self {
        Self { prepare, last: None }
    }

    #[inline]
    pub fn get(&mut self, text: &'a str) -> Result<&T> {
        self.last.take_if(|(last, _)| !std::ptr::eq(*last, text) && *last != text);
        Ok(match &mut self.last {
            Some((_, prepared)) => prepared,
            empty => &empty.insert((text, (self.prepare)(text)?)).1,
        })
    }
}
