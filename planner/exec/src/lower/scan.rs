//! Lowers the scan of a table.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use itertools::Itertools;
use threescore_plan::{self as plan, ColumnId, ColumnSet, Expr, ScanColumn};
use threescore_storage::{Distribution, Reader, Scannable, Table};
use threescore_types::{DISTRIBUTIONS, Result, SqlError};

use super::fragment::Received;
use super::placement::{KeyPart, Origin, Placement};
use super::{Lowered, Lowering, Shape, Tables, partitions_for};
use crate::distributed::Supply;
use crate::explain::{Detail, Label};
use crate::scan::{Access, Conditions, JoinLookup, Request, Scan, Split, scannable};

/// What a scan reads, and how EXPLAIN tells of it.
struct Found {
    chunks: Vec<Arc<dyn Scannable>>,
    only_distribution: Option<usize>,
    by_join: Option<JoinLookup>,
    /// Whether an index found the rows, here and for this process alone.
    is_lookup: bool,
    label: Label,
}

/// The places of a table's hash key among its columns.
fn hash_key(table: &Table) -> Vec<usize> {
    let Distribution::Hash(key) = &table.distribution else { return Vec::new() };
    key.iter().filter_map(|&number| table.column_index(number)).collect()
}

fn describe(table: &Table, alias: &str, filters: Vec<Expr>, access: &Access) -> Label {
    let kind =
        access.index.as_ref().map_or("Scan".to_owned(), |it| format!("Index Scan using {it}"));
    let title = if alias == table.name {
        format!("{kind} on {alias}")
    } else {
        format!("{kind} on {} {alias}", table.name)
    };
    let distribution = match table.distribution {
        Distribution::RoundRobin => "ROUND_ROBIN".to_owned(),
        Distribution::Replicate => "REPLICATE".to_owned(),
        Distribution::Hash(_) => {
            let names = hash_key(table).into_iter().map(|it| &table.columns[it].name).join(", ");
            let only = if access.distribution.is_some() { ", one distribution read" } else { "" };
            format!("HASH({names}){only}")
        }
    };
    let label = Label::new(title)
        .with("Distribution", Detail::Text(distribution))
        .with("Filter", Detail::Conditions(filters));
    access.describe(label)
}

impl Lowering {
    pub(super) fn scan(&self, scan: plan::Scan, needed: &ColumnSet, rows: f64) -> Result<Lowered> {
        let plan::Scan { table, alias, columns, filters } = scan;
        let (read, columns): (Vec<ColumnId>, Vec<ScanColumn>) = columns.into_iter().unzip();
        let conditions = Conditions::new(&filters, self.scope(&read))?;
        let request = Request {
            table: &table,
            ids: &read,
            columns: &columns,
            filters: &filters,
            conditions: &conditions,
            estimated_rows: rows,
        };
        let Found { chunks, only_distribution: only, by_join, is_lookup, label } =
            match &self.tables {
                Tables::Read(reader) => self.find(reader, &request, &alias)?,
                Tables::Received(scans) => {
                    let missing = || SqlError::internal("a scan was not sent");
                    let Received { chunks, only_distribution } =
                        scans.lock().next().ok_or_else(missing)?;
                    let label = Label::new("Scan");
                    Found { chunks, only_distribution, by_join: None, is_lookup: false, label }
                }
            };

        let even_partitions = partitions_for(chunks.iter().map(|it| it.rows() as f64).sum());
        let evenly = Split::Evenly { partitions: even_partitions };
        let by_distribution = Split::Distributions { partitions: self.hashed_partitions, only };
        let part = |column: usize| {
            let places = columns.iter().positions(|read| *read == ScanColumn::Stored(column));
            let ty = table.columns[column].ty.clone();
            KeyPart { ty, columns: places.map(|place| read[place]).collect() }
        };
        let (placement, split) = match table.distribution {
            Distribution::Replicate => (Placement::Replicated, evenly),
            Distribution::RoundRobin if self.hosts() > 1 => (Placement::Spread, by_distribution),
            Distribution::RoundRobin => (Placement::Spread, evenly),
            // The few rows of a lookup are not worth sixty partitions.
            Distribution::Hash(_) if is_lookup && even_partitions == 1 => {
                (Placement::Spread, evenly)
            }
            Distribution::Hash(_) => (
                Placement::Hashed(hash_key(&table).into_iter().map(part).collect()),
                by_distribution,
            ),
        };
        let (partitions, residence) = match split {
            Split::Distributions { partitions, .. } => (partitions, self.on_their_nodes()),
            Split::Evenly { partitions } => (partitions, None),
        };

        let (layout, output): (Vec<ColumnId>, Vec<usize>) =
            read.iter().copied().zip(0..).filter(|(id, _)| needed.contains(id)).unzip();
        let inbox = Arc::default();
        let origin = |(&column, &place)| Origin {
            column,
            inbox: Arc::clone(&inbox),
            place,
            is_local: true,
            is_remote: false,
            is_below_grouping: false,
            rows,
        };
        let origins = layout.iter().zip(&output).map(origin).collect();
        let schema = self.schema(&layout);
        let shape = Shape { partitions, residence, ..self.leaf(label, rows, schema.clone()) };
        let scan = Scan { chunks, by_join, split, columns, conditions, inbox, output, schema };
        Ok(Lowered { step: self.step(scan, shape), layout, placement, origins })
    }

    fn find(&self, reader: &Reader, request: &Request, alias: &str) -> Result<Found> {
        let (table, access) = (request.table, Access::choose(reader, request)?);
        let label = describe(table, alias, request.filters.to_vec(), &access);
        let Access { chunks, index, by_join, distribution: only_distribution, .. } = access;
        let rows: usize = chunks.iter().map(|chunk| chunk.rows()).sum();
        let is_replicated = table.distribution == Distribution::Replicate;
        self.run.reads_data.store(true, Relaxed);
        if let Some(fragment) = &self.fragment {
            let mut reading = fragment.reading.lock();
            let rows = if only_distribution.is_some() { rows / DISTRIBUTIONS } else { rows };
            *(if by_join.is_some() { &mut reading.indexed_rows } else { &mut reading.rows }) +=
                rows;
            reading.has_lookup |= index.is_some();
            let columns = (0..request.columns.len()).filter_map(|it| request.stored(it)).collect();
            let supply =
                Supply { chunks: chunks.clone(), columns, only_distribution, is_replicated };
            reading.supplies.push(supply);
        } else {
            self.run.scanned_rows.fetch_add(rows, Relaxed);
        }
        if is_replicated {
            reader.request_replica(table);
        }
        let is_lookup = index.is_some() && self.fragment.is_none();
        Ok(Found { chunks: scannable(chunks), only_distribution, by_join, is_lookup, label })
    }
}
