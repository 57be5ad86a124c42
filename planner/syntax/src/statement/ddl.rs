//! Statements that change the catalog of one database.

use super::{CreateMaterializedView, Role, StatisticsStatement, ViewRefill, Written};
use crate::ast;

#[derive(Debug, Clone)]
pub enum Ddl {
    /// Without a name, the schema takes its owner's.
    CreateSchema {
        name: Option<String>,
        owner: Option<Role>,
        if_not_exists: bool,
    },
    CreateTable(CreateTable),
    CreateTableAs(CreateTableAs),
    CloneTable(super::CloneTable),
    CreateView(CreateView),
    CreateMaterializedView(CreateMaterializedView),
    RefillView {
        name: ast::ObjectName,
        refill: ViewRefill,
    },
    Statistics(StatisticsStatement),
    CreateSequence {
        target: NewRelation,
        options: SequenceOptions,
    },
    CreateIndex(CreateIndex),
    Design(super::Design),
    External(Box<super::ExternalStatement>),
    /// CREATE or ALTER of a procedure or a function.
    CreateRoutine(Box<super::RoutineDefinition>),
    /// DROP FUNCTION, or else DROP PROCEDURE.
    DropRoutines {
        functions: bool,
        names: Vec<ast::ObjectName>,
        if_exists: bool,
    },
    /// ALTER TABLE, VIEW, SEQUENCE or INDEX.
    Alter {
        kind: RelationKind,
        name: ast::ObjectName,
        if_exists: bool,
        actions: Vec<AlterAction>,
    },
    RenameSchema {
        name: String,
        to: String,
    },
    SetSchemaOwner {
        name: String,
        owner: Role,
    },
    Drop {
        kind: RelationKind,
        names: Vec<ast::ObjectName>,
        if_exists: bool,
        cascade: bool,
    },
    DropSchema {
        names: Vec<String>,
        if_exists: bool,
        cascade: bool,
    },
    Comment {
        target: CommentTarget,
        text: Option<String>,
    },
    Truncate {
        tables: Vec<ast::ObjectName>,
        restart_identity: bool,
        cascade: bool,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RelationKind {
    Table,
    View,
    MaterializedView,
    Sequence,
    Index,
}

#[derive(Debug, Clone)]
pub struct NewRelation {
    pub name: ast::ObjectName,
    pub temporary: bool,
    pub if_not_exists: bool,
}

#[derive(Debug, Clone)]
pub struct CreateTable {
    pub target: NewRelation,
    pub elements: Vec<TableElement>,
    pub options: TableOptions,
}

#[derive(Debug, Clone)]
pub struct CreateTableAs {
    pub target: NewRelation,
    pub columns: Vec<String>,
    pub options: TableOptions,
    pub query: Box<ast::Query>,
    pub with_data: bool,
}

#[derive(Debug, Clone, Default)]
pub struct TableOptions {
    pub distribution: Option<DistributionOption>,
    pub storage: Option<super::StorageOption>,
    pub partition: Option<super::PartitionOption>,
    pub on_commit: Option<OnCommit>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum DistributionOption {
    Hash(Vec<String>),
    RoundRobin,
    Replicate,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OnCommit {
    PreserveRows,
    DeleteRows,
    Drop,
}

/// A constraint written on a column arrives after it, as a constraint of the table.
#[derive(Debug, Clone)]
pub enum TableElement {
    Column(Box<ColumnDefinition>),
    Constraint(Box<Constraint>),
    Like { table: ast::ObjectName, including: LikeOptions },
}

#[derive(Debug, Clone)]
pub struct ColumnDefinition {
    pub name: String,
    pub ty: ast::DataType,
    /// NOT NULL or NULL, if either was written.
    pub not_null: Option<bool>,
    pub default: Option<Written<ast::Expr>>,
    /// That of `CONSTRAINT name DEFAULT`.
    pub default_name: Option<String>,
    pub identity: Option<IdentityDefinition>,
    /// The text of MASKED WITH (FUNCTION = ...).
    pub mask: Option<String>,
    /// The expression of GENERATED ALWAYS AS (...) STORED.
    pub generated: Option<Written<ast::Expr>>,
}

#[derive(Debug, Clone)]
pub struct IdentityDefinition {
    pub always: bool,
    /// Synapse's `IDENTITY (seed, step)`.
    pub skipped: bool,
    pub options: SequenceOptions,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct LikeOptions {
    pub comments: bool,
    pub constraints: bool,
    pub defaults: bool,
    pub generated: bool,
    pub identity: bool,
    pub indexes: bool,
}

#[derive(Debug, Clone)]
pub struct Constraint {
    pub name: Option<String>,
    pub kind: ConstraintKind,
}

#[derive(Debug, Clone)]
pub enum ConstraintKind {
    /// `validate` is false for NOT VALID: the rows already there are not checked.
    Check {
        condition: Box<Written<ast::Expr>>,
        validate: bool,
    },
    Key {
        columns: Vec<String>,
        primary: bool,
        nulls_distinct: bool,
        enforced: bool,
    },
    ForeignKey(ForeignKeyDefinition),
}

#[derive(Debug, Clone)]
pub struct ForeignKeyDefinition {
    pub columns: Vec<String>,
    pub table: ast::ObjectName,
    /// With none listed, the primary key is meant.
    pub referenced: Vec<String>,
    pub match_full: bool,
    pub on_delete: ReferentialAction,
    pub on_update: ReferentialAction,
    pub deferrable: bool,
    pub initially_deferred: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ReferentialAction {
    NoAction,
    Restrict,
    Cascade,
    SetNull,
    SetDefault,
}

#[derive(Debug, Clone)]
pub struct CreateView {
    pub target: NewRelation,
    pub or_replace: bool,
    /// T-SQL's ALTER VIEW and CREATE OR ALTER VIEW, which may also change the columns.
    pub alters: bool,
    pub must_exist: bool,
    pub columns: Vec<String>,
    pub query: Written<Box<ast::Query>>,
}

/// The outer `None` is an option not given; the inner one is NO MINVALUE, OWNED BY NONE, or a
/// RESTART without a value.
#[derive(Debug, Clone, Default)]
pub struct SequenceOptions {
    pub ty: Option<ast::DataType>,
    pub increment: Option<i64>,
    pub min: Option<Option<i64>>,
    pub max: Option<Option<i64>>,
    pub start: Option<i64>,
    pub restart: Option<Option<i64>>,
    pub cache: Option<i64>,
    pub cycle: Option<bool>,
    pub owned_by: Option<Option<(ast::ObjectName, String)>>,
    /// SEQUENCE NAME, for an identity column.
    pub name: Option<ast::ObjectName>,
}

#[derive(Debug, Clone)]
pub struct CreateIndex {
    pub name: Option<String>,
    pub table: ast::ObjectName,
    pub if_not_exists: bool,
    pub unique: bool,
    pub nulls_distinct: bool,
    pub method: String,
    pub keys: Vec<IndexKey>,
    pub include: Vec<String>,
    pub drop_existing: bool,
    pub predicate: Option<Box<Written<ast::Expr>>>,
}

#[derive(Debug, Clone)]
pub struct IndexKey {
    pub expr: Written<ast::Expr>,
    pub descending: bool,
    pub nulls_first: bool,
}

#[derive(Debug, Clone)]
pub enum AlterAction {
    /// The constraints are those written on the column.
    AddColumn {
        column: Box<ColumnDefinition>,
        constraints: Vec<Constraint>,
        if_not_exists: bool,
    },
    DropColumn {
        name: String,
        if_exists: bool,
        cascade: bool,
    },
    AlterColumn {
        name: String,
        change: ColumnChange,
    },
    AddConstraint(Constraint),
    DropConstraint {
        name: String,
        if_exists: bool,
        cascade: bool,
    },
    ValidateConstraint(String),
    RenameColumn {
        name: String,
        to: String,
    },
    RenameConstraint {
        name: String,
        to: String,
    },
    Rename(String),
    SetSchema(String),
    SetOwner(Role),
    SetSequenceOptions(Box<SequenceOptions>),
}

#[derive(Debug, Clone)]
pub enum ColumnChange {
    Type {
        ty: ast::DataType,
        using: Option<Box<ast::Expr>>,
    },
    Default(Option<Box<Written<ast::Expr>>>),
    /// T-SQL's default, which is a constraint.
    AddDefault {
        name: Option<String>,
        value: Box<Written<ast::Expr>>,
    },
    NotNull(bool),
    /// Synapse's `ALTER COLUMN name type [[NOT] NULL]`.
    Redefine {
        ty: ast::DataType,
        not_null: Option<bool>,
    },
    /// ADD MASKED with the text of its function, or DROP MASKED.
    Mask(Option<String>),
    AddIdentity(Box<IdentityDefinition>),
    SetIdentity {
        always: Option<bool>,
        options: Box<SequenceOptions>,
    },
    DropIdentity {
        if_exists: bool,
    },
    DropExpression {
        if_exists: bool,
    },
}

#[derive(Debug, Clone)]
pub enum CommentTarget {
    Schema(String),
    Relation(RelationKind, ast::ObjectName),
    Column { relation: ast::ObjectName, name: String },
    Constraint { table: ast::ObjectName, name: String },
}

impl NewRelation {
    /// One whose name starts with `#` is temporary, unless that is in double quotes.
    pub fn new(name: ast::ObjectName, temporary: bool, if_not_exists: bool) -> Self {
        let last = name.0.last().and_then(ast::ObjectNamePart::as_ident);
        let marked =
            last.is_some_and(|it| it.value.starts_with('#') && it.quote_style != Some('"'));
        Self { name, temporary: temporary || marked, if_not_exists }
    }
}

impl RelationKind {
    /// The word for it in messages.
    pub fn noun(self) -> &'static str {
        match self {
            Self::Table => "table",
            Self::View => "view",
            Self::MaterializedView => "materialized view",
            Self::Sequence => "sequence",
            Self::Index => "index",
        }
    }
}

impl Ddl {
    /// The command's name, as in its tag. CREATE TABLE AS is tagged with its row count instead.
    pub fn command(&self) -> String {
        let on = |verb: &str, kind: RelationKind| format!("{verb} {}", kind.noun().to_uppercase());
        match self {
            Self::CreateSchema { .. } => "CREATE SCHEMA".into(),
            Self::CreateTable(_) | Self::CloneTable(_) => "CREATE TABLE".into(),
            Self::CreateTableAs(_) => "CREATE TABLE AS".into(),
            Self::CreateView(view) if view.must_exist => "ALTER VIEW".into(),
            Self::CreateView(_) => "CREATE VIEW".into(),
            Self::CreateMaterializedView(_) => "CREATE MATERIALIZED VIEW".into(),
            Self::RefillView { refill: ViewRefill::Refresh { .. }, .. } => {
                "REFRESH MATERIALIZED VIEW".into()
            }
            Self::RefillView { .. } => "ALTER MATERIALIZED VIEW".into(),
            Self::Statistics(statement) => statement.command().into(),
            Self::CreateSequence { .. } => "CREATE SEQUENCE".into(),
            Self::CreateRoutine(routine) => routine.command(),
            Self::DropRoutines { functions: true, .. } => "DROP FUNCTION".into(),
            Self::DropRoutines { .. } => "DROP PROCEDURE".into(),
            Self::CreateIndex(_) => "CREATE INDEX".into(),
            Self::External(statement) => statement.command(),
            Self::Design(design) => design.change.command().into(),
            Self::Alter { kind, .. } => on("ALTER", *kind),
            Self::RenameSchema { .. } | Self::SetSchemaOwner { .. } => "ALTER SCHEMA".into(),
            Self::Drop { kind, .. } => on("DROP", *kind),
            Self::DropSchema { .. } => "DROP SCHEMA".into(),
            Self::Comment { .. } => "COMMENT".into(),
            Self::Truncate { .. } => "TRUNCATE TABLE".into(),
        }
    }
}
