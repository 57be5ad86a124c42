//! A [`Fold`] as DataFusion wants it: an aggregate function and its two kinds of accumulator.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray};
use arrow::compute::SortOptions;
use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion_common::{Result, ScalarValue};
use datafusion_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion_expr::utils::AggregateOrderSensitivity;
use datafusion_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, EmitTo, GroupsAccumulator, Signature, Volatility,
};
use threescore_types::SqlType;

use super::AggregateFunction;
use super::fold::{Fold, Rows};
use crate::{Context, to_datafusion};

/// All that tells one aggregate call from another, but for its inputs.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct Recipe {
    pub function: AggregateFunction,
    pub distinct: bool,
    pub order: Vec<(SqlType, SortOptions)>,
}

#[derive(Debug, Clone)]
struct Definition {
    recipe: Recipe,
    context: Arc<Context>,
    signature: Signature,
}

pub(super) fn udaf(recipe: Recipe, context: Arc<Context>) -> AggregateUDF {
    let signature = Signature::variadic_any(Volatility::Immutable);
    AggregateUDF::new_from_impl(Definition { recipe, context, signature })
}

impl Definition {
    fn fold(&self) -> Result<Box<dyn Fold>> {
        let Recipe { function, distinct, order } = &self.recipe;
        function.fold(*distinct, order, &self.context).map_err(to_datafusion)
    }
}

impl PartialEq for Definition {
    fn eq(&self, other: &Self) -> bool {
        self.recipe == other.recipe
    }
}

impl Eq for Definition {}

impl Hash for Definition {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.recipe.hash(state);
    }
}

impl AggregateUDFImpl for Definition {
    fn name(&self) -> &str {
        &self.recipe.function.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.recipe.function.returns.arrow())
    }

    fn state_fields(&self, arguments: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        let types = self.fold()?.state_types().into_iter().enumerate();
        let field = |(index, ty)| Field::new(format!("{}[{index}]", arguments.name), ty, true);
        Ok(types.map(field).map(Arc::new).collect())
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }

    fn accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(Single::new(self.fold()?)))
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(Box::new(Grouped { fold: self.fold()?, definition: self.clone() }))
    }
}

struct Grouped {
    fold: Box<dyn Fold>,
    definition: Definition,
}

impl Grouped {
    fn emit<T>(
        &mut self,
        emit_to: EmitTo,
        read: impl Fn(&dyn Fold, usize) -> threescore_types::Result<T>,
    ) -> Result<T> {
        let count = match emit_to {
            EmitTo::All => self.fold.group_count(),
            EmitTo::First(count) => count,
        };
        let emitted = read(self.fold.as_ref(), count).map_err(to_datafusion)?;
        self.fold.discard(count).map_err(to_datafusion)?;
        Ok(emitted)
    }
}

impl GroupsAccumulator for Grouped {
    fn update_batch(
        &mut self,
        inputs: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        group_count: usize,
    ) -> Result<()> {
        self.fold.grow(group_count);
        self.fold.update(inputs, &Rows::grouped(groups, group_count, filter)).map_err(to_datafusion)
    }

    fn merge_batch(
        &mut self,
        states: &[ArrayRef],
        groups: &[usize],
        group_count: usize,
    ) -> Result<()> {
        self.fold.grow(group_count);
        self.fold.merge(states, &Rows::grouped(groups, group_count, None)).map_err(to_datafusion)
    }

    fn evaluate(&mut self, emit_to: EmitTo) -> Result<ArrayRef> {
        self.emit(emit_to, |fold, count| fold.results(count))
    }

    fn state(&mut self, emit_to: EmitTo) -> Result<Vec<ArrayRef>> {
        self.emit(emit_to, |fold, count| fold.export(count))
    }

    /// Each row becomes a group of its own.
    fn convert_to_state(
        &self,
        inputs: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        let groups: Vec<_> = (0..inputs[0].len()).collect();
        let mut fold = self.definition.fold()?;
        fold.grow(groups.len());
        let updated = fold.update(inputs, &Rows::grouped(&groups, groups.len(), filter));
        updated.and_then(|()| fold.export(groups.len())).map_err(to_datafusion)
    }

    fn size(&self) -> usize {
        self.fold.size_bytes()
    }
}

/// A fold of just one group.
pub(super) struct Single(Box<dyn Fold>);

impl Single {
    pub fn new(mut fold: Box<dyn Fold>) -> Self {
        fold.grow(1);
        Self(fold)
    }
}

impl fmt::Debug for Single {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Single").finish_non_exhaustive()
    }
}

impl Accumulator for Single {
    fn update_batch(&mut self, inputs: &[ArrayRef]) -> Result<()> {
        self.0.update(inputs, &Rows::ungrouped(inputs[0].len())).map_err(to_datafusion)
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.0.merge(states, &Rows::ungrouped(states[0].len())).map_err(to_datafusion)
    }

    fn retract_batch(&mut self, inputs: &[ArrayRef]) -> Result<()> {
        self.0.retract(inputs, &Rows::ungrouped(inputs[0].len())).map_err(to_datafusion)
    }

    fn supports_retract_batch(&self) -> bool {
        self.0.can_retract()
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        ScalarValue::try_from_array(&self.0.results(1).map_err(to_datafusion)?, 0)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let states = self.0.export(1).map_err(to_datafusion)?;
        states.iter().map(|state| ScalarValue::try_from_array(state, 0)).collect()
    }

    fn size(&self) -> usize {
        self.0.size_bytes()
    }
}
