//! What the example programs in `src/bin` share.
#![no_std]

use aya_ebpf::maps::PerCpuArray;

/// Reads a global that the loader sets, which the compiler would otherwise take for a constant.
#[inline(always)]
pub fn setting<T: Copy>(global: &T) -> T {
    // SAFETY: a reference is valid and aligned.
    unsafe { core::ptr::read_volatile(global) }
}

/// Adds to this CPU's counter.
#[inline(always)]
pub fn add(counters: &PerCpuArray<u64>, key: u32, amount: u64) {
    if let Some(counter) = counters.get_ptr_mut(key) {
        // SAFETY: the kernel returned the pointer, and no other CPU writes through it.
        unsafe { *counter += amount }
    }
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    // The verifier refuses this loop, so a program that can panic does not load.
    loop {}
}
