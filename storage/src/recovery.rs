//! Opening a database: reads the last committed version, and sweeps what it does not name.
//!
//! RocksDB has already replayed its log, and a commit is one batch, so there is nothing to redo or
//! undo. A crash leaves only litter: files and index entries of transactions that never committed,
//! and temporary objects.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use roaring::RoaringBitmap;
use rocksdb::WriteBatch;
use threescore_types::{ColumnBuilder, DISTRIBUTIONS, Result};

use crate::catalog::{Catalog, Object, Oid, Partition, PartitionId};
use crate::database::Version;
use crate::format::records::{self, Part, Space, damaged};
use crate::rows::{Contents, DeltaBlock, Files, Layout, RowId, RunId};
use crate::store::Store;

pub(crate) fn recover(store: &Store, files: &Files) -> Result<Version> {
    let mut litter = WriteBatch::default();
    let catalog = read_catalog(store, &mut litter)?;
    let mut version = Version { catalog: catalog.clone(), ..Version::default() };
    let mut named_files = HashSet::new();

    let tables: HashMap<_, _> = catalog.tables().map(|it| (it.partition().id, it)).collect();
    for id in store.children(&Space::Partitions.prefix())? {
        let id = PartitionId::from_be_bytes(id);
        let Some(table) = tables.get(&id) else {
            store.delete_prefix(&records::partition_prefix(id), &mut litter)?;
            continue;
        };
        for index in store.children(&Part::KeyIndexes.prefix(id))? {
            let index = Oid::from_be_bytes(index);
            if !table.has_index(id, index) {
                store.delete_prefix(&records::index_prefix(id, index), &mut litter)?;
            }
        }
        let mut contents = Contents::default();
        read_files(store, files, id, &mut contents)?;
        read_deltastore(store, table.partition(), &mut contents)?;
        named_files.extend(contents.files().map(|run| run.file.run));
        version.delta_bytes += contents.delta_bytes();
        version.partitions.insert(id, Arc::new(contents));
    }
    let positions: HashSet<Oid> = catalog.sequences().map(|it| it.position_id()).collect();
    for id in store.children(&Space::Sequences.prefix())? {
        let id = Oid::from_be_bytes(id);
        if !positions.contains(&id) {
            litter.delete(Space::Sequences.key(id));
        }
    }
    store.write(litter)?;
    files.sweep(&named_files)?;
    Ok(version)
}

fn read_catalog(store: &Store, litter: &mut WriteBatch) -> Result<Catalog> {
    let mut catalog = Catalog::default();
    store.scan(&Space::Catalog.prefix(), |_, record| {
        catalog.put(records::from_json(record, "catalog object")?);
        Ok(())
    })?;
    let temporary = catalog.objects().filter(|object| catalog.is_temporary(object));
    for id in temporary.map(Object::id).collect::<Vec<_>>() {
        catalog.remove(id);
        litter.delete(Space::Catalog.key(id));
    }
    Ok(catalog)
}

fn read_files(
    store: &Store,
    files: &Files,
    id: PartitionId,
    contents: &mut Contents,
) -> Result<()> {
    let mut deletions = HashMap::new();
    let prefix = Part::Deletions.prefix(id);
    store.scan(&prefix, |key, record| {
        let bitmap =
            RoaringBitmap::deserialize_from(record).map_err(|_| damaged("delete bitmap"))?;
        deletions.insert([&prefix, key].concat(), bitmap);
        Ok(())
    })?;
    store.scan(&Part::Files.prefix(id), |key, record| {
        let run = RunId::from_be_bytes(key.try_into().map_err(|_| damaged("key"))?);
        let file = files.open(run, records::from_binary(record, "rowgroup manifest")?);
        contents.add_file(file, |group| deletions.remove(&records::deletions_key(id, run, group)));
        Ok(())
    })
}

fn read_deltastore(store: &Store, partition: &Partition, contents: &mut Contents) -> Result<()> {
    let fields = &partition.fields;
    let mut builders: Vec<_> =
        fields.iter().map(|field| ColumnBuilder::new(&field.ty, 0)).collect();
    let mut counts = [0; DISTRIBUTIONS];
    let mut ids = Vec::new();
    let damaged = || damaged("deltastore row");
    store.scan(&Part::DeltaRows.prefix(partition.id), |key, mut record| {
        let (distribution, id) = key.split_first().ok_or_else(damaged)?;
        *counts.get_mut(usize::from(*distribution)).ok_or_else(damaged)? += 1;
        ids.push(RowId::from_be_bytes(id.try_into().map_err(|_| damaged())?));
        // A row may have fields that were dropped since, and lacks those that were added.
        let mut next = 0;
        while !record.is_empty() {
            let (id, value) = records::take_delta_field(&mut record).ok_or_else(damaged)?;
            if fields.get(next).is_some_and(|field| field.id == id) {
                builders[next].push_value(&value)?;
                next += 1;
            }
        }
        let mut added = builders.iter_mut().zip(fields).skip(next);
        added.try_for_each(|(builder, field)| builder.push_value(&field.fill))
    })?;
    if ids.is_empty() {
        return Ok(());
    }
    let arrays = builders.iter_mut().map(ColumnBuilder::finish).collect();
    contents.add_delta(DeltaBlock::new(Layout::from_counts(&counts), ids, fields, arrays), fields)
}
