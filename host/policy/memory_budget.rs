//! A budget of memory. A server has one for request bodies, guest memory and output, and one for each peer's share of that.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::a2a::{Reason, Refusal};
use crate::artifact::Size;

#[derive(Clone)]
pub struct Budget {
    free: Arc<AtomicUsize>,
}

/// Bytes taken from the budget, and given back on drop.
pub struct Reservation {
    budget: Budget,
    bytes: usize,
}

impl Budget {
    pub fn new(size: Size) -> Self {
        Self { free: Arc::new(AtomicUsize::new(size.bytes())) }
    }

    pub fn free(&self) -> usize {
        self.free.load(Ordering::Relaxed)
    }

    /// An empty reservation, to be grown.
    pub fn reserve(&self) -> Reservation {
        Reservation { budget: self.clone(), bytes: 0 }
    }
}

impl Reservation {
    /// False, with nothing taken, if the budget has less than `bytes` left.
    #[must_use]
    pub fn grow(&mut self, bytes: usize) -> bool {
        let taken =
            self.budget.free.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |free| free.checked_sub(bytes)).is_ok();
        if taken {
            self.bytes += bytes;
        }
        taken
    }

    /// Like [`grow`](Self::grow), for a call that can still be refused.
    pub fn take(&mut self, bytes: usize) -> Result<(), Refusal> {
        if self.grow(bytes) { Ok(()) } else { Err(out_of_memory()) }
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Takes over `other`'s bytes, to give them back later.
    pub fn absorb(&mut self, mut other: Self) {
        self.bytes += std::mem::take(&mut other.bytes);
    }
}

pub fn out_of_memory() -> Refusal {
    Reason::Overloaded.because("the host has no memory to spare; try again later")
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.budget.free.fetch_add(self.bytes, Ordering::Relaxed);
    }
}
