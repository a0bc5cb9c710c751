//! Netfilter. Its links cannot be updated, and no two programs share a priority, so a link takes the
//! first free one from its own on. That lets an upgrade attach before it detaches, and the
//! link moves back afterwards.

use std::{collections::BTreeMap, io, ops::Range, os::fd::OwnedFd, path::Path};

use bpf::{id_of, link_by_id, open_pin, program_by_id};
use bpfapp_api::Netfilter;
use parking_lot::Mutex;

use super::{NewLink, Point, Refusal, namespace::Netns, needing};

const PRIORITIES_TRIED: i32 = 16;

/// The id of the last link that we made at each place. Any other link there has been detached.
static HOLDERS: Mutex<BTreeMap<String, u32>> = Mutex::new(BTreeMap::new());

pub struct Hook {
    pub netns: Netns,
    pub place: Netfilter,
}

impl Hook {
    /// `None` if the priority is taken.
    fn try_at(&self, program: &OwnedFd, place: Netfilter) -> io::Result<Option<OwnedFd>> {
        let place = (place.family, place.hook, place.priority);
        match self.netns.open()?.enter(|| bpf::link_netfilter(program, place)) {
            Err(error) if error.raw_os_error() == Some(libc::EBUSY) => Ok(None),
            link => link.map(Some),
        }
    }

    /// Links at the first of `priorities` that is free.
    fn take(&self, program: &OwnedFd, priorities: Range<i32>) -> io::Result<Option<OwnedFd>> {
        for place in priorities.map(|priority| Netfilter { priority, ..self.place }) {
            if let Some(link) = self.try_at(program, place)? {
                let mut holders = HOLDERS.lock();
                holders.retain(|_, id| link_by_id(*id).is_ok());
                holders.insert(self.name_of(place), id_of(&link)?);
                return Ok(Some(link));
            }
        }
        Ok(None)
    }

    fn name_of(&self, Netfilter { family, hook, priority }: Netfilter) -> String {
        format!("netfilter {} {family} {hook} {priority}", self.netns.cookie)
    }
}

fn program_and_place(link: &OwnedFd) -> io::Result<(u32, Netfilter)> {
    let (program, (family, hook, priority)) = bpf::netfilter_place(link)?;
    Ok((program, Netfilter { family, hook, priority }))
}

impl Point for Hook {
    fn identity(&self) -> String {
        self.name_of(self.place)
    }

    fn attach(&self, program: &Path) -> Result<NewLink, Refusal> {
        let program = open_pin(program)?;
        let link = self.take(&program, self.place.priority..self.place.priority + PRIORITIES_TRIED);
        if let Some(link) = link.map_err(|error| needing((6, 4), "netfilter links", error))? {
            return Ok(NewLink::Raw(link));
        }
        let message = format!(
            "its priority and the next {} are taken\n  choose another",
            PRIORITIES_TRIED - 1
        );
        Err(Refusal::Failed(message))
    }

    fn exists(&self) -> bool {
        self.netns.exists()
    }

    fn improve(&self, link: &OwnedFd) -> io::Result<Option<OwnedFd>> {
        let (program, place) = program_and_place(link)?;
        match self.take(&program_by_id(program)?, self.place.priority..place.priority) {
            Err(_) if !self.exists() => Ok(None),
            better => better,
        }
    }

    /// A detached link reads like any other, but its priority can be taken.
    fn holds(&self, link: &OwnedFd) -> bool {
        let Ok((program, place)) = program_and_place(link) else { return true };
        let holder = HOLDERS.lock().get(&self.name_of(place)).copied();
        if holder.zip(id_of(link).ok()).is_some_and(|(holder, own)| holder != own) {
            return false;
        }
        let second = program_by_id(program).and_then(|program| self.try_at(&program, place));
        !matches!(second, Ok(Some(_)))
    }
}
