//! Cgroup hooks. aya cannot pin the links of half of them, and lacks those for Unix sockets.

use std::{fs::File, path::Path};

use libbpf_sys as c;

use super::{NewLink, Point, Refusal};
use crate::cgroups::Cgroup;

const ATTACH_TYPES: &[(&str, u32)] = &[
    ("ingress", c::BPF_CGROUP_INET_INGRESS),
    ("egress", c::BPF_CGROUP_INET_EGRESS),
    ("sock_create", c::BPF_CGROUP_INET_SOCK_CREATE),
    ("sock_release", c::BPF_CGROUP_INET_SOCK_RELEASE),
    ("post_bind4", c::BPF_CGROUP_INET4_POST_BIND),
    ("post_bind6", c::BPF_CGROUP_INET6_POST_BIND),
    ("bind4", c::BPF_CGROUP_INET4_BIND),
    ("bind6", c::BPF_CGROUP_INET6_BIND),
    ("connect4", c::BPF_CGROUP_INET4_CONNECT),
    ("connect6", c::BPF_CGROUP_INET6_CONNECT),
    ("getpeername4", c::BPF_CGROUP_INET4_GETPEERNAME),
    ("getpeername6", c::BPF_CGROUP_INET6_GETPEERNAME),
    ("getsockname4", c::BPF_CGROUP_INET4_GETSOCKNAME),
    ("getsockname6", c::BPF_CGROUP_INET6_GETSOCKNAME),
    ("sendmsg4", c::BPF_CGROUP_UDP4_SENDMSG),
    ("sendmsg6", c::BPF_CGROUP_UDP6_SENDMSG),
    ("recvmsg4", c::BPF_CGROUP_UDP4_RECVMSG),
    ("recvmsg6", c::BPF_CGROUP_UDP6_RECVMSG),
    ("connect_unix", c::BPF_CGROUP_UNIX_CONNECT),
    ("sendmsg_unix", c::BPF_CGROUP_UNIX_SENDMSG),
    ("recvmsg_unix", c::BPF_CGROUP_UNIX_RECVMSG),
    ("getpeername_unix", c::BPF_CGROUP_UNIX_GETPEERNAME),
    ("getsockname_unix", c::BPF_CGROUP_UNIX_GETSOCKNAME),
    ("getsockopt", c::BPF_CGROUP_GETSOCKOPT),
    ("setsockopt", c::BPF_CGROUP_SETSOCKOPT),
    ("sockops", c::BPF_CGROUP_SOCK_OPS),
    ("sysctl", c::BPF_CGROUP_SYSCTL),
    ("dev", c::BPF_CGROUP_DEVICE),
];

pub struct Hook {
    pub cgroup: Cgroup,
    pub hook: String,
}

impl Hook {
    /// A program attached with `override` runs only for cgroups that have none nearer to them.
    fn refuse_to_override(&self, attach_type: u32) -> Result<(), Refusal> {
        for directory in self.cgroup.lineage() {
            match bpf::first_on_cgroup(&File::open(directory)?, attach_type)? {
                Some((flags, id)) if flags & c::BPF_F_ALLOW_OVERRIDE != 0 => {
                    return Err(Refusal::Failed(format!(
                        "it would switch off another tool's program, id {id}, which is on {} with \
                         the flag `override`\n  have that attached with the flag `multi`",
                        directory.display()
                    )));
                }
                Some(_) => break,
                None => {}
            }
        }
        Ok(())
    }
}

impl Point for Hook {
    fn identity(&self) -> String {
        format!("cgroup {} {}", self.cgroup.id, self.hook)
    }

    fn attach(&self, program: &Path) -> Result<NewLink, Refusal> {
        let (_, attach_type) = (ATTACH_TYPES.iter().find(|(name, _)| *name == self.hook))
            .ok_or_else(|| Refusal::NoTarget(format!("a cgroup has no hook {:?}", self.hook)))?;
        self.refuse_to_override(*attach_type)?;
        let link = bpf::link_to(&bpf::open_pin(program)?, &self.cgroup.open()?, *attach_type);
        link.map(NewLink::Raw).map_err(|error| match error.raw_os_error() {
            Some(libc::EPERM) => Refusal::Failed(
                "another tool's program has this hook to itself, here or in a cgroup above\n  \
                 `bpftool cgroup tree` shows it; have it attached with the flag `multi`"
                    .into(),
            ),
            Some(libc::E2BIG) => Refusal::Failed(
                "the hook has the 64 programs that it can take\n  remove one".into(),
            ),
            _ => error.into(),
        })
    }

    fn swaps(&self) -> bool {
        true
    }

    fn cgroup(&self) -> Option<&Cgroup> {
        Some(&self.cgroup)
    }

    fn exists(&self) -> bool {
        self.cgroup.exists()
    }
}
