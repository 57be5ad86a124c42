//! The notation in which functions are declared.
//!
//! ```text
//! lpad(text, int4, text?) -> text            `?`: may be left out, as may all that follow
//! concat(any...) -> text                     `...`: one or more
//! ||(anycompatiblearray, anycompatible) -> anycompatiblearray       an operator
//! json_each(json) -> key text, value json    the columns of a set-returning function
//! make_date(year int4, month int4, day int4) -> date       names, for `year => 2024`
//! ```
//!
//! Types go by their names in `pg_type`, with `[]` for an array, or are `sysname`. An argument keeps
//! its modifier, so a `numeric` parameter is given any precision and scale.

use threescore_types::SqlType;

/// What a function takes in one position, or returns.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Parameter {
    Type(SqlType),
    /// Any type, unrelated to the other arguments.
    Any,
    /// A record with any fields.
    Record,
    /// These three agree on one element type, exactly.
    AnyElement,
    AnyNonArray,
    AnyArray,
    /// These two are cast to a common element type.
    AnyCompatible,
    AnyCompatibleArray,
}

#[derive(Debug, Clone)]
pub(crate) struct Signature {
    pub name: String,
    pub parameters: Vec<Parameter>,
    /// Empty where a parameter has no name.
    pub parameter_names: Vec<String>,
    /// How many arguments must be given.
    pub required: usize,
    /// The last parameter repeats.
    pub variadic: bool,
    /// One result, or the columns of a set; the name is empty unless declared.
    pub results: Vec<(String, Parameter)>,
}

impl Signature {
    /// Panics on a malformed declaration, which is a mistake in this crate.
    pub fn parse(text: &str) -> Self {
        Self::try_parse(text).unwrap_or_else(|| panic!("malformed signature: {text}"))
    }

    fn try_parse(text: &str) -> Option<Self> {
        let (name, rest) = text.split_once('(')?;
        let (parameters, results) = rest.split_once(") -> ")?;
        let variadic = parameters.ends_with("...");
        let declared: Vec<_> = parameters
            .trim_end_matches("...")
            .split(", ")
            .filter(|item| !item.is_empty())
            .collect();
        let required = declared.iter().take_while(|item| !item.ends_with('?')).count();
        let named = declared.iter().map(|item| parse_named(item.trim_end_matches('?')));
        let (parameter_names, parameters) = named.collect::<Option<_>>()?;
        let results = results.split(", ").map(parse_named).collect::<Option<_>>()?;
        Some(Self {
            name: name.to_owned(),
            parameters,
            parameter_names,
            required,
            variadic,
            results,
        })
    }

    pub fn accepts_count(&self, count: usize) -> bool {
        count >= self.required && (self.variadic || count <= self.parameters.len())
    }

    /// The parameter that takes the argument at `index`.
    pub fn parameter(&self, index: usize) -> &Parameter {
        &self.parameters[index.min(self.parameters.len() - 1)]
    }
}

fn parse_named(text: &str) -> Option<(String, Parameter)> {
    let (name, ty) = text.split_once(' ').unwrap_or(("", text));
    let parameter = match ty {
        "any" => Parameter::Any,
        "record" => Parameter::Record,
        "anyelement" => Parameter::AnyElement,
        "anynonarray" => Parameter::AnyNonArray,
        "anyarray" => Parameter::AnyArray,
        "anycompatible" => Parameter::AnyCompatible,
        "anycompatiblearray" => Parameter::AnyCompatibleArray,
        _ => Parameter::Type(parse_type(ty)?),
    };
    Some((name.to_owned(), parameter))
}

fn parse_type(name: &str) -> Option<SqlType> {
    if let Some(element) = name.strip_suffix("[]") {
        return parse_type(element).map(SqlType::array_of);
    }
    if name == "sysname" {
        return Some(SqlType::sysname());
    }
    SqlType::base_types().find(|ty| ty.catalog_name() == name)
}
