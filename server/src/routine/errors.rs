//! Errors as T-SQL sees them: with a number, a severity and a state.

use threescore_types::{Result, SqlError, SqlState, bail};

/// The number of an error that has none of its own.
const UNNUMBERED: i64 = 50_000;
const USUAL_SEVERITY: i64 = 16;
/// Of one value in a message of RAISERROR.
const WIDTH_MAX: usize = 2047;

#[derive(Clone)]
pub struct Fault {
    pub error: SqlError,
    pub number: i64,
    pub severity: i64,
    pub state: i64,
    /// The one that it happened in.
    pub procedure: Option<String>,
}

impl Fault {
    /// `known` if that is the same error; else with SQL Server's number, where there is a like one.
    pub fn of(error: &SqlError, known: Option<Fault>) -> Self {
        use SqlState::*;
        let is_same = |known: &Fault| {
            known.error.state == error.state && known.error.message == error.message
        };
        let number = match error.state {
            SyntaxError => 102,
            UndefinedColumn => 207,
            UndefinedTable => 208,
            InsufficientPrivilege => 229,
            InvalidDatetimeFormat | DatetimeFieldOverflow => 241,
            InvalidTextRepresentation => 245,
            CardinalityViolation => 512,
            NotNullViolation => 515,
            CheckViolation => 547,
            DeadlockDetected => 1205,
            LockNotAvailable => 1222,
            UniqueViolation => 2627,
            DuplicateTable | DuplicateFunction => 2714,
            NumericValueOutOfRange => 8115,
            DivisionByZero => 8134,
            StringDataRightTruncation => 8152,
            _ => UNNUMBERED,
        };
        let (severity, error) = (USUAL_SEVERITY, error.clone());
        known.filter(is_same).unwrap_or(Self { error, number, severity, state: 1, procedure: None })
    }

    /// THROW gives a number, and RAISERROR a severity.
    pub fn raised(message: String, number: Option<i64>, severity: Option<i64>, state: i64) -> Self {
        let (number, severity) = (number.unwrap_or(UNNUMBERED), severity.unwrap_or(USUAL_SEVERITY));
        let error = SqlError::new(SqlState::RaiseException, message)
            .detail(format!("Error {number}, severity {severity}, state {state}."));
        Self { error, number, severity, state, procedure: None }
    }
}

/// RAISERROR's message, with each `%s`, `%d` and the like replaced by the next value.
pub fn raised_message(pattern: &str, values: &[Option<String>]) -> Result<String> {
    let (mut message, mut rest, mut values) = (String::new(), pattern, values.iter());
    while let Some((before, after)) = rest.split_once('%') {
        message.push_str(before);
        let unsized_kind =
            after.trim_start_matches(|letter: char| letter == '-' || letter.is_ascii_digit());
        let flags = &after[..after.len() - unsized_kind.len()];
        let kind = unsized_kind.strip_prefix("I64").unwrap_or(unsized_kind);
        rest = match kind.split_at_checked(1) {
            Some(("s" | "d" | "i" | "u", tail)) => {
                let value = values.next().and_then(Option::as_deref).unwrap_or("(null)");
                message.push_str(&match flags.trim_start_matches('-').parse().unwrap_or(0) {
                    width if width > WIDTH_MAX => {
                        bail!(InvalidParameterValue, "a width in RAISERROR is at most {WIDTH_MAX}")
                    }
                    width if flags.starts_with('-') => format!("{value:<width$}"),
                    width if flags.starts_with('0') => format!("{value:0>width$}"),
                    width => format!("{value:>width$}"),
                });
                tail
            }
            _ => {
                message.push('%');
                after.strip_prefix('%').unwrap_or(after)
            }
        };
    }
    Ok(message + rest)
}
