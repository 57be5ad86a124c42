//! The generator's dice, and what it knows of the names in scope.
//!
//! Every statement that it writes has one right answer: a LIMIT or a numbering is ordered by all the
//! columns that can tell rows apart, floats are halves and so add exactly, quotients are rounded,
//! and whatever could fail is guarded.

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Type {
    Integer,
    Numeric,
    Float,
    Text,
    Char,
    Date,
    Timestamp,
    /// Never in a result, as equal intervals can be written differently.
    Interval,
    Boolean,
}

impl Type {
    pub fn name(self) -> &'static str {
        match self {
            Self::Integer => "bigint",
            Self::Numeric => "numeric(12,2)",
            Self::Float => "float8",
            Self::Text => "text",
            Self::Char => "char(4)",
            Self::Date => "date",
            Self::Timestamp => "timestamp",
            Self::Interval => "interval",
            Self::Boolean => "boolean",
        }
    }

    /// The types that it can be compared with, besides itself.
    pub fn kin(self) -> &'static [Self] {
        match self {
            Self::Integer => &[Self::Numeric, Self::Numeric, Self::Float],
            Self::Numeric => &[Self::Integer, Self::Integer, Self::Float],
            Self::Float => &[Self::Integer, Self::Numeric],
            Self::Text => &[Self::Char],
            Self::Char => &[Self::Text],
            Self::Date => &[Self::Timestamp],
            Self::Timestamp => &[Self::Date],
            Self::Interval => &[Self::Interval],
            Self::Boolean => &[Self::Boolean],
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

/// What is compared: the rows of a query, or those that a change returns and leaves behind.
pub enum Statement {
    Query {
        sql: String,
        is_ordered: bool,
    },
    /// Would take too long unoptimized.
    LargeQuery(String),
    /// Is rolled back once `check` has read its effect.
    Change {
        sql: String,
        check: String,
        is_large: bool,
    },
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

    /// `large_share` of the statements read all of a large table.
    pub fn statement(&mut self, large_share: f64) -> Statement {
        self.names = 0;
        if self.chance(large_share) {
            return match self.chance(0.1) {
                true => self.large_change(),
                false => Statement::LargeQuery(self.large_query()),
            };
        }
        if self.chance(0.05) {
            return self.change();
        }
        let scope = Scope { depth: self.pick(&[0, 1, 1, 1, 2, 2, 3]), ..Scope::default() };
        let types = self.printable_types(3);
        let is_ordered = self.chance(0.2);
        let sql = match is_ordered {
            true => self.ordered_select(&scope, &types),
            false => self.query(&scope, &types),
        };
        Statement::Query { sql, is_ordered }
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
        match self.chance(0.7) {
            true => self.pick(&[Integer, Integer, Integer, Text, Numeric]),
            false => self.pick(&[Float, Float, Char, Date, Timestamp, Interval, Boolean, Boolean]),
        }
    }

    pub fn types(&mut self, most: usize) -> Vec<Type> {
        (0..self.between(1, most)).map(|_| self.any_type()).collect()
    }

    pub fn printable_types(&mut self, most: usize) -> Vec<Type> {
        let printable = |ty| if ty == Type::Interval { Type::Integer } else { ty };
        self.types(most).into_iter().map(printable).collect()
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
        let choices: &[&str] = match ty {
            Type::Integer => &["0", "1", "1", "2", "2", "3", "4", "5", "7", "(-1)"],
            Type::Numeric => &["0.00", "0.25", "1.00", "1.5", "2.000", "2.75", "(-0.50)"],
            Type::Boolean => &["true", "false"],
            Type::Float => &["0", "-0", "0.5", "1", "2", "-1.5", "NaN"],
            Type::Text => &["", "a", "a", "b", "12", "ab", "B", "é", "a rather long text"],
            Type::Char => &["", "a", "a ", "b", "ab", "B"],
            Type::Date => &["2023-12-31", "2024-02-28", "2024-02-29", "2024-03-01"],
            Type::Timestamp => &["2024-02-28", "2024-02-29", "2024-02-29 12:00", "1969-12-31 1:02"],
            Type::Interval => &["0", "12 hours", "1 day", "24 hours", "2 days", "-36 hours"],
        };
        let text = self.pick(choices);
        match ty {
            Type::Integer | Type::Numeric | Type::Boolean => text.to_owned(),
            _ => format!("'{text}'::{}", ty.name()),
        }
    }

    /// One of the operands that has this type, or else a literal.
    pub fn operand(&mut self, operands: &[Operand], ty: Type) -> String {
        let fitting: Vec<&Operand> = operands.iter().filter(|operand| operand.ty == ty).collect();
        if fitting.is_empty() { self.literal(ty) } else { self.pick(&fitting).sql.clone() }
    }
}
