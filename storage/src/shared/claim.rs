//! Which folder of shared storage a data directory may write to and sweep.
//!
//! A copy of the directory must not sweep the original's files. One that was made file by file has
//! other inodes, and takes a new folder. A snapshot of the disk has the same, so the folder also holds a
//! token, which its owner changes in each round. A directory that finds another token takes a new folder.
//!
//! A fresh snapshot may have the current token. The original then finds the token changed, and changes
//! it again, so that both leave the folder. That takes a round, so nobody sweeps before its third.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use serde::{Deserialize, Serialize};
use threescore_types::{Result, SqlState};

use super::Objects;
use crate::format::directory::{file_error, replace_privately};
use crate::format::records;

const IDENTITY_FILE: &str = "identity";
const RENEWALS_BEFORE_SWEEP: u64 = 3;

pub(super) fn claim_name(owner: u64) -> String {
    format!("{owner:016x}/claim")
}

/// Stored as JSON, so names are frozen.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Claim {
    pub owner: u64,
    /// That of `databases/`.
    inode: u64,
    /// The folder has the first, or after a crash the second.
    tokens: [u64; 2],
    /// By this process, in a row.
    #[serde(skip)]
    renewals: u64,
}

impl Claim {
    /// Changes nothing. Without a sound record of its own, the directory gets a new folder.
    pub fn recorded(root: &Path) -> Result<Self> {
        let folder = root.join("databases");
        let inode = fs::metadata(&folder).map_err(file_error("read", &folder))?.ino();
        let bytes = fs::read(root.join(IDENTITY_FILE)).unwrap_or_default();
        let recorded = records::from_json::<Self>(&bytes, "identity").ok();
        Ok(recorded.filter(|it| it.inode == inode).unwrap_or_else(|| Self::new(inode)))
    }

    fn new(inode: u64) -> Self {
        Self { owner: rand::random(), inode, tokens: [0; 2], renewals: 0 }
    }

    pub fn is_made(&self) -> bool {
        self.renewals > 0
    }

    pub fn may_sweep(&self) -> bool {
        self.renewals >= RENEWALS_BEFORE_SWEEP
    }

    pub fn renew(&mut self, root: &Path, objects: &dyn Objects) -> Result<()> {
        let write =
            |owner, token: u64| objects.write(&claim_name(owner), token.to_le_bytes().into());
        let found = self.token(objects)?;
        if found.is_some_and(|token| !self.tokens.contains(&token)) {
            let folder = objects.url(&format!("{:016x}", self.owner));
            tracing::warn!(
                "another copy of the data directory has used {folder}; taking a new folder"
            );
            if self.is_made() {
                write(self.owner, rand::random())?;
            }
            *self = Self::new(self.inode);
        }
        self.tokens = [rand::random(), found.unwrap_or_default()];
        replace_privately(&root.join(IDENTITY_FILE), &records::to_json(self)?)?;
        write(self.owner, self.tokens[0])?;
        self.renewals = if found.is_some() { self.renewals + 1 } else { 1 };
        Ok(())
    }

    fn token(&self, objects: &dyn Objects) -> Result<Option<u64>> {
        match objects.read(&claim_name(self.owner), 0..8) {
            Err(error) if error.state == SqlState::UndefinedFile => Ok(None),
            read => Ok(Some(u64::from_le_bytes(read?[..].try_into().unwrap_or_default()))),
        }
    }
}
