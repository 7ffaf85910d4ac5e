//! The skill contract in `wit/`: the type of each function, and the WebAssembly features that a skill may use.

use std::sync::LazyLock;

use wasmparser::component_types::{ComponentAnyTypeId, ComponentEntityType, ComponentInstanceType};
use wasmparser::types::Types;
use wasmparser::{Validator, WasmFeatures};

use super::WIT;

/// What a skill may use: WebAssembly 2.0 and a few plain additions. GC, exceptions, threads, 64-bit
/// memories and component async stay off, because that is where most sandbox bugs have been.
pub const WASM_FEATURES: WasmFeatures = WasmFeatures::WASM2
    .difference(WasmFeatures::GC_TYPES)
    .union(WasmFeatures::MULTI_MEMORY)
    .union(WasmFeatures::TAIL_CALL)
    .union(WasmFeatures::EXTENDED_CONST)
    .union(WasmFeatures::COMPONENT_MODEL);

/// The contract's types, comparable with those of a skill that the same validator reads next.
pub(super) struct Contract(Types);

impl Contract {
    pub fn load(validator: &mut Validator) -> Self {
        static ENCODED: LazyLock<Vec<u8>> = LazyLock::new(|| {
            let mut resolve = wit_parser::Resolve::default();
            let package = resolve.push_source("skill.wit", WIT).expect("the embedded WIT parses");
            wit_component::encode(&resolve, package).expect("the embedded WIT encodes")
        });
        let types = validator.validate_all(&ENCODED).expect("the embedded WIT is a valid component");
        validator.reset();
        Self(types)
    }

    /// The items of a skill's instance that the contract's `interface` lacks, or gives another type.
    pub fn differences<'a>(&self, interface: &str, theirs: &'a ComponentInstanceType, types: &Types) -> Vec<&'a str> {
        let ours = self.interface(interface);
        let matches = |name: &str, ty: &ComponentEntityType| {
            let item = ours.and_then(|ours| ours.exports.get(name));
            item.is_some_and(|item| ComponentEntityType::is_subtype_of(&item.ty, self.0.as_ref(), ty, types.as_ref()))
        };
        theirs.exports.iter().filter(|(name, item)| !matches(name, &item.ty)).map(|(name, _)| name.as_str()).collect()
    }

    /// An encoded package exports one component type per interface, which exports that interface.
    fn interface(&self, name: &str) -> Option<&ComponentInstanceType> {
        let ComponentEntityType::Type { referenced: ComponentAnyTypeId::Component(wrapper), .. } =
            self.0.component_item_for_export(name)?.ty
        else {
            return None;
        };
        match self.0[wrapper].exports.values().next()?.ty {
            ComponentEntityType::Instance(instance) => Some(&self.0[instance]),
            _ => None,
        }
    }
}
