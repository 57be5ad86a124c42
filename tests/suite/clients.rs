//! Real PostgreSQL clients, each against a server of its own. The checks are in `clients/`.

use std::path::Path;
use std::process::Command;

use threescore_tests::{ADMIN_PASSWORD, Server};

fn run(client: &str) {
    let server = Server::start();
    let output = Command::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("clients/run"))
        .arg(client)
        .envs([("PGHOST", "127.0.0.1"), ("PGPORT", &server.port().to_string())])
        .envs([("PGUSER", "admin"), ("PGPASSWORD", ADMIN_PASSWORD), ("PGDATABASE", "warehouse")])
        .output()
        .expect("python3 is installed");
    let report = [output.stdout, output.stderr].concat();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&report));
}

macro_rules! clients {
    ($($client:ident),+) => {$(
        #[test]
        fn $client() {
            run(stringify!($client));
        }
    )+};
}

clients!(
    adbc, asyncpg, dbt, grafana, jdbc, node, odbc, pg_dump, powerbi, psql, psycopg, sqlalchemy
);
