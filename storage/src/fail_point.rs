//! Fail points: the durable steps, at each of which a test can stop the process or fail the step.
//!
//! `THREESCORE_FAIL_POINT=CommitWrite:crash:3` kills the server as it reaches that point for the
//! third time. `error` and `full` fail the step instead, once, as a broken or a full disk would.
//! Unarmed, a point costs one load from memory. A new step needs a line in the list below, a call of
//! [`FailPoint::hit`] or [`FailPoint::pass`], and a statement in `tests/suite/faults` that reaches it.

use std::io;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

use rustix::io::Errno;
use rustix::process::{Signal, getpid, kill_process};
use threescore_types::{Result, sql_error};

const VARIABLE: &str = "THREESCORE_FAIL_POINT";

macro_rules! fail_points {
    ($($(#[$comment:meta])* $name:ident,)*) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub enum FailPoint {
            $($(#[$comment])* $name,)*
        }

        impl FailPoint {
            pub const ALL: &[Self] = &[$(Self::$name,)*];
        }
    };
}

// Each is just before the step that it names.
fail_points! {
    FormatRename,
    /// The file exists, and is empty.
    FileWrite,
    FileSync,
    /// The draft that replaces a file is durable.
    FileRename,
    FolderSync,
    StoreWrite,
    StoreFlush,
    CounterReserve,
    SequenceReserve,
    PagesWrite,
    PagesRemove,
    /// The index's pages are written.
    IndexRecord,
    /// The transaction's files are durable.
    CommitWrite,
    /// The commit is durable, and the client has not heard of it.
    CommitPublish,
    StatisticsWrite,
    /// The tuple mover's copy is durable.
    MoverSwap,
    RowgroupRemove,
    /// Recovery has read the last commit.
    RecoverySweep,
    /// A file's copy in the other encryption is durable.
    ConvertRename,
    /// Every file is converted, and the old key is still recorded.
    ConvertFinish,
    /// A snapshot has its checkpoint.
    SnapshotLink,
    /// A draft is durable, and is to become a restore point or a database.
    SnapshotPlace,
    /// A restored or cloned database's folder is in place.
    DatabaseRecord,
    /// `master` has forgotten a dropped database.
    DatabaseBury,
    RestorePointRemove,
    BackupPiece,
    /// A backup has sent its pieces.
    BackupIndex,
    /// A backup is complete, and the pieces of the one before are still there.
    BackupSweep,
    SharedWrite,
    SharedRemove,
}

#[derive(Clone, Copy, PartialEq)]
enum Action {
    Crash,
    Fail(Errno),
}

struct Armed {
    point: FailPoint,
    action: Action,
    /// Counts from 1.
    at_hit: u64,
    hits: AtomicU64,
}

static ARMED: OnceLock<Armed> = OnceLock::new();

impl FailPoint {
    pub fn arm_from_environment() -> Result<()> {
        let Some(text) = std::env::var_os(VARIABLE) else { return Ok(()) };
        let armed = text.to_str().and_then(Armed::parse).ok_or_else(|| {
            sql_error!(ConfigFileError, "{VARIABLE} must be POINT:ACTION:HIT")
                .detail(format!("The points are {:?}.", Self::ALL))
                .hint("The actions are crash, error and full. Hits count from 1.")
        })?;
        tracing::warn!("{VARIABLE} has armed {:?}, which is for tests only", armed.point);
        ARMED.get_or_init(|| armed);
        Ok(())
    }

    #[inline]
    pub fn hit(self) -> io::Result<()> {
        match ARMED.get() {
            Some(armed) if armed.point == self => armed.count_hit(),
            _ => Ok(()),
        }
    }

    /// For a place where only a crash can intervene.
    #[inline]
    pub fn pass(self) {
        drop(self.hit());
    }
}

impl Armed {
    fn parse(text: &str) -> Option<Self> {
        let [point, action, at_hit] = text.split(':').collect::<Vec<_>>().try_into().ok()?;
        let point = *FailPoint::ALL.iter().find(|it| format!("{it:?}") == point)?;
        let action = match action {
            "crash" => Action::Crash,
            "error" => Action::Fail(Errno::IO),
            "full" => Action::Fail(Errno::NOSPC),
            _ => return None,
        };
        let at_hit = at_hit.parse().ok().filter(|hit| *hit > 0)?;
        Some(Self { point, action, at_hit, hits: AtomicU64::new(0) })
    }

    #[cold]
    fn count_hit(&self) -> io::Result<()> {
        if self.hits.fetch_add(1, Ordering::Relaxed) + 1 != self.at_hit {
            return Ok(());
        }
        eprintln!("reached the fail point {:?}", self.point);
        match self.action {
            Action::Fail(code) => Err(code.into()),
            Action::Crash => {
                kill_process(getpid(), Signal::KILL)?;
                std::process::abort()
            }
        }
    }
}
