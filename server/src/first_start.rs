//! What a new data directory is given: a login, a database, and a command to reach them.

use std::io::Write;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::Path;

use rand::distr::{Alphanumeric, SampleString};
use threescore_storage::{FIRST_LOGIN, Login, Warehouse};
use threescore_types::{Result, bail};
use threescore_wire::Verifier;

use crate::certificate::{read, write_private};

const ADMIN: &str = "admin";
const DATABASE: &str = "warehouse";
pub const PASSWORD_VARIABLE: &str = "THREESCORE_ADMIN_PASSWORD";
const PASSWORD_CHARACTERS: usize = 24;

/// Does nothing once there is a login. That comes last, so an interrupted first start is repeated.
pub fn initialize(warehouse: &Warehouse, address: SocketAddr) -> Result<()> {
    if !warehouse.logins().is_empty() {
        return Ok(());
    }
    let (password, shown, remark) = match given_password()? {
        Some(password) => (password, format!("\"${PASSWORD_VARIABLE}\""), ""),
        None => {
            let password = random_password();
            (password.clone(), password, " The password is shown only this once.")
        }
    };
    if warehouse.database(DATABASE).is_none() {
        warehouse.create_database(DATABASE, FIRST_LOGIN, None, Default::default())?;
    }
    let host =
        if address.ip().is_unspecified() { Ipv4Addr::LOCALHOST.into() } else { address.ip() };
    let target = format!("host={host} port={} user={ADMIN} dbname={DATABASE}", address.port());
    // Shown before it is stored, so that there is never a password that nobody has seen.
    writeln!(
        std::io::stdout(),
        "Created the login \"{ADMIN}\" and the database \"{DATABASE}\".{remark}\n\n    \
         PGPASSWORD={shown} psql \"{target} sslmode=require\"\n"
    )?;
    warehouse.put_login(Login {
        verifier: Some(Verifier::from_password(&password).to_text()),
        superuser: true,
        can_login: true,
        creates_roles: true,
        creates_databases: true,
        ..Login::new(FIRST_LOGIN, ADMIN)
    })
}

pub fn given_password() -> Result<Option<String>> {
    Ok(match std::env::var(PASSWORD_VARIABLE) {
        Ok(password) if !password.is_empty() => Some(password),
        Err(std::env::VarError::NotPresent) => None,
        _ => bail!(ConfigFileError, "{PASSWORD_VARIABLE} is set, but is empty or not UTF-8"),
    })
}

pub fn random_password() -> String {
    Alphanumeric.sample_string(&mut rand::rng(), PASSWORD_CHARACTERS)
}

/// The lasting secret behind the login exchange of users who do not exist.
pub fn decoy_key(data_dir: &Path) -> Result<Vec<u8>> {
    let path = data_dir.join("login.key");
    if !path.exists() {
        write_private(&path, &rand::random::<[u8; 32]>())?;
    }
    read(&path)
}
