//! Dates and times in defaults and checks, which are kept as text.
//!
//! `'01/02/2024'`, `'today'` and a timestamp without its zone mean what the reader's session makes
//! of them, so each is kept in the form that every session reads alike.

use std::collections::HashMap;

use threescore_binder::RowExpression;
use threescore_syntax::rewrite_strings;
use threescore_types::{Result, SqlType, format_value, quote_literal};

use super::Editor;

impl Editor<'_> {
    pub(super) fn spell_out_times(
        &self,
        text: &str,
        bind: impl Fn(&str) -> Result<RowExpression>,
    ) -> Result<String> {
        let RowExpression { expr, mut literals, .. } = bind(text)?;
        // Of two readings of one string the later is kept, and a date can be read from a timestamp.
        literals
            .sort_by_key(|it| (matches!(it.ty, SqlType::TimestampTz(_)), it.ty != SqlType::Date));
        let style = &self.context.functions().style;
        let forms: HashMap<&str, String> = (literals.iter())
            .map(|it| (it.text.as_str(), quote_literal(&format_value(&it.value, &it.ty, style))))
            .collect();
        let spelled = rewrite_strings(text, |string| forms.get(string).cloned())?;
        // The same string may also stand for itself, as text.
        let is_same = spelled != text && bind(&spelled).is_ok_and(|bound| bound.expr == expr);
        Ok(if is_same { spelled } else { text.to_owned() })
    }
}
