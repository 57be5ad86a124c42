//! Column identities, unique within a statement.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use threescore_types::SqlType;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ColumnId(pub u32);

pub type ColumnSet = BTreeSet<ColumnId>;

/// The name and type of every column in a statement.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Columns {
    entries: Vec<(String, SqlType)>,
}

impl Columns {
    /// Defines a column. The name is only for EXPLAIN.
    pub fn add(&mut self, name: impl Into<String>, ty: SqlType) -> ColumnId {
        self.entries.push((name.into(), ty));
        ColumnId(self.entries.len() as u32 - 1)
    }

    /// Defines a column with the name and type of another.
    pub fn add_like(&mut self, other: ColumnId) -> ColumnId {
        let (name, ty) = self.entries[other.0 as usize].clone();
        self.add(name, ty)
    }

    pub fn name(&self, id: ColumnId) -> &str {
        &self.entries[id.0 as usize].0
    }

    pub fn ty(&self, id: ColumnId) -> &SqlType {
        &self.entries[id.0 as usize].1
    }

    pub fn count(&self) -> usize {
        self.entries.len()
    }
}
