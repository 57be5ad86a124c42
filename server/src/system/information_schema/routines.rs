//! Functions, procedures and their parameters.

use threescore_binder::bind_type;
use threescore_functions::{Kind, Volatility};
use threescore_storage::Oid;
use threescore_syntax::{RoutineBody, parse_routine};
use threescore_types::Result;

use super::data_type::data_type;
use super::yes_or_no;
use crate::system::model::namespace::PG_CATALOG;
use crate::system::model::types::RECORD;
use crate::system::model::{Routine, TypeEntry};
use crate::system::{Scope, SystemView, Views, view};

pub fn register(views: &mut Views) {
    views.add_cached(routines());
    views.add_cached(parameters());
}

/// Its mode, name and type.
type Parameter = (&'static str, String, Oid);

/// A built-in function, or a procedure or function written in T-SQL.
struct Listed {
    schema: Oid,
    name: String,
    specific_name: String,
    kind: Option<&'static str>,
    result: Option<Oid>,
    parameters: Vec<Parameter>,
    definition: Option<String>,
    built_in: Option<&'static Routine>,
}

fn listed(scope: &Scope) -> Result<Vec<Listed>> {
    let stored = scope.catalog.routines().filter(|routine| scope.can_see(routine.id));
    let stored = stored.map(|routine| written(scope, routine));
    Routine::functions().map(built_in).map(Ok).chain(stored).collect()
}

fn built_in(routine: &'static Routine) -> Listed {
    let parameters = (routine.arguments())
        .map(|(mode, name, ty)| (if mode == 'o' { "OUT" } else { "IN" }, name.to_owned(), ty));
    Listed {
        schema: PG_CATALOG,
        name: routine.name.clone(),
        specific_name: format!("{}_{}", routine.name, routine.id),
        kind: matches!(routine.kind, Kind::Scalar | Kind::Set).then_some("FUNCTION"),
        result: Some(routine.result_type()),
        parameters: parameters.collect(),
        definition: None,
        built_in: Some(routine),
    }
}

fn written(scope: &Scope, routine: &threescore_storage::Routine) -> Result<Listed> {
    let (parsed, _) = parse_routine(&routine.sql)?;
    let (kind, result) = match &parsed.body {
        RoutineBody::Procedure(_) => ("PROCEDURE", None),
        RoutineBody::Scalar { returns, .. } => ("FUNCTION", Some(bind_type(returns)?.oid())),
        RoutineBody::Table(_) => ("FUNCTION", Some(RECORD)),
    };
    let parameters = parsed.parameters.iter().map(|it| {
        let mode = if it.output { "INOUT" } else { "IN" };
        Ok((mode, it.variable.name.clone(), bind_type(&it.variable.ty)?.oid()))
    });
    Ok(Listed {
        schema: routine.schema,
        name: routine.name.clone(),
        specific_name: format!("{}_{}", routine.name, routine.id),
        kind: Some(kind),
        result,
        parameters: parameters.collect::<Result<_>>()?,
        definition: crate::routine::definition(scope, routine.id),
        built_in: None,
    })
}

/// Each with its routine's schema and specific name, and its place from 1.
fn all_parameters(scope: &Scope) -> Result<Vec<(Oid, String, usize, Parameter)>> {
    let of_routine = |Listed { schema, specific_name, parameters, .. }| {
        (1..).zip(parameters).map(move |(place, it)| (schema, specific_name.clone(), place, it))
    };
    Ok(listed(scope)?.into_iter().flat_map(of_routine).collect())
}

fn udt_name(ty: Oid) -> Option<&'static str> {
    TypeEntry::find(ty).map(|entry| entry.name.as_str())
}

fn routines() -> SystemView {
    view! { information_schema.routines = 13377, |scope| for routine in listed(scope)? => {
        specific_catalog: name = scope.session.database,
        specific_schema: name = scope.namespace_name(routine.schema),
        specific_name: name = routine.specific_name,
        routine_catalog: name = scope.session.database,
        routine_schema: name = scope.namespace_name(routine.schema),
        routine_name: name = routine.name,
        routine_type: varchar = routine.kind,
        module_catalog: name, module_schema: name, module_name: name,
        udt_catalog: name, udt_schema: name, udt_name: name,
        data_type: varchar = routine.result.and_then(|ty| data_type(scope, ty)),
        character_maximum_length: int4, character_octet_length: int4,
        character_set_catalog: name, character_set_schema: name, character_set_name: name,
        collation_catalog: name, collation_schema: name, collation_name: name,
        numeric_precision: int4, numeric_precision_radix: int4, numeric_scale: int4,
        datetime_precision: int4, interval_type: varchar, interval_precision: int4,
        type_udt_catalog: name = scope.session.database,
        type_udt_schema: name = "pg_catalog",
        type_udt_name: name = routine.result.and_then(udt_name),
        scope_catalog: name, scope_schema: name, scope_name: name, maximum_cardinality: int4,
        dtd_identifier: name = "0",
        routine_body: varchar = if routine.built_in.is_some() { "EXTERNAL" } else { "SQL" },
        routine_definition: varchar = routine.definition,
        external_name: varchar,
        external_language: varchar = routine.built_in.map(|_| "INTERNAL"),
        parameter_style: varchar = "GENERAL",
        is_deterministic: varchar(3) =
            yes_or_no(routine.built_in.is_some_and(|it| it.volatility == Volatility::Immutable)),
        sql_data_access: varchar = "MODIFIES",
        is_null_call: varchar(3) = yes_or_no(routine.built_in.is_some_and(|it| it.strict)),
        sql_path: varchar,
        schema_level_routine: varchar(3) = "YES",
        max_dynamic_result_sets: int4,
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
        for (schema, routine, place, (mode, name, ty)) in all_parameters(scope)? => {
            specific_catalog: name = scope.session.database,
            specific_schema: name = scope.namespace_name(schema),
            specific_name: name = routine,
            ordinal_position: int4 = place,
            parameter_mode: varchar = mode,
            is_result: varchar(3) = "NO",
            as_locator: varchar(3) = "NO",
            parameter_name: name = Some(&name).filter(|name| !name.is_empty()),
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
            dtd_identifier: name = place.to_string(),
            parameter_default: varchar,
        }
    }
}
