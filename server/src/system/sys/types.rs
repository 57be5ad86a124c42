//! Types as T-SQL names, numbers and measures them.

use itertools::Itertools;
use threescore_storage::Column;
use threescore_types::{Collation, Decimal, SqlType};

/// A type that T-SQL lacks is numbered from here by its OID, under PostgreSQL's name.
const FIRST_OTHER_ID: i32 = 1000;
const UNLIMITED: i32 = -1;
const SYSNAME_ID: i32 = 256;
const NVARCHAR_ID: i32 = 231;

#[derive(Clone)]
pub(super) struct SysType {
    pub name: String,
    pub id: i32,
    /// In bytes.
    pub max_length: i32,
    pub precision: i32,
    pub scale: i32,
}

/// The name, number, greatest length, precision and scale of each.
const TYPES: &[(&str, i32, i32, i32, i32)] = &[
    ("uniqueidentifier", 36, 16, 0, 0),
    ("date", 40, 3, 10, 0),
    ("time", 41, 5, 15, 6),
    ("datetime2", 42, 8, 26, 6),
    ("datetimeoffset", 43, 10, 33, 6),
    ("tinyint", 48, 1, 3, 0),
    ("smallint", 52, 2, 5, 0),
    ("int", 56, 4, 10, 0),
    ("smalldatetime", 58, 4, 16, 0),
    ("real", 59, 4, 24, 0),
    ("money", 60, 8, 19, 4),
    ("datetime", 61, 8, 23, 3),
    ("float", 62, 8, 53, 0),
    ("bit", 104, 1, 1, 0),
    ("decimal", 106, 17, 38, 38),
    ("numeric", 108, 17, 38, 38),
    ("smallmoney", 122, 4, 10, 4),
    ("bigint", 127, 8, 19, 0),
    ("varbinary", 165, UNLIMITED, 0, 0),
    ("varchar", 167, UNLIMITED, 0, 0),
    ("binary", 173, UNLIMITED, 0, 0),
    ("char", 175, UNLIMITED, 0, 0),
    ("nvarchar", NVARCHAR_ID, UNLIMITED, 0, 0),
    ("nchar", 239, UNLIMITED, 0, 0),
    ("sysname", SYSNAME_ID, 256, 0, 0),
];

fn tsql_name(ty: &SqlType) -> Option<&'static str> {
    Some(match ty.plain() {
        _ if *ty == SqlType::TinyInt => "tinyint",
        SqlType::Bool => "bit",
        SqlType::Int2 => "smallint",
        SqlType::Int4 => "int",
        SqlType::Int8 => "bigint",
        SqlType::Float4 => "real",
        SqlType::Float8 => "float",
        SqlType::Numeric(_) => "numeric",
        SqlType::Text | SqlType::Varchar(_) => "varchar",
        SqlType::Char(_) => "char",
        SqlType::Bytea => "varbinary",
        SqlType::Date => "date",
        SqlType::Time(_) => "time",
        SqlType::Timestamp(_) => "datetime2",
        SqlType::TimestampTz(_) => "datetimeoffset",
        SqlType::Uuid => "uniqueidentifier",
        _ => return None,
    })
}

impl SysType {
    pub fn all() -> impl Iterator<Item = Self> {
        let bases = || SqlType::base_types();
        let arrays = bases().filter(|it| !matches!(it, SqlType::Unknown | SqlType::Void));
        let others =
            bases().filter(|ty| tsql_name(ty).is_none()).chain(arrays.map(SqlType::array_of));
        let known = TYPES.iter().filter_map(|(name, ..)| Self::named(name));
        known
            .chain(others.filter(|ty| ty.oid() != 0).map(|ty| Self::other(&ty)))
            .unique_by(|it| it.id)
    }

    fn named(name: &str) -> Option<Self> {
        let &(name, id, max_length, precision, scale) = TYPES.iter().find(|it| it.0 == name)?;
        Some(Self { name: name.to_owned(), id, max_length, precision, scale })
    }

    fn other(ty: &SqlType) -> Self {
        // In pg_type the one-byte "char" has the name of T-SQL's char.
        let name = if *ty == SqlType::CatalogChar {
            ty.to_string()
        } else {
            ty.catalog_name().to_string()
        };
        let id = FIRST_OTHER_ID + ty.oid() as i32;
        let max_length = ty.arrow().primitive_width().map_or(UNLIMITED, |width| width as i32);
        Self { name, id, max_length, precision: 0, scale: 0 }
    }

    /// Under the name that the column was declared with, and with its modifiers.
    pub fn of(column: &Column) -> Self {
        let ty = &column.ty;
        let mut written = column.type_name.iter().flat_map(|name| name.split(['(', ')']));
        let declared = written.next().and_then(Self::named);
        let Some(mut found) = declared.or_else(|| tsql_name(ty).and_then(Self::named)) else {
            return Self::other(ty);
        };
        match (found.name.as_str(), ty.plain()) {
            ("decimal" | "numeric", SqlType::Numeric(Some(Decimal { precision, scale }))) => {
                (found.precision, found.scale) = ((*precision).into(), (*scale).into());
                found.max_length =
                    5 + 4 * [9, 19, 28].iter().filter(|it| precision > it).count() as i32;
            }
            (name, SqlType::Varchar(Some(length)) | SqlType::Char(Some(length)))
                if name != "sysname" =>
            {
                found.max_length = *length as i32 * if name.starts_with('n') { 2 } else { 1 };
            }
            (
                "time" | "datetime2" | "datetimeoffset",
                SqlType::Time(Some(digits))
                | SqlType::Timestamp(Some(digits))
                | SqlType::TimestampTz(Some(digits)),
            ) => {
                let digits = i32::from(*digits);
                // Without digits there is no point either.
                found.precision -= found.scale - digits + i32::from(digits == 0);
                found.max_length -= i32::from(digits <= 2) + i32::from(digits <= 4);
                found.scale = digits;
            }
            (_, SqlType::Bytea) => {
                found.max_length =
                    written.next().and_then(|it| it.parse().ok()).unwrap_or(UNLIMITED);
            }
            _ => {}
        }
        found
    }

    pub fn system_id(&self) -> i32 {
        if self.id == SYSNAME_ID { NVARCHAR_ID } else { self.id }
    }
}

/// The name that a collation was given by, or else one that says what it overlooks.
pub(super) fn collation_name(declared: Option<&str>, collation: Option<Collation>) -> &str {
    declared.unwrap_or(match collation.map(|it| (it.ignores_case, it.ignores_accents)) {
        Some((true, true)) => "Latin1_General_CI_AI",
        Some((true, false)) => "Latin1_General_CI_AS",
        Some((false, true)) => "Latin1_General_CS_AI",
        _ => "Latin1_General_100_BIN2_UTF8",
    })
}
