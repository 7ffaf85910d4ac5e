//! Audit records, their hash chain, and its verification. No I/O.

mod chain;
mod record;
mod verify;

pub use chain::{Head, Link};
pub use record::{Category, Decision, Record};
pub use verify::{Break, Verifier};
