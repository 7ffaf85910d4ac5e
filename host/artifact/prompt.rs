//! Makes a component of a `SKILL.md` alone: the prompt runner, with the Markdown in its memory, and with no import
//! but those of the declared tools.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Map, Value, json};
use wasm_encoder::{
    CodeSection, ConstExpr, DataCountSection, Encode, ExportKind, ExportSection, Function, FunctionSection,
    MemorySection, MemoryType, Module, RawSection, SectionId, TypeSection, ValType,
};
use wasmparser::{BinaryReader, FuncType, Parser, Payload, TypeRef};

use super::pack::sections;
use super::{Declaration, Fault, Problem, Tool, front_matter, pack};

/// A core module that imports every tool. Its source is `guest-skills/rust/prompt-runner`.
const RUNNER: &[u8] = include_bytes!("../../guest-skills/dist/prompt-runner.wasm");
/// Where the runner looks for the address and the length of its prompt.
const MARKER: &[u8; 16] = b"<writ:prompt:at>";
const PAGE: usize = 1 << 16;
const MAX_INSTRUCTION_BYTES: usize = 1 << 20;
const DEFAULT_HISTORY: usize = 20;

type Outcome<T> = Result<T, Box<dyn std::error::Error>>;

/// The packed skill. Its declaration has `llm`, whether or not `skill_md` does.
pub fn build(skill_md: &[u8]) -> Result<Vec<u8>, Vec<Problem>> {
    let mut declaration = Declaration::read(skill_md)?;
    declaration.tools.insert(Tool::Llm);
    let instructions = front_matter::body(skill_md).map_err(|problem| vec![problem])?;
    if !(1..=MAX_INSTRUCTION_BYTES).contains(&instructions.len()) {
        let fix = "write them below the second `---`, in 1 MiB at most; or add skill.py, skill.js or Cargo.toml";
        return Err(vec![Fault::DeclarationInvalid.problem("a prompt skill needs instructions", fix)]);
    }
    let assemble = || -> Outcome<Vec<u8>> {
        let prompt = json!({ "instructions": instructions, "tools": declaration.tools, "rules": declaration.rules });
        let mut encoder = wit_component::ComponentEncoder::default()
            .validate(true)
            .module(&with_prompt(prompt.to_string().as_bytes())?)?;
        for (interface, stub) in stubs(&declaration.tools)? {
            encoder = encoder.adapter(interface, &stub)?;
        }
        let skill_md = format!("---\n{}---\n\n{instructions}\n", front_matter_for(skill_md, &declaration)?);
        pack(&encoder.encode()?, skill_md.as_bytes()).map_err(|problem| problem.message.into())
    };
    assemble().map_err(|error| {
        vec![Fault::NotAComponent.problem(format!("the prompt runner cannot be assembled: {error}"), "report this")]
    })
}

/// The author's keys, with the tools and the history that the component has.
fn front_matter_for(skill_md: &[u8], declaration: &Declaration) -> Outcome<String> {
    let mut keys = Value::from(front_matter::parse::<Map<String, Value>>(skill_md).map_err(|problem| problem.message)?);
    // As text, since YAML would read `1.10` as a number.
    keys["name"] = json!(declaration.name);
    keys["description"] = json!(declaration.description);
    declaration.version.iter().for_each(|version| keys["version"] = json!(version));
    keys["required_tools"] = json!(declaration.tools);
    keys.get_mut("metadata").and_then(Value::as_object_mut).map(|metadata| metadata.remove("required_tools"));
    if keys["writ"].get("history").is_none() {
        keys["writ"]["history"] = DEFAULT_HISTORY.into();
    }
    Ok(serde_saphyr::to_string(&keys)?)
}

/// The runner with `prompt` in new pages behind its memory, which its allocator never hands out.
fn with_prompt(prompt: &[u8]) -> Outcome<Vec<u8>> {
    let mut module = Module::new();
    let mut address = 0;
    for section in sections(RUNNER)? {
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

/// For each tool that is not kept, a module that satisfies the runner's imports of it from inside the component.
fn stubs(kept: &BTreeSet<Tool>) -> Outcome<Vec<(&'static str, Vec<u8>)>> {
    let (mut types, mut interfaces) = (Vec::new(), BTreeMap::<_, Vec<(&str, FuncType)>>::new());
    for payload in Parser::new(0).parse_all(RUNNER) {
        match payload? {
            Payload::TypeSection(section) => types = section.into_iter_err_on_gc_types().collect::<Result<_, _>>()?,
            Payload::ImportSection(section) => {
                for import in section.into_imports() {
                    let import = import?;
                    let tool =
                        import.module.strip_prefix("writ:skill/").and_then(|name| name.split('@').next()?.parse().ok());
                    if let (Some(false), TypeRef::Func(index)) = (tool.map(|tool| kept.contains(&tool)), import.ty) {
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
