//! Visiting a named network namespace.

use std::{fs::File, panic, thread};

use nix::sched::{CloneFlags, setns};

use crate::sandbox::silence_ipv6;

/// Runs `work` in a namespace that `ip netns add` made. Sockets and processes made there stay there.
pub fn within<T: Send>(namespace: &str, work: impl FnOnce() -> T + Send) -> T {
    let file = File::open(format!("/run/netns/{namespace}")).unwrap();
    let visit = move || {
        setns(file, CloneFlags::CLONE_NEWNET).unwrap();
        silence_ipv6();
        work()
    };
    thread::scope(|scope| scope.spawn(visit).join())
        .unwrap_or_else(|cause| panic::resume_unwind(cause))
}
