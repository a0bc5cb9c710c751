//! A veth pair, and what happens to frames that cross it.

use std::sync::Arc;

use nix::{ifaddrs::getifaddrs, net::if_::InterfaceFlags};

use crate::{
    BLOCKED, Frame, Hook, OPEN, Traffic, eventually,
    frame::{self, DEFAULT_LENGTH, Port, Round},
    ip,
    kernel::{self, Attachment},
    patience, tc, wait, within,
};

/// An interface under test, whose other end is `peer-NAME` in the test's own namespace.
///
/// Frames go towards the interface, unless the wire is turned to its egress hook by [`Wire::at`].
/// A wire keeps its namespace alive until it is dropped.
#[derive(Clone)]
pub struct Wire {
    name: String,
    peer: String,
    namespace: Option<String>,
    hook: Hook,
    length: usize,
    near: Arc<Port>,
    far: Arc<Port>,
}

impl Wire {
    pub fn new(name: &str) -> Self {
        Self::with_mtu(name, 1500)
    }

    pub fn with_mtu(name: &str, mtu: u32) -> Self {
        let peer = format!("peer-{name}");
        ip(&format!("link add {name} up mtu {mtu} type veth peer name {peer} mtu {mtu}"));
        ip(&format!("link set {peer} up"));
        Self::open(None, name, &peer)
    }

    pub fn in_namespace(namespace: &str, name: &str) -> Self {
        let peer = format!("peer-{namespace}");
        within(namespace, || {});
        ip(&format!("link add {peer} up type veth peer name {name} netns {namespace}"));
        ip(&format!("-n {namespace} link set {name} up"));
        Self::open(Some(namespace), name, &peer)
    }

    /// Takes up an existing pair, once both ends carry frames.
    pub fn open(namespace: Option<&str>, name: &str, peer: &str) -> Self {
        let near = match namespace {
            Some(namespace) => within(namespace, || running_port(name)),
            None => running_port(name),
        };
        Self {
            name: name.into(),
            peer: peer.into(),
            namespace: namespace.map(Into::into),
            hook: Hook::Xdp,
            length: DEFAULT_LENGTH,
            near,
            far: running_port(peer),
        }
    }

    /// The same wire, with frames that pass `hook` and queries about it. At first that is XDP.
    pub fn at(&self, hook: Hook) -> Self {
        Self { hook, ..self.clone() }
    }

    pub fn with_frames_of(&self, length: usize) -> Self {
        Self { length, ..self.clone() }
    }

    /// Sends one frame to a UDP port, and returns it if it came through.
    #[track_caller]
    pub fn probe(&self, port: u16) -> Option<Frame> {
        let mut arrived = self.round(Some(port)).probes;
        assert!(arrived.len() <= 1, "one frame arrived as {arrived:?}");
        arrived.pop()
    }

    /// Sends one frame towards the interface, and does not look for it.
    pub fn send(&self, port: u16) {
        self.far.send(&Frame::build(port, 0, self.length));
    }

    /// Whether the port that guards drop is dropped.
    #[track_caller]
    pub fn blocks(&self) -> bool {
        self.probe(BLOCKED).is_none()
    }

    /// The tags of the programs that a frame passes now, in order.
    #[track_caller]
    pub fn trail(&self) -> Vec<u8> {
        self.round(None).marker.unwrap().trail
    }

    /// The trail of a frame to the open port.
    #[track_caller]
    pub fn open_trail(&self) -> Vec<u8> {
        self.probe(OPEN).expect("the open port is blocked").trail
    }

    #[track_caller]
    pub fn is_bare(&self) -> bool {
        self.attachments().is_empty() && self.trail().is_empty()
    }

    /// Waits until frames have this trail. It asks nothing of the daemon.
    #[track_caller]
    pub fn until_trail(&self, expected: &[u8]) {
        let mut last = None;
        wait::poll(|| {
            last = self.try_round(None).marker.map(|frame| frame.trail);
            last.as_deref() == Some(expected)
        });
        assert_eq!(last.as_deref(), Some(expected), "the trail on {}", self.name);
    }

    /// The next frame that was sent out of this interface by something else.
    pub fn next_outgoing(&self) -> Option<Frame> {
        self.far.receive(patience())
    }

    /// Starts steady traffic.
    pub fn traffic(&self) -> Traffic {
        // The thread reads sockets of its own, so that the test can go on probing.
        let own = Self {
            near: self.inside(|| Arc::new(Port::open(&self.name))),
            far: Arc::new(Port::open(&self.peer)),
            ..self.clone()
        };
        Traffic::start(move || own.try_round(Some(BLOCKED)))
    }

    pub fn attachments(&self) -> Vec<Attachment> {
        self.inside(|| kernel::attachments(&self.name, self.hook))
    }

    /// The only program on the hook.
    #[track_caller]
    pub fn attachment(&self) -> Attachment {
        let all = self.attachments();
        assert!(all.len() == 1, "expected one program on {}: {all:?}", self.name);
        all[0]
    }

    /// Takes the only program off the hook, as another tool would.
    pub fn detach(&self) {
        match self.attachment().link {
            Some(link) => kernel::detach_link(link),
            None => drop(
                self.inside(|| tc(&format!("filter del dev {} {}", self.name, self.hook.name()))),
            ),
        }
    }

    fn inside<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        match &self.namespace {
            Some(namespace) => within(namespace, work),
            None => work(),
        }
    }

    /// A veth may lose frames just as native XDP is switched on or off, so this tries again.
    #[track_caller]
    fn round(&self, port: Option<u16>) -> Round {
        let mut rounds = (0..3).map(|_| self.try_round(port));
        let settled = rounds.find(|round| round.marker.is_some());
        settled.expect("no frame crosses the wire")
    }

    fn try_round(&self, port: Option<u16>) -> Round {
        match self.hook {
            Hook::Xdp | Hook::Ingress => frame::round(&self.far, &self.near, port, self.length),
            Hook::Egress => frame::round(&self.near, &self.far, port, self.length),
        }
    }
}

fn running_port(name: &str) -> Arc<Port> {
    eventually(&format!("{name} is running"), || {
        getifaddrs().unwrap().any(|interface| {
            interface.interface_name == name
                && interface.flags.contains(InterfaceFlags::IFF_RUNNING)
        })
    });
    Arc::new(Port::open(name))
}
