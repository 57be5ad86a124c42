//! `threescore load`: reads this machine's files, and sends their rows in one transaction.

use std::io::IsTerminal;
use std::path::PathBuf;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arrow::array::{Array, RecordBatch};
use clap::{Args, ValueEnum};
use futures::{SinkExt, StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use threescore_lake::{
    Binding, Caller, Codec, Column, Dataset, Dates, Format, Location, OptionNames, Origin, Place,
    Progress, Reach, RejectLimit, Rejects, Sampling, Scan, Store, TextFormat, encoding_named,
};
use threescore_plan::Files;
use threescore_syntax::parse_name;
use threescore_types::datetime::Zone;
use threescore_types::{
    Result, SqlError, SqlType, TextStyle, TextWriter, bail, quote_identifier, sql_error,
};
use tokio_postgres::Client;

use super::connect::{Connection, describe};
use crate::external::{checked, mark};

const FLAG_NAMES: OptionNames = OptionNames {
    field_end: "--delimiter ",
    quote: "--quote ",
    first_row: "--first-row ",
    encoding: "--encoding ",
    decimal_separator: "--decimal-separator ",
    parquet: "--format parquet",
    gzip: "the file a name that ends in .gz",
    day_first: "--date-order dmy",
};

#[rustfmt::skip]
const TEXT_FLAGS: &[&str] = &[
    "--delimiter", "--quote", "--no-header", "--first-row", "--encoding", "--date-order", "--decimal-separator",
];

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum FileType {
    Csv,
    Parquet,
}

#[derive(Args)]
pub struct Load {
    /// Files, or folders of them
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The table, which is created if it is missing
    #[arg(short, long)]
    table: String,
    /// What the files hold [default: by the first file's extension]
    #[arg(long)]
    format: Option<FileType>,
    /// What separates fields, such as ';' or '\t' [default: a comma, or a tab in a .tsv file]
    #[arg(long, value_name = "TEXT")]
    delimiter: Option<String>,
    /// What encloses fields
    #[arg(long, value_name = "TEXT", default_value = "\"")]
    quote: String,
    /// Take fields in order, as there is no row of names
    #[arg(long)]
    no_header: bool,
    /// The line of the header or the first row, after any title
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..))]
    first_row: Option<u64>,
    /// The encoding of text files, such as UTF16 or Windows-1252
    #[arg(long, value_name = "NAME", default_value = "UTF8")]
    encoding: String,
    /// The order of dates that do not start with the year, such as dmy
    #[arg(long, value_name = "ORDER")]
    date_order: Option<String>,
    /// What separates a number from its fraction
    #[arg(long, value_name = "MARK", default_value = ".", value_parser = [".", ","])]
    decimal_separator: String,
    /// How many bad rows may be skipped
    #[arg(long, value_name = "N", default_value_t = 0)]
    max_errors: u64,
}

fn failed(error: tokio_postgres::Error) -> SqlError {
    let Some(report) = error.as_db_error() else {
        return sql_error!(ConnectionFailure, "{}", describe(&error));
    };
    let error = sql_error!(RaiseException, "{} ({})", report.message(), report.code().code());
    report
        .hint()
        .into_iter()
        .fold(report.detail().into_iter().fold(error, SqlError::detail), SqlError::hint)
}

pub fn run(load: Load) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let rows = runtime
        .block_on(async { load.run(&Connection::open("threescore load").await?.client).await })?;
    println!("{rows} {} loaded into {}", if rows == 1 { "row" } else { "rows" }, load.table);
    Ok(())
}

impl Load {
    async fn run(&self, client: &Client) -> Result<u64> {
        let name = parse_name(&self.table)?;
        let table = name.iter().map(|part| quote_identifier(part)).join(".");
        client.batch_execute("BEGIN").await.map_err(failed)?;
        let zone: String = client.query_one("SHOW TimeZone", &[]).await.map_err(failed)?.get(0);
        let format = self.format()?;
        let is_by_position = self.no_header && matches!(format, Format::Text(_));
        let dataset = self.dataset(
            format,
            TextStyle { time_zone: Zone::parse(&zone)?, ..TextStyle::default() },
        )?;
        let (columns, binding) = match existing_columns(client, &table, !is_by_position).await? {
            Some(columns) if is_by_position => (columns, Binding::Position),
            Some(columns) => {
                (matched(dataset.infer(Sampling::Start)?, &columns, &table)?, Binding::Declared)
            }
            None => {
                let columns = dataset.infer(Sampling::Everything)?;
                let list = columns
                    .iter()
                    .map(|it| format!("{} {}", quote_identifier(&it.name), it.ty))
                    .join(", ");
                let statement = format!("CREATE TABLE {table} ({list})");
                eprintln!("{statement}");
                client.batch_execute(&statement).await.map_err(failed)?;
                (columns, Binding::Declared)
            }
        };
        let rejects = Rejects {
            limit: RejectLimit::Rows(self.max_errors),
            option: "--max-errors",
            files: None,
        };
        let scan = Scan {
            dataset: Arc::new(dataset),
            columns: columns.into(),
            binding,
            rejects,
            progress: Arc::default(),
        };
        let rows = send(client, &table, &scan).await?;
        client.batch_execute("COMMIT").await.map_err(failed)?;
        Ok(rows)
    }

    fn format(&self) -> Result<Format> {
        let name = self.files[0].to_string_lossy().to_ascii_lowercase();
        let has_extension = |extension: &str| name.trim_end_matches(".gz").ends_with(extension);
        let by_name = if has_extension(".parquet") || has_extension(".parq") {
            FileType::Parquet
        } else {
            FileType::Csv
        };
        if self.format.unwrap_or(by_name) == FileType::Parquet {
            if std::env::args().any(|argument| TEXT_FLAGS.iter().any(|it| argument.starts_with(it)))
            {
                bail!(InvalidParameterValue, "Parquet takes none of {}", TEXT_FLAGS.join(", "));
            }
            return Ok(Format::Parquet(Codec::None));
        }
        let dates = self.date_order.as_ref().map_or(Ok(Dates::Assumed), |it| Dates::ordered(it))?;
        let delimiter =
            self.delimiter.as_deref().unwrap_or(if has_extension(".tsv") { "\t" } else { "," });
        checked(TextFormat {
            field_end: mark("--delimiter", delimiter)?,
            is_field_end_given: self.delimiter.is_some(),
            quote: (!self.quote.is_empty()).then(|| mark("--quote", &self.quote)).transpose()?,
            first_row: self.first_row,
            has_header: !self.no_header,
            skips_empty_rows: true,
            encoding: encoding_named(&self.encoding)?,
            has_decimal_comma: self.decimal_separator == ",",
            ..TextFormat::csv(dates, &FLAG_NAMES)
        })
    }

    fn dataset(&self, format: Format, style: TextStyle) -> Result<Dataset> {
        let place = |file: &PathBuf| {
            if file.exists() && !file.is_file() && !file.is_dir() {
                bail!(WrongObjectType, "{} is neither a file nor a folder", file.display());
            }
            let path = file
                .canonicalize()
                .map_err(|error| sql_error!(IoError, "cannot read {}: {error}", file.display()))?;
            Ok(Place { store: Store::own_files(), location: Location::of_file(&path)? })
        };
        let notify = |notice: SqlError| {
            eprintln!("{notice}. {}", notice.detail.as_deref().unwrap_or_default())
        };
        let caller = Caller { style, notify: Arc::new(notify), ..Caller::default() };
        Dataset::new(
            self.files.iter().map(place).collect::<Result<_>>()?,
            Reach::Deep,
            format,
            caller,
        )
    }
}

/// `None` if there is no such table.
async fn existing_columns(
    client: &Client,
    table: &str,
    with_identity: bool,
) -> Result<Option<Vec<Column>>> {
    let query = "SELECT attname::text, atttypid, atttypmod, attnotnull FROM pg_catalog.pg_attribute
        WHERE attrelid = to_regclass($1) AND attnum > 0 AND attgenerated = ''
        AND ($2 OR attidentity <> 'a') ORDER BY attnum";
    let rows = client.query(query, &[&table, &with_identity]).await.map_err(failed)?;
    let columns = rows.iter().map(|row| {
        let ty =
            SqlType::from_oid(row.get(1)).map_or(SqlType::Text, |ty| ty.with_typmod(row.get(2)));
        Column { not_null: row.get(3), ..Column::new(row.get(0), ty) }
    });
    Ok((!rows.is_empty()).then(|| columns.collect()))
}

/// The table's column for each of the files'.
fn matched(found: Vec<Column>, existing: &[Column], table: &str) -> Result<Vec<Column>> {
    let column = |found: Column| match existing
        .iter()
        .find(|it| it.name.to_lowercase() == found.name.to_lowercase())
    {
        Some(column) => Some(Ok(Column { origin: found.origin, ..column.clone() })),
        None if found.origin == Origin::Folder => None,
        None => Some(Err(sql_error!(
            UndefinedColumn,
            "table {table} has no column \"{}\"",
            found.name
        )
        .hint("The first row must name columns. Give --first-row after a title, or --no-header."))),
    };
    found.into_iter().filter_map(column).collect()
}

async fn send(client: &Client, table: &str, scan: &Scan) -> Result<u64> {
    let list = scan.columns.iter().map(|it| quote_identifier(&it.name)).join(", ");
    let statement = format!("COPY {table} ({list}) FROM STDIN");
    let wanted: Vec<usize> = (0..scan.columns.len()).collect();
    let mut batches = stream::iter(scan.read(&wanted, Vec::new(), 1)?.lanes).flatten();
    let mut sink = pin!(client.copy_in(&statement).await.map_err(failed)?);
    let mut meter = Meter::default();
    while let Some(batch) = batches.try_next().await? {
        sink.send(std::io::Cursor::new(copy_text(&batch, &scan.columns))).await.map_err(failed)?;
        meter.show(&scan.progress);
    }
    sink.finish().await.map_err(failed)
}

fn copy_text(batch: &RecordBatch, columns: &[Column]) -> Vec<u8> {
    let (style, mut text, mut value) = (TextStyle::default(), Vec::new(), Vec::new());
    let writers = batch.columns().iter().zip(columns);
    let writers: Vec<_> =
        writers.map(|(array, it)| (array, TextWriter::new(array, &it.ty, &style))).collect();
    for row in 0..batch.num_rows() {
        for (array, writer) in &writers {
            match array.is_null(row) {
                true => text.extend(b"\\N"),
                false => writer.write(row, &mut value),
            }
            for byte in value.drain(..) {
                match byte {
                    b'\\' => text.extend(b"\\\\"),
                    b'\t' => text.extend(b"\\t"),
                    b'\n' => text.extend(b"\\n"),
                    b'\r' => text.extend(b"\\r"),
                    other => text.push(other),
                }
            }
            text.push(b'\t');
        }
        text.pop();
        text.push(b'\n');
    }
    text
}

/// One line that a terminal rewrites; elsewhere, a line for each tenth.
#[derive(Default)]
struct Meter {
    shown_percent: u64,
}

impl Meter {
    fn show(&mut self, progress: &Progress) {
        let percent = (100 * progress.bytes.load(Relaxed)
            / progress.bytes_total.load(Relaxed).max(1))
        .min(100);
        let (step, ending) =
            if std::io::stderr().is_terminal() && percent < 100 { (1, '\r') } else { (10, '\n') };
        if percent / step > self.shown_percent / step {
            eprint!("{percent:3}%  {} rows{ending}", progress.rows.load(Relaxed));
            self.shown_percent = percent;
        }
    }
}
