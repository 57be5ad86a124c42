//! Which compute processes are alive, and which of them hosts each logical node of a database.

use std::sync::Arc;

use futures::future::join_all;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::{Mesh, Peer, Role};

/// The compute processes that the control node has been told of.
pub struct Members {
    mesh: Arc<Mesh>,
    members: Vec<Member>,
}

struct Member {
    peer: Peer,
    /// `None` until it has been asked.
    is_up: Mutex<Option<bool>>,
}

/// Where a database's logical nodes are at one moment.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Hosts {
    /// Each hosts at least one.
    pub addresses: Vec<String>,
    /// For each logical node, a place in `addresses`.
    pub of_node: Vec<usize>,
}

impl Members {
    /// Blocks until each has answered or failed to, and goes on asking.
    pub fn watch(mesh: &Arc<Mesh>, addresses: &[String]) -> Arc<Self> {
        let member = |address: &String| Member {
            peer: Peer { address: address.clone(), role: Role::Compute },
            is_up: Mutex::default(),
        };
        let members = addresses.iter().map(member).collect();
        let this = Arc::new(Self { mesh: Arc::clone(mesh), members });
        mesh.runtime.block_on(join_all(this.members.iter().map(|member| this.check(member))));
        for place in 0..addresses.len() {
            let this = Arc::clone(&this);
            mesh.runtime.spawn(async move {
                loop {
                    tokio::time::sleep(this.mesh.pulse()).await;
                    this.check(&this.members[place]).await;
                }
            });
        }
        this
    }

    pub fn mesh(&self) -> &Arc<Mesh> {
        &self.mesh
    }

    /// Each address, and whether it answers.
    pub fn states(&self) -> impl Iterator<Item = (&str, bool)> {
        self.members.iter().map(|member| (member.peer.address.as_str(), member.is_up()))
    }

    /// Asks those that were thought to be up, before a statement is tried again.
    pub async fn recheck(self: &Arc<Self>) {
        let this = Arc::clone(self);
        let checks = self.mesh.run(async move {
            let trusted = this.members.iter().filter(|member| member.is_up());
            Ok(join_all(trusted.map(|member| this.check(member))).await)
        });
        drop(checks.await);
    }

    async fn check(&self, member: &Member) {
        let answer = self.mesh.ping(&member.peer).await;
        if member.is_up.lock().replace(answer.is_ok()) != Some(answer.is_ok()) {
            match answer {
                Ok(()) => tracing::info!("the compute node at {} is up", member.peer.address),
                Err(error) => {
                    tracing::warn!(%error, "the compute node at {} is down", member.peer.address)
                }
            }
        }
    }

    /// `None` while no process is up. Databases that need few of them start at different ones.
    pub fn hosts(&self, database: u32, nodes: usize) -> Option<Hosts> {
        let is_up: Vec<bool> = self.members.iter().map(Member::is_up).collect();
        let mut hosts = Hosts { addresses: Vec::new(), of_node: Vec::new() };
        for member in place_nodes(&is_up, database as usize, nodes)? {
            let address = &self.members[member].peer.address;
            let known = hosts.addresses.iter().position(|it| it == address);
            hosts.of_node.push(known.unwrap_or(hosts.addresses.len()));
            hosts.addresses.extend(known.is_none().then(|| address.clone()));
        }
        Some(hosts)
    }
}

impl Member {
    fn is_up(&self) -> bool {
        *self.is_up.lock() == Some(true)
    }
}

/// The member that hosts each node. Only those of a lost member move, so the others' caches stay warm.
fn place_nodes(is_up: &[bool], first: usize, nodes: usize) -> Option<Vec<usize>> {
    let members = is_up.len();
    let member = |place: usize| (first + place).checked_rem(members);
    let homes = (0..nodes).map(|node| member(node * nodes.min(members) / nodes));
    let mut homes: Vec<usize> = homes.collect::<Option<_>>()?;
    for node in 0..nodes {
        if !is_up[homes[node]] {
            let spare = (0..members).filter_map(member).filter(|member| is_up[*member]);
            homes[node] = spare.min_by_key(|it| homes.iter().filter(|home| *home == it).count())?;
        }
    }
    Some(homes)
}

#[cfg(test)]
mod tests {
    use super::place_nodes;

    #[test]
    fn only_the_nodes_of_a_lost_member_move() {
        assert_eq!(place_nodes(&[true; 3], 0, 6), Some(vec![0, 0, 1, 1, 2, 2]));
        assert_eq!(place_nodes(&[true, false, true], 0, 6), Some(vec![0, 0, 0, 2, 2, 2]));
    }

    #[test]
    fn an_idle_member_stands_in_first() {
        assert_eq!(place_nodes(&[true; 3], 1, 2), Some(vec![1, 2]));
        assert_eq!(place_nodes(&[true, true, false], 1, 2), Some(vec![1, 0]));
    }

    #[test]
    fn no_member_hosts_nothing() {
        assert_eq!(place_nodes(&[false; 2], 0, 1), None);
        assert_eq!(place_nodes(&[], 0, 1), None);
    }
}
