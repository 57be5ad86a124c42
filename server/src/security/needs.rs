//! The permissions that each kind of statement needs.
//!
//! No match here has a wildcard, so a new kind of statement does not compile until it has a line.

use threescore_storage::Permission::{self, *};
use threescore_syntax::{
    AlterAction, BackupStatement, ColumnChange, CommentTarget, Constraint, ConstraintKind,
    DatabaseChange, DatabaseStatement, Ddl, Design, DesignChange, ExternalKind, ExternalStatement,
    NewRelation, Role, RoutineBody, RoutineDefinition, SequenceOptions, Statement,
    StatisticsStatement, TableElement, TableLockMode, WorkloadStatement, ast,
};

#[derive(Debug, Clone, Copy)]
pub enum Need<'a> {
    Database(Permission),
    Schema(&'a str, Permission),
    /// An index stands for its table.
    Relation(&'a ast::ObjectName, Permission),
    /// Any one of these.
    RelationAny(&'a ast::ObjectName, &'static [Permission]),
    /// To see every row and value of a table, or to control it.
    RowsOf(&'a ast::ObjectName),
    /// To make an object of this name. The permission is CREATE TABLE or one of its kin.
    Create(&'a ast::ObjectName, Permission),
    /// As `Create`, in the schema of this name.
    CreateIn(&'a str, Permission),
    /// Any user may have temporary objects, unless that has been revoked.
    Temporary,
    /// CONTROL on the object, or ALTER on its schema.
    Drop(&'a ast::ObjectName),
    DropRoutine(&'a ast::ObjectName),
    /// ALTER on the routine that it replaces, or else as `Create`.
    DefineRoutine(&'a RoutineDefinition, Permission),
    DropSchema(&'a str),
    Masks(&'a ast::ObjectName),
    /// To hand an object to this principal.
    ActAs(&'a Role),
    Showplan,
    CreateDatabase(Option<&'a Role>),
    DropDatabase(&'a str),
    AlterDatabase(&'a str),
}

pub fn needs(statement: &Statement) -> Vec<Need<'_>> {
    match statement {
        // The binder checks each table, view and column as it meets them.
        Statement::Query(_)
        | Statement::Dml(_)
        | Statement::ChangingWith(_)
        | Statement::Copy(_)
        | Statement::Declare(_) => vec![],
        // The prepared statement is checked at each execution.
        Statement::Prepare { .. } | Statement::Execute { .. } => vec![],
        // These touch only the session itself. SET ROLE is checked as a setting.
        Statement::Transaction(_)
        | Statement::Set { .. }
        | Statement::Reset(_)
        | Statement::Show(_)
        | Statement::Deallocate(_)
        | Statement::Fetch(_)
        | Statement::Close(_)
        | Statement::Discard(_)
        | Statement::SetOption
        | Statement::Unlisten => vec![],
        // Each of its statements is checked as it is reached.
        Statement::Script(_) => vec![],
        // What these need depends on the principals that they name: see `statements`.
        Statement::Security(_) => vec![],
        Statement::Ddl(ddl) => of_ddl(ddl),
        // And INSERT, or CREATE TABLE, once the table is known.
        Statement::CopyInto(_) => vec![Need::Database(AdministerBulkOperations)],
        Statement::Database(DatabaseStatement::Change {
            name: Some(name),
            change: DatabaseChange::Rename(_),
        }) => {
            vec![Need::DropDatabase(name), Need::CreateDatabase(None)]
        }
        Statement::Database(statement) => vec![of_database(statement)],
        Statement::Backup(statement) => of_backup(statement),
        Statement::Workload(WorkloadStatement::Kill(_)) => {
            vec![Need::Database(KillDatabaseConnection)]
        }
        Statement::Workload(_) => vec![Need::Database(Control)],
        Statement::Explain(explain) => [vec![Need::Showplan], needs(&explain.statement)].concat(),
        Statement::Recommend(statement) => [vec![Need::Showplan], needs(&statement.tree)].concat(),
        Statement::Lock(lock) => {
            let any: &[_] = match lock.mode {
                TableLockMode::AccessShare => &[Select],
                TableLockMode::RowExclusive => &[Update, Insert, Delete, Truncate],
                _ => &[Update, Delete, Truncate],
            };
            lock.tables.iter().map(|name| Need::RelationAny(name, any)).collect()
        }
        Statement::Analyze(targets) | Statement::Vacuum { targets, .. } => match &targets[..] {
            [] => vec![Need::Database(AlterAnySchema)],
            _ => targets.iter().map(|target| Need::RelationAny(&target.table, &[Alter])).collect(),
        },
        Statement::IdentityInsert { table, .. } => vec![Need::RelationAny(table, &[Alter])],
        // As in SQL Server. It reads every table, and names them and their files.
        Statement::Dbcc(dbcc) if dbcc.command == "checkdb" => vec![Need::Database(Control)],
        Statement::Dbcc(_) => vec![Need::Database(ViewDatabaseState)],
    }
}

fn of_database(statement: &DatabaseStatement) -> Need<'_> {
    match statement {
        DatabaseStatement::Create { owner, .. } => Need::CreateDatabase(owner.as_ref()),
        DatabaseStatement::Drop { name, .. } => Need::DropDatabase(name),
        DatabaseStatement::Change { name: Some(name), .. } => Need::AlterDatabase(name),
        DatabaseStatement::Change { name: None, .. } => Need::Database(Alter),
    }
}

/// What it needs of a database that it names, which may be another or a dropped one: see `backup`.
fn of_backup(statement: &BackupStatement) -> Vec<Need<'_>> {
    match statement {
        BackupStatement::CreatePoint(_) | BackupStatement::DropPoint { database: None, .. } => {
            vec![Need::Database(BackupDatabase)]
        }
        BackupStatement::DropPoint { .. } | BackupStatement::Backup { .. } => vec![],
        BackupStatement::Clone { .. }
        | BackupStatement::Restore { .. }
        | BackupStatement::RestoreBackup { .. }
        | BackupStatement::Verify(_) => vec![Need::CreateDatabase(None)],
    }
}

fn creating(target: &NewRelation, kind: Permission) -> Need<'_> {
    if target.temporary { Need::Temporary } else { Need::Create(&target.name, kind) }
}

fn of_ddl(ddl: &Ddl) -> Vec<Need<'_>> {
    match ddl {
        Ddl::CreateSchema { owner, .. } => {
            owner.iter().map(Need::ActAs).chain([Need::Database(CreateSchema)]).collect()
        }
        Ddl::CreateTable(create) => {
            let elements = create.elements.iter().filter_map(|element| match element {
                TableElement::Column(_) => None,
                TableElement::Constraint(constraint) => of_constraint(constraint),
                TableElement::Like { table, .. } => Some(Need::Relation(table, Select)),
            });
            elements.chain([creating(&create.target, CreateTable)]).collect()
        }
        Ddl::CreateTableAs(create) => vec![creating(&create.target, CreateTable)],
        Ddl::CloneTable(clone) => {
            // Today's permissions do not say who may see what a table once held. For the table as
            // it is, the statement also checks its columns, masks and row filter.
            let source = match clone.point {
                Some(_) => Need::Database(Control),
                None => Need::Relation(&clone.source, Select),
            };
            vec![source, creating(&clone.target, CreateTable)]
        }
        Ddl::CreateView(create) => {
            let replaced = create.or_replace.then_some(Need::Relation(&create.target.name, Alter));
            replaced.into_iter().chain([creating(&create.target, CreateView)]).collect()
        }
        // REFERENCES on the tables that it follows is checked once they are known.
        Ddl::CreateMaterializedView(create) => vec![creating(&create.target, CreateView)],
        Ddl::RefillView { name, .. } => vec![Need::Relation(name, Alter)],
        Ddl::Statistics(
            StatisticsStatement::Create { table, .. } | StatisticsStatement::Update { table, .. },
        ) => {
            vec![Need::RelationAny(table, &[Alter])]
        }
        Ddl::Statistics(StatisticsStatement::Drop(objects)) => {
            objects.iter().map(|(table, _)| Need::RelationAny(table, &[Alter])).collect()
        }
        Ddl::CreateSequence { target, options } => {
            of_sequence(options).into_iter().chain([creating(target, CreateTable)]).collect()
        }
        Ddl::CreateRoutine(routine) => {
            let is_procedure = matches!(routine.body, RoutineBody::Procedure(_));
            let kind = if is_procedure { CreateProcedure } else { CreateFunction };
            vec![Need::DefineRoutine(routine, kind)]
        }
        Ddl::DropRoutines { names, .. } => names.iter().map(Need::DropRoutine).collect(),
        Ddl::CreateIndex(create) => vec![Need::Relation(&create.table, Alter)],
        Ddl::Design(design) => of_design(design),
        Ddl::External(statement) => of_external(statement),
        Ddl::Alter { name, actions, .. } => {
            let further = actions.iter().flat_map(|action| of_alter(name, action));
            [Need::Relation(name, Alter)].into_iter().chain(further).collect()
        }
        Ddl::RenameSchema { name, .. } => {
            vec![Need::DropSchema(name), Need::Database(CreateSchema)]
        }
        Ddl::SetSchemaOwner { name, owner } => {
            vec![Need::Schema(name, Control), Need::ActAs(owner)]
        }
        Ddl::Drop { names, .. } => names.iter().map(Need::Drop).collect(),
        Ddl::DropSchema { names, .. } => names.iter().map(|name| Need::DropSchema(name)).collect(),
        Ddl::Comment { target, .. } => vec![match target {
            CommentTarget::Schema(name) => Need::Schema(name, Alter),
            CommentTarget::Relation(_, name)
            | CommentTarget::Column { relation: name, .. }
            | CommentTarget::Constraint { table: name, .. } => Need::RelationAny(name, &[Alter]),
        }],
        Ddl::Truncate { tables, .. } => {
            tables.iter().map(|name| Need::Relation(name, Truncate)).collect()
        }
    }
}

fn of_external(statement: &ExternalStatement) -> Vec<Need<'_>> {
    let for_table = |target| {
        let any = [AlterAnySchema, AlterAnyExternalDataSource, AlterAnyExternalFileFormat];
        any.map(Need::Database).into_iter().chain([creating(target, CreateTable)])
    };
    match statement {
        ExternalStatement::Create { kind: ExternalKind::FileFormat, .. }
        | ExternalStatement::Drop { kind: ExternalKind::FileFormat, .. } => {
            vec![Need::Database(AlterAnyExternalFileFormat)]
        }
        ExternalStatement::Create { .. }
        | ExternalStatement::AlterCredential { .. }
        | ExternalStatement::Drop { .. } => vec![Need::Database(Control)],
        ExternalStatement::CreateTable { target, .. } => for_table(target).collect(),
        ExternalStatement::CreateTableAs { target, .. } => {
            for_table(target).chain([Need::Database(AdministerBulkOperations)]).collect()
        }
        ExternalStatement::DropTables { names, .. } => names.iter().map(Need::Drop).collect(),
    }
}

fn of_design(Design { table, change }: &Design) -> Vec<Need<'_>> {
    match change {
        // The rows go where other permissions, filters and masks hold.
        DesignChange::Switch(switch) => {
            vec![
                Need::RowsOf(table),
                Need::Relation(table, Alter),
                Need::Relation(&switch.target, Alter),
            ]
        }
        DesignChange::Transfer(schema) => {
            vec![Need::Relation(table, Control), Need::CreateIn(schema, CreateTable)]
        }
        DesignChange::Rebuild(_) | DesignChange::Reorganize(_) => {
            vec![Need::RelationAny(table, &[Alter])]
        }
        DesignChange::Cluster { .. }
        | DesignChange::DropIndex { .. }
        | DesignChange::Split(_)
        | DesignChange::Merge(_)
        | DesignChange::Distribute(_)
        | DesignChange::Rename(_) => vec![Need::Relation(table, Alter)],
    }
}

/// What an action needs besides ALTER on the relation.
fn of_alter<'a>(name: &'a ast::ObjectName, action: &'a AlterAction) -> Vec<Need<'a>> {
    match action {
        AlterAction::AddColumn { constraints, .. } => {
            constraints.iter().filter_map(of_constraint).collect()
        }
        AlterAction::AddConstraint(constraint) => Vec::from_iter(of_constraint(constraint)),
        AlterAction::AlterColumn { change: ColumnChange::Mask(_), .. } => vec![Need::Masks(name)],
        // What is granted on a schema comes to apply to all that moves there.
        AlterAction::SetSchema(schema) => {
            vec![Need::Relation(name, Control), Need::CreateIn(schema, CreateTable)]
        }
        AlterAction::SetOwner(owner) => vec![Need::Relation(name, Control), Need::ActAs(owner)],
        AlterAction::SetSequenceOptions(options) => Vec::from_iter(of_sequence(options)),
        AlterAction::AlterColumn { .. }
        | AlterAction::DropColumn { .. }
        | AlterAction::DropConstraint { .. }
        | AlterAction::ValidateConstraint(_)
        | AlterAction::RenameColumn { .. }
        | AlterAction::RenameConstraint { .. }
        | AlterAction::Rename(_) => vec![],
    }
}

fn of_constraint(constraint: &Constraint) -> Option<Need<'_>> {
    match &constraint.kind {
        ConstraintKind::ForeignKey(key) => Some(Need::Relation(&key.table, References)),
        ConstraintKind::Check { .. } | ConstraintKind::Key { .. } => None,
    }
}

fn of_sequence(options: &SequenceOptions) -> Option<Need<'_>> {
    let (table, _) = options.owned_by.as_ref()?.as_ref()?;
    Some(Need::Relation(table, Alter))
}
