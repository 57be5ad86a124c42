//! Security, as far as it takes more than one session, the process or its files.

mod audit;
mod default_deny;
mod encryption;
mod logins;
mod tokens;

use std::path::{Path, PathBuf};

use threescore_tests::{Client, Server};

/// The SQLSTATE of a refusal.
async fn log_in(server: &Server, user: &str, password: &str) -> Result<Client, String> {
    let connected = server.try_connect(server.login().user(user).password(password)).await;
    connected.map_err(|error| error.code().expect("the server gives a reason").code().to_owned())
}

/// A file that goes while it is being read holds nothing.
fn files_holding(folder: &Path, text: &str) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for path in folder.read_dir().expect("a folder").map(|entry| entry.expect("an entry").path()) {
        if path.is_dir() {
            found.extend(files_holding(&path, text));
        } else if String::from_utf8_lossy(&std::fs::read(&path).unwrap_or_default()).contains(text)
        {
            found.push(path);
        }
    }
    found
}
