//! Keeps guests from holding the threads that serve requests.
//!
//! A call starts on the thread that admitted it, because most end within microseconds. One that has
//! used up its slice moves to threads of lower priority, where it yields at every tick.

use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::task::Poll;
use std::thread::Thread;
use std::time::{Duration, Instant};

use tokio::runtime::{Handle, Runtime};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;
use wasmtime::{Engine, UpdateDeadline};

use super::{ComputeTurn, Error};

const TICK: Duration = Duration::from_millis(2);
const SLICE: Duration = Duration::from_millis(4);

pub(super) struct Scheduler {
    /// Kept only to be shut down.
    runtime: Option<Runtime>,
    compute: Handle,
    ticker: Thread,
    running: Arc<AtomicUsize>,
}

/// Keeps the ticker going while a guest exists.
struct Running(Arc<AtomicUsize>);

impl Scheduler {
    pub fn start(engines: [&Engine; 2]) -> Result<Self, Error> {
        let failed = |error: std::io::Error| Error::Host(format!("cannot start the sandbox's threads: {error}"));
        let running = Arc::new(AtomicUsize::new(0));
        let engines = engines.map(Engine::weak);
        let guests = running.clone();
        let ticker = std::thread::Builder::new().name("writ-ticker".to_owned()).spawn(move || {
            while engines.iter().all(|engine| engine.upgrade().inspect(Engine::increment_epoch).is_some()) {
                if guests.load(Ordering::SeqCst) == 0 {
                    std::thread::park_timeout(Duration::from_secs(1));
                }
                std::thread::sleep(TICK);
            }
        });
        let ticker = ticker.map_err(failed)?.thread().clone();
        let mut builder = tokio::runtime::Builder::new_multi_thread();
        let runtime = builder
            .thread_name("writ-compute")
            .on_thread_start(lower_priority)
            .enable_time()
            .build()
            .map_err(failed)?;
        Ok(Self { compute: runtime.handle().clone(), runtime: Some(runtime), ticker, running })
    }

    /// Drives a guest to its end. Dropping the future stops the guest. `None` if it panicked after it had moved.
    pub async fn run<T: Send + 'static>(&self, guest: impl Future<Output = T> + Send + 'static) -> Option<T> {
        let running = self.enter();
        let mut guest: Pin<Box<dyn Future<Output = T> + Send>> = Box::pin(async move {
            let _running = running;
            guest.await
        });
        let mut busy = Duration::ZERO;
        let ended_here = poll_fn(|context| {
            let start = Instant::now();
            if let Poll::Ready(output) = guest.as_mut().poll(context) {
                return Poll::Ready(Some(output));
            }
            busy += start.elapsed();
            if busy < SLICE { Poll::Pending } else { Poll::Ready(None) }
        });
        match ended_here.await {
            Some(output) => Some(output),
            None => AbortOnDropHandle::new(self.compute.spawn(guest.in_current_span())).await.ok(),
        }
    }

    /// The threads of lower priority.
    pub fn compute(&self) -> &Handle {
        &self.compute
    }

    fn enter(&self) -> Running {
        if self.running.fetch_add(1, Ordering::SeqCst) == 0 {
            self.ticker.unpark();
        }
        Running(self.running.clone())
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Ordering::SeqCst);
    }
}

impl Drop for Scheduler {
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

/// Makes the guest yield once it has had its slice, and from then on at every tick. That is when it can be moved, timed
/// out or cancelled. Yielding sooner would only keep more instances alive at once.
pub(super) fn yield_after_a_slice<T>(store: &mut wasmtime::Store<T>, turn: ComputeTurn) {
    // The first tick may come at once.
    store.set_epoch_deadline(SLICE.div_duration_f32(TICK) as u64 + 1);
    store.epoch_deadline_callback(move |_| Ok(UpdateDeadline::YieldCustom(1, Box::pin(turn.clone().next_slice()))));
}

/// Only on Linux is a priority the calling thread's own, rather than the whole process's.
pub(super) fn lower_priority() {
    if cfg!(target_os = "linux") && rustix::process::nice(10).is_err() {
        tracing::warn!("cannot lower the priority of the threads that run long calls");
    }
}
