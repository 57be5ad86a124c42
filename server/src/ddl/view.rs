//! CREATE [OR REPLACE] VIEW, and T-SQL's ALTER VIEW.

use std::collections::HashSet;

use threescore_binder::{BoundQuery, Field, Parameters, bind_query};
use threescore_storage::{Catalog, Column, Object, Oid, Relation, View};
use threescore_syntax::{CreateView, NewRelation, RelationKind};
use threescore_types::{Result, bail, sql_error};

use super::Editor;
use super::column::result_columns;
use super::lookup::wrong_kind;

impl Editor<'_> {
    pub(super) async fn create_view(&self, definition: &CreateView) -> Result<()> {
        let mut locked = None;
        // Waiting for the lock on the view to be replaced brings a new catalog to bind against.
        loop {
            let bound = self.bind_view(definition)?;
            let catalog = self.catalog();
            let reads_temporary = (bound.dependencies.iter())
                .filter_map(|binding| catalog.object(binding.relation))
                .any(|object| catalog.is_temporary(object));
            let temporary = definition.target.temporary || reads_temporary;
            let target = NewRelation { temporary, ..definition.target.clone() };
            let (schema, name) = self.placement(&target)?;
            let old = match catalog.relation_named(schema.id, &name) {
                Some(Relation::View(old))
                    if definition.or_replace && old.materialized.is_none() =>
                {
                    Some(old)
                }
                Some(other) if definition.or_replace => {
                    return Err(wrong_kind(&other, RelationKind::View));
                }
                None if definition.must_exist => {
                    bail!(UndefinedTable, "view \"{name}\" does not exist")
                }
                _ => self.require_free(schema.id, &name).map(|()| None)?,
            };
            if let Some(old) = &old
                && locked.replace(old.id) != Some(old.id)
            {
                self.lock(old.id).await?;
                continue;
            }
            if reads_temporary && !definition.target.temporary {
                let notice =
                    sql_error!(SuccessfulCompletion, "view \"{name}\" will be a temporary view");
                self.context.notice(notice);
            }
            let mut view = View {
                id: old.as_ref().map_or_else(|| self.transaction().new_oid(), |old| Ok(old.id))?,
                schema: schema.id,
                name,
                columns: result_columns(&bound.fields, &definition.columns)?,
                sql: definition.query.text.clone(),
                query_names: bound.fields.iter().map(|field| field.name.clone()).collect(),
                bindings: bound.dependencies,
                literals: bound.literals,
                owner: self.context.user().id,
                comment: None,
                materialized: None,
            };
            if let Some(old) = old {
                if !definition.alters || has_bound_columns(&catalog, &old) {
                    inherit_columns(&mut view, &old, &bound.fields)?;
                }
                (view.owner, view.comment) = (old.owner, old.comment.clone());
                refuse_cycle(&catalog, &view)?;
            }
            return self.transaction().put_view(view);
        }
    }

    fn bind_view(&self, definition: &CreateView) -> Result<BoundQuery> {
        let (query, environment) = (&definition.query.tree, self.context.environment());
        let bound = bind_query(query, self.source, &environment, &mut Parameters::none())?;
        if definition.columns.len() > bound.fields.len() {
            bail!(SyntaxError, "CREATE VIEW specifies more column names than columns");
        }
        Ok(bound)
    }
}

/// Whether another view, or a permission, knows the view's columns by their numbers.
fn has_bound_columns(catalog: &Catalog, view: &View) -> bool {
    catalog.dependents(view.id).next().is_some()
        || catalog.grants(view.id).iter().any(|grant| grant.column.is_some())
}

/// A replacement may add columns, but change none.
fn inherit_columns(view: &mut View, old: &View, fields: &[Field]) -> Result<()> {
    if view.columns.len() < old.columns.len() {
        bail!(InvalidTableDefinition, "cannot drop columns from view");
    }
    for ((column, field), before) in view.columns.iter_mut().zip(fields).zip(&old.columns) {
        let Column { name, ty, comment, .. } = before;
        if column.name != *name {
            return Err(sql_error!(
                InvalidTableDefinition,
                "cannot change name of view column \"{name}\" to \"{}\"",
                column.name
            )
            .hint("Use ALTER VIEW ... RENAME COLUMN ... to change name of view column instead."));
        }
        // A precision that was only inferred is no part of the type that PostgreSQL would see.
        let inferred = field.typmod < 0 && column.ty.without_modifier() == ty.without_modifier();
        if column.ty != *ty && !inferred {
            bail!(
                InvalidTableDefinition,
                "cannot change data type of view column \"{name}\" from {ty} to {}",
                column.ty
            );
        }
        column.comment = comment.clone();
    }
    Ok(())
}

fn refuse_cycle(catalog: &Catalog, view: &View) -> Result<()> {
    let read_by = |view: &View| view.bindings.iter().map(|it| it.relation).collect::<Vec<Oid>>();
    let (mut pending, mut seen) = (read_by(view), HashSet::new());
    while let Some(id) = pending.pop() {
        if id == view.id {
            bail!(InvalidObjectDefinition, "view \"{}\" would read itself", view.name);
        }
        if seen.insert(id)
            && let Some(Object::View(inner)) = catalog.object(id)
        {
            pending.extend(read_by(inner));
        }
    }
    Ok(())
}
