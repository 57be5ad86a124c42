//! Schemas, tables, views and sequences.

use threescore_storage::{Object, Oid, Sequence, Table};
use threescore_types::Result;

use crate::system::access::Target;
use crate::system::model::{BTREE, Class, ClassKind, IndexOf, acl};
use crate::system::sql_text::view_definition;
use crate::system::table_options::table_options;
use crate::system::{Scope, SystemView, Views, view};

const PAGE_BYTES: u64 = 8192;

pub fn register(views: &mut Views) {
    views.add(pg_class());
    views.add(
        view! { pg_catalog.pg_namespace = 2615, |scope| for schema in scope.namespaces() => {
            oid: oid = schema.id,
            nspname: name = schema.name,
            nspowner: oid = schema.owner,
            nspacl: _text = scope.acl(Target::Object(schema.id), acl::SCHEMA, Some(schema.owner)),
        }},
    );
    views.add(view! { pg_catalog.pg_tables = 12033, |scope| for class in of_kind(scope, 'r') => {
        schemaname: name = scope.namespace_name(class.schema),
        tablename: name = class.name,
        tableowner: name = scope.role_name(class.owner),
        tablespace: name,
        hasindexes: bool = has_index(scope, class),
        hasrules: bool = false,
        hastriggers: bool = class.table().is_some_and(|table| in_foreign_key(scope, table)),
        rowsecurity: bool = false,
    }});
    register_views(views);
    register_sequences(views);
}

fn pg_class() -> SystemView {
    view! { pg_catalog.pg_class = 1259, |scope| for class in scope.classes() => {
        oid: oid = class.id,
        relname: name = class.name,
        relnamespace: oid = class.schema,
        reltype: oid = class.row_type().unwrap_or(0),
        reloftype: oid = 0,
        relowner: oid = class.owner,
        relam: oid = if class.letter() == 'i' { BTREE } else { 0 },
        relfilenode: oid = 0,
        reltablespace: oid = 0,
        relpages: int4 = (class.table())
            .map_or(0, |table| scope.reader.size_bytes(table).div_ceil(PAGE_BYTES))
            .min(i32::MAX as u64),
        reltuples: float4 = class.table().and_then(|it| scope.row_count(it)).map_or(-1.0, |it| it as f64),
        relallvisible: int4 = 0,
        reltoastrelid: oid = 0,
        relhasindex: bool = has_index(scope, class),
        relisshared: bool = false,
        relpersistence: char = if scope.is_temporary(class.schema) { 't' } else { 'p' },
        relkind: char = class.letter(),
        relnatts: int2 = class.last_column(scope)?,
        relchecks: int2 = class.table().map_or(0, |table| table.checks.len()),
        relhasrules: bool = matches!(class.kind, ClassKind::View(_)),
        relhastriggers: bool = class.table().is_some_and(|table| in_foreign_key(scope, table)),
        relhassubclass: bool = false,
        relrowsecurity: bool = false,
        relforcerowsecurity: bool = false,
        relispopulated: bool = class.is_populated(),
        relreplident: char = if class.table().is_some() || class.letter() == 'm' { 'd' } else { 'n' },
        relispartition: bool = false,
        relrewrite: oid = 0,
        relfrozenxid: oid = 0,
        relminmxid: oid = 0,
        relacl: _text = class_acl(scope, class),
        reloptions: _text = options(class),
        relpartbound: text,
    }}
}

fn register_views(views: &mut Views) {
    views.add(view! { pg_catalog.pg_views = 12028, |scope| for class in of_kind(scope, 'v') => {
        schemaname: name = scope.namespace_name(class.schema),
        viewname: name = class.name,
        viewowner: name = scope.role_name(class.owner),
        definition: text = view_definition(scope, class)?,
    }});
    views.add(
        view! { pg_catalog.pg_matviews = 12038, |scope| for class in of_kind(scope, 'm') => {
            schemaname: name = scope.namespace_name(class.schema),
            matviewname: name = class.name,
            matviewowner: name = scope.role_name(class.owner),
            tablespace: name,
            hasindexes: bool = has_index(scope, class),
            ispopulated: bool = class.is_populated(),
            definition: text = view_definition(scope, class)?,
        }},
    );
    // A view's one rule shares its OID.
    views.add_cached(view! { pg_catalog.pg_rewrite = 2618, |scope| for view in scope.views() => {
        oid: oid = view.id,
        rulename: name = "_RETURN",
        ev_class: oid = view.id,
        ev_type: char = '1',
        ev_enabled: char = 'O',
        is_instead: bool = true,
        ev_qual: text,
        ev_action: text,
    }});
}

fn register_sequences(views: &mut Views) {
    views.add(
        view! { pg_catalog.pg_sequence = 2224, |scope| for sequence in scope.sequences() => {
            seqrelid: oid = sequence.id,
            seqtypid: oid = sequence.ty.oid(),
            seqstart: int8 = sequence.start,
            seqincrement: int8 = sequence.increment,
            seqmax: int8 = sequence.max,
            seqmin: int8 = sequence.min,
            seqcache: int8 = sequence.cache,
            seqcycle: bool = sequence.cycle,
        }},
    );
    views.add(view! { pg_catalog.pg_sequences = 12048, |scope|
        for sequence in scope.sequences().filter(|it| !scope.is_others_temporary(it.schema)) => {
            schemaname: name = scope.namespace_name(sequence.schema),
            sequencename: name = sequence.name,
            sequenceowner: name = scope.role_name(sequence.owner),
            data_type: regtype = sequence.ty.oid(),
            start_value: int8 = sequence.start,
            min_value: int8 = sequence.min,
            max_value: int8 = sequence.max,
            increment_by: int8 = sequence.increment,
            cycle: bool = sequence.cycle,
            cache_size: int8 = sequence.cache,
            last_value: int8 = scope.last_value(sequence)?,
        }
    });
}

fn of_kind<'a>(scope: &'a Scope, letter: char) -> impl Iterator<Item = Class<'a>> {
    scope.classes().filter(move |class| class.letter() == letter)
}

fn has_index(scope: &Scope, class: Class) -> bool {
    scope.indexed(class).is_some_and(|table| IndexOf::all(table).next().is_some())
}

/// PostgreSQL enforces these by triggers, so `psql` and `pg_dump` look for them only on a table
/// that says it has triggers.
fn in_foreign_key(scope: &Scope, table: &Table) -> bool {
    !table.foreign_keys.is_empty()
        || scope.catalog.dependents(table.id).any(|object| matches!(object, Object::Table(_)))
}

fn class_acl(scope: &Scope, class: Class) -> Option<Vec<String>> {
    let letters = match class.kind {
        ClassKind::Table(_) | ClassKind::View(_) => acl::TABLE,
        ClassKind::Sequence(_) => acl::SEQUENCE,
        ClassKind::Index(_) | ClassKind::System(_) => return None,
    };
    scope.acl(Target::Object(class.id), letters, Some(class.owner))
}

fn options(class: Class) -> Option<Vec<String>> {
    let options = match class.kind {
        ClassKind::Table(table) => table_options(table),
        ClassKind::View(view) => crate::materialized::views::view_options(view),
        ClassKind::Index(index) => index.options(),
        _ => return None,
    };
    Some(options).filter(|options| !options.is_empty())
}

impl Scope<'_> {
    /// The exact number of rows, if the caller may know it.
    pub(in crate::system) fn row_count(&self, table: &Table) -> Option<u64> {
        (self.may_select(table.id) && !self.access.rights.hides_rows_of(table.id))
            .then(|| self.reader.rows(table))
    }

    /// What a sequence gave last, if it has given anything and the caller may know it.
    fn last_value(&self, sequence: &Sequence) -> Result<Option<i64>> {
        let (value, called) = self.viewpoint.transaction.database().sequence_position(sequence)?;
        Ok((called && self.may_select(sequence.id)).then_some(value))
    }

    pub(in crate::system) fn may_select(&self, object: Oid) -> bool {
        let role = Some(self.access.current_role());
        self.access.has_privilege(role, Target::Object(object), "SELECT", false)
    }
}
