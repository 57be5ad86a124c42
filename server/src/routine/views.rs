//! The system views of procedures and functions, and the functions that read a script's state.

use std::any::Any;

use threescore_functions::{Call, Registry};
use threescore_storage::{Oid, Permission};
use threescore_types::{Result, SqlError, Value, quote_identifier};
use threescore_wire::TransactionStatus;

use super::Fault;
use crate::environment::Viewpoint;
use crate::security::Securable;
use crate::session::SessionState;
use crate::system::{Scope, SystemView, Views, view};

pub fn register_views(views: &mut Views) {
    let procedures = "SELECT * FROM sys.objects WHERE type = 'P'";
    views.add(SystemView::sql("sys.procedures", 14200, procedures));
    views.add(view! { sys.sql_modules = 14201, |scope| for (id, text) in modules(scope) => {
        object_id: int4 = id,
        definition: text = text,
    }});
}

fn modules(scope: &Scope) -> Vec<(Oid, String)> {
    let ids =
        scope.catalog.routines().map(|routine| routine.id).chain(scope.views().map(|it| it.id));
    ids.filter_map(|id| Some((id, definition(scope, id)?))).collect()
}

pub fn definition(scope: &Scope, id: Oid) -> Option<String> {
    let catalog = Some(&scope.catalog).filter(|_| scope.can_see(id))?;
    let Some(view) = catalog.view(id) else {
        let may = |permission| scope.access.rights.has(permission, Securable::Object(id));
        let routine = catalog
            .routine(id)
            .filter(|_| may(Permission::ViewDefinition) || may(Permission::Alter));
        return Some(threescore_syntax::without_secrets(&routine?.sql).into_owned());
    };
    let schema = quote_identifier(&catalog.schema(view.schema)?.name);
    Some(format!("CREATE VIEW {schema}.{} AS {}", quote_identifier(&view.name), view.sql))
}

/// Unlike a [`Scope`] it needs no snapshot, which a doomed transaction lacks.
fn session<'a>(call: &Call<'a>) -> Result<&'a SessionState> {
    let session: &dyn Any = &*call.context.session;
    (session.downcast_ref::<Viewpoint>().map(|viewpoint| &*viewpoint.session))
        .ok_or_else(|| SqlError::internal("a session's function was called outside one"))
}

pub fn register_functions(registry: &mut Registry) {
    let mut of_fault = |signature: &str, read: fn(&Fault) -> Value| {
        let kernel = move |call: &Call| {
            let value = session(call)?.script.lock().caught().map_or(Value::Null, read);
            call.map_rows(|_| Ok(value.clone()))
        };
        registry.scalar(signature, kernel).stable();
    };
    of_fault("error_message() -> text", |fault| Value::Text(fault.error.message.clone()));
    of_fault("error_number() -> int4", |fault| Value::Int(fault.number));
    of_fault("error_severity() -> int4", |fault| Value::Int(fault.severity));
    of_fault("error_state() -> int4", |fault| Value::Int(fault.state));
    of_fault("error_procedure() -> text", |fault| {
        fault.procedure.clone().map_or(Value::Null, Value::Text)
    });
    registry
        .scalar("xact_state() -> int2", |call| {
            let state: i16 = match session(call)?.script.lock().status {
                Some(TransactionStatus::Open) => 1,
                Some(TransactionStatus::Failed) => -2,
                _ => 0,
            };
            call.map_rows(|_| Ok(state))
        })
        .stable();
    registry
        .scalar("session_context(text) -> text", |call| {
            let session = session(call)?;
            call.map1(|key| Ok(session.context_value(key)))
        })
        .stable();
    registry
        .scalar("object_definition(int4) -> text", |call| {
            let scope = Scope::of(call.context)?;
            call.map1(|id: i32| Ok(definition(&scope, id.cast_unsigned())))
        })
        .stable();
}
