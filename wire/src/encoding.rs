//! The character sets of clients and of COPY data: UTF-8, and those of one byte a character.
//!
//! All of them write ASCII as ASCII, so messages and rows can be cut up before they are converted.

use std::borrow::Cow;

use encoding_rs::mem;
use threescore_types::{Result, SqlError, SqlType, bail, sql_error};

/// PostgreSQL's name for each character set, and the Encoding Standard's.
const SINGLE_BYTE: &[(&str, &str)] = &[
    ("LATIN2", "iso-8859-2"),
    ("LATIN3", "iso-8859-3"),
    ("LATIN4", "iso-8859-4"),
    ("LATIN6", "iso-8859-10"),
    ("LATIN7", "iso-8859-13"),
    ("LATIN8", "iso-8859-14"),
    ("LATIN9", "iso-8859-15"),
    ("LATIN10", "iso-8859-16"),
    ("ISO_8859_5", "iso-8859-5"),
    ("ISO_8859_6", "iso-8859-6"),
    ("ISO_8859_7", "iso-8859-7"),
    ("ISO_8859_8", "iso-8859-8"),
    ("KOI8R", "koi8-r"),
    ("KOI8U", "koi8-u"),
    ("WIN866", "ibm866"),
    ("WIN874", "windows-874"),
    ("WIN1250", "windows-1250"),
    ("WIN1251", "windows-1251"),
    ("WIN1252", "windows-1252"),
    ("WIN1253", "windows-1253"),
    ("WIN1254", "windows-1254"),
    ("WIN1255", "windows-1255"),
    ("WIN1256", "windows-1256"),
    ("WIN1257", "windows-1257"),
    ("WIN1258", "windows-1258"),
];

#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub enum Encoding {
    #[default]
    Utf8,
    /// The Encoding Standard has no true Latin-1: it reads that name as Windows-1252.
    Latin1,
    SingleByte(&'static str, &'static encoding_rs::Encoding),
}

impl Encoding {
    /// As in PostgreSQL, case and punctuation do not count. SQL_ASCII asks for no conversion.
    pub fn named(name: &str) -> Result<Self> {
        let bare = |name: &str| name.to_lowercase().replace(|it: char| !it.is_alphanumeric(), "");
        let wanted = bare(name);
        match wanted.as_str() {
            "utf8" | "unicode" | "sqlascii" => return Ok(Self::Utf8),
            "latin1" | "iso88591" => return Ok(Self::Latin1),
            _ => {}
        }
        (SINGLE_BYTE.iter().find(|(own, label)| bare(own) == wanted || bare(label) == wanted))
            .and_then(|(own, label)| {
                Some(Self::SingleByte(own, encoding_rs::Encoding::for_label(label.as_bytes())?))
            })
            .ok_or_else(|| {
                SqlError::unsupported(format_args!("encoding \"{name}\""))
                    .hint("Use UTF8, or an encoding of one byte a character such as WIN1252.")
            })
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Utf8 => "UTF8",
            Self::Latin1 => "LATIN1",
            Self::SingleByte(name, _) => name,
        }
    }

    /// The same text in UTF-8. What is already said to be UTF-8 is not checked here.
    pub(crate) fn decode(self, bytes: &[u8]) -> Result<Cow<'_, [u8]>> {
        let text = match self {
            Self::Utf8 => return Ok(bytes.into()),
            Self::Latin1 => mem::decode_latin1(bytes),
            Self::SingleByte(name, codec) => codec
                .decode_without_bom_handling_and_without_replacement(bytes)
                .ok_or_else(|| {
                    sql_error!(
                        UntranslatableCharacter,
                        "a byte has no meaning in encoding \"{name}\""
                    )
                })?,
        };
        Ok(match text {
            Cow::Borrowed(text) => text.as_bytes().into(),
            Cow::Owned(text) => text.into_bytes().into(),
        })
    }

    fn encode(self, text: &str) -> Option<Cow<'_, [u8]>> {
        match self {
            Self::Utf8 => Some(text.as_bytes().into()),
            Self::Latin1 => mem::is_str_latin1(text).then(|| mem::encode_latin1_lossy(text)),
            Self::SingleByte(_, codec) => match codec.encode(text) {
                (bytes, _, false) => Some(bytes),
                _ => None,
            },
        }
    }

    /// For names and messages, which must get through: a character that is lacking becomes `?`.
    pub(crate) fn encode_lossy(self, text: &str) -> Cow<'_, [u8]> {
        self.encode(text).unwrap_or_else(|| {
            let byte = |character: &str| self.encode(character).map_or(b'?', |bytes| bytes[0]);
            text.split_inclusive(|_| true).map(byte).collect()
        })
    }

    /// Converts the UTF-8 that `out` holds from `start` on.
    #[inline]
    pub(crate) fn encode_tail(self, out: &mut Vec<u8>, start: usize) -> Result<()> {
        if self == Self::Utf8 || out[start..].is_ascii() {
            return Ok(());
        }
        let text = String::from_utf8(out.split_off(start)).map_err(SqlError::internal)?;
        let Some(bytes) = self.encode(&text) else {
            let lacking = text.chars().find(|it| self.encode(&it.to_string()).is_none());
            bail!(
                UntranslatableCharacter,
                "character U+{:04X} has no equivalent in encoding \"{}\"",
                lacking.map_or(0, u32::from),
                self.name()
            );
        };
        out.extend_from_slice(&bytes);
        Ok(())
    }

    /// Text inside a binary value is never converted.
    pub(crate) fn admit_binary(self, ty: &SqlType) -> Result<()> {
        let inner = ty.element().unwrap_or(ty);
        let has_text = inner.is_string()
            || matches!(inner, SqlType::Json | SqlType::Jsonb | SqlType::Record(_));
        if has_text && self != Self::Utf8 {
            let what = format!("binary {ty} in encoding \"{}\"", self.name());
            return Err(SqlError::unsupported(what).hint("Set client_encoding to UTF8."));
        }
        Ok(())
    }
}
