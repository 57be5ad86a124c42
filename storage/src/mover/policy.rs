//! Which of a partition's rows to rewrite, and which of them together.
//!
//! In the background a small run joins a merge only if the smaller ones together have half its rows,
//! so each merge grows a row's run by half at least, and a row is rewritten a few times in all.

use crate::format::records::Cause;
use crate::rows::{Contents, Load, Piece, StoredRun};

/// A run of no more rows than this is cheap enough to merge with anything.
const TINY_ROWS: u64 = 16_384;
const BACKGROUND_SMALL_ROWS: u64 = 524_288;
const BACKGROUND_DELETED_PERCENT: u64 = 20;
const REORGANIZE_DELETED_PERCENT: u64 = 10;
/// When memory is short, a deltastore of this size is compressed though its table is busy.
const CROWDED_DELTA_BYTES: usize = 64 << 10;

pub(crate) struct Policy {
    is_background: bool,
    /// From what size a deltastore that is still open is compressed.
    open_delta_bytes: usize,
    run_bytes_max: u64,
}

/// A stored run, or the deltastore.
struct Candidate {
    /// In the order of their age.
    place: usize,
    pieces: Vec<Piece>,
    rows: u64,
    bytes: u64,
    /// Why it is rewritten even if it is merged with nothing.
    own_cause: Option<Cause>,
}

impl Policy {
    pub fn background(is_quiet: bool, is_crowded: bool, run_bytes_max: usize) -> Self {
        let open_delta_bytes = match (is_quiet, is_crowded) {
            (true, _) => 0,
            (false, true) => CROWDED_DELTA_BYTES,
            (false, false) => usize::MAX,
        };
        Self { is_background: true, open_delta_bytes, run_bytes_max: run_bytes_max as u64 }
    }

    pub fn reorganize(compress_all: bool, run_bytes_max: usize) -> Self {
        let open_delta_bytes = if compress_all { 0 } else { usize::MAX };
        Self { is_background: false, open_delta_bytes, run_bytes_max: run_bytes_max as u64 }
    }

    /// The rewrites that one partition's rows call for.
    pub fn plan(&self, contents: &[&Contents]) -> Vec<(Vec<Piece>, Cause)> {
        let (mut small, mut alone): (Vec<_>, Vec<_>) =
            self.candidates(contents).into_iter().partition(|it| self.is_small(it));
        small.sort_by_key(|candidate| candidate.rows);
        let (mut merged, mut smaller_rows) = (0, 0);
        for (index, candidate) in small.iter().enumerate() {
            if !self.is_background || candidate.rows <= TINY_ROWS.max(2 * smaller_rows) {
                merged = index + 1;
            }
            smaller_rows += candidate.rows;
        }
        alone.extend(small.drain(merged..));
        small.sort_by_key(|candidate| candidate.place);
        let groups = self.pack(small).into_iter().chain(alone.into_iter().map(|it| vec![it]));
        let job = |group: Vec<Candidate>| {
            let cause = match group.as_slice() {
                [only] => only.own_cause?,
                _ if self.is_background => Cause::Merge,
                _ => Cause::Reorganize,
            };
            Some((group.into_iter().flat_map(|candidate| candidate.pieces).collect(), cause))
        };
        groups.filter_map(job).collect()
    }

    fn candidates(&self, contents: &[&Contents]) -> Vec<Candidate> {
        let purge = if self.is_background { Cause::Merge } else { Cause::Reorganize };
        let runs = contents.iter().flat_map(|contents| contents.files()).enumerate();
        let runs = runs.map(|(place, run)| Candidate {
            place,
            pieces: run.pieces.clone(),
            rows: run.live_rows(),
            bytes: run.live_bytes(),
            own_cause: self.is_worn(run).then_some(purge),
        });
        let deltas = contents.iter().filter(|it| it.delta_rows() > 0).filter_map(|contents| {
            let (is_closed, bytes) = (contents.is_delta_closed(), contents.delta_bytes());
            let cause = match (self.is_background, is_closed) {
                (true, _) => Cause::Mover,
                (false, true) => Cause::Reorganize,
                (false, false) => Cause::Forced,
            };
            (is_closed || bytes >= self.open_delta_bytes).then(|| Candidate {
                place: usize::MAX,
                pieces: contents.deltas().map(|(_, piece)| piece.clone()).collect(),
                rows: contents.delta_rows() as u64,
                bytes: bytes as u64,
                own_cause: Some(cause),
            })
        });
        runs.chain(deltas).collect()
    }

    fn is_small(&self, candidate: &Candidate) -> bool {
        let (rows, bytes) = match self.is_background {
            true => (BACKGROUND_SMALL_ROWS, self.run_bytes_max / 4),
            false => (Load::ROWS_MAX as u64 / 2, self.run_bytes_max / 2),
        };
        candidate.rows < rows && candidate.bytes < bytes
    }

    fn is_worn(&self, run: &StoredRun) -> bool {
        let deleted = run.rows() - run.live_rows();
        if self.is_background {
            return 100 * deleted >= BACKGROUND_DELETED_PERCENT * run.rows();
        }
        let rowgroups = if deleted > 0 { run.rowgroups(None) } else { Vec::new() };
        rowgroups.iter().any(|it| 100 * it.deleted_rows >= REORGANIZE_DELETED_PERCENT * it.rows)
    }

    /// Groups that each fit in one run.
    fn pack(&self, candidates: Vec<Candidate>) -> Vec<Vec<Candidate>> {
        let (mut groups, mut rows, mut bytes) = (Vec::<Vec<Candidate>>::new(), 0, 0);
        for candidate in candidates {
            (rows, bytes) = (rows + candidate.rows, bytes + candidate.bytes);
            match groups.last_mut() {
                Some(group) if rows <= Load::ROWS_MAX as u64 && bytes <= self.run_bytes_max => {
                    group.push(candidate);
                }
                _ => {
                    (rows, bytes) = (candidate.rows, candidate.bytes);
                    groups.push(vec![candidate]);
                }
            }
        }
        groups
    }
}
