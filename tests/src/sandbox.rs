//! The namespaces that keep a test apart from the machine and from other tests.

use std::{fs, path::PathBuf, sync::Once};

use nix::{
    mount::{MntFlags, MsFlags, mount, umount2},
    sched::{CloneFlags, unshare},
};

use crate::{Process, wait};

/// A private tmpfs. It holds all that a test writes, so the kernel cleans up even after a crash.
pub(crate) const SCRATCH: &str = "/run";

pub(crate) struct Sandbox {
    mount_namespace: PathBuf,
}

impl Sandbox {
    /// Moves this thread, and the threads and processes that it starts, into new namespaces.
    pub fn enter() -> Self {
        // Tokio opens a process-wide pipe at its first use, and each descriptor table needs it.
        static TOKIO: Once = Once::new();
        TOKIO.call_once(|| drop(tokio::runtime::Builder::new_current_thread().enable_io().build()));

        // With a shared descriptor table, another test's fork would hold this test's files open.
        unshare(CloneFlags::CLONE_NEWNS | CloneFlags::CLONE_FILES)
            .expect("cannot make a mount namespace: run the tests as root");
        let none = None::<&str>;
        mount(none, "/", none, MsFlags::MS_REC | MsFlags::MS_PRIVATE, none).unwrap();
        let tmpfs = Some("tmpfs");
        mount(tmpfs, SCRATCH, tmpfs, MsFlags::empty(), Some("mode=755")).unwrap();
        let sandbox = Self { mount_namespace: fs::read_link("/proc/thread-self/ns/mnt").unwrap() };
        sandbox.renew_network();
        sandbox
    }

    pub fn renew_network(&self) {
        unshare(CloneFlags::CLONE_NEWNET).unwrap();
        silence_ipv6();
    }

    /// The living processes that the test started, and their descendants.
    pub fn processes(&self) -> Vec<Process> {
        let entries = fs::read_dir("/proc").unwrap().flatten();
        entries
            .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
            .filter(|&pid| pid != std::process::id())
            .filter(|pid| {
                fs::read_link(format!("/proc/{pid}/ns/mnt"))
                    .is_ok_and(|namespace| namespace == self.mount_namespace)
            })
            .map(Process)
            .collect()
    }

    pub fn kill_processes(&self) {
        wait::poll(|| {
            let left = self.processes();
            left.iter().for_each(|process| process.kill());
            left.is_empty()
        });
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        self.kill_processes();
        // The thread may live on, when the harness runs one test at a time.
        let _ = umount2(SCRATCH, MntFlags::MNT_DETACH);
    }
}

/// Keeps new interfaces of this thread's namespace from sending frames of their own.
pub(crate) fn silence_ipv6() {
    // A kernel without IPv6 has no such file, and is silent already.
    let _ = fs::write("/proc/sys/net/ipv6/conf/default/disable_ipv6", "1");
}
