//! Functions of strings. The collation is C: bytes decide order, and only ASCII letters have case.

mod build;
mod bytes;
mod encoding;
mod format;
mod quote;
mod slice;
mod split;
mod transform;

pub(crate) use build::{check_length, map_slices, map_texts, output_text};
pub(crate) use slice::{char_offset, char_position};

use crate::registry::Registry;

pub(crate) fn register(registry: &mut Registry) {
    bytes::register(registry);
    encoding::register(registry);
    format::register(registry);
    quote::register(registry);
    slice::register(registry);
    split::register(registry);
    transform::register(registry);
}
