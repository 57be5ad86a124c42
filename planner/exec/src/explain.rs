//! What EXPLAIN prints: a line for each step, in PostgreSQL's layout.

use std::sync::Arc;

use itertools::Itertools;
use parking_lot::Mutex;
use threescore_functions::Context;
use threescore_plan::{Columns, Expr, SortKey};
use threescore_types::{SqlType, Value, format_value, quote_literal};

use crate::metrics::Metrics;
use crate::trace::HostWork;

/// A longer IN list is shown by its first values and its length.
const LIST_VALUES_SHOWN_MAX: usize = 20;

/// A step's description, which is put into words only if someone asks.
pub struct Report {
    pub label: Label,
    pub estimated_rows: f64,
    pub inputs: Vec<Arc<Report>>,
    pub metrics: Metrics,
    /// The compute nodes that ran it, if any did.
    pub hosts: Mutex<Vec<HostWork>>,
}

impl Report {
    /// It and all the steps below it, each before its inputs.
    pub fn with_all_inputs(&self) -> Vec<&Self> {
        let (mut all, mut pending) = (Vec::new(), vec![self]);
        while let Some(report) = pending.pop() {
            all.push(report);
            pending.extend(report.inputs.iter().map(Arc::as_ref));
        }
        all
    }
}

pub struct Label {
    /// Empty for a step that only rearranges columns, which is not shown.
    pub title: String,
    pub details: Vec<(&'static str, Detail)>,
}

pub enum Detail {
    Text(String),
    /// Filled in as the step runs.
    Later(Arc<Mutex<String>>),
    List(Vec<Expr>),
    Conditions(Vec<Expr>),
    Order(Vec<SortKey>),
}

impl Label {
    pub fn new(title: impl Into<String>) -> Self {
        Self { title: title.into(), details: Vec::new() }
    }

    pub fn hidden() -> Self {
        Self::new("")
    }

    pub fn with(mut self, name: &'static str, detail: Detail) -> Self {
        self.details.push((name, detail));
        self
    }
}

pub fn lines(root: &Report, columns: &Columns, context: &Context, analyzed: bool) -> Vec<String> {
    let mut printer = Printer { columns, context, analyzed, lines: Vec::new() };
    printer.step(root, 0);
    printer.lines
}

struct Printer<'a> {
    columns: &'a Columns,
    context: &'a Context,
    analyzed: bool,
    lines: Vec<String>,
}

impl Printer<'_> {
    fn step(&mut self, report: &Report, depth: usize) {
        let Report { label, estimated_rows, inputs, .. } = report;
        let measured = report.metrics.measured();
        if label.title.is_empty() {
            return inputs.iter().for_each(|input| self.step(input, depth));
        }
        let arrow =
            if depth == 0 { String::new() } else { format!("{}->  ", " ".repeat(6 * depth - 4)) };
        let actual = match (self.analyzed, measured.started.is_some()) {
            (false, _) => String::new(),
            (true, false) => " (never executed)".to_owned(),
            (true, true) => format!(
                " (actual rows={} busy={:.3} ms)",
                measured.rows,
                measured.busy_nanos as f64 / 1e6
            ),
        };
        self.lines.push(format!("{arrow}{}  (rows={estimated_rows:.0}){actual}", label.title));
        let sent = (measured.sent_bytes > 0).then(|| format!("{} bytes", measured.sent_bytes));
        let sent = sent.map(|text| ("Sent", Detail::Text(text)));
        for (name, detail) in label.details.iter().chain(&sent) {
            let text = self.detail(detail);
            if !text.is_empty() {
                self.lines.push(format!("{}{name}: {text}", " ".repeat(6 * depth + 2)));
            }
        }
        inputs.iter().for_each(|input| self.step(input, depth + 1));
    }

    fn detail(&self, detail: &Detail) -> String {
        match detail {
            Detail::Text(text) => text.clone(),
            Detail::Later(text) => text.lock().clone(),
            Detail::List(exprs) => self.joined(exprs, ", "),
            Detail::Conditions(exprs) => self.joined(exprs, " AND "),
            Detail::Order(keys) => keys.iter().map(|key| self.sort_key(key)).join(", "),
        }
    }

    fn sort_key(&self, key: &SortKey) -> String {
        let suffix = match (key.descending, key.nulls_first) {
            (false, false) => "",
            (false, true) => " NULLS FIRST",
            (true, true) => " DESC",
            (true, false) => " DESC NULLS LAST",
        };
        format!("{}{suffix}", self.expr(&key.expr))
    }

    fn joined(&self, exprs: &[Expr], separator: &str) -> String {
        exprs.iter().map(|expr| self.expr(expr)).join(separator)
    }

    fn expr(&self, expr: &Expr) -> String {
        match expr {
            Expr::Column(id) => self.columns.name(*id).to_owned(),
            Expr::Constant(value, ty) => self.constant(value, ty),
            Expr::Call(function, arguments) => {
                let name = &function.name;
                match (arguments.as_slice(), name.starts_with(char::is_alphabetic)) {
                    ([operand], _) if name == "cast" => {
                        format!("{}::{}", self.expr(operand), function.returns)
                    }
                    ([operand], false) => format!("({name} {})", self.expr(operand)),
                    ([_, _], false) => {
                        format!("({})", self.joined(arguments, &format!(" {name} ")))
                    }
                    _ => format!("{name}({})", self.joined(arguments, ", ")),
                }
            }
            Expr::Compare(op, left, right) => {
                format!("({} {} {})", self.expr(left), op.symbol(), self.expr(right))
            }
            Expr::And(operands) => format!("({})", self.joined(operands, " AND ")),
            Expr::Or(operands) => format!("({})", self.joined(operands, " OR ")),
            Expr::Not(operand) => format!("(NOT {})", self.expr(operand)),
            Expr::IsNull(operand) => format!("({} IS NULL)", self.expr(operand)),
            Expr::InList(operand, values) => {
                let ty = operand.ty(self.columns);
                let shown = values.iter().take(LIST_VALUES_SHOWN_MAX);
                let mut list = shown.map(|value| self.constant(value, &ty)).join(", ");
                if values.len() > LIST_VALUES_SHOWN_MAX {
                    list += &format!(", ... {} in all", values.len());
                }
                format!("({} IN ({list}))", self.expr(operand))
            }
            Expr::Case(branches, otherwise) => {
                let branch = |(when, then): &(Expr, Expr)| {
                    format!("WHEN {} THEN {}", self.expr(when), self.expr(then))
                };
                format!(
                    "CASE {} ELSE {} END",
                    branches.iter().map(branch).join(" "),
                    self.expr(otherwise)
                )
            }
            Expr::Coalesce(operands) => format!("COALESCE({})", self.joined(operands, ", ")),
            Expr::Let { column, value, body } => {
                format!(
                    "({} WITH {} = {})",
                    self.expr(body),
                    self.columns.name(*column),
                    self.expr(value)
                )
            }
            Expr::Subquery(_) => "(subquery)".to_owned(),
        }
    }

    fn constant(&self, value: &Value, ty: &SqlType) -> String {
        match (value, ty) {
            (Value::Null, _) => "NULL".to_owned(),
            (Value::Bool(value), _) => value.to_string(),
            (_, SqlType::Int2 | SqlType::Int4 | SqlType::Int8 | SqlType::Numeric(_)) => {
                format_value(value, ty, &self.context.style)
            }
            _ => quote_literal(&format_value(value, ty, &self.context.style)),
        }
    }
}
