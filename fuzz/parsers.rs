//! Gives any text to each parser that clients can reach. They may refuse it, but never panic or hang.

#![no_main]

use threescore_syntax::{
    Ddl, Statement, parse, parse_name, parse_parameters, parse_routine, parse_rowset, parse_script,
    parse_type, split_batches, without_secrets,
};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(text) = str::from_utf8(bytes) else { return };
    for parsed in parse(text).unwrap_or_default() {
        // The catalog keeps a routine as text, and must be able to read that again.
        if let Statement::Ddl(ddl) = &parsed.statement
            && let Ddl::CreateRoutine(routine) = &**ddl
        {
            assert!(parse_routine(&routine.text).is_ok(), "{}", routine.text);
        }
    }
    let _ = (parse_script(text), parse_parameters(text), parse_name(text), parse_type(text));
    let _ = (parse_rowset(text), split_batches(text), without_secrets(text));
});
