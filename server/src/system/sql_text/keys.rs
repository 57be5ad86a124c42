//! Indexes and constraints.

use threescore_storage::{ColumnNumber, ForeignKey, IndexColumn, Key, KeyKind, Table};
use threescore_syntax::{ast, parse_expression};
use threescore_types::{quote_identifier, quote_literal};

use super::expression;
use crate::system::Scope;
use crate::system::model::{Constraint, ConstraintKind, IndexOf};

pub fn index_definition(scope: &Scope, index: IndexOf, pretty: bool) -> String {
    let table = index.table;
    let columns: Vec<_> = (index.columns().iter())
        .map(|part| index_column(scope, table, part, pretty) + ordering(part))
        .collect();
    let mut text = format!(
        "CREATE {}INDEX {} ON {} USING btree ({}){}",
        if index.key().is_some() { "UNIQUE " } else { "" },
        quote_identifier(index.name),
        match pretty {
            true => scope.relation_name(table.id, table.schema, &table.name),
            false => scope.qualified(table.schema, &table.name),
        },
        columns.join(", "),
        index.key().map_or("", null_treatment),
    );
    let options = index.options();
    let options: Vec<_> = (options.iter().filter_map(|option| option.split_once('=')))
        .map(|(name, value)| format!("{name}={}", quote_literal(value)))
        .collect();
    if !options.is_empty() {
        text += &format!(" WITH ({})", options.join(", "));
    }
    if let Some(predicate) = index.predicate() {
        text += &format!(" WHERE {}", expression(scope, predicate, Some(table), pretty));
    }
    text
}

/// A column's name or an expression, without its order.
pub fn index_column(scope: &Scope, table: &Table, part: &IndexColumn, pretty: bool) -> String {
    let Some(text) = &part.expression else { return column_list(table, &[part.column]) };
    let text = expression(scope, text, Some(table), pretty);
    let is_call =
        parse_expression(&text).is_ok_and(|(tree, _)| matches!(tree, ast::Expr::Function(_)));
    if is_call && text.ends_with(')') { text } else { format!("({text})") }
}

fn ordering(part: &IndexColumn) -> &'static str {
    match (part.descending, part.nulls_first) {
        (false, false) => "",
        (false, true) => " NULLS FIRST",
        (true, true) => " DESC",
        (true, false) => " DESC NULLS LAST",
    }
}

fn null_treatment(key: &Key) -> &'static str {
    if key.nulls_distinct { "" } else { " NULLS NOT DISTINCT" }
}

pub fn constraint_definition(scope: &Scope, constraint: Constraint, pretty: bool) -> String {
    let table = constraint.table;
    let columns = column_list(table, constraint.columns);
    match constraint.kind {
        ConstraintKind::Check(check) => format!(
            "CHECK ({}){}",
            expression(scope, &check.expression, Some(table), pretty),
            if check.not_valid { " NOT VALID" } else { "" }
        ),
        ConstraintKind::Key(key) => format!(
            "{}{} ({columns}){}",
            if key.kind == KeyKind::Primary { "PRIMARY KEY" } else { "UNIQUE" },
            null_treatment(key),
            if key.enforced { "" } else { " NOT ENFORCED" }
        ),
        ConstraintKind::Foreign(key) => format!("FOREIGN KEY ({columns}){}", reference(scope, key)),
    }
}

fn reference(scope: &Scope, key: &ForeignKey) -> String {
    let mut text = String::new();
    if let Some(table) = scope.catalog.table(key.referenced_table) {
        let name = scope.relation_name(table.id, table.schema, &table.name);
        text += &format!(" REFERENCES {name}({})", column_list(table, &key.referenced_columns));
    }
    if key.match_full {
        text += " MATCH FULL";
    }
    for (event, action) in [("UPDATE", key.on_update), ("DELETE", key.on_delete)] {
        if action != 'a' {
            text += &format!(" ON {event} {}", Constraint::action(action));
        }
    }
    if key.deferrable {
        text += " DEFERRABLE";
    }
    if key.initially_deferred {
        text += " INITIALLY DEFERRED";
    }
    text
}

fn column_list(table: &Table, columns: &[ColumnNumber]) -> String {
    let columns = columns.iter().filter_map(|id| table.column(*id));
    columns.map(|column| quote_identifier(&column.name)).collect::<Vec<_>>().join(", ")
}
