//! ALTER DEFAULT PRIVILEGES, and what it does to new objects.

use threescore_storage::{Catalog, DefaultGrants, Grant, Object, Oid, Security};
use threescore_syntax::{ObjectClass, PermissionChange, Role};
use threescore_types::{Result, bail};

use super::Administration;
use super::grant::{apply, grantees, revokes};
use super::targets::{Class, class_of};
use crate::context::StatementContext;
use crate::security::owner_of;

fn letter(class: ObjectClass) -> char {
    match class {
        ObjectClass::Table => 'r',
        ObjectClass::Sequence => 'S',
        ObjectClass::Routine => 'f',
        ObjectClass::Schema => 'n',
    }
}

impl Administration<'_> {
    pub(super) async fn change_defaults(
        &self,
        creators: &[Role],
        schemas: &[String],
        class: ObjectClass,
        change: &PermissionChange,
    ) -> Result<()> {
        if class == ObjectClass::Schema && !schemas.is_empty() {
            bail!(InvalidGrantOperation, "cannot use IN SCHEMA with default privileges on schemas");
        }
        let rights = self.rights();
        let mut places: Vec<Option<Oid>> = Vec::from_iter(schemas.is_empty().then_some(None));
        for name in schemas {
            places.push(Some(self.schema(name)?));
        }
        let mut keys = Vec::new();
        for role in if creators.is_empty() { &[Role::Current] } else { creators } {
            let creator = rights.new_owner(role)?;
            rights.require_acting_as(creator)?;
            keys.extend(places.iter().map(|schema| (creator, *schema, letter(class))));
        }
        let permissions =
            Class::Object(class).permissions(&change.permissions, None, revokes(change.action))?;
        let grantees = grantees(&rights, change)?;
        self.edit_principals(|principals| {
            for key @ (creator, schema, class) in keys {
                let all = &mut principals.default_grants;
                let known = all.iter().position(|it| (it.creator, it.schema, it.class) == key);
                let mut grants = known.map(|at| all.remove(at).grants).unwrap_or_default();
                for (permission, _) in &permissions {
                    for grantee in grantees.iter().filter(|id| **id != creator) {
                        apply(&mut grants, change.action, *grantee, (*permission, None, None));
                    }
                }
                all.push(DefaultGrants { creator, schema, class, grants });
            }
            Ok(())
        })
        .await
    }
}

/// Gives each object that has appeared since `before` its owner's default grants.
pub fn grant_defaults(context: &StatementContext, before: &Catalog) -> Result<()> {
    let catalog = context.transaction.catalog();
    let defaults = &catalog.principals().default_grants;
    if defaults.is_empty() {
        return Ok(());
    }
    let is_new = |object: &&Object| {
        before.object(object.id()).is_none()
            && !catalog.is_temporary(object)
            && catalog.grants(object.id()).is_empty()
    };
    for object in catalog.objects().filter(is_new) {
        let fitting = defaults.iter().filter(|it| {
            (Some(it.creator), Some(it.class)) == (owner_of(object), class_of(object).map(letter))
                && (it.schema.is_none() || it.schema == object.schema())
        });
        let mut grants: Vec<Grant> = Vec::new();
        for grant in fitting.flat_map(|it| &it.grants) {
            if !grants.contains(grant) {
                grants.push(*grant);
            }
        }
        if !grants.is_empty() {
            context.transaction.put_security(Security::Grants { on: object.id(), grants })?;
        }
    }
    Ok(())
}
