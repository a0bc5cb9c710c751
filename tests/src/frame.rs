//! Test frames, and the sockets that carry them. `tests/bpf/frame.h` knows the same layout.

use std::{
    os::fd::{AsFd, AsRawFd, OwnedFd},
    sync::atomic::{AtomicU64, Ordering},
    time::{Duration, Instant},
};

use nix::{
    errno::Errno,
    poll::{PollFd, PollFlags, PollTimeout, poll},
    sched::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity},
    sys::socket::{AddressFamily, MsgFlags, SockFlag, SockType, recv, send, socket},
    unistd::Pid,
};

use crate::{kernel, patience, sys};

/// A UDP port that the guard fixtures let through.
pub const OPEN: u16 = 7;
/// The UDP port that the guard fixtures drop.
pub const BLOCKED: u16 = 9;
/// The port of the frame that follows each probe. When it arrives, the probe's fate is settled.
pub(crate) const MARKER: u16 = 8;

pub(crate) const DEFAULT_LENGTH: usize = 200;
const TOKEN: std::ops::Range<usize> = 42..50;
const TRAIL: usize = 50;

/// A frame that arrived.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Frame {
    /// The tags of the programs that saw it, in order.
    pub trail: Vec<u8>,
    pub length: usize,
    port: u16,
    token: u64,
}

impl Frame {
    /// IPv4 UDP from 192.0.2.1 to 192.0.2.2, for an Ethernet address that no interface has.
    pub(crate) fn build(port: u16, token: u64, length: usize) -> Vec<u8> {
        let after = |header: usize| u16::try_from(length - header).unwrap().to_be_bytes();
        let mut bytes = [
            &[2, 0, 0, 0, 0, 2, 2, 0, 0, 0, 0, 1, 0x08, 0x00][..],
            &[0x45, 0],
            &after(14),
            &[0, 0, 0, 0, 64, 17, 0, 0, 192, 0, 2, 1, 192, 0, 2, 2],
            &40000_u16.to_be_bytes(),
            &port.to_be_bytes(),
            &after(34),
            &[0, 0],
            &token.to_ne_bytes(),
        ]
        .concat();
        bytes.resize(length, 0);
        bytes
    }

    fn parse(bytes: &[u8]) -> Option<Self> {
        let (&count, tags) = bytes.get(TRAIL..)?.split_first()?;
        Some(Self {
            trail: tags.get(..count.into())?.to_vec(),
            length: bytes.len(),
            port: u16::from_be_bytes([bytes[36], bytes[37]]),
            token: u64::from_ne_bytes(bytes[TOKEN].try_into().unwrap()),
        })
    }
}

/// A packet socket. It sends through the interface's egress hook, and receives after XDP and ingress.
pub(crate) struct Port(OwnedFd);

impl Port {
    pub fn open(interface: &str) -> Self {
        let flags = SockFlag::SOCK_CLOEXEC | SockFlag::SOCK_NONBLOCK;
        let socket = socket(AddressFamily::Packet, SockType::Raw, flags, None).unwrap();
        sys::bind_packet_socket(socket.as_fd(), kernel::ifindex(interface)).unwrap();
        Self(socket)
    }

    pub fn send(&self, bytes: &[u8]) {
        let send = || send(self.0.as_raw_fd(), bytes, MsgFlags::empty());
        let mut sent = send();
        // A slow machine can fall a whole buffer behind.
        if sent == Err(Errno::EAGAIN) {
            crate::eventually("there is room for a frame", || {
                sent = send();
                sent != Err(Errno::EAGAIN)
            });
        }
        match sent {
            // A drop on the way out is reported to the sender.
            Ok(_) | Err(Errno::ENOBUFS) => {}
            Err(error) => panic!("cannot send a frame: {error}"),
        }
    }

    pub fn receive(&self, timeout: Duration) -> Option<Frame> {
        let deadline = Instant::now() + timeout;
        let mut buffer = [0; 10_000];
        loop {
            match recv(self.0.as_raw_fd(), &mut buffer, MsgFlags::empty()) {
                Ok(length) => match Frame::parse(&buffer[..length]) {
                    Some(frame) => return Some(frame),
                    None => continue,
                },
                Err(Errno::EAGAIN | Errno::EINTR) => {}
                Err(error) => panic!("cannot receive a frame: {error}"),
            }
            let left = deadline.checked_duration_since(Instant::now())?;
            let mut sockets = [PollFd::new(self.0.as_fd(), PollFlags::POLLIN)];
            let _ = poll(&mut sockets, PollTimeout::try_from(left).unwrap());
        }
    }
}

/// What came of a probe and its marker.
pub(crate) struct Round {
    /// Each copy of the probe that arrived.
    pub probes: Vec<Frame>,
    /// None if it was lost, in which case the round proves nothing.
    pub marker: Option<Frame>,
}

/// Sends a frame to `port`, if one is given, then a marker, and waits for the marker.
pub(crate) fn round(from: &Port, to: &Port, port: Option<u16>, length: usize) -> Round {
    static TOKENS: AtomicU64 = AtomicU64::new(1);
    let token = TOKENS.fetch_add(1, Ordering::Relaxed);
    while to.receive(Duration::ZERO).is_some() {}
    on_one_cpu(|| {
        for port in port.into_iter().chain([MARKER]) {
            from.send(&Frame::build(port, token, length));
        }
    });
    let mut probes = Vec::new();
    let deadline = Instant::now() + patience() / 15;
    while let Some(frame) = to.receive(deadline.saturating_duration_since(Instant::now())) {
        match (frame.token == token, frame.port) {
            (false, _) => {}
            (true, MARKER) => {
                return Round { probes, marker: Some(frame) };
            }
            (true, _) => probes.push(frame),
        }
    }
    Round { probes, marker: None }
}

/// Each CPU has its own receive queue, so only frames sent from one keep their order.
fn on_one_cpu(work: impl FnOnce()) {
    let this_thread = Pid::from_raw(0);
    let allowed = sched_getaffinity(this_thread).unwrap();
    let mut current = CpuSet::new();
    current.set(sched_getcpu().unwrap()).unwrap();
    sched_setaffinity(this_thread, &current).unwrap();
    work();
    sched_setaffinity(this_thread, &allowed).unwrap();
}
