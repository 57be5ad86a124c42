//! Credentials, data sources, file formats and external tables.

use futures::TryStreamExt;
use threescore_binder::bind_query;
use threescore_lake::{Column, Credential, Export, Location};
use threescore_storage::{External, ExternalDefinition, Relation, Table};
use threescore_syntax::{
    ColumnDefinition, ExternalKind, ExternalStatement, NamedOptions, NewRelation, RelationKind,
    TableOptions, ast,
};
use threescore_types::{Result, SqlError, Value, bail, sql_error};

use super::Editor;
use super::create_table_as::cast_output;
use crate::external::{self, Options, Places, file_format, named};

fn noun(kind: ExternalKind) -> &'static str {
    match kind {
        ExternalKind::MasterKey => External::MASTER_KEY,
        ExternalKind::Credential => External::CREDENTIAL,
        ExternalKind::DataSource => External::DATA_SOURCE,
        ExternalKind::FileFormat => External::FILE_FORMAT,
    }
}

/// An external table has no rows or design of its own to change.
pub(super) fn require_stored(table: &Table) -> Result<()> {
    match table.external {
        Some(_) => {
            Err(SqlError::unsupported(format!("this change to external table \"{}\"", table.name))
                .hint("Drop it and create it anew. Its files stay."))
        }
        None => Ok(()),
    }
}

impl Editor<'_> {
    /// Gives the number of rows, if it wrote some out.
    pub(super) async fn change_external(
        &self,
        statement: &ExternalStatement,
    ) -> Result<Option<u64>> {
        match statement {
            ExternalStatement::Create { kind, name, options } => {
                self.refuse_in_master()?;
                let definition = self.define_external(*kind, options)?;
                let id = self.transaction().new_oid()?;
                self.transaction().put_external(External { id, name: name.clone(), definition })?;
            }
            ExternalStatement::AlterCredential { name, options } => {
                let old = named(&self.catalog(), External::CREDENTIAL, name)?;
                let definition = self.define_external(ExternalKind::Credential, options)?;
                self.transaction()
                    .put_external(External { definition, ..External::clone(&old) })?;
            }
            ExternalStatement::Drop { kind, name, if_exists } => {
                match named(&self.catalog(), noun(*kind), name) {
                    Ok(found) => self.drop_external(&found)?,
                    Err(error) => self.skip_or_fail(*if_exists, error)?,
                }
            }
            ExternalStatement::CreateTable { target, columns, options } => {
                self.create_external_table(target, columns, options)?;
            }
            ExternalStatement::CreateTableAs { target, columns, options, query } => {
                return self.export(target, columns, options, query).await;
            }
            ExternalStatement::DropTables { names, if_exists, cascade } => {
                for found in names.iter().filter_map(|name| self.relation(name, "table").ok()) {
                    if !matches!(&found, Relation::Table(table) if table.external.is_some()) {
                        bail!(WrongObjectType, "\"{}\" is not an external table", found.name());
                    }
                }
                self.drop_relations(RelationKind::Table, names, *if_exists, *cascade).await?;
            }
        }
        Ok(None)
    }

    fn define_external(
        &self,
        kind: ExternalKind,
        written: &NamedOptions,
    ) -> Result<ExternalDefinition> {
        let mut options = Options::new(noun(kind), written);
        let definition = match kind {
            ExternalKind::MasterKey => ExternalDefinition::MasterKey,
            ExternalKind::Credential => {
                let (identity, secret) = (options.required("IDENTITY")?, options.text("SECRET")?);
                let seal = |secret: String| {
                    Credential::new(&identity, Some(&secret), true)?;
                    self.context.warehouse().seal(&secret)
                };
                let sealed_secret = secret.map(seal).transpose()?;
                ExternalDefinition::Credential { identity, sealed_secret }
            }
            ExternalKind::DataSource => {
                let location = options.required("LOCATION")?;
                Location::parse(&location)?;
                let credential = options
                    .text("CREDENTIAL")?
                    .map(|name| named(&self.catalog(), External::CREDENTIAL, &name));
                let is_hadoop =
                    options.text("TYPE")?.is_some_and(|it| it.eq_ignore_ascii_case("hadoop"));
                ExternalDefinition::DataSource {
                    location,
                    credential: credential.transpose()?.map(|it| it.id),
                    is_hadoop,
                }
            }
            ExternalKind::FileFormat => {
                let inner =
                    options.list("FORMAT_OPTIONS")?.map(Options::into_stored).transpose()?;
                let stored = inner.into_iter().flatten().chain(options.into_stored()?).collect();
                return file_format(&stored).map(|_| ExternalDefinition::FileFormat(stored));
            }
        };
        options.finish().map(|()| definition)
    }

    fn drop_external(&self, object: &External) -> Result<()> {
        if let Some(user) = self.catalog().dependents(object.id).next() {
            let (kind, name) = (object.kind(), &object.name);
            return Err(sql_error!(
                DependentObjectsStillExist,
                "cannot drop {kind} {name} because other objects depend on it"
            )
            .detail(format!(
                "{} {} depends on {kind} {name}",
                user.kind(),
                user.name()
            )));
        }
        self.transaction().drop_object(object.id)
    }

    fn new_external_table(
        &self,
        target: &NewRelation,
        options: &NamedOptions,
    ) -> Result<Option<Table>> {
        let external = external::definition(&Places::of(self.context.viewpoint()), options)?;
        if self.placement(target)?.0.temporary {
            return Err(SqlError::unsupported("a temporary external table"));
        }
        let table = self.new_table(target, &TableOptions::default())?;
        Ok(table.map(|table| Table { external: Some(external), ..table }))
    }

    fn create_external_table(
        &self,
        target: &NewRelation,
        columns: &[ColumnDefinition],
        options: &NamedOptions,
    ) -> Result<()> {
        let Some(mut table) = self.new_external_table(target, options)? else { return Ok(()) };
        for definition in columns {
            let column = self.define_column(&table, definition)?;
            if column.default.is_some() {
                return Err(SqlError::unsupported("a serial column in an external table"));
            }
            table.add_column(column, Value::Null);
        }
        self.transaction().put_table(table).map(drop)
    }

    async fn export(
        &self,
        target: &NewRelation,
        names: &[String],
        options: &NamedOptions,
        query: &ast::Query,
    ) -> Result<Option<u64>> {
        let (context, viewpoint) = (self.context, self.context.viewpoint());
        let bound = bind_query(
            query,
            self.source,
            &context.environment(),
            &mut context.parameters.clone(),
        )?;
        let Some(mut table) = self.new_external_table(target, options)? else { return Ok(None) };
        self.add_result_columns(&mut table, query, &bound.fields, names)?;
        let table = self.transaction().put_table(table)?;
        let Some(definition) = table.external.as_ref().filter(|_| !table.columns.is_empty()) else {
            bail!(InvalidTableDefinition, "an external table must have a column");
        };
        let places = Places::of(viewpoint);
        let name = format!(
            "{}_{}",
            external::request_name(viewpoint),
            jiff::Timestamp::now().strftime("%Y%m%d_%H%M%S")
        );
        let mut export = Export::start(
            &places.in_source(definition.data_source, &definition.location)?,
            places.format(definition.file_format)?.0,
            table.columns.iter().map(|it| Column::new(&it.name, it.ty.clone())).collect(),
            (name, threescore_resources::cpu::cores()),
            &external::caller(viewpoint, context.functions()),
        )?;
        let mut batches = context.run(cast_output(bound.query, &table)?)?;
        while let Some(batch) = batches.try_next().await? {
            export.write(batch).await?;
        }
        let (rows, written) = export.finish().await?;
        context.session().exports.lock().push(written);
        Ok(Some(rows))
    }
}
