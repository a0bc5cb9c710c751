use std::{
    fs::File,
    io,
    os::{
        fd::{AsFd, BorrowedFd},
        unix::fs::OpenOptionsExt,
    },
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
};

use bpfapp_api::{NetworkHook, XdpMode};
use libbpf_sys::{BPF_TCX_EGRESS, BPF_TCX_INGRESS};
use nix::{
    sched::{CloneFlags, setns},
    sys::statfs::{CGROUP2_SUPER_MAGIC, statfs},
};

use super::netlink::{Message, Socket, TcFilter};
use crate::{cgroups::network_of_pod, sys};

/// An open network namespace. It keeps the namespace alive, so none outlasts a pass.
#[derive(Clone)]
pub struct Namespace {
    pub cookie: u64,
    /// How to open it again, and the open file; none for the daemon's own.
    other: Option<Arc<(PathBuf, File)>>,
}

/// The daemon's own namespace and its cookie.
fn home() -> io::Result<&'static (File, u64)> {
    static HOME: OnceLock<(File, u64)> = OnceLock::new();
    if let Some(home) = HOME.get() {
        return Ok(home);
    }
    let home = (File::open("/proc/self/ns/net")?, sys::netns_cookie(&Socket::open()?)?);
    Ok(HOME.get_or_init(|| home))
}

pub fn tcx_side(hook: NetworkHook) -> u32 {
    if hook == NetworkHook::Egress { BPF_TCX_EGRESS } else { BPF_TCX_INGRESS }
}

impl Namespace {
    /// The programs on an XDP or TCX hook, whoever attached them, in running order.
    pub fn programs(&self, ifindex: u32, hook: NetworkHook) -> io::Result<Vec<u32>> {
        match hook {
            NetworkHook::Xdp => Ok(Vec::from_iter(self.xdp_program(ifindex)?.map(|(id, _)| id))),
            tc => self.enter(|| bpf::programs_on_interface(ifindex, tcx_side(tc))),
        }
    }

    /// `path` is the namespace's file, or a pod's cgroup. `None` if it is neither, or not yet.
    pub fn open(path: Option<&Path>) -> io::Result<Option<Self>> {
        let Some(path) = path else {
            return Ok(Some(Self { cookie: home()?.1, other: None }));
        };
        if !statfs(path).is_ok_and(|found| found.filesystem_type() == CGROUP2_SUPER_MAGIC) {
            return Self::open_file(path, path);
        }
        network_of_pod(path, |pid| Self::open_file(format!("/proc/{pid}/ns/net").as_ref(), path))
    }

    /// `path` is how to open it again.
    fn open_file(file: &Path, path: &Path) -> io::Result<Option<Self>> {
        let home = Self { cookie: home()?.1, other: None };
        let open = || {
            if !file.metadata()?.is_file() {
                return Err(nix::Error::EINVAL.into());
            }
            let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(file)?;
            let other = Self { cookie: 0, other: Some(Arc::new((path.into(), file))) };
            let cookie = sys::netns_cookie(&other.enter(Socket::open)?)?;
            Ok::<_, io::Error>(if cookie == home.cookie { home } else { Self { cookie, ..other } })
        };
        match open() {
            Err(error) => match error.raw_os_error() {
                Some(libc::ENOENT | libc::ENOTDIR | libc::ESRCH | libc::EINVAL) => Ok(None),
                _ => Err(error),
            },
            opened => opened.map(Some),
        }
    }

    /// Opens `path` if it still leads to the namespace with this cookie.
    pub fn reopen(path: Option<&Path>, cookie: u64) -> io::Result<Option<Self>> {
        Ok(Self::open(path)?.filter(|namespace| namespace.cookie == cookie))
    }

    pub fn path(&self) -> Option<&Path> {
        self.other.as_ref().map(|other| other.0.as_path())
    }

    /// `None` for the daemon's own namespace.
    pub(super) fn file(&self) -> Option<BorrowedFd<'_>> {
        self.other.as_ref().map(|other| other.1.as_fd())
    }

    /// Runs `work` with this thread in the namespace.
    pub fn enter<T>(&self, work: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
        struct ReturnTo(&'static File);
        impl Drop for ReturnTo {
            fn drop(&mut self) {
                if let Err(error) = setns(self.0, CloneFlags::CLONE_NEWNET) {
                    // The thread would go on to attach programs in the wrong namespace.
                    tracing::error!("cannot return to our own network namespace: {error}");
                    std::process::abort();
                }
            }
        }
        let Some(file) = self.file() else {
            return work();
        };
        let home = &home()?.0;
        setns(file, CloneFlags::CLONE_NEWNET)?;
        let _return = ReturnTo(home);
        work()
    }

    /// The XDP program on an interface, whoever attached it, and its mode.
    pub fn xdp_program(&self, interface: u32) -> io::Result<Option<(u32, XdpMode)>> {
        match self.enter(Socket::open)?.interface(interface)?[..] {
            [Message::Interface { xdp, .. }] => Ok(xdp),
            _ => Ok(None),
        }
    }

    /// An interface's TC filters, in running order.
    pub fn filters(&self, interface: u32, egress: bool) -> io::Result<Vec<TcFilter>> {
        let listed = self.enter(Socket::open)?.filters(interface, egress)?.into_iter();
        let filter = |message| match message {
            Message::Filter(filter) => Some(filter),
            _ => None,
        };
        Ok(listed.filter_map(filter).collect())
    }

    /// The kind of qdisc that holds an interface's TC filters, if it has one.
    pub fn filter_qdisc(&self, interface: u32) -> io::Result<Option<String>> {
        Ok(self.enter(Socket::open)?.qdiscs()?.into_iter().find_map(|qdisc| match qdisc {
            Message::FilterQdisc { index, kind } if index == interface => Some(kind),
            _ => None,
        }))
    }
}
