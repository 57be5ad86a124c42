//! COPY FROM STDIN: reads the client's data a few blocks ahead of the statement.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::RecordBatch;
use bytes::Bytes;
use threescore_resources::cpu::Share;
use threescore_types::{Result, SqlError, TextStyle, bail};
use tokio::task::JoinHandle;

use super::decoder::{Decoded, Decoder, Fault};
use super::splitter::{Block, Splitter};
use super::{CopyOptions, announce};
use crate::connection::{COPY_DATA, COPY_DONE, COPY_FAIL, FLUSH, SYNC};
use crate::inbound::Body;
use crate::{Client, Column};

/// The most blocks being parsed at once, however many cores there are.
const BLOCKS_AHEAD_MAX: usize = 16;

pub struct CopyIn<'a> {
    client: &'a mut Client,
    table: String,
    splitter: Splitter,
    decoder: Arc<Decoder>,
    /// The part of the last message that the splitter has not taken.
    unread: Bytes,
    parsing: VecDeque<JoinHandle<Result<Decoded, Fault>>>,
    blocks_ahead: usize,
    client_is_done: bool,
    lines_read: usize,
    pub bytes_received: u64,
}

/// Some of the rows, in the order of the file.
pub struct CopyBatch {
    pub rows: RecordBatch,
    first_line: usize,
    row_lines: Vec<u32>,
}

impl CopyBatch {
    /// The line of the file on which a row starts, counted from 1.
    pub fn line_of(&self, row: usize) -> usize {
        self.first_line + self.row_lines[row] as usize
    }
}

impl<'a> CopyIn<'a> {
    /// Asks the client for its data. `table` is for error messages.
    pub async fn start(
        client: &'a mut Client,
        table: &str,
        columns: Vec<Column>,
        options: CopyOptions,
        style: TextStyle,
        threads: usize,
    ) -> Result<Self> {
        announce(client.outbox(), b'G', options.format, columns.len());
        client.channel.flush().await?;
        Ok(Self {
            client,
            table: table.to_owned(),
            splitter: Splitter::new(&options),
            decoder: Arc::new(Decoder::new(columns, options, style)),
            unread: Bytes::new(),
            parsing: VecDeque::new(),
            blocks_ahead: (threads + 1).min(BLOCKS_AHEAD_MAX),
            client_is_done: false,
            lines_read: 0,
            bytes_received: 0,
        })
    }

    pub async fn next(&mut self) -> Result<Option<CopyBatch>> {
        while !self.client_is_done && self.parsing.len() < self.blocks_ahead {
            let block = self.read_block().await?;
            let (decoder, share) = (Arc::clone(&self.decoder), Share::current());
            let decode = move || share.run(|| decoder.decode(&block));
            self.parsing.push_back(tokio::task::spawn_blocking(decode));
        }
        let Some(parsing) = self.parsing.pop_front() else { return Ok(None) };
        let decoded = parsing.await.map_err(SqlError::internal)?.map_err(|fault| {
            let line = self.lines_read + fault.line + 1;
            fault.error.context(format!("COPY {}, line {line}{}", self.table, fault.place))
        })?;
        if decoded.ends_data {
            self.parsing.clear();
            while !self.client_is_done {
                self.read_message().await?;
            }
        }
        let first_line = self.lines_read + 1;
        self.lines_read += decoded.lines;
        Ok(Some(CopyBatch { rows: decoded.batch, first_line, row_lines: decoded.row_lines }))
    }

    async fn read_block(&mut self) -> Result<Block> {
        loop {
            if let Some(block) = self.splitter.feed(&mut self.unread)? {
                return Ok(block);
            }
            if self.unread.is_empty() {
                self.read_message().await?;
            }
            if self.client_is_done {
                return self.splitter.finish();
            }
        }
    }

    async fn read_message(&mut self) -> Result<()> {
        let message = self.client.channel.receive().await?;
        match message.tag {
            COPY_DATA => {
                self.bytes_received += message.body.len() as u64;
                self.unread = message.body;
            }
            COPY_DONE => self.client_is_done = true,
            COPY_FAIL => {
                let reason = Body::read(message.body, Body::string)?;
                bail!(QueryCanceled, "COPY from stdin failed: {reason}");
            }
            // Drivers send these after Execute without knowing that the statement was a COPY.
            FLUSH | SYNC => {}
            other => {
                bail!(
                    ProtocolViolation,
                    "unexpected message type {other:#04X} during COPY from stdin"
                )
            }
        }
        Ok(())
    }
}
