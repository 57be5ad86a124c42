//! CREATE, UPDATE and DROP STATISTICS. They change no table, so they take no lock.

use std::sync::Arc;

use threescore_binder::RowExpression;
use threescore_optimizer::value_tests;
use threescore_storage::{
    ColumnCondition, Relation, Sampling, Statistics, StatisticsOrigin, Table,
};
use threescore_syntax::{RelationKind, Sample, StatisticsStatement, Written, ast};
use threescore_types::{Result, SqlError, bail, sql_error};

use super::Editor;
use super::constraint::require_comparable;
use super::lookup::{column_index, wrong_kind};
use crate::statistics::{self, DEFAULT_SAMPLING};

/// As in Synapse.
const COLUMNS_MAX: usize = 32;

impl Editor<'_> {
    pub(super) async fn change_statistics(&self, statement: &StatisticsStatement) -> Result<()> {
        match statement {
            StatisticsStatement::Create { name, table, columns, filter, sample } => {
                let table = self.described_table(table)?;
                let mut object = self.define_statistics(&table, name, columns)?;
                if let Some(filter) = filter {
                    object.conditions = self.filter_conditions(&table, filter)?;
                    object.filter = Some(filter.text.clone());
                }
                object.sampling = sampling(*sample, &object);
                statistics::build(self.context, &table, object).await.map(drop)
            }
            StatisticsStatement::Update { table, names, sample } => {
                let table = self.described_table(table)?;
                let all = statistics::with_indexes(self.context, &table)?;
                let named = names.iter().map(|name| statistics::named(&all, &table, name).cloned());
                let objects =
                    if names.is_empty() { all.clone() } else { named.collect::<Result<_>>()? };
                for mut object in objects {
                    object.sampling = sampling(*sample, &object);
                    statistics::build(self.context, &table, object).await?;
                }
                Ok(())
            }
            StatisticsStatement::Drop(objects) => {
                objects.iter().try_for_each(|(table, name)| self.drop_statistics(table, name))
            }
        }
    }

    fn described_table(&self, name: &ast::ObjectName) -> Result<Arc<Table>> {
        match self.relation(name, "relation")? {
            Relation::Table(table) => Ok(table),
            other => (self.catalog().snapshot_rows(other.id()).cloned())
                .ok_or_else(|| wrong_kind(&other, RelationKind::Table)),
        }
    }

    fn define_statistics(
        &self,
        table: &Table,
        name: &str,
        columns: &[String],
    ) -> Result<Statistics> {
        if statistics::named(&statistics::with_indexes(self.context, table)?, table, name).is_ok() {
            bail!(
                DuplicateObject,
                "statistics \"{name}\" already exist on table \"{}\"",
                table.name
            );
        }
        if columns.len() > COLUMNS_MAX {
            bail!(TooManyColumns, "cannot have more than {COLUMNS_MAX} columns in statistics");
        }
        let mut numbers = Vec::new();
        for name in columns {
            let column = &table.columns[column_index(&table.columns, &table.name, name)?];
            require_comparable(column)?;
            if numbers.contains(&column.id) {
                bail!(DuplicateColumn, "column \"{name}\" appears twice in statistics");
            }
            numbers.push(column.id);
        }
        statistics::unbuilt(self.context, table, name.to_owned(), StatisticsOrigin::User, &numbers)
    }

    fn filter_conditions(
        &self,
        table: &Arc<Table>,
        filter: &Written<ast::Expr>,
    ) -> Result<Vec<ColumnCondition>> {
        let RowExpression { expr, layout, columns, .. } =
            self.bind_condition(table, &filter.tree, self.source)?;
        let tests = value_tests(expr, &columns, self.context.functions());
        let condition = |(id, test)| {
            let column = &table.columns[layout.iter().position(|it| *it == id)?];
            Some(ColumnCondition { column: column.id, ty: column.ty.clone(), test })
        };
        tests.and_then(|tests| tests.into_iter().map(condition).collect()).ok_or_else(|| {
            SqlError::unsupported("this filter on statistics").hint(
                "Compare columns with constants by =, <>, <, >, BETWEEN, IN or IS NULL, joined by AND.",
            )
        })
    }

    fn drop_statistics(&self, table: &ast::ObjectName, name: &str) -> Result<()> {
        let table = self.described_table(table)?;
        let all = statistics::with_indexes(self.context, &table)?;
        let object = statistics::named(&all, &table, name)?;
        if object.origin == StatisticsOrigin::Index {
            return Err(sql_error!(
                DependentObjectsStillExist,
                "cannot drop statistics \"{name}\" because they belong to an index"
            )
            .hint("You can drop the index instead."));
        }
        self.transaction().drop_statistics(table.id, &object.name);
        Ok(())
    }
}

fn sampling(sample: Option<Sample>, object: &Statistics) -> Sampling {
    match sample {
        None => DEFAULT_SAMPLING,
        Some(Sample::Percent(percent)) => Sampling::Percent(percent),
        Some(Sample::AsBefore) => object.sampling,
    }
}
