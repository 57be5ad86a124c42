//! Random calls of aggregates and window functions.

use super::generator::{Generator, Scope, Type};

impl Generator {
    pub fn aggregate(&mut self, scope: &Scope, ty: Type) -> String {
        if self.chance(0.1) {
            return self.ordered_aggregate(scope, ty);
        }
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
        match (ty, self.between(0, 5)) {
            (Type::Integer, 0) => format!("count(*){filter}"),
            (Type::Integer, 1) => format!("count({distinct}{}){filter}", self.leaf(scope, other)),
            (Type::Integer, 2) => format!("(sum({distinct}{x}){filter})::bigint"),
            (Type::Integer, 3) => {
                let divisor = self.operand(&scope.local, ty);
                format!("max({distinct}{x} / {divisor}) FILTER (WHERE {divisor} <> 0){over}")
            }
            (Type::Numeric | Type::Float | Type::Interval, 0 | 1) => {
                format!("sum({distinct}{x}){filter}")
            }
            (Type::Numeric, 2) => format!("round(avg({distinct}{x}){filter}, 3)"),
            (Type::Numeric, 3) => {
                let (name, x) = (self.pick(&["avg", "var_pop"]), self.leaf(scope, Type::Integer));
                format!("round({name}({distinct}{x} % 100){filter}, 3)")
            }
            (Type::Boolean, _) => format!("{}({x}){filter}", self.pick(&["bool_and", "bool_or"])),
            _ => format!("{}({x}){filter}", self.pick(&["min", "max"])),
        }
    }

    /// An aggregate that sorts its input.
    fn ordered_aggregate(&mut self, scope: &Scope, ty: Type) -> String {
        let (x, key) = (self.operand(&scope.local, ty), self.pick(&scope.local).sql);
        let (x, direction) = (format!("coalesce({x})"), self.direction());
        let (distinct, order) = match self.chance(0.4) {
            true => ("DISTINCT ", format!("{x}{direction}")),
            false => ("", format!("{key}{direction}, {x}")),
        };
        match (ty, self.between(0, 3)) {
            (Type::Text, 0 | 1) => {
                format!("left(string_agg({distinct}{x}, ',' ORDER BY {order}), 30)")
            }
            (Type::Float, 0 | 1) => {
                let x = self.operand(&scope.local, Type::Integer);
                format!("percentile_cont(0.5) WITHIN GROUP (ORDER BY {x} % 100{direction})")
            }
            (_, 2) => format!("percentile_disc(0.4) WITHIN GROUP (ORDER BY {x}{direction})"),
            _ => format!("(array_agg({distinct}{x} ORDER BY {order}))[{}]", self.between(1, 2)),
        }
    }

    /// Only one call in a query `may_number` the rows: two could take equal rows in different orders.
    pub fn window(&mut self, scope: &Scope, ty: Type, may_number: bool) -> String {
        let key = |this: &mut Self| this.pick(&scope.local).sql;
        let partition = match self.chance(0.6) {
            true => format!("PARTITION BY {} ", self.list(1, 2, key)),
            false => String::new(),
        };
        let order = format!("{partition}ORDER BY {}{}", key(self), self.direction());
        if may_number && self.chance(0.5) {
            let every: Vec<&str> = scope.local.iter().map(|column| column.sql.as_str()).collect();
            return self.numbering_window(scope, ty, &format!("{order}, {}", every.join(", ")));
        }
        let window = match (self.between(0, 5), ty) {
            (0, Type::Integer) => {
                return format!("{}() OVER ({order})", self.pick(&["rank", "dense_rank"]));
            }
            (0, Type::Float) => {
                let name = self.pick(&["percent_rank", "cume_dist"]);
                return format!("floor({name}() OVER ({order}) * 8)");
            }
            (0 | 1, _) => format!("{order} GROUPS {}", self.frame(["2", "1"])),
            (2 | 3, _) => format!("{partition}{}", self.range(scope)),
            (4, _) => order,
            _ => partition,
        };
        self.aggregate_call(scope, ty, "", &format!(" OVER ({window})"))
    }

    /// A call that tells peers apart, and so needs a `total` order.
    fn numbering_window(&mut self, scope: &Scope, ty: Type, total: &str) -> String {
        let (frame, x) = (self.frame(["2", "1"]), self.operand(&scope.local, ty));
        let call = match (self.between(0, 5), ty) {
            (0, Type::Integer) => self.pick(&["row_number()", "row_number()", "ntile(3)"]).into(),
            (0 | 1, _) => format!("{}({x}, {})", self.pick(&["lag", "lead"]), self.between(0, 2)),
            (2, _) => format!("lag({x}, -1, {})", self.leaf(scope, ty)),
            (3, _) => self.pick(&[
                format!("first_value({x})"),
                format!("last_value({x})"),
                format!("nth_value({x}, 2)"),
            ]),
            _ => {
                return self.aggregate_call(
                    scope,
                    ty,
                    "",
                    &format!(" OVER ({total} ROWS {frame})"),
                );
            }
        };
        format!("{call} OVER ({total} ROWS {frame})")
    }

    /// ORDER BY one key, and a frame of distances from it.
    fn range(&mut self, scope: &Scope) -> String {
        let (ty, distances) = self.pick(&[
            (Type::Integer, ["2", "1"]),
            (Type::Integer, ["3", "0"]),
            (Type::Numeric, ["1.25", "0.5"]),
            (Type::Float, ["1.5", "0.5"]),
            (Type::Date, ["'2 days'", "'1 day'"]),
            (Type::Timestamp, ["'1 month'", "'12 hours'"]),
            (Type::Interval, ["'1 day'", "'12 hours'"]),
        ]);
        let (key, direction) = (self.operand(&scope.local, ty), self.direction());
        format!("ORDER BY {key}{direction} RANGE {}", self.frame(distances))
    }

    fn frame(&mut self, [far, near]: [&str; 2]) -> String {
        let bounds = [
            "UNBOUNDED PRECEDING",
            &format!("{far} PRECEDING"),
            &format!("{near} PRECEDING"),
            "CURRENT ROW",
            &format!("{near} FOLLOWING"),
            &format!("{far} FOLLOWING"),
            "UNBOUNDED FOLLOWING",
        ];
        let start = self.between(0, 5);
        let end = self.between(start.max(1), 6);
        let exclude =
            self.pick(&["", "", "", " EXCLUDE CURRENT ROW", " EXCLUDE GROUP", " EXCLUDE TIES"]);
        format!("BETWEEN {} AND {}{exclude}", bounds[start], bounds[end])
    }
}
