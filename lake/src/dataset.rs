//! The files that a statement reads, listed when first needed and then fixed.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, OnceLock};

use itertools::Itertools;
use threescore_types::{NAME_BYTES_MAX, Result, SqlError, SqlType, sql_error};

use crate::listing::{File, Pattern, Reach};
use crate::runtime::{self, Caller};
use crate::{Column, Format, Location, Origin, Store, delta, parquet, text};

/// As many as a table may have.
const COLUMNS_MAX: usize = 1600;

/// A location, with the way into it.
#[derive(Clone)]
pub struct Place {
    pub store: Arc<Store>,
    pub location: Location,
}

/// How much text is read to infer types.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Sampling {
    Start,
    Everything,
}

pub struct Dataset {
    places: Vec<(Place, Arc<Pattern>)>,
    pub(crate) format: Format,
    pub(crate) caller: Caller,
    /// Whether a folder without files is an answer, rather than a mistake.
    may_be_empty: bool,
    listing: OnceLock<Result<Arc<Listing>>>,
}

#[derive(Default)]
pub(crate) struct Listing {
    /// None is empty.
    pub files: Vec<Arc<File>>,
    /// A Delta table's columns.
    pub declared: Option<Declared>,
}

pub(crate) struct Declared {
    pub columns: Vec<(String, SqlType)>,
    /// The name of each, by that which it has in the files.
    pub names: HashMap<String, String>,
}

impl Dataset {
    pub fn new(places: Vec<Place>, reach: Reach, format: Format, caller: Caller) -> Result<Self> {
        let with_pattern = |place: Place| {
            let pattern = Pattern::new(&place.location, reach)?;
            place.store.admit(&pattern.prefix)?;
            Ok((place, Arc::new(pattern)))
        };
        let places = places.into_iter().map(with_pattern).collect::<Result<_>>()?;
        Ok(Self { places, format, caller, may_be_empty: false, listing: OnceLock::new() })
    }

    pub fn allowing_no_files(self) -> Self {
        Self { may_be_empty: true, ..self }
    }

    /// How many `*` a location has, at the most.
    pub fn wildcards(&self) -> usize {
        self.places.iter().map(|(_, pattern)| pattern.wildcards).max().unwrap_or(0)
    }

    pub(crate) fn listing(&self) -> Result<Arc<Listing>> {
        let list = || {
            let (places, may_be_empty) = (self.places.clone(), self.may_be_empty);
            match (&self.format, &places[..]) {
                (Format::Delta, [(place, pattern)]) if pattern.wildcards == 0 => {
                    let (store, root) = (place.store.clone(), pattern.prefix.clone());
                    self.caller.wait(runtime::run_blocking(move || delta::list(&store, &root)))
                }
                (Format::Delta, _) => {
                    Err(SqlError::unsupported("reading several Delta tables as one"))
                }
                _ => self.caller.wait(list_files(places, may_be_empty)),
            }
        };
        self.listing.get_or_init(|| list().map(Arc::new)).clone()
    }

    /// The columns that the files show, then those of their `key=value` folders.
    pub fn infer(&self, sampling: Sampling) -> Result<Vec<Column>> {
        let listing = self.listing()?;
        let files = listing.files.clone();
        let found = match (&listing.declared, &self.format, files.first().cloned()) {
            (Some(declared), ..) => declared.columns.iter().cloned().map(named).collect(),
            (_, _, None) => {
                let place = &self.places[0].0.location;
                return Err(sql_error!(BadCopyFileFormat, "\"{place}\" is empty")
                    .detail("There is nothing to tell its columns from."));
            }
            (_, Format::Text(format), _) => {
                let (format, style) = (format.clone(), self.caller.style.clone());
                let infer = move || text::infer(&files, &format, &style, sampling);
                self.caller.wait(runtime::run_blocking(infer))?
            }
            (_, _, Some(first)) => {
                let footer = self.caller.wait(parquet::Footer::read(first))?;
                footer.columns().into_iter().map(named).collect::<Vec<_>>()
            }
        };
        let mut columns = distinctly_named(found);
        let folders = listing.files.iter().flat_map(|file| &file.folders).filter(|it| it.is_below);
        for key in folders.map(|folder| folder.key.to_ascii_lowercase()).unique() {
            if listing.declared.is_none() && columns.iter().all(|column| column.name != key) {
                let values =
                    listing.files.iter().filter_map(|file| file.folder(&key)?.value.as_deref());
                let ty = text::type_of(values, &self.caller.style);
                columns.push(Column { origin: Origin::Folder, ..Column::new(&key, ty) });
            }
        }
        if columns.len() > COLUMNS_MAX {
            return Err(sql_error!(TooManyColumns, "the file has more than {COLUMNS_MAX} columns"));
        }
        Ok(columns)
    }
}

fn named((name, ty): (String, SqlType)) -> Column {
    Column {
        origin: Origin::Named { name: name.clone(), path: Vec::new() },
        ..Column::new(&name, ty)
    }
}

/// Folds the names as SQL does, so that they need no quotes, and numbers those that repeat.
fn distinctly_named(mut columns: Vec<Column>) -> Vec<Column> {
    let mut taken = HashSet::new();
    for column in columns.iter_mut().take(COLUMNS_MAX) {
        let folded = column.name.to_ascii_lowercase();
        let mut names = (1..).map(|count| {
            let suffix = if count == 1 { String::new() } else { format!("_{count}") };
            format!(
                "{}{suffix}",
                &folded[..folded.floor_char_boundary(NAME_BYTES_MAX - suffix.len())]
            )
        });
        column.name = names.find(|name| taken.insert(name.clone())).unwrap_or_default();
    }
    columns
}

async fn list_files(places: Vec<(Place, Arc<Pattern>)>, may_be_empty: bool) -> Result<Listing> {
    let mut files = Vec::new();
    for (Place { store, location }, pattern) in places {
        match pattern.list(&store).await? {
            Some(found) if may_be_empty || !found.is_empty() => files.extend(found),
            _ => {
                return Err(sql_error!(UndefinedFile, "no file is found at \"{location}\"").hint(
                    "Names are case-sensitive, and those that start with _ or . are skipped.",
                ));
            }
        }
    }
    let files = files.into_iter().filter(|file| file.meta.size > 0).unique_by(File::url);
    Ok(Listing { files: files.map(Arc::new).collect(), declared: None })
}
