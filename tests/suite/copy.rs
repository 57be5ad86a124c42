//! COPY in its three formats, and loads that fail.

use std::fs;
use std::path::Path;
use std::pin::pin;
use std::time::Duration;

use bytes::Bytes;
use futures::{SinkExt, TryStreamExt};
use threescore_tests::{Client, RawClient, Server};
use tokio_postgres::Error;

async fn load(client: &Client, sql: &str, data: impl AsRef<[u8]>) -> Result<u64, Error> {
    let mut sink = pin!(client.copy_in(sql).await?);
    sink.send(Bytes::copy_from_slice(data.as_ref())).await?;
    sink.finish().await
}

async fn unload(client: &Client, sql: &str) -> Vec<u8> {
    let pieces: Vec<Bytes> = client.copy_out(sql).await.expect(sql).try_collect().await.expect(sql);
    pieces.concat()
}

/// The SQLSTATE of a load that must fail, and where it says that the fault is.
async fn fault(client: &Client, sql: &str, data: impl AsRef<[u8]>) -> String {
    let error = load(client, sql, data).await.expect_err("the load fails");
    let error = error.as_db_error().expect("an error from the server");
    format!("{} {}", error.code().code(), error.where_().unwrap_or_default())
}

async fn with_table() -> (Server, Client) {
    let server = Server::start();
    let client = server.connect().await;
    client.run("CREATE TABLE t (n int PRIMARY KEY CHECK (n > 0), label text DEFAULT 'none')").await;
    (server, client)
}

#[tokio::test]
async fn every_type_comes_back_from_every_format() {
    let server = Server::start();
    let client = server.connect().await;
    let script = r#"
        CREATE TABLE kinds (n int2, b bool, big int8, exact numeric(12, 3), free numeric, f float8,
            t text, c char(3), bytes bytea, d date, clock time, ts timestamp, tz timestamptz,
            span interval, id uuid, j json, jb jsonb, words text[]);
        INSERT INTO kinds VALUES
            (1, true, -9223372036854775808, -0.001, 1.25, 'NaN', E'a\tb\n"c",\\.', 'é', '\x00ff',
             '0044-03-15 BC', '23:59:59.999999', 'infinity', '2024-03-10 02:30+05', '1 mon -2 days',
             'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', '{"b": 1,  "a": "\n"}', '[1.50, null]',
             ARRAY['a b', NULL, '"']);
        INSERT INTO kinds (n, t, words) VALUES (2, '', '{}'), (3, NULL, NULL), (4, '\N', NULL);
        CREATE TABLE copied (LIKE kinds)"#;
    client.run(script).await;
    let original = client.run("SELECT * FROM kinds ORDER BY n").await.rows;
    for options in [
        "FORMAT text",
        "FORMAT csv, HEADER",
        "FORMAT csv, DELIMITER ';', ESCAPE '\\'",
        "FORMAT binary",
    ] {
        let data = unload(&client, &format!("COPY kinds TO STDOUT ({options})")).await;
        client.run("TRUNCATE copied").await;
        let loaded = load(&client, &format!("COPY copied FROM STDIN ({options})"), data).await;
        assert_eq!(loaded.expect(options), 4);
        assert_eq!(client.run("SELECT * FROM copied ORDER BY n").await.rows, original, "{options}");
    }
}

#[tokio::test]
async fn output_is_written_as_postgresql_writes_it() {
    let (_server, client) = with_table().await;
    client.run(r#"INSERT INTO t VALUES (1, E'a\t"é"'), (2, ''), (3, NULL)"#).await;
    for (options, expected) in [
        ("", "1\ta\\t\"é\"\n2\t\n3\t\\N\n".as_bytes()),
        ("CSV HEADER", "n,label\n1,\"a\t\"\"é\"\"\"\n2,\"\"\n3,\n".as_bytes()),
        ("(NULL '-', ENCODING 'latin1')", b"1\ta\\t\"\xe9\"\n2\t\n3\t-\n"),
    ] {
        let sql = format!("COPY (SELECT * FROM t ORDER BY n) TO STDOUT {options}");
        assert_eq!(unload(&client, &sql).await, expected, "{options}");
    }
    assert_eq!(
        unload(&client, "COPY (DELETE FROM t WHERE n = 3 RETURNING *) TO STDOUT BINARY").await,
        b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0\0\x02\0\0\0\x04\0\0\0\x03\xff\xff\xff\xff\xff\xff"
    );
}

#[tokio::test]
async fn files_load_as_people_save_them() {
    let (_server, client) = with_table().await;
    for (options, data) in [
        ("", "n,label\n1,café\n2,b\n".as_bytes()),
        ("", "\u{feff}n,label\r\n1,café\r\n2,b".as_bytes()),
        ("", "n,label\r1,café\r2,b\r".as_bytes()),
        ("", "\"n\",\"label\"\n\" 1\",\"café\"\n2,b\n\\.\nignored".as_bytes()),
        (", ENCODING 'WIN1252', DELIMITER ';'", b"n;label\n1;caf\xe9\n2;b\n"),
    ] {
        let sql = format!("COPY t FROM STDIN (FORMAT csv, HEADER match{options})");
        load(&client, &sql, data).await.unwrap();
        assert_eq!(client.rows("SELECT * FROM t ORDER BY n").await, ["1 café", "2 b"]);
        client.run("TRUNCATE t").await;
    }
}

#[tokio::test]
async fn omitted_columns_take_defaults_and_where_picks_rows() {
    let (_server, client) = with_table().await;
    assert_eq!(load(&client, "COPY t (n) FROM STDIN WHERE n > 1", "-1\n1\n2\n").await.unwrap(), 1);
    assert_eq!(client.value("TABLE t").await, "2 none");
    assert_eq!(
        fault(&client, "COPY t (n) FROM STDIN WHERE n > 1", "0\n3\n3\n").await,
        "23505 COPY t, line 3"
    );
}

#[tokio::test]
async fn a_bad_row_loads_nothing_and_is_named() {
    let (_server, client) = with_table().await;
    let start = "1,\"two\nlines\"\n";
    for (bad, expected) in [
        (&b"1x,b"[..], "22P02 COPY t, line 3, column n: \"1x\""),
        (b"99999999999,b", "22003 COPY t, line 3, column n: \"99999999999\""),
        (b"2", "22P04 COPY t, line 3: \"2\""),
        (b"2,b,c", "22P04 COPY t, line 3: \"2,b,c\""),
        (b"2,\"open", "22P04 COPY t, line 3: \"2,\"open\""),
        (b"2,caf\xe9", "22021 COPY t, line 3"),
        (b",b", "23502 COPY t, line 3"),
        (b"0,b", "23514 COPY t, line 3"),
        (b"1,b", "23505 COPY t, line 3"),
    ] {
        let data = [start.as_bytes(), bad, b"\n9,z\n"].concat();
        assert_eq!(fault(&client, "COPY t FROM STDIN CSV", data).await, expected);
    }
    let long: String = (1..=150_000).map(|n| format!("{n}\tsome words to fill blocks\n")).collect();
    assert_eq!(
        fault(&client, "COPY t FROM STDIN", long + "last\tx\n").await,
        "22P02 COPY t, line 150001, column n: \"last\""
    );
    assert_eq!(client.value("SELECT count(*) FROM t").await, "0");
}

#[tokio::test]
async fn common_mistakes_get_a_hint() {
    let (_server, client) = with_table().await;
    for (data, advice) in [
        ("1,a\n\n", "blank"),
        ("n,label\n1,a\n", "HEADER"),
        ("1;a\n", "DELIMITER ';'"),
        ("\"\",\"a\"\n", "FORCE_NULL (n)"),
    ] {
        let error = load(&client, "COPY t FROM STDIN CSV", data).await.unwrap_err();
        let hint = error.as_db_error().and_then(|error| error.hint()).unwrap_or_default();
        assert!(hint.contains(advice), "{data}: {hint}");
    }
}

#[tokio::test]
async fn a_client_can_give_up_a_load() {
    let (server, observer) = with_table().await;
    let mut client = RawClient::connect(&server).await;
    assert_eq!(client.query("COPY t FROM STDIN").await, ["G"]);
    client.send(b'd', b"1\ta\n").await;
    client.send(b'f', b"changed my mind\0").await;
    assert_eq!(client.answers().await, ["E 57014", "Z I"]);
    assert_eq!(observer.value("SELECT count(*) FROM t").await, "0");
}

fn rowgroup_files(directory: &Path) -> usize {
    let count = |path: &Path| match path.is_dir() {
        true => rowgroup_files(path),
        false => usize::from(path.extension().is_some_and(|extension| extension == "parquet")),
    };
    fs::read_dir(directory).unwrap().flatten().map(|entry| count(&entry.path())).sum()
}

#[tokio::test]
async fn kill_in_mid_load_leaves_the_table_as_it_was() {
    // With little memory, a load starts to write files early.
    let mut server = Server::with_config("[memory]\nlimit = '64MiB'");
    let mut client = RawClient::connect(&server).await;
    client.query("CREATE TABLE t AS SELECT 1 AS n, 'kept' AS label").await;
    client.query("COPY t FROM STDIN").await;
    let rows = format!("2\t{}\n", "x".repeat(100)).repeat(10_000);
    let loading = async {
        while rowgroup_files(&server.data_dir()) == 0 {
            client.send(b'd', rows.as_bytes()).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(120), loading).await.expect("a file is written");
    server.kill();
    server.restart();
    assert_eq!(server.connect().await.rows("TABLE t").await, ["1 kept"]);
    assert_eq!(rowgroup_files(&server.data_dir()), 0);
}
