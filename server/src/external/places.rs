//! From data sources and credentials to stores.

use std::sync::Arc;

use threescore_lake::{Credential, Format, Location, Place, Store};
use threescore_storage::{Catalog, External, ExternalDefinition, Oid};
use threescore_types::{Result, SqlError, sql_error};

use super::{Options, file_format};
use crate::environment::Viewpoint;
use crate::server::Server;

pub struct Places<'a> {
    server: &'a Server,
    pub catalog: Catalog,
}

/// An option may give the name in quotes, and so unfolded.
pub fn named(catalog: &Catalog, kind: &str, name: &str) -> Result<Arc<External>> {
    let exact = catalog.external_named(kind, name);
    let found = exact.or_else(|| catalog.external_named(kind, &name.to_ascii_lowercase()));
    found.cloned().ok_or_else(|| sql_error!(UndefinedObject, "{kind} \"{name}\" does not exist"))
}

/// The value of `CREDENTIAL = (IDENTITY = ..., SECRET = ...)`.
pub fn inline_credential(options: &mut Options, name: &'static str) -> Result<Option<Credential>> {
    let Some(mut parts) = options.list(name)? else { return Ok(None) };
    let (identity, secret) = (parts.required("IDENTITY")?, parts.text("SECRET")?);
    parts.finish()?;
    Credential::new(&identity, secret.as_deref(), false).map(Some)
}

impl<'a> Places<'a> {
    pub fn of(viewpoint: &'a Viewpoint) -> Self {
        Self { server: &viewpoint.session.server, catalog: viewpoint.transaction.catalog() }
    }

    pub fn at(&self, url: &str, credential: Option<&Credential>) -> Result<Place> {
        let location = Location::parse(url)?;
        Ok(Place {
            store: Store::open(&location, credential, &self.server.config.external)?,
            location,
        })
    }

    fn definition(&self, id: Oid) -> Option<&ExternalDefinition> {
        self.catalog.external(id).map(|it| &it.definition)
    }

    fn credential(&self, id: Option<Oid>) -> Result<Option<Credential>> {
        Ok(match id.and_then(|id| self.definition(id)) {
            Some(ExternalDefinition::Credential { identity, sealed_secret }) => {
                let secret = sealed_secret.as_ref().map(|it| self.server.warehouse.unseal(it));
                Some(Credential::new(identity, secret.transpose()?.as_deref(), true)?)
            }
            _ => None,
        })
    }

    pub fn credential_named(&self, name: &str) -> Result<Option<Credential>> {
        self.credential(Some(named(&self.catalog, External::CREDENTIAL, name)?.id))
    }

    /// A path below a data source's root.
    pub fn in_source(&self, source: Oid, path: &str) -> Result<Place> {
        let Some(ExternalDefinition::DataSource { location, credential, .. }) =
            self.definition(source)
        else {
            return Err(SqlError::internal("a data source is missing"));
        };
        let Place { store, location } =
            self.at(location, self.credential(*credential)?.as_ref())?;
        Ok(Place { store, location: location.join(path)? })
    }

    pub fn format(&self, id: Oid) -> Result<(Format, bool)> {
        match self.definition(id) {
            Some(ExternalDefinition::FileFormat(options)) => file_format(options),
            _ => Err(SqlError::internal("a file format is missing")),
        }
    }
}
