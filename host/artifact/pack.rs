//! Puts a `SKILL.md`, and a skill's own files, into a component as custom sections.

use std::borrow::Cow;

use wasm_encoder::{Component, CustomSection, RawSection};
use wasmparser::{BinaryReader, Parser};

use super::{Fault, Files, Problem, files, signature};

pub(super) const SECTION: &str = "writ:skill-md";

/// `code` with `skill_md` as its one declaration, the files that it had, and no signature. Judges neither, so that
/// refusals can be tried.
///
/// A core module that was built with `wit-bindgen` is made into a component first.
pub fn pack(code: &[u8], skill_md: &[u8]) -> Result<Vec<u8>, Problem> {
    with_sections(&component_of(code)?, &[(SECTION, skill_md)])
}

/// The same, with `files` in place of any that it had.
pub fn pack_with_files(code: &[u8], skill_md: &[u8], files: &Files) -> Result<Vec<u8>, Problem> {
    with_sections(&component_of(code)?, &[(files::SECTION, &files.encode()), (SECTION, skill_md)])
}

/// `component` with these custom sections at its end, in place of any of their names, and with no signature.
pub(super) fn with_sections(component: &[u8], added: &[(&str, &[u8])]) -> Result<Vec<u8>, Problem> {
    let sections = sections(component).map_err(|error| refuse(format!("it is cut short or damaged: {error}")))?;
    let is_replaced = |name: &str| name == signature::SECTION || added.iter().any(|(added, _)| *added == name);
    let mut packed = Component::new();
    for section in sections.iter().filter(|section| !section.name.is_some_and(is_replaced)) {
        packed.section(&RawSection { id: section.id, data: section.data });
    }
    for (name, data) in added {
        packed.section(&CustomSection { name: (*name).into(), data: (*data).into() });
    }
    Ok(packed.finish())
}

fn component_of(code: &[u8]) -> Result<Cow<'_, [u8]>, Problem> {
    if Parser::is_component(code) {
        Ok(code.into())
    } else if Parser::is_core_wasm(code) {
        let encoded =
            wit_component::ComponentEncoder::default().validate(true).module(code).and_then(|mut made| made.encode());
        encoded.map(Cow::Owned).map_err(|error| refuse(format!("the module cannot become a component: {error:#}")))
    } else {
        Err(refuse("it is not a WebAssembly file".to_owned()))
    }
}

fn refuse(cause: String) -> Problem {
    Fault::NotAComponent.problem(cause, "give a component, or a module built against wit/ with wit-bindgen")
}

pub(super) struct Section<'a> {
    pub id: u8,
    pub data: &'a [u8],
    /// Of a custom section.
    pub name: Option<&'a str>,
    /// What follows that name.
    pub contents: &'a [u8],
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
        sections.push(Section { id, data, name, contents: &data[body.current_position()..] });
    }
    Ok(sections)
}

/// The contents of a component's own custom sections of that name.
pub(super) fn named<'a>(component: &'a [u8], name: &str) -> Vec<&'a [u8]> {
    let all = sections(component).unwrap_or_default().into_iter();
    all.filter(|section| section.name == Some(name)).map(|section| section.contents).collect()
}

/// The component without its own custom sections, none of which changes what it does.
pub(super) fn code(component: &[u8]) -> Vec<u8> {
    let mut code = Component::new();
    for section in sections(component).unwrap_or_default().iter().filter(|section| section.name.is_none()) {
        code.section(&RawSection { id: section.id, data: section.data });
    }
    code.finish()
}
