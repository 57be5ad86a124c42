//! COPY INTO: a query over files, whose rows go to a table.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::Int64Type;
use futures::TryStreamExt;
use threescore_binder::{QualifiedName, RowExpressionUse, find_relation, writable_table};
use threescore_lake::{
    Binding, Column, Dataset, Format, Location, Origin, Place, Reach, RejectLimit, Rejects,
    Sampling, Scan,
};
use threescore_plan::{Columns, FileScan, FileSource, Node, Query};
use threescore_storage::{self as storage, External, Identity, Permission, Table};
use threescore_syntax::{CopiedColumn, CopyInto, Source};
use threescore_types::{Result, SqlError, SqlType, Value, bail, batch_of, sql_error};

use super::places::inline_credential;
use super::{Options, Places, caller, formats, named, request_name};
use crate::context::{Outcome, StatementContext};
use crate::dml::{Inserter, compile};
use crate::materialized::with_upkeep;
use crate::requests::Load;
use crate::security::Securable;
use crate::{ddl, security};

struct Settings {
    dataset: Dataset,
    rejects: Rejects,
    /// What the rows of its files are called.
    row_noun: &'static str,
    is_delta: bool,
    loads_identity: bool,
    creates_table: bool,
}

pub async fn copy_into(
    context: &StatementContext,
    copy: &CopyInto,
    source: &Source,
) -> Result<Outcome> {
    let Settings { dataset, rejects, row_noun, is_delta, loads_identity, creates_table } =
        settings(context, copy)?;
    let found = (creates_table || is_delta).then(|| dataset.infer(Sampling::Start)).transpose()?;
    let environment = context.environment();
    if creates_table
        && find_relation(&QualifiedName::new(&copy.table, &environment)?, &environment)?.is_none()
    {
        let before = context.transaction.catalog();
        let columns = found.iter().flatten().map(|it| (it.name.clone(), it.ty.clone()));
        ddl::create_table_of(context, &copy.table, columns)?;
        security::grant_defaults(context, &before)?;
    }
    let table = writable_table(&copy.table, source, &context.environment())?;
    let names = copied_names(context, copy, &table, loads_identity)?;
    let mut inserter = Inserter::open(context, &copy.table, &names, None, source).await?;
    let has_numbers = copy.columns.iter().any(|it| it.field.is_some());
    let mut columns = Vec::new();
    for (place, column) in inserter.columns().into_iter().enumerate() {
        let listed = copy.columns.get(place);
        let field = listed.filter(|_| has_numbers).map(|it| it.field.unwrap_or(place));
        columns.push(Column {
            origin: field.map_or(Origin::Usual, Origin::Field),
            default: listed.map_or(Ok(Value::Null), |it| default_of(context, it, column))?,
            not_null: column.not_null,
            ..Column::new(&column.name, column.ty.clone())
        });
    }
    let binding = match found {
        Some(found) => bind_to(&mut columns, &found, creates_table).map(|()| Binding::Declared)?,
        None => Binding::Position,
    };
    let given: Vec<usize> = (0..columns.len()).collect();
    columns.push(Column { origin: Origin::FilePath, ..Column::new("file", SqlType::Text) });
    columns.push(Column { origin: Origin::Line, ..Column::new("line", SqlType::Int8) });
    let progress = Load::begin(context, inserter.table().id, "FILE");
    let scan =
        Scan { dataset: Arc::new(dataset), columns: columns.into(), binding, rejects, progress };
    let load = async {
        let mut batches = context.run(query_over(scan))?;
        while let Some(batch) = batches.try_next().await? {
            if let Err(error) = inserter.insert(&batch.project(&given)?) {
                return Err(match inserter.failed_row() {
                    Some(row) => with_place(error, &batch, row, row_noun),
                    None => error,
                });
            }
        }
        inserter.finish()
    };
    Ok(Outcome::tag(format!("COPY {}", with_upkeep(context, load).await?)))
}

fn settings(context: &StatementContext, copy: &CopyInto) -> Result<Settings> {
    let (places, mut options) =
        (Places::of(context.viewpoint()), Options::new("COPY INTO", &copy.options));
    options.refuse(&["MATCH_COLUMN_COUNT"])?;
    let object = options.text("FILE_FORMAT")?.map(|name| {
        Ok::<_, SqlError>(
            places.format(named(&places.catalog, External::FILE_FORMAT, &name)?.id)?.0,
        )
    });
    let format = formats::of_copy(
        &mut options,
        object.transpose()?,
        formats::session_dates(context.session()),
    )?;
    let is_text = matches!(format, Format::Text(_));
    let is_delta = matches!(format, Format::Delta);
    let credential = inline_credential(&mut options, "CREDENTIAL")?;
    let locations = copy.locations.iter().map(|url| places.at(url, credential.as_ref()));
    let locations = locations.collect::<Result<Vec<_>>>()?;
    let error_folder = match is_text.then(|| options.text("ERRORFILE")).transpose()?.flatten() {
        Some(url) if Location::is_url(&url) => {
            let own = inline_credential(&mut options, "ERRORFILE_CREDENTIAL")?;
            Some(places.at(&url, own.as_ref().or(credential.as_ref()))?)
        }
        Some(path) => Some(from_root(&locations[0], &path)?),
        None => None,
    };
    let rejects = Rejects {
        limit: RejectLimit::Rows(options.count("MAXERRORS", 0)?.unwrap_or(0)),
        option: "MAXERRORS",
        files: error_folder.map(|folder| (folder, request_name(context.viewpoint()))),
    };
    let (loads_identity, creates_table) =
        (options.switch("IDENTITY_INSERT")?, options.switch("AUTO_CREATE_TABLE")?);
    options.finish()?;
    if creates_table && (is_text || !copy.columns.is_empty()) {
        bail!(
            InvalidParameterValue,
            "AUTO_CREATE_TABLE needs Parquet files, and no list of columns"
        );
    }
    let dataset = Dataset::new(
        locations,
        Reach::Deep,
        format,
        caller(context.viewpoint(), context.functions()),
    )?;
    Ok(Settings {
        dataset,
        rejects,
        row_noun: if is_text { "line" } else { "row" },
        is_delta,
        loads_identity,
        creates_table,
    })
}

/// Ties each column to one that was found by name, as the order within each file may differ.
fn bind_to(columns: &mut [Column], found: &[Column], prefers_names: bool) -> Result<()> {
    let namesake = |column: &Column| found.iter().find(|it| it.name == column.name);
    let by_name = prefers_names && columns.iter().all(|it| namesake(it).is_some());
    let count = columns.len();
    for (place, column) in columns.iter_mut().enumerate() {
        let source = match column.origin {
            _ if by_name => namesake(column),
            Origin::Field(field) => found.get(field),
            _ => found.get(place).filter(|_| found.len() == count),
        };
        let Some(source) = source else {
            bail!(
                BadCopyFileFormat,
                "the files have {} columns, which do not match those loaded",
                found.len()
            );
        };
        column.origin = source.origin.clone();
    }
    Ok(())
}

fn from_root(place: &Place, path: &str) -> Result<Place> {
    Ok(Place {
        store: place.store.clone(),
        location: place.store.root_of(&place.location, path)?.join(path)?,
    })
}

fn copied_names(
    context: &StatementContext,
    copy: &CopyInto,
    table: &Table,
    loads_identity: bool,
) -> Result<Vec<String>> {
    let is_counted = |column: &storage::Column| {
        matches!(column.identity, Some(Identity::Always | Identity::Skipped))
    };
    if loads_identity {
        context.rights().require(Permission::Alter, Securable::Object(table.id))?;
    }
    if copy.columns.is_empty() {
        let loaded = table
            .columns
            .iter()
            .filter(|it| it.generated.is_none() && (loads_identity || !is_counted(it)));
        let names: Vec<String> = loaded.map(|it| it.name.clone()).collect();
        if names.is_empty() {
            bail!(InvalidColumnReference, "table \"{}\" has no column to load", table.name);
        }
        return Ok(names);
    }
    let names: Vec<String> = copy.columns.iter().map(|it| it.name.clone()).collect();
    match names
        .iter()
        .find(|name| !loads_identity && table.column_named(name).is_some_and(is_counted))
    {
        Some(name) => Err(sql_error!(GeneratedAlways, "cannot load identity column \"{name}\"")
            .hint("Leave it out of the list, or give IDENTITY_INSERT = 'ON'.")),
        None => Ok(names),
    }
}

fn default_of(
    context: &StatementContext,
    listed: &CopiedColumn,
    column: &storage::Column,
) -> Result<Value> {
    let Some(default) = &listed.default else { return Ok(Value::Null) };
    let usage = RowExpressionUse::Default { column: &column.name, ty: &column.ty };
    let values =
        compile(context, &default.text, None, usage)?.evaluate(&batch_of(Vec::new(), 1)?)?;
    Ok(Value::from_array(&values, 0))
}

fn query_over(scan: Scan) -> Query {
    let mut columns = Columns::default();
    let output: Vec<_> =
        scan.columns.iter().map(|it| columns.add(&it.name, it.ty.clone())).collect();
    let source = FileSource { files: Arc::new(scan), rows: None, distinct: Vec::new() };
    let read = output.iter().copied().zip(0..).collect();
    let plan = Node::Files(FileScan { name: "files".to_owned(), source, columns: read }).into();
    Query { plan, output, columns }
}

/// The batch ends with each row's file and line.
fn with_place(error: SqlError, batch: &RecordBatch, row: usize, row_noun: &str) -> SqlError {
    let [.., files, lines] = batch.columns() else { return error };
    let (file, line) =
        (files.as_string_view().value(row), lines.as_primitive::<Int64Type>().value(row));
    error.prefixed(&format!("file \"{file}\", {row_noun} {line}"))
}
