//! Typed host bindings for the skill contract.

wasmtime::component::bindgen!({
    path: "wit",
    inline: "
        package writ:host;

        world every-tool {
            import writ:skill/a2a-send@1.0.0;
            import writ:skill/fs-read@1.0.0;
            import writ:skill/fs-write@1.0.0;
            import writ:skill/http@1.0.0;
            import writ:skill/kv@1.0.0;
            import writ:skill/llm@1.0.0;
            import writ:skill/progress@1.0.0;
            export writ:skill/handler@1.0.0;
        }
    ",
    world: "writ:host/every-tool",
    imports: { default: async | trappable },
    exports: { default: async },
});

pub use self::writ::skill::{a2a_send, fs_read, fs_write, http, kv, llm, progress, types};
