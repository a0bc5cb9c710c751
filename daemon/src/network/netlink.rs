//! The few rtnetlink messages that we need. Only the attributes in use are read, so that one which
//! a later kernel adds cannot hide an interface.

use std::{
    io::{self, IoSliceMut},
    os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd},
};

use bpfapp_api::XdpMode;
use libc::{NLM_F_ACK, NLM_F_DUMP, NLM_F_DUMP_INTR, NLM_F_REQUEST};
use netlink_packet_core::{
    DefaultNla, Emitable, NLMSG_DONE, NLMSG_ERROR, NetlinkBuffer, NetlinkHeader, NlasIterator,
};
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{
    AddressFamily, ControlMessageOwned, MsgFlags, NetlinkAddr, SockFlag, SockProtocol, SockType,
    bind, recvmsg, send, socket,
};

use crate::sys;

const DATAGRAM_BYTES: usize = 64 << 10;
const LINK_HEADER_BYTES: usize = 16;
const TC_HEADER_BYTES: usize = 20;
const NSID_HEADER_BYTES: usize = 4;
const NETNSA_NSID: u16 = 1;
const NETNSA_FD: u16 = 3;
const SKIP_STATISTICS: u32 = 1 << 3;
const FILTER_QDISC_PARENT: u32 = 0xffff_fff1;
const INGRESS_FILTERS: u32 = 0xffff_fff2;
const EGRESS_FILTERS: u32 = 0xffff_fff3;
/// `IFLA_XDP_DRV_PROG_ID` and `IFLA_XDP_SKB_PROG_ID`.
const XDP_PROGRAMS: [(u16, XdpMode); 2] = [(5, XdpMode::Native), (6, XdpMode::Generic)];
const TCA_CHAIN: u16 = 11;
const TCA_BPF_ID: u16 = 11;

pub struct TcFilter {
    pub priority: u32,
    pub handle: u32,
    /// Meaningful only for a BPF filter.
    pub program: u32,
}

pub enum Message {
    Interface {
        index: u32,
        name: String,
        xdp: Option<(u32, XdpMode)>,
    },
    InterfaceGone {
        index: u32,
    },
    Filter(TcFilter),
    DefaultRouteChanged,
    NamespaceId(i32),
    NamespaceGone(i32),
    /// The qdisc that holds an interface's TC filters.
    FilterQdisc {
        index: u32,
        kind: String,
    },
}

/// A socket in the network namespace of the thread that opened it, which it keeps alive.
pub struct Socket(OwnedFd);

impl Socket {
    pub fn open() -> io::Result<Self> {
        let flags = SockFlag::SOCK_CLOEXEC;
        let socket =
            socket(AddressFamily::Netlink, SockType::Raw, flags, SockProtocol::NetlinkRoute)?;
        bind(socket.as_raw_fd(), &NetlinkAddr::new(0, 0))?;
        Ok(Self(socket))
    }

    pub fn subscribe(&self, group: u32) -> io::Result<()> {
        sys::set_netlink_option(self, libc::NETLINK_ADD_MEMBERSHIP, group)
    }

    pub fn interfaces(&self) -> io::Result<Vec<Message>> {
        let filter = (libc::IFLA_EXT_MASK, SKIP_STATISTICS);
        self.request(libc::RTM_GETLINK, NLM_F_DUMP, &[0; LINK_HEADER_BYTES], &[filter])
    }

    pub fn interface(&self, index: u32) -> io::Result<Vec<Message>> {
        let header = [0, index, 0, 0].map(u32::to_ne_bytes);
        self.request(
            libc::RTM_GETLINK,
            NLM_F_ACK,
            header.as_flattened(),
            &[(libc::IFLA_EXT_MASK, SKIP_STATISTICS)],
        )
    }

    pub fn qdiscs(&self) -> io::Result<Vec<Message>> {
        self.request(libc::RTM_GETQDISC, NLM_F_DUMP, &[0; TC_HEADER_BYTES], &[])
    }

    pub fn filters(&self, interface: u32, egress: bool) -> io::Result<Vec<Message>> {
        let parent = if egress { EGRESS_FILTERS } else { INGRESS_FILTERS };
        let header = [0, interface, 0, parent, 0].map(u32::to_ne_bytes);
        // Other chains run only when a filter jumps to them.
        self.request(libc::RTM_GETTFILTER, NLM_F_DUMP, header.as_flattened(), &[(TCA_CHAIN, 0)])
    }

    /// The id under which this socket's namespace hears of events in `other`.
    pub fn assign_namespace_id(&self, other: BorrowedFd<'_>) -> io::Result<i32> {
        let other = (NETNSA_FD, other.as_raw_fd() as u32);
        let any_id = (NETNSA_NSID, u32::MAX);
        match self.request(libc::RTM_NEWNSID, NLM_F_ACK, &[0; NSID_HEADER_BYTES], &[other, any_id])
        {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(error),
            _ => {}
        }
        match self.request(libc::RTM_GETNSID, NLM_F_ACK, &[0; NSID_HEADER_BYTES], &[other])?[..] {
            [Message::NamespaceId(id)] => Ok(id),
            _ => Err(io::Error::other("the kernel gave the namespace no id")),
        }
    }

    /// Hands each queued event to `handle`, with the id of its namespace if that is another.
    /// An error means that events were lost.
    pub fn drain(&self, mut handle: impl FnMut(Option<i32>, Message)) -> io::Result<()> {
        if poll(&mut [PollFd::new(self.as_fd(), PollFlags::POLLIN)], PollTimeout::ZERO) == Ok(0) {
            return Ok(());
        }
        let mut buffer = vec![0; DATAGRAM_BYTES];
        let mut outcome = Ok(());
        loop {
            match self.receive(&mut buffer, MsgFlags::MSG_DONTWAIT) {
                Ok((datagram, namespace)) => {
                    split(datagram).filter_map(parse).for_each(|event| handle(namespace, event));
                }
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return outcome,
                // What is still queued is older than the loss, and must not outlast it.
                Err(error) if error.raw_os_error() == Some(libc::ENOBUFS) => outcome = Err(error),
                Err(error) => return Err(error),
            }
        }
    }

    fn request(
        &self,
        kind: u16,
        flags: i32,
        family_header: &[u8],
        attributes: &[(u16, u32)],
    ) -> io::Result<Vec<Message>> {
        let attribute =
            |&(kind, value): &(u16, u32)| DefaultNla::new(kind, value.to_ne_bytes().into());
        let attributes: Vec<_> = attributes.iter().map(attribute).collect();
        let mut header = NetlinkHeader::default();
        let start = header.buffer_len() + family_header.len();
        let mut request = vec![0; start + attributes.as_slice().buffer_len()];
        header.length = request.len() as u32;
        header.message_type = kind;
        header.flags = (NLM_F_REQUEST | flags) as u16;
        header.emit(&mut request);
        request[header.buffer_len()..start].copy_from_slice(family_header);
        attributes.as_slice().emit(&mut request[start..]);
        // A dump that a change interrupted may have skipped an entry.
        for _ in 0..100 {
            send(self.0.as_raw_fd(), &request, MsgFlags::empty())?;
            if let Some(answer) = self.answer()? {
                return Ok(answer);
            }
        }
        Err(io::Error::other("the interfaces keep changing"))
    }

    /// `None` if the dump was interrupted.
    fn answer(&self) -> io::Result<Option<Vec<Message>>> {
        let (mut buffer, mut answer, mut whole) = (vec![0; DATAGRAM_BYTES], Vec::new(), true);
        loop {
            for message in split(self.receive(&mut buffer, MsgFlags::empty())?.0) {
                whole &= message.flags() & NLM_F_DUMP_INTR as u16 == 0;
                if !matches!(message.message_type(), NLMSG_DONE | NLMSG_ERROR) {
                    answer.extend(parse(message));
                    continue;
                }
                return match word(message.payload(), 0).unwrap_or(0) as i32 {
                    0.. => Ok(whole.then_some(answer)),
                    error => Err(io::Error::from_raw_os_error(-error)),
                };
            }
        }
    }

    fn receive<'a>(
        &self,
        buffer: &'a mut [u8],
        flags: MsgFlags,
    ) -> io::Result<(&'a [u8], Option<i32>)> {
        let mut control = nix::cmsg_space!(i32);
        let mut parts = [IoSliceMut::new(buffer)];
        let received = recvmsg::<()>(self.0.as_raw_fd(), &mut parts, Some(&mut control), flags)?;
        if received.flags.contains(MsgFlags::MSG_TRUNC) {
            return Err(nix::Error::ENOBUFS.into());
        }
        let namespace = received.cmsgs()?.find_map(|control| match control {
            ControlMessageOwned::Unknown(control) => word(&control.data_bytes, 0),
            _ => None,
        });
        let length = received.bytes;
        Ok((&buffer[..length], namespace.map(|id| id as i32)))
    }
}

impl AsFd for Socket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

fn split(mut datagram: &[u8]) -> impl Iterator<Item = NetlinkBuffer<&[u8]>> {
    std::iter::from_fn(move || {
        let message = NetlinkBuffer::new_checked(datagram).ok()?;
        datagram =
            datagram.get((message.length() as usize).next_multiple_of(4)..).unwrap_or_default();
        Some(message)
    })
}

fn parse(message: NetlinkBuffer<&[u8]>) -> Option<Message> {
    let payload = message.payload();
    let attribute = |header_bytes: usize, kind| find_attribute(payload.get(header_bytes..)?, kind);
    let text = |header_bytes, kind| {
        let bytes = attribute(header_bytes, kind)?;
        Some(String::from_utf8_lossy(&bytes).trim_end_matches('\0').to_owned())
    };
    let namespace_id = || Some(word(&attribute(NSID_HEADER_BYTES, NETNSA_NSID)?, 0)? as i32);
    // A bridge announces its ports under its own family; one that leaves it has not gone.
    let is_interface = i32::from(*payload.first()?) == libc::AF_UNSPEC;
    Some(match message.message_type() {
        libc::RTM_NEWLINK if is_interface => Message::Interface {
            index: word(payload, 4)?,
            name: text(LINK_HEADER_BYTES, libc::IFLA_IFNAME)?,
            xdp: attribute(LINK_HEADER_BYTES, libc::IFLA_XDP).and_then(|xdp| {
                let program = |(kind, mode)| Some((word(&find_attribute(&xdp, kind)?, 0)?, mode));
                XDP_PROGRAMS.into_iter().find_map(program)
            }),
        },
        libc::RTM_DELLINK if is_interface => Message::InterfaceGone { index: word(payload, 4)? },
        libc::RTM_NEWROUTE | libc::RTM_DELROUTE if payload.get(1) == Some(&0) => {
            Message::DefaultRouteChanged
        }
        libc::RTM_NEWNSID => Message::NamespaceId(namespace_id()?),
        libc::RTM_DELNSID => Message::NamespaceGone(namespace_id()?),
        libc::RTM_NEWQDISC if word(payload, 12) == Some(FILTER_QDISC_PARENT) => {
            Message::FilterQdisc {
                index: word(payload, 4)?,
                kind: text(TC_HEADER_BYTES, libc::TCA_KIND)?,
            }
        }
        // An entry with no handle only announces a priority.
        libc::RTM_NEWTFILTER => Message::Filter(TcFilter {
            handle: word(payload, 8).filter(|handle| *handle != 0)?,
            priority: word(payload, 16)? >> 16,
            program: attribute(TC_HEADER_BYTES, libc::TCA_OPTIONS)
                .and_then(|options| word(&find_attribute(&options, TCA_BPF_ID)?, 0))
                .unwrap_or(0),
        }),
        _ => return None,
    })
}

fn find_attribute(attributes: &[u8], kind: u16) -> Option<Vec<u8>> {
    let mut attributes = NlasIterator::new(attributes).map_while(Result::ok);
    attributes.find(|attribute| attribute.kind() == kind).map(|found| found.value().to_vec())
}

fn word(bytes: &[u8], offset: usize) -> Option<u32> {
    bytes.get(offset..)?.first_chunk().copied().map(u32::from_ne_bytes)
}
