//! JSON values. `json` keeps the text as it was written, and `jsonb` a normalized text: keys
//! ordered and unique, one spelling for each string and number, one space after `,` and `:`.
//!
//! Text is checked once, on input. Any part of a valid text is valid, and any part of a normalized
//! text is normalized, so most operators just find a part ([`Document`]). Those that compare or
//! change a value build its tree ([`Json`]).

mod document;
mod key;
mod tree;

pub use document::{Document, JsonKind, Token, Tokens, unquote};
pub use key::sort_key;
pub use tree::{Json, Object, write_string};

use serde::de::IgnoredAny;

use crate::{Result, SqlError, sql_error};

/// How deeply arrays and objects may nest.
pub const DEPTH_MAX: usize = 1000;

/// Checks that `text` is one JSON value, as the input of `json` does.
pub fn validate(text: &str) -> Result<()> {
    serde_json::from_str::<IgnoredAny>(text).map_err(invalid)?;
    if text.len() > DEPTH_MAX {
        let mut depth = 0;
        for token in Tokens::new(text) {
            match token {
                Token::ArrayStart | Token::ObjectStart => depth += 1,
                Token::End => depth -= 1,
                Token::String(_) | Token::Literal(_) => {}
            }
            check_depth(depth)?;
        }
    }
    Ok(())
}

/// The text in which `jsonb` holds this value.
pub fn normalize(text: &str) -> Result<String> {
    Ok(Json::parse(text)?.to_text())
}

pub fn check_depth(depth: usize) -> Result<()> {
    if depth > DEPTH_MAX {
        return Err(sql_error!(StatementTooComplex, "JSON value is nested too deeply")
            .detail(format!("Arrays and objects may nest {DEPTH_MAX} levels deep.")));
    }
    Ok(())
}

fn invalid(error: serde_json::Error) -> SqlError {
    let detail = match error.is_eof() {
        true => "The input string ended unexpectedly.".to_owned(),
        false => format!("Found an error in the JSON text: {error}."),
    };
    sql_error!(InvalidTextRepresentation, "invalid input syntax for type json").detail(detail)
}
