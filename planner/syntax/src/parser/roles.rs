//! Logins, users and roles, and the statements of security by their opening words.

use sqlparser::tokenizer::Token;
use threescore_types::{Result, SqlError, sql_error};

use super::reader::Reader;
use crate::{
    GrantAction, GrantTarget, MembershipChange, PrincipalSource, Protection, Role, RoleOption,
    RoleWord, Secret, Security, Statement, identifier, parse_name,
};

const ROLE_WORDS: &[(&str, RoleWord)] = &[
    ("role", RoleWord::Role),
    ("group", RoleWord::Role),
    ("user", RoleWord::User),
    ("login", RoleWord::Login),
];

const PROTECTIONS: &[(&str, Protection)] = &[
    ("set encryption", Protection::Encryption),
    ("set auditing", Protection::Auditing),
    ("set threat_detection", Protection::ThreatDetection),
];

const ATTRIBUTES: &[(&str, RoleOption)] = &[
    ("superuser", RoleOption::Superuser(true)),
    ("nosuperuser", RoleOption::Superuser(false)),
    ("login", RoleOption::Login(true)),
    ("nologin", RoleOption::Login(false)),
    ("enable", RoleOption::Login(true)),
    ("disable", RoleOption::Login(false)),
    ("inherit", RoleOption::Inherit(true)),
    ("noinherit", RoleOption::Inherit(false)),
    ("createrole", RoleOption::CreateRole(true)),
    ("nocreaterole", RoleOption::CreateRole(false)),
    ("createdb", RoleOption::CreateDatabase(true)),
    ("nocreatedb", RoleOption::CreateDatabase(false)),
];

impl Reader<'_> {
    /// Reads a statement of security, if one is next.
    pub(super) fn security(&mut self) -> Result<Option<Statement>> {
        let statement = if self.eat("grant") {
            self.grant(GrantAction::Grant { grantable: false })?
        } else if self.eat("deny") {
            self.grant(GrantAction::Deny)?
        } else if self.eat("revoke") {
            self.grant(GrantAction::Revoke)?
        } else if self.eat_any(&["execute as", "exec as"]) {
            self.execute_as()?
        } else if self.eat("revert") {
            Security::Revert
        } else if self.eat("alter authorization on") {
            return self.alter_authorization().map(Some);
        } else if self.eat("alter default privileges") {
            self.default_permissions()?
        } else if let Some(statement) = self.database_security()? {
            statement
        } else if self.eat("reassign owned by") {
            let from = self.list(Self::role)?;
            self.expect("to")?;
            Security::ReassignOwned { from, to: self.role()? }
        } else if self.eat("drop owned by") {
            Security::DropOwned { roles: self.list(Self::role)?, cascade: self.cascade() }
        } else if !self.at_any(&["create", "alter", "drop"]) {
            return Ok(None);
        } else if self.at_nth(1, "security policy") {
            self.policy()?
        } else if ROLE_WORDS.iter().any(|(word, _)| self.at_nth(1, word)) {
            self.role_statement()?
        } else {
            return Ok(None);
        };
        Ok(Some(Statement::Security(Box::new(statement))))
    }

    /// The forms of ALTER DATABASE that are about security, and the changes of keys.
    fn database_security(&mut self) -> Result<Option<Security>> {
        if self.eat("alter service master key regenerate") {
            return Ok(Some(Security::RegenerateServerKey));
        }
        if self.eat("alter database encryption key regenerate") {
            if self.eat("with algorithm") {
                self.expect_token(&Token::Eq)?;
                self.refuse("algorithm", &["aes_128", "aes_192", "triple_des_3key"])?;
                self.expect("aes_256")?;
            }
            return Ok(Some(Security::RegenerateDatabaseKey));
        }
        let mut phrases = PROTECTIONS.iter().map(|(phrase, _)| *phrase).chain(["owner to"]);
        if !self.at("alter database") || !phrases.any(|phrase| self.at_nth(3, phrase)) {
            return Ok(None);
        }
        self.expect("alter database")?;
        let name = self.name()?;
        if self.eat("owner to") {
            let target = GrantTarget::Databases(vec![name]);
            return Ok(Some(Security::SetOwner { target, owner: self.role()? }));
        }
        let protection = self.choice(PROTECTIONS)?;
        self.eat_token(&Token::Eq);
        let on = self.choice(&[("on", true), ("off", false)])?;
        let database = Some(name).filter(|name| name != "current");
        Ok(Some(Security::Protect { database, protection, on }))
    }

    fn execute_as(&mut self) -> Result<Security> {
        self.refuse("EXECUTE AS", &["login", "caller"])?;
        self.expect("user")?;
        self.expect_token(&Token::Eq)?;
        let user = principal_name(&self.string()?);
        Ok(Security::ExecuteAs { user, no_revert: self.eat("with no revert") })
    }

    fn role_statement(&mut self) -> Result<Security> {
        let verb = identifier(&self.label()?);
        let word = self.choice(ROLE_WORDS)?;
        if self.at("mapping for") {
            return Err(self.here(SqlError::unsupported("a user mapping")));
        }
        match verb.as_str() {
            "create" => self.create_role(word),
            "alter" => self.alter_role(word),
            _ => {
                let if_exists = self.eat("if exists");
                Ok(Security::DropRoles { word, if_exists, names: self.list(Self::name)? })
            }
        }
    }

    fn create_role(&mut self, word: RoleWord) -> Result<Security> {
        let name = self.name()?;
        let mut source = match word {
            RoleWord::Role if self.eat("authorization") => {
                PrincipalSource::Role { owner: self.role()? }
            }
            RoleWord::User if self.eat_any(&["for login", "from login"]) => {
                PrincipalSource::Login(self.name()?)
            }
            RoleWord::User if self.eat("without login") => PrincipalSource::NoLogin,
            RoleWord::User if self.at("with default_schema") => {
                PrincipalSource::Login(name.clone())
            }
            RoleWord::User if self.eat("from external provider") => {
                PrincipalSource::External { group: !name.contains('@') }
            }
            _ => {
                self.refuse("CREATE LOGIN ...", &["from"])?;
                return Ok(Security::CreateRole { word, name, options: self.role_options()? });
            }
        };
        let mut default_schema = None;
        let mut more = word == RoleWord::User && self.eat("with");
        while more {
            if let PrincipalSource::External { group } = &mut source
                && self.eat("type")
            {
                self.expect_token(&Token::Eq)?;
                *group = self.choice(&[("e", false), ("x", true)])?;
            } else {
                self.expect("default_schema")?;
                default_schema = self.assigned_name()?;
            }
            more = self.eat_token(&Token::Comma);
        }
        Ok(Security::CreatePrincipal { name, source, default_schema })
    }

    fn alter_role(&mut self, word: RoleWord) -> Result<Security> {
        self.refuse("ALTER ROLE", &["all"])?;
        let role = self.role()?;
        self.refuse("ALTER ROLE ...", &["in database"])?;
        let change = self.eat_choice(&[
            ("add member", MembershipChange::Add { admin: false }),
            ("add user", MembershipChange::Add { admin: false }),
            ("drop member", MembershipChange::Remove),
            ("drop user", MembershipChange::Remove),
        ]);
        if let Some(change) = change {
            let Role::Named(role) = role else { return Err(self.unexpected()) };
            let members = self.list(Self::role)?;
            return Ok(Security::Membership { roles: vec![role], members, change });
        }
        let options = if self.eat("rename to") {
            vec![RoleOption::Rename(self.name()?)]
        } else if self.eat("reset") {
            vec![RoleOption::Setting { name: self.setting_or_all()?, values: None }]
        } else if self.eat("set") {
            let Statement::Set { name, values, .. } = self.set()? else {
                return Err(self.unexpected());
            };
            vec![RoleOption::Setting { name: Some(name), values }]
        } else {
            self.role_options()?
        };
        Ok(Security::AlterRole { word, role, options })
    }

    /// PostgreSQL separates options by spaces, and Synapse by commas.
    fn role_options(&mut self) -> Result<Vec<RoleOption>> {
        self.eat("with");
        let mut options: Vec<RoleOption> = Vec::new();
        while !self.at_end() {
            let position = self.source.position(self.mark());
            // No role has these attributes.
            if self.eat_any(&["noreplication", "nobypassrls"]) {
                continue;
            }
            let option = self.role_option()?;
            let kind = std::mem::discriminant(&option);
            if !matches!(option, RoleOption::Members { .. })
                && options.iter().any(|earlier| std::mem::discriminant(earlier) == kind)
            {
                let error = sql_error!(SyntaxError, "conflicting or redundant options");
                return Err(error.at(position));
            }
            options.push(option);
            self.eat_token(&Token::Comma);
        }
        Ok(options)
    }

    fn role_option(&mut self) -> Result<RoleOption> {
        self.refuse("role option", &["replication", "bypassrls", "unencrypted", "sid", "sysid"])?;
        self.refuse("login option", &["check_policy", "check_expiration", "must_change"])?;
        if self.at("login") && *self.peek_nth(1) == Token::Eq {
            self.advance();
            self.advance();
            return self.name().map(RoleOption::ForLogin);
        }
        if let Some(attribute) = self.eat_choice(ATTRIBUTES) {
            return Ok(attribute);
        }
        Ok(if self.eat_any(&["password", "encrypted password"]) {
            RoleOption::Password((!self.eat("null")).then(|| self.secret()).transpose()?)
        } else if self.eat("old_password") {
            RoleOption::OldPassword(self.secret()?)
        } else if self.eat("connection limit") {
            RoleOption::ConnectionLimit(self.integer()?)
        } else if self.eat("valid until") {
            RoleOption::ValidUntil(self.string()?)
        } else if self.eat_any(&["in role", "in group"]) {
            RoleOption::InRoles(self.list(Self::name)?)
        } else if let Some(admin) =
            self.eat_choice(&[("role", false), ("user", false), ("admin", true)])
        {
            RoleOption::Members { members: self.list(Self::role)?, admin }
        } else if self.eat("default_schema") {
            RoleOption::DefaultSchema(self.assigned_name()?)
        } else {
            self.expect("name")?;
            self.expect_token(&Token::Eq)?;
            RoleOption::Rename(self.name()?)
        })
    }

    /// `= name` or `= NULL`.
    fn assigned_name(&mut self) -> Result<Option<String>> {
        self.expect_token(&Token::Eq)?;
        (!self.eat("null")).then(|| self.name()).transpose()
    }

    /// The usual error would quote what may be a password without its quotes.
    fn secret(&mut self) -> Result<Secret> {
        self.eat_token(&Token::Eq);
        let error = self.here(sql_error!(SyntaxError, "a password must be a quoted string"));
        self.eat_string().map(Secret).ok_or(error)
    }
}

/// The principal that a string names. It folds like an identifier, yet needs no quotes.
pub fn principal_name(text: &str) -> String {
    match parse_name(text).as_deref() {
        Ok([name]) if text.starts_with(['"', '[']) => name.clone(),
        _ => text.to_ascii_lowercase(),
    }
}
