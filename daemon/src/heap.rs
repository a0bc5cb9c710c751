//! glibc's allocator, held to what a mostly idle service needs.
#![expect(unsafe_code, reason = "an allocator")]

use std::alloc::{GlobalAlloc, Layout, System};

/// The block sizes that glibc caches in each thread, less those too small to be worth rounding.
const CACHED: std::ops::RangeInclusive<usize> = 128..=1024;
const BLOCK_HEADER: usize = size_of::<usize>();

/// glibc keeps seven freed blocks of each of 64 sizes for every thread. A burst of threads would
/// spread the heap over several times what is in use, so this asks for few sizes.
struct FewSizes;

#[global_allocator]
static HEAP: FewSizes = FewSizes;

fn rounded(layout: Layout) -> Layout {
    match layout.size() + BLOCK_HEADER {
        block if CACHED.contains(&block) => {
            let size = block.next_power_of_two() - BLOCK_HEADER;
            Layout::from_size_align(size, layout.align()).unwrap_or(layout)
        }
        _ => layout,
    }
}

// SAFETY: each block is one of `System`'s, which is always given the same rounded layout for it.
unsafe impl GlobalAlloc for FewSizes {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: rounding makes no size zero.
        unsafe { System.alloc(rounded(layout)) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        unsafe { System.alloc_zeroed(rounded(layout)) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the caller got it from us with this layout.
        unsafe { System.dealloc(block, rounded(layout)) }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller vouches for the block and the size. No more is copied than both hold.
        unsafe {
            let wanted = Layout::from_size_align_unchecked(size, layout.align());
            if rounded(wanted) == rounded(layout) {
                return block;
            }
            if size > *CACHED.end() {
                return System.realloc(block, rounded(layout), size);
            }
            // glibc's own would take the heap's lock, and leave pieces of every size in the cache.
            let moved = self.alloc(wanted);
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(block, size.min(layout.size()));
                self.dealloc(block, layout);
            }
            moved
        }
    }
}

/// glibc gives each thread an arena of its own, and cannot hand those back whole.
pub fn use_one_arena() {
    // SAFETY: takes no pointer.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
        // Freed blocks then merge at once, so what lasts ends up on fewer pages.
        libc::mallopt(libc::M_MXFAST, 0);
    }
}

pub fn return_free_memory() {
    // SAFETY: takes no pointer.
    unsafe { libc::malloc_trim(0) };
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn blocks_keep_their_bytes_as_they_grow_and_shrink(sizes in vec(1..1500_usize, 1..40)) {
            let mut blocks = [Vec::new(), Vec::new(), Vec::new()];
            let pattern = |at: usize| (at % 251) as u8;
            for (size, which) in sizes.into_iter().zip((0..3).cycle()) {
                let block = &mut blocks[which];
                block.reserve_exact(size.saturating_sub(block.len()));
                block.extend((block.len()..size).map(pattern));
                block.truncate(size);
                block.shrink_to_fit();
                for block in &blocks {
                    prop_assert!(block.iter().copied().eq((0..block.len()).map(pattern)));
                }
            }
        }
    }
}
