//! DECLARE, FETCH, MOVE and CLOSE.
//!
//! A cursor is a portal over a query's stream. Its snapshot never changes, so one declared WITH HOLD
//! simply goes on reading it after the commit.

use std::rc::Rc;
use std::sync::Arc;

use arrow::array::RecordBatch;
use futures::stream::{self, StreamExt, TryStreamExt};
use threescore_binder::Parameters;
use threescore_syntax::{Declare, Fetch, FetchDirection, Source};
use threescore_types::{Result, SqlError, datetime, sql_error};
use threescore_wire::{Format, Formats};
use tokio::sync::Mutex;

use super::dispatch::start_query;
use super::portal::Work;
use super::response::{Batches, Response, Tag};
use super::rows::{Rows, forward_only};
use super::state::CursorListing;
use super::{Session, row_locks};

/// How far back a SCROLL cursor can go.
const SCROLL_HISTORY_BYTES_MAX: usize = 1 << 30;
/// How far back a cursor can go that was declared neither SCROLL nor NO SCROLL.
const DEFAULT_HISTORY_BYTES_MAX: usize = 16 << 20;

impl Session {
    pub(super) async fn declare(
        &mut self,
        declare: &Declare,
        source: &Source,
        text: &str,
        parameters: Parameters,
    ) -> Result<Response> {
        if !declare.hold {
            self.require_block("DECLARE CURSOR")?;
        }
        let context = &mut self.statement_context(parameters)?;
        row_locks::take(context, &declare.query, source).await?;
        let mut response = start_query(context, &declare.query, source)?;
        response.format = if declare.binary { Format::Binary } else { Format::Text };
        if let Some(table) = &mut response.table {
            table.rows.keep_history(match declare.scroll {
                Some(true) => SCROLL_HISTORY_BYTES_MAX,
                Some(false) => 0,
                None => DEFAULT_HISTORY_BYTES_MAX,
            });
        }
        let listing = CursorListing {
            name: declare.name.clone(),
            statement: text.to_owned(),
            holdable: declare.hold,
            binary: declare.binary,
            scrollable: declare.scroll != Some(false),
            created: datetime::now(),
        };
        let (columns, formats) = (response.columns().cloned(), Formats::all(response.format));
        self.open_portal(listing, columns, formats, Work::started(response))?;
        Ok(Response::done("DECLARE CURSOR"))
    }

    pub(super) async fn fetch(&mut self, fetch: &Fetch) -> Result<Response> {
        let name = &fetch.cursor;
        let portal = self.portals.get(name).ok_or_else(|| no_cursor(name))?;
        let scrollable = portal.listing.as_ref().is_some_and(|listing| listing.scrollable);
        let not_a_query =
            || sql_error!(ObjectNotInPrerequisiteState, "portal \"{name}\" cannot be run");
        let Work::Started(cursor) = portal.work.clone() else { return Err(not_a_query()) };
        let mut held = cursor.lock().await;
        let format = held.format;
        let table = held.table.as_mut().ok_or_else(not_a_query)?;
        let columns = Arc::clone(&table.columns);
        let movement = Movement::new(fetch.direction, &mut table.rows, scrollable).await?;
        drop(held);

        let batches = movement.over(cursor);
        if fetch.move_only {
            let count =
                batches.try_fold(0, async |count, batch| Ok(count + batch.num_rows())).await?;
            return Ok(Response::done(format!("MOVE {count}")));
        }
        let style = self.context_without_snapshot(Parameters::none()).functions().style.clone();
        let mut response = Response::rows(Tag::Counting("FETCH"), columns, batches, style);
        response.format = format;
        Ok(response)
    }

    pub(super) fn close_cursor(&mut self, name: Option<&str>) -> Result<Response> {
        let Some(name) = name else {
            self.portals.clear();
            return Ok(Response::done("CLOSE CURSOR ALL"));
        };
        self.portals.remove(name).ok_or_else(|| no_cursor(name))?;
        Ok(Response::done("CLOSE CURSOR"))
    }
}

/// What is left to do of a FETCH.
#[derive(Clone, Copy)]
enum Movement {
    Forward(u64),
    Backward(u64),
    To(u64),
}

impl Movement {
    async fn new(direction: FetchDirection, rows: &mut Rows, scrollable: bool) -> Result<Self> {
        let here = rows.position();
        let movement = match direction {
            FetchDirection::Forward(0) | FetchDirection::Backward(0) => Self::To(here),
            FetchDirection::Forward(count) => Self::Forward(count),
            FetchDirection::ForwardAll => Self::Forward(u64::MAX),
            FetchDirection::Backward(count) => Self::Backward(count),
            FetchDirection::BackwardAll => Self::Backward(u64::MAX),
            FetchDirection::Relative(offset) => Self::To(here.saturating_add_signed(offset)),
            FetchDirection::Absolute(row @ 0..) => Self::To(row as u64),
            FetchDirection::Absolute(_) if !scrollable => return Err(forward_only()),
            FetchDirection::Absolute(from_end) => {
                rows.seek(u64::MAX).await?;
                Self::To(rows.position().saturating_add_signed(from_end))
            }
        };
        match movement {
            Self::Backward(_) if !scrollable => Err(forward_only()),
            Self::To(row) if !scrollable && row <= here && here > 0 => Err(forward_only()),
            _ => Ok(movement),
        }
    }

    /// The rows passed, taken from the cursor as they are wanted.
    fn over(self, cursor: Rc<Mutex<Response>>) -> Batches {
        let steps = stream::try_unfold((self, cursor), async |(movement, cursor)| {
            let step = match &mut cursor.lock().await.table {
                Some(table) => movement.step(&mut table.rows).await?,
                None => None,
            };
            Ok(step.map(|(batch, rest)| (batch, (rest, cursor))))
        });
        steps.boxed_local()
    }

    async fn step(self, rows: &mut Rows) -> Result<Option<(RecordBatch, Self)>> {
        Ok(match self {
            Self::Forward(0) | Self::Backward(0) => None,
            Self::Forward(count) => rows.next(count as usize).await?.map(|batch| {
                let rest = Self::Forward(count - batch.num_rows() as u64);
                (batch, rest)
            }),
            Self::Backward(count) => (rows.seek(rows.position().saturating_sub(1)).await?)
                .map(|row| (row, Self::Backward(count - 1))),
            Self::To(position) => rows.seek(position).await?.map(|row| (row, Self::Forward(0))),
        })
    }
}

fn no_cursor(name: &str) -> SqlError {
    sql_error!(InvalidCursorName, "cursor \"{name}\" does not exist")
}
