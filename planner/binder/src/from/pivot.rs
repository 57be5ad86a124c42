//! PIVOT is an aggregate with a filter for each listed value. UNPIVOT is a join to the listed names.

use threescore_plan::{AggregateCall, ColumnId, CompareOp, Expr, Join, JoinKind, Node, Plan};
use threescore_syntax::ast::{self, ExprWithAlias, TableFactor};
use threescore_syntax::identifier;
use threescore_types::{Result, SqlType, Value, bail};

use crate::binder::{Binder, Clause};
use crate::coerce::Operand;
use crate::query::{Output, Relation, extend, filter, foreign_syntax};
use crate::scope::{Access, ScopeColumn};

/// As many columns as a result may have.
const LISTED_MAX: usize = 1664;

fn listed_names(listed: &[ExprWithAlias]) -> Result<Vec<&ast::Ident>> {
    if listed.len() > LISTED_MAX {
        bail!(TooManyColumns, "PIVOT and UNPIVOT can list at most {LISTED_MAX} names");
    }
    let mut names = Vec::new();
    for item in listed {
        let ExprWithAlias { expr: ast::Expr::Identifier(name), alias: None } = item else {
            bail!(SyntaxError, "PIVOT and UNPIVOT list names, as in IN ([2024], [2025])");
        };
        names.push(name);
    }
    Ok(names)
}

impl Binder<'_> {
    /// Binds a PIVOT or an UNPIVOT, in a level where only its input is in scope.
    pub(super) fn bind_rotation(
        &mut self,
        factor: &TableFactor,
        input: &TableFactor,
    ) -> Result<Relation> {
        self.push_level();
        let plan = self.descend(|binder| binder.bind_factor(input))?;
        self.set_access(0, Access::Visible);
        let columns = self.level().items.iter().flat_map(|item| item.columns.clone()).collect();
        let relation = match factor {
            TableFactor::Pivot {
                aggregate_functions,
                value_column,
                value_source: ast::PivotValueSource::List(listed),
                default_on_null: None,
                ..
            } if let ([aggregate], [key]) = (&aggregate_functions[..], &value_column[..]) => {
                self.pivot(plan, columns, &aggregate.expr, key, &listed_names(listed)?)?
            }
            TableFactor::Unpivot {
                value: ast::Expr::Identifier(value),
                name,
                columns: listed,
                null_inclusion: None,
                ..
            } => self.unpivot(plan, columns, [value, name], &listed_names(listed)?)?,
            _ => return Err(foreign_syntax()),
        };
        self.pop_level();
        Ok(relation)
    }

    /// The input's columns but those that `used` reads, added to the plan where they are not in it.
    fn other_columns(
        &mut self,
        plan: Plan,
        columns: Vec<ScopeColumn>,
        used: &[&Expr],
    ) -> (Plan, Vec<Output>) {
        let used: Vec<ColumnId> = used.iter().flat_map(|expr| expr.columns()).collect();
        let (mut outputs, mut computed) = (Vec::new(), Vec::new());
        for ScopeColumn { name, expr } in columns {
            if expr.columns().iter().all(|id| !used.contains(id)) {
                self.note_read(self.levels.len() - 1, &expr, threescore_syntax::Span::empty());
                let id =
                    expr.as_column().unwrap_or_else(|| self.column_for(expr, &name, &mut computed));
                outputs.push(Output::new(name, id));
            }
        }
        (extend(plan, computed), outputs)
    }

    fn pivot(
        &mut self,
        plan: Plan,
        columns: Vec<ScopeColumn>,
        aggregate: &ast::Expr,
        key: &ast::Expr,
        listed: &[&ast::Ident],
    ) -> Result<Relation> {
        let key = self.bind_in(Clause::GroupBy, key)?;
        let result = self.bind_in(Clause::Having, aggregate)?;
        let calls = std::mem::take(&mut self.level_mut().aggregates.calls);
        let is_result = |(id, _): &(ColumnId, _)| self.without_rank(Expr::Column(*id)) == result;
        let Some((_, call)) = calls.into_iter().find(is_result) else {
            bail!(GroupingError, "PIVOT takes an aggregate function");
        };
        let used: Vec<_> = call.arguments.iter().chain([&key]).collect();
        let (input, mut outputs) = self.other_columns(plan, columns, &used);
        let (mut groups, mut aggregates, mut cells) = (Vec::new(), Vec::new(), Vec::new());
        for output in &mut outputs {
            output.id = self.group_by_column(output.id, &mut groups, &mut aggregates)?;
        }
        for name in listed {
            let value = Expr::Constant(Value::Text(name.value.clone()), SqlType::Unknown);
            let value = Operand { expr: value, span: name.span };
            let mut tests = vec![self.compare(CompareOp::Eq, Operand::new(key.clone()), value)?];
            tests.extend(call.filter.clone());
            let id = self.columns.add(identifier(name), call.function.returns.clone());
            aggregates.push((id, AggregateCall { filter: Some(Expr::and(tests)), ..call.clone() }));
            let cell =
                self.column_for(self.without_rank(Expr::Column(id)), &identifier(name), &mut cells);
            outputs.push(Output::new(identifier(name), cell));
        }
        let plan = Node::Aggregate { input, groups, aggregates }.into();
        Ok(Relation::unordered(extend(plan, cells), outputs))
    }

    fn unpivot(
        &mut self,
        plan: Plan,
        columns: Vec<ScopeColumn>,
        [value_name, key_name]: [&ast::Ident; 2],
        listed: &[&ast::Ident],
    ) -> Result<Relation> {
        let values =
            listed.iter().map(|name| self.bind_operand(&ast::Expr::Identifier((*name).clone())));
        let values = values.collect::<Result<Vec<_>>>()?;
        let (values, ty) = self.unify(values, "UNPIVOT")?;
        let (left, mut outputs) =
            self.other_columns(plan, columns, &values.iter().collect::<Vec<_>>());
        let text = self.text_type();
        let key = self.columns.add(identifier(key_name), text.clone());
        let names =
            listed.iter().map(|name| Expr::Constant(Value::Text(identifier(name)), text.clone()));
        let rows = names.clone().map(|name| vec![name]).collect();
        let right = Node::Values { columns: vec![key], rows }.into();
        let join =
            Join { kind: JoinKind::Inner, left, right, conditions: Vec::new(), lateral: false };
        let tests = names.map(|name| Expr::compare(CompareOp::Eq, Expr::Column(key), name));
        let chosen = Expr::Case(tests.zip(values).collect(), Box::new(Expr::null(ty)));
        let mut computed = Vec::new();
        let value = self.column_for(chosen, &identifier(value_name), &mut computed);
        outputs.extend([
            Output::new(identifier(value_name), value),
            Output::new(identifier(key_name), key),
        ]);
        let plan = filter(
            extend(Node::Join(join).into(), computed),
            Expr::Column(value).is_null().negate(),
        );
        Ok(Relation::unordered(plan, outputs))
    }
}
