//! The template language for dates and times, such as `FMDay, DDth Mon YYYY`.

use threescore_types::Result;

use super::{Case, take_keyword, take_literal};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Pattern {
    Hour24,
    Hour12,
    Minute,
    Second,
    SecondOfDay,
    /// So many digits of the second's fraction.
    Fraction(u8),
    Meridiem {
        dots: bool,
    },
    Era {
        dots: bool,
    },
    /// The last so many digits; four means all.
    Year(u8),
    IsoYear(u8),
    YearWithComma,
    Century,
    Quarter,
    Month,
    MonthName {
        short: bool,
    },
    RomanMonth,
    Week,
    IsoWeek,
    WeekOfMonth,
    Day,
    DayOfYear,
    IsoDayOfYear,
    DayOfWeek,
    IsoDayOfWeek,
    DayName {
        short: bool,
    },
    Julian,
    ZoneName,
    ZoneHour,
    ZoneMinute,
    ZoneOffset,
}

/// A keyword comes before any that it starts with.
const KEYWORDS: &[(&str, Pattern)] = &[
    ("YYYY", Pattern::Year(4)),
    ("MM", Pattern::Month),
    ("DDD", Pattern::DayOfYear),
    ("DD", Pattern::Day),
    ("HH24", Pattern::Hour24),
    ("HH12", Pattern::Hour12),
    ("HH", Pattern::Hour12),
    ("MI", Pattern::Minute),
    ("SSSSS", Pattern::SecondOfDay),
    ("SSSS", Pattern::SecondOfDay),
    ("SS", Pattern::Second),
    ("MS", Pattern::Fraction(3)),
    ("US", Pattern::Fraction(6)),
    ("FF1", Pattern::Fraction(1)),
    ("FF2", Pattern::Fraction(2)),
    ("FF3", Pattern::Fraction(3)),
    ("FF4", Pattern::Fraction(4)),
    ("FF5", Pattern::Fraction(5)),
    ("FF6", Pattern::Fraction(6)),
    ("AM", Pattern::Meridiem { dots: false }),
    ("PM", Pattern::Meridiem { dots: false }),
    ("A.M.", Pattern::Meridiem { dots: true }),
    ("P.M.", Pattern::Meridiem { dots: true }),
    ("AD", Pattern::Era { dots: false }),
    ("BC", Pattern::Era { dots: false }),
    ("A.D.", Pattern::Era { dots: true }),
    ("B.C.", Pattern::Era { dots: true }),
    ("Y,YYY", Pattern::YearWithComma),
    ("YYY", Pattern::Year(3)),
    ("YY", Pattern::Year(2)),
    ("Y", Pattern::Year(1)),
    ("IYYY", Pattern::IsoYear(4)),
    ("IYY", Pattern::IsoYear(3)),
    ("IY", Pattern::IsoYear(2)),
    ("IDDD", Pattern::IsoDayOfYear),
    ("ID", Pattern::IsoDayOfWeek),
    ("IW", Pattern::IsoWeek),
    ("I", Pattern::IsoYear(1)),
    ("MONTH", Pattern::MonthName { short: false }),
    ("MON", Pattern::MonthName { short: true }),
    ("DAY", Pattern::DayName { short: false }),
    ("DY", Pattern::DayName { short: true }),
    ("D", Pattern::DayOfWeek),
    ("WW", Pattern::Week),
    ("W", Pattern::WeekOfMonth),
    ("CC", Pattern::Century),
    ("J", Pattern::Julian),
    ("Q", Pattern::Quarter),
    ("RM", Pattern::RomanMonth),
    ("TZH", Pattern::ZoneHour),
    ("TZM", Pattern::ZoneMinute),
    ("TZ", Pattern::ZoneName),
    ("OF", Pattern::ZoneOffset),
];

const CAPITALIZED: [(&str, Pattern); 4] = [
    ("Month", Pattern::MonthName { short: false }),
    ("Mon", Pattern::MonthName { short: true }),
    ("Day", Pattern::DayName { short: false }),
    ("Dy", Pattern::DayName { short: true }),
];

impl Pattern {
    /// The digits that a number is padded to. Words have none.
    pub fn width(self) -> Option<usize> {
        use Pattern::*;
        Some(match self {
            Fraction(digits) | Year(digits) | IsoYear(digits) => digits.into(),
            DayOfYear | IsoDayOfYear => 3,
            Hour24 | Hour12 | Minute | Second | Century | Month | Week | IsoWeek | Day
            | ZoneMinute => 2,
            SecondOfDay | YearWithComma | Quarter | WeekOfMonth | DayOfWeek | IsoDayOfWeek
            | Julian => 1,
            _ => return None,
        })
    }
}

#[derive(Debug)]
pub(super) struct Field {
    pub pattern: Pattern,
    pub keyword: &'static str,
    pub case: Case,
    /// `FM`: no padding.
    pub unpadded: bool,
    /// `TH`: an ordinal suffix.
    pub ordinal: Option<Case>,
}

#[derive(Debug)]
pub(super) enum Piece {
    Field(Field),
    /// A space or punctuation mark outside quotes.
    Separator(char),
    Literal(char),
    /// `FX`: from here on, input must match exactly.
    Exact,
}

pub(super) struct TimeTemplate {
    pub pieces: Vec<Piece>,
}

impl TimeTemplate {
    pub fn parse(mut rest: &str) -> Result<Self> {
        let mut pieces = Vec::new();
        while !rest.is_empty() {
            let fill_mode = take_keyword(&mut rest, "FM").is_some();
            // Names are English in every locale, so `TM` only drops their padding.
            let translated = !fill_mode && take_keyword(&mut rest, "TM").is_some();
            if take_keyword(&mut rest, "FX").is_some() {
                pieces.push(Piece::Exact);
            } else if let Some((keyword, pattern, case)) = take_pattern(&mut rest) {
                let ordinal = take_keyword(&mut rest, "TH");
                let unpadded = fill_mode || (translated && pattern.width().is_none());
                pieces.push(Piece::Field(Field { pattern, keyword, case, unpadded, ordinal }));
            } else {
                let quoted = rest.starts_with('"');
                pieces.extend(take_literal(&mut rest).chars().map(|character| {
                    if !quoted && is_separator(character) {
                        Piece::Separator(character)
                    } else {
                        Piece::Literal(character)
                    }
                }));
            }
        }
        Ok(Self { pieces })
    }
}

pub(super) fn is_separator(character: char) -> bool {
    character.is_ascii_punctuation() || character.is_ascii_whitespace()
}

fn take_pattern(rest: &mut &str) -> Option<(&'static str, Pattern, Case)> {
    for (keyword, pattern) in CAPITALIZED {
        if let Some(tail) = rest.strip_prefix(keyword) {
            *rest = tail;
            return Some((keyword, pattern, Case::Capitalized));
        }
    }
    (KEYWORDS.iter())
        .find_map(|&(keyword, pattern)| Some((keyword, pattern, take_keyword(rest, keyword)?)))
}
