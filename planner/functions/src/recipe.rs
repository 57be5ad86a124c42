//! How a function travels to a compute node: as the call that resolved it, which is made again there.
//!
//! One that needs the session or the catalog, or has effects, has no recipe. It fails to serialize,
//! and so whatever calls it stays on the control node.

use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};
use threescore_types::{RecordField, Result, SqlError, SqlType};

use crate::{Argument, Coercion, ScalarFunction, SetFunction, Volatility};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Recipe {
    Registered(Vec<Argument>),
    Cast(Coercion),
    ComparisonKey,
    Comparison,
    Array,
    Subscript,
    Slice,
    Quantifier { operator: Arc<ScalarFunction>, all: bool },
    Record,
    Field(usize),
    Convert { from: SqlType, to: SqlType, style: Option<i64> },
    IfItHasDigits,
    OrNull(Arc<ScalarFunction>),
}

#[derive(Serialize, Deserialize)]
struct Written {
    recipe: Recipe,
    name: String,
    arguments: Vec<SqlType>,
    returns: SqlType,
}

impl Written {
    fn cook(&self) -> Result<Option<Arc<ScalarFunction>>> {
        let Self { recipe, name, arguments, returns } = self;
        Ok(match (recipe, arguments.first(), returns) {
            (Recipe::Registered(written), ..) => Some(crate::resolve_function(name, written)?),
            (Recipe::Cast(coercion), Some(from), to) => crate::cast(from, to, *coercion),
            (Recipe::ComparisonKey, Some(ty), _) => crate::comparison_key(ty)?,
            (Recipe::Comparison, Some(ty), _) => Some(crate::comparison(name, ty)?),
            (Recipe::Array, _, SqlType::Array(ty)) => Some(crate::make_array(ty, arguments.len())),
            (Recipe::Subscript, Some(array), _) => Some(crate::array_subscript(array)),
            (Recipe::Slice, Some(array), _) => Some(crate::array_slice(array)),
            (Recipe::Quantifier { operator, all }, ..) => {
                Some(crate::array_quantifier(operator.clone(), *all))
            }
            (Recipe::Record, _, SqlType::Record(fields)) => {
                Some(crate::make_record(fields.clone()))
            }
            (Recipe::Field(index), Some(record), _) => Some(crate::record_field(record, *index)),
            (Recipe::Convert { from, to, style }, ..) => {
                crate::tsql::special_step(from, to, *style)?
            }
            (Recipe::IfItHasDigits, ..) => Some(crate::tsql::if_it_has_digits()),
            (Recipe::OrNull(function), ..) => Some(crate::tsql::or_null(Arc::clone(function))),
            _ => None,
        })
    }
}

/// Such values read and print through the catalog.
pub fn names_objects(ty: &SqlType) -> bool {
    match ty {
        SqlType::Reg(_) => true,
        SqlType::Array(element) => names_objects(element),
        SqlType::Record(fields) => fields.iter().any(|field| names_objects(&field.ty)),
        _ => false,
    }
}

fn stays<E: ser::Error>(name: &str) -> E {
    E::custom(format_args!("{name} runs only on the control node"))
}

pub fn travelling_types<S: Serializer>(types: &[SqlType], to: S) -> Result<S::Ok, S::Error> {
    if types.iter().any(names_objects) {
        Err(stays("an aggregate of objects"))
    } else {
        types.serialize(to)
    }
}

impl Serialize for ScalarFunction {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let Self { name, arguments, returns, recipe, volatility, .. } = self.clone();
        let travels = volatility != Volatility::Volatile
            && !arguments.iter().chain([&returns]).any(names_objects);
        let recipe = recipe.filter(|_| travels).ok_or_else(|| stays(&name))?;
        Written { recipe, name, arguments, returns }.serialize(to)
    }
}

impl<'de> Deserialize<'de> for ScalarFunction {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let written = Written::deserialize(from)?;
        let is_same = |function: &Arc<Self>| {
            (&function.name, &function.arguments, &function.returns)
                == (&written.name, &written.arguments, &written.returns)
        };
        let function = written.cook().map_err(de::Error::custom)?.filter(is_same);
        let differs = || SqlError::internal(format_args!("{} differs on this node", written.name));
        function.map(Arc::unwrap_or_clone).ok_or_else(|| de::Error::custom(differs()))
    }
}

impl Serialize for SetFunction {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let mut types = self.arguments.iter().chain(self.columns.iter().map(|it| &it.ty));
        let written = self.written.as_ref().filter(|_| !types.any(names_objects));
        (&self.name, written.ok_or_else(|| stays(&self.name))?, &self.columns).serialize(to)
    }
}

impl<'de> Deserialize<'de> for SetFunction {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let (name, written, columns) =
            <(String, Vec<Argument>, Vec<RecordField>)>::deserialize(from)?;
        let function = crate::resolve_set_function(&name, &written).map_err(de::Error::custom)?;
        Ok(Self { columns, ..Arc::unwrap_or_clone(function) })
    }
}
