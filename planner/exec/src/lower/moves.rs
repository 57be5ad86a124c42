//! The three ways in which rows leave their partition.

use threescore_plan::Expr;
use threescore_types::Result;

use super::placement::{KeyPart, Placement, moved, underlying_column};
use super::{Lowered, Lowering, Shape};
use crate::eval::Projection;
use crate::explain::{Detail, Label};
use crate::movement::{Gather, PassThrough, Shuffle};

impl Lowering {
    pub(super) fn gather(&self, input: Lowered) -> Lowered {
        if matches!(input.placement, Placement::Single | Placement::Sorted) {
            return input;
        }
        let shape = Shape { partitions: 1, ..Shape::like(&input.step, Label::new("Gather")) };
        Lowered {
            step: self.step(Gather(input.step), shape),
            layout: input.layout,
            placement: Placement::Single,
            origins: moved(input.origins),
        }
    }

    pub(super) fn broadcast(&self, input: Lowered) -> Lowered {
        let shape = Shape::like(&input.step, Label::new("BroadcastMove"));
        Lowered { step: self.step(PassThrough(input.step), shape), ..input }
    }

    pub(super) fn shuffle(&self, input: Lowered, keys: Vec<Expr>) -> Result<Lowered> {
        let types: Vec<_> = keys.iter().map(|key| key.ty(&self.columns)).collect();
        let part = |(key, ty): (&Expr, &_)| KeyPart {
            ty: Clone::clone(ty),
            columns: underlying_column(key).into_iter().collect(),
        };
        let placement = Placement::Hashed(keys.iter().zip(&types).map(part).collect());
        let projection = Projection::new(&keys, self.scope(&input.layout))?;
        let label = Label::new("ShuffleMove").with("Shuffle Key", Detail::List(keys));
        let shape = Shape { partitions: self.hashed_partitions, ..Shape::like(&input.step, label) };
        let shuffle = Shuffle::new(input.step, projection, types, self.hashed_partitions);
        Ok(Lowered {
            step: self.step(shuffle, shape),
            layout: input.layout,
            placement,
            origins: moved(input.origins),
        })
    }
}
