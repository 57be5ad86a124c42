//! Joining values of any type into one string: `||`, `concat` and `format`.

use arrow::array::{Array, ArrayRef, AsArray};
use threescore_types::{
    Result, SqlError, SqlType, bail, quote_identifier, quote_literal, sql_error,
};

use super::{check_length, map_texts, output_text};
use crate::registry::Registry;
use crate::{Call, Coercion, ScalarFunction, Vector, Volatility, cast};

pub(super) fn register(registry: &mut Registry) {
    registry.scalar("||(text, text) -> text", concatenate).infallible();
    registry.scalar("textcat(text, text) -> text", concatenate).infallible();
    for signature in ["||(text, anynonarray) -> text", "||(anynonarray, text) -> text"] {
        registry.scalar(signature, concatenate).infallible().refine(|function, _| {
            mark_session_dependence(function);
            Ok(())
        });
    }
    registry.scalar("concat(any...) -> text", concat).not_strict().stable().infallible();
    registry
        .scalar("concat_ws(text, any...) -> text", concat_with_separator)
        .not_strict()
        .stable()
        .infallible();
    registry.scalar("format(text, any?...) -> text", format).not_strict().stable();
}

fn mark_session_dependence(function: &mut ScalarFunction) {
    if !function
        .arguments
        .iter()
        .all(|ty| ty.is_string() || ty.is_integer() || matches!(ty, SqlType::Numeric(_)))
    {
        function.volatility = Volatility::Stable;
    }
}

/// An argument cast to text, which differs from its output for booleans and `char(n)`.
pub(super) fn cast_to_text(call: &Call, index: usize) -> Result<Vector> {
    let ty = &call.types[index];
    if ty.is_string() {
        return Ok(call.arguments[index].clone());
    }
    let to_text = cast(ty, &SqlType::Text, Coercion::Explicit)
        .ok_or_else(|| sql_error!(CannotCoerce, "cannot cast type {ty} to text"))?;
    to_text.call(&call.arguments[index..=index], call.rows, call.context)
}

pub(super) fn text_at(texts: &Vector, row: usize) -> Option<&str> {
    let (array, index) = (texts.array.as_string_view(), texts.index(row));
    array.is_valid(index).then(|| array.value(index))
}

fn concatenate(call: &Call) -> Result<ArrayRef> {
    let arguments = [cast_to_text(call, 0)?, cast_to_text(call, 1)?];
    let call = Call { arguments: &arguments, ..*call };
    let (left, right) = (call.reader::<&str>(0), call.reader::<&str>(1));
    map_texts(&call, &mut |row, out| {
        out.push_str(left.get(row));
        out.push_str(right.get(row));
        Ok(true)
    })
}

fn output_texts(call: &Call) -> Result<Vec<Vector>> {
    (0..call.arguments.len()).map(|index| output_text(call, index)).collect()
}

fn join(texts: &[Vector], row: usize, separator: &str, out: &mut String) -> Result<bool> {
    for (index, text) in texts.iter().filter_map(|texts| text_at(texts, row)).enumerate() {
        out.extend([if index > 0 { separator } else { "" }, text]);
        check_length(out.len())?;
    }
    Ok(true)
}

fn concat(call: &Call) -> Result<ArrayRef> {
    let texts = output_texts(call)?;
    map_texts(call, &mut |row, out| join(&texts, row, "", out))
}

fn concat_with_separator(call: &Call) -> Result<ArrayRef> {
    let texts = output_texts(call)?;
    map_texts(call, &mut |row, out| match text_at(&texts[0], row) {
        Some(separator) => join(&texts[1..], row, separator, out),
        None => Ok(false),
    })
}

fn format(call: &Call) -> Result<ArrayRef> {
    let texts = output_texts(call)?;
    map_texts(call, &mut |row, out| {
        let Some(template) = text_at(&texts[0], row) else { return Ok(false) };
        let mut formatter =
            Formatter { rest: template, arguments: &texts[1..], row, next_argument: 0 };
        while let Some((literal, rest)) = formatter.rest.split_once('%') {
            out.push_str(literal);
            formatter.rest = rest;
            formatter.write_specifier(out)?;
        }
        out.push_str(formatter.rest);
        Ok(true)
    })
}

/// Reads the specifiers of `format`: `%[position$][-][width | *[position$]]type`.
struct Formatter<'a> {
    rest: &'a str,
    arguments: &'a [Vector],
    row: usize,
    next_argument: usize,
}

impl<'a> Formatter<'a> {
    fn write_specifier(&mut self, out: &mut String) -> Result<()> {
        if self.eat('%') {
            out.push('%');
            return Ok(());
        }
        let position = self.position()?;
        let mut left_aligned = false;
        while self.eat('-') {
            left_aligned = true;
        }
        let width = self.width()?;
        let kind = self
            .rest
            .chars()
            .next()
            .ok_or_else(|| misused("unterminated format() type specifier"))?;
        if !matches!(kind, 's' | 'I' | 'L') {
            return Err(misused(&format!("unrecognized format() type specifier \"{kind}\"")));
        }
        self.rest = &self.rest[1..];
        let text = match (kind, self.argument(position)?) {
            ('I', Some(name)) => quote_identifier(name),
            ('I', None) => {
                bail!(NullValueNotAllowed, "null values cannot be formatted as an SQL identifier")
            }
            ('L', value) => value.map_or("NULL".to_owned(), quote_literal),
            (_, value) => value.unwrap_or("").to_owned(),
        };
        let missing = (width.unsigned_abs() as usize).saturating_sub(text.chars().count());
        check_length(out.len() + text.len() + missing)?;
        let padding = " ".repeat(missing);
        out.extend(if left_aligned || width < 0 { [text, padding] } else { [padding, text] });
        Ok(())
    }

    fn eat(&mut self, expected: char) -> bool {
        self.rest.strip_prefix(expected).map(|rest| self.rest = rest).is_some()
    }

    fn number(&mut self) -> Result<Option<i32>> {
        let length = self.rest.bytes().take_while(u8::is_ascii_digit).count();
        let (digits, rest) = self.rest.split_at(length);
        self.rest = rest;
        let number = (length > 0).then(|| digits.parse()).transpose();
        number.map_err(|_| sql_error!(NumericValueOutOfRange, "number is out of range"))
    }

    /// `n$`, as an index from 0.
    fn position(&mut self) -> Result<Option<usize>> {
        let start = self.rest;
        match self.number()? {
            Some(0) if self.eat('$') => {
                bail!(
                    InvalidParameterValue,
                    "format specifies argument 0, but arguments are numbered from 1"
                )
            }
            Some(number) if self.eat('$') => Ok(Some(number as usize - 1)),
            _ => {
                self.rest = start;
                Ok(None)
            }
        }
    }

    fn width(&mut self) -> Result<i32> {
        if !self.eat('*') {
            return Ok(self.number()?.unwrap_or(0));
        }
        let position = self.position()?;
        let Some(width) = self.argument(position)? else { return Ok(0) };
        width.trim_ascii().parse().map_err(|_| {
            sql_error!(
                InvalidTextRepresentation,
                "invalid input syntax for type integer: \"{width}\""
            )
        })
    }

    fn argument(&mut self, position: Option<usize>) -> Result<Option<&'a str>> {
        let index = position.unwrap_or(self.next_argument);
        let Some(argument) = self.arguments.get(index) else {
            bail!(InvalidParameterValue, "too few arguments for format()");
        };
        self.next_argument = index + 1;
        Ok(text_at(argument, self.row))
    }
}

fn misused(message: &str) -> SqlError {
    sql_error!(InvalidParameterValue, "{message}").hint("For a single \"%\" use \"%%\".")
}
