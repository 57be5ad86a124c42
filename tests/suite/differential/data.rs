//! The tables that generated statements read. All have the same columns. The small ones have so few
//! distinct values that joins match, groups repeat and NULL is everywhere.

use super::generator::{Generator, Type};

/// Name, declaration, and kind of value. `id` is unique within a table.
pub const COLUMNS: [(&str, &str, Type); 15] = [
    ("id", "integer NOT NULL", Type::Integer),
    ("a", "integer", Type::Integer),
    ("b", "bigint", Type::Integer),
    ("c", "smallint", Type::Integer),
    ("n", "numeric(8,2)", Type::Numeric),
    ("m", "numeric(24,4)", Type::Numeric),
    ("u", "numeric", Type::Numeric),
    ("f", "double precision", Type::Float),
    ("s", "text", Type::Text),
    ("v", "varchar(20)", Type::Text),
    ("h", "char(4)", Type::Char),
    ("d", "date", Type::Date),
    ("t", "timestamp", Type::Timestamp),
    ("i", "interval", Type::Interval),
    ("p", "boolean", Type::Boolean),
];

/// Each table's name and most rows.
pub const SMALL_TABLES: [(&str, usize); 6] =
    [("t0", 0), ("t1", 2), ("t2", 6), ("t3", 10), ("t4", 16), ("t5", 30)];

/// The small table whose `id` is an enforced primary key.
pub const KEYED_TABLE: &str = "t4";

/// Enough for two loads straight into rowgroups, and for joins and groups to be shuffled.
pub const LARGE_ROWS: usize = 230_000;
/// Few enough to stay in the deltastore.
const MEDIUM_ROWS: usize = 12_000;

/// Table options, which a schema's tables take in turn.
pub struct Layout {
    pub name: &'static str,
    options: &'static [&'static str],
}

pub const LAYOUTS: [Layout; 4] = [
    Layout { name: "by_id", options: &["DISTRIBUTION = HASH(id)"] },
    Layout {
        name: "by_others",
        options: &[
            "DISTRIBUTION = HASH(b)",
            "DISTRIBUTION = HASH(v)",
            "DISTRIBUTION = HASH(a)",
            "DISTRIBUTION = HASH(n)",
            "DISTRIBUTION = HASH(a)",
        ],
    },
    Layout { name: "dealt", options: &["DISTRIBUTION = ROUND_ROBIN"] },
    Layout {
        name: "mixed",
        options: &[
            "DISTRIBUTION = HASH(a)",
            "DISTRIBUTION = REPLICATE",
            "DISTRIBUTION = HASH(a, b)",
            "DISTRIBUTION = HASH(m)",
            "DISTRIBUTION = ROUND_ROBIN",
        ],
    },
];

/// Creates every table, and fills all but the small ones. Without a layout it is for PostgreSQL.
pub fn tables(layout: Option<&Layout>) -> String {
    let columns = COLUMNS.map(|(name, declaration, _)| format!("{name} {declaration}")).join(", ");
    let small = SMALL_TABLES.iter().rev().map(|(name, _)| *name);
    let mut script = String::new();
    for (index, name) in ["large", "medium"].into_iter().chain(small).enumerate() {
        let key = if name == KEYED_TABLE { ", PRIMARY KEY (id)" } else { "" };
        let with = layout
            .map(|Layout { options, .. }| format!(" WITH ({})", options[index % options.len()]));
        script += &format!("CREATE TABLE {name} ({columns}{key}){};\n", with.unwrap_or_default());
    }
    let (half, most) = (LARGE_ROWS / 2, LARGE_ROWS - 500);
    script += &load("medium", &format!("1, {}, 3", 3 * MEDIUM_ROWS));
    script += &load("large", &format!("1, {half}"));
    script += &load("large", &format!("{}, {most}", half + 1));
    script += &load("large", &format!("{}, {LARGE_ROWS}", most + 1));
    script
        + "DELETE FROM large WHERE id % 101 = 7 AND id < 150000 OR id BETWEEN 50000 AND 53000;
           UPDATE large SET a = a + 1, s = 'B' WHERE id % 997 = 3;
           DELETE FROM medium WHERE id % 53 = 1;\n"
}

/// `id`, `b`, `m` and `v` never repeat: `id` is dense, and `b` is dense at first, then sparse.
/// `d` and `t` rise with `id`, so that filters on them skip rowgroups. `s` fits a dictionary.
fn load(table: &str, series: &str) -> String {
    format!(
        "INSERT INTO {table} SELECT k, nullif(k % 5003, 6),
           CASE WHEN k % 19 = 4 THEN NULL WHEN k < 100000 THEN k - 3 ELSE k * 1000003::bigint END,
           k % 3, nullif(k % 1100, 3) * 0.25, CASE WHEN k % 23 <> 0 THEN k * 0.5 END, k % 9 * 0.25,
           nullif(k % 5, 3) * 0.5, (ARRAY['a', 'b', '', 'ab', 'a rather long text', '12'])[k % 7],
           CASE WHEN k % 29 <> 5 THEN repeat('ab', k % 7) || k END, nullif(chr(97 + k % 4), 'd'),
           DATE '2024-02-27' + k / 20000, TIMESTAMP '2024-02-28' + k * INTERVAL '1 second',
           nullif(k % 4, 3) * INTERVAL '12 hours', nullif(k % 3, 2) = 1
         FROM generate_series({series}) AS k;\n"
    )
}

/// Replaces the small tables' rows.
pub fn small_rows(generator: &mut Generator) -> String {
    let mut script = String::new();
    for (table, most) in SMALL_TABLES {
        script += &format!("TRUNCATE {table};\n");
        let rows: Vec<String> = (1..=generator.between(most.div_ceil(2), most))
            .map(|id| {
                let values = COLUMNS[1..].iter().map(|(.., ty)| match generator.chance(0.15) {
                    true => "NULL".to_owned(),
                    false => generator.literal(*ty),
                });
                format!("({id}, {})", values.collect::<Vec<_>>().join(", "))
            })
            .collect();
        if !rows.is_empty() {
            script += &format!("INSERT INTO {table} VALUES {};\n", rows.join(", "));
            script += &format!("DELETE FROM {table} WHERE id = {};\n", generator.between(2, 20));
        }
    }
    script
}
