//! The three results of DBCC SHOW_STATISTICS.

use threescore_storage::{Statistics, Table};
use threescore_types::datetime::Zone;
use threescore_types::{Result, SqlType, Value, bail};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Part {
    Header,
    Densities,
    Histogram,
}

const PARTS: [(&str, Part); 3] = [
    ("stat_header", Part::Header),
    ("density_vector", Part::Densities),
    ("histogram", Part::Histogram),
];

pub struct ResultSet {
    pub columns: Vec<(&'static str, SqlType)>,
    pub rows: Vec<Vec<Value>>,
}

impl Part {
    /// The parts that these options ask for, in the order in which they are shown.
    pub fn named(options: &[String]) -> Result<Vec<Self>> {
        if let Some(option) = options.iter().find(|it| PARTS.iter().all(|(name, _)| name != it)) {
            bail!(SyntaxError, "unrecognized DBCC SHOW_STATISTICS option \"{option}\"");
        }
        let is_wanted = |name: &str| options.is_empty() || options.iter().any(|it| it == name);
        Ok(PARTS.iter().filter(|(name, _)| is_wanted(name)).map(|(_, part)| *part).collect())
    }

    pub fn of(self, object: &Statistics, table: &Table, zone: &Zone) -> Result<ResultSet> {
        Ok(match self {
            Self::Header => header(object, zone)?,
            Self::Densities => densities(object, table),
            Self::Histogram => histogram(object),
        })
    }
}

fn count(rows: f64) -> Value {
    Value::Int(rows.round() as i64)
}

fn header(object: &Statistics, zone: &Zone) -> Result<ResultSet> {
    let findings = &object.findings;
    let in_ranges: f64 = findings.steps.iter().map(|step| step.range_distinct).sum();
    let updated =
        (findings.rows_sampled > 0).then(|| zone.to_local(findings.updated)).transpose()?;
    let key_bytes = findings.prefixes.last().map_or(0.0, |prefix| prefix.average_bytes);
    let density = if in_ranges > 0.0 { in_ranges.recip() } else { 0.0 };
    let steps = findings.steps.len() + usize::from(findings.nulls > 0.0);
    let fields = [
        ("name", SqlType::Text, Value::Text(object.name.clone())),
        ("updated", SqlType::Timestamp(None), updated.map_or(Value::Null, Value::Int)),
        ("rows", SqlType::Int8, count(findings.rows)),
        ("rows sampled", SqlType::Int8, count(findings.rows_sampled as f64)),
        ("steps", SqlType::Int2, count(steps as f64)),
        ("density", SqlType::Float4, Value::Float(density)),
        ("average key length", SqlType::Float4, Value::Float(key_bytes)),
        // Synapse says whether it has a summary of substrings for LIKE. There is never one here.
        ("string index", SqlType::Text, Value::Text("NO".into())),
        (
            "filter expression",
            SqlType::Text,
            object.filter.clone().map_or(Value::Null, Value::Text),
        ),
        ("unfiltered rows", SqlType::Int8, count(findings.table_rows as f64)),
    ];
    let (columns, row) = fields.into_iter().map(|(name, ty, value)| ((name, ty), value)).unzip();
    Ok(ResultSet { columns, rows: vec![row] })
}

fn densities(object: &Statistics, table: &Table) -> ResultSet {
    let columns = object.columns.iter().filter_map(|(number, _)| table.column(*number));
    let names: Vec<&str> = columns.map(|column| column.name.as_str()).collect();
    let rows = object.findings.prefixes.iter().enumerate().map(|(last, prefix)| {
        let listed = Value::Text(names[..=last].join(", "));
        vec![Value::Float(prefix.distinct.recip()), Value::Float(prefix.average_bytes), listed]
    });
    let columns = vec![
        ("all density", SqlType::Float4),
        ("average length", SqlType::Float4),
        ("columns", SqlType::Text),
    ];
    ResultSet { columns, rows: rows.collect() }
}

fn histogram(object: &Statistics) -> ResultSet {
    let row = |bound: &Value, range_rows: f64, equal_rows: f64, distinct: f64| {
        let average = if distinct > 0.0 { range_rows / distinct } else { 1.0 };
        let [range_rows, equal_rows, average] = [range_rows, equal_rows, average].map(Value::Float);
        vec![bound.clone(), range_rows, equal_rows, count(distinct), average]
    };
    let findings = &object.findings;
    let nulls = (findings.nulls > 0.0).then(|| row(&Value::Null, 0.0, findings.nulls, 0.0));
    let steps = (findings.steps.iter())
        .map(|step| row(&step.bound, step.range_rows, step.equal_rows, step.range_distinct));
    let columns = vec![
        ("range_hi_key", object.columns.first().map_or(SqlType::Text, |(_, ty)| ty.clone())),
        ("range_rows", SqlType::Float4),
        ("eq_rows", SqlType::Float4),
        ("distinct_range_rows", SqlType::Int8),
        ("avg_range_rows", SqlType::Float4),
    ];
    ResultSet { columns, rows: nulls.into_iter().chain(steps).collect() }
}
