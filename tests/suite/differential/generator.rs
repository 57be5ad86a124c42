//! The generator's dice, and what it knows of the names in scope.
//!
//! Every query that it writes has one right answer: a LIMIT or a numbering is ordered by all the
//! columns that can tell rows apart, floats are halves and so add exactly, and quotients are rounded.

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Type {
    Integer,
    Numeric,
    Float,
    Text,
    Date,
    Boolean,
}

impl Type {
    pub fn name(self) -> &'static str {
        match self {
            Self::Integer => "bigint",
            Self::Numeric => "numeric(12,2)",
            Self::Float => "float8",
            Self::Text => "text",
            Self::Date => "date",
            Self::Boolean => "boolean",
        }
    }
}

/// A column, or anything else that can stand where one does, such as an aggregate.
#[derive(Clone)]
pub struct Operand {
    pub sql: String,
    pub ty: Type,
}

#[derive(Clone, Default)]
pub struct Scope {
    pub local: Vec<Operand>,
    /// Columns of the enclosing queries.
    pub outer: Vec<Operand>,
    /// How many more queries may nest inside this one.
    pub depth: usize,
}

impl Scope {
    /// The scope in which a subquery starts.
    pub fn inner(&self) -> Self {
        let outer = [&self.outer[..], &self.local[..]].concat();
        Self { local: Vec::new(), outer, depth: self.depth.saturating_sub(1) }
    }

    pub fn with(&self, local: Vec<Operand>) -> Self {
        Self { local, ..self.clone() }
    }

    pub fn without_subqueries(&self) -> Self {
        Self { depth: 0, ..self.clone() }
    }
}

pub struct Generator {
    random: StdRng,
    names: usize,
    /// The CTEs in scope, with their columns' types.
    pub ctes: Vec<(String, Vec<Type>)>,
}

impl Generator {
    pub fn new(seed: u64) -> Self {
        Self { random: StdRng::seed_from_u64(seed), names: 0, ctes: Vec::new() }
    }

    pub fn statement(&mut self) -> String {
        self.names = 0;
        let scope = Scope { depth: self.pick(&[0, 1, 1, 1, 2, 2, 3]), ..Scope::default() };
        let types = self.types(3);
        self.query(&scope, &types)
    }

    pub fn chance(&mut self, probability: f64) -> bool {
        self.random.random_bool(probability)
    }

    /// Both ends included.
    pub fn between(&mut self, low: usize, high: usize) -> usize {
        self.random.random_range(low..=high)
    }

    pub fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.between(0, choices.len() - 1)].clone()
    }

    pub fn name(&mut self, prefix: &str) -> String {
        self.names += 1;
        format!("{prefix}{}", self.names)
    }

    pub fn any_type(&mut self) -> Type {
        use Type::*;
        self.pick(&[Integer, Integer, Integer, Integer, Text, Text, Numeric, Float, Date, Boolean])
    }

    pub fn types(&mut self, most: usize) -> Vec<Type> {
        (0..self.between(1, most)).map(|_| self.any_type()).collect()
    }

    /// Between `low` and `high` items, joined by commas.
    pub fn list(
        &mut self,
        low: usize,
        high: usize,
        mut item: impl FnMut(&mut Self) -> String,
    ) -> String {
        (0..self.between(low, high)).map(|_| item(self)).collect::<Vec<_>>().join(", ")
    }

    pub fn literal(&mut self, ty: Type) -> String {
        match ty {
            Type::Integer => {
                self.pick(&["0", "1", "1", "2", "2", "3", "4", "5", "7", "(-1)"]).into()
            }
            Type::Numeric => {
                self.pick(&["0.00", "0.25", "1.00", "1.5", "2.00", "2.75", "(-0.50)"]).into()
            }
            Type::Float => {
                format!("'{}'::float8", self.pick(&["0", "0.5", "1", "2", "-1.5", "NaN"]))
            }
            Type::Text => {
                let text =
                    self.pick(&["", "a", "a", "b", "c", "ab", "B", "é", "a rather long text"]);
                format!("'{text}'::text")
            }
            Type::Date => {
                format!(
                    "DATE '{}'",
                    self.pick(&["2023-12-31", "2024-02-28", "2024-02-29", "2024-03-01"])
                )
            }
            Type::Boolean => self.pick(&["true", "false"]).into(),
        }
    }

    /// One of the operands that has this type, or else a literal.
    pub fn operand(&mut self, operands: &[Operand], ty: Type) -> String {
        let fitting: Vec<&Operand> = operands.iter().filter(|operand| operand.ty == ty).collect();
        if fitting.is_empty() { self.literal(ty) } else { self.pick(&fitting).sql.clone() }
    }
}
