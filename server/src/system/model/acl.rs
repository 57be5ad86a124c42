//! Privileges as PostgreSQL's access control lists: `reader=r*w/admin`, held as text.

use threescore_storage::Oid;

use crate::system::Scope;
use crate::system::access::{Grant, Target};

/// In the order in which a list's letters come.
const LETTERS: [(char, &str); 12] = [
    ('a', "INSERT"),
    ('r', "SELECT"),
    ('w', "UPDATE"),
    ('d', "DELETE"),
    ('D', "TRUNCATE"),
    ('x', "REFERENCES"),
    ('t', "TRIGGER"),
    ('X', "EXECUTE"),
    ('U', "USAGE"),
    ('C', "CREATE"),
    ('T', "TEMPORARY"),
    ('c', "CONNECT"),
];

/// The privileges that there are on one kind of object, as letters.
pub const TABLE: &str = "arwdDxt";
pub const COLUMN: &str = "arwx";
pub const SEQUENCE: &str = "rwU";
pub const SCHEMA: &str = "UC";
pub const DATABASE: &str = "CTc";
pub const FUNCTION: &str = "X";
pub const USABLE: &str = "U";

pub fn privileges(letters: &str) -> impl Iterator<Item = &'static str> {
    LETTERS.iter().filter(|(letter, _)| letters.contains(*letter)).map(|(_, name)| *name)
}

/// What `role` has, given by `owner`.
pub fn granted(letters: &str, role: Option<Oid>, owner: Oid) -> impl Iterator<Item = Grant> {
    privileges(letters).map(move |privilege| Grant {
        grantee: role,
        grantor: owner,
        privilege,
        grantable: false,
    })
}

impl Scope<'_> {
    /// The grants on a target, less those that PostgreSQL has no such privilege for.
    pub(in crate::system) fn grants(&self, target: Target, letters: &str) -> Vec<Grant> {
        let mut grants = self.access.grants(target);
        grants.retain(|grant| privileges(letters).any(|name| name == grant.privilege));
        grants
    }

    /// NULL while nothing has been granted, as in PostgreSQL. Only a column has no owner.
    pub(in crate::system) fn acl(
        &self,
        target: Target,
        letters: &str,
        owner: Option<Oid>,
    ) -> Option<Vec<String>> {
        let grants = Some(self.grants(target, letters)).filter(|grants| !grants.is_empty())?;
        let owned = owner.into_iter().flat_map(|owner| granted(letters, Some(owner), owner));
        Some(self.acl_items(&owned.chain(grants).collect::<Vec<_>>()))
    }

    pub(in crate::system) fn acl_items(&self, grants: &[Grant]) -> Vec<String> {
        let mut parties = Vec::new();
        for grant in grants {
            if !parties.contains(&(grant.grantee, grant.grantor)) {
                parties.push((grant.grantee, grant.grantor));
            }
        }
        let item = |(grantee, grantor): (Option<Oid>, Oid)| {
            let mut item = grantee.map_or_else(String::new, |id| quoted(&self.role_name(id))) + "=";
            let theirs =
                || grants.iter().filter(|it| (it.grantee, it.grantor) == (grantee, grantor));
            for (letter, name) in LETTERS {
                let held = theirs().filter(|it| it.privilege == name).map(|it| it.grantable).max();
                item.extend(held.map(|_| letter));
                item.extend((held == Some(true)).then_some('*'));
            }
            format!("{item}/{}", quoted(&self.role_name(grantor)))
        };
        parties.into_iter().map(item).collect()
    }

    /// The grants that one item of a list stands for.
    pub(in crate::system) fn parse_acl_item(&self, item: &str) -> Option<Vec<Grant>> {
        let (grantee, rest) = match item.strip_prefix('=') {
            Some(rest) => (None, rest),
            None => self.roles().iter().find_map(|role| {
                let rest = item.strip_prefix(&quoted(&role.name))?.strip_prefix('=')?;
                Some((Some(role.id), rest))
            })?,
        };
        let (letters, grantor) = rest.split_once('/')?;
        let grantor = self.roles().iter().find(|role| quoted(&role.name) == grantor)?.id;
        let held = LETTERS.iter().filter(|(letter, _)| letters.contains(*letter));
        let grants = held.map(|&(letter, privilege)| {
            let grantable = letters.contains(&format!("{letter}*"));
            Grant { grantee, grantor, privilege, grantable }
        });
        Some(grants.collect())
    }
}

fn quoted(role: &str) -> String {
    if role.chars().all(|it| it.is_ascii_alphanumeric() || it == '_') {
        return role.to_owned();
    }
    format!("\"{}\"", role.replace('"', "\"\""))
}
