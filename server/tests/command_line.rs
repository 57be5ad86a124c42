//! Cargo builds a binary for `cargo test` only if its package has an integration test. So besides
//! checking the command line, this file makes sure that the suite in `tests/` runs a fresh server.

use std::process::Command;

#[test]
fn help_names_the_serve_command() {
    let output = Command::new(env!("CARGO_BIN_EXE_threescore")).arg("--help").output().unwrap();
    assert!(output.status.success());
    assert!(String::from_utf8_lossy(&output.stdout).contains("serve"));
}
