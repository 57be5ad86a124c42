//! The rows of a table's clone.

use std::sync::Arc;

use threescore_types::Result;

use super::{Interrupt, Transaction};
use crate::catalog::{Partition, Table};
use crate::format::directory;

impl Transaction {
    /// Stores `clone`, a new table with the columns and design of `original`, and gives it the rows
    /// that `source` sees there. That is this transaction, or one on a restore point.
    pub fn put_clone(
        &self,
        mut clone: Table,
        (original, source): (&Table, &Transaction),
        interrupt: Interrupt,
    ) -> Result<Arc<Table>> {
        let (files, reader) = (&self.database().files, source.reader());
        reader.require_sound(&original.partitions)?;
        let like = |it: &Partition| Ok(Partition { id: files.new_id()?, form: it.form.clone() });
        clone.partitions = original.partitions.iter().map(like).collect::<Result<_>>()?;
        let clone = self.put_table(clone)?;
        for (place, partition) in original.partitions.iter().enumerate() {
            for contents in reader.staging.contents(partition) {
                let mut rows = Default::default();
                let (from, fields) = ((contents, &source.database().files), partition.fields());
                files.share(from, &mut rows, fields, interrupt)?;
                let mut state = self.0.state.lock();
                let change = state.staging.change_rows(&clone, place);
                change.changes_data = true;
                Arc::make_mut(&mut change.added).absorb(&rows, fields)?;
            }
        }
        directory::sync_folder(&files.folder).map(|()| clone)
    }
}
