//! Keeps the memory of one large message for the next.
//!
//! glibc returns free memory to the kernel once there is twice as much as the largest block that it
//! has ever freed. A message and its decoded copy are just over that, so each call would fault all
//! its pages in again, which takes a third of its time. Freeing one larger block raises the bar.

use std::{
    hint::black_box,
    sync::atomic::{AtomicUsize, Ordering},
};

/// glibc's threshold starts at 128 KiB, and does not follow blocks over 32 MiB.
const SMALLEST_BLOCK: usize = 128 << 10;
const LARGEST_BLOCK: usize = 31 << 20;

/// Prepares the allocator for messages of this size.
pub(crate) fn expect_message(size: usize) {
    static FREED: AtomicUsize = AtomicUsize::new(0);
    let block = size.saturating_mul(2).min(LARGEST_BLOCK);
    if block > SMALLEST_BLOCK && FREED.fetch_max(block, Ordering::Relaxed) < block {
        // Its pages are never touched, so it takes no memory.
        black_box(Vec::<u8>::with_capacity(block));
    }
}
