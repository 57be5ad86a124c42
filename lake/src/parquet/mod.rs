//! Parquet written by others: only the columns wanted, of the row groups that may match.

mod convert;
mod footer;
mod natural;

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;
use threescore_plan::Bound;
use threescore_types::{Result, SqlError, Value, sql_error};

use self::convert::{Faults, convert};
pub(crate) use self::footer::Footer;
pub(crate) use self::natural::natural_type;
use crate::listing::File;
use crate::scan::{BadRow, Decoded, Layout, Part, Request, Slot, assemble, located, place_of};
use crate::{Binding, runtime};

struct Source {
    request: Arc<Request>,
    footer: Footer,
    layout: Layout,
    /// The file's columns that are read, ascending.
    fields: Vec<usize>,
}

/// Sends the file's row groups, for as long as `send` says that they are wanted. Blocks the thread.
pub(crate) fn cut(
    request: &Arc<Request>,
    file: &Arc<File>,
    send: &dyn Fn(Part) -> bool,
) -> Result<()> {
    let footer = runtime::handle().block_on(Footer::read(file.clone()))?;
    let source = Arc::new(Source::new(request, footer)?);
    let mut first_row = 0;
    for (group, rows) in source.footer.group_rows().into_iter().enumerate() {
        let may_match = request.bounds.iter().all(|bound| source.may_match(group, bound));
        if may_match && !send(source.clone().part(group, first_row)?) {
            break;
        }
        first_row += rows;
    }
    Ok(())
}

impl Source {
    fn new(request: &Arc<Request>, footer: Footer) -> Result<Self> {
        let (scan, file) = (&request.scan, &footer.file);
        let (mut names, mut binding) = (footer.names(), scan.binding);
        if let Some(declared) = &request.listing.declared {
            names
                .iter_mut()
                .for_each(|it| *it = declared.names.get(it).cloned().unwrap_or_default());
            binding = Binding::Choice;
        }
        let style = &scan.dataset.caller.style;
        let layout = Layout::new(&scan.columns, binding, file, (Some(&names), names.len()), style)?;
        if layout.width != names.len() {
            let (url, found, expected) = (file.url(), names.len(), layout.width);
            return Err(sql_error!(
                BadCopyFileFormat,
                "file \"{url}\" has {found} columns instead of {expected}"
            )
            .detail(format!("They are taken in order: {}.", names.join(", "))));
        }
        if binding == Binding::Declared {
            let loaded: Vec<String> =
                scan.columns.iter().filter_map(|it| it.name_in_file()).map(String::from).collect();
            if let Some(name) = names.iter().find(|name| place_of(name, &loaded).is_none()) {
                let message =
                    format!("file \"{}\" has a column \"{name}\" that the first lacks", file.url());
                return Err(sql_error!(BadCopyFileFormat, "{message}"));
            }
        }
        let fields = request.wanted.iter().filter_map(|place| match layout.slots[*place] {
            Slot::Field(field) => Some(field),
            _ => None,
        });
        let fields: Vec<usize> = fields.sorted().dedup().collect();
        fields.iter().try_for_each(|field| footer.require_readable(*field))?;
        Ok(Self { request: request.clone(), footer, layout, fields })
    }

    fn may_match(&self, group: usize, bound: &Bound) -> bool {
        let column = &self.request.scan.columns[bound.place];
        let Slot::Field(field) = self.layout.slots[bound.place] else { return true };
        let extremes = (column.origin.path().is_empty() && column.default.is_null())
            .then(|| self.footer.extremes(group, field, &column.ty))
            .flatten();
        extremes.is_none_or(|(min, max): (Value, Value)| bound.admits(&min, &max))
    }

    fn part(self: Arc<Self>, group: usize, mut first_row: u64) -> Result<Part> {
        let batches = self.footer.batches(group, &self.fields)?;
        let decode = move |batch: RecordBatch| {
            first_row += batch.num_rows() as u64;
            std::future::ready(self.decode(&batch, first_row - batch.num_rows() as u64))
        };
        Ok(batches.and_then(decode).boxed())
    }

    fn decode(&self, batch: &RecordBatch, first_row: u64) -> Result<Decoded> {
        let (Request { scan, wanted, .. }, file) = (&*self.request, &self.footer.file);
        let (rows, mut bad_rows) = (batch.num_rows(), Vec::new());
        let place =
            |index: usize| format!("file \"{}\", row {}", file.url(), first_row + index as u64 + 1);
        let mut array = |&wanted: &usize| -> Result<ArrayRef> {
            let column = &scan.columns[wanted];
            let field = match &self.layout.slots[wanted] {
                Slot::Field(field) => *field,
                Slot::Constant(value) => return column.repeated(value, rows),
                Slot::Line => {
                    return Ok(Arc::new(Int64Array::from_iter_values(
                        (first_row as i64 + 1..).take(rows),
                    )));
                }
            };
            let stored = batch.column(self.fields.partition_point(|it| *it < field));
            let (mut faults, style) = (Faults::new(), &scan.dataset.caller.style);
            let whole_file = |error: SqlError| {
                located(&error, format!("file \"{}\"", file.url()), Some(&column.name))
            };
            let array = convert(stored, &self.footer.type_of(field), column, style, &mut faults)
                .map_err(whole_file)?;
            bad_rows.extend(faults.into_iter().map(|(index, error)| BadRow {
                index,
                error: located(&error, place(index), Some(&column.name)),
                text: Vec::new(),
            }));
            Ok(array)
        };
        let arrays = wanted.iter().map(&mut array).collect::<Result<_>>()?;
        let [from, to] = [first_row, first_row + rows as u64]
            .map(|row| file.deleted.partition_point(|it| *it < row));
        let deleted = &file.deleted[from..to];
        bad_rows.retain(|row| deleted.binary_search(&(first_row + row.index as u64)).is_err());
        bad_rows.sort_by_key(|row| row.index);
        bad_rows.dedup_by_key(|row| row.index);
        let dropped = deleted.iter().map(|row| (row - first_row) as usize);
        Ok(Decoded {
            rows: assemble(arrays, rows, dropped.chain(bad_rows.iter().map(|row| row.index)))?,
            bad_rows,
            bytes: self.footer.bytes_before(first_row + rows as u64)
                - self.footer.bytes_before(first_row),
            dates: None,
        })
    }
}
