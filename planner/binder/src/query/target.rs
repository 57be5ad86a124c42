//! The select list, and how GROUP BY, ORDER BY and DISTINCT ON refer to it.

use threescore_plan::{ColumnId, Expr, Node, Plan};
use threescore_syntax::ast::{self, SelectItem, SelectItemQualifiedWildcardKind};
use threescore_syntax::{Span, identifier};
use threescore_types::{Result, SqlError, SqlType, bail, sql_error};

use super::column_name::{UNNAMED, column_name};
use super::{Output, Relation, foreign_syntax};
use crate::binder::{Binder, Clause, Provenance};
use crate::declared_name;
use crate::expr::{element_type, function_name, without_parentheses};
use crate::scope::{Access, ScopeColumn};

/// PostgreSQL's bound on the columns of a result.
const TARGETS_MAX: usize = 1664;

/// A value that a query computes for each row of its result.
pub(crate) struct Target {
    pub name: String,
    pub expr: Expr,

    pub provenance: Provenance,
    /// It is computed only to sort by.
    pub hidden: bool,
}

impl Binder<'_> {
    pub(crate) fn bind_select_list(
        &mut self,
        clause: Clause,
        items: &[SelectItem],
    ) -> Result<Vec<Target>> {
        let mut targets = Vec::new();
        for item in items {
            targets.extend(self.in_clause(clause, |binder| binder.bind_select_item(item))?);
            check_target_count(targets.len())?;
        }
        Ok(targets)
    }

    fn bind_select_item(&mut self, item: &SelectItem) -> Result<Vec<Target>> {
        let (syntax, alias) = match item {
            SelectItem::UnnamedExpr(syntax) => self.leading_alias(syntax),
            SelectItem::ExprWithAlias { expr, alias } => (expr, Some(identifier(alias))),
            SelectItem::Wildcard(options) => {
                return self.all_columns(options.wildcard_token.0.span);
            }
            SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(name), _) => {
                let columns = self.expand_item(name)?;
                return Ok(self.targets_of(columns));
            }
            _ => return Err(foreign_syntax()),
        };
        if let Some(columns) = self.expand_star(without_parentheses(syntax))? {
            return Ok(self.targets_of(columns));
        }
        let (expr, alias) = match alias {
            None => self.bind_with_trailing_alias(syntax)?,
            written => (self.bind_expr(syntax)?, written),
        };
        let name = alias.unwrap_or_else(|| match (&expr, without_parentheses(syntax)) {
            (Expr::Subquery(subquery), ast::Expr::Subquery(_)) => {
                self.columns.name(subquery.result).to_owned()
            }
            _ => column_name(syntax),
        });
        Ok(vec![self.target(name, expr, Some(syntax))])
    }

    /// What `*` stands for.
    pub(super) fn all_columns(&mut self, span: Span) -> Result<Vec<Target>> {
        let items = &self.level().items;
        if items.is_empty() {
            let error = sql_error!(SyntaxError, "SELECT * with no tables specified is not valid");
            return Err(error.at(self.position(span)));
        }
        let shown = items.iter().filter(|it| it.columns_visible && it.access == Access::Visible);
        let columns: Vec<_> = shown.flat_map(|item| item.columns.clone()).collect();
        for column in &columns {
            self.note_read(self.levels.len() - 1, &column.expr, span);
        }
        Ok(self.targets_of(columns))
    }

    fn targets_of(&self, columns: Vec<ScopeColumn>) -> Vec<Target> {
        columns.into_iter().map(|column| self.target(column.name, column.expr, None)).collect()
    }

    fn target(&self, name: String, expr: Expr, syntax: Option<&ast::Expr>) -> Target {
        let mut provenance = match &expr {
            Expr::Column(id) => self.provenance_of(*id),
            Expr::Subquery(subquery) => self.provenance_of(subquery.result),
            _ => Provenance::default(),
        };
        if let Some(declared) = syntax.and_then(|syntax| self.declares_modifier(syntax, &expr)) {
            provenance.declared = declared;
        }
        Target { name, expr, provenance, hidden: false }
    }

    /// Whether a cast declares its type's modifier. ISNULL has the very type of its first argument.
    fn declares_modifier(&self, syntax: &ast::Expr, bound: &Expr) -> Option<bool> {
        match (without_parentheses(syntax), bound) {
            (
                ast::Expr::Cast { data_type, .. }
                | ast::Expr::Convert { data_type: Some(data_type), .. },
                _,
            ) => Some(
                matches!(element_type(data_type), ast::DataType::Custom(_, given) if !given.is_empty())
                    || declared_name(data_type, self.source).is_some(),
            ),
            (ast::Expr::Function(call), Expr::Coalesce(operands))
                if function_name(&call.name) == "isnull" =>
            {
                let ast::FunctionArguments::List(list) = &call.args else { return None };
                let ast::FunctionArg::Unnamed(ast::FunctionArgExpr::Expr(first)) =
                    list.args.first()?
                else {
                    return None;
                };
                let column = operands[0].as_column().map(|id| self.provenance_of(id).declared);
                self.declares_modifier(first, &operands[0]).or(column)
            }
            _ => None,
        }
    }

    /// The target that an item of `clause` gives by its name or position, if it does.
    pub(super) fn referenced_target(
        &self,
        item: &ast::Expr,
        targets: &[Target],
        clause: Clause,
    ) -> Result<Option<usize>> {
        let place = clause.place();
        let fail = |error: SqlError| Err(error.at(self.locate(item)));
        match without_parentheses(item) {
            ast::Expr::Identifier(name) => {
                let name = identifier(name);
                let named = |index: &usize| !targets[*index].hidden && targets[*index].name == name;
                let mut matches = (0..targets.len()).filter(named);
                let Some(first) = matches.next() else { return Ok(None) };
                if matches.any(|other| targets[other].expr != targets[first].expr) {
                    return fail(sql_error!(AmbiguousColumn, "{place} \"{name}\" is ambiguous"));
                }
                Ok(Some(first))
            }
            ast::Expr::Value(value) => {
                let position = match &value.value {
                    ast::Value::Placeholder(_) => return Ok(None),
                    ast::Value::Number(digits, _) => digits.parse::<i32>().ok(),
                    _ => None,
                };
                let Some(position) = position else {
                    return fail(sql_error!(SyntaxError, "non-integer constant in {place}"));
                };
                let index = usize::try_from(position).ok().and_then(|it| it.checked_sub(1));
                match index.filter(|index| targets.get(*index).is_some_and(|it| !it.hidden)) {
                    None => fail(sql_error!(
                        InvalidColumnReference,
                        "{place} position {position} is not in select list"
                    )),
                    found => Ok(found),
                }
            }
            _ => Ok(None),
        }
    }

    /// The target that an item of ORDER BY or DISTINCT ON stands for, which may be a new one.
    pub(super) fn target_for(
        &mut self,
        item: &ast::Expr,
        targets: &mut Vec<Target>,
        clause: Clause,
    ) -> Result<usize> {
        let referenced = self.referenced_target(item, targets, clause)?;
        let index = match referenced {
            Some(index) => index,
            None => {
                let expr = self.bind_in(clause, item)?;
                targets.iter().position(|target| target.expr == expr).unwrap_or_else(|| {
                    let target = self.target(UNNAMED.to_owned(), expr, Some(item));
                    targets.push(Target { hidden: true, ..target });
                    targets.len() - 1
                })
            }
        };
        check_target_count(targets.len())?;
        targets[index].expr = self.settle(targets[index].expr.take())?;
        Ok(index)
    }

    /// Gives a target its column, and returns what the plan computes for that.
    pub(super) fn output_of(&mut self, target: Target) -> (Output, Expr) {
        let Target { name, mut expr, provenance, .. } = target;
        let literal = (self.ty(&expr) == SqlType::Unknown).then(|| expr.clone());
        expr = match expr {
            Expr::Constant(text, SqlType::Unknown) => Expr::Constant(text, SqlType::Text),
            // A parameter has no type only in a plan that is described and never run.
            _ if literal.is_some() => Expr::null(SqlType::Text),
            typed => typed,
        };
        let label = match expr.as_column() {
            Some(id) if name == UNNAMED => self.columns.name(id).to_owned(),
            _ => name.clone(),
        };
        let id = self.columns.add(label, self.ty(&expr));
        if provenance.declared || provenance.origin.is_some() {
            self.provenance.insert(id, provenance);
        }
        (Output { name, id, literal }, expr)
    }

    /// Computes targets over a plan.
    pub(crate) fn project(&mut self, input: Plan, targets: Vec<Target>) -> Relation {
        let (mut outputs, mut columns) = (Vec::new(), Vec::<(ColumnId, Expr)>::new());
        for target in targets {
            let (output, expr) = self.output_of(target);
            columns.push((output.id, expr));
            outputs.push(output);
        }
        Relation::unordered(Node::Project { input, columns }.into(), outputs)
    }
}

/// What is sorted or grouped by counts too.
pub(super) fn check_target_count(count: usize) -> Result<()> {
    if count > TARGETS_MAX {
        bail!(TooManyColumns, "target lists can have at most {TARGETS_MAX} entries");
    }
    Ok(())
}
