//! The three ways in which rows leave their partition.

use std::sync::Arc;

use threescore_plan::Expr;
use threescore_types::Result;

use super::placement::{KeyPart, Origin, Placement, moved, underlying_column};
use super::residence::is_scattered;
use super::{Lowered, Lowering, Shape};
use crate::eval::Projection;
use crate::explain::{Detail, Label};
use crate::movement::{Broadcast, Gather, PassThrough, Shuffle, Stored};
use crate::step::Step;

impl Lowering {
    pub(super) fn gather(&self, input: Lowered) -> Lowered {
        if matches!(input.placement, Placement::Single | Placement::Sorted) {
            return input;
        }
        let source = self.pinned(input.step);
        let (shape, origins) = (self.in_one(&source, Label::new("Gather")), input.origins);
        let gather = self.exchange(Arc::new(Gather(source.clone())), &source);
        let (step, origins) = (self.step(gather, shape), gathered(origins, &source));
        Lowered { step, layout: input.layout, placement: Placement::Single, origins }
    }

    pub(super) fn broadcast(&self, input: Lowered) -> Lowered {
        let shape = Shape::like(&input.step, Label::new("BroadcastMove"));
        if input.step.residence.is_none() {
            return Lowered { step: self.step(PassThrough(input.step), shape), ..input };
        }
        let broadcast = Arc::new(Broadcast(Arc::new(Stored::from_step(input.step.clone()))));
        let shape = Shape { partitions: 1, residence: None, ..shape };
        let step = self.step(self.exchange(broadcast, &input.step), shape);
        Lowered { step, origins: Vec::new(), ..input }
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
        let (source, partitions) = (self.pinned(input.step), self.hashed_partitions);
        let shape =
            Shape { partitions, residence: self.on_their_nodes(), ..Shape::like(&source, label) };
        let shuffle = Arc::new(Shuffle::new(source.clone(), projection, types, partitions));
        let step = self.step(self.exchange(shuffle, &source), shape);
        let mut origins = moved(input.origins);
        origins.iter_mut().for_each(|origin| origin.is_remote = self.hosts() > 1);
        Ok(Lowered { step, layout: input.layout, placement, origins })
    }
}

/// The origins once the rows of `source` are in one partition. Those on other hosts are lost.
pub fn gathered(origins: Vec<Origin>, source: &Step) -> Vec<Origin> {
    if is_scattered(source) { Vec::new() } else { moved(origins) }
}
