//! Portals: statements with their parameters, whose rows a client takes at its own pace.

use std::rc::Rc;
use std::sync::Arc;

use threescore_binder::Parameters;
use threescore_syntax::Statement;
use threescore_types::{Result, SqlError, Value, bail, datetime, sql_error};
use threescore_wire::{Bind, Client, Formats};
use tokio::sync::Mutex;

use super::Session;
use super::dispatch::start_query;
use super::prepared::{PreparedStatement, check_result_type};
use super::response::{Columns, Response};
use super::row_locks::locking_clause;
use super::script::Delivery;
use super::state::CursorListing;
use super::tracking::settle;

pub(super) struct Portal {
    /// How many portals the session had opened before it.
    pub number: u64,
    pub columns: Option<Columns>,
    pub formats: Formats,
    /// Only a portal with a name has one.
    pub listing: Option<Arc<CursorListing>>,
    pub work: Work,
}

#[derive(Clone)]
pub(super) enum Work {
    Waiting(Arc<PreparedStatement>, Parameters),
    /// Shared with the result of a FETCH, which draws on it as it is sent.
    Started(Rc<Mutex<Response>>),
    Finished,
}

impl Work {
    pub fn started(response: Response) -> Self {
        Self::Started(Rc::new(Mutex::new(response)))
    }
}

impl Portal {
    pub fn is_holdable(&self) -> bool {
        self.listing.as_ref().is_some_and(|listing| listing.holdable)
    }
}

impl Session {
    pub(super) fn open_portal(
        &mut self,
        listing: CursorListing,
        columns: Option<Columns>,
        formats: Formats,
        work: Work,
    ) -> Result<()> {
        let name = listing.name.clone();
        let listing = (!name.is_empty()).then(|| Arc::new(listing));
        if let Some(listing) = &listing {
            if self.portals.contains_key(&name) {
                bail!(DuplicateCursor, "cursor \"{name}\" already exists");
            }
            let mut cursors = self.state.cursors.lock();
            if cursors.len() > 2 * self.portals.len() {
                cursors.retain(|cursor| cursor.strong_count() > 0);
            }
            cursors.push(Arc::downgrade(listing));
        }
        let number = self.portals_opened;
        self.portals_opened += 1;
        self.portals.insert(name, Portal { number, columns, formats, listing, work });
        Ok(())
    }

    pub(super) fn bind_portal(&mut self, bind: Bind) -> Result<()> {
        let prepared = self.prepared_statement(&bind.statement)?;
        if let Some(parsed) = &prepared.parsed {
            self.begin_watch(&parsed.text, parsed.source.text());
        }
        self.block();
        self.require_usable(prepared.statement())?;
        let parameters = self.read_parameters(&bind, &prepared)?;
        let columns = self.result_columns(&prepared)?;
        if let Some(columns) = &columns
            && let Some(count) = bind.result_formats.mismatch(columns.len())
        {
            bail!(
                ProtocolViolation,
                "bind message has {count} result formats but query has {} columns",
                columns.len()
            );
        }
        let work = match prepared.parsed.as_ref().map(|parsed| (&parsed.statement, parsed)) {
            // A query reads the data as they are now, however late its rows are asked for.
            Some((Statement::Query(query), parsed)) if locking_clause(query).is_none() => {
                let tracker = self.begin_request(parsed);
                let started = self.statement_context(parameters).and_then(|mut context| {
                    let response = start_query(&mut context, query, &parsed.source)?;
                    check_result_type(columns.as_ref(), &response).map(|()| response)
                });
                Work::started(settle(tracker, started)?)
            }
            _ => Work::Waiting(Arc::clone(&prepared), parameters),
        };
        let text = prepared.parsed.as_ref().filter(|_| !bind.portal.is_empty());
        let listing = CursorListing {
            statement: text.map(|parsed| parsed.text.clone()).unwrap_or_default(),
            name: bind.portal,
            holdable: false,
            binary: false,
            scrollable: false,
            created: datetime::now(),
        };
        self.open_portal(listing, columns, bind.result_formats, work)
    }

    fn read_parameters(&mut self, bind: &Bind, prepared: &PreparedStatement) -> Result<Parameters> {
        let (types, given) = (&prepared.parameter_types, bind.parameters.len());
        if let Some(count) = bind.parameter_formats.mismatch(given) {
            bail!(
                ProtocolViolation,
                "bind message has {count} parameter formats but {given} parameters"
            );
        }
        if given != types.len() {
            bail!(
                ProtocolViolation,
                "bind message supplies {given} parameters, but prepared statement \"{}\" requires {}",
                bind.statement,
                types.len()
            );
        }
        if types.is_empty() {
            return Ok(Parameters::none());
        }
        let context = self.statement_context(Parameters::none())?;
        let values = bind.parameters.iter().zip(types).enumerate().map(|(index, (bytes, ty))| {
            let Some(bytes) = bytes else { return Ok(Value::Null) };
            (bind.parameter_formats.of(index).parse(bytes, ty, &context.functions().style))
                .map_err(|error| error.context(format!("parameter ${}", index + 1)))
        });
        Ok(Parameters::with_values(types.clone(), values.collect::<Result<_>>()?))
    }

    pub(super) fn portal_description(&self, name: &str) -> Result<(Option<Columns>, Formats)> {
        let portal = self.portals.get(name).ok_or_else(|| no_portal(name))?;
        Ok((portal.columns.clone(), portal.formats.clone()))
    }

    pub(super) async fn execute_portal(
        &mut self,
        name: &str,
        rows_max: usize,
        client: &mut Client,
    ) -> Result<()> {
        let (columns, formats) = self.portal_description(name)?;
        let response = match self.replace_work(name, Work::Finished) {
            Work::Waiting(prepared, parameters) => {
                let Some(parsed) = &prepared.parsed else {
                    client.outbox().empty_query();
                    return Ok(());
                };
                if let Some(script) = self.script_of(parsed) {
                    let delivery = Delivery::Portal(columns, formats);
                    return self.run_script(&script, parameters, delivery, client).await;
                }
                let response = self.run(parsed, parameters, client).await?;
                check_result_type(columns.as_ref(), &response)?;
                Rc::new(Mutex::new(response))
            }
            Work::Started(response) => self.require_usable(None).map(|()| response)?,
            Work::Finished => {
                bail!(ObjectNotInPrerequisiteState, "portal \"{name}\" cannot be run")
            }
        };
        if columns.is_some() {
            self.replace_work(name, Work::Started(Rc::clone(&response)));
        }
        if let Some(block) = &mut self.block {
            block.has_company = true;
        }
        let mut response = response.lock().await;
        let rows = response.send(rows_max, &formats, client).await?;
        if rows == rows_max {
            client.outbox().portal_suspended();
        } else {
            self.complete(&response.tag(rows), client.outbox());
        }
        Ok(())
    }

    /// The portal may be gone: a COMMIT closes the one that it runs in.
    fn replace_work(&mut self, name: &str, work: Work) -> Work {
        (self.portals.get_mut(name))
            .map_or(Work::Finished, |portal| std::mem::replace(&mut portal.work, work))
    }
}

fn no_portal(name: &str) -> SqlError {
    sql_error!(InvalidCursorName, "portal \"{name}\" does not exist")
}
