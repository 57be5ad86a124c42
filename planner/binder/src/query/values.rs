//! VALUES as a query.

use threescore_plan::Node;
use threescore_syntax::ast;
use threescore_types::{Result, bail, sql_error};

use super::{Output, Relation, Tail, foreign_syntax};
use crate::binder::{Binder, Clause};
use crate::coerce::Operand;
use crate::scope::ScopeItem;

impl Binder<'_> {
    pub(super) fn bind_values(&mut self, values: &ast::Values, tail: Tail) -> Result<Relation> {
        if values.explicit_row || values.value_keyword {
            return Err(foreign_syntax());
        }
        self.push_level();
        let mut rows = vec![Vec::new(); values.rows.len()];
        let mut outputs = Vec::new();
        for (cells, number) in self.bind_cells(values)?.into_iter().zip(1_usize..) {
            let (cells, ty) = self.unify(cells, "VALUES")?;
            rows.iter_mut().zip(cells).for_each(|(row, cell)| row.push(cell));
            let name = format!("column{number}");
            outputs.push(Output::new(&name, self.columns.add(&name, ty)));
        }
        let columns = outputs.iter().map(|output| output.id).collect();
        let relation = Relation::unordered(Node::Values { columns, rows }.into(), outputs);
        if tail.order.is_empty() {
            return self.finish_level(relation, tail);
        }
        self.add_to_scope(ScopeItem::new("*VALUES*", relation.scope_columns()))?;
        self.select_all(relation.plan, tail)
    }

    /// Column by column.
    fn bind_cells(&mut self, values: &ast::Values) -> Result<Vec<Vec<Operand>>> {
        let mut columns: Vec<Vec<Operand>> = Vec::new();
        for row in &values.rows {
            let cells =
                self.in_clause(Clause::Values, |binder| binder.bind_fields(&row.content))?;
            if cells.is_empty() {
                bail!(SyntaxError, "a row of VALUES needs at least one value");
            }
            if columns.is_empty() {
                columns.resize(cells.len(), Vec::new());
            }
            if cells.len() != columns.len() {
                let error = sql_error!(SyntaxError, "VALUES lists must all be the same length");
                return Err(error.at(self.position(cells[0].span)));
            }
            columns.iter_mut().zip(cells).for_each(|(column, cell)| column.push(cell));
        }
        Ok(columns)
    }
}
