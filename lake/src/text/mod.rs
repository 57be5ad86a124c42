//! Delimited text.
//!
//! ```text
//! bytes -> gunzip -> UTF-8 -> blocks of whole rows -> fields -> values
//!          `decode`           `blocks`                `scanner`  `rows`, `dates`
//! ```

mod blocks;
mod dates;
mod decode;
mod hints;
mod infer;
mod rows;
mod scanner;

use std::sync::Arc;

use futures::{StreamExt, stream};
use threescore_types::{Result, sql_error};

use self::blocks::TextFile;
pub(crate) use self::dates::DateEvidence;
pub use self::dates::Dates;
pub(crate) use self::infer::{infer, type_of};
use self::rows::RowDecoder;
use crate::listing::File;
use crate::scan::{Layout, Part, Request, place_of};
use crate::{Binding, Origin, TextFormat};

/// Sends the file's blocks, for as long as `send` says that they are wanted. Blocks the thread.
pub(crate) fn cut(
    request: &Arc<Request>,
    file: &Arc<File>,
    format: &TextFormat,
    send: &dyn Fn(Part) -> bool,
) -> Result<()> {
    let Some(mut text) = TextFile::open(file, format)? else { return Ok(()) };
    let scan = &request.scan;
    if let Some(header) = &text.header {
        check_header(request, file, header, format)?;
    }
    let fields = (text.header.as_deref(), text.width);
    let layout =
        Layout::new(&scan.columns, scan.binding, file, fields, &scan.dataset.caller.style)?;
    let decoder = Arc::new(RowDecoder::new(request, file, format, layout));
    while let Some(block) = text.next_block()? {
        let decoder = decoder.clone();
        if !send(stream::once(async move { decoder.decode(&block) }).boxed()) {
            break;
        }
    }
    Ok(())
}

/// A column that the header lacks is NULL, which must not hide a file that is of another shape.
fn check_header(
    request: &Request,
    file: &File,
    header: &[String],
    format: &TextFormat,
) -> Result<()> {
    let names = request.scan.columns.iter().filter_map(|column| match &column.origin {
        Origin::Usual => Some(&column.name),
        Origin::Named { name, .. } => Some(name),
        _ => None,
    });
    let (found, missing): (Vec<_>, Vec<_>) =
        names.partition(|name| place_of(name, header).is_some() || file.folder(name).is_some());
    let is_inferred = matches!(request.scan.binding, Binding::Inferred | Binding::Declared);
    let unnamed = request.scan.columns.iter().filter(|it| matches!(it.origin, Origin::Field(_)));
    let url = file.url();
    match missing.first() {
        Some(name) if is_inferred || found.is_empty() => {
            let error =
                sql_error!(BadCopyFileFormat, "file \"{url}\": the header lacks \"{name}\"");
            Err(error.hint(hints::for_header(header, format)))
        }
        None if is_inferred && header.len() > found.len() + unnamed.count() => {
            Err(sql_error!(BadCopyFileFormat, "file \"{url}\" has more columns than the first"))
        }
        _ => Ok(()),
    }
}
