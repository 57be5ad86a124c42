//! Constraints. To the standard, NOT NULL is a check like any other.

use threescore_storage::{Column, ColumnNumber, ForeignKey, KeyKind, Table};
use threescore_types::quote_identifier;

use super::yes_or_no;
use crate::system::model::{Constraint, ConstraintKind};
use crate::system::sql_text::expression;
use crate::system::{Scope, SystemView, Views, view};

pub fn register(views: &mut Views) {
    views.add_cached(table_constraints());
    views.add_cached(key_column_usage());
    views.add_cached(referential_constraints());
    views.add_cached(view! { information_schema.check_constraints = 13260, |scope|
        for rule in rules(scope).filter(|rule| rule.clause.is_some()) => {
            constraint_catalog: name = scope.session.database,
            constraint_schema: name = scope.namespace_name(rule.table.schema),
            constraint_name: name = rule.name,
            check_clause: varchar = rule.clause,
        }
    });
    views.add_cached(view! { information_schema.constraint_column_usage = 13300, |scope|
        for (constraint, table, column) in columns_used(scope) => {
            table_catalog: name = scope.session.database,
            table_schema: name = scope.namespace_name(table.schema),
            table_name: name = table.name,
            column_name: name = column.name,
            constraint_catalog: name = scope.session.database,
            constraint_schema: name = scope.namespace_name(constraint.table.schema),
            constraint_name: name = constraint.name,
        }
    });
    views.add_cached(view! { information_schema.constraint_table_usage = 13305, |scope|
        for (constraint, table) in constraints(scope).filter_map(|it| Some((it, it.key(scope)?.0))) => {
            table_catalog: name = scope.session.database,
            table_schema: name = scope.namespace_name(table.schema),
            table_name: name = table.name,
            constraint_catalog: name = scope.session.database,
            constraint_schema: name = scope.namespace_name(constraint.table.schema),
            constraint_name: name = constraint.name,
        }
    });
}

fn constraints<'a>(scope: &'a Scope) -> impl Iterator<Item = Constraint<'a>> {
    scope.constraints().filter(|constraint| !scope.is_others_temporary(constraint.table.schema))
}

/// A constraint, or a column's NOT NULL.
struct Rule<'a> {
    table: &'a Table,
    name: String,
    kind: Option<ConstraintKind<'a>>,
    /// The condition of a check.
    clause: Option<String>,
}

impl Rule<'_> {
    fn foreign_key(&self) -> Option<&ForeignKey> {
        match self.kind {
            Some(ConstraintKind::Foreign(key)) => Some(key),
            _ => None,
        }
    }
}

fn rules<'a>(scope: &'a Scope) -> impl Iterator<Item = Rule<'a>> {
    let declared = constraints(scope).map(|constraint| Rule {
        table: constraint.table,
        name: constraint.name.to_owned(),
        kind: Some(constraint.kind),
        clause: constraint.check().map(|check| {
            format!("({})", expression(scope, &check.expression, Some(constraint.table), false))
        }),
    });
    let tables = scope.tables().filter(|table| !scope.is_others_temporary(table.schema));
    declared.chain(tables.flat_map(|table| {
        table.columns.iter().filter(|column| column.not_null).map(|column| Rule {
            table,
            name: format!("{}_{}_{}_not_null", table.schema, table.id, column.id),
            kind: None,
            clause: Some(format!("{} IS NOT NULL", quote_identifier(&column.name))),
        })
    }))
}

fn table_constraints() -> SystemView {
    view! { information_schema.table_constraints = 13411, |scope| for rule in rules(scope) => {
        constraint_catalog: name = scope.session.database,
        constraint_schema: name = scope.namespace_name(rule.table.schema),
        constraint_name: name = rule.name,
        table_catalog: name = scope.session.database,
        table_schema: name = scope.namespace_name(rule.table.schema),
        table_name: name = rule.table.name,
        constraint_type: varchar = match rule.kind {
            Some(ConstraintKind::Key(key)) if key.kind == KeyKind::Primary => "PRIMARY KEY",
            Some(ConstraintKind::Key(_)) => "UNIQUE",
            Some(ConstraintKind::Foreign(_)) => "FOREIGN KEY",
            Some(ConstraintKind::Check(_)) | None => "CHECK",
        },
        is_deferrable: varchar(3) = yes_or_no(rule.foreign_key().is_some_and(|it| it.deferrable)),
        initially_deferred: varchar(3) =
            yes_or_no(rule.foreign_key().is_some_and(|key| key.initially_deferred)),
        enforced: varchar(3) = yes_or_no(match rule.kind {
            Some(ConstraintKind::Key(key)) => key.enforced,
            _ => rule.foreign_key().is_none(),
        }),
        nulls_distinct: varchar(3) = match rule.kind {
            Some(ConstraintKind::Key(key)) if key.kind == KeyKind::Unique => {
                Some(yes_or_no(key.nulls_distinct))
            }
            _ => None,
        },
    }}
}

fn key_column_usage() -> SystemView {
    view! { information_schema.key_column_usage = 13329, |scope|
        for (key, place) in (constraints(scope).filter(|it| it.check().is_none()))
            .flat_map(|key| (0..key.columns.len()).map(move |place| (key, place)))
        => {
            constraint_catalog: name = scope.session.database,
            constraint_schema: name = scope.namespace_name(key.table.schema),
            constraint_name: name = key.name,
            table_catalog: name = scope.session.database,
            table_schema: name = scope.namespace_name(key.table.schema),
            table_name: name = key.table.name,
            column_name: name = key.table.column(key.columns[place]).map(|column| &column.name),
            ordinal_position: int4 = place + 1,
            position_in_unique_constraint: int4 = referenced_position(scope, key, place),
        }
    }
}

fn referenced_position(scope: &Scope, constraint: Constraint, place: usize) -> Option<usize> {
    let referenced = constraint.foreign_key()?.referenced_columns.get(place)?;
    let (_, key) = constraint.key(scope)?;
    Some(key.columns.iter().position(|column| column == referenced)? + 1)
}

fn referential_constraints() -> SystemView {
    view! { information_schema.referential_constraints = 13339, |scope|
        for (constraint, foreign, unique) in constraints(scope).filter_map(|it| {
            let unique = it.key(scope).filter(|(_, key)| key.kind != KeyKind::UniqueIndex);
            Some((it, it.foreign_key()?, unique))
        }) => {
            constraint_catalog: name = scope.session.database,
            constraint_schema: name = scope.namespace_name(constraint.table.schema),
            constraint_name: name = constraint.name,
            unique_constraint_catalog: name = unique.map(|_| &scope.session.database),
            unique_constraint_schema: name = unique.map(|(it, _)| scope.namespace_name(it.schema)),
            unique_constraint_name: name = unique.map(|(_, key)| &key.name),
            match_option: varchar = if foreign.match_full { "FULL" } else { "NONE" },
            update_rule: varchar = Constraint::action(foreign.on_update),
            delete_rule: varchar = Constraint::action(foreign.on_delete),
        }
    }
}

/// A foreign key uses the columns that it refers to; other constraints, their own.
fn columns_used<'a>(
    scope: &'a Scope,
) -> impl Iterator<Item = (Constraint<'a>, &'a Table, &'a Column)> {
    let used = constraints(scope).filter_map(|constraint| {
        let (table, columns): (_, &[ColumnNumber]) = match constraint.foreign_key() {
            Some(key) => (constraint.key(scope)?.0, &key.referenced_columns),
            None => (constraint.table, constraint.columns),
        };
        Some(columns.iter().filter_map(move |id| Some((constraint, table, table.column(*id)?))))
    });
    used.flatten()
}
