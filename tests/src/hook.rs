//! The network hooks of an interface.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hook {
    Xdp,
    Ingress,
    Egress,
}

impl Hook {
    /// The program of the guard fixtures that fits here.
    pub fn guard(self) -> &'static str {
        match self {
            Self::Xdp => "guard_xdp",
            Self::Ingress | Self::Egress => "guard_tc",
        }
    }

    /// Its name in the status, in bpffs and, for TC, as a direction.
    pub fn name(self) -> &'static str {
        match self {
            Self::Xdp => "xdp",
            Self::Ingress => "ingress",
            Self::Egress => "egress",
        }
    }

    /// The keys of a link to this hook of an interface.
    pub fn on(self, interface: &str) -> String {
        match self {
            Self::Xdp => format!("interface = '{interface}'"),
            tc => format!("interface = '{interface}', direction = '{}'", tc.name()),
        }
    }
}
