//! Statistics, materialized views, a database's switches, and EXPLAIN WITH_RECOMMENDATIONS.

use sqlparser::tokenizer::Token;
use threescore_types::{Result, SqlError, sql_error};

use super::options::redundant_option;
use super::reader::Reader;
use crate::{
    CreateMaterializedView, DatabaseChange, DatabaseStatement, DatabaseSwitch, Ddl,
    DistributionOption, NewRelation, Sample, Statement, StatisticsStatement, ViewRefill,
};

const SWITCHES: &[(&str, DatabaseSwitch)] = &[
    ("auto_create_statistics", DatabaseSwitch::AutoCreateStatistics),
    ("result_set_caching", DatabaseSwitch::ResultSetCaching),
];

impl Reader<'_> {
    /// Reads one of this module's statements, if one is next.
    pub(super) fn tuning_statement(&mut self) -> Result<Option<Statement>> {
        let ddl = if self.eat("create statistics") {
            Ddl::Statistics(self.create_statistics()?)
        } else if self.at("update statistics") && !self.at_table_named_statistics() {
            self.expect("update statistics")?;
            Ddl::Statistics(self.update_statistics()?)
        } else if self.eat("drop statistics") {
            Ddl::Statistics(StatisticsStatement::Drop(self.list(Self::statistics_name)?))
        } else if self.eat("create materialized view") {
            Ddl::CreateMaterializedView(self.create_materialized_view()?)
        } else if self.eat("refresh materialized view") {
            // Readers never wait, so every refresh is concurrent.
            self.eat("concurrently");
            let name = self.object_name()?;
            Ddl::RefillView {
                name,
                refill: ViewRefill::Refresh { with_data: self.view_has_data() },
            }
        } else if self.eat("explain with_recommendations") {
            let statement = self.written(Self::explainable)?;
            return Ok(Some(Statement::Recommend(Box::new(statement))));
        } else if self.at("set result_set_caching") && self.at_on_or_off(2) {
            self.expect("set result_set_caching")?;
            let (name, values) = ("result_set_caching".into(), Some(vec![self.simple_value()?]));
            return Ok(Some(Statement::Set { name, values, local: false }));
        } else {
            return self.database_switch().map(|it| it.map(Statement::Database));
        };
        Ok(Some(ddl.into()))
    }

    fn at_table_named_statistics(&self) -> bool {
        self.at_nth(2, "set")
            || self.at_nth(2, "as")
            || self.at_nth(3, "set") && !self.at_on_or_off(5)
            || *self.peek_nth(2) == Token::Period
    }

    fn at_on_or_off(&self, ahead: usize) -> bool {
        self.at_nth(ahead, "on") || self.at_nth(ahead, "off")
    }

    fn create_statistics(&mut self) -> Result<StatisticsStatement> {
        let name = self.name()?;
        let is_extended = self.at_parenthesis() || *self.peek() == Token::Period;
        if is_extended
            || self.at("on") && (self.at_nth(2, "from") || *self.peek_nth(2) == Token::Comma)
        {
            let error = SqlError::unsupported("PostgreSQL's form of CREATE STATISTICS");
            return Err(
                self.here(error.hint("Write CREATE STATISTICS name ON table (column, ...)."))
            );
        }
        self.expect("on")?;
        let (table, columns) = (self.object_name()?, self.tuple(Self::name)?);
        let filter = self.after("where", |reader| reader.written(Self::expression))?.map(Box::new);
        let sample = self.after("with", Self::sample)?;
        Ok(StatisticsStatement::Create { name, table, columns, filter, sample })
    }

    fn update_statistics(&mut self) -> Result<StatisticsStatement> {
        let table = self.object_name()?;
        let names = match self.at_parenthesis() || self.at_end() || self.at("with") {
            true => self.optional_tuple(Self::name)?,
            false => vec![self.name()?],
        };
        let options = self.after("with", |reader| reader.list(Self::update_option))?;
        let mut samples = options.into_iter().flatten().flatten();
        let sample = samples.next();
        if samples.next().is_some() {
            return Err(self.here(sql_error!(SyntaxError, "the sample is given twice")));
        }
        Ok(StatisticsStatement::Update { table, names, sample })
    }

    /// ALL is what happens anyway.
    fn update_option(&mut self) -> Result<Option<Sample>> {
        self.refuse("UPDATE STATISTICS WITH", &["columns", "index", "norecompute"])?;
        match self.eat_choice(&[("all", None), ("resample", Some(Sample::AsBefore))]) {
            Some(option) => Ok(option),
            None => self.sample().map(Some),
        }
    }

    fn statistics_name(&mut self) -> Result<(crate::ast::ObjectName, String)> {
        self.column_name().map_err(|error| error.hint("Name statistics as table.name."))
    }

    fn sample(&mut self) -> Result<Sample> {
        if self.eat("fullscan") {
            return Ok(Sample::Percent(100.0));
        }
        self.expect("sample")?;
        self.eat_token(&Token::Eq);
        let position = self.source.position(self.mark());
        let percent = self.number()?.parse().ok().filter(|it| (0.0..=100.0).contains(it));
        self.refuse("SAMPLE ...", &["rows"])?;
        self.expect("percent")?;
        percent.map(Sample::Percent).ok_or_else(|| {
            sql_error!(InvalidParameterValue, "sample percentage must be between 0 and 100")
                .at(position)
        })
    }

    fn create_materialized_view(&mut self) -> Result<CreateMaterializedView> {
        let if_not_exists = self.eat("if not exists");
        let target = NewRelation { name: self.object_name()?, temporary: false, if_not_exists };
        let columns = self.optional_tuple(Self::name)?;
        self.refuse("CREATE MATERIALIZED VIEW ...", &["using", "tablespace"])?;
        let distribution = self.after("with", Self::view_options)?;
        self.expect("as")?;
        let query = self.written(Self::query)?;
        Ok(CreateMaterializedView {
            target,
            columns,
            distribution,
            query,
            with_data: self.view_has_data(),
        })
    }

    /// FOR_APPEND is needless, as MIN and MAX stay current under every change.
    fn view_options(&mut self) -> Result<DistributionOption> {
        let mut distribution = None;
        self.tuple(|reader| {
            let position = reader.source.position(reader.mark());
            if reader.eat("for_append") {
                return Ok(());
            }
            if !reader.eat("distribution") {
                return Err(
                    reader.here(SqlError::unsupported("this option of a materialized view"))
                );
            }
            reader.expect_token(&Token::Eq)?;
            distribution
                .replace(reader.option_value("distribution", |it| it.distribution())?)
                .map_or(Ok(()), |_| Err(redundant_option(position)))
        })?;
        distribution.ok_or_else(|| sql_error!(SyntaxError, "FOR_APPEND needs a DISTRIBUTION"))
    }

    fn view_has_data(&mut self) -> bool {
        self.eat_choice(&[("with data", true), ("with no data", false)]).unwrap_or(true)
    }

    /// After `ALTER MATERIALIZED VIEW name`.
    pub(super) fn view_refill(&mut self) -> Option<ViewRefill> {
        self.eat_choice(&[("rebuild", ViewRefill::Rebuild), ("disable", ViewRefill::Disable)])
    }

    fn database_switch(&mut self) -> Result<Option<DatabaseStatement>> {
        let is_ours = SWITCHES.iter().any(|(name, _)| self.at_nth(4, name));
        if !(is_ours && self.at_nth(3, "set") && self.eat("alter database")) {
            return Ok(None);
        }
        let name = (!self.eat("current")).then(|| self.name()).transpose()?;
        self.expect("set")?;
        let switch = self.choice(SWITCHES)?;
        self.eat_token(&Token::Eq);
        let on = self.choice(&[("on", true), ("off", false)])?;
        Ok(Some(DatabaseStatement::Change { name, change: DatabaseChange::Switch(switch, on) }))
    }
}
