//! Materialized views that keep themselves current.
//!
//! Such a view groups the rows of a join. Its table holds, for each group, *parts* from which the
//! aggregates follow: counts, sums, extremes. A writer does not update these. It appends *tracking
//! rows*, negative ones for what it deleted, and readers add up whatever rows a group has:
//!
//! ```text
//! shop  count  sum
//!    1      2   30      as the view was built
//!    1      1    5      INSERT of (1, 5)
//!    1     -1  -20      DELETE of (1, 20)        reads as: shop 1, count 2, sum 15
//! ```
//!
//! So inserts under a view of one table never wait for each other, and cost the same however large
//! the table is. A group whose count adds up to 0 is gone.
//!
//! The binder expands the view like any other. It is [`matching`] that then puts the stored rows in
//! the place of the aggregate, in a query that names the view just as in one that does not.
//!
//! | Module | Job |
//! |---|---|
//! | `block` | an aggregate and its input in a normal form |
//! | `parts` | what is stored for each aggregate, and how it adds up |
//! | `definition` | a view's block, checked, and the plans that fill and fold its table |
//! | `matching` | answering queries from views |
//! | `upkeep`, `folding` | following each statement's changes; merging tracking rows |
//! | `candidates` | the view that would serve a query, as SQL |

mod block;
mod candidates;
mod definition;
mod folding;
mod matching;
mod parts;
mod sql_text;
mod upkeep;
pub mod views;

pub use self::candidates::{Candidate, candidates};
pub use self::definition::{Definition, Definitions};
pub use self::folding::{FoldHistory, overhead};
pub use self::matching::answer_from_views;
pub use self::upkeep::{lock_views_over, with_upkeep};
