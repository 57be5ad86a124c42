//! The table of every function and operator, filled once.
//!
//! To add a function, declare it in its topic's `register`, in the notation of
//! [`signature`](crate::signature) and with the helpers of [`kernel`](crate::kernel):
//!
//! ```text
//! registry.scalar("reverse(text) -> text", |call| {
//!     call.map1(|text: &str| Ok(text.chars().rev().collect::<String>()))
//! }).infallible();
//! ```

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, OnceLock};

use arrow::array::ArrayRef;
use threescore_types::{Result, SqlType};

use crate::set_function::SetKernel;
use crate::signature::Signature;
use crate::{Argument, Batches, Call, Kernel, Parameter, ScalarFunction, SetCall, Volatility};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// A function or an operator.
    Scalar,
    Aggregate,
    Window,
    Set,
}

type Refinement = Box<dyn Fn(&mut ScalarFunction, &[Argument]) -> Result<()> + Send + Sync>;

type ResultTypes = fn(&[SqlType]) -> Vec<SqlType>;

pub(crate) enum Implementation {
    Scalar(Kernel),
    Set(SetKernel),
    /// Its own module implements it, given the resolved types.
    Declared,
}

/// One overload. It is immutable, strict and fallible until told otherwise.
pub struct Entry {
    pub(crate) signature: Signature,
    pub(crate) kind: Kind,
    pub(crate) implementation: Implementation,
    pub(crate) volatility: Volatility,
    pub(crate) strict: bool,
    pub(crate) fallible: bool,
    pub(crate) refinement: Option<Refinement>,
    pub(crate) result_types: Option<ResultTypes>,
    needs_session: bool,
}

impl Entry {
    /// Whether a compute node can run it.
    pub(crate) fn travels(&self) -> bool {
        !self.needs_session && self.volatility != Volatility::Volatile
    }

    pub fn stable(&mut self) -> &mut Self {
        self.volatility = Volatility::Stable;
        self
    }

    pub fn volatile(&mut self) -> &mut Self {
        self.volatility = Volatility::Volatile;
        self
    }

    /// The kernel also sees rows with null arguments.
    pub fn not_strict(&mut self) -> &mut Self {
        self.strict = false;
        self
    }

    pub fn infallible(&mut self) -> &mut Self {
        self.fallible = false;
        self
    }

    /// Adjusts the resolved function (its argument and return types, flags or kernel) to the
    /// arguments as written, for instance the scale of `round(x, 2)`.
    pub fn refine(
        &mut self,
        refinement: impl Fn(&mut ScalarFunction, &[Argument]) -> Result<()> + Send + Sync + 'static,
    ) -> &mut Self {
        self.refinement = Some(Box::new(refinement));
        self
    }

    /// Computes the return type, or the types of a set's columns, from those of the arguments.
    pub fn refine_results(&mut self, result_types: ResultTypes) -> &mut Self {
        self.result_types = Some(result_types);
        self
    }
}

#[derive(Default)]
pub struct Registry {
    overloads: HashMap<String, Vec<Entry>>,
    /// Whether what is declared from now on may read the session or the catalog.
    pub(crate) needs_session: bool,
}

static REGISTRY: LazyLock<Registry> = LazyLock::new(|| {
    let mut registry = Registry::default();
    crate::register_all(&mut registry);
    if let Some(register) = EXTENSION.get() {
        register(&mut registry);
    }
    registry
});

static EXTENSION: OnceLock<fn(&mut Registry)> = OnceLock::new();

/// Adds the functions of a higher layer, such as those that read the catalog. It must be called
/// before any function is resolved, and only the first call counts.
pub fn extend_registry(register: fn(&mut Registry)) {
    EXTENSION.get_or_init(|| register);
}

impl Registry {
    /// Declares a function or an operator.
    pub fn scalar(
        &mut self,
        signature: &str,
        kernel: impl Fn(&Call) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> &mut Entry {
        self.add(signature, Kind::Scalar, Implementation::Scalar(Arc::new(kernel)))
    }

    /// Declares a set-returning function.
    pub fn set(
        &mut self,
        signature: &str,
        kernel: impl Fn(&SetCall) -> Result<Batches> + Send + Sync + 'static,
    ) -> &mut Entry {
        self.add(signature, Kind::Set, Implementation::Set(Arc::new(kernel)))
    }

    /// Declares an aggregate or a window function, for [`resolve`](crate::resolve::resolve) to find.
    pub fn declare(&mut self, kind: Kind, signature: &str) -> &mut Entry {
        self.add(signature, kind, Implementation::Declared)
    }

    fn add(&mut self, signature: &str, kind: Kind, implementation: Implementation) -> &mut Entry {
        let signature = Signature::parse(signature);
        self.overloads.entry(signature.name.clone()).or_default().push_mut(Entry {
            signature,
            kind,
            implementation,
            volatility: Volatility::Immutable,
            strict: true,
            fallible: true,
            refinement: None,
            result_types: None,
            needs_session: self.needs_session,
        })
    }
}

pub(crate) fn overloads(name: &str) -> &'static [Entry] {
    REGISTRY.overloads.get(name).map_or(&[], Vec::as_slice)
}

/// What a name stands for. `rank` and its kin are window functions, and aggregates too.
pub fn function_kind(name: &str) -> Option<Kind> {
    [Kind::Window, Kind::Aggregate, Kind::Set, Kind::Scalar]
        .into_iter()
        .find(|&kind| has_function(name, kind))
}

pub fn has_function(name: &str, kind: Kind) -> bool {
    overloads(name).iter().any(|entry| entry.kind == kind)
}

/// One overload, as `pg_proc` and `pg_operator` describe it.
#[derive(Debug, Clone)]
pub struct Listing {
    /// A name, or the symbol of an operator.
    pub name: &'static str,
    pub kind: Kind,
    pub parameters: &'static [Parameter],
    /// Empty where a parameter has no name.
    pub parameter_names: &'static [String],
    /// The parameters past these may be left out.
    pub required: usize,
    pub variadic: bool,
    pub results: &'static [(String, Parameter)],
    pub volatility: Volatility,
    pub strict: bool,
}

/// Every overload, ordered by name.
pub fn list_functions() -> Vec<Listing> {
    let entries = REGISTRY.overloads.values().flatten();
    let mut listings: Vec<_> = entries
        .map(|entry| Listing {
            name: &entry.signature.name,
            kind: entry.kind,
            parameters: &entry.signature.parameters,
            parameter_names: &entry.signature.parameter_names,
            required: entry.signature.required,
            variadic: entry.signature.variadic,
            results: &entry.signature.results,
            volatility: entry.volatility,
            strict: entry.strict,
        })
        .collect();
    listings.sort_by_key(|listing| listing.name);
    listings
}
