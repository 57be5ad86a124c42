//! Runs the examples of the README and of every page under `docs/`.
//!
//! A page has a server and a session to itself. `tests/manual/PAGE.sql`, if there is one, makes what
//! its examples take for granted. Then each `sql` block must succeed, unless its first line says
//! that it is only syntax, and each `psql` block must print what it shows.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use threescore_tests::{ADMIN_PASSWORD, Server, describe};

const SYNTAX_MARK: &str = "-- Syntax";
const PROMPTS: [&str; 3] = ["warehouse=# ", "warehouse-# ", "warehouse(# "];

/// The places that examples name. Each is replaced by a temporary folder.
const PLACES: [&str; 2] = ["file:///srv", "s3:/"];

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

fn blocks(page: &str, language: &str) -> Vec<String> {
    let bodies = page.split("```").skip(1).step_by(2);
    let bodies = bodies.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n'));
    bodies.map(|body| body.trim().to_owned()).collect()
}

/// What went wrong.
async fn run_page(path: &Path) -> Vec<String> {
    let mut examples = blocks(&fs::read_to_string(path).unwrap(), "sql");
    examples.retain(|example| !example.starts_with(SYNTAX_MARK));
    if examples.is_empty() {
        return Vec::new();
    }
    let name = path.file_name().unwrap();
    let setup = fs::read_to_string(root().join("tests/manual").join(name).with_extension("sql"));
    let folder = tempfile::tempdir().unwrap();
    let server = Server::with_config(&format!("[external]\nallowed_dirs = [{:?}]", folder.path()));
    let (client, url) = (server.connect().await, format!("file://{}", folder.path().display()));
    let mut failures = Vec::new();
    for example in setup.into_iter().chain(examples) {
        let sql = PLACES.iter().fold(example.clone(), |sql, place| sql.replace(place, &url));
        // As `threescore sql` sends it, so that each statement commits by itself, as in psql.
        if let Err(error) = client.ask(&format!("GO\n{sql}")).await {
            failures.push(format!("{}:\n{example}\n{}", name.display(), describe(&error)));
        }
    }
    failures
}

#[tokio::test]
async fn sql_examples_run() {
    let pages = fs::read_dir(root().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = pages.filter(|path| path.extension().is_some_and(|it| it == "md"));
    let mut failures = Vec::new();
    for page in pages.chain([root().join("README.md")]) {
        failures.extend(run_page(&page).await);
    }
    assert!(failures.is_empty(), "\n{}", failures.join("\n\n"));
}

#[test]
fn the_readme_shows_a_real_session() {
    let session = blocks(&fs::read_to_string(root().join("README.md")).unwrap(), "psql").concat();
    let typed = |line: &str| PROMPTS.iter().find_map(|it| line.strip_prefix(it)).map(str::to_owned);
    let input = session.lines().filter_map(typed).collect::<Vec<_>>().join("\n");
    assert!(!input.is_empty());

    let server = Server::start();
    let script = server.data_dir().with_file_name("session.sql");
    fs::write(&script, input).unwrap();
    let target = format!("host=127.0.0.1 port={} user=admin dbname=warehouse", server.port());
    let mut psql = Command::new("psql");
    psql.args(["-X", &target, "-f"]).arg(script).env("PGPASSWORD", ADMIN_PASSWORD);
    let output = psql.output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stderr), "");
    let printed = String::from_utf8(output.stdout).unwrap();
    let shown = session.lines().filter(|line| typed(line).is_none());
    assert_eq!(
        printed.trim_end().lines().map(str::trim_end).collect::<Vec<_>>(),
        shown.collect::<Vec<_>>()
    );
}
