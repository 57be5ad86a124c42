//! Edits to the expressions that the catalog keeps as text, so that they outlive renames.
//!
//! The text is parsed to find the places to change, and everything else stays as it was written.

use std::ops::{ControlFlow, Range};

use sqlparser::ast::{Expr, FunctionArg, FunctionArgExpr, FunctionArguments, Value};
use threescore_types::{Result, quote_identifier};

use crate::{Source, ast, identifier, parse_expression};

type Edit = (Range<usize>, String);

/// Writes each column reference as the bare name that `rename` gives for it.
pub fn rewrite_columns(text: &str, rename: impl Fn(String) -> String) -> Result<String> {
    rewrite(text, |expr, source| {
        let (first, last) = match expr {
            Expr::Identifier(column) => (column, column),
            Expr::CompoundIdentifier(parts) => (parts.first()?, parts.last()?),
            _ => return None,
        };
        let range = source.range(first.span.union(&last.span))?;
        Some((range, quote_identifier(&rename(identifier(last))).to_string()))
    })
}

/// Replaces the argument of each `nextval('name')` or `currval('name')`, cast or not, by the text
/// that `replace` gives for the name.
pub fn rewrite_sequences(text: &str, replace: impl Fn(&str) -> Option<String>) -> Result<String> {
    rewrite(text, |expr, source| {
        let Expr::Function(call) = expr else { return None };
        let name = call.name.0.last()?.as_ident()?;
        let FunctionArguments::List(arguments) = &call.args else { return None };
        let [FunctionArg::Unnamed(FunctionArgExpr::Expr(argument))] = arguments.args.as_slice()
        else {
            return None;
        };
        if !["nextval", "currval"].contains(&identifier(name).as_str()) {
            return None;
        }
        let (literal, suffix) = match argument {
            Expr::Cast { expr, data_type, .. } if is_regclass(data_type) => (&**expr, ""),
            bare => (bare, "::regclass"),
        };
        let Expr::Value(literal) = literal else { return None };
        let Value::SingleQuotedString(sequence) = &literal.value else { return None };
        Some((source.range(literal.span)?, replace(sequence)? + suffix))
    })
}

/// Replaces each quoted string by the text that `replace` gives for it.
pub fn rewrite_strings(text: &str, replace: impl Fn(&str) -> Option<String>) -> Result<String> {
    rewrite(text, |expr, source| {
        let Expr::Value(literal) = expr else { return None };
        let Value::SingleQuotedString(string) = &literal.value else { return None };
        let replacement = replace(string)?;
        Some((source.range(literal.span)?, replacement))
    })
}

fn is_regclass(data_type: &ast::DataType) -> bool {
    let ast::DataType::Custom(name, _) = data_type else { return false };
    name.0.last().and_then(|part| part.as_ident()).is_some_and(|it| identifier(it) == "regclass")
}

fn rewrite(text: &str, edit: impl Fn(&Expr, &Source) -> Option<Edit>) -> Result<String> {
    let (tree, source) = parse_expression(text)?;
    let mut edits = Vec::new();
    let _: ControlFlow<()> = ast::visit_expressions(&tree, |expr| {
        edits.extend(edit(expr, &source));
        ControlFlow::Continue(())
    });
    edits.sort_by_key(|(range, _)| range.start);
    let (mut result, mut copied) = (String::new(), 0);
    for (range, replacement) in edits {
        if let Some(kept) = text.get(copied..range.start) {
            result.extend([kept, &replacement]);
            copied = range.end;
        }
    }
    Ok(result + &text[copied..])
}
