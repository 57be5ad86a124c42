//! Making a new database of a snapshot.

use threescore_types::{Result, datetime};

use super::RestorePoint;
use super::snapshot::Draft;
use crate::catalog::Oid;
use crate::fail_point::FailPoint;
use crate::format::directory::file_error;
use crate::warehouse::{DatabaseInfo, Warehouse};

impl Warehouse {
    /// Makes a database of another as it is now.
    pub fn clone_database(&self, source: &DatabaseInfo, name: &str, owner: Oid) -> Result<()> {
        self.require_free(name)?;
        let (draft, info) = self.snapshot(source)?;
        self.adopt(draft, DatabaseInfo { name: name.into(), owner, ..info })
    }

    pub fn restore_database(&self, point: &RestorePoint, name: &str, owner: Oid) -> Result<()> {
        self.require_free(name)?;
        let info = DatabaseInfo { name: name.into(), owner, ..point.database.clone() };
        // A damaged point must fail here, and not leave a database that nobody can enter.
        let draft = self.open_restore_point(point)?.close()?;
        self.adopt(draft, info)
    }

    /// The database exists once `master` names it. Until then a start would remove its folder.
    pub(super) fn adopt(&self, draft: Draft, mut info: DatabaseInfo) -> Result<()> {
        let _turn = self.open.lock();
        self.require_free(&info.name)?;
        (info.id, info.created) = (self.new_principal_id()?, Some(datetime::now()));
        info.workload.is_paused = false;
        let folder = self.directory.database(info.id);
        draft.move_to(&folder)?;
        let reached = FailPoint::DatabaseRecord.hit().map_err(file_error("record", &folder));
        reached.and_then(|()| self.put_database(info)).inspect_err(|_| {
            // If the record might yet come back, only the next start can tell.
            if !self.master.store.is_in_doubt() {
                drop(self.points.discard(&folder));
            }
        })
    }
}
