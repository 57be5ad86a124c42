//! Subqueries inside expressions. They stay subqueries here; the optimizer makes joins of them.

use threescore_plan::{Expr, Node, Plan, Subquery, SubqueryKind};
use threescore_syntax::ast;
use threescore_types::{Result, SqlType, Value, bail};

use super::Lets;
use super::array::multidimensional;
use super::compare::comparison_of;
use crate::binder::{Binder, Clause, Provenance};
use crate::coerce::{Operand, type_name};
use crate::position::query_span;
use crate::query::Relation;
use crate::scope::ScopeColumn;

impl Binder<'_> {
    fn bind_subquery(&mut self, query: &ast::Query) -> Result<Relation> {
        match self.level().clause {
            Clause::Check => bail!(FeatureNotSupported, "cannot use subquery in check constraint"),
            clause if !clause.allows_subqueries() => {
                let place = clause.place().trim_end_matches('s');
                bail!(FeatureNotSupported, "cannot use subquery in {place}");
            }
            _ => {}
        }
        let relation = self.without_recursion("a subquery", |binder| binder.bind_query(query))?;
        self.settle_literals(&relation)?;
        Ok(relation)
    }

    /// A subquery bound twice would be two subqueries, and GROUP BY one would not cover the other.
    pub(super) fn as_written_before(&mut self, syntax: &ast::Expr, bound: Expr) -> Expr {
        use ast::Expr::{AllOp, AnyOp, Exists, In, Subquery};
        let level = self.level_mut();
        let above_where = level.clause.allows_aggregates()
            || matches!(level.clause, Clause::GroupBy | Clause::Filter);
        let Some(seen) = &mut level.subqueries else { return bound };
        let is_construct =
            matches!(syntax, Subquery(_) | Exists { .. } | In { .. } | AnyOp { .. } | AllOp { .. });
        if !(above_where && is_construct && bound.has_subquery()) || bound.is_volatile() {
            return bound;
        }
        if let Some((_, earlier)) = seen.iter().find(|(written, _)| written == syntax) {
            return earlier.clone();
        }
        seen.push((syntax.clone(), bound.clone()));
        bound
    }

    fn bind_one_column(&mut self, query: &ast::Query) -> Result<Relation> {
        let relation = self.bind_subquery(query)?;
        if relation.outputs.len() != 1 {
            bail!(SyntaxError, "subquery must return only one column");
        }
        Ok(relation)
    }

    pub(crate) fn subquery(&mut self, kind: SubqueryKind, plan: Plan) -> Expr {
        let result = match &kind {
            SubqueryKind::Scalar(column) => self.columns.add_like(*column),
            _ => self.columns.add("exists", SqlType::Bool),
        };
        Expr::Subquery(Box::new(Subquery { kind, plan, result }))
    }

    pub(super) fn bind_scalar_subquery(&mut self, query: &ast::Query) -> Result<Expr> {
        let Relation { plan, outputs, .. } = self.bind_one_column(query)?;
        let result = self.columns.add(&outputs[0].name, self.columns.ty(outputs[0].id).clone());
        let declared = self.provenance_of(outputs[0].id).declared;
        self.provenance.insert(result, Provenance { origin: None, declared });
        let kind = SubqueryKind::Scalar(outputs[0].id);
        Ok(Expr::Subquery(Box::new(Subquery { kind, plan, result })))
    }

    /// The columns of a subquery's only row.
    pub(crate) fn bind_row_subquery(
        &mut self,
        query: &ast::Query,
        lets: &mut Lets,
    ) -> Result<Vec<Operand>> {
        let relation = self.bind_subquery(query)?;
        let record = self.record(relation.scope_columns())?;
        let id = self.columns.add("row", self.ty(&record));
        let plan = Node::Project { input: relation.plan, columns: vec![(id, record)] };
        let row = self.subquery(SubqueryKind::Scalar(id), plan.into());
        let row = self.share(row, lets);
        let span = query_span(query);
        let field = |ScopeColumn { expr, .. }| Operand { expr, span };
        Ok(self.fields_of(&row).into_iter().map(field).collect())
    }

    pub(super) fn bind_exists(&mut self, query: &ast::Query) -> Result<Expr> {
        let relation = self.bind_subquery(query)?;
        Ok(self.subquery(SubqueryKind::Exists, relation.plan))
    }

    pub(super) fn bind_any_subquery(
        &mut self,
        left: &ast::Expr,
        symbol: &str,
        query: &ast::Query,
        all: bool,
    ) -> Result<Expr> {
        let mut left = self.bind_side(left)?;
        let relation = self.bind_subquery(query)?;
        if left.len() != relation.outputs.len() {
            let amount = if left.len() < relation.outputs.len() { "many" } else { "few" };
            bail!(SyntaxError, "subquery has too {amount} columns");
        }
        let span = query_span(query);
        let column = |id| Operand { expr: Expr::Column(id), span };
        let right: Vec<_> = relation.ids().into_iter().map(column).collect();
        let test = match comparison_of(symbol) {
            // `<> ALL` is NOT IN, which the optimizer knows by its equality.
            Some(op) => self.compare_rows(if all { op.negated() } else { op }, left, right)?,
            None if left.len() == 1 => {
                left.extend(right);
                let test = self.operator(symbol, left)?;
                if self.ty(&test) != SqlType::Bool {
                    bail!(
                        DatatypeMismatch,
                        "row comparison operator must yield type boolean, not type {}",
                        type_name(&self.ty(&test))
                    );
                }
                if all { test.negate() } else { test }
            }
            None => bail!(
                FeatureNotSupported,
                "could not determine interpretation of row comparison operator {symbol}"
            ),
        };
        let any = self.subquery(SubqueryKind::Any(test), relation.plan);
        Ok(if all { any.negate() } else { any })
    }

    /// `ARRAY(query)`: `array_agg` in the query's order, but empty rather than NULL.
    pub(super) fn bind_array_subquery(&mut self, query: &ast::Query) -> Result<Expr> {
        let Relation { plan, outputs, order } = self.bind_one_column(query)?;
        if self.columns.ty(outputs[0].id).element().is_some() {
            return Err(multidimensional());
        }
        let mut call = self.aggregate_call("array_agg", Expr::Column(outputs[0].id))?;
        call.order = order;
        let ty = call.function.returns.clone();
        let id = self.columns.add("array", ty.clone());
        let plan =
            Node::Aggregate { input: plan, groups: Vec::new(), aggregates: vec![(id, call)] };
        let array = self.subquery(SubqueryKind::Scalar(id), plan.into());
        Ok(Expr::Coalesce(vec![array, Expr::Constant(Value::List(Vec::new()), ty)]))
    }
}
