//! WITH. Each query is bound once, and each reference to it is a `CteScan`.

use std::collections::HashSet;
use std::ops::ControlFlow;

use threescore_plan::{ColumnId, CteId, Expr, Node, Plan, SortKey};
use threescore_syntax::ast::{Visit, Visitor};
use threescore_syntax::dialect::split_traversal;
use threescore_syntax::limits::check_chain;
use threescore_syntax::{ast, identifier};
use threescore_types::{Result, SqlError, bail, sql_error};

use super::{Output, Relation, foreign_syntax};
use crate::binder::Binder;
use crate::names::name_parts;

/// A WITH query in scope.
pub(crate) struct Cte {
    pub(super) name: String,
    pub(super) id: CteId,
    /// What a scan yields copies of.
    pub(super) columns: Vec<(String, ColumnId)>,
    /// Its keys follow the columns in the query's output.
    pub(super) order: Vec<SortKey>,
    pub(super) state: CteState,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum CteState {
    Defined,
    /// A recursive one, while its non-recursive term is bound.
    Seeding,
    /// A recursive one, while its recursive term is bound: whether that has read it yet.
    Stepping {
        is_read: bool,
    },
    /// One under RECURSIVE, while it is bound, that is not a UNION.
    Malformed,
}

/// The queries of one WITH, for [`Binder::leave_with`].
pub(crate) struct Definitions(Vec<(CteId, Plan, Vec<ColumnId>)>);

impl Binder<'_> {
    /// Brings the queries of a WITH into scope.
    pub(crate) fn enter_with(&mut self, with: Option<&ast::With>) -> Result<Definitions> {
        let mut definitions = Vec::new();
        let Some(with) = with else { return Ok(Definitions(definitions)) };
        check_chain(with.cte_tables.len())?;
        let mut names = HashSet::new();
        for cte in &with.cte_tables {
            let name = identifier(&cte.alias.name);
            if !names.insert(name.clone()) {
                let error = sql_error!(
                    DuplicateAlias,
                    "WITH query name \"{name}\" specified more than once"
                );
                return Err(error.at(self.position(cte.alias.name.span)));
            }
        }
        for (cte, is_recursive) in in_binding_order(with)? {
            let at = self.at(cte.alias.name.span);
            definitions.push(self.define_cte(cte, is_recursive).map_err(at)?);
        }
        Ok(Definitions(definitions))
    }

    /// Takes them out of scope again, and puts `body` under them.
    pub(crate) fn leave_with(&mut self, definitions: Definitions, body: Plan) -> Plan {
        self.ctes.truncate(self.ctes.len() - definitions.0.len());
        definitions.0.into_iter().rev().fold(body, |body, (id, definition, output)| {
            Node::With { id, definition, output, body }.into()
        })
    }

    pub(super) fn new_cte_id(&mut self) -> CteId {
        self.cte_count += 1;
        CteId(self.cte_count - 1)
    }

    fn define_cte(
        &mut self,
        cte: &ast::Cte,
        is_recursive: bool,
    ) -> Result<(CteId, Plan, Vec<ColumnId>)> {
        if !is_recursive && !split_traversal(&cte.query)?.0.is_empty() {
            bail!(SyntaxError, "WITH query is not recursive");
        }
        let relation =
            if is_recursive { self.bind_recursive(cte)? } else { self.bind_query(&cte.query)? };
        self.settle_literals(&relation)?;
        let (id, name) = (self.new_cte_id(), identifier(&cte.alias.name));
        let mut output = relation.ids();
        output.extend(relation.order.iter().filter_map(|key| key.expr.as_column()));
        let columns = named_columns(cte, &relation)?;
        self.ctes.push(Cte { name, id, columns, order: relation.order, state: CteState::Defined });
        Ok((id, relation.plan, output))
    }

    /// Reads the innermost WITH query of this name, if there is one.
    pub(crate) fn scan_cte(&mut self, name: &str) -> Result<Option<Relation>> {
        let Some(cte) = self.ctes.iter_mut().rfind(|cte| cte.name == name) else { return Ok(None) };
        match &mut cte.state {
            CteState::Defined => {}
            CteState::Stepping { is_read: is_read @ false } => *is_read = true,
            CteState::Stepping { .. } => return Err(misplaced_reference(name, "more than once")),
            CteState::Seeding => {
                return Err(misplaced_reference(name, "within its non-recursive term"));
            }
            CteState::Malformed => {
                let form = "non-recursive-term UNION [ALL] recursive-term";
                bail!(InvalidRecursion, "recursive query \"{name}\" does not have the form {form}");
            }
        }
        let (id, listed, mut order) = (cte.id, cte.columns.clone(), cte.order.clone());
        let copy = |(name, id): (String, ColumnId)| Output::new(name, self.copy_column(id));
        let outputs: Vec<Output> = listed.into_iter().map(copy).collect();
        let mut ids: Vec<ColumnId> = outputs.iter().map(|output| output.id).collect();
        for key in &mut order {
            ids.push(self.columns.add("order", self.ty(&key.expr)));
            key.expr = Expr::Column(ids[ids.len() - 1]);
        }
        let plan = Node::CteScan { id, columns: ids.into_iter().zip(0..).collect() }.into();
        Ok(Some(Relation { plan, outputs, order }))
    }
}

pub(super) fn misplaced_reference(name: &str, how: &str) -> SqlError {
    sql_error!(InvalidRecursion, "recursive reference to query \"{name}\" must not appear {how}")
}

pub(super) fn named_columns(cte: &ast::Cte, body: &Relation) -> Result<Vec<(String, ColumnId)>> {
    let (given, available) = (&cte.alias.columns, body.outputs.len());
    if cte.from.is_some() || given.iter().any(|column| column.data_type.is_some()) {
        return Err(foreign_syntax());
    }
    if given.len() > available {
        bail!(
            InvalidColumnReference,
            "WITH query \"{}\" has {available} columns available but {} columns specified",
            identifier(&cte.alias.name),
            given.len()
        );
    }
    let named = body.outputs.iter().enumerate().map(|(place, output)| match given.get(place) {
        Some(column) => (identifier(&column.name), output.id),
        None => (output.name.clone(), output.id),
    });
    Ok(named.collect())
}

/// Under RECURSIVE a query may name later ones, and itself. Each comes with whether it does that.
fn in_binding_order(with: &ast::With) -> Result<Vec<(&ast::Cte, bool)>> {
    if !with.recursive {
        return Ok(with.cte_tables.iter().map(|cte| (cte, false)).collect());
    }
    let name = |cte: &ast::Cte| identifier(&cte.alias.name);
    let mut unbound: HashSet<String> = with.cte_tables.iter().map(name).collect();
    let mut pending: Vec<_> =
        with.cte_tables.iter().map(|cte| (cte, name(cte), relations_named(&cte.query))).collect();
    let mut ordered = Vec::new();
    while !pending.is_empty() {
        let ready = pending.iter().position(|(_, own, named)| {
            named.iter().all(|other| other == own || !unbound.contains(other))
        });
        let ready =
            ready.ok_or_else(|| SqlError::unsupported("mutual recursion between WITH items"))?;
        let (cte, own, named) = pending.remove(ready);
        unbound.remove(&own);
        ordered.push((cte, named.contains(&own)));
    }
    Ok(ordered)
}

fn relations_named(query: &ast::Query) -> HashSet<String> {
    let mut names = RelationNames::default();
    let _ = query.visit(&mut names);
    names.found
}

/// Collects the plain names that a query reads, less those that a WITH inside it defines.
#[derive(Default)]
struct RelationNames {
    found: HashSet<String>,
    /// For each open query, what was found before it.
    outer: Vec<HashSet<String>>,
}

impl Visitor for RelationNames {
    type Break = ();

    fn pre_visit_query(&mut self, query: &ast::Query) -> ControlFlow<()> {
        self.outer.push(std::mem::take(&mut self.found));
        let mut pending = vec![&*query.body];
        while let Some(body) = pending.pop() {
            match body {
                ast::SetExpr::SetOperation { left, right, .. } => {
                    pending.extend([&**left, &**right])
                }
                ast::SetExpr::Table(table) if table.schema_name.is_none() => {
                    self.found.extend(table.table_name.as_ref().map(identifier));
                }
                _ => {}
            }
        }
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, query: &ast::Query) -> ControlFlow<()> {
        for cte in query.with.iter().flat_map(|with| &with.cte_tables) {
            self.found.remove(&identifier(&cte.alias.name));
        }
        let inner = std::mem::replace(&mut self.found, self.outer.pop().unwrap_or_default());
        self.found.extend(inner);
        ControlFlow::Continue(())
    }

    fn pre_visit_relation(&mut self, name: &ast::ObjectName) -> ControlFlow<()> {
        if let Ok([name]) = <[String; 1]>::try_from(name_parts(name)) {
            self.found.insert(name);
        }
        ControlFlow::Continue(())
    }
}
