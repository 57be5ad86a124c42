//! A table's physical design as `pg_class.reloptions`, which `\d+` shows and `pg_dump` repeats.

use threescore_storage::{ColumnNumber, Distribution, Storage, Table};
use threescore_types::{TextStyle, format_value, quote_identifier, quote_literal};

/// `name=text` for each option that is not the default.
pub fn table_options(table: &Table) -> Vec<String> {
    let name = |id: &ColumnNumber| {
        table.column(*id).map(|it| quote_identifier(&it.name)).unwrap_or_default()
    };
    let names = |columns: &[ColumnNumber]| columns.iter().map(name).collect::<Vec<_>>().join(", ");
    let distribution = match &table.distribution {
        Distribution::RoundRobin => None,
        Distribution::Replicate => Some("distribution=replicate".to_owned()),
        Distribution::Hash(key) => Some(format!("distribution=hash({})", names(key))),
    };
    let storage = match &table.storage {
        Storage::Columnstore { order } if order.is_empty() => None,
        Storage::Columnstore { order } => {
            Some(format!("storage=clustered columnstore index order ({})", names(order)))
        }
        Storage::Heap => Some("storage=heap".to_owned()),
        Storage::Clustered(key) => {
            let parts =
                key.iter().map(|it| name(&it.column) + if it.descending { " desc" } else { "" });
            Some(format!("storage=clustered index ({})", parts.collect::<Vec<_>>().join(", ")))
        }
    };
    let partition = table.partitioned_on().map(|(partitioning, column)| {
        let (ty, style) = (&table.columns[column].ty, TextStyle::default());
        let values =
            partitioning.boundaries.iter().map(|it| quote_literal(&format_value(it, ty, &style)));
        let (values, side) =
            (values.collect::<Vec<_>>(), if partitioning.right { "right" } else { "left" });
        format!(
            "partition={} range {side} for values ({})",
            name(&partitioning.column),
            values.join(", ")
        )
    });
    [distribution, storage, partition].into_iter().flatten().collect()
}
