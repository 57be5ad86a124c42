//! Writes a host's rows as rowgroup files, for the control node to commit.

use std::sync::Arc;
use std::thread;

use futures::TryStreamExt;
use threescore_resources::cpu::{self, Niceness};
use threescore_storage::{Consignment, Delivery, Depot, NodeWriter};
use threescore_types::{Result, SqlError};
use tokio::sync::oneshot;

use crate::spill::{Pile, Stash, read_pile};
use crate::step::{self, BatchStream, Operator, Step};
use crate::{batch, lanes};

/// Yields the rows that it does not store: those too few for a file, and those that the control node
/// will refuse.
pub struct Store {
    pub input: Step,
    pub consignment: Consignment,
    /// `None` on the control node, where it never runs.
    pub depot: Option<Arc<Depot>>,
}

type Storing = oneshot::Receiver<Result<Delivery>>;

impl Store {
    fn start_storing(&self, writer: &mut NodeWriter, is_cut: bool) -> Result<Storing> {
        let (store, share) = (writer.take_load(is_cut), self.input.run.account.share());
        let (sender, storing) = oneshot::channel();
        thread::Builder::new().name("encoder".into()).spawn(move || {
            cpu::adopt_thread(share);
            Niceness::Encoding.apply_to_thread();
            sender.send(store()).is_ok()
        })?;
        Ok(storing)
    }

    async fn finish_storing(&self, storing: Option<Storing>, stash: &Arc<Stash>) -> Result<Pile> {
        let Some(storing) = storing else { return Ok(Pile::new()) };
        let Delivery { runs, remainder } = storing.await.map_err(SqlError::internal)??;
        self.input.run.written.lock().extend(runs);
        let put = |columns: Vec<_>| {
            let rows = columns.first().map_or(0, arrow::array::Array::len);
            stash.put(batch::assemble(&self.input.schema, columns, rows)?)
        };
        remainder.into_iter().map(put).collect()
    }
}

impl Operator for Store {
    fn stream(self: Arc<Self>, _: usize) -> BatchStream {
        step::after(async move {
            let depot = self.depot.as_ref().ok_or_else(|| SqlError::internal("this is no host"))?;
            let (run, mut input) = (&self.input.run, lanes::gather(&self.input));
            let mut writer = NodeWriter::new(self.consignment.clone(), depot)?;
            let (stash, mut returned, mut storing) = (Stash::new(run), Pile::new(), None);
            while let Some(rows) = input.try_next().await? {
                if !writer.accept(rows.columns(), rows.num_rows()) {
                    returned.push(stash.put(rows)?);
                } else if writer.is_full(run.account.memory.room().limit()) {
                    returned.extend(self.finish_storing(storing.take(), &stash).await?);
                    storing = Some(self.start_storing(&mut writer, true)?);
                }
            }
            for storing in [storing, Some(self.start_storing(&mut writer, false)?)] {
                returned.extend(self.finish_storing(storing, &stash).await?);
            }
            Ok(read_pile(returned, run))
        })
    }
}
