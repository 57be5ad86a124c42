//! Keeps the manual's table of settings, and `threescore.toml`, in step with the types.
//!
//! The keys and their meanings are the fields under `Config` and their doc comments. A key's default
//! is whatever comes back when it is left out of the example file.

use std::collections::HashMap;
use std::fs;
use std::path::Path;

use syn::{Attribute, Expr, Field, GenericArgument, Item, Lit, Meta, PathArguments, Type};
use threescore_config::Config;
use toml::Value;

const EXAMPLE: &str = include_str!("../threescore.toml");
const HEADER: &str = "| Key | Default | Meaning |\n|---|---|---|\n";

type Structs = HashMap<String, Vec<Field>>;

fn read_structs() -> Structs {
    let files = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("src")).unwrap();
    let sources = files.map(|file| fs::read_to_string(file.unwrap().path()).unwrap());
    let fields = |item| match item {
        Item::Struct(it) => Some((it.ident.to_string(), it.fields.into_iter().collect())),
        _ => None,
    };
    sources.flat_map(|source| syn::parse_file(&source).unwrap().items).filter_map(fields).collect()
}

/// `Option<Vec<Bucket>>` gives its three names.
fn type_names(ty: &Type) -> Vec<String> {
    let Type::Path(ty) = ty else { return Vec::new() };
    let last = ty.path.segments.last().unwrap();
    let mut names = vec![last.ident.to_string()];
    if let PathArguments::AngleBracketed(inner) = &last.arguments
        && let Some(GenericArgument::Type(inner)) = inner.args.first()
    {
        names.extend(type_names(inner));
    }
    names
}

fn doc_comment(field: &Field) -> String {
    let line = |attribute: &Attribute| match &attribute.meta {
        Meta::NameValue(doc)
            if let Expr::Lit(text) = &doc.value
                && let Lit::Str(text) = &text.lit =>
        {
            Some(text.value())
        }
        _ => None,
    };
    field.attrs.iter().filter_map(line).collect::<String>().trim().trim_end_matches('.').to_owned()
}

fn is_key(field: &Field) -> bool {
    let lists = field.attrs.iter().filter_map(|attribute| attribute.meta.require_list().ok());
    !lists.map(|list| list.tokens.to_string()).any(|it| it == "flatten" || it == "skip")
}

/// The example file, with the settings that it comments out.
fn full_example() -> Value {
    let is_setting = |line: &&str| {
        line.starts_with('[') || line.split_once(" = ").is_some_and(|(key, _)| !key.contains(' '))
    };
    let lines =
        EXAMPLE.lines().map(|line| line.strip_prefix("# ").filter(is_setting).unwrap_or(line));
    toml::from_str(&lines.collect::<Vec<_>>().join("\n")).unwrap()
}

/// Of a repeated section, it looks in the first.
fn remove(value: &mut Value, path: &[&str]) -> Option<Value> {
    match (value, path) {
        (Value::Array(sections), _) => remove(sections.first_mut()?, path),
        (Value::Table(table), [key]) => table.remove(*key),
        (Value::Table(table), [section, rest @ ..]) => remove(table.get_mut(*section)?, rest),
        _ => None,
    }
}

fn default_of(key: &str) -> String {
    let (mut example, path) = (full_example(), key.split('.').collect::<Vec<_>>());
    let is_shown = remove(&mut example, &path).is_some();
    assert!(is_shown, "add {key} to config/threescore.toml, commented out if it has no default");
    let Ok(config) = example.try_into::<Config>() else { return "required".to_owned() };
    let default = remove(&mut Value::try_from(config).unwrap(), &path);
    default.map_or("unset".to_owned(), |value| format!("`{value}`"))
}

fn write_rows(structs: &Structs, name: &str, prefix: &str, table: &mut String) {
    for field in structs[name].iter().filter(|field| is_key(field)) {
        let key = format!("{prefix}{}", field.ident.as_ref().unwrap());
        let (meaning, types) = (doc_comment(field), type_names(&field.ty));
        let is_section = |name: &&String| {
            structs.get(*name).is_some_and(|it| it.iter().any(|it| it.ident.is_some()))
        };
        let Some(section) = types.last().filter(is_section) else {
            assert!(!meaning.is_empty(), "give the field of {key} a doc comment");
            table.push_str(&format!("| `{key}` | {} | {meaning} |\n", default_of(&key)));
            continue;
        };
        match types[0].as_str() {
            "Vec" => table.push_str(&format!("| `[[{key}]]` | none | {meaning} |\n")),
            "Option" => table.push_str(&format!("| `[{key}]` | absent | {meaning} |\n")),
            _ => {}
        }
        write_rows(structs, section, &format!("{key}."), table);
    }
}

#[test]
fn the_manual_lists_every_setting() {
    full_example().try_into::<Config>().expect("what the example comments out is valid too");
    let mut table = String::new();
    write_rows(&read_structs(), "Config", "", &mut table);

    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/configuration.md");
    let page = fs::read_to_string(&path).unwrap();
    let (before, rest) = page.split_once(HEADER).unwrap();
    let (_, after) = rest.split_once("\n\n").unwrap();
    let fresh = format!("{before}{HEADER}{table}\n{after}");
    if std::env::var_os("THREESCORE_REGENERATE").is_some() {
        return fs::write(path, fresh).unwrap();
    }
    let cure = "THREESCORE_REGENERATE=1 scripts/test --test reference";
    assert!(page == fresh, "docs/configuration.md is stale; run {cure}");
}

#[test]
fn the_example_sets_only_defaults() {
    assert_eq!(toml::from_str::<Config>(EXAMPLE).unwrap(), Config::default());
}
