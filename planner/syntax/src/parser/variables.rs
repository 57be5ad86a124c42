//! Declaring variables, assigning to them, and passing them to procedures.

use sqlparser::tokenizer::Token;
use threescore_types::{Result, SqlError, sql_error};

use super::reader::Reader;
use super::script::BatchState;
use crate::ast::{self, BinaryOperator, Expr, SelectItem, SetExpr};
use crate::{
    Assignee, CallArgument, Callee, Parsed, ProcedureCall, Statement, Step, Variable, variable_name,
};

pub(super) fn is_variable(name: &str) -> bool {
    name.starts_with('@') && !name.starts_with("@@")
}

fn as_assignee(expr: &Expr) -> Option<Assignee> {
    let Expr::Value(value) = expr else { return None };
    let ast::Value::Placeholder(name) = &value.value else { return None };
    is_variable(name).then(|| (variable_name(name), value.span))
}

/// The value that `target symbol value` assigns, where the symbol is `=`, `+=` or the like.
fn assigned(target: &Expr, symbol: &str, value: Expr) -> Option<Expr> {
    match symbol.strip_suffix('=')? {
        "" => Some(value),
        operator @ ("+" | "-" | "*" | "/" | "%") => Some(Expr::BinaryOp {
            left: Box::new(target.clone()),
            op: BinaryOperator::Custom(operator.to_owned()),
            right: Box::new(value),
        }),
        _ => None,
    }
}

fn as_assignment(item: &SelectItem) -> Option<(Assignee, Expr)> {
    let SelectItem::UnnamedExpr(Expr::BinaryOp { left, op: BinaryOperator::Custom(symbol), right }) =
        item
    else {
        return None;
    };
    Some((as_assignee(left)?, assigned(left, symbol, (**right).clone())?))
}

impl Reader<'_> {
    pub(super) fn at_variable(&self, ahead: usize) -> bool {
        matches!(self.peek_nth(ahead), Token::Placeholder(name) if is_variable(name))
    }

    /// A variable, also as an expression.
    fn assignee(&mut self) -> Result<(Assignee, Expr)> {
        if !self.at_variable(0) {
            return Err(self.unexpected());
        }
        let expr = Expr::Value(self.delegate(|parser| parser.parse_value())?);
        Ok((as_assignee(&expr).ok_or_else(|| self.unexpected())?, expr))
    }

    /// `= value` or `+= value`, after its target.
    pub(super) fn assigned_value(&mut self, target: &Expr) -> Result<Expr> {
        let symbol = match self.peek() {
            token @ (Token::Eq | Token::CustomBinaryOperator(_)) => token.to_string(),
            _ => return Err(self.unexpected()),
        };
        self.advance();
        assigned(target, &symbol, self.expression()?).ok_or_else(|| self.unexpected())
    }

    pub(super) fn assignment(&mut self) -> Result<Step> {
        let (assignee, target) = self.assignee()?;
        Ok(Step::Set(assignee, Box::new(self.assigned_value(&target)?)))
    }

    /// `@name [AS] type`, which must be new to the batch.
    pub(super) fn variable(&mut self, state: &mut BatchState) -> Result<(Variable, Assignee)> {
        let ((name, span), _) = self.assignee()?;
        if !state.names.insert(name.clone()) {
            let error = sql_error!(DuplicateObject, "variable \"{name}\" is declared twice");
            return Err(error.at(self.source.position(span)));
        }
        self.eat("as");
        if self.at_any(&["table", "cursor"]) {
            let error = SqlError::unsupported("a variable that holds a table or a cursor");
            return Err(self.here(error.hint("Use a #table.")));
        }
        Ok((Variable { name: name.clone(), ty: self.data_type()? }, (name, span)))
    }

    pub(super) fn declaration(&mut self, state: &mut BatchState) -> Result<Step> {
        let steps = self.list(|reader| {
            let (variable, assignee) = reader.variable(state)?;
            state.variables.push(variable);
            let value = reader.eat_token(&Token::Eq).then(|| reader.expression()).transpose()?;
            Ok(value.map(|value| Step::Set(assignee, Box::new(value))))
        })?;
        Ok(Step::Block(steps.into_iter().flatten().collect()))
    }

    /// The step for a statement, which may be a SELECT that assigns.
    pub(super) fn with_assignments(&self, mut parsed: Parsed) -> Result<Step> {
        let Statement::Query(query) = &mut parsed.statement else {
            return Ok(Step::Statement(Box::new(parsed)));
        };
        let has_tail =
            query.with.is_some() || query.limit_clause.is_some() || query.fetch.is_some();
        let SetExpr::Select(select) = &mut *query.body else {
            return Ok(Step::Statement(Box::new(parsed)));
        };
        let (assignees, values): (Vec<_>, Vec<_>) =
            select.projection.iter().filter_map(as_assignment).unzip();
        let Some((_, first)) = assignees.first() else {
            return Ok(Step::Statement(Box::new(parsed)));
        };
        if assignees.len() < select.projection.len() {
            let message = "a SELECT that assigns to variables cannot also return columns";
            return Err(sql_error!(SyntaxError, "{message}").at(self.source.position(*first)));
        }
        if !has_tail && select.from.is_empty() && select.selection.is_none() && select.top.is_none()
        {
            let set = |(assignee, value)| Step::Set(assignee, Box::new(value));
            return Ok(Step::Block(assignees.into_iter().zip(values).map(set).collect()));
        }
        select.projection = values.into_iter().map(SelectItem::UnnamedExpr).collect();
        Ok(Step::Select(assignees, Box::new(parsed)))
    }

    /// `EXECUTE name` and `EXECUTE name (...)` stay PostgreSQL's statement, which may still turn
    /// out to mean a procedure.
    pub(super) fn at_call(&self) -> bool {
        let is_postgresql = self.at("execute")
            && matches!(self.peek_nth(1), Token::Word(_))
            && (*self.peek_nth(2) == Token::LParen || self.ends_at(2));
        self.at_any(&["exec", "execute"]) && !self.at_nth(1, "as") && !is_postgresql
    }

    /// These are often called without EXEC. Any other bare word is likelier a misspelled command.
    pub(super) fn at_system_procedure(&self) -> bool {
        matches!(self.peek(), Token::Word(word) if word.value.to_ascii_lowercase().starts_with("sp_"))
    }

    /// What follows EXEC.
    pub(super) fn call(&mut self) -> Result<Step> {
        if self.at_parenthesis() {
            return Ok(Step::Dynamic(Box::new(self.parenthesized(Self::expression)?)));
        }
        let status = self.variable_before_equals()?;
        let procedure = match self.at_variable(0) {
            true => Callee::Variable(Box::new(self.assignee()?.1)),
            false => Callee::Named(self.object_name()?),
        };
        let arguments = if self.at_end() { Vec::new() } else { self.list(Self::call_argument)? };
        Ok(Step::Call(Box::new(ProcedureCall { status, procedure, arguments })))
    }

    /// `[@name =]`.
    fn variable_before_equals(&mut self) -> Result<Option<Assignee>> {
        if !self.at_variable(0) || *self.peek_nth(1) != Token::Eq {
            return Ok(None);
        }
        let (name, _) = self.assignee()?;
        self.advance();
        Ok(Some(name))
    }

    fn call_argument(&mut self) -> Result<CallArgument> {
        let name = self.variable_before_equals()?.map(|(name, _)| name);
        if self.eat("default") {
            return Ok(CallArgument { name, value: None, output: None });
        }
        let value = match self.expression()? {
            // A bare word is a string here.
            Expr::Identifier(word) => {
                Expr::Value(ast::Value::SingleQuotedString(word.value).with_span(word.span))
            }
            value => value,
        };
        let mut output = None;
        if self.at_any(&["output", "out"]) {
            let refusal = || self.here(sql_error!(SyntaxError, "only a variable can be OUTPUT"));
            output = Some(as_assignee(&value).ok_or_else(refusal)?);
            self.advance();
        }
        Ok(CallArgument { name, value: Some(value), output })
    }
}
