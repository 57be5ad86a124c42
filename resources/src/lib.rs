//! The process's memory and cores, and whose they are at each moment.
//!
//! | Module | Keeps |
//! |---|---|
//! | [`budget`] | what operators have reserved against their request's grant, so that they spill in time |
//! | [`heap`] | what has really been allocated, so that whatever nobody reserved cannot end the process |
//! | [`resident`] | freed memory from lingering near the limit |
//! | [`cpu`] | whose turn it is on each core |
//!
//! An [`Account`] is one request's standing in these.

mod account;
pub mod budget;
pub mod cpu;
pub mod heap;
pub mod resident;

pub use account::Account;
