//! The definitions that lead to files outside the warehouse. Stored as JSON, so names are frozen.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Catalog, Object, Oid};

/// It belongs to the database, not to a schema. Each kind has names of its own.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct External {
    pub id: Oid,
    pub name: String,
    pub definition: ExternalDefinition,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum ExternalDefinition {
    /// Only marks that one was asked for. Secrets are under the server's key.
    MasterKey,
    Credential {
        identity: String,
        /// From `Warehouse::seal`.
        sealed_secret: Option<String>,
    },
    DataSource {
        location: String,
        credential: Option<Oid>,
        is_hadoop: bool,
    },
    /// Its options as they were written, under their names in capitals.
    FileFormat(BTreeMap<String, String>),
}

/// What makes a table external. Such a table stores no rows.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ExternalTable {
    pub data_source: Oid,
    pub file_format: Oid,
    pub location: String,
    pub reject_value: f64,
    /// With one, `reject_value` is a percentage.
    pub reject_sample_rows: Option<u64>,
    pub rejected_row_location: Option<String>,
}

impl External {
    pub const MASTER_KEY: &str = "master key";
    pub const CREDENTIAL: &str = "credential";
    pub const DATA_SOURCE: &str = "external data source";
    pub const FILE_FORMAT: &str = "external file format";

    /// The word for its kind in messages.
    pub fn kind(&self) -> &'static str {
        match self.definition {
            ExternalDefinition::MasterKey => Self::MASTER_KEY,
            ExternalDefinition::Credential { .. } => Self::CREDENTIAL,
            ExternalDefinition::DataSource { .. } => Self::DATA_SOURCE,
            ExternalDefinition::FileFormat(_) => Self::FILE_FORMAT,
        }
    }

    pub fn credential(&self) -> Option<Oid> {
        match self.definition {
            ExternalDefinition::DataSource { credential, .. } => credential,
            _ => None,
        }
    }
}

impl Catalog {
    pub fn external(&self, id: Oid) -> Option<&Arc<External>> {
        match self.object(id)? {
            Object::External(external) => Some(external),
            _ => None,
        }
    }

    pub fn externals(&self) -> impl Iterator<Item = &Arc<External>> {
        self.objects.keys().filter_map(|id| self.external(*id))
    }

    pub fn external_named(&self, kind: &str, name: &str) -> Option<&Arc<External>> {
        self.externals().find(|it| it.kind() == kind && it.name == name)
    }
}
