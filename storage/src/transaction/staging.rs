//! A transaction's changes, and the database as it looks through them.
//!
//! Everything here is persistent, so a savepoint, or a statement's reader, is just a copy.

use std::sync::Arc;

use imbl::OrdMap;
use roaring::RoaringBitmap;

use crate::catalog::{Catalog, Object, Oid, PartitionId, Table};
use crate::database::Version;
use crate::rows::{Contents, RowId, RunId, position_of, run_of};

#[derive(Clone)]
pub(super) struct Staging {
    /// The snapshot.
    pub base: Arc<Version>,
    /// The snapshot's catalog with `objects` applied.
    pub catalog: Catalog,
    pub objects: OrdMap<Oid, ObjectChange>,
    pub partitions: OrdMap<PartitionId, PartitionChange>,
}

#[derive(Clone)]
pub(super) struct ObjectChange {
    /// The committed object that the change started from.
    pub before: Option<Object>,
    pub after: Option<Object>,
}

#[derive(Clone)]
pub(super) struct PartitionChange {
    pub table: Oid,
    /// The committed rows that are deleted, by run.
    pub deleted: OrdMap<RunId, Arc<RoaringBitmap>>,
    /// The snapshot's rows without those.
    pub kept: Arc<Contents>,
    pub added: Arc<Contents>,
}

impl Staging {
    pub fn new(base: Arc<Version>) -> Self {
        let catalog = base.catalog.clone();
        Self { base, catalog, objects: OrdMap::new(), partitions: OrdMap::new() }
    }

    pub fn is_empty(&self) -> bool {
        self.objects.is_empty() && self.partitions.is_empty()
    }

    /// Lays the changes over another snapshot. Conflicts are left for the commit to find.
    pub fn rebase(&mut self, base: Arc<Version>) {
        if Arc::ptr_eq(&self.base, &base) {
            return;
        }
        if !self.base.catalog.same_version(&base.catalog) {
            self.catalog = base.catalog.clone();
            for (id, change) in &self.objects {
                change.apply(*id, &mut self.catalog);
            }
        }
        for id in self.partitions.keys().copied().collect::<Vec<_>>() {
            let mut kept = base.contents(id);
            if !Arc::ptr_eq(&kept, &self.base.contents(id)) {
                let change = &mut self.partitions[&id];
                for (run, positions) in &change.deleted {
                    Arc::make_mut(&mut kept).delete(*run, positions);
                }
                change.kept = kept;
            }
        }
        self.base = base;
    }

    pub fn change_object(&mut self, id: Oid, after: Option<Object>) {
        let before = match self.objects.get(&id) {
            Some(earlier) => earlier.before.clone(),
            None => self.catalog.object(id).cloned(),
        };
        if let Some(table) = self.catalog.table(id) {
            for partition in table.partitions_not_in(after.as_ref()) {
                self.partitions.remove(&partition);
            }
        }
        let change = ObjectChange { before, after };
        change.apply(id, &mut self.catalog);
        if change.before.is_none() && change.after.is_none() {
            self.objects.remove(&id);
        } else {
            self.objects.insert(id, change);
        }
    }

    pub fn change_rows(&mut self, table: &Table) -> &mut PartitionChange {
        let id = table.partition().id;
        self.partitions.entry(id).or_insert_with(|| PartitionChange {
            table: table.id,
            deleted: OrdMap::new(),
            kept: self.base.contents(id),
            added: Arc::default(),
        })
    }

    /// The committed rows that the transaction still sees, and its own.
    pub fn contents(&self, partition: PartitionId) -> [Arc<Contents>; 2] {
        match self.partitions.get(&partition) {
            Some(change) => [change.kept.clone(), change.added.clone()],
            None => [self.base.contents(partition), Version::no_contents()],
        }
    }
}

impl ObjectChange {
    pub fn apply(&self, id: Oid, catalog: &mut Catalog) {
        match &self.after {
            Some(object) => catalog.put(object.clone()),
            None => catalog.remove(id),
        }
    }
}

impl PartitionChange {
    /// Says of each row whether it was there.
    pub fn delete(&mut self, rows: &[RowId]) -> Vec<bool> {
        let mut sorted = rows.to_vec();
        sorted.sort_unstable();
        sorted.dedup();
        let mut found = hashbrown::HashMap::new();
        for rows in sorted.chunk_by(|left, right| run_of(*left) == run_of(*right)) {
            let run = run_of(rows[0]);
            let positions = rows.iter().map(|row| position_of(*row)).collect();
            let mut gone = Arc::make_mut(&mut self.kept).delete(run, &positions);
            if gone.is_empty() {
                gone = Arc::make_mut(&mut self.added).delete(run, &positions);
            } else {
                *Arc::make_mut(self.deleted.entry(run).or_default()) |= &gone;
            }
            found.insert(run, gone);
        }
        let mut take =
            |row| found.get_mut(&run_of(row)).is_some_and(|it| it.remove(position_of(row)));
        rows.iter().map(|row| take(*row)).collect()
    }
}

impl Table {
    /// The partitions that go when this definition is replaced or dropped.
    pub(super) fn partitions_not_in(&self, next: Option<&Object>) -> Vec<PartitionId> {
        let kept = match next {
            Some(Object::Table(next)) => next.partitions.as_slice(),
            _ => &[],
        };
        let ids = self.partitions.iter().map(|partition| partition.id);
        ids.filter(|id| kept.iter().all(|partition| partition.id != *id)).collect()
    }
}
