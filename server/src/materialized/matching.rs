//! Answers a query's aggregates from the views that hold enough for them.
//!
//! A view serves an aggregate when the query joins all of the view's tables under all of its
//! predicates, reads them otherwise only through the view's keys, and wants aggregates that follow
//! from the view's parts. The query may filter further, group more coarsely, and join more tables.
//!
//! This runs on the bound plan, so permissions have been checked on the tables that the query named.

use std::collections::HashMap;
use std::mem::discriminant;
use std::sync::Arc;

use threescore_plan::{
    AggregateCall, ColumnId, ColumnSet, Columns, CompareOp, Expr, Node, Plan, Query,
};
use threescore_storage::{Reader, Table};
use threescore_types::Result;

use super::block::{Block, comparable};
use super::definition::{Definition, Maintained, cross_join};
use super::parts::{Merger, Part};
use crate::context::StatementContext;
use crate::plans::{self, each_node};

/// Joined to other tables, a view must have this many times fewer rows than what it replaces.
const JOINED_VIEW_SAVING_MIN: u64 = 2;

pub fn answer_from_views(
    query: &mut Query,
    context: &StatementContext,
    reader: &Reader,
) -> Result<()> {
    let catalog = reader.catalog();
    if catalog.maintained_views().next().is_none() {
        return Ok(());
    }
    let mut tables = Vec::new();
    each_node(&query.plan, &mut |plan| {
        if let Node::Scan(scan) = &*plan.node {
            tables.push(scan.table.id);
        }
    });
    let (server, database) = (&context.session().server, context.transaction.database());
    let mut views: Vec<Maintained> = (catalog.maintained_views())
        .filter(|view| view.bindings.iter().all(|binding| tables.contains(&binding.relation)))
        // The base tables answer just as well as a view that no longer binds.
        .filter_map(|view| Maintained::of(server, database, catalog, view).ok())
        .collect();
    if views.is_empty() {
        return Ok(());
    }
    views.sort_by_cached_key(|view| reader.rows(&view.table));
    Rewriter { views, context, reader }.plan(&mut query.plan, &mut query.columns)
}

struct Rewriter<'a> {
    /// The smallest first.
    views: Vec<Maintained>,
    context: &'a StatementContext,
    reader: &'a Reader,
}

impl Rewriter<'_> {
    fn plan(&self, plan: &mut Plan, columns: &mut Columns) -> Result<()> {
        plan.inputs_mut().into_iter().try_for_each(|input| self.plan(input, columns))?;
        plan.exprs_mut().into_iter().try_for_each(|expr| self.subqueries(expr, columns))?;
        let Some(block) = Block::of(plan, self.context.functions()) else { return Ok(()) };
        for Maintained { definition, table } in &self.views {
            let Some(found) = Match::new(&block, definition) else { continue };
            let base_rows = definition.scans.iter().map(|scan| self.reader.rows(&scan.table)).max();
            let saves = Some(self.reader.rows(table) * JOINED_VIEW_SAVING_MIN) <= base_rows;
            if (saves || found.other_relations.is_empty())
                && let Some(rewritten) = found.rewrite(table, columns)?
            {
                *plan = rewritten;
                break;
            }
        }
        Ok(())
    }

    fn subqueries(&self, expr: &mut Expr, columns: &mut Columns) -> Result<()> {
        if let Expr::Subquery(subquery) = expr {
            self.plan(&mut subquery.plan, columns)?;
        }
        expr.children_mut().into_iter().try_for_each(|child| self.subqueries(child, columns))
    }
}

/// A block that has a view's tables and predicates.
pub(super) struct Match<'a> {
    block: &'a Block<'a>,
    view: &'a Definition,
    /// The query's column for each of the view's.
    counterparts: HashMap<ColumnId, ColumnId>,
    /// The query's columns of the tables that the view replaces.
    replaced: ColumnSet,
    other_relations: Vec<&'a Plan>,
    other_predicates: Vec<&'a Expr>,
    /// Comparable expressions, each with the place of the key that has its value.
    keys: Vec<(Expr, usize)>,
}

/// Where one of the query's aggregates comes from.
enum Source {
    /// The places of its parts.
    Parts(Vec<usize>),
    /// It ignores repeats and reads only keys, so the view's groups will do for the rows.
    Keys(AggregateCall),
}

impl<'a> Match<'a> {
    pub fn new(block: &'a Block<'a>, view: &'a Definition) -> Option<Self> {
        let (mut counterparts, mut places) = (HashMap::new(), Vec::new());
        for own in &view.scans {
            let (place, scan) = block.scans().find(|(_, scan)| scan.table.id == own.table.id)?;
            if !own.columns.iter().map(|it| it.1).eq(scan.columns.iter().map(|it| it.1)) {
                return None;
            }
            counterparts.extend(own.columns.iter().zip(&scan.columns).map(|(a, b)| (a.0, b.0)));
            places.push(place);
        }
        let others = block.relations.iter().enumerate().filter(|(at, _)| !places.contains(at));
        let mut found = Self {
            block,
            view,
            replaced: counterparts.values().copied().collect(),
            counterparts,
            other_relations: others.map(|(_, plan)| *plan).collect(),
            other_predicates: Vec::new(),
            keys: Vec::new(),
        };
        let required: Vec<Expr> = view.predicates.iter().map(|it| found.translated(it)).collect();
        let written: Vec<Expr> = block.predicates.iter().map(comparable).collect();
        let is_among = |one: &Expr, all: &[Expr]| all.iter().any(|it| is_same_predicate(one, it));
        if !required.iter().all(|predicate| is_among(predicate, &written)) {
            return None;
        }
        let others = block.predicates.iter().zip(&written).filter(|it| !is_among(it.1, &required));
        found.other_predicates = others.map(|(predicate, _)| predicate).collect();
        found.keys = view.keys.iter().map(|key| found.translated(key)).zip(0..).collect();
        found.add_equal_keys();
        Some(found)
    }

    /// An expression of the view as the query would have it, in comparable form.
    fn translated(&self, expr: &Expr) -> Expr {
        let mut expr = comparable(expr);
        expr.substitute(&|id| self.counterparts.get(&id).copied().map(Expr::Column));
        expr
    }

    /// A key that the view joins on also stands for the column on the other side.
    fn add_equal_keys(&mut self) {
        for predicate in &self.view.predicates {
            let Expr::Compare(CompareOp::Eq, a, b) = predicate else { continue };
            if a.ty(&self.view.columns) != b.ty(&self.view.columns) {
                continue;
            }
            for (key, other) in [(a, b), (b, a)] {
                let place = self.view.keys.iter().position(|it| it == &**key);
                self.keys.extend(place.map(|place| (self.translated(other), place)));
            }
        }
    }

    /// The expression over the view's stored columns, if it needs no more than the keys.
    fn over_keys(&self, expr: &Expr, stored: &[ColumnId]) -> Option<Expr> {
        let mut expr = expr.clone();
        self.replace_keys(&mut expr, stored);
        expr.columns().is_disjoint(&self.replaced).then_some(expr)
    }

    fn replace_keys(&self, expr: &mut Expr, stored: &[ColumnId]) {
        let alike = self.keys.iter().filter(|(key, _)| discriminant(key) == discriminant(expr));
        let mut alike = alike.filter(|(key, _)| !matches!(key, Expr::Constant(..)));
        match alike.find(|(key, _)| *key == comparable(expr)) {
            Some((_, place)) => *expr = Expr::Column(stored[*place]),
            None => expr.for_each_child_mut(|child| self.replace_keys(child, stored)),
        }
    }

    fn is_same_call(&self, own: &AggregateCall, wanted: &AggregateCall) -> bool {
        let (own_inputs, inputs) = (
            own.arguments.iter().chain(&own.filter),
            wanted.arguments.iter().chain(&wanted.filter),
        );
        own.function == wanted.function
            && own_inputs.map(|it| self.translated(it)).eq(inputs.map(comparable))
    }

    fn source(
        &self,
        call: &AggregateCall,
        stored: &[ColumnId],
        columns: &Columns,
    ) -> Option<Source> {
        let place = |wanted: &Part| {
            self.view.parts.iter().position(|own| self.is_same_call(&own.call, &wanted.call))
        };
        let parts: Option<Vec<usize>> =
            Part::all_of(call, columns).ok()?.iter().map(place).collect();
        if let Some(parts) = parts.filter(|parts| !parts.is_empty()) {
            return Some(Source::Parts(parts));
        }
        if !(call.distinct || ["min", "max", "any_value"].contains(&call.function.name.as_str())) {
            return None;
        }
        let mut call = call.clone();
        let keys = call.order.iter_mut().map(|key| &mut key.expr);
        for expr in call.arguments.iter_mut().chain(&mut call.filter).chain(keys) {
            *expr = self.over_keys(expr, stored)?;
        }
        Some(Source::Keys(call))
    }

    /// What the query needs, over these columns of the view's table.
    fn needs(&self, stored: &[ColumnId], columns: &Columns) -> Option<Needs> {
        let predicates = self.other_predicates.iter().map(|it| self.over_keys(it, stored));
        let groups =
            self.block.groups.iter().map(|(id, it)| Some((*id, self.over_keys(it, stored)?)));
        let sources = self.block.aggregates.iter().map(|(_, it)| self.source(it, stored, columns));
        Some(Needs {
            predicates: predicates.collect::<Option<_>>()?,
            groups: groups.collect::<Option<_>>()?,
            sources: sources.collect::<Option<_>>()?,
        })
    }

    /// Whether the view, were it stored, would serve the block.
    pub fn serves(&self, columns: &Columns) -> bool {
        let mut columns = columns.clone();
        let stored = |key: &Expr| columns.add("key", key.ty(&self.view.columns));
        let stored: Vec<_> = self.view.keys.iter().map(stored).collect();
        self.needs(&stored, &columns).is_some()
    }

    /// A plan that yields the columns of the block's aggregate.
    fn rewrite(&self, table: &Arc<Table>, columns: &mut Columns) -> Result<Option<Plan>> {
        let plans::TableRows { plan: mut rows, columns: mut stored, .. } =
            plans::scan(table, columns);
        let Some(mut needs) = self.needs(&stored, columns) else { return Ok(None) };
        if needs.only_live_groups() {
            (rows, stored) = self.view.folded(rows, &stored, columns)?;
            let Some(over_folded) = self.needs(&stored, columns) else { return Ok(None) };
            needs = over_folded;
        }
        let Needs { predicates, groups, sources } = needs;
        let others = self.other_relations.iter().copied().cloned();
        let input =
            plans::filter(cross_join([rows].into_iter().chain(others).collect()), predicates);
        let part = |place: &usize| (&self.view.parts[*place], stored[self.view.keys.len() + place]);
        let mut merger = Merger::new(columns);
        let mut results: Vec<_> = groups.iter().map(|(id, _)| (*id, Expr::Column(*id))).collect();
        for ((id, call), source) in self.block.aggregates.iter().zip(sources) {
            let result = match source {
                Source::Parts(places) => {
                    merger.result(call, &Vec::from_iter(places.iter().map(part)))?
                }
                Source::Keys(call) => merger.add(call),
            };
            results.push((*id, result));
        }
        let (counted, counts) = part(&0);
        let row_count = (!groups.is_empty()).then(|| merger.merged(counted, counts)).transpose()?;
        let input = merger.over(input, groups, row_count);
        Ok(Some(Node::Project { input, columns: results }.into()))
    }
}

struct Needs {
    predicates: Vec<Expr>,
    groups: Vec<(ColumnId, Expr)>,
    sources: Vec<Source>,
}

impl Needs {
    /// Whether the keys of a group that has gone could show in a result, or raise an error.
    fn only_live_groups(&self) -> bool {
        self.sources.iter().any(|source| matches!(source, Source::Keys(_)))
            || self.predicates.iter().chain(self.groups.iter().map(|it| &it.1)).any(Expr::can_fail)
    }
}

fn is_same_predicate(one: &Expr, other: &Expr) -> bool {
    match (one, other) {
        (Expr::Compare(op, a, b), Expr::Compare(flipped, c, d)) if op.flipped() == *flipped => {
            one == other || (a, b) == (d, c)
        }
        _ => one == other,
    }
}
