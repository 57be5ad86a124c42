//! Databases, schemas and the objects in them.

use threescore_storage::{KeyKind, Object, Oid, PUBLIC_SCHEMA, RoutineKind, Table};

use crate::system::{Scope, SystemView, Views, view};

/// A row of `sys.objects`.
pub(super) struct SysObject<'a> {
    pub id: Oid,
    pub name: &'a str,
    pub schema: Oid,
    /// The table of a constraint.
    pub parent: Option<Oid>,
    /// The code and its description.
    pub kind: (&'static str, &'static str),
    owner: Option<Oid>,
}

impl<'a> SysObject<'a> {
    /// The object, if it is of a kind that Synapse has, and then its key constraints.
    pub fn all_of(object: &'a Object) -> Vec<Self> {
        let (kind, owner, schema) = match object {
            Object::Table(it) if it.stores_view.is_some() => return Vec::new(),
            Object::Table(it) => (("U", "USER_TABLE"), it.owner, it.schema),
            Object::View(it) => (("V", "VIEW"), it.owner, it.schema),
            Object::Routine(it) => {
                let kind = match it.kind {
                    RoutineKind::Procedure => ("P", "SQL_STORED_PROCEDURE"),
                    RoutineKind::Scalar => ("FN", "SQL_SCALAR_FUNCTION"),
                    RoutineKind::Table => ("IF", "SQL_INLINE_TABLE_VALUED_FUNCTION"),
                };
                (kind, it.owner, it.schema)
            }
            Object::Security(record) if let Some(policy) = record.policy() => {
                let (id, name, schema, kind) =
                    (policy.id, &policy.name, policy.schema, ("SP", "SECURITY_POLICY"));
                return vec![Self { id, name, schema, parent: None, kind, owner: None }];
            }
            _ => return Vec::new(),
        };
        let own = Self {
            id: object.id(),
            name: object.name(),
            schema,
            parent: None,
            kind,
            owner: Some(owner),
        };
        match object {
            Object::Table(table) => std::iter::once(own).chain(Self::keys_of(table)).collect(),
            _ => vec![own],
        }
    }

    fn keys_of(table: &'a Table) -> impl Iterator<Item = Self> {
        table.keys.iter().filter_map(|key| {
            let kind = match key.kind {
                KeyKind::Primary => ("PK", "PRIMARY_KEY_CONSTRAINT"),
                KeyKind::Unique => ("UQ", "UNIQUE_CONSTRAINT"),
                KeyKind::UniqueIndex => return None,
            };
            Some(Self {
                id: key.id,
                name: &key.name,
                schema: table.schema,
                parent: Some(table.id),
                kind,
                owner: None,
            })
        })
    }
}

/// With the caller's own temporary objects.
pub(super) fn objects<'a>(scope: &'a Scope) -> impl Iterator<Item = SysObject<'a>> {
    let visible = scope.catalog.objects().filter(|object| scope.access.can_see(object));
    visible.flat_map(SysObject::all_of).filter(|it| !scope.is_others_temporary(it.schema))
}

/// The default schema goes by Synapse's name for it.
pub(super) fn schema_name<'a>(scope: &'a Scope, id: Oid) -> Option<&'a str> {
    let name = Some(scope.namespace_name(id)).filter(|name| !name.is_empty())?;
    Some(if id == PUBLIC_SCHEMA && name == "public" { "dbo" } else { name })
}

pub(super) fn register(views: &mut Views) {
    views.add(view! { sys.schemas = 14000, |scope|
        for schema in scope.namespaces().filter(|it| !scope.is_temporary(it.id)) => {
            name: sysname = schema_name(scope, schema.id),
            schema_id: int4 = schema.id,
            principal_id: int4 = schema.owner,
        }
    });
    views.add(view! { sys.objects = 14001, |scope|
        for (times, object) in objects(scope)
            .filter(|it| !scope.is_temporary(it.schema))
            .map(|it| (scope.catalog.times(it.parent.unwrap_or(it.id)), it)) => {
            name: sysname = object.name,
            object_id: int4 = object.id,
            schema_id: int4 = object.schema,
            parent_object_id: int4 = object.parent.unwrap_or(0),
            // NULL when the object belongs to the owner of its schema.
            principal_id: int4 = (object.owner)
                .filter(|owner| scope.catalog.schema(object.schema).is_none_or(|it| it.owner != *owner)),
            type: text = object.kind.0,
            type_desc: text = object.kind.1,
            create_date: timestamp = times.map(|times| times.created),
            modify_date: timestamp = times.map(|times| times.modified),
            is_ms_shipped: int4 = false,
        }
    });
    views.add(SystemView::sql(
        "sys.tables",
        14002,
        "SELECT *, (object_id IN (SELECT object_id FROM sys.external_table_options))::int AS is_external
         FROM sys.objects WHERE type = 'U'",
    ));
    views.add(SystemView::sql("sys.views", 14003, "SELECT * FROM sys.objects WHERE type = 'V'"));
    views.add(SystemView::sql(
        "sys.key_constraints",
        14004,
        "SELECT o.*, i.index_id AS unique_index_id, 1 - i.is_disabled AS is_enforced
         FROM sys.objects o
         JOIN sys.indexes i ON i.object_id = o.parent_object_id AND i.name::text = o.name::text",
    ));
    views.add(view! { sys.databases = 14005, |scope| for database in scope.databases() => {
        name: sysname = database.name,
        database_id: int4 = database.id,
        create_date: timestamp = database.created,
        collation_name: sysname = super::types::collation_name(database.collation.as_deref(), None),
        state_desc: text = if database.workload.is_paused { "PAUSED" } else { "ONLINE" },
        is_auto_create_stats_on: int4 = database.switches.auto_create_statistics,
        is_result_set_caching_on: int4 = database.switches.result_set_caching,
        is_read_committed_snapshot_on: int4 = true,
        is_encrypted: int4 = scope.warehouse().is_encrypted(database.id)?,
        is_auditing_on: int4 = database.auditing,
        is_threat_detection_on: int4 = database.threat_detection,
    }});
}
