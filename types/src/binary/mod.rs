//! The binary forms of values, as PostgreSQL's send and receive functions have them.
//!
//! Numbers are big-endian, and dates and timestamps count from the year 2000.

mod read;
mod write;

pub use self::read::parse_binary;
pub use self::write::BinaryWriter;

const JSONB_VERSION: u8 = 1;

/// A numeric is sent as groups of this many decimal digits, aligned on the point.
const GROUP_DIGITS: usize = 4;
const NUMERIC_POSITIVE: u16 = 0;
const NUMERIC_NEGATIVE: u16 = 0x4000;
const NUMERIC_NOT_FINITE: [u16; 3] = [0xC000, 0xD000, 0xF000];

fn is_infinite_date(days: i64) -> bool {
    days == i64::from(i32::MIN) || days == i64::from(i32::MAX)
}

fn is_infinite_timestamp(micros: i64) -> bool {
    micros == i64::MIN || micros == i64::MAX
}
