//! Random queries whose columns, named `c1`, `c2` and so on, have given types.

use super::data::{COLUMNS, LARGE_ROWS, SMALL_TABLES};
use super::generator::{Generator, Operand, Scope, Type};

pub fn table_columns(alias: &str) -> Vec<Operand> {
    COLUMNS
        .iter()
        .map(|(name, _, ty)| Operand { sql: format!("{alias}.{name}"), ty: *ty })
        .collect()
}

pub fn query_columns(alias: &str, types: &[Type]) -> Vec<Operand> {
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
                let (body, kept) =
                    (self.select(scope, types), self.pick(&["", "", "MATERIALIZED "]));
                self.ctes.pop();
                format!("WITH {name} AS {kept}({definition}) {body}")
            }
            4..=6 => self.ordered_select(scope, types),
            7 => self.distinct_on(scope, types),
            _ => self.select(scope, types),
        }
    }

    /// Ordered by all its columns, so that only equal rows can change places.
    pub fn ordered_select(&mut self, scope: &Scope, types: &[Type]) -> String {
        let (source, mut rows) = self.filtered_source(scope);
        let (items, grouping) = self.select_list(&mut rows, types);
        let mut keys = self.order_by_all(types);
        if self.chance(0.4) {
            keys = format!("{}{}, {keys}", self.sort_expression(&rows), self.direction());
        }
        let limit = match self.between(0, 9) {
            0..=2 => String::new(),
            3 => format!(" FETCH FIRST {} ROWS WITH TIES", self.between(1, 3)),
            _ => {
                let limit = self.pick(&["0", "1", "2", "3", "5", "ALL"]);
                format!(" LIMIT {limit} OFFSET {}", self.pick(&[0, 0, 1, 2]))
            }
        };
        format!("SELECT {items} {source}{grouping} ORDER BY {keys}{limit}")
    }

    pub fn order_by_all(&mut self, types: &[Type]) -> String {
        let keys: Vec<_> =
            (1..=types.len()).map(|at| format!("{at}{}", self.direction())).collect();
        keys.join(", ")
    }

    /// Never a bare constant, which would name a column.
    fn sort_expression(&mut self, rows: &Scope) -> String {
        let ty = self.any_type();
        match self.chance(0.5) {
            true => self.pick(&rows.local).sql,
            false => format!("coalesce({})", self.expression(rows, ty, 1)),
        }
    }

    fn distinct_on(&mut self, scope: &Scope, types: &[Type]) -> String {
        let (source, mut rows) = self.filtered_source(scope);
        let (items, grouping) = self.select_list(&mut rows, types);
        let keys = self.list(1, 2, |this| this.pick(&rows.local).sql);
        let order = self.order_by_all(types);
        format!("SELECT DISTINCT ON ({keys}) {items} {source}{grouping} ORDER BY {keys}, {order}")
    }

    fn select(&mut self, scope: &Scope, types: &[Type]) -> String {
        let (source, mut rows) = self.filtered_source(scope);
        let (items, grouping) = self.select_list(&mut rows, types);
        let distinct = if self.chance(0.1) { "DISTINCT " } else { "" };
        format!("SELECT {distinct}{items} {source}{grouping}")
    }

    /// The select list, and the GROUP BY and HAVING that it needs.
    pub fn select_list(&mut self, rows: &mut Scope, types: &[Type]) -> (String, String) {
        let grouping = if self.chance(0.3) { self.group(rows, types) } else { String::new() };
        let (windowed, mut may_number) = (self.chance(0.15), true);
        let items: Vec<String> = ((1..).zip(types))
            .map(|(at, ty)| {
                let item = if windowed && self.chance(0.6) {
                    self.window(rows, *ty, std::mem::take(&mut may_number))
                } else if self.chance(0.02) {
                    format!("unnest(ARRAY[{}])", self.list(1, 3, |this| this.leaf(rows, *ty)))
                } else {
                    self.expression(rows, *ty, 2)
                };
                format!("{item} AS c{at}")
            })
            .collect();
        (items.join(", "), grouping)
    }

    /// GROUP BY and HAVING. Leaves only the keys and some aggregates in scope.
    fn group(&mut self, rows: &mut Scope, types: &[Type]) -> String {
        let mut keys: Vec<Operand> =
            (0..self.pick(&[0, 1, 1, 2, 2, 3])).map(|_| self.pick(&rows.local)).collect();
        let is_computed = !keys.is_empty() && self.chance(0.2);
        if is_computed {
            let Operand { sql, ty } = &mut keys[0];
            *sql = format!("coalesce({sql}, {})", self.literal(*ty));
        }
        let mut aggregates: Vec<Operand> = (types.iter().chain([&Type::Integer]))
            .map(|ty| Operand { sql: self.aggregate(rows, *ty), ty: *ty })
            .collect();
        let list = keys.iter().map(|key| key.sql.as_str()).collect::<Vec<_>>().join(", ");
        let mut clauses = if keys.is_empty() {
            " GROUP BY ()".to_owned()
        } else if self.chance(0.2) {
            aggregates.push(Operand { sql: format!("grouping({list})"), ty: Type::Integer });
            format!(" GROUP BY {}", self.grouping_sets(&keys, &list))
        } else {
            format!(" GROUP BY {list}")
        };
        // An aggregate that is copied into a subquery may come to belong to that subquery.
        if keys.is_empty() || is_computed || self.chance(0.8) {
            *rows = rows.without_subqueries().with([keys, aggregates].concat());
        } else {
            rows.local = keys;
        }
        if self.chance(0.3) {
            clauses += &format!(" HAVING {}", self.predicate(rows, 1));
        }
        clauses
    }

    fn grouping_sets(&mut self, keys: &[Operand], list: &str) -> String {
        let one = self.pick(keys).sql;
        self.pick(&[
            format!("ROLLUP ({list})"),
            format!("CUBE ({list})"),
            format!("{one}, ROLLUP ({list})"),
            format!("GROUPING SETS (({list}), ({one}))"),
            format!("GROUPING SETS ((), ({list}), ())"),
        ])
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
            29 => return self.merged(&alias),
            30 if self.chance(0.5) => {
                let first = if self.chance(0.5) { 1 } else { self.between(1, LARGE_ROWS) };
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

    /// Two tables joined with USING, whose one key column is either's.
    fn merged(&mut self, alias: &str) -> (String, Vec<Operand>) {
        let [(left, _), (right, _)] = [self.pick(&SMALL_TABLES), self.pick(&SMALL_TABLES)];
        let kind = self.pick(&["JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN"]);
        let (key, _, ty) = self.pick(&COLUMNS);
        let sql = format!(
            "(SELECT x.id AS c1, {key} AS c2, y.b AS c3 \
             FROM {left} AS x {kind} {right} AS y USING ({key})) AS {alias}"
        );
        (sql, query_columns(alias, &[Type::Integer, ty, Type::Integer]))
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
        let (sql, ty) = match self.between(0, 4) {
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
            2 => {
                let integers = self.list(1, 3, |this| this.leaf(scope, Type::Integer));
                let others = self.list(1, 3, |this| this.leaf(scope, ty));
                (format!("unnest(ARRAY[{integers}], ARRAY[{others}])"), ty)
            }
            _ => (self.recursion(scope, &start, ty), ty),
        };
        (format!("{sql} AS {alias} (c1, c2)"), query_columns(alias, &[Type::Integer, ty]))
    }

    /// Counts up to a bound, or follows a table's rows from one to the next until they repeat.
    fn recursion(&mut self, scope: &Scope, start: &str, ty: Type) -> String {
        let (name, alias, table) = (self.name("w"), self.name("r"), self.pick(&SMALL_TABLES).0);
        let cast = ty.name();
        let seed = format!("SELECT ({start} % 3)::bigint, ({})::{cast}", self.leaf(scope, ty));
        let (all, end) = (self.pick(&["", " ALL"]), self.leaf(scope, Type::Integer));
        let rows = scope.inner().with(table_columns(&alias));
        let (value, kept) = (self.operand(&rows.local, ty), self.predicate(&rows, 0));
        let join =
            format!("{} {table} AS {alias} ON {alias}.id = x", self.pick(&["JOIN", "LEFT JOIN"]));
        let step = self.pick(&[
            format!("UNION{all} SELECT x + 1, y FROM {name} WHERE x < {end} % 5"),
            format!(
                "UNION{all} SELECT x + 1, ({value})::{cast} FROM {name} {join} \
                 WHERE x < 4 AND {kept}"
            ),
            format!("UNION SELECT {alias}.b, ({value})::{cast} FROM {name} {join} AND {kept}"),
        ]);
        format!("(WITH RECURSIVE {name} (x, y) AS ({seed} {step}) SELECT * FROM {name})")
    }
}
