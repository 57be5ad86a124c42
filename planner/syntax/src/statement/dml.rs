//! INSERT, UPDATE, DELETE and MERGE. `DEFAULT` as a value is an unquoted identifier of that name.

use crate::{Statement, ast};

#[derive(Debug, Clone)]
pub struct Dml {
    pub with: Option<ast::With>,
    pub table: ast::ObjectName,
    pub alias: Option<ast::Ident>,
    pub action: DmlAction,
    pub returning: Vec<ast::SelectItem>,
    pub place: TargetPlace,
}

/// How the target of an UPDATE or DELETE stands to its FROM.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TargetPlace {
    Apart,
    /// It is the item of FROM whose name `table` is a copy of.
    InFrom,
    /// Apart, though FROM reads the table too and T-SQL would make that the target.
    Repeated,
}

#[derive(Debug, Clone)]
pub enum DmlAction {
    Insert(Insert),
    Update {
        assignments: Vec<Assignment>,
        from: Vec<ast::TableWithJoins>,
        filter: Option<ast::Expr>,
    },
    Delete {
        using: Vec<ast::TableWithJoins>,
        filter: Option<ast::Expr>,
    },
    Merge(Box<Merge>),
}

#[derive(Debug, Clone)]
pub struct Insert {
    pub columns: Vec<ast::Ident>,
    pub overriding: Option<Overriding>,
    /// `None` is DEFAULT VALUES.
    pub source: Option<Box<ast::Query>>,
    pub on_conflict: Option<Box<OnConflict>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Overriding {
    System,
    User,
}

#[derive(Debug, Clone)]
pub struct OnConflict {
    pub target: ConflictTarget,
    /// `None` is DO NOTHING.
    pub update: Option<ConflictUpdate>,
}

#[derive(Debug, Clone)]
pub enum ConflictTarget {
    Any,
    Columns { columns: Vec<ast::Ident>, predicate: Option<Box<ast::Expr>> },
    Constraint(String),
}

#[derive(Debug, Clone)]
pub struct ConflictUpdate {
    pub assignments: Vec<Assignment>,
    pub filter: Option<ast::Expr>,
}

/// `a = value`, or `(a, b) = value` where the value is a row or a subquery.
#[derive(Debug, Clone)]
pub struct Assignment {
    pub columns: Vec<ast::Ident>,
    pub parenthesized: bool,
    /// Those of `a[1] = value`.
    pub subscripts: Vec<ast::Subscript>,
    pub value: ast::Expr,
}

#[derive(Debug, Clone)]
pub struct Merge {
    pub source: ast::TableWithJoins,
    pub on: ast::Expr,
    pub clauses: Vec<MergeClause>,
}

#[derive(Debug, Clone)]
pub struct MergeClause {
    /// Whether there is a target row, as there also is for NOT MATCHED BY SOURCE.
    pub matched: bool,
    pub has_source: bool,
    pub condition: Option<ast::Expr>,
    pub action: MergeAction,
}

#[derive(Debug, Clone)]
pub enum MergeAction {
    /// No values is DEFAULT VALUES.
    Insert {
        columns: Vec<ast::Ident>,
        overriding: Option<Overriding>,
        values: Vec<ast::Expr>,
    },
    Update(Vec<Assignment>),
    Delete,
    Nothing,
}

/// A statement whose WITH holds an INSERT, UPDATE or DELETE.
#[derive(Debug, Clone)]
pub struct ChangingWith {
    pub recursive: bool,
    pub parts: Vec<WithPart>,
    /// A query or DML.
    pub body: Statement,
}

#[derive(Debug, Clone)]
pub enum WithPart {
    Query(Box<ast::Cte>),
    Change(Box<ast::TableAlias>, Box<Dml>),
}

impl Dml {
    /// The command's name, as in its tag.
    pub fn command(&self) -> &'static str {
        match self.action {
            DmlAction::Insert(_) => "INSERT",
            DmlAction::Update { .. } => "UPDATE",
            DmlAction::Delete { .. } => "DELETE",
            DmlAction::Merge(_) => "MERGE",
        }
    }
}
