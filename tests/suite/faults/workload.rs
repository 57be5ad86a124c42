//! Random work whose every effect is known.
//!
//! Each worker has tables of its own, and so an exact model: a set of *facts*, each a name and some
//! rows. A *step* is a transaction, or a statement that cannot be in one. It happens whole or not.

use std::collections::BTreeMap;

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use threescore_tests::{Client, Server};
use tokio_postgres::Error;

use super::copies::{Copies, Effect};

const TABLES_MAX: usize = 4;
/// Padding that makes a few rows a load large enough to bypass the deltastore.
const BULK_ROWS: i64 = 43;
const BULK_PADDING_BYTES: usize = 100_000;
const DESIGNS: [&str; 5] = [
    "DISTRIBUTION = HASH(id)",
    "DISTRIBUTION = ROUND_ROBIN, HEAP",
    "DISTRIBUTION = REPLICATE, CLUSTERED INDEX (v DESC)",
    "DISTRIBUTION = HASH(id), HEAP, PARTITION (id RANGE FOR VALUES (50))",
    "CLUSTERED COLUMNSTORE INDEX ORDER (v), PARTITION (id RANGE FOR VALUES (50, 300))",
];

/// The value of each id.
pub type Rows = BTreeMap<i64, i64>;
/// Tables by their names, and other things by a kind and a name with a space between.
pub type Facts = BTreeMap<String, Rows>;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Action {
    Create,
    Insert,
    BulkLoad,
    Update,
    Delete,
    Index,
    Rebuild,
    Statistics,
    Copy,
    CloneTable,
    Rename,
    Truncate,
    Drop,
    NextValue,
    Temporary,
    // These cannot be in a transaction, and only the first worker does them.
    Login,
    Encryption,
    CreateDatabase,
    DropDatabase,
    CloneDatabase,
    TakePoint,
    DropPoint,
    RestorePoint,
    Backup,
    FullBackup,
    RestoreBackup,
}

use Action::*;

const IN_TRANSACTION: [(Action, u32); 15] = [
    (Create, 3),
    (Insert, 12),
    (BulkLoad, 1),
    (Update, 5),
    (Delete, 4),
    (Index, 3),
    (Rebuild, 4),
    (Statistics, 1),
    (Copy, 2),
    (CloneTable, 2),
    (Rename, 1),
    (Truncate, 1),
    (Drop, 1),
    (NextValue, 2),
    (Temporary, 1),
];
const ALONE: [Action; 5] = [Login, Encryption, Encryption, CreateDatabase, DropDatabase];
pub const COPYING: &[Action] = &[
    CloneDatabase,
    DropDatabase,
    TakePoint,
    DropPoint,
    RestorePoint,
    Backup,
    FullBackup,
    RestoreBackup,
];

/// Reaches every fail point, given that the first table is a columnstore and the second a heap.
pub const TOUR: &[Action] = &[
    Create,
    Insert,
    Index,
    Rebuild,
    NextValue,
    Statistics,
    Update,
    Rebuild,
    Drop,
    Create,
    Insert,
    Rebuild,
    Drop,
    Create,
    Insert,
    Login,
    CreateDatabase,
    Encryption,
    Insert,
    Rebuild,
    TakePoint,
    RestorePoint,
    DropDatabase,
    DropPoint,
    Backup,
];

pub struct Worker {
    number: usize,
    random: StdRng,
    /// Never used twice, for a row or in a name.
    serial: i64,
    design: usize,
    committed: Facts,
    /// The facts after a step that has been sent and not answered.
    in_doubt: Option<Facts>,
    /// The greatest that `nextval` has given.
    last_value: i64,
    /// A change of encryption that failed, and must be repeated.
    unfinished: Option<String>,
    copies: Copies,
    /// The first worker does one of these at every other step.
    pub favourites: &'static [Action],
    /// What it was doing when a step last failed.
    pub interrupted: Option<Action>,
    pub commits: u64,
}

impl Worker {
    pub fn new(number: usize, seed: u64, design: usize, backup: &str) -> Self {
        Self {
            number,
            random: StdRng::seed_from_u64(seed),
            serial: 0,
            design,
            committed: Facts::new(),
            in_doubt: None,
            last_value: 0,
            unfinished: None,
            copies: Copies::new(backup.into()),
            favourites: &[],
            interrupted: None,
            commits: 0,
        }
    }

    pub async fn random_step(&mut self, client: &Client) -> Result<(), Error> {
        let random = &mut self.random;
        let favourite = self.favourites.choose(random).filter(|_| random.random());
        let alone = favourite.or(ALONE.choose(random).filter(|_| random.random_ratio(1, 4)));
        // Its first step is a transaction, so that there is something to copy.
        if let Some(&action) = alone.filter(|_| self.number == 0 && self.serial > 0) {
            return self.step(client, &[action], true).await;
        }
        let pick =
            |random: &mut StdRng| IN_TRANSACTION.choose_weighted(random, |it| it.1).unwrap().0;
        let actions: Vec<_> = (0..random.random_range(1..5)).map(|_| pick(random)).collect();
        let commits = random.random_ratio(9, 10);
        self.step(client, &actions, commits).await
    }

    pub async fn step(
        &mut self,
        client: &Client,
        actions: &[Action],
        commits: bool,
    ) -> Result<(), Error> {
        let mut facts = self.committed.clone();
        self.interrupted = None;
        let (last, effect) = if actions[0] >= Login {
            self.alone(actions[0], &mut facts)
        } else {
            client.ask("BEGIN").await?;
            for action in actions {
                let statement = self.statement(*action, &mut facts);
                let answer = client.ask(&statement).await?;
                if statement.contains("nextval") {
                    let value = answer.rows[0][0].as_ref().unwrap().parse().unwrap();
                    assert!(value > self.last_value, "a sequence has given {value} again");
                    // Until the sequence is committed, a crash may take it back whole.
                    self.last_value =
                        if self.committed.contains_key(&self.sequence()) { value } else { 0 };
                }
            }
            if !commits {
                return client.ask("ROLLBACK").await.map(drop);
            }
            ("COMMIT".to_owned(), Effect::None)
        };
        (self.in_doubt, self.interrupted) = (Some(facts.clone()), Some(actions[0]));
        match client.ask(&last).await {
            Err(error) if error.code().is_some() && actions == [Encryption] => {
                self.unfinished = Some(last);
                Err(error)
            }
            // What is reported to have failed must never come back.
            Err(error) if error.code().is_some() => {
                self.in_doubt = None;
                Err(error)
            }
            outcome => outcome.map(|_| {
                self.copies.acknowledge(effect, &facts);
                (self.committed, self.in_doubt, self.interrupted) = (facts, None, None);
                self.commits += 1;
            }),
        }
    }

    /// After a step has failed and its cause has gone.
    pub async fn resume(&mut self, client: &Client) {
        client.run("ROLLBACK").await;
        if let Some(statement) = self.unfinished.take() {
            client.run(&statement).await;
        }
    }

    pub fn is_in_doubt(&self) -> bool {
        self.in_doubt.is_some()
    }

    fn sequence(&self) -> String {
        format!("sequence w{}_ids", self.number)
    }

    fn new_name(&mut self) -> String {
        self.serial += 1;
        format!("w{}_{}", self.number, self.serial)
    }

    fn next_design(&mut self) -> &'static str {
        self.design += 1;
        DESIGNS[(self.design - 1) % DESIGNS.len()]
    }

    /// A statement, and its effect on `facts`.
    fn statement(&mut self, action: Action, facts: &mut Facts) -> String {
        let tables: Vec<_> = facts.keys().filter(|name| !name.contains(' ')).cloned().collect();
        let (new, modulus) = (self.new_name(), self.random.random_range(2..6));
        let rest = self.random.random_range(0..modulus);
        let table = tables.choose(&mut self.random).cloned().unwrap_or_default();
        let action = match action {
            _ if tables.is_empty() => Create,
            Create | Copy | CloneTable if tables.len() >= TABLES_MAX => Insert,
            other => other,
        };
        let mut rows = facts.remove(&table).unwrap_or_default();
        let statement = match action {
            Create => {
                facts.insert(new.clone(), Rows::new());
                let create = format!("CREATE TABLE {new} (id int NOT NULL, v int, padding text)");
                format!("{create} WITH ({})", self.next_design())
            }
            Insert => {
                let count = self.random.random_range(1..120);
                self.insert(&table, &mut rows, count, 1)
            }
            // Once the file is written the padding goes, or all later work would be slow.
            BulkLoad => {
                let insert = self.insert(&table, &mut rows, BULK_ROWS, BULK_PADDING_BYTES);
                let (first, last) = (self.serial - BULK_ROWS + 3, self.serial);
                rows.retain(|id, _| *id < first);
                format!("{insert}; DELETE FROM {table} WHERE id BETWEEN {first} AND {last}")
            }
            Update => {
                rows.iter_mut().filter(|(id, _)| *id % modulus == rest).for_each(|(_, v)| *v += 1);
                format!(
                    "UPDATE {table} SET v = v + 1, padding = NULL WHERE id % {modulus} = {rest}"
                )
            }
            Delete => {
                rows.retain(|id, _| id % modulus != rest);
                format!("DELETE FROM {table} WHERE id % {modulus} = {rest}")
            }
            Index => {
                format!("CREATE INDEX {new} ON {table} ({})", ["id", "v, id"][rest as usize % 2])
            }
            Rebuild => format!("ALTER INDEX ALL ON {table} REBUILD"),
            Statistics => format!("CREATE STATISTICS {new} ON {table} (v)"),
            Copy => {
                facts.insert(new.clone(), rows.clone());
                format!("CREATE TABLE {new} WITH ({}) AS SELECT * FROM {table}", self.next_design())
            }
            CloneTable => {
                let former = self.copies.former_table(&mut self.random);
                let (source, cloned) = former.unwrap_or_else(|| (table.clone(), rows.clone()));
                facts.insert(new.clone(), cloned);
                format!("CREATE TABLE {new} CLONE {source}")
            }
            Rename => {
                facts.insert(new.clone(), rows);
                return format!("ALTER TABLE {table} RENAME TO {new}");
            }
            Truncate => {
                rows.clear();
                format!("TRUNCATE {table}")
            }
            Drop => return format!("DROP TABLE {table}"),
            NextValue => {
                facts.insert(self.sequence(), Rows::new());
                let name = format!("w{}_ids", self.number);
                format!("CREATE SEQUENCE IF NOT EXISTS {name}; SELECT nextval('{name}')")
            }
            Temporary => format!("CREATE TEMPORARY TABLE t{new} AS SELECT * FROM {table}"),
            _ => unreachable!("{action:?} cannot be in a transaction"),
        };
        facts.extend((!table.is_empty()).then_some((table, rows)));
        statement
    }

    fn insert(&mut self, table: &str, rows: &mut Rows, count: i64, padding: usize) -> String {
        let (first, last) = (self.serial + 1, self.serial + count);
        self.serial = last;
        rows.extend((first..=last).map(|id| (id, id % 100)));
        format!(
            "INSERT INTO {table} SELECT g, g % 100, repeat('x', {padding}) || g \
             FROM generate_series({first}, {last}) g"
        )
    }

    fn alone(&mut self, action: Action, facts: &mut Facts) -> (String, Effect) {
        let (new, encrypted) = (self.new_name(), "encrypted warehouse");
        let statement = match action {
            Login => match facts.keys().find(|fact| fact.starts_with("role ")).cloned() {
                Some(role) => facts.remove(&role).map(|_| format!("DROP {role}")).unwrap(),
                None => {
                    facts.insert(format!("role {new}"), Rows::new());
                    format!("CREATE ROLE {new}")
                }
            },
            Encryption if facts.insert(encrypted.into(), Rows::new()).is_none() => {
                "ALTER DATABASE warehouse SET ENCRYPTION ON".into()
            }
            Encryption => match self.random.random_range(0..3) {
                0 => "ALTER DATABASE ENCRYPTION KEY REGENERATE".into(),
                1 => "ALTER SERVICE MASTER KEY REGENERATE".into(),
                _ => {
                    facts.remove(encrypted);
                    "ALTER DATABASE warehouse SET ENCRYPTION OFF".into()
                }
            },
            _ => return self.copies.statement((action, &new), facts, &mut self.random),
        };
        (statement, Effect::None)
    }

    /// The facts must be those of the last acknowledged step, or of the one in doubt.
    pub async fn verify(&mut self, server: &Server, client: &Client) {
        let mine = format!("'w{}\\_%'", self.number);
        let mut names = format!(
            "SELECT name FROM sys.tables WHERE name LIKE {mine}
             UNION ALL SELECT 'sequence ' || relname FROM pg_class WHERE relkind = 'S' AND relname LIKE {mine}"
        );
        if self.number == 0 {
            names += &format!(
                " UNION ALL SELECT 'role ' || rolname FROM pg_roles WHERE rolname LIKE {mine}
                 UNION ALL SELECT 'database ' || name FROM sys.databases WHERE name LIKE {mine}
                 UNION ALL SELECT 'encrypted ' || name FROM sys.databases
                     WHERE is_encrypted = 1 AND name = 'warehouse'"
            );
        }
        let mut found = Facts::new();
        for name in client.rows(&names).await {
            let rows = if name.contains(' ') { Rows::new() } else { read(client, &name).await };
            found.insert(name, rows);
        }
        let (in_doubt, sizes) = (self.in_doubt.take(), |facts: &Facts| {
            facts.iter().map(|(name, rows)| format!("{name}: {}", rows.len())).collect::<Vec<_>>()
        });
        assert!(
            found == self.committed || Some(&found) == in_doubt.as_ref(),
            "a commit is torn or lost, or has come back\nfound {:?}\nacknowledged {:?}\nin doubt {:?}",
            sizes(&found),
            sizes(&self.committed),
            in_doubt.as_ref().map(sizes),
        );
        if self.committed.contains_key(&self.sequence()) {
            let next = client.value(&format!("SELECT nextval('w{}_ids')", self.number)).await;
            let last = std::mem::replace(&mut self.last_value, next.parse().unwrap());
            assert!(self.last_value > last, "a sequence has given {next} again");
        }
        if self.number == 0 {
            self.copies.verify(server, client, &found).await;
        }
        (self.committed, self.unfinished) = (found, None);
    }
}

pub async fn read(client: &Client, table: &str) -> Rows {
    let mut rows = Rows::new();
    for row in client.run(&format!("SELECT id, v FROM {table}")).await.rows {
        let [id, v] = [0, 1].map(|at| row[at].as_ref().unwrap().parse().unwrap());
        assert!(rows.insert(id, v).is_none(), "row {id} of {table} is there twice");
    }
    rows
}
