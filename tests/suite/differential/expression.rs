//! Random expressions of a given type: scalars, predicates, subqueries, aggregates and windows.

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

    fn leaf(&mut self, scope: &Scope, ty: Type) -> String {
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
        let choices = match ty {
            Type::Integer => vec![
                format!("({x} + {y})"),
                format!("({x} - {y})"),
                format!("({x} * 2)"),
                format!("({x} % 3)"),
                format!("({x} / nullif({y}, 0))"),
                format!("CASE WHEN {integer} <> 0 THEN {x} / {integer} ELSE {y} END"),
                format!("abs({x})"),
                format!("length({text})"),
                format!("({date} - DATE '2024-02-28')"),
                format!("extract(month FROM {date})::integer"),
                format!("({numeric})::integer"),
            ],
            Type::Numeric => vec![
                format!("({x} + {y})"),
                format!("({x} - {integer})"),
                format!("({x} * 1.5)"),
                format!("round({x}, 1)"),
                format!("round({x} / nullif({y}, 0), 2)"),
                format!("({integer})::numeric"),
            ],
            Type::Float => {
                vec![format!("({x} + {y})"), format!("({x} * {integer})"), format!("(- {x})")]
            }
            Type::Text => vec![
                format!("({x} || {y})"),
                format!("concat({x}, {integer})"),
                format!("upper({x})"),
                format!("substr({x}, 1, 1)"),
                format!("({integer})::text"),
            ],
            Type::Date => vec![
                format!("({x} + ({integer})::integer)"),
                format!("date_trunc('month', {x})::date"),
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
        match (self.between(0, 11), ty) {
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
            (5, Type::Integer) => format!("({x} {op} {})", self.leaf(scope, Type::Numeric)),
            (5, Type::Date) => {
                format!("({x} {op} TIMESTAMP '2024-02-29 {}:00')", self.pick(&["00", "12"]))
            }
            (6..=8, _) => format!("({x} {op} {})", self.literal(ty)),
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
        format!("({} {op} {})", self.operand(left, ty), self.operand(right, ty))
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
        match self.between(0, 5) {
            0..=2 => {
                let (source, rows) = self.filtered_source(&inner);
                format!("(SELECT {} {source})", self.aggregate(&rows, ty))
            }
            3 => {
                let (query, direction) = (self.query(&inner, &[ty]), self.direction());
                format!("(SELECT * FROM ({query}) AS q ORDER BY 1{direction} LIMIT 1)")
            }
            _ => {
                let (table, alias) = (self.pick(&SMALL_TABLES).0, self.name("r"));
                let value = self.expression(&inner.with(table_columns(&alias)), ty, 1);
                let key = self.leaf(scope, Type::Integer);
                format!("(SELECT {value} FROM {table} AS {alias} WHERE {alias}.id = {key})")
            }
        }
    }

    pub fn direction(&mut self) -> &'static str {
        self.pick(&["", "", " DESC", " NULLS FIRST", " DESC NULLS LAST"])
    }

    pub fn aggregate(&mut self, scope: &Scope, ty: Type) -> String {
        let distinct = self.pick(&["", "", "", "DISTINCT "]);
        self.aggregate_call(scope, ty, distinct, "")
    }

    /// Its arguments read only local columns, so that it belongs to this query and not an outer one.
    fn aggregate_call(&mut self, scope: &Scope, ty: Type, distinct: &str, over: &str) -> String {
        let scope = &Scope {
            outer: Vec::new(),
            depth: scope.depth.min(self.between(0, 4) / 4),
            ..scope.clone()
        };
        let (x, other) = (self.expression(scope, ty, 1), self.any_type());
        let filter = match self.chance(0.15) {
            true => format!(" FILTER (WHERE {}){over}", self.predicate(scope, 0)),
            false => over.to_owned(),
        };
        match (ty, self.between(0, 4)) {
            (Type::Integer, 0) => format!("count(*){filter}"),
            (Type::Integer, 1) => format!("count({distinct}{}){filter}", self.leaf(scope, other)),
            (Type::Integer, 2) => format!("(sum({distinct}{x}){filter})::bigint"),
            (Type::Numeric | Type::Float, 0 | 1) => format!("sum({distinct}{x}){filter}"),
            (Type::Numeric, 2) => format!("round(avg({distinct}{x}){filter}, 3)"),
            (Type::Text, 0) if over.is_empty() => {
                let x = self.operand(&scope.local, ty);
                format!("left(string_agg({distinct}{x}, ',' ORDER BY {x}){filter}, 30)")
            }
            (Type::Boolean, _) => format!("{}({x}){filter}", self.pick(&["bool_and", "bool_or"])),
            _ => format!("{}({x}){filter}", self.pick(&["min", "max"])),
        }
    }

    pub fn window(&mut self, scope: &Scope, ty: Type) -> String {
        let scope = &scope.without_subqueries();
        let key = |this: &mut Self| this.pick(&scope.local).sql;
        let partition = match self.chance(0.6) {
            true => format!("PARTITION BY {} ", self.list(1, 2, key)),
            false => String::new(),
        };
        let order = format!("{partition}ORDER BY {}{}", key(self), self.direction());
        let every: Vec<&str> = scope.local.iter().map(|column| column.sql.as_str()).collect();
        let total = format!("{order}, {}", every.join(", "));
        let (frame, x) = (self.frame(), self.operand(&scope.local, ty));
        match (self.between(0, 8), ty) {
            (0, Type::Integer) => {
                format!("{}() OVER ({order})", self.pick(&["rank", "dense_rank"]))
            }
            (1, Type::Integer) => {
                format!("{} OVER ({total})", self.pick(&["row_number()", "ntile(3)"]))
            }
            (0..=2, _) => format!(
                "{}({x}, {}) OVER ({total})",
                self.pick(&["lag", "lead"]),
                self.between(0, 2)
            ),
            (3, _) => format!(
                "{}({x}) OVER ({total} ROWS {frame})",
                self.pick(&["first_value", "last_value"])
            ),
            (4, _) => self.aggregate_call(scope, ty, "", &format!(" OVER ({total} ROWS {frame})")),
            (5, _) => {
                self.aggregate_call(scope, ty, "", &format!(" OVER ({order} GROUPS {frame})"))
            }
            (6, _) => {
                let (key, direction) =
                    (self.operand(&scope.local, Type::Integer), self.direction());
                let over = format!(" OVER ({partition}ORDER BY {key}{direction} RANGE {frame})");
                self.aggregate_call(scope, ty, "", &over)
            }
            (7, _) => self.aggregate_call(scope, ty, "", &format!(" OVER ({order})")),
            _ => self.aggregate_call(scope, ty, "", &format!(" OVER ({partition})")),
        }
    }

    fn frame(&mut self) -> String {
        let bounds = [
            "UNBOUNDED PRECEDING",
            "2 PRECEDING",
            "1 PRECEDING",
            "CURRENT ROW",
            "1 FOLLOWING",
            "UNBOUNDED FOLLOWING",
        ];
        let start = self.between(0, 4);
        let end = self.between(start.max(1), 5);
        let exclude =
            self.pick(&["", "", "", " EXCLUDE CURRENT ROW", " EXCLUDE GROUP", " EXCLUDE TIES"]);
        format!("BETWEEN {} AND {}{exclude}", bounds[start], bounds[end])
    }
}
