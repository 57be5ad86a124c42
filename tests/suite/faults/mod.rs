//! Crashes, power cuts, full disks and damaged files. docs/durability.md says what must hold.

mod copies;
mod crashes;
mod damage;
mod full_disk;
mod workload;

use std::process::Command;

use threescore_tests::{Server, binary, setting};

/// The usual password, hashed once and not 4,096 times, which would be most of a short run's work.
const QUICK_LOGIN: &str = "ALTER ROLE admin PASSWORD 'SCRAM-SHA-256$1:MDEyMzQ1Njc4OWFiY2RlZg==$\
    bSOzSyMUW1WZP7tl0dbVdadNy/bFqsTVgFFd1OEia/o=:yyeBrZzC2j013AgSF1wWl6LfntQlA0RY4H+KLZIqGMs='";

/// Rewrites its configuration file, to let it back up inside its own folder. Gives the URL clause.
fn allow_backups(server: &Server, config: &str) -> String {
    let folder = server.folder().join("backups");
    std::fs::create_dir_all(&folder).unwrap();
    let config = format!("external.allowed_dirs = [{folder:?}]\n{config}");
    std::fs::write(server.folder().join("threescore.toml"), config).unwrap();
    format!("URL = 'file://{}/newest'", folder.display())
}

/// Whether `threescore check` passes, and all that it prints.
fn check_offline(server: &Server) -> (bool, String) {
    let mut command = Command::new(binary());
    let output = command.args(["check", "--data-dir"]).arg(server.data_dir()).output().unwrap();
    let text = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    assert!(matches!(output.status.code(), Some(0 | 1)), "the check crashed: {text}");
    (output.status.success(), text)
}
