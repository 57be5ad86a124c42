//! A file's contents as UTF-8.

use std::io::{self, BufRead, BufReader, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use bytes::{Buf, Bytes};
use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8};
use flate2::read::MultiGzDecoder;
use futures::stream::{self, BoxStream, StreamExt};
use threescore_types::{Result, SqlError, sql_error};

use crate::listing::File;
use crate::{Codec, TextFormat, runtime};

const RANGE_BYTES: u64 = 4 << 20;
const RANGES_AHEAD: usize = 2;
const BUFFER_BYTES: usize = 256 << 10;
const GZIP_MARK: &[u8] = b"\x1f\x8b";
const PARQUET_MARK: &[u8] = b"PAR1\x15";

pub(super) struct Decoding {
    input: BufReader<Box<dyn Read + Send>>,
    /// UTF-8 has none. It is checked a row at a time, so that an error can name the column.
    decoder: Option<Decoder>,
    /// Of the stored file.
    pub bytes_read: Arc<AtomicU64>,
}

impl Decoding {
    pub fn open(file: &Arc<File>, format: &TextFormat) -> Result<Self> {
        let bytes_read = Arc::new(AtomicU64::new(0));
        let stored = Stored::new(file, bytes_read.clone());
        let extension = file.meta.location.extension().unwrap_or_default().to_ascii_lowercase();
        let input: Box<dyn Read + Send> = match (format.codec, extension.as_str()) {
            (Some(Codec::Gzip), _) | (None, "gz") => Box::new(MultiGzDecoder::new(stored)),
            (None, "snappy" | "deflate" | "zip" | "zst" | "bz2" | "xz") => {
                return Err(SqlError::unsupported(format!("text compressed as .{extension}")));
            }
            _ => Box::new(stored),
        };
        let mut input = BufReader::with_capacity(BUFFER_BYTES, input);
        let start = input.fill_buf().map_err(unreadable)?;
        if start.starts_with(GZIP_MARK) {
            return Err(sql_error!(BadCopyFileFormat, "it is compressed")
                .hint(format!("Give {}.", format.names.gzip)));
        }
        if start.starts_with(PARQUET_MARK) {
            return Err(sql_error!(BadCopyFileFormat, "it is Parquet, not text")
                .hint(format!("Give {}.", format.names.parquet)));
        }
        let (encoding, mark_length) = Encoding::for_bom(start).unwrap_or((format.encoding, 0));
        input.consume(mark_length);
        let decoder = (encoding != UTF_8).then(|| encoding.new_decoder_without_bom_handling());
        Ok(Self { input, decoder, bytes_read })
    }

    /// Appends some more, or says that there is no more. After an error, all before it is there.
    pub fn read_into(&mut self, text: &mut Vec<u8>) -> Result<bool> {
        let bytes = self.input.fill_buf().map_err(unreadable)?;
        let (length, start) = (bytes.len(), text.len());
        match &mut self.decoder {
            None => text.extend_from_slice(bytes),
            Some(decoder) => {
                let room = decoder.max_utf8_buffer_length_without_replacement(length);
                text.resize(start + room.unwrap_or_default(), 0);
                let (result, _, written) = decoder.decode_to_utf8_without_replacement(
                    bytes,
                    &mut text[start..],
                    length == 0,
                );
                text.truncate(start + written);
                if result != DecoderResult::InputEmpty {
                    let name = decoder.encoding().name();
                    return Err(sql_error!(
                        CharacterNotInRepertoire,
                        "the text is not valid {name}"
                    ));
                }
            }
        }
        self.input.consume(length);
        Ok(length > 0)
    }
}

fn unreadable(error: io::Error) -> SqlError {
    error.downcast().unwrap_or_else(|error| sql_error!(BadCopyFileFormat, "bad gzip data: {error}"))
}

/// The file's bytes, fetched a few ranges ahead.
struct Stored {
    ranges: BoxStream<'static, Result<Bytes>>,
    current: Bytes,
    bytes_read: Arc<AtomicU64>,
}

impl Stored {
    fn new(file: &Arc<File>, bytes_read: Arc<AtomicU64>) -> Self {
        let (file, size) = (file.clone(), file.meta.size);
        let fetch =
            move |start: u64| file.store.read(&file.meta, start..size.min(start + RANGE_BYTES));
        let ranges = stream::iter((0..size).step_by(RANGE_BYTES as usize)).map(fetch);
        Self {
            ranges: ranges.buffered(RANGES_AHEAD).fuse().boxed(),
            current: Bytes::new(),
            bytes_read,
        }
    }
}

impl Read for Stored {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.current.is_empty() {
            let next = runtime::handle().block_on(self.ranges.next()).transpose();
            self.current = next.map_err(io::Error::other)?.unwrap_or_default();
        }
        let length = (&mut self.current).reader().read(buffer)?;
        self.bytes_read.fetch_add(length as u64, Relaxed);
        Ok(length)
    }
}
