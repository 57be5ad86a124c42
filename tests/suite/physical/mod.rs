//! Table kinds, indexes, partitions and the tuple mover: what SQL files alone cannot show.

mod model;
mod plans;
mod reruns;
mod upkeep;

use threescore_tests::{Client, Server, eventually};

/// Makes the tuple mover act at once.
const EAGER_MOVER: &str = "[upkeep]\nquiet_milliseconds = 5\n";

async fn eventually_answers(client: &Client, query: &str, expected: &str) {
    eventually(expected, async || client.value(query).await).await;
}

/// The Parquet files of all databases.
fn rowgroup_files(server: &Server) -> usize {
    let databases = std::fs::read_dir(server.data_dir().join("databases")).unwrap();
    let folders = databases.map(|database| database.unwrap().path().join("rowgroups"));
    folders.map(|folder| std::fs::read_dir(folder).unwrap().count()).sum()
}
