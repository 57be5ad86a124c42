//! The columns that SEARCH and CYCLE add to a recursive query.
//!
//! The recursive term also yields those of the row that it came from, and each is extended:
//!
//! | Column | In the seed | In a later round |
//! |---|---|---|
//! | depth first; a cycle's path | `ARRAY[ROW(a, b)]` | `before \|\| ROW(a, b)` |
//! | breadth first | `ROW(0, a, b)` | `ROW(depth before + 1, a, b)` |
//! | a cycle's mark | unmarked | marked if `ROW(a, b) = ANY (path before)` |
//!
//! A marked row has no successors.

use threescore_functions::{array_quantifier, comparison, make_array};
use threescore_plan::{ColumnId, CompareOp, Expr};
use threescore_syntax::ast::{self, SetExpr, TableFactor};
use threescore_syntax::dialect::{Cycle, Search, Traversal};
use threescore_syntax::identifier;
use threescore_types::{Result, SqlType, Value, bail};

use super::{Output, Relation, extend, filter};
use crate::binder::Binder;
use crate::coerce::Operand;
use crate::names::name_parts;
use crate::scope::ScopeColumn;

fn added_names<'a>(traversal: &Traversal<'a>) -> Vec<&'a ast::Ident> {
    let cycle = traversal.cycle.iter().flat_map(|cycle| [cycle.mark, cycle.path]);
    traversal.search.iter().map(|search| search.sequence).chain(cycle).collect()
}

/// The recursive term, with the added columns of the query `name` at the end of its select list.
pub(super) fn passing_on(step: &SetExpr, name: &str, traversal: &Traversal) -> Result<SetExpr> {
    let mut step = step.clone();
    let mut body = &mut step;
    while let SetExpr::Query(query) = body {
        body = &mut query.body;
    }
    let SetExpr::Select(select) = body else {
        bail!(
            SyntaxError,
            "with a SEARCH or CYCLE clause, the right side of the UNION must be a SELECT"
        );
    };
    let Some(alias) = select.from.iter().find_map(|item| alias_in(item, name)) else {
        bail!(
            FeatureNotSupported,
            "with a SEARCH or CYCLE clause, the recursive reference to WITH query \"{name}\" must \
             be at the top level of its right-hand SELECT"
        );
    };
    select.projection.extend(added_names(traversal).into_iter().map(|column| {
        let parts = vec![alias.clone(), column.clone()];
        ast::SelectItem::UnnamedExpr(ast::Expr::CompoundIdentifier(parts))
    }));
    Ok(step)
}

fn alias_in(item: &ast::TableWithJoins, wanted: &str) -> Option<ast::Ident> {
    let joined = item.joins.iter().map(|join| &join.relation);
    [&item.relation].into_iter().chain(joined).find_map(|factor| match factor {
        TableFactor::Table { name, alias, .. } if name_parts(name) == [wanted] => {
            alias.as_ref().map(|alias| &alias.name).or(name.0[0].as_ident()).cloned()
        }
        TableFactor::NestedJoin { table_with_joins, .. } => alias_in(table_with_joins, wanted),
        _ => None,
    })
}

fn listed(
    columns: &[ScopeColumn],
    names: &[&ast::Ident],
    clause: &str,
) -> Result<Vec<ScopeColumn>> {
    let mut found: Vec<ScopeColumn> = Vec::new();
    for name in names.iter().map(|name| identifier(name)) {
        if found.iter().any(|column| column.name == name) {
            bail!(DuplicateColumn, "{clause} column \"{name}\" specified more than once");
        }
        match columns.iter().find(|column| column.name == name) {
            Some(column) => found.push(column.clone()),
            None => bail!(SyntaxError, "{clause} column \"{name}\" not in WITH query column list"),
        }
    }
    Ok(found)
}

fn count(number: i64) -> Expr {
    Expr::Constant(Value::Int(number), SqlType::Int8)
}

impl Binder<'_> {
    /// The added columns of a row that has `columns`. `before` holds those of the row that it came
    /// from, and is empty in the seed.
    pub(super) fn traversal_columns(
        &mut self,
        traversal: &Traversal,
        columns: &[ScopeColumn],
        before: &[ColumnId],
    ) -> Result<Vec<ScopeColumn>> {
        let mut before = before.iter().copied().map(Expr::Column);
        let mut values = Vec::new();
        if let Some(search) = &traversal.search {
            values.push(self.search_sequence(search, columns, before.next())?);
        }
        if let Some(cycle) = &traversal.cycle {
            values.extend(self.mark_and_path(cycle, columns, before.nth(1))?);
        }
        let mut added: Vec<ScopeColumn> = Vec::new();
        for (name, value) in added_names(traversal).into_iter().map(identifier).zip(values) {
            if columns.iter().chain(&added).any(|column| column.name == name) {
                bail!(SyntaxError, "column name \"{name}\" already used in WITH query column list");
            }
            added.push(ScopeColumn::new(name, value));
        }
        Ok(added)
    }

    /// One term of the recursive query, with the added columns.
    pub(super) fn traversed(
        &mut self,
        traversal: &Traversal,
        term: Relation,
        before: &[ColumnId],
    ) -> Result<Relation> {
        let added = self.traversal_columns(traversal, &term.scope_columns(), before)?;
        let (Relation { mut plan, mut outputs, .. }, mut computed) = (term, Vec::new());
        if let (Some(cycle), [.., mark, _]) = (&traversal.cycle, before) {
            let [marked, _] = self.marks(cycle)?;
            let [mark, marked] = [Expr::Column(*mark), marked].map(Operand::new);
            plan = filter(plan, self.compare(CompareOp::NotEq, mark, marked)?);
        }
        for ScopeColumn { name, expr } in added {
            outputs.push(Output::new(&name, self.column_for(expr, &name, &mut computed)));
        }
        Ok(Relation::unordered(extend(plan, computed), outputs))
    }

    fn search_sequence(
        &mut self,
        search: &Search,
        columns: &[ScopeColumn],
        before: Option<Expr>,
    ) -> Result<Expr> {
        let mut fields = listed(columns, &search.columns, "search")?;
        if search.is_depth_first {
            let row = self.record(fields)?;
            return self.path_to(row, before);
        }
        let depth = match before {
            Some(before) => {
                let depth = self.fields_of(&before).remove(0).expr;
                self.operator("+", vec![Operand::new(depth), Operand::new(count(1))])?
            }
            None => count(0),
        };
        fields.insert(0, ScopeColumn::new("*DEPTH*", depth));
        self.record(fields)
    }

    fn mark_and_path(
        &mut self,
        cycle: &Cycle,
        columns: &[ScopeColumn],
        path: Option<Expr>,
    ) -> Result<[Expr; 2]> {
        let row = self.record(listed(columns, &cycle.columns, "cycle")?)?;
        let [marked, mut mark] = self.marks(cycle)?;
        if let Some(path) = &path {
            let any = array_quantifier(comparison("=", &self.ty(&row))?, false);
            let is_seen = self.call(any, [row.clone(), path.clone()].map(Operand::new).into())?;
            mark = Expr::Case(vec![(is_seen, marked)], Box::new(mark));
        }
        Ok([mark, self.path_to(row, path)?])
    }

    fn marks(&mut self, cycle: &Cycle) -> Result<[Expr; 2]> {
        let written = vec![self.bind_operand(cycle.marked)?, self.bind_operand(cycle.unmarked)?];
        match <[Expr; 2]>::try_from(self.unify(written, "CYCLE")?.0) {
            Ok(marks @ [Expr::Constant(..), Expr::Constant(..)]) => Ok(marks),
            _ => bail!(SyntaxError, "the marks of CYCLE must be constants"),
        }
    }

    fn path_to(&mut self, row: Expr, before: Option<Expr>) -> Result<Expr> {
        let last = Expr::Call(make_array(&self.ty(&row), 1), vec![row]);
        let (Some(before), ty) = (before, self.ty(&last)) else { return Ok(last) };
        let path = self.scalar_call("array_cat", [before, last].map(Operand::new).into())?;
        self.convert(path, &ty)
    }
}
