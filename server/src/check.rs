//! `threescore check`: what `DBCC CHECKDB` does, for all the data of a server that is stopped.

use std::io::Write;

use threescore_config::Config;
use threescore_storage::check_directory;
use threescore_types::{Result, bail};

pub fn check(config: Config) -> Result<()> {
    let (root, mut out, mut damaged) = (&config.server.data_dir, std::io::stdout(), 0);
    let shared = crate::cluster::shared_storage(&config)?;
    check_directory(root, config.key_file(), shared, |subject, report| {
        damaged += usize::from(!report.damage.is_empty());
        writeln!(out, "{subject}: {report}")?;
        Ok(report.damage.iter().try_for_each(|damage| writeln!(out, "  {damage}"))?)
    })?;
    if damaged > 0 {
        bail!(
            DataCorrupted,
            "the check failed for {damaged} of the databases and restore points in \"{}\"",
            root.display()
        );
    }
    Ok(())
}
