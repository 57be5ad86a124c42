//! Commit: one RocksDB write batch, and the next version.
//!
//! Commits take turns to build on the last logged version and join the queue for the log. They
//! wait outside that turn, so one sync serves all that have joined meanwhile, and a version is
//! published only once it is durable.

use std::sync::Arc;

use hashbrown::HashSet;
use roaring::RoaringBitmap;
use rocksdb::WriteBatch;
use threescore_types::Result;

use super::staging::{ObjectChange, PartitionChange, Staging, partition_ids};
use super::{concurrent_update, conflicts};
use crate::FailPoint;
use crate::catalog::{Object, Oid, PartitionId};
use crate::database::{Database, Version};
use crate::format::records::{self, Space};
use crate::mover;
use crate::rows::{Contents, RowgroupFile, RunId, row_id};
use crate::statistics_objects::record_statistics;

struct Commit<'a> {
    database: &'a Database,
    next: Version,
    batch: WriteBatch,
    /// Whether anything changes that must survive a crash, as temporary objects need not.
    durable: bool,
    retired: Vec<Arc<RowgroupFile>>,
}

pub(super) fn commit(database: &Arc<Database>, staging: &Staging) -> Result<()> {
    // What does not depend on the latest version is encoded before taking a turn.
    let mut batch = WriteBatch::default();
    for (partition, change) in &staging.partitions {
        record_added(*partition, &change.added, &mut batch)?;
    }
    for ((table, name), object) in &staging.statistics {
        record_statistics(*table, name, object.as_deref(), &mut batch)?;
    }

    let mut logged = database.logged.lock();
    let next = Version { number: logged.number + 1, ..Version::clone(&logged) };
    let mut commit = Commit {
        database,
        next,
        batch,
        durable: !staging.statistics.is_empty(),
        retired: Vec::new(),
    };
    conflicts::apply(&mut commit.next.catalog, &staging.objects)?;
    for (id, change) in &staging.objects {
        commit.change_object(*id, change, &logged)?;
    }
    // A partition that one table loses may have gone to another.
    let changes = || staging.objects.values();
    let kept: HashSet<_> = changes().flat_map(|it| &it.after).flat_map(partition_ids).collect();
    for partition in changes().flat_map(|it| &it.before).flat_map(partition_ids) {
        if !kept.contains(&partition) {
            commit.drop_partition(partition)?;
        }
    }
    for (partition, change) in &staging.partitions {
        commit.change_rows(*partition, change)?;
    }
    FailPoint::CommitWrite.hit()?;
    let added = || staging.partitions.values().flat_map(|change| change.added.files());
    added().for_each(|run| run.file.set_named(true));
    let Commit { next, batch, durable, retired, .. } = commit;
    let next = Arc::new(next);
    let ticket = database.commits.join(batch, durable, &next);
    *logged = next.clone();
    drop(logged);

    if let Err(error) = database.commits.wait(database, &ticket) {
        if database.store.is_in_doubt() {
            // Only the next start can tell, so only it may sweep.
            return Err(error.detail(
                "The disk also refused to take the commit back, so a crash before the next \
                 successful write may bring it back whole.",
            ));
        }
        added().for_each(|run| run.file.set_named(false));
        return Err(error);
    }
    retired.iter().for_each(|file| file.set_named(false));
    for (partition, change) in &staging.partitions {
        database.request_visit(change.table, mover::is_urgent(&next, *partition));
    }
    Ok(())
}

fn record_added(partition: PartitionId, added: &Contents, batch: &mut WriteBatch) -> Result<()> {
    for run in added.files() {
        let manifest = records::to_binary(&run.file.manifest)?;
        batch.put(records::file_key(partition, run.file.run), manifest);
        for (group, piece) in run.pieces.iter().enumerate() {
            if let Some(deleted) = &piece.deleted {
                batch.put(records::deletions_key(partition, run.file.run, group), encode(deleted)?);
            }
        }
    }
    let mut record = Vec::new();
    for (block, piece) in added.deltas() {
        for position in (0..block.ids.len()).filter(|&position| piece.is_live(position)) {
            let distribution = block.layout.distribution_at(position);
            record.clear();
            block.encode_row(position, &mut record);
            batch.put(records::delta_key(partition, distribution, block.ids[position]), &record);
        }
    }
    Ok(())
}

fn encode(deleted: &RoaringBitmap) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(deleted.serialized_size());
    deleted.serialize_into(&mut bytes)?;
    Ok(bytes)
}

impl Commit<'_> {
    fn change_object(&mut self, id: Oid, change: &ObjectChange, logged: &Version) -> Result<()> {
        self.durable |= change.before.as_ref().is_some_and(|it| !logged.catalog.is_temporary(it))
            || change.after.as_ref().is_some_and(|it| !self.next.catalog.is_temporary(it));
        match (&change.before, &change.after) {
            (Some(Object::Sequence(before)), Some(Object::Sequence(after)))
                if before.position_id() == after.position_id() => {}
            (Some(Object::Sequence(before)), _) => {
                self.database.sequences.forget(before.position_id(), &mut self.batch)
            }
            _ => {}
        }
        let times = change.after.as_ref().map(|_| change.times);
        self.next.catalog.set_times(id, times);
        if let Some(object) = &change.after {
            self.batch.put(Space::Catalog.key(id), records::to_json(object)?);
            self.batch.put(Space::Times.key(id), records::to_binary(&change.times)?);
            self.next.data_versions.insert(id, self.next.number);
            return Ok(());
        }
        self.batch.delete(Space::Catalog.key(id));
        self.batch.delete(Space::Times.key(id));
        self.next.data_versions.remove(&id);
        self.database.replicas.forget(id);
        Ok(())
    }

    fn drop_partition(&mut self, partition: PartitionId) -> Result<()> {
        let was_damaged = self.next.damaged.remove(&partition).map(|_| Arc::default());
        let Some(contents) = self.next.partitions.remove(&partition).or(was_damaged) else {
            return Ok(());
        };
        self.next.delta_bytes -= contents.delta_bytes();
        self.retired.extend(contents.files().map(|run| run.file.clone()));
        self.database.store.delete_prefix(&records::partition_prefix(partition), &mut self.batch)
    }

    fn change_rows(&mut self, id: PartitionId, change: &PartitionChange) -> Result<()> {
        self.next.damaged.get(&id).cloned().map_or(Ok(()), Err)?;
        let table = self.next.catalog.table(change.table).ok_or_else(concurrent_update)?.clone();
        let mut partitions =
            table.partitions.get(change.place).into_iter().chain(&table.partitions);
        let partition = partitions.find(|partition| partition.id == id);
        let fields = partition.ok_or_else(concurrent_update)?.fields();
        self.durable |= self.next.catalog.schema(table.schema).is_none_or(|it| !it.temporary);

        let mut contents = Contents::clone(&self.next.contents(id));
        self.next.delta_bytes -= contents.delta_bytes();
        let retired_before = self.retired.len();
        for (run, positions) in &change.deleted {
            self.delete_rows(id, &mut contents, *run, positions)?;
        }
        if contents.rows == 0 || !change.changes_data || self.retired.len() > retired_before {
            contents.summarize(fields);
        }
        contents.absorb(&change.added, fields)?;
        if change.changes_data {
            self.next.data_versions.insert(table.id, self.next.number);
        }
        self.next.delta_bytes += contents.delta_bytes();
        self.next.partitions.insert(id, Arc::new(contents));
        Ok(())
    }

    fn delete_rows(
        &mut self,
        partition: PartitionId,
        contents: &mut Contents,
        run: RunId,
        positions: &RoaringBitmap,
    ) -> Result<()> {
        let stored = contents.file(run).cloned();
        if stored.is_none() {
            for row in positions.iter().map(|position| row_id(run, position)) {
                let (piece, position) = contents.find(row).ok_or_else(concurrent_update)?;
                let distribution = piece.layout().distribution_at(position);
                self.batch.delete(records::delta_key(partition, distribution, row));
            }
        }
        if contents.delete(run, positions).len() != positions.len() {
            return Err(concurrent_update());
        }
        let Some(before) = stored else { return Ok(()) };
        let Some(after) = contents.file(run) else {
            self.batch.delete(records::file_key(partition, run));
            for group in 0..before.pieces.len() {
                self.batch.delete(records::deletions_key(partition, run, group));
            }
            self.retired.push(before.file);
            return Ok(());
        };
        for (group, (before, after)) in before.pieces.iter().zip(&after.pieces).enumerate() {
            if let Some(deleted) = &after.deleted
                && before.live_rows() != after.live_rows()
            {
                self.batch.put(records::deletions_key(partition, run, group), encode(deleted)?);
            }
        }
        Ok(())
    }
}
