//! A table's physical design as `pg_class.reloptions`, which `\d+` shows and `pg_dump` repeats.

use threescore_storage::{Distribution, Table};
use threescore_types::quote_identifier;

/// `name=text` for each option that is not the default.
pub fn table_options(table: &Table) -> Vec<String> {
    let distribution = match &table.distribution {
        Distribution::RoundRobin => return Vec::new(),
        Distribution::Replicate => "replicate".to_owned(),
        Distribution::Hash(key) => {
            let columns = key.iter().filter_map(|id| table.column(*id));
            let names: Vec<_> = columns.map(|column| quote_identifier(&column.name)).collect();
            format!("hash({})", names.join(", "))
        }
    };
    vec![format!("distribution={distribution}")]
}
