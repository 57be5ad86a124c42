//! A function or operator once resolved: exact types, and the kernel that computes it.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{ArrayRef, new_empty_array, new_null_array};
use threescore_types::{Result, SqlType, Value};

use crate::{Call, Context, Recipe, Vector};

/// Computes `call.rows` results, as an array of the return type.
pub type Kernel = Arc<dyn Fn(&Call) -> Result<ArrayRef> + Send + Sync>;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Volatility {
    /// Depends on its arguments alone.
    Immutable,
    /// Also depends on the [`Context`].
    Stable,
    /// May differ from call to call, or has an effect.
    Volatile,
}

/// Two functions are equal when their names and types are.
#[derive(Clone)]
pub struct ScalarFunction {
    pub name: String,
    pub arguments: Vec<SqlType>,
    pub returns: SqlType,
    pub volatility: Volatility,
    /// Any null argument makes the result null.
    pub strict: bool,
    /// Some arguments raise an error, so it may run only on rows that the query asks for.
    pub fallible: bool,
    /// See [`Self::preserves_values`].
    pub lossless: bool,
    pub kernel: Kernel,
    /// How a compute node makes the same kernel, if it can.
    pub recipe: Option<Recipe>,
}

impl ScalarFunction {
    /// An immutable, strict and fallible function. Set the fields for anything else.
    pub fn new(
        name: impl Into<String>,
        arguments: Vec<SqlType>,
        returns: SqlType,
        kernel: impl Fn(&Call) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Self {
        Self::with_kernel(name.into(), arguments, returns, Arc::new(kernel))
    }

    pub fn with_kernel(
        name: String,
        arguments: Vec<SqlType>,
        returns: SqlType,
        kernel: Kernel,
    ) -> Self {
        Self {
            name,
            arguments,
            returns,
            volatility: Volatility::Immutable,
            strict: true,
            fallible: true,
            lossless: false,
            kernel,
            recipe: None,
        }
    }

    pub(crate) fn made_by(self, recipe: Recipe) -> Arc<Self> {
        Arc::new(Self { recipe: Some(recipe), ..self })
    }

    /// Whether this is a cast that keeps every value and their order, such as int4 to int8.
    pub fn preserves_values(&self) -> bool {
        self.lossless
    }

    /// Evaluates the function on a batch. Scalar arguments alone give a scalar, unless it is volatile.
    pub fn call(&self, arguments: &[Vector], rows: usize, context: &Context) -> Result<Vector> {
        if rows == 0 {
            return Ok(Vector::array(new_empty_array(&self.returns.arrow())));
        }
        if self.strict && arguments.iter().any(|argument| argument.scalar && argument.is_null(0)) {
            return Ok(Vector::scalar(new_null_array(&self.returns.arrow(), 1)));
        }
        let scalar = self.volatility != Volatility::Volatile
            && arguments.iter().all(|argument| argument.scalar);
        let rows = if scalar { 1 } else { rows };
        let array = (self.kernel)(&Call {
            arguments,
            rows,
            types: &self.arguments,
            returns: &self.returns,
            strict: self.strict,
            context,
        })?;
        debug_assert_eq!(array.len(), rows, "{self:?}");
        debug_assert_eq!(array.data_type(), &self.returns.arrow(), "{self:?}");
        Ok(Vector { array, scalar })
    }

    pub fn call_values(&self, arguments: &[Value], context: &Context) -> Result<Value> {
        let vectors = (arguments.iter().zip(&self.arguments))
            .map(|(value, ty)| Ok(Vector::scalar(value.to_array(ty)?)))
            .collect::<Result<Vec<_>>>()?;
        Ok(self.call(&vectors, 1, context)?.value(0))
    }
}

impl fmt::Debug for ScalarFunction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?} -> {:?}", self.name, self.arguments, self.returns)
    }
}

impl PartialEq for ScalarFunction {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
            && self.arguments == other.arguments
            && self.returns == other.returns
    }
}

impl Eq for ScalarFunction {}

impl Hash for ScalarFunction {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.name, &self.arguments, &self.returns).hash(state);
    }
}
