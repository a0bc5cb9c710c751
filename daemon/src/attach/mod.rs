//! The hooks on which each link belongs to one application: all but XDP and TC.
//!
//! A hook is a file that implements [`Point`], and a row in [`Finder::points`].

mod binary;
mod cgroup;
pub mod features;
mod iterator;
mod kprobe;
mod kprobe_multi;
mod namespace;
mod netfilter;
mod netkit;
mod perf_event;
mod plug;
mod raw_tracepoint;
mod sockmap;
mod struct_ops;
mod tracepoint;
mod trampoline;
mod uprobe;
mod uprobe_multi;
mod usdt;

use std::{collections::HashMap, io, os::fd::OwnedFd, path::Path, sync::Arc};

use aya::{
    programs::{ProbeKind, ProgramError, links::FdLink},
    util::KernelVersion,
};
use bpfapp_api::{Group, NamespaceHook, Netns, Target};
use bpfapp_object::Kind;
pub use plug::{Outcome, Plug, Switch};

use crate::{
    cgroups::{Cgroup, Tree},
    context::Context,
    network::Namespace,
    version::Version,
    watch::Routes,
};

/// One place that takes one link.
pub trait Point: Send + Sync {
    /// Tells it from all others. Pins are named after this, so its form must not change.
    fn identity(&self) -> String;

    fn attach(&self, program: &Path) -> Result<NewLink, Refusal>;

    /// Whether its link takes another program in one step. Otherwise an upgrade makes a new link
    /// before it drops the old one.
    fn swaps(&self) -> bool {
        false
    }

    /// Whether it is still the thing that was found.
    fn exists(&self) -> bool {
        true
    }

    /// The name of its pin, if other programs are to find it.
    fn pin_name(&self) -> Option<&str> {
        None
    }

    /// Whether a link is still in place, where the link itself does not say.
    fn holds(&self, _link: &OwnedFd) -> bool {
        true
    }

    /// A link to take the place of one that had to make do with a worse position.
    fn improve(&self, _link: &OwnedFd) -> io::Result<Option<OwnedFd>> {
        Ok(None)
    }

    /// The cgroup that it is on, or is limited to.
    fn cgroup(&self) -> Option<&Cgroup> {
        None
    }

    /// Whether the target is whole without it.
    fn is_extra(&self) -> bool {
        false
    }
}

/// The points of one target, or what is awaited.
pub type Found = Result<Vec<Arc<dyn Point>>, String>;

pub enum NewLink {
    Aya(FdLink),
    Raw(OwnedFd),
}

pub enum Refusal {
    /// There is no such tracepoint, function or symbol.
    NoTarget(String),
    /// Trying again will not help.
    Final(String),
    Failed(String),
}

impl<E: std::error::Error + Send + Sync + 'static> From<E> for Refusal {
    fn from(error: E) -> Self {
        Self::Failed(format!("{:#}", anyhow::Error::new(error)))
    }
}

/// Looks up the targets of one version.
pub struct Finder<'a> {
    context: &'a Context,
    version: &'a Version,
    /// The files that would change the results.
    pub routes: Routes,
    /// The cgroups of the containers whose files or namespaces were looked into.
    pub containers: Vec<u64>,
    /// The last link looked up probes a file that is not there.
    pub lacks_file: bool,
    tree: Tree,
    cgroups: HashMap<Group, Result<Cgroup, String>>,
    replaced: binary::Replaced,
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
        let found = match target {
            Target::Netkit { link, peer } => return netkit::find(self, link, *peer),
            Target::Iterator { map, .. } => {
                return Ok(vec![iterator::find(self, program, map.as_deref())]);
            }
            Target::Namespace { netns, hook } => namespace::Netns::find(self, netns.as_ref())?
                .and_then(|netns| match *hook {
                    NamespaceHook::SkLookup => one(namespace::SocketLookup(netns)),
                    NamespaceHook::FlowDissector => one(namespace::Dissector(netns)),
                    NamespaceHook::Netfilter(place) => one(netfilter::Hook { netns, place }),
                }),
            _ => self.points(kind, target.clone()),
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

    fn points(&mut self, kind: &Kind, target: Target) -> Found {
        use Kind::{Kretprobe, KretprobeMulti, Kretsyscall, Uretprobe, UretprobeMulti};
        let returns =
            matches!(kind, Kretprobe | KretprobeMulti | Kretsyscall | Uretprobe | UretprobeMulti);
        let side = if returns { ProbeKind::Return } else { ProbeKind::Entry };
        match target {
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
                one(cgroup::Hook { cgroup: self.cgroup(&group)?, hook })
            }
            Target::Sockmap { map, hook } => one(sockmap::Hook { map: self.map(&map)?, hook }),
            Target::StructOps(name) => one(struct_ops::Table(name)),
            Target::Network(_)
            | Target::Netkit { .. }
            | Target::Namespace { .. }
            | Target::Iterator { .. } => {
                unreachable!("{target} is looked up elsewhere")
            }
        }
    }

    /// The id of one of the version's maps.
    fn map(&self, name: &str) -> Result<u32, String> {
        self.version.maps.get(name).map(|map| map.id).ok_or_else(|| format!("no map {name}"))
    }

    /// The cgroup of a target that has been given to `find`. The error says what is awaited.
    pub fn cgroup(&self, group: &Group) -> Result<Cgroup, String> {
        self.cgroups[group].clone()
    }
}

fn one(point: impl Point + 'static) -> Found {
    all([point])
}

fn all<P: Point + 'static>(points: impl IntoIterator<Item = P>) -> Found {
    Ok(points.into_iter().map(|point| Arc::new(point) as _).collect())
}

/// The error number behind one of aya's errors.
fn errno(error: &ProgramError) -> Option<i32> {
    let mut causes = std::iter::successors(Some(error as &dyn std::error::Error), |e| e.source());
    causes.find_map(|cause| cause.downcast_ref::<io::Error>()?.raw_os_error())
}

/// An older kernel refuses a kind of link that it does not know as it refuses a wrong one.
fn needing(release: (u8, u8), what: &str, error: io::Error) -> Refusal {
    let (major, minor) = release;
    let is_older =
        KernelVersion::current().is_ok_and(|it| it < KernelVersion::new(major, minor, 0));
    match error.raw_os_error() {
        Some(code) if code == libc::EOPNOTSUPP || (code == libc::EINVAL && is_older) => {
            Refusal::NoTarget(format!(
                "this kernel has no {what}\n  it takes Linux {major}.{minor} or later, built with them"
            ))
        }
        _ => error.into(),
    }
}

/// Tests a name against a link's names and globs.
fn matcher(patterns: &[String]) -> impl Fn(&str) -> bool {
    let globs: Vec<_> = patterns.iter().filter_map(|it| glob::Pattern::new(it).ok()).collect();
    move |name| globs.iter().any(|glob| glob.matches(name))
}
