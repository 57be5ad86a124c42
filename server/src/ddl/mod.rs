//! Statements that change the catalog.
//!
//! Each one locks the relations that it changes, reads their definitions from the snapshot that the
//! lock brings, and puts edited copies into the transaction. Nothing is undone here: when a
//! statement fails, its transaction or savepoint is rolled back.

mod alter_column;
mod alter_table;
mod clone;
mod clustered;
mod column;
mod comment;
mod constraint;
mod create_table;
mod create_table_as;
mod dependents;
mod design;
mod drop;
mod external;
mod generated;
mod index;
mod literals;
mod lookup;
mod materialized_view;
mod names;
mod partition;
mod query_columns;
mod redistribute;
mod rename;
mod rename_object;
mod routine;
mod rows;
mod schema;
mod sequence;
mod statistics;
mod temporary;
mod view;

use threescore_storage::{Catalog, Transaction};
use threescore_syntax::{Ddl, DesignChange, Source};
use threescore_types::SqlState::SuccessfulCompletion;
use threescore_types::{Result, SqlError};

pub use self::create_table::create_table_of;
pub use self::drop::drop_objects;
pub use self::temporary::{CommitActions, drop_temporary_objects};
use crate::context::{Outcome, StatementContext};
use crate::materialized::with_upkeep;

/// What every DDL statement works with.
struct Editor<'a> {
    context: &'a StatementContext,
    source: &'a Source,
}

pub async fn execute(
    context: &StatementContext,
    statement: &Ddl,
    source: &Source,
) -> Result<Outcome> {
    let work = apply(context, statement, source);
    match statement {
        // These leave each table the rows that it had, though perhaps in other places.
        Ddl::Design(design) if !matches!(design.change, DesignChange::Switch(_)) => work.await,
        _ => with_upkeep(context, work).await,
    }
}

async fn apply(context: &StatementContext, statement: &Ddl, source: &Source) -> Result<Outcome> {
    let command = statement.command();
    context.require_writable(&command)?;
    let editor = Editor { context, source };
    match statement {
        Ddl::CreateSchema { name, owner, if_not_exists } => {
            editor.create_schema(name.as_deref(), owner.as_ref(), *if_not_exists)?
        }
        Ddl::CreateTable(definition) => editor.create_table(definition)?,
        Ddl::CreateTableAs(definition) => {
            if let Some(rows) = editor.create_table_as(definition).await? {
                return Ok(Outcome::tag(format!("SELECT {rows}")));
            }
        }
        Ddl::CloneTable(statement) => editor.clone_table(statement).await?,
        Ddl::CreateView(definition) => editor.create_view(definition).await?,
        Ddl::CreateMaterializedView(definition) => {
            if let Some(rows) = editor.create_materialized_view(definition).await? {
                return Ok(Outcome::tag(format!("SELECT {rows}")));
            }
        }
        Ddl::RefillView { name, refill } => editor.refill_materialized_view(name, *refill).await?,
        Ddl::Statistics(statement) => editor.change_statistics(statement).await?,
        Ddl::CreateSequence { target, options } => editor.create_sequence(target, options)?,
        Ddl::CreateRoutine(definition) => editor.create_routine(definition)?,
        Ddl::DropRoutines { functions, names, if_exists } => {
            editor.drop_routines(*functions, names, *if_exists)?
        }
        Ddl::External(statement) => {
            if let Some(rows) = editor.change_external(statement).await? {
                return Ok(Outcome::tag(format!("SELECT {rows}")));
            }
        }
        Ddl::CreateIndex(definition) => editor.create_index(definition).await?,
        Ddl::Design(design) => editor.change_design(design).await?,
        Ddl::Alter { kind, name, if_exists, actions } => {
            editor.alter(*kind, name, *if_exists, actions).await?
        }
        Ddl::RenameSchema { name, to } => editor.rename_schema(name, to).await?,
        Ddl::SetSchemaOwner { name, owner } => editor.set_schema_owner(name, owner)?,
        Ddl::Drop { kind, names, if_exists, cascade } => {
            editor.drop_relations(*kind, names, *if_exists, *cascade).await?
        }
        Ddl::DropSchema { names, if_exists, cascade } => {
            editor.drop_schemas(names, *if_exists, *cascade).await?
        }
        Ddl::Comment { target, text } => editor.comment(target, text.clone()).await?,
        Ddl::Truncate { tables, restart_identity, cascade } => {
            editor.truncate(tables, *restart_identity, *cascade).await?
        }
    }
    Ok(Outcome::tag(command))
}

impl Editor<'_> {
    fn transaction(&self) -> &Transaction {
        &self.context.transaction
    }

    fn catalog(&self) -> Catalog {
        self.transaction().catalog()
    }

    /// Fails with `error`, or under IF [NOT] EXISTS only mentions it.
    fn skip_or_fail(&self, skip: bool, error: SqlError) -> Result<()> {
        if !skip {
            return Err(error);
        }
        let state = if lookup::is_absence(&error) { SuccessfulCompletion } else { error.state };
        self.context.notice(SqlError::new(state, format!("{error}, skipping")));
        Ok(())
    }
}
