//! The template language for numbers, such as `FM9,990.00`.

use threescore_types::{Result, bail};

use super::{Case, take_keyword, take_literal};

#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Piece {
    /// `9`, or with `zero`, `0`, which prints even where the digit is not significant.
    Digit {
        zero: bool,
    },
    Point,
    Group,
    Currency,
    /// `MI`, `PL` and `SG`: a sign in this very place, for negative numbers, others, or both.
    Sign {
        minus: bool,
        plus: bool,
    },
    Roman(Case),
    Ordinal(Case),
    Literal(String),
}

/// The sign that goes next to the digits.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub(super) enum SignStyle {
    /// A minus or a space, before.
    #[default]
    Plain,
    /// `S`: a minus or a plus.
    Before,
    After,
    /// `PR`: angle brackets around a negative number.
    Brackets,
    /// None, since a [`Piece::Sign`] shows it.
    Placed,
}

#[derive(Debug, Default)]
pub(super) struct NumberTemplate {
    pub pieces: Vec<Piece>,
    pub whole_digits: usize,
    pub places: usize,
    pub has_point: bool,
    /// `V`: how many of the digits come after it. The number is multiplied by ten for each.
    pub shift: Option<usize>,
    /// `FM`.
    pub unpadded: bool,
    /// `EEEE`.
    pub scientific: bool,
    pub sign: SignStyle,
}

const KEYWORDS: [&str; 19] = [
    "9", "0", ".", ",", "EEEE", "FM", "MI", "PL", "PR", "SG", "RN", "TH", "D", "G", "L", "S", "V",
    "B", "C",
];

impl NumberTemplate {
    pub fn parse(mut rest: &str) -> Result<Self> {
        let mut template = Self::default();
        let mut digits_before_sign = None;
        while !rest.is_empty() {
            let found =
                KEYWORDS.into_iter().find_map(|word| Some((word, take_keyword(&mut rest, word)?)));
            match found {
                Some(_) if template.scientific => {
                    bail!(SyntaxError, "\"EEEE\" must be the last pattern used")
                }
                Some((keyword, case)) => template.add(keyword, case)?,
                None => template.pieces.push(Piece::Literal(take_literal(&mut rest))),
            }
            if template.sign == SignStyle::Before {
                digits_before_sign.get_or_insert(template.whole_digits);
            }
        }
        if digits_before_sign == Some(template.whole_digits) {
            template.sign = SignStyle::After;
        }
        Ok(template)
    }

    fn add(&mut self, keyword: &str, case: Case) -> Result<()> {
        match keyword {
            "9" | "0" => self.add_digit(keyword)?,
            "." | "D" if self.has_point => bail!(SyntaxError, "multiple decimal points"),
            "." | "D" | "V" if self.has_point || (keyword != "V" && self.shift.is_some()) => {
                bail!(SyntaxError, "cannot use \"V\" and decimal point together")
            }
            "." | "D" => {
                self.has_point = true;
                self.pieces.push(Piece::Point);
            }
            "V" => self.shift = Some(0),
            "," | "G" => self.pieces.push(Piece::Group),
            "L" => self.pieces.push(Piece::Currency),
            "FM" => self.unpadded = true,
            "RN" => self.pieces.push(Piece::Roman(case)),
            "TH" => self.pieces.push(Piece::Ordinal(case)),
            "EEEE" if self.unpadded || self.shift.is_some() || self.sign != SignStyle::Plain => {
                bail!(SyntaxError, "\"EEEE\" is incompatible with other formats")
            }
            "EEEE" => self.scientific = true,
            "S" | "PR" | "MI" | "PL" | "SG" => self.add_sign(keyword)?,
            // `B` and `C` are Oracle's, and print nothing in PostgreSQL.
            _ => {}
        }
        Ok(())
    }

    fn add_digit(&mut self, keyword: &str) -> Result<()> {
        if self.sign == SignStyle::Brackets {
            bail!(SyntaxError, "\"{keyword}\" must be ahead of \"PR\"");
        }
        *(if self.has_point { &mut self.places } else { &mut self.whole_digits }) += 1;
        self.shift = self.shift.map(|shift| shift + usize::from(keyword == "9"));
        self.pieces.push(Piece::Digit { zero: keyword == "0" });
        Ok(())
    }

    fn add_sign(&mut self, keyword: &str) -> Result<()> {
        let placed = matches!(keyword, "MI" | "PL" | "SG");
        if self.sign != SignStyle::Plain && !(placed && self.sign == SignStyle::Placed) {
            bail!(SyntaxError, "cannot use \"{keyword}\" together with another sign");
        }
        self.sign = match keyword {
            "S" if self.has_point => SignStyle::After,
            "S" => SignStyle::Before,
            "PR" => SignStyle::Brackets,
            "PL" => self.sign,
            _ => SignStyle::Placed,
        };
        if placed {
            self.pieces.push(Piece::Sign { minus: keyword != "PL", plus: keyword != "MI" });
        }
        Ok(())
    }
}
