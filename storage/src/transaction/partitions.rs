//! SWITCH, SPLIT and MERGE. The first moves no row, and the others only those of the smaller side.

use std::sync::Arc;

use roaring::RoaringBitmap;
use threescore_types::{Result, SqlError, Value};

use super::{Interrupt, LockMode, Reader, Rewrite, Transaction};
use crate::catalog::{Field, Object, Partition, Partitioning, Table};
use crate::format::records::Cause;
use crate::rows::{Chunk, Piece};

impl Reader {
    /// Whether every row of `partition`, whose table has the same columns as `target`, belongs in
    /// the target's partition `number`.
    pub fn belongs_in(&self, partition: &Partition, target: &Table, number: usize) -> Result<bool> {
        Ok(self.strays(partition, target, number)?.iter().all(|(_, rows)| rows.is_empty()))
    }

    /// Each piece, with its live rows that do not belong in partition `number` of `table`.
    fn strays(
        &self,
        partition: &Partition,
        table: &Table,
        number: usize,
    ) -> Result<Vec<(Piece, RoaringBitmap)>> {
        self.require_sound(std::slice::from_ref(partition))?;
        let Some((partitioning, column)) = table.partitioned_on() else { return Ok(Vec::new()) };
        let field = &partition.fields()[column];
        let belongs = |value: &Value| partitioning.partition_of(value, &field.ty) == number;
        let mut strays = Vec::new();
        for contents in self.staging.contents(partition) {
            let nulls_belong = number == 0 || !contents.summary.has_nulls(field);
            for piece in contents.pieces() {
                let (chunk, mut rows) =
                    (Chunk::new(piece, partition.fields()), RoaringBitmap::new());
                let bounds = chunk.bounds(column).filter(|_| nulls_belong);
                if !bounds.is_some_and(|(min, max)| belongs(&min) && belongs(&max)) {
                    let values = chunk.segment(column)?.decode(0..chunk.rows());
                    let live = (0..chunk.rows()).filter(|&row| piece.is_live(row));
                    let outside = live.filter(|&row| !belongs(&Value::from_array(&values, row)));
                    rows.extend(outside.map(|row| row as u32));
                }
                strays.push((piece.clone(), rows));
            }
        }
        Ok(strays)
    }
}

impl Transaction {
    /// Hands a partition to a table with the same columns, in place of one that is dropped.
    pub fn switch(&self, source: &Table, from: usize, target: &Table, to: usize) -> Result<()> {
        let (mut emptied, mut filled) = (source.clone(), target.clone());
        let empty = self.new_partition(&source.partitions[from])?;
        let mut moved = std::mem::replace(&mut emptied.partitions[from], empty);
        let renumbered = moved.fields().iter().zip(&target.columns);
        moved.form.fields =
            renumbered.map(|(it, column)| Field { column: column.id, ..it.clone() }).collect();
        let id = moved.id;
        filled.partitions[to] = moved;

        let mut state = self.0.state.lock();
        state.require_lock(source, LockMode::Exclusive)?;
        state.require_lock(target, LockMode::Exclusive)?;
        let staged = state.staging.partitions.remove(&id);
        state.staging.change_object(source.id, Some(Object::Table(Arc::new(emptied))));
        state.staging.change_object(target.id, Some(Object::Table(Arc::new(filled))));
        if let Some(mut change) = staged {
            change.table = target.id;
            state.staging.partitions.insert(id, change);
        }
        Ok(())
    }

    /// Adds a boundary at `place`, which cuts the partition of that number in two.
    pub fn split(
        &self,
        table: &Table,
        place: usize,
        boundary: Value,
        interrupt: Interrupt,
    ) -> Result<()> {
        let mut next = table.clone();
        edit_boundaries(&mut next, |boundaries| boundaries.insert(place, boundary))?;
        let (reader, old) = (self.reader(), &table.partitions[place]);
        let upper = reader.strays(old, &next, place)?;
        let upper_rows: u64 = upper.iter().map(|(_, rows)| rows.len()).sum();
        let upper_moves = 2 * upper_rows <= reader.rows_in(old);
        let moving = upper.into_iter().map(|(piece, mut staying)| {
            if upper_moves {
                staying ^= RoaringBitmap::from_iter(0..piece.layout().rows() as u32);
            }
            piece.deleted.iter().for_each(|deleted| staying |= &**deleted);
            Piece { deleted: Some(Arc::new(staying)).filter(|it| !it.is_empty()), ..piece }
        });
        let pieces = moving.filter(|piece| piece.live_rows() > 0).collect();
        let (from, partition) = if upper_moves { (place, place + 1) } else { (place + 1, place) };
        next.partitions.insert(partition, self.new_partition(old)?);
        let table = &self.put_table(next)?;
        let rewrite =
            Rewrite { pieces, fields: old.fields(), table, partition, cause: Cause::Build };
        self.rewrite(&rewrite, Some(from), interrupt)
    }

    /// Removes the boundary at `place`, which joins the partition of that number and the next.
    pub fn merge(&self, table: &Table, place: usize, interrupt: Interrupt) -> Result<()> {
        let mut next = table.clone();
        edit_boundaries(&mut next, |boundaries| drop(boundaries.remove(place)))?;
        let reader = self.reader();
        reader.require_sound(&table.partitions[place..=place + 1])?;
        let rows = |number: usize| reader.rows_in(&table.partitions[number]);
        let smaller = next.partitions.remove(place + usize::from(rows(place + 1) <= rows(place)));
        let (pieces, table) = (reader.pieces(&smaller).cloned().collect(), &self.put_table(next)?);
        let rewrite = Rewrite {
            pieces,
            fields: smaller.fields(),
            table,
            partition: place,
            cause: Cause::Build,
        };
        self.rewrite(&rewrite, None, interrupt)
    }

    fn new_partition(&self, like: &Partition) -> Result<Partition> {
        Ok(Partition { id: self.database().files.new_id()?, form: like.form.without_history() })
    }
}

fn edit_boundaries(table: &mut Table, edit: impl FnOnce(&mut Vec<Value>)) -> Result<()> {
    let Some(Partitioning { boundaries, .. }) = &mut table.partitioning else {
        return Err(SqlError::internal("the table is not partitioned"));
    };
    let mut edited = boundaries.to_vec();
    edit(&mut edited);
    *boundaries = edited.into();
    Ok(())
}
