//! The settings that a client asks for as it connects.

use threescore_types::{Result, SqlError, bail};

/// The start-up parameters as names and values: first those inside `options`, which the rest beat.
pub fn assignments(parameters: &[(String, String)]) -> Result<Vec<(String, String)>> {
    let (mut switches, mut direct) = (Vec::new(), Vec::new());
    for (name, value) in parameters {
        match name.as_str() {
            "database" => {}
            "replication" if matches!(value.as_str(), "false" | "off" | "no" | "0") => {}
            "replication" => return Err(SqlError::unsupported("replication")),
            "options" => switches.extend(from_switches(value)?),
            _ => direct.push((name.clone(), value.clone())),
        }
    }
    switches.append(&mut direct);
    Ok(switches)
}

/// Reads `-c name=value` and `--name=value`.
fn from_switches(options: &str) -> Result<Vec<(String, String)>> {
    let mut assignments = Vec::new();
    let mut words = words(options).into_iter();
    while let Some(word) = words.next() {
        let assignment = match word.strip_prefix("-c").or(word.strip_prefix("--")) {
            Some("") => words.next().unwrap_or_default(),
            Some(assignment) => assignment.to_owned(),
            None => bail!(SyntaxError, "invalid command-line argument for server process: {word}"),
        };
        let Some((name, value)) = assignment.split_once('=') else {
            bail!(SyntaxError, "-c {assignment} requires a value");
        };
        assignments.push((name.replace('-', "_"), value.to_owned()));
    }
    Ok(assignments)
}

/// Splits at the spaces that no backslash protects.
fn words(text: &str) -> Vec<String> {
    let (mut words, mut word) = (Vec::new(), String::new());
    let mut characters = text.chars();
    while let Some(character) = characters.next() {
        match character {
            '\\' => word.extend(characters.next()),
            _ if character.is_ascii_whitespace() => words.push(std::mem::take(&mut word)),
            _ => word.push(character),
        }
    }
    words.push(word);
    words.retain(|word| !word.is_empty());
    words
}
