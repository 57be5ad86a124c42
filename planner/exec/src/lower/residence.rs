//! Which host computes a step's partitions. None of this matters unless a fragment has several.

use std::sync::Arc;

use itertools::Itertools;

use super::Lowering;
use super::fragment::Fragment;
use crate::distributed::{Exchange, Port, Residence};
use crate::step::{Operator, Step};

/// Whether some of its rows are on other hosts than the first, which has all that is in one partition.
pub fn is_scattered(step: &Step) -> bool {
    step.residence.as_ref().is_some_and(|it| *it.hosts != [0])
}

impl Lowering {
    fn spread_fragment(&self) -> Option<&Fragment> {
        self.fragment.as_deref().filter(|_| self.hosts() > 1)
    }

    pub(super) fn hosts(&self) -> usize {
        self.fragment.as_ref().map_or(1, |it| it.network.addresses.len())
    }

    fn residence(&self, partitions: usize, host_of: impl Fn(usize) -> usize) -> Option<Residence> {
        let own = self.spread_fragment()?.network.host;
        Some(Residence {
            hosts: (0..partitions).map(&host_of).sorted().dedup().collect(),
            partitions: (0..partitions).filter(|it| Some(host_of(*it)) == own).collect(),
        })
    }

    pub(super) fn on_first_host(&self, partitions: usize) -> Option<Residence> {
        self.residence(partitions, |_| 0)
    }

    /// That of rows which are split by their distribution.
    pub(super) fn on_their_nodes(&self) -> Option<Residence> {
        let (of_node, partitions) = (&self.spread_fragment()?.of_node, self.hashed_partitions);
        self.residence(partitions, |partition| of_node[partition * of_node.len() / partitions])
    }

    /// That of the partitions of several pinned steps, side by side.
    pub(super) fn side_by_side(&self, steps: &[Step]) -> Option<Residence> {
        let (mut hosts, mut partitions, mut first) = (Vec::new(), Vec::new(), 0);
        for step in steps {
            let residence = step.residence.as_ref()?;
            hosts.extend_from_slice(&residence.hosts);
            partitions.extend(residence.partitions.iter().map(|it| first + it));
            first += step.partitions;
        }
        Some(Residence {
            hosts: hosts.into_iter().sorted().dedup().collect(),
            partitions: partitions.into(),
        })
    }

    /// Has the first host alone compute what any could, so that each row counts once.
    pub(super) fn pinned(&self, step: Step) -> Step {
        let residence = step.residence.clone().or_else(|| self.on_first_host(step.partitions));
        Step { residence, ..step }
    }

    /// Yields what the operator does on all the hosts of `source`. The next step that is shown is
    /// charged with the bytes.
    pub(super) fn exchange(&self, operator: Arc<dyn Operator>, source: &Step) -> Exchange {
        let others =
            self.spread_fragment().zip(source.residence.as_ref()).map(|(fragment, from)| {
                let mut ports = fragment.ports.lock();
                ports.push(Port { operator: Arc::clone(&operator), report: Default::default() });
                (Arc::clone(&fragment.network), ports.len() - 1, Arc::clone(&from.hosts))
            });
        Exchange { own: operator, others }
    }
}
