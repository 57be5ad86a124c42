//! Which certificate the server presents: the operator's, or the one that it made for itself.

use std::fs::{self, File};
use std::io::Write;
use std::net::IpAddr;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use threescore_config::{Config, Tls};
use threescore_types::{Result, sql_error};
use threescore_wire::{Identity, SelfSigned};

const CERTIFICATE_BEGIN: &str = "-----BEGIN CERTIFICATE-----";
const CERTIFICATE_END: &str = "-----END CERTIFICATE-----";

fn generated_files(config: &Config) -> Tls {
    let directory = config.server.data_dir.join("tls");
    Tls { certificate: directory.join("certificate.pem"), key: directory.join("key.pem") }
}

fn presented_files(config: &Config) -> Tls {
    config.tls.clone().unwrap_or_else(|| generated_files(config))
}

/// Makes the self-signed certificate, unless it is there or the operator supplies one.
pub fn generate_if_missing(config: &Config, listening_on: IpAddr) -> Result<()> {
    let files = generated_files(config);
    if config.tls.is_some() || files.certificate.exists() {
        return Ok(());
    }
    let host = gethostname::gethostname().into_string().ok().filter(|name| name.is_ascii());
    let address = Some(listening_on).filter(|ip| !ip.is_unspecified() && !ip.is_loopback());
    let mut names: Vec<String> = (host.into_iter())
        .chain(["localhost", "127.0.0.1", "::1"].map(String::from))
        .chain(address.map(|ip| ip.to_string()))
        .collect();
    names.dedup();
    let generated = SelfSigned::generate(names)?;
    // The certificate goes last: once it exists, so does its key.
    write_private(&files.key, generated.key.as_bytes())?;
    write_private(&files.certificate, generated.certificate.as_bytes())
}

pub fn load(config: &Config) -> Result<Identity> {
    let files = presented_files(config);
    Identity::from_pem(&read(&files.certificate)?, &read(&files.key)?).map_err(|error| {
        let (certificate, key) = (files.certificate.display(), files.key.display());
        error.detail(format!("The certificate is {certificate} and the key is {key}."))
    })
}

/// Prints the certificates and nothing else of their file, which may also hold the key.
pub fn export(config: Config) -> Result<()> {
    let path = presented_files(&config).certificate;
    let pem = read(&path).map_err(|error| match config.tls {
        None => error.hint("The first \"threescore serve\" on a data directory makes it."),
        Some(_) => error,
    })?;
    for section in String::from_utf8_lossy(&pem).split(CERTIFICATE_BEGIN).skip(1) {
        if let Some((body, _)) = section.split_once(CERTIFICATE_END) {
            writeln!(std::io::stdout(), "{CERTIFICATE_BEGIN}{body}{CERTIFICATE_END}")?;
        }
    }
    Ok(())
}

pub fn read(path: &Path) -> Result<Vec<u8>> {
    fs::read(path)
        .map_err(|error| sql_error!(IoError, "could not read {}: {error}", path.display()))
}

/// Writes a file that only its owner can read, whole or not at all.
pub fn write_private(path: &Path, contents: &[u8]) -> Result<()> {
    let write = || {
        let (directory, draft) = (path.parent().unwrap_or(path), path.with_extension("draft"));
        fs::create_dir_all(directory)?;
        let mut file =
            File::options().write(true).create(true).truncate(true).mode(0o600).open(&draft)?;
        file.write_all(contents)?;
        file.sync_all()?;
        fs::rename(&draft, path)?;
        File::open(directory)?.sync_all()
    };
    write().map_err(|error| sql_error!(IoError, "could not write {}: {error}", path.display()))
}
