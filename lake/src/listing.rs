//! Finds the files that a location names.

use std::sync::Arc;

use futures::TryStreamExt;
use object_store::path::Path;
use object_store::{Error, ObjectMeta, ObjectStoreExt};
use percent_encoding::percent_decode_str;
use regex::Regex;
use threescore_types::{Result, SqlError, sql_error};

use crate::location::{Location, Service};
use crate::store::Store;

/// The most files and folders that one location's listing may pass over.
const ENTRIES_MAX: usize = 1_000_000;
/// What Hive and Spark call the folder for NULL.
const NULL_FOLDER: &str = "__HIVE_DEFAULT_PARTITION__";

/// How far below itself a location reaches.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    /// A folder has its subfolders, and `*` matches slashes too.
    Deep,
    /// Only a last `/**` has subfolders.
    Shallow,
}

pub(crate) struct File {
    pub store: Arc<Store>,
    pub meta: ObjectMeta,
    /// What each `*` matched.
    pub wildcards: Vec<String>,
    pub folders: Vec<Folder>,
    /// The rows that a Delta table has deleted from it, ascending.
    pub deleted: Vec<u64>,
}

/// A folder named `key=value`.
pub(crate) struct Folder {
    pub key: String,
    pub value: Option<String>,
    /// Whether it lies below the location. One above may have nothing to do with the data.
    pub is_below: bool,
}

impl File {
    pub fn url(&self) -> String {
        self.store.url(&self.meta.location)
    }

    pub fn name(&self) -> &str {
        self.meta.location.filename().unwrap_or_default()
    }

    pub fn folder(&self, key: &str) -> Option<&Folder> {
        self.folders.iter().rfind(|folder| folder.key.eq_ignore_ascii_case(key))
    }
}

pub(crate) struct Pattern {
    /// The parts before the first wildcard.
    pub prefix: Path,
    /// For the rest of a path.
    rest: Regex,
    /// The parts that name outright what is otherwise skipped.
    hidden_parts: Vec<Regex>,
    pub wildcards: usize,
    /// The most parts that the rest can have.
    depth_max: usize,
    may_be_file: bool,
}

/// The text around the wildcards of one part, unescaped.
fn pieces(part: &str) -> Vec<String> {
    let (mut pieces, mut piece, mut letters) = (Vec::new(), String::new(), part.chars().peekable());
    while let Some(letter) = letters.next() {
        match letter {
            '*' => pieces.push(std::mem::take(&mut piece)),
            '\\' => piece.push(letters.next_if(|it| matches!(it, '*' | '\\')).unwrap_or('\\')),
            _ => piece.push(letter),
        }
    }
    pieces.push(piece);
    pieces
}

fn is_hidden(name: &str) -> bool {
    name.starts_with(['_', '.'])
}

impl Pattern {
    pub fn new(location: &Location, reach: Reach) -> Result<Self> {
        let invalid = |error: &dyn std::error::Error| {
            sql_error!(InvalidParameterValue, "\"{location}\" is not a valid location: {error}")
        };
        let has_subfolders = location.parts.last().is_some_and(|last| last == "**");
        let named = &location.parts[..location.parts.len() - usize::from(has_subfolders)];
        let parts: Vec<Vec<String>> = named.iter().map(|part| pieces(part)).collect();
        let fixed = parts.iter().take_while(|pieces| pieces.len() == 1).count();
        let prefix = parts[..fixed].concat().join("/");
        let rest = &parts[fixed..];
        let wildcard = if reach == Reach::Deep { "(.*)" } else { "([^/]*)" };
        let expression = |pieces: &Vec<String>| {
            pieces.iter().map(|it| regex::escape(it)).collect::<Vec<_>>().join(wildcard)
        };
        let is_deep = reach == Reach::Deep || has_subfolders;
        let is_folder = location.is_folder || has_subfolders;
        let inside = match (is_deep, is_folder || rest.is_empty()) {
            (true, true) => "/.*",
            (true, false) => "(?:/.*)?",
            (false, true) => "/[^/]*",
            (false, false) => "",
        };
        let whole = |text: String| Regex::new(&format!("(?s)^{text}$")).map_err(|it| invalid(&it));
        let written: String = rest.iter().map(|part| format!("/{}", expression(part))).collect();
        let hidden = rest.iter().filter(|pieces| is_hidden(&pieces[0]));
        Ok(Self {
            prefix: Path::parse(prefix).map_err(|error| invalid(&error))?,
            rest: whole(written + inside)?,
            hidden_parts: hidden.map(|part| whole(expression(part))).collect::<Result<_>>()?,
            wildcards: rest.iter().map(|pieces| pieces.len() - 1).sum(),
            depth_max: if is_deep {
                usize::MAX
            } else {
                rest.len() + usize::from(!inside.is_empty())
            },
            may_be_file: rest.is_empty() && !is_folder && fixed > 0,
        })
    }

    /// What follows the prefix, from a slash on, unless some part of that is skipped.
    fn below(&self, path: &Path) -> Option<String> {
        let mut rest = String::new();
        for part in path.prefix_match(&self.prefix)? {
            let name = part.as_ref();
            if is_hidden(name) && !self.hidden_parts.iter().any(|it| it.is_match(name)) {
                return None;
            }
            rest.extend(["/", name]);
        }
        Some(rest)
    }

    fn file(&self, store: &Arc<Store>, meta: ObjectMeta, wildcards: Vec<String>) -> File {
        let (parts, above) = (meta.location.parts_count(), self.prefix.parts_count());
        let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let folders = meta.location.parts().take(parts - 1).enumerate().filter_map(|(at, part)| {
            let (key, value) = part.as_ref().split_once('=')?;
            let value = (!["", NULL_FOLDER].contains(&value)).then(|| decoded(value));
            Some(Folder { key: decoded(key), value, is_below: at >= above })
        });
        let folders = folders.collect();
        File { store: store.clone(), meta, wildcards, folders, deleted: Vec::new() }
    }

    /// The files in order of name, or `None` if there is not even a folder.
    pub async fn list(&self, store: &Arc<Store>) -> Result<Option<Vec<File>>> {
        store.admit(&self.prefix)?;
        if self.may_be_file {
            match store.objects.head(&self.prefix).await {
                // Azure keeps an empty object for each folder.
                Ok(meta) if meta.size > 0 || store.service == Service::Local => {
                    return Ok(Some(vec![self.file(store, meta, Vec::new())]));
                }
                Ok(_) | Err(Error::NotFound { .. }) => {}
                Err(error) => return Err(store.failure("read", &self.prefix, error)),
            }
        }
        let (mut listed, is_folder) = match store.service {
            Service::Local => {
                let is_folder = std::path::Path::new(&format!("/{}", self.prefix)).is_dir();
                (if is_folder { self.walk(store).await? } else { Vec::new() }, is_folder)
            }
            _ => self.list_flat(store).await.map(|it| (it.clone(), !it.is_empty()))?,
        };
        listed.sort_by(|a, b| a.location.cmp(&b.location));
        let mut files = Vec::new();
        for meta in listed {
            let Some(rest) = self.below(&meta.location) else { continue };
            let Some(found) = self.rest.captures(&rest) else { continue };
            let wildcards = found.iter().skip(1).flatten().map(|it| it.as_str().to_owned());
            store.admit(&meta.location)?;
            files.push(self.file(store, meta, wildcards.collect()));
        }
        Ok(is_folder.then_some(files))
    }

    async fn list_flat(&self, store: &Store) -> Result<Vec<ObjectMeta>> {
        let (mut listed, mut entries) = (Vec::new(), store.objects.list(Some(&self.prefix)));
        let failed = |error| store.failure("list", &self.prefix, error);
        while let Some(meta) = entries.try_next().await.map_err(failed)? {
            if listed.len() == ENTRIES_MAX {
                return Err(self.too_many(store));
            }
            listed.push(meta);
        }
        Ok(listed)
    }

    /// A folder at a time, so that no link is followed before it is checked.
    async fn walk(&self, store: &Store) -> Result<Vec<ObjectMeta>> {
        let (mut listed, mut waiting, mut seen) = (Vec::new(), vec![(self.prefix.clone(), 1)], 0);
        while let Some((folder, depth)) = waiting.pop() {
            store.admit(&folder)?;
            let found = store.objects.list_with_delimiter(Some(&folder)).await;
            let found = found.map_err(|error| store.failure("list", &folder, error))?;
            seen += found.objects.len() + found.common_prefixes.len();
            if seen > ENTRIES_MAX {
                return Err(self.too_many(store));
            }
            listed.extend(found.objects);
            let is_wanted = |it: &Path| depth < self.depth_max && self.below(it).is_some();
            let subfolders = found.common_prefixes.into_iter().filter(is_wanted);
            waiting.extend(subfolders.map(|it| (it, depth + 1)));
        }
        Ok(listed)
    }

    fn too_many(&self, store: &Store) -> SqlError {
        let url = store.url(&self.prefix);
        sql_error!(ProgramLimitExceeded, "\"{url}\" holds more than {ENTRIES_MAX} files")
            .hint("Name a folder further down.")
    }
}
