//! Window calls and the windows that they run over.

use threescore_functions::{Kind, WindowFunction, has_function, resolve_window};
use threescore_plan::{ColumnId, Expr, Frame, FrameBound, Node, Plan, SortKey, WindowCall};
use threescore_syntax::dialect::split_exclusion;
use threescore_syntax::{ast, identifier};
use threescore_types::{Result, SqlType, bail, sql_error};

use super::aggregate::check_form;
use super::frame::default_frame;
use super::function::CallSyntax;
use crate::binder::{Binder, Clause};

/// The window calls of one query, and the definitions of its WINDOW clause.
#[derive(Default)]
pub(crate) struct Windows {
    named: Vec<(String, Definition)>,
    /// One for each distinct partitioning and order.
    passes: Vec<Pass>,
    /// How many calls have been written, counting repeats.
    pub count: usize,
}

#[derive(Clone, Default)]
struct Definition {
    partition: Vec<Expr>,
    order: Vec<SortKey>,
    /// What `order` holds the keys of.
    ordered: Vec<Expr>,
    frame: Option<Frame>,
}

impl Definition {
    /// The window of T-SQL's percentiles, which are given all of a partition, already sorted.
    fn whole_by(self, key: SortKey) -> Result<Self> {
        if !self.order.is_empty() || self.frame.is_some() {
            bail!(FeatureNotSupported, "the window of a percentile can have only PARTITION BY");
        }
        let frame = Frame { end: FrameBound::Unbounded, ..default_frame() };
        Ok(Self { order: vec![key], frame: Some(frame), ..self })
    }
}

struct Pass {
    partition: Vec<Expr>,
    order: Vec<SortKey>,
    calls: Vec<(ColumnId, WindowCall)>,
}

impl Windows {
    pub fn yields(&self, id: ColumnId) -> bool {
        self.passes.iter().flat_map(|pass| &pass.calls).any(|(result, _)| *result == id)
    }

    /// A node for each pass, each with a placeholder for its input.
    pub fn take_nodes(&mut self) -> Vec<Plan> {
        let node = |Pass { partition, order, calls }| {
            Node::Window { input: crate::query::one_row(), partition, order, calls }.into()
        };
        self.passes.drain(..).map(node).collect()
    }
}

impl Binder<'_> {
    pub(crate) fn define_windows(&mut self, windows: &[ast::NamedWindowDefinition]) -> Result<()> {
        for ast::NamedWindowDefinition(name, window) in windows {
            let at = self.at(name.span);
            let definition = match window {
                ast::NamedWindowExpr::WindowSpec(spec) => self.bind_window(spec).map_err(&at)?,
                ast::NamedWindowExpr::NamedWindow(other) => self.named_window(other)?,
            };
            let (name, named) = (identifier(name), &mut self.level_mut().windows.named);
            if named.iter().any(|(other, _)| *other == name) {
                return Err(at(sql_error!(WindowingError, "window \"{name}\" is already defined")));
            }
            named.push((name, definition));
        }
        Ok(())
    }

    fn named_window(&self, name: &ast::Ident) -> Result<Definition> {
        let wanted = identifier(name);
        match self.level().windows.named.iter().find(|(other, _)| *other == wanted) {
            Some((_, definition)) => Ok(definition.clone()),
            None => Err(sql_error!(UndefinedObject, "window \"{wanted}\" does not exist")
                .at(self.position(name.span))),
        }
    }

    fn bind_window(&mut self, spec: &ast::WindowSpec) -> Result<Definition> {
        let (exclusion, partition) = split_exclusion(&spec.partition_by);
        let mut definition = Definition::default();
        if let Some(base) = &spec.window_name {
            definition = self.named_window(base)?;
            let base = identifier(base);
            if !partition.is_empty() {
                bail!(WindowingError, "cannot override PARTITION BY clause of window \"{base}\"");
            }
            if !spec.order_by.is_empty() && !definition.order.is_empty() {
                bail!(WindowingError, "cannot override ORDER BY clause of window \"{base}\"");
            }
            if definition.frame.is_some() {
                bail!(
                    WindowingError,
                    "cannot copy window \"{base}\" because it has a frame clause"
                );
            }
        }
        for expr in partition {
            let value = self.bind_in(Clause::WindowDefinition, expr)?;
            let key = self.key(value).map_err(|error| error.at(self.locate(expr)))?;
            definition.partition.push(key);
        }
        for item in &spec.order_by {
            let value = self.bind_in(Clause::WindowDefinition, &item.expr)?;
            definition.order.push(self.sort_key(value.clone(), item)?);
            definition.ordered.push(value);
        }
        if let Some(frame) = &spec.window_frame {
            let order: Vec<_> = definition.ordered.iter().zip(&definition.order).collect();
            definition.frame = Some(self.bind_frame(frame, exclusion, &order)?);
        }
        Ok(definition)
    }

    pub(super) fn bind_window_call(
        &mut self,
        syntax: &CallSyntax,
        over: &ast::WindowType,
    ) -> Result<Expr> {
        let name = &syntax.name;
        let (windows, sets) = (self.level().windows.count, self.level().set_calls.count);
        let references = self.level().references;
        let mut operands = self.bind_arguments(name, syntax.arguments)?;
        let reads_columns = self.level().references != references;
        for item in syntax.within_group {
            operands.push(self.bind_operand(&item.expr)?);
        }
        if self.level().windows.count != windows {
            bail!(WindowingError, "window function calls cannot be nested");
        }
        self.forbid_sets_since(sets, "window function calls")?;
        if !has_function(name, Kind::Window) && !has_function(name, Kind::Aggregate) {
            self.scalar_call(name, operands)?;
            bail!(
                WrongObjectType,
                "OVER specified, but {name} is not a window function nor an aggregate function"
            );
        }
        let percentile_of = match syntax.within_group {
            [] => None,
            [item] if name.starts_with("percentile_") && !reads_columns => Some(item),
            _ => {
                return Err(sql_error!(
                    FeatureNotSupported,
                    "OVER is not supported for ordered-set aggregate {name}"
                )
                .detail("It is for percentile_cont and percentile_disc of a constant fraction."));
            }
        };
        self.rank_by_collation(name, &mut operands)?;
        let (function, types, mut returns) = resolve_window(name, &self.arguments(&operands))?;
        // One that picks a value gives a bit for a bit, and keeps a collation.
        if let Some(picked) = operands.first().map(|first| self.ty(&first.expr))
            && (matches!(name.as_str(), "lag" | "lead") || name.ends_with("_value"))
            && *picked.plain() == returns
            && picked != SqlType::TinyInt
        {
            returns = picked;
        }
        check_window_form(syntax, &function)?;
        let clause = self.level().clause;
        if !clause.allows_windows() {
            bail!(WindowingError, "window functions are not allowed in {}", clause.place());
        }
        let mut arguments = self.convert_all(operands, &types)?;
        let filter = self.bind_filter(syntax.filter)?;
        if let Some(filter) = filter.as_ref().filter(|filter| !filter.is_volatile()) {
            // An argument that can fail must not see the rows that FILTER leaves out.
            for argument in arguments.iter_mut().filter(|argument| argument.can_fail()) {
                let null = Box::new(Expr::null(self.ty(argument)));
                *argument = Expr::Case(vec![(filter.clone(), argument.take())], null);
            }
        }
        let mut window = match over {
            ast::WindowType::WindowSpec(spec) => self.bind_window(spec)?,
            ast::WindowType::NamedWindow(name) => self.named_window(name)?,
        };
        if let Some((item, value)) = percentile_of.zip(arguments.last()) {
            window = window.whole_by(self.sort_key(value.clone(), item)?)?;
        }
        self.count_relation()?;
        let frame = window.frame.clone().unwrap_or_else(default_frame);
        Ok(self.add_window_call(window, WindowCall { function, arguments, filter, frame }, returns))
    }

    fn add_window_call(&mut self, window: Definition, call: WindowCall, returns: SqlType) -> Expr {
        let Definition { partition, order, .. } = window;
        let innermost = self.levels.len() - 1;
        let windows = &mut self.levels[innermost].windows;
        windows.count += 1;
        let same = |pass: &Pass| pass.partition == partition && pass.order == order;
        let index = windows.passes.iter().position(same).unwrap_or_else(|| {
            windows.passes.push(Pass { partition, order, calls: Vec::new() });
            windows.passes.len() - 1
        });
        let calls = &mut windows.passes[index].calls;
        if let Some((id, _)) = calls.iter().find(|(_, other)| *other == call) {
            return Expr::Column(*id);
        }
        let id = self.columns.add(call.function.name(), returns);
        calls.push((id, call));
        Expr::Column(id)
    }

    /// Numbers the rows of `input` with `row_number` or `rank`, in a new column.
    pub(crate) fn number_rows(
        &mut self,
        input: Plan,
        function: WindowFunction,
        partition: Vec<Expr>,
        order: Vec<SortKey>,
    ) -> (Plan, ColumnId) {
        let id = self.columns.add(function.name(), SqlType::Int8);
        let call =
            WindowCall { function, arguments: Vec::new(), filter: None, frame: default_frame() };
        (Node::Window { input, partition, order, calls: vec![(id, call)] }.into(), id)
    }
}

fn check_window_form(syntax: &CallSyntax, function: &WindowFunction) -> Result<()> {
    if syntax.distinct {
        bail!(FeatureNotSupported, "DISTINCT is not implemented for window functions");
    }
    if !syntax.order.is_empty() {
        bail!(FeatureNotSupported, "aggregate ORDER BY is not implemented for window functions");
    }
    match function {
        WindowFunction::Aggregate(aggregate) => check_form(syntax, aggregate.ordered_set),
        _ if syntax.filter.is_some() => {
            bail!(
                FeatureNotSupported,
                "FILTER is not implemented for non-aggregate window functions"
            )
        }
        _ => Ok(()),
    }
}
