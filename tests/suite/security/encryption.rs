//! What can be read from the data directory, with the key and without.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use threescore_tests::{Client, Server, describe};

use super::files_holding;

/// Without repeats, so that compression leaves them as they are.
const BEFORE: &str = "qZ3xW9kVb7TfLm2RyH5c";
const AFTER: &str = "Gd8NsJ4uPe6AoX1wKi0B";
const KINDS: [(&str, &str); 5] = [
    ("compressed", "CLUSTERED COLUMNSTORE INDEX"),
    ("delta", "DISTRIBUTION = HASH(k)"),
    ("heap", "HEAP"),
    ("clustered", "CLUSTERED INDEX (k)"),
    ("replicated", "DISTRIBUTION = REPLICATE"),
];
const ON: &str = "ALTER DATABASE warehouse SET ENCRYPTION ON";

fn key_file(server: &Server) -> PathBuf {
    server.data_dir().with_extension("key")
}

async fn create_tables(client: &Client) {
    for (name, design) in KINDS {
        let table = format!("CREATE TABLE {name} (k text NOT NULL, v text) WITH ({design})");
        client
            .run(&format!(
                "{table}; CREATE INDEX by_v ON {name} (v); CREATE UNIQUE INDEX ON {name} (k)"
            ))
            .await;
    }
}

async fn store(client: &Client, marker: &str) {
    for (name, _) in KINDS {
        client.run(&format!("INSERT INTO {name} VALUES ('{marker}', '{marker}')")).await;
    }
    client.run("ALTER INDEX ALL ON compressed REBUILD").await;
}

async fn assert_stored(client: &Client, markers: &[&str]) {
    for (name, _) in KINDS {
        assert_eq!(client.rows(&format!("SELECT k FROM {name} ORDER BY v DESC")).await, markers);
    }
}

fn assert_no_file_holds(server: &Server, marker: &str) {
    assert_eq!(files_holding(&server.data_dir(), marker), Vec::<PathBuf>::new());
}

async fn refusal(server: &Server) -> String {
    describe(&server.try_connect(&server.login()).await.err().expect("a refusal"))
}

#[tokio::test]
async fn no_clear_copy_is_left_even_after_a_kill() {
    let mut server = Server::start();
    let client = server.connect().await;
    create_tables(&client).await;
    store(&client, BEFORE).await;
    let clear = files_holding(&server.data_dir(), BEFORE);
    for folder in ["rowgroups", "store"] {
        assert!(clear.iter().any(|file| file.parent().unwrap().ends_with(folder)), "{clear:?}");
    }

    client.run(ON).await;
    assert_no_file_holds(&server, BEFORE);
    store(&client, AFTER).await;
    let staged = format!("SELECT '{AFTER}' || n, '{AFTER}' FROM generate_series(1, 110000) n");
    client.run(&format!("BEGIN; CREATE TABLE staged (k, v) AS {staged}")).await;
    server.kill();
    [BEFORE, AFTER, "replicated"].iter().for_each(|marker| assert_no_file_holds(&server, marker));
    assert_eq!(key_file(&server).metadata().unwrap().permissions().mode() & 0o777, 0o600);

    server.restart();
    let client = server.connect().await;
    assert_stored(&client, &[BEFORE, AFTER]).await;
    let state = "SELECT name, is_encrypted FROM sys.databases ORDER BY name";
    assert_eq!(client.rows(state).await, ["master 0", "warehouse 1"]);
    client.run("ALTER DATABASE CURRENT SET ENCRYPTION OFF").await;
    fs::remove_file(key_file(&server)).unwrap();
    server.restart();
    assert_stored(&server.connect().await, &[BEFORE, AFTER]).await;
}

#[tokio::test]
async fn a_missing_or_wrong_key_is_refused_and_loses_nothing() {
    let mut server = Server::start();
    let client = server.connect().await;
    create_tables(&client).await;
    client.run(ON).await;
    store(&client, BEFORE).await;
    client.run("CREATE DATABASE other").await;
    let first = fs::read_to_string(key_file(&server)).unwrap();
    client
        .run("ALTER SERVICE MASTER KEY REGENERATE; ALTER DATABASE ENCRYPTION KEY REGENERATE")
        .await;
    let both = fs::read_to_string(key_file(&server)).unwrap();
    let second = both.strip_suffix(&first).expect("the old key is kept").trim();

    fs::remove_file(key_file(&server)).unwrap();
    server.restart();
    assert!(refusal(&server).await.contains("data.key\" cannot be read"));
    let other = server.try_connect(server.login().dbname("other")).await.unwrap();
    assert_eq!(other.error_code("ALTER DATABASE other SET ENCRYPTION ON").await, "F0000");
    for (contents, complaint) in
        [(first.as_str(), "does not hold the key"), ("word", "hexadecimal")]
    {
        fs::write(key_file(&server), contents).unwrap();
        assert!(refusal(&server).await.contains(complaint));
    }
    fs::write(key_file(&server), format!("\u{feff}{second}\r\n")).unwrap();
    assert_stored(&server.connect().await, &[BEFORE]).await;
    assert_no_file_holds(&server, BEFORE);
}

#[tokio::test]
async fn a_conversion_that_was_cut_short_is_finished() {
    let mut server = Server::start();
    let client = server.connect().await;
    create_tables(&client).await;
    store(&client, BEFORE).await;
    let files = files_holding(&server.data_dir(), BEFORE);
    let rowgroup = files.iter().find(|file| file.extension().is_some_and(|it| it == "parquet"));
    // A folder in the place of its copy stops the conversion after the store.
    let obstacle = rowgroup.unwrap().with_added_extension("converting");
    fs::create_dir(&obstacle).unwrap();
    assert_eq!(client.error_code(ON).await, "58030");
    assert_stored(&client, &[BEFORE]).await;

    server.kill();
    fs::remove_dir(obstacle).unwrap();
    server.restart();
    assert_stored(&server.connect().await, &[BEFORE]).await;
    assert_no_file_holds(&server, BEFORE);
}

#[tokio::test]
async fn other_sessions_work_on_through_conversions() {
    let server = Server::start();
    let (admin, writer) = (server.connect().await, server.connect().await);
    admin.run("CREATE TABLE t (a int PRIMARY KEY)").await;
    let convert = async {
        for change in
            ["CURRENT SET ENCRYPTION ON", "ENCRYPTION KEY REGENERATE", "CURRENT SET ENCRYPTION OFF"]
        {
            admin.run(&format!("ALTER DATABASE {change}")).await;
        }
    };
    let write = async {
        for number in 1..=30 {
            writer
                .run(&format!("INSERT INTO t VALUES ({number}); ALTER INDEX ALL ON t REBUILD"))
                .await;
            writer.run("DBCC DROPCLEANBUFFERS").await;
        }
    };
    tokio::join!(convert, write);
    assert_eq!(admin.value("SELECT sum(a) FROM t").await, "465");
}

#[tokio::test]
async fn a_spilled_sort_leaves_nothing_readable() {
    let server = Server::with_config("[memory]\nlimit = \"128MiB\"");
    let client = server.connect().await;
    let rows = format!("SELECT n, '{AFTER}' || repeat('x', 100) FROM generate_series(1, 600000) n");
    client.run(&format!("BEGIN; DECLARE c NO SCROLL CURSOR FOR {rows} ORDER BY 1 DESC")).await;
    assert!(client.value("FETCH c").await.starts_with("600000 "));
    assert!(server.data_dir().join("spill").exists(), "the sort did not spill");
    assert_no_file_holds(&server, AFTER);
    assert!(client.value("MOVE 599998 c; FETCH c").await.starts_with(&format!("1 {AFTER}")));
}

#[test]
fn the_key_file_may_not_be_in_the_data_directory() {
    let server = Server::unstarted("");
    let setting = format!("[encryption]\nkey_file = {:?}", server.data_dir().join("key"));
    fs::write(server.data_dir().with_file_name("threescore.toml"), setting).unwrap();
    let output = server.command().output().unwrap();
    assert!(
        !output.status.success() && String::from_utf8_lossy(&output.stderr).contains("outside")
    );
}
