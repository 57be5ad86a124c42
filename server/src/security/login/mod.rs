//! The way in: firewall, then password or token, then the database's own say.

mod admission;
pub mod firewall;
mod issuer;
mod throttle;
mod token;

use std::time::Duration;

use threescore_config::Config;
use threescore_storage::Warehouse;
use threescore_types::{Result, SqlError, SqlState, datetime};
use threescore_wire::{Attempt, Bearer, Challenge, Verifier};

pub use self::admission::{Admitted, admit};
use self::firewall::Firewall;
use self::throttle::Throttle;
pub use self::token::TokenChecker;
use crate::server::Server;

pub struct Gate {
    pub firewall: Firewall,
    throttle: Throttle,
    tokens: Option<TokenChecker>,
}

impl Gate {
    pub fn new(config: &Config, warehouse: &Warehouse) -> Result<Self> {
        Ok(Self {
            firewall: Firewall::load(&config.firewall, warehouse)?,
            throttle: Throttle::default(),
            tokens: config.tokens.as_ref().map(TokenChecker::new).transpose()?,
        })
    }

    /// A login proves its password. Any other name, once there is an issuer, shows a token.
    pub fn challenge(&self, warehouse: &Warehouse, attempt: &Attempt) -> Result<Challenge> {
        self.firewall.admit(attempt.address.ip())?;
        let logins = warehouse.logins();
        Ok(match logins.named(&attempt.user) {
            None if self.tokens.is_some() => Challenge::Token,
            login => {
                let current =
                    login.filter(|it| it.valid_until.is_none_or(|end| end > datetime::now()));
                Challenge::Password(
                    current.and_then(|it| Verifier::from_text(it.verifier.as_ref()?)),
                )
            }
        })
    }

    pub fn delay(&self, attempt: &Attempt) -> Result<Duration> {
        self.throttle.delay(attempt)
    }

    pub fn check_token(&self, attempt: &Attempt, token: &str) -> Result<Bearer> {
        let checker = self.tokens.as_ref().ok_or_else(|| SqlError::internal("no issuer is set"))?;
        checker.check(&attempt.user, token)
    }
}

/// Takes note of how an attempt to log in has ended.
pub fn note_attempt(server: &Server, attempt: &Attempt, outcome: Result<&str, &SqlError>) {
    let throttle = &server.gate.throttle;
    let failures = match outcome {
        Ok(_) => throttle.succeed(attempt),
        Err(error) if error.state == SqlState::InvalidPassword => throttle.fail(attempt),
        // Clients connect once without a password, to learn whether they must ask for one.
        Err(error) if error.state == SqlState::ConnectionFailure => return,
        Err(_) => 0,
    };
    super::audit::record_login(server, attempt, outcome, failures);
}
