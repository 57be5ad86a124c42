//! Computes `count(DISTINCT x) ... GROUP BY g` in two plain steps, which run in parallel and can
//! spill: group by `g, x`, then count by `g`.

use threescore_functions::comparison_key;
use threescore_plan::{AggregateCall, ColumnId, Columns, Expr, Node, Plan};

use crate::construct::passing;

pub fn split(plan: &mut Plan, columns: &mut Columns) {
    plan.inputs_mut().into_iter().for_each(|input| split(input, columns));
    let Node::Aggregate { input, groups, aggregates } = &mut *plan.node else { return };
    let Some(argument) = only_distinct_argument(aggregates).cloned() else { return };
    let ty = argument.ty(columns);
    if !matches!(comparison_key(&ty), Ok(None)) {
        return;
    }
    let mut lower = std::mem::take(groups);
    *groups = passing(lower.iter().map(|(id, _)| *id));
    let value = match lower.iter().find(|(_, expr)| *expr == argument) {
        Some((id, _)) => *id,
        None => {
            let id = argument.as_column().unwrap_or_else(|| columns.add("distinct", ty));
            lower.push((id, argument));
            id
        }
    };
    for (_, call) in aggregates {
        call.distinct = false;
        call.arguments = vec![Expr::Column(value)];
    }
    *input = Node::Aggregate { input: input.take(), groups: lower, aggregates: Vec::new() }.into();
}

fn only_distinct_argument(aggregates: &[(ColumnId, AggregateCall)]) -> Option<&Expr> {
    let [argument] = &aggregates.first()?.1.arguments[..] else { return None };
    let alike = aggregates.iter().all(|(_, call)| {
        // The others, such as array_agg, give their distinct values in order.
        matches!(call.function.name.as_str(), "count" | "sum" | "avg" | "min" | "max")
            && call.distinct
            && call.filter.is_none()
            && call.order.is_empty()
            && call.arguments == std::slice::from_ref(argument)
    });
    (alike && !argument.is_volatile()).then_some(argument)
}
