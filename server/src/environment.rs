//! The session as the binder and the functions see it.

use std::sync::Arc;

use threescore_binder::{Environment, FunctionBody, Guard, Rowset, SystemRelation};
use threescore_functions::{Context, Kernel, SessionInfo};
use threescore_plan::FileSource;
use threescore_storage::{Catalog, Oid, Permission, Sequence, Table, Transaction};
use threescore_syntax::OpenRowset;
use threescore_types::{Collation, Result, SqlError, SqlType, Value, sql_error};

use crate::security::{self, StatementGuard, StatementSecurity};
use crate::session::SessionState;
use crate::{external, system};

/// Holds, under their numbers, the rows that the parts of a statement have returned.
pub const KEPT_ROWS_SCHEMA: &str = "pg_with";

/// A session inside a transaction. The executor's threads share it.
#[derive(Clone)]
pub struct Viewpoint {
    pub session: Arc<SessionState>,
    pub transaction: Transaction,
    pub security: Arc<StatementSecurity>,
}

impl Viewpoint {
    /// The schemas of `search_path`, with `$user` replaced. They need not exist.
    pub fn search_path(&self) -> Arc<[String]> {
        self.with_own_schema(&self.session.settings())
    }

    fn sequence(&self, id: Oid) -> Result<Arc<Sequence>> {
        let catalog = self.transaction.catalog();
        catalog.sequence(id).cloned().ok_or_else(|| match catalog.relation(id) {
            Some(other) => sql_error!(WrongObjectType, "\"{}\" is not a sequence", other.name()),
            None => sql_error!(UndefinedTable, "could not open relation with OID {id}"),
        })
    }

    /// A sequence that is about to move.
    fn writable_sequence(
        &self,
        id: Oid,
        function: &str,
        permission: Permission,
    ) -> Result<Arc<Sequence>> {
        let sequence = self.sequence(id)?;
        self.require_on_sequence(&sequence, permission)?;
        if Some(sequence.schema) != self.transaction.temporary_schema() {
            self.session.require_writable(function)?;
        }
        Ok(sequence)
    }
}

impl SessionInfo for Viewpoint {
    fn current_user(&self) -> String {
        self.rights().actor.name
    }

    fn session_user(&self) -> String {
        self.session.authorized_name(&self.session.directory(&self.transaction))
    }

    fn database(&self) -> String {
        self.session.database.clone()
    }

    fn search_path(&self, include_implicit: bool) -> Vec<String> {
        let catalog = self.transaction.catalog();
        let temporary = self.transaction.temporary_schema().and_then(|id| catalog.schema(id));
        let listed = Viewpoint::search_path(self);
        let implicit = ["pg_temp", "pg_catalog"]
            .into_iter()
            .filter(|name| include_implicit && !listed.iter().any(|listed| listed == name));
        let existing =
            implicit.chain(listed.iter().map(String::as_str)).filter_map(|name| match name {
                "pg_temp" => temporary.map(|schema| schema.name.clone()),
                "pg_catalog" | "information_schema" => Some(name.to_owned()),
                _ => catalog.schema_named(name).map(|schema| schema.name.clone()),
            });
        existing.collect()
    }

    fn setting(&self, name: &str) -> Option<String> {
        self.session.settings.lock().show(name).map(|(_, value)| value)
    }

    fn set_setting(&self, name: &str, value: Option<&str>, local: bool) -> Result<String> {
        security::check_setting(&self.session, &self.transaction, name, value)?;
        self.session.settings.lock().set(name, value, local)?;
        Ok(self.setting(name).unwrap_or_default())
    }

    fn next_value(&self, sequence: Oid) -> Result<i64> {
        let definition = self.writable_sequence(sequence, "nextval()", Permission::Usage)?;
        let value = self.transaction.database().next_value(&definition)?;
        let mut drawn = self.session.drawn.lock();
        drawn.values.insert(sequence, value);
        drawn.last_sequence = Some(sequence);
        Ok(value)
    }

    fn current_value(&self, sequence: Oid) -> Result<i64> {
        let definition = self.sequence(sequence)?;
        self.require_on_sequence(&definition, Permission::Select)?;
        let name = &definition.name;
        self.session.drawn.lock().values.get(&sequence).copied().ok_or_else(|| {
            sql_error!(
                ObjectNotInPrerequisiteState,
                "currval of sequence \"{name}\" is not yet defined in this session"
            )
        })
    }

    fn set_value(&self, sequence: Oid, value: i64, is_called: bool) -> Result<()> {
        let definition = self.writable_sequence(sequence, "setval()", Permission::Update)?;
        self.transaction.database().set_value(&definition, value, is_called)?;
        if is_called {
            self.session.drawn.lock().values.insert(sequence, value);
        }
        Ok(())
    }

    fn last_value(&self) -> Result<i64> {
        let sequence = self.session.drawn.lock().last_sequence;
        sequence.and_then(|sequence| self.current_value(sequence).ok()).ok_or_else(|| {
            sql_error!(ObjectNotInPrerequisiteState, "lastval is not yet defined in this session")
        })
    }

    fn random_source(&self) -> &threescore_functions::RandomSource {
        &self.session.random
    }

    fn screen(&self, error: SqlError) -> SqlError {
        self.security.screen(error)
    }

    fn backend_pid(&self) -> i32 {
        self.session.process_id
    }

    fn check_cancelled(&self) -> Result<()> {
        self.session.interrupt.check()
    }
}

/// A [`Viewpoint`] at one moment, for one binding.
pub struct SessionEnvironment {
    viewpoint: Arc<Viewpoint>,
    catalog: Catalog,
    search_path: Arc<[String]>,
    context: Arc<Context>,
    kept_rows: Vec<SystemRelation>,
    guard: Option<StatementGuard>,
}

impl SessionEnvironment {
    pub fn new(viewpoint: Arc<Viewpoint>, context: Arc<Context>) -> Self {
        let catalog = viewpoint.transaction.catalog();
        Self {
            catalog,
            guard: Some(StatementGuard::new(Arc::clone(&viewpoint))),
            search_path: Viewpoint::search_path(&viewpoint),
            viewpoint,
            context,
            kept_rows: Vec::new(),
        }
    }

    pub fn with_kept_rows(self, rows: &[SystemRelation]) -> Self {
        Self { kept_rows: rows.to_vec(), ..self }
    }
}

impl Environment for SessionEnvironment {
    fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    fn database(&self) -> &str {
        &self.viewpoint.session.database
    }

    fn search_path(&self) -> &[String] {
        &self.search_path
    }

    fn temporary_schema(&self) -> Option<Oid> {
        self.viewpoint.transaction.temporary_schema()
    }

    fn identity_insert(&self) -> Option<Oid> {
        *self.viewpoint.session.identity_insert.lock()
    }

    fn context(&self) -> &Arc<Context> {
        &self.context
    }

    fn guard(&self) -> Option<&dyn Guard> {
        self.guard.as_ref().map(|guard| guard as _)
    }

    fn default_collation(&self) -> Option<Collation> {
        self.viewpoint.session.collation
    }

    fn variable(&self, name: &str) -> Option<(Value, SqlType)> {
        self.viewpoint.session.variable(name)
    }

    fn routine_schema(&self) -> Option<Oid> {
        self.viewpoint.session.procedure_schema()
    }

    fn interpreter(&self, body: FunctionBody) -> Result<Kernel> {
        Ok(crate::routine::kernel(body))
    }

    fn external_table(&self, table: &Table) -> Result<FileSource> {
        external::table_source(&self.viewpoint, &self.context, table)
    }

    fn open_rowset(&self, rowset: &OpenRowset) -> Result<Rowset> {
        external::open_rowset(&self.viewpoint, self, rowset)
    }

    fn system_relation(&self, schema: &str, name: &str) -> Result<Option<SystemRelation>> {
        if schema == KEPT_ROWS_SCHEMA {
            return Ok(name.parse().ok().and_then(|at: usize| self.kept_rows.get(at).cloned()));
        }
        system::relation(&self.viewpoint, schema, name)
    }
}
