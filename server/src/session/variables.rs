//! SET, RESET, SHOW and DISCARD.

use threescore_binder::Parameters;
use threescore_syntax::Discard;
use threescore_types::Result;

use super::Session;
use super::response::{Columns, Response, text_columns};
use super::state::DrawnValues;
use crate::ddl;
use crate::settings::{join_values, unrecognized};

impl Session {
    pub(super) fn set(
        &mut self,
        name: &str,
        values: Option<&[String]>,
        local: bool,
    ) -> Result<Response> {
        if local {
            self.expect_block("SET LOCAL");
        }
        let value = values.map(|values| join_values(name, values)).transpose()?;
        let transaction = self.block().transaction.clone();
        crate::security::check_setting(&self.state, &transaction, name, value.as_deref())?;
        self.state.settings.lock().set(name, value.as_deref(), local)?;
        Ok(Response::done("SET"))
    }

    pub(super) fn reset(&mut self, name: Option<&str>) -> Result<Response> {
        let mut settings = self.state.settings.lock();
        match name {
            Some(name) => settings.set(name, None, false)?,
            None => {
                // RESET ALL leaves alone who the session acts as.
                let before = settings.current();
                settings.reset_all();
                for name in ["session_authorization", "role"] {
                    settings.set(name, Some(before.get(name)), false)?;
                }
            }
        }
        Ok(Response::done("RESET"))
    }

    pub(super) fn show_columns(&self, name: Option<&str>) -> Result<Columns> {
        Ok(match name {
            Some(name) => text_columns(&[&self.setting(name)?.0]),
            None => text_columns(&["name", "setting", "description"]),
        })
    }

    pub(super) fn show(&self, name: Option<&str>) -> Result<Response> {
        let values = match name {
            Some(name) => vec![vec![self.setting(name)?.1]],
            None => {
                let all = self.state.settings.lock().list().into_iter();
                let (names, values, descriptions) = all
                    .map(|(it, value)| (it.name.to_owned(), value, it.description.to_owned()))
                    .collect();
                vec![names, values, descriptions]
            }
        };
        Response::text("SHOW", self.show_columns(name)?, values)
    }

    fn setting(&self, name: &str) -> Result<(String, String)> {
        self.state.settings.lock().show(name).ok_or_else(|| unrecognized(name))
    }

    pub(super) fn discard(&mut self, what: Discard) -> Result<Response> {
        if what == Discard::All {
            self.require_no_block("DISCARD ALL")?;
            self.state.security.revert_all()?;
            self.reset(Some("session_authorization"))?;
            self.reset(Some("role"))?;
            self.close_cursor(None)?;
            self.deallocate(None)?;
            self.reset(None)?;
            self.state.script.lock().discard_context();
        }
        if matches!(what, Discard::All | Discard::Temporary) {
            ddl::drop_temporary_objects(&self.statement_context(Parameters::none())?.transaction)?;
        }
        if matches!(what, Discard::All | Discard::Sequences) {
            *self.state.drawn.lock() = DrawnValues::default();
        }
        Ok(Response::done(match what {
            Discard::All => "DISCARD ALL",
            // No plan is ever kept.
            Discard::Plans => "DISCARD PLANS",
            Discard::Sequences => "DISCARD SEQUENCES",
            Discard::Temporary => "DISCARD TEMP",
        }))
    }
}
