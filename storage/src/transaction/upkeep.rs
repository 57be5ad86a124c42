//! REBUILD and REORGANIZE, changes of storage, and building indexes.

use std::ops::Range;
use std::sync::Arc;

use threescore_types::Result;

use super::{Interrupt, Rewrite, Transaction};
use crate::catalog::Table;
use crate::format::records::Cause;
use crate::mover::Policy;
use crate::rows::{Contents, Source, indexed_fields};

impl Transaction {
    /// Rewrites these partitions into as few runs as can hold them. Needs the writer lock.
    pub fn rebuild(
        &self,
        table: &Table,
        partitions: Range<usize>,
        interrupt: Interrupt,
    ) -> Result<()> {
        self.database().replicas.forget(table.id);
        for partition in partitions {
            let stored = &table.partitions[partition];
            let pieces = self.reader().pieces(stored).cloned().collect();
            let rewrite =
                Rewrite { pieces, fields: stored.fields(), table, partition, cause: Cause::Build };
            self.rewrite(&rewrite, Some(partition), interrupt)?;
        }
        Ok(())
    }

    /// Does now, and more thoroughly, what the tuple mover would. Needs the writer lock.
    pub fn reorganize(
        &self,
        table: &Table,
        partitions: Range<usize>,
        compress_all: bool,
        interrupt: Interrupt,
    ) -> Result<()> {
        let policy = Policy::reorganize(compress_all, self.database().run_bytes_max);
        for partition in partitions {
            let (reader, stored) = (self.reader(), &table.partitions[partition]);
            let contents: Vec<&Contents> = reader.staging.contents(stored).collect();
            for (pieces, cause) in policy.plan(&contents) {
                let rewrite = Rewrite { pieces, fields: stored.fields(), table, partition, cause };
                self.rewrite(&rewrite, Some(partition), interrupt)?;
            }
        }
        Ok(())
    }

    /// Stores `new`, which differs from `old` in its storage, with all the rows of that.
    pub fn convert(&self, old: &Table, new: Table, interrupt: Interrupt) -> Result<Arc<Table>> {
        let before = self.reader();
        before.require_sound(&old.partitions)?;
        let table = self.truncate(new)?;
        for (partition, source) in old.partitions.iter().enumerate() {
            let (pieces, fields) = (before.pieces(source).cloned().collect(), source.fields());
            let rewrite = Rewrite { pieces, fields, table: &table, partition, cause: Cause::Build };
            self.rewrite(&rewrite, None, interrupt)?;
        }
        Ok(table)
    }

    /// Gives every stored run the indexes that this definition has, which need not be stored yet.
    pub fn build_indexes(&self, table: &Table, interrupt: Interrupt) -> Result<()> {
        let (reader, indexes) = (self.reader(), table.lookup_indexes());
        for (partition, contents) in reader.contents(table) {
            for run in contents.files() {
                for (_, columns) in &indexes {
                    interrupt()?;
                    Source::Run(run).index(partition.fields(), columns, &self.database().files)?;
                }
            }
        }
        Ok(())
    }

    /// Whether a run has an index that the table does not. With `discard`, it then goes.
    pub(crate) fn has_spare_indexes(&self, table: &Table, discard: bool) -> bool {
        let (reader, indexes) = (self.reader(), table.lookup_indexes());
        let mut found = false;
        for (partition, contents) in reader.contents(table) {
            let wanted = indexes.iter().map(|(_, it)| indexed_fields(partition.fields(), it));
            let wanted: Vec<_> = wanted.collect();
            for indexes in contents.sources().map(Source::indexes) {
                found |= indexes.all().iter().any(|index| !wanted.contains(&index.record.on));
                if discard {
                    indexes.keep(&wanted);
                }
            }
        }
        found
    }
}
