//! Several sessions at once: what each sees, and what each waits for.

use futures::future::join_all;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use threescore_tests::{Client, Server, describe};

const SESSIONS: u64 = 6;

/// Two sessions, and ten accounts that hold 100 each.
async fn bank() -> (Server, Client, Client) {
    let server = Server::start();
    let (first, second) = (server.connect().await, server.connect().await);
    let script = "
        CREATE TABLE accounts (id int PRIMARY KEY, balance int) WITH (DISTRIBUTION = HASH(id));
        INSERT INTO accounts SELECT generate_series(1, 10), 100;
        CREATE TABLE journal (note text)";
    first.run(script).await;
    (server, first, second)
}

const TOTAL: &str = "SELECT sum(balance) FROM accounts";

/// Moves money in each of the ways that are safe in PostgreSQL. Gives false if it must be retried.
async fn transfer(client: &Client, way: u64, (from, to): (u32, u32)) -> bool {
    let begin = if way == 0 { "BEGIN ISOLATION LEVEL REPEATABLE READ" } else { "BEGIN" };
    client.run(begin).await;
    for (id, change) in [(from, -7), (to, 7)] {
        let read = format!("SELECT balance FROM accounts WHERE id = {id}");
        let balance = match way {
            0 => client.value(&read).await,
            1 => client.value(&format!("{read} FOR UPDATE")).await,
            _ => "balance".to_owned(),
        };
        let update = format!("UPDATE accounts SET balance = {balance} + {change} WHERE id = {id}");
        if let Err(error) = client.ask(&update).await {
            assert!(way == 0 && describe(&error).starts_with("(40001)"), "{}", describe(&error));
            client.run("ROLLBACK").await;
            return false;
        }
    }
    client.run("INSERT INTO journal VALUES ('moved'); COMMIT").await;
    true
}

#[tokio::test]
async fn concurrent_transfers_keep_their_total() {
    let (server, auditor, _) = bank().await;
    let teller = async |seed: u64| {
        let (client, mut random) = (server.connect().await, StdRng::seed_from_u64(seed));
        for _ in 0..25 {
            let accounts = (random.random_range(1..=10), random.random_range(1..=10));
            while !transfer(&client, seed % 3, accounts).await {}
        }
    };
    let audit = async {
        loop {
            assert_eq!(auditor.value(TOTAL).await, "1000");
        }
    };
    tokio::select! {
        _ = join_all((0..SESSIONS).map(teller)) => {}
        () = audit => {}
    }
    assert_eq!(auditor.value(TOTAL).await, "1000");
    assert_eq!(auditor.value("SELECT count(*) FROM journal").await, (25 * SESSIONS).to_string());
}

#[tokio::test]
async fn concurrent_inserts_of_one_key_admit_exactly_one() {
    let (server, observer, _) = bank().await;
    let clients = join_all((0..SESSIONS).map(|_| server.connect())).await;
    for id in 11..=30 {
        let insert = format!("INSERT INTO accounts VALUES ({id}, 0)");
        let outcomes = join_all(clients.iter().map(|client| client.ask(&insert))).await;
        let refusals: Vec<_> =
            outcomes.iter().filter_map(|it| it.as_ref().err()).map(describe).collect();
        assert_eq!(refusals.len(), clients.len() - 1);
        assert!(refusals.iter().all(|refusal| refusal.starts_with("(23505)")), "{refusals:?}");
    }
    let upsert = "INSERT INTO accounts AS a VALUES (99, 1)
                  ON CONFLICT (id) DO UPDATE SET balance = a.balance + 1";
    join_all(clients.iter().map(|client| client.run(upsert))).await;
    assert_eq!(observer.value("SELECT count(*), sum(balance) FROM accounts").await, "31 1006");
}

#[tokio::test]
async fn a_deadlock_fails_one_transaction_and_frees_the_other() {
    let (_server, first, second) = bank().await;
    let (accounts, journal) = ("UPDATE accounts SET balance = 0", "DELETE FROM journal");
    first.run(&format!("BEGIN; {accounts}")).await;
    second.run(&format!("BEGIN; {journal}")).await;
    let outcomes = join_all([first.ask(journal), second.ask(accounts)]).await;
    let errors: Vec<_> = outcomes.iter().filter_map(|it| it.as_ref().err()).map(describe).collect();
    assert_eq!(errors, ["(40P01) deadlock detected"]);
    join_all([first.run("COMMIT"), second.run("COMMIT")]).await;
    assert_eq!(first.value(TOTAL).await, "0");
}

#[tokio::test]
async fn each_isolation_level_sees_and_writes_what_it_should() {
    let (_server, first, second) = bank().await;
    let raise = "UPDATE accounts SET balance = balance + 1 WHERE id = 1";
    for (level, sees_commit, refusal) in [
        ("READ COMMITTED", true, None),
        ("REPEATABLE READ", false, Some("40001")),
        ("SERIALIZABLE", false, Some("0A000")),
    ] {
        first.run(&format!("BEGIN ISOLATION LEVEL {level}")).await;
        let before = first.value(TOTAL).await;
        second.run(&format!("BEGIN; {raise}")).await;
        assert_eq!(first.value(TOTAL).await, before);
        second.run("COMMIT").await;
        assert_eq!(first.value(TOTAL).await != before, sees_commit, "{level}");
        let error = first.ask(raise).await.err();
        assert_eq!(error.as_ref().and_then(|error| error.code()).map(|it| it.code()), refusal);
        first.run("ROLLBACK").await;
    }
}

#[tokio::test]
async fn readers_never_wait_and_writers_wait_only_where_they_must() {
    let (_server, first, second) = bank().await;
    second.run("SET lock_timeout = '50ms'").await;
    let (insert, delete) = ("INSERT INTO journal VALUES ('x')", "DELETE FROM journal");
    for (held, wanted, waits) in [
        ("DROP TABLE journal", "TABLE journal", false),
        ("DROP TABLE journal", insert, true),
        (insert, insert, false),
        (insert, "TRUNCATE journal", true),
        (delete, insert, false),
        (delete, delete, true),
        (delete, "SELECT * FROM journal FOR UPDATE NOWAIT", true),
        ("LOCK journal", "BEGIN; LOCK journal IN ROW EXCLUSIVE MODE NOWAIT", true),
        ("SAVEPOINT s; LOCK journal; ROLLBACK TO s", delete, false),
    ] {
        first.run(&format!("BEGIN; {held}")).await;
        let error = second.ask(wanted).await.err();
        let code = error.as_ref().and_then(|error| error.code()).map(|it| it.code());
        assert_eq!(code, waits.then_some("55P03"), "{held}, then {wanted}");
        join_all([first.run("ROLLBACK"), second.run("ROLLBACK")]).await;
    }
}

#[tokio::test]
async fn a_writer_that_waited_for_a_swap_writes_to_the_new_table() {
    let (_server, first, second) = bank().await;
    first.run("BEGIN; ALTER TABLE journal RENAME TO old; CREATE TABLE journal (LIKE old)").await;
    tokio::join!(second.run("INSERT INTO journal VALUES ('late')"), first.run("TABLE old; COMMIT"));
    assert_eq!(first.value("SELECT note, (SELECT count(*) FROM old) FROM journal").await, "late 0");
}

#[tokio::test]
async fn commit_refuses_definitions_that_others_have_made_impossible() {
    let (_server, first, second) = bank().await;
    first.run("BEGIN; CREATE TABLE contested (n int)").await;
    second.run("CREATE TABLE contested (n int)").await;
    assert_eq!(first.error_code("COMMIT").await, "42P07");
    first.run("BEGIN; CREATE VIEW notes AS TABLE journal").await;
    second.run("DROP TABLE journal").await;
    assert_eq!(first.error_code("COMMIT").await, "42P01");
}

#[tokio::test]
async fn temporary_tables_are_private() {
    let (_server, first, second) = bank().await;
    first.run("CREATE TEMPORARY TABLE accounts AS SELECT 5 AS balance").await;
    assert_eq!(first.value(TOTAL).await, "5");
    assert_eq!(second.value(TOTAL).await, "1000");
}
