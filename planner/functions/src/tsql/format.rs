//! FORMAT, with .NET's patterns for dates and numbers in its en-US culture.

use std::fmt::Write;
use std::sync::Arc;

use bigdecimal::{BigDecimal, RoundingMode, Signed, Zero};
use threescore_types::datetime::{
    Civil, Clock, MONTH_NAMES, WEEKDAY_NAMES, split_timestamp, weekday,
};
use threescore_types::{Result, SqlError, SqlType, Value, format_value, sql_error};

use super::dates::finite;
use crate::ScalarFunction;
use crate::text::map_texts;

/// The function of a timestamp or a number, and a pattern.
pub fn format_by_pattern(ty: &SqlType) -> Arc<ScalarFunction> {
    let types = vec![ty.clone(), SqlType::Text];
    Arc::new(ScalarFunction::new("format_by_pattern", types, SqlType::Text, |call| {
        let (values, patterns) = (call.reader::<Value>(0), call.reader::<&str>(1));
        map_texts(call, &mut |row, out| {
            match (values.get(row), &call.types[0]) {
                (Value::Int(moment), SqlType::Timestamp(_)) => {
                    write_moment(moment, standard_date_pattern(patterns.get(row))?, out)?;
                }
                (number, ty) => {
                    let digits = format_value(&number, ty, &call.context.style);
                    let Ok(number) = digits.parse() else { return Ok(false) };
                    write_number(&number, patterns.get(row), out)?;
                }
            }
            Ok(true)
        })
    }))
}

fn unknown_pattern(pattern: &str) -> SqlError {
    sql_error!(FeatureNotSupported, "the FORMAT pattern \"{pattern}\" is not supported")
}

/// A pattern of one letter stands for a longer one.
fn standard_date_pattern(pattern: &str) -> Result<&str> {
    Ok(match pattern {
        "d" => "M/d/yyyy",
        "D" => "dddd, MMMM d, yyyy",
        "t" => "h:mm tt",
        "T" => "h:mm:ss tt",
        "g" => "M/d/yyyy h:mm tt",
        "G" => "M/d/yyyy h:mm:ss tt",
        "s" => "yyyy-MM-ddTHH:mm:ss",
        "m" | "M" => "MMMM d",
        "y" | "Y" => "MMMM yyyy",
        _ if pattern.len() == 1 => return Err(unknown_pattern(pattern)),
        _ => pattern,
    })
}

pub(super) fn write_moment(moment: i64, pattern: &str, out: &mut String) -> Result<()> {
    let (days, time) = split_timestamp(finite(moment)?);
    let (date, clock) = (Civil::from_days(days), Clock::from_micros(time));
    let mut letters = pattern.chars().peekable();
    while let Some(letter) = letters.next() {
        let mut width = 1;
        while letter.is_ascii_alphabetic() && letters.next_if_eq(&letter).is_some() {
            width += 1;
        }
        let name = |name: &'static str| if width == 3 { &name[..3] } else { name };
        let number = match (letter, width) {
            ('y', ..=2) => Some(date.year % 100),
            ('y', _) => Some(date.year),
            ('M', ..=2) => Some(date.month),
            ('d', ..=2) => Some(date.day),
            ('H', _) => Some(clock.hour),
            ('h', _) => Some((clock.hour + 11) % 12 + 1),
            ('m', _) => Some(clock.minute),
            ('s', _) => Some(clock.second),
            ('f', ..=7) => Some(clock.micros * 10 / 10_i64.pow(7 - width as u32)),
            _ => None,
        };
        match (number, letter) {
            (Some(number), _) => {
                write!(out, "{number:0width$}", width = width.min(7)).map_err(SqlError::internal)?
            }
            (_, 'M') => out.push_str(name(MONTH_NAMES[date.month as usize - 1])),
            (_, 'd') => out.push_str(name(WEEKDAY_NAMES[weekday(days) as usize])),
            (_, 't') => out.push_str(&(if clock.hour < 12 { "AM" } else { "PM" })[..width.min(2)]),
            (_, 'f' | 'F' | 'z' | 'K' | 'g') => return Err(unknown_pattern(pattern)),
            (_, '\'' | '"') => out.extend(letters.by_ref().take_while(|next| *next != letter)),
            (_, '\\') => out.extend(letters.next()),
            (_, '%') => {}
            _ => out.extend(std::iter::repeat_n(letter, width)),
        }
    }
    Ok(())
}

/// A letter with an optional count of digits, such as N2, stands for a longer pattern.
fn standard_number_pattern(pattern: &str) -> Result<Option<String>> {
    let Some((letter, count)) = pattern.split_at_checked(1) else { return Ok(None) };
    let count = if count.is_empty() { Ok(None) } else { count.parse::<u8>().map(Some) };
    let (Ok(count), true) = (count, letter.starts_with(char::is_alphabetic)) else {
        return Ok(None);
    };
    let zeros = |default: u8| "0".repeat(count.unwrap_or(default).into());
    Ok(Some(match letter.to_ascii_uppercase().as_str() {
        "C" => format!("$#,0.{}", zeros(2)),
        "D" => format!("#{}", zeros(1)),
        "F" => format!("0.{}", zeros(2)),
        "N" => format!("#,0.{}", zeros(2)),
        "P" => format!("#,0.{}%", zeros(2)),
        _ => return Err(unknown_pattern(pattern)),
    }))
}

/// Sections parted by `;` are for positive numbers, negative ones and zero.
pub(super) fn write_number(number: &BigDecimal, pattern: &str, out: &mut String) -> Result<()> {
    let standard = standard_number_pattern(pattern)?;
    let sections: Vec<_> = standard.as_deref().unwrap_or(pattern).split(';').collect();
    let (section, signed) = match sections[..] {
        [_, negative, ..] if number.is_negative() => (negative, false),
        [_, _, zero] if number.is_zero() => (zero, false),
        _ => (sections[0], number.is_negative()),
    };
    if section.contains(['\\', '\'', '"']) || section.contains("E+") || section.contains(",.") {
        return Err(unknown_pattern(pattern));
    }
    let (whole_pattern, fraction_pattern) = section.split_once('.').unwrap_or((section, ""));
    let scaled = number.abs() * BigDecimal::from(if section.contains('%') { 100 } else { 1 });
    let places = fraction_pattern.matches(is_digit_place).count();
    let rounded = scaled.with_scale_round(places as i64, RoundingMode::HalfUp);
    if signed && !rounded.is_zero() {
        out.push('-');
    }
    let digits = rounded.into_bigint_and_exponent().0.to_string();
    let digits = "0".repeat(places.saturating_sub(digits.len())) + &digits;
    let (whole, fraction) = digits.split_at(digits.len() - places);
    write_whole(whole.trim_start_matches('0'), whole_pattern, out);
    write_fraction(fraction.trim_end_matches('0'), fraction_pattern, out);
    Ok(())
}

fn is_digit_place(letter: char) -> bool {
    matches!(letter, '0' | '#')
}

/// Fills the places from the right. The leftmost takes all the digits that remain.
fn write_whole(digits: &str, pattern: &str, out: &mut String) {
    let required = pattern.find('0').map_or(0, |at| pattern[at..].matches(is_digit_place).count());
    let digits = "0".repeat(required.saturating_sub(digits.len())) + digits;
    let is_grouped = pattern.contains(',');
    let mut places = pattern.matches(is_digit_place).count();
    let mut remaining = digits.as_str();
    for letter in pattern.chars().filter(|letter| *letter != ',') {
        if !is_digit_place(letter) {
            out.push(letter);
            continue;
        }
        places -= 1;
        while remaining.len() > places {
            out.push_str(&remaining[..1]);
            remaining = &remaining[1..];
            if is_grouped && !remaining.is_empty() && remaining.len().is_multiple_of(3) {
                out.push(',');
            }
        }
    }
}

fn write_fraction(digits: &str, pattern: &str, out: &mut String) {
    if !digits.is_empty() || pattern.contains('0') {
        out.push('.');
    }
    let last_required = pattern.rfind('0');
    let mut digits = digits.chars();
    for (offset, letter) in pattern.char_indices() {
        match is_digit_place(letter) {
            true => out.extend(digits.next().or((Some(offset) <= last_required).then_some('0'))),
            false => out.push(letter),
        }
    }
}
