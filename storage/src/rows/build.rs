//! Turns gathered rows into a stored run, in the form that their table has.

use std::sync::Arc;

use threescore_types::{Result, datetime};

use super::contents::StoredRun;
use super::{Deal, Files, Load, RowgroupFile, Run, Source, encode, heap};
use crate::catalog::Table;
use crate::format::records::{Cause, Origin};

/// Where rows are to go, and why.
#[derive(Clone, Copy)]
pub(crate) struct Destination<'a> {
    pub table: &'a Table,
    pub partition: usize,
    pub cause: Cause,
    pub files: &'a Files,
}

impl Destination<'_> {
    /// Sorts, writes and indexes the rows. All of it goes again unless a commit names the run.
    pub fn store(self, load: Load, deal: Deal, is_cut: bool) -> Result<(Arc<RowgroupFile>, Run)> {
        let Self { table, partition, cause, files } = self;
        let partition = &table.partitions[partition];
        let origin =
            Origin { cause, is_cut, created: datetime::now(), memory_bytes: load.bytes as u64 };
        let order = load.sorted(table)?;
        let run = load.arrange(files.new_id()?, table, partition.fields(), deal, order);
        let file = match table.storage.is_columnstore() {
            true => encode::write_file(&run, origin, partition.is_archive(), files)?,
            false => heap::write_pages(&run, origin, files)?,
        };
        let stored = StoredRun::new(file, |_| None);
        for (_, columns) in table.lookup_indexes() {
            Source::Run(&stored).index(partition.fields(), &columns, files)?;
        }
        Ok((stored.file, run))
    }
}
