//! Nodes, distributions, and the way from a table to its physical tables.

use itertools::iproduct;
use threescore_storage::{Distribution, Table};
use threescore_types::{DISTRIBUTIONS, Result};

use super::indexes::indexes;
use super::{CONTROL_NODE, physical_id, tables};
use crate::system::{NULL, Scope, SystemView, Views, view};

fn policy(table: &Table) -> (i32, &'static str) {
    match table.distribution {
        Distribution::Hash(_) => (2, "HASH"),
        Distribution::Replicate => (3, "REPLICATE"),
        Distribution::RoundRobin => (4, "ROUND_ROBIN"),
    }
}

fn physical_name(table: &Table) -> String {
    format!("Table_{}", table.id)
}

/// Each with the process that hosts it now.
fn nodes(scope: &Scope) -> Result<Vec<(i32, &'static str, String)>> {
    let (server, ids) = (&scope.session.server, scope.nodes()?.ids());
    let cluster = server.cluster.as_ref();
    let hosts = cluster.and_then(|it| it.members.hosts(scope.session.database_id, ids.len()));
    let address = |node: usize| match &hosts {
        Some(hosts) => hosts.addresses[hosts.of_node[node]].clone(),
        None => server.own_address(),
    };
    let compute = ids.enumerate().map(|(node, id)| (id, "COMPUTE", address(node)));
    Ok([(CONTROL_NODE, "CONTROL", server.own_address())].into_iter().chain(compute).collect())
}

pub(super) fn register(views: &mut Views) {
    views.add(view! { sys.pdw_table_distribution_properties = 14030, |scope| for table in tables(scope) => {
        object_id: int4 = table.id,
        distribution_policy: int4 = policy(table).0,
        distribution_policy_desc: text = policy(table).1,
    }});
    views.add(view! { sys.pdw_column_distribution_properties = 14031, |scope|
        for (table, column) in tables(scope).flat_map(|it| iproduct!([it], &it.columns)) => {
            object_id: int4 = table.id,
            column_id: int4 = column.id,
            distribution_ordinal: int4 = match &table.distribution {
                Distribution::Hash(key) => key.iter().position(|it| *it == column.id).map_or(0, |it| it + 1),
                _ => 0,
            },
        }
    });
    views.add(view! { sys.pdw_replicated_table_cache_state = 14032, |scope|
        for table in tables(scope).filter(|it| it.distribution == Distribution::Replicate) => {
            object_id: int4 = table.id,
            state: text = if scope.reader.is_replica_ready(table) { "Ready" } else { "NotReady" },
        }
    });
    views.add(view! { sys.dm_pdw_nodes = 14033, |scope|
        for (id, kind, address) in nodes(scope)? => {
            pdw_node_id: int4 = id,
            type: text = kind,
            name: text = format!("{}{id}", kind.to_lowercase()),
            address: text = address,
            is_passive: int4 = false,
            region: text = NULL,
        }
    });
    views.add(view! { sys.pdw_distributions = 14034, |scope| for id in 1..=DISTRIBUTIONS => {
        distribution_id: int4 = id,
        pdw_node_id: int4 = scope.nodes()?.owner_of(id),
        name: text = id.to_string(),
        position: int4 = scope.nodes()?.position_of(id),
    }});
    register_mappings(views);
}

fn register_mappings(views: &mut Views) {
    views.add(view! { sys.pdw_table_mappings = 14035, |scope| for table in tables(scope) => {
        object_id: int4 = table.id,
        physical_name: sysname = physical_name(table),
    }});
    views.add(view! { sys.pdw_permanent_table_mappings = 14036, |scope|
        for table in tables(scope).filter(|it| !scope.is_temporary(it.schema)) => {
            object_id: int4 = table.id,
            physical_name: sysname = physical_name(table),
        }
    });
    views.add(
        view! { sys.pdw_index_mappings = 14037, |scope| for (table, index) in indexes(scope) => {
            object_id: int4 = table.id,
            index_id: int4 = index.number,
            physical_name: sysname = index.name,
        }},
    );
    views.add(view! { sys.pdw_nodes_tables = 14038, |scope|
        for (table, distribution) in iproduct!(super::physical_tables(scope), 1..=DISTRIBUTIONS) => {
            name: sysname = physical_name(table),
            object_id: int4 = physical_id(table.id),
            pdw_node_id: int4 = scope.nodes()?.owner_of(distribution),
            distribution_id: int4 = distribution,
        }
    });
    views.add(SystemView::sql(
        "sys.pdw_nodes_indexes",
        14039,
        "SELECT n.object_id, i.name, i.index_id, i.type, i.type_desc, i.data_space_id, i.is_unique,
                i.is_primary_key, i.is_disabled, n.pdw_node_id, n.distribution_id
         FROM sys.indexes i
         JOIN sys.pdw_table_mappings m ON m.object_id = i.object_id
         JOIN sys.pdw_nodes_tables n ON n.name = m.physical_name",
    ));
}
