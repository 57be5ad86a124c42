//! `to_char` for numbers.
//!
//! The number is first rounded and laid into one cell for each digit and point of the template.
//! The pieces are then written in order, with the sign against the first cell that is not blank.

use std::iter::{once, repeat_n};

use bigdecimal::{BigDecimal, RoundingMode};

use super::number_template::{NumberTemplate, Piece, SignStyle};
use super::{ordinal_suffix, roman};

const ROMAN_WIDTH: usize = 15;

pub(super) enum Number {
    Exact(BigDecimal),
    /// With the digits that its width holds reliably.
    Float(f64, usize),
}

impl Number {
    /// Multiplied by ten `shift` times, in plain decimal with at most so many places.
    fn rounded(&self, shift: usize, places: usize) -> String {
        match self {
            Self::Exact(value) => {
                let (digits, scale) = value.as_bigint_and_exponent();
                let shifted = BigDecimal::new(digits, scale - shift as i64);
                shifted.with_scale_round(places as i64, RoundingMode::HalfUp).to_plain_string()
            }
            Self::Float(value, reliable) => {
                let value = value * 10_f64.powi(shift as i32);
                let places =
                    places.min(reliable.saturating_sub(format!("{:.0}", value.abs()).len()));
                format!("{value:.places$}").replace("inf", "Infinity")
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Cell {
    /// Before the first significant digit.
    Blank,
    /// After the last, where nothing is printed.
    Dropped,
    Shown(char),
}

pub(super) fn write(number: &Number, template: &NumberTemplate) -> String {
    if template.scientific {
        return scientific(number, template);
    }
    let text = number.rounded(template.shift.unwrap_or(0), template.places);
    let (negative, text) = text.strip_prefix('-').map_or((false, &text[..]), |rest| (true, rest));
    let cells = cells(text, template);
    let (before, after) = signs(negative, template);
    let pad = if template.unpadded { "" } else { " " };
    let first_shown = cells.iter().position(|&cell| cell != Cell::Blank);
    let mut out = String::new();
    let mut next = 0;
    for piece in &template.pieces {
        match piece {
            Piece::Digit { .. } | Piece::Point => {
                if first_shown == Some(next) {
                    out += before;
                }
                match cells[next] {
                    Cell::Blank => out += pad,
                    Cell::Dropped => {}
                    Cell::Shown(character) => out.push(character),
                }
                next += 1;
                if next == cells.len() {
                    out += after;
                }
            }
            Piece::Group => {
                let after_digit = matches!(cells[..next], [.., Cell::Shown(last)] if last != '.');
                out += if after_digit { "," } else { pad };
            }
            // The C locale has no currency symbol.
            Piece::Currency => out.push(' '),
            Piece::Sign { minus: true, .. } if negative => out.push('-'),
            Piece::Sign { plus: true, .. } if !negative => out.push('+'),
            Piece::Sign { .. } => out += pad,
            Piece::Roman(case) => {
                let numeral = number.rounded(0, 0).parse().ok().and_then(roman);
                let numeral = case.apply(&numeral.unwrap_or_else(|| "#".repeat(ROMAN_WIDTH)));
                out += &pad.repeat(ROMAN_WIDTH - numeral.len());
                out += &numeral;
            }
            Piece::Ordinal(case) => {
                if !negative && !template.has_point && text.len() <= template.whole_digits {
                    out += &case.apply(ordinal_suffix(text));
                }
            }
            Piece::Literal(literal) => out += literal,
        }
    }
    out
}

/// What goes before the digits and after them.
fn signs(negative: bool, template: &NumberTemplate) -> (&'static str, &'static str) {
    let pad = if template.unpadded { "" } else { " " };
    let sign = if negative { "-" } else { "+" };
    match template.sign {
        SignStyle::Plain => (if negative { "-" } else { pad }, ""),
        SignStyle::Before => (sign, ""),
        SignStyle::After => ("", sign),
        SignStyle::Brackets if negative => ("<", ">"),
        SignStyle::Brackets => (pad, pad),
        SignStyle::Placed => ("", ""),
    }
}

fn cells(text: &str, template: &NumberTemplate) -> Vec<Cell> {
    let point = once(Cell::Shown('.')).filter(|_| template.has_point);
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));

    let Some(padding) = template.whole_digits.checked_sub(whole.len()) else {
        let overflow = |count| repeat_n(Cell::Shown('#'), count);
        return overflow(template.whole_digits)
            .chain(point)
            .chain(overflow(template.places))
            .collect();
    };
    let zeros: Vec<bool> = (template.pieces.iter())
        .filter_map(|piece| if let Piece::Digit { zero } = piece { Some(*zero) } else { None })
        .collect();
    let (whole_zeros, fraction_zeros) = zeros.split_at(template.whole_digits);
    let mut kept = fraction.len();
    if template.unpadded {
        let forced = fraction_zeros.iter().rposition(|&zero| zero).map_or(0, |last| last + 1);
        kept = fraction.trim_end_matches('0').len().max(forced).min(kept);
    }
    let first_zero = whole_zeros.iter().position(|&zero| zero);
    let blanks = first_zero.unwrap_or(padding).min(padding);
    // A lone 0 before a fraction is left out, unless the template asks for it.
    let bare_fraction = whole == "0" && first_zero.is_none() && kept > 0;
    repeat_n(Cell::Blank, blanks)
        .chain(repeat_n(Cell::Shown('0'), padding - blanks))
        .chain(
            whole.chars().map(|digit| if bare_fraction { Cell::Blank } else { Cell::Shown(digit) }),
        )
        .chain(point)
        .chain(fraction[..kept].chars().map(Cell::Shown))
        .chain(repeat_n(Cell::Dropped, template.places - kept))
        .collect()
}

fn scientific(number: &Number, template: &NumberTemplate) -> String {
    let exact = match number {
        Number::Exact(value) => Some(value.clone()),
        Number::Float(value, _) => BigDecimal::try_from(*value).ok(),
    };
    let Some(value) = exact else {
        return format!(
            " {}.{}",
            "#".repeat(template.whole_digits),
            "#".repeat(template.places + 4)
        );
    };
    let exponent = value.order_of_magnitude();
    let (digits, scale) = value.into_bigint_and_exponent();
    let mantissa = Number::Exact(BigDecimal::new(digits, scale + exponent));
    let mantissa = mantissa.rounded(0, template.places);
    let pad = if mantissa.starts_with('-') { "" } else { " " };
    format!("{pad}{mantissa}e{exponent:+03}")
}
