//! Probes of kernel functions, and tracers that watch the whole machine.
//! Run this only in a throwaway machine, with `scripts/guest`.

mod kernel_probes;
mod memory;
mod more_hooks;
mod tracers;
