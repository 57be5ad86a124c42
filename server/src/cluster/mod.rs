//! Compute nodes: the control node's use of them, and the command that runs one.

mod compute;
mod retry;
mod storage;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use threescore_cluster::{Credentials, Members, Mesh, Role, issue_certificates};
use threescore_config::Config;
use threescore_exec::Cluster;
use threescore_types::Result;

pub use self::compute::compute;
pub use self::retry::Attempts;
pub use self::storage::{Sweeper, shared_storage};
use crate::system::{Views, view};

fn join(config: &threescore_config::Cluster, role: Role, listen: &str) -> Result<Arc<Mesh>> {
    let patience = Duration::from_secs(config.timeout_seconds.get().into());
    Mesh::start(Credentials::load(&config.certificates, role)?, listen, patience)
}

/// `None` if no compute node is configured. Those that do not answer are used once they do.
pub fn connect(config: &Config) -> Result<Option<Arc<Cluster>>> {
    let Some(config) = config.cluster.as_ref().filter(|it| !it.nodes.is_empty()) else {
        return Ok(None);
    };
    let mesh = join(config, Role::Control, &config.listen)?;
    Ok(Some(Cluster::new(Members::watch(&mesh, &config.nodes), config.min_rows)))
}

/// What a node would refuse at its start. A machine needs the certificate of only one role.
pub fn check_settings(config: &Config) -> Result<()> {
    shared_storage(config)?;
    if let Some(config) = config.cluster.as_ref().filter(|it| !it.nodes.is_empty())
        && Credentials::load(&config.certificates, Role::Compute).is_err()
    {
        Credentials::load(&config.certificates, Role::Control)?;
    }
    Ok(())
}

pub fn certificates(folder: &Path) -> Result<()> {
    issue_certificates(folder)?;
    println!(
        "Wrote certificates to {}.\n\
         The control node needs authority.pem and control.pem, and each compute node authority.pem \
         and compute.pem.",
        folder.display()
    );
    Ok(())
}

pub fn register_views(views: &mut Views) {
    views.add(view! { sys.dm_pdw_compute_processes = 14650, |scope| for (address, is_up) in
        scope.session.server.cluster.iter().flat_map(|it| it.members.states()) => {
        address: text = address,
        status: sysname = if is_up { "Up" } else { "Down" },
    }});
}
