//! Random queries whose columns, named `c1`, `c2` and so on, have given types.

use super::data::{COLUMNS, LARGE_ROWS, SMALL_TABLES};
use super::generator::{Generator, Operand, Scope, Type};

pub fn table_columns(alias: &str) -> Vec<Operand> {
    COLUMNS
        .iter()
        .map(|(name, _, ty)| Operand { sql: format!("{alias}.{name}"), ty: *ty })
        .collect()
}

fn query_columns(alias: &str, types: &[Type]) -> Vec<Operand> {
    (1..).zip(types).map(|(at, ty)| Operand { sql: format!("{alias}.c{at}"), ty: *ty }).collect()
}

impl Generator {
    pub fn query(&mut self, scope: &Scope, types: &[Type]) -> String {
        let nested = Scope { depth: scope.depth.saturating_sub(1), ..scope.clone() };
        match self.between(0, 19) {
            0 | 1 if scope.depth > 0 => {
                let operator = self.pick(&["UNION", "UNION", "INTERSECT", "EXCEPT"]);
                let (left, all) = (self.query(&nested, types), self.pick(&["", " ALL"]));
                format!("({left}) {operator}{all} ({})", self.query(&nested, types))
            }
            2 | 3 if scope.depth > 0 => {
                let (name, own) = (self.name("w"), self.derived_types());
                let definition = self.query(&nested, &own);
                self.ctes.push((name.clone(), own));
                let body = self.select(scope, types);
                self.ctes.pop();
                format!("WITH {name} AS ({definition}) {body}")
            }
            4..=6 => {
                let select = self.select(scope, types);
                let keys: Vec<_> =
                    (1..=types.len()).map(|at| format!("{at}{}", self.direction())).collect();
                let (limit, offset) =
                    (self.pick(&["0", "1", "2", "3", "5", "ALL"]), self.pick(&[0, 0, 1, 2]));
                format!("{select} ORDER BY {} LIMIT {limit} OFFSET {offset}", keys.join(", "))
            }
            _ => self.select(scope, types),
        }
    }

    fn select(&mut self, scope: &Scope, types: &[Type]) -> String {
        let (source, mut rows) = self.filtered_source(scope);
        let grouping = if self.chance(0.3) { self.group(&mut rows, types) } else { String::new() };
        let windowed = self.chance(0.15);
        let items: Vec<String> = ((1..).zip(types))
            .map(|(at, ty)| match windowed && self.chance(0.6) {
                true => format!("{} AS c{at}", self.window(&rows, *ty)),
                false => format!("{} AS c{at}", self.expression(&rows, *ty, 2)),
            })
            .collect();
        let distinct = if self.chance(0.1) { "DISTINCT " } else { "" };
        format!("SELECT {distinct}{} {source}{grouping}", items.join(", "))
    }

    /// GROUP BY and HAVING. Leaves only the keys and some aggregates in scope.
    fn group(&mut self, rows: &mut Scope, types: &[Type]) -> String {
        let keys: Vec<Operand> = (0..self.between(0, 2)).map(|_| self.pick(&rows.local)).collect();
        let list = keys.iter().map(|key| key.sql.as_str()).collect::<Vec<_>>().join(", ");
        let mut clauses = match self.between(0, 9) {
            _ if keys.is_empty() => " GROUP BY ()".to_owned(),
            0 => format!(" GROUP BY {} ({list})", self.pick(&["ROLLUP", "CUBE"])),
            _ => format!(" GROUP BY {list}"),
        };
        let aggregates: Vec<Operand> = (types.iter().chain([&Type::Integer]))
            .map(|ty| Operand { sql: self.aggregate(rows, *ty), ty: *ty })
            .collect();
        // An aggregate that is copied into a subquery may come to belong to that subquery.
        if keys.is_empty() || self.chance(0.8) {
            *rows = rows.without_subqueries().with([keys, aggregates].concat());
        } else {
            rows.local = keys;
        }
        if self.chance(0.3) {
            clauses += &format!(" HAVING {}", self.predicate(rows, 1));
        }
        clauses
    }

    /// FROM and WHERE, with the scope that they make.
    pub fn filtered_source(&mut self, scope: &Scope) -> (String, Scope) {
        let (mut from, mut columns) = self.relation(scope);
        let mut conjuncts = Vec::new();
        let joins = if scope.outer.is_empty() { [0, 0, 1, 1, 2, 3] } else { [0, 0, 0, 0, 1, 1] };
        for _ in 0..self.pick(&joins) {
            let kind = self.pick(&[
                "JOIN",
                "JOIN",
                "CROSS JOIN",
                "LEFT JOIN",
                "LEFT JOIN",
                "RIGHT JOIN",
                "FULL JOIN",
            ]);
            let is_lateral = scope.depth > 0 && !kind.starts_with(['R', 'F']) && self.chance(0.2);
            let (relation, added) = match is_lateral {
                true => self.lateral(&scope.with(columns.clone())),
                false => self.relation(scope),
            };
            let mut on = self.link(&columns, &added);
            columns.extend(added);
            if self.chance(0.3) {
                on += &format!(" AND {}", self.predicate(&scope.with(columns.clone()), 1));
            } else if is_lateral {
                on = "true".to_owned();
            }
            from += &format!(" {kind} {relation}");
            match kind {
                "CROSS JOIN" => conjuncts.push(on),
                _ => from += &format!(" ON {on}"),
            }
        }
        let rows = scope.with(columns);
        if !rows.outer.is_empty() && self.chance(0.7) {
            conjuncts.push(self.link(&rows.local, &rows.outer));
        }
        for _ in 0..self.pick(&[0, 0, 1, 1, 2]) {
            conjuncts.push(self.predicate(&rows, 2));
        }
        match conjuncts.is_empty() {
            true => (format!("FROM {from}"), rows),
            false => (format!("FROM {from} WHERE {}", conjuncts.join(" AND ")), rows),
        }
    }

    /// Always with an integer, so that there is something to join on.
    fn derived_types(&mut self) -> Vec<Type> {
        [vec![Type::Integer], self.types(3)].concat()
    }

    fn relation(&mut self, scope: &Scope) -> (String, Vec<Operand>) {
        let alias = self.name("r");
        let (sql, types) = match self.between(0, 39) {
            0..=19 if !self.ctes.is_empty() => self.pick(&self.ctes.clone()),
            20..=27 if scope.depth > 0 => {
                let types = self.derived_types();
                (format!("({})", self.query(&scope.with(Vec::new()).inner(), &types)), types)
            }
            28 => return self.constructed(&scope.with(Vec::new()), &alias),
            29 | 30 => {
                let first = self.between(1, LARGE_ROWS);
                let sql = format!(
                    "(SELECT * FROM large WHERE id BETWEEN {first} AND {}) AS {alias}",
                    first + 11
                );
                return (sql, table_columns(&alias));
            }
            _ => {
                let most = self.between(1, SMALL_TABLES.len() - 1);
                let least = if self.chance(0.2) { 0 } else { most };
                let (table, _) = self.pick(&SMALL_TABLES[least..]);
                return (format!("{table} AS {alias}"), table_columns(&alias));
            }
        };
        (format!("{sql} AS {alias}"), query_columns(&alias, &types))
    }

    fn lateral(&mut self, scope: &Scope) -> (String, Vec<Operand>) {
        let alias = self.name("r");
        if self.chance(0.3) {
            let (sql, columns) = self.constructed(scope, &alias);
            return (format!("LATERAL {sql}"), columns);
        }
        let types = self.derived_types();
        let query = self.query(&scope.inner(), &types);
        (format!("LATERAL ({query}) AS {alias}"), query_columns(&alias, &types))
    }

    /// A relation that is not read from a table: VALUES, a series or a recursion.
    fn constructed(&mut self, scope: &Scope, alias: &str) -> (String, Vec<Operand>) {
        let (start, ty) = (self.expression(scope, Type::Integer, 0), self.any_type());
        let (sql, ty) = match self.between(0, 2) {
            0 => {
                let rows = self.list(1, 3, |this| {
                    format!(
                        "({}, {})",
                        this.expression(scope, Type::Integer, 1),
                        this.expression(scope, ty, 1)
                    )
                });
                (format!("(VALUES {rows})"), ty)
            }
            1 => (format!("generate_series(1, {start} % 4) WITH ORDINALITY"), Type::Integer),
            _ => {
                let (name, all) = (self.name("w"), self.pick(&["", " ALL"]));
                let end = self.expression(scope, Type::Integer, 0);
                let step = format!("SELECT x + 1, y FROM {name} WHERE x < {end} % 5");
                let seed =
                    format!("SELECT ({start} % 3)::bigint, {}", self.expression(scope, ty, 0));
                (
                    format!(
                        "(WITH RECURSIVE {name} (x, y) AS ({seed} UNION{all} {step}) SELECT * FROM {name})"
                    ),
                    ty,
                )
            }
        };
        (format!("{sql} AS {alias} (c1, c2)"), query_columns(alias, &[Type::Integer, ty]))
    }
}
