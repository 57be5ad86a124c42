//! The one way in which rows pass between hosts: each runs the same operator, and a reader asks them all.

use std::sync::{Arc, OnceLock};

use futures::{StreamExt, stream};
use threescore_cluster::{Mesh, Peer, Role, TaskId, encode};

use super::protocol::Request;
use crate::batch;
use crate::explain::Report;
use crate::step::{self, BatchStream, Operator};

/// Where a step's partitions are computed. A step without one can be computed whole by any host.
#[derive(Clone)]
pub struct Residence {
    /// Those that have a partition, in order.
    pub hosts: Arc<[usize]>,
    /// Those of this process.
    pub partitions: Arc<[usize]>,
}

/// The processes of one fragment.
pub struct Network {
    pub mesh: Arc<Mesh>,
    /// The control node's.
    pub task: TaskId,
    pub addresses: Vec<String>,
    /// This one's place among them. `None` on the control node.
    pub host: Option<usize>,
}

impl Network {
    pub(super) fn peer(&self, host: usize) -> Peer {
        Peer { address: self.addresses[host].clone(), role: Role::Compute }
    }

    /// Each host has its own, so that an address which leads to another process gets none of its rows.
    pub(super) fn task_of(&self, host: usize) -> TaskId {
        self.task.wrapping_add(1 + host as TaskId)
    }

    /// The host begins at once.
    pub(super) fn pull(&self, host: usize, port: usize, partition: usize) -> BatchStream {
        match encode(&Request::Rows { port, partition }) {
            Ok(request) => {
                let frames = self.mesh.fetch(self.peer(host), self.task_of(host), request);
                frames.map(|frame| batch::from_bytes(&frame?)).boxed()
            }
            Err(error) => step::from_iter(std::iter::once(Err(error))),
        }
    }
}

/// An operator that other processes may read. Ports are numbered in the order of lowering.
pub struct Port {
    pub operator: Arc<dyn Operator>,
    /// The step that is charged with the bytes sent.
    pub report: OnceLock<Arc<Report>>,
}

/// Yields a partition of an operator from every host that runs it.
pub struct Exchange {
    pub own: Arc<dyn Operator>,
    /// With its port, and those hosts. `None` if all the rows are here.
    pub others: Option<(Arc<Network>, usize, Arc<[usize]>)>,
}

impl Exchange {
    pub fn streams(&self, partition: usize) -> Vec<BatchStream> {
        let own = || Arc::clone(&self.own).stream(partition);
        let Some((network, port, hosts)) = &self.others else { return vec![own()] };
        let of = |&host| match network.host == Some(host) {
            true => own(),
            false => network.pull(host, *port, partition),
        };
        hosts.iter().map(of).collect()
    }
}

impl Operator for Exchange {
    fn stream(self: Arc<Self>, partition: usize) -> BatchStream {
        match self.others {
            None => Arc::clone(&self.own).stream(partition),
            Some(_) => stream::select_all(self.streams(partition)).boxed(),
        }
    }
}
