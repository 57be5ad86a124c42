//! Delta Lake. The kernel replays the log to say which files and rows a table has; the files are
//! then read as any Parquet is.

use std::sync::Arc;

use arrow::datatypes::Schema;
use bytes::Bytes;
use delta_kernel::engine::arrow_conversion::TryIntoArrow;
use delta_kernel::scan::state::ScanFile;
use delta_kernel::schema::SchemaRef;
use delta_kernel::table_features::ColumnMappingMode;
use delta_kernel::{
    Engine, EngineData, EvaluationHandler, FileDataReadResultIterator, FileMeta, FileSize,
    FileSlice, FilteredEngineData, JsonHandler, KernelError, KernelResult, KernelResultIterator,
    KernelResultIteratorStatic, ParquetFooter, ParquetHandler, PredicateRef, Snapshot,
    StorageHandler,
};
use delta_kernel_default_engine::DefaultEngineBuilder;
use delta_kernel_default_engine::executor::tokio::TokioMultiThreadExecutor;
use object_store::ObjectMeta;
use object_store::path::Path;
use threescore_types::{Result, SqlError, sql_error};
use url::Url;

use crate::dataset::{Declared, Listing};
use crate::listing::{File, Folder};
use crate::parquet::natural_type;
use crate::{Store, runtime};

/// Blocks.
pub(crate) fn list(store: &Arc<Store>, root: &Path) -> Result<Listing> {
    let mut url = Url::parse(&store.service.to_string()).map_err(SqlError::internal)?;
    if let Ok(mut segments) = url.path_segments_mut() {
        segments.pop_if_empty().extend(root.parts()).push("");
    }
    let executor = Arc::new(TokioMultiThreadExecutor::new(runtime::handle().clone()));
    let inner = DefaultEngineBuilder::new(store.objects.clone()).with_task_executor(executor);
    let engine = Confined {
        inner: Arc::new(inner.build()),
        store: store.clone(),
        root: url,
        refusal: Arc::default(),
    };
    replay(&engine).map_err(|error| {
        engine.refusal.get().cloned().unwrap_or_else(|| {
            let (table, cause) = (store.url(root), store.cause(&error));
            sql_error!(IoError, "could not read the Delta table \"{table}\": {cause}")
                .hint("Name the folder that holds _delta_log.")
        })
    })
}

fn replay(engine: &Confined) -> KernelResult<Listing> {
    let snapshot = Snapshot::builder_for(&engine.root).build(engine)?;
    let (schema, mode) = (snapshot.schema(), snapshot.table_configuration().column_mapping_mode());
    let arrow: Schema = schema.as_ref().try_into_arrow()?;
    if mode != ColumnMappingMode::None && arrow.fields().iter().any(|it| has_fields(it.data_type()))
    {
        return Err(engine.refuse(SqlError::unsupported("a Delta struct under column mapping")));
    }
    let names = schema.fields().map(|it| (it.physical_name(mode).to_owned(), it.name().clone()));
    let columns = arrow.fields().iter().map(|it| (it.name().clone(), natural_type(it.data_type())));
    let declared = Declared { names: names.collect(), columns: columns.collect() };

    let mut found: Vec<ScanFile> = Vec::new();
    for metadata in snapshot.scan_builder().build()?.scan_metadata(engine)? {
        found = metadata?.visit_scan_files(found, Vec::push)?;
    }
    found.sort_by(|a, b| (a.modification_time, &a.path).cmp(&(b.modification_time, &b.path)));
    let file = |found: ScanFile| {
        let folders = found.partition_values.into_iter().map(|(key, value)| Folder {
            key: declared.names.get(&key).cloned().unwrap_or(key),
            value: Some(value).filter(|value| !value.is_empty()),
            is_below: true,
        });
        let meta = ObjectMeta {
            location: engine.admit(&engine.root.join(&found.path)?)?,
            size: found.size.unsigned_abs(),
            last_modified: Default::default(),
            e_tag: None,
            version: None,
        };
        Ok(Arc::new(File {
            store: engine.store.clone(),
            meta,
            wildcards: Vec::new(),
            folders: folders.collect(),
            deleted: found.dv_info.get_row_indexes(engine, &engine.root)?.unwrap_or_default(),
        }))
    };
    let files = found.into_iter().map(file).collect::<KernelResult<_>>()?;
    Ok(Listing { files, declared: Some(declared) })
}

fn has_fields(ty: &arrow::datatypes::DataType) -> bool {
    use arrow::datatypes::DataType::{List, Map, Struct};
    match ty {
        Struct(_) => true,
        List(element) => has_fields(element.data_type()),
        Map(entries, _) => {
            matches!(entries.data_type(), Struct(pair) if pair.iter().any(|it| has_fields(it.data_type())))
        }
        _ => false,
    }
}

/// An engine that only reads, and only inside the table's folder. A log may name any URL, and the
/// kernel's own engine would fetch it.
#[derive(Clone)]
struct Confined {
    inner: Arc<dyn Engine>,
    store: Arc<Store>,
    root: Url,
    /// Why it stopped the kernel.
    refusal: Arc<std::sync::OnceLock<SqlError>>,
}

impl Confined {
    fn refuse(&self, error: SqlError) -> KernelError {
        KernelError::generic(self.refusal.get_or_init(|| error))
    }

    fn admit(&self, url: &Url) -> KernelResult<Path> {
        let (path, root) =
            (Path::from_url_path(url.path())?, Path::from_url_path(self.root.path())?);
        let is_inside = url.scheme() == self.root.scheme()
            && url.authority() == self.root.authority()
            && url.query().is_none()
            && path.prefix_matches(&root);
        if !is_inside {
            let what = "a Delta table with files outside its own folder";
            return Err(self.refuse(SqlError::unsupported(what)));
        }
        self.store.admit(&path).map_err(|error| self.refuse(error))?;
        Ok(path)
    }

    fn admit_all(&self, files: &[FileMeta]) -> KernelResult<()> {
        files.iter().try_for_each(|file| self.admit(&file.location).map(drop))
    }
}

fn read_only<T>() -> KernelResult<T> {
    Err(KernelError::unsupported("Delta tables are only read"))
}

impl Engine for Confined {
    fn evaluation_handler(&self) -> Arc<dyn EvaluationHandler> {
        self.inner.evaluation_handler()
    }

    fn storage_handler(&self) -> Arc<dyn StorageHandler> {
        Arc::new(self.clone())
    }

    fn json_handler(&self) -> Arc<dyn JsonHandler> {
        Arc::new(self.clone())
    }

    fn parquet_handler(&self) -> Arc<dyn ParquetHandler> {
        Arc::new(self.clone())
    }
}

impl StorageHandler for Confined {
    fn list_from(&self, path: &Url) -> KernelResult<KernelResultIteratorStatic<FileMeta>> {
        self.admit(path)?;
        self.inner.storage_handler().list_from(path)
    }

    fn read_files(&self, files: Vec<FileSlice>) -> KernelResult<KernelResultIteratorStatic<Bytes>> {
        files.iter().try_for_each(|(url, _)| self.admit(url).map(drop))?;
        self.inner.storage_handler().read_files(files)
    }

    fn head(&self, path: &Url) -> KernelResult<FileMeta> {
        self.admit(path)?;
        self.inner.storage_handler().head(path)
    }

    fn copy_atomic(&self, _: &Url, _: &Url) -> KernelResult<()> {
        read_only()
    }

    fn put(&self, _: &Url, _: Bytes, _: bool) -> KernelResult<()> {
        read_only()
    }

    fn delete(&self, _: &Url) -> KernelResult<()> {
        read_only()
    }
}

impl JsonHandler for Confined {
    fn parse_json(
        &self,
        strings: Box<dyn EngineData>,
        schema: SchemaRef,
    ) -> KernelResult<Box<dyn EngineData>> {
        self.inner.json_handler().parse_json(strings, schema)
    }

    fn read_json_files(
        &self,
        files: &[FileMeta],
        schema: SchemaRef,
        predicate: Option<PredicateRef>,
    ) -> KernelResult<FileDataReadResultIterator> {
        self.admit_all(files)?;
        self.inner.json_handler().read_json_files(files, schema, predicate)
    }

    fn write_json_file(
        &self,
        _: &Url,
        _: KernelResultIterator<'_, FilteredEngineData>,
        _: bool,
    ) -> KernelResult<FileSize> {
        read_only()
    }
}

impl ParquetHandler for Confined {
    fn read_parquet_files(
        &self,
        files: &[FileMeta],
        schema: SchemaRef,
        predicate: Option<PredicateRef>,
    ) -> KernelResult<FileDataReadResultIterator> {
        self.admit_all(files)?;
        self.inner.parquet_handler().read_parquet_files(files, schema, predicate)
    }

    fn read_parquet_footer(&self, file: &FileMeta) -> KernelResult<ParquetFooter> {
        self.admit(&file.location)?;
        self.inner.parquet_handler().read_parquet_footer(file)
    }

    fn write_parquet_file(
        &self,
        _: Url,
        _: KernelResultIteratorStatic<Box<dyn EngineData>>,
    ) -> KernelResult<FileSize> {
        read_only()
    }
}
