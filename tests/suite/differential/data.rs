//! The tables that generated queries read. All have the same columns, and so few distinct values
//! that joins match, groups repeat and NULL is everywhere.

use super::generator::{Generator, Type};

/// Name, declaration, and kind of value. `id` is unique within a table.
pub const COLUMNS: [(&str, &str, Type); 10] = [
    ("id", "integer NOT NULL", Type::Integer),
    ("a", "integer", Type::Integer),
    ("b", "bigint", Type::Integer),
    ("c", "smallint", Type::Integer),
    ("n", "numeric(8,2)", Type::Numeric),
    ("f", "double precision", Type::Float),
    ("s", "text", Type::Text),
    ("v", "varchar(20)", Type::Text),
    ("d", "date", Type::Date),
    ("p", "boolean", Type::Boolean),
];

/// Each table's name and most rows.
pub const SMALL_TABLES: [(&str, usize); 6] =
    [("t0", 0), ("t1", 2), ("t2", 6), ("t3", 10), ("t4", 16), ("t5", 30)];

/// Enough for the table `large` to be stored in rowgroups rather than the deltastore.
pub const LARGE_ROWS: usize = 110_000;

/// Distributions, which a schema's tables take in turn.
pub struct Layout {
    pub name: &'static str,
    distributions: &'static [&'static str],
}

pub const LAYOUTS: [Layout; 4] = [
    Layout { name: "by_a", distributions: &["HASH(a)"] },
    Layout { name: "by_keys", distributions: &["HASH(id)", "HASH(b)", "HASH(a)", "HASH(s)"] },
    Layout { name: "dealt", distributions: &["ROUND_ROBIN"] },
    Layout {
        name: "mixed",
        distributions: &["REPLICATE", "HASH(id)", "ROUND_ROBIN", "HASH(a, b)"],
    },
];

/// Creates every table, and fills the large one. Without a layout it is for PostgreSQL.
pub fn tables(layout: Option<&Layout>) -> String {
    let columns = COLUMNS.map(|(name, declaration, _)| format!("{name} {declaration}")).join(", ");
    let names = SMALL_TABLES.iter().rev().map(|(name, _)| *name).chain(["large"]);
    let created = names.enumerate().map(|(index, name)| {
        let with = layout.map(|Layout { distributions, .. }| {
            format!(" WITH (DISTRIBUTION = {})", distributions[index % distributions.len()])
        });
        format!("CREATE TABLE {name} ({columns}){};\n", with.unwrap_or_default())
    });
    created.collect::<String>()
        + &format!(
            "INSERT INTO large SELECT i, nullif(i % 7, 6), nullif(i % 5, 4), i % 3, nullif(i % 11, 3) * 0.25,
               i % 4 * 0.5, nullif(chr(97 + i % 4), 'd'), repeat('ab', i % 9), DATE '2024-02-27' + i % 6,
               nullif(i % 3, 2) = 1
             FROM generate_series(1, {LARGE_ROWS}) AS i;\n"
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
        }
    }
    script
}
