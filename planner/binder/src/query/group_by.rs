//! GROUP BY as written: its expressions, and the grouping sets that ROLLUP and CUBE stand for.

use std::collections::BTreeSet;

use itertools::Itertools;
use threescore_plan::Expr;
use threescore_syntax::ast::{self, FunctionArg, FunctionArgExpr, FunctionArguments};
use threescore_syntax::identifier;
use threescore_types::{Result, bail};

use super::foreign_syntax;
use super::target::{Target, check_target_count};
use crate::binder::{Binder, Clause};
use crate::expr::without_parentheses;

/// PostgreSQL's bounds.
const GROUPING_SETS_MAX: usize = 4096;
const CUBE_ELEMENTS_MAX: usize = 12;

/// Places in [`GroupBy::exprs`].
pub(super) type GroupingSet = BTreeSet<usize>;

pub(super) struct GroupBy {
    /// Each once.
    pub exprs: Vec<Expr>,
    /// At least one.
    pub sets: Vec<GroupingSet>,
}

impl Default for GroupBy {
    /// All rows are one group.
    fn default() -> Self {
        Self { exprs: Vec::new(), sets: vec![GroupingSet::new()] }
    }
}

fn check_count(sets: usize) -> Result<()> {
    if sets > GROUPING_SETS_MAX {
        bail!(StatementTooComplex, "too many grouping sets present (maximum {GROUPING_SETS_MAX})");
    }
    Ok(())
}

/// The elements of `ROLLUP (...)` or `CUBE (...)`, which are read as calls.
fn elements_of<'a>(item: &'a ast::Expr, keyword: &str) -> Option<Vec<&'a ast::Expr>> {
    let ast::Expr::Function(function) = item else { return None };
    let FunctionArguments::List(list) = &function.args else { return None };
    let [ast::ObjectNamePart::Identifier(name)] = &function.name.0[..] else { return None };
    if name.quote_style.is_some() || identifier(name) != keyword {
        return None;
    }
    let element = |argument: &'a FunctionArg| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(element)) => Some(element),
        _ => None,
    };
    list.args.iter().map(element).collect()
}

/// The clause being read, and the select list that it may refer to.
struct Reading<'a> {
    exprs: Vec<Expr>,
    targets: &'a mut [Target],
}

impl Binder<'_> {
    pub(super) fn bind_group_by(
        &mut self,
        clause: &ast::GroupByExpr,
        targets: &mut [Target],
    ) -> Result<Option<GroupBy>> {
        let items = match clause {
            ast::GroupByExpr::Expressions(items, modifiers) if modifiers.is_empty() => items,
            _ => return Err(foreign_syntax()),
        };
        let mut items: Vec<&ast::Expr> = items.iter().collect();
        let mut distinct = false;
        match items.first().copied() {
            None => return Ok(None),
            Some(ast::Expr::Prefixed { prefix, value }) if identifier(prefix) == "distinct" => {
                (items[0], distinct) = (value, true);
            }
            Some(_) => {}
        }
        let mut reading = Reading { exprs: Vec::new(), targets };
        let mut sets = vec![GroupingSet::new()];
        for item in items {
            let more = self.grouping_sets(item, &mut reading)?;
            check_count(sets.len() * more.len())?;
            sets = sets.iter().cartesian_product(&more).map(|(left, right)| left | right).collect();
        }
        if distinct {
            sets = sets.into_iter().unique().collect();
        }
        Ok(Some(GroupBy { exprs: reading.exprs, sets }))
    }

    fn grouping_sets(
        &mut self,
        item: &ast::Expr,
        reading: &mut Reading,
    ) -> Result<Vec<GroupingSet>> {
        if let ast::Expr::GroupingSets(lists) = item {
            let mut sets = Vec::new();
            for inner in lists.iter().flatten() {
                sets.extend(self.grouping_sets(inner, reading)?);
                check_count(sets.len())?;
            }
            if sets.is_empty() {
                bail!(SyntaxError, "GROUPING SETS needs at least one set");
            }
            return Ok(sets);
        }
        let (elements, is_cube) = match (elements_of(item, "rollup"), elements_of(item, "cube")) {
            (Some(elements), _) => (elements, false),
            (_, Some(elements)) => (elements, true),
            _ => return Ok(vec![self.grouping_set(item, reading)?]),
        };
        check_count(elements.len() + 1)?;
        if is_cube && elements.len() > CUBE_ELEMENTS_MAX {
            bail!(TooManyColumns, "CUBE is limited to {CUBE_ELEMENTS_MAX} elements");
        }
        let mut sets = vec![GroupingSet::new()];
        for element in elements {
            let element = self.grouping_set(element, reading)?;
            let extended = if is_cube { &sets[..] } else { &sets[..1] };
            sets = extended.iter().map(|set| set | &element).chain(sets.clone()).collect();
        }
        Ok(sets)
    }

    /// An expression, or a list of them in parentheses.
    fn grouping_set(&mut self, item: &ast::Expr, reading: &mut Reading) -> Result<GroupingSet> {
        if let ast::Expr::Tuple(items) = without_parentheses(item) {
            let sets = items.iter().map(|item| self.grouping_set(item, reading));
            return sets.flatten_ok().collect();
        }
        let expr = (self.grouping_expr(item, reading.targets))
            .map_err(|error| error.at(self.locate(item)))?;
        let place = reading.exprs.iter().position(|other| *other == expr).unwrap_or_else(|| {
            reading.exprs.push(expr);
            reading.exprs.len() - 1
        });
        check_target_count(reading.exprs.len())?;
        Ok(GroupingSet::from([place]))
    }

    /// Unlike in ORDER BY, a name is a column of FROM before it is one of the result.
    fn grouping_expr(&mut self, item: &ast::Expr, targets: &mut [Target]) -> Result<Expr> {
        let is_input = match without_parentheses(item) {
            ast::Expr::Identifier(name) => {
                self.find_column_in(self.levels.len() - 1, &identifier(name))?.is_some()
            }
            _ => false,
        };
        let referenced =
            if is_input { None } else { self.referenced_target(item, targets, Clause::GroupBy)? };
        let Some(index) = referenced else {
            let expr = self.bind_in(Clause::GroupBy, item)?;
            return self.settle(expr);
        };
        let expr = self.settle(targets[index].expr.take())?;
        targets[index].expr = expr.clone();
        for id in expr.columns() {
            if self.level().aggregates.yields(id) {
                bail!(GroupingError, "aggregate functions are not allowed in GROUP BY");
            }
            if self.level().windows.yields(id) {
                bail!(WindowingError, "window functions are not allowed in GROUP BY");
            }
        }
        Ok(expr)
    }
}
