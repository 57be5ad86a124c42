//! What the binder and a running statement ask of security.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use threescore_binder::Guard;
use threescore_storage::{ColumnNumber, Oid, Permission, Sequence, Table};
use threescore_types::{Result, SqlError, SqlState, sql_error};

use super::{Rights, Securable};
use crate::environment::Viewpoint;
use crate::settings::Values;

/// What one statement has turned out to touch.
#[derive(Default)]
pub struct StatementSecurity {
    /// It handles masked values.
    conceals_values: AtomicBool,
    /// It reads a table of which the caller may not see everything.
    conceals_plan: AtomicBool,
    /// What has been allowed on sequences, so that each row need not ask again.
    sequence_uses: Mutex<Vec<(Oid, Permission)>>,
}

/// The caller's rights for one binding.
pub struct StatementGuard {
    viewpoint: Arc<Viewpoint>,
    caller: OnceLock<Rights>,
    owners: Mutex<HashMap<Oid, Rights>>,
}

impl StatementGuard {
    pub fn new(viewpoint: Arc<Viewpoint>) -> Self {
        Self { viewpoint, caller: OnceLock::new(), owners: Mutex::default() }
    }

    fn caller(&self) -> &Rights {
        self.caller.get_or_init(|| self.viewpoint.rights())
    }
}

impl Guard for StatementGuard {
    fn allows(
        &self,
        permission: Permission,
        object: Oid,
        column: Option<ColumnNumber>,
        through: Option<Oid>,
    ) -> bool {
        let caller = self.caller();
        let on = column.map_or(Securable::Object(object), |it| Securable::Column(object, it));
        match through {
            _ if caller.actor.is_dbo => true,
            _ if permission == Permission::Unmask => caller.has(permission, on),
            Some(owner) if caller.owner(on) == Some(owner) => true,
            // Where the chain of owners breaks, Synapse checks the caller and PostgreSQL the owner.
            Some(_) if caller.actor.is_local => caller.has(permission, on),
            Some(owner) => {
                let mut owners = self.owners.lock();
                owners
                    .entry(owner)
                    .or_insert_with(|| caller.of_principal(owner))
                    .has(permission, on)
            }
            None if caller.is_chained(object) => true,
            None => {
                let schema = caller.catalog().object(object).and_then(|object| object.schema());
                caller.has(permission, on) && schema.is_none_or(|id| caller.may_use_schema(id))
            }
        }
    }

    fn accept_filter(&self, table: &Table) -> Result<()> {
        if self.viewpoint.session.settings().get("row_security") == "on" {
            return Ok(());
        }
        let affected = "query would be affected by row-level security policy";
        Err(sql_error!(InsufficientPrivilege, "{affected} for table \"{}\"", table.name).hint(
            "Turn the policy off, or SET row_security = on to read the rows that it lets through.",
        ))
    }

    fn conceal_values(&self) {
        self.viewpoint.security.conceals_values.store(true, Relaxed);
    }

    fn conceal_plan(&self, table: Oid) {
        if !self.caller().has(Permission::Control, Securable::Object(table)) {
            self.viewpoint.security.conceals_plan.store(true, Relaxed);
        }
    }
}

impl StatementSecurity {
    /// An error with nothing in it that could have come from a masked value.
    pub fn screen(&self, error: SqlError) -> SqlError {
        let class = &error.state.code()[..2];
        // Transactions, resources, cancellation and files: these are never about a value.
        let is_harmless = ["08", "25", "40", "53", "57", "58"].contains(&class);
        if is_harmless || !self.conceals_values.load(Relaxed) {
            return error;
        }
        let message = match (class, error.state) {
            ("21" | "23", _) | (_, SqlState::InsufficientPrivilege) => &error.message,
            _ => "could not process a value",
        };
        SqlError::new(error.state, message)
            .detail("No more is told, because the statement involves values that you may not see.")
    }

    /// As `screen`, for a notice whose detail may quote a value.
    pub fn screen_notice(&self, notice: SqlError) -> SqlError {
        match self.conceals_values.load(Relaxed) {
            true => SqlError::new(notice.state, &notice.message),
            false => notice,
        }
    }

    /// Estimates, counts and even the order of joins would tell of what is hidden.
    pub fn require_plan_visible(&self) -> Result<()> {
        if self.conceals_plan.load(Relaxed) {
            return Err(sql_error!(InsufficientPrivilege, "permission denied to show this plan")
                .detail("The statement reads a table with hidden rows or masked columns."));
        }
        Ok(())
    }
}

impl Viewpoint {
    pub fn rights(&self) -> Rights {
        Rights::new(&self.session, &self.transaction)
    }

    /// The search path, in which `$user` is the current user's default schema, or else its name.
    pub fn with_own_schema(&self, settings: &Values) -> Arc<[String]> {
        let (path, login) = (&settings.search_path, &self.session.login.name);
        if !settings.get("search_path").contains("$user") {
            return Arc::clone(path);
        }
        let Rights { actor, directory, .. } = &self.rights();
        let chosen = directory.local(actor.id).and_then(|user| user.default_schema.as_ref());
        let own = chosen.unwrap_or(&actor.name);
        path.iter().map(|schema| if schema == login { own } else { schema }).cloned().collect()
    }

    /// UPDATE is for `setval`, USAGE for `nextval` and SELECT for `currval`. Whoever may insert
    /// into a table may draw from its sequences.
    pub fn require_on_sequence(&self, sequence: &Sequence, wanted: Permission) -> Result<()> {
        let mut allowed = self.security.sequence_uses.lock();
        if allowed.contains(&(sequence.id, wanted)) {
            return Ok(());
        }
        let (rights, on) = (self.rights(), Securable::Object(sequence.id));
        let stands_in = match wanted {
            Permission::Usage => Permission::Update,
            Permission::Select => Permission::Usage,
            other => other,
        };
        let inserts = |(table, _)| rights.has_on_any_column(Permission::Insert, table);
        let by_table = wanted != Permission::Update && sequence.owned_by.is_some_and(inserts);
        if !by_table && !rights.is_chained(sequence.id) && !rights.has(stands_in, on) {
            rights.require(wanted, on)?;
        }
        allowed.push((sequence.id, wanted));
        Ok(())
    }
}
