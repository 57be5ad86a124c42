//! What is Threescore's own survives `pg_dump` and a reload.

use std::process::Command;

use threescore_tests::{ADMIN_PASSWORD, Server};

const DEFINITIONS: &str = r#"
    CREATE TABLE facts (id bigint IDENTITY(5, 2), day date NOT NULL, "A b" varchar(10),
        CONSTRAINT facts_key PRIMARY KEY NONCLUSTERED (day) NOT ENFORCED)
    WITH (DISTRIBUTION = HASH(id, "A b"), CLUSTERED COLUMNSTORE INDEX ORDER (day),
        PARTITION (day RANGE RIGHT FOR VALUES ('2024-01-01', '2025-01-01')));
    CREATE TABLE notes (a int, s text)
    WITH (HEAP, DISTRIBUTION = REPLICATE, PARTITION (s RANGE LEFT FOR VALUES ('it''s', 'a\b')));
    CREATE TABLE sorted (a int, b int, name nvarchar(9) COLLATE SQL_Latin1_General_CP1_CI_AS)
    WITH (CLUSTERED INDEX (a DESC, b));
    CREATE INDEX lookup ON notes (a);
    CREATE INDEX lookup ON sorted (b);
    CREATE MATERIALIZED VIEW daily WITH (DISTRIBUTION = HASH(day)) AS
    SELECT day, count_big(*) AS n FROM facts GROUP BY day;
    CREATE ROLE reader;
    GRANT SELECT (a) ON notes TO reader;
    GRANT INSERT ON facts TO reader WITH GRANT OPTION;
    ALTER TABLE sorted OWNER TO reader;
    INSERT INTO sorted VALUES (1, 2, 'Ada');
    INSERT INTO facts VALUES ('2024-05-05', 'x'), ('2024-05-05', 'y');"#;

/// What `sys` says of the tables, and their rows.
const DESCRIPTIONS: [&str; 8] = [
    "SELECT object_name(object_id), distribution_policy_desc
    FROM sys.pdw_table_distribution_properties ORDER BY 1",
    "SELECT object_name(object_id), index_id, type_desc FROM sys.indexes ORDER BY 1, 2",
    "SELECT object_name(object_id), index_id, partition_number, rows FROM sys.partitions
    ORDER BY 1, 2, 3",
    "SELECT value FROM sys.partition_range_values ORDER BY 1",
    "SELECT name, is_enforced FROM sys.key_constraints",
    "SELECT * FROM facts ORDER BY id",
    "SELECT * FROM daily",
    "SELECT * FROM sorted WHERE name = 'ADA'",
];

fn run(server: &Server, program: &str, arguments: &[&str]) -> String {
    let output = Command::new(program)
        .args(["--host=127.0.0.1", &format!("--port={}", server.port()), "--username=admin"])
        .args(arguments)
        .envs([("PGPASSWORD", ADMIN_PASSWORD), ("PGSSLMODE", "require")])
        .output()
        .expect("PostgreSQL's client programs are installed");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).expect("the output is UTF-8")
}

/// Without the random key that guards a dump's backslash commands. Sorted, as indexes that share a
/// name are dumped in the order in which a parallel restore happened to make them.
fn schema(server: &Server, database: &str) -> Vec<String> {
    let dump = run(server, "pg_dump", &["--schema-only", database]);
    let kept = dump.lines().filter(|line| !line.starts_with('\\'));
    let mut lines: Vec<String> = kept.map(String::from).collect();
    lines.sort();
    lines
}

#[tokio::test]
async fn physical_design_and_grants_survive_a_dump() {
    let server = Server::start();
    let original = server.connect().await;
    original.run(DEFINITIONS).await;
    original.run("CREATE DATABASE copy").await;
    let archive = tempfile::NamedTempFile::new().expect("a temporary file");
    let archive = archive.path().to_str().expect("its path is UTF-8");

    run(&server, "pg_dump", &["--format=custom", "--file", archive, "warehouse"]);
    run(&server, "pg_restore", &["--exit-on-error", "--jobs=2", "--dbname=copy", archive]);

    assert_eq!(schema(&server, "copy"), schema(&server, "warehouse"));
    let copy = server.try_connect(server.login().dbname("copy")).await.expect("the copy is there");
    for query in DESCRIPTIONS {
        assert_eq!(copy.rows(query).await, original.rows(query).await, "{query}");
    }
    let described = run(&server, "psql", &["-X", "--dbname=copy", r"--command=\d+ sorted"]);
    assert!(described.contains("Options: storage=clustered index (a desc, b)"), "{described}");
}
