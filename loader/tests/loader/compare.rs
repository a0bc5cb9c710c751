//! Runs a chain beside its members, one by one, and requires the same results.

use std::collections::BTreeSet;
use std::os::fd::OwnedFd;

use bpfapp_loader::{ChainMember, Hook};
use bpfapp_object::{Kind, Loader};
use libbpf_rs::MapHandle;

use crate::generate::{PACKET_BYTES, Random};
use crate::kernel::Packet;
use crate::rig::{Application, Chain, Rig, contents};

/// One program, loaded twice with maps of its own each time.
pub struct Candidate {
    pub name: String,
    pub alone: OwnedFd,
    pub blueprint: u32,
}

pub struct Pool<'a> {
    pub rig: &'a Rig,
    pub hook: Hook,
    pub random: Random,
    pub candidates: Vec<Candidate>,
    /// Each map of the programs that run alone, and its twin in the chains.
    pub maps: Vec<(String, MapHandle, MapHandle)>,
    /// Every verdict that a chain has given.
    pub verdicts: BTreeSet<i32>,
}

pub fn fuse_hook(hook: Hook) -> bpfapp_fuse::Hook {
    match hook {
        Hook::Xdp => bpfapp_fuse::Hook::Xdp,
        Hook::Tc => bpfapp_fuse::Hook::Tc,
    }
}

pub fn usual_verdicts(hook: Hook) -> Vec<i32> {
    match hook {
        Hook::Xdp => vec![2],
        Hook::Tc => vec![-1, 0, 3],
    }
}

/// The verdict that drops.
pub fn drop_verdict(hook: Hook) -> i32 {
    if hook == Hook::Xdp { 1 } else { 2 }
}

/// A fixture's program, for one hook.
pub fn on(hook: Hook, name: &str) -> String {
    format!("{name}_{}", if hook == Hook::Xdp { "xdp" } else { "tc" })
}

impl<'a> Pool<'a> {
    pub fn new(rig: &'a Rig, hook: Hook) -> Self {
        Self {
            rig,
            hook,
            random: Random(hook as u64),
            candidates: Vec::new(),
            maps: Vec::new(),
            verdicts: BTreeSet::new(),
        }
    }

    /// Adds all of an object's programs that are for the pool's hook.
    pub fn add(&mut self, object: &[u8], loader: Loader) {
        self.add_with(|rig| rig.application(object, |_| true).by(loader).loaded());
    }

    pub fn add_with(&mut self, load: impl Fn(&Rig) -> Application) {
        self.add_pair(&load(self.rig), &load(self.rig));
    }

    pub fn add_pair(&mut self, alone: &Application, linked: &Application) {
        let kind = if self.hook == Hook::Xdp { Kind::Xdp } else { Kind::Tc };
        for wanted in &alone.request.programs {
            if alone.object.program(&wanted.name).unwrap().kind == kind {
                self.candidates.push(Candidate {
                    name: wanted.name.clone(),
                    alone: alone.program(&wanted.name),
                    blueprint: linked.blueprint(&wanted.name),
                });
            }
        }
        for name in alone.request.maps.keys() {
            (self.maps).push((name.clone(), alone.map(name), linked.map(name)));
        }
    }

    /// Compares a chain of the named programs that proceed as usual. A name may lack its hook.
    pub fn compare_named(&mut self, names: &[&str]) -> Chain {
        let member = |name: &&str| {
            let is_it = |c: &Candidate| c.name == *name || c.name == on(self.hook, name);
            let index = self.candidates.iter().rposition(is_it).expect(name);
            (index, usual_verdicts(self.hook))
        };
        let members: Vec<_> = names.iter().map(member).collect();
        let chain = self.compare(&members, 64);
        self.compare_maps();
        chain
    }

    pub fn compare_random(&mut self, chains: usize, longest: u64) {
        for _ in 0..chains {
            let members = (0..=self.random.below(longest)).map(|_| {
                let index = self.random.below(self.candidates.len() as u64) as usize;
                (index, self.random.proceed_on(fuse_hook(self.hook)))
            });
            let members: Vec<_> = members.collect();
            self.compare(&members, 40);
        }
        self.compare_maps();
    }

    /// `members` are indexes of candidates, each with the verdicts that it proceeds on.
    pub fn compare(&mut self, members: &[(usize, Vec<i32>)], packets: usize) -> Chain {
        let described = members.iter().map(|(i, on)| (&self.candidates[*i].name, on));
        let described = format!("{:?}", Vec::from_iter(described));
        let request = members.iter().map(|(index, proceed_on)| ChainMember {
            blueprint: self.candidates[*index].blueprint,
            proceed_on: proceed_on.clone(),
        });
        let chain = (self.rig.chain(self.hook, request.collect()))
            .unwrap_or_else(|error| panic!("{described}: {:?}: {error}", error.subject));
        for _ in 0..packets {
            let packet = packet(&mut self.random);
            self.compare_packet(&chain, members, packet, &described);
        }
        chain
    }

    pub fn compare_packet(
        &mut self,
        chain: &Chain,
        members: &[(usize, Vec<i32>)],
        packet: Vec<u8>,
        described: &str,
    ) {
        let mut expected = Packet::new(packet);
        let mut actual = expected.clone();
        let mut verdict = 0;
        let all_proceeded = members.iter().all(|(index, proceed_on)| {
            verdict = expected.run(self.hook, &self.candidates[*index].alone);
            proceed_on.contains(&verdict)
        });
        if all_proceeded && self.hook == Hook::Tc {
            verdict = -1;
        }
        let context = format_args!("{described}, {:?}", chain.loaded);
        assert_eq!(actual.run(self.hook, &chain.program), verdict, "{context}");
        assert_eq!(actual, expected, "{context}");
        self.verdicts.insert(verdict);
    }

    pub fn compare_maps(&self) {
        for (index, (name, alone, linked)) in self.maps.iter().enumerate() {
            assert_eq!(contents(linked), contents(alone), "map {index}, {name}");
        }
    }
}

/// Mostly IPv4 or IPv6 with TCP or UDP, among a few addresses and ports; the rest is random.
pub fn packet(random: &mut Random) -> Vec<u8> {
    let length = PACKET_BYTES + random.below(80);
    let mut bytes: Vec<_> = (0..length).map(|_| random.below(256) as u8).collect();
    let mut put = |at: usize, part: &[u8]| bytes[at..at + part.len()].copy_from_slice(part);
    let protocol = *random.pick(&[6, 17, 17, 1]);
    let [host, source, destination] = [(); 3].map(|()| random.below(4) as u8);
    put(0, &[2, 0, 0, 0, 0, host, 2, 0, 0, 0, 0, 9]);
    match random.below(8) {
        0 => put(12, &[0x88, 0xb5]),
        1 => {
            put(12, &[0x86, 0xdd, 0x60]);
            put(20, &[protocol]);
        }
        _ => {
            put(12, &[0x08, 0, 0x45, 0, 0, length as u8 - 14, 0, 0, 0, 0, 64, protocol]);
            put(26, &[192, 0, 2, host, 192, 0, 2, 9]);
            put(34, &[source, 0, destination, 0, 0, length as u8 - 34]);
        }
    }
    bytes
}
