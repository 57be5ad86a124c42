//! Shorthands for making plan nodes.

use crate::{ColumnId, ColumnSet, Expr, Join, JoinKind, Node, Plan};

pub fn filter(input: Plan, predicates: Vec<Expr>) -> Plan {
    if predicates.is_empty() { input } else { Node::Filter { input, predicates }.into() }
}

pub fn join(kind: JoinKind, left: Plan, right: Plan, conditions: Vec<Expr>) -> Plan {
    Node::Join(Join { kind, left, right, conditions, lateral: false }).into()
}

pub fn project(input: Plan, columns: Vec<(ColumnId, Expr)>) -> Plan {
    Node::Project { input, columns }.into()
}

/// Entries of a `Project` or a GROUP BY that hand these columns on unchanged.
pub fn passing(columns: impl IntoIterator<Item = ColumnId>) -> Vec<(ColumnId, Expr)> {
    columns.into_iter().map(|id| (id, Expr::Column(id))).collect()
}

/// The input's columns, then these.
pub fn extend(input: Plan, added: Vec<(ColumnId, Expr)>) -> Plan {
    let mut columns = passing(input.output());
    columns.extend(added);
    project(input, columns)
}

/// Makes a `Project` hand on these columns of its input too.
pub fn pass_also(columns: &mut Vec<(ColumnId, Expr)>, more: impl IntoIterator<Item = ColumnId>) {
    let mut listed: ColumnSet = columns.iter().map(|(id, _)| *id).collect();
    columns.extend(passing(more.into_iter().filter(|id| listed.insert(*id))));
}

/// One row of no columns.
pub fn one_row() -> Plan {
    Node::Values { columns: Vec::new(), rows: vec![Vec::new()] }.into()
}

pub fn no_rows(columns: Vec<ColumnId>) -> Plan {
    Node::Values { columns, rows: Vec::new() }.into()
}
