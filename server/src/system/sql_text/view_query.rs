//! A view's query, as it must be written today to mean what it meant when the view was made.
//!
//! The text is kept as written, and only the relations in it are respelled. `FROM orders` becomes
//! `FROM shop.sales orders` after a rename, or a subquery that gives renamed columns their old names.

use std::ops::{ControlFlow, Range};

use threescore_storage::{Column, Relation, View, ViewBinding};
use threescore_syntax::ast::{self, Visit, Visitor};
use threescore_syntax::{Source, identifier, parse_query};
use threescore_types::{Result, quote_identifier};

use crate::system::Scope;
use crate::system::model::{Class, ClassKind};

/// `None` unless the class is a view that a query defines.
pub fn view_definition(scope: &Scope, class: Class) -> Result<Option<String>> {
    match class.kind {
        ClassKind::View(view) => stored_query(scope, view).map(Some),
        ClassKind::System(view) => Ok(view.query().map(|query| format!(" {query};"))),
        _ => Ok(None),
    }
}

fn stored_query(scope: &Scope, view: &View) -> Result<String> {
    let (query, source) = parse_query(&view.sql)?;
    let mut found = Mentions { source: &source, with: Vec::new(), list: Vec::new(), wild: false };
    let _: ControlFlow<()> = query.visit(&mut found);
    found.list.sort_by_key(|mention| mention.range.start);
    let (mut text, mut copied) = (String::new(), 0);
    for mention in &found.list {
        if let Some(kept) = view.sql.get(copied..mention.range.start)
            && let Some(spelling) = respell(scope, view, mention, found.wild)
        {
            text.extend([kept, &spelling]);
            copied = mention.range.end;
        }
    }
    text += &view.sql[copied..];
    if view.columns.iter().zip(&view.query_names).all(|(column, name)| column.name == *name) {
        return Ok(format!(" {text};"));
    }
    let names: Vec<_> = view.columns.iter().map(|column| quote_identifier(&column.name)).collect();
    let (alias, names) = (quote_identifier(&view.name), names.join(", "));
    Ok(format!(" SELECT * FROM ({text}) {alias} ({names});"))
}

/// A relation's name in a FROM clause.
struct Mention {
    name: Vec<String>,
    range: Range<usize>,
    has_alias: bool,
}

struct Mentions<'a> {
    source: &'a Source,
    /// For each enclosing query, the names of its WITH and the place from which each is known.
    with: Vec<Vec<(String, usize)>>,
    list: Vec<Mention>,
    /// Whether some `*` takes whatever columns there are.
    wild: bool,
}

impl Visitor for Mentions<'_> {
    type Break = ();

    fn pre_visit_query(&mut self, query: &ast::Query) -> ControlFlow<()> {
        let tables = query.with.iter().flat_map(|with| {
            with.cte_tables.iter().map(|table| {
                let end = self.source.range(table.closing_paren_token.0.span);
                let known_from = end.filter(|_| !with.recursive).map_or(0, |end| end.start);
                (identifier(&table.alias.name), known_from)
            })
        });
        self.with.push(tables.collect());
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &ast::Query) -> ControlFlow<()> {
        self.with.pop();
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &ast::Select) -> ControlFlow<()> {
        use ast::SelectItem::{QualifiedWildcard, Wildcard};
        self.wild |=
            select.projection.iter().any(|it| matches!(it, Wildcard(_) | QualifiedWildcard(..)));
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &ast::TableFactor) -> ControlFlow<()> {
        if let ast::TableFactor::Table { name, alias, args: None, .. } = factor {
            let mention = self.mention(name, alias.is_some());
            self.list.extend(mention);
        }
        ControlFlow::Continue(())
    }
}

impl Mentions<'_> {
    fn mention(&self, name: &ast::ObjectName, has_alias: bool) -> Option<Mention> {
        let parts: Vec<_> = name.0.iter().filter_map(ast::ObjectNamePart::as_ident).collect();
        let range = self.source.range(parts.first()?.span.union(&parts.last()?.span))?;
        let name: Vec<_> = parts.into_iter().map(identifier).collect();
        let is_with = (self.with.iter().flatten())
            .any(|(table, known_from)| name == [table.as_str()] && range.start >= *known_from);
        (!is_with).then_some(Mention { name, range, has_alias })
    }
}

fn respell(scope: &Scope, view: &View, mention: &Mention, wild: bool) -> Option<String> {
    let binding = view.bindings.iter().find(|binding| binding.name == mention.name)?;
    let relation = scope.catalog.relation(binding.relation)?;
    let written = mention.name.last()?;
    let mut text = match mention.name.len() {
        1 if relation.name() == written => {
            scope.relation_name(relation.id(), relation.schema(), written)
        }
        // A new name without a schema could be that of a WITH.
        _ => scope.qualified(relation.schema(), relation.name()),
    };
    let reshaped = has_changed_shape(view, binding, &relation, wild);
    if reshaped {
        text = format!("(SELECT {} FROM {text})", original_columns(binding, relation.columns()));
    }
    if !mention.has_alias && (reshaped || relation.name() != written) {
        text += &format!(" {}", quote_identifier(written));
    }
    Some(text)
}

/// Whether the query would see other columns than it did, and mind.
fn has_changed_shape(view: &View, binding: &ViewBinding, relation: &Relation, wild: bool) -> bool {
    let is_anyones = |name: &String| {
        view.bindings.iter().flat_map(|it| &it.columns).any(|(_, known)| known == name)
    };
    relation.columns().iter().any(|column| {
        let is_same =
            binding.columns.iter().any(|(id, name)| (*id, name) == (column.id, &column.name));
        !is_same && (wild || binding.used.contains(&column.id) || is_anyones(&column.name))
    })
}

fn original_columns(binding: &ViewBinding, columns: &[Column]) -> String {
    let items = binding.columns.iter().filter_map(|(id, original)| {
        let now = quote_identifier(&columns.iter().find(|column| column.id == *id)?.name);
        let original = quote_identifier(original);
        Some(if now == original { now } else { format!("{now} AS {original}") })
    });
    items.collect::<Vec<_>>().join(", ")
}
