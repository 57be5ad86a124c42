//! Restore points, clones of databases, dropped databases and renaming.

use std::collections::HashSet;
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use futures::future::join_all;
use threescore_tests::{Server, eventually};

use super::{CONTENTS, assert_furnished, enter, enter_as, files_in, furnish, run_each};

/// How many rowgroup files take space, however many names each has.
fn rowgroup_files(server: &Server) -> usize {
    let files = files_in(&server.data_dir()).into_iter();
    let rowgroups = files.filter(|path| path.extension().is_some_and(|it| it == "parquet"));
    rowgroups.filter_map(|path| Some(path.metadata().ok()?.ino())).collect::<HashSet<_>>().len()
}

#[tokio::test]
async fn a_point_outlives_its_source_and_the_space_comes_back_after_it() {
    let mut server = Server::with_config("upkeep.quiet_milliseconds = 3600000");
    let client = server.connect().await;
    let contents = furnish(&client).await;
    let files = rowgroup_files(&server);
    assert!(files > 0);
    run_each(&client, &["CREATE RESTORE POINT p", "CREATE DATABASE twin CLONE warehouse"]).await;
    client.run("CREATE TABLE copied CLONE compressed").await;
    assert_eq!(rowgroup_files(&server), files);
    client.run("UPDATE compressed SET n = 0; ALTER INDEX ALL ON compressed REBUILD").await;
    client.run("DROP TABLE compressed, copied, heap, delta CASCADE").await;

    server.kill();
    server.restart();
    let (client, master) = (server.connect().await, enter(&server, "master").await);
    assert_furnished(&enter(&server, "twin").await, &contents).await;
    client.run("RESTORE DATABASE back FROM warehouse AT RESTORE POINT p").await;
    assert_furnished(&enter(&server, "back").await, &contents).await;
    for database in ["twin", "back"] {
        master.run(&format!("DROP DATABASE {database} WITH (FORCE)")).await;
        let last =
            format!("SELECT name FROM sys.restore_points WHERE database_name = '{database}'");
        let last = master.value(&last).await;
        master.run(&format!("DROP RESTORE POINT {last} FROM {database}")).await;
    }
    assert_eq!(rowgroup_files(&server), files);
    client.run("DROP RESTORE POINT p").await;
    assert_eq!(rowgroup_files(&server), 0);
    assert!(files_in(&server.data_dir().join("restore-points")).is_empty());
}

#[tokio::test]
async fn a_point_under_concurrent_writes_is_consistent() {
    const POINTS: usize = 5;
    let server = Server::with_config("upkeep.quiet_milliseconds = 20");
    let client = server.connect().await;
    client.run("CREATE TABLE debits (writer int, n int); CREATE TABLE credits (writer int, n int) WITH (HEAP)").await;
    let is_done = AtomicBool::new(false);
    let write = async |writer: i32| {
        let client = server.connect().await;
        for n in (1..).take_while(|_| !is_done.load(Relaxed)) {
            let row = format!("VALUES ({writer}, {n})");
            client.run(&format!("INSERT INTO debits {row}; INSERT INTO credits {row}")).await;
            if writer == 0 {
                client.run("ALTER INDEX ALL ON debits REBUILD").await;
            }
        }
    };
    let count = "SELECT count(*) FROM debits";
    let take = async {
        let mut committed = Vec::new();
        for point in 0..POINTS {
            let before = client.value(count).await;
            eventually("true", async || (client.value(count).await != before).to_string()).await;
            committed.push(client.value(count).await);
            client.run(&format!("CREATE RESTORE POINT p{point}")).await;
        }
        is_done.store(true, Relaxed);
        committed
    };
    let (committed, _) = tokio::join!(take, join_all((0..3).map(write)));
    client.run("DROP TABLE debits, credits").await;
    for (point, rows) in committed.iter().enumerate() {
        client
            .run(&format!("RESTORE DATABASE d{point} FROM warehouse AT RESTORE POINT p{point}"))
            .await;
        let restored = enter(&server, &format!("d{point}")).await;
        restored.run("DBCC CHECKDB").await;
        let all = |table| format!("SELECT * FROM {table} ORDER BY writer, n");
        assert_eq!(restored.rows(&all("debits")).await, restored.rows(&all("credits")).await);
        let gaps = "SELECT writer FROM debits GROUP BY writer HAVING count(*) <> max(n)";
        assert_eq!(restored.value(gaps).await, "");
        assert_eq!(restored.value(&format!("SELECT count(*) >= {rows} FROM debits")).await, "t");
    }
}

#[tokio::test]
async fn a_dropped_database_comes_back_and_takes_its_name_again() {
    let mut server = Server::start();
    let (client, master) = (server.connect().await, enter(&server, "master").await);
    let contents = furnish(&client).await;
    client.run("ALTER DATABASE CURRENT MODIFY (SERVICE_OBJECTIVE = 'DW200c')").await;
    client.run("ALTER DATABASE CURRENT SET RESULT_SET_CACHING ON").await;
    client.run("ALTER DATABASE CURRENT SET ENCRYPTION ON").await;
    assert_eq!(client.error_code("ALTER DATABASE warehouse RENAME TO other").await, "0A000");
    run_each(&master, &["DROP DATABASE warehouse WITH (FORCE)", "CREATE DATABASE warehouse"]).await;

    server.restart();
    let master = enter(&server, "master").await;
    let listed = "SELECT database_name, database_drop_time IS NOT NULL FROM sys.restore_points";
    assert_eq!(master.value(listed).await, "warehouse t");
    master.run("RESTORE DATABASE back FROM warehouse").await;
    assert_eq!(enter(&server, "back").await.value(CONTENTS).await, contents);
    assert_eq!(master.error_code("ALTER DATABASE back MODIFY NAME = warehouse").await, "42P04");
    master.run("ALTER DATABASE warehouse RENAME TO empty").await;
    master.run("ALTER DATABASE back MODIFY NAME = warehouse").await;
    assert!(enter_as(&server, "back", "admin").await.is_err_and(|it| it.contains("3D000")));
    assert_eq!(server.connect().await.value("SELECT current_database()").await, "warehouse");

    server.kill();
    server.restart();
    let client = server.connect().await;
    assert_furnished(&client, &contents).await;
    let record =
        "SELECT is_encrypted, is_result_set_caching_on, service_objective FROM sys.databases
        JOIN sys.database_service_objectives USING (database_id) WHERE name = 'warehouse'";
    assert_eq!(client.value(record).await, "1 1 DW200c");
}

#[tokio::test]
async fn points_come_and_go_by_the_settings() {
    let server = Server::with_config(
        "[restore_points]
        interval_seconds = 1
        expire_after_seconds = 1
        expire_from_count = 3
        user_defined_max = 1
        keep_dropped_seconds = 1",
    );
    let client = server.connect().await;
    run_each(&client, &["CREATE DATABASE paused", "ALTER DATABASE paused PAUSE"]).await;
    client.run("CREATE RESTORE POINT mine").await;
    assert_eq!(client.error_code("CREATE RESTORE POINT more").await, "53400");
    let kinds = "SELECT database_name, type_desc, count(*) FROM sys.restore_points GROUP BY 1, 2";
    eventually("warehouse AUTOMATIC 2", async || client.value(kinds).await).await;
    let newest = client.value("SELECT max(name) FROM sys.restore_points").await;
    assert_eq!(client.error_code(&format!("DROP RESTORE POINT {newest}")).await, "42809");

    let master = enter(&server, "master").await;
    master.run("DROP DATABASE warehouse WITH (FORCE)").await;
    eventually("", async || master.value(kinds).await).await;
    assert_eq!(master.error_code("RESTORE DATABASE back FROM warehouse").await, "3D000");
}

#[tokio::test]
async fn a_table_comes_back_from_under_another_key() {
    let server = Server::start();
    let client = server.connect().await;
    furnish(&client).await;
    let changes = [
        "ALTER DATABASE CURRENT SET ENCRYPTION ON",
        "ALTER DATABASE ENCRYPTION KEY REGENERATE",
        "ALTER SERVICE MASTER KEY REGENERATE",
    ];
    for (point, change) in changes.iter().enumerate() {
        run_each(&client, &[&format!("CREATE RESTORE POINT p{point}"), change]).await;
    }
    let sum = |table: &str| format!("SELECT sum(n), max(s) FROM {table}");
    for point in 0..changes.len() {
        client
            .run(&format!("CREATE TABLE t{point} CLONE compressed AT RESTORE POINT p{point}"))
            .await;
        assert_eq!(
            client.value(&sum(&format!("t{point}"))).await,
            client.value(&sum("compressed")).await
        );
    }
    let live = files_in(&server.data_dir().join("databases")).into_iter();
    for file in live.filter(|path| path.extension().is_some_and(|it| it == "parquet")) {
        assert!(std::fs::read(&file).unwrap().starts_with(b"3scrypt1"), "{file:?}");
    }
}

#[tokio::test]
async fn a_crash_leaves_each_point_and_database_whole_or_absent() {
    let mut server = Server::start();
    let client = server.connect().await;
    let contents = furnish(&client).await;
    run_each(&client, &["CREATE RESTORE POINT p", "CREATE DATABASE twin CLONE warehouse"]).await;
    for (point, sql) in [
        ("SnapshotLink", "CREATE RESTORE POINT lost"),
        ("SnapshotPlace", "CREATE RESTORE POINT lost"),
        ("DatabaseRecord", "RESTORE DATABASE lost FROM warehouse"),
        ("RestorePointRemove", "DROP RESTORE POINT p"),
        ("DatabaseBury", "DROP DATABASE twin"),
    ] {
        let mut command = server.command();
        command.env("THREESCORE_FAIL_POINT", format!("{point}:crash:1"));
        server.restart_with(command);
        assert!(server.connect().await.ask(sql).await.unwrap_err().code().is_none(), "{point}");
        server.kill();
    }
    server.restart();
    let client = server.connect().await;
    let points = "SELECT database_name, type_desc FROM sys.restore_points ORDER BY 1";
    assert_eq!(client.rows(points).await, ["twin AUTOMATIC", "warehouse USER_DEFINED"]);
    assert!(files_in(&server.data_dir().join("drafts")).is_empty());
    // Those of `master`, `warehouse` and the dropped `twin`.
    assert_eq!(server.data_dir().join("databases").read_dir().unwrap().count(), 3);
    for source in ["twin", "warehouse"] {
        client.run(&format!("RESTORE DATABASE of_{source} FROM {source}")).await;
        assert_eq!(enter(&server, &format!("of_{source}")).await.value(CONTENTS).await, contents);
    }
}
