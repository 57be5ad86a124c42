//! Computing an aggregate in two stages: over parts of a group, then over those results.

use std::sync::Arc;

use threescore_types::SqlType;

use super::{AggregateFunction, resolve_aggregate};

/// Adds up counts: unlike `sum` it gives a bigint, and zero for no rows. SQL cannot call it.
pub(super) const SUM_OF_COUNTS: &str = "sum of counts";

pub struct Split {
    /// Each first-stage aggregate, with the place of its argument among the original's.
    pub parts: Vec<(Arc<AggregateFunction>, Option<usize>)>,
    /// Takes one argument for each part, and gives what the original would.
    pub merge: Arc<AggregateFunction>,
}

fn internal(name: &str, arguments: Vec<SqlType>, returns: &SqlType) -> Arc<AggregateFunction> {
    let (name, returns) = (name.to_owned(), returns.clone());
    Arc::new(AggregateFunction { name, arguments, returns, ordered_set: false, stage: None })
}

impl AggregateFunction {
    /// Whether a repeated row changes nothing.
    pub fn ignores_duplicates(&self) -> bool {
        let names =
            ["min", "max", "any_value", "bool_and", "bool_or", "every", "bit_and", "bit_or"];
        names.contains(&self.name.as_str())
    }

    /// `None` for an aggregate that cannot be split. A merging aggregate can be split again.
    pub fn split(self: &Arc<Self>) -> Option<Split> {
        let whole = vec![(self.clone(), self.arguments.first().map(|_| 0))];
        let over = |ty: &SqlType, name| internal(name, vec![ty.clone()], ty);
        let (name, parts) = match (self.name.as_str(), &self.arguments[..]) {
            ("count" | SUM_OF_COUNTS, _) => (SUM_OF_COUNTS, whole),
            ("avg", [value]) => {
                let sum = match value {
                    SqlType::Float4 => internal("sum", vec![SqlType::Float4], &SqlType::Float8),
                    _ => resolve_aggregate("sum", &[value.clone().into()]).ok()?,
                };
                let count = internal("count", vec![value.clone()], &SqlType::Int8);
                ("avg", vec![(sum, Some(0)), (count, Some(0))])
            }
            ("avg", [sum, count]) => {
                ("avg", vec![(over(sum, "sum"), Some(0)), (over(count, SUM_OF_COUNTS), Some(1))])
            }
            (name, _) if name == "sum" || self.ignores_duplicates() => (name, whole),
            _ => return None,
        };
        let arguments = parts.iter().map(|(part, _)| part.returns.clone()).collect();
        Some(Split { parts, merge: internal(name, arguments, &self.returns) })
    }
}
