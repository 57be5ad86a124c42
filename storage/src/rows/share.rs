//! Gives a second partition the rows of a first, under new ids.
//!
//! A Parquet file is not copied: it gets a second name, and the file system frees it with its last.
//! Pages and the deltastore are copied. Indexes are left for the tuple mover to build.

use std::sync::Arc;

use threescore_types::Result;

use super::{Contents, DeltaBlock, Files, PageSet, RowgroupFile, StoredRun};
use crate::catalog::Field;
use crate::format::directory;
use crate::transaction::Interrupt;

impl Files {
    /// Adds the rows of `source`, which are stored in `home`, to `target`. The caller syncs the folder.
    pub fn share(
        &self,
        (source, home): (&Contents, &Files),
        target: &mut Contents,
        fields: &[Field],
        interrupt: Interrupt,
    ) -> Result<()> {
        for run in source.files() {
            interrupt()?;
            let file = match &run.file.pages {
                Some(pages) => self.copy_pages(&run.file, pages, interrupt)?,
                None => self.link_file(&run.file, home)?,
            };
            let deleted = |group: usize| run.pieces[group].deleted.as_deref().cloned();
            target.add_run(StoredRun::new(file, deleted));
        }
        for delta in source.deltas() {
            let block = DeltaBlock::merge(&[delta], fields)?.renumbered(|| self.new_id())?;
            target.add_delta(block, fields)?;
        }
        Ok(())
    }

    fn copy_pages(
        &self,
        original: &RowgroupFile,
        pages: &PageSet,
        interrupt: Interrupt,
    ) -> Result<Arc<RowgroupFile>> {
        let copy = PageSet::new(self.new_id()?, &self.store);
        let mut writer = copy.writer();
        pages.scan(&[], |key, page| {
            interrupt()?;
            writer.push_page(key, &page).map(|()| true)
        })?;
        writer.finish()?;
        Ok(self.assemble(copy.id, original.manifest.clone(), Some(copy), false))
    }

    fn link_file(&self, original: &RowgroupFile, home: &Files) -> Result<Arc<RowgroupFile>> {
        let (run, manifest) = (self.new_id()?, original.manifest.clone());
        let settled = self.encryption.settled()?;
        if settled.shares_key_with(&home.encryption) {
            let file = self.assemble(run, manifest, None, false);
            return directory::link(original.path(), file.path()).map(|()| file);
        }
        // A restore point from before the database's key changed.
        let mut stored = original.stored(usize::MAX)?.next().transpose()?.unwrap_or_default();
        self.create(run, manifest, home.encryption.settled()?.decrypt(&mut stored)?.to_vec())
    }
}
