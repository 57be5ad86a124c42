//! The chunks of one scan at one snapshot, described for a compute node.
//!
//! A node reads rowgroups from shared storage. For all else (the deltastore, heaps, the rows that an
//! index has found) it asks the control node, a column at a time. Deleted rows come with the description.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, Int64Array, UInt32Array};
use roaring::RoaringBitmap;
use serde::{Deserialize, Serialize};
use threescore_types::{Result, SqlError, SqlType, Value};

use super::{Block, Chunk, Layout, RowId, Scannable, row_id};
use crate::format::records::Extent;
use crate::segment::Segment;
use crate::shared::{Depot, SharedFile};

/// Tells this process's serial numbers from those of another, in a node's cache.
static PROCESS: LazyLock<u64> = LazyLock::new(rand::random);

/// Gives a column, or else the row ids, of the chunk at some place in the scan.
pub type Pull = Arc<dyn Fn(usize, Option<usize>) -> Result<ArrayRef> + Send + Sync>;

#[derive(Default, Serialize, Deserialize)]
pub struct Shipment {
    files: Vec<SharedFile>,
    chunks: Vec<Arc<Shipped>>,
}

#[derive(Serialize, Deserialize)]
struct Shipped {
    place: usize,
    layout: Layout,
    deleted: Option<Vec<u8>>,
    /// If the ids are consecutive.
    first_row: Option<RowId>,
    source: Source,
    columns: Vec<Column>,
}

#[derive(Serialize, Deserialize)]
enum Source {
    File {
        file: usize,
        group: usize,
    },
    /// A block that never changes has an identity, under which it is cached.
    Control {
        identity: Option<(u64, u64, usize)>,
    },
}

#[derive(Serialize, Deserialize)]
struct Column {
    number: usize,
    ty: SqlType,
    bounds: Option<(Value, Value)>,
    values: Values,
}

#[derive(Serialize, Deserialize)]
enum Values {
    InFile(usize, Extent),
    /// Of the field with this id.
    Pulled(usize),
    /// The rows are older than the column.
    Filled(Value),
}

impl Shipment {
    pub fn of(chunks: &[Arc<Chunk>], columns: &[usize]) -> Result<Self> {
        let (mut shipment, mut places) = (Self::default(), HashMap::new());
        for (place, chunk) in chunks.iter().enumerate() {
            let (mut first_row, mut stored) = (None, None);
            let source = match chunk.whole_block() {
                None => Source::Control { identity: None },
                Some(Block::Delta(block)) => {
                    Source::Control { identity: Some((*PROCESS, block.serial, 0)) }
                }
                Some(Block::Stored { file, group, first }) => {
                    (first_row, stored) = (Some(row_id(file.run, *first)), Some(file));
                    let shared = match places.entry(file.serial) {
                        Entry::Occupied(known) => *known.get(),
                        Entry::Vacant(new) => *new.insert(file.shared()?.map(|file| {
                            shipment.files.push(file);
                            shipment.files.len() - 1
                        })),
                    };
                    let identity = Some((*PROCESS, file.serial, *group));
                    let in_file = |file| Source::File { file, group: *group };
                    shared.map_or(Source::Control { identity }, in_file)
                }
            };
            let column = |&number: &usize| {
                let field = chunk.field(number);
                let values = match (stored.zip(stored.and_then(|it| it.column_of(field))), &source)
                {
                    (Some((file, at)), Source::File { group, .. }) => {
                        Values::InFile(at, file.manifest.groups[*group].columns[at].0)
                    }
                    _ if chunk.lacks(field) => Values::Filled(field.fill.clone()),
                    _ => Values::Pulled(field.id.into()),
                };
                Column { number, ty: field.ty.clone(), bounds: chunk.bounds(number), values }
            };
            let deleted = chunk.deleted().map(|deleted| {
                let mut bytes = Vec::new();
                deleted.serialize_into(&mut bytes).map(|()| bytes)
            });
            let (layout, columns) = (chunk.layout().clone(), columns.iter().map(column).collect());
            let deleted = deleted.transpose()?;
            let shipped = Shipped { place, layout, deleted, first_row, source, columns };
            shipment.chunks.push(Arc::new(shipped));
        }
        Ok(shipment)
    }

    /// Without the chunks that have no rows in the distributions wanted.
    pub fn within(&self, wanted: &[usize]) -> Self {
        let has_rows =
            |chunk: &&Arc<Shipped>| wanted.iter().any(|it| !chunk.layout.range(*it).is_empty());
        Self {
            files: self.files.clone(),
            chunks: self.chunks.iter().filter(has_rows).cloned().collect(),
        }
    }

    pub fn unpack(self, depot: &Arc<Depot>, pull: Pull) -> Result<Vec<Arc<dyn Scannable>>> {
        let files: Arc<[SharedFile]> = self.files.into();
        let unpack = |shipped: Arc<Shipped>| {
            let deleted = shipped.deleted.as_deref().map(RoaringBitmap::deserialize_from);
            let (deleted, files) = (deleted.transpose()?, Arc::clone(&files));
            let (depot, pull) = (Arc::clone(depot), Arc::clone(&pull));
            Ok(Arc::new(Received { shipped, deleted, files, depot, pull }) as Arc<dyn Scannable>)
        };
        self.chunks.into_iter().map(unpack).collect()
    }
}

/// A chunk on a compute node.
struct Received {
    shipped: Arc<Shipped>,
    deleted: Option<RoaringBitmap>,
    files: Arc<[SharedFile]>,
    depot: Arc<Depot>,
    pull: Pull,
}

impl Received {
    fn column(&self, number: usize) -> Option<&Column> {
        self.shipped.columns.iter().find(|column| column.number == number)
    }
}

impl Scannable for Received {
    fn rows(&self) -> usize {
        self.shipped.layout.rows()
    }

    fn range(&self, distribution: usize) -> Range<usize> {
        self.shipped.layout.range(distribution)
    }

    fn deleted(&self) -> Option<&RoaringBitmap> {
        self.deleted.as_ref()
    }

    fn bounds(&self, column: usize) -> Option<(Value, Value)> {
        self.column(column)?.bounds.clone()
    }

    fn segment(&self, number: usize) -> Result<Arc<Segment>> {
        let column =
            self.column(number).ok_or_else(|| SqlError::internal("a column was not sent"))?;
        let pull = || Ok(Segment::encode(&(self.pull)(self.shipped.place, Some(number))?));
        match (&column.values, &self.shipped.source) {
            (Values::Filled(value), _) => {
                let first = UInt32Array::from_value(0, self.rows());
                let filled = arrow::compute::take(&value.to_array(&column.ty)?, &first, None)?;
                Ok(Arc::new(Segment::Plain(filled)))
            }
            (Values::InFile(at, extent), Source::File { file, group }) => self.depot.segment(
                &self.files[*file],
                (*group, self.rows()),
                (*at, *extent),
                &column.ty,
            ),
            (
                Values::Pulled(field),
                Source::Control { identity: Some((process, serial, group)) },
            ) => self
                .depot
                .segments
                .get_or_load((*process, *serial as usize, group << 16 | field), pull),
            _ => pull().map(Arc::new),
        }
    }

    fn all_row_ids(&self) -> Result<ArrayRef> {
        let Some(first) = self.shipped.first_row else {
            return (self.pull)(self.shipped.place, None);
        };
        Ok(Arc::new(Int64Array::from_iter_values(first..first + self.rows() as RowId)))
    }
}
