//! Covering an interface that appears, or a hook that is lost, while its application is busy.
//!
//! A pass can spend seconds in the verifier, its own or a shared chain's. Meanwhile this puts the
//! version that runs on the hooks that lack it. It only ever adds; the next pass sets all right.

use std::collections::{BTreeSet, HashMap};

use super::targets;
use crate::{
    board::Entry,
    context::Context,
    hooks::{Claim, HookId, Observation},
    network::Moving,
};

/// Open for as long as a pass runs.
#[derive(Default)]
pub struct FirstAid {
    pub open: bool,
    pub claimed: BTreeSet<HookId>,
}

pub fn give(context: &Context, entry: &Entry) {
    let mut aid = entry.first_aid.lock();
    let version = entry.version();
    let Some(version) = version.filter(|version| aid.open && version.is_whole()) else {
        return;
    };
    let wanted = targets::resolve(context, &version, &HashMap::new(), Moving::Never);
    for (id, (site, members)) in wanted.hooks {
        // Which interface is the primary one, only a pass knows.
        if members.iter().any(|member| member.primary)
            || context.hooks.is_busy(id)
            || !matches!(
                context.hooks.observe(id, |member| member.application == entry.name),
                Observation::Lost | Observation::Absent
            )
        {
            continue;
        }
        aid.claimed.insert(id);
        let claim = Claim { unless_present: true, ..Claim::new(&entry.name, members, Some(site)) };
        // A failure is for the next pass to meet and report.
        let _ = context.hooks.claim(id, claim, &mut None);
    }
}
