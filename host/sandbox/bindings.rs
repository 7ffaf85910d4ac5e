//! Typed host bindings for the skill contract.

wasmtime::component::bindgen!({
    path: "wit",
    inline: "
        package writ:host;

        world every-tool {
            import writ:skill/kv@1.0.0;
            import writ:skill/progress@1.0.0;
            export writ:skill/handler@1.0.0;
        }
    ",
    world: "writ:host/every-tool",
    imports: { default: async | trappable },
    exports: { default: async },
});

pub use self::writ::skill::{kv, progress, types};
