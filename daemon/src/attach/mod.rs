//! The hooks on which each link belongs to one application: all but XDP and TC.
//!
//! A hook is a file that implements [`Point`], and a row in [`Finder::find`].

mod binary;
mod cgroup;
mod kprobe;
mod plug;
mod sys;
mod tracepoint;
mod trampoline;
mod uprobe;

use std::{collections::HashMap, io, os::fd::OwnedFd, path::Path, sync::Arc};

use aya::programs::{ProbeKind, ProgramError, links::FdLink};
use bpfapp_api::{Group, Target};
use bpfapp_object::Kind;
pub use plug::{Outcome, Plug, Switch};

use crate::{cgroups::Cgroup, watch::Routes};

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
    Failed(String),
}

impl<E: std::error::Error + Send + Sync + 'static> From<E> for Refusal {
    fn from(error: E) -> Self {
        Self::Failed(format!("{:#}", anyhow::Error::new(error)))
    }
}

/// Looks up the targets of one version.
#[derive(Default)]
pub struct Finder {
    /// The files that would change the results.
    pub routes: Routes,
    /// The cgroups of the containers whose files were looked into.
    pub containers: Vec<u64>,
    cgroups: HashMap<Group, Result<Cgroup, String>>,
    replaced: binary::Replaced,
}

impl Finder {
    pub fn find(&mut self, kind: &Kind, target: &Target) -> Found {
        let returns = matches!(kind, Kind::Kretprobe | Kind::Uretprobe | Kind::Fexit);
        let side = if returns { ProbeKind::Return } else { ProbeKind::Entry };
        match target.clone() {
            Target::Tracepoint { category, name } => one(tracepoint::Tracepoint { category, name }),
            Target::Kprobe { function, offset } => one(kprobe::Kprobe { side, function, offset }),
            Target::Trampoline { function } => one(trampoline::Trampoline { side, function }),
            Target::Uprobe(uprobe) => uprobe::find(self, side, &uprobe),
            Target::Cgroup { group, hook } => {
                one(cgroup::Hook { cgroup: self.cgroup(&group)?, hook })
            }
            Target::Network(_) => unreachable!("XDP and TC links belong to their hooks"),
        }
    }

    pub fn cgroup(&mut self, group: &Group) -> Result<Cgroup, String> {
        let known = self.cgroups.entry(group.clone());
        known.or_insert_with(|| Cgroup::find(group, &mut self.routes)).clone()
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
