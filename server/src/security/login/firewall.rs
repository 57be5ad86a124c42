//! Which addresses may try to log in: loopback, and those that a rule names.

use std::net::IpAddr;

use parking_lot::RwLock;
use serde::{Deserialize, Serialize};
use threescore_storage::{ServerRecord, Warehouse};
use threescore_types::{Result, bail, datetime, sql_error};

/// As in Synapse.
const RULES_MAX: usize = 256;
const NAME_BYTES_MAX: usize = 128;

#[derive(Clone, Serialize, Deserialize)]
pub struct Rule {
    pub id: i32,
    pub name: String,
    pub first: IpAddr,
    pub last: IpAddr,
    /// Microseconds since 1970. A rule of the configuration file has neither, and a negative id.
    pub created: Option<i64>,
    pub modified: Option<i64>,
}

pub struct Firewall {
    configured: Vec<Rule>,
    stored: RwLock<Vec<Rule>>,
}

impl Firewall {
    pub fn load(config: &threescore_config::Firewall, warehouse: &Warehouse) -> Result<Self> {
        Ok(Self::new(config, warehouse.server_record(ServerRecord::FirewallRules)?))
    }

    fn new(config: &threescore_config::Firewall, stored: Vec<Rule>) -> Self {
        let configured = (1..).zip(&config.rules).map(|(number, (name, network)): (i32, _)| Rule {
            id: -number,
            name: name.clone(),
            first: network.network(),
            last: network.broadcast(),
            created: None,
            modified: None,
        });
        Self { configured: configured.collect(), stored: RwLock::new(stored) }
    }

    pub fn rules(&self) -> Vec<Rule> {
        [&self.configured[..], &self.stored.read()].concat()
    }

    pub fn admit(&self, address: IpAddr) -> Result<()> {
        // A socket of IPv6 reports a client of IPv4 in its own notation.
        let address = address.to_canonical();
        let covers = |rule: &Rule| (rule.first..=rule.last).contains(&address);
        if address.is_loopback() || self.configured.iter().chain(&*self.stored.read()).any(covers) {
            return Ok(());
        }
        Err(sql_error!(
            InvalidAuthorizationSpecification,
            "client with address {address} is not allowed to connect"
        )
        .hint("An administrator can admit it with sp_set_firewall_rule, or in firewall.rules."))
    }

    pub fn set(&self, warehouse: &Warehouse, name: &str, first: &str, last: &str) -> Result<()> {
        let (first, last, now) = (address(first)?, address(last)?, Some(datetime::now()));
        if first.is_ipv4() != last.is_ipv4() || first > last {
            bail!(InvalidParameterValue, "{first} to {last} is not a range of addresses");
        }
        if !(1..=NAME_BYTES_MAX).contains(&name.len()) {
            bail!(InvalidName, "a firewall rule's name has 1 to {NAME_BYTES_MAX} bytes");
        }
        self.change(warehouse, name, |rules, old| {
            if rules.len() >= RULES_MAX {
                bail!(ProgramLimitExceeded, "there can be at most {RULES_MAX} firewall rules");
            }
            let next = rules.iter().map(|rule| rule.id).max().unwrap_or(0) + 1;
            let (id, created) = old.map_or((next, now), |old| (old.id, old.created));
            rules.push(Rule { id, name: name.to_owned(), first, last, created, modified: now });
            Ok(())
        })
    }

    pub fn delete(&self, warehouse: &Warehouse, name: &str) -> Result<()> {
        self.change(warehouse, name, |_, old| match old {
            Some(_) => Ok(()),
            None => bail!(UndefinedObject, "firewall rule \"{name}\" does not exist"),
        })
    }

    /// `edit` is given the rule of this name, and the others.
    fn change(
        &self,
        warehouse: &Warehouse,
        name: &str,
        edit: impl FnOnce(&mut Vec<Rule>, Option<Rule>) -> Result<()>,
    ) -> Result<()> {
        let is_named = |rule: &Rule| rule.name.eq_ignore_ascii_case(name);
        if self.configured.iter().any(is_named) {
            bail!(CantChangeRuntimeParam, "firewall rule \"{name}\" is in the configuration file");
        }
        let mut stored = self.stored.write();
        let mut rules = stored.clone();
        let old = rules.iter().position(is_named).map(|at| rules.remove(at));
        edit(&mut rules, old)?;
        warehouse.put_server_record(ServerRecord::FirewallRules, &rules)?;
        *stored = rules;
        Ok(())
    }
}

fn address(text: &str) -> Result<IpAddr> {
    (text.trim().parse().map(|address: IpAddr| address.to_canonical()))
        .map_err(|_| sql_error!(InvalidParameterValue, "\"{text}\" is not an IP address"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_loopback_and_the_ranges_with_their_ends_are_admitted() {
        let rules = [("six".to_owned(), "2001:db8::/64".parse().unwrap())].into();
        let (first, last) = (address("192.0.2.10").unwrap(), address("192.0.2.20").unwrap());
        let stored =
            Rule { id: 1, name: "four".into(), first, last, created: None, modified: None };
        let firewall = Firewall::new(&threescore_config::Firewall { rules }, vec![stored]);
        let verdict =
            |text: &str| firewall.admit(text.parse().unwrap()).map_err(|it| it.state.code());
        for admitted in
            ["127.0.0.1", "::1", "192.0.2.10", "192.0.2.20", "::ffff:192.0.2.15", "2001:db8::ffff"]
        {
            assert_eq!(verdict(admitted), Ok(()), "{admitted}");
        }
        for refused in ["192.0.2.9", "192.0.2.21", "::c000:20f", "2001:db8:0:1::"] {
            assert_eq!(verdict(refused), Err("28000"), "{refused}");
        }
    }
}
