//! Programs, and what their section names say about them.

use std::fmt;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Program {
    /// The function's name, or for struct_ops the table's.
    pub name: String,
    pub section: String,
    pub kind: Kind,
    /// The section after its first `/`, such as `syscalls/sys_enter_kill` or `ingress`.
    pub target: Option<String>,
    /// Whether an XDP program takes packets of several buffers.
    pub frags: bool,
}

impl Program {
    pub(crate) fn new(name: &str, section: &str) -> Self {
        // A leading `?` only tells libbpf not to load the program by default.
        let plain = section.strip_prefix('?').unwrap_or(section);
        let (word, target) = plain.split_once('/').unwrap_or((plain, ""));
        let kind = match (word, target) {
            ("xdp" | "xdp.frags", "devmap" | "cpumap") => Kind::Other(format!("xdp/{target}")),
            ("xdp.frags", _) => Kind::Xdp,
            ("tcx", _) => Kind::Tc,
            ("tp" | "tp.s", _) => Kind::Tracepoint,
            ("raw_tp" | "raw_tp.s" | "raw_tp.w" | "raw_tracepoint.w", _) => Kind::RawTracepoint,
            ("cgroup", "skb") => Kind::CgroupSkb,
            ("cgroup", "sysctl") => Kind::CgroupSysctl,
            ("cgroup", "dev") => Kind::CgroupDevice,
            ("cgroup", "getsockopt" | "setsockopt") => Kind::CgroupSockopt,
            ("cgroup", "sock" | "sock_create" | "sock_release" | "post_bind4" | "post_bind6") => {
                Kind::CgroupSock
            }
            ("cgroup", _) => Kind::CgroupSockAddr,
            _ if word.starts_with("classifier") => Kind::Tc,
            _ => Kind::from(word.strip_suffix(".s").unwrap_or(word).to_owned()),
        };
        Self {
            name: name.to_owned(),
            section: section.to_owned(),
            kind,
            target: (!target.is_empty()).then(|| target.to_owned()),
            frags: word == "xdp.frags",
        }
    }
}

macro_rules! kinds {
    ($($kind:ident = $name:literal,)+) => {
        /// The sort of hook that a program is for.
        #[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
        #[serde(from = "String", into = "String")]
        pub enum Kind {
            $($kind,)+
            /// The section's first word; `xdp/devmap` and `xdp/cpumap` in full, to differ from `Xdp`.
            Other(String),
        }

        impl Kind {
            pub const KNOWN: &[Self] = &[$(Self::$kind),+];

            pub fn as_str(&self) -> &str {
                match self {
                    $(Self::$kind => $name,)+
                    Self::Other(word) => word,
                }
            }
        }

        impl From<String> for Kind {
            fn from(word: String) -> Self {
                match word.as_str() {
                    $($name => Self::$kind,)+
                    _ => Self::Other(word),
                }
            }
        }
    };
}

kinds! {
    Xdp = "xdp",
    Tc = "tc",
    Tracepoint = "tracepoint",
    Kprobe = "kprobe",
    Kretprobe = "kretprobe",
    Uprobe = "uprobe",
    Uretprobe = "uretprobe",
    Fentry = "fentry",
    Fexit = "fexit",
    CgroupSkb = "cgroup_skb",
    CgroupSock = "cgroup_sock",
    CgroupSockAddr = "cgroup_sock_addr",
    CgroupSockopt = "cgroup_sockopt",
    CgroupSysctl = "cgroup_sysctl",
    CgroupDevice = "cgroup_device",
    SockOps = "sockops",
    RawTracepoint = "raw_tracepoint",
    BtfTracepoint = "tp_btf",
    FmodRet = "fmod_ret",
    Lsm = "lsm",
    Iterator = "iter",
    Ksyscall = "ksyscall",
    Kretsyscall = "kretsyscall",
    KprobeMulti = "kprobe.multi",
    KretprobeMulti = "kretprobe.multi",
    UprobeMulti = "uprobe.multi",
    UretprobeMulti = "uretprobe.multi",
    Usdt = "usdt",
    PerfEvent = "perf_event",
    StructOps = "struct_ops",
    SkLookup = "sk_lookup",
    FlowDissector = "flow_dissector",
    Netfilter = "netfilter",
    Netkit = "netkit",
    SkMsg = "sk_msg",
    SkSkb = "sk_skb",
}

impl Kind {
    /// Whether the kernel verifies a program against its target, and so loads it once for each.
    pub fn is_loaded_for_target(&self) -> bool {
        use Kind::*;
        matches!(self, Fentry | Fexit | FmodRet | BtfTracepoint | Lsm | Iterator)
    }
}

impl From<Kind> for String {
    fn from(kind: Kind) -> Self {
        kind.as_str().to_owned()
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_section_gives_the_kind_and_the_target() {
        for (section, kind, target) in [
            ("xdp", "xdp", None),
            ("xdp.frags", "xdp", None),
            ("xdp.frags/devmap", "xdp/devmap", Some("devmap")),
            ("tcx/ingress", "tc", Some("ingress")),
            ("classifier_main", "tc", None),
            ("tp/sched/sched_switch", "tracepoint", Some("sched/sched_switch")),
            ("?fentry.s/do_unlinkat", "fentry", Some("do_unlinkat")),
            ("uprobe//bin/sh:main", "uprobe", Some("/bin/sh:main")),
            ("kprobe/", "kprobe", None),
            ("kprobe.multi/tcp_*", "kprobe.multi", Some("tcp_*")),
            ("lsm.s/file_open", "lsm", Some("file_open")),
        ] {
            let program = Program::new("f", section);
            assert_eq!(program.kind.to_string(), kind);
            assert_eq!(program.target.as_deref(), target);
            assert_eq!(program.frags, section.starts_with("xdp.frags"));
            let json = serde_json::to_string(&program.kind).unwrap();
            assert_eq!(json, format!("{kind:?}"));
            assert_eq!(serde_json::from_str::<Kind>(&json).unwrap(), program.kind);
        }
    }
}
