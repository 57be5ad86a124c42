//! A full disk fails the statement with 53100, reads go on, and writes resume once there is room.

use std::os::unix::fs::MetadataExt;

use rand::SeedableRng;
use rand::rngs::StdRng;
use threescore_tests::{Client, Disk, DiskFault, Server, eventually, files_below};

use super::allow_backups;

const TOTALS: &str = "SELECT (SELECT count(*) FROM facts), (SELECT count(*) FROM pile)";

async fn start(config: &str, is_encrypted: bool) -> (Server, Disk, Client) {
    let mut server = Server::unstarted(config);
    let disk = Disk::of(&server);
    server.restart_with(disk.command(&server));
    let client = server.connect().await;
    if is_encrypted {
        client.run("ALTER DATABASE warehouse SET ENCRYPTION ON").await;
    }
    client
        .run(
            "CREATE TABLE facts (id int, padding text); CREATE TABLE pile (id int, padding text) WITH (HEAP);
             INSERT INTO facts VALUES (1); INSERT INTO pile VALUES (1); ALTER TABLE pile REBUILD",
        )
        .await;
    (server, disk, client)
}

fn load(table: &str, megabytes: usize) -> String {
    format!(
        "INSERT INTO {table} SELECT g, repeat('x', 1 << 20) || g FROM generate_series(1, {megabytes}) g"
    )
}

fn count_files(server: &Server, extension: &str) -> usize {
    let files = files_below(&server.data_dir());
    files.iter().filter(|it| it.extension().is_some_and(|it| it == extension)).count()
}

#[tokio::test]
async fn a_failed_commit_never_comes_back() {
    for is_encrypted in [false, true] {
        let (mut server, mut disk, mut client) = start("", is_encrypted).await;
        let mut rows = 1;
        for fault in [DiskFault::Full, DiskFault::FullAtSync] {
            for crashes in [false, true] {
                disk.fail(fault, "");
                for _ in 0..2 {
                    let insert = "INSERT INTO facts VALUES (2); INSERT INTO pile VALUES (2)";
                    assert_eq!(client.error_code(insert).await, "53100");
                    assert_eq!(
                        client.error_code("CREATE STATISTICS s ON facts (id)").await,
                        "53100"
                    );
                    client.run("DBCC DROPCLEANBUFFERS").await;
                    assert_eq!(client.value("SELECT sum(id) FROM pile WHERE id > 0").await, "1");
                }
                if crashes {
                    server.kill();
                    // It also starts while the disk is still full, and answers.
                    server.restart_with(disk.command(&server));
                    client = server.connect().await;
                    assert_eq!(client.error_code("TRUNCATE facts").await, "53100");
                }
                assert_eq!(client.value(TOTALS).await, format!("{rows} 1"));
                disk.mend();
                client.run("INSERT INTO facts VALUES (3); DBCC CHECKDB").await;
                rows += 1;
            }
        }
        server.kill();
        disk.cut_power(1.0, &mut StdRng::seed_from_u64(0));
        server.restart();
        assert_eq!(server.connect().await.value(TOTALS).await, format!("{rows} 1"));
    }
}

#[tokio::test]
async fn a_load_that_fails_leaves_no_file() {
    let (server, disk, client) = start("upkeep.quiet_milliseconds = 600000", false).await;
    for part in [".parquet", ".log"] {
        disk.fail(DiskFault::Full, part);
        assert_eq!(client.error_code(&load("facts", 5)).await, "53100");
        eventually("0", async || count_files(&server, "parquet").to_string()).await;
    }
    assert_eq!(client.error_code(&load("pile", 5)).await, "53100");
    disk.mend();
    client.run(&load("facts", 5)).await;
    assert_eq!(client.value(TOTALS).await, "6 1");
}

#[tokio::test]
async fn writes_resume_after_a_flush_has_failed() {
    let (server, disk, client) = start("", false).await;
    disk.fail(DiskFault::Full, ".sst");
    let mut rows = 1;
    // More than a write buffer holds starts a flush, which some later write hears of.
    let error = loop {
        match client.ask(&load("pile", 12)).await {
            Ok(_) => rows += 12,
            Err(error) => break error,
        }
        assert!(rows < 200, "no flush has failed");
    };
    assert_eq!(error.code().unwrap().code(), "53100");
    assert_eq!(client.error_code("INSERT INTO facts VALUES (2)").await, "53100");
    assert_eq!(client.value("SELECT count(id) FROM pile WHERE id > 0").await, rows.to_string());
    disk.mend();
    client.run("INSERT INTO facts VALUES (2); DBCC CHECKDB").await;
    assert_eq!(client.value(TOTALS).await, format!("2 {rows}"));
    assert!(count_files(&server, "sst") > 0);
}

#[tokio::test]
async fn a_spill_that_finds_no_room_fails_alone() {
    let (_server, disk, client) = start("memory.limit = '2GiB'", false).await;
    client.run("ALTER DATABASE CURRENT MODIFY (SERVICE_OBJECTIVE = 'DW6000c')").await;
    crate::workload::create_group(&client, "tight", [0.0, 100.0, 0.75]).await;
    client.run("CREATE TABLE numbers AS SELECT generate_series(1, 50000) AS n").await;
    let words = "SELECT lpad(n::text, 400, 'x') AS x FROM numbers";
    // The sort is DataFusion's, and the aggregate ours.
    for clause in ["ORDER BY x DESC", "GROUP BY x"] {
        let query = format!("SELECT x FROM ({words}) w {clause} OPTION (LABEL = 'tight')");
        disk.fail(DiskFault::Full, "/spill");
        assert_eq!(client.error_code(&query).await, "53100", "{query}");
        disk.mend();
        assert_eq!(client.run(&query).await.count, 50000);
    }
}

#[tokio::test]
async fn a_restore_point_is_the_first_write_to_resume() {
    let (mut server, disk, _) = start("", false).await;
    for (point, fault) in [DiskFault::Full, DiskFault::FullAtSync].into_iter().enumerate() {
        server.kill();
        disk.fail(fault, "");
        server.restart_with(disk.command(&server));
        let (client, take) = (server.connect().await, format!("CREATE RESTORE POINT p{point}"));
        assert_eq!(client.error_code(&take).await, "53100");
        disk.mend();
        client.run(&take).await;
        client.run("INSERT INTO facts VALUES (2)").await;
    }
}

#[tokio::test]
async fn a_copy_that_fails_takes_no_space_and_spoils_no_other() {
    let (mut server, disk, _) = start("", false).await;
    let url = allow_backups(&server, "");
    server.restart_with(disk.command(&server));
    let client = server.connect().await;
    let back_up = format!("BACKUP DATABASE warehouse TO {url} WITH (MODE = FULL)");
    client.run(&back_up).await;
    client.run("CREATE RESTORE POINT p").await;

    // The record in `master` is the last step of a restore.
    disk.fail(DiskFault::Full, "/databases/1/");
    assert_eq!(client.error_code("RESTORE DATABASE back FROM warehouse").await, "53100");
    assert_eq!(server.data_dir().join("databases").read_dir().unwrap().count(), 2);
    assert!(files_below(&server.data_dir().join("drafts")).is_empty());

    disk.fail(DiskFault::FullAtSync, "/restore-points\n");
    assert_eq!(client.error_code("DROP RESTORE POINT p").await, "53100");

    // A piece that the last backup needs is never replaced by one that is not durable.
    let pieces = || {
        let files = files_below(&server.folder().join("backups/newest/pieces"));
        files.iter().map(|it| it.metadata().unwrap().ino()).collect::<Vec<_>>()
    };
    let before = pieces();
    disk.fail(DiskFault::FullAtSync, "/pieces/");
    assert_eq!(client.error_code(&back_up).await, "53100");
    eventually("true", async || (pieces() == before).to_string()).await;
    disk.fail(DiskFault::FullAtSync, "/newest\n");
    assert_eq!(client.error_code(&back_up).await, "53100");

    disk.mend();
    for (name, source) in [("of_point", "warehouse AT RESTORE POINT p"), ("of_backup", &url)] {
        client.run(&format!("RESTORE DATABASE {name} FROM {source}")).await;
        let restored = server.try_connect(server.login().dbname(name)).await.unwrap();
        assert_eq!(restored.value(TOTALS).await, "1 1");
    }
}
