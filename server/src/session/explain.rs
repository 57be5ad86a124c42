//! EXPLAIN: prints the executor's plan, having run the statement if asked to ANALYZE.

use std::time::Instant;

use futures::TryStreamExt;
use serde_json::{Map, Value as Json, json};
use threescore_binder::Parameters;
use threescore_plan::Query;
use threescore_syntax::{Ddl, DmlAction, Explain, ExplainFormat, Source, Statement};
use threescore_types::{Result, SqlError, SqlType};
use threescore_wire::Column;

use super::Session;
use super::dispatch::{bind, execute};
use super::response::{Columns, Response};
use crate::context::StatementContext;
use crate::dml;

const ARROW: &str = "->  ";
const ESTIMATE: &str = "  (rows=";
/// How much further in each level of a plan is printed.
const LEVEL_SPACES: usize = 6;

pub(super) fn columns(format: ExplainFormat) -> Columns {
    let ty = if format == ExplainFormat::Json { SqlType::Json } else { SqlType::Text };
    [Column::new("QUERY PLAN", ty)].into()
}

impl Session {
    pub(super) async fn explain(
        &mut self,
        explain: &Explain,
        source: &Source,
        parameters: Parameters,
    ) -> Result<Response> {
        let context = &mut self.statement_context(parameters)?;
        let prepared;
        let (statement, source) = match &explain.statement {
            Statement::Execute { name, arguments } => {
                prepared = self.supply_arguments(context, name, arguments, source)?;
                let parsed = prepared.parsed.as_ref().ok_or_else(not_explainable)?;
                (&parsed.statement, &*parsed.source)
            }
            statement => (statement, source),
        };
        let Explanation { mut lines, times } =
            explanation(context, statement, source, explain.analyze).await?;
        let times = if explain.summary { times } else { Vec::new() };
        if !explain.costs {
            lines.iter_mut().for_each(remove_estimate);
        }
        match explain.format {
            ExplainFormat::Text => {
                lines.extend(times.iter().map(|(name, time)| format!("{name}: {time:.3} ms")));
            }
            ExplainFormat::Json => lines = vec![to_json(&lines, &times)],
        }
        Response::text("EXPLAIN", columns(explain.format), vec![lines])
    }
}

struct Explanation {
    lines: Vec<String>,
    /// In milliseconds.
    times: Vec<(&'static str, f64)>,
}

async fn explanation(
    context: &mut StatementContext,
    statement: &Statement,
    source: &Source,
    analyze: bool,
) -> Result<Explanation> {
    let milliseconds = |start: Instant| start.elapsed().as_micros() as f64 / 1e3;
    let start = Instant::now();
    let (query, heading) = query_of(context, statement, source)?;
    context.security().require_plan_visible()?;
    let launch = context.prepare_launch(query)?;
    let mut recorded = None;
    let mut times = vec![("Planning Time", milliseconds(start))];
    if analyze {
        let start = Instant::now();
        if heading.is_some() {
            context.record_plans();
            execute(context, statement, source).await?;
            recorded = Some(context.recorded_plans());
        } else {
            launch.start().await?.try_for_each(async |_| context.check_cancelled()).await?;
        }
        times.push(("Execution Time", milliseconds(start)));
    }
    let mut lines = Vec::from_iter(heading.clone());
    for plan in recorded.unwrap_or_else(|| vec![launch.prepared]) {
        let own = plan.explain(analyze).into_iter().enumerate();
        lines.extend(own.map(|(index, line)| match (&heading, index) {
            (None, _) => line,
            (Some(_), 0) => format!("  {ARROW}{line}"),
            (Some(_), _) => format!("{:LEVEL_SPACES$}{line}", ""),
        }));
    }
    Ok(Explanation { lines, times })
}

/// The query that a statement runs, and if the statement writes, a line that says where.
pub(super) fn query_of(
    context: &mut StatementContext,
    statement: &Statement,
    source: &Source,
) -> Result<(Query, Option<String>)> {
    let (query, heading) = match statement {
        Statement::Query(query) => (query, None),
        Statement::Declare(declare) => (&declare.query, None),
        Statement::Ddl(ddl) => match &**ddl {
            Ddl::CreateTableAs(create) => (&create.query, Some("Create Table".to_owned())),
            _ => return Err(not_explainable()),
        },
        Statement::Dml(dml) => {
            let verb = match dml.action {
                DmlAction::Insert(_) => "Insert",
                DmlAction::Update { .. } => "Update",
                DmlAction::Delete { .. } => "Delete",
                DmlAction::Merge(_) => "Merge",
            };
            let (query, _) =
                dml::describe(dml, source, &context.environment(), &mut context.parameters)?;
            return Ok((query, Some(format!("{verb} on {}", dml.table))));
        }
        _ => return Err(not_explainable()),
    };
    Ok((bind(context, query, source)?.query, heading))
}

fn not_explainable() -> SqlError {
    SqlError::unsupported("EXPLAIN of this kind of statement")
}

fn remove_estimate(line: &mut String) {
    if let Some(start) = line.rfind(ESTIMATE)
        && let Some(length) = line[start..].find(')')
    {
        line.replace_range(start..=start + length, "");
    }
}

/// The same plan as nested objects, which its indentation gives.
fn to_json(lines: &[String], times: &[(&str, f64)]) -> String {
    let mut open: Vec<Map<String, Json>> = Vec::new();
    for line in lines {
        let text = line.trim_start();
        let title = text.strip_prefix(ARROW).or(open.is_empty().then_some(text));
        if let Some(title) = title {
            close_to(&mut open, (line.len() - text.len()).div_ceil(LEVEL_SPACES));
            open.push(step_json(title));
        } else if let Some((step, (name, value))) = open.last_mut().zip(text.split_once(": ")) {
            step.insert(name.to_owned(), value.into());
        }
    }
    close_to(&mut open, 1);
    let mut document = Map::from_iter([("Plan".to_owned(), json!(open.pop()))]);
    document.extend(times.iter().map(|(name, time)| ((*name).to_owned(), json!(time))));
    format!("{:#}", json!([document]))
}

/// Moves each step deeper than `depth` into its parent.
fn close_to(open: &mut Vec<Map<String, Json>>, depth: usize) {
    while open.len() > depth.max(1) {
        if let Some((step, parent)) = open.pop().zip(open.last_mut())
            && let Json::Array(inputs) = parent.entry("Plans").or_insert(json!([]))
        {
            inputs.push(step.into());
        }
    }
}

fn step_json(line: &str) -> Map<String, Json> {
    let figures = [ESTIMATE, " (actual ", " (never executed)"];
    let end = figures.iter().filter_map(|start| line.rfind(start)).min().unwrap_or(line.len());
    let mut step = Map::from_iter([("Node Type".to_owned(), line[..end].into())]);
    for (name, before) in
        [("Plan Rows", "(rows="), ("Actual Rows", "actual rows="), ("Busy Time", "busy=")]
    {
        let after =
            line[end..].split_once(before).and_then(|(_, rest)| rest.split([' ', ')']).next());
        if let Some(number) = after.and_then(|number| number.parse().ok()) {
            step.insert(name.to_owned(), Json::Number(number));
        }
    }
    step
}
