//! Synapse's table options, and its statements on indexes, partitions and names.

use sqlparser::tokenizer::Token;
use threescore_types::{Result, SqlError, sql_error};

use super::options::redundant_option;
use super::reader::Reader;
use crate::{
    Ddl, Design, DesignChange, DistributionOption, IdentityDefinition, IndexOptions,
    PartitionOption, RelationKind, SequenceOptions, Source, Statement, StorageOption, Switch,
    TableOptions, Upkeep, ast, identifier,
};

const DISTRIBUTIONS_HINT: &str = "Use HASH(columns), ROUND_ROBIN or REPLICATE.";

fn design(table: ast::ObjectName, change: DesignChange) -> Ddl {
    Ddl::Design(Design { table, change })
}

impl Reader<'_> {
    /// One option of WITH, as Synapse writes it or as the `name='value'` that pg_dump writes back.
    pub(super) fn table_option(&mut self, options: &mut TableOptions) -> Result<()> {
        let position = self.source.position(self.mark());
        let repeated = if self.at_any(&["heap", "clustered"]) {
            options.storage.replace(self.storage()?).is_some()
        } else if self.at("partition") && *self.peek_nth(1) == Token::LParen {
            self.advance();
            options.partition.replace(self.parenthesized(Self::partition)?).is_some()
        } else {
            let name = identifier(&self.label()?);
            let has_value = self.eat_token(&Token::Eq);
            match name.as_str() {
                "distribution" => {
                    let distribution = self.option_value(&name, |it| it.distribution());
                    let distribution =
                        distribution.map_err(|error| error.hint(DISTRIBUTIONS_HINT))?;
                    options.distribution.replace(distribution).is_some()
                }
                "storage" => {
                    options.storage.replace(self.option_value(&name, |it| it.storage())?).is_some()
                }
                "partition" => options
                    .partition
                    .replace(self.option_value(&name, |it| it.partition())?)
                    .is_some(),
                _ => {
                    let value = has_value.then(|| self.simple_value()).transpose()?;
                    match (name.as_str(), value.unwrap_or_default().to_ascii_lowercase().as_str()) {
                        ("oids", "false") | ("location", "user_db") => false,
                        _ => return Err(unknown_option(&name).at(position)),
                    }
                }
            }
        };
        if repeated { Err(redundant_option(position)) } else { Ok(()) }
    }

    /// A value that may also be written inside a string.
    pub(super) fn option_value<T>(
        &mut self,
        name: &str,
        read: impl Fn(&mut Reader) -> Result<T>,
    ) -> Result<T> {
        let Some(text) = self.eat_string() else { return read(self) };
        let source = Source::new(&text);
        let read_all = |mut inner: Reader| read(&mut inner).ok().filter(|_| inner.at_end());
        (Reader::new(&source).ok().and_then(read_all)).ok_or_else(|| {
            sql_error!(InvalidParameterValue, "invalid value for option \"{name}\": {text}")
        })
    }

    pub(super) fn distribution(&mut self) -> Result<DistributionOption> {
        if self.eat("hash") {
            return self.tuple(Self::name).map(DistributionOption::Hash);
        }
        self.choice(&[
            ("round_robin", DistributionOption::RoundRobin),
            ("replicate", DistributionOption::Replicate),
        ])
    }

    fn storage(&mut self) -> Result<StorageOption> {
        if self.eat("heap") {
            Ok(StorageOption::Heap)
        } else if self.eat_any(&["clustered columnstore index", "columnstore"]) {
            self.columnstore_order()
        } else {
            self.expect("clustered index")?;
            self.tuple(Self::sorted_column).map(StorageOption::Clustered)
        }
    }

    fn columnstore_order(&mut self) -> Result<StorageOption> {
        let order = self.after("order", |reader| reader.tuple(Self::name))?;
        Ok(StorageOption::Columnstore { order: order.unwrap_or_default() })
    }

    /// A column, and whether it is descending.
    pub(super) fn sorted_column(&mut self) -> Result<(String, bool)> {
        Ok((self.name()?, self.eat_choice(&[("asc", false), ("desc", true)]) == Some(true)))
    }

    fn partition(&mut self) -> Result<PartitionOption> {
        let column = self.name()?;
        self.expect("range")?;
        let right = self.eat_choice(&[("left", false), ("right", true)]) == Some(true);
        self.expect("for values")?;
        let boundaries = self.parenthesized(|reader| match reader.peek() {
            Token::RParen => Ok(Vec::new()),
            _ => reader.list(Self::expression),
        })?;
        Ok(PartitionOption { column, right, boundaries })
    }

    /// What follows IDENTITY in a column's definition.
    pub(super) fn seed_and_step(&mut self) -> Result<IdentityDefinition> {
        let mut options = SequenceOptions::default();
        if self.eat_token(&Token::LParen) {
            options.start = Some(self.integer()?);
            self.expect_token(&Token::Comma)?;
            options.increment = Some(self.integer()?);
            self.expect_token(&Token::RParen)?;
        }
        Ok(IdentityDefinition { always: true, skipped: true, options })
    }

    /// What follows SET IDENTITY_INSERT.
    pub(super) fn identity_insert(&mut self) -> Result<Statement> {
        Ok(Statement::IdentityInsert { table: self.object_name()?, on: self.on_or_off()? })
    }

    fn on_or_off(&mut self) -> Result<bool> {
        self.choice(&[("on", true), ("off", false)])
    }

    /// What follows CREATE CLUSTERED.
    pub(super) fn create_clustered(&mut self) -> Result<Ddl> {
        let is_columnstore = self.eat("columnstore");
        self.expect("index")?;
        let name = self.name()?;
        self.expect("on")?;
        let table = self.object_name()?;
        let storage = match is_columnstore {
            true => self.columnstore_order()?,
            false => StorageOption::Clustered(self.tuple(Self::sorted_column)?),
        };
        let options = self.index_options(&["drop_existing", "data_compression"])?;
        Ok(design(table, DesignChange::Cluster { name, storage, options }))
    }

    /// `[WITH (name = value, ...)]`. Reads never stop and threads are the server's to choose, so
    /// ONLINE and MAXDOP are hints that are always allowed.
    pub(super) fn index_options(&mut self, allowed: &[&str]) -> Result<IndexOptions> {
        let mut options = IndexOptions::default();
        if !(self.at("with") && *self.peek_nth(1) == Token::LParen) {
            return Ok(options);
        }
        self.advance();
        self.tuple(|reader| {
            if !reader.at_any(allowed) && !reader.at_any(&["online", "maxdop"]) {
                let position = reader.source.position(reader.mark());
                let what = format!("index option {} here", reader.label()?.value.to_uppercase());
                return Err(SqlError::unsupported(what).at(position));
            }
            let name = identifier(&reader.label()?);
            reader.expect_token(&Token::Eq)?;
            match name.as_str() {
                "drop_existing" => options.drop_existing = reader.on_or_off()?,
                "compress_all_row_groups" => options.compress_all = reader.on_or_off()?,
                "data_compression" => {
                    reader.refuse("DATA_COMPRESSION", &["none", "row", "page"])?;
                    let kinds = [("columnstore", false), ("columnstore_archive", true)];
                    options.archive = Some(reader.choice(&kinds)?);
                }
                "online" => drop(reader.on_or_off()?),
                _ => drop(reader.integer()?),
            }
            Ok(())
        })?;
        Ok(options)
    }

    /// What follows DROP INDEX, if it names its table.
    pub(super) fn drop_index_on(&mut self, if_exists: bool) -> Result<Option<Ddl>> {
        if !self.at_nth(1, "on") {
            return Ok(None);
        }
        let name = self.name()?;
        self.advance();
        Ok(Some(design(self.object_name()?, DesignChange::DropIndex { name, if_exists })))
    }

    /// What follows ALTER, if it is an index that names its table.
    pub(super) fn alter_index_on(&mut self) -> Result<Option<Ddl>> {
        if !(self.at("index") && self.at_nth(2, "on")) {
            return Ok(None);
        }
        self.advance();
        let index = self.name_or_all()?;
        self.advance();
        let table = self.object_name()?;
        self.refuse("ALTER INDEX ...", &["disable", "set"])?;
        Ok(Some(design(table, self.upkeep(index, false)?)))
    }

    fn upkeep(&mut self, index: Option<String>, of_table: bool) -> Result<DesignChange> {
        let rebuilds = self.choice(&[("rebuild", true), ("reorganize", false)])?;
        let partition = self.after("partition", |reader| {
            reader.expect_token(&Token::Eq)?;
            (!reader.eat("all")).then(|| reader.expression().map(Box::new)).transpose()
        })?;
        let allowed = if rebuilds { "data_compression" } else { "compress_all_row_groups" };
        let options = self.index_options(&[allowed])?;
        let upkeep = Upkeep { index, partition: partition.flatten(), options, of_table };
        Ok(if rebuilds { DesignChange::Rebuild(upkeep) } else { DesignChange::Reorganize(upkeep) })
    }

    /// What follows ALTER TABLE and its name, if it is one of Synapse's forms.
    pub(super) fn alter_design(&mut self, table: &ast::ObjectName) -> Result<Option<Ddl>> {
        let change = if self.at_any(&["rebuild", "reorganize"]) {
            self.upkeep(None, true)?
        } else if self.eat("split range") {
            DesignChange::Split(Box::new(self.parenthesized(Self::expression)?))
        } else if self.eat("merge range") {
            DesignChange::Merge(Box::new(self.parenthesized(Self::expression)?))
        } else if self.eat("switch") {
            DesignChange::Switch(Box::new(self.switch()?))
        } else if self.at_nth(2, "distribution")
            && *self.peek_nth(1) == Token::LParen
            && self.eat("set")
        {
            DesignChange::Distribute(self.parenthesized(|reader| {
                reader.expect("distribution")?;
                reader.expect_token(&Token::Eq)?;
                reader.distribution()
            })?)
        } else {
            return Ok(None);
        };
        Ok(Some(design(table.clone(), change)))
    }

    fn switch(&mut self) -> Result<Switch> {
        let partition = self.after("partition", Self::expression)?;
        self.expect("to")?;
        let target = self.object_name()?;
        let target_partition = self.after("partition", Self::expression)?;
        let mut truncate_target = false;
        if *self.peek_nth(1) == Token::LParen && self.eat("with") {
            truncate_target = self.parenthesized(|reader| {
                reader.expect("truncate_target")?;
                reader.expect_token(&Token::Eq)?;
                reader.on_or_off()
            })?;
        }
        Ok(Switch { partition, target, target_partition, truncate_target })
    }

    /// What follows RENAME.
    pub(super) fn rename_object(&mut self) -> Result<Ddl> {
        self.refuse("RENAME", &["database"])?;
        self.expect("object")?;
        self.eat_token(&Token::DoubleColon);
        let table = self.object_name()?;
        if self.at("column") {
            let (kind, actions) = (RelationKind::Table, vec![self.rename()?]);
            return Ok(Ddl::Alter { kind, name: table, if_exists: false, actions });
        }
        self.expect("to")?;
        let name = self.name()?;
        if *self.peek() == Token::Period {
            return Err(self.unexpected().hint(
                "The new name has no schema. To move a table, use ALTER SCHEMA ... TRANSFER.",
            ));
        }
        Ok(design(table, DesignChange::Rename(name)))
    }

    /// What follows ALTER SCHEMA ... TRANSFER.
    pub(super) fn transfer(&mut self, schema: String) -> Result<Ddl> {
        if *self.peek_nth(1) == Token::DoubleColon {
            self.expect("object")?;
            self.advance();
        }
        Ok(design(self.object_name()?, DesignChange::Transfer(schema)))
    }
}

fn unknown_option(name: &str) -> SqlError {
    let of_postgres = ["fillfactor", "autovacuum", "toast", "parallel_workers", "oids", "vacuum"];
    if of_postgres.iter().any(|prefix| name.starts_with(prefix)) {
        SqlError::unsupported(format!("table option \"{name}\""))
    } else {
        sql_error!(InvalidParameterValue, "unrecognized parameter \"{name}\"")
    }
}
