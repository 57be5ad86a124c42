//! Generated statements must get PostgreSQL's answer: optimized or not, however tables are laid out.
//!
//! | Variable | Meaning |
//! |---|---|
//! | `THREESCORE_SEED` | Chooses the data and the statements. One seed always makes the same ones |
//! | `THREESCORE_QUERIES` | How many statements to compare |
//! | `THREESCORE_LARGE_PER_THOUSAND` | How many in a thousand read all of a large table |
//! | `THREESCORE_BINARY` | The server to test, such as a release build |
//!
//! A statement that PostgreSQL refuses or is slow on is not counted: which of two plans meets an
//! error is not defined. On failure the shortest differing statements are shown, and all are saved
//! with scripts that make their data.

mod aggregate;
mod change;
mod data;
mod expression;
mod generator;
mod large;
mod query;
mod rig;

use std::collections::BTreeMap;
use std::path::Path;

use futures::{StreamExt, future, stream};
use threescore_tests::{Cluster, Oracle, Server, setting};

use self::data::{LAYOUTS, SmallRows};
use self::generator::Generator;
use self::rig::{Difference, Rig};

const DEFAULT_SEED: u64 = 60;
const DEFAULT_QUERIES: u64 = 600;
const DEFAULT_LARGE_PER_THOUSAND: u64 = 10;
const STATEMENTS_PER_DATA_SET: usize = 1000;
const DIFFERENCES_MAX: usize = 30;
const DIFFERENCES_SHOWN: usize = 8;

#[tokio::test]
async fn generated_queries_get_the_answers_of_postgresql() {
    let (oracle, server) = (Oracle::start(), Server::start());
    compare(&Rig::new(&oracle, &server).await).await;
}

#[tokio::test]
async fn they_get_the_same_on_three_compute_nodes() {
    let (oracle, cluster) = (Oracle::start(), Cluster::start().await);
    compare(&Rig::new(&oracle, &cluster.server).await).await;
}

async fn compare(rig: &Rig) {
    let seed = setting("THREESCORE_SEED", DEFAULT_SEED);
    let wanted = setting("THREESCORE_QUERIES", DEFAULT_QUERIES);
    let large = setting("THREESCORE_LARGE_PER_THOUSAND", DEFAULT_LARGE_PER_THOUSAND);
    let large_share = large as f64 / 1000.0;
    let mut generator = Generator::new(seed);
    let (mut compared, mut refused) = (0, BTreeMap::<String, u64>::new());
    let (mut differences, mut script) = (Vec::new(), String::new());
    while compared < wanted && differences.len() < DIFFERENCES_MAX {
        let (rows, earlier) = (SmallRows::new(&mut generator), differences.len());
        rig.load(&rows).await;
        let statements = (0..STATEMENTS_PER_DATA_SET).map(|_| generator.statement(large_share));
        let accepted = stream::iter(statements)
            .then(|statement| async move { (rig.expected(&statement).await, statement) })
            .filter_map(|(expected, statement)| {
                let expected = expected.map_err(|state| *refused.entry(state).or_default() += 1);
                future::ready(expected.ok().map(|expected| (statement, expected)))
            });
        let outcomes: Vec<_> = (accepted.take((wanted - compared) as usize).enumerate())
            .map(|(turn, (statement, expected))| rig.difference(statement, expected, turn))
            .buffered(LAYOUTS.len())
            .collect()
            .await;
        compared += outcomes.len() as u64;
        differences.extend(outcomes.into_iter().flatten());
        let differing = differences.len();
        println!(
            "seed {seed}: {compared} compared, {differing} differ; refused by PostgreSQL: {refused:?}"
        );
        assert!(refused.values().sum::<u64>() < compared / 4 + 20, "PostgreSQL refuses too many");
        if differences.len() > earlier {
            script += &format!("{}\n{}", rows.script(None), shown(&differences[earlier..]));
        }
    }
    if !differences.is_empty() {
        differences.sort_by_key(|difference| difference.sql.len());
        eprintln!("{}", shown(&differences[..differences.len().min(DIFFERENCES_SHOWN)]));
        save(seed, script);
        panic!("{} statements differ with THREESCORE_SEED={seed}", differences.len());
    }
}

fn shown(differences: &[Difference]) -> String {
    differences.iter().map(ToString::to_string).collect()
}

/// Writes a script that creates each layout's tables, and one that replays the differences.
fn save(seed: u64, differences: String) {
    let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("differential-{seed}"));
    std::fs::create_dir_all(&directory).expect("a directory for the scripts");
    let layouts = LAYOUTS.iter().map(|layout| (layout.name, data::tables(Some(layout))));
    for (name, script) in
        layouts.chain([("postgres", data::tables(None)), ("differences", differences)])
    {
        std::fs::write(directory.join(format!("{name}.sql")), script)
            .expect("a file for the script");
    }
    eprintln!("The statements and their data are in {}", directory.display());
}
