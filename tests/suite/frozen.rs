//! Data directories that released builds wrote, and that every later one must read.
//!
//! `frozen/N.tar.gz` is a server's folder in format N: the data directory, its key file and two
//! backups. `frozen/N.slt` is what its databases hold. Neither changes once N is released. For a
//! new format, extend `frozen/make.sql`, run these tests with `THREESCORE_REGENERATE=1`, which adds
//! the archive that is missing, and write its `.slt`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use threescore_tests::{Client, Server, binary, describe, files_below};

use crate::sql::{Connection, run_file};

/// Nothing expires or is tidied, whatever the date. Nothing listens at the bucket, nor is it asked.
const CONFIG: &str = "
    upkeep.quiet_milliseconds = 3600000
    restore_points = { interval_seconds = 0, keep_dropped_seconds = 4294967295 }
    [external]
    s3 = [{ bucket = 'lake', endpoint = 'http://127.0.0.1:1' }]";

fn frozen(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("frozen").join(name)
}

fn unstarted() -> Server {
    let server = Server::unstarted("");
    let backups = server.folder().join("backups");
    fs::create_dir(&backups).unwrap();
    let config = format!("{CONFIG}\nallowed_dirs = [{backups:?}]");
    fs::write(server.folder().join("threescore.toml"), config).unwrap();
    server
}

fn url(server: &Server, backup: &str) -> String {
    format!("URL = 'file://{}/backups/{backup}'", server.folder().display())
}

fn tar(server: &Server, arguments: &[&str], archive: &Path) {
    let mut tar = Command::new("tar");
    tar.arg("-zf").arg(archive).arg("-C").arg(server.folder()).args(arguments);
    assert!(tar.status().unwrap().success());
}

async fn enter(server: &Server, database: &str) -> Client {
    let client = server.try_connect(server.login().dbname(database)).await;
    client.unwrap_or_else(|error| panic!("{database}: {}", describe(&error)))
}

async fn freeze(server: Server, archive: &Path) {
    let client = server.connect().await;
    client.run(&fs::read_to_string(frozen("make.sql")).unwrap()).await;
    for statement in [
        "CREATE RESTORE POINT kept",
        "CREATE DATABASE gone CLONE warehouse",
        "DROP DATABASE gone",
        "CREATE DATABASE secret CLONE warehouse",
        "ALTER DATABASE secret SET ENCRYPTION ON",
        &format!("BACKUP DATABASE warehouse TO {}", url(&server, "clear")),
        &format!("BACKUP DATABASE secret TO {}", url(&server, "encrypted")),
        // The backup and the credential are then under an older line of the key file.
        "ALTER SERVICE MASTER KEY REGENERATE",
    ] {
        client.run(statement).await;
    }
    for database in ["warehouse", "secret"] {
        enter(&server, database).await.run("INSERT INTO latest VALUES ('only in the log')").await;
    }
    pack(server, "backups", archive);
}

/// With the data directory and its key goes one other folder.
fn pack(mut server: Server, folder: &str, archive: &Path) {
    server.kill();
    let is_diagnostics =
        |it: &PathBuf| it.file_name().unwrap().to_str().unwrap().starts_with("LOG");
    files_below(server.folder())
        .into_iter()
        .filter(is_diagnostics)
        .for_each(|it| fs::remove_file(it).unwrap());
    let neutral = ["--owner=0", "--group=0", "--numeric-owner", "--sort=name", "--exclude=tls"];
    tar(&server, &[&neutral[..], &["-c", "data", "data.key", folder]].concat(), archive);
}

async fn thaw(format: u32) {
    let mut server = unstarted();
    tar(&server, &["-x", "--no-same-owner"], &frozen(&format!("{format}.tar.gz")));
    let mut check = Command::new(binary());
    let report = check.args(["check", "--data-dir"]).arg(server.data_dir()).output().unwrap();
    assert!(report.status.success(), "{report:?}");

    server.restart();
    let client = server.connect().await;
    let copies = [
        ("of_point", "warehouse AT RESTORE POINT kept"),
        ("of_dropped", "gone"),
        ("of_backup", &url(&server, "clear")),
        ("of_encrypted_backup", &url(&server, "encrypted")),
    ];
    for (name, source) in copies {
        client.run(&format!("RESTORE DATABASE {name} FROM {source}")).await;
    }
    let encrypted = "SELECT name FROM sys.databases WHERE is_encrypted = 1 ORDER BY 1";
    assert_eq!(client.rows(encrypted).await, ["of_encrypted_backup", "secret"]);
    let mut login = server.login();
    let ann = server.try_connect(login.user("ann").password("frozen")).await.unwrap();
    assert_eq!(ann.value("SELECT USER_NAME()").await, "ann");

    for database in ["warehouse", "secret"].into_iter().chain(copies.map(|it| it.0)) {
        println!("format {format}, database {database}");
        let client = enter(&server, database).await;
        let latest = if database.starts_with("of_") { "" } else { "only in the log" };
        assert_eq!(client.value("SELECT * FROM latest").await, latest);
        run_file(&format!("frozen/{format}.slt"), Connection(client)).await;
    }
}

#[tokio::test]
async fn every_format_so_far_is_read() {
    let mut server = unstarted();
    server.restart();
    let current = fs::read_to_string(server.data_dir().join("format")).unwrap();
    let (current, is_asked) = (current.trim(), std::env::var_os("THREESCORE_REGENERATE").is_some());
    let archive = frozen(&format!("{current}.tar.gz"));
    if is_asked && !archive.exists() {
        freeze(server, &archive).await;
    }
    assert!(archive.exists(), "format {current} is not frozen; run with THREESCORE_REGENERATE=1");
    for format in 1..=current.parse().unwrap() {
        thaw(format).await;
    }
}

#[tokio::test]
async fn rowgroups_on_shared_storage_are_read() {
    let sharing = || {
        let server = Server::unstarted("");
        fs::write(server.folder().join("threescore.toml"), server.share_storage()).unwrap();
        server
    };
    let archive = frozen("1-shared.tar.gz");
    if std::env::var_os("THREESCORE_REGENERATE").is_some() && !archive.exists() {
        let mut server = sharing();
        server.restart();
        let client = server.connect().await;
        client.run("CREATE DATABASE secret").await;
        client.run("ALTER DATABASE secret SET ENCRYPTION ON").await;
        for database in ["warehouse", "secret"] {
            let table = "CREATE TABLE t AS SELECT n % 7 AS n FROM generate_series(1, 110000) n";
            enter(&server, database).await.run(table).await;
        }
        pack(server, "shared", &archive);
    }
    let mut server = sharing();
    tar(&server, &["-x", "--no-same-owner"], &archive);
    assert_eq!(files_below(&server.folder().join("shared")).len(), 3, "and a claim");
    server.restart();
    for database in ["warehouse", "secret"] {
        let client = enter(&server, database).await;
        assert_eq!(client.value("SELECT count(*), sum(n) FROM t").await, "110000 329997");
    }
}
