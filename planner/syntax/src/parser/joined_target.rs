//! T-SQL's UPDATE and DELETE, whose target may be one of the items of their FROM.

use sqlparser::tokenizer::Token;
use threescore_types::{Result, sql_error};

use super::reader::Reader;
use crate::ast::{self, TableFactor};
use crate::{Dml, DmlAction, TargetPlace, identifier};

/// A table in FROM, and its alias.
type Item<'a> = (&'a ast::ObjectName, Option<&'a ast::Ident>);

fn collect_tables<'a>(joined: &'a ast::TableWithJoins, tables: &mut Vec<Item<'a>>) {
    for factor in [&joined.relation].into_iter().chain(joined.joins.iter().map(|it| &it.relation)) {
        match factor {
            TableFactor::Table { name, alias, args: None, .. } => {
                tables.push((name, alias.as_ref().map(|alias| &alias.name)));
            }
            TableFactor::NestedJoin { table_with_joins, alias: None } => {
                collect_tables(table_with_joins, tables);
            }
            _ => {}
        }
    }
}

/// From the last part to the first, with `dbo` as `public`.
fn reversed_parts(name: &ast::ObjectName) -> impl Iterator<Item = String> {
    let parts = name.0.iter().rev().filter_map(ast::ObjectNamePart::as_ident).map(identifier);
    parts
        .enumerate()
        .map(|(at, part)| if at == 1 && part == "dbo" { "public".into() } else { part })
}

/// Whether they agree in the parts that both have.
fn same_table(first: &ast::ObjectName, second: &ast::ObjectName) -> bool {
    reversed_parts(first).zip(reversed_parts(second)).all(|(first, second)| first == second)
}

impl Reader<'_> {
    /// Makes a FROM item the target wherever PostgreSQL would refuse the statement otherwise.
    /// `start` is the index of its first token; `is_tsql` tells of DELETE's second FROM.
    pub(super) fn place_target(
        &mut self,
        dml: &mut Dml,
        start: usize,
        is_tsql: bool,
    ) -> Result<()> {
        let qualifiers = std::mem::take(&mut self.target_qualifiers);
        let mut tables = Vec::new();
        if let (None, DmlAction::Update { from, .. } | DmlAction::Delete { using: from, .. }) =
            (&dml.alias, &dml.action)
        {
            from.iter().for_each(|joined| collect_tables(joined, &mut tables));
        }
        let name = reversed_parts(&dml.table).next().unwrap_or_default();
        let exposes_name = |(table, alias): &&Item| match alias {
            Some(alias) => dml.table.0.len() == 1 && identifier(alias) == name,
            None => same_table(table, &dml.table),
        };
        let repeats: Vec<_> =
            tables.iter().filter(|(table, _)| same_table(table, &dml.table)).collect();
        let only_repeat = if let [only] = repeats[..] { Some(only) } else { None };
        let is_tsql = is_tsql || qualifiers.iter().any(|qualifier| identifier(qualifier) != name);
        let is_update = matches!(dml.action, DmlAction::Update { .. });
        let exposed = tables.iter().find(exposes_name).filter(|_| is_tsql || is_update);
        if let Some((table, alias)) = exposed.or(only_repeat.filter(|_| is_tsql)) {
            (dml.table, dml.alias) = ((*table).clone(), alias.cloned());
            dml.place = TargetPlace::InFrom;
        } else if is_tsql && !repeats.is_empty() {
            return Err(sql_error!(AmbiguousAlias, "table reference \"{name}\" is ambiguous")
                .hint("Name the target by its alias."));
        } else if is_update && only_repeat.is_some() && !self.qualifies_since(start, &name) {
            dml.place = TargetPlace::Repeated;
        }
        let own = dml.alias.as_ref().map(identifier);
        let table = reversed_parts(&dml.table).next();
        let is_foreign = |it: &&ast::Ident| ![&own, &table].contains(&&Some(identifier(it)));
        match qualifiers.iter().find(is_foreign) {
            Some(other) => Err(sql_error!(
                UndefinedColumn,
                "column \"{}\" of the target table does not exist",
                identifier(other)
            )
            .hint("A target column can be qualified only by the name of the target.")
            .at(self.source.position(other.span))),
            None => Ok(()),
        }
    }

    /// Whether `name.` has been read since the token at `start`.
    fn qualifies_since(&self, start: usize, name: &str) -> bool {
        (start..self.index()).any(|index| match (self.token_at(index), self.token_at(index + 1)) {
            (Token::Word(word), Token::Period) => word.value.eq_ignore_ascii_case(name),
            _ => false,
        })
    }
}
