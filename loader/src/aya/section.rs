//! What a program's section tells the kernel.

use aya_obj::ProgramSection;
use aya_obj::generated::bpf_attach_type;
use libbpf_sys as c;

pub fn flags(section: &ProgramSection) -> u32 {
    use ProgramSection as S;
    match section {
        S::Xdp { frags: true, .. } => c::BPF_F_XDP_HAS_FRAGS,
        S::UProbe { sleepable: true }
        | S::URetProbe { sleepable: true }
        | S::Lsm { sleepable: true }
        | S::FEntry { sleepable: true }
        | S::FExit { sleepable: true }
        | S::Iter { sleepable: true } => c::BPF_F_SLEEPABLE,
        _ => 0,
    }
}

/// The program type and the expected attach type.
pub fn types(section: &ProgramSection) -> (u32, u32) {
    use ProgramSection as S;
    fn number(attach_type: impl Into<bpf_attach_type>) -> u32 {
        attach_type.into() as u32
    }
    match *section {
        S::KProbe | S::KRetProbe | S::UProbe { .. } | S::URetProbe { .. } => {
            (c::BPF_PROG_TYPE_KPROBE, 0)
        }
        S::TracePoint => (c::BPF_PROG_TYPE_TRACEPOINT, 0),
        S::RawTracePoint => (c::BPF_PROG_TYPE_RAW_TRACEPOINT, 0),
        S::PerfEvent => (c::BPF_PROG_TYPE_PERF_EVENT, 0),
        S::BtfTracePoint => (c::BPF_PROG_TYPE_TRACING, c::BPF_TRACE_RAW_TP),
        S::FEntry { .. } => (c::BPF_PROG_TYPE_TRACING, c::BPF_TRACE_FENTRY),
        S::FExit { .. } => (c::BPF_PROG_TYPE_TRACING, c::BPF_TRACE_FEXIT),
        S::Iter { .. } => (c::BPF_PROG_TYPE_TRACING, c::BPF_TRACE_ITER),
        S::Lsm { .. } => (c::BPF_PROG_TYPE_LSM, c::BPF_LSM_MAC),
        S::LsmCgroup => (c::BPF_PROG_TYPE_LSM, c::BPF_LSM_CGROUP),
        S::Extension => (c::BPF_PROG_TYPE_EXT, 0),
        S::Xdp { attach_type, .. } => (c::BPF_PROG_TYPE_XDP, number(attach_type)),
        S::SchedClassifier => (c::BPF_PROG_TYPE_SCHED_CLS, 0),
        S::FlowDissector => (c::BPF_PROG_TYPE_FLOW_DISSECTOR, c::BPF_FLOW_DISSECTOR),
        S::SocketFilter => (c::BPF_PROG_TYPE_SOCKET_FILTER, 0),
        S::SkMsg => (c::BPF_PROG_TYPE_SK_MSG, c::BPF_SK_MSG_VERDICT),
        S::SkSkbStream { kind } => (c::BPF_PROG_TYPE_SK_SKB, number(kind)),
        S::SkLookup => (c::BPF_PROG_TYPE_SK_LOOKUP, c::BPF_SK_LOOKUP),
        S::SkReuseport { attach_type } => (c::BPF_PROG_TYPE_SK_REUSEPORT, number(attach_type)),
        S::SockOps => (c::BPF_PROG_TYPE_SOCK_OPS, c::BPF_CGROUP_SOCK_OPS),
        S::CgroupSkb { attach_type } => {
            (c::BPF_PROG_TYPE_CGROUP_SKB, attach_type.map_or(0, number))
        }
        S::CgroupSock { attach_type } => (c::BPF_PROG_TYPE_CGROUP_SOCK, number(attach_type)),
        S::CgroupSockAddr { attach_type } => {
            (c::BPF_PROG_TYPE_CGROUP_SOCK_ADDR, number(attach_type))
        }
        S::CgroupSockopt { attach_type } => (c::BPF_PROG_TYPE_CGROUP_SOCKOPT, number(attach_type)),
        S::CgroupSysctl => (c::BPF_PROG_TYPE_CGROUP_SYSCTL, c::BPF_CGROUP_SYSCTL),
        S::CgroupDevice => (c::BPF_PROG_TYPE_CGROUP_DEVICE, c::BPF_CGROUP_DEVICE),
        S::LircMode2 => (c::BPF_PROG_TYPE_LIRC_MODE2, c::BPF_LIRC_MODE2),
    }
}
