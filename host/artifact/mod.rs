//! A skill's `.wasm` file: reading and packing it, its declaration and its imports. Runs no guest code.

mod contract;
mod declaration;
pub mod examples;
mod front_matter;
mod imports;
mod manifest;
mod pack;
mod problem;
pub mod prompt;
mod schema;
mod signature;
mod tool;
mod units;

pub use contract::WASM_FEATURES;
pub use declaration::{Declaration, LimitRequest, is_skill_name};
#[cfg(test)]
pub use imports::BASELINE;
pub use imports::{Class, Import};
pub use manifest::{Manifest, SkillFile};
pub use pack::pack;
pub use problem::{Fault, Problem};
pub use schema::Schema;
pub use signature::sign;
pub(crate) use tool::with_tools;
pub use tool::{Tool, WIT};
pub use units::{Size, Span};
