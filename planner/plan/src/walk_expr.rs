//! Visiting and rewriting expressions.
//!
//! A subquery's plan is not a child of its expression, but the test of an `ANY` is.

use crate::walk_plan::Usage;
use crate::{ColumnId, ColumnSet, Expr, SubqueryKind};
use threescore_functions::Volatility;

/// One body for the shared and the mutable visitor.
macro_rules! visit_children {
    ($expr:expr, $visit:ident $(, $mutable:tt)?) => {
        match $expr {
            Expr::Column(_) | Expr::Constant(..) => {}
            Expr::Call(_, operands)
            | Expr::And(operands)
            | Expr::Or(operands)
            | Expr::Coalesce(operands) => {
                for operand in operands {
                    $visit(operand);
                }
            }
            Expr::Compare(_, first, second) | Expr::Let { value: first, body: second, .. } => {
                $visit(first);
                $visit(second);
            }
            Expr::Not(operand) | Expr::IsNull(operand) | Expr::InList(operand, _) => $visit(operand),
            Expr::Case(branches, otherwise) => {
                for (condition, result) in branches {
                    $visit(condition);
                    $visit(result);
                }
                $visit(otherwise);
            }
            Expr::Subquery(subquery) => {
                if let SubqueryKind::Any(test) = &$($mutable)? subquery.kind {
                    $visit(test);
                }
            }
        }
    };
}

impl Expr {
    /// Visits the operands in the order of their evaluation.
    pub fn for_each_child<'a>(&'a self, mut visit: impl FnMut(&'a Expr)) {
        visit_children!(self, visit)
    }

    pub fn for_each_child_mut<'a>(&'a mut self, mut visit: impl FnMut(&'a mut Expr)) {
        visit_children!(self, visit, mut)
    }

    pub fn children(&self) -> Vec<&Expr> {
        let mut children = Vec::new();
        self.for_each_child(|child| children.push(child));
        children
    }

    pub fn children_mut(&mut self) -> Vec<&mut Expr> {
        let mut children = Vec::new();
        self.for_each_child_mut(|child| children.push(child));
        children
    }

    /// Whether this expression or one inside it passes the test.
    pub fn any(&self, test: &impl Fn(&Expr) -> bool) -> bool {
        let mut found = test(self);
        self.for_each_child(|child| found = found || child.any(test));
        found
    }

    /// The columns that it needs from outside: not those that a `Let` or a subquery defines.
    pub fn columns(&self) -> ColumnSet {
        let mut usage = Usage::default();
        usage.add_expr(self);
        usage.free()
    }

    pub fn has_subquery(&self) -> bool {
        self.any(&|expr| matches!(expr, Expr::Subquery(_)))
    }

    /// Whether two evaluations on one row can differ.
    pub fn is_volatile(&self) -> bool {
        self.any(&|expr| match expr {
            Expr::Call(function, _) => function.volatility == Volatility::Volatile,
            Expr::Subquery(subquery) => subquery.plan.any_expr(&Expr::is_volatile),
            _ => false,
        })
    }

    /// Whether some row can make it raise an error.
    pub fn can_fail(&self) -> bool {
        self.any(&|expr| match expr {
            Expr::Call(function, _) => function.fallible,
            Expr::Subquery(_) => true,
            _ => false,
        })
    }

    /// The operands of its ANDs, however nested, in order. TRUE has none.
    pub fn conjuncts(self) -> Vec<Expr> {
        let mut conjuncts = Vec::new();
        let mut pending = vec![self];
        while let Some(expr) = pending.pop() {
            match expr {
                Expr::And(operands) => pending.extend(operands.into_iter().rev()),
                expr if expr == Expr::boolean(true) => {}
                expr => conjuncts.push(expr),
            }
        }
        conjuncts
    }

    /// TRUE when there are no operands.
    pub fn and(mut operands: Vec<Expr>) -> Expr {
        match operands.len() {
            0 | 1 => operands.pop().unwrap_or(Expr::boolean(true)),
            _ => Expr::And(operands),
        }
    }

    /// FALSE when there are no operands.
    pub fn or(mut operands: Vec<Expr>) -> Expr {
        match operands.len() {
            0 | 1 => operands.pop().unwrap_or(Expr::boolean(false)),
            _ => Expr::Or(operands),
        }
    }

    /// Moves the expression out, leaving a placeholder to be overwritten.
    pub fn take(&mut self) -> Expr {
        std::mem::replace(self, Expr::And(Vec::new()))
    }

    /// Replaces each read of a column that has a replacement, inside subqueries too.
    pub fn substitute(&mut self, replacement: &impl Fn(ColumnId) -> Option<Expr>) {
        if let Expr::Column(id) = self {
            if let Some(expr) = replacement(*id) {
                *self = expr;
            }
            return;
        }
        if let Expr::Subquery(subquery) = self {
            subquery.plan.substitute(replacement);
        }
        self.for_each_child_mut(|child| child.substitute(replacement));
    }
}
