//! Security policies, and what they keep from being dropped or changed.

use threescore_binder::{Environment, QualifiedName, check_row_filter, find_routine};
use threescore_storage::{
    Catalog, ColumnNumber, Oid, Permission, Policy, RoutineKind, RowFilter, Security,
};
use threescore_syntax::{ObjectClass, PolicyChange, ast};
use threescore_types::{Result, SqlError, bail, sql_error};

use super::Administration;
use super::targets::object_in;
use crate::context::StatementContext;
use crate::security::Securable;

impl Administration<'_> {
    /// The schemas in which to look for a policy, and its name.
    fn policy_name(&self, name: &ast::ObjectName) -> Result<(Vec<Oid>, String)> {
        self.rights().require(Permission::AlterAnySecurityPolicy, Securable::Database)?;
        let environment = self.context.environment();
        let QualifiedName { schema, name } = QualifiedName::new(name, &environment)?;
        let schemas = match schema {
            Some(schema) => vec![self.schema(&schema)?],
            None => environment.search_path().iter().flat_map(|it| self.schema(it)).collect(),
        };
        Ok((schemas, name))
    }

    async fn lock_policy(&self, name: &ast::ObjectName) -> Result<Result<Policy>> {
        let (schemas, name) = self.policy_name(name)?;
        let catalog = self.transaction.catalog();
        let found = schemas.iter().find_map(|schema| object_in(&catalog, *schema, &name));
        if let Some(id) = found {
            self.lock(id).await?;
        }
        let policy = found.and_then(|id| self.transaction.catalog().policy(id).cloned());
        Ok(policy.ok_or_else(|| {
            sql_error!(UndefinedObject, "security policy \"{name}\" does not exist")
        }))
    }

    pub(super) async fn create_policy(
        &self,
        name: &ast::ObjectName,
        changes: &[PolicyChange],
    ) -> Result<()> {
        let (schemas, name) = self.policy_name(name)?;
        let Some(&schema) = schemas.first() else {
            bail!(InvalidSchemaName, "no schema has been selected to create in");
        };
        self.rights().require(Permission::Alter, Securable::Object(schema))?;
        if object_in(&self.transaction.catalog(), schema, &name).is_some() {
            bail!(DuplicateObject, "an object named \"{name}\" already exists");
        }
        let id = self.transaction.new_oid()?;
        self.change_policy(Policy { id, schema, name, enabled: true, filters: Vec::new() }, changes)
            .await
    }

    pub(super) async fn alter_policy(
        &self,
        name: &ast::ObjectName,
        changes: &[PolicyChange],
    ) -> Result<()> {
        self.change_policy(self.lock_policy(name).await??, changes).await
    }

    pub(super) async fn drop_policy(&self, name: &ast::ObjectName, if_exists: bool) -> Result<()> {
        match self.lock_policy(name).await? {
            Err(error) if if_exists => {
                self.context.notice(sql_error!(SuccessfulCompletion, "{error}, skipping"));
                Ok(())
            }
            policy => self.transaction.drop_object(policy?.id),
        }
    }

    async fn change_policy(&self, mut policy: Policy, changes: &[PolicyChange]) -> Result<()> {
        for change in changes {
            match change {
                PolicyChange::Enable(enabled) => policy.enabled = *enabled,
                PolicyChange::DropFilter { table } => self.remove_filter(&mut policy, table)?,
                PolicyChange::Filter { function, columns, table, replace } => {
                    if *replace {
                        self.remove_filter(&mut policy, table)?;
                    }
                    let filter = self.new_filter(function, columns, table).await?;
                    require_unfiltered(&self.transaction.catalog(), &policy, filter.table)?;
                    policy.filters.push(filter);
                }
            }
        }
        self.transaction.put_security(Security::Policy(policy))
    }

    fn remove_filter(&self, policy: &mut Policy, table: &ast::ObjectName) -> Result<()> {
        let id = self.object(table, Some(ObjectClass::Table))?;
        let Some(place) = policy.filters.iter().position(|filter| filter.table == id) else {
            bail!(UndefinedObject, "security policy \"{}\" has no filter on {table}", policy.name);
        };
        policy.filters.remove(place);
        Ok(())
    }

    async fn new_filter(
        &self,
        function: &ast::ObjectName,
        columns: &[String],
        table: &ast::ObjectName,
    ) -> Result<RowFilter> {
        let id = self.object(table, Some(ObjectClass::Table))?;
        self.rights().require(Permission::References, Securable::Object(id))?;
        self.lock(id).await?;
        let environment = self.context.environment();
        let Some(table) = environment.catalog().table(id) else {
            return Err(SqlError::unsupported("a security policy on anything but a table"));
        };
        require_uncopied(environment.catalog(), id)?;
        let found = find_routine(&QualifiedName::new(function, &environment)?, &environment);
        let Some(function) = found.filter(|routine| routine.kind == RoutineKind::Table) else {
            bail!(UndefinedFunction, "table function \"{function}\" does not exist");
        };
        self.rights().require(Permission::Select, Securable::Object(function.id))?;
        let number = |name: &String| {
            table
                .column_named(name)
                .map(|column| column.id)
                .ok_or_else(|| SqlError::undefined_column(name, &table.name))
        };
        let columns = columns.iter().map(number).collect::<Result<_>>()?;
        let filter = RowFilter { table: id, function: function.id, columns };
        check_row_filter(table, &filter, &environment).map(|()| filter)
    }
}

fn require_unfiltered(catalog: &Catalog, policy: &Policy, table: Oid) -> Result<()> {
    let own = policy.filters.iter().any(|filter| filter.table == table).then_some(policy);
    let mut others = catalog.row_filters(table).map(|(it, _)| it).filter(|it| it.id != policy.id);
    match own.or_else(|| others.next()) {
        Some(holder) => {
            bail!(DuplicateObject, "the table already has a filter, in policy \"{}\"", holder.name)
        }
        None => Ok(()),
    }
}

fn needed_by(policy: &Policy) -> SqlError {
    let name = &policy.name;
    sql_error!(
        DependentObjectsStillExist,
        "cannot drop or alter what security policy \"{name}\" needs"
    )
    .hint("Drop the policy, or its filter, first.")
}

/// A materialized view that follows a table would go on showing what a filter or a mask hides.
pub fn require_uncopied(catalog: &Catalog, table: Oid) -> Result<()> {
    let mut views = catalog.dependents(table).filter_map(|object| catalog.view(object.id()));
    match views.find(|view| view.materialized.as_ref().is_some_and(|it| it.distribution.is_some()))
    {
        Some(view) => {
            Err(SqlError::unsupported("a row filter or a mask under a materialized view")
                .hint(format!("Drop materialized view \"{}\" first.", view.name)))
        }
        None => Ok(()),
    }
}

/// Fails if a policy filters by this function, or with `column` by this column of a table.
pub fn require_unbound(catalog: &Catalog, object: Oid, column: Option<ColumnNumber>) -> Result<()> {
    let binds = |filter: &RowFilter| match column {
        Some(column) => filter.table == object && filter.columns.contains(&column),
        None => filter.function == object,
    };
    let mut policies = catalog.dependents(object).filter_map(|it| catalog.policy(it.id()));
    policies.find(|policy| policy.filters.iter().any(binds)).map_or(Ok(()), |it| Err(needed_by(it)))
}

/// Fails if a definition has taken away a table, column or function that a filter's function reads.
pub fn require_filters_whole(context: &StatementContext, before: &dyn Environment) -> Result<()> {
    let binds = |filter: &RowFilter, environment: &dyn Environment| {
        let table = environment.catalog().table(filter.table);
        table.is_some_and(|table| check_row_filter(table, filter, environment).is_ok())
    };
    let after = context.environment();
    let is_broken = |filter: &RowFilter| !binds(filter, &after) && binds(filter, before);
    let broken = after.catalog().policies().find(|policy| policy.filters.iter().any(is_broken));
    broken.map_or(Ok(()), |policy| Err(needed_by(policy)))
}

/// Frees objects that are being dropped. CASCADE takes a table's filter along, but never uncovers a
/// table that stays.
pub fn release_from_policies(
    context: &StatementContext,
    doomed: &[Oid],
    cascade: bool,
) -> Result<()> {
    let catalog = context.transaction.catalog();
    for policy in catalog.policies() {
        let mut filters = policy.filters.clone();
        filters.retain(|filter| !doomed.contains(&filter.table));
        let (goes, changes) = (doomed.contains(&policy.schema), filters != policy.filters);
        let uncovers = filters.iter().any(|filter| goes || doomed.contains(&filter.function));
        if uncovers || (!cascade && (goes || changes)) {
            return Err(needed_by(policy));
        } else if goes {
            context.transaction.drop_object(policy.id)?;
        } else if changes {
            context
                .transaction
                .put_security(Security::Policy(Policy { filters, ..policy.clone() }))?;
        }
    }
    Ok(())
}
