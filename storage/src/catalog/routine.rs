//! Procedures and functions, which are kept as their text and have names apart from relations'.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Catalog, Object, Oid};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Routine {
    pub id: Oid,
    pub schema: Oid,
    pub name: String,
    pub kind: RoutineKind,
    /// The whole CREATE statement, as it was written.
    pub sql: String,
    pub owner: Oid,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum RoutineKind {
    Procedure,
    /// A function that returns one value.
    Scalar,
    /// A function that stands for a query.
    Table,
}

impl RoutineKind {
    /// The word for it in messages.
    pub fn noun(self) -> &'static str {
        if self == Self::Procedure { "procedure" } else { "function" }
    }
}

impl Catalog {
    pub fn routine(&self, id: Oid) -> Option<&Arc<Routine>> {
        match self.object(id)? {
            Object::Routine(routine) => Some(routine),
            _ => None,
        }
    }

    pub fn routine_named(&self, schema: Oid, name: &str) -> Option<&Arc<Routine>> {
        self.routine(*self.routine_names.get(&(schema, name.to_owned()))?)
    }

    pub fn routines(&self) -> impl Iterator<Item = &Arc<Routine>> {
        self.routine_names.values().filter_map(|id| self.routine(*id))
    }

    pub fn routines_in(&self, schema: Oid) -> impl Iterator<Item = &Arc<Routine>> {
        let names = self.routine_names.range((schema, String::new())..);
        names.take_while(move |(key, _)| key.0 == schema).filter_map(|(_, id)| self.routine(*id))
    }
}
