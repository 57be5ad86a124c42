//! Loops without branches, which the compiler turns into vector instructions.
//!
//! They compute every row, null or not, and only note whether any went wrong. Then the caller runs
//! a careful loop instead, which skips the nulls and finds the real error, if there is one.

use arrow::array::ArrayRef;
use arrow::buffer::ScalarBuffer;
use arrow::datatypes::ArrowNativeType;
use threescore_types::Result;

use crate::{Call, Input, Output};

/// A Rust number that arrays hold as it is.
pub(crate) trait Lane:
    ArrowNativeType + for<'a> Input<'a, Source = ScalarBuffer<Self>> + Output<Builder = Vec<Self>>
{
}

impl<T> Lane for T where
    T: ArrowNativeType + for<'a> Input<'a, Source = ScalarBuffer<T>> + Output<Builder = Vec<T>>
{
}

/// For an operation that cannot fail, whatever a null row holds.
#[inline]
pub(crate) fn convert<A: Lane, R: Lane>(call: &Call, compute: impl Fn(A) -> R) -> Result<ArrayRef> {
    let values = A::source(&call.arguments[0].array).iter().map(|value| compute(*value)).collect();
    R::finish(values, call.nulls(), call.returns)
}

/// `compute` gives a result and whether it is in doubt. Any doubt makes this `None`.
#[inline]
pub(crate) fn attempt<A: Lane, B: Lane, R: Lane>(
    call: &Call,
    compute: impl Fn(A, B) -> (R, bool),
) -> Option<Result<ArrayRef>> {
    let (left, right) = (A::source(&call.arguments[0].array), B::source(&call.arguments[1].array));
    let mut doubted = false;
    let mut row = |a: A, b: B| {
        let (result, doubt) = compute(a, b);
        doubted |= doubt;
        result
    };
    let values = match (&left[..], &right[..]) {
        (&[a], right) => right.iter().map(|b| row(a, *b)).collect(),
        (left, &[b]) => left.iter().map(|a| row(*a, b)).collect(),
        (left, right) => left.iter().zip(right).map(|(a, b)| row(*a, *b)).collect(),
    };
    (!doubted).then(|| R::finish(values, call.nulls(), call.returns))
}
