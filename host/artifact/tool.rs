//! The table of tools.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::a2a::text::excerpt;

/// Calls the macro `$then` with every tool: its type, its interface in `wit/`, and its module in both
/// `policy/capabilities/` and `sandbox/tools/`. All code that lists the tools is generated from this.
macro_rules! with_tools {
    ($then:ident) => {
        $then! {
            A2aSend "a2a-send" a2a_send,
            FsRead "fs-read" fs_read,
            FsWrite "fs-write" fs_write,
            Http "http" http,
            Kv "kv" kv,
            Llm "llm" llm,
            Mcp "mcp" mcp,
            Progress "progress" progress,
        }
    };
}
pub(crate) use with_tools;

macro_rules! define_tools {
    ($($tool:ident $name:literal $module:ident,)*) => {
        /// One interface of the contract that the host implements.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, schemars::JsonSchema)]
        #[schemars(description = "One of the host's tools.")]
        pub enum Tool {
            $(#[serde(rename = $name)] $tool,)*
        }

        impl Tool {
            pub const ALL: [Self; [$($name),*].len()] = [$(Self::$tool),*];

            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$tool => $name,)*
                }
            }
        }

        /// The whole contract, as one file.
        pub const WIT: &str =
            concat!(include_str!("../../wit/skill.wit"), $(include_str!(concat!("../../wit/", $name, ".wit"))),*);
    };
}
with_tools!(define_tools);

impl Tool {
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
