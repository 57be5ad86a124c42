//! The share of rows that predicates keep, by the textbook: values are spread evenly, and columns
//! are independent. Predicates on one column are not: each narrows the profile that the next sees.

use std::collections::HashMap;

use threescore_plan::{ColumnId, CompareOp, Expr};
use threescore_types::{SqlType, Value};

use super::Estimator;
use super::profile::{Profile, Range, as_number};

const UNKNOWN_INEQUALITY: f64 = 1.0 / 3.0;
const UNKNOWN_FUNCTION: f64 = 0.2;
const UNKNOWN_BOOLEAN: f64 = 0.5;

/// The profiles that the predicates so far have changed.
pub type Narrowed = HashMap<ColumnId, Profile>;

impl Estimator<'_> {
    pub fn selectivity(&self, predicate: &Expr) -> f64 {
        self.narrow(predicate, &mut Narrowed::new())
    }

    pub(super) fn narrow_all(&self, predicates: &[Expr], narrowed: &mut Narrowed) -> f64 {
        predicates.iter().map(|predicate| self.narrow(predicate, narrowed)).product()
    }

    fn narrow(&self, predicate: &Expr, narrowed: &mut Narrowed) -> f64 {
        let current = |expr: &Expr| {
            let changed = expr.as_column().and_then(|id| narrowed.get(&id));
            changed.copied().unwrap_or_else(|| self.profile_of(expr))
        };
        let (operand, (share, profile)) = match predicate {
            Expr::Compare(op, operand, value) => match &**value {
                Expr::Constant(value, ty) => (operand, compared(current(operand), *op, value, ty)),
                other => return between_columns(*op, current(operand), current(other)),
            },
            Expr::InList(operand, values) => {
                (operand, among(current(operand), values, &operand.ty(self.columns)))
            }
            Expr::IsNull(operand) => {
                let profile = current(operand);
                return if profile.origin.is_some() { profile.nulls } else { UNKNOWN_FUNCTION };
            }
            Expr::And(operands) => return self.narrow_all(operands, narrowed),
            Expr::Or(operands) => {
                let missed = operands.iter().map(|operand| 1.0 - self.selectivity(operand));
                return 1.0 - missed.product::<f64>();
            }
            Expr::Not(operand) => return 1.0 - self.selectivity(operand),
            Expr::Constant(value, _) => return f64::from(*value == Value::Bool(true)),
            Expr::Call(..) => return UNKNOWN_FUNCTION,
            _ => return UNKNOWN_BOOLEAN,
        };
        narrowed.extend(operand.as_column().map(|id| (id, profile)));
        share.clamp(0.0, 1.0)
    }
}

/// Whether the formulas here know more of the predicate than a default.
pub fn is_understood(predicate: &Expr) -> bool {
    match predicate {
        Expr::Compare(_, a, b) => a.as_column().is_some() && matches!(**b, Expr::Constant(..)),
        Expr::InList(operand, _) | Expr::IsNull(operand) => operand.as_column().is_some(),
        Expr::And(operands) | Expr::Or(operands) => operands.iter().all(is_understood),
        Expr::Not(operand) => is_understood(operand),
        _ => false,
    }
}

fn among(profile: Profile, values: &[Value], ty: &SqlType) -> (f64, Profile) {
    let distinct = (values.len() as f64).clamp(1.0, profile.distinct);
    let points = values.iter().filter_map(|value| as_number(value, ty));
    let range = points.map(|point| Range { low: point, high: point }).reduce(Range::union);
    let share = (1.0 - profile.nulls) * distinct / profile.distinct;
    (share, Profile { distinct, nulls: 0.0, range, ..profile })
}

fn compared(profile: Profile, op: CompareOp, value: &Value, ty: &SqlType) -> (f64, Profile) {
    let present = 1.0 - profile.nulls;
    let bounded = match (op, as_number(value, ty)) {
        (CompareOp::Eq | CompareOp::NotDistinct, _) => {
            return among(profile, std::slice::from_ref(value), ty);
        }
        (CompareOp::NotEq | CompareOp::Distinct, _) => {
            return (present * (1.0 - 1.0 / profile.distinct.max(2.0)), profile);
        }
        (CompareOp::Lt | CompareOp::LtEq, Some(high)) => Range { high, ..Range::ALL },
        (CompareOp::Gt | CompareOp::GtEq, Some(low)) => Range { low, ..Range::ALL },
        _ => return (present * UNKNOWN_INEQUALITY, profile),
    };
    let Some(own) = profile.range else { return (present * UNKNOWN_INEQUALITY, profile) };
    let mut share = profile.share_within(bounded);
    if matches!(op, CompareOp::Lt | CompareOp::Gt) && share < 1.0 {
        share = (share - 1.0 / profile.distinct).max(share / 2.0);
    }
    let range = (share > 0.0).then(|| own.intersection(bounded));
    let distinct = (profile.distinct * share).max(1.0);
    (present * share, Profile { distinct, nulls: 0.0, range, ..profile })
}

fn between_columns(op: CompareOp, a: Profile, b: Profile) -> f64 {
    let equal = 1.0 / a.distinct.max(b.distinct);
    match op {
        CompareOp::Eq | CompareOp::NotDistinct => equal,
        CompareOp::NotEq | CompareOp::Distinct => (1.0 - equal).max(UNKNOWN_BOOLEAN),
        _ => UNKNOWN_INEQUALITY,
    }
}
