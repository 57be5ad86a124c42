//! The system views of credentials, data sources, file formats and external tables.

use std::collections::BTreeMap;

use threescore_storage::{External, ExternalDefinition, Permission};

use crate::security::Securable;
use crate::system::{Scope, SystemView, Views, view};

/// Those of one kind, if the caller may use that kind.
fn visible<'a>(scope: &'a Scope, kind: &'static str) -> impl Iterator<Item = &'a External> {
    let has = |permission| scope.access.rights.has(permission, Securable::Database);
    let may_see = has(Permission::ViewDefinition)
        || match kind {
            External::DATA_SOURCE => {
                has(Permission::AlterAnyExternalDataSource)
                    || has(Permission::AdministerBulkOperations)
            }
            External::FILE_FORMAT => {
                has(Permission::AlterAnyExternalFileFormat)
                    || has(Permission::AdministerBulkOperations)
            }
            _ => has(Permission::Control),
        };
    scope.catalog.externals().map(AsRef::as_ref).filter(move |it| may_see && it.kind() == kind)
}

/// A text format's option, or its default. Other formats have none.
fn text_option<'a>(
    options: &'a BTreeMap<String, String>,
    name: &str,
    default: &'a str,
) -> Option<&'a str> {
    let is_text =
        options.get("FORMAT_TYPE").is_some_and(|it| it.eq_ignore_ascii_case("DELIMITEDTEXT"));
    is_text.then(|| options.get(name).map_or(default, String::as_str))
}

pub fn register_views(views: &mut Views) {
    views.add(view! { sys.database_scoped_credentials = 14800, |scope| for (it, identity) in
        visible(scope, External::CREDENTIAL).filter_map(|it| match &it.definition {
            ExternalDefinition::Credential { identity, .. } => Some((it, identity)),
            _ => None,
        }) => {
        credential_id: int4 = it.id,
        name: sysname = it.name,
        credential_identity: text = identity,
        create_date: timestamp = scope.catalog.times(it.id).map(|times| times.created),
        modify_date: timestamp = scope.catalog.times(it.id).map(|times| times.modified),
    }});
    views.add(SystemView::sql(
        "sys.database_credentials",
        14801,
        "SELECT * FROM sys.database_scoped_credentials",
    ));
    views.add(view! { sys.symmetric_keys = 14802, |scope| for it in visible(scope, External::MASTER_KEY) => {
        name: sysname = it.name,
        // SQL Server's number for a database's master key, which scripts test for.
        symmetric_key_id: int4 = 101,
        create_date: timestamp = scope.catalog.times(it.id).map(|times| times.created),
    }});
    views.add(view! { sys.external_data_sources = 14803, |scope| for (it, location, is_hadoop) in
        visible(scope, External::DATA_SOURCE).filter_map(|it| match &it.definition {
            ExternalDefinition::DataSource { location, is_hadoop, .. } => Some((it, location, *is_hadoop)),
            _ => None,
        }) => {
        data_source_id: int4 = it.id,
        name: sysname = it.name,
        location: text = location,
        type_desc: text = if is_hadoop { "HADOOP" } else { "NONE" },
        credential_id: int4 = it.credential().unwrap_or(0),
    }});
    views.add(view! { sys.external_file_formats = 14804, |scope| for (it, options) in
        visible(scope, External::FILE_FORMAT).filter_map(|it| match &it.definition {
            ExternalDefinition::FileFormat(options) => Some((it, options)),
            _ => None,
        }) => {
        file_format_id: int4 = it.id,
        name: sysname = it.name,
        format_type: text = options.get("FORMAT_TYPE").map(|it| it.to_uppercase()),
        field_terminator: text = text_option(options, "FIELD_TERMINATOR", "|"),
        string_delimiter: text = text_option(options, "STRING_DELIMITER", ""),
        date_format: text = text_option(options, "DATE_FORMAT", ""),
        use_type_default: int4 = text_option(options, "USE_TYPE_DEFAULT", "false")
            .map(|it| ["true", "on"].contains(&it.to_lowercase().as_str())),
        first_row: int4 = text_option(options, "FIRST_ROW", "1").and_then(|it| it.trim().parse::<i32>().ok()),
        encoding: text = text_option(options, "ENCODING", "UTF8").map(str::to_uppercase),
        data_compression: text = options.get("DATA_COMPRESSION"),
    }});
    views.add(view! { sys.external_table_options = 14805, |scope| for (table, it) in
        scope.tables().filter_map(|table| Some((table, table.external.as_ref()?))) => {
        object_id: int4 = table.id,
        data_source_id: int4 = it.data_source,
        file_format_id: int4 = it.file_format,
        location: text = it.location,
        reject_type: text = if it.reject_sample_rows.is_some() { "PERCENTAGE" } else { "VALUE" },
        reject_value: float8 = it.reject_value,
        reject_sample_value: int8 = it.reject_sample_rows,
        rejected_row_location: text = it.rejected_row_location,
    }});
    views.add(SystemView::sql(
        "sys.external_tables",
        14806,
        "SELECT t.*, data_source_id, file_format_id, location, reject_type, reject_value,
           reject_sample_value, rejected_row_location
         FROM sys.tables t JOIN sys.external_table_options e ON e.object_id = t.object_id",
    ));
}
