//! A session's commands that serve speed: a database's switches, ANALYZE and advice on a query.

mod dbcc;

use std::sync::Arc;

use threescore_binder::{NamedRelation, Parameters};
use threescore_storage::Table;
use threescore_syntax::{DatabaseSwitch, MaintenanceTarget, Source, Statement, Written};
use threescore_types::{Result, SqlError};

pub(super) use self::dbcc::DBCC_COMMANDS;
use super::Session;
use super::explain::query_of;
use super::response::{Columns, Response, text_columns};
use super::tables::resolve;
use crate::context::StatementContext;
use crate::{advisor, statistics};

pub(super) fn recommendation_columns() -> Columns {
    text_columns(&["explain"])
}

impl Session {
    pub(super) fn switch_database(
        &self,
        name: &str,
        switch: DatabaseSwitch,
        on: bool,
    ) -> Result<()> {
        let server = &self.state.server;
        server.warehouse.alter_database(name, |database| match switch {
            DatabaseSwitch::AutoCreateStatistics => database.switches.auto_create_statistics = on,
            DatabaseSwitch::ResultSetCaching => database.switches.result_set_caching = on,
        })?;
        if let Some(database) =
            server.warehouse.database(name).filter(|it| !it.switches.result_set_caching)
        {
            server.result_cache.clear(database.id);
        }
        Ok(())
    }

    /// With no targets, every table that the session can reach.
    pub(super) async fn analyze(&mut self, targets: &[MaintenanceTarget]) -> Result<()> {
        let context = &self.statement_context(Parameters::none())?;
        let catalog = context.transaction.catalog();
        let is_reachable = |table: &&Arc<Table>| {
            Some(table.schema) == context.transaction.temporary_schema()
                || catalog.schema(table.schema).is_some_and(|schema| !schema.temporary)
        };
        for table in catalog.tables().filter(|_| targets.is_empty()).filter(is_reachable) {
            statistics::analyze(context, table, &[]).await?;
        }
        for MaintenanceTarget { table, columns } in targets {
            let Some(table) = table_of(context, &resolve(context, table)?) else { continue };
            let number = |name: &String| {
                table
                    .column_named(name)
                    .map(|column| column.id)
                    .ok_or_else(|| SqlError::undefined_column(name, &table.name))
            };
            let numbers = columns.iter().map(number).collect::<Result<Vec<_>>>()?;
            statistics::analyze(context, &table, &numbers).await?;
        }
        Ok(())
    }

    pub(super) fn recommend(
        &mut self,
        statement: &Written<Statement>,
        source: &Source,
        parameters: Parameters,
    ) -> Result<Response> {
        let context = &mut self.statement_context(parameters)?;
        let (query, heading) = query_of(context, &statement.tree, source)?;
        context.security().require_plan_visible()?;
        let xml = advisor::explain_with_recommendations(
            context,
            query,
            &statement.text,
            heading.is_none(),
        )?;
        Response::text("EXPLAIN", recommendation_columns(), vec![vec![xml]])
    }
}

/// The table that can have statistics for a relation.
fn table_of(context: &StatementContext, relation: &NamedRelation) -> Option<Arc<Table>> {
    let catalog = context.transaction.catalog();
    catalog.table(relation.id()).or_else(|| catalog.snapshot_rows(relation.id())).cloned()
}
