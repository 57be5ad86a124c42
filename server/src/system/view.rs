//! Declaring a system view.
//!
//! ```text
//! views.add(view! { sys.schemas = 14000, |scope| for schema in scope.schemas() => {
//!     name: sysname = schema.name,
//!     schema_id: int4 = schema.id,
//! }});
//! views.add(SystemView::sql("sys.tables", 14001, "SELECT * FROM sys.objects WHERE type = 'U'"));
//! ```
//!
//! The number is the view's OID, which never changes. Types go by their names in `pg_type`, so an
//! array is `_text`; `numeric(5, 2)` and `varchar(3)` take modifiers. A value is any [`Cell`], and
//! both the loop and the values may use `?`. A column without a value is NULL.
//!
//! [`Cell`]: super::Cell

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, OnceLock};

use arrow::array::RecordBatch;
use parking_lot::Mutex;
use threescore_binder::{Parameters, SystemRelation, SystemRows, bind_query};
use threescore_storage::{Column, Oid};
use threescore_syntax::parse_query;
use threescore_types::{ColumnBuilder, RecordField, Result, SqlType, TextStyle, Value};

use super::Scope;
use super::scope::Sight;

macro_rules! view {
    (@cell) => { $crate::system::NULL };
    (@cell $value:expr) => { $crate::system::Cell::value(&$value) };
    ($schema:ident.$name:ident = $oid:literal, |$scope:pat_param| for $row:pat in $rows:expr => {
        $($column:ident: $ty:ident $(($($modifier:literal),+))? $(= $value:expr)?),+ $(,)?
    }) => {
        $crate::system::SystemView::new(
            concat!(stringify!($schema), ".", stringify!($name)),
            $oid,
            &[$((stringify!($column), stringify!($ty), &[$($($modifier),+)?])),+],
            |$scope, rows| {
                for $row in $rows {
                    rows.push(&[$($crate::system::view!(@cell $($value)?)),+])?;
                }
                Ok(())
            },
        )
    };
}
pub(crate) use view;

/// A column's name, its type's name, and that type's modifiers.
type Declaration<'a> = (&'a str, &'a str, &'a [u8]);
type Producer = fn(&Scope, &mut Rows) -> Result<()>;

pub struct SystemView {
    pub oid: Oid,
    pub schema: &'static str,
    pub name: &'static str,
    definition: Definition,
    columns: OnceLock<Vec<Column>>,
    /// Present if the rows depend on nothing but a [`Sight`].
    last_read: Option<Mutex<Option<Reading>>>,
}

struct Reading {
    sight: Sight,
    batches: Arc<[RecordBatch]>,
}

enum Definition {
    Rows { columns: Vec<RecordField>, produce: Producer },
    Sql(&'static str),
}

impl SystemView {
    /// For [`view!`], and for a producer that needs more than its one loop.
    pub fn new(name: &'static str, oid: Oid, columns: &[Declaration], produce: Producer) -> Self {
        let in_sys = name.starts_with("sys.");
        let columns = columns.iter().map(|(column, ty, modifiers)| RecordField {
            name: (*column).to_owned(),
            ty: column_type(ty, modifiers, in_sys),
        });
        Self::with_definition(name, oid, Definition::Rows { columns: columns.collect(), produce })
    }

    /// A query over other system views, which it must name with their schemas.
    pub fn sql(name: &'static str, oid: Oid, query: &'static str) -> Self {
        Self::with_definition(name, oid, Definition::Sql(query))
    }

    fn with_definition(name: &'static str, oid: Oid, definition: Definition) -> Self {
        let (schema, name) = name.split_once('.').expect("a system view's name has its schema");
        Self { oid, schema, name, definition, columns: OnceLock::new(), last_read: None }
    }

    pub(super) fn read(&self, scope: &Scope) -> Result<SystemRelation> {
        let Definition::Rows { columns, produce } = &self.definition else {
            return Ok(self.shape());
        };
        let make = || {
            let mut rows = Rows::new(columns);
            produce(scope, &mut rows)?;
            rows.finish()
        };
        let batches = match &self.last_read {
            Some(last_read) => {
                let sight = scope.sight();
                let fitting = (last_read.lock().as_ref())
                    .filter(|last| last.sight == sight)
                    .map(|last| Arc::clone(&last.batches));
                let batches = fitting.map_or_else(make, Ok)?;
                *last_read.lock() = Some(Reading { sight, batches: Arc::clone(&batches) });
                batches
            }
            None => make()?,
        };
        let rows = SystemRows::Batches { columns: columns.clone(), batches };
        Ok(SystemRelation { oid: self.oid, rows })
    }

    /// The relation without its rows, which is enough to resolve names and types.
    pub(super) fn shape(&self) -> SystemRelation {
        let rows = match &self.definition {
            Definition::Sql(query) => SystemRows::Sql((*query).to_owned()),
            Definition::Rows { columns, .. } => {
                SystemRows::Batches { columns: columns.clone(), batches: Arc::new([]) }
            }
        };
        SystemRelation { oid: self.oid, rows }
    }

    pub(super) fn query(&self) -> Option<&'static str> {
        match self.definition {
            Definition::Sql(query) => Some(query),
            Definition::Rows { .. } => None,
        }
    }

    pub(super) fn columns(&self, scope: &Scope) -> Result<&[Column]> {
        if let Some(columns) = self.columns.get() {
            return Ok(columns);
        }
        let fields = match &self.definition {
            Definition::Rows { columns, .. } => columns.clone(),
            Definition::Sql(text) => {
                let (query, source) = parse_query(text)?;
                let bound = bind_query(&query, &source, scope.resolver(), &mut Parameters::none())?;
                let fields = bound.fields.into_iter();
                fields.map(|field| RecordField { name: field.name, ty: field.ty }).collect()
            }
        };
        let columns = (1..).zip(fields).map(|(id, field)| Column::new(id, field.name, field.ty));
        Ok(self.columns.get_or_init(|| columns.collect()))
    }
}

/// Panics on an unknown name, which is a mistake in a declaration.
fn column_type(name: &str, modifiers: &[u8], in_sys: bool) -> SqlType {
    if let Some(element) = name.strip_prefix('_') {
        return SqlType::array_of(column_type(element, modifiers, in_sys));
    }
    match (name, modifiers) {
        ("numeric", [precision, scale]) => SqlType::numeric(*precision, *scale),
        ("varchar", _) if in_sys => column_type(name, modifiers, false).ignoring_case(),
        ("varchar", [length]) => SqlType::Varchar(Some(u32::from(*length))),
        ("sysname", []) => SqlType::sysname(),
        ("text", []) if in_sys => SqlType::Varchar(None).ignoring_case(),
        _ => (SqlType::base_types().find(|ty| ty.catalog_name() == name))
            .unwrap_or_else(|| panic!("no type is named {name}")),
    }
}

/// The rows of one view, as they are made.
pub struct Rows<'a> {
    columns: &'a [RecordField],
    builders: Vec<ColumnBuilder>,
    style: TextStyle,
}

impl<'a> Rows<'a> {
    fn new(columns: &'a [RecordField]) -> Self {
        let builders = columns.iter().map(|column| ColumnBuilder::new(&column.ty, 0)).collect();
        Self { columns, builders, style: TextStyle::default() }
    }

    /// A boolean becomes 0 or 1 in an integer column, and a number takes its column's kind.
    pub fn push(&mut self, row: &[Value]) -> Result<()> {
        debug_assert_eq!(row.len(), self.columns.len());
        for ((builder, column), value) in self.builders.iter_mut().zip(self.columns).zip(row) {
            match (value, &column.ty) {
                (Value::Bool(bit), ty) if ty.is_integer() => {
                    builder.push_value(&Value::Int(i64::from(*bit)))
                }
                (Value::Int(number), SqlType::Numeric(_) | SqlType::Float4 | SqlType::Float8) => {
                    builder.push_text(&number.to_string(), &self.style)
                }
                (Value::Float(number), SqlType::Numeric(_)) => {
                    builder.push_text(&number.to_string(), &self.style)
                }
                _ => builder.push_value(value),
            }?;
        }
        Ok(())
    }

    fn finish(mut self) -> Result<Arc<[RecordBatch]>> {
        let arrays = (self.columns.iter().zip(&mut self.builders))
            .map(|(column, builder)| (&column.name, builder.finish(), true));
        Ok(Arc::new([RecordBatch::try_from_iter_with_nullable(arrays)?]))
    }
}

/// Every system view.
#[derive(Default)]
pub struct Views {
    by_oid: BTreeMap<Oid, SystemView>,
    /// By schema, then by name.
    oids: HashMap<&'static str, HashMap<&'static str, Oid>>,
}

impl Views {
    pub fn add(&mut self, view: SystemView) {
        let (oid, name) = (view.oid, view.name);
        let name_taken = self.oids.entry(view.schema).or_default().insert(name, oid).is_some();
        let oid_taken = self.by_oid.insert(oid, view).is_some();
        assert!(!name_taken && !oid_taken, "system view {name} or its OID {oid} is declared twice");
    }

    /// For a view that reads only definitions, so that its rows last until one of them changes.
    pub fn add_cached(&mut self, view: SystemView) {
        self.add(SystemView { last_read: Some(Mutex::default()), ..view });
    }

    pub(super) fn get(&self, oid: Oid) -> Option<&SystemView> {
        self.by_oid.get(&oid)
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &SystemView> {
        self.by_oid.values()
    }

    pub(super) fn named(&self, schema: &str, name: &str) -> Option<&SystemView> {
        self.by_oid.get(self.oids.get(schema)?.get(name)?)
    }
}
