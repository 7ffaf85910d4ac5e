//! Walks a component's imports and exports, and sorts each import into its class.
//!
//! The linker is no substitute: it passes empty and type-only imports, and stops at the first fault.

use wasmparser::component_types::ComponentEntityType;
use wasmparser::types::Types;
use wasmparser::{Parser, Payload, ValidPayload, Validator};

use super::contract::Contract;
use super::functions::Exports;
use super::wit_docs::Docs;
use super::{Fault, Problem, Tool, WASM_FEATURES};
use crate::a2a::text::excerpt;

/// The WASI 0.2 interfaces that language runtimes import unasked. They give no authority of their own.
pub const BASELINE: [&str; 28] = [
    "wasi:cli/environment",
    "wasi:cli/exit",
    "wasi:cli/stderr",
    "wasi:cli/stdin",
    "wasi:cli/stdout",
    "wasi:cli/terminal-input",
    "wasi:cli/terminal-output",
    "wasi:cli/terminal-stderr",
    "wasi:cli/terminal-stdin",
    "wasi:cli/terminal-stdout",
    "wasi:clocks/monotonic-clock",
    "wasi:clocks/wall-clock",
    CONFIG,
    "wasi:filesystem/preopens",
    FILESYSTEM,
    "wasi:io/error",
    "wasi:io/poll",
    "wasi:io/streams",
    "wasi:random/insecure",
    "wasi:random/insecure-seed",
    "wasi:random/random",
    "wasi:sockets/instance-network",
    "wasi:sockets/ip-name-lookup",
    "wasi:sockets/network",
    "wasi:sockets/tcp",
    "wasi:sockets/tcp-create-socket",
    "wasi:sockets/udp",
    "wasi:sockets/udp-create-socket",
];

/// Through it, a skill reaches the mounts of whichever of `fs-read` and `fs-write` it declares.
pub const FILESYSTEM: &str = "wasi:filesystem/types";
/// It has had no release, and is in use as a draft.
const CONFIG: &str = "wasi:config/store";
/// Another way to call the tool `http`.
const HTTP: [&str; 2] = ["wasi:http/outgoing-handler", HTTP_TYPES];
const HTTP_TYPES: &str = "wasi:http/types";

const REBUILD: &str = "rebuild the skill against this release's wit/ folder, or upgrade writ";

#[derive(Clone, Debug)]
pub struct Import {
    /// As the component spells it, with its version.
    pub name: String,
    pub class: Class,
    /// Those of its functions that the component imports.
    pub functions: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Tool(Tool),
    /// Plain types, or one of [`BASELINE`]. Neither gives any authority.
    Baseline(&'static str),
    /// Anything else. The string says what kind of item it is.
    Other(&'static str),
}

/// What a component's types say.
pub(super) struct Outline {
    pub imports: Vec<Import>,
    /// The functions that stand in for a handler, if it has none.
    pub exports: Exports,
    /// Where it departs from the contract's types.
    pub problems: Vec<Problem>,
}

impl Import {
    /// Whether it is one of `wit/`, rather than of WASI.
    pub fn is_of_contract(&self) -> bool {
        contract_interface(&self.name).is_some()
    }
}

/// Function bodies are left to the compiler's process, which has limits on its time and memory.
pub(super) fn read(bytes: &[u8]) -> wasmparser::Result<Outline> {
    let mut validator = Validator::new_with_features(WASM_FEATURES);
    let contract = Contract::load(&mut validator);
    let mut imported = Vec::new();
    let mut exported = Vec::new();
    let mut outermost = None;
    let mut depth = 0;
    for payload in Parser::new(0).parse_all(bytes) {
        let payload = payload?;
        if let ValidPayload::End(types) = validator.payload(&payload)? {
            outermost = Some(types);
        }
        match payload {
            Payload::Version { .. } => depth += 1,
            Payload::End(_) => depth -= 1,
            Payload::ComponentImportSection(section) if depth == 1 => {
                for import in section {
                    imported.push(import?.name.name);
                }
            }
            Payload::ComponentExportSection(section) if depth == 1 => {
                for export in section {
                    exported.push(export?.name.name);
                }
            }
            _ => {}
        }
    }
    let types = outermost.expect("parsing ends with an error or with the end of the outermost component");

    let mut problems = Vec::new();
    let mut imports = Vec::new();
    for name in imported {
        let ty = types.component_item_for_import(name).map(|item| item.ty);
        let class = classify(name, ty);
        if let (Some(interface), Some(ComponentEntityType::Instance(id))) = (contract_interface(name), ty)
            && !matches!(class, Class::Other(_))
        {
            problems.extend(mismatch(name, &contract.differences(interface, &types[id], &types)).map(|p| p.at(name)));
        }
        let items = if let Some(ComponentEntityType::Instance(id)) = ty { Some(&types[id].exports) } else { None };
        let functions = items.into_iter().flatten().filter(|(_, item)| matches!(item.ty, ComponentEntityType::Func(_)));
        imports.push(Import {
            name: name.to_owned(),
            class,
            functions: functions.map(|(name, _)| name.clone()).collect(),
        });
    }
    // jco exports a handler of incoming requests unasked. Writ never calls it, and its types alone can send nothing.
    let only_receives = exported.iter().any(|name| name.starts_with("wasi:http/incoming-handler@"))
        && !imports.iter().any(|import| import.name.starts_with(HTTP[0]));
    for import in imports.iter_mut().filter(|import| only_receives && import.class == Class::Tool(Tool::Http)) {
        if !import.is_of_contract() {
            import.class = Class::Baseline(HTTP_TYPES);
        }
    }
    let is_foreign = !exported.iter().any(|name| name.starts_with("writ:skill/"));
    let exports = if is_foreign { Exports::read(&exported, &types, &Docs::read(bytes)) } else { Exports::default() };
    if exports.is_empty() {
        problems.extend(check_handler(&exported, &contract, &types));
    }
    Ok(Outline { imports, exports, problems })
}

fn classify(name: &str, ty: Option<ComponentEntityType>) -> Class {
    match ty {
        Some(ComponentEntityType::Instance(_)) => {}
        Some(ComponentEntityType::Func(_)) => return Class::Other("bare function"),
        Some(ComponentEntityType::Module(_)) => return Class::Other("module"),
        Some(ComponentEntityType::Component(_)) => return Class::Other("component"),
        _ => return Class::Other("bare type"),
    }
    let class = match contract_interface(name) {
        Some("types") => Some(Class::Baseline("writ:skill/types")),
        Some(interface) => Tool::ALL.into_iter().find(|tool| tool.name() == interface).map(Class::Tool),
        None if name.strip_prefix(CONFIG).is_some_and(|rest| rest.starts_with("@0.2.0-")) => {
            Some(Class::Baseline(CONFIG))
        }
        None => match released(name).filter(|(_, version)| (version.major, version.minor) == (0, 2)) {
            Some((interface, _)) if HTTP.contains(&interface) => Some(Class::Tool(Tool::Http)),
            Some((interface, _)) => BASELINE.into_iter().find(|known| *known == interface).map(Class::Baseline),
            None => None,
        },
    };
    class.unwrap_or(Class::Other("interface"))
}

/// `kv` for `writ:skill/kv@1.x.y`.
fn contract_interface(name: &str) -> Option<&str> {
    released(name).filter(|(_, version)| version.major == 1)?.0.strip_prefix("writ:skill/")
}

fn released(name: &str) -> Option<(&str, semver::Version)> {
    let (interface, version) = name.split_once('@')?;
    Some((interface, semver::Version::parse(version).ok().filter(|version| version.pre.is_empty())?))
}

fn check_handler(exported: &[&str], contract: &Contract, types: &Types) -> Option<Problem> {
    let handler =
        exported.iter().filter(|name| contract_interface(name) == Some("handler")).find_map(|name| {
            match types.component_item_for_export(name)?.ty {
                ComponentEntityType::Instance(id) if types[id].exports.contains_key("run") => Some((name, &types[id])),
                _ => None,
            }
        });
    let Some((name, instance)) = handler else {
        return Some(Fault::ContractMismatch.problem(
            "it does not export the function `run` of writ:skill/handler@1, nor functions of its own that JSON can call",
            "build it for a world with `export writ:skill/handler@1.0.0;`",
        ));
    };
    let mut differences = contract.differences("handler", instance, types);
    differences.retain(|item| *item == "run");
    mismatch(name, &differences)
}

fn mismatch(interface: &str, differences: &[&str]) -> Option<Problem> {
    (!differences.is_empty()).then(|| {
        let items = excerpt(&differences.join("`, `"), 200);
        Fault::ContractMismatch
            .problem(format!("in {interface}, this host lacks `{items}` or gives it another type"), REBUILD)
    })
}
