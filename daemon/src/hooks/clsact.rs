//! A TC hook on a kernel without TCX: a filter in the clsact qdisc. It has no link to pin, so its
//! handle marks it as ours.
//!
//! The kernel puts a new filter before the others of its priority, where it could pass a packet
//! unseen. We then get in front again under a second handle, and only then let go of the first.

use std::{io, os::fd::BorrowedFd};

use bpfapp_api::NetworkHook;
use serde::{Deserialize, Serialize};

use super::way::{Place, Presence};
use crate::{network::TcFilter, pins};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Filter {
    pub priority: u32,
    /// This or its twin, which differs in the lowest bit.
    pub handle: u32,
}

impl Filter {
    pub fn attach(self, place: Place<'_>, program: BorrowedFd<'_>) -> io::Result<()> {
        let namespace = place.namespace()?;
        match namespace.filter_qdisc(place.id.ifindex)?.as_deref() {
            None => match namespace.enter(|| bpf::add_clsact(place.id.ifindex)) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                added => added?,
            },
            // The kernel would take the filter and run it on the way in.
            Some("ingress") if is_egress(place) => {
                let message =
                    "its ingress qdisc cannot hold an egress filter\n  replace it with clsact";
                return Err(io::Error::other(message));
            }
            Some(_) => {}
        }
        self.swap(place, program)
    }

    pub fn swap(self, place: Place<'_>, program: BorrowedFd<'_>) -> io::Result<()> {
        let all = self.neighbours(place)?;
        let mut ours: Vec<_> = all.iter().map(|f| f.handle).filter(|h| self.is_ours(*h)).collect();
        let handle = match ours[..] {
            [] => self.handle,
            [first, ..] if first == all[0].handle => ours.remove(0),
            [first] => first ^ 1,
            [first, second, ..] => {
                self.remove(place, second)?;
                ours = vec![first];
                second
            }
        };
        place.namespace()?.enter(|| bpf::put_filter(self.address(place, handle), &program))?;
        ours.into_iter().try_for_each(|stale| self.remove(place, stale))
    }

    pub fn presence(self, place: Place<'_>) -> io::Result<Option<Presence>> {
        let all = match self.neighbours(place) {
            Err(error) if !pins::is_shortage(&error) => return Ok(None),
            listed => listed?,
        };
        let mut ours = all.iter().filter(|filter| self.is_ours(filter.handle));
        Ok(ours.next().map(|first| Presence {
            program: first.program,
            in_place: first.handle == all[0].handle && ours.next().is_none(),
        }))
    }

    /// The qdisc stays: other tools may have filters in it by now.
    pub fn detach(self, place: Place<'_>) -> io::Result<()> {
        let mut ours = self.neighbours(place)?.into_iter().filter(|f| self.is_ours(f.handle));
        ours.try_for_each(|filter| self.remove(place, filter.handle))
    }

    /// The filters at our priority, in running order.
    fn neighbours(self, place: Place<'_>) -> io::Result<Vec<TcFilter>> {
        let mut all = place.namespace()?.filters(place.id.ifindex, is_egress(place))?;
        all.retain(|filter| filter.priority == self.priority);
        Ok(all)
    }

    fn remove(self, place: Place<'_>, handle: u32) -> io::Result<()> {
        place.namespace()?.enter(|| bpf::remove_filter(self.address(place, handle)))
    }

    fn is_ours(self, handle: u32) -> bool {
        handle | 1 == self.handle | 1
    }

    fn address(self, place: Place<'_>, handle: u32) -> bpf::FilterAddress {
        bpf::FilterAddress {
            ifindex: place.id.ifindex,
            egress: is_egress(place),
            priority: self.priority,
            handle,
        }
    }
}

fn is_egress(place: Place<'_>) -> bool {
    place.id.hook == NetworkHook::Egress
}
