//! Threat alerts: what in a login or a statement deserves a look.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::Duration;

use jiff::Timestamp;
use moka::sync::Cache;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use threescore_storage::{Oid, ServerRecord};
use threescore_syntax::without_secrets;
use threescore_types::Result;

use super::injection::{Finding, examine};
use super::{Event, clip};
use crate::server::Server;

/// Failed logins from one address that make an attack.
const BRUTE_FORCE_FAILURES: u32 = 10;
const UNSEEN_DAYS: i64 = 60;
const DAY_SECONDS: i64 = 24 * 3600;
/// The same alert is raised at most once in this time.
const REPEAT_AFTER: Duration = Duration::from_secs(600);
const RECENT_ALERTS_MAX: u64 = 10_000;
const QUOTED_BYTES_MAX: usize = 1000;
const ATTACK_TOOLS: &[&str] =
    &["sqlmap", "havij", "sqlninja", "metasploit", "hydra", "medusa", "ncrack", "nmap", "patator"];

pub struct Threats {
    /// By database, address and cause.
    recent: Cache<(Oid, IpAddr, String), ()>,
    sightings_turn: Mutex<()>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Alert {
    pub alert_time: String,
    pub alert_type: String,
    pub severity: String,
    pub login_name: String,
    pub client_ip: IpAddr,
    pub details: String,
}

/// The day on which each login and each address last entered a database.
type Sightings = BTreeMap<String, i64>;

impl Default for Threats {
    fn default() -> Self {
        let recent = Cache::builder().max_capacity(RECENT_ALERTS_MAX).time_to_live(REPEAT_AFTER);
        Self { recent: recent.build(), sightings_turn: Mutex::default() }
    }
}

pub(super) fn alerts_log(database: Oid) -> String {
    format!("alerts-{database}")
}

fn raise(
    server: &Server,
    database: Oid,
    event: &Event,
    (kind, severity): (&str, &str),
    cause: &str,
) {
    let key = (database, event.client_ip, cause.to_owned());
    if !server.audit.threats.recent.entry(key).or_insert(()).is_fresh() {
        return;
    }
    let quoted =
        event.statement.as_deref().map(|text| format!(": {}", clip(text, QUOTED_BYTES_MAX)));
    let alert = Alert {
        alert_time: event.event_time.clone(),
        alert_type: kind.to_owned(),
        severity: severity.to_owned(),
        login_name: event.server_principal_name.clone(),
        client_ip: event.client_ip,
        details: format!("{cause}{}", quoted.unwrap_or_default()),
    };
    tracing::warn!(database = ?event.database_name, client = %event.client_ip, "threat alert: {kind}");
    server.audit.append(&alerts_log(database), &alert);
}

fn examine_application(server: &Server, database: Oid, event: &Event) {
    let name = event.application_name.to_ascii_lowercase();
    let mut words = name.split(|character: char| !character.is_ascii_alphabetic());
    if let Some(tool) = words.find(|word| ATTACK_TOOLS.contains(word)) {
        let cause = format!("The client calls itself {tool}, which is an attack tool");
        raise(server, database, event, ("HarmfulApplication", "high"), &cause);
    }
}

pub(super) fn examine_login(server: &Server, database: Oid, event: &Event, failures: u32) {
    let (login, address) = (&event.server_principal_name, event.client_ip);
    let raise = |kind, cause: String| raise(server, database, event, kind, &cause);
    examine_application(server, database, event);
    if failures >= BRUTE_FORCE_FAILURES {
        let cause = match (event.succeeded, server.warehouse.logins().named(login)) {
            (true, _) => format!("Login {login} succeeded after many failures"),
            (false, Some(_)) => format!("Many failed logins, as the valid user {login}"),
            (false, None) => "Many failed logins".to_owned(),
        };
        raise(("BruteForce", "high"), cause);
    }
    if !event.succeeded {
        return;
    }
    if server.config.audit.suspicious_networks.iter().any(|network| network.contains(&address)) {
        raise(("SuspiciousIpAnomaly", "medium"), "A login from a listed address".to_owned());
    }
    match note_sighting(server, database, login, address) {
        Ok(unseen) => (unseen.into_iter().zip(["PrincipalAnomaly", "DomainAnomaly"]))
            .filter_map(|(subject, kind)| Some((subject?, kind)))
            .for_each(|(subject, kind)| {
                raise(
                    (kind, "medium"),
                    format!("The {subject} was not seen in {UNSEEN_DAYS} days"),
                );
            }),
        Err(error) => tracing::error!(%error, "could not record who has logged in"),
    }
}

/// Gives the login, and the address, if it has not been seen lately.
pub fn note_sighting(
    server: &Server,
    database: Oid,
    login: &str,
    address: IpAddr,
) -> Result<[Option<String>; 2]> {
    let _turn = server.audit.threats.sightings_turn.lock();
    let (record, today) =
        (ServerRecord::Sightings(database), Timestamp::now().as_second() / DAY_SECONDS);
    let before: Sightings = server.warehouse.server_record(record)?;
    let mut seen = before.clone();
    seen.retain(|_, day| today - *day <= UNSEEN_DAYS);
    let unseen = [format!("login {login}"), format!("address {}", address.to_canonical())]
        .map(|subject| seen.insert(subject.clone(), today).is_none().then_some(subject));
    if seen != before {
        server.warehouse.put_server_record(record, &seen)?;
    }
    Ok(unseen)
}

pub(super) fn examine_statement(server: &Server, database: Oid, event: &Event, sent: &str) {
    examine_application(server, database, event);
    let is_malformed = event.sqlstate.as_deref() == Some("42601");
    let (kind, cause) = match examine(sent, is_malformed) {
        Some(Finding::Injection(cause)) => (("PotentialSqlInjection", "high"), cause),
        Some(Finding::Vulnerability(cause)) => (("VulnerabilityToSqlInjection", "medium"), cause),
        None => return,
    };
    let cause = format!("Login {} sent {cause}", event.server_principal_name);
    let event = Event { statement: Some(without_secrets(sent).into_owned()), ..event.clone() };
    raise(server, database, &event, kind, &cause);
}
