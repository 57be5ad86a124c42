//! Whether a principal holds a permission.
//!
//! `dbo` and an object's owner hold everything. For anyone else, every GRANT and DENY to any of
//! their roles is gathered from the column, the object, its schema and the database: one DENY
//! refuses, and otherwise one GRANT allows.

use threescore_storage::Permission::{self, *};
use threescore_storage::{
    Catalog, ColumnNumber, FIRST_LOGIN, Grant, GrantState, Object, Oid, PUBLIC, PrincipalKind,
    THIS_DATABASE, Transaction,
};
use threescore_types::{Result, SqlError, sql_error};

use super::fixed::{DB_SECURITYADMIN, FIXED_ROLES, fixed_role};
use super::{Actor, Directory};
use crate::session::SessionState;

/// What a permission is held on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Securable {
    Database,
    /// A schema, or anything in one.
    Object(Oid),
    Column(Oid, ColumnNumber),
    Principal(Oid),
}

/// What one actor may do at one moment.
pub struct Rights {
    pub actor: Actor,
    pub directory: Directory,
    /// The session's temporary schema, whose objects are its own whoever it acts as.
    temporary: Option<Oid>,
    /// The owner of the procedure whose own text is running.
    procedure_owner: Option<Oid>,
}

pub fn owner_of(object: &Object) -> Option<Oid> {
    match object {
        Object::Schema(schema) => Some(schema.owner),
        Object::Table(table) => Some(table.owner).filter(|_| table.stores_view.is_none()),
        Object::View(view) => Some(view.owner),
        Object::Sequence(sequence) => Some(sequence.owner),
        Object::Routine(routine) => Some(routine.owner),
        Object::Security(_) | Object::External(_) => None,
    }
}

impl Securable {
    fn object(self) -> Option<Oid> {
        match self {
            Self::Object(id) | Self::Column(id, _) => Some(id),
            Self::Database | Self::Principal(_) => None,
        }
    }

    /// What has been granted on it, and for a table on each of its columns.
    pub fn grants(self, catalog: &Catalog) -> &[Grant] {
        match self {
            Self::Principal(id) => catalog.principals().grants.get(&id).map_or(&[], Vec::as_slice),
            _ => catalog.grants(self.object().unwrap_or(THIS_DATABASE)),
        }
    }
}

/// Whether a permission on a securable, or with `inherited` on what holds it, includes another.
fn includes(held: Permission, inherited: bool, wanted: Permission, on: Securable) -> bool {
    match (held, wanted) {
        (Control, _) | (Alter, Truncate) | (AlterAnyRole, CreateRole) => true,
        (Usage, Usage) | (Create, Create) => !inherited,
        (AlterAnySchema, Alter | Truncate) => on.object().is_some(),
        (AlterAnySchema | Create, CreateSchema) => true,
        (Alter, _) if on == Securable::Database => {
            ["ALTER", "CREATE "].iter().any(|start| wanted.name().starts_with(start))
        }
        _ => held == wanted,
    }
}

impl Rights {
    pub fn new(session: &SessionState, transaction: &Transaction) -> Self {
        let directory = session.directory(transaction);
        let actor = Actor::current(session, &directory, transaction.database().id());
        let procedure_owner = session.procedure().map(|procedure| procedure.owner);
        Self { actor, directory, temporary: transaction.temporary_schema(), procedure_owner }
    }

    pub fn of(actor: Actor, directory: Directory) -> Self {
        Self { actor, directory, temporary: None, procedure_owner: None }
    }

    /// Another principal's, at the same moment.
    pub fn of_principal(&self, id: Oid) -> Self {
        Self::of(Actor::of(&self.directory, id), self.directory.clone())
    }

    pub fn catalog(&self) -> &Catalog {
        &self.directory.catalog
    }

    pub fn is_member(&self, role: Oid) -> bool {
        self.actor.roles.contains(&role)
    }

    fn schema_of(&self, securable: Securable) -> Option<Oid> {
        self.catalog().object(securable.object()?)?.schema()
    }

    pub fn owner(&self, securable: Securable) -> Option<Oid> {
        match securable {
            Securable::Database => Some(self.directory.database_owner),
            Securable::Object(id) | Securable::Column(id, _) => {
                owner_of(self.catalog().object(id)?)
            }
            Securable::Principal(id) => match self.directory.local(id)?.kind {
                PrincipalKind::Role { owner } => Some(owner),
                _ => None,
            },
        }
    }

    pub fn owns(&self, securable: Securable) -> bool {
        let is_temporary = || self.schema_of(securable).or(securable.object()) == self.temporary;
        self.actor.is_dbo
            || self.owner(securable).is_some_and(|owner| self.is_member(owner))
            || (self.temporary.is_some() && is_temporary())
    }

    /// The grants and denials that reach the actor, each with whether it is from a higher level.
    fn reaching(&self, securable: Securable) -> impl Iterator<Item = (Grant, bool)> {
        let column = if let Securable::Column(_, id) = securable { Some(id) } else { None };
        let own = (securable.grants(self.catalog()).iter())
            .filter(move |grant| grant.column.is_none() || grant.column == column);
        let is_below = securable != Securable::Database;
        let above = self.schema_of(securable).into_iter().chain(is_below.then_some(THIS_DATABASE));
        let fixed = FIXED_ROLES.iter().filter(|role| self.is_member(role.id)).flat_map(|role| {
            let grant = |it: &Permission| Grant { state: role.state, ..Grant::new(role.id, *it) };
            role.permissions.iter().map(grant)
        });
        (own.map(|grant| (*grant, false)))
            .chain(above.flat_map(|id| self.catalog().grants(id)).map(|grant| (*grant, true)))
            .chain(fixed.map(move |grant| (grant, is_below)))
            .filter(|(grant, _)| self.is_member(grant.grantee))
    }

    /// `None` if the permission has been neither granted nor denied.
    pub fn verdict(&self, wanted: Permission, on: Securable) -> Option<bool> {
        let relevant = (self.reaching(on))
            .filter(|(grant, inherited)| includes(grant.permission, *inherited, wanted, on));
        relevant.map(|(grant, _)| grant.state != GrantState::Denied).reduce(|all, one| all && one)
    }

    pub fn has(&self, wanted: Permission, on: Securable) -> bool {
        self.owns(on) || self.verdict(wanted, on).unwrap_or_else(|| self.owns_schema_of(on))
    }

    /// In Synapse a schema's owner controls what is in it.
    fn owns_schema_of(&self, on: Securable) -> bool {
        self.actor.is_local && self.schema_of(on).is_some_and(|id| self.owns(Securable::Object(id)))
    }

    pub fn require(&self, wanted: Permission, on: Securable) -> Result<()> {
        if self.has(wanted, on) { Ok(()) } else { Err(self.refusal(wanted, on)) }
    }

    pub fn refusal(&self, wanted: Permission, on: Securable) -> SqlError {
        let what = match (on, on.object().and_then(|id| self.catalog().object(id))) {
            (_, Some(object)) => format!("{} {}", object.kind(), object.name()),
            (Securable::Principal(id), _) => {
                format!("role {}", self.directory.name(id).unwrap_or_default())
            }
            _ => "this database".to_owned(),
        };
        sql_error!(InsufficientPrivilege, "permission denied for {what}")
            .detail(format!("It takes the {} permission.", wanted.name()))
    }

    /// On the relation, or on at least one of its columns.
    pub fn has_on_any_column(&self, wanted: Permission, relation: Oid) -> bool {
        let mut columns = self.catalog().grants(relation).iter().filter_map(|grant| grant.column);
        self.has(wanted, Securable::Object(relation))
            || columns.any(|column| self.has(wanted, Securable::Column(relation, column)))
    }

    /// A procedure reads, writes and calls its owner's objects without further checks.
    pub fn is_chained(&self, object: Oid) -> bool {
        self.procedure_owner.is_some()
            && self.procedure_owner == self.owner(Securable::Object(object))
    }

    /// Whether a filter hides rows of the table from the actor, so that even their number is secret.
    pub fn hides_rows_of(&self, table: Oid) -> bool {
        self.catalog().row_filters(table).next().is_some()
            && !self.has(Control, Securable::Object(table))
    }

    /// Whether no row, column or value of the table is kept from the actor, or it controls the
    /// table anyway. Only then may it see the table's statistics, or plans that rest on them.
    pub fn sees_all_of(&self, table: Oid) -> bool {
        let Some(table) = self.catalog().table(table) else { return self.actor.is_dbo };
        let readable = |column: &_| self.has(Select, Securable::Column(table.id, *column));
        self.has(Control, Securable::Object(table.id))
            || (!self.catalog().is_guarded(table.id)
                && table.columns.iter().map(|column| &column.id).all(readable))
    }

    /// PostgreSQL's USAGE, which Synapse's users and its grants on whole schemas do without.
    pub fn may_use_schema(&self, schema: Oid) -> bool {
        let on = Securable::Object(schema);
        self.actor.is_local
            || [Usage, Select, Insert, Update, Delete, Execute, Alter]
                .into_iter()
                .any(|permission| self.has(permission, on))
    }

    /// `kind` is CREATE TABLE or one of its kin.
    pub fn may_create(&self, kind: Permission, schema: Oid) -> bool {
        let on = Securable::Object(schema);
        // In Synapse, owning or controlling the schema is not enough.
        let as_in_postgresql = self.has(Create, on)
            && (!self.actor.is_local
                || self.reaching(on).any(|it| it.0.permission == Create && !it.1));
        (as_in_postgresql && self.verdict(kind, Securable::Database) != Some(false))
            || (self.has(kind, Securable::Database) && self.has(Alter, on))
    }

    /// Whether it may hand an object to this principal, or act for it in other ways.
    pub fn may_act_as(&self, principal: Oid) -> bool {
        self.directory.reachable(self.actor.roles.iter().copied()).contains(&principal)
            || self.has(Impersonate, Securable::Principal(principal))
    }

    /// Whether it may grant, deny and revoke the permission in the owner's name.
    pub fn manages(&self, permission: Permission, on: Securable) -> bool {
        let is_takeover = on.object().is_none() && matches!(permission, Control | Impersonate);
        self.has(Control, on) || (self.is_member(DB_SECURITYADMIN) && !is_takeover)
    }

    /// The one of its roles that holds the permission on the securable itself WITH GRANT OPTION.
    pub fn grantor(&self, permission: Permission, on: Securable) -> Option<Oid> {
        let mut own = self.reaching(on).filter(|(_, inherited)| !inherited).map(|(it, _)| it);
        let held = own.find(|it| it.permission == permission && it.state == GrantState::Grantable);
        held.filter(|_| self.has(permission, on)).map(|grant| grant.grantee)
    }

    /// Whether it may know of every principal and permission.
    pub fn oversees(&self) -> bool {
        [ViewDefinition, AlterAnyUser, AlterAnyRole]
            .into_iter()
            .any(|it| self.has(it, Securable::Database))
    }

    pub fn may_know_of(&self, principal: Oid) -> bool {
        let on = Securable::Principal(principal);
        self.is_member(principal)
            || [PUBLIC, FIRST_LOGIN].contains(&principal)
            || fixed_role(principal).is_some()
            || self.oversees()
            || [Impersonate, Alter, ViewDefinition].into_iter().any(|it| self.has(it, on))
    }

    /// Whether it holds anything at all on the object, or on one of its columns.
    pub fn has_any_on(&self, object: Oid) -> bool {
        let on = Securable::Object(object);
        let mut granted =
            self.catalog().grants(object).iter().filter(|it| self.is_member(it.grantee));
        let on_column = |it: &Grant| self.has_on_any_column(it.permission, object);
        [Select, Insert, Update, Delete, References, Execute, Alter, ViewDefinition]
            .into_iter()
            .any(|permission| self.has(permission, on))
            || granted.any(on_column)
    }
}
