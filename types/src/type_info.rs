//! How PostgreSQL's catalog and protocol describe each type: OID, modifier, length and names.

use std::fmt;
use std::sync::Arc;

use crate::{Reg, SqlType};

/// Modifiers of character and numeric types count the four bytes of a length header.
const HEADER_BYTES: i32 = 4;

const RECORD_OID: u32 = 2249;
const RECORD_ARRAY_OID: u32 = 2287;

/// A type without modifier, its OID, the OID of its array type (or 0) and its `pg_type` name.
type Entry = (SqlType, u32, u32, &'static str);

static BASE_TYPES: [Entry; 33] = [
    (SqlType::Bool, 16, 1000, "bool"),
    (SqlType::Bytea, 17, 1001, "bytea"),
    (SqlType::CatalogChar, 18, 1002, "char"),
    (SqlType::Name, 19, 1003, "name"),
    (SqlType::Int8, 20, 1016, "int8"),
    (SqlType::Int2, 21, 1005, "int2"),
    (SqlType::Int2Vector, 22, 1006, "int2vector"),
    (SqlType::Int4, 23, 1007, "int4"),
    (SqlType::Reg(Reg::Proc), 24, 1008, "regproc"),
    (SqlType::Text, 25, 1009, "text"),
    (SqlType::Oid, 26, 1028, "oid"),
    (SqlType::OidVector, 30, 1013, "oidvector"),
    (SqlType::Json, 114, 199, "json"),
    (SqlType::Float4, 700, 1021, "float4"),
    (SqlType::Float8, 701, 1022, "float8"),
    (SqlType::Unknown, 705, 0, "unknown"),
    (SqlType::Char(None), 1042, 1014, "bpchar"),
    (SqlType::Varchar(None), 1043, 1015, "varchar"),
    (SqlType::Date, 1082, 1182, "date"),
    (SqlType::Time(None), 1083, 1183, "time"),
    (SqlType::Timestamp(None), 1114, 1115, "timestamp"),
    (SqlType::TimestampTz(None), 1184, 1185, "timestamptz"),
    (SqlType::Interval, 1186, 1187, "interval"),
    (SqlType::Numeric(None), 1700, 1231, "numeric"),
    (SqlType::Reg(Reg::Procedure), 2202, 2207, "regprocedure"),
    (SqlType::Reg(Reg::Operator), 2204, 2209, "regoperator"),
    (SqlType::Reg(Reg::Class), 2205, 2210, "regclass"),
    (SqlType::Reg(Reg::Type), 2206, 2211, "regtype"),
    (SqlType::Void, 2278, 0, "void"),
    (SqlType::Uuid, 2950, 2951, "uuid"),
    (SqlType::Jsonb, 3802, 3807, "jsonb"),
    (SqlType::Reg(Reg::Namespace), 4089, 4090, "regnamespace"),
    (SqlType::Reg(Reg::Role), 4096, 4097, "regrole"),
];

impl SqlType {
    /// Every type that is neither an array nor a record, without modifiers.
    pub fn base_types() -> impl Iterator<Item = SqlType> {
        BASE_TYPES.iter().map(|entry| entry.0.clone())
    }

    fn entry(&self) -> Option<&'static Entry> {
        let bare = self.plain().without_modifier();
        BASE_TYPES.iter().find(|entry| entry.0 == bare)
    }

    pub fn oid(&self) -> u32 {
        match self {
            Self::Array(element) if matches!(**element, Self::Array(_)) => element.oid(),
            Self::Array(element) => element.entry().map_or(RECORD_ARRAY_OID, |entry| entry.2),
            _ => self.entry().map_or(RECORD_OID, |entry| entry.1),
        }
    }

    /// The type with this OID, without a modifier. A record comes back with no fields.
    pub fn from_oid(oid: u32) -> Option<Self> {
        match oid {
            0 => None,
            RECORD_OID => Some(Self::Record(Arc::new([]))),
            RECORD_ARRAY_OID => Self::from_oid(RECORD_OID).map(Self::array_of),
            _ => BASE_TYPES.iter().find_map(|(ty, own, array, _)| {
                (*own == oid)
                    .then(|| ty.clone())
                    .or_else(|| (*array == oid).then(|| Self::array_of(ty.clone())))
            }),
        }
    }

    /// The name in `pg_type`, such as `int4` or `_text`.
    pub fn catalog_name(&self) -> String {
        match self {
            Self::Array(element) => format!("_{}", element.catalog_name()),
            _ => self.entry().map_or("record", |entry| entry.3).to_string(),
        }
    }

    /// The modifier as `pg_attribute` and the protocol encode it; -1 for none.
    pub fn typmod(&self) -> i32 {
        match self.plain() {
            Self::Numeric(Some(decimal)) => {
                (i32::from(decimal.precision) << 16 | i32::from(decimal.scale)) + HEADER_BYTES
            }
            Self::Varchar(Some(length)) | Self::Char(Some(length)) => *length as i32 + HEADER_BYTES,
            Self::Time(Some(digits))
            | Self::Timestamp(Some(digits))
            | Self::TimestampTz(Some(digits)) => i32::from(*digits),
            Self::Array(element) => element.typmod(),
            _ => -1,
        }
    }

    /// The inverse of [`Self::typmod`]. A modifier that the type cannot carry is dropped.
    pub fn with_typmod(&self, typmod: i32) -> Self {
        let length = u32::try_from(typmod.saturating_sub(HEADER_BYTES)).ok();
        let digits = u8::try_from(typmod).ok();
        match self {
            Self::Numeric(_) => match length.map(|packed| (packed >> 16, packed & 0xffff)) {
                Some((precision @ 1..=38, scale)) if scale <= precision => {
                    Self::numeric(precision as u8, scale as u8)
                }
                _ => Self::Numeric(None),
            },
            Self::Varchar(_) => Self::Varchar(length),
            Self::Char(_) => Self::Char(length),
            Self::Time(_) => Self::Time(digits),
            Self::Timestamp(_) => Self::Timestamp(digits),
            Self::TimestampTz(_) => Self::TimestampTz(digits),
            Self::Array(element) => Self::array_of(element.with_typmod(typmod)),
            Self::Collated(string, _) => {
                string.with_typmod(typmod).with_collation(self.collation())
            }
            other => other.clone(),
        }
    }

    /// Careful with numerics: without its modifier, one is held in a different Arrow type.
    pub fn without_modifier(&self) -> Self {
        self.with_typmod(-1)
    }

    /// `pg_type.typlen`: bytes in PostgreSQL, or negative when they vary.
    pub fn size(&self) -> i16 {
        match self.plain() {
            Self::Bool | Self::CatalogChar => 1,
            Self::Int2 => 2,
            Self::Int4 | Self::Float4 | Self::Date | Self::Oid | Self::Reg(_) | Self::Void => 4,
            Self::Int8 | Self::Float8 | Self::Time(_) => 8,
            Self::Timestamp(_) | Self::TimestampTz(_) => 8,
            Self::Interval | Self::Uuid => 16,
            Self::Name => 64,
            Self::Unknown => -2,
            _ => -1,
        }
    }

    pub fn is_integer(&self) -> bool {
        matches!(self.plain(), Self::Int2 | Self::Int4 | Self::Int8)
    }

    pub fn is_float(&self) -> bool {
        matches!(self, Self::Float4 | Self::Float8)
    }

    /// An integer, a float or a numeric.
    pub fn is_number(&self) -> bool {
        self.is_integer() || self.is_float() || matches!(self, Self::Numeric(_))
    }

    /// In PostgreSQL's string category.
    pub fn is_string(&self) -> bool {
        matches!(self.plain(), Self::Text | Self::Varchar(_) | Self::Char(_) | Self::Name)
    }
}

/// As PostgreSQL's `format_type` spells it.
impl fmt::Display for SqlType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (name, modifier, suffix) = match self {
            Self::Bool => ("boolean", None, ""),
            Self::Int2 => ("smallint", None, ""),
            Self::Int4 => ("integer", None, ""),
            Self::Int8 => ("bigint", None, ""),
            Self::Float4 => ("real", None, ""),
            Self::Float8 => ("double precision", None, ""),
            Self::CatalogChar => ("\"char\"", None, ""),
            Self::Varchar(length) => ("character varying", *length, ""),
            Self::Char(length) => ("character", *length, ""),
            Self::Time(digits) => ("time", digits.map(u32::from), " without time zone"),
            Self::Timestamp(digits) => ("timestamp", digits.map(u32::from), " without time zone"),
            Self::TimestampTz(digits) => ("timestamp", digits.map(u32::from), " with time zone"),
            Self::Numeric(Some(decimal)) => {
                return write!(f, "numeric({},{})", decimal.precision, decimal.scale);
            }
            Self::TinyInt => ("tinyint", None, ""),
            Self::Bit => ("bit", None, ""),
            Self::Collated(string, _) => return write!(f, "{string}"),
            Self::Array(element) => return write!(f, "{element}[]"),
            _ => return f.write_str(&self.catalog_name()),
        };
        match modifier {
            Some(modifier) => write!(f, "{name}({modifier}){suffix}"),
            None => write!(f, "{name}{suffix}"),
        }
    }
}
