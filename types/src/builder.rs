//! Building a column of any type, one value at a time.

use std::mem::take;
use std::sync::Arc;

use arrow::array::{
    ArrayData, ArrayRef, BinaryViewBuilder, BooleanArray, BooleanBufferBuilder, NullBufferBuilder,
    StringViewBuilder, make_array,
};
use arrow::buffer::Buffer;
use arrow::datatypes::{DataType, IntervalMonthDayNano, i256};

use crate::input::{parse_float, parse_integer};
use crate::{
    Result, SqlError, SqlType, TextStyle, Value, datetime, decimal, fit_text, parse_binary,
    parse_text, sql_error,
};

const UUID_BYTES: usize = 16;

/// Collects values into an array of exactly [`SqlType::arrow`].
///
/// Text for the common types is parsed straight into place, without allocating.
pub struct ColumnBuilder {
    ty: SqlType,
    values: Values,
    nulls: NullBufferBuilder,
}

/// The values so far, by their layout in memory.
enum Values {
    Bool(BooleanBufferBuilder),
    Bits16(Vec<i16>),
    Bits32(Vec<i32>),
    Bits64(Vec<i64>),
    Bits128(Vec<i128>),
    Bits256(Vec<i256>),
    Float32(Vec<f32>),
    Float64(Vec<f64>),
    Interval(Vec<IntervalMonthDayNano>),
    Uuid(Vec<u8>),
    Text(StringViewBuilder),
    Bytes(BinaryViewBuilder),
    List { ends: Vec<i32>, elements: Box<ColumnBuilder> },
    Record(Vec<ColumnBuilder>),
}

impl Values {
    fn new(ty: &SqlType, capacity: usize) -> Self {
        if let Some(element) = ty.element() {
            let elements = Box::new(ColumnBuilder::new(element, capacity));
            return Self::List { ends: Vec::with_capacity(capacity), elements };
        }
        if let SqlType::Record(fields) = ty {
            let builders = fields.iter().map(|field| ColumnBuilder::new(&field.ty, capacity));
            return Self::Record(builders.collect());
        }
        match ty.arrow() {
            DataType::Boolean => Self::Bool(BooleanBufferBuilder::new(capacity)),
            DataType::Int16 => Self::Bits16(Vec::with_capacity(capacity)),
            DataType::Int32 | DataType::Date32 => Self::Bits32(Vec::with_capacity(capacity)),
            DataType::Decimal128(..) => Self::Bits128(Vec::with_capacity(capacity)),
            DataType::Decimal256(..) => Self::Bits256(Vec::with_capacity(capacity)),
            DataType::Float32 => Self::Float32(Vec::with_capacity(capacity)),
            DataType::Float64 => Self::Float64(Vec::with_capacity(capacity)),
            DataType::Interval(_) => Self::Interval(Vec::with_capacity(capacity)),
            DataType::FixedSizeBinary(_) => Self::Uuid(Vec::with_capacity(capacity * UUID_BYTES)),
            DataType::Utf8View => Self::Text(StringViewBuilder::with_capacity(capacity)),
            DataType::BinaryView => Self::Bytes(BinaryViewBuilder::with_capacity(capacity)),
            _ => Self::Bits64(Vec::with_capacity(capacity)),
        }
    }
}

impl ColumnBuilder {
    pub fn new(ty: &SqlType, capacity: usize) -> Self {
        let values = Values::new(ty, capacity);
        Self { ty: ty.clone(), values, nulls: NullBufferBuilder::new(capacity) }
    }

    pub fn len(&self) -> usize {
        self.nulls.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn push_null(&mut self) {
        match &mut self.values {
            Values::Bool(values) => values.append(false),
            Values::Bits16(values) => values.push(0),
            Values::Bits32(values) => values.push(0),
            Values::Bits64(values) => values.push(0),
            Values::Bits128(values) => values.push(0),
            Values::Bits256(values) => values.push(i256::ZERO),
            Values::Float32(values) => values.push(0.0),
            Values::Float64(values) => values.push(0.0),
            Values::Interval(values) => values.push(IntervalMonthDayNano::ZERO),
            Values::Uuid(values) => values.extend([0; UUID_BYTES]),
            Values::Text(values) => values.append_null(),
            Values::Bytes(values) => values.append_null(),
            Values::List { ends, .. } => ends.push(ends.last().copied().unwrap_or(0)),
            Values::Record(fields) => fields.iter_mut().for_each(Self::push_null),
        }
        self.nulls.append_null();
    }

    /// The value must already be of the column's type: nothing is cast.
    pub fn push_value(&mut self, value: &Value) -> Result<()> {
        match (&mut self.values, value) {
            (_, Value::Null) => {
                self.push_null();
                return Ok(());
            }
            (Values::Bool(values), Value::Bool(truth)) => values.append(*truth),
            (Values::Bits16(values), Value::Int(number)) => values.push(narrow(*number, &self.ty)?),
            (Values::Bits32(values), Value::Int(number)) => values.push(narrow(*number, &self.ty)?),
            (Values::Bits64(values), Value::Int(number)) => values.push(*number),
            (Values::Bits64(values), Value::Decimal(digits)) => {
                values.push(digits.as_i128() as i64)
            }
            (Values::Bits128(values), Value::Decimal(digits)) => values.push(digits.as_i128()),
            (Values::Bits256(values), Value::Decimal(digits)) => values.push(*digits),
            (Values::Float32(values), Value::Float(number)) => values.push(*number as f32),
            (Values::Float64(values), Value::Float(number)) => values.push(*number),
            (Values::Interval(values), Value::Interval(span)) => values.push((*span).into()),
            (Values::Uuid(values), Value::Bytes(bytes)) if bytes.len() == UUID_BYTES => {
                values.extend_from_slice(bytes);
            }
            (Values::Text(values), Value::Text(text)) => values.append_value(text),
            (Values::Bytes(values), Value::Bytes(bytes)) => values.append_value(bytes),
            (Values::List { ends, elements }, Value::List(items)) => {
                items.iter().try_for_each(|item| elements.push_value(item))?;
                ends.push(i32::try_from(elements.len()).map_err(|_| {
                    sql_error!(ProgramLimitExceeded, "array size exceeds the maximum allowed")
                })?);
            }
            (Values::Record(fields), Value::List(items)) if fields.len() == items.len() => {
                fields
                    .iter_mut()
                    .zip(items)
                    .try_for_each(|(field, item)| field.push_value(item))?;
            }
            _ => return Err(SqlError::internal(format!("a value is not of type {}", self.ty))),
        }
        self.nulls.append_non_null();
        Ok(())
    }

    /// Parses and appends, applying the type's modifier as an assignment does.
    #[inline]
    pub fn push_text(&mut self, text: &str, style: &TextStyle) -> Result<()> {
        let ty = &self.ty;
        match (&mut self.values, ty) {
            (Values::Bits32(values), SqlType::Int4) => values.push(parse_integer(text, ty)?),
            (Values::Bits64(values), SqlType::Int8) => values.push(parse_integer(text, ty)?),
            (Values::Float64(values), _) => values.push(parse_float(text, ty)?),
            (Values::Bits32(values), SqlType::Date) => {
                values.push(datetime::parse_date(text, style)?);
            }
            (Values::Bits64(values), SqlType::Numeric(Some(target))) => {
                values.push(match decimal::parse_plain(text, *target) {
                    Some(digits) => digits,
                    None => decimal::parse(text, Some(*target))?.as_i128() as i64,
                });
            }
            (Values::Text(values), _) if ty.is_string() => {
                values.append_value(fit_text(text, ty)?);
            }
            _ => return self.push_value(&parse_text(text, ty, style)?),
        }
        self.nulls.append_non_null();
        Ok(())
    }

    pub fn push_binary(&mut self, bytes: &[u8]) -> Result<()> {
        self.push_value(&parse_binary(bytes, &self.ty)?)
    }

    /// Takes the column, leaving the builder empty and ready for another.
    pub fn finish(&mut self) -> ArrayRef {
        let data = ArrayData::builder(self.ty.arrow()).len(self.len());
        let nulls = self.nulls.finish();
        let data = match &mut self.values {
            Values::Bool(values) => return Arc::new(BooleanArray::new(values.finish(), nulls)),
            Values::Text(values) => return Arc::new(values.finish()),
            Values::Bytes(values) => return Arc::new(values.finish()),
            Values::Bits16(values) => data.add_buffer(Buffer::from_vec(take(values))),
            Values::Bits32(values) => data.add_buffer(Buffer::from_vec(take(values))),
            Values::Bits64(values) => data.add_buffer(Buffer::from_vec(take(values))),
            Values::Bits128(values) => data.add_buffer(Buffer::from_vec(take(values))),
            Values::Bits256(values) => data.add_buffer(Buffer::from_vec(take(values))),
            Values::Float32(values) => data.add_buffer(Buffer::from_vec(take(values))),
            Values::Float64(values) => data.add_buffer(Buffer::from_vec(take(values))),
            Values::Interval(values) => data.add_buffer(Buffer::from_vec(take(values))),
            Values::Uuid(values) => data.add_buffer(Buffer::from_vec(take(values))),
            Values::List { ends, elements } => data
                .add_buffer(std::iter::once(0).chain(take(ends)).collect())
                .add_child_data(elements.finish().to_data()),
            Values::Record(fields) => {
                data.child_data(fields.iter_mut().map(|field| field.finish().to_data()).collect())
            }
        };
        make_array(data.nulls(nulls).build().expect("the buffers were laid out for this type"))
    }
}

fn narrow<T: TryFrom<i64>>(number: i64, ty: &SqlType) -> Result<T> {
    T::try_from(number).map_err(|_| sql_error!(NumericValueOutOfRange, "{ty} out of range"))
}
