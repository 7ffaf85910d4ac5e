//! Audit records, their hash chain, its export and verification, and receipts. No I/O.

mod chain;
mod export;
pub mod receipt;
mod record;
mod verify;

pub use chain::{Head, Link};
pub use export::Row;
pub use record::{Category, Decision, Record};
pub use verify::{Break, Verified, Verifier};
