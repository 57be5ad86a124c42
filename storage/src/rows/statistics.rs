//! Statistics that every write keeps up, so that nobody has to ask for them.
//!
//! Each run is summarized as it is written, and summaries merge: counts add, bounds widen, and a
//! HyperLogLog sketch takes the larger of each register. Deletes only lower the row count.

use std::cmp::Ordering;
use std::sync::{Arc, OnceLock};

use arrow::array::PrimitiveArray;
use arrow::array::{Array, ArrayRef, AsArray, GenericByteViewArray, downcast_primitive_array};
use arrow::compute::{max, max_string_view, min, min_string_view};
use arrow::datatypes::{ArrowNativeType, ArrowPrimitiveType, ByteViewType, DataType};
use serde::{Deserialize, Serialize};
use threescore_types::{SqlType, Value};
use xxhash_rust::xxh3::xxh3_64;

use crate::catalog::{Field, FieldId};
use crate::format::hash::mix;
use crate::format::records::Bounds;
use crate::format::value;

/// 2,048 registers: a standard error of 2.3%.
const REGISTER_BITS: u32 = 11;
const REGISTERS: usize = 1 << REGISTER_BITS;
/// Longer text is not kept as a bound.
const BOUND_BYTES_MAX: usize = 256;

/// Estimates for the planner. Only `rows` is exact.
#[derive(Debug, Clone)]
pub struct TableStatistics {
    pub rows: u64,
    pub columns: Vec<ColumnStatistics>,
}

#[derive(Debug, Clone)]
pub struct ColumnStatistics {
    /// NULL is not counted.
    pub distinct: u64,
    pub nulls: u64,
    pub min: Option<Value>,
    pub max: Option<Value>,
}

/// Of all rows written, whether deleted since or not.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub(crate) struct Summary {
    pub rows: u64,
    /// In the order of their ids.
    fields: Vec<FieldSummary>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct FieldSummary {
    field: FieldId,
    /// Fewer than the summary's when the field was added later.
    rows: u64,
    nulls: u64,
    sketch: Arc<Sketch>,
    bounds: Option<Bounds>,
}

impl Summary {
    pub fn new(rows: usize, mut fields: Vec<FieldSummary>) -> Self {
        for summary in &mut fields {
            summary.bounds = summary.bounds.take().map(Bounds::shortened);
        }
        fields.sort_by_key(|summary| summary.field);
        Self { rows: rows as u64, fields }
    }

    pub fn merge(&mut self, other: &Summary) {
        self.rows += other.rows;
        for theirs in &other.fields {
            match self.fields.binary_search_by_key(&theirs.field, |ours| ours.field) {
                Ok(index) => self.fields[index].merge(theirs),
                Err(index) => self.fields.insert(index, theirs.clone()),
            }
        }
    }

    fn field(&self, id: FieldId) -> Option<&FieldSummary> {
        let index = self.fields.binary_search_by_key(&id, |summary| summary.field).ok()?;
        Some(&self.fields[index])
    }

    fn nulls(&self, field: &Field) -> u64 {
        let (rows, nulls) = self.field(field.id).map_or((0, 0), |it| (it.rows, it.nulls));
        nulls + if field.fill.is_null() { self.rows - rows } else { 0 }
    }

    pub fn has_nulls(&self, field: &Field) -> bool {
        self.nulls(field) > 0
    }

    pub fn distinct(&self, field: &Field) -> u64 {
        self.field(field.id).map_or(0, FieldSummary::distinct)
    }

    /// Of one column, from each summary with its field there, scaled to the rows that are left.
    pub fn estimate(parts: &[(&Summary, &Field)], live_rows: u64) -> ColumnStatistics {
        let mut fields = parts.iter().filter_map(|(summary, field)| summary.field(field.id));
        let mut merged = fields.next().cloned();
        merged.iter_mut().for_each(|merged| fields.by_ref().for_each(|other| merged.merge(other)));
        let mut distinct = merged.as_ref().map_or(0, FieldSummary::distinct);
        let mut bounds = merged.and_then(|it| it.bounds);
        let filled = parts.iter().find(|(summary, field)| {
            !field.fill.is_null() && summary.rows > summary.field(field.id).map_or(0, |it| it.rows)
        });
        if let Some((_, field)) = filled {
            distinct += 1;
            widen(&mut bounds, Bounds::of_constant(&field.fill, &field.ty).as_ref());
        }
        if let Some(Bounds { min: Value::Int(min), max: Value::Int(max) }) = &bounds {
            distinct = distinct.min(max.abs_diff(*min).saturating_add(1));
        }
        let rows: u64 = parts.iter().map(|(summary, _)| summary.rows).sum();
        let nulls: u64 = parts.iter().map(|(summary, field)| summary.nulls(field)).sum();
        let nulls = (nulls as f64 / rows.max(1) as f64 * live_rows as f64).round() as u64;
        let (min, max) = bounds.map(|it| (it.min, it.max)).unzip();
        ColumnStatistics { distinct: distinct.min(live_rows - nulls), nulls, min, max }
    }
}

impl FieldSummary {
    /// All but the bounds.
    pub fn count(field: FieldId, arrays: &[ArrayRef]) -> Self {
        let mut sketch = Sketch { registers: vec![0; REGISTERS], estimate: OnceLock::new() };
        arrays.iter().for_each(|array| sketch.add(array));
        Self {
            field,
            rows: arrays.iter().map(|array| array.len() as u64).sum(),
            nulls: arrays.iter().map(|array| array.null_count() as u64).sum(),
            sketch: Arc::new(sketch),
            bounds: None,
        }
    }

    pub fn distinct(&self) -> u64 {
        *self.sketch.estimate.get_or_init(|| self.sketch.count())
    }

    pub fn widen(&mut self, bounds: Option<&Bounds>) {
        widen(&mut self.bounds, bounds);
    }

    fn merge(&mut self, other: &FieldSummary) {
        self.rows += other.rows;
        self.nulls += other.nulls;
        self.widen(other.bounds.as_ref());
        let pairs = self.sketch.registers.iter().zip(&other.sketch.registers);
        let registers: Vec<u8> = pairs.map(|(ours, theirs)| *ours.max(theirs)).collect();
        if registers != self.sketch.registers {
            self.sketch = Arc::new(Sketch { registers, estimate: OnceLock::new() });
        }
    }
}

pub(super) fn widen(bounds: &mut Option<Bounds>, other: Option<&Bounds>) {
    let Some(other) = other else { return };
    let Some(bounds) = bounds else { return *bounds = Some(other.clone()) };
    if other.min.compare(&bounds.min).is_lt() {
        bounds.min = other.min.clone();
    }
    if other.max.compare(&bounds.max).is_gt() {
        bounds.max = other.max.clone();
    }
}

/// Whether the type has an order that is cheap to keep bounds in.
fn has_bounds(ty: &SqlType) -> bool {
    use SqlType::*;
    !matches!(ty, Json | Jsonb | Bytea | Interval | Record(_) | Void | Collated(..))
        && ty.element().is_none()
}

pub(super) fn bounds_of(array: &ArrayRef, ty: &SqlType) -> Option<Bounds> {
    fn primitive<T: ArrowPrimitiveType>(array: &PrimitiveArray<T>) -> Option<Bounds> {
        let both = PrimitiveArray::<T>::from_iter_values([min(array)?, max(array)?]);
        Some(Bounds { min: Value::from_array(&both, 0), max: Value::from_array(&both, 1) })
    }
    let by_value = || {
        let values = (0..array.len()).map(|row| Value::from_array(array, row));
        let values = values.filter(|value| !value.is_null());
        let order = |left: &Value, right: &Value| -> Ordering { left.compare(right) };
        Some(Bounds { min: values.clone().min_by(order)?, max: values.max_by(order)? })
    };
    if !has_bounds(ty) {
        return None;
    }
    // Arrow's order of floats is not SQL's.
    if array.data_type().is_floating() {
        return by_value();
    }
    downcast_primitive_array!(
        array => primitive(array),
        DataType::Utf8View => {
            let strings = array.as_string_view();
            let text = |text: &str| Value::Text(text.to_owned());
            Some(Bounds { min: text(min_string_view(strings)?), max: text(max_string_view(strings)?) })
        }
        _ => by_value(),
    )
}

impl Bounds {
    pub(super) fn of_constant(value: &Value, ty: &SqlType) -> Option<Self> {
        (has_bounds(ty) && !value.is_null())
            .then(|| Self { min: value.clone(), max: value.clone() })
    }

    pub(super) fn is_small(&self) -> bool {
        let long = |value: &Value| matches!(value, Value::Text(it) if it.len() > BOUND_BYTES_MAX);
        !long(&self.min) && !long(&self.max)
    }

    /// Good enough for estimates.
    fn shortened(mut self) -> Self {
        for value in [&mut self.min, &mut self.max] {
            if let Value::Text(text) = value {
                *text = text[..text.floor_char_boundary(BOUND_BYTES_MAX)].to_owned();
            }
        }
        self
    }
}

/// HyperLogLog (Flajolet, Fusy, Gandouet and Meunier, 2007).
#[derive(Debug, Serialize, Deserialize)]
struct Sketch {
    registers: Vec<u8>,
    #[serde(skip)]
    estimate: OnceLock<u64>,
}

impl Sketch {
    fn add(&mut self, array: &ArrayRef) {
        match (array.data_type(), array.data_type().primitive_width()) {
            (DataType::Utf8View, _) => self.add_views(array.as_string_view()),
            (DataType::BinaryView, _) => self.add_views(array.as_binary_view()),
            (_, Some(2)) => self.add_words(array, |word: u16| mix(word.into())),
            (_, Some(4)) => self.add_words(array, |word: u32| mix(word.into())),
            (_, Some(8)) => self.add_words(array, mix),
            _ => {
                let mut bytes = Vec::new();
                self.add_rows(array, |row| {
                    bytes.clear();
                    value::encode(&Value::from_array(array, row), &mut bytes);
                    xxh3_64(&bytes)
                });
            }
        }
    }

    fn add_words<T: ArrowNativeType>(&mut self, array: &ArrayRef, hash: impl Fn(T) -> u64) {
        let data = array.to_data();
        let words = data.buffer::<T>(0);
        self.add_rows(array, |row| hash(words[row]));
    }

    fn add_views<T: ByteViewType>(&mut self, array: &GenericByteViewArray<T>) {
        const INLINE_BYTES_MAX: u32 = 12;
        let views = array.views();
        self.add_rows(array, |row| match views[row] {
            view if view as u32 <= INLINE_BYTES_MAX => mix(view as u64 ^ mix((view >> 64) as u64)),
            _ => xxh3_64(array.value(row).as_ref()),
        });
    }

    fn add_rows(&mut self, array: &dyn Array, mut hash_row: impl FnMut(usize) -> u64) {
        let registers = &mut self.registers[..REGISTERS];
        let add = |row| {
            let hash = hash_row(row);
            let register = &mut registers[(hash >> (64 - REGISTER_BITS)) as usize];
            let rank = (hash | 1 << (64 - REGISTER_BITS)).trailing_zeros() as u8 + 1;
            if rank > *register {
                *register = rank;
            }
        };
        match array.nulls() {
            Some(nulls) => nulls.valid_indices().for_each(add),
            None => (0..array.len()).for_each(add),
        }
    }

    fn count(&self) -> u64 {
        let size = REGISTERS as f64;
        let sum: f64 = self.registers.iter().map(|&rank| 1.0 / (1_u64 << rank) as f64).sum();
        let empty = self.registers.iter().filter(|&&rank| rank == 0).count();
        let estimate = 0.7213 / (1.0 + 1.079 / size) * size * size / sum;
        // Few values are better counted by the registers that they have left empty.
        if estimate <= 2.5 * size && empty > 0 {
            return (size * (size / empty as f64).ln()).round() as u64;
        }
        estimate.round() as u64
    }
}
