//! Seeded runs: work, a fault, a crash, a power cut, and then every acknowledged commit and no other.
//!
//! `THREESCORE_SEED` is the first seed and `THREESCORE_RUNS` how many follow. A seed fixes the work,
//! the faults and the dice of the power cut, but not how the server's threads interleave.

use std::collections::{BTreeMap, BTreeSet};
use std::panic::AssertUnwindSafe;

use futures::FutureExt;
use futures::future::join_all;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use threescore_tests::{Client, Disk, DiskFault, Server, copy_folder, describe, eventually};
use tokio_postgres::Error;

use super::workload::{Action, COPYING, TOUR, Worker};
use super::{QUICK_LOGIN, allow_backups, check_offline, setting};

const CONFIG: &str = "[upkeep]\nquiet_milliseconds = 5\n";
const FAIL_POINT: &str = "THREESCORE_FAIL_POINT";
const WORKERS: usize = 2;
const STEPS_MAX: usize = 10;

#[derive(Debug, Clone)]
enum Fault {
    /// A fail point, its action, and at which hit.
    Point(String, &'static str, u32),
    /// A crash before this change to the disk.
    Step(u32),
    /// From this step of the work on.
    Disk(DiskFault, &'static str, usize),
}

/// The server names them all when it is given one that it lacks.
fn fail_points() -> Vec<String> {
    let server = Server::unstarted("");
    let refusal = server.command().env(FAIL_POINT, "?").output().unwrap().stderr;
    let refusal = String::from_utf8(refusal).unwrap();
    refusal.split(['[', ']']).nth(1).unwrap().split(", ").map(str::to_owned).collect()
}

/// A directory after its first start, which takes longer than a run.
async fn template() -> Server {
    let mut server = Server::with_config(CONFIG);
    server.connect().await.run(QUICK_LOGIN).await;
    assert!(server.stop().success());
    server
}

struct Run {
    server: Server,
    disk: Disk,
    workers: Vec<Worker>,
    random: StdRng,
}

impl Run {
    fn new(seed: u64, template: Option<&Server>, is_shared: bool) -> Self {
        let (server, mut random) = (Server::unstarted(CONFIG), StdRng::seed_from_u64(seed));
        template.inspect(|template| copy_folder(template.folder(), server.folder()));
        let cluster = if is_shared { server.share_storage() } else { String::new() };
        let backup = allow_backups(&server, &format!("{CONFIG}{cluster}"));
        let worker = |number| Worker::new(number, random.random(), seed as usize + number, &backup);
        let workers = (0..WORKERS).map(worker).collect();
        Self { disk: Disk::of(&server), server, workers, random }
    }

    /// A connection for each worker, unless the fault comes first.
    async fn start(&mut self, fault: Option<&Fault>) -> Option<Vec<Client>> {
        let mut command = self.disk.command(&self.server);
        match fault {
            Some(Fault::Point(point, action, hit)) => {
                command.env(FAIL_POINT, format!("{point}:{action}:{hit}"));
            }
            Some(Fault::Step(nth)) => Disk::crash_at(&mut command, *nth),
            _ => {}
        }
        self.server.try_restart_with(command).then_some(())?;
        let login = self.server.login();
        let clients = join_all(self.workers.iter().map(|_| self.server.try_connect(&login))).await;
        clients.into_iter().map(|client| client.inspect_err(expect_fault).ok()).collect()
    }

    /// Says whether the fault struck.
    async fn live_through(&mut self, fault: &Fault) -> bool {
        let Some(clients) = self.start(Some(fault)).await else { return true };
        let (disk, steps) = (&self.disk, self.random.random_range(3..=STEPS_MAX));
        let work = self.workers.iter_mut().zip(&clients).map(async |(worker, client)| {
            // A copy takes a few steps to prepare, and the fault should find it.
            for step in 0..if worker.favourites.is_empty() { steps } else { 2 * STEPS_MAX } {
                match fault {
                    Fault::Disk(fault, part, from) if step == *from => disk.fail(*fault, part),
                    _ => {}
                }
                worker.random_step(client).await.inspect_err(expect_fault)?;
            }
            Ok(())
        });
        let outcomes: Vec<Result<(), Error>> = join_all(work).await;
        let is_refused = outcomes.iter().any(|it| it.as_ref().is_err_and(|it| it.code().is_some()));
        if is_refused && self.random.random() {
            self.resume(&clients).await;
        }
        outcomes.iter().any(Result::is_err) || self.server.log().contains("reached the fail point")
    }

    /// Once the cause has gone, the same server has the right rows and takes writes.
    async fn resume(&mut self, clients: &[Client]) {
        self.disk.mend();
        for (worker, client) in self.workers.iter_mut().zip(clients) {
            worker.resume(client).await;
            worker.verify(&self.server, client).await;
            for _ in 0..2 {
                let outcome = worker.random_step(client).await;
                outcome.unwrap_or_else(|it| panic!("writes did not resume: {}", describe(&it)));
            }
        }
    }

    fn crash(&mut self, severity: Option<f64>) {
        self.server.kill();
        assert!(!self.server.log().contains("panicked"), "the server panicked");
        self.disk.mend();
        severity.inspect(|severity| self.disk.cut_power(*severity, &mut self.random));
    }

    async fn verify(&mut self) {
        assert!(self.server.try_restart_with(self.disk.command(&self.server)), "no recovery");
        let client = self.server.connect().await;
        for worker in &mut self.workers {
            worker.verify(&self.server, &client).await;
        }
        if let Err(error) = client.ask("DBCC CHECKDB").await {
            panic!("{:?}", error.as_db_error());
        }
    }

    /// Does the same things in the same order, until one fails.
    async fn tour(&mut self, fault: Option<&Fault>) -> Option<Vec<Client>> {
        let clients = self.start(fault).await?;
        for action in TOUR {
            if let Err(error) = self.workers[0].step(&clients[0], &[*action], true).await {
                expect_fault(&error);
                return error.code().map(|_| clients);
            }
        }
        Some(clients)
    }

    fn random_fault(&mut self, points: &[String]) -> Fault {
        use DiskFault::{BrokenSync, Full, FullAtSync};
        let random = &mut self.random;
        let (point, hit) = (points.choose(random).unwrap().clone(), random.random_range(1..4));
        let (kind, is_copying) = (random.random_range(0..10), random.random_ratio(1, 3));
        self.workers[0].favourites = match kind {
            0..4 => actions_that_reach(&point),
            _ if is_copying => COPYING,
            _ => &[],
        };
        match kind {
            0..3 => Fault::Point(point, "crash", hit),
            3 => Fault::Point(point, ["error", "full"].choose(random).unwrap(), hit),
            4..8 => Fault::Step(random.random_range(1..if is_copying { 400 } else { 200 })),
            _ => {
                let fault = *[Full, Full, FullAtSync, BrokenSync].choose(random).unwrap();
                let parts = match is_copying {
                    true => ["", "/drafts", "/restore-points", "/backups"],
                    false => ["", "", ".log\n", "/rowgroups"],
                };
                let part = *parts.choose(random).unwrap();
                Fault::Disk(fault, part, random.random_range(1..4))
            }
        }
    }
}

/// For the points that ordinary work seldom or never reaches.
fn actions_that_reach(point: &str) -> &'static [Action] {
    use Action::*;
    match point {
        "SnapshotLink" | "SnapshotPlace" | "StoreFlush" => {
            &[TakePoint, CloneDatabase, RestorePoint]
        }
        "DatabaseRecord" => &[CloneDatabase, RestorePoint, RestoreBackup],
        "DatabaseBury" => &[DropDatabase],
        "RestorePointRemove" => &[DropPoint],
        "BackupPiece" | "BackupIndex" | "BackupSweep" => &[Backup, FullBackup],
        "FileRename" | "ConvertRename" | "ConvertFinish" => &[Encryption],
        _ => &[],
    }
}

/// A lost connection, a full disk or a broken one, or a clone refused because the other worker met it.
fn expect_fault(error: &Error) {
    let is_expected = error.code().is_none_or(|code| ["53100", "58030"].contains(&code.code()));
    let text = describe(error);
    assert!(is_expected || text.ends_with("encryption is unfinished"), "{text}");
}

/// Prints what a panic interrupted.
struct Context(String);

impl Drop for Context {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("This was {}", self.0);
        }
    }
}

#[tokio::test]
async fn seeded_runs_keep_every_commit_and_nothing_else() {
    let (first, runs) = (setting("THREESCORE_SEED", 1), setting("THREESCORE_RUNS", 10));
    let (points, template) = (fail_points(), template().await);
    let mut tally: BTreeMap<&str, u64> = BTreeMap::new();
    let mut interrupted: BTreeMap<Action, u64> = BTreeMap::new();
    let mut unreached: BTreeSet<_> = points.iter().collect();
    for seed in first..first + runs {
        let mut context = Context(format!("THREESCORE_SEED={seed} THREESCORE_RUNS=1"));
        let mut run = Run::new(seed, Some(&template).filter(|_| seed % 20 != 0), seed % 5 == 3);
        loop {
            let fault = run.random_fault(&points);
            // What a mere crash leaves unsynced is still there for the next power cut to take.
            let severity = *[None, Some(1.0), Some(1.0), Some(0.5), Some(0.0)]
                .choose(&mut run.random)
                .unwrap();
            context.0 += &format!("\n  {fault:?}, then a power cut of {severity:?}");
            let struck = run.live_through(&fault).await;
            if let (Fault::Point(point, ..), true) = (&fault, struck) {
                unreached.remove(point);
            }
            if let Some(action) =
                run.workers[0].interrupted.take().filter(|it| COPYING.contains(it))
            {
                *interrupted.entry(action).or_default() += 1;
            }
            run.crash(severity);
            *tally.entry("faults that struck").or_default() += u64::from(struck);
            *tally.entry(severity.map_or("kills", |_| "power cuts")).or_default() += 1;
            let is_last = severity.is_some();
            // A worker may go on unverified only if it knows where it stands.
            if is_last || run.workers.iter().any(Worker::is_in_doubt) {
                run.verify().await;
                run.crash(None);
            }
            if is_last {
                break;
            }
        }
        *tally.entry("commits").or_default() +=
            run.workers.iter().map(|it| it.commits).sum::<u64>();
        if (seed + 1 - first) % 50 == 0 || seed + 1 == first + runs {
            println!("seeds {first} to {seed}: {tally:?}, cut off: {interrupted:?}");
        }
    }
    println!("no fault struck at {unreached:?}");
}

async fn strike_each_point(action: &'static str) {
    let template = template().await;
    for point in fail_points() {
        let _context = Context(format!("{FAIL_POINT}={point}:{action}:1"));
        let is_of_first_start = point == "FormatRename";
        let mut run = Run::new(
            0,
            Some(&template).filter(|_| !is_of_first_start),
            point.starts_with("Shared"),
        );
        let clients = run.tour(Some(&Fault::Point(point.clone(), action, 1))).await;
        let reached = format!("reached the fail point {point}");
        if let Some(clients) = clients {
            eventually("true", async || run.server.log().contains(&reached).to_string()).await;
            if action != "crash" && run.server.is_running() {
                run.resume(&clients).await;
            }
        }
        assert!(run.server.log().contains(&reached));
        run.crash(Some(1.0));
        run.verify().await;
    }
}

#[tokio::test]
async fn every_fail_point_is_reached_and_survives_a_power_cut() {
    strike_each_point("crash").await;
}

#[tokio::test]
async fn every_fail_point_survives_a_full_disk() {
    strike_each_point("full").await;
}

/// The harness has teeth: it fails when the disk ignores any one kind of sync.
#[tokio::test]
async fn a_missing_sync_is_noticed() {
    let template = template().await;
    let of_commits = [".log\n", ".parquet\n", "/rowgroups\n", "/databases\n"];
    let of_copies = ["/restore-points\n", "/point.new\n", "/pieces\n", "/backup.index.new\n"];
    for part in [None].into_iter().chain(of_commits.into_iter().chain(of_copies).map(Some)) {
        let mut run = Run::new(0, Some(&template), false);
        part.inspect(|part| run.disk.fail(DiskFault::IgnoredSync, part));
        let clients = run.start(None).await.unwrap();
        use Action::{Backup, Create, CreateDatabase, Insert, Rebuild, TakePoint};
        for action in [Create, Insert, Rebuild, TakePoint, Backup, CreateDatabase] {
            run.workers[0].step(&clients[0], &[action], true).await.unwrap();
        }
        run.crash(Some(1.0));
        assert!(part.is_some() || check_offline(&run.server).0);
        let outcome = AssertUnwindSafe(run.verify()).catch_unwind().await;
        assert_eq!(outcome.is_err(), part.is_some(), "without the sync of {part:?}");
    }
}
