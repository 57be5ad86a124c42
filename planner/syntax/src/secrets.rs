//! Takes passwords and secrets out of a statement's text, before it is kept or shown anywhere.
//!
//! The text need not parse: a mistyped CREATE LOGIN holds a password too.

use std::borrow::Cow;

use sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer};

use crate::Source;
use crate::dialect::{SQL, mask_subscripts};

/// A word that ends so announces a secret.
const KEYWORDS: [&str; 2] = ["password", "secret"];
/// A URL with one of these holds a shared access signature.
const SIGNATURES: [&str; 2] = ["?sig=", "&sig="];
const BLANK: &str = "'***'";

/// Blanks the value after PASSWORD or SECRET. A string that holds such a statement is blanked
/// whole, with all the other strings, from which the statement may be pieced together.
pub fn without_secrets(text: &str) -> Cow<'_, str> {
    if !KEYWORDS.iter().chain(&SIGNATURES).any(|it| find_ignoring_case(text, it).is_some()) {
        return text.into();
    }
    let (source, (tokens, is_whole)) = (Source::new(text), tokenize(text));
    let in_dynamic_sql = tokens.iter().any(|token| {
        source.slice(token.span).is_some_and(|written| is_string(written) && holds_secret(written))
    });
    let (mut result, mut scanner) =
        (String::new(), Scanner { in_dynamic_sql, ..Scanner::default() });
    for TokenWithSpan { token, span } in &tokens {
        let written = source.slice(*span).unwrap_or_default();
        result.push_str(if scanner.is_secret(token, written) { BLANK } else { written });
        // After a stray quote, what was meant as a string is not one.
        if in_dynamic_sql && !is_whole && is_string(written) {
            break;
        }
    }
    if !is_whole {
        result.push_str(BLANK);
    }
    result.into()
}

/// The tokens of any text, as far as it has them, and whether that is to its end.
pub fn tokens_of(text: &str) -> (Vec<Token>, bool) {
    let (tokens, is_whole) = tokenize(text);
    (tokens.into_iter().map(|token| token.token).collect(), is_whole)
}

fn tokenize(text: &str) -> (Vec<TokenWithSpan>, bool) {
    let mut tokens = Vec::new();
    let result =
        Tokenizer::new(&SQL, &mask_subscripts(text)).tokenize_with_location_into_buf(&mut tokens);
    (tokens, result.is_ok())
}

#[derive(Default)]
struct Scanner {
    /// The last word was a keyword.
    announced: bool,
    /// A string has followed it, which only more strings can continue.
    has_value: bool,
    /// The statement is about a login, so that even a value without quotes is a password.
    about_login: bool,
    in_dynamic_sql: bool,
}

impl Scanner {
    fn is_secret(&mut self, token: &Token, written: &str) -> bool {
        match token {
            Token::Whitespace(_) | Token::Eq => false,
            Token::SemiColon => {
                *self = Self { in_dynamic_sql: self.in_dynamic_sql, ..Self::default() };
                false
            }
            Token::Word(word) if self.has_value || !(self.announced && self.about_login) => {
                self.has_value = false;
                let word = word.value.to_ascii_lowercase();
                self.about_login |= ["login", "user", "role"].contains(&word.as_str());
                self.announced = KEYWORDS.iter().any(|keyword| word.ends_with(keyword));
                false
            }
            _ if is_string(written) => {
                self.has_value = self.announced;
                self.announced
                    || self.in_dynamic_sql
                    || SIGNATURES.iter().any(|it| written.contains(it))
            }
            _ => std::mem::take(&mut self.announced) && self.about_login,
        }
    }
}

fn is_string(written: &str) -> bool {
    written.len() > 1 && written.ends_with(['\'', '$']) && !written.starts_with("--")
}

/// Whether a quoted string has a keyword that is given a value.
fn holds_secret(written: &str) -> bool {
    let inside = written[..written.len() - 1].to_ascii_lowercase();
    KEYWORDS.iter().any(|keyword| {
        let mut tails = inside.split(keyword).skip(1);
        tails.any(|tail| tail.trim_start().starts_with(['=', '\'', '\\', '$']))
    })
}

fn find_ignoring_case(text: &str, word: &str) -> Option<usize> {
    text.as_bytes().windows(word.len()).position(|part| part.eq_ignore_ascii_case(word.as_bytes()))
}

#[cfg(test)]
mod tests {
    use super::without_secrets;

    #[test]
    fn no_spelling_of_a_password_survives() {
        for text in [
            "CREATE LOGIN l WITH PASSWORD = 'hunter2'",
            "create role r password /* x */ E'hunter2' login",
            "ALTER LOGIN l WITH PASSWORD = N'hunter2' OLD_PASSWORD = 'hunter2'",
            "ALTER USER u PASSWORD $x$hunter2$x$",
            "ALTER USER u PASSWORD 'a'\n'hunter2'",
            "CREATE LOGIN l WITH PASSWORD = hunter2",
            "CREATE LOGIN l WITH PASSWORD = \"hunter2\"",
            "CREATE LOGIN l WITH PASSWORD = 'hunter2",
            "EXEC('CREATE LOGIN l WITH PASSWORD = ''hunter2''')",
            "EXEC('CREATE LOGIN l WITH PASSWORD = ''' + 'hunter2' + '''')",
            "SELECT 1 WHERE name = 'O'Brien' AND password = 'hunter2'",
            "DECLARE @p text = 'hunter2'; EXEC('ALTER LOGIN l WITH PASSWORD = ''' + @p + '''')",
            "DECLARE @password = 'hunter2'",
            "CREATE CREDENTIAL c WITH IDENTITY = 'i', SECRET = 'hunter2'",
            "COPY INTO t FROM 'https://a.blob.core.windows.net/c/f?sv=1&sig=hunter2'",
        ] {
            let shown = without_secrets(text);
            assert!(!shown.contains("hunter2") && shown.contains("'***'"), "{shown}");
        }
    }

    #[test]
    fn the_rest_of_a_statement_stays() {
        let innocent = "SELECT /* password ' */ secret, 'top secret' FROM passwords WHERE a = 'b'";
        assert_eq!(without_secrets(innocent), innocent);
        assert_eq!(
            without_secrets("CREATE ROLE r PASSWORD 'p' VALID UNTIL 'infinity'"),
            "CREATE ROLE r PASSWORD '***' VALID UNTIL 'infinity'"
        );
    }
}
