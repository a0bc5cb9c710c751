//! The hooks on which each link belongs to one application: all but XDP and TC.
//!
//! A hook is a file that implements [`Point`], and a row in [`Finder::find`].

mod binary;
mod cgroup;
pub mod features;
mod finder;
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

use std::{io, os::fd::OwnedFd, path::Path, sync::Arc};

use aya::{
    programs::{ProgramError, links::FdLink},
    util::KernelVersion,
};
pub use finder::Finder;
pub use plug::{Outcome, Plug, Switch};

use crate::cgroups::Cgroup;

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
