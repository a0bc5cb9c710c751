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

    /// Clients and workers come and go, each with a socket.
    pub fn descriptors_but_sockets(self) -> usize {
        let all = fs::read_dir(format!("/proc/{}/fd", self.0)).unwrap().flatten();
        let targets = all.filter_map(|descriptor| fs::read_link(descriptor.path()).ok());
        targets.filter(|target| !target.to_string_lossy().starts_with("socket:")).count()
    }

    /// The most that has been resident.
    pub fn peak_kilobytes(self) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.0)).unwrap();
        status.split_once("VmHWM:").unwrap().1.split_whitespace().next().unwrap().parse().unwrap()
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
