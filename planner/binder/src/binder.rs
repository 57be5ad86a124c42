//! The state of binding one statement: its columns, and a [`Level`] for each open query.

use std::collections::{BTreeSet, HashMap};

use threescore_plan::{ColumnId, Columns, Expr, Plan, Query, SortKey};
use threescore_storage::{ColumnNumber, Oid, ViewBinding};
use threescore_syntax::{Source, Span, ast};
use threescore_types::{Result, SqlError, SqlType, Value, sql_error};

use crate::expr::{Aggregates, SetCalls, Windows};
use crate::guard::Protection;
use crate::masking::{Destination, mask_outputs};
use crate::query::Cte;
use crate::scope::ScopeItem;
use crate::{Environment, Parameters};

/// Expressions and queries inside one another, through views too.
const DEPTH_MAX: usize = 5000;

/// Queries, FROM items and windows in one statement. Each may make its plan a few levels deeper.
const RELATIONS_MAX: usize = 10_000;

/// Columns in one statement. It stops views that each read the one before several times.
const COLUMNS_MAX: usize = 1_000_000;

pub(crate) struct Binder<'a> {
    pub source: &'a Source,
    pub environment: &'a dyn Environment,
    pub parameters: &'a mut Parameters,
    pub columns: Columns,
    /// The queries being bound, outermost first.
    pub levels: Vec<Level>,
    /// The WITH queries in scope, innermost last.
    pub ctes: Vec<Cte>,
    pub cte_count: u32,
    /// Set while binding text from the catalog: what its names were bound to.
    pub stored: Option<Vec<ViewBinding>>,
    /// The views being expanded.
    pub open_views: Vec<Oid>,
    pub named_relations: Vec<ViewBinding>,
    /// The dates and times that the statement writes, or those of the view being expanded.
    pub literals: HashMap<(String, SqlType), Value>,
    pub used_columns: BTreeSet<(Oid, ColumnNumber)>,
    pub provenance: HashMap<ColumnId, Provenance>,
    /// While describing, a column stands for each parameter.
    pub parameter_numbers: HashMap<ColumnId, usize>,
    pub parameter_columns: HashMap<usize, ColumnId>,
    /// Equal values get one `Let` column, so that equal expressions compare equal.
    pub let_columns: HashMap<Expr, ColumnId>,
    pub protection: Protection,
    pub tsql: crate::tsql::State,
    depth: usize,
    relations: usize,
}

/// What clients are told of a column, beyond its type.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Provenance {
    pub origin: Option<(Oid, ColumnNumber)>,
    /// The user declared the type's modifier; we did not work it out.
    pub declared: bool,
}

/// One query's names, and the calls that it collects to compute between FROM and its result.
#[derive(Default)]
pub(crate) struct Level {
    pub items: Vec<ScopeItem>,
    pub clause: Clause,
    /// A LATERAL item is being bound, which sees the items before it.
    pub lateral: bool,
    pub lateral_references: usize,
    /// The order of the rows of FROM, when it is one sorted subquery.
    pub input_order: Vec<SortKey>,
    /// How often its columns have been read, from here or from subqueries.
    pub references: usize,
    /// Where each column was first read after grouping, for error 42803.
    pub read_at: HashMap<ColumnId, Span>,
    /// The subqueries above FROM and WHERE, if the query groups or sorts by what they yield.
    pub subqueries: Option<Vec<(ast::Expr, Expr)>>,
    pub aggregates: Aggregates,
    pub windows: Windows,
    pub set_calls: SetCalls,
    /// The brackets at the end of the select item being bound, until they are taken as its alias.
    pub possible_alias: Option<Span>,
    /// The next item of FROM follows APPLY.
    pub applying: bool,
}

/// Where an expression stands, which decides what it may contain.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Default)]
pub(crate) enum Clause {
    #[default]
    From,
    FromFunction,
    JoinOn,
    Where,
    GroupBy,
    Having,
    Filter,
    WindowDefinition,
    WindowFrame,
    Select,
    OrderBy,
    DistinctOn,
    Limit,
    Offset,
    Values,
    /// The only row of an INSERT, which may call set-returning functions.
    OnlyRow,
    Update,
    Returning,
    Check,
    Default,
    Generated,
    Using,
    Argument,
    /// An expression of a script or a function.
    Script,
}

impl Clause {
    /// As in "aggregate functions are not allowed in ...".
    pub fn place(self) -> &'static str {
        match self {
            Self::From => "FROM clause of their own query level",
            Self::FromFunction => "functions in FROM",
            Self::JoinOn => "JOIN conditions",
            Self::Where => "WHERE",
            Self::GroupBy => "GROUP BY",
            Self::Having => "HAVING",
            Self::Filter => "FILTER",
            Self::WindowDefinition => "window definitions",
            Self::WindowFrame => "window frames",
            Self::Select => "SELECT",
            Self::OrderBy => "ORDER BY",
            Self::DistinctOn => "DISTINCT ON",
            Self::Limit => "LIMIT",
            Self::Offset => "OFFSET",
            Self::Values | Self::OnlyRow => "VALUES",
            Self::Update => "UPDATE",
            Self::Returning => "RETURNING",
            Self::Check => "check constraints",
            Self::Default => "DEFAULT expressions",
            Self::Generated => "column generation expressions",
            Self::Using => "transform expressions",
            Self::Argument => "EXECUTE parameters",
            Self::Script => "IF, WHILE, SET or RETURN",
        }
    }

    /// As in "argument of ... must be type boolean".
    pub fn keyword(self) -> &'static str {
        match self {
            Self::JoinOn => "JOIN/ON",
            Self::Check => "CHECK",
            other => other.place(),
        }
    }

    pub fn allows_windows(self) -> bool {
        matches!(self, Self::Select | Self::OrderBy | Self::DistinctOn)
    }

    pub fn allows_aggregates(self) -> bool {
        self.allows_windows() || matches!(self, Self::Having | Self::WindowDefinition)
    }

    pub fn allows_sets(self) -> bool {
        self.allows_windows()
            || matches!(self, Self::GroupBy | Self::WindowDefinition | Self::OnlyRow)
    }

    pub fn allows_subqueries(self) -> bool {
        !matches!(
            self,
            Self::Check | Self::Default | Self::Generated | Self::Using | Self::Argument
        )
    }
}

impl<'a> Binder<'a> {
    pub fn new(
        source: &'a Source,
        environment: &'a dyn Environment,
        parameters: &'a mut Parameters,
    ) -> Self {
        Self {
            source,
            environment,
            parameters,
            columns: Columns::default(),
            levels: vec![Level::default()],
            ctes: Vec::new(),
            cte_count: 0,
            stored: None,
            open_views: Vec::new(),
            named_relations: Vec::new(),
            literals: HashMap::new(),
            used_columns: BTreeSet::new(),
            provenance: HashMap::new(),
            parameter_numbers: HashMap::new(),
            parameter_columns: HashMap::new(),
            let_columns: HashMap::new(),
            protection: Protection::default(),
            tsql: Default::default(),
            depth: 0,
            relations: 0,
        }
    }

    pub fn finish(mut self, plan: Plan, output: Vec<ColumnId>) -> Query {
        let (columns, masked) = (&mut self.columns, &mut self.protection.masked);
        let (plan, output) =
            mask_outputs((plan, output), columns, masked, |_| Destination::Outside);
        Query { plan, output, columns: self.columns }
    }

    /// Opens a query. An error ends the whole binding, so it need not close what was opened.
    pub fn push_level(&mut self) {
        self.levels.push(Level::default());
    }

    pub fn pop_level(&mut self) {
        self.levels.pop();
    }

    pub fn level(&self) -> &Level {
        &self.levels[self.levels.len() - 1]
    }

    pub fn level_mut(&mut self) -> &mut Level {
        let innermost = self.levels.len() - 1;
        &mut self.levels[innermost]
    }

    pub fn in_clause<T>(&mut self, clause: Clause, bind: impl FnOnce(&mut Self) -> T) -> T {
        let outer = std::mem::replace(&mut self.level_mut().clause, clause);
        let index = self.levels.len() - 1;
        let result = bind(self);
        self.levels[index].clause = outer;
        result
    }

    /// Takes one step down a tree, within the limits on depth and size.
    pub fn descend<T>(&mut self, bind: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth >= DEPTH_MAX {
            return Err(too_complex(format!("It nests more than {DEPTH_MAX} levels deep.")));
        }
        if self.columns.count() > COLUMNS_MAX {
            return Err(too_complex(format!("With its views it has over {COLUMNS_MAX} columns.")));
        }
        self.depth += 1;
        let result = bind(self);
        self.depth -= 1;
        self.check_reads().and(result)
    }

    pub fn count_relation(&mut self) -> Result<()> {
        self.relations += 1;
        if self.relations > RELATIONS_MAX {
            let counted = "queries, FROM items, windows and set-returning calls";
            return Err(too_complex(format!(
                "With its views it has over {RELATIONS_MAX} {counted}."
            )));
        }
        Ok(())
    }

    /// Binds text from the catalog, to which the statement's WITH queries and positions are nothing.
    pub fn in_stored_text<T>(
        &mut self,
        bindings: Vec<ViewBinding>,
        bind: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let outer = self.stored.replace(bindings);
        let ctes = std::mem::take(&mut self.ctes);
        let result = bind(self);
        (self.stored, self.ctes) = (outer, ctes);
        result.map_err(SqlError::without_position)
    }

    pub fn provenance_of(&self, id: ColumnId) -> Provenance {
        self.provenance.get(&id).copied().unwrap_or_default()
    }

    pub fn dependencies(&mut self) -> Vec<ViewBinding> {
        let mut bindings = std::mem::take(&mut self.named_relations);
        for binding in &mut bindings {
            let range = (binding.relation, 0)..=(binding.relation, ColumnNumber::MAX);
            binding.used = self.used_columns.range(range).map(|(_, column)| *column).collect();
        }
        bindings
    }
}

fn too_complex(detail: String) -> SqlError {
    sql_error!(StatementTooComplex, "statement is too complex").detail(detail)
}
