//! Functions and their parameters.

use threescore_functions::{Kind, Volatility};
use threescore_storage::Oid;

use super::data_type::data_type;
use super::yes_or_no;
use crate::system::model::{Routine, TypeEntry};
use crate::system::{SystemView, Views, view};

pub fn register(views: &mut Views) {
    views.add_cached(routines());
    views.add_cached(parameters());
}

fn specific_name(routine: &Routine) -> String {
    format!("{}_{}", routine.name, routine.id)
}

fn udt_name(ty: Oid) -> Option<&'static str> {
    TypeEntry::find(ty).map(|entry| entry.name.as_str())
}

fn routines() -> SystemView {
    view! { information_schema.routines = 13377, |scope| for routine in Routine::functions() => {
        specific_catalog: name = scope.session.database,
        specific_schema: name = "pg_catalog",
        specific_name: name = specific_name(routine),
        routine_catalog: name = scope.session.database,
        routine_schema: name = "pg_catalog",
        routine_name: name = routine.name,
        routine_type: varchar = matches!(routine.kind, Kind::Scalar | Kind::Set).then_some("FUNCTION"),
        module_catalog: name, module_schema: name, module_name: name,
        udt_catalog: name, udt_schema: name, udt_name: name,
        data_type: varchar = data_type(scope, routine.result_type()),
        character_maximum_length: int4, character_octet_length: int4,
        character_set_catalog: name, character_set_schema: name, character_set_name: name,
        collation_catalog: name, collation_schema: name, collation_name: name,
        numeric_precision: int4, numeric_precision_radix: int4, numeric_scale: int4,
        datetime_precision: int4, interval_type: varchar, interval_precision: int4,
        type_udt_catalog: name = scope.session.database,
        type_udt_schema: name = "pg_catalog",
        type_udt_name: name = udt_name(routine.result_type()),
        scope_catalog: name, scope_schema: name, scope_name: name, maximum_cardinality: int4,
        dtd_identifier: name = "0",
        routine_body: varchar = "EXTERNAL",
        routine_definition: varchar = routine.name,
        external_name: varchar,
        external_language: varchar = "INTERNAL",
        parameter_style: varchar = "GENERAL",
        is_deterministic: varchar(3) = yes_or_no(routine.volatility == Volatility::Immutable),
        sql_data_access: varchar = "MODIFIES",
        is_null_call: varchar(3) = yes_or_no(routine.strict),
        sql_path: varchar,
        schema_level_routine: varchar(3) = "YES",
        max_dynamic_result_sets: int4 = 0,
        is_user_defined_cast: varchar(3), is_implicitly_invocable: varchar(3),
        security_type: varchar = "INVOKER",
        to_sql_specific_catalog: name, to_sql_specific_schema: name, to_sql_specific_name: name,
        as_locator: varchar(3) = "NO",
        created: timestamptz, last_altered: timestamptz, new_savepoint_level: varchar(3),
        is_udt_dependent: varchar(3) = "NO",
    }}
}

fn parameters() -> SystemView {
    view! { information_schema.parameters = 13334, |scope|
        for (routine, (place, (mode, name, ty))) in Routine::functions()
            .flat_map(|routine| routine.arguments().enumerate().map(move |it| (routine, it)))
        => {
            specific_catalog: name = scope.session.database,
            specific_schema: name = "pg_catalog",
            specific_name: name = specific_name(routine),
            ordinal_position: int4 = place + 1,
            parameter_mode: varchar = if mode == 'o' { "OUT" } else { "IN" },
            is_result: varchar(3) = "NO",
            as_locator: varchar(3) = "NO",
            parameter_name: name = Some(name).filter(|name| !name.is_empty()),
            data_type: varchar = data_type(scope, ty),
            character_maximum_length: int4, character_octet_length: int4,
            character_set_catalog: name, character_set_schema: name, character_set_name: name,
            collation_catalog: name, collation_schema: name, collation_name: name,
            numeric_precision: int4, numeric_precision_radix: int4, numeric_scale: int4,
            datetime_precision: int4, interval_type: varchar, interval_precision: int4,
            udt_catalog: name = scope.session.database,
            udt_schema: name = "pg_catalog",
            udt_name: name = udt_name(ty),
            scope_catalog: name, scope_schema: name, scope_name: name, maximum_cardinality: int4,
            dtd_identifier: name = (place + 1).to_string(),
            parameter_default: varchar,
        }
    }
}
