//! Typed host bindings for the skill contract: its types and its handler here, and each tool in that tool's file.

wasmtime::component::bindgen!({
    path: "wit",
    inline: "package writ:host; world handler-only { export writ:skill/handler@1.0.0; }",
    world: "writ:host/handler-only",
    exports: { default: async },
    additional_derives: [serde::Serialize, serde::Deserialize],
});

pub use self::writ::skill::types;

/// Gives a tool's file `wit`, the bindings of its interface, and `link`, which adds that interface to a linker.
macro_rules! bind_tool {
    ($module:ident, $import:tt) => {
        mod generated {
            wasmtime::component::bindgen!({
                path: "wit",
                interfaces: $import,
                with: { "writ:skill/types": crate::sandbox::bindings::types },
                imports: { default: async | trappable },
                additional_derives: [serde::Serialize, serde::Deserialize],
            });
        }
        pub(in crate::sandbox) use generated::writ::skill::$module as wit;

        pub(super) fn link(linker: &mut wasmtime::component::Linker<Guest>) -> wasmtime::Result<()> {
            wit::add_to_linker::<_, wasmtime::component::HasSelf<_>>(linker, |guest| guest)
        }
    };
}
pub(super) use bind_tool;
