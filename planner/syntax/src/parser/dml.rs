//! Queries at the top of a statement, INSERT, UPDATE, DELETE and MERGE.

use sqlparser::parser::Parser;
use sqlparser::tokenizer::Token;
use threescore_types::{Result, SqlError, bail, sql_error};

use super::reader::Reader;
use crate::dialect::next_subscript;
use crate::{
    Assignment, ConflictTarget, ConflictUpdate, CreateTableAs, Ddl, Dml, DmlAction, Insert, Merge,
    MergeAction, MergeClause, NewRelation, OnConflict, Overriding, Statement, TableOptions,
    TargetPlace, ast,
};

const QUERY_WORDS: &[&str] = &["select", "values", "table", "with"];
pub(super) const DML_WORDS: &[&str] = &["insert", "update", "delete", "merge"];

impl Reader<'_> {
    pub(super) fn at_query_or_dml(&self) -> bool {
        self.at_parenthesis() || self.at_any(QUERY_WORDS) || self.at_any(DML_WORDS)
    }

    /// Whether the parenthesis that is next opens a query, not a list of names.
    pub(super) fn at_parenthesized_query(&self) -> bool {
        *self.peek_nth(1) == Token::LParen
            || ["select", "table", "with"].iter().any(|word| self.at_nth(1, word))
            || (self.at_nth(1, "values") && *self.peek_nth(2) == Token::LParen)
    }

    pub(super) fn query_or_dml(&mut self) -> Result<Statement> {
        if self.eat("with") { self.with() } else { self.statement_under(None) }
    }

    pub(super) fn statement_under(&mut self, with: Option<ast::With>) -> Result<Statement> {
        if self.at_any(DML_WORDS) {
            return Ok(Statement::Dml(Box::new(self.dml(with)?)));
        }
        if with.is_some() && self.at("with") {
            return Err(self.unexpected());
        }
        let mut query = self.query()?;
        query.with = with;
        Ok(match take_into(&mut query.body)? {
            None => Statement::Query(query),
            Some(target) => {
                let (columns, options) = (Vec::new(), TableOptions::default());
                Ddl::CreateTableAs(CreateTableAs {
                    target,
                    columns,
                    options,
                    query,
                    with_data: true,
                })
                .into()
            }
        })
    }

    pub(super) fn dml(&mut self, with: Option<ast::With>) -> Result<Dml> {
        let (table, alias, action);
        let (start, mut is_tsql) = (self.index(), false);
        if self.at_nth(1, "top") && *self.peek_nth(2) == Token::LParen {
            return Err(self.here(SqlError::unsupported("TOP in a statement that changes rows")));
        }
        if self.eat("insert") {
            self.eat("into");
            table = self.object_name()?;
            alias = self.after("as", Self::ident)?;
            action = DmlAction::Insert(self.insert()?);
        } else if self.eat("update") {
            (table, alias) = self.target()?;
            let assignments = self.assignments()?;
            let from = self.joined_tables("from")?;
            action = DmlAction::Update { assignments, from, filter: self.filter()? };
        } else if self.eat("delete") {
            self.eat("from");
            (table, alias) = self.target()?;
            is_tsql = self.at("from");
            let using = self.joined_tables(if is_tsql { "from" } else { "using" })?;
            action = DmlAction::Delete { using, filter: self.filter()? };
        } else {
            self.expect("merge")?;
            self.eat("into");
            (table, alias) = self.target()?;
            action = DmlAction::Merge(Box::new(self.merge()?));
        }
        let mut returning = Vec::new();
        if !matches!(action, DmlAction::Merge(_)) && self.eat("returning") {
            returning = self.list(|reader| reader.delegate(Parser::parse_select_item))?;
        }
        let mut dml = Dml { with, table, alias, action, returning, place: TargetPlace::Apart };
        self.place_target(&mut dml, start, is_tsql)?;
        Ok(dml)
    }

    fn target(&mut self) -> Result<(ast::ObjectName, Option<ast::Ident>)> {
        let table = self.table_name()?;
        let has_alias = self.eat("as") || (self.at_name() && !self.at("set") && !self.at_end());
        let alias = has_alias.then(|| self.ident()).transpose()?;
        let own = table.0.last().and_then(ast::ObjectNamePart::as_ident);
        self.target_qualifiers.extend(alias.as_ref().or(own).cloned());
        Ok((table, alias))
    }

    fn joined_tables(&mut self, introduction: &str) -> Result<Vec<ast::TableWithJoins>> {
        if !self.eat(introduction) {
            return Ok(Vec::new());
        }
        self.list(|reader| reader.delegate(Parser::parse_table_and_joins))
    }

    fn filter(&mut self) -> Result<Option<ast::Expr>> {
        self.refuse("", &["where current of"])?;
        self.after("where", Self::expression)
    }

    fn target_column(&mut self) -> Result<ast::Ident> {
        let column = self.qualified_target()?;
        let is_subscript = |token: &Token| match token {
            Token::Word(word) => word.quote_style == Some('['),
            other => *other == Token::LBracket,
        };
        if is_subscript(self.peek()) {
            return Err(self.here(SqlError::unsupported("a subscript in a list of columns")));
        }
        Ok(column)
    }

    fn qualified_target(&mut self) -> Result<ast::Ident> {
        let mut parts = self.dotted_name()?;
        let column = parts.pop().ok_or_else(|| self.unexpected())?;
        self.target_qualifiers.extend(parts.pop());
        Ok(column)
    }

    fn assignments(&mut self) -> Result<Vec<Assignment>> {
        self.expect("set")?;
        self.list(|reader| {
            let parenthesized = reader.at_parenthesis();
            let columns = if parenthesized {
                reader.tuple(Self::target_column)?
            } else {
                vec![reader.qualified_target()?]
            };
            let mut subscripts = Vec::new();
            while !parenthesized && let Some(subscript) = reader.delegate(next_subscript)? {
                subscripts.push(subscript);
            }
            if !subscripts.is_empty() && *reader.peek() != Token::Eq {
                return Err(reader.unexpected());
            }
            // What `+=` reads.
            let target =
                reader.target_qualifiers.last().into_iter().chain(&columns[..1]).cloned().collect();
            let value = reader.assigned_value(&ast::Expr::CompoundIdentifier(target))?;
            Ok(Assignment { columns, parenthesized, subscripts, value })
        })
    }

    fn overriding(&mut self) -> Option<Overriding> {
        self.eat_choice(&[
            ("overriding system value", Overriding::System),
            ("overriding user value", Overriding::User),
        ])
    }

    fn insert(&mut self) -> Result<Insert> {
        let mut columns = Vec::new();
        if self.at_parenthesis() && !self.at_parenthesized_query() {
            columns = self.tuple(Self::target_column)?;
        }
        self.refuse("INSERT ...", &["exec", "execute"])?;
        let overriding = self.overriding();
        let all_defaults = columns.is_empty() && self.eat("default values");
        let source = (!all_defaults).then(|| self.query()).transpose()?;
        let on_conflict = self.after("on conflict", Self::on_conflict)?.map(Box::new);
        Ok(Insert { columns, overriding, source, on_conflict })
    }

    fn on_conflict(&mut self) -> Result<OnConflict> {
        let target = if self.eat("on constraint") {
            ConflictTarget::Constraint(self.name()?)
        } else if self.at_parenthesis() {
            let columns = self.tuple(|reader| match reader.expression()? {
                ast::Expr::Identifier(column) => Ok(column),
                _ => Err(SqlError::unsupported("ON CONFLICT on an expression")),
            })?;
            let predicate = self.after("where", Self::expression)?.map(Box::new);
            ConflictTarget::Columns { columns, predicate }
        } else {
            ConflictTarget::Any
        };
        self.expect("do")?;
        if self.eat("nothing") {
            return Ok(OnConflict { target, update: None });
        }
        self.expect("update")?;
        if matches!(target, ConflictTarget::Any) {
            return Err(sql_error!(
                SyntaxError,
                "ON CONFLICT DO UPDATE requires inference specification or constraint name"
            )
            .hint("For example, ON CONFLICT (column_name)."));
        }
        let assignments = self.assignments()?;
        let filter = self.after("where", Self::expression)?;
        Ok(OnConflict { target, update: Some(ConflictUpdate { assignments, filter }) })
    }

    fn merge(&mut self) -> Result<Merge> {
        self.expect("using")?;
        let source = self.delegate(Parser::parse_table_and_joins)?;
        self.expect("on")?;
        let on = self.expression()?;
        let mut clauses: Vec<MergeClause> = Vec::new();
        let mut closed = [false; 3];
        while clauses.is_empty() || self.at("when") {
            let clause = self.merge_clause()?;
            let unconditional = clause.condition.is_none();
            if std::mem::replace(
                &mut closed[usize::from(clause.matched) + usize::from(!clause.has_source)],
                unconditional,
            ) {
                bail!(
                    SyntaxError,
                    "unreachable WHEN clause specified after unconditional WHEN clause"
                );
            }
            clauses.push(clause);
        }
        Ok(Merge { source, on, clauses })
    }

    fn merge_clause(&mut self) -> Result<MergeClause> {
        self.expect("when")?;
        let has_source = !self.eat("not matched by source");
        let matched = !has_source || !self.eat("not");
        if has_source && (matched || !self.eat("matched by target")) {
            self.expect("matched")?;
        }
        let condition = self.after("and", Self::expression)?;
        self.expect("then")?;
        let action = if self.eat("do nothing") {
            MergeAction::Nothing
        } else if !matched {
            self.expect("insert")?;
            let columns = self.optional_tuple(Self::target_column)?;
            let overriding = self.overriding();
            let mut values = Vec::new();
            if !(columns.is_empty() && self.eat("default values")) {
                self.expect("values")?;
                values = self.tuple(Self::expression)?;
            }
            MergeAction::Insert { columns, overriding, values }
        } else if self.eat("delete") {
            MergeAction::Delete
        } else {
            self.expect("update")?;
            MergeAction::Update(self.assignments()?)
        };
        Ok(MergeClause { matched, has_source, condition, action })
    }
}

/// Takes the INTO clause out of a query's first SELECT.
fn take_into(mut body: &mut ast::SetExpr) -> Result<Option<NewRelation>> {
    let into = loop {
        match body {
            ast::SetExpr::Select(select) => break select.into.take(),
            ast::SetExpr::Query(query) => body = &mut query.body,
            ast::SetExpr::SetOperation { left, .. } => body = left,
            _ => break None,
        }
    };
    let Some(ast::SelectInto { temporary, unlogged, table: _, targets }) = into else {
        return Ok(None);
    };
    if unlogged {
        return Err(SqlError::unsupported("UNLOGGED"));
    }
    let name = match targets.as_slice() {
        [ast::Expr::Identifier(name)] => vec![name.clone()],
        [ast::Expr::CompoundIdentifier(parts)] => parts.clone(),
        _ => bail!(SyntaxError, "SELECT INTO takes the name of one table"),
    };
    Ok(Some(NewRelation::new(name.into(), temporary, false)))
}
