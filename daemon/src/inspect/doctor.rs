//! What this kernel supports, and whose programs are beside ours.

use std::{fs, path::Path};

use bpfapp_api::{
    NetworkHook,
    findings::{Diagnosis, ForeignProgram},
};
use bpfapp_object::map_type_name;
use libbpf_rs::{MapType, ProgramHandle, ProgramType};
use libbpf_sys::{BPF_MAP_TYPE_ARENA, BPF_PROG_TYPE_NETFILTER, BPF_TCX_INGRESS};

use crate::{
    attach::features::{has_bpf_lsm, has_probes},
    context::Context,
    network::Namespace,
};

const LOOPBACK: u32 = 1;

pub fn diagnose(context: &Context) -> Diagnosis {
    let features = [
        ("btf", Path::new("/sys/kernel/btf/vmlinux").exists()),
        ("kprobes", has_probes("kprobe")),
        ("uprobes", has_probes("uprobe")),
        ("bpf_lsm", has_bpf_lsm() == Some(true)),
        ("tcx", bpf::programs_on_interface(LOOPBACK, BPF_TCX_INGRESS).is_ok()),
    ];
    let program_types = (1..=BPF_PROG_TYPE_NETFILTER)
        .map(ProgramType::from)
        .map(|kind| (format!("{kind:?}").to_lowercase(), kind.is_supported().unwrap_or(false)));
    let map_types = (1..=BPF_MAP_TYPE_ARENA).map(|kind| {
        (map_type_name(kind).into(), MapType::from(kind).is_supported().unwrap_or(false))
    });
    Diagnosis {
        kernel: fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default().trim().into(),
        features: features.into_iter().map(|(name, has)| (name.into(), has)).collect(),
        program_types: program_types.collect(),
        map_types: map_types.collect(),
        foreign: foreign(context),
    }
}

fn foreign(context: &Context) -> Vec<ForeignProgram> {
    let mut found = Vec::new();
    for hook in context.hooks.survey() {
        let Ok(Some(namespace)) = Namespace::reopen(hook.netns.as_deref(), hook.id.netns) else {
            continue;
        };
        let (ifindex, side) = (hook.id.ifindex, hook.id.hook);
        let table = context.network.interfaces(&namespace).ok();
        let name = table.and_then(|table| table.get(&ifindex).cloned()).unwrap_or_default();
        let target = hook.netns.map_or(name.clone(), |at| format!("{name} in {}", at.display()));
        let mut position = "before";
        for id in programs(&namespace, ifindex, side) {
            match id == hook.program {
                true => position = "after",
                false => found.push(describe(id, &target, side, position)),
            }
        }
    }
    found.extend(in_our_place(context).into_iter().flatten());
    found.sort();
    found.dedup();
    found
}

/// The XDP programs that keep ours off an interface of the daemon's own namespace.
fn in_our_place(context: &Context) -> Option<Vec<ForeignProgram>> {
    let (home, xdp, mut refused) = (Namespace::open(None).ok()??, NetworkHook::Xdp, Vec::new());
    for entry in context.board.all() {
        let report = entry.report.lock();
        let links = report.failed_links().filter(|link| link.hook == Some(xdp));
        refused.extend(links.map(|link| link.label.clone()));
    }
    let (table, ours) = (context.network.interfaces(&home).ok()?, context.hooks.survey());
    let occupant = |(ifindex, name): (&u32, &String)| {
        let id = programs(&home, *ifindex, xdp).pop()?;
        ours.iter().all(|hook| hook.program != id).then(|| describe(id, name, xdp, "instead"))
    };
    Some(table.iter().filter(|(_, name)| refused.contains(name)).filter_map(occupant).collect())
}

/// In running order: TCX comes before the filters of a qdisc.
fn programs(namespace: &Namespace, ifindex: u32, hook: NetworkHook) -> Vec<u32> {
    let mut ids = namespace.programs(ifindex, hook).unwrap_or_default();
    if hook == NetworkHook::Xdp {
        return ids;
    }
    let filters = namespace.filters(ifindex, hook == NetworkHook::Egress).unwrap_or_default();
    ids.extend(filters.iter().map(|filter| filter.program).filter(|id| *id != 0));
    ids
}

fn describe(id: u32, target: &str, hook: NetworkHook, position: &str) -> ForeignProgram {
    let name = ProgramHandle::from_prog_id(id).map(|one| one.name().to_string_lossy().into_owned());
    let (target, hook, position) = (target.into(), hook.to_string(), position.into());
    ForeignProgram { target, hook, position, id, name: name.unwrap_or_default() }
}
