//! ON CONFLICT.

use std::collections::BTreeSet;

use threescore_plan::{ColumnId, Expr};
use threescore_storage::{Key, KeyKind, Table};
use threescore_syntax::{ConflictTarget, OnConflict, identifier};
use threescore_types::{Result, SqlType, bail, sql_error};

use super::{Conflict, Stage, given_rows};
use crate::binder::{Binder, Clause};
use crate::scope::{ScopeColumn, ScopeItem};

impl Binder<'_> {
    /// The table is in scope, with `stored` as its columns.
    pub(super) fn bind_conflict(
        &mut self,
        table: &Table,
        stored: &[ColumnId],
        clause: &OnConflict,
    ) -> Result<Conflict<Stage>> {
        let mut keys = self.arbiters(table, &clause.target)?;
        let Some(update) = &clause.update else {
            return Ok(Conflict::Skip(keys));
        };
        let proposed: Vec<ColumnId> = stored.iter().map(|id| self.columns.add_like(*id)).collect();
        let place = self.columns.add("place", SqlType::Int8);
        let named = table.columns.iter().zip(&proposed);
        let excluded = named.map(|(column, id)| ScopeColumn::new(&column.name, Expr::Column(*id)));
        self.add_to_scope(ScopeItem::new("excluded", excluded.collect()))?;

        let input = given_rows(stored.iter().chain(&proposed).copied().chain([place]));
        let input = self.filter_rows(table, input, stored)?;
        let mut plan = self.filtered(input, update.filter.as_ref())?;
        let mut values = self.updated_row(table, stored, &update.assignments, &mut plan)?;
        values.push(Expr::Column(place));
        self.level_mut().items.pop();
        Ok(Conflict::Update(keys.swap_remove(0), self.yielding(plan, values)))
    }

    /// The keys that the clause is about. There is at least one if it has a target.
    fn arbiters(&mut self, table: &Table, target: &ConflictTarget) -> Result<Vec<Key>> {
        let keys = table.enforced_keys();
        match target {
            ConflictTarget::Any => Ok(keys.cloned().collect()),
            ConflictTarget::Constraint(name) => {
                let mut constraints = keys.filter(|key| key.kind != KeyKind::UniqueIndex);
                if let Some(key) = constraints.find(|key| key.name == *name) {
                    return Ok(vec![key.clone()]);
                }
                if table.checks.iter().any(|check| check.name == *name) {
                    bail!(
                        WrongObjectType,
                        "constraint in ON CONFLICT clause has no associated index"
                    );
                }
                let table = &table.name;
                bail!(UndefinedObject, "constraint \"{name}\" for table \"{table}\" does not exist")
            }
            ConflictTarget::Columns { columns, predicate } => {
                let mut wanted = BTreeSet::new();
                for column in columns {
                    let name = identifier(column);
                    let missing = sql_error!(UndefinedColumn, "column \"{name}\" does not exist");
                    let found = table.column_named(&name);
                    wanted.insert(found.ok_or(missing.at(self.position(column.span)))?.id);
                }
                // A key over all rows is also one over those that the predicate picks.
                if let Some(predicate) = predicate {
                    self.bind_condition(Clause::Where, predicate)?;
                }
                let fits =
                    |key: &&Key| key.columns.iter().copied().collect::<BTreeSet<_>>() == wanted;
                let mut found: Vec<Key> = keys.filter(fits).cloned().collect();
                if found.is_empty() {
                    let problem = "there is no unique or exclusion constraint matching";
                    bail!(InvalidColumnReference, "{problem} the ON CONFLICT specification");
                }
                // The strictest first, as DO UPDATE looks at one.
                found.sort_by_key(|key| key.nulls_distinct);
                Ok(found)
            }
        }
    }
}
