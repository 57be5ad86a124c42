//! Calls of T-SQL's functions, whose arguments convert more freely than PostgreSQL's.

use threescore_functions::tsql::format_by_pattern;
use threescore_plan::{CompareOp, Expr};
use threescore_types::{Result, SqlError, SqlType, Value};

use crate::binder::Binder;
use crate::coerce::Operand;
use crate::expr::Lets;

/// Synapse's functions that are refused by name, so that none is taken for a misspelling.
#[rustfmt::skip]
const ABSENT: &[&str] = &[
    "binary_checksum", "checksum", "compress", "databasepropertyex", "datetime2fromparts",
    "datetimefromparts", "datetimeoffsetfromparts", "decompress", "difference", "json_modify",
    "json_query", "objectproperty", "objectpropertyex", "serverproperty", "smalldatetimefromparts",
    "soundex", "switchoffset", "timefromparts", "todatetimeoffset",
];

/// What a function takes in one place, and so converts its argument to.
#[derive(Clone, Copy)]
enum Takes {
    Text,
    TextOrBytes,
    Integer,
    Float,
    Timestamp,
    /// Any date or time as it is, and anything else as a timestamp.
    Temporal,
    AsWritten,
}

fn parameters(function: &str) -> Option<&'static [Takes]> {
    use Takes::{AsWritten, Float, Integer, Temporal, Text, TextOrBytes, Timestamp};
    Some(match function {
        "len" | "unicode" | "isjson" | "isnumeric" | "isdate" | "quotename" | "patindex"
        | "json_value" => &[Text, Text],
        "charindex" => &[Text, Text, Integer],
        "stuff" => &[Text, Integer, Integer, Text],
        "replicate" | "parsename" => &[Text, Integer],
        "str" => &[Float, Integer, Integer],
        "square" => &[Float],
        "space" | "char" | "nchar" | "datefromparts" => &[Integer; 3],
        "hashbytes" => &[Text, TextOrBytes],
        "dateadd" => &[AsWritten, Integer, Temporal],
        "datediff" | "datediff_big" | "datepart" | "datename" => &[AsWritten, Timestamp, Timestamp],
        "year" | "month" | "day" | "eomonth" => &[Timestamp, Integer],
        _ => return None,
    })
}

/// PostgreSQL's name for a function that T-SQL knows by another.
pub(crate) fn standard_name(name: &str) -> Option<&'static str> {
    Some(match name {
        "count_big" | "approx_count_distinct" => "count",
        "stdev" => "stddev_samp",
        "stdevp" => "stddev_pop",
        "var" => "var_samp",
        "varp" => "var_pop",
        "newid" => "gen_random_uuid",
        "rand" => "random",
        "atn2" => "atan2",
        _ => return None,
    })
}

impl Binder<'_> {
    /// Converts the operands of a function of T-SQL's, or binds the whole call if it is no function.
    pub(crate) fn tsql_call(
        &mut self,
        name: &str,
        operands: &mut [Operand],
    ) -> Result<Option<Expr>> {
        match (name, &*operands) {
            ("isnull", [value, fallback]) => {
                return self.if_null(value.expr.clone(), fallback.expr.clone()).map(Some);
            }
            ("iif", [condition, results @ ..]) if results.len() == 2 => {
                let condition = self.require(condition.clone(), &SqlType::Bool, "IIF")?;
                let (mut results, _) = self.unify(results.to_vec(), "IIF")?;
                let otherwise = Box::new(results.remove(1));
                return Ok(Some(Expr::Case(vec![(condition, results.remove(0))], otherwise)));
            }
            ("choose", [index, values @ ..]) if !values.is_empty() => {
                return self.choose(index.expr.clone(), values.to_vec()).map(Some);
            }
            ("concat" | "concat_ws", _) => {
                for operand in operands.iter_mut() {
                    if self.ty(&operand.expr) == SqlType::Bit {
                        operand.expr = self.tsql_cast(operand.expr.take(), &SqlType::Text)?;
                    }
                }
            }
            _ => {}
        }
        for (operand, takes) in operands.iter_mut().zip(parameters(name).unwrap_or_default()) {
            operand.expr =
                self.taken_as(operand.expr.take(), *takes).map_err(self.at(operand.span))?;
        }
        Ok(None)
    }

    fn taken_as(&mut self, expr: Expr, takes: Takes) -> Result<Expr> {
        use SqlType::{Bytea, Date, Time, Timestamp, TimestampTz};
        match (takes, self.ty(&expr)) {
            (Takes::AsWritten, _)
            | (Takes::TextOrBytes, Bytea)
            | (Takes::Temporal, Date | Time(_) | Timestamp(_) | TimestampTz(_)) => Ok(expr),
            (Takes::Text | Takes::TextOrBytes, ty) if ty.is_string() => self.padded(expr),
            (Takes::Text | Takes::TextOrBytes, _) => self.tsql_cast(expr, &SqlType::Text),
            (Takes::Integer, _) => self.tsql_cast(expr, &SqlType::Int8),
            (Takes::Float, _) => self.tsql_cast(expr, &SqlType::Float8),
            (Takes::Timestamp | Takes::Temporal, _) => self.tsql_cast(expr, &Timestamp(None)),
        }
    }

    /// A number or a date where text is wanted.
    pub(crate) fn as_text(&mut self, operand: &mut Operand) -> Result<bool> {
        let ty = self.ty(&operand.expr);
        let converts = ty.is_number() || matches!(ty, SqlType::Date | SqlType::Timestamp(_));
        if converts {
            operand.expr = self.tsql_cast(operand.expr.take(), &SqlType::Text)?;
        }
        Ok(converts)
    }

    fn choose(&mut self, index: Expr, values: Vec<Operand>) -> Result<Expr> {
        let mut lets = Lets::default();
        let index = self.tsql_cast(index, &SqlType::Int8)?;
        let index = self.share(index, &mut lets);
        let (values, ty) = self.unify(values, "CHOOSE")?;
        let is_at = |place| {
            Expr::compare(
                CompareOp::Eq,
                index.clone(),
                Expr::Constant(Value::Int(place), SqlType::Int8),
            )
        };
        let branches = values.into_iter().zip(1..).map(|(value, place)| (is_at(place), value));
        Ok(lets.around(Expr::Case(branches.collect(), Box::new(Expr::null(ty)))))
    }

    fn if_null(&mut self, value: Expr, fallback: Expr) -> Result<Expr> {
        if value == Expr::null(SqlType::Unknown) {
            return self.settle(fallback);
        }
        let value = self.settle(value)?;
        let ty = self.ty(&value);
        Ok(Expr::Coalesce(vec![value, self.tsql_cast(fallback, &ty)?]))
    }

    /// T-SQL's meaning for a call of a function that PostgreSQL has, but not for these types.
    pub(crate) fn tsql_overload(
        &mut self,
        name: &str,
        mut operands: Vec<Operand>,
    ) -> Result<Option<Expr>> {
        let first = operands.first().map(|first| self.ty(&first.expr));
        match (name, first, operands.len()) {
            (
                "left" | "right" | "substring" | "replace" | "ltrim" | "rtrim" | "reverse",
                Some(_),
                _,
            ) => {
                let texts = if name == "replace" { operands.len() } else { 1 };
                let mut converted = false;
                for operand in &mut operands[..texts] {
                    converted |= self.as_text(operand)?;
                }
                converted.then(|| self.scalar_call(name, operands)).transpose()
            }
            ("round", Some(ty), 2 | 3) if ty.is_number() => self.round(operands, &ty).map(Some),
            ("format", Some(ty), 2 | 3) if !ty.is_string() => self.format(operands, ty).map(Some),
            _ if ABSENT.contains(&name) => Err(SqlError::unsupported(name.to_uppercase())),
            _ => Ok(None),
        }
    }

    /// A third argument other than 0 truncates.
    fn round(&mut self, mut operands: Vec<Operand>, ty: &SqlType) -> Result<Expr> {
        let mut name = "round";
        if let Some(mode) = operands.split_off(2).pop() {
            let mode = self.tsql_cast(mode.expr, &SqlType::Int4)?;
            name = match self.evaluate(&mode)? {
                Some(Value::Int(0)) => "round",
                Some(_) => "trunc",
                None => {
                    return Err(SqlError::unsupported("ROUND with a mode that is not a constant"));
                }
            };
        }
        operands[0].expr = self.explicit_cast(operands[0].expr.take(), &SqlType::Numeric(None))?;
        operands[1].expr = self.tsql_cast(operands[1].expr.take(), &SqlType::Int4)?;
        let rounded = self.scalar_call(name, operands)?;
        if ty.is_float() { self.convert(rounded, &SqlType::Float8) } else { Ok(rounded) }
    }

    fn format(&mut self, mut operands: Vec<Operand>, ty: SqlType) -> Result<Expr> {
        if let Some(culture) = operands.split_off(2).pop()
            && !matches!(&culture.expr, Expr::Constant(Value::Text(name), _) if name.eq_ignore_ascii_case("en-us"))
        {
            return Err(SqlError::unsupported("FORMAT in a culture other than en-US"));
        }
        let ty = if ty.is_number() { ty } else { SqlType::Timestamp(None) };
        operands[0].expr = self.tsql_cast(operands[0].expr.take(), &ty)?;
        self.call_written(format_by_pattern(&ty), operands)
    }
}
