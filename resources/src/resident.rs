//! Keeps what the process has resident close to what it uses.
//!
//! The allocator holds on to freed memory for a while, as taking it from the system again is slow.
//! Near the limit, this has it give that back at once, and tells [`heap`] of what is still not
//! accounted for: small blocks, RocksDB, stacks, and the gaps between blocks.

use std::time::Duration;
use std::{fs, io, thread};

use crate::heap;

/// From this share of the limit.
const PURGE_PERCENT: usize = 80;
/// A huge page makes much resident that is not in use. They are given up from this share of the limit,
/// and from the start under a small one.
const SMALL_PAGES_PERCENT: usize = 60;
const HUGE_PAGES_LIMIT_BYTES_MIN: usize = 4 << 30;
/// What is not counted may take this share of the limit before it is held against requests.
const UNCOUNTED_PERCENT: usize = 20;
/// Fresh memory cannot be touched faster, so there is no need to look sooner.
const GROWTH_BYTES_PER_MILLISECOND: usize = 4 << 20;
const PAUSE_MILLISECONDS_MIN: usize = 4;
const PAUSE_MILLISECONDS_MAX: usize = 1000;

/// Leaves out the program's own code. Only Linux tells.
fn bytes() -> Option<usize> {
    let status = fs::read_to_string("/proc/self/status").ok()?;
    let line = status.lines().find_map(|line| line.strip_prefix("RssAnon:"))?;
    line.trim_end_matches("kB").trim().parse::<usize>().ok().map(|kibibytes| kibibytes << 10)
}

/// Starts a thread that lasts as long as the process.
pub fn watch(limit_bytes: usize) -> io::Result<()> {
    let share = move |percent| limit_bytes / 100 * percent;
    let threshold = share(PURGE_PERCENT);
    let mut has_huge_pages = limit_bytes >= HUGE_PAGES_LIMIT_BYTES_MIN;
    if !has_huge_pages {
        give_up_huge_pages();
    }
    let watch = move || {
        while let Some(resident) = bytes() {
            if resident > share(SMALL_PAGES_PERCENT) && std::mem::take(&mut has_huge_pages) {
                give_up_huge_pages();
            }
            let purged = (resident > threshold).then(|| {
                let counted = heap::used_bytes();
                // SAFETY: any thread may call it at any time.
                unsafe { libmimalloc_sys::mi_collect(true) };
                bytes().unwrap_or(0).saturating_sub(counted.max(heap::used_bytes()))
            });
            heap::set_uncounted(purged.unwrap_or(0).saturating_sub(share(UNCOUNTED_PERCENT)));
            let pause = threshold.saturating_sub(resident) / GROWTH_BYTES_PER_MILLISECOND;
            let pause = pause.clamp(PAUSE_MILLISECONDS_MIN, PAUSE_MILLISECONDS_MAX);
            thread::sleep(Duration::from_millis(pause as u64));
        }
    };
    thread::Builder::new().name("memory".into()).spawn(watch).map(drop)
}

fn give_up_huge_pages() {
    #[cfg(target_os = "linux")]
    // SAFETY: it takes no pointers. If it fails, the process stays as it was.
    unsafe {
        libc::prctl(libc::PR_SET_THP_DISABLE, 1_usize, 0_usize, 0_usize, 0_usize);
    }
}
