//! What security needs done now and then, and what can be done only while the server is stopped.

use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use threescore_config::Config;
use threescore_storage::{FIRST_LOGIN, Login};
use threescore_types::{Result, bail};
use threescore_wire::Verifier;

use crate::first_start;
use crate::server::{Server, open_warehouse};

const INTERVAL: Duration = Duration::from_secs(3600);
const DAY: Duration = Duration::from_secs(24 * 3600);
/// Synapse rotates its keys within this time.
const KEY_DAYS_ADVISED: u32 = 90;

/// Says what is amiss as the server starts, then expires audit files and rotates the key.
pub async fn keep_up(server: Arc<Server>) {
    for database in server.warehouse.databases() {
        if let Err(error) = server.warehouse.check_key(database.id) {
            tracing::error!(database = ?database.name, %error, "a database cannot be opened");
        }
    }
    let (age, days) = (server.warehouse.key_age(), server.config.encryption.rotate_after_days);
    if days == 0 && age.is_some_and(|age| age > DAY * KEY_DAYS_ADVISED) {
        tracing::warn!(
            "the encryption key is over {KEY_DAYS_ADVISED} days old: \
             run ALTER SERVICE MASTER KEY REGENERATE"
        );
    }
    loop {
        if let Err(error) = server.audit.expire().and(rotate_if_due(&server)) {
            tracing::error!(%error, "could not expire audit files or rotate the encryption key");
        }
        tokio::time::sleep(INTERVAL).await;
    }
}

fn rotate_if_due(server: &Server) -> Result<()> {
    let days = server.config.encryption.rotate_after_days;
    if days > 0 && server.warehouse.key_age().is_some_and(|age| age >= DAY * days) {
        server.warehouse.rotate_key()?;
        tracing::warn!(file = ?server.config.key_file(), "rotated the encryption key: copy the file");
    }
    Ok(())
}

/// `threescore reset-password`. The lock on the data directory keeps it from a running server.
pub fn reset_password(config: Config) -> Result<()> {
    let directory = &config.server.data_dir;
    let warehouse =
        directory.join("format").exists().then(|| open_warehouse(&config)).transpose()?;
    let Some((warehouse, admin)) =
        warehouse.and_then(|it| it.logins().get(FIRST_LOGIN).cloned().map(|admin| (it, admin)))
    else {
        bail!(ConfigFileError, "no server has been started on \"{}\"", directory.display());
    };
    let given = first_start::given_password()?;
    let password = given.clone().unwrap_or_else(first_start::random_password);
    warehouse.put_login(Login {
        verifier: Some(Verifier::from_password(&password).to_text()),
        can_login: true,
        valid_until: None,
        settings: Default::default(),
        ..Login::clone(&admin)
    })?;
    let shown =
        given.map_or(password, |_| format!("the one in {}", first_start::PASSWORD_VARIABLE));
    Ok(writeln!(std::io::stdout(), "The password of \"{}\" is now {shown}", admin.name)?)
}
