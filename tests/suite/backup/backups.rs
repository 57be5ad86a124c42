//! BACKUP and RESTORE, with a folder of this machine.

use std::collections::HashSet;
use std::fs;
use std::path::Path;

use threescore_tests::{Client, Server, describe, eventually};

use super::{
    CONTENTS, allowing, assert_furnished, enter, enter_as, files_in, furnish, run_each, url_of,
};

const NO_UPKEEP: &str = "upkeep.quiet_milliseconds = 3600000\n";

fn serving(folder: &Path) -> Server {
    Server::with_config(&(allowing(folder) + NO_UPKEEP))
}

/// Gives the bytes that it wrote.
async fn back_up(client: &Client, folder: &Path) -> u64 {
    let before: HashSet<_> = files_in(&folder.join("pieces")).into_iter().collect();
    client.run(&format!("BACKUP DATABASE warehouse TO {}", url_of(folder))).await;
    let written = files_in(folder).into_iter().filter(|file| !before.contains(file));
    let bytes: u64 = written.map(|file| file.metadata().unwrap().len()).sum();
    let last =
        "SELECT TOP 1 bytes_transferred FROM sys.pdw_loader_backup_runs ORDER BY run_id DESC";
    assert_eq!(client.value(last).await, bytes.to_string());
    bytes
}

async fn failure(client: &Client, sql: &str) -> String {
    describe(&client.ask(sql).await.expect_err(sql))
}

#[tokio::test]
async fn another_server_gets_the_users_and_grants_and_strangers_get_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let (first, second) = (serving(folder.path()), serving(folder.path()));
    let client = first.connect().await;
    let contents = furnish(&client).await;
    let principals = "
        CREATE LOGIN ann WITH PASSWORD = 'old'; CREATE LOGIN bob WITH PASSWORD = 'old';
        CREATE USER ann FOR LOGIN ann; CREATE USER robert FOR LOGIN bob;
        CREATE ROLE team; CREATE USER cy PASSWORD 'old' CREATEDB IN ROLE team;
        GRANT SELECT ON heap TO ann, team; DENY SELECT ON heap (s) TO ann;
        ALTER ROLE db_datareader ADD MEMBER robert; ALTER TABLE delta OWNER TO cy;
        CREATE DATABASE SCOPED CREDENTIAL c WITH IDENTITY = 'S3 Access Key', SECRET = 'a:b'";
    client.run(principals).await;
    back_up(&client, folder.path()).await;

    // These have the ids that the first server's principals have.
    let (client, strangers) = (second.connect().await, ["a", "b", "c", "d", "e", "f"]);
    for name in strangers.iter().chain(&["ann"]) {
        let create = if *name == "ann" {
            "LOGIN ann WITH PASSWORD ="
        } else {
            &format!("USER {name} PASSWORD")
        };
        client.run(&format!("CREATE {create} 'word'")).await;
    }
    client.run(&format!("RESTORE DATABASE back FROM {}", url_of(folder.path()))).await;
    let admin = enter(&second, "back").await;
    assert_furnished(&admin, &contents).await;
    assert_eq!(
        admin.value("SELECT tableowner FROM pg_tables WHERE tablename = 'delta'").await,
        "cy"
    );
    assert_eq!(
        admin.value("SELECT rolcanlogin, rolcreatedb FROM pg_roles WHERE rolname = 'cy'").await,
        "f f"
    );
    for name in strangers {
        let stranger = enter_as(&second, "back", name).await.unwrap();
        for table in ["heap", "delta"] {
            assert_eq!(stranger.error_code(&format!("SELECT n FROM {table}")).await, "42501");
        }
    }
    let ann = enter_as(&second, "back", "ann").await.unwrap();
    assert_eq!(ann.value("SELECT count(n) FROM heap").await, "800");
    assert_eq!(ann.error_code("SELECT s FROM heap").await, "42501");
    assert!(enter_as(&second, "back", "bob").await.is_err());
    admin.run("ALTER LOGIN bob WITH PASSWORD = 'word'; ALTER LOGIN bob ENABLE").await;
    admin.run("ALTER ROLE cy LOGIN PASSWORD 'word'").await;
    for (login, user) in [("bob", "robert"), ("cy", "cy")] {
        let client = enter_as(&second, "back", login).await.unwrap();
        assert_eq!(
            client.value("SELECT USER_NAME(), count(s) FROM heap").await,
            format!("{user} 800")
        );
    }
    let other = format!("BACKUP DATABASE warehouse TO {}", url_of(folder.path()));
    assert_eq!(client.error_code(&other).await, "58P02");
}

#[tokio::test]
async fn a_second_backup_sends_little_and_keeps_nothing_stale() {
    let folder = tempfile::tempdir().unwrap();
    let mut server = serving(folder.path());
    let rows = |range| format!("SELECT n, md5(n::text) AS s FROM generate_series({range}) n");
    for (number, (design, rebuilds)) in
        [("CLUSTERED COLUMNSTORE INDEX", true), ("HEAP", true), ("HEAP", false)].iter().enumerate()
    {
        let (client, place) = (server.connect().await, folder.path().join(number.to_string()));
        client.run(&format!("CREATE TABLE t WITH ({design}) AS {}", rows("1, 40000"))).await;
        if *rebuilds {
            client.run("ALTER TABLE t REBUILD").await;
        }
        let first = back_up(&client, &place).await;
        if *rebuilds {
            client.run("UPDATE t SET s = upper(s) WHERE n % 200 = 0").await;
        }
        client.run(&format!("INSERT INTO t {}", rows("40001, 40200"))).await;
        // RocksDB's files change with a restart.
        server.restart();
        let client = server.connect().await;
        let second = back_up(&client, &place).await;
        assert!(second * if *rebuilds { 20 } else { 8 } < first, "{design}: {second} of {first}");
        client.run(&format!("RESTORE DATABASE d{number} FROM {}", url_of(&place))).await;
        let all = "SELECT count(*), md5(string_agg(s, '' ORDER BY n)) FROM t";
        assert_eq!(
            enter(&server, &format!("d{number}")).await.value(all).await,
            client.value(all).await
        );

        client.run("DROP TABLE t").await;
        back_up(&client, &place).await;
        let kept: u64 = files_in(&place).iter().map(|file| file.metadata().unwrap().len()).sum();
        assert!(kept * 20 < first, "{design}: {kept} of {first}");
    }
}

#[tokio::test]
async fn an_interrupted_backup_leaves_a_whole_one() {
    let folder = tempfile::tempdir().unwrap();
    let (mut server, url) = (serving(folder.path()), url_of(folder.path()));
    let client = server.connect().await;
    let mut expected = furnish(&client).await;
    back_up(&client, folder.path()).await;
    let faults =
        ["BackupPiece:crash:2", "BackupPiece:full:2", "BackupIndex:crash:1", "BackupSweep:crash:1"];
    for (number, fault) in faults.iter().enumerate() {
        let mut command = server.command();
        command.env("THREESCORE_FAIL_POINT", fault);
        server.restart_with(command);
        let client = server.connect().await;
        client.run("UPDATE compressed SET n = n + 1; ALTER TABLE compressed REBUILD").await;
        if fault.starts_with("BackupSweep") {
            expected = client.value(CONTENTS).await;
        }
        client.ask(&format!("BACKUP DATABASE warehouse TO {url}")).await.expect_err(fault);
        server.kill();
        server.restart();
        server.connect().await.run(&format!("RESTORE DATABASE d{number} FROM {url}")).await;
        assert_eq!(enter(&server, &format!("d{number}")).await.value(CONTENTS).await, expected);
    }
}

#[tokio::test]
async fn damage_to_any_file_of_a_backup_names_it() {
    let folder = tempfile::tempdir().unwrap();
    let (server, url) = (serving(folder.path()), url_of(folder.path()));
    let client = server.connect().await;
    let contents = furnish(&client).await;
    back_up(&client, folder.path()).await;
    let (restore, verify) =
        (format!("RESTORE DATABASE back FROM {url}"), format!("RESTORE VERIFYONLY FROM {url}"));
    for file in files_in(folder.path()) {
        let (whole, name) = (fs::read(&file).unwrap(), file.to_str().unwrap());
        let mut flipped = whole.clone();
        flipped[whole.len() / 2] ^= 1;
        for (bytes, sql) in [(&flipped[..], &restore), (&whole[..whole.len() - 1], &verify)] {
            fs::write(&file, bytes).unwrap();
            let error = failure(&client, sql).await;
            assert!(error.starts_with("(XX001)") && error.contains(name), "{error}");
        }
        fs::write(&file, whole).unwrap();
    }
    assert!(files_in(&server.data_dir().join("drafts")).is_empty());

    // The next backup replaces a missing piece, and a full one a damaged piece.
    let pieces = files_in(&folder.path().join("pieces"));
    fs::remove_file(&pieces[0]).unwrap();
    assert!(failure(&client, &verify).await.contains(pieces[0].to_str().unwrap()));
    run_each(&client, &[&format!("BACKUP DATABASE warehouse TO {url}"), &verify]).await;
    for piece in files_in(&folder.path().join("pieces")) {
        fs::write(&piece, vec![0; piece.metadata().unwrap().len() as usize]).unwrap();
    }
    fs::write(folder.path().join("backup.index"), "damaged").unwrap();
    assert_eq!(client.error_code(&format!("BACKUP DATABASE warehouse TO {url}")).await, "XX001");
    // What a crash leaves of a piece that was being written.
    let draft = pieces[0].with_extension("1");
    fs::write(&draft, "half").unwrap();
    client.run(&format!("BACKUP DATABASE warehouse TO {url} WITH (MODE = FULL)")).await;
    assert!(!draft.exists());
    client.run(&restore).await;
    assert_furnished(&enter(&server, "back").await, &contents).await;
}

#[tokio::test]
async fn an_encrypted_database_has_an_encrypted_backup() {
    let folder = tempfile::tempdir().unwrap();
    let (first, second) = (serving(folder.path()), serving(folder.path()));
    let client = first.connect().await;
    let contents = furnish(&client).await;
    let readable = || {
        let starts = [&b"PAR1"[..], b"\x28\xb5\x2f\xfd"];
        let files = files_in(folder.path()).into_iter().map(|file| fs::read(file).unwrap());
        let is_clear = |bytes: &Vec<u8>| {
            let body = bytes
                .strip_prefix(b"threescore-backup")
                .and_then(|it| it.splitn(3, |it| *it == b'\n').last());
            starts.iter().any(|start| body.unwrap_or(bytes).starts_with(start))
        };
        files.filter(is_clear).count()
    };
    back_up(&client, folder.path()).await;
    assert_eq!(readable(), files_in(folder.path()).len());
    client.run("ALTER DATABASE CURRENT SET ENCRYPTION ON").await;
    let whole = back_up(&client, folder.path()).await;
    assert_eq!(readable(), 0);
    assert!(back_up(&client, folder.path()).await < whole / 4);

    let (client, restore) =
        (second.connect().await, format!("RESTORE DATABASE back FROM {}", url_of(folder.path())));
    assert_eq!(client.error_code(&restore).await, "F0000");
    let key_file = |server: &Server| server.data_dir().with_extension("key");
    client.run("ALTER SERVICE MASTER KEY REGENERATE").await;
    let [own, theirs] = [&second, &first].map(|it| fs::read_to_string(key_file(it)).unwrap());
    fs::write(key_file(&second), format!("{own}{theirs}")).unwrap();
    client.run(&restore).await;
    fs::write(key_file(&second), own).unwrap();
    assert_furnished(&enter(&second, "back").await, &contents).await;
    assert_eq!(client.value("SELECT name FROM sys.databases WHERE is_encrypted = 1").await, "back");
}

#[tokio::test]
async fn the_schedule_backs_up_every_database() {
    let folder = tempfile::tempdir().unwrap();
    let schedule =
        format!("backup = {{ url = 'file://{}', interval_seconds = 1 }}", folder.path().display());
    let server = Server::with_config(&(allowing(folder.path()) + &schedule));
    let client = server.connect().await;
    let contents = furnish(&client).await;
    client.run("CREATE DATABASE \"../other\"").await;
    let last =
        client.value("SELECT coalesce(max(run_id), 0) FROM sys.pdw_loader_backup_runs").await;
    let done = format!(
        "SELECT DISTINCT database_name FROM sys.pdw_loader_backup_runs
        WHERE run_id > {last} AND status = 'COMPLETED' AND session_id IS NULL ORDER BY 1"
    );
    eventually("../other\nwarehouse", async || client.value(&done).await).await;
    assert_eq!(folder.path().read_dir().unwrap().count(), 2);
    let url = "SELECT max(name) FROM sys.pdw_loader_backup_runs WHERE database_name = 'warehouse'";
    let restore = format!("RESTORE DATABASE back FROM URL = '{}'", client.value(url).await);
    drop(server);
    let other = serving(folder.path());
    other.connect().await.run(&restore).await;
    assert_eq!(enter(&other, "back").await.value(CONTENTS).await, contents);

    let refused = Server::unstarted(&schedule).command().output().unwrap();
    assert!(String::from_utf8_lossy(&refused.stderr).contains("the config file's backup"));
}
