//! Holds an instance to its memory limit, summed over all its memories and tables.

use wasmtime::ResourceLimiter;

use super::Fault;
use super::engine::{MAX_CORE_INSTANCES, MAX_MEMORIES, MAX_TABLE_ELEMENTS, MAX_TABLES};
use crate::a2a::Failure;
use crate::artifact::Size;
use crate::policy::Reservation;

pub(super) struct Limiter {
    pub limit: Size,
    pub used: Reservation,
    pub of_peer: Option<Reservation>,
}

impl Limiter {
    /// Growth past a limit ends the call, so that the task fails with the true reason instead of
    /// with whatever the guest's allocator does next.
    fn take(&mut self, bytes: usize) -> wasmtime::Result<bool> {
        if bytes > self.limit.bytes() - self.used.bytes() {
            return Err(Fault::new(
                Failure::MemoryLimit,
                format!("the skill needed more than {} of memory", self.limit),
            )
            .into());
        }
        if !self.of_peer.as_mut().is_none_or(|share| share.grow(bytes)) || !self.used.grow(bytes) {
            return Err(Fault::out_of_budget().into());
        }
        Ok(true)
    }
}

// Nothing is given back in `memory_grow_failed`: wasmtime also calls it for growth that it never asked
// about, so a guest could be refunded memory that it still holds. Growth that would fail is refused here.
impl ResourceLimiter for Limiter {
    fn memory_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> wasmtime::Result<bool> {
        if desired <= self.limit.bytes() && maximum.is_some_and(|maximum| desired > maximum) {
            return Ok(false);
        }
        self.take(desired - current)
    }

    fn table_growing(&mut self, current: usize, desired: usize, maximum: Option<usize>) -> wasmtime::Result<bool> {
        if desired > maximum.unwrap_or(usize::MAX).min(MAX_TABLE_ELEMENTS) {
            return Ok(false);
        }
        self.take((desired - current) * size_of::<usize>())
    }

    fn instances(&self) -> usize {
        MAX_CORE_INSTANCES as usize
    }

    fn tables(&self) -> usize {
        MAX_TABLES as usize
    }

    fn memories(&self) -> usize {
        MAX_MEMORIES as usize
    }
}
