//! T-SQL's names for types.

use threescore_syntax::Source;
use threescore_syntax::ast::{DataType, TypeModifier};
use threescore_syntax::dialect::split_collation;
use threescore_syntax::identifier;
use threescore_types::{Collation, CollationOrigin, Result, SqlError, SqlType};

use crate::expr::function_name;

fn base_type(name: &str) -> Option<SqlType> {
    Some(match name {
        "tinyint" => SqlType::TinyInt,
        "bit" => SqlType::Bit,
        "money" => SqlType::numeric(19, 4),
        "smallmoney" => SqlType::numeric(10, 4),
        "datetime" | "datetime2" | "smalldatetime" => SqlType::Timestamp(None),
        "datetimeoffset" => SqlType::TimestampTz(None),
        "nvarchar" => SqlType::Varchar(None),
        "ntext" => SqlType::Text,
        "binary" | "varbinary" | "image" => SqlType::Bytea,
        "uniqueidentifier" => SqlType::Uuid,
        "sysname" => SqlType::sysname(),
        _ => return None,
    })
}

/// The type of a name and modifiers that only T-SQL has, with the modifiers still to apply.
pub(crate) fn tsql_type<'m>(
    name: &str,
    modifiers: &'m [TypeModifier],
) -> Result<Option<(SqlType, &'m [TypeModifier])>> {
    let is_max = matches!(modifiers, [TypeModifier::Identifier(word)] if identifier(word) == "max");
    Ok(match (name, modifiers) {
        ("varchar" | "nvarchar", _) if is_max => Some((SqlType::Text, &[])),
        ("binary" | "varbinary", [TypeModifier::Number(..)]) => Some((SqlType::Bytea, &[])),
        ("varbinary", _) if is_max => Some((SqlType::Bytea, &[])),
        ("bit", [_, ..]) => return Err(SqlError::unsupported("type bit with a length")),
        _ => base_type(name).map(|ty| (ty, modifiers)),
    })
}

pub(crate) fn is_tsql_type(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Custom(name, _) if base_type(&function_name(name)).is_some())
}

/// The name that a type was written with, if PostgreSQL knows the type by another. That of a binary
/// type has its length, which the type does not keep.
pub fn declared_name(data_type: &DataType, source: &Source) -> Option<String> {
    let DataType::Custom(name, modifiers) = data_type else { return None };
    // The parser has already given the types that are keywords PostgreSQL's names.
    let written = name.0.first().and_then(|part| source.slice(part.as_ident()?.span));
    let written = written.unwrap_or_default().trim_matches(['[', ']']).to_ascii_lowercase();
    let name = function_name(name);
    match (written.as_str(), name.as_str()) {
        ("decimal" | "dec", "numeric") => Some("decimal".to_owned()),
        ("nchar", "bpchar") => Some(written),
        (_, "binary" | "varbinary") if let [length @ TypeModifier::Number(..)] = &modifiers[..] => {
            Some(format!("{name}({length})"))
        }
        _ => tsql_type(&name, split_collation(modifiers).1).ok()?.map(|_| name),
    }
}

/// The name of the SQL Server collation that a column was written with.
pub fn declared_collation(data_type: &DataType) -> Option<String> {
    let DataType::Custom(_, modifiers) = data_type else { return None };
    let name = split_collation(modifiers).0?;
    Collation::named(name, CollationOrigin::Column).map(|_| name.to_owned())
}
