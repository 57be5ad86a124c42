//! CREATE INDEX. A unique index is an enforced key. Any other has entries for all rows, on its
//! columns before the first expression.

use std::sync::Arc;

use threescore_binder::RowExpression;
use threescore_functions::Volatility;
use threescore_plan::Expr;
use threescore_storage::{Index, IndexColumn, KeyKind, Table};
use threescore_syntax::{
    CreateIndex, IndexKey, ast, identifier, parse_expression, rewrite_columns,
};
use threescore_types::{Result, SqlError, bail, sql_error};

use super::clustered::find_index;
use super::constraint::{KEY_COLUMNS_MAX, require_comparable};
use super::{Editor, names};

impl Editor<'_> {
    pub(super) async fn create_index(&self, definition: &CreateIndex) -> Result<()> {
        let mut stored = self.lock_indexable(&definition.table).await?;
        if let Some(name) = definition.name.as_ref().filter(|_| definition.drop_existing) {
            self.drop_index_on(&definition.table, name, false).await?;
            stored = Arc::new(self.table(stored.id)?);
        }
        require_btree(&definition.method)?;
        if !definition.include.is_empty() {
            return Err(SqlError::unsupported("CREATE INDEX ... INCLUDE"));
        }
        if definition.keys.len() > KEY_COLUMNS_MAX {
            bail!(TooManyColumns, "cannot use more than {KEY_COLUMNS_MAX} columns in an index");
        }
        let columns = definition.keys.iter().map(|key| self.index_column(&stored, key));
        let columns = columns.collect::<Result<Vec<_>>>()?;
        let mut predicate = None;
        if let Some(written) = &definition.predicate {
            require_immutable(
                &self.bind_condition(&stored, &written.tree, self.source)?,
                "predicate",
            )?;
            predicate = Some(rewrite_columns(&written.text, |column| column)?);
        }
        if let Some(name) = &definition.name
            && let Err(error) = self.require_free_index(&stored, name, definition.unique)
        {
            return self.skip_or_fail(definition.if_not_exists, error);
        }
        let mut table = Table::clone(&stored);
        let name = definition.name.clone().unwrap_or_else(|| self.index_name(&table, &columns));
        if definition.unique {
            let is_plain =
                |it: &IndexColumn| it.expression.is_none() && !it.descending && !it.nulls_first;
            if predicate.is_some() || !columns.iter().all(is_plain) {
                let what = "a unique index with an expression, a sort order or a WHERE clause";
                return Err(SqlError::unsupported(what));
            }
            let columns = columns.iter().map(|part| part.column).collect();
            let nulls_distinct = definition.nulls_distinct;
            self.add_key(&mut table, Some(name), KeyKind::UniqueIndex, columns, nulls_distinct)?;
        } else {
            let id = self.transaction().new_oid()?;
            table.indexes.push(Index { id, name, columns, predicate, comment: None });
        }
        self.transaction().build_indexes(&table, &|| self.context.check_cancelled())?;
        self.transaction().put_table(table).map(drop)
    }

    /// The indexes of different tables may share a name, unless one of them is unique.
    fn require_free_index(&self, table: &Table, name: &str, is_unique: bool) -> Result<()> {
        if find_index(table, name).is_ok() {
            bail!(DuplicateTable, "relation \"{name}\" already exists");
        }
        if !is_unique && self.catalog().indexes_named(table.schema, name).next().is_some() {
            return Ok(());
        }
        self.require_free(table.schema, name)
    }

    fn index_column(&self, table: &Arc<Table>, key: &IndexKey) -> Result<IndexColumn> {
        let IndexKey { ref expr, descending, nulls_first } = *key;
        let mut bare = &expr.tree;
        while let ast::Expr::Nested(inner) = bare {
            bare = inner;
        }
        if let ast::Expr::Identifier(name) = bare {
            let name = identifier(name);
            let column = (table.column_named(&name))
                .ok_or_else(|| sql_error!(UndefinedColumn, "column \"{name}\" does not exist"))?;
            require_comparable(column)?;
            return Ok(IndexColumn {
                column: column.id,
                expression: None,
                descending,
                nulls_first,
            });
        }
        let test = ast::Expr::IsNull(Box::new(expr.tree.clone()));
        require_immutable(&self.bind_condition(table, &test, self.source)?, "expression")?;
        let expression = Some(rewrite_columns(&expr.text, |column| column)?);
        Ok(IndexColumn { column: 0, expression, descending, nulls_first })
    }

    pub(super) fn index_name(&self, table: &Table, columns: &[IndexColumn]) -> String {
        let part_name = |part: &IndexColumn| match table.column(part.column) {
            Some(column) => column.name.clone(),
            None => part.expression.as_deref().and_then(called_function).unwrap_or("expr".into()),
        };
        let parts: Vec<String> = columns.iter().map(part_name).collect();
        let parts: Vec<&str> = parts.iter().map(String::as_str).collect();
        let catalog = self.catalog();
        names::generate(&table.name, &parts, "idx", |name| {
            names::is_relation(&catalog, table, name)
        })
    }
}

/// The stored expressions of an index.
pub(super) fn expressions_mut(index: &mut Index) -> impl Iterator<Item = &mut String> {
    let keys = index.columns.iter_mut().filter_map(|part| part.expression.as_mut());
    keys.chain(&mut index.predicate)
}

fn called_function(expression: &str) -> Option<String> {
    let (ast::Expr::Function(call), _) = parse_expression(expression).ok()? else { return None };
    Some(identifier(call.name.0.last()?.as_ident()?))
}

fn require_btree(method: &str) -> Result<()> {
    match method {
        "btree" => Ok(()),
        "hash" | "gist" | "spgist" | "gin" | "brin" => {
            Err(SqlError::unsupported(format!("access method \"{method}\"")))
        }
        _ => bail!(UndefinedObject, "access method \"{method}\" does not exist"),
    }
}

pub(super) fn is_immutable(bound: &RowExpression) -> bool {
    !bound.expr.any(&|expr: &Expr| {
        matches!(expr, Expr::Call(function, _) if function.volatility != Volatility::Immutable)
    })
}

fn require_immutable(bound: &RowExpression, part: &str) -> Result<()> {
    if !is_immutable(bound) {
        bail!(InvalidObjectDefinition, "functions in index {part} must be marked IMMUTABLE");
    }
    Ok(())
}
