//! What has indexes of its own: a stored run, or a block of the deltastore.

use std::sync::Arc;

use threescore_types::Result;

use super::contents::StoredRun;
use super::index::{Index, Indexes, indexed_fields};
use super::{Chunk, DeltaBlock, Files, KeyColumn, Keys, Piece, RowId, row_id};
use crate::catalog::Field;

#[derive(Clone, Copy)]
pub(crate) enum Source<'a> {
    Run(&'a StoredRun),
    Delta(&'a DeltaBlock, &'a Piece),
}

impl<'a> Source<'a> {
    pub fn pieces(self) -> &'a [Piece] {
        match self {
            Self::Run(run) => &run.pieces,
            Self::Delta(_, piece) => std::slice::from_ref(piece),
        }
    }

    pub fn indexes(self) -> &'a Indexes {
        match self {
            Self::Run(run) => &run.file.indexes,
            Self::Delta(block, _) => &block.indexes,
        }
    }

    /// The place among the pieces, and in that piece, of an index entry's row, unless it is deleted.
    pub fn live(self, position: u32) -> Option<(usize, u32)> {
        let (piece, row) = match self {
            Self::Run(run) => run.locate(position),
            Self::Delta(..) => (0, position as usize),
        };
        self.pieces()[piece].is_live(row).then_some((piece, row as u32))
    }

    pub fn row_id(self, position: u32) -> RowId {
        match self {
            Self::Run(run) => row_id(run.file.run, position),
            Self::Delta(block, _) => block.ids[position as usize],
        }
    }

    /// The index on these of the table's columns, which is built if it is missing.
    pub fn index(
        self,
        fields: &Arc<[Field]>,
        columns: &[usize],
        files: &Files,
    ) -> Result<Arc<Index>> {
        let on = indexed_fields(fields, columns);
        self.indexes().get_or_build(&on, || {
            let mut keys = Keys::default();
            for chunk in self.pieces().iter().map(|piece| Chunk::new(piece, fields)) {
                let decode = |&column: &usize| Ok(chunk.segment(column)?.decode(0..chunk.rows()));
                let arrays = columns.iter().map(decode).collect::<Result<Vec<_>>>()?;
                let parts = arrays.iter().zip(&on);
                let parts =
                    parts.map(|(values, (_, ty))| KeyColumn { values, ty, descending: false });
                keys.extend(&parts.collect::<Vec<_>>())?;
            }
            let run = match self {
                Self::Run(run) => Some((run.file.run, files)),
                Self::Delta(..) => None,
            };
            Index::build(on.clone(), &keys, run)
        })
    }
}
