//! A statement's `$n`.
//!
//! A prepared statement is bound once without values, to learn the types, and again for each
//! execution, when the values become constants that the optimizer can use.

use threescore_types::{Result, SqlType, Value, bail};

/// The most that the protocol's Bind message can carry.
const PARAMETERS_MAX: usize = u16::MAX as usize;

#[derive(Debug, Clone)]
pub struct Parameters {
    types: Vec<SqlType>,
    values: Option<Vec<Value>>,
}

impl Default for Parameters {
    fn default() -> Self {
        Self::none()
    }
}

impl Parameters {
    /// For a statement that may not have any.
    pub fn none() -> Self {
        Self::with_values(Vec::new(), Vec::new())
    }

    /// For describing. Types that are `Unknown` or past the end are inferred, and the plan that
    /// comes of it cannot be run.
    pub fn declared(types: Vec<SqlType>) -> Self {
        Self { types, values: None }
    }

    pub fn with_values(types: Vec<SqlType>, values: Vec<Value>) -> Self {
        Self { types, values: Some(values) }
    }

    /// The types after binding; 42P18 if one had no context.
    pub fn types(&self) -> Result<Vec<SqlType>> {
        if let Some(index) = self.types.iter().position(|ty| *ty == SqlType::Unknown) {
            bail!(
                IndeterminateDatatype,
                "could not determine data type of parameter ${}",
                index + 1
            );
        }
        Ok(self.types.clone())
    }

    /// The type of `$number` so far, and its value when executing.
    pub(crate) fn get(&mut self, number: usize) -> Result<(SqlType, Option<Value>)> {
        let count = self.values.as_ref().map_or(PARAMETERS_MAX, Vec::len);
        if number == 0 || number > count {
            bail!(UndefinedParameter, "there is no parameter ${number}");
        }
        if self.types.len() < number {
            self.types.resize(number, SqlType::Unknown);
        }
        let value = self.values.as_ref().map(|values| values[number - 1].clone());
        Ok((self.types[number - 1].clone(), value))
    }

    pub(crate) fn infer(&mut self, number: usize, ty: SqlType) -> Result<()> {
        let known = &mut self.types[number - 1];
        if *known != SqlType::Unknown && *known != ty {
            return Err(threescore_types::sql_error!(
                AmbiguousParameter,
                "inconsistent types deduced for parameter ${number}"
            )
            .detail(format!("{known} versus {ty}")));
        }
        *known = ty;
        Ok(())
    }
}
