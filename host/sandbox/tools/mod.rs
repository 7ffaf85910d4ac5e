//! The tools, one file each. A tool turns its arguments into an action, hands that to the broker, and does the work with
//! the handle that it gets back.

pub(super) mod files;

use wasmtime::component::Linker;

use super::call::Guest;
use crate::artifact::{Tool, with_tools};

macro_rules! link_tools {
    ($($tool:ident $name:literal $module:ident,)*) => {
        $(pub(super) mod $module;)*

        pub(super) fn link(tool: Tool, linker: &mut Linker<Guest>) -> wasmtime::Result<()> {
            match tool {
                $(Tool::$tool => $module::link(linker),)*
            }
        }
    };
}
with_tools!(link_tools);
