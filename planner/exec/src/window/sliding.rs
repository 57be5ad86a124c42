//! Any associative operation over sliding frames, in constant time for each row.
//!
//! A frame is held as a queue in two parts. Rows join the back, which keeps only its total. Rows
//! leave the front, which keeps the total from each of its rows onward. When the front runs out,
//! the rows that remain become the new front. Nothing is ever subtracted, so this serves `min` as
//! well as `sum`, and a huge float leaves no trace once it has left the frame.

use std::ops::Range;

use super::frames::Frames;

/// Calls `emit` with the combination of each row's frame, or `None` for an empty one.
#[inline]
pub(super) fn slide<T: Copy>(
    frames: &Frames,
    value: impl Fn(usize) -> T,
    combine: impl Fn(T, T) -> T,
    mut emit: impl FnMut(Option<T>),
) {
    let mut queues = [(); 3].map(|()| Queue { front: Vec::new(), back: None, rows: 0..0 });
    for row in 0..frames.rows() {
        let mut total = None;
        for (queue, piece) in queues.iter_mut().zip(frames.pieces(row)) {
            if !piece.is_empty() {
                total = join(total, queue.advance(piece, &value, &combine), &combine);
            }
        }
        emit(total);
    }
}

#[inline]
fn join<T>(left: Option<T>, right: Option<T>, combine: impl Fn(T, T) -> T) -> Option<T> {
    match (left, right) {
        (Some(left), Some(right)) => Some(combine(left, right)),
        (left, right) => left.or(right),
    }
}

struct Queue<T> {
    /// The last entry is the total of the whole front.
    front: Vec<T>,
    back: Option<T>,
    rows: Range<usize>,
}

impl<T: Copy> Queue<T> {
    #[inline]
    fn advance(
        &mut self,
        rows: Range<usize>,
        value: impl Fn(usize) -> T,
        combine: impl Fn(T, T) -> T,
    ) -> Option<T> {
        if let Some(staying) = self.front.len().checked_sub(rows.start - self.rows.start) {
            self.front.truncate(staying);
        } else {
            self.front.clear();
            self.back = None;
            let mut total = None;
            for row in (rows.start..self.rows.end).rev() {
                total = join(Some(value(row)), total, &combine);
                self.front.extend(total);
            }
        }
        for row in self.rows.end.max(rows.start)..rows.end {
            self.back = join(self.back, Some(value(row)), &combine);
        }
        self.rows = rows;
        join(self.front.last().copied(), self.back, &combine)
    }
}
