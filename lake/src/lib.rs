//! Files outside the warehouse: finding them, reading them as typed rows, and writing them.
//!
//! ```text
//! Location + Credential -> Store -> Dataset (the files, listed once) -> Scan (the columns wanted)
//!
//! file -> opener thread -> blocks of text, or Parquet row groups -> lane -> batch
//!                                                                -> lane -> batch
//! ```
//!
//! A bad row never passes unnoticed: it fails the statement or, within its limit, is counted.

mod dataset;
mod delta;
mod export;
mod folder;
mod format;
mod listing;
mod location;
mod parquet;
mod runtime;
mod scan;
mod shared;
mod store;
mod text;

pub use dataset::{Dataset, Place, Sampling};
pub use export::{Export, Written};
pub use folder::Folder;
pub use format::{Codec, Dates, Format, OptionNames, RowEnd, TextFormat, encoding_named};
pub use listing::Reach;
pub use location::Location;
pub use runtime::Caller;
pub use scan::{Binding, Column, Origin, Progress, RejectLimit, Rejects, Scan};
pub use shared::SharedFolder;
pub use store::{Credential, Store};
