//! Netfilter. Its links cannot be updated, and no two programs share a priority, so a link takes the
//! first free one from its own on. That lets an upgrade attach before it detaches.

use std::{io, os::fd::OwnedFd, path::Path};

use bpfapp_api::Netfilter;

use super::{NewLink, Point, Refusal, namespace::Netns, needing, sys};
use crate::sys::{open_pin, program_by_id};

const PRIORITIES_TRIED: i32 = 16;

pub struct Hook {
    pub netns: Netns,
    pub place: Netfilter,
}

impl Hook {
    /// `None` if the priority is taken.
    fn try_at(&self, program: &OwnedFd, place: Netfilter) -> io::Result<Option<OwnedFd>> {
        match self.netns.open()?.enter(|| sys::link_netfilter(program, place)) {
            Err(error) if error.raw_os_error() == Some(libc::EBUSY) => Ok(None),
            link => link.map(Some),
        }
    }
}

impl Point for Hook {
    fn identity(&self) -> String {
        let Netfilter { family, hook, priority } = self.place;
        format!("netfilter {} {family} {hook} {priority}", self.netns.cookie)
    }

    fn attach(&self, program: &Path) -> Result<NewLink, Refusal> {
        let program = open_pin(program)?;
        for priority in self.place.priority..self.place.priority + PRIORITIES_TRIED {
            let link = self.try_at(&program, Netfilter { priority, ..self.place });
            if let Some(link) = link.map_err(|error| needing((6, 4), "netfilter links", error))? {
                return Ok(NewLink::Raw(link));
            }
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

    /// A detached link reads like any other, but its priority can be taken.
    fn holds(&self, link: &OwnedFd) -> bool {
        let second = sys::netfilter_place(link)
            .and_then(|(program, place)| self.try_at(&program_by_id(program)?, place));
        !matches!(second, Ok(Some(_)))
    }
}
