//! Rewrites a bound plan into one that the executor can run, and run fast.
//!
//! There is no rule engine and no fixed point: each pass walks the tree once, in the order that
//! [`optimize`] gives. Two promises hold throughout. No pass copies a subtree that it could share,
//! so plans grow in step with the statement. And no pass lets an expression that may raise an error
//! see rows that the query kept from it; `safety` draws that line.

mod aliases;
mod construct;
mod cte;
mod distinct;
mod eager;
mod estimate;
mod fold;
mod join_order;
mod limit;
mod outer_joins;
mod prune;
mod pushdown;
mod safety;
mod unnest;

use threescore_functions::Context;
use threescore_plan::Query;
use threescore_storage::Reader;
use threescore_types::Result;

use crate::estimate::{Estimator, Objects};
pub use crate::estimate::{NoStatistics, StatisticsSource, tested_column, value_test, value_tests};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Level {
    Full,
    /// Only what the executor cannot do without: unnesting.
    Minimal,
}

/// Afterwards the plan has no subquery and no lateral join, and each node has its estimate.
pub fn optimize(
    mut query: Query,
    reader: &Reader,
    statistics: &dyn StatisticsSource,
    context: &Context,
    level: Level,
) -> Result<Query> {
    let next_cte = cte::inline(&mut query.plan);
    if level == Level::Full {
        fold::fold_plan(&mut query.plan, &query.columns, context);
    }
    unnest::unnest(&mut query, next_cte, reader, context)?;
    if level == Level::Full {
        prune::prune(&mut query);
        cte::inline(&mut query.plan);
        aliases::remove(&mut query);
        outer_joins::simplify(&mut query.plan);
        context.check_cancelled()?;
        pushdown::push_down(&mut query, context);
        aliases::remove(&mut query);
        distinct::split(&mut query.plan, &mut query.columns);
        prune::prune(&mut query);
        limit::push_down(&mut query.plan);
    }
    let mut estimator = Estimator::new(&query.plan, &mut query.columns, reader, context, level);
    estimator.objects = Objects::gather(&query.plan, statistics)?;
    estimator.visit(&mut query.plan)?;
    Ok(query)
}
