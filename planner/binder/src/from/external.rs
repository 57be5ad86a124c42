//! External tables and OPENROWSET. The environment finds their files.

use threescore_plan::{ColumnId, Expr, FileScan, Node, Plan};
use threescore_storage::Table;
use threescore_syntax::ast::{self, FunctionArg, FunctionArgExpr};
use threescore_syntax::dialect::OPENROWSET;
use threescore_syntax::parse_rowset;
use threescore_types::{RecordField, Result};

use crate::Rowset;
use crate::binder::{Binder, Provenance};
use crate::scope::{ScopeColumn, ScopeItem};

/// The text of an OPENROWSET, if that is what this call stands for.
pub(super) fn rowset_text<'a>(
    name: &ast::ObjectName,
    arguments: &'a [FunctionArg],
) -> Option<&'a str> {
    let word = name.0.first()?.as_ident().filter(|it| it.quote_style.is_none())?;
    match arguments {
        [FunctionArg::Unnamed(FunctionArgExpr::Expr(ast::Expr::Value(text)))]
            if word.value == OPENROWSET =>
        {
            match &text.value {
                ast::Value::SingleQuotedString(text) => Some(text),
                _ => None,
            }
        }
        _ => None,
    }
}

impl Binder<'_> {
    /// What stands in for the scan of an external table, in which `ids` are its columns.
    pub(super) fn scan_external(&mut self, table: &Table, ids: &[ColumnId]) -> Result<Plan> {
        let (name, columns) = (table.name.clone(), ids.iter().copied().zip(0..).collect());
        let source = self.environment.external_table(table)?;
        Ok(Node::Files(FileScan { name, source, columns }).into())
    }

    pub(super) fn bind_rowset(
        &mut self,
        text: &str,
        alias: Option<&ast::TableAlias>,
    ) -> Result<(Plan, ScopeItem)> {
        let Rowset { source, columns: fields, path_columns } =
            self.environment.open_rowset(&parse_rowset(text)?)?;
        let mut columns = Vec::new();
        let mut define = |field: &RecordField| {
            let id = self.columns.add(&field.name, field.ty.clone());
            self.provenance.insert(id, Provenance { origin: None, declared: true });
            columns.push((id, columns.len()));
            ScopeColumn::new(&field.name, Expr::Column(id))
        };
        let item = ScopeItem::new("openrowset", fields.iter().map(&mut define).collect());
        let item = ScopeItem { hidden_columns: path_columns.iter().map(define).collect(), ..item };
        let scan = FileScan { name: "OPENROWSET".to_owned(), source, columns };
        Ok((Node::Files(scan).into(), item.with_alias(alias)?))
    }
}
