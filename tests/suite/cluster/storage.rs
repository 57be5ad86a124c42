//! Rowgroups on shared storage.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use threescore_tests::{Cluster, Server, binary, copy_folder, eventually, files_below};

use super::{SALES, SALES_TOTALS, logged, totals, with_sales};

const SWEEPING: &str = "min_rows = 0\ntimeout_seconds = 60\nsweep_seconds = 1";

async fn wait_for_files(cluster: &Cluster, count: usize) {
    eventually(&count.to_string(), async || cluster.shared_files().len().to_string()).await;
}

#[tokio::test]
async fn nodes_write_the_rowgroups_of_a_load_which_commits_once() {
    let mut cluster = Cluster::with_config(SWEEPING).await;
    let client = with_sales(&cluster).await;
    client.run("CREATE TABLE copied (note text, extra int, shop int NOT NULL, id int)").await;
    let insert = "INSERT INTO copied (id, shop, note) SELECT * FROM sales OPTION (LABEL = 'load')";
    assert_eq!(client.run(&format!("BEGIN; {insert}")).await.count, 330_000);
    let sent = logged(&client, "load", "sum(bytes_processed)", "sys.dm_pdw_dms_workers").await;
    assert_eq!((sent, cluster.shared_files().len()), (vec!["0".to_owned()], 4));
    assert_eq!(totals(&client, "copied").await, SALES_TOTALS);
    client.run("ROLLBACK").await;
    let with_null = "INSERT INTO copied (id, shop) SELECT id, nullif(id, 300000) FROM sales";
    assert_eq!(client.error_code(with_null).await, "23502");
    wait_for_files(&cluster, 1).await;

    client.run(insert).await;
    cluster.server.kill();
    cluster.server.restart();
    let client = cluster.server.connect().await;
    assert_eq!(totals(&client, "copied").await, SALES_TOTALS);
    client.run("DBCC CHECKDB").await;
    cluster.server.stop();
    let mut check = Command::new(binary());
    check.arg("check").arg("--data-dir").arg(cluster.server.data_dir());
    check.arg("--config").arg(cluster.server.folder().join("threescore.toml"));
    assert!(check.output().unwrap().status.success());
}

#[tokio::test]
async fn a_file_stays_while_a_restore_point_or_a_clone_names_it() {
    let cluster = Cluster::with_config(SWEEPING).await;
    let client = with_sales(&cluster).await;
    client.run("CREATE RESTORE POINT before").await;
    client.run("CREATE TABLE litter AS SELECT * FROM sales; DROP TABLE sales, litter").await;
    wait_for_files(&cluster, 1).await;
    client.run("CREATE TABLE back CLONE sales AT RESTORE POINT before").await;
    client.run("DROP RESTORE POINT before").await;
    client.run("CREATE TABLE litter AS SELECT * FROM back; DROP TABLE litter").await;
    wait_for_files(&cluster, 1).await;
    client.run("DBCC DROPCLEANBUFFERS").await;
    assert_eq!(totals(&client, "back").await, SALES_TOTALS);
    client.run("DROP TABLE back").await;
    wait_for_files(&cluster, 0).await;
}

#[tokio::test]
async fn a_backup_of_a_cluster_restores_on_a_server_alone() {
    let folder = tempfile::tempdir().unwrap();
    let allowed = format!("[external]\nallowed_dirs = [{:?}]", folder.path());
    let cluster = Cluster::with_config(&format!("{SWEEPING}\n{allowed}")).await;
    let url = format!("URL = 'file://{}'", folder.path().display());
    with_sales(&cluster).await.run(&format!("BACKUP DATABASE warehouse TO {url}")).await;
    drop(cluster);
    let server = Server::with_config(&allowed);
    server.connect().await.run(&format!("RESTORE DATABASE back FROM {url}")).await;
    let client = server.try_connect(server.login().dbname("back")).await.unwrap();
    assert_eq!(totals(&client, "sales").await, SALES_TOTALS);
}

#[tokio::test]
async fn the_files_of_a_server_that_gets_nodes_move_to_shared_storage() {
    let server = Server::start();
    server.connect().await.run(SALES).await;
    let cluster = Cluster::around(server, SWEEPING).await;
    let client = cluster.server.connect().await;
    assert_eq!(totals(&client, "sales").await, SALES_TOTALS);
    wait_for_files(&cluster, 1).await;
    let is_copied = async || {
        client.run("DBCC DROPCLEANBUFFERS").await;
        assert_eq!(totals(&client, "sales").await, SALES_TOTALS);
        (files_below(&cluster.nodes[0].cache_dir()).len() > 1).to_string()
    };
    eventually("true", is_copied).await;
}

#[tokio::test]
async fn an_encrypted_database_leaves_nothing_readable_on_shared_storage_or_a_node() {
    let cluster = Cluster::with_config(SWEEPING).await;
    let client = cluster.server.connect().await;
    client.run(SALES).await;
    assert_eq!(totals(&client, "sales").await, SALES_TOTALS);
    client.run("ALTER DATABASE warehouse SET ENCRYPTION ON").await;
    client.run("CREATE TABLE copied AS SELECT * FROM sales").await;
    assert_eq!(totals(&client, "copied").await, SALES_TOTALS);
    let is_clear = |file: &PathBuf| {
        let bytes = fs::read(file).unwrap_or_default();
        bytes.starts_with(b"PAR1") || bytes.windows(11).any(|it| it == b"note number")
    };
    let forms =
        async || format!("{:?}", Vec::from_iter(cluster.shared_files().iter().map(is_clear)));
    eventually("[false, false, false, false]", &forms).await;
    let copies = Vec::from_iter(cluster.nodes.iter().flat_map(|it| files_below(&it.cache_dir())));
    assert!(copies.len() > 10 && !copies.iter().any(is_clear));

    client.run("ALTER DATABASE warehouse SET ENCRYPTION OFF").await;
    eventually("[true, true, true, true]", forms).await;
    assert_eq!(totals(&client, "copied").await, SALES_TOTALS);
}

#[tokio::test]
async fn a_damaged_file_is_named_and_a_damaged_copy_is_read_again() {
    let cluster = Cluster::start().await;
    let client = with_sales(&cluster).await;
    assert_eq!(totals(&client, "sales").await, SALES_TOTALS);
    let damage = |file: &PathBuf| {
        fs::write(file, Vec::from_iter(fs::read(file).unwrap().iter().map(|byte| byte ^ 1)))
            .unwrap();
    };
    let spoil_caches = async || {
        files_below(&cluster.nodes[1].cache_dir()).iter().for_each(damage);
        client.run("DBCC DROPCLEANBUFFERS").await;
    };
    spoil_caches().await;
    assert_eq!(totals(&client, "sales").await, SALES_TOTALS);
    spoil_caches().await;
    let files = cluster.shared_files();
    files.iter().for_each(damage);
    let error = client.ask("SELECT max(note) FROM sales").await.unwrap_err();
    let (error, name) = (threescore_tests::describe(&error), files[0].display().to_string());
    assert!(error.starts_with("(XX001)") && error.contains(&name), "{error}");
}

#[tokio::test]
async fn a_node_keeps_no_more_on_its_disk_than_it_may() {
    let cluster =
        Cluster::with_config("min_rows = 0\ntimeout_seconds = 60\ncache_size = '64KiB'").await;
    assert_eq!(totals(&with_sales(&cluster).await, "sales").await, SALES_TOTALS);
    let sizes = files_below(&cluster.nodes[0].cache_dir()).into_iter().flat_map(fs::metadata);
    assert!((1..=64 << 10).contains(&sizes.map(|it| it.len()).sum::<u64>()));
}

/// Waits for the sweeper to have logged something so many times.
async fn wait_for_log(server: &Server, text: &str, count: usize) {
    eventually("true", async || (server.log().matches(text).count() >= count).to_string()).await;
}

#[tokio::test]
async fn nothing_is_swept_while_a_databases_folder_is_away() {
    let mut cluster = Cluster::with_config(SWEEPING).await;
    let id = with_sales(&cluster)
        .await
        .value("SELECT oid FROM pg_database WHERE datname = 'warehouse'")
        .await;
    let home = cluster.server.data_dir().join("databases").join(id);
    let away = cluster.server.folder().join("away");
    cluster.server.stop();
    fs::rename(&home, &away).unwrap();
    std::os::unix::fs::symlink("unmounted", &home).unwrap();
    cluster.server.restart();
    wait_for_log(&cluster.server, "is missing, so no file is removed", 2).await;
    fs::remove_file(&home).and_then(|()| fs::rename(&away, &home)).unwrap();
    assert_eq!(totals(&cluster.server.connect().await, "sales").await, SALES_TOTALS);
}

#[tokio::test]
async fn a_copy_or_a_snapshot_of_the_data_directory_leaves_the_original_its_files() {
    for keeps_inodes in [false, true] {
        let mut cluster = Cluster::with_config(SWEEPING).await;
        drop(with_sales(&cluster).await);
        let (data, folder) = (cluster.server.data_dir(), cluster.server.folder().to_owned());
        cluster.server.stop();
        copy_folder(&data, &folder.join("copy"));
        cluster.server.restart();
        cluster.server.connect().await.run("CREATE TABLE late AS SELECT * FROM sales").await;
        let originals = cluster.shared_files();

        cluster.server.stop();
        fs::rename(&data, folder.join("original")).unwrap();
        fs::rename(folder.join("copy"), &data).unwrap();
        if keeps_inodes {
            // The two folders change places, and then their contents change back.
            let (one, other) = (data.join("databases"), folder.join("original/databases"));
            exchange(&one, &other);
            for name in
                Vec::from_iter(fs::read_dir(&one).unwrap().map(|it| it.unwrap().file_name()))
            {
                exchange(&one.join(&name), &other.join(&name));
            }
        }
        cluster.server.restart();
        let client = cluster.server.connect().await;
        wait_for_files(&cluster, originals.len() + 1).await;
        client.run("DROP TABLE sales").await;
        wait_for_files(&cluster, originals.len()).await;
        assert_eq!(cluster.shared_files(), originals);
    }
}

fn exchange(one: &Path, other: &Path) {
    let third = one.with_extension("exchanged");
    [(one, &*third), (other, one), (&third, other)]
        .into_iter()
        .for_each(|(from, to)| fs::rename(from, to).unwrap());
}
