//! Random INSERT, UPDATE, DELETE and MERGE. A row of the target matches at most one of the source.

use super::data::{KEYED_TABLE, SMALL_TABLES};
use super::generator::{Generator, Operand, Scope, Statement, Type};
use super::query::table_columns;

/// Columns that take any value of their kind.
const ASSIGNED: [(&str, Type); 8] = [
    ("a", Type::Integer),
    ("b", Type::Integer),
    ("n", Type::Numeric),
    ("m", Type::Numeric),
    ("f", Type::Float),
    ("s", Type::Text),
    ("h", Type::Char),
    ("d", Type::Date),
];

impl Generator {
    pub fn change(&mut self) -> Statement {
        let (mut table, source) = (self.pick(&SMALL_TABLES).0, self.pick(&SMALL_TABLES).0);
        let scope = Scope { depth: self.between(0, 2), ..Scope::default() };
        let own = scope.with(table_columns("target"));
        let sql = match self.between(0, 9) {
            0 => {
                let (column, ty) = self.pick(&ASSIGNED);
                let rows = self.query(&scope, &[ty]);
                format!(
                    "INSERT INTO {table} AS target (id, {column}) SELECT 99, * FROM ({rows}) AS q"
                )
            }
            1 => {
                table = KEYED_TABLE;
                self.upsert(source, &own)
            }
            2 | 3 => {
                let sql = self.merge(table, source, &own);
                return Statement::Change { sql, check: format!("TABLE {table}"), is_large: false };
            }
            _ => self.update_or_delete(table, source, &own),
        };
        let ty = self.printable_types(1)[0];
        let sql = format!("{sql} RETURNING target.id, {}", self.expression(&own, ty, 1));
        Statement::Change { sql, check: format!("TABLE {table}"), is_large: false }
    }

    pub fn update_or_delete(&mut self, table: &str, source: &str, own: &Scope) -> String {
        let is_joined = self.chance(0.4);
        let rows = if is_joined { with_columns(own, "source") } else { own.clone() };
        let mut condition = self.predicate(&rows, 2);
        if is_joined {
            condition += &format!(" AND {}", self.match_source(&own.local));
        }
        let (head, word) = match self.chance(0.6) {
            true => (format!("UPDATE {table} AS target SET {}", self.assignments(&rows)), "FROM"),
            false => (format!("DELETE FROM {table} AS target"), "USING"),
        };
        let from = if is_joined { format!(" {word} {source} AS source") } else { String::new() };
        format!("{head}{from} WHERE {condition}")
    }

    fn match_source(&mut self, target: &[Operand]) -> String {
        format!("source.id = {}", self.operand(target, Type::Integer))
    }

    fn assignments(&mut self, rows: &Scope) -> String {
        let first = self.between(0, ASSIGNED.len() - 2);
        let columns = &ASSIGNED[first..=first + self.between(0, 1)];
        let assign =
            |(name, ty): &(&str, Type)| format!("{name} = {}", self.expression(rows, *ty, 1));
        columns.iter().map(assign).collect::<Vec<_>>().join(", ")
    }

    fn upsert(&mut self, source: &str, own: &Scope) -> String {
        let both = with_columns(own, "excluded");
        let action = match self.chance(0.25) {
            true => "NOTHING".to_owned(),
            false => {
                format!("UPDATE SET {} WHERE {}", self.assignments(&both), self.predicate(&both, 1))
            }
        };
        format!(
            "INSERT INTO {KEYED_TABLE} AS target SELECT id * 2, a, b, c, n, m, u, f, s FROM {source} \
             ON CONFLICT (id) DO {action}"
        )
    }

    fn merge(&mut self, table: &str, source: &str, own: &Scope) -> String {
        let (both, unmatched) = (with_columns(own, "source"), own.with(table_columns("source")));
        let on = self.match_source(&own.local);
        let (first, other) = (self.predicate(&both, 1), self.pick(&["DELETE", "DO NOTHING"]));
        let (set, wanted) = (self.assignments(&both), self.predicate(&unmatched, 1));
        let (column, ty) = self.pick(&ASSIGNED);
        format!(
            "MERGE INTO {table} AS target USING {source} AS source ON {on} \
             WHEN MATCHED AND {first} THEN {other} WHEN MATCHED THEN UPDATE SET {set} \
             WHEN NOT MATCHED AND {wanted} THEN INSERT (id, {column}) VALUES (source.id + 50, {})",
            self.expression(&unmatched, ty, 1)
        )
    }
}

fn with_columns(scope: &Scope, alias: &str) -> Scope {
    scope.with([scope.local.clone(), table_columns(alias)].concat())
}
