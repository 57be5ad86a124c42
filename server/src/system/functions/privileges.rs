//! `has_table_privilege` and its kin.
//!
//! Each takes an optional role, an object by name or OID, and privileges separated by commas, and
//! says whether any of them is held.

use threescore_functions::Registry;
use threescore_storage::Oid;
use threescore_types::{Reg, Result, SqlError, bail, sql_error};

use super::definitions::column_number;
use super::{Arguments, declare};
use crate::system::access::Target;
use crate::system::model::{ClassKind, acl};
use crate::system::{Scope, VIEWS};

/// What a question is about.
enum Subject {
    /// The privilege may be held on any of these.
    Stored(Vec<Target>),
    /// Built in, so that everyone has these privileges and nobody has others.
    BuiltIn(&'static str),
}

/// Given the arguments that follow the role. `None` if an OID names nothing.
type Find = fn(&Scope, Arguments) -> Result<Option<Subject>>;

pub fn register(registry: &mut Registry) {
    const OBJECT: &[&str] = &["text", "oid"];
    const COLUMN: &[&str] = &["text, text", "text, int2", "oid, text", "oid, int2"];
    let kinds: [(&str, &[&str], &str, Find); 8] = [
        ("table", OBJECT, acl::TABLE, relation),
        ("sequence", OBJECT, acl::SEQUENCE, relation),
        ("any_column", OBJECT, acl::COLUMN, any_column),
        ("column", COLUMN, acl::COLUMN, column),
        ("schema", OBJECT, acl::SCHEMA, schema),
        ("database", OBJECT, acl::DATABASE, database),
        ("function", OBJECT, acl::FUNCTION, |scope, it| built_in(scope, it, Reg::Procedure, "X")),
        ("type", OBJECT, acl::USABLE, |scope, it| built_in(scope, it, Reg::Type, "U")),
    ];
    for (kind, objects, letters, find) in kinds {
        for (role, object) in overloads(objects) {
            let signature = format!("has_{kind}_privilege({role}{object}, text) -> bool");
            declare(registry, &signature, move |scope, arguments| {
                let (role, rest) = split_role(scope, arguments, !role.is_empty())?;
                let wanted = wanted(rest.text(rest.0.len() - 1), letters)?;
                Ok(find(scope, rest)?.map(|subject| holds_any(scope, role, &subject, &wanted)))
            });
        }
    }
    for (role, object) in overloads(&["name", "oid"]) {
        declare(
            registry,
            &format!("pg_has_role({role}{object}, text) -> bool"),
            move |scope, it| has_role(scope, split_role(scope, it, !role.is_empty())?),
        );
    }
    declare(registry, "acldefault(char, oid) -> text[]", default_acl);
}

fn overloads(objects: &[&'static str]) -> Vec<(&'static str, &'static str)> {
    let roles = ["", "name, ", "oid, "].into_iter();
    roles.flat_map(|role| objects.iter().map(move |object| (role, *object))).collect()
}

/// The role asked about, `None` being PUBLIC, and the other arguments.
fn split_role<'a>(
    scope: &Scope,
    arguments: Arguments<'a>,
    given: bool,
) -> Result<(Option<Oid>, Arguments<'a>)> {
    if !given {
        return Ok((Some(scope.access.current_role()), arguments));
    }
    let is_public = arguments.text(0) == "public";
    let role = (!is_public).then(|| arguments.object(0, |name| scope.role_id(name))).transpose()?;
    Ok((role, Arguments(&arguments.0[1..])))
}

/// Each privilege of a list, and whether it is wanted with the right to grant it.
fn wanted(list: &str, letters: &str) -> Result<Vec<(&'static str, bool)>> {
    let privilege = |written: &str| {
        let upper = written.trim().to_uppercase();
        let bare = upper.strip_suffix(" WITH GRANT OPTION");
        let name = bare.unwrap_or(&upper);
        let name = if name == "TEMP" { "TEMPORARY" } else { name };
        let known = acl::privileges(letters).find(|known| *known == name);
        Ok((known.ok_or_else(|| unrecognized(written))?, bare.is_some()))
    };
    list.split(',').map(privilege).collect()
}

fn unrecognized(privilege: &str) -> SqlError {
    sql_error!(InvalidParameterValue, "unrecognized privilege type: \"{}\"", privilege.trim())
}

fn holds_any(scope: &Scope, role: Option<Oid>, subject: &Subject, wanted: &[(&str, bool)]) -> bool {
    wanted.iter().any(|&(privilege, grantable)| match subject {
        Subject::Stored(targets) => (targets.iter())
            .any(|target| scope.access.has_privilege(role, *target, privilege, grantable)),
        Subject::BuiltIn(letters) => {
            !grantable && acl::privileges(letters).any(|it| it == privilege)
        }
    })
}

fn relation_id(scope: &Scope, arguments: Arguments) -> Result<Oid> {
    arguments.object(0, |name| scope.object_id(Reg::Class, name))
}

fn relation(scope: &Scope, arguments: Arguments) -> Result<Option<Subject>> {
    let id = relation_id(scope, arguments)?;
    if VIEWS.get(id).is_some() {
        return Ok(Some(Subject::BuiltIn("r")));
    }
    let id = match scope.class(id).map(|class| class.kind) {
        Some(ClassKind::Index(index)) => index.table.shown_id(),
        _ => id,
    };
    Ok(scope.catalog.object(id).map(|_| Subject::Stored(vec![Target::Object(id)])))
}

fn any_column(scope: &Scope, arguments: Arguments) -> Result<Option<Subject>> {
    let mut subject = relation(scope, arguments)?;
    if let Some(Subject::Stored(targets)) = &mut subject
        && let Some(stored) = scope.catalog.relation(relation_id(scope, arguments)?)
    {
        targets.extend(stored.columns().iter().map(|it| Target::Column(stored.id(), it.id)));
    }
    Ok(subject)
}

fn column(scope: &Scope, arguments: Arguments) -> Result<Option<Subject>> {
    let id = relation_id(scope, arguments)?;
    let Some(class) = scope.class(id) else {
        // One that exists unseen is one on which the caller has no rights.
        return Ok(scope.catalog.object(id).map(|_| Subject::Stored(Vec::new())));
    };
    let number = match arguments.integer(1) {
        Some(number) => number as _,
        None => column_number(scope, id, arguments.text(1))?,
    };
    Ok(match class.kind {
        _ if class.columns(scope)?.iter().all(|column| column.id != number) => None,
        ClassKind::Table(_) | ClassKind::View(_) => {
            Some(Subject::Stored(vec![Target::Column(id, number)]))
        }
        _ => relation(scope, arguments)?,
    })
}

fn schema(scope: &Scope, arguments: Arguments) -> Result<Option<Subject>> {
    let id = arguments.object(0, |name| scope.namespace_id(name))?;
    Ok(match scope.catalog.schema(id) {
        Some(_) => Some(Subject::Stored(vec![Target::Object(id)])),
        None => (!scope.namespace_name(id).is_empty()).then_some(Subject::BuiltIn("U")),
    })
}

fn database(scope: &Scope, arguments: Arguments) -> Result<Option<Subject>> {
    let found = super::sizes::database(scope, arguments)?;
    Ok(found.map(|database| Subject::Stored(vec![Target::Database(database.id)])))
}

fn built_in(
    scope: &Scope,
    arguments: Arguments,
    kind: Reg,
    letters: &'static str,
) -> Result<Option<Subject>> {
    let id = arguments.object(0, |name| scope.object_id(kind, name))?;
    Ok(scope.object_name(kind, id).map(|_| Subject::BuiltIn(letters)))
}

fn has_role(scope: &Scope, (member, arguments): (Option<Oid>, Arguments)) -> Result<bool> {
    let role = arguments.object(0, |name| scope.role_id(name))?;
    let mut plainly = false;
    for written in arguments.text(1).split(',') {
        let upper = written.trim().to_uppercase();
        let (name, option) = upper.split_once(" WITH ").unwrap_or((&upper, ""));
        if !["USAGE", "MEMBER"].contains(&name)
            || !["", "GRANT OPTION", "ADMIN OPTION"].contains(&option)
        {
            return Err(unrecognized(written));
        }
        plainly |= option.is_empty();
    }
    Ok(member
        .is_some_and(|it| scope.is_superuser(it) || plainly && scope.roles_of(it).contains(&role)))
}

/// What the owner of a new object of this kind has, and what PostgreSQL gives everyone.
fn default_acl(scope: &Scope, arguments: Arguments) -> Result<Vec<String>> {
    let (public, owned) = match arguments.text(0) {
        "r" => ("", acl::TABLE),
        "s" => ("", acl::SEQUENCE),
        "n" => ("", acl::SCHEMA),
        "d" => ("Tc", acl::DATABASE),
        "f" => (acl::FUNCTION, acl::FUNCTION),
        "l" | "T" => (acl::USABLE, acl::USABLE),
        "F" | "S" => ("", acl::USABLE),
        "L" => ("", "rw"),
        "t" => ("", "C"),
        "c" | "p" => ("", ""),
        other => bail!(InvalidParameterValue, "unrecognized object type abbreviation: {other}"),
    };
    let owner = arguments.oid(1);
    let grants = acl::granted(public, None, owner).chain(acl::granted(owned, Some(owner), owner));
    Ok(scope.acl_items(&grants.collect::<Vec<_>>()))
}
