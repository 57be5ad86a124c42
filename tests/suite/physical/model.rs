//! Random transactions on several connections, beside an eager tuple mover, until `kill -9`.
//!
//! The workers share their tables but not their rows, so each has an exact model of its own. After a
//! restart its rows must be those of its last acknowledged commit, or of the one that it was waiting
//! for: every commit whole, and nothing else. `THREESCORE_SEED` and `THREESCORE_ROUNDS`
//! choose other and longer runs.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::time::Duration;

use futures::future::join_all;
use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use threescore_tests::{Client, Server, describe, setting};
use tokio_postgres::Error;
use tokio_postgres::error::SqlState;

use super::{EAGER_MOVER, eventually, rowgroup_files};

const WORKERS: u64 = 3;
/// Each worker's ids start at a multiple of this.
const IDS_PER_WORKER: i64 = 10_000_000;
const ROUND_COMMITS_MAX: usize = 30;
const ROWS_MAX: usize = 3000;
/// Padding that makes a few rows a load large enough to bypass the deltastore.
const BULK_ROWS: i64 = 45;
const BULK_PADDING_BYTES: usize = 100_000;

/// `ledger` mixes all workers' rows in its runs. Each has a partition of `fact`, and a `side`.
const TABLES: [&str; 3] = ["ledger", "fact", "side"];
const FACT: usize = 1;
const SIDE: usize = 2;

/// The value of each id, in each of the tables.
type Rows = [BTreeMap<i64, i64>; 3];

struct Worker {
    number: u64,
    random: StdRng,
    next_id: i64,
    committed: Rows,
    /// The rows after a COMMIT that has been sent and not answered.
    in_doubt: Option<Rows>,
}

impl Worker {
    fn table(&self, table: usize) -> String {
        if table == SIDE { format!("side{}", self.number) } else { TABLES[table].to_owned() }
    }

    /// A statement, and its effect on `rows`.
    fn statement(&mut self, rows: &mut Rows) -> String {
        let table = self.random.random_range(0..TABLES.len());
        let (name, number) = (self.table(table), self.number);
        let modulus = self.random.random_range(2..12);
        let rest = self.random.random_range(0..modulus);
        let filter = format!("worker = {number} AND id % {modulus} = {rest}");
        let known =
            rows[table].keys().nth(self.random.random_range(0..=rows[table].len())).copied();
        match (self.random.random_range(0..20), known) {
            (0..7, _) if rows[table].len() < ROWS_MAX => self.insert(table, rows),
            (7..10, _) => {
                rows[table]
                    .iter_mut()
                    .filter(|(id, _)| *id % modulus == rest)
                    .for_each(|(_, v)| *v += 1);
                format!("UPDATE {name} SET v = v + 1, padding = NULL WHERE {filter}")
            }
            (10..13, Some(id)) => {
                rows[table].insert(id, rest);
                format!("UPDATE {name} SET v = {rest} WHERE id = {id}")
            }
            (13..16, _) => {
                let (side, fact) = (self.table(SIDE), format!("fact PARTITION {}", number + 1));
                let (from, to, sql) = match self.random.random() {
                    true => (SIDE, FACT, format!("{side} SWITCH TO {fact}")),
                    false => {
                        (FACT, SIDE, format!("fact SWITCH PARTITION {} TO {side}", number + 1))
                    }
                };
                rows[to] = std::mem::take(&mut rows[from]);
                format!("ALTER TABLE {sql} WITH (TRUNCATE_TARGET = ON)")
            }
            (16, _) => format!(
                "ALTER INDEX ALL ON {name} {}",
                ["REBUILD", "REORGANIZE"][rest as usize % 2]
            ),
            _ => {
                rows[table].retain(|id, _| id % modulus != rest);
                format!("DELETE FROM {name} WHERE {filter}")
            }
        }
    }

    fn insert(&mut self, table: usize, rows: &mut Rows) -> String {
        let (count, padding) = match self.random.random_range(0..20) {
            0 => (BULK_ROWS, BULK_PADDING_BYTES),
            1..8 => (self.random.random_range(100..1500), 1),
            _ => (self.random.random_range(1..5), 1),
        };
        let (first, last) = (self.next_id, self.next_id + count - 1);
        self.next_id += count;
        rows[table].extend((first..=last).map(|id| (id, id % 100)));
        format!(
            "INSERT INTO {} SELECT {}, g, g % 100, repeat('x', {padding}) || g FROM generate_series({first}, {last}) g",
            self.table(table),
            self.number
        )
    }

    async fn read(&self, client: &Client) -> Result<Rows, Error> {
        let mut rows = Rows::default();
        for (table, rows) in rows.iter_mut().enumerate() {
            let query =
                format!("SELECT id, v FROM {} WHERE worker = {}", self.table(table), self.number);
            for row in client.ask(&query).await?.rows {
                let [id, v] = [0, 1].map(|at| row[at].as_ref().unwrap().parse().unwrap());
                assert!(rows.insert(id, v).is_none(), "row {id} is there twice");
            }
        }
        Ok(rows)
    }

    async fn transact(&mut self, client: &Client, commits: &Cell<usize>) -> Result<(), Error> {
        let mut rows = self.committed.clone();
        client.ask("BEGIN").await?;
        for _ in 0..self.random.random_range(1..4) {
            let statement = self.statement(&mut rows);
            client.ask(&statement).await?;
        }
        if self.random.random_ratio(1, 4) {
            assert!(self.read(client).await? == rows, "a transaction sees the wrong rows");
        }
        if self.random.random_ratio(1, 8) {
            return client.ask("ROLLBACK").await.map(drop);
        }
        self.in_doubt = Some(rows.clone());
        client.ask("COMMIT").await?;
        (self.committed, self.in_doubt) = (rows, None);
        commits.set(commits.get() + 1);
        Ok(())
    }

    /// Goes on until the connection is lost.
    async fn work(&mut self, client: Client, commits: &Cell<usize>) {
        loop {
            match self.transact(&client, commits).await {
                Ok(()) => {}
                Err(error) if error.code() == Some(&SqlState::T_R_DEADLOCK_DETECTED) => {
                    if client.ask("ROLLBACK").await.is_err() {
                        return;
                    }
                }
                Err(error) if error.code().is_none() => return,
                Err(error) => panic!("{}", describe(&error)),
            }
        }
    }

    async fn verify(&mut self, client: &Client) {
        let found = self.read(client).await.unwrap();
        let in_doubt = self.in_doubt.take();
        assert!(
            found == self.committed || Some(&found) == in_doubt.as_ref(),
            "a commit is torn or lost"
        );
        self.committed = found;
    }
}

async fn run(design: &str) {
    let seed = setting("THREESCORE_SEED", 60);
    println!("THREESCORE_SEED={seed}");
    let mut random = StdRng::seed_from_u64(seed);
    let mut server = Server::with_config(EAGER_MOVER);
    let columns = "worker int NOT NULL, id int NOT NULL, v int, padding text";
    let mut setup = format!(
        "CREATE TABLE ledger ({columns}, PRIMARY KEY (id)) WITH ({design});
         CREATE TABLE fact ({columns}) WITH ({design}, PARTITION (worker RANGE FOR VALUES (0, 1)));
         CREATE INDEX by_id ON fact (id);"
    );
    let worker = |number| {
        setup += &format!("CREATE TABLE side{number} ({columns}) WITH ({design});");
        let (random, next_id) =
            (StdRng::seed_from_u64(random.random()), number as i64 * IDS_PER_WORKER);
        Worker { number, random, next_id, committed: Rows::default(), in_doubt: None }
    };
    let mut workers: Vec<_> = (0..WORKERS).map(worker).collect();
    server.connect().await.run(&setup).await;

    for _ in 0..setting("THREESCORE_ROUNDS", 6) {
        let clients = join_all(workers.iter().map(|_| server.connect())).await;
        let (commits, wanted) = (Cell::new(0), random.random_range(1..=ROUND_COMMITS_MAX));
        let work = workers.iter_mut().zip(clients).map(|(it, client)| it.work(client, &commits));
        let kill = async {
            // By work done rather than by the clock, so that a busy machine tests as much.
            eventually("true", async || (commits.get() >= wanted).to_string()).await;
            tokio::time::sleep(Duration::from_millis(random.random_range(0..100))).await;
            assert!(
                server.is_running() && !server.log().contains("WARN"),
                "the server had trouble"
            );
            server.kill();
        };
        tokio::join!(join_all(work), kill);
        server.restart();
        let client = server.connect().await;
        for worker in &mut workers {
            worker.verify(&client).await;
        }
    }
    server.connect().await.run("DROP SCHEMA public CASCADE").await;
    eventually("0", async || rowgroup_files(&server).to_string()).await;
}

#[tokio::test]
async fn columnstores_keep_every_commit_and_nothing_else() {
    run("DISTRIBUTION = HASH(id), CLUSTERED COLUMNSTORE INDEX ORDER (v)").await;
}

#[tokio::test]
async fn heaps_keep_every_commit_and_nothing_else() {
    run("DISTRIBUTION = ROUND_ROBIN, HEAP").await;
}

#[tokio::test]
async fn clustered_indexes_keep_every_commit_and_nothing_else() {
    run("DISTRIBUTION = REPLICATE, CLUSTERED INDEX (v DESC)").await;
}
