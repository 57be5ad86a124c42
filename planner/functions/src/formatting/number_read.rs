//! `to_number`: each piece of the template takes one character, and the digits among them are kept.

use threescore_types::{Result, SqlError, bail};

use super::number_template::{NumberTemplate, Piece, SignStyle};

/// The number in plain decimal.
pub(super) fn read(text: &str, template: &NumberTemplate) -> Result<String> {
    if template.scientific || template.pieces.iter().any(|piece| matches!(piece, Piece::Roman(_))) {
        return Err(SqlError::unsupported("reading \"EEEE\" or \"RN\""));
    }
    let mut input = text.chars().peekable();
    let (mut whole, mut fraction) = (String::new(), None::<String>);
    let mut negative = false;
    let is_filler = |character: &char| !"0123456789.,+-".contains(*character);
    for piece in &template.pieces {
        match piece {
            Piece::Digit { .. } | Piece::Point => {
                input.next_if_eq(&' ');
                if whole.is_empty() && fraction.is_none() {
                    let brackets = template.sign == SignStyle::Brackets;
                    let sign = input.next_if(|&c| c == '-' || c == '+' || (brackets && c == '<'));
                    negative |= sign.is_some_and(|sign| sign != '+');
                }
                match (input.next(), &mut fraction) {
                    (Some(digit @ '0'..='9'), None) => whole.push(digit),
                    (Some(digit @ '0'..='9'), Some(places)) if places.len() < template.places => {
                        places.push(digit);
                    }
                    (Some('.'), None) if template.has_point => fraction = Some(String::new()),
                    (Some('-'), _) => negative |= template.sign == SignStyle::Placed,
                    _ => {}
                }
                if matches!(template.sign, SignStyle::Before | SignStyle::After) {
                    negative |= input.next_if_eq(&'-').is_some();
                }
            }
            Piece::Group => _ = input.next_if_eq(&','),
            Piece::Currency => _ = input.next_if(is_filler),
            Piece::Sign { .. } => {
                negative |= input.next_if(|c| is_filler(c) || "+-".contains(*c)) == Some('-');
            }
            Piece::Ordinal(_) => (0..2).for_each(|_| _ = input.next_if(is_filler)),
            Piece::Literal(literal) => literal.chars().for_each(|_| _ = input.next()),
            Piece::Roman(_) => {}
        }
    }
    let mut fraction = fraction.unwrap_or_default();
    if whole.is_empty() && fraction.is_empty() {
        bail!(InvalidTextRepresentation, "invalid input syntax for type numeric: \"{text}\"");
    }
    if let Some(shift) = template.shift {
        whole.insert_str(0, &"0".repeat(shift));
        fraction = whole.split_off(whole.len() - shift);
    }
    let sign = if negative { "-" } else { "" };
    Ok(format!("{sign}0{whole}{}{fraction}", if fraction.is_empty() { "" } else { "." }))
}
