//! Joins, and the columns that USING and NATURAL merge.

use itertools::Itertools;
use threescore_plan::{CompareOp, Expr, Join, JoinKind, Node, Plan};
use threescore_syntax::ast::{self, JoinConstraint, JoinOperator};
use threescore_syntax::{Span, identifier};
use threescore_types::{Result, bail};

use crate::binder::{Binder, Clause};
use crate::coerce::Operand;
use crate::expr::function_name;
use crate::query::foreign_syntax;
use crate::scope::{Access, ScopeColumn, ScopeItem, check_conflicts};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Side {
    Inner,
    Left,
    Right,
    Full,
}

impl Side {
    fn pads_left(self) -> bool {
        matches!(self, Self::Right | Self::Full)
    }

    fn pads_right(self) -> bool {
        matches!(self, Self::Left | Self::Full)
    }
}

/// A cross join and APPLY have no constraint.
fn parts(operator: &JoinOperator) -> Result<(Side, Option<&JoinConstraint>)> {
    let (side, constraint) = match operator {
        JoinOperator::CrossJoin(JoinConstraint::None) | JoinOperator::CrossApply => {
            return Ok((Side::Inner, None));
        }
        JoinOperator::OuterApply => return Ok((Side::Left, None)),
        JoinOperator::Join(on) | JoinOperator::Inner(on) => (Side::Inner, on),
        JoinOperator::Left(on) | JoinOperator::LeftOuter(on) => (Side::Left, on),
        JoinOperator::Right(on) | JoinOperator::RightOuter(on) => (Side::Right, on),
        JoinOperator::FullOuter(on) => (Side::Full, on),
        _ => return Err(foreign_syntax()),
    };
    Ok((side, Some(constraint)))
}

fn visible_columns(items: &[ScopeItem]) -> Vec<ScopeColumn> {
    items.iter().filter(|item| item.columns_visible).flat_map(|item| item.columns.clone()).collect()
}

/// Takes the only column of this name out of one side's.
fn take_column(columns: &mut Vec<ScopeColumn>, name: &str, side: &str) -> Result<Expr> {
    match columns.iter().positions(|column| column.name == name).collect::<Vec<_>>()[..] {
        [place] => Ok(columns.remove(place).expr),
        [] => bail!(
            UndefinedColumn,
            "column \"{name}\" specified in USING clause does not exist in {side} table"
        ),
        _ => bail!(
            AmbiguousColumn,
            "common column name \"{name}\" appears more than once in {side} table"
        ),
    }
}

impl Binder<'_> {
    pub(super) fn bind_joined(&mut self, joined: &ast::TableWithJoins) -> Result<Plan> {
        let (start, recursions) = (self.level().items.len(), self.recursions_read());
        let mut plan = self.bind_factor(&joined.relation)?;
        for join in &joined.joins {
            if parts(&join.join_operator)?.0.pads_left() {
                self.forbid_recursion_since(&recursions, "an outer join")?;
            }
            plan = self.bind_join(plan, start, join)?;
        }
        Ok(plan)
    }

    /// An alias hides the names inside the parentheses.
    pub(super) fn bind_nested_join(
        &mut self,
        joined: &ast::TableWithJoins,
        alias: Option<&ast::TableAlias>,
    ) -> Result<Plan> {
        let start = self.level().items.len();
        let plan = self.bind_joined(joined)?;
        if alias.is_some() {
            let items = &mut self.level_mut().items;
            let item = ScopeItem::unnamed(visible_columns(&items.split_off(start)));
            items.push(ScopeItem { access: Access::LateralOnly, ..item.with_alias(alias)? });
        }
        Ok(plan)
    }

    /// The items of `left` are those from `start` on.
    fn bind_join(&mut self, left: Plan, start: usize, join: &ast::Join) -> Result<Plan> {
        let (side, constraint) = parts(&join.join_operator)?;
        let (middle, references) = (self.level().items.len(), self.level().lateral_references);
        if side.pads_left() {
            self.set_access(start, Access::Forbidden);
        }
        self.level_mut().applying =
            matches!(join.join_operator, JoinOperator::CrossApply | JoinOperator::OuterApply);
        let right = match side.pads_right() {
            true => self.without_recursion("an outer join", |it| it.bind_factor(&join.relation))?,
            false => self.bind_factor(&join.relation)?,
        };
        let (on_left, on_right) = self.level().items[start..].split_at(middle - start);
        check_conflicts(on_left, on_right)?;

        self.set_access(start, Access::Visible);
        let conditions = match constraint {
            None => Vec::new(),
            Some(JoinConstraint::On(on)) => self.bind_condition(Clause::JoinOn, on)?.conjuncts(),
            Some(JoinConstraint::None) => bail!(SyntaxError, "JOIN needs ON or USING"),
            Some(merging) => self.merge_columns(merging, side, start, middle)?,
        };
        for (place, item) in self.level_mut().items.iter_mut().enumerate().skip(start) {
            item.access = Access::LateralOnly;
            item.outer_joined |= if place < middle { side.pads_left() } else { side.pads_right() };
        }
        self.level_mut().items.retain(|item| item.name.is_some() || item.columns_visible);
        Ok(match side {
            Side::Inner => self.join(JoinKind::Inner, left, right, conditions, references),
            Side::Left => self.join(JoinKind::Left, left, right, conditions, references),
            Side::Right => self.join(JoinKind::Left, right, left, conditions, references),
            Side::Full => self.join(JoinKind::Full, left, right, conditions, references),
        })
    }

    /// `references` is the level's count of lateral references from before the second side.
    pub(super) fn join(
        &mut self,
        kind: JoinKind,
        left: Plan,
        right: Plan,
        conditions: Vec<Expr>,
        references: usize,
    ) -> Plan {
        self.level_mut().input_order.clear();
        let lateral = self.level().lateral_references != references && {
            let read = right.free_columns();
            left.output().iter().any(|id| read.contains(id))
        };
        Node::Join(Join { kind, left, right, conditions, lateral }).into()
    }

    /// Adds an item that has each common column once, and returns the join's conditions.
    fn merge_columns(
        &mut self,
        constraint: &JoinConstraint,
        side: Side,
        start: usize,
        middle: usize,
    ) -> Result<Vec<Expr>> {
        let items = &self.level().items;
        let mut left = visible_columns(&items[start..middle]);
        let mut right = visible_columns(&items[middle..]);
        let names: Vec<String> = match constraint {
            JoinConstraint::Using(names) | JoinConstraint::UsingAlias(names, _) => {
                names.iter().map(function_name).collect()
            }
            _ => (left.iter().map(|column| column.name.clone()).unique())
                .filter(|name| right.iter().any(|column| column.name == *name))
                .collect(),
        };
        if let Some(name) = names.iter().duplicates().next() {
            bail!(DuplicateColumn, "column name \"{name}\" appears more than once in USING clause");
        }
        let (mut merged, mut conditions) = (Vec::new(), Vec::new());
        for name in names {
            let pair =
                [take_column(&mut left, &name, "left")?, take_column(&mut right, &name, "right")?];
            for column in &pair {
                self.note_read(self.levels.len() - 1, column, Span::empty());
            }
            let [first, second] = pair.map(Operand::new);
            let (mut values, _) = self.unify(vec![first.clone(), second.clone()], "JOIN/USING")?;
            conditions.push(self.compare(CompareOp::Eq, first, second)?);
            let value = match side {
                Side::Inner | Side::Left => values.remove(0),
                Side::Right => values.remove(1),
                Side::Full => Expr::Coalesce(values),
            };
            merged.push(ScopeColumn::new(name, value));
        }
        self.level_mut().items[start..].iter_mut().for_each(|item| item.columns_visible = false);
        if let JoinConstraint::UsingAlias(_, alias) = constraint {
            let item = ScopeItem::new(identifier(alias), merged.clone());
            self.add_to_scope(ScopeItem { columns_visible: false, ..item })?;
        }
        self.level_mut().items.push(ScopeItem::unnamed([merged, left, right].concat()));
        Ok(conditions)
    }
}
