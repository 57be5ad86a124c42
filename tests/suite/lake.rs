//! External data. These tests need other tools' files and real stores, so they are in `lake/`, in
//! Python, and start servers of their own.

use std::path::Path;
use std::process::Command;

fn run(subject: &str) {
    let output = Command::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("lake/run"))
        .arg(format!("test_{subject}.py"))
        .env("THREESCORE_BINARY", threescore_tests::binary())
        .output()
        .expect("bash is installed");
    let report = [output.stdout, output.stderr].concat();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&report));
}

macro_rules! subjects {
    ($($subject:ident),+) => {$(
        #[test]
        fn $subject() {
            run(stringify!($subject));
        }
    )+};
}

subjects!(
    access,
    backup,
    cluster,
    copy_into,
    delta,
    export,
    external_tables,
    load_command,
    openrowset,
    parquet,
    saved_files,
    stores
);
