//! GRANT, DENY and REVOKE, owners, security policies and masks.

use sqlparser::tokenizer::Token;
use threescore_types::{Result, SqlError, bail};

use super::reader::Reader;
use crate::{
    GrantAction, GrantTarget, MembershipChange, ObjectClass, PermissionChange, PolicyChange,
    Security, Statement, WrittenPermission, ast, identifier,
};

const CLASSES: &[(&str, ObjectClass)] = &[
    ("table", ObjectClass::Table),
    ("sequence", ObjectClass::Sequence),
    ("function", ObjectClass::Routine),
    ("procedure", ObjectClass::Routine),
    ("routine", ObjectClass::Routine),
];

const PLURAL_CLASSES: &[(&str, ObjectClass)] = &[
    ("tables", ObjectClass::Table),
    ("sequences", ObjectClass::Sequence),
    ("functions", ObjectClass::Routine),
    ("procedures", ObjectClass::Routine),
    ("routines", ObjectClass::Routine),
];

const UNSUPPORTED_TARGETS: &[&str] =
    &["domain", "foreign", "language", "large object", "parameter", "tablespace", "type"];

/// The first words of permissions. Any other word after GRANT names a role.
const PERMISSION_WORDS: &[&str] = &[
    "administer bulk",
    "administer database",
    "all",
    "alter",
    "backup database",
    "connect",
    "control",
    "create",
    "delete",
    "exec",
    "execute",
    "impersonate",
    "insert",
    "references",
    "select",
    "showplan",
    "take ownership",
    "temp",
    "temporary",
    "trigger",
    "truncate",
    "unmask",
    "update",
    "usage",
    "view",
];

impl Reader<'_> {
    /// What follows GRANT, DENY or REVOKE.
    pub(super) fn grant(&mut self, action: GrantAction) -> Result<Security> {
        let is_permission = self.at_any(PERMISSION_WORDS)
            || self.at("grant option for")
            || self.at_nth(1, "on")
            || action == GrantAction::Deny;
        if !is_permission {
            return self.membership(action);
        }
        let (mut change, (target, columns)) = self.permission_change(action, |reader| {
            let Some(target) = reader.after("on", Self::grant_target)? else {
                return Ok((GrantTarget::Databases(Vec::new()), Vec::new()));
            };
            Ok((target, reader.optional_tuple(Self::name)?))
        })?;
        for permission in &mut change.permissions {
            permission.columns.extend_from_slice(&columns);
        }
        Ok(Security::Permissions { change, target })
    }

    fn membership(&mut self, action: GrantAction) -> Result<Security> {
        let only_option = action == GrantAction::Revoke && self.eat("admin option for");
        let roles = self.list(Self::name)?;
        self.expect(if action == GrantAction::Revoke { "from" } else { "to" })?;
        let members = self.list(Self::role)?;
        let change = match action {
            GrantAction::Revoke if only_option => MembershipChange::RemoveAdminOption,
            GrantAction::Revoke => MembershipChange::Remove,
            _ => MembershipChange::Add { admin: self.eat("with admin option") },
        };
        // A membership does not rest on its grantor's, so there is no one to record or cascade to.
        self.after("granted by", Self::role)?;
        self.cascade();
        Ok(Security::Membership { roles, members, change })
    }

    fn permission_change<T>(
        &mut self,
        mut action: GrantAction,
        target: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<(PermissionChange, T)> {
        let revokes = action == GrantAction::Revoke;
        if revokes && self.eat("grant option for") {
            action = GrantAction::RevokeGrantOption;
        }
        let permissions = self.list(Self::permission)?;
        let target = target(self)?;
        if !(revokes && self.eat("from")) {
            self.expect("to")?;
        }
        let grantees = self.list(|reader| {
            reader.eat("group");
            reader.role()
        })?;
        if let GrantAction::Grant { grantable } = &mut action {
            *grantable = self.eat("with grant option");
        }
        self.eat_any(&["granted by current_user", "granted by current_role"]);
        let cascade = self.cascade();
        self.refuse("naming another grantor with", &["granted by", "as"])?;
        Ok((PermissionChange { action, permissions, grantees, cascade }, target))
    }

    fn permission(&mut self) -> Result<WrittenPermission> {
        self.refuse("the permission", &["take ownership"])?;
        let mut name = None;
        if !self.eat_any(&["all privileges", "all"]) {
            let mut words = vec![self.label()?.value];
            while matches!(self.peek(), Token::Word(_)) && !self.at_any(&["on", "to", "from"]) {
                words.push(self.label()?.value);
            }
            name = Some(words.join(" ").to_ascii_uppercase());
        }
        Ok(WrittenPermission { name, columns: self.optional_tuple(Self::name)? })
    }

    fn grant_target(&mut self) -> Result<GrantTarget> {
        if *self.peek_nth(1) == Token::DoubleColon {
            return self.scoped_target();
        }
        if self.eat("all") {
            let class = self.choice(PLURAL_CLASSES)?;
            self.expect("in schema")?;
            return Ok(GrantTarget::AllInSchemas { class, schemas: self.list(Self::name)? });
        }
        // A table may be called `schema`, `sequence` or `type`.
        let has_class = matches!(self.peek_nth(1), Token::Word(_))
            && !(self.at_nth(1, "to") || self.at_nth(1, "from"));
        let mut class = None;
        if has_class {
            self.refuse("a permission on", UNSUPPORTED_TARGETS)?;
            if self.eat("database") {
                return self.list(Self::name).map(GrantTarget::Databases);
            }
            if self.eat("schema") {
                return self.list(Self::name).map(GrantTarget::Schemas);
            }
            class = Some(self.choice(CLASSES)?);
        }
        let names = self.list(|reader| match class {
            Some(ObjectClass::Routine) => reader.routine_signature(),
            _ => reader.object_name(),
        })?;
        Ok(GrantTarget::Objects { class, names })
    }

    /// A name holds one routine, so its parameters' types choose nothing.
    fn routine_signature(&mut self) -> Result<ast::ObjectName> {
        let name = self.object_name()?;
        if self.eat_token(&Token::LParen) && !self.eat_token(&Token::RParen) {
            self.list(Self::data_type)?;
            self.expect_token(&Token::RParen)?;
        }
        Ok(name)
    }

    /// `CLASS::name`.
    fn scoped_target(&mut self) -> Result<GrantTarget> {
        let class = identifier(&self.label()?);
        self.expect_token(&Token::DoubleColon)?;
        Ok(match class.as_str() {
            "object" => GrantTarget::Objects { class: None, names: vec![self.object_name()?] },
            "schema" => GrantTarget::Schemas(vec![self.name()?]),
            "database" => GrantTarget::Databases(vec![self.name()?]),
            "user" | "role" => GrantTarget::Principal(self.name()?),
            other => bail!(FeatureNotSupported, "{}:: is not supported", other.to_uppercase()),
        })
    }

    /// What follows ALTER DEFAULT PRIVILEGES.
    pub(super) fn default_permissions(&mut self) -> Result<Security> {
        let (mut creators, mut schemas) = (Vec::new(), Vec::new());
        loop {
            if self.eat_any(&["for role", "for user"]) {
                creators = self.list(Self::role)?;
            } else if self.eat("in schema") {
                schemas = self.list(Self::name)?;
            } else {
                break;
            }
        }
        let grant = GrantAction::Grant { grantable: false };
        let action = self.choice(&[("grant", grant), ("revoke", GrantAction::Revoke)])?;
        let (change, class) = self.permission_change(action, |reader| {
            reader.expect("on")?;
            reader.refuse("a permission on", &["types"])?;
            if reader.eat("schemas") {
                Ok(ObjectClass::Schema)
            } else {
                reader.choice(PLURAL_CLASSES)
            }
        })?;
        Ok(Security::DefaultPermissions { creators, schemas, class, change })
    }

    /// What follows ALTER AUTHORIZATION ON.
    pub(super) fn alter_authorization(&mut self) -> Result<Statement> {
        let target = self.grant_target()?;
        self.expect("to")?;
        self.refuse("ALTER AUTHORIZATION TO", &["schema owner"])?;
        Ok(Statement::Security(Box::new(Security::SetOwner { target, owner: self.role()? })))
    }

    /// CREATE, ALTER or DROP SECURITY POLICY.
    pub(super) fn policy(&mut self) -> Result<Security> {
        let verb = identifier(&self.label()?);
        self.expect("security policy")?;
        if verb == "drop" {
            let if_exists = self.eat("if exists");
            return Ok(Security::DropPolicy { if_exists, name: self.object_name()? });
        }
        let (name, creates) = (self.object_name()?, verb == "create");
        let mut changes = Vec::new();
        let starts = |verb| self.at(verb) && (self.at_nth(1, "filter") || self.at_nth(1, "block"));
        if self.at("add") || ["alter", "drop"].into_iter().any(starts) {
            changes = self.list(|reader| reader.policy_filter(creates))?;
        }
        if self.at("with") && *self.peek_nth(1) == Token::LParen {
            self.advance();
            changes.extend(self.tuple(Self::policy_option)?.into_iter().flatten());
        }
        match creates {
            true => Ok(Security::CreatePolicy { name, changes }),
            false if changes.is_empty() => Err(self.unexpected()),
            false => Ok(Security::AlterPolicy { name, changes }),
        }
    }

    fn policy_filter(&mut self, only_add: bool) -> Result<PolicyChange> {
        let verbs = [("add", Some(false)), ("alter", Some(true)), ("drop", None)];
        let replace = self.choice(if only_add { &verbs[..1] } else { &verbs })?;
        self.refuse("a", &["block predicate"])?;
        self.eat("filter");
        self.expect("predicate")?;
        let Some(replace) = replace else {
            self.expect("on")?;
            return Ok(PolicyChange::DropFilter { table: self.object_name()? });
        };
        let function = self.object_name()?;
        let columns = self.parenthesized(|reader| match reader.peek() {
            Token::RParen => Ok(Vec::new()),
            _ => reader.list(Self::filter_argument),
        })?;
        self.expect("on")?;
        Ok(PolicyChange::Filter { function, columns, table: self.object_name()?, replace })
    }

    fn filter_argument(&mut self) -> Result<String> {
        let error = self.here(SqlError::unsupported("a filter's argument that is not a column"));
        match self.expression()? {
            ast::Expr::Identifier(column) => Ok(identifier(&column)),
            _ => Err(error),
        }
    }

    fn policy_option(&mut self) -> Result<Option<PolicyChange>> {
        let is_state = self.choice(&[("state", true), ("schemabinding", false)])?;
        self.expect_token(&Token::Eq)?;
        if !is_state {
            self.refuse("SCHEMABINDING =", &["off"])?;
        }
        let on = self.choice(&[("on", true), ("off", false)])?;
        Ok(is_state.then_some(PolicyChange::Enable(on)))
    }

    /// What follows MASKED: the text of the masking function.
    pub(super) fn masking_function(&mut self) -> Result<String> {
        self.expect("with")?;
        self.parenthesized(|reader| {
            reader.expect("function")?;
            reader.expect_token(&Token::Eq)?;
            reader.string()
        })
    }
}
