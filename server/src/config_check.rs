//! `threescore config check`: what a start would refuse, found without opening the data directory.

use std::io::Write;

use threescore_config::Config;
use threescore_types::{Result, sql_error};

use crate::backup::Schedule;
use crate::security::TokenChecker;
use crate::{certificate, cluster, workload};

pub fn check(config: Config) -> Result<()> {
    if config.tls.is_some() {
        certificate::load(&config)?;
    }
    config.tokens.as_ref().map(TokenChecker::new).transpose()?;
    Schedule::check_settings(&config)?;
    cluster::check_settings(&config)?;
    workload::check_declarations(&config.workload, |_| None)?;
    let settings = config.in_force().map_err(|error| sql_error!(ConfigFileError, "{error}"))?;
    Ok(write!(std::io::stdout(), "{settings}")?)
}
