//! What the kernel has counted for each program.

use std::{collections::BTreeMap, os::fd::AsFd};

use bpfapp_api::findings::Cost;

use crate::context::Context;

/// The kernel cannot tell a chain's members apart, so they share its row.
pub fn costs(context: &Context) -> Vec<Cost> {
    let (mut names, mut fused) = (BTreeMap::new(), Vec::new());
    for hook in context.hooks.survey() {
        fused.extend(hook.members.iter().map(|member| member.program_id));
        let members = hook.members.iter().map(|one| format!("{}/{}", one.application, one.program));
        names.insert(hook.program, members.collect());
    }
    for entry in context.board.all() {
        let version = entry.version();
        for (instance, loaded) in version.iter().flat_map(|version| &version.programs) {
            if !fused.contains(&loaded.id) {
                names.insert(loaded.id, vec![format!("{}/{}", entry.name, instance.program)]);
            }
        }
    }
    let cost = |(id, programs)| {
        let info = bpf::program_info(bpf::program_by_id(id).ok()?.as_fd()).ok()?;
        let (runs, nanoseconds) = (info.run_cnt, info.run_time_ns);
        Some(Cost { id, programs, runs, nanoseconds })
    };
    names.into_iter().filter_map(cost).collect()
}
