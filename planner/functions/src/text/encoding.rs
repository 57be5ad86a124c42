//! Between characters and their codes: code points, character sets, hex and base64.

use std::fmt::Write;

use base64::Engine;
use base64::engine::{GeneralPurpose, GeneralPurposeConfig};
use base64::prelude::BASE64_STANDARD;
use threescore_types::{Result, SqlError, bail, parse_escaped_bytes, parse_hex, sql_error};
use unicode_normalization::UnicodeNormalization;

use super::check_length;
use crate::registry::Registry;

/// MIME's line length, at which `encode` breaks base64.
const BASE64_LINE_BYTES: usize = 57;

/// PostgreSQL ignores the bits that pad the last character.
const BASE64_LENIENT: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true),
);

pub(super) fn register(registry: &mut Registry) {
    registry
        .scalar("ascii(text) -> int4", |call| {
            call.map1(|text: &str| Ok(text.chars().next().map_or(0, |first| first as i32)))
        })
        .infallible();
    registry.scalar("chr(int4) -> text", |call| {
        call.map1(|code: i32| character(code).map(String::from))
    });
    registry
        .scalar("to_hex(int4) -> text", |call| call.map1(|number: i32| Ok(format!("{number:x}"))))
        .infallible();
    registry
        .scalar("to_hex(int8) -> text", |call| call.map1(|number: i64| Ok(format!("{number:x}"))))
        .infallible();
    registry.scalar("unistr(text) -> text", |call| call.map1(unescape_unicode));
    registry.scalar("encode(bytea, text) -> text", |call| call.map2(encode));
    registry.scalar("decode(text, text) -> bytea", |call| call.map2(decode));
    registry.scalar("convert_from(bytea, name) -> text", |call| call.map2(convert_from));
    registry.scalar("convert_to(text, name) -> bytea", |call| call.map2(convert_to));
    registry.scalar("convert(bytea, name, name) -> bytea", |call| {
        call.map3(|bytes: &[u8], from: &str, to: &str| convert_to(&convert_from(bytes, from)?, to))
    });
    registry.scalar("length(bytea, name) -> int4", |call| {
        call.map2(|bytes: &[u8], name: &str| Ok(convert_from(bytes, name)?.chars().count() as i32))
    });
    registry
        .scalar("normalize(text) -> text", |call| call.map1(|text: &str| normalize(text, "NFC")));
    registry.scalar("normalize(text, text) -> text", |call| call.map2(normalize));
    registry.scalar("is_normalized(text, text?) -> bool", |call| {
        let (texts, forms) = (call.reader::<&str>(0), call.optional::<&str>(1));
        call.map_rows(|row| {
            Ok(normalize(texts.get(row), forms.as_ref().map_or("NFC", |forms| forms.get(row)))?
                == texts.get(row))
        })
    });
}

fn character(code: i32) -> Result<char> {
    match code {
        ..0 => bail!(InvalidParameterValue, "character number must be positive"),
        0 => bail!(ProgramLimitExceeded, "null character not permitted"),
        0x11_0000.. => {
            bail!(ProgramLimitExceeded, "requested character too large for encoding: {code}")
        }
        _ => char::from_u32(code as u32).ok_or_else(|| {
            sql_error!(ProgramLimitExceeded, "requested character not valid for encoding: {code}")
        }),
    }
}

fn normalize(text: &str, form: &str) -> Result<String> {
    Ok(match form.to_ascii_uppercase().as_str() {
        "NFC" => text.nfc().collect(),
        "NFD" => text.nfd().collect(),
        "NFKC" => text.nfkc().collect(),
        "NFKD" => text.nfkd().collect(),
        _ => bail!(InvalidParameterValue, "invalid normalization form: {form}"),
    })
}

/// Goes through UTF-16, in which a pair of escaped surrogates is one character.
fn unescape_unicode(text: &str) -> Result<String> {
    let mut units = Vec::new();
    let mut rest = text;
    while let Some((literal, escape)) = rest.split_once('\\') {
        units.extend(literal.encode_utf16());
        let (prefix, digits) = match escape.bytes().next() {
            Some(b'\\') => {
                units.push(u16::from(b'\\'));
                rest = &escape[1..];
                continue;
            }
            Some(b'u') => (1, 4),
            Some(b'+') => (1, 6),
            Some(b'U') => (1, 8),
            _ => (0, 4),
        };
        let code = (escape.get(prefix..prefix + digits))
            .filter(|digits| !digits.starts_with('+'))
            .and_then(|digits| u32::from_str_radix(digits, 16).ok())
            .ok_or_else(|| {
                sql_error!(SyntaxError, "invalid Unicode escape")
                    .hint(r"Unicode escapes must be \XXXX, \+XXXXXX, \uXXXX, or \UXXXXXXXX.")
            })?;
        match (code, char::from_u32(code)) {
            (1..=0xffff, _) => units.push(code as u16),
            (1.., Some(character)) => units.extend_from_slice(character.encode_utf16(&mut [0; 2])),
            _ => bail!(InvalidParameterValue, "invalid Unicode code point: {code:04X}"),
        }
        rest = &escape[prefix + digits..];
    }
    units.extend(rest.encode_utf16());
    String::from_utf16(&units)
        .map_err(|_| sql_error!(SyntaxError, "invalid Unicode surrogate pair"))
}

fn encode(bytes: &[u8], format: &str) -> Result<String> {
    check_length(bytes.len())?;
    let mut text = String::new();
    match format.to_ascii_lowercase().as_str() {
        "hex" => text = hex::encode(bytes),
        "base64" => {
            for line in bytes.chunks(BASE64_LINE_BYTES) {
                BASE64_STANDARD.encode_string(line, &mut text);
                text.extend((line.len() == BASE64_LINE_BYTES).then_some('\n'));
            }
        }
        "escape" => {
            for &byte in bytes {
                match byte {
                    0 | 0x80.. => write!(text, "\\{byte:03o}").map_err(SqlError::internal)?,
                    b'\\' => text.push_str(r"\\"),
                    _ => text.push(char::from(byte)),
                }
            }
        }
        _ => bail!(InvalidParameterValue, "unrecognized encoding: \"{format}\""),
    }
    Ok(text)
}

fn decode(text: &str, format: &str) -> Result<Vec<u8>> {
    match format.to_ascii_lowercase().as_str() {
        "hex" => parse_hex(text),
        "escape" => parse_escaped_bytes(text),
        "base64" => {
            BASE64_LENIENT.decode(text.replace([' ', '\t', '\n', '\r'], "")).map_err(|error| {
                sql_error!(InvalidParameterValue, "invalid base64 sequence")
                    .detail(error.to_string())
            })
        }
        _ => bail!(InvalidParameterValue, "unrecognized encoding: \"{format}\""),
    }
}

enum CharacterSet {
    Utf8,
    Latin1,
}

fn character_set(name: &str) -> Result<CharacterSet> {
    const FAMILIES: [&str; 11] = [
        "win", "latin", "iso8859", "euc", "koi8", "sjis", "shiftjis", "big5", "gb", "uhc", "johab",
    ];
    let bare =
        name.replace(|character: char| !character.is_ascii_alphanumeric(), "").to_ascii_lowercase();
    match bare.as_str() {
        "utf8" | "unicode" | "sqlascii" => Ok(CharacterSet::Utf8),
        "latin1" | "iso88591" => Ok(CharacterSet::Latin1),
        _ if FAMILIES.iter().any(|family| bare.starts_with(family)) => {
            Err(SqlError::unsupported(format!("encoding \"{name}\"")).hint("Use UTF8 or LATIN1."))
        }
        _ => bail!(InvalidParameterValue, "invalid encoding name \"{name}\""),
    }
}

fn convert_from(bytes: &[u8], name: &str) -> Result<String> {
    let invalid = |byte: u8| {
        sql_error!(
            CharacterNotInRepertoire,
            "invalid byte sequence for encoding \"UTF8\": 0x{byte:02x}"
        )
    };
    match character_set(name)? {
        _ if bytes.contains(&0) => Err(invalid(0)),
        CharacterSet::Utf8 => str::from_utf8(bytes)
            .map(str::to_owned)
            .map_err(|error| invalid(bytes[error.valid_up_to()])),
        CharacterSet::Latin1 => Ok(bytes.iter().copied().map(char::from).collect()),
    }
}

fn convert_to(text: &str, name: &str) -> Result<Vec<u8>> {
    let to_latin1 = |character: char| {
        u8::try_from(character).map_err(|_| {
            sql_error!(
                UntranslatableCharacter,
                "character \"{character}\" has no equivalent in encoding \"LATIN1\""
            )
        })
    };
    match character_set(name)? {
        CharacterSet::Utf8 => Ok(text.as_bytes().to_vec()),
        CharacterSet::Latin1 => text.chars().map(to_latin1).collect(),
    }
}
