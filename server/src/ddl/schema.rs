//! CREATE and ALTER SCHEMA.

use threescore_storage::{Relation, Schema};
use threescore_syntax::Role;
use threescore_types::{Result, bail, sql_error};

use super::Editor;
use super::lookup::SYSTEM_SCHEMAS;
use super::sequence::sequence_name;

impl Editor<'_> {
    pub(super) fn create_schema(
        &self,
        name: Option<&str>,
        owner: Option<&Role>,
        if_not_exists: bool,
    ) -> Result<()> {
        let owner_id = self.role(owner.unwrap_or(&Role::Current))?;
        let name = match (name, owner) {
            (Some(name), _) => name.to_owned(),
            (None, Some(Role::Named(role))) => role.clone(),
            (None, _) => self.context.user().name,
        };
        refuse_reserved(&name)?;
        if let Err(error) = self.require_free_schema(&name) {
            return self.skip_or_fail(if_not_exists, error);
        }
        self.refuse_in_master()?;
        let id = self.transaction().new_oid()?;
        let schema = Schema { id, name, owner: owner_id, comment: None, temporary: false };
        self.transaction().put_schema(schema)
    }

    fn require_free_schema(&self, name: &str) -> Result<()> {
        if SYSTEM_SCHEMAS.contains(&name) || self.catalog().schema_named(name).is_some() {
            bail!(DuplicateSchema, "schema \"{name}\" already exists");
        }
        Ok(())
    }

    pub(super) async fn rename_schema(&self, name: &str, to: &str) -> Result<()> {
        let schema = self.permanent_schema(name)?;
        self.require_free_schema(to)?;
        refuse_reserved(to)?;
        let (id, before) = (schema.id, self.catalog());
        self.transaction().put_schema(Schema { name: to.to_owned(), ..schema })?;
        let sequences: Vec<Relation> = before.relations_in(id).collect();
        for relation in sequences {
            if let Relation::Sequence(sequence) = relation {
                self.follow_sequence(&sequence_name(&before, &sequence), sequence.id).await?;
            }
        }
        Ok(())
    }

    pub(super) fn set_schema_owner(&self, name: &str, owner: &Role) -> Result<()> {
        let schema = Schema { owner: self.role(owner)?, ..self.permanent_schema(name)? };
        self.transaction().put_schema(schema)
    }

    /// A copy of a schema's definition, to edit.
    pub(super) fn permanent_schema(&self, name: &str) -> Result<Schema> {
        let schema = self.schema(name)?;
        if schema.temporary {
            bail!(InvalidSchemaName, "schema \"{name}\" does not exist");
        }
        Ok(Schema::clone(&schema))
    }
}

fn refuse_reserved(name: &str) -> Result<()> {
    if name.starts_with("pg_") {
        return Err(sql_error!(ReservedName, "unacceptable schema name \"{name}\"")
            .detail("The prefix \"pg_\" is reserved for system schemas."));
    }
    Ok(())
}
