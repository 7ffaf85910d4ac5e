//! Internals for benchmarks and fuzzing. Unstable: any release may change or remove anything here.

mod fuzz;
mod sandboxed;
pub mod steps;

pub use fuzz::PARSERS;
pub use sandboxed::SandboxedSkill;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;
