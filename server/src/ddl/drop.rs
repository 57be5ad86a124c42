//! DROP, of relations, schemas, columns and constraints.
//!
//! Each lock brings a newer catalog, so the [`walk`] that finds their dependents is repeated until
//! all that it reaches is locked.

use std::collections::{BTreeMap, HashSet};

use threescore_storage::{Catalog, Column, Distribution, KeyKind, Object, Oid, Relation, Table};
use threescore_syntax::{RelationKind, Source, ast};
use threescore_types::{Result, SqlError, bail, sql_error};

use super::Editor;
use super::dependents::{Doomed, Part, walk};
use super::design::require_droppable;
use super::generated::mentions;
use super::index::expressions_mut;
use super::lookup::{column_index, is_absence, with_article, wrong_kind};
use super::rename::constraint_labels;
use super::sequence::identity_owner;
use crate::context::StatementContext;
use crate::security::{release_from_policies, require_unbound};

/// How many dependents a message lists.
const LISTED_MAX: usize = 100;

/// Drops whole objects, for DROP OWNED.
pub async fn drop_objects(
    context: &StatementContext,
    objects: &[Oid],
    cascade: bool,
) -> Result<()> {
    let parts: Vec<Part> = objects.iter().copied().map(Part::Object).collect();
    Editor { context, source: &Source::default() }.drop_parts(&parts, cascade).await
}

impl Editor<'_> {
    pub(super) async fn drop_relations(
        &self,
        kind: RelationKind,
        names: &[ast::ObjectName],
        if_exists: bool,
        cascade: bool,
    ) -> Result<()> {
        let mut parts = Vec::new();
        for name in names {
            match self.lock_relation(name, kind.noun()).await {
                Ok(relation)
                    if relation.kind() == kind.noun() || is_dropped_as_view(&relation, kind) =>
                {
                    parts.push(self.part_for(&relation)?)
                }
                Ok(other) => {
                    let (command, what) = (other.kind().to_uppercase(), with_article(other.kind()));
                    return Err(wrong_kind(&other, kind)
                        .hint(format!("Use DROP {command} to remove {what}.")));
                }
                Err(error) => self.skip_or_fail(if_exists && is_absence(&error), error)?,
            }
        }
        self.drop_parts(&parts, cascade).await
    }

    pub(super) async fn drop_relation(&self, relation: &Relation) -> Result<()> {
        self.drop_parts(&[self.part_for(relation)?], false).await
    }

    /// A key's index and an identity's sequence cannot be dropped by themselves.
    fn part_for(&self, relation: &Relation) -> Result<Part> {
        let catalog = self.catalog();
        let owner = match relation {
            Relation::Index { table, id, .. } => {
                match table.keys.iter().find(|key| key.index == *id) {
                    Some(key) if key.kind == KeyKind::UniqueIndex => {
                        return Ok(Part::Member(table.id, key.id));
                    }
                    Some(key) => Part::Member(table.id, key.id),
                    None => return Ok(Part::Member(table.id, *id)),
                }
            }
            Relation::Sequence(sequence) => match identity_owner(&catalog, sequence) {
                Some((table, column)) => Part::Column(table.id, column.id),
                None => return Ok(Part::Object(sequence.id)),
            },
            other => return Ok(Part::Object(other.id())),
        };
        let name = self.display_name(&catalog, relation.schema(), relation.name());
        let (kind, owner) = (relation.kind(), self.describe(&catalog, owner));
        Err(sql_error!(
            DependentObjectsStillExist,
            "cannot drop {kind} {name} because {owner} requires it"
        )
        .hint(format!("You can drop {owner} instead.")))
    }

    pub(super) async fn drop_schemas(
        &self,
        names: &[String],
        if_exists: bool,
        cascade: bool,
    ) -> Result<()> {
        let mut parts = Vec::new();
        for name in names {
            if name == threescore_storage::DBO {
                bail!(
                    ReservedName,
                    "cannot drop schema \"{name}\", which is another name for public"
                );
            }
            match self.permanent_schema(name) {
                Ok(schema) => parts.push(Part::Object(schema.id)),
                Err(error) => self.skip_or_fail(if_exists && is_absence(&error), error)?,
            }
        }
        self.drop_parts(&parts, cascade).await
    }

    pub(super) async fn drop_column(
        &self,
        table: Table,
        name: &str,
        if_exists: bool,
        cascade: bool,
    ) -> Result<()> {
        let column = match column_index(&table.columns, &table.name, name) {
            Ok(index) => {
                require_droppable(&table, &table.columns[index])?;
                table.columns[index].id
            }
            Err(error) => return self.skip_or_fail(if_exists, error),
        };
        if matches!(&table.distribution, Distribution::Hash(columns) if columns.contains(&column)) {
            return Err(sql_error!(
                InvalidTableDefinition,
                "cannot drop column \"{name}\" because table \"{}\" is distributed on it",
                table.name
            )
            .hint("Copy the table with CREATE TABLE AS under another DISTRIBUTION."));
        }
        self.drop_parts(&[Part::Column(table.id, column)], cascade).await
    }

    pub(super) async fn drop_constraint(
        &self,
        mut table: Table,
        name: &str,
        if_exists: bool,
        cascade: bool,
    ) -> Result<()> {
        if constraint_labels(&mut table, name).is_none() {
            let owner = &table.name;
            let is_named = |it: &&Column| it.default_constraint(owner).as_deref() == Some(name);
            if let Some(column) = table.columns.iter().find(is_named) {
                return self.drop_parts(&[Part::Default(table.id, column.id)], cascade).await;
            }
            let error = sql_error!(
                UndefinedObject,
                "constraint \"{name}\" of relation \"{owner}\" does not exist"
            );
            return self.skip_or_fail(if_exists, error);
        }
        let named =
            members(&table).filter(|(_, noun, label)| *noun == "constraint" && *label == name);
        let parts: Vec<Part> = named.map(|(id, ..)| Part::Member(table.id, id)).collect();
        self.drop_parts(&parts, cascade).await
    }

    async fn drop_parts(&self, named: &[Part], cascade: bool) -> Result<()> {
        let mut locked = HashSet::new();
        loop {
            let catalog = self.catalog();
            let doomed = walk(&catalog, named);
            if !cascade && !doomed.cascades.is_empty() {
                return Err(self.refusal(&catalog, named, &doomed));
            }
            let holders = doomed.parts.iter().map(|part| part.holder());
            let unlocked: Vec<Oid> = holders.filter(|id| locked.insert(*id)).collect();
            if unlocked.is_empty() {
                let mut objects = Vec::new();
                for part in &doomed.parts {
                    match *part {
                        Part::Object(id) => objects.push(id),
                        Part::Column(table, column) => {
                            require_unbound(&catalog, table, Some(column))?
                        }
                        Part::Default(..) | Part::Member(..) => {}
                    }
                }
                release_from_policies(self.context, &objects, cascade)?;
                self.announce(&catalog, &doomed);
                return self.remove(&catalog, &doomed.parts);
            }
            for id in unlocked {
                self.lock(id).await?;
            }
        }
    }

    fn remove(&self, catalog: &Catalog, parts: &[Part]) -> Result<()> {
        let mut edited = BTreeMap::new();
        for part in parts.iter().filter(|part| !matches!(part, Part::Object(_))) {
            if let Some(table) = catalog.table(part.holder()) {
                remove_from(edited.entry(table.id).or_insert_with(|| Table::clone(table)), *part)?;
            }
        }
        for table in edited.into_values() {
            self.transaction().put_table(table)?;
        }
        for part in parts.iter().rev() {
            if let Part::Object(id) = part
                && catalog.object(*id).is_some()
            {
                self.transaction().drop_object(*id)?;
            }
        }
        Ok(())
    }

    fn refusal(&self, catalog: &Catalog, named: &[Part], doomed: &Doomed) -> SqlError {
        let message = match named {
            [only] => {
                format!("{} because other objects depend on it", self.describe(catalog, *only))
            }
            _ => "desired object(s) because other objects depend on them".to_owned(),
        };
        sql_error!(DependentObjectsStillExist, "cannot drop {message}")
            .detail(listing(doomed, |dependent, on| {
                format!(
                    "{} depends on {}",
                    self.describe(catalog, dependent),
                    self.describe(catalog, on)
                )
            }))
            .hint("Use DROP ... CASCADE to drop the dependent objects too.")
    }

    fn announce(&self, catalog: &Catalog, doomed: &Doomed) {
        let lines =
            listing(doomed, |part, _| format!("drop cascades to {}", self.describe(catalog, part)));
        self.context.notice(match doomed.cascades.len() {
            0 => return,
            1 => sql_error!(SuccessfulCompletion, "{lines}"),
            count => sql_error!(SuccessfulCompletion, "drop cascades to {count} other objects")
                .detail(lines),
        });
    }

    fn describe(&self, catalog: &Catalog, part: Part) -> String {
        let Some(object) = catalog.object(part.holder()) else {
            return format!("object {}", part.holder());
        };
        let name = object.schema().map(|schema| self.display_name(catalog, schema, object.name()));
        let holder = format!("{} {}", object.kind(), name.as_deref().unwrap_or(object.name()));
        let Object::Table(table) = object else { return holder };
        let column = |id| table.column(id).map_or("", |column| &column.name);
        match part {
            Part::Object(_) => holder,
            Part::Column(_, id) => format!("column {} of {holder}", column(id)),
            Part::Default(_, id) => format!("default value for column {} of {holder}", column(id)),
            Part::Member(_, id) => match members(table).find(|(member, ..)| *member == id) {
                Some((_, "constraint", name)) => format!("constraint {name} on {holder}"),
                Some((_, noun, name)) => format!("{noun} {name}"),
                None => holder,
            },
        }
    }
}

/// As in Synapse, DROP VIEW also serves for a materialized view that has a distribution.
fn is_dropped_as_view(relation: &Relation, kind: RelationKind) -> bool {
    let Relation::View(view) = relation else { return false };
    kind == RelationKind::View
        && view.materialized.as_ref().is_some_and(|it| it.distribution.is_some())
}

fn listing(doomed: &Doomed, line: impl Fn(Part, Part) -> String) -> String {
    let listed = doomed.cascades.iter().take(LISTED_MAX);
    let mut lines: Vec<String> = listed.map(|(part, on)| line(*part, *on)).collect();
    if doomed.cascades.len() > LISTED_MAX {
        lines.push(format!("and {} other objects", doomed.cascades.len() - LISTED_MAX));
    }
    lines.join("\n")
}

/// The OID, kind and name of each constraint and index of a table.
fn members(table: &Table) -> impl Iterator<Item = (Oid, &'static str, &str)> {
    let checks = table.checks.iter().map(|it| (it.id, "constraint", it.name.as_str()));
    let keys = table.keys.iter().map(|it| {
        (
            it.id,
            if it.kind == KeyKind::UniqueIndex { "index" } else { "constraint" },
            it.name.as_str(),
        )
    });
    let foreign_keys = table.foreign_keys.iter().map(|it| (it.id, "constraint", it.name.as_str()));
    let indexes = table.indexes.iter().map(|it| (it.id, "index", it.name.as_str()));
    checks.chain(keys).chain(foreign_keys).chain(indexes)
}

fn remove_from(table: &mut Table, part: Part) -> Result<()> {
    match part {
        Part::Object(_) => bail!(InternalError, "an object is not part of a table"),
        Part::Default(_, id) => {
            for column in table.columns.iter_mut().filter(|it| it.id == id) {
                (column.default, column.default_name) = (None, None);
            }
        }
        Part::Member(_, id) => {
            table.checks.retain(|check| check.id != id);
            table.keys.retain(|key| key.id != id);
            table.foreign_keys.retain(|key| key.id != id);
            table.indexes.retain(|index| index.id != id);
        }
        Part::Column(_, id) => {
            let name = table.column(id).map(|column| column.name.clone()).unwrap_or_default();
            table.indexes.retain_mut(|index| {
                index.columns.iter().all(|part| part.column != id)
                    && !expressions_mut(index).any(|text| mentions(text, &name))
            });
            table.checks.retain(|check| !check.columns.contains(&id));
            table.keys.retain(|key| !key.columns.contains(&id));
            table.foreign_keys.retain(|key| !key.columns.contains(&id));
            table.columns.retain(|column| column.id != id);
        }
    }
    Ok(())
}
