//! The comments of a component's WIT. Toolchains drop them, so they are kept in the custom section that WIT packages
//! use for theirs: a version byte, and JSON.

use serde_json::Value;
use wit_parser::{PackageId, PackageMetadata, Resolve};

use super::pack::{named, with_sections};
use super::{Fault, Problem};
use crate::a2a::text::excerpt;

const MAX_SECTION_BYTES: usize = 1 << 20;
const MAX_DESCRIPTION_CHARACTERS: usize = 2_000;

pub(super) struct Docs(Value);

/// `component` with the comments of `package`, in place of any that it had.
pub fn with_wit_docs(component: &[u8], resolve: &Resolve, package: PackageId) -> Result<Vec<u8>, Problem> {
    let section = PackageMetadata::extract(resolve, package).encode().map_err(|error| {
        Fault::ContractMismatch.problem(format!("the comments of its WIT cannot be packed: {error}"), "report this")
    })?;
    with_sections(component, &[(PackageMetadata::SECTION_NAME, &section)])
}

impl Docs {
    /// They only describe, so a section that cannot be read counts as none.
    pub fn read(component: &[u8]) -> Self {
        let section = named(component, PackageMetadata::SECTION_NAME).pop();
        let json = section.and_then(|section| section.get(1..)).filter(|json| json.len() <= MAX_SECTION_BYTES);
        Self(json.and_then(|json| serde_json::from_slice(json).ok()).unwrap_or_default())
    }

    /// Of a function that a world exports by itself, or in the interface of that short name.
    pub fn of(&self, interface: Option<&str>, function: &str) -> Option<String> {
        let worlds = self.0["worlds"].as_object().into_iter().flat_map(|worlds| worlds.values());
        let mut lists = Vec::from_iter(interface.map(|name| &self.0["interfaces"][name]["funcs"]));
        // The format's first version does not keep a world's exports apart from its imports.
        lists.extend(worlds.flat_map(|world| match interface {
            Some(name) => [&world["interface_exports"][name]["funcs"], &world["interfaces"][name]["funcs"]],
            None => [&world["func_exports"], &world["funcs"]],
        }));
        let text = lists.iter().find_map(|list| list[function].as_str().or(list[function]["docs"].as_str()))?;
        Some(excerpt(text.trim(), MAX_DESCRIPTION_CHARACTERS))
    }
}
