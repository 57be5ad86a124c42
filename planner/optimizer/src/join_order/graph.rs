//! A group of joins as relations and the conditions between them, and the size of any subset.
//!
//! Equalities merge into classes, so `a = b AND b = c` also lets `a` join `c`, and is not counted
//! twice when all three meet. A subset's size does not depend on the order that produced it.

use std::collections::HashMap;

use itertools::Itertools;
use threescore_plan::{ColumnId, ColumnSet, CompareOp, Expr, Join, JoinKind, Node, Plan};
use threescore_storage::Distribution;
use threescore_types::Result;

use super::is_group;
use crate::construct::{filter, output_set};
use crate::estimate::{Estimator, Profile, bounded, common_range};
use crate::pushdown::implied_by_disjunction;

/// Relations, one to a bit.
pub type Set = u64;

/// A larger tree of joins is ordered in pieces of this many relations.
const RELATIONS_MAX: usize = Set::BITS as usize;

pub fn members(mut set: Set) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (set != 0).then(|| set.trailing_zeros() as usize)?;
        set &= set - 1;
        Some(lowest)
    })
}

#[derive(Default)]
pub struct Graph {
    pub relations: Vec<Relation>,
    pub classes: Vec<Class>,
    /// The conditions that are in no class.
    pub predicates: Vec<Predicate>,
    attached: Set,
}

pub struct Relation {
    pub plan: Plan,
    pub rows: f64,
    pub columns: ColumnSet,
    pub attachment: Option<Attachment>,
    /// The relations with which it shares a class.
    pub neighbours: Set,
    /// The class of the column that it is distributed by.
    pub key: Option<usize>,
    pub is_replicated: bool,
    /// For an earlier relation that it joins on several columns at once: by how much treating those
    /// as independent understates the join.
    composite: Vec<(usize, f64)>,
}

pub struct Attachment {
    pub kind: JoinKind,
    pub conditions: Vec<Expr>,
    pub requires: Set,
    pub fanout: f64,
    pub has_key: bool,
}

/// Expressions that are all equal, at most one from each relation.
pub struct Class {
    pub members: Vec<Member>,
    relations: Set,
}

pub struct Member {
    pub relation: usize,
    pub expr: Expr,
    pub profile: Profile,
}

pub struct Predicate {
    /// Taken when it is placed.
    pub expr: Option<Expr>,
    pub reads: Set,
    /// What each operand reads, if it is an equality.
    pub operands: Option<(Set, Set)>,
    selectivity: f64,
}

impl Graph {
    pub fn new(plan: Plan, estimator: &mut Estimator) -> Result<Self> {
        let mut graph = Self::default();
        let mut conditions = Vec::new();
        graph.flatten(plan, RELATIONS_MAX, &mut conditions);
        let mut owners = HashMap::new();
        for (index, relation) in graph.relations.iter_mut().enumerate() {
            estimator.visit(&mut relation.plan)?;
            relation.rows = relation.plan.rows;
            owners.extend(relation.columns.iter().map(|id| (*id, index)));
        }
        let owners = Owners(owners);
        graph.describe_attachments(&owners, estimator);
        let mut equal = Vec::new();
        for condition in conditions {
            graph.add_condition(condition, &owners, &mut equal, estimator);
        }
        equal.into_iter().for_each(|exprs| graph.add_class(exprs, &owners, estimator));
        graph.find_composite_keys();
        Ok(graph)
    }

    /// Adds at most `room` relations.
    fn flatten(&mut self, plan: Plan, room: usize, conditions: &mut Vec<Expr>) {
        if room < 2 || !is_group(&plan) {
            return self.add_relation(plan, None);
        }
        match *plan.node {
            Node::Filter { input, predicates } => {
                self.flatten(input, room, conditions);
                conditions.extend(predicates);
            }
            Node::Join(Join { kind, left, right, conditions: on, .. }) => {
                let first = self.relations.len();
                self.flatten(left, room - 1, conditions);
                if kind == JoinKind::Inner {
                    self.flatten(right, room - (self.relations.len() - first), conditions);
                    conditions.extend(on);
                } else {
                    let requires = 1 << first;
                    let attachment =
                        Attachment { kind, conditions: on, requires, fanout: 1.0, has_key: false };
                    self.attached |= 1 << self.relations.len();
                    self.add_relation(right, Some(attachment));
                }
            }
            other => self.add_relation(other.into(), None),
        }
    }

    fn add_relation(&mut self, plan: Plan, attachment: Option<Attachment>) {
        let mut columns = output_set(&plan);
        if let Some(Attachment { kind: JoinKind::Mark { column, .. }, .. }) = &attachment {
            columns.insert(*column);
        }
        let is_replicated = matches!(&*plan.node, Node::Scan(scan) if scan.table.distribution == Distribution::Replicate);
        self.relations.push(Relation {
            plan,
            rows: 1.0,
            columns,
            attachment,
            neighbours: 0,
            key: None,
            is_replicated,
            composite: Vec::new(),
        });
    }

    fn describe_attachments(&mut self, owners: &Owners, estimator: &Estimator) {
        for (index, relation) in self.relations.iter_mut().enumerate() {
            let Some(attachment) = &mut relation.attachment else { continue };
            let test = match &attachment.kind {
                JoinKind::Mark { test, .. } => test.as_ref(),
                _ => None,
            };
            let exprs = attachment.conditions.iter().chain(test);
            let reads = exprs.fold(0, |set, expr| set | owners.of(expr)) & !(1 << index);
            if reads != 0 {
                attachment.requires = reads;
            }
            let matching =
                estimator.matching(&attachment.conditions, &relation.columns, relation.rows);
            attachment.has_key = matching.has_key || test.is_some();
            attachment.fanout = matching.fanout(&attachment.kind);
        }
    }

    fn add_condition(
        &mut self,
        condition: Expr,
        owners: &Owners,
        equal: &mut Vec<Vec<Expr>>,
        estimator: &Estimator,
    ) {
        let reads = owners.of(&condition);
        let is_free = reads & self.attached == 0;
        if is_free && reads.count_ones() <= 1 {
            return self.restrict(members(reads).next().unwrap_or(0), condition, estimator);
        }
        let operands = match &condition {
            Expr::Compare(CompareOp::Eq | CompareOp::NotDistinct, a, b) => {
                Some((owners.of(a), owners.of(b)))
            }
            _ => None,
        };
        match condition {
            Expr::Compare(CompareOp::Eq, a, b)
                if is_free
                    && operands
                        .is_some_and(|(a, b)| a.is_power_of_two() && b.is_power_of_two()) =>
            {
                let joined = equal.extract_if(.., |exprs| exprs.contains(&a) || exprs.contains(&b));
                let mut merged: Vec<Expr> = joined.flatten().collect();
                merged.extend([*a, *b]);
                equal.push(merged.into_iter().unique().collect());
            }
            condition => {
                // What an OR implies for one relation has already thinned that relation.
                let implied = members(reads).filter_map(|index| {
                    implied_by_disjunction(&condition, &self.relations[index].columns)
                });
                let counted: f64 = implied.map(|expr| estimator.selectivity(&expr)).product();
                let selectivity = (estimator.selectivity(&condition) / counted).min(1.0);
                self.predicates.push(Predicate {
                    expr: Some(condition),
                    reads,
                    operands,
                    selectivity,
                });
            }
        }
    }

    fn restrict(&mut self, index: usize, predicate: Expr, estimator: &Estimator) {
        let relation = &mut self.relations[index];
        relation.rows = bounded(relation.rows * estimator.selectivity(&predicate));
        relation.plan = filter(relation.plan.take(), vec![predicate]);
        relation.plan.rows = relation.rows;
    }

    fn add_class(&mut self, exprs: Vec<Expr>, owners: &Owners, estimator: &Estimator) {
        let mut class = Class { members: Vec::new(), relations: 0 };
        for expr in exprs {
            let relation = owners.of(&expr).trailing_zeros() as usize;
            if let Some(twin) = class.members.iter().find(|member| member.relation == relation) {
                self.restrict(
                    relation,
                    Expr::compare(CompareOp::Eq, twin.expr.clone(), expr),
                    estimator,
                );
                continue;
            }
            let mut profile = estimator.profile_of(&expr);
            profile.distinct = profile.distinct.min(self.relations[relation].rows);
            if profile.distributes {
                self.relations[relation].key = Some(self.classes.len());
            }
            class.relations |= 1 << relation;
            class.members.push(Member { relation, expr, profile });
        }
        members(class.relations)
            .for_each(|index| self.relations[index].neighbours |= class.relations);
        self.classes.push(class);
    }

    fn find_composite_keys(&mut self) {
        for later in 0..self.relations.len() {
            for earlier in
                members(self.relations[later].neighbours).take_while(|index| *index < later)
            {
                let pair: Set = 1 << earlier | 1 << later;
                let (mut keys, mut widest, mut most) = (1.0, 1.0_f64, f64::INFINITY);
                for class in self.classes.iter().filter(|class| class.relations & pair == pair) {
                    let distinct = 1.0 / class.selectivity(pair);
                    keys *= distinct;
                    widest = widest.max(distinct);
                    most = class.profiles(pair).map(Profile::source_rows).fold(most, f64::min);
                }
                let understated = keys / most.max(widest);
                if understated > 1.0 {
                    self.relations[later].composite.push((earlier, understated));
                }
            }
        }
    }

    /// The relation, if the set is one attached relation on its own.
    pub fn attached(&self, set: Set) -> Option<usize> {
        (set.is_power_of_two() && set & self.attached != 0).then(|| set.trailing_zeros() as usize)
    }

    /// The rows of the join of two or more relations.
    pub fn rows(&self, set: Set) -> f64 {
        // In logarithms, since the cross product of many tables is past any float.
        let mut rows = 0.0;
        for relation in members(set).map(|index| &self.relations[index]) {
            let own =
                relation.attachment.as_ref().map_or(relation.rows, |attachment| attachment.fanout);
            let partners = relation.composite.iter().filter(|(earlier, _)| set >> earlier & 1 == 1);
            rows += (own * partners.map(|(_, understated)| *understated).fold(1.0, f64::max)).ln();
        }
        for class in self.classes.iter().filter(|class| (class.relations & set).count_ones() > 1) {
            rows += class.selectivity(set).ln();
        }
        for predicate in self.predicates.iter().filter(|predicate| predicate.reads & !set == 0) {
            rows += predicate.selectivity.ln();
        }
        bounded(rows.exp())
    }
}

impl Class {
    fn profiles(&self, set: Set) -> impl Iterator<Item = &Profile> {
        let present = self.members.iter().filter(move |member| set >> member.relation & 1 == 1);
        present.map(|member| &member.profile)
    }

    /// The chance that one row from each of these relations has the same key.
    fn selectivity(&self, set: Set) -> f64 {
        let range = common_range(self.profiles(set));
        let shared = self
            .profiles(set)
            .map(|profile| profile.distinct_within(range))
            .fold(f64::INFINITY, f64::min);
        self.profiles(set).fold(shared, |chance, profile| chance / profile.distinct)
    }
}

/// The relation that yields each column.
struct Owners(HashMap<ColumnId, usize>);

impl Owners {
    fn of(&self, expr: &Expr) -> Set {
        expr.columns().iter().filter_map(|id| self.0.get(id)).fold(0, |set, index| set | 1 << index)
    }
}
