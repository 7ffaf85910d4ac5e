//! The skill contract in `wit/`: which tools there are, and the type of each function.

use std::fmt;
use std::str::FromStr;
use std::sync::LazyLock;

use serde::{Deserialize, Serialize};
use wasmparser::component_types::{ComponentAnyTypeId, ComponentEntityType, ComponentInstanceType};
use wasmparser::types::Types;
use wasmparser::{Validator, WasmFeatures};

use crate::a2a::text::excerpt;

/// What a skill may use: WebAssembly 2.0 and a few plain additions. GC, exceptions, threads, 64-bit
/// memories and component async stay off, because that is where most sandbox bugs have been.
pub const WASM_FEATURES: WasmFeatures = WasmFeatures::WASM2
    .difference(WasmFeatures::GC_TYPES)
    .union(WasmFeatures::MULTI_MEMORY)
    .union(WasmFeatures::TAIL_CALL)
    .union(WasmFeatures::EXTENDED_CONST)
    .union(WasmFeatures::COMPONENT_MODEL);

/// The whole package, as one file.
pub const WIT: &str = concat!(
    include_str!("../../wit/skill.wit"),
    include_str!("../../wit/a2a-send.wit"),
    include_str!("../../wit/fs-read.wit"),
    include_str!("../../wit/fs-write.wit"),
    include_str!("../../wit/http.wit"),
    include_str!("../../wit/kv.wit"),
    include_str!("../../wit/llm.wit"),
    include_str!("../../wit/progress.wit"),
);

/// One interface of the contract that the host implements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Tool {
    A2aSend,
    FsRead,
    FsWrite,
    Http,
    Kv,
    Llm,
    Progress,
}

impl Tool {
    pub const ALL: [Self; 7] =
        [Self::A2aSend, Self::FsRead, Self::FsWrite, Self::Http, Self::Kv, Self::Llm, Self::Progress];

    pub fn name(self) -> &'static str {
        match self {
            Self::A2aSend => "a2a-send",
            Self::FsRead => "fs-read",
            Self::FsWrite => "fs-write",
            Self::Http => "http",
            Self::Kv => "kv",
            Self::Llm => "llm",
            Self::Progress => "progress",
        }
    }

    /// `kv, progress`
    pub fn list(tools: impl IntoIterator<Item = Self>) -> String {
        tools.into_iter().map(Self::name).collect::<Vec<_>>().join(", ")
    }
}

impl FromStr for Tool {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let name = text.trim().replace('_', "-");
        Self::ALL
            .into_iter()
            .find(|tool| tool.name() == name)
            .ok_or_else(|| format!("there is no tool `{}`; the tools are {}", excerpt(text, 64), Self::list(Self::ALL)))
    }
}

impl fmt::Display for Tool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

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
