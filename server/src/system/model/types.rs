//! The rows of `pg_type`, and what PostgreSQL says of each type.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use threescore_functions::Parameter;
use threescore_storage::{FIRST_LOGIN, Oid};
use threescore_types::{Collation, SqlType, quote_identifier};

use super::Class;
use super::namespace::PG_CATALOG;
use crate::system::Scope;

pub const DEFAULT_COLLATION: Oid = 100;
const C_COLLATION: Oid = 950;
/// PostgreSQL's three, which are all alike here, and one of SQL Server's for each way to compare.
pub const COLLATIONS: [(Oid, &str); 7] = [
    (DEFAULT_COLLATION, "default"),
    (C_COLLATION, "C"),
    (951, "POSIX"),
    (960, "Latin1_General_100_BIN2_UTF8"),
    (961, "Latin1_General_CI_AS"),
    (962, "Latin1_General_CS_AI"),
    (963, "Latin1_General_CI_AI"),
];

pub const RECORD: Oid = 2249;
pub const CSTRING: Oid = 2275;
pub const INTERNAL: Oid = 2281;
pub const ANY_ARRAY: Oid = 2277;
const ANY: Oid = 2276;
const ANY_ELEMENT: Oid = 2283;
const ANY_NON_ARRAY: Oid = 2776;
const ANY_COMPATIBLE: Oid = 5077;
const ANY_COMPATIBLE_ARRAY: Oid = 5078;

/// Types that only the signatures of functions have, with their lengths.
const PSEUDO_TYPES: [(Oid, &str, i16); 10] = [
    (CSTRING, "cstring", -2),
    (ANY, "any", 4),
    (ANY_ARRAY, "anyarray", -1),
    (2279, "trigger", 4),
    (INTERNAL, "internal", 8),
    (3838, "event_trigger", 4),
    (ANY_ELEMENT, "anyelement", 4),
    (ANY_NON_ARRAY, "anynonarray", 4),
    (ANY_COMPATIBLE, "anycompatible", 4),
    (ANY_COMPATIBLE_ARRAY, "anycompatiblearray", -1),
];

#[derive(Clone)]
pub struct TypeEntry {
    pub id: Oid,
    pub name: String,
    pub schema: Oid,
    pub owner: Oid,
    pub length: i16,
    /// `b` for base, `c` for a relation's rows, `p` for pseudo.
    pub kind: char,
    pub category: char,
    pub preferred: bool,
    pub element: Oid,
    pub array: Oid,
    pub alignment: char,
    pub storage: char,
    pub collation: Oid,
    /// How the names of its input and output routines begin, if it has them.
    pub routine_prefix: Option<String>,
}

static BUILT_IN: LazyLock<BTreeMap<Oid, TypeEntry>> = LazyLock::new(|| {
    let scalars = SqlType::base_types().chain(SqlType::from_oid(RECORD));
    let types = scalars.flat_map(|ty| [SqlType::array_of(ty.clone()), ty]).map(|ty| ty.oid());
    let real = types.filter_map(SqlType::from_oid).map(|ty| TypeEntry::of(&ty));
    let pseudo = PSEUDO_TYPES.map(|(id, name, length)| TypeEntry::pseudo(id, name, length));
    real.chain(pseudo).map(|entry| (entry.id, entry)).collect()
});

impl TypeEntry {
    pub fn built_in() -> impl Iterator<Item = &'static Self> {
        BUILT_IN.values()
    }

    pub fn find(id: Oid) -> Option<&'static Self> {
        BUILT_IN.get(&id)
    }

    pub fn row_of(class: Class) -> Option<Self> {
        Some(Self {
            id: class.row_type()?,
            name: class.name.to_owned(),
            schema: class.schema,
            owner: class.owner,
            kind: 'c',
            category: 'C',
            array: 0,
            ..Self::find(RECORD)?.clone()
        })
    }

    pub fn by_value(&self) -> bool {
        matches!(self.length, 1 | 2 | 4 | 8)
    }

    /// Whether a column of it can be indexed.
    pub fn is_scalar(&self) -> bool {
        self.kind == 'b' && self.category != 'A'
    }

    fn pseudo(id: Oid, name: &str, length: i16) -> Self {
        Self {
            id,
            name: name.to_owned(),
            schema: PG_CATALOG,
            owner: FIRST_LOGIN,
            length,
            kind: 'p',
            category: 'P',
            preferred: false,
            element: 0,
            array: 0,
            alignment: 'i',
            storage: 'p',
            collation: 0,
            routine_prefix: None,
        }
    }

    fn of(ty: &SqlType) -> Self {
        use SqlType::{Bool, Float8, Interval, Text, TimestampTz};
        let (name, category) = (ty.catalog_name(), category(ty));
        let is_array = matches!(ty, SqlType::Array(_));
        Self {
            kind: if matches!(category, 'P' | 'X') { 'p' } else { 'b' },
            category,
            preferred: matches!(
                ty,
                Bool | Float8 | Interval | SqlType::Oid | Text | TimestampTz(_)
            ),
            element: ty.element().map_or(0, SqlType::oid),
            array: if is_array { 0 } else { SqlType::array_of(ty.clone()).oid() },
            alignment: alignment(ty),
            storage: match ty {
                SqlType::Numeric(_) => 'm',
                SqlType::Int2Vector | SqlType::OidVector => 'p',
                _ if ty.size() == -1 => 'x',
                _ => 'p',
            },
            collation: match ty.element().unwrap_or(ty) {
                SqlType::Name => C_COLLATION,
                other if other.is_string() => DEFAULT_COLLATION,
                _ => 0,
            },
            routine_prefix: Some(routine_prefix(ty, category)),
            ..Self::pseudo(ty.oid(), &name, ty.size())
        }
    }
}

fn category(ty: &SqlType) -> char {
    match ty {
        SqlType::Bool => 'B',
        SqlType::Unknown => 'X',
        SqlType::CatalogChar => 'Z',
        SqlType::Interval => 'T',
        SqlType::Oid | SqlType::Reg(_) => 'N',
        SqlType::Date | SqlType::Time(_) | SqlType::Timestamp(_) | SqlType::TimestampTz(_) => 'D',
        _ if matches!(ty.element().unwrap_or(ty), SqlType::Record(_) | SqlType::Void) => 'P',
        _ if ty.element().is_some() => 'A',
        _ if ty.is_number() => 'N',
        _ if ty.is_string() => 'S',
        _ => 'U',
    }
}

fn alignment(ty: &SqlType) -> char {
    match (ty, ty.size()) {
        (SqlType::Array(element), _) if alignment(element) == 'd' => 'd',
        (SqlType::Record(_) | SqlType::Interval, _) | (_, 8) => 'd',
        (_, 2) => 's',
        (_, 4 | -1) => 'i',
        _ => 'c',
    }
}

/// Drivers recognise types by these names: `int4recv`, but `date_recv`.
fn routine_prefix(ty: &SqlType, category: char) -> String {
    match ty {
        SqlType::Array(_) => "array_".to_owned(),
        SqlType::Bytea => ty.catalog_name(),
        SqlType::Numeric(_) => "numeric_".to_owned(),
        _ if matches!(category, 'D' | 'T' | 'P' | 'U') => format!("{}_", ty.catalog_name()),
        _ => ty.catalog_name(),
    }
}

/// The entry of [`COLLATIONS`] that compares as this type does, if it has a collation of its own.
pub fn own_collation(ty: &SqlType) -> Option<(Oid, &'static str)> {
    let own = ty.collation()?;
    COLLATIONS.into_iter().find(|(_, name)| Collation::named(name, own.origin) == Some(own))
}

pub fn collation_of(ty: &SqlType) -> Oid {
    let usual = || TypeEntry::find(ty.oid()).map_or(0, |entry| entry.collation);
    own_collation(ty).map_or_else(usual, |(id, _)| id)
}

/// The default operator class of a type is numbered after it.
pub fn operator_class(ty: Oid) -> Oid {
    const FIRST: Oid = 10_000;
    match TypeEntry::find(ty) {
        Some(entry) if entry.is_scalar() => FIRST + ty,
        _ => FIRST + ANY_ARRAY,
    }
}

pub fn parameter_type(parameter: &Parameter) -> Oid {
    match parameter {
        Parameter::Type(ty) => ty.oid(),
        Parameter::Any => ANY,
        Parameter::Record => RECORD,
        Parameter::AnyElement => ANY_ELEMENT,
        Parameter::AnyNonArray => ANY_NON_ARRAY,
        Parameter::AnyArray => ANY_ARRAY,
        Parameter::AnyCompatible => ANY_COMPATIBLE,
        Parameter::AnyCompatibleArray => ANY_COMPATIBLE_ARRAY,
    }
}

impl Scope<'_> {
    /// As `format_type` spells it. A modifier of -1 is known to be absent; `None` is not known.
    pub(in crate::system) fn type_name(&self, id: Oid, modifier: Option<i32>) -> Option<String> {
        if let Some(ty) = SqlType::from_oid(id) {
            return Some(match modifier {
                Some(modifier) => written_type(&ty.with_typmod(modifier)),
                None => ty.to_string(),
            });
        }
        if let Some(entry) = TypeEntry::find(id) {
            return Some(quote_identifier(&entry.name));
        }
        let class = self.class(id).filter(|class| class.row_type().is_some())?;
        Some(self.relation_name(id, class.schema, class.name))
    }
}

/// The type as SQL that reads back as itself, which `character` without a length would not.
pub fn written_type(ty: &SqlType) -> String {
    match ty {
        SqlType::Char(None) => "bpchar".to_owned(),
        SqlType::Array(element) => format!("{}[]", written_type(element)),
        _ => ty.to_string(),
    }
}
