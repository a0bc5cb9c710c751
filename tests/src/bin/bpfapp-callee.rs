//! A target for uprobes: for each number on its input, it makes some calls and prints a line.

#![expect(unsafe_code, reason = "a probe needs a symbol with a known name")]

use std::{hint::black_box, io};

use nix::unistd::{Pid, getsid};

// SAFETY: no other symbol has this name.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn probed_a(n: u64) -> u64 {
    n * 2
}

// SAFETY: no other symbol has this name.
#[unsafe(no_mangle)]
#[inline(never)]
extern "C" fn probed_b(n: u64) -> u64 {
    n * 3
}

fn main() {
    println!("ready");
    for line in io::stdin().lines() {
        let n: u32 = line.unwrap().parse().unwrap();
        let sum = probed_a(black_box(n.into())) + probed_b(black_box(u64::from(n) + 1000));
        let _ = getsid(Some(Pid::from_raw(n.cast_signed())));
        println!("{sum}");
    }
}
