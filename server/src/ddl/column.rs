//! Column definitions, for CREATE TABLE and ADD COLUMN.

use std::collections::HashSet;

use threescore_binder::{
    Field, RowExpression, RowExpressionUse, bind_mask, bind_row_expression, column_type,
    declared_collation, declared_name,
};
use threescore_storage::{Column, ColumnNumber, Identity, Table};
use threescore_syntax::{
    ColumnDefinition, SequenceOptions, Source, Written, ast, identifier, parse_expression,
    rewrite_columns,
};
use threescore_types::{Result, SqlType, bail, quote_literal, sql_error};

use super::Editor;
use super::sequence::type_range;

/// As in PostgreSQL, dropped columns count.
const COLUMNS_MAX: usize = 1600;

const SYSTEM_COLUMNS: [&str; 6] = ["tableoid", "ctid", "xmin", "xmax", "cmin", "cmax"];

impl Editor<'_> {
    /// The column that a definition describes, to be added to `table` next. Makes its sequence.
    pub(super) fn define_column(
        &self,
        table: &Table,
        definition: &ColumnDefinition,
    ) -> Result<Column> {
        let serial = serial_type(&definition.ty);
        let ty = serial
            .clone()
            .map_or_else(|| column_type(&definition.ty, &self.context.environment()), Ok)?;
        let mut column = new_column(table, &definition.name, ty)?;
        column.mask =
            definition.mask.as_ref().map(|text| bind_mask(text, &column.ty)).transpose()?;
        column.type_name = declared_name(&definition.ty, self.source);
        column.collation = declared_collation(&definition.ty);
        column.default_name = definition.default_name.clone();
        let conflict = |what: &str| {
            let (column, table) = (&definition.name, &table.name);
            sql_error!(SyntaxError, "{what} for column \"{column}\" of table \"{table}\"")
        };
        let is_counted = serial.is_some() || definition.identity.is_some();
        if is_counted && definition.not_null == Some(false) {
            return Err(conflict("conflicting NULL/NOT NULL declarations"));
        }
        column.not_null = is_counted || definition.not_null == Some(true);
        if let Some(value) = &definition.generated {
            if is_counted || definition.default.is_some() {
                return Err(conflict("both default and generation expression specified"));
            }
            column.generated = Some(rewrite_columns(&value.text, |column| column)?);
        }
        match (serial, &definition.default, &definition.identity) {
            (None, None, None) => {}
            (None, Some(default), None) => column.default = self.default_text(&column, default)?,
            (Some(_), None, None) => {
                let name =
                    self.create_column_sequence(table, &column, &SequenceOptions::default())?;
                column.default = Some(format!("nextval({}::regclass)", quote_literal(&name)));
            }
            (None, None, Some(identity)) if identity.skipped => {
                if table.columns.iter().any(|other| other.identity == Some(Identity::Skipped)) {
                    bail!(InvalidTableDefinition, "a table can have only one IDENTITY column");
                }
                if !matches!(column.ty, SqlType::Int4 | SqlType::Int8) {
                    bail!(
                        InvalidParameterValue,
                        "an IDENTITY column must be of type int or bigint"
                    );
                }
                // The seed may be any value of the type.
                let (min, max) = type_range(&column.ty).unzip();
                let start = identity.options.start.or(Some(1));
                let options = SequenceOptions {
                    min: Some(min),
                    max: Some(max),
                    start,
                    ..identity.options.clone()
                };
                self.create_column_sequence(table, &column, &options)?;
                column.identity = Some(Identity::Skipped);
            }
            (None, None, Some(identity)) => {
                self.create_column_sequence(table, &column, &identity.options)?;
                column.identity = Some(identity_kind(identity.always));
            }
            (Some(_), Some(_), None) => return Err(conflict("multiple default values specified")),
            (_, _, Some(_)) => return Err(conflict("both default and identity specified")),
        }
        Ok(column)
    }

    /// Checks a default, and gives the text to keep. DEFAULT NULL is the same as none.
    pub(super) fn default_text(
        &self,
        column: &Column,
        default: &Written<ast::Expr>,
    ) -> Result<Option<String>> {
        self.bind_default(&unlimited(column), &default.tree, self.source)?;
        if matches!(&default.tree, ast::Expr::Value(value) if value.value == ast::Value::Null) {
            return Ok(None);
        }
        let bind = |text: &str| self.bind_stored_default(&unlimited(column), text);
        self.qualify_sequences(&self.spell_out_times(&default.text, bind)?).map(Some)
    }

    fn bind_default(
        &self,
        column: &Column,
        default: &ast::Expr,
        source: &Source,
    ) -> Result<RowExpression> {
        let usage = RowExpressionUse::Default { column: &column.name, ty: &column.ty };
        bind_row_expression(default, source, &self.context.environment(), None, usage)
    }

    pub(super) fn bind_stored_default(&self, column: &Column, text: &str) -> Result<RowExpression> {
        let (default, source) = parse_expression(text)?;
        self.bind_default(column, &default, &source).map_err(|error| error.without_position())
    }
}

/// Whether a default is too long for its column shows only when it is used.
pub(super) fn unlimited(column: &Column) -> Column {
    Column::new(column.id, &column.name, column.ty.without_modifier())
}

pub(super) fn identity_kind(always: bool) -> Identity {
    if always { Identity::Always } else { Identity::ByDefault }
}

/// A plain column under the table's next number, if the table can take it.
pub(super) fn new_column(table: &Table, name: &str, ty: SqlType) -> Result<Column> {
    if table.last_column as usize >= COLUMNS_MAX {
        bail!(TooManyColumns, "tables can have at most {COLUMNS_MAX} columns");
    }
    if table.column_named(name).is_some() {
        bail!(DuplicateColumn, "column \"{name}\" specified more than once");
    }
    refuse_system_name(name)?;
    require_storable(name, &ty)?;
    Ok(Column::new(table.last_column + 1, name, ty))
}

pub(super) fn refuse_system_name(name: &str) -> Result<()> {
    if SYSTEM_COLUMNS.contains(&name) {
        bail!(DuplicateColumn, "column name \"{name}\" conflicts with a system column name");
    }
    Ok(())
}

pub(super) fn require_storable(name: &str, ty: &SqlType) -> Result<()> {
    if matches!(ty.element().unwrap_or(ty), SqlType::Record(_) | SqlType::Void | SqlType::Unknown) {
        bail!(InvalidTableDefinition, "column \"{name}\" has pseudo-type {ty}");
    }
    Ok(())
}

/// The columns of a query's result, the first of them under the names given.
pub(super) fn result_columns(fields: &[Field], names: &[String]) -> Result<Vec<Column>> {
    if fields.len() > COLUMNS_MAX {
        bail!(TooManyColumns, "tables can have at most {COLUMNS_MAX} columns");
    }
    let mut seen = HashSet::new();
    let mut columns = Vec::new();
    for (index, field) in fields.iter().enumerate() {
        let name = names.get(index).unwrap_or(&field.name);
        if !seen.insert(name) {
            bail!(DuplicateColumn, "column \"{name}\" specified more than once");
        }
        require_storable(name, &field.ty)?;
        columns.push(Column::new(index as ColumnNumber + 1, name, field.ty.clone()));
    }
    Ok(columns)
}

/// The integer type behind `serial` and its kin.
fn serial_type(ty: &ast::DataType) -> Option<SqlType> {
    let ast::DataType::Custom(name, modifiers) = ty else { return None };
    let ([name], []) = (name.0.as_slice(), modifiers.as_slice()) else { return None };
    match identifier(name.as_ident()?).as_str() {
        "smallserial" | "serial2" => Some(SqlType::Int2),
        "serial" | "serial4" => Some(SqlType::Int4),
        "bigserial" | "serial8" => Some(SqlType::Int8),
        _ => None,
    }
}
