//! A guest's clocks. In a turn that keeps a log, each reading is logged, and timers run by the turn's own clock.

use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use wasmtime::component::Resource;
use wasmtime_wasi::HostWallClock;
use wasmtime_wasi::clocks::WasiClocksCtxView;
use wasmtime_wasi::p2::bindings::clocks::monotonic_clock;
use wasmtime_wasi::p2::{DynPollable, Pollable, subscribe};

use super::Wasi;
use crate::sandbox::replay::{Input, ReplayLog};

#[derive(Clone)]
pub(super) struct WallClock(pub Option<Arc<ReplayLog>>);

struct Timer {
    log: Arc<ReplayLog>,
    wake: u64,
    has_yielded: bool,
}

impl HostWallClock for WallClock {
    fn resolution(&self) -> Duration {
        Duration::from_nanos(1)
    }

    fn now(&self) -> Duration {
        let now = || UNIX_EPOCH.elapsed().unwrap_or_default();
        self.0.as_ref().map_or_else(now, |log| log.observe(Input::WallClock, now))
    }
}

impl Wasi {
    fn stock_clocks(&mut self) -> WasiClocksCtxView<'_> {
        WasiClocksCtxView { ctx: self.context.clocks(), table: &mut self.table }
    }
}

impl monotonic_clock::Host for Wasi {
    fn now(&mut self) -> wasmtime::Result<u64> {
        let Some(log) = &self.replay else { return self.stock_clocks().now() };
        Ok(log.recall(Input::MonotonicClock).unwrap_or_else(|| log.note(Input::MonotonicClock, log.now())))
    }

    fn resolution(&mut self) -> wasmtime::Result<u64> {
        Ok(1)
    }

    fn subscribe_instant(&mut self, wake: u64) -> wasmtime::Result<Resource<DynPollable>> {
        let Some(log) = self.replay.clone() else { return self.stock_clocks().subscribe_instant(wake) };
        let timer = self.table.push(Timer { log, wake, has_yielded: false })?;
        let pollable = subscribe(&mut self.table, timer)?;
        self.timers.insert(pollable.rep(), wake);
        Ok(pollable)
    }

    fn subscribe_duration(&mut self, duration: u64) -> wasmtime::Result<Resource<DynPollable>> {
        if self.replay.is_none() {
            return self.stock_clocks().subscribe_duration(duration);
        }
        let wake = self.now()?.saturating_add(duration);
        self.subscribe_instant(wake)
    }
}

#[async_trait::async_trait]
impl Pollable for Timer {
    async fn ready(&mut self) {
        // A guest that polls with no timeout must not starve what it polls for.
        if !std::mem::replace(&mut self.has_yielded, true) {
            tokio::task::yield_now().await;
        }
        while let Some(left @ 1..) = self.wake.checked_sub(self.log.now()) {
            tokio::time::sleep(Duration::from_nanos(left)).await;
        }
    }
}
