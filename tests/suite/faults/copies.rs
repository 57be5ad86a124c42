//! The model of restore points, copied and dropped databases, and the backup.
//!
//! Each is of the first worker's tables as they were at that step. One that has been acknowledged
//! must be there. One that failed or was cut off may be there or not, but only whole.

use std::collections::{BTreeMap, BTreeSet};

use rand::rngs::StdRng;
use rand::seq::IteratorRandom;
use threescore_tests::{Client, Server, describe};

use super::workload::Action::{self, *};
use super::workload::{Facts, Rows, read};

pub struct Copies {
    url: String,
    /// Each point's tables, and whether it must exist.
    points: BTreeMap<String, (Facts, bool)>,
    /// What the backup may hold: the last that was acknowledged, and those begun since.
    backups: Vec<Option<Facts>>,
    /// What each database may hold, of all that were ever begun.
    databases: BTreeMap<String, Vec<Facts>>,
    /// Those that are known to have existed.
    made: BTreeSet<String>,
    restores: u32,
}

/// What to note once a statement has been acknowledged.
pub enum Effect {
    None,
    PointTaken(String),
    PointDropped(String),
    Backup,
}

fn tables(facts: &Facts) -> Facts {
    facts.clone().into_iter().filter(|(name, _)| !name.contains(' ')).collect()
}

fn databases(facts: &Facts) -> impl Iterator<Item = &str> {
    facts.keys().filter_map(|fact| fact.strip_prefix("database "))
}

impl Copies {
    pub fn new(url: String) -> Self {
        let (points, databases, made) = Default::default();
        Self { url, points, backups: vec![None], databases, made, restores: 0 }
    }

    fn sure_point(&self, random: &mut StdRng) -> Option<String> {
        self.points.iter().filter(|(_, it)| it.1).map(|it| it.0.clone()).choose(random)
    }

    /// A table as some point has it: its name with that point's, and its rows.
    pub fn former_table(&self, random: &mut StdRng) -> Option<(String, Rows)> {
        let point = self.sure_point(random)?;
        let (table, rows) = self.points[&point].0.iter().choose(random)?;
        Some((format!("{table} AT RESTORE POINT {point}"), rows.clone()))
    }

    /// If what the action needs is missing, the statement makes that instead.
    pub fn statement(
        &mut self,
        (action, new): (Action, &str),
        facts: &mut Facts,
        random: &mut StdRng,
    ) -> (String, Effect) {
        let (point, now) = (self.sure_point(random), tables(facts));
        let database = databases(facts).choose(random).map(str::to_owned);
        let backups: Option<Vec<_>> = self.backups.iter().cloned().collect();
        let (statement, contents) = match (action, point, database, backups) {
            (DropPoint, Some(point), ..) => {
                self.points.entry(point.clone()).and_modify(|it| it.1 = false);
                return (format!("DROP RESTORE POINT {point}"), Effect::PointDropped(point));
            }
            (RestorePoint, Some(point), ..) => (
                format!("RESTORE DATABASE {new} FROM warehouse AT RESTORE POINT {point}"),
                vec![self.points[&point].0.clone()],
            ),
            (TakePoint | DropPoint | RestorePoint, ..) => {
                self.points.insert(new.into(), (now, false));
                return (format!("CREATE RESTORE POINT {new}"), Effect::PointTaken(new.into()));
            }
            (RestoreBackup, _, _, Some(backups)) => {
                (format!("RESTORE DATABASE {new} FROM {}", self.url), backups)
            }
            (Backup | FullBackup | RestoreBackup, ..) => {
                self.backups.push(Some(now));
                let mode = if action == FullBackup { "FULL" } else { "INCREMENTAL" };
                let statement = format!("BACKUP DATABASE warehouse TO {}", self.url);
                return (format!("{statement} WITH (MODE = {mode})"), Effect::Backup);
            }
            (DropDatabase, _, Some(database), _) => {
                facts.remove(&format!("database {database}"));
                return (format!("DROP DATABASE {database}"), Effect::None);
            }
            (CreateDatabase, ..) => (format!("CREATE DATABASE {new}"), vec![Facts::new()]),
            _ => (format!("CREATE DATABASE {new} CLONE warehouse"), vec![now]),
        };
        facts.insert(format!("database {new}"), Rows::new());
        self.databases.insert(new.into(), contents);
        (statement, Effect::None)
    }

    pub fn acknowledge(&mut self, effect: Effect, facts: &Facts) {
        self.made.extend(databases(facts).map(str::to_owned));
        match effect {
            Effect::PointDropped(name) => drop(self.points.remove(&name)),
            Effect::PointTaken(name) => drop(self.points.entry(name).and_modify(|it| it.1 = true)),
            Effect::Backup => drop(self.backups.drain(..self.backups.len() - 1)),
            Effect::None => {}
        }
    }

    /// Opens every copy. `facts` are those that the server has been found to have.
    pub async fn verify(&mut self, server: &Server, client: &Client, facts: &Facts) {
        let live: BTreeSet<_> = databases(facts).map(str::to_owned).collect();
        for name in &live {
            assert!(self.databases[name].contains(&tables_of(server, name).await), "in {name}");
        }
        self.made.extend(live.clone());
        let (mut points, mut dropped) = (BTreeSet::new(), BTreeSet::new());
        for row in client.rows("SELECT database_name, name FROM sys.restore_points").await {
            let (database, point) = row.split_once(' ').unwrap();
            let source = format!("{database} AT RESTORE POINT {point}");
            let found = self.restore(server, client, &source).await.expect("it is listed");
            if database == "warehouse" {
                points.insert(point.to_owned());
                assert!(self.points.get(point).is_some_and(|it| it.0 == found), "in {source}");
            } else {
                dropped.insert(database.to_owned());
                assert!(self.databases[database].contains(&found), "in {source}");
            }
        }
        assert_eq!(dropped, &self.made - &live, "each dropped database has a last point");
        for (name, (_, must_exist)) in &self.points {
            assert!(!must_exist || points.contains(name), "restore point {name} is lost");
        }
        if self.backups != [None] {
            let found = self.restore(server, client, &self.url.clone()).await;
            assert!(self.backups.contains(&found), "the backup is torn or lost");
        }
    }

    /// `None` if there is no such backup.
    async fn restore(&mut self, server: &Server, client: &Client, source: &str) -> Option<Facts> {
        self.restores += 1;
        let name = format!("restored_{}", self.restores);
        match client.ask(&format!("RESTORE DATABASE {name} FROM {source}")).await {
            Ok(_) => Some(tables_of(server, &name).await),
            Err(error) if error.code().is_some_and(|it| it.code() == "58P01") => None,
            Err(error) => panic!("{source} cannot be restored: {}", describe(&error)),
        }
    }
}

/// The first worker's. The others' are checked too, but what they held is unknown.
async fn tables_of(server: &Server, database: &str) -> Facts {
    let client = server.try_connect(server.login().dbname(database)).await;
    let client = client.unwrap_or_else(|error| panic!("{database}: {}", describe(&error)));
    client.run("DBCC CHECKDB").await;
    let mut tables = Facts::new();
    for name in client.rows("SELECT name FROM sys.tables").await {
        if name.starts_with("w0_") {
            tables.insert(name.clone(), read(&client, &name).await);
        }
    }
    tables
}
