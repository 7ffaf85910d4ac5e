//! `wasi:io/poll`. What is ready first is a matter of chance, so a turn that keeps a log logs it, and a replay waits for
//! exactly what was ready before.

use wasmtime::component::Resource;
use wasmtime_wasi::p2::DynPollable;
use wasmtime_wasi::p2::bindings::io::poll::{Host, HostPollable};

use super::Wasi;
use crate::sandbox::replay::Input;

impl Host for Wasi {
    async fn poll(&mut self, pollables: Vec<Resource<DynPollable>>) -> wasmtime::Result<Vec<u32>> {
        // With one thing to wait for, there is nothing to choose.
        let Some(log) = self.replay.clone().filter(|_| pollables.len() > 1) else { return self.wait(pollables).await };
        let logged = log.recall::<Vec<u32>>(Input::Poll);
        // Another build may wait for fewer things.
        let Some(ready) = logged.filter(|ready| ready.iter().all(|place| (*place as usize) < pollables.len())) else {
            return Ok(log.note(Input::Poll, self.wait(pollables).await?));
        };
        for place in &ready {
            self.wait(vec![Resource::new_borrow(pollables[*place as usize].rep())]).await?;
        }
        Ok(ready)
    }
}

impl HostPollable for Wasi {
    async fn block(&mut self, pollable: Resource<DynPollable>) -> wasmtime::Result<()> {
        if self.replay.is_none() {
            return self.table.block(pollable).await;
        }
        self.wait(vec![pollable]).await.map(drop)
    }

    async fn ready(&mut self, pollable: Resource<DynPollable>) -> wasmtime::Result<bool> {
        let Some(log) = self.replay.clone() else { return self.table.ready(pollable).await };
        match log.recall(Input::IsReady) {
            Some(true) => self.block(pollable).await.map(|()| true),
            Some(false) => Ok(false),
            None => Ok(log.note(Input::IsReady, self.table.ready(pollable).await?)),
        }
    }

    fn drop(&mut self, pollable: Resource<DynPollable>) -> wasmtime::Result<()> {
        self.timers.remove(&pollable.rep());
        HostPollable::drop(&mut self.table, pollable)
    }
}

impl Wasi {
    /// A guest that waits for nothing but timers is asleep.
    async fn wait(&mut self, pollables: Vec<Resource<DynPollable>>) -> wasmtime::Result<Vec<u32>> {
        // `None` sorts first.
        let wake = pollables.iter().map(|pollable| self.timers.get(&pollable.rep()).copied()).min().flatten();
        let Some((log, wake)) = self.replay.as_ref().zip(wake) else { return self.table.poll(pollables).await };
        tokio::select! {
            biased;
            never = log.rest_until(wake) => match never {},
            ready = self.table.poll(pollables) => ready,
        }
    }
}
