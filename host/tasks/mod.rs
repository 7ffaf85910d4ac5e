//! A call's life: admit, run, record, pause and resume. Knows no dialect and no HTTP.

mod admit;
mod bell;
mod cancel;
mod gate;
mod history;
mod journal;
mod library;
mod read;
mod tally;
mod turn;
mod upkeep;

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use tally::Attempt;

use crate::a2a::{Answer, Call, Reason, Refusal, Reply, SendRequest, TaskId};
use crate::policy::{Caller, Limits, Permit, Policy};
use crate::sandbox::{Reservation, Sandbox};
use crate::store::{self, LivePolicy, Store};

/// Takes what a guest wrote to stdout and stderr, not yet escaped.
pub type LogSink = fn(&Permit, TaskId, &str);

pub struct Tasks {
    store: Arc<dyn Store>,
    policy: Arc<LivePolicy>,
    sandbox: Arc<Sandbox>,
    limits: Arc<Limits>,
    gate: gate::Gate,
    library: library::Library,
    tally: tally::Tally,
    bells: bell::Bells,
    log: LogSink,
    /// Each send runs here, apart from its connection, so that hanging up stops nothing.
    sends: TaskTracker,
    /// Ends the calls that a drain has waited for in vain.
    stopping: CancellationToken,
    disk_is_low: AtomicBool,
}

impl Tasks {
    pub async fn new(store: Arc<dyn Store>, sandbox: Arc<Sandbox>, log: LogSink) -> store::Result<Arc<Self>> {
        let limits = sandbox.limits().clone();
        Ok(Arc::new(Self {
            policy: Arc::new(LivePolicy::load(store.clone()).await?),
            gate: gate::Gate::new(limits.clone()),
            library: library::Library::new(store.clone(), sandbox.clone()),
            tally: tally::Tally::new(store.clone()),
            store,
            sandbox,
            limits,
            log,
            bells: bell::Bells::default(),
            sends: TaskTracker::new(),
            stopping: CancellationToken::new(),
            disk_is_low: AtomicBool::new(false),
        }))
    }

    pub async fn policy(&self) -> Result<Arc<Policy>, Refusal> {
        Ok(self.policy.current().await?)
    }

    pub fn limits(&self) -> &Limits {
        &self.limits
    }

    /// An empty share of the memory budget, for one request and its reply.
    pub fn reserve(&self) -> Reservation {
        self.sandbox.budget().reserve()
    }

    /// Counts one request against its caller's rate, before its body is read.
    pub fn check_rate(&self, policy: &Policy, caller: &Caller) -> Result<(), Refusal> {
        policy.standing(caller)?.1.map_or(Ok(()), |peer| self.gate.check_rate(peer))
    }

    /// Records a refusal that happened before the call got here.
    pub async fn note_refusal(&self, attempt: Attempt, refusal: &Refusal) {
        if let Ok(policy) = self.policy.current().await {
            self.tally.note(&policy, attempt, Some(refusal.reason)).await;
        }
    }

    /// Carries out one call. `held` pays for the request, and grows to pay for the reply.
    pub async fn call(self: &Arc<Self>, caller: &Caller, call: Call, held: &mut Reservation) -> Result<Reply, Refusal> {
        let (event, reply) = match call {
            Call::Send(request) => return self.send(caller, *request, held).await.map(Reply::Sent),
            Call::CancelTask { id } => match self.cancel(caller, &id, held).await {
                // It has records of its own.
                Ok(task) => return Ok(Reply::Task(task)),
                Err(refusal) => (cancel::CANCEL, Err(refusal)),
            },
            Call::GetTask { id, history_length } => {
                ("tasks/get", self.get(caller, &id, history_length, held).await.map(Reply::Task))
            }
        };
        let refused = reply.as_ref().err().map(|refusal| refusal.reason);
        self.tally.note(&*self.policy().await?, Attempt::by(caller, event), refused).await;
        reply
    }

    async fn send(
        self: &Arc<Self>,
        caller: &Caller,
        request: SendRequest,
        held: &mut Reservation,
    ) -> Result<Answer, Refusal> {
        let (tasks, caller, mut paid) = (self.clone(), caller.clone(), std::mem::replace(held, self.reserve()));
        let (reply, answered) = oneshot::channel();
        self.sends.spawn(async move {
            let mut attempt = Attempt::by(&caller, turn::SEND);
            let answer = match tasks.admit(caller, request, &mut attempt, &mut paid).await {
                Ok(turn) => tasks.run(turn, &mut paid).await,
                Err(refusal) => Err(refusal),
            };
            if let Err(refusal) = &answer {
                tasks.note_refusal(attempt, refusal).await;
            }
            // The caller may have hung up.
            let _ = reply.send((answer, paid));
        });
        let (answer, paid) =
            answered.await.map_err(|_| Reason::Internal.because("the host failed; tell its operator"))?;
        held.absorb(paid);
        answer
    }
}

/// Nothing here leaves its data half-changed, so a panic elsewhere is no reason to stop.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
