//! Functions that give an object's definition as SQL, or its comment.

use std::collections::HashMap;

use threescore_functions::Registry;
use threescore_storage::{ColumnNumber, Oid};
use threescore_types::{Reg, Result, SqlError, SqlType, Value};

use super::{Arguments, declare};
use crate::system::information_schema::{
    character_length, datetime_precision, numeric_shape, octet_length,
};
use crate::system::model::catalogs::{PG_CLASS, PG_CONSTRAINT, PG_NAMESPACE};
use crate::system::model::{ClassKind, Routine};
use crate::system::pg_catalog::descriptions;
use crate::system::sql_text::{
    constraint_definition, expression, index_column, index_definition, view_definition,
};
use crate::system::{Cell, NULL, Scope, VIEWS};

/// About kinds of objects that Threescore lacks, so no OID is that of one.
const NEVER_DEFINED: [&str; 9] = [
    "pg_get_triggerdef(oid, bool?) -> text",
    "pg_get_partkeydef(oid) -> text",
    "pg_get_partition_constraintdef(oid) -> text",
    "pg_get_statisticsobjdef(oid) -> text",
    "pg_get_statisticsobjdef_columns(oid) -> text",
    "pg_get_statisticsobjdef_expressions(oid) -> text[]",
    "pg_get_function_sqlbody(oid) -> text",
    "pg_get_replica_identity_index(regclass) -> regclass",
    "pg_partition_root(regclass) -> regclass",
];

pub fn register(registry: &mut Registry) {
    for signature in NEVER_DEFINED {
        declare(registry, signature, |_, _| Ok(NULL));
    }
    declare(registry, "pg_get_expr(text, oid, bool?) -> text", |scope, arguments| {
        let table = scope.class(arguments.oid(1)).and_then(|class| class.table());
        Ok(expression(scope, arguments.text(0), table, arguments.is_true(2)))
    });
    declare(registry, "pg_get_indexdef(oid) -> text", index);
    declare(registry, "pg_get_indexdef(oid, int4, bool) -> text", index);
    for parameters in ["oid, bool?", "oid, int4", "text, bool?"] {
        declare(registry, &format!("pg_get_viewdef({parameters}) -> text"), view);
    }
    declare(registry, "pg_get_ruledef(oid, bool?) -> text", |scope, arguments| {
        let name = scope.object_name(Reg::Class, arguments.oid(0));
        Ok(name.zip(view(scope, arguments)?).map(|(name, query)| {
            format!("CREATE RULE \"_RETURN\" AS\n    ON SELECT TO {name} DO INSTEAD {query}")
        }))
    });
    let entry = registry.scalar("pg_get_constraintdef(oid, bool?) -> text", |call| {
        let scope = Scope::of(call.context)?;
        let constraints: HashMap<_, _> = scope.constraints().map(|it| (it.id, it)).collect();
        call.map_values(|values| {
            let (id, pretty) = (Arguments(values).oid(0), Arguments(values).is_true(1));
            Ok(constraints.get(&id).map(|it| constraint_definition(&scope, *it, pretty)).value())
        })
    });
    entry.stable();
    declare(registry, "pg_get_serial_sequence(text, text) -> text", serial_sequence);
    register_types(registry);
    register_routines(registry);
    register_comments(registry);
}

fn index(scope: &Scope, arguments: Arguments) -> Result<Option<String>> {
    let Some(ClassKind::Index(index)) = scope.class(arguments.oid(0)).map(|it| it.kind) else {
        return Ok(None);
    };
    let pretty = arguments.is_true(2);
    Ok(Some(match arguments.integer(1).unwrap_or(0) {
        0 => index_definition(scope, index, pretty),
        place => (usize::try_from(place - 1).ok())
            .and_then(|at| Some(index_column(scope, index.table, index.columns().get(at)?, pretty)))
            .unwrap_or_default(),
    }))
}

fn view(scope: &Scope, arguments: Arguments) -> Result<Option<String>> {
    let id = arguments.object(0, |name| scope.object_id(Reg::Class, name))?;
    scope.class(id).map_or(Ok(None), |class| view_definition(scope, class))
}

fn serial_sequence(scope: &Scope, arguments: Arguments) -> Result<Option<String>> {
    let Some(class) = scope.class(scope.object_id(Reg::Class, arguments.text(0))?) else {
        return Ok(None);
    };
    let column = column_number(scope, class.id, arguments.text(1))?;
    Ok(scope.owned_sequence(class.id, column).map(|it| scope.qualified(it.schema, &it.name)))
}

pub fn column_number(scope: &Scope, relation: Oid, name: &str) -> Result<ColumnNumber> {
    let class = scope.class(relation);
    let columns = class.map(|class| class.columns(scope)).transpose()?.unwrap_or_default();
    columns
        .iter()
        .find(|column| column.name == name)
        .map(|column| column.id)
        .ok_or_else(|| SqlError::undefined_column(name, class.map_or("", |class| class.name)))
}

fn register_types(registry: &mut Registry) {
    declare(registry, "format_type(oid, int4) -> text", |scope, arguments| {
        let modifier = arguments.integer(1).map(|modifier| modifier as i32);
        Ok(arguments.integer(0).map(|id| match id {
            0 => "-".to_owned(),
            _ => scope.type_name(id as Oid, modifier).unwrap_or_else(|| "???".to_owned()),
        }))
    })
    .not_strict();
    // With no domains to look through, these are the column's own, from its row of pg_attribute.
    for (signature, field) in
        [("_pg_truetypid(record, record) -> oid", 2), ("_pg_truetypmod(record, record) -> int4", 8)]
    {
        declare(registry, signature, move |_, arguments| match &arguments.0[0] {
            Value::List(attribute) => Ok(Arguments(attribute).integer(field)),
            _ => Ok(None),
        });
    }
    type Fact = fn(&SqlType) -> Option<u32>;
    let facts: [(&str, Fact); 6] = [
        ("char_max_length", character_length),
        ("char_octet_length", octet_length),
        ("numeric_precision", |ty| numeric_shape(ty).precision.map(u32::from)),
        ("numeric_precision_radix", |ty| numeric_shape(ty).radix.map(u32::from)),
        ("numeric_scale", |ty| numeric_shape(ty).scale.map(u32::from)),
        ("datetime_precision", |ty| datetime_precision(ty).map(u32::from)),
    ];
    for (name, fact) in facts {
        declare(registry, &format!("_pg_{name}(oid, int4) -> int4"), move |_, arguments| {
            let ty = SqlType::from_oid(arguments.oid(0));
            Ok(ty.and_then(|ty| fact(&ty.with_typmod(arguments.oid(1) as i32))))
        });
    }
}

fn register_routines(registry: &mut Registry) {
    type Part = fn(&Routine, &Scope) -> String;
    let parts: [(&str, Part); 4] = [
        ("pg_get_function_arguments", Routine::argument_list),
        ("pg_get_function_identity_arguments", Routine::argument_list),
        ("pg_get_function_result", Routine::result),
        ("pg_get_functiondef", |routine, scope| {
            format!(
                "CREATE OR REPLACE FUNCTION pg_catalog.{name}({})\n RETURNS {}\n \
                 LANGUAGE internal\nAS $function${name}$function$\n",
                routine.argument_list(scope),
                routine.result(scope),
                name = routine.name
            )
        }),
    ];
    for (name, part) in parts {
        declare(registry, &format!("{name}(oid) -> text"), move |scope, arguments| {
            Ok(Routine::find(arguments.oid(0)).map(|routine| part(routine, scope)))
        });
    }
    let entry = registry.scalar("oidvectortypes(oidvector) -> text", |call| {
        let scope = Scope::of(call.context)?;
        call.map_values(|values| {
            let [Value::List(ids)] = values else { return Ok(NULL) };
            let names =
                (0..ids.len()).filter_map(|at| scope.type_name(Arguments(ids).oid(at), None));
            Ok(names.collect::<Vec<_>>().join(", ").value())
        })
    });
    entry.stable();
}

fn register_comments(registry: &mut Registry) {
    let entry = registry.scalar("obj_description(oid, name?) -> text", |call| {
        let scope = Scope::of(call.context)?;
        let comments: HashMap<_, _> = descriptions(&scope).collect();
        call.map_values(|values| {
            let (id, catalog) = (Arguments(values).oid(0), Arguments(values).text(1));
            let named = VIEWS.named("pg_catalog", catalog).map(|view| view.oid);
            let mut catalogs = [PG_CLASS, PG_NAMESPACE, PG_CONSTRAINT]
                .into_iter()
                .filter(|it| values.len() == 1 || named == Some(*it));
            Ok(catalogs.find_map(|catalog| comments.get(&(catalog, id, 0))).value())
        })
    });
    entry.stable();
    declare(registry, "col_description(oid, int4) -> text", |scope, arguments| {
        let Some(class) = scope.class(arguments.oid(0)) else { return Ok(None) };
        let columns = class.columns(scope)?;
        let column = columns.iter().find(|it| Some(i64::from(it.id)) == arguments.integer(1));
        Ok(column.and_then(|column| column.comment.clone()))
    });
    declare(registry, "shobj_description(oid, name) -> text", |scope, arguments| {
        let database = scope.databases().into_iter().find(|it| it.id == arguments.oid(0));
        Ok(database.filter(|_| arguments.text(1) == "pg_database").and_then(|it| it.comment))
    });
}
