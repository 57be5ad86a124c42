//! A WITH query that reads itself: `seed UNION [ALL] step`.

use threescore_functions::common_type;
use threescore_plan::{ColumnId, CteId, Expr, Node};
use threescore_syntax::ast::{self, SetExpr, SetOperator};
use threescore_syntax::dialect::{Traversal, split_traversal};
use threescore_syntax::identifier;
use threescore_types::{Decimal, Result, SqlError, SqlType, bail, sql_error};

use super::set_operation::{Branch, keeps_duplicates};
use super::traversal::passing_on;
use super::with::{Cte, CteState, misplaced_reference, named_columns};
use super::{Output, Relation, Tail};
use crate::binder::Binder;
use crate::coerce::type_name;
use crate::scope::ScopeColumn;

impl Binder<'_> {
    pub(super) fn bind_recursive(&mut self, cte: &ast::Cte) -> Result<Relation> {
        let (id, name) = (self.new_cte_id(), identifier(&cte.alias.name));
        let (columns, order) = (Vec::new(), Vec::new());
        let place = self.ctes.len();
        self.ctes.push(Cte { name, id, columns, order, state: CteState::Malformed });
        let (traversal, mut query) = split_traversal(&cte.query)?;
        while let (SetExpr::Query(inner), None, None, None, None) =
            (&*query.body, &query.with, &query.order_by, &query.limit_clause, &query.fetch)
        {
            query = inner;
        }
        let relation = match &*query.body {
            SetExpr::SetOperation { op: SetOperator::Union, set_quantifier, left, right } => {
                let tail = Tail::default().with(query)?;
                if !tail.order.is_empty() || tail.is_limited() || tail.offset.is_some() {
                    let what = "ORDER BY, LIMIT or OFFSET in a recursive query";
                    return Err(SqlError::unsupported(what));
                }
                self.ctes[place].state = CteState::Seeding;
                let with = self.enter_with(query.with.as_ref())?;
                let all = keeps_duplicates(*set_quantifier)?;
                let relation = self.bind_terms(cte, place, [left, right], all, &traversal)?;
                Relation { plan: self.leave_with(with, relation.plan), ..relation }
            }
            _ => self.bind_query(query)?,
        };
        self.ctes.pop();
        Ok(relation)
    }

    /// The seed decides the columns' types, except for the scale of a numeric, which PostgreSQL
    /// keeps with each value. If the step widens that, the step is bound again at the wider scale;
    /// if it widens again, it would do so in every round, and the scale is left open.
    fn bind_terms(
        &mut self,
        cte: &ast::Cte,
        place: usize,
        [seed, step]: [&SetExpr; 2],
        all: bool,
        traversal: &Traversal,
    ) -> Result<Relation> {
        let seed = self.bind_branch(seed)?;
        let columns = named_columns(cte, &seed.0)?;
        let passing = (!traversal.is_empty())
            .then(|| passing_on(step, &self.ctes[place].name, traversal))
            .transpose()?;
        let mut types: Vec<_> =
            columns.iter().map(|(_, id)| self.columns.ty(*id).clone()).collect();
        let mut is_widened = false;
        loop {
            let names = columns.iter().map(|(name, _)| name);
            let working =
                names.zip(&types).map(|(it, ty)| (it.clone(), self.columns.add(it, ty.clone())));
            let mut working: Vec<(String, ColumnId)> = working.collect();
            let written: Vec<_> = working
                .iter()
                .map(|(name, id)| ScopeColumn::new(name, Expr::Column(*id)))
                .collect();
            for ScopeColumn { name, expr } in self.traversal_columns(traversal, &written, &[])? {
                let id = self.columns.add(&name, self.ty(&expr));
                working.push((name, id));
            }
            let added_count = working.len() - written.len();
            self.ctes[place].columns = working;
            self.ctes[place].state = CteState::Stepping { is_read: false };
            let mut step = self.bind_branch(passing.as_ref().unwrap_or(step))?;
            if self.ctes[place].state == (CteState::Stepping { is_read: false }) {
                return self.union(vec![seed, step], all);
            }
            let before = step.0.outputs.split_off(step.0.outputs.len() - added_count);
            self.check_widths(&seed.0, &step, "UNION")?;
            let overall = self.overall_types(cte, &types, &step.0, is_widened)?;
            if overall == types {
                let before: Vec<_> = before.iter().map(|output| output.id).collect();
                let seed = self.term(seed, &written)?;
                let seed = self.traversed(traversal, seed, &[])?;
                let step = self.term(step, &written)?;
                let step = self.traversed(traversal, step, &before)?;
                return self.recursion(self.ctes[place].id, [seed, step], all);
            }
            (types, is_widened) = (overall, true);
        }
    }

    fn overall_types(
        &self,
        cte: &ast::Cte,
        types: &[SqlType],
        step: &Relation,
        is_widened: bool,
    ) -> Result<Vec<SqlType>> {
        let mut overall = Vec::new();
        for ((ty, output), number) in types.iter().zip(&step.outputs).zip(1_usize..) {
            let other = if output.literal.is_some() { ty } else { self.columns.ty(output.id) };
            let Some(common) = common_type(&[ty.clone(), other.clone()]) else {
                let (first, second) = (type_name(ty), type_name(other));
                bail!(DatatypeMismatch, "UNION types {first} and {second} cannot be matched");
            };
            let is_numeric = matches!(ty.element().unwrap_or(ty), SqlType::Numeric(_));
            overall.push(match (ty, &common) {
                _ if common == *ty => common,
                (SqlType::Numeric(_), SqlType::Numeric(Some(wider))) if !is_widened => {
                    SqlType::numeric(Decimal::PRECISION_MAX, wider.scale)
                }
                _ if is_numeric && common.without_modifier() == ty.without_modifier() => {
                    common.without_modifier()
                }
                _ => {
                    let name = identifier(&cte.alias.name);
                    let common = type_name(&common);
                    return Err(sql_error!(
                        DatatypeMismatch,
                        "recursive query \"{name}\" column {number} has type {ty} in \
                         non-recursive term but type {common} overall"
                    )
                    .hint("Cast the output of the non-recursive term to the correct type."));
                }
            });
        }
        Ok(overall)
    }

    /// A term, with the names and types of the query's columns.
    fn term(&mut self, (mut term, _): Branch, columns: &[ScopeColumn]) -> Result<Relation> {
        let mut values = Vec::new();
        for (output, column) in term.outputs.iter_mut().zip(columns) {
            output.name.clone_from(&column.name);
            values.push(self.convert(output.value(), &self.ty(&column.expr))?);
        }
        Ok(self.with_values(term, values))
    }

    fn recursion(&mut self, id: CteId, terms: [Relation; 2], all: bool) -> Result<Relation> {
        let column = |first: &Output| {
            let ty = self.columns.ty(first.id).clone();
            Output::new(&first.name, self.columns.add(&first.name, ty))
        };
        let outputs: Vec<Output> = terms[0].outputs.iter().map(column).collect();
        let columns: Vec<_> = outputs.iter().map(|output| output.id).collect();
        if !all {
            for id in &columns {
                self.key(Expr::Column(*id))?;
            }
        }
        let [seed, step] = terms.map(|term| {
            let ids = term.ids();
            (term.plan, ids)
        });
        let plan = Node::Recursive { id, columns, seed, step, distinct: !all }.into();
        Ok(Relation::unordered(plan, outputs))
    }

    /// The recursive queries that are being defined, and have been read.
    pub(crate) fn recursions_read(&self) -> Vec<String> {
        let read = self.ctes.iter().filter(|cte| cte.state == CteState::Stepping { is_read: true });
        read.map(|cte| cte.name.clone()).collect()
    }

    /// Fails if a recursive query has been read since `before`, in a place that is `within` what
    /// a round's rows alone cannot decide.
    pub(crate) fn forbid_recursion_since(&self, before: &[String], within: &str) -> Result<()> {
        match self.recursions_read().iter().find(|name| !before.contains(name)) {
            Some(name) => Err(misplaced_reference(name, &format!("within {within}"))),
            None => Ok(()),
        }
    }

    pub(crate) fn without_recursion<T>(
        &mut self,
        within: &str,
        bind: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let before = self.recursions_read();
        let bound = bind(self)?;
        self.forbid_recursion_since(&before, within)?;
        Ok(bound)
    }
}
