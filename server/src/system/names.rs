//! Between names and OIDs: `regclass` and its kin, and binding without a statement.

use std::sync::Arc;

use threescore_binder::{Environment, SystemRelation, bind_type};
use threescore_functions::Context;
use threescore_storage::{Catalog, Oid};
use threescore_syntax::parse_type;
use threescore_types::{
    ObjectNames, Reg, Result, SqlState, TextStyle, bail, quote_identifier, sql_error,
};

use super::model::{Routine, TypeEntry, namespace};
use super::{Scope, SystemView, VIEWS};
use crate::environment::Viewpoint;
use crate::settings::split_names;

/// Resolves names as the session's queries do, but makes no system view's rows.
pub struct Resolver {
    viewpoint: Arc<Viewpoint>,
    catalog: Catalog,
    search_path: Arc<[String]>,
    context: Arc<Context>,
}

impl Resolver {
    pub fn new(viewpoint: &Viewpoint) -> Self {
        let viewpoint = Arc::new(viewpoint.clone());
        let style = TextStyle { names: Some(viewpoint.clone()), ..TextStyle::default() };
        let (now, session) = (style.now, viewpoint.clone());
        let context = Context {
            style,
            transaction_start: now,
            statement_start: now,
            session,
            abandoned: Arc::default(),
        };
        Self {
            catalog: viewpoint.transaction.catalog(),
            search_path: Viewpoint::search_path(&viewpoint),
            context: Arc::new(context),
            viewpoint,
        }
    }
}

impl Environment for Resolver {
    fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    fn database(&self) -> &str {
        &self.viewpoint.session.database
    }

    fn search_path(&self) -> &[String] {
        &self.search_path
    }

    fn temporary_schema(&self) -> Option<Oid> {
        self.viewpoint.transaction.temporary_schema()
    }

    fn context(&self) -> &Arc<Context> {
        &self.context
    }

    fn system_relation(&self, schema: &str, name: &str) -> Result<Option<SystemRelation>> {
        Ok(VIEWS.named(schema, name).map(SystemView::shape))
    }
}

impl ObjectNames for Viewpoint {
    fn name(&self, kind: Reg, oid: Oid) -> Option<String> {
        Scope::new(self).object_name(kind, oid)
    }

    fn oid(&self, kind: Reg, name: &str) -> Result<Oid> {
        Scope::new(self).object_id(kind, name)
    }
}

impl Scope<'_> {
    pub(super) fn object_name(&self, kind: Reg, id: Oid) -> Option<String> {
        match kind {
            Reg::Class => match self.class(id) {
                Some(class) => Some(self.relation_name(id, class.schema, class.name)),
                None => VIEWS.get(id).map(|view| format!("{}.{}", view.schema, view.name)),
            },
            Reg::Type => self.type_name(id, None),
            Reg::Namespace => {
                self.namespaces().find(|it| it.id == id).map(|it| quote_identifier(it.name))
            }
            Reg::Role => self.role(id).map(|role| quote_identifier(&role.name)),
            Reg::Proc => Routine::find(id).map(|routine| match Routine::named(&routine.name) {
                [_] => routine.name.clone(),
                _ => format!("pg_catalog.{}", routine.name),
            }),
            Reg::Procedure | Reg::Operator => Routine::find(id).map(|routine| {
                let types = routine.parameter_types().into_iter();
                let mut types: Vec<_> = types.filter_map(|ty| self.type_name(ty, None)).collect();
                if routine.is_operator() && types.len() == 1 {
                    types.insert(0, "NONE".to_owned());
                }
                format!("{}({})", routine.name, types.join(","))
            }),
        }
    }

    pub(super) fn object_id(&self, kind: Reg, text: &str) -> Result<Oid> {
        match kind {
            Reg::Class => self.relation_id(&name_parts(text)?),
            Reg::Type => self.type_id(text),
            Reg::Namespace => self.namespace_id(&single_name(text)?),
            Reg::Role => self.role_id(&single_name(text)?),
            Reg::Proc => match Routine::named(&routine_name(text)?) {
                [only] => Ok(only.id),
                [] => bail!(UndefinedFunction, "function \"{text}\" does not exist"),
                _ => bail!(AmbiguousFunction, "more than one function named \"{text}\""),
            },
            Reg::Procedure | Reg::Operator => self.overload_id(text),
        }
    }

    fn relation_id(&self, parts: &[String]) -> Result<Oid> {
        if let Some(relation) = self.find_relation(parts)? {
            return Ok(relation.id());
        }
        if let [.., schema, _] = parts
            && VIEWS.all().all(|view| view.schema != schema)
        {
            self.namespace_id(schema)?;
        }
        bail!(UndefinedTable, "relation \"{}\" does not exist", parts.join("."))
    }

    fn type_id(&self, text: &str) -> Result<Oid> {
        let error = match parse_type(text).and_then(|written| bind_type(&written)) {
            Ok(ty) => return Ok(ty.oid()),
            Err(error) => error.without_position(),
        };
        let Ok(parts) = name_parts(text) else { return Err(error) };
        let pseudo = TypeEntry::built_in().find(|entry| parts.last() == Some(&entry.name));
        let row = || self.class(self.relation_id(&parts).ok()?)?.row_type();
        pseudo.map(|entry| entry.id).or_else(row).ok_or_else(|| match error.state {
            SqlState::FeatureNotSupported => {
                sql_error!(UndefinedObject, "type \"{text}\" does not exist")
            }
            _ => error,
        })
    }

    pub(super) fn namespace_id(&self, name: &str) -> Result<Oid> {
        let temporary = self.viewpoint.transaction.temporary_schema();
        (namespace::built_in(name))
            .or_else(|| self.catalog.schema_named(name).map(|schema| schema.id))
            .or_else(|| temporary.filter(|_| name == "pg_temp"))
            .or_else(|| self.schemas().find(|schema| schema.name == name).map(|schema| schema.id))
            .ok_or_else(|| sql_error!(InvalidSchemaName, "schema \"{name}\" does not exist"))
    }

    pub(super) fn role_id(&self, name: &str) -> Result<Oid> {
        (self.roles().iter().find(|role| role.name == name).map(|role| role.id))
            .ok_or_else(|| sql_error!(UndefinedObject, "role \"{name}\" does not exist"))
    }

    /// A function or operator written with the types of its arguments.
    fn overload_id(&self, text: &str) -> Result<Oid> {
        let Some((name, list)) = text.trim().strip_suffix(')').and_then(|it| it.split_once('('))
        else {
            bail!(InvalidTextRepresentation, "expected a name and types in parentheses");
        };
        let written = list.split(',').map(str::trim);
        let types = written.filter(|ty| !ty.is_empty() && !ty.eq_ignore_ascii_case("none"));
        let types = types.map(|ty| self.type_id(ty)).collect::<Result<Vec<_>>>()?;
        (Routine::named(&routine_name(name)?).iter())
            .find(|routine| routine.parameter_types() == types)
            .map(|routine| routine.id)
            .ok_or_else(|| sql_error!(UndefinedFunction, "function \"{text}\" does not exist"))
    }
}

fn name_parts(text: &str) -> Result<Vec<String>> {
    (split_names(text, '.').filter(|parts| !parts.is_empty()))
        .ok_or_else(|| sql_error!(InvalidName, "invalid name syntax"))
}

fn single_name(text: &str) -> Result<String> {
    let [name] = <[String; 1]>::try_from(name_parts(text)?)
        .map_err(|_| sql_error!(InvalidName, "invalid name syntax"))?;
    Ok(name)
}

/// Under any schema but the system's it stays dotted, and matches no routine.
fn routine_name(text: &str) -> Result<String> {
    let parts = name_parts(text)?;
    Ok(match &parts[..] {
        [schema, name] if namespace::built_in(schema).is_some() => name.clone(),
        _ => parts.join("."),
    })
}
