//! Runs admitted skills: the engine, the compile cache, linking, limits, the broker, turns' logs, the tools and their WASI views.

mod bindings;
mod broker;
mod cache;
mod call;
pub mod compiler;
mod compute_turn;
mod conformity;
mod engine;
mod folder;
mod functions;
mod input;
mod limiter;
mod link;
mod log;
mod output;
mod prompt_escaping;
mod replay;
mod scheduler;
mod tools;
mod wasi;

use std::collections::HashSet;
use std::path::PathBuf;
use std::sync::Arc;

pub use broker::{Broker, Entry, Ledger, Provenance, Signal, Stage};
pub use call::{Call, Fault, Finished, Outcome};
pub use compute_turn::{ComputeTurn, ComputeTurns};
pub use conformity::Mismatch;
pub use input::{Input, Request};
pub use link::Prepared;
pub use log::Log;
pub use output::Output;
pub use prompt_escaping::UntrustedTag;
pub use replay::{Asked, Divergence, Halt, Past, Purpose, ReplayLog, RunTerms, Suspension};

use crate::artifact::{Problem, SkillFile};
use crate::policy::{Admitted, Budget, Limits, may_wait};
use crate::trust::Digest;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Something is wrong with the skill.
    #[error("{0}")]
    Refused(Problem),
    /// Something is wrong with the host. The text gives the cause and the fix.
    #[error("{0}")]
    Host(String),
}

pub struct Options {
    /// The `writ` program, which is run as a child to compile.
    pub compiler: PathBuf,
    pub cache: PathBuf,
    pub pooling: bool,
    pub limits: Limits,
    /// Canonical paths that no mount may hold, or lie in.
    pub protected: Vec<PathBuf>,
}

/// A process has one.
pub struct Sandbox {
    engine: wasmtime::Engine,
    /// For skills that wait. Thousands of their instances may exist at once, and a pool would keep their memory for good.
    unpooled: wasmtime::Engine,
    cache: cache::Cache,
    scheduler: scheduler::Scheduler,
    compiler: PathBuf,
    limits: Arc<Limits>,
    budget: Budget,
    folders: folder::Folders,
}

impl Sandbox {
    pub fn new(Options { compiler, cache, pooling, limits, protected }: Options) -> Result<Self, Error> {
        let engine = engine::build(pooling.then_some(limits.instances))?;
        let unpooled = engine::build(None)?;
        Ok(Self {
            cache: cache::Cache::open(cache, &engine)?,
            scheduler: scheduler::Scheduler::start([&engine, &unpooled])?,
            engine,
            unpooled,
            compiler,
            folders: folder::Folders::new(protected),
            budget: Budget::new(limits.memory_budget),
            limits: Arc::new(limits),
        })
    }

    pub fn limits(&self) -> &Arc<Limits> {
        &self.limits
    }

    pub fn budget(&self) -> &Budget {
        &self.budget
    }

    /// Whether [`load`](Self::load) has something to try.
    pub fn is_compiled(&self, digest: Digest) -> bool {
        self.cache.holds(digest)
    }

    /// Frees the disk of compiled code that is old, or too much, unless it is that of a `needed` file. It blocks.
    pub fn prune_cache(&self, needed: &HashSet<Digest>) {
        if let Err(error) = self.cache.prune(needed) {
            tracing::warn!("cannot prune the compile cache: {error}");
        }
    }

    /// Links a skill from the cache. Never compiles: `None` if it is not there.
    pub fn load(&self, admitted: &Admitted) -> Result<Option<Prepared>, Error> {
        let imported = admitted.manifest().imported_tools();
        let engine = if may_wait(imported) { &self.unpooled } else { &self.engine };
        self.cache.load(engine, admitted).map(|component| link::prepare(&component, admitted)).transpose()
    }

    /// Like [`load`](Self::load), but first compiles the skill in a child process if need be.
    pub async fn prepare(&self, admitted: &Admitted, file: &SkillFile) -> Result<Prepared, Error> {
        assert_eq!(admitted.manifest().digest, file.manifest().digest, "the admitted file is the one compiled");
        if let Some(prepared) = self.load(admitted)? {
            return Ok(prepared);
        }
        let digest = admitted.manifest().digest;
        if admitted.manifest().files.is_empty() {
            self.compile(file.bytes(), digest).await?;
        } else {
            // Skills that differ only in their own files, as those with one Python interpreter do, share an entry.
            let code = file.code();
            let shared = Digest::of(&code);
            self.cache.point(digest, shared)?;
            if let Some(prepared) = self.load(admitted)? {
                return Ok(prepared);
            }
            self.compile(&code, shared).await?;
        }
        self.load(admitted)?.ok_or_else(|| {
            Error::Host(
                "the compiled skill does not load; if writ was upgraded while this process ran, restart it".to_owned(),
            )
        })
    }

    async fn compile(&self, component: &[u8], digest: Digest) -> Result<(), Error> {
        let compiled = self.cache.start_entry()?;
        compiler::compile(&self.compiler, component, compiled.as_file(), &self.limits).await?;
        self.cache.finish_entry(compiled, digest)
    }
}
