//! OPENROWSET: files read without a definition in the catalog.

use std::sync::Arc;

use itertools::Itertools;
use threescore_binder::{Environment, Rowset, column_type};
use threescore_lake::{
    Binding, Column, Dataset, Format, Origin, Reach, RejectLimit, Rejects, Sampling, Scan,
};
use threescore_plan::FileSource;
use threescore_storage::{External, Permission};
use threescore_syntax::{OpenRowset, RowsetColumn};
use threescore_types::{RecordField, Result, SqlError, SqlType, bail, sql_error};

use super::{Options, Places, caller, formats, named, request_name};
use crate::environment::Viewpoint;
use crate::security::Securable;

pub fn open_rowset(
    viewpoint: &Viewpoint,
    environment: &dyn Environment,
    rowset: &OpenRowset,
) -> Result<Rowset> {
    viewpoint.rights().require(Permission::AdministerBulkOperations, Securable::Database)?;
    let (places, functions) = (Places::of(viewpoint), environment.context());
    let mut options = Options::new("OPENROWSET", &rowset.options);
    options.refuse(&["ROWSET_OPTIONS", "FORMATFILE", "LASTROW"])?;
    let format = formats::of_rowset(&mut options, formats::session_dates(&viewpoint.session))?;
    let is_text = matches!(format, Format::Text(_));
    let place = |source: &Option<String>, path: &str| match source {
        Some(name) => {
            places.in_source(named(&places.catalog, External::DATA_SOURCE, name)?.id, path)
        }
        None => places.at(path, None),
    };
    let source = options.text("DATA_SOURCE")?;
    let mut rejects = Rejects {
        limit: RejectLimit::Rows(options.count("MAXERRORS", 0)?.unwrap_or(0)),
        option: "MAXERRORS",
        files: None,
    };
    if is_text && let Some(folder) = options.text("ERRORFILE_LOCATION")? {
        let source = options
            .text("ERRORFILE_DATA_SOURCE")?
            .or(source.clone().filter(|_| !folder.contains("://")));
        rejects.files = Some((place(&source, &folder)?, request_name(viewpoint)));
    }
    options.finish()?;
    let locations =
        rowset.locations.iter().map(|path| place(&source, path)).collect::<Result<_>>()?;
    let dataset = Dataset::new(locations, Reach::Shallow, format, caller(viewpoint, functions))?;

    let default_collation = environment.default_collation();
    let collated =
        |ty: &SqlType| ty.with_collation(default_collation).for_column(default_collation);
    let (columns, binding): (Vec<Column>, _) = if rowset.columns.is_empty() {
        let inferred = dataset.infer(Sampling::Start)?.into_iter();
        (inferred.map(|it| Column { ty: collated(&it.ty), ..it }).collect(), Binding::Inferred)
    } else {
        let declared = rowset.columns.iter().map(|it| declared(it, is_text, environment));
        (declared.collect::<Result<_>>()?, Binding::Choice)
    };
    if let Some(name) =
        columns.iter().map(|it| &it.name).duplicates().next().filter(|_| binding == Binding::Choice)
    {
        bail!(DuplicateColumn, "column \"{name}\" specified more than once");
    }
    let wildcards =
        (0..dataset.wildcards()).map(|it| (format!("filepath({})", it + 1), Origin::Wildcard(it)));
    let whole =
        [("filename()".to_owned(), Origin::FileName), ("filepath()".to_owned(), Origin::FilePath)];
    let path_columns: Vec<Column> = (whole.into_iter().chain(wildcards))
        .map(|(name, origin)| Column { origin, ..Column::new(&name, collated(&SqlType::Text)) })
        .collect();
    let fields = |columns: &[Column]| {
        columns.iter().map(|it| RecordField { name: it.name.clone(), ty: it.ty.clone() }).collect()
    };
    let all = columns.iter().chain(&path_columns).cloned().collect();
    let scan = Scan {
        dataset: Arc::new(dataset),
        columns: all,
        binding,
        rejects,
        progress: Arc::default(),
    };
    let source = FileSource { files: Arc::new(scan), rows: None, distinct: Vec::new() };
    Ok(Rowset { source, columns: fields(&columns), path_columns: fields(&path_columns) })
}

fn declared(column: &RowsetColumn, is_text: bool, environment: &dyn Environment) -> Result<Column> {
    let origin = match (column.field, &column.json_path) {
        (Some(field), None) => Origin::Field(field),
        (None, Some(path)) => json_origin(path)?,
        (None, None) => Origin::Usual,
        (Some(_), Some(_)) => {
            bail!(SyntaxError, "column \"{}\" has both a number and a path", column.name)
        }
    };
    if is_text && !origin.path().is_empty() {
        return Err(SqlError::unsupported("a path into a field of a CSV file"));
    }
    let ty = column_type(&column.ty, environment)?;
    if ty.oid() == SqlType::Unknown.oid() || matches!(ty, SqlType::Record(_) | SqlType::Void) {
        bail!(InvalidTableDefinition, "column \"{}\" has pseudo-type {ty}", column.name);
    }
    Ok(Column { origin, ..Column::new(&column.name, ty) })
}

/// `$.a."b c"[2]` is the field `a`, and the way to a part of it.
fn json_origin(path: &str) -> Result<Origin> {
    let invalid =
        || sql_error!(InvalidParameterValue, "\"{path}\" is not a path such as $.name[0].name");
    let mut rest =
        path.trim().trim_start_matches("lax").trim_start().strip_prefix('$').ok_or_else(invalid)?;
    let mut steps = Vec::new();
    while !rest.is_empty() {
        let step = if let Some(quoted) = rest.strip_prefix(".\"") {
            quoted.split_once('"')
        } else if let Some(plain) = rest.strip_prefix('.') {
            Some(plain.split_at(plain.find(['.', '[']).unwrap_or(plain.len())))
        } else {
            rest.strip_prefix('[')
                .and_then(|it| it.split_once(']'))
                .filter(|(it, _)| it.parse::<u32>().is_ok())
        };
        let (step, after) = step.filter(|(step, _)| !step.is_empty()).ok_or_else(invalid)?;
        steps.push(step);
        rest = after;
    }
    let (name, inside) = steps.split_first().ok_or_else(invalid)?;
    Ok(Origin::Named {
        name: (*name).to_owned(),
        path: inside.iter().map(|it| (*it).to_owned()).collect(),
    })
}
