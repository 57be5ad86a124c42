//! What makes two queries the same one, and what rules a query out.
//!
//! The key is the text and a transcript of the bound plan. The plan has every name resolved, every
//! view expanded, and every parameter and variable in its place as a constant.

use std::collections::HashSet;
use std::hash::{Hash, Hasher};
use std::mem::discriminant;
use std::ptr;
use std::sync::Arc;

use threescore_binder::{BoundQuery, is_mask};
use threescore_plan::{Expr, JoinKind, Node, Plan, Query, SubqueryKind};
use threescore_storage::{Catalog, Oid, Table};
use threescore_types::Value;

use crate::plans::{Dependence, dependence, each_expr, each_node};

/// The bits of a negative `result_cache_hit`.
pub mod reason {
    pub const OFF_FOR_DATABASE: i32 = 1;
    pub const OFF_FOR_SESSION: i32 = 2;
    pub const NO_TABLE: i32 = 4;
    pub const ROW_SECURITY: i32 = 8;
    pub const NOT_A_STORED_TABLE: i32 = 16;
    pub const NOT_DETERMINISTIC: i32 = 32;
    pub const RESULT_TOO_LARGE: i32 = 64;
    pub const ROW_TOO_LARGE: i32 = 128;
    pub const MASKING: i32 = 256;
}

/// The names of the set-returning functions that read only their arguments start so.
const PURE_SET_FUNCTIONS: [&str; 5] = ["generate_", "json", "regexp_", "string_", "unnest"];

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Key {
    pub database: Oid,
    pub transcript: Arc<[u8]>,
}

/// The tables that a plan reads, and the reasons in it against caching. What a row filter or a mask
/// calls is left out, as each is a reason of its own.
pub fn inspect<'a>(bound: &'a BoundQuery, catalog: &Catalog) -> (Vec<&'a Arc<Table>>, i32) {
    let (plan, mut tables, mut reasons) = (&bound.query.plan, Vec::new(), 0);
    let of_policies = if bound.filtered { policy_nodes(plan) } else { HashSet::new() };
    each_node(plan, &mut |plan| {
        match &*plan.node {
            _ if of_policies.contains(&ptr::from_ref(plan)) => return,
            Node::Scan(scan) => {
                tables.push(&scan.table);
                if catalog.schema(scan.table.schema).is_none_or(|schema| schema.temporary) {
                    reasons |= reason::NOT_A_STORED_TABLE;
                }
            }
            Node::Batches { .. } | Node::Files(_) => reasons |= reason::NOT_A_STORED_TABLE,
            Node::ProjectSet { calls, .. } => {
                let is_pure = |name: &str| PURE_SET_FUNCTIONS.iter().any(|it| name.starts_with(it));
                if !calls.iter().all(|call| is_pure(&call.function.name)) {
                    reasons |= reason::NOT_DETERMINISTIC;
                }
            }
            _ => {}
        }
        let varies = |expr: &Expr| dependence(expr) == Dependence::Circumstances && !is_mask(expr);
        if plan.exprs().into_iter().any(|expr| expr.any(&varies)) {
            reasons |= reason::NOT_DETERMINISTIC;
        }
    });
    if tables.is_empty() && reasons & reason::NOT_A_STORED_TABLE == 0 {
        reasons |= reason::NO_TABLE;
    }
    (tables, reasons)
}

/// The row filters of a bound plan, with their subqueries.
fn policy_nodes(plan: &Plan) -> HashSet<*const Plan> {
    let mut nodes = HashSet::new();
    each_node(plan, &mut |plan| {
        if let Node::Barrier { input: filter } = &*plan.node
            && let Node::Filter { input: rows, .. } = &*filter.node
        {
            each_node(filter, &mut |node| nodes.extend([ptr::from_ref(node)]));
            nodes.remove(&ptr::from_ref(rows));
        }
    });
    nodes
}

impl Key {
    /// `circumstances` are the text, and the settings that affect results.
    pub fn new(database: Oid, circumstances: impl Hash, query: &Query) -> Self {
        let mut transcript = Transcript(Vec::with_capacity(4096));
        (circumstances, &query.output).hash(&mut transcript);
        query.output.iter().for_each(|id| query.columns.ty(*id).hash(&mut transcript));
        each_node(&query.plan, &mut |plan| transcript.node(plan));
        Self { database, transcript: transcript.0.into() }
    }
}

/// Keeps all that it is given, so that unlike hashes two transcripts never collide.
struct Transcript(Vec<u8>);

impl Hasher for Transcript {
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        self.0.len() as u64
    }
}

impl Transcript {
    fn node(&mut self, plan: &Plan) {
        discriminant(&*plan.node).hash(self);
        match &*plan.node {
            Node::Scan(scan) => (scan.table.id, &scan.columns, &scan.filters).hash(self),
            Node::Values { columns, rows } => (columns, rows).hash(self),
            Node::Files(scan) => (&scan.name, &scan.columns).hash(self),
            Node::Batches { name, columns, .. } => (name, columns).hash(self),
            Node::Filter { predicates, .. } => predicates.hash(self),
            Node::Project { columns, .. } => columns.hash(self),
            Node::ProjectSet { calls, ordinality, .. } => (calls, ordinality).hash(self),
            Node::Join(join) => {
                (discriminant(&join.kind), &join.conditions).hash(self);
                if let JoinKind::Mark { column, test } = &join.kind {
                    (column, test).hash(self);
                }
            }
            Node::Aggregate { groups, aggregates, .. } => (groups, aggregates).hash(self),
            Node::Window { partition, order, calls, .. } => (partition, order, calls).hash(self),
            Node::Barrier { .. } => {}
            Node::Sort { keys, .. } => keys.hash(self),
            Node::Limit { offset, fetch, .. } => (offset, fetch).hash(self),
            Node::UnionAll { columns, inputs } => {
                (columns, inputs.len()).hash(self);
                inputs.iter().for_each(|(_, listed)| listed.hash(self));
            }
            Node::With { id, output, .. } => (id, output).hash(self),
            Node::CteScan { id, columns } => (id, columns).hash(self),
            Node::Recursive { id, columns, seed, step, distinct } => {
                (id, columns, &seed.1, &step.1, distinct).hash(self);
            }
        }
        plan.exprs().into_iter().for_each(|expr| each_expr(expr, &mut |expr| self.unhashed(expr)));
    }

    /// What `Hash` leaves out of an expression: a subquery's kind, and where a list has its NULLs.
    fn unhashed(&mut self, expr: &Expr) {
        match expr {
            Expr::Constant(value, _) => self.kinds(std::slice::from_ref(value)),
            Expr::InList(_, values) => self.kinds(values),
            Expr::Subquery(subquery) => match &subquery.kind {
                SubqueryKind::Scalar(column) => (0_u8, column).hash(self),
                SubqueryKind::Exists => 1_u8.hash(self),
                SubqueryKind::Any(test) => (2_u8, test).hash(self),
            },
            _ => {}
        }
    }

    fn kinds(&mut self, values: &[Value]) {
        for value in values {
            value.is_null().hash(self);
            if let Value::List(inner) = value {
                self.kinds(inner);
            }
        }
    }
}
