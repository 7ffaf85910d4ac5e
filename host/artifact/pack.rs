//! Puts a `SKILL.md` into a component, as a custom section.

use wasm_encoder::{Component, CustomSection, RawSection};
use wasmparser::{BinaryReader, Parser};

use super::{Fault, Problem};

pub(super) const SECTION: &str = "writ:skill-md";

/// `code` with `skill_md` as its one declaration, and no signature. Judges neither, so that refusals can be tried.
///
/// A core module that was built with `wit-bindgen` is made into a component first.
pub fn pack(code: &[u8], skill_md: &[u8]) -> Result<Vec<u8>, Problem> {
    let refuse = |cause: String| {
        Fault::NotAComponent.problem(cause, "give a component, or a module built against wit/ with wit-bindgen")
    };
    let encoded;
    let component = if Parser::is_component(code) {
        code
    } else if Parser::is_core_wasm(code) {
        encoded = wit_component::ComponentEncoder::default()
            .validate(true)
            .module(code)
            .and_then(|mut encoder| encoder.encode())
            .map_err(|error| refuse(format!("the module cannot become a component: {error:#}")))?;
        &encoded
    } else {
        return Err(refuse("it is not a WebAssembly file".to_owned()));
    };

    let sections = sections(component).map_err(|error| refuse(format!("it is cut short or damaged: {error}")))?;
    let mut packed = Component::new();
    for section in sections.iter().filter(|section| !matches!(section.name, Some(SECTION | super::signature::SECTION)))
    {
        packed.section(&RawSection { id: section.id, data: section.data });
    }
    packed.section(&CustomSection { name: SECTION.into(), data: skill_md.into() });
    Ok(packed.finish())
}

pub(super) struct Section<'a> {
    pub id: u8,
    pub data: &'a [u8],
    /// Of a custom section.
    pub name: Option<&'a str>,
    /// The `SKILL.md`, if this is the section that holds one.
    pub declaration: Option<&'a [u8]>,
}

/// A component's, or a module's, own sections. Those of the modules and components inside it do not speak for it.
pub(super) fn sections(component: &[u8]) -> wasmparser::Result<Vec<Section<'_>>> {
    let mut reader = BinaryReader::new(component, 0);
    reader.read_bytes(Component::HEADER.len())?;
    let mut sections = Vec::new();
    while !reader.eof() {
        let id = reader.read_u8()?;
        let length = reader.read_var_u32()?;
        let data = reader.read_bytes(length as usize)?;
        let mut body = BinaryReader::new(data, 0);
        let name = (id == 0).then(|| body.read_string()).transpose()?;
        let declaration = (name == Some(SECTION)).then(|| &data[body.current_position()..]);
        sections.push(Section { id, data, name, declaration });
    }
    Ok(sections)
}
