//! Writing kernels: a closure over Rust values becomes a loop over Arrow arrays.
//!
//! `call.map2(|text: &str, count: i32| Ok(..))` reads its arguments, scalar or not, skips the rows
//! where one is null, and builds an array of the return type. A Rust type stands for every SQL
//! type held in it: `i32` is also a date, and `i64` a time, a timestamp, an OID or a narrow numeric.

use std::borrow::Cow;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayData, ArrayRef, AsArray, BinaryViewArray, BinaryViewBuilder, BooleanArray,
    BooleanBufferBuilder, StringViewArray, StringViewBuilder, make_array,
};
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer, ScalarBuffer};
use arrow::datatypes::{ArrowNativeType, IntervalMonthDayNano, i256};
use threescore_types::{Interval, Result, SqlType, Value, array_of};

use crate::{Context, Vector};

/// How many rows are computed between two looks at whether to stop.
const UNINTERRUPTED_ROWS: usize = 128;

/// What a kernel is given.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub arguments: &'a [Vector],
    /// How many results to make: at least 1, and just 1 when every argument is a scalar.
    pub rows: usize,
    pub types: &'a [SqlType],
    pub returns: &'a SqlType,
    pub strict: bool,
    pub context: &'a Context,
}

/// One argument, read as `T` whether or not it is a scalar.
pub struct Reader<'a, T: Input<'a>> {
    source: T::Source,
    /// Zero for a scalar, which spares a branch for each row.
    row_mask: usize,
}

impl<'a, T: Input<'a>> Reader<'a, T> {
    /// The value at `row`, which is arbitrary where the argument is null.
    #[inline]
    pub fn get(&self, row: usize) -> T {
        T::read(&self.source, row & self.row_mask)
    }
}

impl<'a> Call<'a> {
    pub fn reader<T: Input<'a>>(&self, index: usize) -> Reader<'a, T> {
        let argument = &self.arguments[index];
        let row_mask = if argument.scalar { 0 } else { usize::MAX };
        Reader { source: T::source(&argument.array), row_mask }
    }

    /// A reader for an argument that the caller may have left out.
    pub fn optional<T: Input<'a>>(&self, index: usize) -> Option<Reader<'a, T>> {
        (index < self.arguments.len()).then(|| self.reader(index))
    }

    /// The argument's value, if it is the same for all rows and not null.
    pub fn constant<T: Input<'a>>(&self, index: usize) -> Option<T> {
        let argument = self.arguments.get(index)?;
        (argument.scalar && !argument.is_null(0)).then(|| self.reader(index).get(0))
    }

    /// The rows in which some argument is null.
    pub fn nulls(&self) -> Option<NullBuffer> {
        let mut nulls = None;
        for argument in self.arguments.iter().filter(|argument| argument.array.null_count() > 0) {
            if argument.scalar {
                return Some(NullBuffer::new_null(self.rows));
            }
            nulls = NullBuffer::union(nulls.as_ref(), argument.array.nulls());
        }
        nulls
    }

    /// Computes each row from its number. A strict function skips rows with a null argument.
    #[inline]
    pub fn map_rows<R: Output>(
        &self,
        mut compute: impl FnMut(usize) -> Result<R>,
    ) -> Result<ArrayRef> {
        let nulls = if self.strict { self.nulls() } else { None };
        let mut builder = R::builder(self.rows);
        for start in (0..self.rows).step_by(UNINTERRUPTED_ROWS) {
            self.context.check_cancelled()?;
            for row in start..self.rows.min(start + UNINTERRUPTED_ROWS) {
                match &nulls {
                    Some(nulls) if nulls.is_null(row) => R::skip(&mut builder),
                    _ => compute(row)?.push(&mut builder),
                }
            }
        }
        R::finish(builder, nulls, self.returns)
    }

    #[inline]
    pub fn map1<A: Input<'a>, R: Output>(
        &self,
        mut compute: impl FnMut(A) -> Result<R>,
    ) -> Result<ArrayRef> {
        let a = self.reader(0);
        self.map_rows(|row| compute(a.get(row)))
    }

    #[inline]
    pub fn map2<A: Input<'a>, B: Input<'a>, R: Output>(
        &self,
        mut compute: impl FnMut(A, B) -> Result<R>,
    ) -> Result<ArrayRef> {
        let (a, b) = (self.reader(0), self.reader(1));
        self.map_rows(|row| compute(a.get(row), b.get(row)))
    }

    #[inline]
    pub fn map3<A: Input<'a>, B: Input<'a>, C: Input<'a>, R: Output>(
        &self,
        mut compute: impl FnMut(A, B, C) -> Result<R>,
    ) -> Result<ArrayRef> {
        let (a, b, c) = (self.reader(0), self.reader(1), self.reader(2));
        self.map_rows(|row| compute(a.get(row), b.get(row), c.get(row)))
    }

    /// Row by row over [`Value`]s: slow, but it suits any types and compiles to almost nothing.
    pub fn map_values(
        &self,
        mut compute: impl FnMut(&[Value]) -> Result<Value>,
    ) -> Result<ArrayRef> {
        self.map_values_dynamic(&mut compute)
    }

    fn map_values_dynamic(
        &self,
        compute: &mut dyn FnMut(&[Value]) -> Result<Value>,
    ) -> Result<ArrayRef> {
        let mut values: Vec<_> = self.arguments.iter().map(|argument| argument.value(0)).collect();
        self.map_rows(|row| {
            for (value, argument) in values.iter_mut().zip(self.arguments) {
                if !argument.scalar && row > 0 {
                    *value = argument.value(row);
                }
            }
            compute(&values)
        })
    }
}

/// A Rust type that a kernel's closure can take.
pub trait Input<'a>: Sized {
    type Source;

    fn source(array: &'a ArrayRef) -> Self::Source;

    fn read(source: &Self::Source, index: usize) -> Self;
}

/// A Rust type that a kernel's closure can return. `None` is null.
pub trait Output: Sized {
    type Builder;

    fn builder(rows: usize) -> Self::Builder;

    fn push(self, builder: &mut Self::Builder);

    /// Fills the place of a row that `finish` will be told is null.
    fn skip(builder: &mut Self::Builder);

    fn finish(builder: Self::Builder, nulls: Option<NullBuffer>, ty: &SqlType) -> Result<ArrayRef>;
}

fn native_values<T: ArrowNativeType>(array: &ArrayRef) -> ScalarBuffer<T> {
    assert_eq!(array.data_type().primitive_width(), Some(size_of::<T>()));
    let data = array.to_data();
    ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len())
}

fn native_array(
    values: Buffer,
    rows: usize,
    nulls: Option<NullBuffer>,
    ty: &SqlType,
) -> Result<ArrayRef> {
    Ok(make_array(
        ArrayData::builder(ty.arrow()).len(rows).add_buffer(values).nulls(nulls).build()?,
    ))
}

macro_rules! natives {
    ($($native:ty),*) => {$(
        impl<'a> Input<'a> for $native {
            type Source = ScalarBuffer<Self>;

            fn source(array: &'a ArrayRef) -> Self::Source {
                native_values(array)
            }

            #[inline]
            fn read(source: &Self::Source, index: usize) -> Self {
                source[index]
            }
        }

        impl Output for $native {
            type Builder = Vec<Self>;

            fn builder(rows: usize) -> Vec<Self> {
                Vec::with_capacity(rows)
            }

            #[inline]
            fn push(self, builder: &mut Vec<Self>) {
                builder.push(self);
            }

            fn skip(builder: &mut Vec<Self>) {
                builder.push(Self::default());
            }

            fn finish(builder: Vec<Self>, nulls: Option<NullBuffer>, ty: &SqlType) -> Result<ArrayRef> {
                let rows = builder.len();
                native_array(Buffer::from_vec(builder), rows, nulls, ty)
            }
        }
    )*};
}

natives!(i16, i32, i64, i128, i256, f32, f64, IntervalMonthDayNano);

impl<'a> Input<'a> for Interval {
    type Source = ScalarBuffer<IntervalMonthDayNano>;

    fn source(array: &'a ArrayRef) -> Self::Source {
        native_values(array)
    }

    #[inline]
    fn read(source: &Self::Source, index: usize) -> Self {
        let held = source[index];
        Self { months: held.months, days: held.days, micros: held.nanoseconds }
    }
}

impl Output for Interval {
    type Builder = Vec<IntervalMonthDayNano>;

    fn builder(rows: usize) -> Self::Builder {
        Vec::with_capacity(rows)
    }

    #[inline]
    fn push(self, builder: &mut Self::Builder) {
        builder.push(IntervalMonthDayNano::new(self.months, self.days, self.micros));
    }

    fn skip(builder: &mut Self::Builder) {
        IntervalMonthDayNano::skip(builder);
    }

    fn finish(builder: Self::Builder, nulls: Option<NullBuffer>, ty: &SqlType) -> Result<ArrayRef> {
        IntervalMonthDayNano::finish(builder, nulls, ty)
    }
}

impl<'a> Input<'a> for bool {
    type Source = &'a BooleanBuffer;

    fn source(array: &'a ArrayRef) -> Self::Source {
        array.as_boolean().values()
    }

    #[inline]
    fn read(source: &Self::Source, index: usize) -> Self {
        source.value(index)
    }
}

impl Output for bool {
    type Builder = BooleanBufferBuilder;

    fn builder(rows: usize) -> Self::Builder {
        BooleanBufferBuilder::new(rows)
    }

    #[inline]
    fn push(self, builder: &mut Self::Builder) {
        builder.append(self);
    }

    fn skip(builder: &mut Self::Builder) {
        builder.append(false);
    }

    fn finish(
        mut builder: Self::Builder,
        nulls: Option<NullBuffer>,
        _: &SqlType,
    ) -> Result<ArrayRef> {
        Ok(Arc::new(BooleanArray::new(builder.finish(), nulls)))
    }
}

impl<'a> Input<'a> for &'a str {
    type Source = &'a StringViewArray;

    fn source(array: &'a ArrayRef) -> Self::Source {
        array.as_string_view()
    }

    #[inline]
    fn read(source: &Self::Source, index: usize) -> Self {
        source.value(index)
    }
}

impl<'a> Input<'a> for &'a [u8] {
    type Source = &'a BinaryViewArray;

    fn source(array: &'a ArrayRef) -> Self::Source {
        array.as_binary_view()
    }

    #[inline]
    fn read(source: &Self::Source, index: usize) -> Self {
        source.value(index)
    }
}

macro_rules! views {
    ($builder:ty: $($output:ty),*) => {$(
        impl Output for $output {
            type Builder = $builder;

            fn builder(rows: usize) -> $builder {
                <$builder>::with_capacity(rows)
            }

            #[inline]
            fn push(self, builder: &mut $builder) {
                builder.append_value(&self[..]);
            }

            fn skip(builder: &mut $builder) {
                builder.append_null();
            }

            fn finish(mut builder: $builder, _: Option<NullBuffer>, _: &SqlType) -> Result<ArrayRef> {
                Ok(Arc::new(builder.finish()))
            }
        }
    )*};
}

views!(StringViewBuilder: &str, String, Cow<'_, str>);
views!(BinaryViewBuilder: &[u8], Vec<u8>);

impl<'a> Input<'a> for Value {
    type Source = &'a ArrayRef;

    fn source(array: &'a ArrayRef) -> Self::Source {
        array
    }

    fn read(source: &Self::Source, index: usize) -> Self {
        Value::from_array(source.as_ref(), index)
    }
}

impl Output for Value {
    type Builder = Vec<Value>;

    fn builder(rows: usize) -> Self::Builder {
        Vec::with_capacity(rows)
    }

    fn push(self, builder: &mut Self::Builder) {
        builder.push(self);
    }

    fn skip(builder: &mut Self::Builder) {
        builder.push(Value::Null);
    }

    fn finish(builder: Self::Builder, _: Option<NullBuffer>, ty: &SqlType) -> Result<ArrayRef> {
        array_of(builder, ty)
    }
}

/// For functions that are not strict, which see their null arguments.
impl<'a, T: Input<'a>> Input<'a> for Option<T> {
    type Source = (T::Source, Option<&'a NullBuffer>);

    fn source(array: &'a ArrayRef) -> Self::Source {
        (T::source(array), array.nulls())
    }

    #[inline]
    fn read((values, nulls): &Self::Source, index: usize) -> Self {
        nulls.is_none_or(|nulls| nulls.is_valid(index)).then(|| T::read(values, index))
    }
}

impl<T: Output> Output for Option<T> {
    type Builder = (T::Builder, BooleanBufferBuilder);

    fn builder(rows: usize) -> Self::Builder {
        (T::builder(rows), BooleanBufferBuilder::new(rows))
    }

    #[inline]
    fn push(self, (values, valid): &mut Self::Builder) {
        valid.append(self.is_some());
        match self {
            Some(value) => value.push(values),
            None => T::skip(values),
        }
    }

    fn skip(builder: &mut Self::Builder) {
        None::<T>.push(builder);
    }

    fn finish(
        (values, mut valid): Self::Builder,
        _: Option<NullBuffer>,
        ty: &SqlType,
    ) -> Result<ArrayRef> {
        let nulls = NullBuffer::new(valid.finish());
        T::finish(values, (nulls.null_count() > 0).then_some(nulls), ty)
    }
}
