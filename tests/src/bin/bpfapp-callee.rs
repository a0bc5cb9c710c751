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

/// The kernel counts this up while the USDT probe is in use.
#[cfg(target_arch = "x86_64")]
// SAFETY: the section holds only such counters.
#[unsafe(link_section = ".probes")]
static SEMAPHORE: std::sync::atomic::AtomicU16 = std::sync::atomic::AtomicU16::new(0);

/// Two sites of the USDT probe `callee:number`, which have `n` in a register and in memory.
#[cfg(target_arch = "x86_64")]
fn fire_usdt(n: u64) {
    macro_rules! site {
        ($arguments:literal, $value:expr) => {
            // SAFETY: the code is one `nop`; the rest describes it.
            unsafe {
                std::arch::asm!(
                    "2: nop",
                    ".pushsection .note.stapsdt, \"\", @note",
                    ".balign 4",
                    ".4byte 8, 4f - 3f, 3",
                    ".asciz \"stapsdt\"",
                    "3: .8byte 2b, 0, {semaphore}",
                    concat!(".asciz \"callee\", \"number\", \"", $arguments, "\""),
                    "4: .balign 4",
                    ".popsection",
                    in(reg) $value,
                    semaphore = sym SEMAPHORE,
                    options(att_syntax, readonly),
                )
            }
        };
    }
    if black_box(&SEMAPHORE).load(std::sync::atomic::Ordering::Relaxed) > 0 {
        site!("8@{0} 4@$1", n);
        site!("8@({0}) -4@$-7", &raw const n);
    }
}

fn main() {
    println!("ready");
    for line in io::stdin().lines() {
        let n: u32 = line.unwrap().parse().unwrap();
        let sum = probed_a(black_box(n.into())) + probed_b(black_box(u64::from(n) + 1000));
        let _ = getsid(Some(Pid::from_raw(n.cast_signed())));
        #[cfg(target_arch = "x86_64")]
        fire_usdt(n.into());
        println!("{sum}");
    }
}
