//! Synapse's procedures for role membership and the firewall.

use threescore_syntax::{MembershipChange, Role, Security, principal_name};
use threescore_types::{Result, Value, bail};

use super::login::firewall::Firewall;
use crate::context::StatementContext;
use crate::routine::{Action, Arguments, SystemProcedure};

pub const PROCEDURES: &[SystemProcedure] = &[
    SystemProcedure {
        name: "sp_addrolemember",
        parameters: &["rolename", "membername"],
        required: 2,
        columns: &[],
        run: Action::Security(|it| membership(it, MembershipChange::Add { admin: false })),
    },
    SystemProcedure {
        name: "sp_droprolemember",
        parameters: &["rolename", "membername"],
        required: 2,
        columns: &[],
        run: Action::Security(|it| membership(it, MembershipChange::Remove)),
    },
    SystemProcedure {
        name: "sp_set_firewall_rule",
        parameters: &["name", "start_ip_address", "end_ip_address"],
        required: 3,
        columns: &[],
        run: Action::Rows(set_rule),
    },
    SystemProcedure {
        name: "sp_delete_firewall_rule",
        parameters: &["name"],
        required: 1,
        columns: &[],
        run: Action::Rows(delete_rule),
    },
];

fn membership(arguments: &Arguments, change: MembershipChange) -> Result<Security> {
    let (role, member) = (principal_name(arguments.text(0)?), principal_name(arguments.text(1)?));
    Ok(Security::Membership { roles: vec![role], members: vec![Role::Named(member)], change })
}

fn firewall(context: &StatementContext) -> Result<&Firewall> {
    if !context.user().powers.superuser {
        bail!(InsufficientPrivilege, "permission denied to change the firewall");
    }
    context.require_writable("a change to the firewall")?;
    Ok(&context.session().server.gate.firewall)
}

fn set_rule(context: &StatementContext, arguments: &Arguments) -> Result<Vec<Vec<Value>>> {
    let (name, first, last) = (arguments.text(0)?, arguments.text(1)?, arguments.text(2)?);
    firewall(context)?.set(context.warehouse(), name, first, last).map(|()| Vec::new())
}

fn delete_rule(context: &StatementContext, arguments: &Arguments) -> Result<Vec<Vec<Value>>> {
    firewall(context)?.delete(context.warehouse(), arguments.text(0)?).map(|()| Vec::new())
}
