//! Which field of a file, or which fact about it, each column takes.

use arrow::array::{ArrayRef, UInt32Array};
use arrow::compute::take;
use threescore_types::{ColumnBuilder, Result, SqlError, SqlType, TextStyle, Value, sql_error};

use crate::listing::File;

#[derive(Debug, Clone)]
pub struct Column {
    pub name: String,
    pub ty: SqlType,
    pub origin: Origin,
    /// What a NULL becomes.
    pub default: Value,
    /// Whether a row is bad if it is still NULL then.
    pub not_null: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Origin {
    /// As the [`Binding`] says.
    Usual,
    /// Counted from 0.
    Field(usize),
    /// A field by its name, and the keys or indexes that lead to a part of it.
    Named {
        name: String,
        path: Vec<String>,
    },
    /// The `key=value` folder of the column's name.
    Folder,
    FileName,
    FilePath,
    /// Counted from 0.
    Wildcard(usize),
    /// The line of a text file or the row of a Parquet file, counted from 1.
    Line,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Binding {
    /// In order. A file must have no other fields, unless some column names its field.
    Position,
    /// By name, if any column's name is in the file. Otherwise as `Position`.
    NameOrPosition,
    /// By name if the file has names, and otherwise in order. It may have other fields.
    Choice,
    /// As `Choice`, for columns inferred from the first file: text files must all be like that one.
    Inferred,
    /// As `Inferred`, for a load: no file of any kind may have a field that would be lost.
    Declared,
}

/// A column's source in one file.
#[derive(Debug, Clone)]
pub(crate) enum Slot {
    Field(usize),
    Constant(Value),
    Line,
}

pub(crate) struct Layout {
    pub slots: Vec<Slot>,
    /// The fields that each row must have.
    pub width: usize,
}

impl Origin {
    /// Empty for a whole value.
    pub fn path(&self) -> &[String] {
        match self {
            Self::Named { path, .. } => path,
            _ => &[],
        }
    }
}

impl Column {
    pub fn new(name: &str, ty: SqlType) -> Self {
        let name = name.to_owned();
        Self { name, ty, origin: Origin::Usual, default: Value::Null, not_null: false }
    }

    pub(crate) fn name_in_file(&self) -> Option<&str> {
        match &self.origin {
            Origin::Usual => Some(&self.name),
            Origin::Named { name, .. } => Some(name),
            _ => None,
        }
    }

    /// Its value throughout a file, if the file's path settles that.
    pub(crate) fn value_by_path(&self, file: &File, style: &TextStyle) -> Result<Option<Value>> {
        let text = match &self.origin {
            Origin::FileName => Some(file.name().to_owned()),
            Origin::FilePath => Some(file.url()),
            Origin::Wildcard(number) => file.wildcards.get(*number).cloned(),
            Origin::Folder => file.folder(&self.name).and_then(|it| it.value.clone()),
            _ => match self.name_in_file().and_then(|name| file.folder(name)) {
                Some(folder) if folder.is_below => folder.value.clone(),
                _ => return Ok(None),
            },
        };
        self.constant(text.as_deref(), file, style).map(Some)
    }

    fn constant(&self, text: Option<&str>, file: &File, style: &TextStyle) -> Result<Value> {
        let located = |error: SqlError| {
            let (url, name) = (file.url(), &self.name);
            SqlError::new(error.state, format!("file \"{url}\", column \"{name}\": {error}"))
        };
        let Some(text) = text else {
            if self.not_null && self.default.is_null() {
                return Err(located(sql_error!(NotNullViolation, "the file has no value for it")));
            }
            return Ok(self.default.clone());
        };
        let mut builder = ColumnBuilder::new(&self.ty, 1);
        builder.push_text(text, style).map_err(located)?;
        Ok(Value::from_array(&builder.finish(), 0))
    }

    pub(crate) fn repeated(&self, value: &Value, rows: usize) -> Result<ArrayRef> {
        Ok(take(&value.to_array(&self.ty)?, &UInt32Array::from(vec![0; rows]), None)?)
    }
}

pub(crate) fn place_of(name: &str, names: &[String]) -> Option<usize> {
    let exact = names.iter().position(|it| it == name);
    exact.or_else(|| names.iter().position(|it| it.to_lowercase() == name.to_lowercase()))
}

impl Layout {
    /// For a file whose rows mostly have `width` fields, and which may have `names` for them.
    pub fn new(
        columns: &[Column],
        binding: Binding,
        file: &File,
        (names, width): (Option<&[String]>, usize),
        style: &TextStyle,
    ) -> Result<Self> {
        let is_among = |column: &Column, names| {
            column.name_in_file().is_some_and(|name| place_of(name, names).is_some())
        };
        let by_name = names.filter(|names| match binding {
            Binding::Position => false,
            Binding::NameOrPosition => columns.iter().any(|column| is_among(column, names)),
            Binding::Choice | Binding::Inferred | Binding::Declared => true,
        });
        let usual = columns.iter().filter(|column| column.origin == Origin::Usual).count();
        let (mut slots, mut next, mut needed) = (Vec::new(), 0, 0);
        for column in columns {
            let folder = column.name_in_file().and_then(|name| file.folder(name));
            let field = match (&column.origin, by_name) {
                (Origin::Field(place), _) => Some(*place),
                (_, Some(names)) => column.name_in_file().and_then(|name| place_of(name, names)),
                // Writers usually leave a folder's column out of the files in it.
                (Origin::Usual, None) if folder.is_none() || width >= usual => {
                    next += 1;
                    Some(next - 1)
                }
                (Origin::Named { name, .. }, None) if folder.is_none() => {
                    return Err(sql_error!(
                        UndefinedColumn,
                        "file \"{}\" has no header row in which to find \"{name}\"",
                        file.url()
                    ));
                }
                _ => None,
            };
            needed = needed.max(field.map_or(0, |place| place + 1));
            slots.push(match (column.value_by_path(file, style)?, field) {
                (Some(value), _) => Slot::Constant(value),
                (None, Some(place)) => Slot::Field(place),
                (None, None) if column.origin == Origin::Line => Slot::Line,
                (None, None) => {
                    let text = folder.and_then(|folder| folder.value.as_deref());
                    Slot::Constant(column.constant(text, file, style)?)
                }
            });
        }
        let may_have_others = by_name.is_some()
            || binding == Binding::Choice
            || (binding == Binding::Position
                && columns.iter().any(|column| matches!(column.origin, Origin::Field(_))));
        Ok(Self { slots, width: if may_have_others { needed.max(width) } else { needed } })
    }
}
