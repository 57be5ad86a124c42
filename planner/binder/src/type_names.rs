//! From a type's name and modifiers to a [`SqlType`].

use std::sync::Arc;

use threescore_syntax::ast::{ArrayElemTypeDef, DataType, IntervalFields, TypeModifier};
use threescore_syntax::dialect::split_collation;
use threescore_types::datetime::{IntervalField, IntervalQualifier};
use threescore_types::{CollationOrigin, Decimal, Result, SqlError, SqlType, bail, sql_error};

use crate::names::{SYSTEM_SCHEMA, name_parts};
use crate::tsql::{named_collation, tsql_type};

/// PostgreSQL's bounds.
const LENGTH_MAX: i64 = 10_485_760;
const NUMERIC_PRECISION_MAX: i64 = 1000;
const SECOND_DIGITS_MAX: u8 = 6;

/// Types that PostgreSQL has and Threescore does not.
#[rustfmt::skip]
const UNSUPPORTED: &[&str] = &[
    "box", "cid", "cidr", "circle", "daterange", "inet", "int4range", "int8range",
     "line", "lseg", "macaddr", "macaddr8", "numrange", "path", "pg_lsn",
    "point", "polygon", "regcollation", "regconfig", "regdictionary", "regoper", "tid", "timetz",
    "tsquery", "tsrange", "tstzrange", "tsvector", "varbit", "xml",
];

pub fn bind_type(data_type: &DataType) -> Result<SqlType> {
    match data_type {
        DataType::Array(ArrayElemTypeDef::SquareBracket(element, _)) => {
            Ok(match bind_type(element)? {
                array @ SqlType::Array(_) => array,
                element => SqlType::array_of(element),
            })
        }
        DataType::Interval { fields: None, precision: None } => Ok(SqlType::Interval),
        DataType::Interval { precision: Some(digits), fields: None }
            if *digits >= u64::from(SECOND_DIGITS_MAX) =>
        {
            Ok(SqlType::Interval)
        }
        DataType::Interval { .. } => Err(SqlError::unsupported(format!("type {data_type}"))
            .hint("Use plain interval. Fields and precision are supported in casts.")),
        DataType::Custom(name, modifiers) => {
            let (collation, modifiers) = split_collation(modifiers);
            collated(named_type(&name_parts(name), modifiers)?, collation)
        }
        other => Err(SqlError::unsupported(format!("type {other}"))),
    }
}

fn collated(ty: SqlType, collation: Option<&str>) -> Result<SqlType> {
    let Some(name) = collation else { return Ok(ty) };
    if !ty.is_string() {
        bail!(DatatypeMismatch, "collations are not supported by type {ty}");
    }
    Ok(ty.with_collation(named_collation(name, CollationOrigin::Column)?))
}

fn named_type(parts: &[String], modifiers: &[TypeModifier]) -> Result<SqlType> {
    if let [schemas @ .., name] = parts
        && schemas.iter().all(|schema| schema == "sys")
        && let Some((base, modifiers)) = tsql_type(name, modifiers)?
    {
        return with_modifiers(base, modifiers);
    }
    let base = match parts {
        [name] => base_type(name)?,
        [schema, name] if schema == SYSTEM_SCHEMA => base_type(name)?,
        [schema, name] if schema == "information_schema" => standard_domain(name),
        _ => None,
    };
    match base {
        Some(base) => with_modifiers(base, modifiers),
        None => bail!(UndefinedObject, "type \"{}\" does not exist", parts.join(".")),
    }
}

/// The type that `pg_type` has under this name.
pub(crate) fn base_type(name: &str) -> Result<Option<SqlType>> {
    if UNSUPPORTED.contains(&name.trim_start_matches('_')) {
        return Err(SqlError::unsupported(format!("type {name}")));
    }
    Ok(match name {
        "record" => Some(SqlType::Record(Arc::new([]))),
        // The system relations hold these as text.
        "aclitem" | "pg_node_tree" => Some(SqlType::Text),
        "jsonpath" => Some(SqlType::Text),
        "xid" => Some(SqlType::Oid),
        _ => match name.strip_prefix('_') {
            Some(element) if !element.starts_with('_') => {
                base_type(element)?.map(SqlType::array_of)
            }
            _ => SqlType::base_types().find(|ty| ty.catalog_name() == name),
        },
    })
}

fn standard_domain(name: &str) -> Option<SqlType> {
    match name {
        "sql_identifier" => Some(SqlType::Name),
        "character_data" => Some(SqlType::Varchar(None)),
        "yes_or_no" => Some(SqlType::Varchar(Some(3))),
        "cardinal_number" => Some(SqlType::Int4),
        "time_stamp" => Some(SqlType::TimestampTz(Some(2))),
        _ => None,
    }
}

fn with_modifiers(base: SqlType, modifiers: &[TypeModifier]) -> Result<SqlType> {
    let number = |modifier: &TypeModifier| match modifier {
        TypeModifier::Number(digits, _) => digits.parse::<i64>().ok(),
        _ => None,
    };
    let Some(numbers) = modifiers.iter().map(number).collect::<Option<Vec<_>>>() else {
        bail!(SyntaxError, "type modifiers must be integers");
    };
    Ok(match (&base, numbers.as_slice()) {
        (_, []) => base,
        (SqlType::Varchar(_), [count]) => SqlType::Varchar(Some(length("varchar", *count)?)),
        (SqlType::Char(_), [count]) => SqlType::Char(Some(length("char", *count)?)),
        (SqlType::Numeric(_), [precision]) => numeric(*precision, 0)?,
        (SqlType::Numeric(_), [precision, scale]) => numeric(*precision, *scale)?,
        (SqlType::Numeric(_), _) => bail!(InvalidParameterValue, "invalid NUMERIC type modifier"),
        (SqlType::Time(_) | SqlType::Timestamp(_) | SqlType::TimestampTz(_), [digits @ (0..)]) => {
            base.with_typmod((*digits).min(SECOND_DIGITS_MAX.into()) as i32)
        }
        _ => {
            bail!(SyntaxError, "type modifier is not allowed for type \"{}\"", base.catalog_name())
        }
    })
}

fn length(type_name: &str, count: i64) -> Result<u32> {
    match count {
        ..=0 => bail!(InvalidParameterValue, "length for type {type_name} must be at least 1"),
        1..=LENGTH_MAX => Ok(count as u32),
        _ => bail!(InvalidParameterValue, "length for type {type_name} cannot exceed {LENGTH_MAX}"),
    }
}

fn numeric(precision: i64, scale: i64) -> Result<SqlType> {
    if !(1..=NUMERIC_PRECISION_MAX).contains(&precision) {
        bail!(
            InvalidParameterValue,
            "NUMERIC precision {precision} must be between 1 and {NUMERIC_PRECISION_MAX}"
        );
    }
    if precision > Decimal::PRECISION_MAX.into() || !(0..=precision).contains(&scale) {
        return Err(sql_error!(
            FeatureNotSupported,
            "numeric({precision},{scale}) is not supported"
        )
        .detail(format!(
            "Precision is at most {}, and scale is between 0 and the precision.",
            Decimal::PRECISION_MAX
        ))
        .hint("Plain numeric holds 38 digits on each side of the point."));
    }
    Ok(SqlType::numeric(precision as u8, scale as u8))
}

/// The fields and precision of an interval type that has either.
pub(crate) fn interval_qualifier(data_type: &DataType) -> Option<IntervalQualifier> {
    use IntervalField::{Day, Hour, Minute, Month, Second, Year};
    let DataType::Interval { fields, precision } = data_type else { return None };
    let precision = precision.map(|digits| digits.min(SECOND_DIGITS_MAX.into()) as u8);
    let (leading, trailing) = match fields {
        None => {
            return precision.map(|_| IntervalQualifier { precision, ..IntervalQualifier::ALL });
        }
        Some(IntervalFields::Year) => (Year, Year),
        Some(IntervalFields::Month) => (Month, Month),
        Some(IntervalFields::Day) => (Day, Day),
        Some(IntervalFields::Hour) => (Hour, Hour),
        Some(IntervalFields::Minute) => (Minute, Minute),
        Some(IntervalFields::Second) => (Second, Second),
        Some(IntervalFields::YearToMonth) => (Year, Month),
        Some(IntervalFields::DayToHour) => (Day, Hour),
        Some(IntervalFields::DayToMinute) => (Day, Minute),
        Some(IntervalFields::DayToSecond) => (Day, Second),
        Some(IntervalFields::HourToMinute) => (Hour, Minute),
        Some(IntervalFields::HourToSecond) => (Hour, Second),
        Some(IntervalFields::MinuteToSecond) => (Minute, Second),
    };
    Some(IntervalQualifier { leading, trailing, precision })
}
