//! THROW and RAISERROR.

use threescore_syntax::{Source, ast};
use threescore_types::{Result, SqlError, SqlType, Value, bail};

use super::Run;
use crate::routine::{Fault, raised_message};

/// Up to this severity a message is no error.
const NOTICE_SEVERITY_MAX: i64 = 10;

impl Run<'_> {
    async fn integer(&mut self, expr: &ast::Expr, source: &Source) -> Result<i64> {
        match self.value_as(expr, &SqlType::Int4, source).await? {
            Value::Int(number) => Ok(number),
            _ => bail!(NullValueNotAllowed, "an error's number, severity and state cannot be NULL"),
        }
    }

    fn raise(&mut self, fault: Fault) -> Result<()> {
        let error = fault.error.clone().without_position();
        self.session.state.script.lock().last_fault = Some(fault);
        Err(error)
    }

    pub(super) async fn throw(&mut self, arguments: &[ast::Expr], source: &Source) -> Result<()> {
        let [number, message, state] = arguments else {
            let Some(caught) = self.session.state.script.lock().caught().cloned() else {
                bail!(SyntaxError, "THROW without an error belongs in a CATCH block");
            };
            return self.raise(caught);
        };
        let number = self.integer(number, source).await?;
        let message = self.text(message, source).await?.unwrap_or_default();
        let state = self.integer(state, source).await?;
        self.raise(Fault::raised(message, Some(number), None, state))
    }

    pub(super) async fn raise_error(
        &mut self,
        arguments: &[ast::Expr],
        source: &Source,
    ) -> Result<()> {
        let pattern = self.value(&arguments[0], false, source).await?;
        if pattern.1.is_number() {
            return Err(SqlError::unsupported("RAISERROR with the number of a message"));
        }
        let pattern = self.as_text(pattern)?.unwrap_or_default();
        let severity = self.integer(&arguments[1], source).await?;
        let state = self.integer(&arguments[2], source).await?;
        let mut values = Vec::new();
        for argument in &arguments[3..] {
            values.push(self.text(argument, source).await?);
        }
        let message = raised_message(&pattern, &values)?;
        if severity <= NOTICE_SEVERITY_MAX {
            return self.print(message).await;
        }
        self.raise(Fault::raised(message, None, Some(severity), state))
    }
}
