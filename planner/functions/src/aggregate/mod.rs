//! Aggregates, with PostgreSQL's result types.
//!
//! Each is a [`Fold`]: the running state of many groups, which can be exported and
//! merged. Most reduce their rows to a small state as they come ([`reducer`]). Those that need the
//! rows themselves, and any with DISTINCT or ORDER BY, keep them until the end ([`collect`]).

mod collect;
mod combine;
mod fold;
mod list;
mod moments;
mod ordered_set;
mod reducer;
mod split;
mod staged;
mod sum;
mod variance;

use std::sync::Arc;

use arrow::compute::SortOptions;
use threescore_types::{Result, SqlError, SqlType, Value};

use self::collect::{Collect, Finish};
pub use self::fold::{Fold, Rows, RowsByGroup};
pub use self::split::Split;
pub use self::staged::Stage;
use crate::registry::Registry;
use crate::resolve::resolve;
use crate::{Argument, Context, Kind};

/// An aggregate once resolved.
#[derive(Debug, Clone, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct AggregateFunction {
    pub name: String,
    /// For an ordered-set aggregate, the direct arguments and then the ordered ones.
    #[serde(serialize_with = "crate::recipe::travelling_types")]
    pub arguments: Vec<SqlType>,
    pub returns: SqlType,
    /// It is called with WITHIN GROUP.
    pub ordered_set: bool,
    /// Set if this is only one stage of that aggregate.
    pub stage: Option<(Stage, Arc<AggregateFunction>)>,
}

pub(crate) fn register(registry: &mut Registry) {
    let mut declare = |signature: &str| {
        registry.declare(Kind::Aggregate, signature).not_strict();
    };
    sum::declare(&mut declare);
    combine::declare(&mut declare);
    variance::declare(&mut declare);
    moments::declare(&mut declare);
    list::declare(&mut declare);
    ordered_set::declare(&mut declare);
}

/// `count(*)` is `count` without arguments.
pub fn resolve_aggregate(name: &str, arguments: &[Argument]) -> Result<Arc<AggregateFunction>> {
    let mut resolved = resolve(Kind::Aggregate, name, arguments)?;
    let mut function = AggregateFunction {
        name: name.to_owned(),
        arguments: resolved.arguments,
        returns: resolved.results.remove(0),
        ordered_set: ordered_set::NAMES.contains(&name),
        stage: None,
    };
    match name {
        "sum" => sum::refine(&mut function),
        "min" | "max" => combine::refine_extreme(&mut function)?,
        "array_agg" if function.arguments[0].element().is_some() => {
            return Err(SqlError::unsupported("an array of more than one dimension")
                .hint("Use jsonb_agg to collect arrays."));
        }
        _ if function.ordered_set => ordered_set::refine(&mut function, arguments)?,
        _ => {}
    }
    Ok(Arc::new(function))
}

impl AggregateFunction {
    /// The result over no rows.
    pub fn empty_value(&self) -> Value {
        match self.name.as_str() {
            "count" | "regr_count" => Value::Int(0),
            name => ordered_set::hypothetical_rank(name, Default::default()).unwrap_or(Value::Null),
        }
    }

    /// Whether each group's state stays small, however many rows it has.
    pub fn reduces(&self) -> bool {
        self.reducing_fold().is_some()
    }

    /// A state of no groups. Its inputs are the arguments and then the keys of `order`.
    pub fn fold(
        &self,
        distinct: bool,
        order: &[(SqlType, SortOptions)],
        context: &Arc<Context>,
    ) -> Result<Box<dyn Fold>> {
        let (finish, shows_order): (Finish, _) = match self.reducing_fold() {
            Some(fold) if !distinct && order.is_empty() => return Ok(fold),
            Some(_) => (collect::finish_by_reducing, false),
            None if self.ordered_set => (ordered_set::finish, true),
            None => (list::finish, true),
        };
        Ok(Box::new(Collect::new(self, distinct, order, shows_order, finish, context)?))
    }

    /// The fold that needs only a small state for each group, if there is one.
    fn reducing_fold(&self) -> Option<Box<dyn Fold>> {
        (sum::fold(self))
            .or_else(|| combine::fold(self))
            .or_else(|| variance::fold(self))
            .or_else(|| moments::fold(self))
            .or_else(|| staged::fold(self))
    }
}
