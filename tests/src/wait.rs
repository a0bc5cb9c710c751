//! Waiting for a condition in place of a fixed time.

use std::{
    fs,
    sync::LazyLock,
    thread::sleep,
    time::{Duration, Instant},
};

/// Longer than a file must be absent to count as deleted.
pub const DELETION_GRACE: Duration = Duration::from_millis(2500);

pub(crate) fn is_emulated() -> bool {
    static EMULATED: LazyLock<bool> =
        LazyLock::new(|| fs::read_to_string("/proc/cpuinfo").is_ok_and(|cpu| cpu.contains("QEMU")));
    *EMULATED
}

/// How long anything may take before the test fails.
pub fn patience() -> Duration {
    Duration::from_secs(if is_emulated() { 150 } else { 30 })
}

/// Between frames of steady traffic. Each step of the daemon takes about as much longer in a guest.
pub(crate) fn pause_in_traffic() -> Duration {
    Duration::from_micros(if is_emulated() { 1500 } else { 100 })
}

/// Whether `condition` came true in time. Polls ever more slowly, to leave the processor to others.
pub(crate) fn poll(mut condition: impl FnMut() -> bool) -> bool {
    let start = Instant::now();
    while !condition() {
        if start.elapsed() > patience() {
            return false;
        }
        sleep((start.elapsed() / 8).clamp(Duration::from_millis(1), Duration::from_millis(250)));
    }
    true
}

#[track_caller]
pub fn eventually(what: &str, condition: impl FnMut() -> bool) {
    assert!(poll(condition), "timed out waiting until {what}");
}

#[track_caller]
pub fn eventually_equal<T: PartialEq + std::fmt::Debug>(
    what: &str,
    expected: &T,
    mut read: impl FnMut() -> T,
) {
    if !poll(|| read() == *expected) {
        assert_eq!(read(), *expected, "timed out waiting until {what}");
    }
}

#[track_caller]
pub fn throughout(period: Duration, what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    loop {
        let elapsed = start.elapsed();
        assert!(condition(), "after {elapsed:?}, no longer true: {what}");
        if elapsed >= period {
            return;
        }
        sleep(Duration::from_millis(50));
    }
}
