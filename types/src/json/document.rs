//! Finding the parts of a JSON text that is known to be valid, without building anything.

use std::borrow::Cow;

use crate::{Result, sql_error};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Token<'a> {
    ArrayStart,
    ObjectStart,
    /// Of an array or an object.
    End,
    /// A key or a string, with its quotes and escapes.
    String(&'a str),
    /// A number, `true`, `false` or `null`.
    Literal(&'a str),
}

/// The tokens of a valid text. Commas and colons say nothing there, and are skipped.
pub struct Tokens<'a> {
    text: &'a str,
    position: usize,
}

impl<'a> Tokens<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, position: 0 }
    }

    fn skip_separators(&mut self) {
        while self.text.as_bytes().get(self.position).is_some_and(|&byte| is_separator(byte)) {
            self.position += 1;
        }
    }

    /// The whole of the next value, or `None` at the end of the enclosing one.
    fn next_value(&mut self) -> Option<Document<'a>> {
        self.skip_separators();
        let start = self.position;
        let mut depth = 0_usize;
        loop {
            match self.next()? {
                Token::ArrayStart | Token::ObjectStart => depth += 1,
                Token::End => depth = depth.checked_sub(1)?,
                Token::String(_) | Token::Literal(_) => {}
            }
            if depth == 0 {
                return Some(Document(&self.text[start..self.position]));
            }
        }
    }
}

fn is_separator(byte: u8) -> bool {
    byte <= b' ' || byte == b',' || byte == b':'
}

impl<'a> Iterator for Tokens<'a> {
    type Item = Token<'a>;

    fn next(&mut self) -> Option<Token<'a>> {
        self.skip_separators();
        let (bytes, start) = (self.text.as_bytes(), self.position);
        let first = *bytes.get(start)?;
        self.position += 1;
        Some(match first {
            b'[' => Token::ArrayStart,
            b'{' => Token::ObjectStart,
            b']' | b'}' => Token::End,
            b'"' => {
                loop {
                    let byte = *bytes.get(self.position)?;
                    self.position += if byte == b'\\' { 2 } else { 1 };
                    if byte == b'"' {
                        break;
                    }
                }
                Token::String(&self.text[start..self.position])
            }
            _ => {
                let continues = |&byte: &u8| !is_separator(byte) && byte != b']' && byte != b'}';
                while bytes.get(self.position).is_some_and(continues) {
                    self.position += 1;
                }
                Token::Literal(&self.text[start..self.position])
            }
        })
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum JsonKind {
    Null,
    String,
    Number,
    Boolean,
    Array,
    Object,
}

impl JsonKind {
    /// As `json_typeof` says it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Null => "null",
            Self::String => "string",
            Self::Number => "number",
            Self::Boolean => "boolean",
            Self::Array => "array",
            Self::Object => "object",
        }
    }
}

/// The text of one valid value, without the space around it.
#[derive(Debug, Clone, Copy)]
pub struct Document<'a>(&'a str);

impl<'a> Document<'a> {
    /// `text` must come from a `json` or `jsonb` value.
    pub fn new(text: &'a str) -> Self {
        Self(text.trim_ascii())
    }

    pub fn text(self) -> &'a str {
        self.0
    }

    pub fn kind(self) -> JsonKind {
        match self.0.as_bytes().first() {
            Some(b'{') => JsonKind::Object,
            Some(b'[') => JsonKind::Array,
            Some(b'"') => JsonKind::String,
            Some(b't' | b'f') => JsonKind::Boolean,
            Some(b'n') | None => JsonKind::Null,
            Some(_) => JsonKind::Number,
        }
    }

    /// The elements of an array; nothing for any other value.
    pub fn elements(self) -> impl Iterator<Item = Document<'a>> {
        self.children(JsonKind::Array)
    }

    /// The keys (for [`unquote`]) and values of an object; nothing for any other value.
    pub fn members(self) -> impl Iterator<Item = (&'a str, Document<'a>)> {
        let mut children = self.children(JsonKind::Object);
        std::iter::from_fn(move || Some((children.next()?.0, children.next()?)))
    }

    fn children(self, kind: JsonKind) -> impl Iterator<Item = Document<'a>> {
        let mut tokens = Tokens::new(if self.kind() == kind { &self.0[1..] } else { "" });
        std::iter::from_fn(move || tokens.next_value())
    }

    /// The value as SQL text: a string loses its quotes, and null is `None`.
    pub fn to_sql_text(self) -> Result<Option<Cow<'a, str>>> {
        match self.kind() {
            JsonKind::Null => Ok(None),
            JsonKind::String => unquote(self.0).map(Some),
            _ => Ok(Some(Cow::Borrowed(self.0))),
        }
    }
}

/// The characters of a JSON string.
pub fn unquote(quoted: &str) -> Result<Cow<'_, str>> {
    if !quoted.contains('\\') {
        return Ok(Cow::Borrowed(&quoted[1..quoted.len() - 1]));
    }
    let text: String = serde_json::from_str(quoted).map_err(super::invalid)?;
    if text.contains('\0') {
        return Err(sql_error!(UntranslatableCharacter, "unsupported Unicode escape sequence")
            .detail("\\u0000 cannot be converted to text."));
    }
    Ok(Cow::Owned(text))
}
