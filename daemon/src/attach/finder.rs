//! From a link's target to the points that it means now.

use std::{collections::HashMap, io};

use aya::programs::ProbeKind;
use bpfapp_api::{Group, Netns, Target};
use bpfapp_object::Kind;

use super::*;
use crate::{
    cgroups::{Cgroup, Tree},
    context::Context,
    network::Namespace,
    version::Version,
    watch::Routes,
};

/// Looks up the targets of one version.
pub struct Finder<'a> {
    pub(super) context: &'a Context,
    pub(super) version: &'a Version,
    /// The files that would change the results.
    pub routes: Routes,
    /// The cgroups of the containers whose files or namespaces were looked into.
    pub containers: Vec<u64>,
    /// The last link looked up probes a file that is not there.
    pub lacks_file: bool,
    tree: Tree,
    cgroups: HashMap<Group, Result<Cgroup, String>>,
    pub(super) replaced: binary::Replaced,
}

impl<'a> Finder<'a> {
    pub fn new(context: &'a Context, version: &'a Version) -> Self {
        let (routes, containers, tree, cgroups, replaced) = Default::default();
        Self { context, version, routes, containers, lacks_file: false, tree, cgroups, replaced }
    }

    /// All that one link of `program` means, each with its name in the status. An error says
    /// nothing of whether they exist.
    pub fn find(
        &mut self,
        program: &str,
        kind: &Kind,
        target: &Target,
    ) -> io::Result<Vec<(String, Found)>> {
        self.lacks_file = false;
        target.group().map(|group| self.look_up(group)).transpose()?;
        use Kind::{Kretprobe, KretprobeMulti, Kretsyscall, Uretprobe, UretprobeMulti};
        let returns =
            matches!(kind, Kretprobe | KretprobeMulti | Kretsyscall | Uretprobe | UretprobeMulti);
        let side = if returns { ProbeKind::Return } else { ProbeKind::Entry };
        let found = match target.clone() {
            Target::Network(_) => unreachable!("XDP and TC are in `hooks`"),
            Target::Netkit { link, peer } => return netkit::find(self, &link, peer),
            Target::Iterator { map, .. } => {
                return Ok(vec![iterator::find(self, program, map.as_deref())]);
            }
            Target::Namespace { netns, hook } => namespace::find(self, netns.as_ref(), hook)?,
            Target::Tracepoint { category, name } => one(tracepoint::Tracepoint { category, name }),
            Target::RawTracepoint { name } => one(raw_tracepoint::RawTracepoint(name)),
            Target::Kprobe { function, offset } => one(kprobe::Kprobe { side, function, offset }),
            Target::Syscall { name } => one(kprobe::Kprobe::on_syscall(side, &name)),
            Target::KprobeMulti { functions } => {
                one(kprobe_multi::Functions { returns, functions })
            }
            Target::Trampoline { function } => {
                one(trampoline::Trampoline { kind: kind.clone(), function })
            }
            Target::Uprobe(uprobe) => uprobe::find(self, side, &uprobe),
            Target::UprobeMulti { code, functions } => {
                uprobe_multi::find(self, returns, &code, &functions)
            }
            Target::Usdt { code, probe } => usdt::find(self, &code, &probe),
            Target::PerfEvent(event) => perf_event::find(event),
            Target::Cgroup { group, hook } => {
                self.cgroup(&group).and_then(|cgroup| one(cgroup::Hook { cgroup, hook }))
            }
            Target::Sockmap { map, hook } => {
                self.map(&map).and_then(|map| one(sockmap::Hook { map, hook }))
            }
            Target::StructOps(name) => one(struct_ops::Table(name)),
        };
        Ok(vec![(target.to_string(), found)])
    }

    /// The inner error says what is awaited.
    pub fn namespace(&mut self, netns: Option<&Netns>) -> io::Result<Result<Namespace, String>> {
        let path = match netns {
            Some(Netns::Pod { pod }) => return self.namespace_of(&Group::Pod(pod.clone())),
            Some(Netns::File(path)) => Some(path.as_path()),
            None => None,
        };
        path.iter().for_each(|path| self.routes.add_file(path));
        let awaited = || format!("no network namespace {}", path.unwrap_or("".as_ref()).display());
        Ok(Namespace::open(path)?.ok_or_else(awaited))
    }

    fn namespace_of(&mut self, pod: &Group) -> io::Result<Result<Namespace, String>> {
        self.look_up(pod)?;
        let cgroup = match self.cgroup(pod) {
            Ok(cgroup) => cgroup,
            Err(awaited) => return Ok(Err(awaited)),
        };
        self.routes.add_subdirectories(cgroup.directory(), "");
        let found = Namespace::open(Some(cgroup.directory()))?;
        if found.is_none() {
            self.containers.extend(cgroup.children()?);
        }
        Ok(found.ok_or_else(|| format!("{pod} has no sandbox yet, or uses the host's network")))
    }

    fn look_up(&mut self, group: &Group) -> io::Result<()> {
        if !self.cgroups.contains_key(group) {
            self.cgroups.insert(group.clone(), self.tree.find(group, &mut self.routes)?);
        }
        Ok(())
    }

    /// The id of one of the version's maps.
    pub(super) fn map(&self, name: &str) -> Result<u32, String> {
        self.version.maps.get(name).map(|map| map.id).ok_or_else(|| format!("no map {name}"))
    }

    /// The cgroup of a target that has been given to `find`. The error says what is awaited.
    pub fn cgroup(&self, group: &Group) -> Result<Cgroup, String> {
        self.cgroups[group].clone()
    }
}
