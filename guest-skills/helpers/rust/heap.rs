//! Takes a call's first 64 KiB from memory that the instance starts with. Rust's own allocator begins by growing the
//! memory, which costs the host two system calls for every instance.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::{Cell, UnsafeCell};

const BYTES: usize = 64 << 10;

/// What it hands out is not used again: the instance ends with its call.
struct Heap {
    used: Cell<usize>,
    bytes: UnsafeCell<[u8; BYTES]>,
}

#[global_allocator]
static HEAP: Heap = Heap { used: Cell::new(0), bytes: UnsafeCell::new([0; BYTES]) };

// SAFETY: an instance has one thread.
unsafe impl Sync for Heap {}

impl Heap {
    fn start(&self) -> *mut u8 {
        self.bytes.get().cast()
    }

    fn holds(&self, block: *mut u8) -> bool {
        block.addr().wrapping_sub(self.start().addr()) < BYTES
    }
}

// SAFETY: blocks from `bytes` are aligned and never overlap, and all others are the system's.
unsafe impl GlobalAlloc for Heap {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let offset = (self.start().addr() + self.used.get()).next_multiple_of(layout.align()) - self.start().addr();
        if layout.size() > BYTES.saturating_sub(offset) {
            return unsafe { System.alloc(layout) };
        }
        self.used.set(offset + layout.size());
        unsafe { self.start().add(offset) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        if !self.holds(block) {
            unsafe { System.dealloc(block, layout) }
        }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        unsafe {
            if !self.holds(block) {
                return System.realloc(block, layout, size);
            }
            let moved = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(block, layout.size().min(size));
            }
            moved
        }
    }
}
