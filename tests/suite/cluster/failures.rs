//! Nodes that die or hang. `THREESCORE_SEED` and `THREESCORE_FAILURES` vary the seeded test.

use std::fs;
use std::time::Duration;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use rustix::process::Signal;
use threescore_tests::{Cluster, copy_folder, setting};

use super::{SALES_TOTALS, TOTALS, addresses, hosts_in_use, totals, wait_until_up, with_sales};

async fn impatient_cluster() -> Cluster {
    Cluster::with_config("min_rows = 0\ntimeout_seconds = 3").await
}

#[tokio::test]
async fn a_lost_node_is_replaced_and_used_again_once_it_is_back() {
    let mut cluster = impatient_cluster().await;
    let client = with_sales(&cluster).await;
    // The query starts before anybody has noticed.
    cluster.nodes[1].signal(Signal::STOP);
    assert_eq!(hosts_in_use(&client).await, addresses(&cluster, &[0, 2]));
    cluster.nodes[0].kill();
    assert_eq!(hosts_in_use(&client).await, addresses(&cluster, &[2]));
    cluster.nodes[2].kill();
    assert_eq!(hosts_in_use(&client).await, [format!("127.0.0.1:{}", cluster.server.port())]);

    cluster.nodes[1].signal(Signal::CONT);
    cluster.nodes[0].restart();
    cluster.nodes[2].restart();
    wait_until_up(&client, 3).await;
    assert_eq!(hosts_in_use(&client).await, addresses(&cluster, &[0, 1, 2]));
}

#[tokio::test]
async fn a_query_that_has_sent_rows_fails_and_the_session_goes_on() {
    let mut cluster = impatient_cluster().await;
    let client = with_sales(&cluster).await;
    let more_than_buffers_hold = "SELECT repeat(note, 50) FROM sales";
    client
        .run(&format!(
            "BEGIN; DECLARE c NO SCROLL CURSOR FOR {more_than_buffers_hold}; FETCH 5 FROM c"
        ))
        .await;
    cluster.nodes[1].kill();
    assert_eq!(client.error_code("MOVE ALL IN c").await, "58000");
    client.run("ROLLBACK").await;
    assert_eq!(totals(&client, "sales").await, SALES_TOTALS);
}

#[tokio::test]
async fn queries_and_loads_get_each_row_once_whenever_a_node_dies_or_hangs() {
    let seed = setting("THREESCORE_SEED", 60);
    let (mut chance, mut cluster) = (StdRng::seed_from_u64(seed), impatient_cluster().await);
    let client = with_sales(&cluster).await;
    let shuffled = "SELECT a.* FROM sales a JOIN sales b ON a.note = b.note";
    let statements = [
        format!("CREATE TABLE copied WITH (DISTRIBUTION = HASH(shop)) AS {shuffled}"),
        "CREATE TABLE copied (LIKE sales); INSERT INTO copied SELECT * FROM sales".to_owned(),
        // These rows pass through the control node.
        "CREATE TABLE copied (LIKE sales, CHECK (id > 0)); INSERT INTO copied SELECT * FROM sales"
            .into(),
        format!("CREATE VIEW copied AS {shuffled}; SELECT {TOTALS} FROM copied"),
    ];
    let mut durations = vec![Duration::ZERO; statements.len()];
    for turn in 0..statements.len() + setting("THREESCORE_FAILURES", 8) as usize {
        let (kind, start) = (turn % statements.len(), std::time::Instant::now());
        let (node, freezes) =
            (&mut cluster.nodes[chance.random_range(0..3)], chance.random_bool(0.4));
        let (delay, is_trial) = (durations[kind].mul_f64(chance.random()), turn < statements.len());
        let strike = async {
            tokio::time::sleep(delay).await;
            if !is_trial {
                node.signal(if freezes { Signal::STOP } else { Signal::KILL });
            }
        };
        let (answer, ()) = tokio::join!(client.value(&statements[kind]), strike);
        if is_trial {
            durations[kind] = start.elapsed();
        } else if freezes {
            node.signal(Signal::CONT);
        } else {
            node.restart();
        }
        let is_query = kind == statements.len() - 1;
        let answer = if is_query { answer } else { totals(&client, "copied").await };
        assert_eq!(answer, SALES_TOTALS, "turn {turn} of seed {seed}");
        client.run(if is_query { "DROP VIEW copied" } else { "DROP TABLE copied" }).await;
        wait_until_up(&client, 3).await;
    }
}

#[tokio::test]
async fn a_node_that_cannot_read_shared_storage_is_left_out_until_it_can() {
    let mut cluster = Cluster::start().await;
    let (client, folder) = (with_sales(&cluster).await, cluster.server.folder().to_owned());
    fs::create_dir(folder.join("mount")).unwrap();
    cluster.configure(|toml| toml.replace("/shared'", "/mount'"));
    cluster.nodes[1].restart();
    wait_until_up(&client, 3).await;
    assert_eq!(hosts_in_use(&client).await, addresses(&cluster, &[0, 2]));
    copy_folder(&folder.join("shared"), &folder.join("mount"));
    wait_until_up(&client, 3).await;
    assert_eq!(hosts_in_use(&client).await, addresses(&cluster, &[0, 1, 2]));
}

#[tokio::test]
async fn two_addresses_of_one_process_get_each_row_once() {
    let mut cluster = Cluster::start().await;
    let alias = cluster.nodes[0].address().replace("127.0.0.1", "localhost");
    cluster.configure(|toml| toml.replace(&cluster.nodes[1].address(), &alias));
    cluster.server.restart();
    assert!(hosts_in_use(&with_sales(&cluster).await).await.contains(&alias));
}
