//! Names in FROM: WITH queries, tables, views and system relations.

use std::sync::Arc;

use threescore_plan::{ColumnId, Expr, Node, Plan, Scan, ScanColumn};
use threescore_storage::{Column, KeyKind, Oid, Permission, Table, View, ViewBinding};
use threescore_syntax::{ast, identifier, parse_query};
use threescore_types::{Reg, Result, SqlType, Value, bail, parse_text, sql_error};

use crate::binder::{Binder, Level, Provenance};
use crate::names::SYSTEM_SCHEMA;
use crate::query::{Output, Relation};
use crate::scope::{ScopeColumn, ScopeItem};
use crate::{NamedRelation, QualifiedName, SystemRelation, SystemRows, find_relation};

pub(crate) struct TableScan {
    pub plan: Plan,
    pub item: ScopeItem,
    /// One for each of the table's columns.
    pub columns: Vec<ColumnId>,
    pub row_id: ColumnId,
}

fn written_parts(name: &QualifiedName) -> Vec<String> {
    name.schema.iter().chain([&name.name]).cloned().collect()
}

impl Binder<'_> {
    pub(crate) fn bind_named(
        &mut self,
        name: &ast::ObjectName,
        alias: Option<&ast::TableAlias>,
    ) -> Result<(Plan, ScopeItem)> {
        let mut parts = crate::names::name_parts(name);
        // A view's text has the name that its database had then.
        if self.stored.as_ref().is_some_and(|it| !it.is_empty()) && parts.len() == 3 {
            parts[0] = self.environment.database().to_owned();
        }
        let name = QualifiedName::from_parts(&parts, self.environment)?;
        if name.schema.is_none()
            && let Some(relation) = self.scan_cte(&name.name)?
        {
            return self.as_item(relation, Some(&name.name), alias);
        }
        let found = self.find_named_relation(&name)?.ok_or_else(|| name.undefined())?;
        let (plan, mut item) = match &found {
            NamedRelation::Table(table) => {
                let label = alias.map_or_else(|| table.name.clone(), |it| identifier(&it.name));
                self.require_on_any(Permission::Select, table.id, &table.columns)?;
                let TableScan { plan, item, columns, .. } = self.scan_as(table, label);
                let plan = match table.external {
                    Some(_) => {
                        let plan = self.scan_external(table, &columns)?;
                        self.guard_external(table, plan, &columns)?
                    }
                    None => self.guard_table(table, plan, &columns)?,
                };
                (plan, self.as_bound(&name, item, table.id, &table.columns))
            }
            NamedRelation::View(view) => {
                self.require_on_any(Permission::Select, view.id, &view.columns)?;
                let relation = self.through_owner(view.owner, |binder| binder.read_view(view))?;
                self.guard_columns(view.id, &view.columns, &relation.ids());
                let (plan, item) = self.as_item(relation, None, None)?;
                (plan, self.as_bound(&name, item, view.id, &view.columns))
            }
            NamedRelation::System(system) => {
                let relation = self.scan_system(&name.name, system)?;
                self.as_item(relation, None, None)?
            }
            NamedRelation::Sequence(sequence) => {
                let position = format!(
                    "SELECT pg_sequence_position({id}) AS last_value, 0::int8 AS log_cnt,
                        pg_sequence_is_called({id}) AS is_called",
                    id = sequence.id
                );
                let relation = self.bind_stored_query(&position, Vec::new())?;
                self.as_item(relation, None, None)?
            }
            NamedRelation::Index { .. } => bail!(WrongObjectType, "\"{}\" is an index", name.name),
        };
        (item.name, item.relation) = (Some(name.name), Some(found.id()));
        Ok((plan, item.with_alias(alias)?))
    }

    fn binding_of(&self, name: &QualifiedName) -> Option<&ViewBinding> {
        let parts = written_parts(name);
        self.stored.as_ref()?.iter().find(|binding| binding.name == parts)
    }

    /// In stored text a name means what it meant when that was written.
    pub(crate) fn find_named_relation(
        &self,
        name: &QualifiedName,
    ) -> Result<Option<NamedRelation>> {
        if let Some(binding) = self.binding_of(name) {
            let catalog = self.environment.catalog();
            let relation = match &binding.awaited {
                Some((schema, name)) => catalog.relation_named(*schema, name),
                None => catalog.relation(binding.relation),
            };
            return Ok(relation.map(NamedRelation::from));
        }
        if self.stored.is_some()
            && name.schema.is_none()
            && let Some(system) = self.environment.system_relation(SYSTEM_SCHEMA, &name.name)?
        {
            return Ok(Some(NamedRelation::System(system)));
        }
        if let Some(found) = self.find_for_function(name) {
            return Ok(found);
        }
        find_relation(name, self.environment)
    }

    /// Reads a `regclass` literal. A view holds on to a sequence that it names so, as in `nextval`.
    pub(crate) fn relation_constant(&mut self, text: &str) -> Result<Value> {
        let name = vec![text.to_owned()];
        let catalog = self.environment.catalog();
        let is_sequence = |id: Oid| catalog.sequence(id).is_some();
        let mut bindings = self.stored.as_ref().unwrap_or(&self.named_relations).iter();
        if let Some(known) = bindings.find(|it| it.name == name && is_sequence(it.relation)) {
            return Ok(Value::Int(known.relation.into()));
        }
        let value = parse_text(text, &SqlType::Reg(Reg::Class), &self.environment.context().style)?;
        if let (Value::Int(id), None) = (&value, &self.stored)
            && is_sequence(*id as Oid)
        {
            let (relation, columns, used) = (*id as Oid, Vec::new(), Vec::new());
            self.named_relations.push(ViewBinding { name, relation, columns, used, awaited: None });
        }
        Ok(value)
    }

    /// A view sees the columns that a relation had when the view was made, under their names of
    /// that time. Outside views, this notes them for one that is being made.
    fn as_bound(
        &mut self,
        name: &QualifiedName,
        mut item: ScopeItem,
        relation: Oid,
        columns: &[Column],
    ) -> ScopeItem {
        if let Some(binding) = self.binding_of(name) {
            let then = binding.columns.iter().filter_map(|(number, name)| {
                let place = columns.iter().position(|column| match binding.awaited {
                    Some(_) => column.name == *name,
                    None => column.id == *number,
                })?;
                Some(ScopeColumn::new(name, item.columns[place].expr.clone()))
            });
            item.columns = then.collect();
        } else if self.stored.is_none() {
            let name = written_parts(name);
            if !self.named_relations.iter().any(|binding| binding.name == name) {
                let columns = columns.iter().map(|it| (it.id, it.name.clone())).collect();
                self.named_relations.push(ViewBinding {
                    name,
                    relation,
                    columns,
                    used: Vec::new(),
                    awaited: None,
                });
            }
        }
        item
    }

    pub(crate) fn scan_table(
        &mut self,
        table: &Arc<Table>,
        alias: Option<&ast::TableAlias>,
    ) -> Result<TableScan> {
        let label = alias.map_or_else(|| table.name.clone(), |alias| identifier(&alias.name));
        let scan = self.scan_as(table, label);
        Ok(TableScan { item: scan.item.with_alias(alias)?, ..scan })
    }

    fn scan_as(&mut self, table: &Arc<Table>, alias: String) -> TableScan {
        let mut columns = Vec::new();
        for column in &table.columns {
            let id = self.columns.add(&column.name, column.ty.clone());
            let origin = Some((table.id, column.id));
            self.provenance.insert(id, Provenance { origin, declared: true });
            columns.push(id);
        }
        let named = || table.columns.iter().zip(columns.iter().copied());
        let key = table.enforced_keys().find(|key| key.kind == KeyKind::Primary);
        let in_key = |column: &Column| key.is_some_and(|key| key.columns.contains(&column.id));
        let visible = named().map(|(column, id)| ScopeColumn::new(&column.name, Expr::Column(id)));
        let item = ScopeItem {
            relation: Some(table.id),
            primary_key: named().filter(|(column, _)| in_key(column)).map(|(_, id)| id).collect(),
            witness: named().find(|(column, _)| column.not_null).map(|(_, id)| id),
            ..ScopeItem::new(&table.name, visible.collect())
        };
        let row_id = self.columns.add("row id", SqlType::Int8);
        let read = columns.iter().copied().zip((0..).map(ScanColumn::Stored));
        let read = read.chain([(row_id, ScanColumn::RowId)]).collect();
        let scan = Scan { table: table.clone(), alias, columns: read, filters: Vec::new() };
        TableScan { plan: Node::Scan(scan).into(), item, columns, row_id }
    }

    /// Binds a query from the catalog, which sees nothing of the statement around it.
    fn bind_stored_query(&mut self, sql: &str, bindings: Vec<ViewBinding>) -> Result<Relation> {
        let levels = std::mem::replace(&mut self.levels, vec![Level::default()]);
        let relation = self.in_stored_text(bindings, |it| it.bind_query(&parse_query(sql)?.0));
        self.levels = levels;
        relation
    }

    /// A materialized view that is kept current reads as its query, which the server then answers
    /// from the stored rows. Only a snapshot is scanned here.
    fn read_view(&mut self, view: &View) -> Result<Relation> {
        let Some(table) = self.environment.catalog().snapshot_rows(view.id) else {
            return self.expand_view(view);
        };
        if view.materialized.as_ref().is_some_and(|it| !it.populated) {
            let name = &view.name;
            return Err(sql_error!(
                ObjectNotInPrerequisiteState,
                "materialized view \"{name}\" has not been populated"
            )
            .hint("Use the REFRESH MATERIALIZED VIEW command."));
        }
        let TableScan { plan, columns, .. } = self.scan_as(table, view.name.clone());
        let outputs = view.columns.iter().zip(columns).map(|(column, id)| {
            self.provenance.entry(id).or_default().origin = Some((view.id, column.id));
            Output::new(&column.name, id)
        });
        Ok(Relation::unordered(plan, outputs.collect()))
    }

    pub(crate) fn expand_view(&mut self, view: &View) -> Result<Relation> {
        if self.open_views.contains(&view.id) {
            let name = &view.name;
            bail!(
                InvalidObjectDefinition,
                "infinite recursion detected in rules for relation \"{name}\""
            );
        }
        self.open_views.push(view.id);
        let literals =
            view.literals.iter().map(|it| ((it.text.clone(), it.ty.clone()), it.value.clone()));
        let outer_literals = std::mem::replace(&mut self.literals, literals.collect());
        let relation = self.bind_stored_query(&view.sql, view.bindings.clone())?;
        self.literals = outer_literals;
        self.open_views.pop();
        if relation.outputs.len() != view.columns.len() {
            return Err(sql_error!(
                InvalidObjectDefinition,
                "view \"{}\" no longer has the columns that it was made with",
                view.name
            )
            .hint("Create the view anew."));
        }
        let outputs = relation.outputs.iter().zip(&view.columns);
        // After RENAME OBJECT a view may read other types than it was made with, and shows those.
        let values = outputs.map(|(output, column)| match self.columns.ty(output.id).clone() {
            SqlType::Unknown => self.convert(output.value(), &column.ty),
            actual => self.convert(output.value(), &actual),
        });
        let values = values.collect::<Result<_>>()?;
        let mut relation = self.with_values(relation, values);
        for (output, column) in relation.outputs.iter_mut().zip(&view.columns) {
            output.name = column.name.clone();
            self.provenance.entry(output.id).or_default().origin = Some((view.id, column.id));
        }
        Ok(relation)
    }

    fn scan_system(&mut self, name: &str, system: &SystemRelation) -> Result<Relation> {
        let (fields, batches) = match &system.rows {
            SystemRows::Sql(sql) => return self.bind_stored_query(sql, Vec::new()),
            SystemRows::Batches { columns, batches } => (columns, batches.clone()),
        };
        let outputs: Vec<Output> = (fields.iter())
            .map(|field| Output::new(&field.name, self.columns.add(&field.name, field.ty.clone())))
            .collect();
        let columns = outputs.iter().map(|output| output.id).zip(0..).collect();
        let plan = Node::Batches { name: name.to_owned(), columns, batches }.into();
        Ok(Relation::unordered(plan, outputs))
    }
}
