//! Statistics objects: building them on request, before a query that lacks one, and again in the
//! background after their table has changed.

mod show;
mod survey;
mod tally;
pub mod views;

use std::collections::HashMap;
use std::sync::Arc;

use threescore_functions::comparison_key;
use threescore_optimizer::StatisticsSource;
use threescore_storage::{
    ColumnNumber, Connection, Findings, Oid, Reader, Sampling, Statistics, StatisticsOrigin, Table,
};
use threescore_types::{Result, SqlState, sql_error};

pub use self::show::{Part, ResultSet};
use self::survey::{DEFAULT_PERCENT, Survey};
use crate::background::Runner;
use crate::context::StatementContext;
use crate::external::table_source;

pub const DEFAULT_SAMPLING: Sampling = Sampling::Percent(DEFAULT_PERCENT);

/// An object is refreshed once this share of its table's rows has changed, and at least so many.
const OUTDATED_SHARE: f64 = 0.1;
const OUTDATED_ROWS_MIN: f64 = 500.0;

/// An object that has not looked at any rows yet.
pub fn unbuilt(
    context: &StatementContext,
    table: &Table,
    name: String,
    origin: StatisticsOrigin,
    columns: &[ColumnNumber],
) -> Result<Statistics> {
    let typed = columns.iter().filter_map(|number| table.column(*number));
    Ok(Statistics {
        id: context.transaction.new_oid()?,
        table: table.id,
        name,
        origin,
        columns: typed.map(|column| (column.id, column.ty.clone())).collect(),
        filter: None,
        conditions: Vec::new(),
        sampling: DEFAULT_SAMPLING,
        findings: Findings::default(),
    })
}

/// Builds the object from the table's rows, as part of the statement's transaction.
pub async fn build(
    context: &StatementContext,
    table: &Table,
    mut object: Statistics,
) -> Result<Arc<Statistics>> {
    if object.columns.is_empty() {
        // A columnstore in no order is an index without a key.
        return Ok(Arc::new(object));
    }
    let (runner, reader) = (&Runner::of(context), &context.transaction.reader());
    let row_mark = context.transaction.database().row_mark();
    let survey = Survey { runner, reader, table, row_mark };
    object.findings = match table.external {
        Some(_) => {
            let files = table_source(context.viewpoint(), context.functions(), table)?;
            survey.findings_in_files(&object, files).await?
        }
        None => survey.findings(&object).await?,
    };
    let object = Arc::new(object);
    context.transaction.put_statistics(Arc::clone(&object));
    Ok(object)
}

/// The table's objects, with unbuilt ones for the indexes that have none yet.
pub fn with_indexes(context: &StatementContext, table: &Table) -> Result<Vec<Statistics>> {
    let objects = context.transaction.statistics(table);
    let mut objects: Vec<_> = objects.iter().map(|object| Statistics::clone(object)).collect();
    for index in table.numbered_indexes() {
        let columns = index.described_columns();
        if let Some(name) = index.name.filter(|name| objects.iter().all(|it| it.name != *name)) {
            objects.push(unbuilt(context, table, name, StatisticsOrigin::Index, &columns)?);
        }
    }
    Ok(objects)
}

/// The object that a query would build, unless the column's values have no order: that of an index
/// which it leads, or else one of this column alone.
pub fn automatic(
    context: &StatementContext,
    table: &Table,
    column: ColumnNumber,
) -> Result<Option<Statistics>> {
    if table.column(column).is_none_or(|column| comparison_key(&column.ty).is_err()) {
        return Ok(None);
    }
    let of_index = |it: &Statistics| it.origin == StatisticsOrigin::Index && leads(it, column);
    if let Some(object) = with_indexes(context, table)?.into_iter().find(of_index) {
        let sampling = if object.columns.len() == 1 { Sampling::Quick } else { object.sampling };
        return Ok(Some(Statistics { sampling, ..object }));
    }
    let name = format!("_WA_Sys_{column:08X}_{:08X}", table.id);
    let object = unbuilt(context, table, name, StatisticsOrigin::Automatic, &[column])?;
    Ok(Some(Statistics { sampling: Sampling::Quick, ..object }))
}

pub fn leads(object: &Statistics, column: ColumnNumber) -> bool {
    object.conditions.is_empty() && object.columns.first().is_some_and(|(id, _)| *id == column)
}

/// Gives the optimizer a table's objects, having built those that it lacks.
pub struct Supplier<'a> {
    pub context: &'a StatementContext,
    pub reader: &'a Reader,
}

impl StatisticsSource for Supplier<'_> {
    fn statistics(&self, table: &Table, compared: &[ColumnNumber]) -> Result<Vec<Arc<Statistics>>> {
        let Self { context, reader } = *self;
        let mut objects = context.transaction.statistics(table);
        let mut lacking = compared.to_vec();
        lacking.retain(|column| !objects.iter().any(|object| leads(object, *column)));
        if lacking.is_empty() || !self.creates_for(table) {
            return Ok(objects);
        }
        let database = context.transaction.database();
        let runner = &Runner::of(context);
        let survey = Survey { runner, reader, table, row_mark: database.row_mark() };
        for column in lacking {
            let mut object = match automatic(context, table, column) {
                Ok(Some(object)) => object,
                // There is no room to reserve its id, and the query can do without it.
                Err(error) if matches!(error.state, SqlState::DiskFull | SqlState::IoError) => {
                    break;
                }
                Err(error) => return Err(error),
                Ok(None) => continue,
            };
            object.findings = survey.quick_findings(&object, true)?;
            let object = Arc::new(object);
            match reader.data_version(table) {
                Some(_) => database.publish_statistics(Arc::clone(&object))?,
                // It tells of rows that others must not learn of before the commit.
                None => context.transaction.put_statistics(Arc::clone(&object)),
            }
            objects.push(object);
        }
        Ok(objects)
    }
}

impl Supplier<'_> {
    fn creates_for(&self, table: &Table) -> bool {
        let name = &self.context.transaction.database().name();
        self.reader.catalog().schema(table.schema).is_some_and(|schema| !schema.temporary)
            && self
                .context
                .warehouse()
                .database(name)
                .is_some_and(|it| it.switches.auto_create_statistics)
    }
}

/// Also removes the objects whose tables or columns are gone. `checked` has each table's data
/// version at the last call.
pub async fn refresh_outdated(
    runner: &Runner<'_>,
    connection: &Connection,
    checked: &mut HashMap<Oid, u64>,
) -> Result<()> {
    let (database, mut versions) = (connection.database(), HashMap::new());
    for object in database.all_statistics() {
        let row_mark = database.row_mark();
        let reader = &connection.begin().reader();
        let Some(table) = reader.catalog().table(object.table).filter(|it| object.fits(it)) else {
            database.replace_statistics(&object, None)?;
            continue;
        };
        let version = reader.data_version(table).unwrap_or_default();
        versions.entry(table.id).or_insert(version);
        let has_changed = table.external.is_none() && checked.get(&table.id) != Some(&version);
        if object.findings.is_partial || has_changed && is_outdated(&object.findings, table, reader)
        {
            let findings =
                match (Survey { runner, reader, table, row_mark }).findings(&object).await {
                    Err(error) if error.state != SqlState::QueryCanceled => {
                        tracing::warn!(table = table.name, %error, "could not refresh statistics");
                        Findings { is_partial: false, ..object.findings.clone() }
                    }
                    other => other?,
                };
            let refreshed = Statistics { findings, ..Statistics::clone(&object) };
            database.replace_statistics(&object, Some(refreshed))?;
        }
    }
    *checked = versions;
    Ok(())
}

/// An updated row counts once, though it has both gone and come.
fn is_outdated(findings: &Findings, table: &Table, reader: &Reader) -> bool {
    let (then, now) = (findings.table_rows as f64, reader.rows(table) as f64);
    let added = reader.rows_since(table, findings.row_mark) as f64;
    let changed = added.max((then + added - now).abs());
    changed >= (then * OUTDATED_SHARE).max(OUTDATED_ROWS_MIN)
}

/// Names that differ only in case are one, as automatic ones have capitals that SQL would fold.
pub fn named<'a>(objects: &'a [Statistics], table: &Table, name: &str) -> Result<&'a Statistics> {
    objects.iter().find(|object| object.name.eq_ignore_ascii_case(name)).ok_or_else(|| {
        sql_error!(
            UndefinedObject,
            "statistics \"{name}\" do not exist on table \"{}\"",
            table.name
        )
    })
}

/// ANALYZE: builds again the table's objects, or those that these columns lead, which it makes if
/// need be.
pub async fn analyze(
    context: &StatementContext,
    table: &Table,
    columns: &[ColumnNumber],
) -> Result<()> {
    let mut objects = with_indexes(context, table)?;
    objects.retain(|it| columns.is_empty() || columns.iter().any(|column| leads(it, *column)));
    for column in columns {
        if !objects.iter().any(|object| leads(object, *column)) {
            objects.extend(automatic(context, table, *column)?);
        }
    }
    for object in objects {
        build(context, table, Statistics { sampling: DEFAULT_SAMPLING, ..object }).await?;
    }
    Ok(())
}
