//! Restore points, clones of databases, and backups. Clones of tables are in `sql/warehouse`, and
//! backups on S3 and Azure in `lake/`.

mod backups;
mod permissions;
mod points;

use std::path::{Path, PathBuf};

use threescore_tests::{Client, Server, describe};

/// Rows of every kind of storage, some of them deleted, and what else a database can have.
const FURNITURE: &str = "
    CREATE TABLE compressed (n int, s text) WITH (DISTRIBUTION = HASH(n), PARTITION (n RANGE FOR VALUES (500)));
    CREATE TABLE heap (n int PRIMARY KEY, s text) WITH (HEAP);
    CREATE TABLE delta (id int IDENTITY, n int, s text);
    INSERT INTO compressed SELECT n, md5(n::text) FROM generate_series(1, 1000) n;
    INSERT INTO heap SELECT * FROM compressed;
    ALTER INDEX ALL ON compressed REBUILD; ALTER TABLE heap REBUILD;
    DELETE FROM compressed WHERE n % 10 = 0; DELETE FROM heap WHERE n % 5 = 0;
    INSERT INTO delta (n, s) VALUES (1, 'qZ3xW9kVb7TfLm2RyH5c'), (2, 'b');
    CREATE STATISTICS known ON compressed (n) WITH FULLSCAN;
    CREATE VIEW everything AS SELECT n, s FROM warehouse.public.compressed
      UNION ALL SELECT n, s FROM heap UNION ALL SELECT n, s FROM delta";
const CONTENTS: &str =
    "SELECT count(*), sum(n), md5(string_agg(s, '' ORDER BY n, s)) FROM everything";

/// Gives what [`CONTENTS`] is.
async fn furnish(client: &Client) -> String {
    client.run(FURNITURE).await;
    client.value(CONTENTS).await
}

async fn assert_furnished(client: &Client, contents: &str) {
    assert_eq!(client.value(CONTENTS).await, contents);
    assert_eq!(client.error_code("INSERT INTO heap VALUES (1, 'again')").await, "23505");
    assert_eq!(client.value("SELECT count(*) FROM sys.stats WHERE name = 'known'").await, "1");
    assert_eq!(client.value("INSERT INTO delta (n) VALUES (0) RETURNING id").await, "3");
}

async fn enter_as(server: &Server, database: &str, user: &str) -> Result<Client, String> {
    let mut login = server.login();
    login.dbname(database);
    if user != "admin" {
        login.user(user).password("word");
    }
    server.try_connect(&login).await.map_err(|error| describe(&error))
}

async fn enter(server: &Server, database: &str) -> Client {
    enter_as(server, database, "admin").await.unwrap()
}

async fn run_each(client: &Client, statements: &[&str]) {
    for sql in statements {
        client.run(sql).await;
    }
}

/// At any depth.
fn files_in(folder: &Path) -> Vec<PathBuf> {
    let paths = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    paths.flat_map(|path| if path.is_dir() { files_in(&path) } else { vec![path] }).collect()
}

/// The settings that let a server keep backups in this folder.
fn allowing(folder: &Path) -> String {
    format!("external.allowed_dirs = [{folder:?}]\n")
}

fn url_of(folder: &Path) -> String {
    format!("URL = 'file://{}'", folder.display())
}
