//! RENAME OBJECT, under which views stay with the name instead of following the table.
//!
//! A view of the renamed table is left *waiting* for the old name: it depends on nothing, and reads
//! whatever holds that name when it is read. A RENAME OBJECT to the name binds it firmly again.

use threescore_storage::{Object, Oid, Relation, View, ViewBinding};
use threescore_syntax::{RelationKind, ast};
use threescore_types::{Result, bail};

use super::Editor;
use super::lookup::wrong_kind;

impl Editor<'_> {
    pub(super) async fn rename_object(&self, name: &ast::ObjectName, to: &str) -> Result<()> {
        let relation = self.lock_relation(name, "relation").await?;
        if !matches!(relation, Relation::Table(_) | Relation::View(_)) {
            return Err(wrong_kind(&relation, RelationKind::Table));
        }
        let (id, schema, catalog) = (relation.id(), relation.schema(), self.catalog());
        if catalog.schema(schema).is_some_and(|schema| schema.temporary) {
            bail!(FeatureNotSupported, "cannot rename temporary table \"{}\"", relation.name());
        }
        self.rename(&relation, to).await?;

        let (left, taken) = ((schema, relation.name().to_owned()), (schema, to.to_owned()));
        // A materialized view holds this table's rows, so it follows the table.
        let is_plain_view =
            |it: &&Object| matches!(it, Object::View(view) if view.materialized.is_none());
        let readers = catalog.dependents(id).filter(is_plain_view);
        for view in readers.map(Object::id).collect::<Vec<_>>() {
            self.edit_bindings(view, |binding| {
                if binding.relation == id {
                    (binding.relation, binding.awaited) = (0, Some(left.clone()));
                }
            })
            .await?;
        }
        let awaits = |binding: &ViewBinding| binding.awaited.as_ref() == Some(&taken);
        let waiting =
            catalog.views().filter(|view| view.id != id && view.bindings.iter().any(awaits));
        // A view that took the name might itself read the one that waits, so only a table binds.
        for view in waiting.filter(|_| matches!(relation, Relation::Table(_))) {
            self.edit_bindings(view.id, |binding| {
                if awaits(binding)
                    && let Some(bound) = rebound(binding, &relation)
                {
                    *binding = bound;
                }
            })
            .await?;
        }
        Ok(())
    }

    async fn edit_bindings(&self, view: Oid, edit: impl FnMut(&mut ViewBinding)) -> Result<()> {
        self.lock(view).await?;
        let Some(mut view) = self.catalog().view(view).map(|it| View::clone(it)) else {
            return Ok(());
        };
        view.bindings.iter_mut().for_each(edit);
        self.transaction().put_view(view)
    }
}

/// The binding in terms of another table, if that has all the columns that the view reads.
fn rebound(binding: &ViewBinding, table: &Relation) -> Option<ViewBinding> {
    let number = |name: &str| table.columns().iter().find(|it| it.name == name).map(|it| it.id);
    let used = binding.columns.iter().filter(|(old, _)| binding.used.contains(old));
    let columns =
        binding.columns.iter().filter_map(|(_, name)| Some((number(name)?, name.clone())));
    Some(ViewBinding {
        relation: table.id(),
        awaited: None,
        used: used.map(|(_, name)| number(name)).collect::<Option<_>>()?,
        columns: columns.collect(),
        ..binding.clone()
    })
}
