//! A server's folder as a disk that can fill up, fail, and lose power.
//!
//! `disk.c`, preloaded into the real binary, journals each sync. After the server has died, a power
//! cut rebuilds the folder from that journal. A file keeps what was synced and any prefix of the
//! rest. A folder, independently of its files and of other folders, goes back to any state that it
//! has had since its last sync.

use std::collections::HashMap;
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use rand::Rng;
use tempfile::TempDir;

use crate::Server;

const SHIM: &str = concat!(env!("OUT_DIR"), "/disk.so");
/// A disk writes this much whole or not at all.
const SECTOR_BYTES: u64 = 512;

#[derive(Debug, Clone, Copy)]
#[repr(u8)]
pub enum DiskFault {
    /// Writes that need room fail with ENOSPC.
    Full = b'w',
    /// Only syncs do, as on NFS.
    FullAtSync = b's',
    /// Syncs fail with EIO.
    BrokenSync = b'e',
    /// Syncs succeed and do nothing, as if the server had not asked.
    IgnoredSync = b'i',
}

pub struct Disk {
    root: PathBuf,
    state: TempDir,
    /// What was on the disk when the journal began.
    start: Tree,
}

type Inode = u64;
/// Each name's inode, and whether that is a folder.
type Listing = Vec<(String, Inode, bool)>;

#[derive(Default, Clone)]
struct Tree {
    paths: HashMap<Inode, PathBuf>,
    lengths: HashMap<Inode, u64>,
    /// Oldest first.
    listings: HashMap<Inode, Vec<Listing>>,
}

impl Tree {
    fn read(root: &Path) -> Self {
        let (mut tree, mut folders) = (Self::default(), vec![root.to_owned()]);
        while let Some(folder) = folders.pop() {
            let mut listing = Listing::new();
            for entry in fs::read_dir(&folder).unwrap().map(Result::unwrap) {
                let it = entry.metadata().unwrap();
                listing.push((entry.file_name().into_string().unwrap(), it.ino(), it.is_dir()));
                tree.paths.insert(it.ino(), entry.path());
                tree.lengths.insert(it.ino(), it.len());
                folders.extend(it.is_dir().then(|| entry.path()));
            }
            tree.listings.insert(folder.metadata().unwrap().ino(), vec![listing]);
        }
        tree
    }

    fn replay(&mut self, journal: &str) {
        let (mut folder, mut listing) = ((0, false), Listing::new());
        // The kill may have cut the last line short.
        for line in journal.split_inclusive('\n').filter_map(|line| line.strip_suffix('\n')) {
            let number = |text: &str| text.parse::<u64>().unwrap();
            match line.splitn(4, ' ').collect::<Vec<_>>()[..] {
                ["F", inode, length] => drop(self.lengths.insert(number(inode), number(length))),
                [tag @ ("D" | "d"), inode] => {
                    (folder, listing) = ((number(inode), tag == "D"), vec![])
                }
                ["E", inode, kind, name] => listing.push((name.into(), number(inode), kind == "d")),
                ["."] => {
                    let states = self.listings.entry(folder.0).or_insert(vec![Listing::new()]);
                    if folder.1 {
                        states.clear();
                    }
                    states.push(std::mem::take(&mut listing));
                }
                _ => panic!("the journal has the line {line:?}"),
            }
        }
    }
}

impl Disk {
    /// All that is in the server's folder now counts as synced.
    pub fn of(server: &Server) -> Self {
        let (root, state) = (server.folder().to_owned(), tempfile::tempdir().unwrap());
        fs::create_dir(state.path().join("removed")).unwrap();
        Self { start: Tree::read(&root), root, state }
    }

    /// The server's command, on this disk.
    pub fn command(&self, server: &Server) -> Command {
        let mut command = server.command();
        command.env("LD_PRELOAD", SHIM).env("DISK_ROOT", &self.root);
        command.env("DISK_STATE", self.state.path());
        command
    }

    /// Has the server killed just before its nth write, sync, rename or removal, RocksDB's included.
    pub fn crash_at(command: &mut Command, nth: u32) {
        command.env("DISK_CRASH_AT", nth.to_string());
    }

    /// For the paths that contain `part`, in which a newline stands for the end.
    pub fn fail(&self, fault: DiskFault, part: &str) {
        let draft = self.state.path().join("draft");
        fs::write(&draft, format!("{} {part}", fault as u8 as char)).unwrap();
        fs::rename(draft, self.state.path().join("fault")).unwrap();
    }

    pub fn mend(&self) {
        drop(fs::remove_file(self.state.path().join("fault")));
    }

    /// Each file and folder loses all that is unsynced with the chance `severity`, or else some.
    pub fn cut_power(&mut self, severity: f64, random: &mut impl Rng) {
        let [journal, removed, before] =
            ["journal", "removed", "before"].map(|it| self.state.path().join(it));
        fs::rename(&self.root, &before).unwrap();
        let (mut now, mut synced) = (Tree::read(&before), self.start.clone());
        now.paths.extend(Tree::read(&removed).paths);
        synced.replay(&fs::read_to_string(&journal).unwrap_or_default());
        let mut folders = vec![(before.metadata().unwrap().ino(), self.root.clone())];
        while let Some((inode, folder)) = folders.pop() {
            fs::create_dir(&folder).unwrap();
            let mut states = synced.listings.get(&inode).cloned().unwrap_or(vec![Listing::new()]);
            states.extend(now.listings.get(&inode).cloned().unwrap_or_default());
            let kept =
                if random.random_bool(severity) { 0 } else { random.random_range(0..states.len()) };
            for (name, inode, is_folder) in states.swap_remove(kept) {
                let path = folder.join(&name);
                if is_folder {
                    folders.push((inode, path));
                } else if name != Server::LOG {
                    fs::hard_link(&now.paths[&inode], &path).unwrap();
                    let written = path.metadata().unwrap().len();
                    let safe = synced.lengths.get(&inode).map_or(0, |length| written.min(*length));
                    let length = match random.random_range(safe..=written) {
                        _ if random.random_bool(severity) => safe,
                        torn if written > SECTOR_BYTES && random.random() => torn,
                        _ => written,
                    };
                    File::options().write(true).open(&path).unwrap().set_len(length).unwrap();
                }
            }
        }
        drop(fs::rename(before.join(Server::LOG), self.root.join(Server::LOG)));
        [&before, &removed].into_iter().for_each(|folder| fs::remove_dir_all(folder).unwrap());
        fs::create_dir(removed).unwrap();
        drop(fs::remove_file(journal));
        self.start = Tree::read(&self.root);
    }
}

/// Every file below a folder, in order.
pub fn files_below(folder: &Path) -> Vec<PathBuf> {
    let mut files: Vec<_> =
        Tree::read(folder).paths.into_values().filter(|it| it.is_file()).collect();
    files.sort();
    files
}

pub fn copy_folder(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let (from, to) = (entry.path(), to.join(entry.file_name()));
        if from.is_dir() {
            copy_folder(&from, &to)
        } else {
            fs::copy(from, to).unwrap();
        }
    }
}
