//! What `/proc` says of a process.

use std::fs;

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Process(pub u32);

impl Process {
    pub fn signal(self, signal: Signal) {
        kill(self.pid(), signal).unwrap();
    }

    pub(crate) fn kill(self) {
        let _ = kill(self.pid(), Signal::SIGKILL);
    }

    pub fn descriptors(self) -> usize {
        fs::read_dir(format!("/proc/{}/fd", self.0)).unwrap().count()
    }

    /// How often its threads have gone to sleep, and so how often they were woken.
    pub fn wakeups(self) -> u64 {
        let threads = fs::read_dir(format!("/proc/{}/task", self.0)).unwrap();
        let sleeps = |status: String| -> Option<u64> {
            let (_, rest) = status.split_once("\nvoluntary_ctxt_switches:")?;
            rest.split_whitespace().next()?.parse().ok()
        };
        threads
            .flatten()
            .filter_map(|thread| sleeps(fs::read_to_string(thread.path().join("status")).ok()?))
            .sum()
    }

    /// Hundredths of a second spent in the kernel; 0 once it is gone.
    pub fn kernel_ticks(self) -> u64 {
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.0)).unwrap_or_default();
        let after_name = stat.rsplit(") ").next().unwrap_or_default();
        let ticks = after_name.split(' ').nth(12);
        ticks.map_or(0, |ticks| ticks.parse().unwrap())
    }

    fn pid(self) -> Pid {
        Pid::from_raw(self.0.cast_signed())
    }
}
