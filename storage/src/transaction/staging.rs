//! A transaction's changes, and the database as it looks through them.
//!
//! Everything here is persistent, so a savepoint, or a statement's reader, is just a copy.

use std::sync::Arc;

use hashbrown::{HashMap, HashSet};
use imbl::OrdMap;
use roaring::RoaringBitmap;
use threescore_types::datetime;

use crate::catalog::{Catalog, Object, Oid, Partition, PartitionId, Table, Times};
use crate::database::Version;
use crate::rows::{Contents, Piece, RowId, RunId, by_run, position_of, row_id, run_of};
use crate::statistics_objects::StatisticsChanges;

#[derive(Clone)]
pub(super) struct Staging {
    /// The snapshot.
    pub base: Arc<Version>,
    /// The snapshot's catalog with `objects` applied.
    pub catalog: Catalog,
    pub objects: OrdMap<Oid, ObjectChange>,
    pub partitions: OrdMap<PartitionId, PartitionChange>,
    /// They are in the commit's batch, but in no version.
    pub statistics: StatisticsChanges,
}

#[derive(Clone)]
pub(super) struct ObjectChange {
    /// The committed object that the change started from.
    pub before: Option<Object>,
    pub after: Option<Object>,
    pub times: Times,
}

#[derive(Clone)]
pub(super) struct PartitionChange {
    pub table: Oid,
    /// Where the table had the partition at first, and likely still has it.
    pub place: usize,
    /// False while rows have only moved.
    pub changes_data: bool,
    /// The committed rows that are deleted, by run.
    pub deleted: OrdMap<RunId, Arc<RoaringBitmap>>,
    /// The snapshot's rows without those.
    pub kept: Arc<Contents>,
    pub added: Arc<Contents>,
}

/// The partition of each run, for a statement that deletes from so many that searching them all
/// each time would cost more than listing them once.
#[derive(Default)]
pub(super) struct Homes {
    searches: usize,
    tables: HashMap<Oid, HashMap<RunId, usize>>,
}

impl Homes {
    const SEARCHES_MAX: usize = 64;

    /// Where to start a search.
    fn guess(&mut self, staging: &Staging, table: &Table, run: RunId) -> usize {
        self.searches += 1;
        if table.partitions.len() == 1 || self.searches <= Self::SEARCHES_MAX {
            return 0;
        }
        let homes = self.tables.entry(table.id).or_insert_with(|| {
            let partitions = table.partitions.iter().enumerate();
            let runs = partitions.flat_map(|(place, partition)| {
                staging.contents(partition).flat_map(Contents::runs).map(move |run| (run, place))
            });
            runs.collect()
        });
        homes.get(&run).copied().filter(|place| *place < table.partitions.len()).unwrap_or(0)
    }
}

impl Staging {
    pub fn new(base: Arc<Version>) -> Self {
        let catalog = base.catalog.clone();
        Self {
            base,
            catalog,
            objects: OrdMap::new(),
            partitions: OrdMap::new(),
            statistics: OrdMap::new(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.objects.is_empty() && self.partitions.is_empty() && self.statistics.is_empty()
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
        let modified = datetime::now();
        let created = self.catalog.times(id).map_or(modified, |times| times.created);
        let change = ObjectChange { before, after, times: Times { created, modified } };
        change.apply(id, &mut self.catalog);
        if change.before.is_none() && change.after.is_none() {
            self.objects.remove(&id);
        } else {
            self.objects.insert(id, change);
        }
    }

    pub fn change_rows(&mut self, table: &Table, partition: usize) -> &mut PartitionChange {
        let id = table.partitions[partition].id;
        self.partitions.entry(id).or_insert_with(|| PartitionChange {
            table: table.id,
            place: partition,
            changes_data: false,
            deleted: OrdMap::new(),
            kept: self.base.contents(id),
            added: Arc::default(),
        })
    }

    /// The committed rows that the transaction still sees, and its own, where there are any.
    pub fn contents<'a>(
        &'a self,
        partition: &Partition,
    ) -> impl Iterator<Item = &'a Contents> + use<'a> {
        let both = match self.partitions.get(&partition.id) {
            Some(change) => [Some(&change.kept), Some(&change.added)],
            None => [self.base.partitions.get(&partition.id), None],
        };
        both.into_iter().flatten().map(Arc::as_ref).filter(|contents| contents.rows > 0)
    }

    /// A live row's piece and position. The search starts at `partition`, and leaves the row's there.
    pub fn find(
        &self,
        table: &Table,
        row: RowId,
        partition: &mut usize,
    ) -> Option<(&Piece, usize)> {
        (*partition..table.partitions.len()).chain(0..*partition).find_map(|number| {
            let found = self.contents(&table.partitions[number]).find_map(|it| it.find(row))?;
            *partition = number;
            Some(found)
        })
    }

    /// Says of each row whether it was there.
    pub fn delete(&mut self, table: &Table, rows: &[RowId], homes: &mut Homes) -> Vec<bool> {
        let mut found = HashMap::new();
        for (run, positions) in by_run(rows) {
            let mut partition = homes.guess(self, table, run);
            if positions
                .iter()
                .any(|it| self.find(table, row_id(run, it), &mut partition).is_some())
            {
                let change = self.change_rows(table, partition);
                change.changes_data = true;
                found.insert(run, change.delete(run, &positions));
            }
        }
        let mut take =
            |row| found.get_mut(&run_of(row)).is_some_and(|it| it.remove(position_of(row)));
        rows.iter().map(|row| take(*row)).collect()
    }
}

impl ObjectChange {
    pub fn apply(&self, id: Oid, catalog: &mut Catalog) {
        match &self.after {
            Some(object) => catalog.put(object.clone()),
            None => catalog.remove(id),
        }
        catalog.set_times(id, self.after.as_ref().map(|_| self.times));
    }
}

impl PartitionChange {
    /// Gives the positions of the rows that were there.
    pub fn delete(&mut self, run: RunId, positions: &RoaringBitmap) -> RoaringBitmap {
        let gone = Arc::make_mut(&mut self.kept).delete(run, positions);
        if gone.is_empty() {
            return Arc::make_mut(&mut self.added).delete(run, positions);
        }
        *Arc::make_mut(self.deleted.entry(run).or_default()) |= &gone;
        gone
    }
}

impl Table {
    /// The partitions that go when this definition is replaced or dropped.
    fn partitions_not_in(&self, next: Option<&Object>) -> Vec<PartitionId> {
        let kept: HashSet<_> = next.into_iter().flat_map(partition_ids).collect();
        let ids = self.partitions.iter().map(|partition| partition.id);
        ids.filter(|id| !kept.contains(id)).collect()
    }
}

pub(super) fn partition_ids(object: &Object) -> impl Iterator<Item = PartitionId> {
    let partitions = if let Object::Table(table) = object { &table.partitions[..] } else { &[] };
    partitions.iter().map(|partition| partition.id)
}
