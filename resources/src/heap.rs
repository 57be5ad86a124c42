//! Counts the memory that is allocated, in all and for each request.
//!
//! A counted block ends in a tag that names its owner, so it is credited to the right request
//! whichever thread frees it. Small blocks are not counted: they are many, and hold little.

use std::alloc::{GlobalAlloc, Layout};
use std::cell::Cell;
use std::sync::atomic::{AtomicIsize, AtomicU32, AtomicUsize, Ordering::Relaxed};

use mimalloc::MiMalloc;
use parking_lot::Mutex;
use threescore_types::{Result, SqlError, sql_error};

const COUNTED_BYTES_MIN: usize = 2048;
/// More requests than this at once are counted only in the total.
const SLOTS: usize = 1 << 14;
/// From this share of the limit, the caches may be full and letting go of what queries still share.
const SHORT_PERCENT: usize = 45;
/// From this share, whoever can do with less memory does.
const STRAINED_PERCENT: usize = 70;
/// From this share the largest request fails.
const FULL_PERCENT: usize = 90;
/// That one may be idle and never ask, so from this share any that is half as large does.
const OVERFULL_PERCENT: usize = 100;
/// A request that holds less is never to blame.
const BLAMELESS_BYTES: usize = 4 << 20;

static TOTAL: AtomicUsize = AtomicUsize::new(0);
static UNCOUNTED: AtomicUsize = AtomicUsize::new(0);
static LIMIT: AtomicUsize = AtomicUsize::new(usize::MAX);
static OWNERS: [Slot; SLOTS] =
    [const { Slot { generation: AtomicU32::new(0), bytes: AtomicIsize::new(0) } }; SLOTS];
/// How many slots have ever been taken, and which of them are free again.
static VACANCIES: Mutex<(u32, Vec<u32>)> = Mutex::new((1, Vec::new()));

thread_local! {
    static CURRENT: Cell<Tag> = const { Cell::new(Tag::NOBODY) };
}

struct Slot {
    /// Advances when its owner goes, whose remaining blocks are then nobody's.
    generation: AtomicU32,
    bytes: AtomicIsize,
}

#[derive(Clone, Copy)]
struct Tag {
    slot: u32,
    generation: u32,
}

impl Tag {
    const NOBODY: Self = Self { slot: 0, generation: 0 };

    fn owner(self) -> Option<&'static Slot> {
        let slot = OWNERS.get(self.slot as usize).filter(|_| self.slot != 0)?;
        (slot.generation.load(Relaxed) == self.generation).then_some(slot)
    }

    fn bytes(self) -> usize {
        self.owner().map_or(0, |slot| slot.bytes.load(Relaxed).max(0) as usize)
    }

    fn count(self, bytes: isize) {
        TOTAL.fetch_add(bytes as usize, Relaxed);
        self.owner().map(|slot| slot.bytes.fetch_add(bytes, Relaxed));
    }
}

/// mimalloc, with counts. The binary installs it.
pub struct CountingAllocator;

/// The layout with room for a tag, if it is to have one.
fn widened(layout: Layout) -> Layout {
    let tag = if layout.size() < COUNTED_BYTES_MIN { 0 } else { size_of::<Tag>() };
    // One too large for a tag is too large to be allocated.
    Layout::from_size_align(layout.size() + tag, layout.align()).unwrap_or(layout)
}

/// # Safety
/// `block` is null, or has the widened layout of `size` bytes.
unsafe fn claim(block: *mut u8, size: usize, owner: impl FnOnce() -> Tag) -> *mut u8 {
    if size >= COUNTED_BYTES_MIN && !block.is_null() {
        let owner = owner();
        // SAFETY: the tag's bytes are within the block.
        unsafe { block.add(size).cast::<Tag>().write_unaligned(owner) };
        owner.count(size as isize);
    }
    block
}

/// # Safety
/// `block` has been through [`claim`] with this size.
unsafe fn release(block: *mut u8, size: usize) -> Tag {
    if size < COUNTED_BYTES_MIN {
        return Tag::NOBODY;
    }
    // SAFETY: `claim` wrote a tag there, beyond what the block's user may touch.
    let owner = unsafe { block.add(size).cast::<Tag>().read_unaligned() };
    owner.count(-(size as isize));
    owner
}

// SAFETY: every block is mimalloc's, and is at least as large and as aligned as was asked.
unsafe impl GlobalAlloc for CountingAllocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        unsafe { claim(MiMalloc.alloc(widened(layout)), layout.size(), || CURRENT.get()) }
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        unsafe { claim(MiMalloc.alloc_zeroed(widened(layout)), layout.size(), || CURRENT.get()) }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        unsafe {
            release(block, layout.size());
            MiMalloc.dealloc(block, widened(layout));
        }
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        unsafe {
            let before = release(block, layout.size());
            let wanted = widened(Layout::from_size_align_unchecked(size, layout.align()));
            let moved = MiMalloc.realloc(block, widened(layout), wanted.size());
            if moved.is_null() {
                claim(block, layout.size(), || before);
            }
            claim(moved, size, || CURRENT.get())
        }
    }
}

/// A request, as the owner of what threads allocate while they work for it.
pub(crate) struct Owner(Tag);

impl Owner {
    pub fn new() -> Self {
        let (taken, vacant) = &mut *VACANCIES.lock();
        let fresh = || ((*taken as usize) < SLOTS).then(|| std::mem::replace(taken, *taken + 1));
        let Some(slot) = vacant.pop().or_else(fresh) else { return Self(Tag::NOBODY) };
        OWNERS[slot as usize].bytes.store(0, Relaxed);
        Self(Tag { slot, generation: OWNERS[slot as usize].generation.load(Relaxed) })
    }

    pub fn bytes(&self) -> usize {
        self.0.bytes()
    }

    /// From now on.
    pub fn adopt_thread(&self) {
        CURRENT.set(self.0);
    }

    pub fn owning<T>(&self, work: impl FnOnce() -> T) -> T {
        let _restore = Restore(CURRENT.replace(self.0));
        work()
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        if let Some(slot) = self.0.owner() {
            slot.generation.fetch_add(1, Relaxed);
            slot.bytes.store(0, Relaxed);
            VACANCIES.lock().1.push(self.0.slot);
        }
    }
}

struct Restore(Tag);

impl Drop for Restore {
    fn drop(&mut self) {
        CURRENT.set(self.0);
    }
}

/// For what goes into a cache, which is no request's.
pub fn unowned<T>(work: impl FnOnce() -> T) -> T {
    let _restore = Restore(CURRENT.replace(Tag::NOBODY));
    work()
}

pub fn set_limit(bytes: usize) {
    LIMIT.store(bytes, Relaxed);
}

pub(crate) fn set_uncounted(bytes: usize) {
    UNCOUNTED.store(bytes, Relaxed);
}

/// In counted blocks.
pub fn used_bytes() -> usize {
    TOTAL.load(Relaxed)
}

fn all_bytes() -> usize {
    used_bytes() + UNCOUNTED.load(Relaxed)
}

fn limit_times(percent: usize) -> usize {
    LIMIT.load(Relaxed) / 100 * percent
}

pub fn is_short() -> bool {
    used_bytes() > limit_times(SHORT_PERCENT)
}

pub fn is_strained() -> bool {
    all_bytes() > limit_times(STRAINED_PERCENT)
}

/// Fails if memory has run out and this thread's request is to blame.
#[inline]
pub fn check() -> Result<()> {
    require(0)
}

/// As [`check`], for a request that is about to allocate so much more.
#[inline]
pub fn require(bytes: usize) -> Result<()> {
    let total = all_bytes().saturating_add(bytes);
    if total > limit_times(FULL_PERCENT) { blame(total, bytes) } else { Ok(()) }
}

#[cold]
fn blame(total: usize, bytes: usize) -> Result<()> {
    let own = CURRENT.get().bytes().saturating_add(bytes);
    let taken = VACANCIES.lock().0 as usize;
    let largest = OWNERS[..taken].iter().map(|slot| slot.bytes.load(Relaxed)).max().unwrap_or(0);
    let divisor = if total > limit_times(OVERFULL_PERCENT) { 2 } else { 1 };
    if own >= BLAMELESS_BYTES.max(largest.max(0) as usize / divisor) {
        return Err(out_of_memory(format!(
            "The server's memory is full, and this statement needs the most: {} MiB.",
            own >> 20
        )));
    }
    Ok(())
}

pub fn out_of_memory(detail: String) -> SqlError {
    sql_error!(OutOfMemory, "out of memory").detail(detail).hint(
        "Have the statement hold fewer or smaller values, give it a larger grant, or raise \
         memory.limit.",
    )
}
