//! ALTER TABLE ... SET (DISTRIBUTION = ...). Writers wait while the rows are copied. Readers do
//! not: until the commit they read the old ones.

use std::sync::Arc;

use threescore_plan::{Columns, Query};
use threescore_storage::Table;
use threescore_syntax::{DistributionOption, TableOptions};
use threescore_types::Result;

use super::Editor;
use super::design::distribution;
use crate::background::Runner;
use crate::plans;

impl Editor<'_> {
    pub(super) async fn redistribute(
        &self,
        old: &Arc<Table>,
        option: &DistributionOption,
    ) -> Result<()> {
        let options =
            TableOptions { distribution: Some(option.clone()), ..TableOptions::default() };
        let distribution = distribution(old, &options)?;
        if distribution == old.distribution {
            return Ok(());
        }
        let (transaction, mut columns) = (self.transaction(), Columns::default());
        let (before, rows) = (transaction.reader(), plans::scan(old, &mut columns));
        let new = transaction.truncate(Table { distribution, ..Table::clone(old) })?;
        let query = Query { plan: rows.plan, output: rows.columns, columns };
        Runner::of(self.context).append(query, &before, transaction, &new).await.map(drop)
    }
}
