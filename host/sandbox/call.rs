//! One call: a fresh instance, run to its end under limits that are always on.

use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::Either;
use wasmtime::{FrameInfo, PoolConcurrencyLimitError, Store, Trap, WasmBacktrace};

use super::broker::Ongoing;
use super::limiter::Limiter;
use super::link::Entry;
use super::tools::llm::Replies;
use super::wasi::Wasi;
use super::{Broker, Log, Output, Prepared, Request, Sandbox, UntrustedTag, functions, scheduler};
use crate::a2a::text::excerpt;
use crate::a2a::{Artifact, Failure, Part, State};
use crate::artifact::Size;
use crate::policy::capabilities::progress::Progress;
use crate::policy::{CallLimits, Reservation};

const MAX_HANDLES: usize = 4_096;

pub struct Call {
    pub skill: Arc<Prepared>,
    pub request: Request,
    pub limits: CallLimits,
    pub output: Output,
    pub broker: Broker,
    pub log: Log,
    /// Of its peer's share of the memory budget.
    pub peers_memory: Option<Reservation>,
}

/// How a turn ended, if the skill did not fail.
#[derive(Debug)]
pub enum Outcome {
    Completed { artifacts: Vec<Artifact>, status: Option<String> },
    Reply(Vec<Part>),
    Paused { state: State, question: Vec<Part>, saved: Vec<u8> },
    Rejected(String),
}

/// Why a call failed. The detail goes to the peer, so it holds no backtrace and no path.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{detail}")]
pub struct Fault {
    pub reason: Failure,
    pub detail: String,
}

/// A turn that did not fail.
pub struct Finished {
    pub outcome: Outcome,
    /// The task's output over all its turns.
    pub output_bytes: usize,
    /// The output's share of the memory budget.
    pub held: Reservation,
}

/// All that the host holds for one instance.
pub(super) struct Guest {
    limiter: Limiter,
    pub skill: Arc<Prepared>,
    pub wasi: Option<Box<Wasi>>,
    pub log: Log,
    pub output: Output,
    pub broker: Arc<Broker>,
    pub tag: Option<UntrustedTag>,
    pub replies: Replies,
    /// The `emit` that chunks go on with.
    pub emitting: Option<Ongoing<Progress>>,
}

impl Sandbox {
    /// Dropping the future stops the guest. `slot` is dropped only once the instance is gone.
    pub fn run(&self, call: Call, slot: impl Send + 'static) -> impl Future<Output = Result<Finished, Fault>> {
        let timeout = call.limits.timeout;
        let replay = call.broker.replay.clone();
        // Boxed here, since each future around it would otherwise hold, and copy, two of it.
        let guest = Box::pin(self.instantiate_and_call(call));
        let guest = self.scheduler.run(async move {
            let _slot = slot;
            // Several of wasmtime's past bugs were host panics that a guest could cause.
            AssertUnwindSafe(guest).catch_unwind().await.ok()
        });
        // The timer stops a sleeping guest, and a spinning one at its next yield. It covers start functions too.
        let timer = match replay {
            Some(log) => Either::Left(Box::pin(async move { log.until_out_of_time().await })),
            None => Either::Right(tokio::time::sleep(timeout.duration())),
        };
        async move {
            tokio::select! {
                biased;
                ended = guest => ended.flatten().unwrap_or_else(|| Err(Fault::new(Failure::SkillCrashed, "the skill crashed"))),
                () = timer => Err(Fault::new(Failure::TimeLimit, format!("the skill ran for longer than {timeout}"))),
            }
        }
    }

    fn instantiate_and_call(&self, call: Call) -> impl Future<Output = Result<Finished, Fault>> + Send + use<> {
        let Call { skill, request, limits, output, broker, log, peers_memory } = call;
        let limiter = Limiter { limit: limits.memory, used: self.budget.reserve(), of_peer: peers_memory };
        let broker = Arc::new(broker);
        let (wasi, tag, replies, emitting) = Default::default();
        let guest =
            Guest { limiter, skill: skill.clone(), wasi, log, output, broker: broker.clone(), tag, replies, emitting };
        let mut store = Store::new(skill.engine(), guest);
        store.limiter(|guest| &mut guest.limiter);
        store.set_max_component_handles(MAX_HANDLES);
        // Bounds what the host allocates for one value from the guest, before any check can look at it.
        let output_limit = self.limits.task_output;
        store.set_hostcall_fuel(2 * output_limit.max(self.limits.tool_reply).max(self.limits.task_state).bytes());
        async move {
            scheduler::yield_after_a_slice(&mut store, broker.turn.clone());
            let enter = async {
                match &skill.entry {
                    Entry::Handler(pre) => {
                        let instance = pre.instantiate_async(&mut store).await?;
                        instance.writ_skill_handler().call_run(&mut store, &request.0).await
                    }
                    Entry::Function(pre) => Box::pin(functions::call(&skill, pre, &mut store, request)).await,
                }
            };
            let outcome = tokio::select! {
                biased;
                outcome = enter => outcome,
                fault = broker.fault.wait() => Err(fault.clone().into()),
            };
            let outcome = broker.fault.get().map_or(outcome, |fault| Err(fault.clone().into()));
            broker.replay.iter().for_each(|replay| replay.end(outcome.as_ref().ok()));
            let Guest { mut output, log, wasi, .. } = store.into_data();
            if let Some(wasi) = wasi {
                Box::pin(wasi.finish()).await?;
            }
            let outcome = output.outcome(outcome.map_err(|error| explain(error, &log, output_limit))?).await?;
            let (output_bytes, held) = output.into_usage();
            Ok(Finished { outcome, output_bytes, held })
        }
    }
}

impl Fault {
    pub fn new(reason: Failure, detail: impl Into<String>) -> Self {
        Self { reason, detail: detail.into() }
    }

    pub(super) fn out_of_budget() -> Self {
        Self::new(Failure::Overloaded, "the host has no memory to spare; try again later")
    }

    pub(super) fn too_much_output(limit: Size) -> Self {
        Self::new(Failure::OutputLimit, format!("the skill produced more than {limit} of output"))
    }
}

fn explain(error: wasmtime::Error, log: &Log, output_limit: Size) -> Fault {
    let error = match error.downcast::<Fault>() {
        Ok(fault) => return fault,
        Err(error) => error,
    };
    if error.is::<PoolConcurrencyLimitError>() {
        return Fault::new(Failure::Overloaded, "the host has no free instance; try again later");
    }
    // wasmtime does not export this error's type.
    if error.root_cause().to_string().contains("fuel allocated for hostcalls") {
        return Fault::too_much_output(output_limit);
    }
    // The guest chose the names in its backtrace, so that is for the operator alone.
    let frames = error.downcast_ref::<WasmBacktrace>().into_iter().flat_map(WasmBacktrace::frames);
    let names: String =
        frames.filter_map(FrameInfo::func_name).map(|name| format!("\n  in {}", excerpt(name, 200))).collect();
    log.note_crash(excerpt(&error.root_cause().to_string(), 400) + &names);
    let detail = match error.downcast_ref::<Trap>() {
        Some(Trap::StackOverflow) => "the skill overflowed its stack",
        _ => "the skill crashed",
    };
    Fault::new(Failure::SkillCrashed, detail)
}
