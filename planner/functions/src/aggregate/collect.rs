//! Keeping the rows of each group until the end, for aggregates that need them all.
//!
//! This is also what gives any aggregate DISTINCT and ORDER BY. Duplicates are dropped as they
//! arrive, so memory follows the distinct rows. The exported state is a list of each input column.

use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, ListArray, UInt32Array, UInt64Array, new_empty_array,
};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{SortOptions, concat, take};
use arrow::datatypes::{DataType, Field};
use arrow::row::{RowConverter, Rows as Encoded, SortField};
use hashbrown::hash_table::{Entry, HashTable};
use threescore_types::{Result, SqlError, SqlType, sql_error};

use super::AggregateFunction;
use super::fold::{Fold, Rows};
use crate::{Context, ScalarFunction, Sorter, Vector, comparison_key};

const ASCENDING: SortOptions = SortOptions { descending: false, nulls_first: false };

/// Computes each group's result from its rows.
pub(super) type Finish = fn(&Gathered) -> Result<ArrayRef>;

/// The rows kept, group by group and in order within each.
pub(super) struct Gathered<'a> {
    pub function: &'a AggregateFunction,
    pub context: &'a Context,
    /// The arguments, then the keys of the order.
    pub columns: Vec<ArrayRef>,
    /// Where each group starts, and where the last ends.
    offsets: Vec<usize>,
    pub order: &'a Keys,
}

impl Gathered<'_> {
    pub fn groups(&self) -> impl ExactSizeIterator<Item = Range<usize>> {
        self.offsets.windows(2).map(|ends| ends[0]..ends[1])
    }

    /// One list of the column's values for each group.
    pub fn lists(&self, index: usize) -> Result<ListArray> {
        let values = self.columns[index].clone();
        if i32::try_from(values.len()).is_err() {
            return Err(sql_error!(ProgramLimitExceeded, "array size exceeds the maximum allowed"));
        }
        let field = Arc::new(Field::new_list_field(values.data_type().clone(), true));
        let offsets = OffsetBuffer::from_lengths(self.groups().map(|rows| rows.len()));
        Ok(ListArray::try_new(field, offsets, values, None)?)
    }
}

pub(super) fn finish_by_reducing(gathered: &Gathered) -> Result<ArrayRef> {
    let fold = gathered.function.reducing_fold();
    let mut fold = fold.ok_or_else(|| SqlError::internal("the aggregate does not reduce"))?;
    let groups = gathered.groups().enumerate().flat_map(|(group, rows)| rows.map(move |_| group));
    let count = gathered.groups().len();
    fold.grow(count);
    fold.update(&gathered.columns, &Rows::grouped(&groups.collect::<Vec<_>>(), count))?;
    fold.results()
}

/// Turns some of the input columns into bytes that compare as SQL does.
pub(super) struct Keys {
    columns: Range<usize>,
    functions: Vec<Option<Arc<ScalarFunction>>>,
    converter: RowConverter,
}

impl Keys {
    fn new(first: usize, keys: &[(SqlType, SortOptions)]) -> Result<Self> {
        let functions =
            keys.iter().map(|(ty, _)| comparison_key(ty)).collect::<Result<Vec<_>>>()?;
        let fields = keys.iter().zip(&functions).map(|((ty, options), function)| {
            let ty = function.as_ref().map_or(ty, |function| &function.returns);
            SortField::new_with_options(ty.arrow(), *options)
        });
        let converter = RowConverter::new(fields.collect())?;
        Ok(Self { columns: first..first + keys.len(), functions, converter })
    }

    /// Encodes one column for each key.
    pub fn encode(&self, columns: &[ArrayRef], context: &Context) -> Result<Encoded> {
        let keys = columns.iter().zip(&self.functions).map(|(column, function)| match function {
            Some(function) => {
                Ok(function.call(&[Vector::array(column.clone())], column.len(), context)?.array)
            }
            None => Ok(column.clone()),
        });
        Ok(self.converter.convert_columns(&keys.collect::<Result<Vec<_>>>()?)?)
    }
}

/// The distinct keys met so far, one for each row kept.
struct Seen {
    keys: Keys,
    encoded: Encoded,
    /// Positions among the rows kept.
    table: HashTable<usize>,
    hasher: foldhash::fast::RandomState,
}

pub(super) struct Collect {
    function: AggregateFunction,
    context: Arc<Context>,
    finish: Finish,
    types: Vec<DataType>,
    order: Keys,
    seen: Option<Seen>,
    /// For each input column, the pieces kept of each batch.
    pieces: Vec<Vec<ArrayRef>>,
    piece_bytes: usize,
    /// The group of each row kept.
    groups: Vec<usize>,
    group_count: usize,
}

impl Collect {
    /// If the result `shows_order` and none is given, DISTINCT sorts by the arguments.
    pub fn new(
        function: &AggregateFunction,
        distinct: bool,
        order: &[(SqlType, SortOptions)],
        shows_order: bool,
        finish: Finish,
        context: &Arc<Context>,
    ) -> Result<Self> {
        let arguments: Vec<_> =
            function.arguments.iter().map(|ty| (ty.clone(), ASCENDING)).collect();
        let types: Vec<_> = arguments.iter().chain(order).map(|(ty, _)| ty.arrow()).collect();
        let seen = distinct.then(|| Keys::new(0, &arguments)).transpose()?.map(|keys| Seen {
            encoded: keys.converter.empty_rows(0, 0),
            keys,
            table: HashTable::new(),
            hasher: Default::default(),
        });
        let order = match order {
            [] if distinct && shows_order => Keys::new(0, &arguments)?,
            // A sort key has the type of its expression, which may not be that of the argument.
            _ if function.ordered_set && order.len() <= arguments.len() => {
                let first = arguments.len() - order.len();
                let keys =
                    arguments[first..].iter().zip(order).map(|((ty, _), key)| (ty.clone(), key.1));
                Keys::new(first, &keys.collect::<Vec<_>>())?
            }
            _ => Keys::new(arguments.len(), order)?,
        };
        let (function, context, pieces) =
            (function.clone(), context.clone(), vec![Vec::new(); types.len()]);
        let (piece_bytes, groups, group_count) = (0, Vec::new(), 0);
        Ok(Self {
            function,
            context,
            finish,
            types,
            order,
            seen,
            pieces,
            piece_bytes,
            groups,
            group_count,
        })
    }

    /// Keeps these rows of the inputs, each given with its group, unless they are duplicates.
    fn keep(
        &mut self,
        inputs: &[ArrayRef],
        rows: impl Iterator<Item = (usize, usize)>,
    ) -> Result<()> {
        let mut kept = Vec::new();
        let incoming =
            (self.seen.as_ref()).map(|seen| seen.keys.encode(inputs, &self.context)).transpose()?;
        for (row, group) in rows {
            if let (Some(Seen { encoded, table, hasher, .. }), Some(incoming)) =
                (&mut self.seen, &incoming)
            {
                let identity = |position: &usize| (self.groups[*position], encoded.row(*position));
                let wanted = (group, incoming.row(row));
                let is_same = |position: &usize| identity(position) == wanted;
                let hash_of = |position: &usize| hasher.hash_one(identity(position));
                match table.entry(hasher.hash_one(wanted), is_same, hash_of) {
                    Entry::Occupied(_) => continue,
                    Entry::Vacant(vacant) => vacant.insert(self.groups.len()),
                };
                encoded.push(wanted.1);
            }
            kept.push(row as u64);
            self.groups.push(group);
        }
        if !kept.is_empty() {
            let kept = UInt64Array::from(kept);
            for (pieces, input) in self.pieces.iter_mut().zip(inputs) {
                let piece = detach(take(input, &kept, None)?);
                self.piece_bytes += piece.get_array_memory_size();
                pieces.push(piece);
            }
        }
        Ok(())
    }

    fn columns(&self) -> Result<Vec<ArrayRef>> {
        let whole = |(pieces, ty): (&Vec<ArrayRef>, &DataType)| match pieces.as_slice() {
            [] => Ok(new_empty_array(ty)),
            _ => Ok(concat(&pieces.iter().map(AsRef::as_ref).collect::<Vec<_>>())?),
        };
        self.pieces.iter().zip(&self.types).map(whole).collect()
    }

    /// The rows group by group, by a counting sort that keeps their order of arrival.
    fn gather(&self, is_sorted: bool) -> Result<Gathered<'_>> {
        let count = self.group_count;
        if self.groups.len() > u32::MAX as usize {
            let most = u32::MAX;
            return Err(sql_error!(ProgramLimitExceeded, "an aggregate keeps at most {most} rows"));
        }
        let mut offsets = vec![0; count + 1];
        self.groups.iter().for_each(|group| offsets[group + 1] += 1);
        (0..count).for_each(|group| offsets[group + 1] += offsets[group]);
        let (mut next, mut positions) = (offsets.clone(), vec![0; offsets[count]]);
        for (position, &group) in self.groups.iter().enumerate() {
            positions[next[group]] = position as u32;
            next[group] += 1;
        }
        let columns = self.columns()?;
        if is_sorted && !self.order.columns.is_empty() {
            let keys = self.order.encode(&columns[self.order.columns.clone()], &self.context)?;
            let mut sorter = Sorter::new(&keys);
            offsets
                .windows(2)
                .for_each(|ends| sorter.sort(&mut positions[ends[0]..ends[1]], |_| {}));
        }
        let positions = UInt32Array::from(positions);
        let columns = columns.iter().map(|column| take(column, &positions, None));
        let columns = columns.collect::<Result<_, _>>()?;
        Ok(Gathered {
            function: &self.function,
            context: &self.context,
            columns,
            offsets,
            order: &self.order,
        })
    }
}

/// Copies the strings that a piece uses, so that it does not keep its whole batch alive.
fn detach(piece: ArrayRef) -> ArrayRef {
    match piece.data_type() {
        DataType::Utf8View => Arc::new(piece.as_string_view().gc()),
        DataType::BinaryView => Arc::new(piece.as_binary_view().gc()),
        _ => piece,
    }
}

impl Fold for Collect {
    fn grow(&mut self, group_count: usize) {
        self.group_count = group_count;
    }

    fn update(&mut self, inputs: &[ArrayRef], rows: &Rows) -> Result<()> {
        self.keep(inputs, (0..rows.length).map(|row| (row, rows.group(row))))
    }

    fn export(&self) -> Result<Vec<ArrayRef>> {
        let gathered = self.gather(false)?;
        (0..self.types.len())
            .map(|index| Ok(Arc::new(gathered.lists(index)?) as ArrayRef))
            .collect()
    }

    fn merge(&mut self, states: &[ArrayRef], rows: &Rows) -> Result<()> {
        let elements = |state: &ArrayRef| {
            let (lists, ends) = (state.as_list::<i32>(), state.as_list::<i32>().value_offsets());
            lists.values().slice(ends[0] as usize, (ends[lists.len()] - ends[0]) as usize)
        };
        let inputs: Vec<_> = states.iter().map(elements).collect();
        let lengths = states[0].as_list::<i32>().offsets().lengths().enumerate();
        let groups = lengths.flat_map(|(row, length)| std::iter::repeat_n(rows.group(row), length));
        self.keep(&inputs, groups.enumerate())
    }

    fn results(&self) -> Result<ArrayRef> {
        (self.finish)(&self.gather(true)?)
    }

    fn size_bytes(&self) -> usize {
        let seen =
            self.seen.as_ref().map_or(0, |seen| seen.encoded.size() + seen.table.allocation_size());
        self.piece_bytes + self.groups.capacity() * size_of::<usize>() + seen
    }
}
