//! A failpoint before every system call by which the daemon or a worker changes the kernel or the disk.
//!
//! seccomp stops each such call and asks us, so no step can be forgotten and the daemon has no test code.

#![expect(unsafe_code, reason = "neither libc nor nix wraps seccomp's notifications")]

use std::{
    collections::HashMap,
    fs,
    os::{
        fd::{AsFd, AsRawFd, FromRawFd, OwnedFd},
        unix::fs::FileExt,
    },
    sync::{Arc, Mutex, mpsc},
    thread,
};

use libbpf_rs::libbpf_sys as bpf;
use libc::{c_long, seccomp_notif, seccomp_notif_resp, sock_filter};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use crate::{Process, sandbox::SCRATCH};

const FILE_CALLS: &[(c_long, &str)] = &[
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_rename, "rename"),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_unlink, "unlink"),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_mkdir, "mkdir"),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_rmdir, "rmdir"),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_symlink, "symlink"),
    (libc::SYS_renameat, "renameat"),
    (libc::SYS_renameat2, "renameat2"),
    (libc::SYS_unlinkat, "unlinkat"),
    (libc::SYS_mkdirat, "mkdirat"),
    (libc::SYS_symlinkat, "symlinkat"),
    (libc::SYS_linkat, "linkat"),
    (libc::SYS_fsync, "fsync"),
    (libc::SYS_fdatasync, "fdatasync"),
];

const BPF_COMMANDS: &[(u32, &str)] = &[
    (bpf::BPF_MAP_CREATE, "map_create"),
    (bpf::BPF_MAP_UPDATE_ELEM, "map_update"),
    (bpf::BPF_MAP_UPDATE_BATCH, "map_update_batch"),
    (bpf::BPF_MAP_DELETE_ELEM, "map_delete"),
    (bpf::BPF_MAP_DELETE_BATCH, "map_delete_batch"),
    (bpf::BPF_MAP_FREEZE, "map_freeze"),
    (bpf::BPF_PROG_LOAD, "prog_load"),
    (bpf::BPF_OBJ_PIN, "pin"),
    (bpf::BPF_PROG_ATTACH, "prog_attach"),
    (bpf::BPF_PROG_DETACH, "prog_detach"),
    (bpf::BPF_LINK_CREATE, "link_create"),
    (bpf::BPF_LINK_UPDATE, "link_update"),
    (bpf::BPF_LINK_DETACH, "link_detach"),
];

const NETLINK_REQUESTS: &[(u16, &str)] = &[
    (libc::RTM_NEWQDISC, "qdisc_add"),
    (libc::RTM_DELQDISC, "qdisc_delete"),
    (libc::RTM_NEWTFILTER, "filter_put"),
    (libc::RTM_DELTFILTER, "filter_delete"),
];

/// What happens at a step.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mishap {
    /// The daemon gets SIGKILL.
    Kill,
    /// The call fails for want of space or memory. Those that only delete a file are left out.
    Shortage,
    /// `ip` runs with these arguments, and then the call goes on.
    Ip(&'static str),
}

#[derive(Default)]
struct State {
    armed: Option<(Mishap, Process)>,
    tripped: Option<&'static str>,
    /// How often each call has been made since it was armed.
    made: HashMap<&'static str, usize>,
    /// How often it has tripped at each call.
    trips: HashMap<&'static str, usize>,
}

pub struct Tripwire {
    state: Arc<Mutex<State>>,
    work: mpsc::Sender<Box<dyn FnOnce() + Send>>,
}

impl Default for Tripwire {
    fn default() -> Self {
        let (state, (work, jobs)) = (Arc::default(), mpsc::channel::<Box<dyn FnOnce() + Send>>());
        let (give, take) = mpsc::channel();
        thread::spawn(move || {
            give.send(filter_this_thread()).unwrap();
            jobs.into_iter().for_each(|job| job());
        });
        let (listener, shared) = (take.recv().unwrap(), Arc::clone(&state));
        thread::spawn(move || while answer_next(&listener, &shared) {});
        Self { state, work }
    }
}

impl Tripwire {
    /// The processes that `start` starts are watched.
    pub(crate) fn watch<T: Send + 'static>(&self, start: impl FnOnce() -> T + Send + 'static) -> T {
        let (give, take) = mpsc::channel();
        self.work.send(Box::new(move || drop(give.send(start())))).unwrap();
        take.recv().unwrap()
    }

    /// It trips at the first step where it has not tripped before. A step is "the third `pin`" and not
    /// "the tenth call", or one that comes in some runs only would make it miss another.
    pub fn arm(&self, mishap: Mishap, daemon: Process) {
        let mut state = self.state.lock().unwrap();
        state.made.clear();
        state.armed = Some((mishap, daemon));
    }

    /// Returns the call at which it was tripped, if it was.
    pub fn disarm(&self) -> Option<&'static str> {
        let mut state = self.state.lock().unwrap();
        state.armed = None;
        state.tripped.take()
    }
}

fn filter_this_thread() -> OwnedFd {
    let others = [libc::SYS_bpf, libc::SYS_sendto, libc::SYS_openat, libc::SYS_write];
    let calls = Vec::from_iter(FILE_CALLS.iter().map(|(number, _)| *number).chain(others));
    let instruction =
        |code: u32, jt: usize, k: u32| sock_filter { code: code as u16, jt: jt as u8, jf: 0, k };
    let mut program = vec![instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0)];
    for (at, number) in calls.iter().enumerate() {
        program.push(instruction(libc::BPF_JMP | libc::BPF_JEQ, calls.len() - at, *number as u32));
    }
    let verdicts = [libc::SECCOMP_RET_ALLOW, libc::SECCOMP_RET_USER_NOTIF];
    program.extend(verdicts.map(|verdict| instruction(libc::BPF_RET, 0, verdict)));
    let program = libc::sock_fprog { len: program.len() as u16, filter: program.as_mut_ptr() };
    let flags =
        libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV;
    // SAFETY: the program outlives the call, which returns a new descriptor.
    unsafe {
        let listener = libc::syscall(
            libc::SYS_seccomp,
            libc::SECCOMP_SET_MODE_FILTER,
            flags,
            &raw const program,
        );
        assert!(listener >= 0, "seccomp: {}", std::io::Error::last_os_error());
        OwnedFd::from_raw_fd(listener as i32)
    }
}

/// Returns false once nothing is watched any longer.
fn answer_next(listener: &OwnedFd, state: &Mutex<State>) -> bool {
    let mut events = [PollFd::new(listener.as_fd(), PollFlags::POLLIN)];
    if poll(&mut events, PollTimeout::NONE).is_ok() && events[0].all() != Some(true) {
        return events[0].revents().is_none_or(|events| !events.contains(PollFlags::POLLHUP));
    }
    // SAFETY: it is all integers.
    let mut call: seccomp_notif = unsafe { std::mem::zeroed() };
    // SAFETY: this request writes a `seccomp_notif`. It fails if the caller has died meanwhile.
    if unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &raw mut call) }
        < 0
    {
        return true;
    }
    let go_on = libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32;
    let mut answer = seccomp_notif_resp { id: call.id, val: 0, error: 0, flags: go_on };
    let mut state = state.lock().unwrap();
    if let Some((mishap, daemon)) = state.armed
        && let Some(step) = step_of(&call)
        && !(mishap == Mishap::Shortage && ["unlink", "unlinkat", "rmdir"].contains(&step))
    {
        let State { made, trips, .. } = &mut *state;
        let (made, trips) = (made.entry(step).or_default(), trips.entry(step).or_default());
        *made += 1;
        if made > trips {
            *trips += 1;
            (state.armed, state.tripped) = (None, Some(step));
            let error = match c_long::from(call.data.nr) {
                libc::SYS_bpf => libc::ENOMEM,
                libc::SYS_sendto => libc::ENOBUFS,
                _ => libc::ENOSPC,
            };
            match mishap {
                Mishap::Ip(arguments) => drop(crate::ip(arguments)),
                _ => (answer.error, answer.flags) = (-error, 0),
            }
            if mishap == Mishap::Kill {
                daemon.kill();
            }
        }
    }
    // SAFETY: this request reads a `seccomp_notif_resp`.
    unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SEND, &raw mut answer) };
    true
}

/// The call's name, unless it changes nothing.
fn step_of(call: &seccomp_notif) -> Option<&'static str> {
    let arguments = call.data.args;
    match c_long::from(call.data.nr) {
        libc::SYS_bpf => {
            BPF_COMMANDS.iter().find(|it| u64::from(it.0) == arguments[0]).map(|it| it.1)
        }
        libc::SYS_sendto => {
            let (memory, mut header) = (fs::File::open(format!("/proc/{}/mem", call.pid)), [0; 6]);
            memory.ok()?.read_exact_at(&mut header, arguments[1]).ok()?;
            // A netlink message starts with its own length, and then its type.
            let is_netlink = header[..4] == (arguments[2] as u32).to_ne_bytes();
            let kind = u16::from_ne_bytes([header[4], header[5]]);
            NETLINK_REQUESTS.iter().find(|it| is_netlink && it.0 == kind).map(|it| it.1)
        }
        libc::SYS_openat => (arguments[2] & libc::O_CREAT as u64 != 0).then_some("create"),
        libc::SYS_write => {
            let file = fs::read_link(format!("/proc/{}/fd/{}", call.pid, arguments[0])).ok()?;
            file.strip_prefix(SCRATCH).ok()?.starts_with("root").then_some("write")
        }
        number => FILE_CALLS.iter().find(|it| it.0 == number).map(|it| it.1),
    }
}
