//! The fixed rule for which library loads an object. What aya lacks is as of aya-obj 0.3.

use serde::{Deserialize, Serialize};

use crate::elf::{Elf, Section, Symbol, word_at};
use crate::map::Declared;
use crate::{Map, data, map_type_name};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Loader {
    Aya,
    Libbpf,
}

impl Loader {
    pub(crate) fn choose(elf: &Elf, declared: &Declared) -> Self {
        // libbpf refuses these whatever else the object holds.
        if elf.sections.iter().any(Section::holds_legacy_maps) {
            return Self::Aya;
        }
        let suits_aya = !declared.has_attribute_beyond_aya
            && !has_core_relocations(elf)
            && !elf.symbols.iter().any(Symbol::is_extern)
            && declared.maps.iter().all(aya_handles_map)
            && elf.sections.iter().all(aya_handles_section);
        if suits_aya { Self::Aya } else { Self::Libbpf }
    }
}

fn has_core_relocations(elf: &Elf) -> bool {
    const HEADER_LENGTH: u64 = 4;
    const CORE_LENGTH: u64 = 28;
    elf.section_named(".BTF.ext").is_some_and(|section| {
        let field = |offset| u64::from(word_at(section.data, offset).unwrap_or(0));
        // An older header ends before this field. The table's first word is its record size.
        field(HEADER_LENGTH) > CORE_LENGTH && field(CORE_LENGTH) > 4
    })
}

fn aya_handles_map(map: &Map) -> bool {
    let is_lacking = matches!(
        map_type_name(map.map_type),
        "unspec"
            | "struct_ops"
            | "task_storage"
            | "user_ringbuf"
            | "arena"
            | "insn_array"
            | "rhash"
            | "unknown"
    );
    !is_lacking && map.slots.is_empty() && map.inner.as_deref().is_none_or(aya_handles_map)
}

fn aya_handles_section(section: &Section) -> bool {
    if section.holds_programs() {
        return is_tc_section(section.name) || aya_knows_program_section(section.name);
    }
    if data::role(section).is_some() {
        // aya would ask the kernel for a map with values of no size.
        return section.size > 0;
    }
    if matches!(section.name, ".maps" | "license" | "version") {
        return true;
    }
    // aya goes by a name's first letters, so it would misread the first row; it ignores the second.
    let misread = [".bss", ".data", ".rodata", ".maps", "maps", "license", "version"];
    let ignored =
        [".struct_ops", "?.struct_ops", ".addr_space.", ".arena.", ".jumptables", ".percpu"];
    !misread.iter().chain(&ignored).any(|prefix| section.name.starts_with(prefix))
}

/// The names that libbpf has for what aya calls `classifier`. The loader renames these for aya.
pub fn is_tc_section(name: &str) -> bool {
    matches!(name, "tc" | "tc/ingress" | "tc/egress" | "tcx/ingress" | "tcx/egress")
}

fn aya_knows_program_section(name: &str) -> bool {
    let mut words = name.split('/');
    match (words.next().unwrap_or_default(), words.next()) {
        ("xdp" | "xdp.frags", second) => matches!(second, None | Some("cpumap" | "devmap")),
        ("sk_reuseport", second) => matches!(second, None | Some("migrate")),
        ("sk_skb", second) => matches!(second, Some("stream_parser" | "stream_verdict")),
        ("cgroup_skb", second) => matches!(second, Some("ingress" | "egress")),
        ("cgroup", Some(second)) => match second.strip_suffix(['4', '6']) {
            Some(call) => matches!(
                call,
                "bind"
                    | "post_bind"
                    | "connect"
                    | "getpeername"
                    | "getsockname"
                    | "sendmsg"
                    | "recvmsg"
            ),
            None => matches!(
                second,
                "skb"
                    | "sysctl"
                    | "dev"
                    | "getsockopt"
                    | "setsockopt"
                    | "sock"
                    | "sock_create"
                    | "sock_release"
            ),
        },
        (first, _) => match first.strip_suffix(".s") {
            Some(sleepable) => SLEEPABLE.contains(&sleepable),
            None => SLEEPABLE.contains(&first) || PLAIN.contains(&first),
        },
    }
}

const SLEEPABLE: &[&str] = &["fentry", "fexit", "iter", "lsm", "uprobe", "uretprobe"];
const PLAIN: &[&str] = &[
    "classifier",
    "flow_dissector",
    "freplace",
    "kprobe",
    "kretprobe",
    "lirc_mode2",
    "lsm_cgroup",
    "perf_event",
    "raw_tp",
    "raw_tracepoint",
    "sk_lookup",
    "sk_msg",
    "socket",
    "sockops",
    "tp",
    "tp_btf",
    "tracepoint",
];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_known_sections_are_those_that_aya_parses() {
        let others = [
            "xdp",
            "xdp.frags",
            "sk_reuseport",
            "sk_skb",
            "cgroup_skb",
            "cgroup",
            "tc",
            "tcx",
            "?xdp",
            "usdt",
            "kprobe.multi",
            "ksyscall",
        ];
        let endings = [
            "",
            ".s",
            "/",
            "/x",
            "/devmap",
            "/cpumap",
            "/migrate",
            "/stream_parser",
            "/verdict",
            "/ingress",
            "/sock",
            "/dev",
            "/connect4",
            "/post_bind6",
            "/connect_unix",
            "/sock4",
        ];
        for first in SLEEPABLE.iter().chain(PLAIN).chain(&others) {
            for ending in endings {
                let name = format!("{first}{ending}");
                let parses = name.parse::<aya_obj::ProgramSection>().is_ok();
                assert_eq!(aya_knows_program_section(&name), parses, "{name}");
            }
        }
    }
}
