//! Functions of `bytea`, and digests.

use arrow::array::ArrayRef;
use md5::{Digest, Md5};
use sha2::{Sha224, Sha256, Sha384, Sha512};
use threescore_types::{Result, bail};

use super::check_length;
use super::slice::{overlay_bounds, substring_range};
use crate::Call;
use crate::registry::Registry;

pub(super) fn register(registry: &mut Registry) {
    registry.scalar("||(bytea, bytea) -> bytea", |call| {
        call.map2(|left: &[u8], right: &[u8]| {
            check_length(left.len() + right.len())?;
            Ok([left, right].concat())
        })
    });
    for name in ["length", "octet_length"] {
        let signature = format!("{name}(bytea) -> int4");
        registry
            .scalar(&signature, |call| call.map1(|bytes: &[u8]| Ok(bytes.len() as i32)))
            .infallible();
    }
    registry.scalar("bit_length(bytea) -> int4", |call| {
        call.map1(|bytes: &[u8]| Ok((bytes.len() as i32).saturating_mul(8)))
    });
    registry.scalar("bit_count(bytea) -> int8", |call| {
        call.map1(|bytes: &[u8]| {
            Ok(bytes.iter().map(|byte| i64::from(byte.count_ones())).sum::<i64>())
        })
    });
    registry.scalar("position(bytea, bytea) -> int4", |call| {
        call.map2(|bytes: &[u8], part: &[u8]| {
            Ok(memchr::memmem::find(bytes, part).map_or(0, |at| at as i32 + 1))
        })
    });
    registry.scalar("substring(bytea, int4, int4?) -> bytea", substring);
    registry.scalar("substr(bytea, int4, int4?) -> bytea", substring);
    registry.scalar("overlay(bytea, bytea, int4, int4?) -> bytea", overlay);
    registry.scalar("btrim(bytea, bytea) -> bytea", |call| trim(call, true, true));
    registry.scalar("ltrim(bytea, bytea) -> bytea", |call| trim(call, true, false));
    registry.scalar("rtrim(bytea, bytea) -> bytea", |call| trim(call, false, true));
    register_bits(registry);
    register_digests(registry);
}

fn register_bits(registry: &mut Registry) {
    registry.scalar("get_byte(bytea, int4) -> int4", |call| {
        call.map2(|bytes: &[u8], index: i32| {
            Ok(i32::from(bytes[checked_index(index.into(), bytes.len())?]))
        })
    });
    registry.scalar("set_byte(bytea, int4, int4) -> bytea", |call| {
        call.map3(|bytes: &[u8], index: i32, value: i32| {
            let mut changed = bytes.to_vec();
            changed[checked_index(index.into(), bytes.len())?] = value as u8;
            Ok(changed)
        })
    });
    registry.scalar("get_bit(bytea, int8) -> int4", |call| {
        call.map2(|bytes: &[u8], index: i64| {
            let bit = checked_index(index, bytes.len() * 8)?;
            Ok(i32::from(bytes[bit / 8] >> (bit % 8) & 1))
        })
    });
    registry.scalar("set_bit(bytea, int8, int4) -> bytea", |call| {
        call.map3(|bytes: &[u8], index: i64, value: i32| {
            let bit = checked_index(index, bytes.len() * 8)?;
            let mut changed = bytes.to_vec();
            match value {
                0 => changed[bit / 8] &= !(1 << (bit % 8)),
                1 => changed[bit / 8] |= 1 << (bit % 8),
                _ => bail!(InvalidParameterValue, "new bit must be 0 or 1"),
            }
            Ok(changed)
        })
    });
}

fn register_digests(registry: &mut Registry) {
    let md5 = |bytes: &[u8]| Ok(hex::encode(Md5::digest(bytes)));
    registry
        .scalar("md5(text) -> text", move |call| call.map1(|text: &str| md5(text.as_bytes())))
        .infallible();
    registry.scalar("md5(bytea) -> text", move |call| call.map1(md5)).infallible();
    registry.scalar("sha224(bytea) -> bytea", digest::<Sha224>).infallible();
    registry.scalar("sha256(bytea) -> bytea", digest::<Sha256>).infallible();
    registry.scalar("sha384(bytea) -> bytea", digest::<Sha384>).infallible();
    registry.scalar("sha512(bytea) -> bytea", digest::<Sha512>).infallible();
}

fn digest<Algorithm: Digest>(call: &Call) -> Result<ArrayRef> {
    call.map1(|bytes: &[u8]| Ok(Algorithm::digest(bytes).to_vec()))
}

fn checked_index(index: i64, count: usize) -> Result<usize> {
    match usize::try_from(index) {
        Ok(index) if index < count => Ok(index),
        _ => {
            bail!(ArraySubscriptError, "index {index} out of valid range, 0..{}", count as i64 - 1)
        }
    }
}

fn substring(call: &Call) -> Result<ArrayRef> {
    let (values, starts, lengths) =
        (call.reader::<&[u8]>(0), call.reader::<i32>(1), call.optional::<i32>(2));
    call.map_rows(|row| {
        let bytes = values.get(row);
        let range =
            substring_range(starts.get(row), lengths.as_ref().map(|lengths| lengths.get(row)))?;
        Ok(&bytes[range.start.min(bytes.len())..range.end.min(bytes.len())])
    })
}

fn overlay(call: &Call) -> Result<ArrayRef> {
    let (values, replacements) = (call.reader::<&[u8]>(0), call.reader::<&[u8]>(1));
    let (starts, lengths) = (call.reader::<i32>(2), call.optional::<i32>(3));
    call.map_rows(|row| {
        let (bytes, replacement) = (values.get(row), replacements.get(row));
        let length = lengths.as_ref().map_or(replacement.len() as i32, |lengths| lengths.get(row));
        let (kept, resume) = overlay_bounds(starts.get(row), length)?;
        check_length(bytes.len() + replacement.len())?;
        Ok([&bytes[..kept.min(bytes.len())], replacement, &bytes[resume.min(bytes.len())..]]
            .concat())
    })
}

fn trim(call: &Call, start: bool, end: bool) -> Result<ArrayRef> {
    let (values, sets) = (call.reader::<&[u8]>(0), call.reader::<&[u8]>(1));
    call.map_rows(|row| {
        let (bytes, set) = (values.get(row), sets.get(row));
        let bytes = &bytes[bytes.iter().take_while(|byte| start && set.contains(byte)).count()..];
        Ok(&bytes[..bytes.len()
            - bytes.iter().rev().take_while(|byte| end && set.contains(byte)).count()])
    })
}
