//! What a statement answers: a command tag, and perhaps rows.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringViewArray};
use futures::stream::{self, LocalBoxStream, StreamExt};
use threescore_binder::Field;
use threescore_types::{Result, SqlType, TextStyle, Value, array_of, batch_of};
use threescore_wire::{Client, Column, Format, Formats};

use super::rows::Rows;
use crate::requests::Tracker;

pub(super) type Columns = Arc<[Column]>;
pub(super) type Batches = LocalBoxStream<'static, Result<RecordBatch>>;

pub(super) struct Response {
    tag: Tag,
    pub table: Option<ResultTable>,
    /// For the simple protocol, in which only a cursor can ask for binary.
    pub format: Format,
    /// Its request ends with the last row.
    pub tracker: Option<Tracker>,
}

pub(super) enum Tag {
    Fixed(String),
    /// This word, then the number of rows sent.
    Counting(&'static str),
}

pub(super) struct ResultTable {
    pub columns: Columns,
    pub rows: Rows,
    pub style: TextStyle,
}

impl Response {
    pub fn done(tag: impl Into<String>) -> Self {
        Self { tag: Tag::Fixed(tag.into()), table: None, format: Format::Text, tracker: None }
    }

    pub fn rows(tag: Tag, columns: Columns, batches: Batches, style: TextStyle) -> Self {
        let table = ResultTable { columns, rows: Rows::new(batches), style };
        Self { tag, table: Some(table), format: Format::Text, tracker: None }
    }

    /// A small result of text, given column by column.
    pub fn text(tag: &str, columns: Columns, values: Vec<Vec<String>>) -> Result<Self> {
        let arrays = (columns.iter().zip(values)).map(|(column, values)| {
            (&column.name, Arc::new(StringViewArray::from(values)) as ArrayRef)
        });
        let batches = stream::iter([Ok(RecordBatch::try_from_iter(arrays)?)]).boxed_local();
        Ok(Self::rows(Tag::Fixed(tag.to_owned()), columns, batches, TextStyle::default()))
    }

    /// A small result, given row by row.
    pub fn values(
        tag: Tag,
        columns: Columns,
        rows: &[Vec<Value>],
        style: TextStyle,
    ) -> Result<Self> {
        let arrays = (columns.iter().enumerate())
            .map(|(at, column)| array_of(rows.iter().map(|row| &row[at]), &column.ty));
        let batch = batch_of(arrays.collect::<Result<_>>()?, rows.len());
        Ok(Self::rows(tag, columns, stream::iter([batch]).boxed_local(), style))
    }

    pub fn columns(&self) -> Option<&Columns> {
        self.table.as_ref().map(|table| &table.columns)
    }

    pub fn tag(&self, rows_sent: usize) -> String {
        match &self.tag {
            Tag::Fixed(tag) => tag.clone(),
            Tag::Counting(word) => format!("{word} {rows_sent}"),
        }
    }

    /// Sends up to `rows_max` more rows, and says how many there were.
    pub async fn send(
        &mut self,
        rows_max: usize,
        formats: &Formats,
        client: &mut Client,
    ) -> Result<usize> {
        let sent = self.send_rows(rows_max, formats, client).await;
        self.tracker =
            self.tracker.take().and_then(|tracker| tracker.after_sending(&sent, rows_max));
        sent
    }

    async fn send_rows(
        &mut self,
        rows_max: usize,
        formats: &Formats,
        client: &mut Client,
    ) -> Result<usize> {
        let Some(ResultTable { columns, rows, style }) = &mut self.table else { return Ok(0) };
        let mut sent = 0;
        while sent < rows_max
            && let Some(batch) = rows.next(rows_max - sent).await?
        {
            client.send_rows(&batch, columns, formats, style).await?;
            sent += batch.num_rows();
        }
        Ok(sent)
    }
}

pub(super) fn columns_of(fields: Vec<Field>) -> Columns {
    let column = |field: Field| Column {
        name: field.name,
        ty: field.ty,
        typmod: field.typmod,
        origin: (field.table_oid, field.column_number),
    };
    fields.into_iter().map(column).collect()
}

pub(super) fn text_columns(names: &[&str]) -> Columns {
    names.iter().map(|name| Column::new(*name, SqlType::Text)).collect()
}

pub(super) fn typed_columns(columns: &[(&str, SqlType)]) -> Columns {
    columns.iter().map(|(name, ty)| Column::new(*name, ty.clone())).collect()
}
