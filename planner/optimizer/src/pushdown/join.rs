//! Predicates at joins: which side each may go to, and how one can change the join's kind.

use threescore_plan::{ColumnId, ColumnSet, CompareOp, Expr, Join, JoinKind, Node, Plan};

use super::implied::{across_equalities, across_join, implied_by_disjunction};
use super::{Pushdown, divide, in_trial_order};
use crate::construct::{extend, filter, output_set};
use crate::fold::constant;
use crate::safety::{is_movable, is_never_null, is_pure, required_columns};

impl Pushdown<'_> {
    pub(super) fn push_join(&mut self, plan: &mut Plan, mut predicates: Vec<Expr>) {
        let Node::Join(join) = &mut *plan.node else { return };
        if let Some(decided) = self.narrow_kind(join, &mut predicates) {
            // What the join no longer yields is now constant, for whatever still reads it.
            *plan = extend(plan.take(), decided);
            return self.push(plan, predicates);
        }
        let kept = match join.kind {
            JoinKind::Inner => {
                let mut all = Vec::new();
                gather_conditions(plan, &mut all);
                all.append(&mut predicates);
                if all.iter().any(|predicate| constant(predicate).is_some()) {
                    return self.push(plan, all);
                }
                let (mut movable, kept): (Vec<_>, _) = all.into_iter().partition(is_movable);
                movable.extend(across_equalities(&movable));
                self.distribute(plan, movable);
                kept
            }
            JoinKind::Full => {
                self.push(&mut join.left, Vec::new());
                self.push(&mut join.right, Vec::new());
                predicates
            }
            _ => self.push_one_sided(join, predicates),
        };
        *plan = filter(plan.take(), in_trial_order(kept));
    }

    /// Puts each predicate at the lowest of a tree of inner joins that has all its columns.
    fn distribute(&mut self, plan: &mut Plan, predicates: Vec<Expr>) {
        let Node::Join(join @ Join { kind: JoinKind::Inner, .. }) = &mut *plan.node else {
            return self.push(plan, predicates);
        };
        let (left, right) = (output_set(&join.left), output_set(&join.right));
        let (mut to_left, mut to_right) = (Vec::new(), Vec::new());
        for predicate in predicates {
            let columns = predicate.columns();
            if columns.is_subset(&left) {
                to_left.push(predicate);
            } else if columns.is_subset(&right) {
                to_right.push(predicate);
            } else {
                to_left.extend(self.implied(&predicate, &left));
                to_right.extend(self.implied(&predicate, &right));
                join.conditions.push(predicate);
            }
        }
        join.conditions = in_trial_order(std::mem::take(&mut join.conditions));
        self.distribute(&mut join.left, to_left);
        self.distribute(&mut join.right, to_right);
    }

    fn implied(&self, predicate: &Expr, columns: &ColumnSet) -> Vec<Expr> {
        self.rewritten(Vec::from_iter(implied_by_disjunction(predicate, columns)), &|_| None)
    }

    /// For the joins that keep or drop each left row on its own. Returns what stays above.
    fn push_one_sided(&mut self, join: &mut Join, predicates: Vec<Expr>) -> Vec<Expr> {
        let (left, right) = (output_set(&join.left), output_set(&join.right));
        let drops_rows = matches!(join.kind, JoinKind::Semi | JoinKind::Anti);
        let (mut to_left, kept) = divide(predicates, |predicate| {
            predicate.columns().is_subset(&left) && (!drops_rows || is_movable(predicate))
        });
        kept.iter().for_each(|predicate| to_left.extend(self.implied(predicate, &left)));
        let mut to_right = Vec::new();
        for condition in Expr::And(std::mem::take(&mut join.conditions)).conjuncts() {
            let columns = condition.columns();
            if is_pure(&condition) && columns.is_subset(&right) {
                to_right.push(condition);
            } else if is_pure(&condition) && join.kind == JoinKind::Semi && columns.is_subset(&left)
            {
                to_left.push(condition);
            } else {
                to_right.extend(self.implied(&condition, &right));
                join.conditions.push(condition);
            }
        }
        join.conditions = in_trial_order(std::mem::take(&mut join.conditions));
        self.push(&mut join.left, to_left);
        to_right.extend(across_join(&join.left, &left, &join.conditions));
        self.push(&mut join.right, to_right);
        kept
    }

    /// Makes a semi or anti join of one whose output a predicate reduces to that, and removes the
    /// predicate. Returns the values of the columns that the join no longer yields.
    fn narrow_kind(
        &self,
        join: &mut Join,
        predicates: &mut Vec<Expr>,
    ) -> Option<Vec<(ColumnId, Expr)>> {
        match &mut join.kind {
            JoinKind::Mark { column, test } => {
                let (column, mark) = (*column, Expr::Column(*column));
                let two_valued = test.as_ref().is_none_or(|test| {
                    let known =
                        |side| is_never_null(side, &join.left) || is_never_null(side, &join.right);
                    matches!(test, Expr::Compare(CompareOp::Eq, a, b) if known(a) && known(b))
                });
                let negated = mark.clone().negate();
                let at = (predicates.iter()).position(|predicate| {
                    *predicate == mark || (two_valued && *predicate == negated)
                })?;
                let matched = predicates.remove(at) == mark;
                join.conditions.extend(test.take());
                join.kind = if matched { JoinKind::Semi } else { JoinKind::Anti };
                Some(vec![(column, Expr::boolean(matched))])
            }
            JoinKind::Left if predicates.iter().any(|expr| matches!(expr, Expr::IsNull(_))) => {
                let right = output_set(&join.right);
                let matched = &required_columns(&join.conditions) & &right;
                let at = predicates.iter().position(|predicate| {
                    matches!(predicate, Expr::IsNull(operand)
                        if operand.as_column().is_some_and(|id| matched.contains(&id)))
                })?;
                predicates.remove(at);
                join.kind = JoinKind::Anti;
                let null = |id| (id, Expr::null(self.folder.columns.ty(id).clone()));
                Some(right.into_iter().map(null).collect())
            }
            _ => None,
        }
    }
}

/// Takes the conditions out of a tree of inner joins, lowest first.
fn gather_conditions(plan: &mut Plan, conditions: &mut Vec<Expr>) {
    if let Node::Join(join @ Join { kind: JoinKind::Inner, .. }) = &mut *plan.node {
        gather_conditions(&mut join.left, conditions);
        gather_conditions(&mut join.right, conditions);
        conditions.extend(Expr::And(std::mem::take(&mut join.conditions)).conjuncts());
    }
}
