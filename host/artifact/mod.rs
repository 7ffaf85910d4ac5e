//! A skill's `.wasm` file: reading and packing it, its declaration, imports and own files. Runs no guest code.

mod contract;
mod declaration;
pub mod examples;
pub mod files;
mod front_matter;
pub mod functions;
mod imports;
mod manifest;
mod pack;
mod problem;
pub mod prompt;
mod rewrite;
mod schema;
mod signature;
mod tool;
mod units;
mod wit_docs;
mod wit_schema;

pub use contract::WASM_FEATURES;
pub use declaration::{Declaration, LimitRequest, is_skill_name};
pub use files::Files;
pub use front_matter::cut_description;
pub use functions::Function;
#[cfg(test)]
pub use imports::BASELINE;
pub use imports::{Class, FILESYSTEM, Import};
pub use manifest::{Manifest, SkillFile};
pub use pack::{pack, pack_with_files};
pub use problem::{Fault, Problem};
pub use rewrite::SkillMd;
pub use schema::Schema;
pub use signature::sign;
pub(crate) use tool::with_tools;
pub use tool::{Tool, WIT};
pub use units::{Size, Span};
pub use wit_docs::with_wit_docs;
