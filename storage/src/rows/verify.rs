//! Compares a stored run with its manifest, its table's definition and its indexes.

use arrow::array::ArrayRef;
use threescore_types::{Result, SqlError, Value, sql_error};

use super::statistics::bounds_of;
use super::{Chunk, Index, KeyColumn, Keys, Piece, StoredRun};
use crate::catalog::{Distribution, Field, Table};
use crate::format::hash;
use crate::transaction::Interrupt;

/// For the rows of one partition.
#[derive(Clone, Copy)]
pub(crate) struct Verifier<'a> {
    pub table: &'a Table,
    pub partition: usize,
    pub interrupt: Interrupt<'a>,
}

impl Verifier<'_> {
    pub fn run(self, run: &StoredRun) -> Result<()> {
        run.pieces.iter().enumerate().try_for_each(|(group, piece)| {
            run.file.verify_checksums(group)?;
            self.piece(piece, &run.file.place())
        })
    }

    /// Decodes each column, and checks that each row is where a query would look for it.
    pub fn piece(self, piece: &Piece, place: &str) -> Result<()> {
        let (table, fields) = (self.table, self.table.partitions[self.partition].fields());
        let chunk = Chunk::new(piece, fields);
        let read = |column: usize| -> Result<ArrayRef> {
            (self.interrupt)()?;
            Ok(chunk.segment(column)?.decode(0..chunk.rows()))
        };
        let fault = |what: &str| Err(sql_error!(DataCorrupted, "{place} has {what}"));
        for (column, Field { ty, .. }) in fields.iter().enumerate() {
            if let (Some(found), Some((min, max))) =
                (bounds_of(&read(column)?, ty), chunk.bounds(column))
                && (found.min.compare(&min).is_lt() || found.max.compare(&max).is_gt())
            {
                return fault("a value outside its recorded bounds");
            }
        }
        let live = || (0..chunk.rows()).filter(|&row| piece.is_live(row));
        if let Distribution::Hash(key) = &table.distribution {
            let key: Vec<usize> = key.iter().filter_map(|id| table.column_index(*id)).collect();
            let arrays = key.iter().map(|&column| read(column)).collect::<Result<Vec<_>>>()?;
            let key: Vec<_> = arrays.iter().zip(key.iter().map(|&it| &fields[it].ty)).collect();
            let mut homes = Vec::new();
            hash::distribute(&key, chunk.rows(), &mut homes);
            if live().any(|row| usize::from(homes[row]) != piece.layout().distribution_at(row)) {
                return fault("a row in the wrong distribution");
            }
        }
        if let Some((partitioning, column)) = table.partitioned_on() {
            let (values, ty) = (read(column)?, &fields[column].ty);
            let home = |row| partitioning.partition_of(&Value::from_array(&values, row), ty);
            if live().any(|row| home(row) != self.partition) {
                return fault("a row in the wrong partition");
            }
        }
        Ok(())
    }

    /// Says whether the table still has its columns; if not, nothing reads it.
    pub fn index(self, run: &StoredRun, index: &Index) -> Result<bool> {
        let (fields, record) = (self.table.partitions[self.partition].fields(), &index.record);
        let column = |(id, ty): &_| fields.iter().position(|it| it.id == *id && it.ty == *ty);
        let Some(columns) = record.on.iter().map(column).collect::<Option<Vec<_>>>() else {
            return Ok(false);
        };
        let mut keys = Keys::default();
        for chunk in run.pieces.iter().map(|piece| Chunk::new(piece, fields)) {
            (self.interrupt)()?;
            let decode = |&column: &usize| Ok(chunk.segment(column)?.decode(0..chunk.rows()));
            let arrays = columns.iter().map(decode).collect::<Result<Vec<_>>>()?;
            let parts = arrays.iter().zip(&record.on);
            let parts = parts.map(|(values, (_, ty))| KeyColumn { values, ty, descending: false });
            keys.extend(&parts.collect::<Vec<_>>())?;
        }
        let (order, mut cursor) = (keys.order(), index.cursor());
        let key = |position: Option<&u32>| position.map(|&position| keys.get(position as usize));
        if record.entries != order.len() as u64
            || key(order.first()) != Some(&record.first)
            || key(order.last()) != Some(&record.last)
        {
            return Err(self.mismatch(run, &columns));
        }
        cursor.seek(&[])?;
        for &position in &order {
            if cursor.current() != Some((keys.get(position as usize), position)) {
                return Err(self.mismatch(run, &columns));
            }
            cursor.advance()?;
        }
        cursor.current().map_or(Ok(true), |_| Err(self.mismatch(run, &columns)))
    }

    fn mismatch(self, run: &StoredRun, columns: &[usize]) -> SqlError {
        let names: Vec<_> = columns.iter().map(|&it| &*self.table.columns[it].name).collect();
        let (names, place) = (names.join(", "), run.file.place());
        sql_error!(DataCorrupted, "the index on ({names}) does not match the rows of {place}")
    }
}
