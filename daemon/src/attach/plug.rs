//! One program on one target, and the pins of its links.

use std::{
    collections::BTreeSet,
    fs, io,
    os::{fd::OwnedFd, unix::fs::MetadataExt},
    path::{Path, PathBuf},
    sync::Arc,
};

use bpfapp_api::{Digest, Fault};
use nix::fcntl::{AT_FDCWD, RenameFlags, renameat2};

use super::{NewLink, Point, Refusal};
use crate::{
    disk,
    pins::{self, Pinned},
    version::{Instance, Version},
};

const NO_SWAP: &str = "the kernel cannot replace it in one step, so nothing would run for a moment\n  \
                       to allow that, run `bpfappctl reload --force` or `apply --force`";

/// A target may have several points, such as one on each processor, and each has a link.
#[derive(Clone)]
pub struct Plug {
    instance: Instance,
    /// The id that its links report.
    pub program: u32,
    /// By the name of the link's pin.
    points: Vec<(String, Arc<dyn Point>)>,
}

/// The versions between which links move.
pub struct Switch<'a> {
    pub version: &'a Version,
    pub previous: Option<&'a Version>,
    /// The pins that `version` wants.
    pub wanted: &'a BTreeSet<String>,
    /// Allows a change that leaves a hook empty for a moment, and is called before one.
    pub force: Option<&'a dyn Fn() -> Result<(), Fault>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Outcome {
    Kept,
    Made,
}

impl Plug {
    pub fn new(version: &Version, instance: &Instance, points: Vec<Arc<dyn Point>>) -> Self {
        let (program, _) = version.linkable(instance);
        let short = |text: &str| Digest::of(text.as_bytes()).short();
        let named = |point: Arc<dyn Point>| {
            let (place, name) = (point.identity(), &instance.program);
            // A link that swaps keeps its name, which is how going back finds it.
            let pin = match point.pin_name() {
                Some(fixed) => fixed.into(),
                None if point.swaps() => format!("{}-{}", short(&place), short(name)),
                None => short(&format!("{program} {place}")),
            };
            (pin, point)
        };
        Self {
            instance: instance.clone(),
            program,
            points: points.into_iter().map(named).collect(),
        }
    }

    pub fn pins(&self) -> impl Iterator<Item = &String> {
        self.points.iter().map(|(pin, _)| pin)
    }

    /// Whether the target is still the thing that was found.
    pub fn exists(&self) -> bool {
        self.points.iter().all(|(_, point)| point.is_extra() || point.exists())
    }

    pub fn has_lost_cgroup(&self) -> bool {
        self.points.iter().filter_map(|(_, point)| point.cgroup()).any(|cgroup| !cgroup.exists())
    }

    pub fn has_needless_link(&self) -> bool {
        self.points.iter().any(|(_, point)| point.is_extra() && !point.exists())
    }

    pub fn is_attached(&self, version: &Version) -> io::Result<bool> {
        for (pin, point) in &self.points {
            let link = live_link(&version.links_directory().join(pin), &**point)?;
            if link.is_none_or(|(_, program)| program != self.program) && !point.is_extra() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Tells `done` of each pin that is in place.
    pub fn attach(
        &self,
        switch: &Switch<'_>,
        mut done: impl FnMut(&str, Outcome),
    ) -> Result<(), Refusal> {
        for (pin, point) in &self.points {
            match self.attach_point(switch, pin, &**point) {
                Ok(outcome) => done(pin, outcome),
                Err(_) if point.is_extra() => {}
                Err(refusal) => return Err(refusal),
            }
        }
        Ok(())
    }

    /// Moves links to better positions that have come free. Those that they replace are left under
    /// pins that nothing wants.
    pub fn improve(&self, version: &Version) -> io::Result<()> {
        let directory = version.links_directory();
        for (name, point) in &self.points {
            let pin = directory.join(name);
            let Some(link) = Pinned::Link.open(&pin)? else { continue };
            let Some(better) = point.improve(&link)? else { continue };
            let spare = directory.join(format!("spare_{name}"));
            bpf::pin(&better, &spare)?;
            renameat2(AT_FDCWD, &spare, AT_FDCWD, &pin, RenameFlags::RENAME_EXCHANGE)?;
        }
        Ok(())
    }

    fn attach_point(
        &self,
        switch: &Switch<'_>,
        name: &str,
        point: &dyn Point,
    ) -> Result<Outcome, Refusal> {
        let directory = switch.version.links_directory();
        let (pin, program) = (directory.join(name), switch.version.linkable(&self.instance).1);
        let usable = |pin: &Path| {
            let fits = |(_, program): &(OwnedFd, u32)| point.swaps() || *program == self.program;
            live_link(pin, point).map(|link| link.filter(fits))
        };
        let mut link = usable(&pin)?;
        if link.is_none() {
            pins::make_directory(&directory)?;
            disk::remove_tree(&pin)?;
        }
        if link.is_none()
            && let Some(old) = switch.predecessor(name, point.swaps())?
        {
            link = usable(&old)?;
            // Both versions hold it before it changes, so either can be finished after a crash.
            link.as_ref().map_or(Ok(()), |_| fs::hard_link(&old, &pin))?;
        }
        match link {
            Some((_, running)) if running == self.program => return Ok(Outcome::Kept),
            Some((link, _)) => match bpf::update_link(&link, &bpf::open_pin(&program)?) {
                Err(error) if error.raw_os_error() == Some(libc::EOPNOTSUPP) => {
                    switch.force.ok_or_else(|| Refusal::Final(NO_SWAP.into()))?()?;
                    bpf::detach_link(&link)?;
                    disk::remove_tree(&pin)?;
                }
                updated => return Ok(updated.map(|()| Outcome::Kept)?),
            },
            None => {}
        }
        match point.attach(&program)? {
            NewLink::Aya(link) => drop(link.pin(pin)?),
            NewLink::Raw(link) => bpf::pin(&link, &pin)?,
        }
        Ok(Outcome::Made)
    }
}

impl Switch<'_> {
    /// The previous version's pin of this name, or else that of a program which is leaving the same
    /// point: it may only have been renamed.
    fn predecessor(&self, name: &str, swaps: bool) -> io::Result<Option<PathBuf>> {
        let Some(directory) = self.previous.map(Version::links_directory) else { return Ok(None) };
        if directory.join(name).exists() {
            return Ok(Some(directory.join(name)));
        }
        let Some((place, _)) = name.split_once('-').filter(|_| swaps) else { return Ok(None) };
        let is_leaving = |other: &String| other.starts_with(place) && !self.wanted.contains(other);
        let leaving = disk::names_in(&directory)?.into_iter().filter(is_leaving);
        let is_unclaimed = |pin: &PathBuf| pin.metadata().is_ok_and(|pin| pin.nlink() == 1);
        Ok(leaving.map(|other| directory.join(other)).find(is_unclaimed))
    }
}

/// A pinned link that has not been detached, and the id of what it runs.
fn live_link(pin: &Path, point: &dyn Point) -> io::Result<Option<(OwnedFd, u32)>> {
    let Some(link) = Pinned::Link.open(pin)? else { return Ok(None) };
    Ok(bpf::running_on(&link)?.filter(|_| point.holds(&link)).map(|program| (link, program)))
}
