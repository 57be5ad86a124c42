//! What is known of where a step's rows are, and of which scans their values came from.

use std::sync::Arc;

use threescore_plan::{ColumnId, Expr};
use threescore_types::SqlType;

use crate::scan::Inbox;

#[derive(Clone)]
pub enum Placement {
    /// In one partition, on the control node.
    Single,
    /// As `Single`, in an order that must be kept.
    Sorted,
    /// Whole on every node, so a join needs no move.
    Replicated,
    /// In several partitions, by no known rule.
    Spread,
    /// In the distribution that the hash of these key parts gives.
    Hashed(Vec<KeyPart>),
}

#[derive(Clone)]
pub struct KeyPart {
    pub ty: SqlType,
    /// The columns that hold this part of the key. Joins make several equal.
    pub columns: Vec<ColumnId>,
}

/// The column whose value `expr` is, looking through casts that only widen.
pub fn underlying_column(expr: &Expr) -> Option<ColumnId> {
    match expr {
        Expr::Column(id) => Some(*id),
        Expr::Call(function, arguments) if function.preserves_values() => {
            underlying_column(&arguments[0])
        }
        _ => None,
    }
}

impl Placement {
    pub fn key(&self) -> &[KeyPart] {
        match self {
            Self::Hashed(parts) => parts,
            _ => &[],
        }
    }

    /// Whether rows that agree on `keys` are sure to be in one partition.
    pub fn keeps_together<'a>(&self, keys: impl Iterator<Item = &'a Expr>) -> bool {
        let keys: Vec<ColumnId> = keys.filter_map(underlying_column).collect();
        match self {
            Self::Single | Self::Sorted => true,
            Self::Replicated | Self::Spread => false,
            Self::Hashed(parts) => {
                parts.iter().all(|part| part.columns.iter().any(|column| keys.contains(column)))
            }
        }
    }

    /// The same placement in terms of new columns, each given with the old one that it copies.
    pub fn renamed(&self, copies: &[(ColumnId, ColumnId)]) -> Self {
        let Self::Hashed(parts) = self else { return self.clone() };
        let rename = |part: &KeyPart| KeyPart {
            ty: part.ty.clone(),
            columns: copies
                .iter()
                .filter(|(_, old)| part.columns.contains(old))
                .map(|(new, _)| *new)
                .collect(),
        };
        Self::Hashed(parts.iter().map(rename).collect())
    }

    pub fn unordered(self) -> Self {
        if matches!(self, Self::Sorted) { Self::Single } else { self }
    }
}

/// Says that a join which wants only some values of `column` may have a scan drop the others.
#[derive(Clone)]
pub struct Origin {
    pub column: ColumnId,
    pub inbox: Arc<Inbox>,
    /// The place among the scan's columns.
    pub place: usize,
    /// Whether the scan's partitions are still the step's.
    pub is_local: bool,
    /// Whether rows have since been shuffled between hosts.
    pub is_remote: bool,
    pub is_below_grouping: bool,
    /// The scan's estimated rows.
    pub rows: f64,
}

/// The origins of new columns, each given with the old one that it copies.
pub fn renamed_origins(origins: &[Origin], copies: &[(ColumnId, ColumnId)]) -> Vec<Origin> {
    let of_copy = |&(new, old): &(ColumnId, ColumnId)| {
        origins
            .iter()
            .filter(move |origin| origin.column == old)
            .map(move |origin| Origin { column: new, ..origin.clone() })
    };
    copies.iter().flat_map(of_copy).collect()
}

/// The origins after a move.
pub fn moved(mut origins: Vec<Origin>) -> Vec<Origin> {
    origins.iter_mut().for_each(|origin| origin.is_local = false);
    origins
}
