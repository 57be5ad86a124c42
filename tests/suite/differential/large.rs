//! Random statements over whole large tables, which alone are split among lanes, shuffled, skipped
//! by their bounds and thinned by a join's keys.
//!
//! Every join is on a key that is unique on one side, so no result is much larger than the tables,
//! and what is compared is a digest of the rows.

use super::data::{LARGE_ROWS, SMALL_TABLES};
use super::generator::{Generator, Operand, Scope, Statement, Type};
use super::query::{query_columns, table_columns};

/// Something to read from.
#[derive(Clone)]
struct Source {
    sql: String,
    columns: Vec<Operand>,
    /// The columns in which no value repeats.
    keys: Vec<Operand>,
}

impl Generator {
    pub fn large_query(&mut self) -> String {
        let types = self.printable_types(3);
        let rows = match self.between(0, 11) {
            0 => {
                let operator = self.pick(&["UNION", "UNION ALL", "INTERSECT", "EXCEPT ALL"]);
                let [left, right] = [0, 0].map(|depth| self.large_select(&types, depth, None));
                format!("({left}) {operator} ({right})")
            }
            1 => {
                let (select, order) =
                    (self.large_select(&types, 1, None), self.order_by_all(&types));
                format!("{select} ORDER BY {order} LIMIT {}", self.pick(&[10, 5000, 30_000]))
            }
            2 => {
                let shared = self.large_source(1);
                let reader = Source { sql: "shared".to_owned(), ..shared.clone() };
                let select = self.large_select(&types, 1, Some(&reader));
                format!("WITH shared AS (SELECT * FROM {} AS q) {select}", shared.sql)
            }
            3..=5 => self.report(&types),
            _ => self.large_select(&types, 1, None),
        };
        digest(&query_columns("q", &types), &format!("({rows})"))
    }

    pub fn large_change(&mut self) -> Statement {
        let (table, source) =
            self.pick(&[("large", "medium"), ("large", "t5"), ("medium", "large")]);
        let own = Scope::default().with(table_columns("target"));
        let sql = self.update_or_delete(table, source, &own);
        let sql = format!("{sql} AND target.id % 40 = {}", self.between(0, 39));
        Statement::Change { sql, check: digest(&table_columns("q"), table), is_large: true }
    }

    /// Facts summed up by the columns of dimensions, which invites aggregating before joining.
    fn report(&mut self, types: &[Type]) -> String {
        let facts = Scope::default().with(table_columns("facts"));
        let mut from = format!("{} AS facts", self.pick(&["large", "medium", "medium"]));
        let mut labels = Vec::new();
        for _ in 0..self.between(1, 2) {
            let (table, alias) = (self.pick(&["t3", "t5", "medium"]), self.name("r"));
            let kind = self.pick(&["JOIN", "JOIN", "LEFT JOIN", "RIGHT JOIN"]);
            let key = self.pick(&["a", "c", "c", "u", "n"]);
            let partner = if table == "medium" { "id" } else { self.pick(&["id", "a", "n"]) };
            from += &format!(" {kind} {table} AS {alias} ON facts.{key} = {alias}.{partner}");
            labels.extend(table_columns(&alias));
        }
        let labels = Scope::default().with(labels);
        if self.chance(0.3) {
            let rows = self.pick(&[&facts, &labels]);
            from += &format!(" WHERE {}", self.predicate(rows, 0));
        }
        let mut keys = self.list(1, 2, |this| this.pick(&labels.local).sql);
        if self.chance(0.3) {
            keys += &format!(", facts.{}", self.pick(&["s", "h", "f", "i", "p", "d"]));
        }
        let items: Vec<String> = ((1..).zip(types))
            .map(|(at, ty)| format!("{} AS c{at}", self.measure(&facts, &labels, *ty)))
            .collect();
        let rollup = self.pick(&["", "", "ROLLUP "]);
        format!("SELECT {} FROM {from} GROUP BY {rollup}({keys})", items.join(", "))
    }

    fn measure(&mut self, facts: &Scope, labels: &Scope, ty: Type) -> String {
        let [x, y] = [ty, ty].map(|ty| self.leaf(facts, ty));
        let (chosen, extreme) = (self.predicate(labels, 0), self.pick(&["min", "max"]));
        let x = match self.between(0, 5) {
            0 => format!("CASE WHEN {chosen} THEN {x} END"),
            1 => format!("CASE WHEN {chosen} THEN {x} ELSE {y} END"),
            2 => format!("coalesce({x}, {y})"),
            _ => x,
        };
        let filter = match self.between(0, 5) {
            0 => format!(" FILTER (WHERE {chosen})"),
            1 => format!(" FILTER (WHERE {})", self.predicate(facts, 0)),
            _ => String::new(),
        };
        match (ty, self.between(0, 4)) {
            (Type::Boolean, _) => format!("bool_or({x}){filter}"),
            (Type::Integer, 0) => format!("count(*){filter}"),
            (Type::Integer, 1) => format!("count({x}){filter}"),
            (Type::Integer, 2) => format!("floor(avg({x}){filter})::bigint"),
            (Type::Numeric, 0 | 1) => format!("round(avg({x}){filter}, 2)"),
            (Type::Integer | Type::Numeric | Type::Float, ..=3) => format!("sum({x}){filter}"),
            (_, 4) => format!("{extreme}({}){filter}", self.leaf(labels, ty)),
            _ => format!("{extreme}({x}){filter}"),
        }
    }

    /// Joins one to three sources, which are all the `shared` one if there is that.
    fn large_select(&mut self, types: &[Type], depth: usize, shared: Option<&Source>) -> String {
        let (from, mut rows) = self.large_from(depth, shared);
        let (items, grouping) = self.select_list(&mut rows, types);
        format!("SELECT {items} {from}{grouping}")
    }

    fn large_from(&mut self, depth: usize, shared: Option<&Source>) -> (String, Scope) {
        let next = |this: &mut Self| {
            let source = shared.cloned().unwrap_or_else(|| this.large_source(depth));
            source.named(&this.name("r"))
        };
        let Source { sql: mut from, mut columns, mut keys } = next(self);
        for _ in 0..self.pick(&[0, 1, 1, 2]).min(depth + 1) {
            let added = next(self);
            let kind = self.pick(&["JOIN", "JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN"]);
            let mut on = match !keys.is_empty() && self.chance(0.3) {
                true => self.key_link(&added.columns, &keys),
                false => self.key_link(&columns, &added.keys),
            };
            columns.extend(added.columns);
            keys.clear();
            if self.chance(0.3) {
                on +=
                    &format!(" AND {}", self.predicate(&Scope::default().with(columns.clone()), 0));
            }
            from += &format!(" {kind} {} ON {on}", added.sql);
        }
        let rows = Scope::default().with(columns);
        let conjuncts =
            (0..self.pick(&[0, 0, 1, 1, 2])).map(|_| self.large_predicate(&rows, depth));
        let condition = conjuncts.fold("true".to_owned(), |all, one| format!("{all} AND {one}"));
        (format!("FROM {from} WHERE {condition}"), rows)
    }

    /// An equality of one of the `keys`, most often the first, with one of the `columns`.
    fn key_link(&mut self, columns: &[Operand], keys: &[Operand]) -> String {
        let key = if self.chance(0.5) { keys[0].clone() } else { self.pick(keys) };
        let ty = if self.chance(0.15) { self.pick(key.ty.kin()) } else { key.ty };
        let name = |operand: &Operand| operand.sql.split('.').next_back().map(str::to_owned);
        let namesake = columns.iter().find(|column| name(column) == name(&key) && column.ty == ty);
        match namesake {
            Some(column) if self.chance(0.6) => format!("{} = {}", column.sql, key.sql),
            _ => format!("{} = {}", self.operand(columns, ty), key.sql),
        }
    }

    fn large_predicate(&mut self, rows: &Scope, depth: usize) -> String {
        let integer = self.operand(&rows.local, Type::Integer);
        match self.between(0, 7) {
            0 => format!("{integer} {} {}", self.pick(&["<", ">="]), self.between(1, LARGE_ROWS)),
            1 => format!("{integer} % {} = 1", self.pick(&[2, 50, 3001])),
            2..=4 if depth > 0 => self.large_subquery_predicate(rows),
            _ => self.predicate(rows, 1),
        }
    }

    fn large_subquery_predicate(&mut self, rows: &Scope) -> String {
        let Source { sql, columns, keys } = self.large_source(0).named(&self.name("r"));
        let (inner, not) = (rows.with(columns), self.pick(&["", "NOT "]));
        let from = format!("FROM {sql} WHERE {}", self.large_predicate(&inner, 0));
        let (link, ty) = (self.key_link(&rows.local, &keys), self.any_type());
        let test = match self.between(0, 3) {
            0 | 1 => format!("{not}EXISTS (SELECT 1 {from} AND {link})"),
            2 => {
                let (x, y) = (self.operand(&rows.local, ty), self.operand(&inner.local, ty));
                format!("{x} {not}IN (SELECT {y} {from})")
            }
            _ => {
                let (x, link) =
                    (self.operand(&rows.local, ty), self.key_link(&rows.local, &keys[..1]));
                format!("{x} <= (SELECT {} {from} AND {link})", self.aggregate(&inner, ty))
            }
        };
        match self.chance(0.2) {
            true => format!("({test} OR {})", self.predicate(rows, 0)),
            false => test,
        }
    }

    /// Its columns are named as if its alias were `q`.
    fn large_source(&mut self, depth: usize) -> Source {
        if depth > 0 && self.chance(0.25) {
            return self.grouped_source();
        }
        let columns = table_columns("q");
        let (table, keys): (_, &[&str]) = match self.between(0, 9) {
            0..=5 => ("large", &["q.id", "q.b", "q.m", "q.v", "q.t"]),
            6..=8 => ("medium", &["q.id", "q.b", "q.m", "q.v", "q.t"]),
            _ => (self.pick(&SMALL_TABLES).0, &["q.id"]),
        };
        let keys = columns.iter().filter(|column| keys.contains(&&*column.sql)).cloned().collect();
        Source { sql: table.to_owned(), columns, keys }
    }

    fn grouped_source(&mut self) -> Source {
        let (from, rows) = self.large_from(0, None);
        let (key, ty) = (self.operand(&rows.local, Type::Integer), self.any_type());
        let aggregate = self.aggregate(&rows, ty);
        let sql =
            format!("(SELECT {key} AS c1, {aggregate} AS c2, count(*) AS c3 {from} GROUP BY 1)");
        let columns = query_columns("q", &[Type::Integer, ty, Type::Integer]);
        Source { sql, keys: columns[..1].to_vec(), columns }
    }
}

impl Source {
    fn named(mut self, alias: &str) -> Self {
        for column in self.columns.iter_mut().chain(&mut self.keys) {
            column.sql.replace_range(..1, alias);
        }
        Self { sql: format!("{} AS {alias}", self.sql), ..self }
    }
}

/// A query for the number of rows, and a sum that a change to any value is likely to alter.
fn digest(columns: &[Operand], rows: &str) -> String {
    let term = |(Operand { sql, ty }, weight): (&Operand, usize)| {
        let integer = match ty {
            Type::Integer => sql.clone(),
            Type::Numeric => format!("({sql} % 1000 * 100)::bigint"),
            Type::Float => format!("(least({sql}, 1e15) * 2)::bigint"),
            Type::Text | Type::Char => format!("length({sql}) + ascii(reverse({sql}))"),
            Type::Date => format!("{sql} - DATE '2000-01-01'"),
            Type::Timestamp | Type::Interval => format!("date_part('epoch', {sql})::bigint"),
            Type::Boolean => format!("{sql}::integer"),
        };
        format!("coalesce(({integer})::bigint % 1009, 1013) * {weight}")
    };
    let terms: Vec<String> = columns.iter().zip((3..).step_by(14)).map(term).collect();
    format!("SELECT count(*), sum(({}) % 10007) FROM {rows} AS q", terms.join(" + "))
}
