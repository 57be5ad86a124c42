//! COPY's three formats, in both directions.
//!
//! Loading is the speed path. The session's thread only finds where rows end, and cuts the stream
//! there into blocks; other threads parse the blocks into Arrow batches, which come back in order.
//!
//! ```text
//! CopyData ... -> Splitter -> block -> Decoder \
//!                          -> block -> Decoder  -> CopyIn::next
//! ```

mod binary;
mod decoder;
mod fields;
mod options;
mod receive;
mod send;
mod splitter;

pub use options::{CopyFormat, CopyOptions, Direction, Header, WrittenOptions};
pub use receive::{CopyBatch, CopyIn};
pub use send::CopyOut;

use bytes::BufMut;

use crate::Outbox;

/// Writes CopyInResponse or CopyOutResponse.
fn announce(outbox: &mut Outbox, tag: u8, format: CopyFormat, columns: usize) {
    let binary = format == CopyFormat::Binary;
    outbox.message(tag, |out| {
        out.put_u8(binary.into());
        out.put_u16(columns as u16);
        (0..columns).for_each(|_| out.put_u16(binary.into()));
    });
}
