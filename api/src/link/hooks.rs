//! The table of hooks: for each kind of program, the keys of a link, their reader and an example.

use bpfapp_object::{Kind, Program};

use super::{Input, Target, group, kernel, namespace, network, user};
use crate::Fault;

type Reader = fn(Input<'_>) -> Result<Target, Fault>;

pub struct Hook {
    pub keys: Vec<&'static str>,
    pub(super) read: Reader,
    example: &'static [&'static str],
}

const INTERFACES: &str = "interface exclude netns pod";
const CHAIN: &str = "interface exclude primary netns pod priority proceed_on";
const GROUP: &str = "unit cgroup container pod";
const USER: &str = "target pid unit cgroup container";

const ETH0: &str = r#"interface = "eth0""#;
const FUNCTION: &str = r#"function = "FUNCTION""#;
const LIBC: &str = r#"target = "libc""#;
const MAP: &str = r#"map = "MAP""#;
const UNIT: &str = r#"unit = "NAME.service""#;

impl Hook {
    /// `None` for a program that can only be loaded.
    #[rustfmt::skip]
    pub fn of(kind: &Kind) -> Option<Self> {
        use Kind::*;
        let (keys, read, example): (&[&str], Reader, &[&str]) = match kind {
            Xdp => (&[CHAIN, "mode"], network::xdp, &[ETH0]),
            Tc => (&[CHAIN, "direction"], network::tc, &[ETH0, r#"direction = "ingress""#]),
            Netkit => (&[INTERFACES], network::netkit, &[ETH0]),
            SkMsg => (&["map"], network::sockmap, &[MAP]),
            SkSkb => (&["map hook"], network::sockmap, &[MAP, r#"hook = "verdict""#]),
            SkLookup | FlowDissector => (&["netns pod"], namespace::sockets, &[]),
            Netfilter =>
                (&["netns pod family hook priority"], namespace::netfilter, &[r#"family = "ipv4", hook = "input""#]),
            CgroupSkb => (&[GROUP, "direction"], group::cgroup, &[UNIT, r#"direction = "egress""#]),
            CgroupSock | CgroupSockAddr | CgroupSockopt | CgroupSysctl | CgroupDevice | SockOps =>
                (&[GROUP], group::cgroup, &[UNIT]),
            Tracepoint => (&["name"], kernel::tracepoint, &[r#"name = "CATEGORY/NAME""#]),
            RawTracepoint | BtfTracepoint | Lsm | Ksyscall | Kretsyscall =>
                (&["name"], kernel::named, &[r#"name = "NAME""#]),
            Kprobe => (&["function offset"], kernel::kprobe, &[FUNCTION]),
            Kretprobe => (&["function"], kernel::kprobe, &[FUNCTION]),
            KprobeMulti | KretprobeMulti => (&["function"], kernel::kprobe_multi, &[FUNCTION]),
            Fentry | Fexit | FmodRet => (&["function"], kernel::trampoline, &[FUNCTION]),
            PerfEvent =>
                (&["event frequency period"], kernel::perf_event, &[r#"event = "cpu-clock", frequency = 99"#]),
            Iterator => (&["map"], kernel::iterator, &[MAP]),
            StructOps => (&[], kernel::struct_ops, &[]),
            Uprobe | Uretprobe => (&[USER, "function offset"], user::uprobe, &[LIBC, FUNCTION]),
            UprobeMulti | UretprobeMulti => (&[USER, "function"], user::uprobe_multi, &[LIBC, FUNCTION]),
            Usdt => (&[USER, "probe"], user::usdt, &[LIBC, r#"probe = "PROVIDER:NAME""#]),
            Other(_) => return None,
        };
        let keys = keys.iter().flat_map(|keys| keys.split(' ')).chain(["optional"]).collect();
        Some(Self { keys, read, example })
    }
}

/// What to write between the braces of a link of `program`, if it can have one.
pub fn example_link(program: &Program) -> Option<String> {
    let example = Hook::of(&program.kind)?.example;
    // A hook's side comes last, and is left to a section that names one.
    let names_side = matches!(program.kind, Kind::Tc | Kind::CgroupSkb | Kind::SkSkb)
        && program.target.as_deref().is_some_and(|side| {
            ["ingress", "egress"].contains(&side) || network::SK_SKB_HOOKS.contains(&side)
        });
    Some(example[..example.len() - usize::from(names_side)].join(", "))
}
