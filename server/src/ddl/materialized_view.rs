//! CREATE, REFRESH and ALTER ... REBUILD or DISABLE of materialized views.
//!
//! Each is a view and a table that has no name of its own. With a distribution, the table holds
//! what [`crate::materialized`] keeps current. Without one, it holds the query's last result.

use std::sync::Arc;

use futures::TryStreamExt;
use threescore_binder::{Parameters, bind_query, bind_view};
use threescore_storage::{
    Column, Distribution, Materialized, Oid, Permission, Relation, Table, View,
};
use threescore_syntax::{
    CreateMaterializedView, DistributionOption, RelationKind, ViewRefill, ast,
};
use threescore_types::{Result, SqlError, SqlType, Value, bail, sql_error};

use super::Editor;
use super::column::result_columns;
use super::lookup::{column_index, wrong_kind};
use crate::background::Runner;
use crate::materialized::Definition;
use crate::security::Securable;

impl Editor<'_> {
    /// Gives the number of rows stored, if it is a snapshot that has them.
    pub(super) async fn create_materialized_view(
        &self,
        definition: &CreateMaterializedView,
    ) -> Result<Option<u64>> {
        let mut locked = Vec::new();
        // Each lock brings a new catalog to bind against.
        let view = loop {
            let Some(view) = self.new_materialized_view(definition)? else { return Ok(None) };
            let tables = view.bindings.iter().map(|binding| binding.relation);
            match tables
                .filter(|_| definition.distribution.is_some())
                .find(|it| !locked.contains(it))
            {
                Some(table) => self.lock(table).await.map(|()| locked.push(table))?,
                None => break view,
            }
        };
        let rows = self.fill(view, definition.with_data).await?;
        Ok(Some(rows).filter(|_| definition.with_data && definition.distribution.is_none()))
    }

    fn new_materialized_view(&self, definition: &CreateMaterializedView) -> Result<Option<View>> {
        let environment = self.context.environment();
        let bound =
            bind_query(&definition.query.tree, self.source, &environment, &mut Parameters::none())?;
        let Some((schema, name)) = self.free_placement(&definition.target)? else {
            return Ok(None);
        };
        if definition.columns.len() > bound.fields.len() {
            bail!(SyntaxError, "too many column names were specified");
        }
        let catalog = self.catalog();
        let mut sources = bound.dependencies.iter().filter_map(|it| catalog.object(it.relation));
        if schema.temporary || sources.any(|object| catalog.is_temporary(object)) {
            bail!(FeatureNotSupported, "materialized views must not use temporary tables or views");
        }
        let columns = result_columns(&bound.fields, &definition.columns)?;
        let distribution =
            definition.distribution.as_ref().map(|it| distribution(it, &name, &columns));
        if distribution.is_some() {
            if bound.calls_routine
                || bound.dependencies.iter().any(|it| catalog.table(it.relation).is_none())
            {
                return Err(SqlError::unsupported(
                    "a materialized view that reads a view or calls a user-defined function",
                ));
            }
            let body = &*definition.query.tree.body;
            if matches!(body, ast::SetExpr::Select(select) if !matches!(select.distinct, None | Some(ast::Distinct::All)))
            {
                return Err(SqlError::unsupported("a materialized view that has DISTINCT")
                    .hint("Use GROUP BY."));
            }
            // Its upkeep can make their writers wait, or fail.
            for binding in &bound.dependencies {
                self.context
                    .rights()
                    .require(Permission::References, Securable::Object(binding.relation))?;
            }
            Definition::of(bound.query, &catalog, self.context.functions())?;
        }
        let (table, distribution) = (self.transaction().new_oid()?, distribution.transpose()?);
        Ok(Some(View {
            id: self.transaction().new_oid()?,
            schema: schema.id,
            name,
            columns,
            sql: definition.query.text.clone(),
            query_names: bound.fields.into_iter().map(|field| field.name).collect(),
            bindings: bound.dependencies,
            literals: bound.literals,
            owner: self.context.user().id,
            comment: None,
            materialized: Some(Materialized { table, distribution, populated: false }),
        }))
    }

    pub(super) async fn refill_materialized_view(
        &self,
        name: &ast::ObjectName,
        refill: ViewRefill,
    ) -> Result<()> {
        // Writers lock a join view before its tables, and other views not at all.
        let relation = self.lock_relation(name, "relation").await?;
        let Relation::View(view) = &relation else {
            return Err(wrong_kind(&relation, RelationKind::MaterializedView));
        };
        let Some(Materialized { table, distribution, .. }) = &view.materialized else {
            return Err(wrong_kind(&relation, RelationKind::MaterializedView));
        };
        if distribution.is_none() && refill == ViewRefill::Disable {
            return Err(sql_error!(
                WrongObjectType,
                "materialized view \"{}\" is a snapshot",
                view.name
            )
            .hint("To empty it, use REFRESH MATERIALIZED VIEW ... WITH NO DATA."));
        }
        for binding in view.bindings.iter().filter(|_| distribution.is_some()) {
            self.lock(binding.relation).await?;
        }
        self.lock(*table).await?;
        let with_data =
            matches!(refill, ViewRefill::Rebuild | ViewRefill::Refresh { with_data: true });
        self.fill(View::clone(view), with_data).await.map(drop)
    }

    /// Stores the view with an empty table, and then, if asked, the rows of its query.
    async fn fill(&self, mut view: View, with_data: bool) -> Result<u64> {
        let Some(materialized) = &mut view.materialized else { return Ok(0) };
        materialized.populated = with_data;
        let Materialized { table, distribution, .. } = materialized.clone();
        let (transaction, catalog) = (self.transaction(), self.catalog());
        let Some(distribution) = distribution else {
            return self.fill_snapshot(view, table, with_data).await;
        };
        let definition = Definition::of_view(
            &view,
            &catalog,
            &self.context.session().server,
            &transaction.database().name(),
        )?;
        let mut table = rows_table(&view, table, definition.stored_columns(&view));
        if let Distribution::Hash(columns) = distribution {
            let key =
                |number: &i16| definition.shown_keys[*number as usize - 1].map(|it| it as i16 + 1);
            let keys = columns.iter().map(key).collect::<Option<_>>();
            table.distribution = Distribution::Hash(keys.ok_or_else(|| {
                SqlError::unsupported(
                    "distributing a materialized view on a column that it does not group by",
                )
            })?);
        }
        let table = transaction.truncate(table)?;
        transaction.put_view(view)?;
        if !with_data {
            return Ok(0);
        }
        let (runner, reader) = (Runner::of(self.context), transaction.reader());
        runner.append(definition.all_rows(), &reader, transaction, &table).await
    }

    async fn fill_snapshot(&self, view: View, table: Oid, with_data: bool) -> Result<u64> {
        // The owner will read the rows, so the masks and filters must be the owner's.
        let is_own = view.owner == self.context.user().id;
        let _acting = (!is_own).then(|| self.context.act_as(view.owner)).transpose()?;
        let query = with_data.then(|| bind_view(&view, &self.context.environment())).transpose()?;
        let batches = query.map(|query| self.context.run(query)).transpose()?;
        let columns = view.columns.iter().map(|it| (it.name.clone(), it.ty.clone())).collect();
        let old = self.catalog().table(table).map(|old| Table::clone(old));
        let table = self
            .transaction()
            .truncate(old.unwrap_or_else(|| rows_table(&view, table, columns)))?;
        self.transaction().put_view(view)?;
        let Some(mut batches) = batches else { return Ok(0) };
        let (mut writer, mut rows) = (self.transaction().writer(&table)?, 0);
        while let Some(batch) = batches.try_next().await? {
            writer.write(&batch)?;
            rows += batch.num_rows() as u64;
        }
        writer.finish().map(|()| rows)
    }

    /// Gives a materialized view's table the view's schema and names, which its indexes and
    /// EXPLAIN show.
    pub(super) fn follow_view(&self, id: Oid) -> Result<()> {
        let catalog = self.catalog();
        let Some(view) = catalog.view(id) else { return Ok(()) };
        let Some(table) = catalog.stored_rows(view) else { return Ok(()) };
        let table = Table { schema: view.schema, name: view.name.clone(), ..Table::clone(table) };
        let table = Relation::Table(self.transaction().put_table(table)?);
        let columns = table.columns().iter().zip(&view.columns);
        let mut renamed = columns.filter(|(stored, shown)| stored.name != shown.name);
        match renamed.next().filter(|_| catalog.snapshot_rows(id).is_some()) {
            Some((stored, shown)) => self.rename_column(&table, &stored.name, &shown.name),
            None => Ok(()),
        }
    }

    /// As [`Self::lock_table`], but a snapshot stands for its table.
    pub(super) async fn lock_indexable(&self, name: &ast::ObjectName) -> Result<Arc<Table>> {
        let relation = self.lock_relation(name, "relation").await?;
        let Some(table) = self.catalog().snapshot_rows(relation.id()).map(|table| table.id) else {
            return self.lock_table(name).await;
        };
        self.lock(table).await?;
        self.table(table).map(Arc::new)
    }
}

fn rows_table(view: &View, id: Oid, columns: Vec<(String, SqlType)>) -> Table {
    let mut table = Table::new(id, view.schema, &view.name, view.owner);
    table.stores_view = Some(view.id);
    for (name, ty) in columns {
        table.add_column(Column::new(0, name, ty), Value::Null);
    }
    table
}

fn distribution(
    option: &DistributionOption,
    view: &str,
    columns: &[Column],
) -> Result<Distribution> {
    match option {
        DistributionOption::RoundRobin => Ok(Distribution::RoundRobin),
        DistributionOption::Replicate => {
            Err(SqlError::unsupported("a replicated materialized view")
                .hint("Use HASH or ROUND_ROBIN."))
        }
        DistributionOption::Hash(names) => {
            let numbers =
                names.iter().map(|name| Ok(columns[column_index(columns, view, name)?].id));
            numbers.collect::<Result<_>>().map(Distribution::Hash)
        }
    }
}
