//! A call's life: admit, run, record, stream, pause, suspend, resume, cancel, push. Knows no dialect and no HTTP.

mod admit;
mod audit_aggregator;
mod cancel;
mod comparison;
mod delivery;
mod drafting;
mod first_readings;
mod history;
mod journal;
mod library;
mod load_limits;
mod lost;
mod metrics;
mod operator_webhook;
mod read;
mod receipt;
mod repeat;
mod resent;
mod result;
mod resume;
mod send;
mod spans;
mod supervisor;
mod suspension;
mod task_notifier;
mod timeline;
mod turn;
mod upkeep;
mod watch;
mod webhooks;

use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub use audit_aggregator::Attempt;
pub use comparison::{Course, TurnComparison};
pub use metrics::Minute;
pub use operator_webhook::OperatorWebhook;
pub use timeline::{Step, TurnLog};
pub use watch::Watch;

use crate::a2a::{Call, Dialect, Refusal, Reply, TaskId, Timestamp};
use crate::client::Client;
use crate::policy::{Caller, Limits, Permit, Policy, Reservation};
use crate::sandbox::Sandbox;
use crate::store::{LivePolicy, Store};

/// The target of the span and the log line of each call.
pub const CALL_LOG: &str = "writ::call";

/// Takes what a guest wrote to stdout and stderr, not yet escaped.
pub type LogSink = fn(&Permit, TaskId, &str);

/// What a call comes back with.
#[expect(clippy::large_enum_variant, reason = "nearly every call ends in a reply, and a box would cost each one")]
pub enum Served {
    Reply(Reply),
    Stream(Box<Watch>),
    /// The caller may have the extended card.
    Card(Dialect),
}

pub struct Tasks {
    store: Arc<Store>,
    client: Arc<Client>,
    policy: Arc<LivePolicy>,
    sandbox: Arc<Sandbox>,
    limits: Arc<Limits>,
    load_limits: load_limits::LoadLimits,
    library: library::Library,
    aggregator: audit_aggregator::AuditAggregator,
    metrics: Arc<metrics::Metrics>,
    /// Set if they are exported.
    spans: OnceLock<Arc<spans::Spans>>,
    notifier: task_notifier::TaskNotifier,
    log: LogSink,
    /// Each send runs here, apart from its connection, so that hanging up stops nothing.
    sends: TaskTracker,
    /// Cancellations on their way to peers.
    remote_cancels: TaskTracker,
    /// Suspends the durable calls.
    draining: CancellationToken,
    /// Ends the calls that a drain has waited for in vain.
    stopping: CancellationToken,
    /// Ends the streams that are still open once no call is left.
    drained: CancellationToken,
    disk_is_low: AtomicBool,
    /// Any other process must wake the tasks that it waits for by itself.
    is_server: AtomicBool,
    task_is_due: Notify,
    /// When the operator was last told that a task could not be resumed.
    warned_of_delay: Mutex<Option<std::time::Instant>>,
    /// Turns whose end could not be written, each with its deadline. They are ended once the store is back.
    abandoned: Mutex<Vec<(TaskId, Timestamp)>>,
}

impl Tasks {
    pub fn new(client: Arc<Client>, sandbox: Arc<Sandbox>, log: LogSink) -> Arc<Self> {
        let store = client.store.clone();
        let limits = sandbox.limits().clone();
        let metrics = Arc::new(metrics::Metrics::new());
        Arc::new(Self {
            policy: client.policy.clone(),
            load_limits: load_limits::LoadLimits::new(limits.clone()),
            library: library::Library::new(store.clone(), sandbox.clone()),
            aggregator: audit_aggregator::AuditAggregator::new(store.clone(), metrics.clone()),
            metrics,
            store,
            client,
            sandbox,
            limits,
            log,
            spans: OnceLock::new(),
            notifier: task_notifier::TaskNotifier::default(),
            sends: TaskTracker::new(),
            remote_cancels: TaskTracker::new(),
            draining: CancellationToken::new(),
            stopping: CancellationToken::new(),
            drained: CancellationToken::new(),
            disk_is_low: AtomicBool::new(false),
            is_server: AtomicBool::new(false),
            task_is_due: Notify::new(),
            warned_of_delay: Mutex::default(),
            abandoned: Mutex::default(),
        })
    }

    pub async fn policy(&self) -> Result<Arc<Policy>, Refusal> {
        Ok(self.policy.current().await?)
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    pub async fn close_mcp_sessions(&self) {
        self.client.close_mcp_sessions().await;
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
        policy.standing(caller)?.1.map_or(Ok(()), |peer| self.load_limits.check_rate(peer, caller.owner()))
    }

    /// Records a refusal that happened before the call got here.
    pub async fn note_refusal(&self, attempt: &Attempt, refusal: &Refusal) {
        match self.policy.current().await {
            Ok(policy) => self.aggregator.note(&policy, attempt, Some(refusal.reason)).await,
            Err(_) => self.count_refusal(refusal),
        }
    }

    /// For one that is not recorded, since it names no agent or costs a stranger nothing.
    pub fn count_refusal(&self, refusal: &Refusal) {
        self.metrics.refused(refusal.reason);
    }

    /// Carries out one call. `held` pays for the request, and grows to pay for the reply.
    pub async fn call(
        self: &Arc<Self>,
        caller: &Caller,
        call: Call,
        held: &mut Reservation,
    ) -> Result<Served, Refusal> {
        let attempt = &Attempt::by(caller, call.event());
        let changes_something = matches!(call, Call::CancelTask { .. } | Call::SetPush(..) | Call::DeletePush { .. });
        let replied = |reply: Result<Reply, Refusal>| reply.map(Served::Reply);
        let served = match call {
            Call::Send(request) => return self.send(caller, request, held).await,
            Call::GetTask { id, history_length } => {
                replied(self.get(caller, &id, history_length, held).await.map(Reply::Task))
            }
            Call::ListTasks(query) => replied(self.list(caller, query, held).await.map(Reply::Tasks)),
            Call::CancelTask { id } => replied(self.cancel(caller, &id, attempt, held).await.map(Reply::Task)),
            Call::Subscribe { id } => self.subscribe(caller, &id).await.map(Served::Stream),
            Call::SetPush(config, dialect) => {
                replied(self.set_webhook(caller, *config, dialect, attempt).await.map(Reply::Push))
            }
            Call::GetPush { task, id } => replied(self.webhook(caller, &task, id.as_deref()).await.map(Reply::Push)),
            Call::ListPushes { task } => {
                replied(self.webhooks(caller, &task).await.map(|configs| Reply::Pushes { configs }))
            }
            Call::DeletePush { task, id } => {
                replied(self.delete_webhook(caller, &task, id, attempt).await.map(|()| Reply::Deleted {}))
            }
            Call::ExtendedCard(dialect) => caller.check_is_known().map(|()| Served::Card(dialect)),
        };
        let refused = served.as_ref().err().map(|refusal| refusal.reason);
        // A change is committed with a record of its own.
        if refused.is_some() || !changes_something {
            self.aggregator.note(&*self.policy().await?, attempt, refused).await;
        }
        served
    }
}

/// Nothing here leaves its data half-changed, so a panic elsewhere is no reason to stop.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
