//! Sizes in bytes. A table's includes its indexes, which are stored with it.

use threescore_functions::Registry;
use threescore_storage::{DatabaseInfo, Reader};
use threescore_types::{Result, bail, sql_error};

use super::{Arguments, declare};
use crate::system::Scope;
use crate::system::access::Target;
use crate::system::pg_catalog::DEFAULT_TABLESPACE;

pub fn register(registry: &mut Registry) {
    for name in ["pg_table_size", "pg_total_relation_size"] {
        declare(registry, &format!("{name}(regclass) -> int8"), relation_size);
    }
    declare(registry, "pg_relation_size(regclass, text?) -> int8", |scope, arguments| {
        match arguments.text(1) {
            "" | "main" => relation_size(scope, arguments),
            "fsm" | "vm" | "init" => Ok(scope.class(arguments.oid(0)).map(|_| 0)),
            _ => bail!(InvalidParameterValue, "invalid fork name"),
        }
    });
    declare(registry, "pg_indexes_size(regclass) -> int8", |scope, arguments| {
        Ok(scope.class(arguments.oid(0)).map(|_| 0))
    });
    for ty in ["name", "oid"] {
        declare(registry, &format!("pg_database_size({ty}) -> int8"), |scope, arguments| {
            database(scope, arguments)?.map(|database| database_size(scope, &database)).transpose()
        });
        declare(registry, &format!("pg_tablespace_size({ty}) -> int8"), tablespace_size);
    }
    declare(registry, "pg_tablespace_location(oid) -> text", |_, arguments| {
        Ok((arguments.oid(0) == DEFAULT_TABLESPACE).then_some(""))
    });
}

fn relation_size(scope: &Scope, arguments: Arguments) -> Result<Option<u64>> {
    let class = scope.class(arguments.oid(0));
    Ok(class.map(|class| class.table().map_or(0, |table| scope.reader.size_bytes(table))))
}

/// The database that the first argument names or numbers.
pub fn database(scope: &Scope, arguments: Arguments) -> Result<Option<DatabaseInfo>> {
    let id = arguments.object(0, |name| {
        (scope.warehouse().database(name).map(|database| database.id))
            .ok_or_else(|| sql_error!(InvalidCatalogName, "database \"{name}\" does not exist"))
    })?;
    Ok(scope.databases().into_iter().find(|database| database.id == id))
}

fn database_size(scope: &Scope, database: &DatabaseInfo) -> Result<u64> {
    let total = |reader: &Reader| reader.catalog().tables().map(|it| reader.size_bytes(it)).sum();
    if database.id == scope.session.database_id {
        return Ok(total(&scope.reader));
    }
    let role = Some(scope.access.current_role());
    if !scope.access.has_privilege(role, Target::Database(database.id), "CONNECT", false) {
        bail!(InsufficientPrivilege, "permission denied for database {}", database.name);
    }
    let connection = scope.warehouse().connect(&database.name)?;
    let transaction = connection.begin();
    transaction.start_statement();
    let size = total(&transaction.reader());
    transaction.rollback();
    Ok(size)
}

fn tablespace_size(scope: &Scope, arguments: Arguments) -> Result<Option<u64>> {
    let id = arguments.object(0, |name| match name {
        "pg_default" => Ok(DEFAULT_TABLESPACE),
        _ => bail!(UndefinedObject, "tablespace \"{name}\" does not exist"),
    })?;
    let total = || scope.databases().iter().map(|database| database_size(scope, database)).sum();
    (id == DEFAULT_TABLESPACE).then(total).transpose()
}
