//! Advice on how a columnstore's rows lie: in how many partitions, and in what order.

use std::sync::Arc;

use threescore_storage::{Storage, Table};
use threescore_types::{TextStyle, format_value, quote_identifier, quote_literal};

use super::workload::{TABLE_ROWS_MIN, TableColumn, Usage};
use super::{Advisor, Recommendation, totals};

/// So few partitions cost little, however small they are.
const PARTITIONS_FREE: usize = 12;
/// Partitions that average fewer rows are advised to merge into ones of about the second figure.
const PARTITION_ROWS_MIN: u64 = 100_000;
const PARTITION_ROWS_WANTED: u64 = 1_000_000;
/// An order is advised for a column that so many queries filtered narrowly, and of so many values.
const ORDER_USES_MIN: usize = 3;
const ORDER_VALUES_MIN: u64 = 50;
/// With fewer chunks there is little to skip.
const ORDER_CHUNKS_MIN: usize = 4;

impl Advisor<'_> {
    pub(super) fn partitioning(&self, table: &Arc<Table>) -> Option<Recommendation> {
        let partitioning =
            table.partitioning.as_ref().filter(|_| table.storage.is_columnstore())?;
        let (rows, count) = (self.scope.reader.rows(table), table.partitions.len());
        let filled = table.partitions.iter().filter(|it| self.scope.reader.rows_in(it) > 0).count();
        if filled <= PARTITIONS_FREE
            || rows < TABLE_ROWS_MIN
            || rows / filled as u64 >= PARTITION_ROWS_MIN
        {
            return None;
        }
        let wanted = ((rows / PARTITION_ROWS_WANTED) as usize).max(PARTITIONS_FREE - 2);
        let (stride, ty) = (filled.div_ceil(wanted), &table.column(partitioning.column)?.ty);
        let (name, style) = (self.qualified(table), TextStyle::default());
        let merged = partitioning.boundaries.iter().zip(1..).filter(|(_, at)| at % stride != 0);
        let merge = |(boundary, _)| {
            let boundary = quote_literal(&format_value(boundary, ty, &style));
            format!("ALTER TABLE {name} MERGE RANGE ({boundary})")
        };
        Some(Recommendation {
            kind: "PARTITIONS",
            table: table.clone(),
            reason: format!(
                "Of {count} partitions, the {filled} that have rows average {}, too few to compress \
                 well. The command keeps one boundary in {stride}.",
                rows / filled as u64
            ),
            command: merged.map(merge).collect::<Vec<_>>().join(";\n"),
            rows_affected: rows as f64,
        })
    }

    pub(super) fn ordering(&self, table: &Arc<Table>) -> Option<Recommendation> {
        if table.storage != Storage::default() {
            return None;
        }
        let filters = self.queries.iter().flat_map(|usage| &usage.narrow_filters);
        let filtered = totals(filters.filter(|(column, _)| column.table == table.id));
        let often = filtered.into_iter().filter(|(column, (uses, _))| {
            *uses >= ORDER_USES_MIN.max(self.hindered_by_order(*column))
        });
        let scattered = often.filter(|(column, _)| self.is_scattered(table, *column) == Some(true));
        let (column, (uses, rows)) = scattered.max_by(|a, b| a.1.1.total_cmp(&b.1.1))?;
        let name = quote_identifier(&table.column(column.column)?.name);
        Some(Recommendation {
            kind: "ORDER",
            table: table.clone(),
            reason: format!(
                "{uses} recent scans filtered on {name} and kept under a tenth of the rows, but \
                 its values are spread over most rowgroups, so that few can be skipped."
            ),
            command: format!(
                "CREATE CLUSTERED COLUMNSTORE INDEX {} ON {} ORDER ({name}) WITH (DROP_EXISTING = ON)",
                quote_identifier(&table.clustered_index_name()?),
                self.qualified(table)
            ),
            rows_affected: rows,
        })
    }

    /// The queries that join or group the table's rows without such a filter. Rows are usually loaded
    /// in the order of their keys, and these slow down once the keys are scattered.
    fn hindered_by_order(&self, column: TableColumn) -> usize {
        let is_hindered = |usage: &&Arc<Usage>| {
            let joined = usage.joins.iter().flat_map(|(sides, _)| sides);
            let mut keys = joined.chain(usage.groupings.iter().map(|(key, _)| key));
            keys.any(|key| key.table == column.table && *key != column)
                && usage.narrow_filters.iter().all(|(filtered, _)| *filtered != column)
        };
        self.queries.iter().filter(is_hindered).count()
    }

    /// Whether some one value lies within the bounds of most chunks.
    fn is_scattered(&self, table: &Table, TableColumn { column, .. }: TableColumn) -> Option<bool> {
        let (reader, index) = (&self.scope.reader, table.column_index(column)?);
        let chunks = reader.chunks_in(&table.partitions);
        let mut bounds: Vec<_> = chunks.iter().filter_map(|chunk| chunk.bounds(index)).collect();
        bounds.sort_by(|a, b| a.0.compare(&b.0));
        let probe = &bounds.get(bounds.len() * 3 / 4)?.0;
        let holding =
            bounds.iter().filter(|it| it.0.compare(probe).is_le() && it.1.compare(probe).is_ge());
        Some(
            bounds.len() >= ORDER_CHUNKS_MIN
                && holding.count() * 2 > bounds.len()
                && reader.statistics(table).columns[index].distinct >= ORDER_VALUES_MIN,
        )
    }
}
