//! wasmtime's settings. The server and the compiler's process must agree on them, so both come here.

use wasmtime::{Config, Enabled, Engine, PoolingAllocationConfig, Strategy, WasmBacktraceDetails, WasmFeatures};

use super::Error;
use crate::artifact::WASM_FEATURES;

// What one skill may be made of. The pool holds this much for every slot, so no skill can use up another's.
pub(super) const MAX_CORE_INSTANCES: u32 = 200;
pub(super) const MAX_MEMORIES: u32 = 4;
pub(super) const MAX_TABLES: u32 = 16;
pub(super) const MAX_TABLE_ELEMENTS: usize = 100_000;
const MAX_METADATA_BYTES: usize = 10 << 20;

/// An engine with a pool of `slots` instances. Without one, or where the address space for it cannot be
/// reserved, each instance maps its own memory, which is slower and just as safe.
pub(super) fn build(slots: Option<u32>) -> Result<Engine, Error> {
    if let Some(slots) = slots {
        match Engine::new(config().allocation_strategy(pool(slots))) {
            Ok(engine) => return Ok(engine),
            Err(error) => tracing::warn!("cannot reserve the instance pool, so calls will be slower: {error}"),
        }
    }
    Engine::new(&config()).map_err(|error| Error::Host(format!("cannot start the WebAssembly engine: {error}")))
}

fn config() -> Config {
    let mut config = Config::new();
    config
        .strategy(Strategy::Cranelift)
        .wasm_features(WasmFeatures::all(), false)
        .wasm_features(WASM_FEATURES, true)
        .concurrency_support(false)
        .epoch_interruption(true)
        // Pooled stacks pass from one guest to the next.
        .async_stack_zeroing(true)
        // The default reads the environment.
        .wasm_backtrace_details(WasmBacktraceDetails::Disable);
    config
}

fn pool(slots: u32) -> PoolingAllocationConfig {
    let mut pool = PoolingAllocationConfig::new();
    pool.total_component_instances(slots)
        .total_stacks(slots)
        .total_core_instances(slots * MAX_CORE_INSTANCES)
        .total_memories(slots * MAX_MEMORIES)
        .total_tables(slots * MAX_TABLES)
        .max_core_instances_per_component(MAX_CORE_INSTANCES)
        .max_memories_per_component(MAX_MEMORIES)
        .max_memories_per_module(MAX_MEMORIES)
        .max_tables_per_component(MAX_TABLES)
        .max_tables_per_module(MAX_TABLES)
        .table_elements(MAX_TABLE_ELEMENTS)
        .max_component_instance_size(MAX_METADATA_BYTES)
        .max_core_instance_size(MAX_METADATA_BYTES)
        // Finding the few dirty pages and clearing them in place beats unmapping them and faulting them back in.
        .pagemap_scan(Enabled::Auto)
        .linear_memory_keep_resident(2 << 20)
        .table_keep_resident(64 << 10)
        // This much is cleared for every call, used or not.
        .async_stack_keep_resident(32 << 10);
    pool
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Cargo unifies features, so another dependency could otherwise switch one of these on.
    #[test]
    fn the_engine_takes_exactly_the_features_that_admission_checks() {
        let features = build(None).unwrap().get_wasm_features();
        assert_eq!(features, WASM_FEATURES);
        let risky = WasmFeatures::GC
            | WasmFeatures::FUNCTION_REFERENCES
            | WasmFeatures::THREADS
            | WasmFeatures::MEMORY64
            | WasmFeatures::EXCEPTIONS
            | WasmFeatures::CM_ASYNC
            | WasmFeatures::CM_IMPLEMENTS;
        assert!(!features.intersects(risky));
    }
}
