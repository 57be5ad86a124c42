//! The client as a running statement sees it: somewhere to send rows.

use arrow::array::RecordBatch;
use threescore_types::{Result, TextStyle};

use crate::channel::Channel;
use crate::rows::{column_writers, write_counted_row};
use crate::{Column, Formats, Outbox};

pub struct Client {
    pub(crate) channel: Channel,
}

impl Client {
    pub fn outbox(&mut self) -> &mut Outbox {
        &mut self.channel.outbox
    }

    /// Sends what has been written so far, for a script that may run on for long.
    pub async fn flush(&mut self) -> Result<()> {
        self.channel.flush().await
    }

    /// Sends a batch as DataRows. Waits for a slow client, so memory stays constant.
    pub async fn send_rows(
        &mut self,
        batch: &RecordBatch,
        columns: &[Column],
        formats: &Formats,
        style: &TextStyle,
    ) -> Result<()> {
        let writers = column_writers(batch, columns, formats, style, self.channel.outbox.encoding)?;
        for row in 0..batch.num_rows() {
            self.channel.outbox.try_message(b'D', |out| write_counted_row(&writers, row, out))?;
            if self.channel.outbox.is_full() {
                self.channel.flush().await?;
            }
        }
        Ok(())
    }
}
