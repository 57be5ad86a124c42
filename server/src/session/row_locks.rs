//! SELECT ... FOR UPDATE and FOR SHARE. No lock is finer than a table's writer lock, so the query
//! takes that on every table that it reads.

use std::collections::BTreeSet;
use std::ops::ControlFlow;

use threescore_storage::{Catalog, LockMode, Object, Oid, Permission, ViewBinding};
use threescore_syntax::Source;
use threescore_syntax::ast::{self, LockClause, NonBlock, Visit, Visitor};
use threescore_types::{Result, SqlError};

use super::dispatch::bind;
use crate::context::StatementContext;
use crate::security::Securable;

/// The first locking clause of a query or of its subqueries.
pub(super) fn locking_clause(query: &ast::Query) -> Option<LockClause> {
    struct Finder;

    impl Visitor for Finder {
        type Break = LockClause;

        fn pre_visit_query(&mut self, query: &ast::Query) -> ControlFlow<LockClause> {
            query.locks.first().cloned().map_or(ControlFlow::Continue(()), ControlFlow::Break)
        }
    }

    query.visit(&mut Finder).break_value()
}

/// Takes the locks that a query asks for, if any, and with them a new snapshot.
pub(super) async fn take(
    context: &mut StatementContext,
    query: &ast::Query,
    source: &Source,
) -> Result<()> {
    let Some(clause) = locking_clause(query) else { return Ok(()) };
    if clause.nonblock == Some(NonBlock::SkipLocked) {
        return Err(SqlError::unsupported("SKIP LOCKED").detail("Locks are on whole tables."));
    }
    context.require_writable(&format!("SELECT FOR {}", clause.lock_type))?;
    let mut locked = BTreeSet::new();
    // While a lock is awaited, a name may pass to another table.
    loop {
        let named = bind(context, query, source)?.dependencies;
        let wanted = tables_under(&context.transaction.catalog(), &named);
        if wanted.is_subset(&locked) {
            return Ok(());
        }
        let rights = context.rights();
        for relation in named.iter().map(|binding| binding.relation) {
            if !rights.is_chained(relation)
                && !rights.has_on_any_column(Permission::Update, relation)
            {
                return Err(rights.refusal(Permission::Update, Securable::Object(relation)));
            }
        }
        for table in wanted {
            match clause.nonblock {
                Some(_) => context.lock_now(table, LockMode::Write)?,
                None => context.lock(table, LockMode::Write).await?,
            }
            locked.insert(table);
        }
    }
}

fn tables_under(catalog: &Catalog, named: &[ViewBinding]) -> BTreeSet<Oid> {
    let mut pending: Vec<&ViewBinding> = named.iter().collect();
    let mut seen = BTreeSet::new();
    while let Some(binding) = pending.pop() {
        if seen.insert(binding.relation)
            && let Some(Object::View(view)) = catalog.object(binding.relation)
        {
            pending.extend(&view.bindings);
        }
    }
    seen.retain(|id| catalog.table(*id).is_some());
    seen
}
