//! Read-only answers for reviewers. They come from the same `policy` code that the server runs,
//! and no guest code is compiled or run for them.

mod inspect;

pub use inspect::Inspection;
