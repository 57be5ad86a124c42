//! A flipped bit or a lost end, in each kind of file: an error that names it, never a wrong answer.
//!
//! `THREESCORE_SEED` and `THREESCORE_ROUNDS` choose other places, and more of them.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use threescore_tests::{Client, Server, copy_folder, files_below};
use tokio_postgres::Error;

use super::{QUICK_LOGIN, allow_backups, check_offline, setting};

const CONFIG: &str = "upkeep.quiet_milliseconds = 600000";
const TABLES: [&str; 4] = ["facts", "other", "pile", "fresh"];

/// Killed, so that it has rows in rowgroups, in RocksDB's tables, and only in its log.
async fn prepare(is_encrypted: bool) -> (Server, Vec<String>) {
    let mut server = Server::with_config(CONFIG);
    let client = server.connect().await;
    client.run(QUICK_LOGIN).await;
    if is_encrypted {
        client.run("ALTER DATABASE warehouse SET ENCRYPTION ON").await;
    }
    for (table, design) in
        TABLES.iter().zip(["DISTRIBUTION = HASH(id)", "DISTRIBUTION = REPLICATE", "HEAP", "HEAP"])
    {
        let rows =
            format!("SELECT g AS id, md5('{table}' || g) AS words FROM generate_series(1, 900) g");
        client.run(&format!("CREATE TABLE {table} WITH ({design}) AS {rows}")).await;
    }
    for table in &TABLES[..3] {
        client
            .run(&format!(
                "CREATE INDEX {table}_ids ON {table} (id); ALTER INDEX ALL ON {table} REBUILD"
            ))
            .await;
        client.run(&format!("DELETE FROM {table} WHERE id % 7 = 0")).await;
    }
    server.restart();
    let client = server.connect().await;
    for table in TABLES {
        client.run(&format!("INSERT INTO {table} VALUES (1000, 'in the log')")).await;
    }
    let answers = answers(&client).await.into_iter().map(Result::unwrap).collect();
    server.kill();
    (server, answers)
}

/// Of a scan and a lookup of each table.
async fn answers(client: &Client) -> Vec<Result<String, Error>> {
    let mut answers = Vec::new();
    for table in TABLES {
        for filter in ["true", "id = 500"] {
            let digest = "count(*), sum(id), md5(string_agg(words, '' ORDER BY id))";
            let answer = client.ask(&format!("SELECT {digest} FROM {table} WHERE {filter}")).await;
            answers.push(answer.map(|answer| format!("{:?}", answer.rows)));
        }
    }
    answers
}

fn copy_of(original: &Server) -> Server {
    let server = Server::unstarted(CONFIG);
    copy_folder(original.folder(), server.folder());
    server
}

/// The files that are not empty, by their kind, relative to the server's folder.
fn kinds(server: &Server) -> BTreeMap<String, Vec<PathBuf>> {
    let mut kinds: BTreeMap<_, Vec<_>> = BTreeMap::new();
    let files = files_below(&server.data_dir().join("databases"));
    for path in files.into_iter().chain([server.data_dir().join("format")]) {
        let kind = path.file_name().unwrap().to_str().unwrap().replace(char::is_numeric, "");
        let is_of_master = path.starts_with(server.data_dir().join("databases/1"));
        // RocksDB reads back neither its diagnostics nor its options.
        if path.metadata().unwrap().len() > 0 && !kind.starts_with("LOG") && kind != "OPTIONS-" {
            let kind = if is_of_master && kind == ".sst" { "master's .sst".into() } else { kind };
            if !is_of_master || kind.starts_with("master") {
                kinds
                    .entry(kind)
                    .or_default()
                    .push(path.strip_prefix(server.folder()).unwrap().into());
            }
        }
    }
    kinds
}

fn edit(path: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(path).unwrap();
    change(&mut bytes);
    fs::write(path, bytes).unwrap();
}

fn contents(server: &Server) -> Vec<(Vec<u8>, PathBuf)> {
    files_below(&server.data_dir()).into_iter().map(|it| (fs::read(&it).unwrap(), it)).collect()
}

fn text_of(error: &Error) -> String {
    let error = error.as_db_error().unwrap_or_else(|| panic!("the server died: {error}"));
    format!("{} {}", error.message(), error.detail().unwrap_or_default())
}

/// Says how much became unreadable.
async fn observe(server: &mut Server, file: &Path, expected: &[String]) -> &'static str {
    let name = file.file_name().unwrap().to_str().unwrap();
    let require_name = |text: &str| assert!(text.contains(name), "{name} is not named in: {text}");
    let before = contents(server);
    let (passes, report) = check_offline(server);
    assert!(before == contents(server), "the check changed a file");
    if !passes {
        require_name(&report);
    }
    let refusal = match server.try_restart_with(server.command()) {
        false => Err(("the server", server.log())),
        true => {
            server.try_connect(&server.login()).await.map_err(|it| ("the database", text_of(&it)))
        }
    };
    let client = match refusal {
        Ok(client) => client,
        Err((lost, text)) => {
            require_name(&text);
            assert!(!passes, "the check missed it");
            return lost;
        }
    };
    let mut failed = Vec::new();
    for (query, (answer, expected)) in answers(&client).await.iter().zip(expected).enumerate() {
        match answer {
            Ok(answer) => assert_eq!(answer, expected, "a wrong answer"),
            Err(error) => {
                require_name(&text_of(error));
                assert_eq!(error.code().unwrap().code(), "XX001");
                failed.push(TABLES[query / 2]);
            }
        }
    }
    failed.dedup();
    for table in &failed {
        assert!(
            report.contains(&format!("table \"public.{table}\"")),
            "{table} is not in: {report}"
        );
    }
    match failed.len() {
        0 => "nothing",
        1 => "one table",
        _ => "several tables",
    }
}

async fn damage_each_kind(is_encrypted: bool) {
    let seed = setting("THREESCORE_SEED", 1);
    let mut random = StdRng::seed_from_u64(seed);
    let (original, expected) = prepare(is_encrypted).await;
    let mut tally: BTreeMap<_, BTreeMap<_, u32>> = BTreeMap::new();
    for _ in 0..setting("THREESCORE_ROUNDS", 1) {
        for (kind, files) in kinds(&original) {
            for harm in ["flip", "truncate"] {
                let (mut server, file) = (copy_of(&original), files.choose(&mut random).unwrap());
                edit(&server.folder().join(file), |bytes| {
                    let at = random.random_range(0..bytes.len());
                    println!("THREESCORE_SEED={seed}: {harm} {file:?} at {at} of {}", bytes.len());
                    match harm {
                        "flip" => bytes[at] ^= 1 << random.random_range(0..8),
                        _ => bytes.truncate(at),
                    }
                });
                let lost = observe(&mut server, file, &expected).await;
                assert!(kind != ".parquet" || ["nothing", "one table"].contains(&lost));
                *tally.entry((kind.clone(), harm)).or_default().entry(lost).or_default() += 1;
            }
        }
    }
    tally.iter().for_each(|(damage, lost)| println!("{damage:?} made unreadable: {lost:?}"));
}

#[tokio::test]
async fn damage_to_any_file_is_named() {
    damage_each_kind(false).await;
}

#[tokio::test]
async fn damage_to_any_encrypted_file_is_named() {
    damage_each_kind(true).await;
}

#[tokio::test]
async fn a_damaged_block_of_the_store_costs_only_its_table() {
    let (mut server, expected) = prepare(false).await;
    let backup = format!("BACKUP DATABASE warehouse TO {}", allow_backups(&server, CONFIG));
    // A row in the middle of the deltastore of `fresh`.
    server.restart();
    let words = server.connect().await.value("SELECT words FROM fresh WHERE id = 450").await;
    server.stop();
    let find = |bytes: &[u8]| bytes.windows(20).position(|it| it == &words.as_bytes()[6..26]);
    let (bytes, file) = contents(&server).into_iter().find(|it| find(&it.0).is_some()).unwrap();
    edit(&file, |damaged| damaged[find(&bytes).unwrap()] ^= 1);
    assert_eq!(observe(&mut server, &file, &expected).await, "one table");

    let client = server.connect().await;
    for statement in [
        "SELECT count(*) FROM fresh",
        "INSERT INTO fresh VALUES (1)",
        "DELETE FROM fresh",
        "ALTER TABLE fresh REBUILD",
        "CREATE CLUSTERED COLUMNSTORE INDEX columns ON fresh",
        "ALTER TABLE fresh ALTER COLUMN id TYPE text",
        "ALTER TABLE fresh ADD PRIMARY KEY (id)",
        "CREATE TABLE twin CLONE fresh",
        "DBCC CHECKDB",
        &backup,
    ] {
        assert_eq!(client.error_code(statement).await, "XX001", "{statement}");
    }
    // Each point flushes the log, until a compaction meets the damage, which may fail one statement.
    let mut failures = 0;
    for point in 0..10 {
        for sql in ["INSERT INTO pile VALUES (3000)", &format!("CREATE RESTORE POINT p{point}")] {
            failures += u32::from(client.ask(sql).await.is_err());
        }
    }
    assert!(failures <= 1, "{failures} statements failed");
    client
        .run("INSERT INTO pile VALUES (2000); TRUNCATE fresh; INSERT INTO fresh VALUES (1)")
        .await;
    server.restart();
    let client = server.connect().await;
    assert_eq!(client.value("SELECT id FROM fresh").await, "1");
    client.run(&backup).await;
}

#[tokio::test]
async fn checkdb_reads_the_disk_and_not_the_caches() {
    let (mut server, _) = prepare(false).await;
    server.restart();
    let client = server.connect().await;
    assert!(answers(&client).await.iter().all(Result::is_ok));
    client.run("DBCC CHECKDB; DBCC CHECKDB ('warehouse') WITH NO_INFOMSGS, ALL_ERRORMSGS").await;
    assert_eq!(client.error_code("DBCC CHECKDB (master)").await, "0A000");
    assert_eq!(client.error_code("DBCC CHECKDB (0, REPAIR_REBUILD)").await, "0A000");
    let (passes, refusal) = check_offline(&server);
    assert!(!passes && refusal.contains("in use"), "{refusal}");

    let kinds = kinds(&server);
    let largest =
        kinds[".sst"].iter().max_by_key(|it| server.folder().join(it).metadata().unwrap().len());
    let files: Vec<_> = kinds[".parquet"].iter().chain(largest).collect();
    for file in &files {
        edit(&server.folder().join(file), |bytes| {
            let middle = bytes.len() * 2 / 3;
            bytes[middle] ^= 1;
        });
    }
    assert!(answers(&client).await.iter().all(Result::is_ok), "the caches still answer");
    let report = text_of(&client.ask("DBCC CHECKDB").await.unwrap_err());
    let names = files.iter().map(|file| file.to_str().unwrap());
    for name in names.chain(["public.facts", "public.other"]) {
        assert!(report.contains(name), "{name} is not in: {report}");
    }
}

#[tokio::test]
async fn damage_to_a_restore_point_is_named() {
    let (mut original, _) = prepare(false).await;
    original.restart();
    let client = original.connect().await;
    client.run("INSERT INTO fresh VALUES (1001, 'in the newest table')").await;
    client.run("CREATE RESTORE POINT p").await;
    let expected: Vec<_> = answers(&client).await.into_iter().map(Result::unwrap).collect();
    original.stop();
    let (passes, report) = check_offline(&original);
    assert!(passes && report.contains("restore point \"p\" of \"warehouse\": no"), "{report}");

    let files = files_below(&original.data_dir().join("restore-points"));
    // RocksDB takes a manifest that has lost its last records for one that a crash tore.
    for (kind, lost_bytes) in [("/point", 1), ("/MANIFEST-", 100), (".sst", 1), (".parquet", 1)] {
        let file = files.iter().find(|it| it.to_str().unwrap().contains(kind)).unwrap();
        let mut server = copy_of(&original);
        let file = server.folder().join(file.strip_prefix(original.folder()).unwrap());
        edit(&file, |bytes| bytes.truncate(bytes.len() - lost_bytes));
        let (path, name) = (file.to_str().unwrap(), file.file_name().unwrap().to_str().unwrap());
        let (passes, report) = check_offline(&server);
        assert!(!passes && report.contains(path), "{name} is not in: {report}");

        server.restart();
        let restore = "RESTORE DATABASE back FROM warehouse AT RESTORE POINT p";
        if let Err(error) = server.connect().await.ask(restore).await {
            let text = if name == "point" { server.log() } else { text_of(&error) };
            assert!(text.contains(path), "{name} is not in: {text}");
            continue;
        }
        let restored = server.try_connect(server.login().dbname("back")).await.unwrap();
        for (answer, expected) in answers(&restored).await.iter().zip(&expected) {
            match answer {
                Ok(answer) => assert_eq!(answer, expected, "a wrong answer"),
                Err(error) => assert!(text_of(error).contains(name), "{error:?}"),
            }
        }
    }
}
