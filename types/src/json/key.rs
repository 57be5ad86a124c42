//! The order of `jsonb`, as bytes that compare the same way.
//!
//! Null < string < number < boolean < array < object. A longer array or object is greater, and
//! those of one length compare part by part. `1.0` equals `1.00`.

use super::Json;
use crate::Result;

/// Bytes that are equal, and ordered, exactly as the `jsonb` values are.
pub fn sort_key(text: &str) -> Result<Vec<u8>> {
    let mut key = Vec::with_capacity(text.len());
    match Json::from_valid(text)? {
        // At the top level, PostgreSQL puts an empty array before everything.
        Json::Array(elements) if elements.is_empty() => key.push(0),
        value => write_key(&value, &mut key),
    }
    Ok(key)
}

fn write_key(value: &Json, key: &mut Vec<u8>) {
    match value {
        Json::Null => key.push(1),
        Json::String(text) => {
            key.push(2);
            write_text(text, key);
        }
        Json::Number(digits) => {
            key.push(3);
            write_number(digits, key);
        }
        Json::Bool(value) => key.extend([4, u8::from(*value)]),
        Json::Array(elements) => {
            key.push(5);
            key.extend((elements.len() as u32).to_be_bytes());
            elements.iter().for_each(|element| write_key(element, key));
        }
        Json::Object(object) => {
            key.push(6);
            key.extend((object.members().len() as u32).to_be_bytes());
            for (name, value) in object.members() {
                write_text(name, key);
                write_key(value, key);
            }
        }
    }
}

fn write_text(text: &str, key: &mut Vec<u8>) {
    key.extend(text.as_bytes());
    key.push(0);
}

/// The sign, the length of the whole part, then the digits; all inverted for a negative number.
fn write_number(number: &str, key: &mut Vec<u8>) {
    let magnitude = number.trim_start_matches('-');
    let negative = magnitude.len() < number.len();
    let (whole, fraction) = magnitude.split_once('.').unwrap_or((magnitude, ""));
    key.push(u8::from(!negative));
    let start = key.len();
    key.extend((whole.len() as u32).to_be_bytes());
    key.extend(whole.as_bytes());
    write_text(fraction.trim_end_matches('0'), key);
    if negative {
        key[start..].iter_mut().for_each(|byte| *byte = !*byte);
    }
}
