//! Reads the fields of a client's message, checking every length against what is there.

use bytes::{Buf, Bytes};
use threescore_types::{Result, SqlError, bail, sql_error};

use crate::{Bind, Encoding, Format, Formats, Target};

pub(crate) struct Body {
    pub rest: Bytes,
    encoding: Encoding,
}

impl Body {
    pub fn new(rest: Bytes) -> Self {
        Self { rest, encoding: Encoding::Utf8 }
    }

    pub fn bytes(&mut self, length: usize) -> Result<Bytes> {
        if length > self.rest.len() {
            bail!(ProtocolViolation, "insufficient data left in message");
        }
        Ok(self.rest.split_to(length))
    }

    pub fn int32(&mut self) -> Result<i32> {
        Ok(self.bytes(4)?.get_i32())
    }

    fn uint16(&mut self) -> Result<u16> {
        Ok(self.bytes(2)?.get_u16())
    }

    pub fn string(&mut self) -> Result<String> {
        let Some(end) = memchr::memchr(0, &self.rest) else {
            bail!(ProtocolViolation, "invalid string in message");
        };
        Ok(utf8(&self.encoding.decode(&self.rest.split_to(end + 1)[..end])?)?.to_owned())
    }

    /// Bytes behind their length, which is -1 for NULL.
    pub fn value(&mut self) -> Result<Option<Bytes>> {
        match self.int32()? {
            -1 => Ok(None),
            length => self.bytes(length as usize).map(Some),
        }
    }

    /// Items behind their count.
    pub fn list<T>(&mut self, item: impl Fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        (0..self.uint16()?).map(|_| item(self)).collect()
    }

    pub fn target(&mut self) -> Result<(Target, String)> {
        let target = match self.bytes(1)?[0] {
            b'S' => Target::Statement,
            b'P' => Target::Portal,
            other => bail!(ProtocolViolation, "invalid message subtype {other}"),
        };
        Ok((target, self.string()?))
    }

    pub fn bind(&mut self) -> Result<Bind> {
        let mut bind = Bind {
            portal: self.string()?,
            statement: self.string()?,
            parameter_formats: self.formats()?,
            parameters: self.list(Self::value)?,
            result_formats: self.formats()?,
        };
        for (index, value) in bind.parameters.iter_mut().enumerate() {
            if let Some(bytes) = value
                && self.encoding != Encoding::Utf8
                && bind.parameter_formats.of(index) == Format::Text
            {
                *bytes = self.encoding.decode(bytes)?.into_owned().into();
            }
        }
        Ok(bind)
    }

    fn formats(&mut self) -> Result<Formats> {
        let formats = self.list(|body| match body.uint16()? {
            0 => Ok(Format::Text),
            1 => Ok(Format::Binary),
            other => bail!(InvalidParameterValue, "unsupported format code: {other}"),
        });
        formats.map(Formats)
    }

    /// Reads a whole message with `fields`.
    pub fn read<T>(bytes: Bytes, fields: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        Self::read_in(Encoding::Utf8, bytes, fields)
    }

    /// As `read`, for a message whose text is in this encoding.
    pub fn read_in<T>(
        encoding: Encoding,
        bytes: Bytes,
        fields: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let mut body = Self { rest: bytes, encoding };
        let value = fields(&mut body)?;
        if !body.rest.is_empty() {
            bail!(ProtocolViolation, "invalid message format");
        }
        Ok(value)
    }
}

/// Bytes as text, which in PostgreSQL holds no NUL.
pub(crate) fn utf8(bytes: &[u8]) -> Result<&str> {
    checked_text(bytes).map_err(|offset| invalid_byte(bytes[offset]))
}

/// Bytes as text, or the offset of the first that cannot be.
pub(crate) fn checked_text(bytes: &[u8]) -> Result<&str, usize> {
    let text = std::str::from_utf8(bytes).map_err(|error| error.valid_up_to())?;
    memchr::memchr(0, bytes).map_or(Ok(text), Err)
}

pub(crate) fn invalid_byte(byte: u8) -> SqlError {
    sql_error!(CharacterNotInRepertoire, "invalid byte sequence for encoding \"UTF8\": {byte:#04x}")
}
