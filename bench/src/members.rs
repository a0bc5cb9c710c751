//! The same members as a chain that the daemon built, as a call chain, and bare.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use anyhow::{Result, ensure};
use libbpf_rs::{MapCore, MapFlags, MapHandle};
use libbpf_sys::{XDP_DROP, XDP_PASS};

use crate::{
    daemon::{Daemon, DropIn},
    kernel::{self, Hook, Loaded},
    sandbox,
};

pub const CHAIN_LENGTHS: [usize; 5] = [1, 2, 5, 10, 64];
const RULES_PER_FILTER: u8 = 64;

#[derive(Clone, Copy, PartialEq)]
pub enum Workload {
    Counters,
    Filters,
}

#[derive(Clone, Copy)]
enum Filter {
    Source,
    Port,
    Prefix,
}

impl Filter {
    /// The order of `call_filters.bpf.c`.
    fn at(place: usize) -> Self {
        [Self::Source, Self::Port, Self::Prefix][place % 3]
    }

    /// The map key of a rule that only the member at `place` has, and a packet that it drops.
    fn rule(place: usize, rule: u8) -> (Vec<u8>, Vec<u8>) {
        let source = [198, 18, place as u8, 4 * rule];
        let port = u16::from_be_bytes([1 + place as u8, rule]);
        match Self::at(place) {
            Self::Source => (source.to_vec(), udp_packet(source, PASSING_PORT)),
            Self::Port => {
                (u32::from(port).to_ne_bytes().to_vec(), udp_packet(PASSING_SOURCE, port))
            }
            Self::Prefix => {
                ([30u32.to_ne_bytes(), source].concat(), udp_packet(source, PASSING_PORT))
            }
        }
    }
}

const PASSING_SOURCE: [u8; 4] = [198, 18, 200, 1];
const PASSING_PORT: u16 = 9;

/// A packet that every member passes.
pub fn passing_packet() -> Vec<u8> {
    udp_packet(PASSING_SOURCE, PASSING_PORT)
}

/// 64 bytes, to an Ethernet address that no interface has.
fn udp_packet(source: [u8; 4], port: u16) -> Vec<u8> {
    let ethernet = [2, 0, 0, 0, 0, 2, 2, 0, 0, 0, 0, 1, 0x08, 0x00];
    let ip = [&[0x45, 0, 0, 50, 0, 0, 0, 0, 64, 17, 0, 0][..], &source, &[198, 19, 0, 1]].concat();
    let udp = [40_000, port, 30, 0].map(u16::to_be_bytes).concat();
    [&ethernet[..], &ip, &udp, &[0; 22]].concat()
}

impl Workload {
    pub fn name(self) -> &'static str {
        match self {
            Self::Counters => "counters",
            Self::Filters => "filters",
        }
    }

    /// Such as "1 counter" or "5 filters".
    pub fn label(self, length: usize) -> String {
        let label = format!("{length} {}", self.name());
        if length == 1 { label.trim_end_matches('s').to_owned() } else { label }
    }

    fn object(self, place: usize) -> &'static str {
        match (self, Filter::at(place)) {
            (Self::Counters, _) => "counter",
            (Self::Filters, Filter::Source) => "by_source",
            (Self::Filters, Filter::Port) => "by_port",
            (Self::Filters, Filter::Prefix) => "by_prefix",
        }
    }

    /// The application at `place` on eth0's XDP hook, with an object of its own.
    pub fn drop_in(self, place: usize) -> Result<DropIn> {
        let object = sandbox::unseen_object(&sandbox::read_object(self.object(place))?)?;
        Ok(DropIn::on_hook(place, &object, Hook::Xdp, "eth0"))
    }

    pub fn drop_ins(self, length: usize) -> Result<Vec<DropIn>> {
        (0..length).map(|place| self.drop_in(place)).collect()
    }
}

/// A loaded program, with its rules filled in, that was seen to run every one of its members.
pub struct Chain {
    program: OwnedFd,
    maps: Vec<MapHandle>,
}

impl Chain {
    /// Has the daemon run just these members on eth0, and takes the program from the hook.
    pub fn by_daemon(daemon: &Daemon, workload: Workload, length: usize) -> Result<Self> {
        daemon.clear()?;
        daemon.bring_up(&workload.drop_ins(length)?)?;
        daemon.wait_for_worker_exit()?;
        let maps = (0..length).map(|place| daemon.map(place));
        Self::checked(workload, Hook::Xdp.program(0)?, maps.collect::<Result<_>>()?)
    }

    pub fn of_calls(workload: Workload, length: usize) -> Result<Self> {
        let object = Loaded::new(&format!("call_{}", workload.name()))?;
        let maps = (0..length).map(|place| object.map(&format!("state_{place}")));
        let program = object.program(&format!("calls_{length}"))?;
        Self::checked(workload, program, maps.collect::<Result<_>>()?)
    }

    /// The first member alone.
    pub fn bare(workload: Workload) -> Result<Self> {
        let object = Loaded::new(workload.object(0))?;
        Self::checked(workload, object.program("member")?, vec![object.map("state")?])
    }

    fn checked(workload: Workload, program: OwnedFd, maps: Vec<MapHandle>) -> Result<Self> {
        let verdict =
            |packet: &[u8]| kernel::test_run(program.as_fd(), packet, 1).map(|run| run.verdict);
        for (place, map) in maps.iter().enumerate() {
            let ran = match workload {
                Workload::Counters => {
                    let before = kernel::count(map)?;
                    verdict(&passing_packet())?;
                    kernel::count(map)? == before + 1
                }
                Workload::Filters => {
                    for rule in 0..RULES_PER_FILTER {
                        map.update(
                            &Filter::rule(place, rule).0,
                            &1u64.to_ne_bytes(),
                            MapFlags::ANY,
                        )?;
                    }
                    verdict(&Filter::rule(place, 0).1)? == XDP_DROP
                }
            };
            ensure!(ran, "member {place} of {} did not run", workload.label(maps.len()));
        }
        ensure!(verdict(&passing_packet())? == XDP_PASS, "the chain does not pass the packet");
        Ok(Self { program, maps })
    }

    pub fn program(&self) -> BorrowedFd<'_> {
        self.program.as_fd()
    }

    /// The packets that have reached the end of a chain of counters.
    pub fn counted(&self) -> Result<u64> {
        kernel::count(&self.maps[self.maps.len() - 1])
    }
}
