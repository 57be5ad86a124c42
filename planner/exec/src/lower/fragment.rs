//! Chooses the parts of a plan that go to compute nodes, and lowers them there.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use hashbrown::HashMap;
use itertools::Itertools;
use parking_lot::Mutex;
use threescore_cluster::{Hosts, encode};
use threescore_plan::{CteId, Node, Plan};
use threescore_storage::{Depot, Reader, Scannable};
use threescore_types::{DISTRIBUTIONS, Result};

use super::placement::Placement;
use super::{Lowered, Lowering, Shape, Tables, largest_rows, partitions_for};
use crate::distributed::{Blueprint, Cluster, Network, Port, Remote, Sink, Store, Supply};
use crate::explain::{Detail, Label, Report};
use crate::movement::{Gather, PassThrough};
use crate::step::Run;
use crate::trace::FROM_NODES;

/// The nodes that are up, while parts of the plan may still go to them.
#[derive(Clone)]
pub struct Delegate {
    pub cluster: Arc<Cluster>,
    pub hosts: Hosts,
}

/// What is gathered while one fragment is lowered.
pub struct Fragment {
    pub network: Arc<Network>,
    /// The host of each logical node.
    pub of_node: Vec<usize>,
    pub ports: Mutex<Vec<Port>>,
    pub reading: Mutex<Reading>,
}

/// What the scans of a fragment read, as the control node sees it.
#[derive(Default)]
pub struct Reading {
    pub supplies: Vec<Supply>,
    pub rows: usize,
    /// Those of tables in which a join could look up its keys instead, if they are few.
    pub indexed_rows: usize,
    pub has_lookup: bool,
}

/// What a host is given for one scan.
pub struct Received {
    pub chunks: Vec<Arc<dyn Scannable>>,
    pub only_distribution: Option<usize>,
}

/// Gives the ports, of which the last has the result, and the report of the top step.
pub fn lower_on_host(
    blueprint: Blueprint,
    network: Network,
    scans: Vec<Received>,
    depot: &Arc<Depot>,
    run: &Arc<Run>,
) -> Result<(Vec<Port>, Arc<Report>)> {
    let tables = Tables::Received(Arc::new(Mutex::new(scans.into_iter())));
    let (fragment, top, _) = lower_fragment(blueprint, network, tables, Some(depot), run)?;
    Ok((std::mem::take(&mut fragment.ports.lock()), top.step.report))
}

/// Every process makes the same steps. Also gives the hosts that have the result.
fn lower_fragment(
    blueprint: Blueprint,
    network: Network,
    tables: Tables,
    depot: Option<&Arc<Depot>>,
    run: &Arc<Run>,
) -> Result<(Arc<Fragment>, Lowered, Arc<[usize]>)> {
    let Blueprint { plan, columns, sink, hosts, hashed_partitions, lanes } = blueprint;
    let (network, (ports, reading)) = (Arc::new(network), Default::default());
    let fragment = Arc::new(Fragment { network, of_node: hosts.of_node, ports, reading });
    let mut lowering = Lowering {
        columns,
        tables,
        run: Arc::clone(run),
        hashed_partitions,
        lanes,
        ctes: HashMap::new(),
        delegate: None,
        fragment: Some(Arc::clone(&fragment)),
    };
    let (root, consignment) = match sink {
        Sink::Control { needed, wanted } => {
            (lowering.lower_first_rows(plan, wanted, &needed)?, None)
        }
        Sink::Table { output, consignment } => {
            (lowering.lower_exactly(plan, &output)?, Some(consignment))
        }
    };
    let input = lowering.pinned(root.step);
    let result_hosts = input.residence.as_ref().map_or_else(|| [0].into(), |it| it.hosts.clone());
    let written = if consignment.is_some() { "on the nodes" } else { "" };
    let label = Label::new(FROM_NODES)
        .with("Hosts", Detail::Text(hosts.addresses.iter().join(", ")))
        .with("Rowgroups Written", Detail::Text(written.to_owned()));
    let shape = Shape { partitions: 1, residence: None, ..Shape::like(&input, label) };
    let step = match consignment {
        Some(consignment) => {
            lowering.step(Store { input, consignment, depot: depot.cloned() }, shape)
        }
        None => lowering.step(Gather(input), shape),
    };
    let (operator, report) = (Arc::new(PassThrough(step.clone())), step.report.clone().into());
    fragment.ports.lock().push(Port { operator, report });
    let placement = match root.placement {
        Placement::Sorted => Placement::Sorted,
        _ => Placement::Single,
    };
    let top = Lowered { step, layout: root.layout, placement, origins: Vec::new() };
    Ok((fragment, top, result_hosts))
}

/// The rows of the tables that it scans, unless it scans none or needs the control node.
fn table_rows(plan: &Plan, reader: &Reader) -> Option<u64> {
    let (mut pending, mut rows, mut defined) = (vec![plan], None, Vec::<CteId>::new());
    while let Some(plan) = pending.pop() {
        match &*plan.node {
            Node::Scan(scan) => *rows.get_or_insert(0) += reader.rows(&scan.table),
            Node::With { id, .. } => defined.push(*id),
            Node::CteScan { id, .. } if !defined.contains(id) => return None,
            Node::Recursive { .. } | Node::Files(_) | Node::Batches { .. } => return None,
            _ => {}
        }
        pending.extend(plan.inputs());
    }
    rows
}

impl Lowering {
    /// Lowers the plan as a fragment, if it can be one and reads enough to be worth it. If it reads
    /// too little then so do its parts, and they will not be asked.
    pub(super) fn delegated(&mut self, plan: &Plan, sink: Sink) -> Result<Option<Lowered>> {
        let (Some(Delegate { cluster, hosts }), Tables::Read(reader)) =
            (self.delegate.clone(), self.tables.clone())
        else {
            return Ok(None);
        };
        let Some(rows) = table_rows(plan, &reader) else { return Ok(None) };
        if rows < cluster.min_rows {
            self.delegate = None;
            return Ok(None);
        }
        // No partition may straddle two nodes.
        let partitions = partitions_for(largest_rows(plan, &reader));
        let hashed_partitions = partitions.next_multiple_of(hosts.of_node.len()).min(DISTRIBUTIONS);
        let (is_writing, addresses) = (matches!(sink, Sink::Table { .. }), hosts.addresses.clone());
        let (columns, lanes) = (self.columns.clone(), self.lanes * addresses.len());
        let blueprint =
            Blueprint { plan: plan.clone(), columns, sink, hosts, hashed_partitions, lanes };
        // A function that needs the session does not serialize.
        let Ok(encoded) = encode(&blueprint) else { return Ok(None) };

        let mesh = Arc::clone(cluster.members.mesh());
        let network = Network { mesh, task: rand::random(), addresses, host: None };
        let (fragment, top, result_hosts) =
            lower_fragment(blueprint, network, Tables::Read(reader), None, &self.run)?;
        let Reading { supplies, rows, indexed_rows, has_lookup } =
            std::mem::take(&mut *fragment.reading.lock());
        if ((rows + if has_lookup { 0 } else { indexed_rows }) as u64) < cluster.min_rows {
            self.delegate = None;
            return Ok(None);
        }
        self.run.is_delegated.store(true, Relaxed);
        let remote = Remote {
            cluster,
            network: Arc::clone(&fragment.network),
            run: Arc::clone(&self.run),
            blueprint: encoded,
            of_node: fragment.of_node.clone(),
            supplies: supplies.into(),
            ports: fragment.ports.lock().len(),
            result_hosts,
            report: Arc::clone(&top.step.report),
            is_writing,
        };
        let step = self.step(remote, Shape::like(&top.step, Label::hidden()));
        Ok(Some(Lowered { step, ..top }))
    }
}
