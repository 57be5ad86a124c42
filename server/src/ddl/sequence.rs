//! Sequences, and the column defaults that name them.
//!
//! A stored default always spells a sequence as `'schema.name'`, so it means the same under any
//! search path. Renaming or moving the sequence rewrites those defaults.

use std::sync::Arc;

use threescore_binder::bind_type;
use threescore_storage::{Catalog, Column, ColumnNumber, Object, Oid, Relation, Sequence, Table};
use threescore_syntax::{NewRelation, SequenceOptions, ast, rewrite_sequences};
use threescore_types::{Reg, Result, SqlType, bail, quote_literal, sql_error};

use super::lookup::column_index;
use super::{Editor, names};

impl Editor<'_> {
    pub(super) fn create_sequence(
        &self,
        target: &NewRelation,
        options: &SequenceOptions,
    ) -> Result<()> {
        let Some((schema, name)) = self.free_placement(target)? else {
            return Ok(());
        };
        let sequence = self.blank_sequence(schema.id, name, SqlType::Int8)?;
        self.configure_sequence(sequence, options, true)
    }

    fn blank_sequence(&self, schema: Oid, name: String, ty: SqlType) -> Result<Sequence> {
        Ok(Sequence {
            id: self.transaction().new_oid()?,
            schema,
            name,
            max: type_range(&ty).map_or(i64::MAX, |(_, max)| max),
            ty,
            start: 1,
            increment: 1,
            min: 1,
            cache: 1,
            cycle: false,
            owned_by: None,
            restarted_as: None,
            owner: self.context.user().id,
            comment: None,
        })
    }

    /// Makes the sequence of a serial or identity column, and gives its name.
    pub(super) fn create_column_sequence(
        &self,
        table: &Table,
        column: &Column,
        options: &SequenceOptions,
    ) -> Result<String> {
        if type_range(&column.ty).is_none() {
            bail!(
                InvalidParameterValue,
                "identity column type must be smallint, integer, or bigint"
            );
        }
        if options.ty.is_some() || options.owned_by.is_some() {
            bail!(SyntaxError, "conflicting or redundant options");
        }
        let catalog = self.catalog();
        let taken = |name: &str| names::is_relation(&catalog, table, name);
        let name = match &options.name {
            None => names::generate(&table.name, &[&column.name], "seq", taken),
            Some(name) => {
                let target =
                    NewRelation { name: name.clone(), temporary: false, if_not_exists: false };
                let (schema, bare_name) = self.placement(&target)?;
                if name.0.len() > 1 {
                    require_same_schema(schema.id, table)?;
                }
                self.require_free(table.schema, &bare_name)?;
                bare_name
            }
        };
        let mut sequence = self.blank_sequence(table.schema, name, column.ty.clone())?;
        (sequence.owned_by, sequence.owner) = (Some((table.id, column.id)), table.owner);
        let name = sequence_name(&catalog, &sequence);
        let options = SequenceOptions { name: None, ..options.clone() };
        self.configure_sequence(sequence, &options, true)?;
        Ok(name)
    }

    /// Applies options to a sequence and stores it.
    pub(super) fn configure_sequence(
        &self,
        mut sequence: Sequence,
        options: &SequenceOptions,
        is_new: bool,
    ) -> Result<()> {
        if options.name.is_some() {
            bail!(SyntaxError, "invalid sequence option SEQUENCE NAME");
        }
        let position = (!is_new)
            .then(|| self.transaction().database().sequence_position(&sequence))
            .transpose()?;
        if let Some(ty) = &options.ty {
            retype(&mut sequence, bind_type(ty)?)?;
        }
        apply_options(&mut sequence, options, is_new)?;
        if let Some(owner) = &options.owned_by {
            sequence.owned_by = self.sequence_owner(&sequence, owner.as_ref())?;
        }
        let restart = options.restart.map(|value| value.unwrap_or(sequence.start));
        if let Some(value) = restart.or(position.map(|(value, _)| value)) {
            require_within(&sequence, "RESTART", value)?;
        }
        self.transaction().put_sequence(sequence.clone())?;
        // A sequence that was never used stands at its start, which must not move with START.
        let unmoved = position.filter(|(_, called)| !called && options.start.is_some());
        match restart.or(unmoved.map(|(value, _)| value)) {
            Some(value) => self.restart_sequence(&sequence, value),
            None => Ok(()),
        }
    }

    pub(super) fn restart_sequence(&self, sequence: &Sequence, value: i64) -> Result<()> {
        let restarted_as = Some(self.transaction().new_oid()?);
        let sequence = Sequence { restarted_as, ..sequence.clone() };
        self.transaction().database().set_value(&sequence, value, false)?;
        self.transaction().put_sequence(sequence)
    }

    fn sequence_owner(
        &self,
        sequence: &Sequence,
        owner: Option<&(ast::ObjectName, String)>,
    ) -> Result<Option<(Oid, ColumnNumber)>> {
        if identity_owner(&self.catalog(), sequence).is_some() {
            bail!(FeatureNotSupported, "cannot change ownership of identity sequence");
        }
        let Some((table, column)) = owner else {
            return Ok(None);
        };
        let table = match self.relation(table, "relation")? {
            Relation::Table(table) => table,
            other => {
                bail!(WrongObjectType, "sequence cannot be owned by relation \"{}\"", other.name())
            }
        };
        require_same_schema(sequence.schema, &table)?;
        let index = column_index(&table.columns, &table.name, column)?;
        Ok(Some((table.id, table.columns[index].id)))
    }

    /// A default's text with its sequences spelled in full.
    pub(super) fn qualify_sequences(&self, default: &str) -> Result<String> {
        let (catalog, names) = (self.catalog(), self.context.functions().style.names.clone());
        rewrite_sequences(default, |name| {
            let sequence = catalog.sequence(names.as_ref()?.oid(Reg::Class, name).ok()?)?;
            Some(quote_literal(&sequence_name(&catalog, sequence)))
        })
    }

    /// Rewrites the defaults that know a sequence by its old name.
    pub(super) async fn follow_sequence(&self, old_name: &str, id: Oid) -> Result<()> {
        let catalog = self.catalog();
        let Some(sequence) = catalog.sequence(id) else {
            return Ok(());
        };
        let literal = quote_literal(&sequence_name(&catalog, sequence));
        for (table, _) in defaults_using(&catalog, old_name) {
            self.lock(table.id).await?;
            let mut table = self.table(table.id)?;
            for default in table.columns.iter_mut().filter_map(|column| column.default.as_mut()) {
                *default =
                    rewrite_sequences(default, |name| (name == old_name).then(|| literal.clone()))?;
            }
            self.transaction().put_table(table)?;
        }
        Ok(())
    }
}

/// The name by which defaults know a sequence.
pub(super) fn sequence_name(catalog: &Catalog, sequence: &Sequence) -> String {
    names::qualified(catalog, sequence.schema, &sequence.name)
}

/// The columns whose defaults read the sequence of this name.
pub(super) fn defaults_using(catalog: &Catalog, name: &str) -> Vec<(Arc<Table>, ColumnNumber)> {
    let literal = quote_literal(name);
    let uses = |default: &String| {
        default.contains(&literal)
            && rewrite_sequences(default, |used| (used == name).then(String::new))
                .is_ok_and(|without| without != *default)
    };
    let mut found = Vec::new();
    for table in catalog.tables() {
        let columns =
            table.columns.iter().filter(|column| column.default.as_ref().is_some_and(uses));
        found.extend(columns.map(|column| (table.clone(), column.id)));
    }
    found
}

/// The sequences that a table owns, or that one of its columns does.
pub(super) fn owned_sequences(
    catalog: &Catalog,
    table: Oid,
    column: Option<ColumnNumber>,
) -> Vec<Sequence> {
    let owned = catalog.dependents(table).filter_map(|object| match object {
        Object::Sequence(sequence) => Some(Sequence::clone(sequence)),
        _ => None,
    });
    owned.filter(|it| column.is_none_or(|column| it.owned_by == Some((table, column)))).collect()
}

/// The identity column that a sequence serves.
pub(super) fn identity_owner<'a>(
    catalog: &'a Catalog,
    sequence: &Sequence,
) -> Option<(&'a Arc<Table>, &'a Column)> {
    let (table, column) = sequence.owned_by?;
    let table = catalog.table(table)?;
    Some((table, table.column(column).filter(|column| column.identity.is_some())?))
}

fn require_same_schema(schema: Oid, table: &Table) -> Result<()> {
    if schema != table.schema {
        let message = "sequence must be in same schema as table it is linked to";
        bail!(ObjectNotInPrerequisiteState, "{message}");
    }
    Ok(())
}

pub(super) fn type_range(ty: &SqlType) -> Option<(i64, i64)> {
    match ty {
        SqlType::Int2 => Some((i16::MIN.into(), i16::MAX.into())),
        SqlType::Int4 => Some((i32::MIN.into(), i32::MAX.into())),
        SqlType::Int8 => Some((i64::MIN, i64::MAX)),
        _ => None,
    }
}

/// Bounds that were the old type's become the new one's.
pub(super) fn retype(sequence: &mut Sequence, ty: SqlType) -> Result<()> {
    let (Some(old), Some(new)) = (type_range(&sequence.ty), type_range(&ty)) else {
        bail!(InvalidParameterValue, "sequence type must be smallint, integer, or bigint");
    };
    if sequence.min == old.0 {
        sequence.min = new.0;
    }
    if sequence.max == old.1 {
        sequence.max = new.1;
    }
    sequence.ty = ty;
    Ok(())
}

fn apply_options(sequence: &mut Sequence, options: &SequenceOptions, is_new: bool) -> Result<()> {
    sequence.increment = options.increment.unwrap_or(sequence.increment);
    sequence.cycle = options.cycle.unwrap_or(sequence.cycle);
    sequence.cache = options.cache.unwrap_or(sequence.cache);
    if sequence.increment == 0 {
        bail!(InvalidParameterValue, "INCREMENT must not be zero");
    }
    let ascending = sequence.increment > 0;
    let (least, greatest) = type_range(&sequence.ty).unwrap_or((i64::MIN, i64::MAX));
    let (default_min, default_max) = if ascending { (1, greatest) } else { (least, -1) };
    if is_new || options.min.is_some() {
        sequence.min = options.min.flatten().unwrap_or(default_min);
    }
    if is_new || options.max.is_some() {
        sequence.max = options.max.flatten().unwrap_or(default_max);
    }
    let Sequence { min, max, cache, ref ty, .. } = *sequence;
    for (option, value) in [("MAXVALUE", max), ("MINVALUE", min)] {
        if !(least..=greatest).contains(&value) {
            let problem = "is out of range for sequence data type";
            bail!(InvalidParameterValue, "{option} ({value}) {problem} {ty}");
        }
    }
    if min >= max {
        bail!(InvalidParameterValue, "MINVALUE ({min}) must be less than MAXVALUE ({max})");
    }
    if cache < 1 {
        bail!(InvalidParameterValue, "CACHE ({cache}) must be greater than zero");
    }
    let first = if ascending { min } else { max };
    sequence.start = options.start.unwrap_or(if is_new { first } else { sequence.start });
    require_within(sequence, "START", sequence.start)
}

fn require_within(sequence: &Sequence, option: &str, value: i64) -> Result<()> {
    let bound = match *sequence {
        Sequence { min, .. } if value < min => format!("less than MINVALUE ({min})"),
        Sequence { max, .. } if value > max => format!("greater than MAXVALUE ({max})"),
        _ => return Ok(()),
    };
    Err(sql_error!(InvalidParameterValue, "{option} value ({value}) cannot be {bound}"))
}
