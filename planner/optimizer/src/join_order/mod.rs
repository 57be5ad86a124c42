//! Chooses the order of joins by their estimated cost.
//!
//! A *group* is a tree of joins that may be rearranged. `graph` takes it apart into relations and
//! the conditions between them, `search` finds the cheapest tree, and this file builds that tree.
//! The right side of a left, semi, anti or mark join is an *attached* relation: it may be joined,
//! always alone and on the right, to anything that has the columns which its conditions read.

mod graph;
mod search;

use threescore_plan::{CompareOp, Expr, JoinKind, Node, Plan};
use threescore_types::Result;

use self::graph::{Class, Graph, Member, Set, members};
use self::search::Tree;
use crate::construct::{filter, join};
use crate::estimate::{Estimator, bounded, common_range};
use crate::safety::is_movable;

/// Whether the node is the top of a group.
pub fn is_group(plan: &Plan) -> bool {
    match &*plan.node {
        Node::Join(join) => {
            !matches!(join.kind, JoinKind::Full | JoinKind::Single)
                && plan.exprs().into_iter().all(is_movable)
        }
        Node::Filter { input, predicates } => predicates.iter().all(is_movable) && is_group(input),
        _ => false,
    }
}

pub fn reorder(plan: &mut Plan, estimator: &mut Estimator) -> Result<()> {
    let mut graph = Graph::new(plan.take(), estimator)?;
    estimator.context.check_cancelled()?;
    let tree = search::cheapest(&graph);
    update_profiles(&graph, &tree, estimator);
    *plan = build(&mut graph, &tree);
    Ok(())
}

fn build(graph: &mut Graph, tree: &Tree) -> Plan {
    let Some((left, right)) = &tree.sides else {
        return graph.relations[tree.set.trailing_zeros() as usize].plan.take();
    };
    let (left_plan, right_plan) = (build(graph, left), build(graph, right));
    let mut predicates: Vec<Expr> = (graph.predicates.iter_mut())
        .filter(|predicate| predicate.reads & !tree.set == 0)
        .filter_map(|predicate| predicate.expr.take())
        .collect();
    predicates.sort_by_cached_key(Expr::can_fail);
    let attachment =
        graph.attached(right.set).and_then(|index| graph.relations[index].attachment.take());
    let mut plan = match attachment {
        Some(attachment) => {
            let mut joined = join(attachment.kind, left_plan, right_plan, attachment.conditions);
            joined.rows = bounded(left.rows * attachment.fanout);
            filter(joined, predicates)
        }
        None => {
            let mut conditions = equalities(graph, left.set, right.set);
            conditions.append(&mut predicates);
            join(JoinKind::Inner, left_plan, right_plan, conditions)
        }
    };
    plan.rows = tree.rows;
    plan
}

/// One equality for each class that has members on both sides. Each side is represented by its
/// largest relation, which gains most from a run-time filter on the key.
fn equalities(graph: &Graph, left: Set, right: Set) -> Vec<Expr> {
    let equality = |class: &Class| {
        let representative = |side: Set| {
            let present = class.members.iter().filter(|member| side >> member.relation & 1 == 1);
            let rows = |member: &&Member| graph.relations[member.relation].rows;
            Some(present.max_by(|a, b| rows(a).total_cmp(&rows(b)))?.expr.clone())
        };
        Some(Expr::compare(CompareOp::Eq, representative(left)?, representative(right)?))
    };
    graph.classes.iter().filter_map(equality).collect()
}

/// Makes the columns' profiles describe the group's result.
fn update_profiles(graph: &Graph, tree: &Tree, estimator: &mut Estimator) {
    for index in members(tree.set) {
        let relation = &graph.relations[index];
        for id in &relation.columns {
            let profile = estimator.profile(*id);
            profile.distinct = profile.distinct.min(tree.rows);
            profile.distributes &= tree.largest == index;
        }
    }
    for (index, class) in graph.classes.iter().enumerate() {
        let range = common_range(class.members.iter().map(|member| &member.profile));
        let each = class.members.iter().map(|member| member.profile.distinct_within(range));
        let distinct = each.fold(tree.rows, f64::min);
        for id in class.members.iter().filter_map(|member| member.expr.as_column()) {
            let profile = estimator.profile(id);
            (profile.distinct, profile.nulls, profile.range) = (distinct, 0.0, range);
            profile.distributes |= tree.key == Some(index);
        }
    }
}
