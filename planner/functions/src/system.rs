//! Functions about the server and the session: who and where, settings, sequences and sizes.

use arrow::array::ArrayRef;
use bigdecimal::BigDecimal;
use threescore_types::{Decimal, Result, SqlType, Value, bail, decimal, sql_error};

use crate::registry::Registry;
use crate::{Call, SessionInfo};

/// PostgreSQL's numbers for the encodings that a database can report.
const ENCODINGS: [(i32, &str); 3] = [(0, "SQL_ASCII"), (6, "UTF8"), (8, "LATIN1")];
const SIZE_UNITS: [&str; 6] = ["bytes", "kB", "MB", "GB", "TB", "PB"];

pub(crate) fn register(registry: &mut Registry) {
    register_identity(registry);
    register_settings(registry);
    register_sequences(registry);
    registry
        .scalar("pg_typeof(any) -> regtype", |call| {
            call.map_rows(|_| Ok(i64::from(call.types[0].oid())))
        })
        .not_strict()
        .infallible()
        .refine(|function, arguments| {
            function.arguments = vec![arguments[0].ty.clone()];
            Ok(())
        });
    registry
        .scalar("gen_random_uuid() -> uuid", |call| {
            call.map_rows(|_| Ok(Value::Bytes(uuid::Uuid::new_v4().into())))
        })
        .volatile()
        .infallible();
    registry.scalar("pg_size_pretty(int8) -> text", |call| {
        call.map1(|bytes: i64| Ok(pretty_size(bytes.into(), bytes.to_string())))
    });
    registry.scalar("pg_size_pretty(numeric) -> text", |call| {
        call.map_values(|values| {
            let (Value::Decimal(digits), SqlType::Numeric(target)) = (&values[0], &call.types[0])
            else {
                return Ok(Value::Null);
            };
            let (digits, scale) = decimal::displayed(*digits, *target);
            let whole = decimal::divide(digits, decimal::pow10(scale)).0.as_i128();
            Ok(Value::Text(pretty_size(whole, decimal::to_string(digits, scale))))
        })
    });
    registry.scalar("pg_size_bytes(text) -> int8", |call| call.map1(parse_size));
}

/// The same text for every row.
fn about_session(
    fact: fn(&dyn SessionInfo) -> Option<String>,
) -> impl Fn(&Call) -> Result<ArrayRef> {
    move |call| call.map_rows(|_| Ok(fact(call.context.session.as_ref())))
}

fn register_identity(registry: &mut Registry) {
    let mut declare = |names: &[&str], fact| {
        for name in names {
            registry
                .scalar(&format!("{name}() -> name"), about_session(fact))
                .stable()
                .infallible();
        }
    };
    declare(&["current_user", "current_role", "user", "getpgusername"], |session| {
        Some(session.current_user())
    });
    declare(&["session_user"], |session| Some(session.session_user()));
    declare(&["current_database", "current_catalog"], |session| Some(session.database()));
    declare(&["current_schema"], |session| session.search_path(false).into_iter().next());
    declare(&["pg_client_encoding"], |session| session.setting("client_encoding"));
    declare(&["getdatabaseencoding"], |session| session.setting("server_encoding"));
    registry.scalar("version() -> text", about_session(version)).stable().infallible();
    registry
        .scalar("current_schemas(bool) -> name[]", |call| {
            call.map1(|implicit: bool| {
                Ok(Value::List(
                    call.context
                        .session
                        .search_path(implicit)
                        .into_iter()
                        .map(Value::Text)
                        .collect(),
                ))
            })
        })
        .stable();
    registry
        .scalar("pg_backend_pid() -> int4", |call| {
            call.map_rows(|_| Ok(call.context.session.backend_pid()))
        })
        .stable()
        .infallible();
    registry.scalar("pg_encoding_to_char(int4) -> name", |call| {
        call.map1(|number: i32| {
            Ok(ENCODINGS
                .iter()
                .find(|encoding| encoding.0 == number)
                .map_or("", |encoding| encoding.1))
        })
    });
    registry.scalar("pg_char_to_encoding(name) -> int4", |call| {
        call.map1(|name: &str| {
            Ok(ENCODINGS
                .iter()
                .find(|encoding| encoding.1.eq_ignore_ascii_case(name))
                .map_or(-1, |encoding| encoding.0))
        })
    });
}

/// In the shape from which drivers read PostgreSQL's version.
fn version(session: &dyn SessionInfo) -> Option<String> {
    use std::env::consts::{ARCH, OS};
    let server_version = session.setting("server_version")?;
    let number = server_version.split(' ').next()?;
    Some(format!(
        "PostgreSQL {number} (Threescore {}) on {ARCH}-{OS}, {}-bit",
        env!("CARGO_PKG_VERSION"),
        usize::BITS
    ))
}

fn register_settings(registry: &mut Registry) {
    registry
        .scalar("current_setting(text, bool?) -> text", |call| {
            let (names, missing_ok) = (call.reader::<&str>(0), call.optional::<bool>(1));
            call.map_rows(|row| match call.context.session.setting(names.get(row)) {
                None if !missing_ok.as_ref().is_some_and(|missing_ok| missing_ok.get(row)) => {
                    bail!(
                        UndefinedObject,
                        "unrecognized configuration parameter \"{}\"",
                        names.get(row)
                    )
                }
                value => Ok(value),
            })
        })
        .stable();
    registry
        .scalar("set_config(text, text, bool) -> text", |call| {
            call.map3(|name: Option<&str>, value: Option<&str>, local: Option<bool>| match name {
                Some(name) => call.context.session.set_setting(name, value, local == Some(true)),
                None => bail!(NullValueNotAllowed, "SET requires parameter name"),
            })
        })
        .volatile()
        .not_strict();
}

fn register_sequences(registry: &mut Registry) {
    registry
        .scalar("nextval(regclass) -> int8", |call| {
            call.map1(|oid: i64| call.context.session.next_value(oid as u32))
        })
        .volatile();
    registry
        .scalar("currval(regclass) -> int8", |call| {
            call.map1(|oid: i64| call.context.session.current_value(oid as u32))
        })
        .volatile();
    registry
        .scalar("lastval() -> int8", |call| call.map_rows(|_| call.context.session.last_value()))
        .volatile();
    registry
        .scalar("setval(regclass, int8, bool?) -> int8", |call| {
            let (oids, values, called) =
                (call.reader::<i64>(0), call.reader::<i64>(1), call.optional::<bool>(2));
            call.map_rows(|row| {
                let is_called = called.as_ref().is_none_or(|called| called.get(row));
                call.context.session.set_value(oids.get(row) as u32, values.get(row), is_called)?;
                Ok(values.get(row))
            })
        })
        .volatile();
}

/// In the smallest unit in which the rounded size is under 10240. `exact` is shown for bytes.
fn pretty_size(bytes: i128, exact: String) -> String {
    const SHOWN_MAX: u128 = 10 * 1024;
    let size = bytes.unsigned_abs();
    if size < SHOWN_MAX {
        return format!("{exact} bytes");
    }
    let rounded = |unit: usize| (size >> (10 * unit - 1)).div_ceil(2);
    let unit = (1..SIZE_UNITS.len())
        .find(|&unit| rounded(unit) < SHOWN_MAX)
        .unwrap_or(SIZE_UNITS.len() - 1);
    format!("{}{} {}", if bytes < 0 { "-" } else { "" }, rounded(unit), SIZE_UNITS[unit])
}

fn parse_size(text: &str) -> Result<i64> {
    let invalid = || sql_error!(InvalidParameterValue, "invalid size: \"{text}\"");
    let trimmed = text.trim_ascii();
    let number = trimmed.trim_end_matches(|letter: char| letter.is_ascii_alphabetic());
    let unit = &trimmed[number.len()..];
    let number: BigDecimal = number.trim_ascii().parse().map_err(|_| invalid())?;
    let power = SIZE_UNITS
        .iter()
        .position(|known| unit.is_empty() || known.eq_ignore_ascii_case(unit))
        .ok_or_else(|| {
            invalid()
                .detail(format!("Invalid size unit: \"{unit}\"."))
                .hint("Valid units are \"bytes\", \"kB\", \"MB\", \"GB\", \"TB\", and \"PB\".")
        })?;
    let whole = Decimal { precision: Decimal::PRECISION_MAX, scale: 0 };
    (decimal::from_big(&(number * BigDecimal::from(1_u64 << (10 * power))), Some(whole)).ok())
        .and_then(|bytes| i64::try_from(bytes.as_i128()).ok())
        .ok_or_else(|| sql_error!(NumericValueOutOfRange, "bigint out of range"))
}
