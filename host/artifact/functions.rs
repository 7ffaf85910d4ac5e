//! The functions of a component that was built for something else, and so exports no handler. They become the skill:
//! a data part holds the arguments by name, and another holds the result.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use wasmparser::component_types::{ComponentDefinedType, ComponentEntityType, ComponentFuncType, ComponentValType};
use wasmparser::types::Types;

use super::wit_docs::Docs;
use super::wit_schema::{Unsupported, Writer};
use super::{Declaration, Fault, Problem, Schema};
use crate::a2a::text::excerpt;

/// The key of the data part that holds what the function returned.
pub const RESULT_KEY: &str = "result";
const MAX_FUNCTIONS: usize = 128;
/// What toolchains export for their own use.
const TOOLCHAIN_EXPORTS: [&str; 3] = ["exports", "wizer-initialize", "wizer"];

/// Its serde form is stored with the declaration.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Function {
    /// As callers know it: `item`, with its interface's name in front where two have the same.
    pub name: String,
    /// The exported instance that holds it, if one does.
    pub interface: Option<String>,
    pub item: String,
    pub description: Option<String>,
    /// The JSON Schema of its arguments.
    pub parameters: Value,
}

/// What a component exports beside a handler.
#[derive(Default)]
pub(super) struct Exports {
    functions: Vec<Function>,
    results: Vec<Value>,
    /// Why each of the others cannot be called.
    unusable: BTreeMap<String, String>,
}

impl Exports {
    pub fn read(exported: &[&str], types: &Types, docs: &Docs) -> Self {
        let mut found: Vec<(Option<&str>, &str, &ComponentFuncType)> = Vec::new();
        let is_offered = |name: &&&str| !name.starts_with("wasi:") && !TOOLCHAIN_EXPORTS.contains(name);
        for name in exported.iter().filter(is_offered) {
            match types.component_item_for_export(name).map(|item| item.ty) {
                Some(ComponentEntityType::Func(id)) => found.push((None, name, &types[id])),
                Some(ComponentEntityType::Instance(id)) => {
                    for (item, export) in &types[id].exports {
                        if let ComponentEntityType::Func(id) = export.ty {
                            found.push((Some(name), item, &types[id]));
                        }
                    }
                }
                _ => {}
            }
        }
        found.truncate(MAX_FUNCTIONS + 1);
        let mut exports = Self::default();
        let mut writer = Writer::new(types);
        for &(interface, item, ty) in &found {
            let is_shared = found.iter().filter(|(_, other, _)| *other == item).count() > 1;
            let prefix = interface.filter(|_| is_shared).map(|interface| format!("{}_", short_name(interface)));
            let name = prefix.unwrap_or_default() + item;
            match signature(&mut writer, types, ty) {
                Ok((parameters, result)) => {
                    let description = docs.of(interface.map(short_name), item);
                    let interface = interface.map(str::to_owned);
                    exports.functions.push(Function {
                        name,
                        interface,
                        item: item.to_owned(),
                        description,
                        parameters,
                    });
                    exports.results.push(result);
                }
                Err(Unsupported(cause)) => drop(exports.unusable.insert(excerpt(&name, 100), cause.to_owned())),
            }
        }
        exports
    }

    pub fn is_empty(&self) -> bool {
        self.functions.is_empty()
    }

    /// Gives the declaration these functions, and the schemas of their calls.
    pub fn declare(self, declaration: &mut Declaration) -> Result<(), Problem> {
        let Self { functions, mut results, unusable } = self;
        let refuse = |cause: String| {
            Fault::ContractMismatch.problem(cause, "export fewer or simpler functions, or writ:skill/handler@1.0.0")
        };
        if declaration.input_schema.is_some() || declaration.output_schema.is_some() {
            let message = "its schemas come from the functions that it exports";
            return Err(Fault::DeclarationInvalid.problem(message, "take them out of SKILL.md, and pack it again"));
        }
        if functions.len() + unusable.len() > MAX_FUNCTIONS {
            return Err(refuse(format!("it exports more than {MAX_FUNCTIONS} functions")));
        }
        let is_taken = |at: usize| functions[..at].iter().any(|earlier| earlier.name == functions[at].name);
        if let Some(twice) = (0..functions.len()).find(|at| is_taken(*at)) {
            return Err(refuse(format!("it exports two functions named `{}`", excerpt(&functions[twice].name, 100))));
        }
        results.dedup();
        let result = if results.len() == 1 { results.remove(0) } else { json!({ "anyOf": results }) };
        let output = json!({ "type": "object", "properties": { RESULT_KEY: result }, "required": [RESULT_KEY] });
        let schema =
            |source| Schema::try_from(source).map_err(|cause| refuse(format!("its schema is refused: {cause}")));
        declaration.input_schema = Some(schema(input_schema(&functions))?);
        declaration.output_schema = Some(schema(output)?);
        declaration.functions = functions;
        declaration.cannot_run.extend(unusable);
        Ok(())
    }
}

impl Function {
    /// The key of the data part that chooses among `functions`. No WIT name starts with an underscore.
    pub fn selector(functions: &[Self]) -> &'static str {
        let is_taken = functions.iter().any(|function| function.parameters["properties"].get("function").is_some());
        if is_taken { "_function" } else { "function" }
    }
}

/// A lone function need not be named. Each branch of several applies by its name, so that an error is about the
/// function that was meant.
fn input_schema(functions: &[Function]) -> Value {
    let selector = Function::selector(functions);
    let arguments = |function: &Function| {
        let mut schema = function.parameters.clone();
        schema["title"] = json!(function.name);
        function.description.iter().for_each(|text| schema["description"] = json!(text));
        schema["properties"][selector] = json!({ "const": function.name });
        schema
    };
    if let [function] = functions {
        return arguments(function);
    }
    let branch = |function: &Function| {
        let is_named = json!({ "properties": { selector: { "const": function.name } }, "required": [selector] });
        json!({ "if": is_named, "then": arguments(function) })
    };
    json!({
        "type": "object",
        "properties": { selector: { "enum": Vec::from_iter(functions.iter().map(|function| &function.name)) } },
        "required": [selector],
        "allOf": Vec::from_iter(functions.iter().map(branch)),
    })
}

/// The schemas of its arguments and of its result. An `err` is no result, since it fails the task.
fn signature(writer: &mut Writer, types: &Types, ty: &ComponentFuncType) -> Result<(Value, Value), Unsupported> {
    let parameters = writer.object(ty.params.iter().map(|(name, ty)| (name.as_str(), *ty)))?;
    let mut result = ty.result;
    if let Some(ComponentValType::Type(id)) = result
        && let ComponentDefinedType::Result { ok, err, .. } = &types[id]
    {
        writer.payload(*err)?;
        result = *ok;
    }
    Ok((parameters, writer.payload(result)?))
}

/// `time` for `local:clock/time@1.0.0`.
fn short_name(interface: &str) -> &str {
    let unversioned = interface.split('@').next().unwrap_or_default();
    unversioned.rsplit('/').next().unwrap_or_default()
}

/// The arguments of a call, with the function that they choose.
pub fn choose(functions: &[Function], mut data: Map<String, Value>) -> Option<(&Function, Map<String, Value>)> {
    let function = match (functions, data.remove(Function::selector(functions))) {
        ([only], None) => only,
        (_, name) => functions.iter().find(|function| name.as_ref().is_some_and(|name| *name == *function.name))?,
    };
    Some((function, data))
}
