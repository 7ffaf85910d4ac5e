//! Audit records, their hash chains, their export and verification, and receipts. No I/O.

mod chain;
mod export;
pub mod receipt;
mod record;
mod trail;
mod verify;

pub use chain::{Head, Link, Unchained, chain_name};
pub use export::Row;
pub use record::{Category, Decision, Record};
pub use trail::Verifier;
pub use verify::{Break, Restore, Verified, broken};
