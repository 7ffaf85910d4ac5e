//! Makes a component of a `SKILL.md` and the files beside it: a runner, with the Markdown in its memory, and with no
//! import of a tool that is not declared.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;
use wasm_compose::graph::{self, CompositionGraph, EncodeOptions};
use wasm_encoder::{
    CodeSection, ConstExpr, DataCountSection, Encode, ExportKind, ExportSection, Function, FunctionSection,
    MemorySection, MemoryType, Module, RawSection, SectionId, TypeSection, ValType,
};
use wasmparser::{BinaryReader, FuncType, Parser, Payload, TypeRef};

use super::pack::sections;
use super::{Declaration, Fault, Files, Problem, SkillMd, Tool, pack, pack_with_files};

/// Core modules that import every tool. Their sources are under `guest-skills/rust`. The first is the smaller.
const PROMPT_RUNNER: &[u8] = include_bytes!("../../guest-skills/dist/prompt-runner.wasm");
const FOLDER_RUNNER: &[u8] = include_bytes!("../../guest-skills/dist/folder-runner.wasm");
/// What the second imports to run scripts. The interpreter exports it, inside the same component.
const PYTHON: &str = "writ:scripts/python@1.0.0";
/// Where the runner looks for the address and the length of its prompt.
const MARKER: &[u8; 16] = b"<writ:prompt:at>";
const PAGE: usize = 1 << 16;
const MAX_INSTRUCTION_BYTES: usize = 1 << 20;
const DEFAULT_HISTORY: usize = 20;

type Outcome<T> = Result<T, Box<dyn std::error::Error>>;

/// The packed skill. Its declaration has `llm`, whether or not `skill_md` does. `python` is the interpreter for its
/// scripts, if it has any.
pub fn build(skill_md: &[u8], files: &Files, python: Option<&[u8]>) -> Result<Vec<u8>, Vec<Problem>> {
    let mut declaration = Declaration::read(skill_md)?;
    declaration.tools.insert(Tool::Llm);
    let mut packed_md = SkillMd::parse(skill_md).map_err(|problem| vec![problem])?;
    packed_md.set_tools(&declaration.tools);
    packed_md.set_default("history", DEFAULT_HISTORY);
    packed_md.set_default("durable", true);
    if !(1..=MAX_INSTRUCTION_BYTES).contains(&packed_md.markdown.len()) {
        let fix = "write them below the second `---`, in 1 MiB at most; or add skill.py, skill.js or Cargo.toml";
        return Err(vec![Fault::DeclarationInvalid.problem("a prompt skill needs instructions", fix)]);
    }
    let runner = if files.is_empty() && python.is_none() { PROMPT_RUNNER } else { FOLDER_RUNNER };
    let assemble = || -> Outcome<Vec<u8>> {
        // With an interpreter, the runner reads them from SKILL.md. Then skills have the same code, which is compiled once.
        let instructions = python.is_none().then_some(&packed_md.markdown);
        let prompt = json!({
            "instructions": instructions,
            "tools": declaration.tools,
            "rules": declaration.rules,
            "has_python": python.is_some(),
        });
        let mut encoder = wit_component::ComponentEncoder::default()
            .validate(true)
            .module(&with_prompt(runner, prompt.to_string().as_bytes())?)?;
        for (interface, stub) in stubs(runner, &declaration.tools, python.is_some())? {
            encoder = encoder.adapter(interface, &stub)?;
        }
        let component = encoder.encode()?;
        python.map_or(Ok(component.clone()), |python| with_python(&component, python))
    };
    let packed = assemble()
        .map_err(|error| {
            Fault::NotAComponent.problem(format!("the runner cannot be assembled: {error:#}"), "report this")
        })
        .and_then(|code| match runner == PROMPT_RUNNER {
            true => pack(&code, &packed_md.to_bytes()?),
            false => pack_with_files(&code, &packed_md.to_bytes()?, files),
        });
    packed.map_err(|problem| vec![problem])
}

/// One component of both, which imports all else that either does.
fn with_python(runner: &[u8], python: &[u8]) -> Outcome<Vec<u8>> {
    let mut validator = wasmparser::Validator::new_with_features(super::WASM_FEATURES);
    let runner = graph::Component::from_bytes(&mut validator, "runner", runner)?;
    let python = graph::Component::from_bytes(&mut validator, "python", python)?;
    let (import, _) = runner.import_by_name(PYTHON).ok_or("the runner imports no interpreter")?;
    let (export, ..) = python.export_by_name(PYTHON).ok_or("the interpreter runs no scripts")?;
    let mut graph = CompositionGraph::new();
    let python = graph.add_component(python).and_then(|component| graph.instantiate(component))?;
    let runner = graph.add_component(runner).and_then(|component| graph.instantiate(component))?;
    graph.connect(python, Some(export), runner, import)?;
    Ok(graph.encode(EncodeOptions { define_components: true, export: Some(runner), validate: false })?)
}

/// The runner with `prompt` in new pages behind its memory, which its allocator never hands out.
fn with_prompt(runner: &[u8], prompt: &[u8]) -> Outcome<Vec<u8>> {
    let mut module = Module::new();
    let mut address = 0;
    for section in sections(runner)? {
        let id = section.id;
        let mut reader = BinaryReader::new(section.data, 0);
        if id == SectionId::Memory as u8 {
            let pages =
                wasmparser::MemorySectionReader::new(reader)?.into_iter().next().ok_or("it has no memory")??.initial;
            address = u32::try_from(pages as usize * PAGE)?;
            let minimum = pages + prompt.len().div_ceil(PAGE) as u64;
            module.section(MemorySection::new().memory(MemoryType {
                minimum,
                maximum: None,
                memory64: false,
                shared: false,
                page_size_log2: None,
            }));
        } else if id == SectionId::DataCount as u8 {
            module.section(&DataCountSection { count: reader.read_var_u32()? + 1 });
        } else if id == SectionId::Data as u8 {
            let mut data = Vec::new();
            (reader.read_var_u32()? + 1).encode(&mut data);
            data.extend(&section.data[reader.current_position()..]);
            let place = data.windows(MARKER.len()).position(|bytes| bytes == MARKER).ok_or("it has no marker")?;
            data[place..place + 8].copy_from_slice([address, prompt.len() as u32].map(u32::to_le_bytes).as_flattened());
            // An active segment of memory 0: its kind, its address and its bytes.
            data.push(0);
            ConstExpr::i32_const(address as i32).encode(&mut data);
            prompt.encode(&mut data);
            module.section(&RawSection { id, data: &data });
        } else {
            module.section(&RawSection { id, data: section.data });
        }
    }
    Ok(module.finish())
}

/// For each tool that is not kept, and for an interpreter that is not there, a module that satisfies the runner's imports
/// of it from inside the component.
fn stubs(runner: &'static [u8], kept: &BTreeSet<Tool>, has_python: bool) -> Outcome<Vec<(&'static str, Vec<u8>)>> {
    let (mut types, mut interfaces) = (Vec::new(), BTreeMap::<_, Vec<(&str, FuncType)>>::new());
    for payload in Parser::new(0).parse_all(runner) {
        match payload? {
            Payload::TypeSection(section) => types = section.into_iter_err_on_gc_types().collect::<Result<_, _>>()?,
            Payload::ImportSection(section) => {
                for import in section.into_imports() {
                    let import = import?;
                    let tool =
                        import.module.strip_prefix("writ:skill/").and_then(|name| name.split('@').next()?.parse().ok());
                    let is_cut =
                        tool.is_some_and(|tool| !kept.contains(&tool)) || import.module == PYTHON && !has_python;
                    if let (true, TypeRef::Func(index)) = (is_cut, import.ty) {
                        interfaces.entry(import.module).or_default().push((import.name, types[index as usize].clone()));
                    }
                }
            }
            _ => {}
        }
    }
    interfaces.into_iter().map(|(interface, functions)| Ok((interface, stub(&functions)?))).collect()
}

/// The runner calls no tool that is not declared, so each function just traps.
fn stub(functions: &[(&str, FuncType)]) -> Outcome<Vec<u8>> {
    let mut types = TypeSection::new();
    let mut declared = FunctionSection::new();
    let mut exports = ExportSection::new();
    let mut code = CodeSection::new();
    let convert = |types: &[wasmparser::ValType]| -> Outcome<Vec<ValType>> {
        let one = |ty: &wasmparser::ValType| match ty {
            wasmparser::ValType::I32 => Ok(ValType::I32),
            wasmparser::ValType::I64 => Ok(ValType::I64),
            other => Err(format!("a tool takes an {other}").into()),
        };
        types.iter().map(one).collect()
    };
    let mut trap = Function::new([]);
    trap.instructions().unreachable().end();
    for ((name, ty), index) in functions.iter().zip(0..) {
        types.ty().function(convert(ty.params())?, convert(ty.results())?);
        declared.function(index);
        exports.export(name, ExportKind::Func, index);
        code.function(&trap);
    }
    let mut module = Module::new();
    module.section(&types).section(&declared).section(&exports).section(&code);
    Ok(module.finish())
}
