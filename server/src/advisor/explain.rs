//! EXPLAIN WITH_RECOMMENDATIONS: a statement's moves, and the views that would speed it up, as XML.

use std::io;

use quick_xml::Writer;
use quick_xml::events::BytesText;
use threescore_exec::{MoveKind, MovementRecord};
use threescore_plan::Query;
use threescore_types::Result;

use crate::context::StatementContext;
use crate::materialized::{Candidate, answer_from_views, candidates};

/// A view must at least halve the rows, unless the table is too small to judge by.
const SAVING_MIN: f64 = 2.0;
const JUDGED_TABLE_ROWS_MIN: f64 = 1000.0;

type Xml = Writer<Vec<u8>>;

pub fn explain_with_recommendations(
    context: &StatementContext,
    query: Query,
    text: &str,
    returns_rows: bool,
) -> Result<String> {
    let (reader, mut answered) = (context.reader(), query.clone());
    answer_from_views(&mut answered, context, &reader)?;
    let saves = |it: &&Candidate| {
        it.groups * SAVING_MIN <= it.table_rows || it.table_rows < JUDGED_TABLE_ROWS_MIN
    };
    let mut views = Vec::new();
    for candidate in candidates(&answered, context, &reader, 0).iter().filter(saves) {
        views.extend(candidate.statement(context).filter(|view| !views.contains(view)));
    }
    let moves = context.prepare(query)?.movements().records();
    let mut xml = Writer::new_with_indent(Vec::new(), b' ', 2);
    xml.create_element("dsql_query").write_inner_content(|xml| {
        leaf(xml, "sql", text)?;
        xml.create_element("materialized_view_candidates").write_inner_content(|xml| {
            views.iter().try_for_each(|view| leaf(xml, "materialized_view_candidate", view))
        })?;
        operations(xml, &moves, if returns_rows { "RETURN" } else { "ON" })
    })?;
    Ok(String::from_utf8_lossy(&xml.into_inner()).into_owned())
}

/// The cost of a move is the rows that it is expected to carry.
fn operations(xml: &mut Xml, moves: &[MovementRecord], last: &str) -> io::Result<()> {
    let cost = moves.iter().fold(0.0, |sum, it| sum + it.estimated_rows.round());
    let all = (xml.create_element("dsql_operations"))
        .with_attribute(("total_cost", cost.to_string().as_str()))
        .with_attribute(("total_number_operations", (moves.len() + 1).to_string().as_str()));
    let write = |xml: &mut Xml| {
        for it in moves {
            let kind = match it.kind {
                MoveKind::Shuffle => "SHUFFLE_MOVE",
                MoveKind::Broadcast => "BROADCAST_MOVE",
                MoveKind::Gather => "PARTITION_MOVE",
            };
            let operation =
                xml.create_element("dsql_operation").with_attribute(("operation_type", kind));
            operation.write_inner_content(|xml| {
                leaf(xml, "description", &it.description)?;
                leaf(xml, "output_rows", &format!("{:.0}", it.estimated_rows))
            })?;
        }
        xml.create_element("dsql_operation")
            .with_attribute(("operation_type", last))
            .write_empty()
            .map(drop)
    };
    all.write_inner_content(write).map(drop)
}

fn leaf(xml: &mut Xml, name: &str, text: &str) -> io::Result<()> {
    // XML has no way to write these.
    let is_forbidden = |it: char| {
        (it < ' ' && !matches!(it, '\t' | '\n' | '\r')) || matches!(it, '\u{fffe}' | '\u{ffff}')
    };
    let text = text.replace(is_forbidden, "\u{fffd}");
    let escaped = BytesText::from_escaped(quick_xml::escape::partial_escape(&text));
    xml.create_element(name).write_text_content(escaped).map(drop)
}
