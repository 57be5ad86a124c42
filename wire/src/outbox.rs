//! The server's messages, encoded straight into the one buffer that goes to the socket.

use bytes::BufMut;
use threescore_types::{Notice, Result, Severity, SqlError, SqlType};

use crate::{Column, Encoding, Formats, TransactionStatus};

/// Rows are sent on when this much has gathered.
const FLUSH_BYTES: usize = 60 << 10;

#[derive(Default)]
pub struct Outbox {
    /// The client's, in which it also writes.
    pub encoding: Encoding,
    pub(crate) bytes: Vec<u8>,
    /// Where the last whole message ends.
    complete_bytes: usize,
}

impl Outbox {
    pub(crate) fn is_full(&self) -> bool {
        self.bytes.len() >= FLUSH_BYTES
    }

    pub(crate) fn clear(&mut self) {
        self.bytes.clear();
        self.bytes.shrink_to(4 * FLUSH_BYTES);
        self.complete_bytes = 0;
    }

    #[inline]
    pub(crate) fn message(&mut self, tag: u8, body: impl FnOnce(&mut Vec<u8>)) {
        self.begin(tag);
        body(&mut self.bytes);
        self.end();
    }

    #[inline]
    pub(crate) fn try_message(
        &mut self,
        tag: u8,
        body: impl FnOnce(&mut Vec<u8>) -> Result<()>,
    ) -> Result<()> {
        self.begin(tag);
        body(&mut self.bytes).map(|()| self.end())
    }

    #[inline]
    fn begin(&mut self, tag: u8) {
        // Drops the half of a message that an error or a panic left behind.
        self.bytes.truncate(self.complete_bytes);
        self.bytes.extend_from_slice(&[tag, 0, 0, 0, 0]);
    }

    #[inline]
    fn end(&mut self) {
        let length_at = self.complete_bytes + 1;
        let length = (self.bytes.len() - length_at) as u32;
        self.bytes[length_at..length_at + 4].copy_from_slice(&length.to_be_bytes());
        self.complete_bytes = self.bytes.len();
    }

    pub(crate) fn empty_message(&mut self, tag: u8) {
        self.message(tag, |_| {});
    }

    pub(crate) fn authentication(&mut self, step: i32, data: &[u8]) {
        self.message(b'R', |out| {
            out.put_i32(step);
            out.put_slice(data);
        });
    }

    pub(crate) fn ready_for_query(&mut self, status: TransactionStatus) {
        self.message(b'Z', |out| {
            out.push(match status {
                TransactionStatus::Idle => b'I',
                TransactionStatus::Open => b'T',
                TransactionStatus::Failed => b'E',
            });
        });
    }

    pub fn parameter_status(&mut self, name: &str, value: &str) {
        let value = self.encoding.encode_lossy(value);
        self.message(b'S', |out| {
            put_string(out, name);
            put_string(out, value);
        });
    }

    pub fn parameter_description(&mut self, types: &[SqlType]) {
        self.message(b't', |out| {
            out.put_u16(types.len() as u16);
            types.iter().for_each(|ty| out.put_u32(ty.oid()));
        });
    }

    pub fn row_description(&mut self, columns: &[Column], formats: &Formats) {
        let encoding = self.encoding;
        self.message(b'T', |out| {
            out.put_u16(columns.len() as u16);
            for (index, column) in columns.iter().enumerate() {
                put_string(out, encoding.encode_lossy(&column.name));
                let (table, number) = column.origin;
                out.put_u32(table);
                out.put_i16(number);
                out.put_u32(column.ty.oid());
                out.put_i16(column.ty.size());
                out.put_i32(column.typmod);
                out.put_i16(formats.of(index) as i16);
            }
        });
    }

    /// Describes a statement that returns no rows.
    pub fn no_data(&mut self) {
        self.empty_message(b'n');
    }

    pub fn command_complete(&mut self, tag: &str) {
        self.message(b'C', |out| put_string(out, tag));
    }

    pub fn empty_query(&mut self) {
        self.empty_message(b'I');
    }

    pub fn portal_suspended(&mut self) {
        self.empty_message(b's');
    }

    pub fn notice(&mut self, notice: &Notice) {
        let severity = match notice.severity {
            Severity::Notice => "NOTICE",
            Severity::Warning => "WARNING",
        };
        self.report(b'N', severity, &notice.report);
    }

    pub(crate) fn error(&mut self, error: &SqlError) {
        self.report(b'E', "ERROR", error);
    }

    /// An error after which the connection closes.
    pub(crate) fn fatal(&mut self, error: &SqlError) {
        self.report(b'E', "FATAL", error);
    }

    fn report(&mut self, tag: u8, severity: &str, report: &SqlError) {
        let position = report.position.map(|position| position.to_string());
        let fields = [
            (b'S', Some(severity)),
            (b'V', Some(severity)),
            (b'C', Some(report.state.code())),
            (b'M', Some(report.message.as_str())),
            (b'D', report.detail.as_deref()),
            (b'H', report.hint.as_deref()),
            (b'P', position.as_deref()),
            (b'W', report.context.as_deref()),
            (b's', report.schema.as_deref()),
            (b't', report.table.as_deref()),
            (b'c', report.column.as_deref()),
            (b'n', report.constraint.as_deref()),
        ];
        let encoding = self.encoding;
        self.message(tag, |out| {
            for (code, value) in fields {
                if let Some(value) = value {
                    out.push(code);
                    put_string(out, encoding.encode_lossy(value));
                }
            }
            out.push(0);
        });
    }
}

/// A NUL inside the text would end the field early and turn the rest into other fields.
pub(crate) fn put_string(out: &mut Vec<u8>, text: impl AsRef<[u8]>) {
    out.extend(text.as_ref().iter().filter(|byte| **byte != 0));
    out.push(0);
}
