//! FROM. Each item becomes a plan, and adds its names to the open level's scope.
//!
//! While FROM is bound its items are visible only to LATERAL ones, and to the ON of their own join.

mod external;
mod function;
mod join;
mod pivot;
mod relation;

use threescore_plan::{CompareOp, Expr, JoinKind, Plan};
use threescore_syntax::ast::{self, TableFactor};
use threescore_syntax::dialect::is_bare_call;
use threescore_syntax::limits::check_chain;
use threescore_types::{Result, SqlError, SqlType, Value, bail};

pub(crate) use relation::TableScan;

use crate::binder::{Binder, Clause};
use crate::coerce::Operand;
use crate::position::name_span;
use crate::query::{Relation, filter, foreign_syntax, one_row};
use crate::scope::{Access, ScopeItem, check_conflicts};

impl Binder<'_> {
    pub(crate) fn bind_from(&mut self, from: &[ast::TableWithJoins]) -> Result<Plan> {
        let Some((first, rest)) = from.split_first() else { return Ok(one_row()) };
        check_chain(from.iter().map(|item| 1 + item.joins.len()).sum())?;
        let start = self.level().items.len();
        let mut plan = self.bind_joined(first)?;
        for item in rest {
            let (middle, references) = (self.level().items.len(), self.level().lateral_references);
            let right = self.bind_joined(item)?;
            let (before, added) = self.level().items.split_at(middle);
            check_conflicts(before, added)?;
            plan = self.join(JoinKind::Inner, plan, right, Vec::new(), references);
        }
        self.set_access(start, Access::Visible);
        Ok(plan)
    }

    /// Of the open level's items from `start` on.
    fn set_access(&mut self, start: usize, access: Access) {
        self.level_mut().items[start..].iter_mut().for_each(|item| item.access = access);
    }

    fn bind_factor(&mut self, factor: &TableFactor) -> Result<Plan> {
        let applied = std::mem::take(&mut self.level_mut().applying);
        self.count_relation()?;
        let (plan, item) = match factor {
            TableFactor::Table { name, .. }
                if let Some((_, plan, item)) =
                    self.tsql.joined_target.take_if(|target| target.0 == name_span(name)) =>
            {
                (plan, item)
            }
            TableFactor::Table {
                name,
                alias,
                args: Some(arguments),
                with_ordinality: false,
                ..
            } if let Some(text) = external::rowset_text(name, &arguments.args) => {
                self.bind_rowset(text, alias.as_ref()).map_err(self.at(name_span(name)))?
            }
            TableFactor::Table {
                name,
                alias,
                args: Some(arguments),
                with_ordinality: false,
                ..
            } if let Some(routine) = self.find_function(name)? => {
                self.bind_inline_function(&routine, &arguments.args, alias.as_ref())?
            }
            TableFactor::Function { name, args, with_ordinality: false, alias, .. }
                if let Some(routine) = self.find_function(name)? =>
            {
                self.bind_inline_function(&routine, args, alias.as_ref())?
            }
            TableFactor::Pivot { table, alias, .. } | TableFactor::Unpivot { table, alias, .. } => {
                let relation =
                    self.laterally(applied, |binder| binder.bind_rotation(factor, table))?;
                self.as_item(relation, None, alias.as_ref())?
            }
            TableFactor::NestedJoin { table_with_joins, alias } => {
                return self.descend(|it| it.bind_nested_join(table_with_joins, alias.as_ref()));
            }
            TableFactor::Table { name, alias, args: Some(arguments), with_ordinality, .. } => {
                self.bind_table_function(name, &arguments.args, *with_ordinality, alias.as_ref())?
            }
            TableFactor::Table { name, alias, with_ordinality, .. } if is_bare_call(name) => {
                self.bind_table_function(name, &[], *with_ordinality, alias.as_ref())?
            }
            TableFactor::Function { name, args, with_ordinality, alias, .. } => {
                self.bind_table_function(name, args, *with_ordinality, alias.as_ref())?
            }
            TableFactor::Table {
                name,
                alias,
                with_hints,
                version: None,
                with_ordinality: false,
                sample,
                ..
            } if with_hints.is_empty() => {
                let at = self.at(name_span(name));
                let (plan, item) = self.bind_named(name, alias.as_ref()).map_err(at)?;
                (self.sampled(plan, sample.as_ref())?, item)
            }
            TableFactor::Derived { lateral, subquery, alias, sample: None } => {
                let relation =
                    self.laterally(*lateral || applied, |binder| binder.bind_query(subquery))?;
                self.settle_literals(&relation)?;
                self.as_item(relation, None, alias.as_ref())?
            }
            _ => return Err(foreign_syntax()),
        };
        self.level_mut().items.push(ScopeItem { access: Access::LateralOnly, ..item });
        Ok(plan)
    }

    fn laterally<T>(
        &mut self,
        lateral: bool,
        bind: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        self.level_mut().lateral = lateral;
        let bound = bind(self)?;
        self.level_mut().lateral = false;
        Ok(bound)
    }

    /// A query as an item of FROM. Its order is that of the level's input until it is joined.
    fn as_item(
        &mut self,
        relation: Relation,
        name: Option<&str>,
        alias: Option<&ast::TableAlias>,
    ) -> Result<(Plan, ScopeItem)> {
        let item = ScopeItem::unnamed(relation.scope_columns());
        let item = ScopeItem { name: name.map(str::to_owned), ..item }.with_alias(alias)?;
        self.level_mut().input_order = relation.order;
        Ok((relation.plan, item))
    }

    /// TABLESAMPLE. Both methods draw each row by itself.
    fn sampled(&mut self, plan: Plan, sample: Option<&ast::TableSampleKind>) -> Result<Plan> {
        use ast::TableSampleKind::{AfterTableAlias, BeforeTableAlias};
        use ast::TableSampleMethod::{Bernoulli, System};
        let Some(AfterTableAlias(sample) | BeforeTableAlias(sample)) = sample else {
            return Ok(plan);
        };
        let (Some(Bernoulli | System), Some(ast::TableSampleQuantity { value, unit: None, .. })) =
            (&sample.name, &sample.quantity)
        else {
            return Err(foreign_syntax());
        };
        if sample.seed.is_some() {
            return Err(SqlError::unsupported("TABLESAMPLE with REPEATABLE"));
        }
        let percent = Operand::new(self.bind_in(Clause::FromFunction, value)?);
        let percent = self.require(percent, &SqlType::Float8, "TABLESAMPLE")?;
        let Some(Value::Float(percent @ 0.0..=100.0)) = self.evaluate(&percent)? else {
            bail!(InvalidTablesampleArgument, "sample percentage must be between 0 and 100");
        };
        let share = Expr::Constant(Value::Float(percent / 100.0), SqlType::Float8);
        Ok(filter(
            plan,
            Expr::compare(CompareOp::Lt, self.scalar_call("random", Vec::new())?, share),
        ))
    }
}
