//! Catalog functions that return rows.

use threescore_functions::{Batches, Registry, SetCall};
use threescore_syntax::dialect::{KeywordListing, list_keywords};
use threescore_types::{Result, Value, quote_identifier, sql_error};

use super::Arguments;
use crate::system::{Cell, Scope};

pub fn register(registry: &mut Registry) {
    registry.set(
        "pg_get_keywords() -> word text, catcode char, barelabel bool, catdesc text, baredesc text",
        |call| Ok(rows(call, list_keywords().map(keyword))),
    );
    registry.set("_pg_expandarray(anyarray) -> x anyelement, n int4", |call| {
        let numbered = elements(call).iter().zip(1_i64..);
        Ok(rows(call, numbered.map(|(element, place)| [element.clone(), place.value()])))
    });
    registry.set("pg_options_to_table(text[]) -> option_name text, option_value text", |call| {
        let options = texts(call).map(|option| match option.split_once('=') {
            Some((name, value)) => [name.value(), value.value()],
            None => [option.value(), Value::Null],
        });
        Ok(rows(call, options))
    });
    registry.set(
        "aclexplode(text[]) -> grantor oid, grantee oid, privilege_type text, is_grantable bool",
        explode,
    );
    // Partitions are not relations, so no table is in such a tree.
    for signature in [
        "pg_partition_ancestors(regclass) -> relid regclass",
        "pg_partition_tree(regclass) -> relid regclass, parentrelid regclass, isleaf bool, level int4",
    ] {
        registry.set(signature, |call| Ok(call.batches(std::iter::empty())));
    }
}

fn rows<const N: usize>(call: &SetCall, rows: impl Iterator<Item = [Value; N]>) -> Batches {
    call.batches(rows.flatten().map(Ok).collect::<Vec<_>>().into_iter())
}

fn elements<'a>(call: &SetCall<'a>) -> &'a [Value] {
    match call.arguments {
        [Value::List(elements)] => elements,
        _ => &[],
    }
}

fn texts<'a>(call: &SetCall<'a>) -> impl Iterator<Item = &'a str> + use<'a> {
    let elements = elements(call);
    (0..elements.len()).map(move |index| Arguments(elements).text(index))
}

fn keyword(keyword: KeywordListing) -> [Value; 5] {
    let (code, meaning) = if keyword.reserved {
        ('R', "reserved")
    } else if !keyword.column_name {
        ('T', "reserved (can be function or type name)")
    } else if quote_identifier(&keyword.word) != keyword.word {
        ('C', "unreserved (cannot be function or type name)")
    } else {
        ('U', "unreserved")
    };
    let label = if keyword.bare_label { "can be bare label" } else { "requires AS" };
    [keyword.word.value(), code.value(), keyword.bare_label.value(), meaning.value(), label.value()]
}

fn explode(call: &SetCall) -> Result<Batches> {
    let scope = Scope::of(call.context)?;
    let mut grants = Vec::new();
    for item in texts(call) {
        grants.extend(scope.parse_acl_item(item).ok_or_else(|| {
            sql_error!(InvalidTextRepresentation, "invalid access control item: \"{item}\"")
        })?);
    }
    let exploded = grants.into_iter().map(|grant| {
        let grantee = grant.grantee.unwrap_or(0);
        [grant.grantor.value(), grantee.value(), grant.privilege.value(), grant.grantable.value()]
    });
    Ok(rows(call, exploded))
}
