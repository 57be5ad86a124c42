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

pub struct Layout {
    pub name: &'static str,
    /// Table options, which `large`, `medium` and the small tables take in turn.
    options: &'static [&'static str],
    /// Run once the large tables are loaded.
    indexes: &'static str,
    /// Whether the small tables go into rowgroups.
    is_compressed: bool,
}

pub const LAYOUTS: [Layout; 4] = [
    Layout {
        name: "by_id",
        options: &["DISTRIBUTION = HASH(id)"],
        indexes: "",
        is_compressed: true,
    },
    Layout {
        name: "by_others",
        options: &[
            "DISTRIBUTION = HASH(b), CLUSTERED COLUMNSTORE INDEX ORDER (a)",
            "DISTRIBUTION = HASH(v), CLUSTERED INDEX (b DESC)",
            "DISTRIBUTION = HASH(a), PARTITION (b RANGE LEFT FOR VALUES (1, 3))",
            "DISTRIBUTION = HASH(n), HEAP",
            "DISTRIBUTION = HASH(a), PARTITION (n RANGE RIGHT FOR VALUES (0.25, 2))",
        ],
        indexes: "CREATE INDEX ON large (id); CREATE INDEX ON medium (n, d);\n",
        is_compressed: false,
    },
    Layout {
        name: "dealt",
        options: &["DISTRIBUTION = ROUND_ROBIN"],
        indexes: "CREATE INDEX ON large (a, s); CREATE INDEX ON medium (id);\n",
        is_compressed: true,
    },
    Layout {
        name: "mixed",
        options: &[
            "DISTRIBUTION = HASH(a), PARTITION (d RANGE RIGHT FOR VALUES ('2024-02-29'))",
            "DISTRIBUTION = REPLICATE",
            "DISTRIBUTION = HASH(a, b)",
            "DISTRIBUTION = HASH(m)",
            "DISTRIBUTION = ROUND_ROBIN, CLUSTERED INDEX (s, f)",
            "DISTRIBUTION = REPLICATE, HEAP",
        ],
        indexes: "",
        is_compressed: false,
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
    script += layout.map_or("", |layout| layout.indexes);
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

/// Scripts that replace the small tables' rows, and then delete a few.
pub struct SmallRows {
    inserts: String,
    deletes: String,
}

impl SmallRows {
    pub fn new(generator: &mut Generator) -> Self {
        let (mut inserts, mut deletes) = (String::new(), String::new());
        for (table, most) in SMALL_TABLES.into_iter().filter(|(_, most)| *most > 0) {
            let ids = 1..=generator.between(most.div_ceil(2), most);
            let rows = ids.map(|id| row(generator, id)).collect::<Vec<_>>().join(", ");
            inserts += &format!("TRUNCATE {table};\nINSERT INTO {table} VALUES {rows};\n");
            deletes += &format!("DELETE FROM {table} WHERE id = {};\n", generator.between(2, 20));
        }
        Self { inserts, deletes }
    }

    pub fn script(&self, layout: Option<&Layout>) -> String {
        let rebuilds = match layout.is_some_and(|layout| layout.is_compressed) {
            true => SMALL_TABLES.map(|(name, _)| format!("ALTER TABLE {name} REBUILD;\n")).concat(),
            false => String::new(),
        };
        format!("{}{rebuilds}{}", self.inserts, self.deletes)
    }
}

fn row(generator: &mut Generator, id: usize) -> String {
    let values = COLUMNS[1..].iter().map(|(.., ty)| match generator.chance(0.15) {
        true => "NULL".to_owned(),
        false => generator.literal(*ty),
    });
    format!("({id}, {})", values.collect::<Vec<_>>().join(", "))
}
