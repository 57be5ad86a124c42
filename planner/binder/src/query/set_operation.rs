//! UNION, INTERSECT and EXCEPT.
//!
//! A chain of unions is one operator. INTERSECT is a semi join and EXCEPT an anti join, in which
//! NULL equals NULL. With ALL, equal rows are first numbered, so that each matches only one.

use threescore_functions::WindowFunction;
use threescore_plan::{CompareOp, Expr, Join, JoinKind, Node, Plan};
use threescore_syntax::Span;
use threescore_syntax::ast::{self, SetExpr, SetOperator, SetQuantifier};
use threescore_types::{Result, SqlType, sql_error};

use super::{Output, Relation, Tail, extend, foreign_syntax};
use crate::binder::{Binder, Clause, Provenance};
use crate::coerce::Operand;
use crate::expr::without_parentheses;
use crate::position::body_span;
use crate::scope::ScopeItem;

/// An operand, with the place where it was written.
pub(super) type Branch = (Relation, Span);

pub(super) fn keeps_duplicates(quantifier: SetQuantifier) -> Result<bool> {
    match quantifier {
        SetQuantifier::All => Ok(true),
        SetQuantifier::Distinct | SetQuantifier::None => Ok(false),
        _ => Err(foreign_syntax()),
    }
}

/// The operands of a chain of unions. One that drops duplicates may take in any before it.
fn union_operands(mut body: &SetExpr, all: bool) -> Result<Vec<&SetExpr>> {
    let mut operands = Vec::new();
    while let SetExpr::SetOperation { op: SetOperator::Union, set_quantifier, left, right } = body {
        if !keeps_duplicates(*set_quantifier)? && all {
            break;
        }
        operands.push(&**right);
        body = left;
    }
    operands.push(body);
    operands.reverse();
    Ok(operands)
}

impl Binder<'_> {
    pub(super) fn bind_set_operation(&mut self, body: &SetExpr, tail: Tail) -> Result<Relation> {
        let SetExpr::SetOperation { op, set_quantifier, left, right } = body else {
            return self.bind_body(body, tail);
        };
        let all = keeps_duplicates(*set_quantifier)?;
        let relation = match op {
            SetOperator::Union => {
                let branches =
                    union_operands(body, all)?.into_iter().map(|it| self.bind_branch(it));
                let branches = branches.collect::<Result<_>>()?;
                self.union(branches, all)?
            }
            SetOperator::Intersect | SetOperator::Except => {
                let left = self.bind_branch(left)?;
                let right = self.without_recursion(&op.to_string(), |it| it.bind_branch(right))?;
                self.match_rows(*op, vec![left, right], all)?
            }
            SetOperator::Minus => return Err(foreign_syntax()),
        };
        self.push_level();
        if tail.order.is_empty() {
            return self.finish_level(relation, tail);
        }
        self.add_to_scope(ScopeItem::unnamed(relation.scope_columns()))?;
        tail.order.iter().try_for_each(|item| self.check_result_column(&item.expr))?;
        self.select_all(relation.plan, tail)
    }

    pub(super) fn bind_branch(&mut self, body: &SetExpr) -> Result<Branch> {
        Ok((self.bind_body(body, Tail::default())?, body_span(body)))
    }

    fn check_result_column(&mut self, item: &ast::Expr) -> Result<()> {
        if matches!(without_parentheses(item), ast::Expr::Identifier(_) | ast::Expr::Value(_)) {
            return Ok(());
        }
        self.bind_in(Clause::OrderBy, item)?;
        Err(sql_error!(FeatureNotSupported, "invalid UNION/INTERSECT/EXCEPT ORDER BY clause")
            .detail("Only result column names can be used, not expressions or functions.")
            .hint("Add the expression/function to every SELECT, or move the UNION into a FROM clause.")
            .at(self.locate(item)))
    }

    pub(super) fn check_widths(&self, first: &Relation, other: &Branch, what: &str) -> Result<()> {
        if first.outputs.len() == other.0.outputs.len() {
            return Ok(());
        }
        Err(sql_error!(SyntaxError, "each {what} query must have the same number of columns")
            .at(self.position(other.1)))
    }

    /// Casts each branch to the common types.
    fn align(
        &mut self,
        branches: Vec<Branch>,
        what: &str,
        is_union_all: bool,
    ) -> Result<Vec<Relation>> {
        branches.iter().try_for_each(|other| self.check_widths(&branches[0].0, other, what))?;
        let mut rows = vec![Vec::new(); branches.len()];
        for place in 0..branches[0].0.outputs.len() {
            let operand =
                |(it, span): &Branch| Operand { expr: it.outputs[place].value(), span: *span };
            let mut operands: Vec<Operand> = branches.iter().map(operand).collect();
            // PostgreSQL resolves the operands in pairs, so two literals are text whatever follows.
            // T-SQL writes rows of literals with UNION ALL, and there NULL fits any type.
            let null = Expr::null(SqlType::Unknown);
            if operands[..2].iter().all(|operand| self.ty(&operand.expr) == SqlType::Unknown)
                && !(is_union_all && operands[..2].iter().all(|operand| operand.expr == null))
            {
                operands[0].expr = self.settle(operands[0].expr.take())?;
            }
            let (values, _) = self.unify(operands, what)?;
            rows.iter_mut().zip(values).for_each(|(row, value)| row.push(value));
        }
        let aligned = branches.into_iter().zip(rows);
        Ok(aligned.map(|((branch, _), values)| self.with_values(branch, values)).collect())
    }

    /// A relation with these values, computed from its rows, in the place of its columns.
    pub(crate) fn with_values(&mut self, relation: Relation, values: Vec<Expr>) -> Relation {
        let Relation { plan, mut outputs, order } = relation;
        let mut computed = Vec::new();
        for (output, value) in outputs.iter_mut().zip(values) {
            output.literal = None;
            if value.as_column() != Some(output.id) {
                output.id = self.column_for(value, &output.name, &mut computed);
            }
        }
        Relation { plan: extend(plan, computed), outputs, order }
    }

    pub(super) fn union(&mut self, branches: Vec<Branch>, all: bool) -> Result<Relation> {
        let branches = self.align(branches, "UNION", all)?;
        let mut outputs = Vec::new();
        for (place, first) in branches[0].outputs.iter().enumerate() {
            let id = self.columns.add_like(first.id);
            if branches.iter().all(|it| self.provenance_of(it.outputs[place].id).declared) {
                self.provenance.insert(id, Provenance { origin: None, declared: true });
            }
            outputs.push(Output::new(&first.name, id));
        }
        let columns = outputs.iter().map(|output| output.id).collect();
        let inputs =
            branches.into_iter().map(|it| (it.ids(), it.plan)).map(|(ids, plan)| (plan, ids));
        let mut plan = Node::UnionAll { columns, inputs: inputs.collect() }.into();
        if !all {
            plan = self.distinct(plan, &mut outputs)?;
        }
        Ok(Relation::unordered(plan, outputs))
    }

    fn match_rows(
        &mut self,
        op: SetOperator,
        branches: Vec<Branch>,
        all: bool,
    ) -> Result<Relation> {
        let mut branches = self.align(branches, &op.to_string(), false)?;
        let (right, right_keys, _) = self.row_keys(branches.remove(1), all)?;
        let (left, left_keys, mut outputs) = self.row_keys(branches.remove(0), all)?;
        let pairs = left_keys.into_iter().zip(right_keys);
        let conditions = pairs.map(|(l, r)| Expr::compare(CompareOp::NotDistinct, l, r)).collect();
        let kind = if op == SetOperator::Intersect { JoinKind::Semi } else { JoinKind::Anti };
        let mut plan = Node::Join(Join { kind, left, right, conditions, lateral: false }).into();
        if !all {
            plan = self.distinct(plan, &mut outputs)?;
        }
        Ok(Relation::unordered(plan, outputs))
    }

    /// What identifies a row: its values, and with `numbered` which of the equal rows it is.
    fn row_keys(
        &mut self,
        rows: Relation,
        numbered: bool,
    ) -> Result<(Plan, Vec<Expr>, Vec<Output>)> {
        let keys = rows.ids().into_iter().map(|id| self.key(Expr::Column(id)));
        let (mut keys, mut plan) = (keys.collect::<Result<Vec<_>>>()?, rows.plan);
        if numbered {
            let number;
            (plan, number) =
                self.number_rows(plan, WindowFunction::RowNumber, keys.clone(), Vec::new());
            keys.push(Expr::Column(number));
        }
        Ok((plan, keys, rows.outputs))
    }
}
