//! Splits a date or time into fields, by their shape alone.

use super::MICROS_PER_SECOND;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Token<'a> {
    /// `19990108`, `8` or `1999.008`.
    Number(&'a str),
    /// `04:05:06.789`.
    Time(&'a str),
    /// Parts joined by punctuation: `1999-01-08`, `Jan/8/99` or `America/New_York`.
    Joined(&'a str),
    /// `-08:00`, as whether it is negative and what follows the sign.
    Offset(bool, &'a str),
    Word(&'a str),
    Invalid,
}

pub(super) struct Tokens<'a> {
    rest: &'a str,
}

impl<'a> Tokens<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { rest: text }
    }

    fn byte(&self, index: usize) -> u8 {
        self.rest.as_bytes().get(index).copied().unwrap_or(0)
    }

    /// The end of the run of accepted bytes that begins at `start`.
    fn run(&self, start: usize, accept: impl Fn(u8) -> bool) -> usize {
        start + self.rest.bytes().skip(start).take_while(|&byte| accept(byte)).count()
    }

    fn take(&mut self, length: usize) -> &'a str {
        let (taken, rest) = self.rest.split_at(length);
        self.rest = rest;
        taken
    }

    fn number(&mut self) -> Token<'a> {
        let digit = |byte: u8| byte.is_ascii_digit();
        let end = self.run(0, digit);
        match self.byte(end) {
            b':' => Token::Time(self.take(self.run(end, |b| digit(b) || b == b':' || b == b'.'))),
            joint @ (b'-' | b'/' | b'.') if digit(self.byte(end + 1)) => {
                let second_end = self.run(end + 1, digit);
                if joint == b'.' && self.byte(second_end) != b'.' {
                    return Token::Number(self.take(second_end));
                }
                Token::Joined(self.take(self.run(end, |b| digit(b) || b == joint)))
            }
            joint @ (b'-' | b'/' | b'.') => {
                Token::Joined(self.take(self.run(end, |b| b.is_ascii_alphanumeric() || b == joint)))
            }
            _ => Token::Number(self.take(end)),
        }
    }

    fn word(&mut self) -> Token<'a> {
        let end = self.run(0, |byte| byte.is_ascii_alphabetic());
        let joined = match self.byte(end) {
            b'-' | b'/' | b'.' | b'_' | b'+' => true,
            // `EST5EDT` is one name, but `T04` and `Jan8` are a word and a number.
            b'0'..=b'9' => end > 1 && super::parse::month_number(&self.rest[..end]).is_none(),
            _ => false,
        };
        if !joined {
            return Token::Word(self.take(end));
        }
        let end = self.run(end, |byte| byte.is_ascii_alphanumeric() || b"+-/_.:".contains(&byte));
        let text = self.take(end);
        match text.strip_suffix('.') {
            Some(word) if word.bytes().all(|byte| byte.is_ascii_alphabetic()) => Token::Word(word),
            _ => Token::Joined(text),
        }
    }
}

impl<'a> Iterator for Tokens<'a> {
    type Item = Token<'a>;

    fn next(&mut self) -> Option<Token<'a>> {
        let filler = |byte: u8| {
            byte.is_ascii_whitespace() || (byte.is_ascii_punctuation() && !b"+-.".contains(&byte))
        };
        self.take(self.run(0, filler));
        Some(match *self.rest.as_bytes().first()? {
            b'0'..=b'9' => self.number(),
            b'a'..=b'z' | b'A'..=b'Z' => self.word(),
            sign @ (b'+' | b'-') => {
                self.take(self.run(1, |byte| byte == b' '));
                let end = self.run(0, |byte| byte.is_ascii_digit() || byte == b':');
                Token::Offset(sign == b'-', self.take(end))
            }
            _ => {
                self.rest = "";
                Token::Invalid
            }
        })
    }
}

/// The microseconds in the digits after a second's point.
pub(super) fn fraction_micros(digits: &str) -> Option<i64> {
    if !digits.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    let (kept, dropped) = digits.split_at(digits.len().min(6));
    let value = kept.bytes().fold(0, |value, digit| value * 10 + i64::from(digit - b'0'));
    let micros = value * (MICROS_PER_SECOND / 10_i64.pow(kept.len() as u32));
    let round_up = match dropped.trim_end_matches('0') {
        "5" => micros % 2 == 1,
        rest => rest > "5",
    };
    Some(micros + i64::from(round_up))
}
