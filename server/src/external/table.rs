//! An external table's options, and the reading of its files.

use std::sync::Arc;

use threescore_functions::Context;
use threescore_lake::{
    Binding, Column, Dataset, Format, Location, Reach, RejectLimit, Rejects, Scan,
};
use threescore_plan::FileSource;
use threescore_storage::{External, ExternalDefinition, ExternalTable, Table};
use threescore_syntax::NamedOptions;
use threescore_types::{Result, SqlError, SqlType, TextStyle, Value, bail, parse_text};

use super::{Options, Places, caller, named, request_name};
use crate::environment::Viewpoint;

pub fn definition(places: &Places, written: &NamedOptions) -> Result<ExternalTable> {
    let mut options = Options::new("external table", written);
    options.refuse(&["TABLE_OPTIONS"])?;
    let source = named(&places.catalog, External::DATA_SOURCE, &options.required("DATA_SOURCE")?)?;
    let format = named(&places.catalog, External::FILE_FORMAT, &options.required("FILE_FORMAT")?)?;
    let is_percentage = options.choice("REJECT_TYPE", &[("VALUE", false), ("PERCENTAGE", true)])?;
    let reject_sample_rows = options.count("REJECT_SAMPLE_VALUE", 1)?;
    let reject_value = match (is_percentage, reject_sample_rows) {
        (Some(true), Some(_)) => match options.required("REJECT_VALUE")?.parse() {
            Ok(percent @ 0.0..=100.0) => percent,
            _ => bail!(InvalidParameterValue, "a percentage in REJECT_VALUE must be from 0 to 100"),
        },
        (None | Some(false), None) => options.count("REJECT_VALUE", 0)?.unwrap_or(0) as f64,
        _ => bail!(
            InvalidParameterValue,
            "REJECT_SAMPLE_VALUE goes with REJECT_TYPE = PERCENTAGE, which needs it"
        ),
    };
    let (location, rejected_row_location) =
        (options.required("LOCATION")?, options.text("REJECTED_ROW_LOCATION")?);
    options.finish()?;
    if let ExternalDefinition::DataSource { location: root, .. } = &source.definition {
        let root = Location::parse(root)?;
        rejected_row_location
            .iter()
            .chain([&location])
            .try_for_each(|it| root.join(it).map(drop))?;
    }
    if rejected_row_location.is_some() && !matches!(places.format(format.id)?.0, Format::Text(_)) {
        bail!(InvalidParameterValue, "REJECTED_ROW_LOCATION is for delimited text only");
    }
    Ok(ExternalTable {
        data_source: source.id,
        file_format: format.id,
        location,
        reject_value,
        reject_sample_rows,
        rejected_row_location,
    })
}

/// Lists no files yet, so that a view can be made over a table that has none.
pub fn table_source(
    viewpoint: &Viewpoint,
    functions: &Context,
    table: &Table,
) -> Result<FileSource> {
    let external =
        table.external.as_ref().ok_or_else(|| SqlError::internal("the table is stored"))?;
    let places = Places::of(viewpoint);
    let (format, uses_type_default) = places.format(external.file_format)?;
    let place = places.in_source(external.data_source, &external.location)?;
    let dataset = Dataset::new(vec![place], Reach::Deep, format, caller(viewpoint, functions))?;
    let columns = table.columns.iter().map(|column| Column {
        default: uses_type_default
            .then(|| type_default(&column.ty))
            .flatten()
            .unwrap_or(Value::Null),
        not_null: column.not_null,
        ..Column::new(&column.name, column.ty.clone())
    });
    let limit = match external.reject_sample_rows {
        Some(sample_rows) => RejectLimit::Percent { percent: external.reject_value, sample_rows },
        None => RejectLimit::Rows(external.reject_value as u64),
    };
    let folder = external.rejected_row_location.as_ref();
    let folder = folder.map(|path| places.in_source(external.data_source, path)).transpose()?;
    let scan = Scan {
        dataset: Arc::new(dataset.allowing_no_files()),
        columns: columns.collect(),
        binding: Binding::NameOrPosition,
        rejects: Rejects {
            limit,
            option: "REJECT_VALUE",
            files: folder.map(|it| (it, request_name(viewpoint))),
        },
        progress: Arc::default(),
    };
    let objects = viewpoint.transaction.statistics(table);
    let distinct = objects.iter().filter(|it| it.conditions.is_empty()).filter_map(|object| {
        Some((
            table.column_index(object.columns.first()?.0)?,
            object.findings.prefixes.first()?.distinct,
        ))
    });
    let latest = objects.iter().map(|it| &it.findings).max_by_key(|it| it.updated);
    Ok(FileSource {
        files: Arc::new(scan),
        rows: latest.map(|it| it.table_rows as f64),
        distinct: distinct.collect(),
    })
}

fn type_default(ty: &SqlType) -> Option<Value> {
    let text = match ty.plain() {
        SqlType::Date | SqlType::Timestamp(_) | SqlType::TimestampTz(_) => "1900-01-01",
        SqlType::Time(_) => "00:00:00",
        ty if ty.is_number() || *ty == SqlType::Bool => "0",
        _ => "",
    };
    parse_text(text, ty, &TextStyle::default()).ok()
}
