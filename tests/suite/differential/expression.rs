//! Random expressions of a given type: scalars, predicates and subqueries.

use super::data::SMALL_TABLES;
use super::generator::{Generator, Operand, Scope, Type};
use super::query::table_columns;

const COMPARISONS: [&str; 8] = ["=", "=", "=", "<>", "<", "<=", ">", ">="];

impl Generator {
    /// `size` bounds how deeply operators nest.
    pub fn expression(&mut self, scope: &Scope, ty: Type, size: usize) -> String {
        if size == 0 || self.chance(0.35) {
            return self.leaf(scope, ty);
        }
        if ty == Type::Boolean && self.chance(0.8) {
            return self.predicate(scope, size - 1);
        }
        if scope.depth > 0 && self.chance(0.25) {
            return self.scalar_subquery(scope, ty);
        }
        let (x, y) = (self.expression(scope, ty, size - 1), self.expression(scope, ty, size - 1));
        match self.between(0, 9) {
            0 => format!("CASE WHEN {} THEN {x} ELSE {y} END", self.predicate(scope, size - 1)),
            1 => format!("CASE WHEN {} THEN {x} END", self.predicate(scope, size - 1)),
            2 => format!(
                "CASE {} WHEN 1 THEN {x} WHEN 2 THEN {y} END",
                self.leaf(scope, Type::Integer)
            ),
            3 => format!(
                "{}({x}, {y})",
                self.pick(&["coalesce", "coalesce", "nullif", "greatest", "least"])
            ),
            _ => self.operation(scope, ty, &x, &y),
        }
    }

    pub fn leaf(&mut self, scope: &Scope, ty: Type) -> String {
        match self.between(0, 39) {
            0 => format!("NULL::{}", ty.name()),
            1..=5 => self.literal(ty),
            6..=10 if !scope.outer.is_empty() => self.operand(&scope.outer, ty),
            _ => self.operand(&scope.local, ty),
        }
    }

    /// An operator or function of the type, on `x`, `y` or leaves of other types.
    fn operation(&mut self, scope: &Scope, ty: Type, x: &str, y: &str) -> String {
        let (integer, text) = (self.leaf(scope, Type::Integer), self.leaf(scope, Type::Text));
        let (date, numeric) = (self.leaf(scope, Type::Date), self.leaf(scope, Type::Numeric));
        let (time, span) = (self.leaf(scope, Type::Timestamp), self.leaf(scope, Type::Interval));
        let padded = self.leaf(scope, Type::Char);
        let choices = match ty {
            Type::Integer => vec![
                format!("({x} + {y})"),
                format!("({x} - {y})"),
                format!("({x} * 2)"),
                format!("({x} % 3)"),
                format!("({x} / nullif({y}, 0))"),
                format!("CASE WHEN {integer} <> 0 THEN {x} / {integer} ELSE {y} END"),
                format!("CASE WHEN {text} ~ '^[0-9]+$' THEN ({text})::bigint ELSE {y} END"),
                format!("abs({x})"),
                format!("length({})", self.pick(&[&text, &padded])),
                format!("({date} - DATE '2024-02-28')"),
                format!("extract(day FROM {})::integer", self.pick(&[&date, &time])),
                format!("({numeric})::integer"),
                format!("(ARRAY[{x}, {y}])[({integer} % 4)::integer]"),
            ],
            Type::Numeric => vec![
                format!("({x} + {y})"),
                format!("({x} - {integer})"),
                format!("({x} * 1.5)"),
                format!("({x} * {numeric})"),
                format!("({x} % 1.5)"),
                format!("{}({x}, 1)", self.pick(&["round", "trunc"])),
                format!("round({x} / nullif({y}, 0), 2)"),
                format!("({integer})::numeric"),
                format!("({x})::numeric(20,1)"),
                format!("extract(epoch FROM {span})"),
            ],
            Type::Float => vec![
                format!("({x} + {y})"),
                format!("({x} * ({integer} % 8))"),
                format!("(- {x})"),
                format!("({x})::real::float8"),
                format!("({integer} % 8)::float8"),
            ],
            Type::Text => vec![
                format!("({x} || {y})"),
                format!("({padded} || {x})"),
                format!("({padded})::text"),
                format!("concat({x}, {integer})"),
                format!("translate({x}, 'ab', 'B')"),
                format!("substr({x}, 1, 1)"),
                format!("({x})::varchar(2)"),
                format!("({})::text", self.pick(&[&integer, &date])),
            ],
            Type::Char => vec![format!("({text})::char(4)"), format!("({x})::char(1)::char(4)")],
            Type::Date => vec![
                format!("({x} + ({integer} % 40)::integer)"),
                format!("date_trunc('month', {x})::date"),
                format!("({time})::date"),
            ],
            Type::Timestamp => vec![
                format!("({x} + {span})"),
                format!("({date} - {span})"),
                format!("date_trunc('day', {x})"),
                format!("({date})::timestamp"),
            ],
            Type::Interval => vec![
                format!("({x} + {y})"),
                format!("({x} * 2)"),
                format!("({time} - TIMESTAMP '2024-02-28')"),
            ],
            Type::Boolean => vec![format!("({x} = {y})"), format!("(NOT {x})")],
        };
        self.pick(&choices)
    }

    pub fn predicate(&mut self, scope: &Scope, size: usize) -> String {
        if size > 0 && self.chance(0.35) {
            let (p, q) = (self.predicate(scope, size - 1), self.predicate(scope, size - 1));
            return match self.between(0, 7) {
                0..=2 => format!("({p} AND {q})"),
                3..=4 => format!("({p} OR {q})"),
                5 => format!("(({p} AND {q}) OR ({} AND {p}))", self.predicate(scope, 0)),
                6 => format!("(NOT {p})"),
                _ => format!(
                    "({p} IS {})",
                    self.pick(&["TRUE", "NOT TRUE", "FALSE", "NOT FALSE", "UNKNOWN"])
                ),
            };
        }
        if scope.depth > 0 && self.chance(0.3) {
            return self.subquery_predicate(scope);
        }
        let ty = self.any_type();
        let (x, not) = (self.expression(scope, ty, size), self.pick(&["", "", "NOT "]));
        let op = self.pick(&COMPARISONS);
        match (self.between(0, 14), ty) {
            (0, _) => format!("({x} IS {not}NULL)"),
            (1, _) => format!("({x} IS {not}DISTINCT FROM {})", self.leaf(scope, ty)),
            (2, _) => {
                format!("({x} {not}BETWEEN {} AND {})", self.literal(ty), self.leaf(scope, ty))
            }
            (3, _) => format!(
                "({x} {not}IN ({}))",
                self.list(1, 4, |this| this.leaf(&Scope::default(), ty))
            ),
            (4, _) => format!("({x} {not}IN ({}))", self.list(1, 3, |this| this.leaf(scope, ty))),
            (5, Type::Text) => {
                format!("({x} {not}LIKE '{}')", self.pick(&["a%", "%b", "_", "%a%e%", "%"]))
            }
            (5 | 6, _) => {
                let kin = self.pick(ty.kin());
                let other =
                    if self.chance(0.5) { self.literal(kin) } else { self.leaf(scope, kin) };
                format!("({x} {op} {other})")
            }
            (7, _) => {
                let (all, y) = (self.pick(&["ANY", "ALL"]), self.leaf(scope, ty));
                format!("({x} {op} {all} (ARRAY[{y}, {}]))", self.literal(ty))
            }
            (8, _) => {
                let [y, a, b] = [ty, Type::Integer, Type::Integer].map(|ty| self.leaf(scope, ty));
                format!("(({x}, {a}) {op} ({y}, {b}))")
            }
            (9..=11, _) => format!("({x} {op} {})", self.literal(ty)),
            _ => format!("({x} {op} {})", self.expression(scope, ty, size)),
        }
    }

    /// A comparison of a column from each list; usually an equality, as a join's key is.
    pub fn link(&mut self, left: &[Operand], right: &[Operand]) -> String {
        let ty = if self.chance(0.6) { Type::Integer } else { self.any_type() };
        let op = match self.between(0, 19) {
            0 => "IS NOT DISTINCT FROM",
            1..=3 => self.pick(&COMPARISONS),
            _ => "=",
        };
        let other = if self.chance(0.1) { self.pick(ty.kin()) } else { ty };
        let (x, y) = (self.operand(left, ty), self.operand(right, other));
        match ty == Type::Integer && self.chance(0.1) {
            true => format!("({x} + 1 {op} {y})"),
            false => format!("({x} {op} {y})"),
        }
    }

    fn subquery_predicate(&mut self, scope: &Scope) -> String {
        let (inner, not) = (scope.inner(), self.pick(&["", "NOT "]));
        let types = if self.chance(0.85) { self.types(1) } else { self.types(2) };
        let query = self.query(&inner, &types);
        let operands: Vec<String> = types.iter().map(|ty| self.expression(scope, *ty, 1)).collect();
        let operands = operands.join(", ");
        match self.between(0, 4) {
            0 | 1 => format!("({not}EXISTS ({query}))"),
            2 | 3 => format!("(({operands}) {not}IN ({query}))"),
            _ => format!(
                "(({operands}) {} {} ({query}))",
                self.pick(&COMPARISONS),
                self.pick(&["ANY", "ALL"])
            ),
        }
    }

    fn scalar_subquery(&mut self, scope: &Scope, ty: Type) -> String {
        let inner = scope.inner();
        match (self.between(0, 8), ty) {
            (0..=2, _) => {
                let (source, rows) = self.filtered_source(&inner);
                format!("(SELECT {} {source})", self.aggregate(&rows, ty))
            }
            (3, Type::Text) => {
                let query = self.ordered_select(&inner, &[Type::Integer]);
                format!("left(ARRAY({query})::text, 20)")
            }
            (3 | 4, _) => {
                let (query, direction) = (self.query(&inner, &[ty]), self.direction());
                format!("(SELECT * FROM ({query}) AS q ORDER BY 1{direction} LIMIT 1)")
            }
            _ => self.lookup(scope, ty),
        }
    }

    /// A subquery for one row of a table. Some would fail for the rows that a CASE keeps from them.
    fn lookup(&mut self, scope: &Scope, ty: Type) -> String {
        let (table, alias) = (self.pick(&SMALL_TABLES).0, self.name("r"));
        let value = self.expression(&scope.inner().with(table_columns(&alias)), ty, 1);
        let (key, from) = (self.leaf(scope, Type::Integer), format!("FROM {table} AS {alias}"));
        match self.between(0, 4) {
            0 => format!(
                "CASE WHEN (SELECT count(*) {from} WHERE {alias}.a = {key}) < 2 \
                 THEN (SELECT {value} {from} WHERE {alias}.a = {key}) END"
            ),
            1 => format!(
                "CASE WHEN {key} <> 0 THEN (SELECT {value} {from} WHERE {alias}.id = 6 / {key}) END"
            ),
            _ => format!("(SELECT {value} {from} WHERE {alias}.id = {key})"),
        }
    }

    pub fn direction(&mut self) -> &'static str {
        self.pick(&["", "", " DESC", " NULLS FIRST", " DESC NULLS LAST"])
    }
}
