use std::{io, path::Path};

use bpf::{link_to_interface, open_pin};
use bpfapp_api::NetworkLink;
use libbpf_sys::{BPF_NETKIT_PEER, BPF_NETKIT_PRIMARY};
use nix::net::if_::if_indextoname;

use super::{Finder, Found, NewLink, Point, Refusal, namespace::Netns, needing, one};

struct Device {
    netns: Netns,
    ifindex: u32,
    attach_type: u32,
}

pub fn find(
    finder: &mut Finder,
    link: &NetworkLink,
    peer: bool,
) -> io::Result<Vec<(String, Found)>> {
    let netns = match Netns::find(finder, link.netns.as_ref())? {
        Ok(netns) => netns,
        Err(awaited) => return Ok(vec![(link.label(&link.interfaces), Err(awaited))]),
    };
    let attach_type = if peer { BPF_NETKIT_PEER } else { BPF_NETKIT_PRIMARY };
    let table = finder.context.network.interfaces(&netns.open()?)?;
    let (mut found, mut matched) = (Vec::new(), Vec::new());
    for (&ifindex, name) in table.iter().filter(|(_, name)| link.interfaces.matches(name)) {
        matched.push(name.as_str());
        found.push((link.label(name), one(Device { netns: netns.clone(), ifindex, attach_type })));
    }
    for label in link.interfaces.missing(&matched).iter().map(|name| link.label(name)) {
        found.push((label.clone(), Err(format!("no interface {label}"))));
    }
    Ok(found)
}

impl Point for Device {
    fn identity(&self) -> String {
        format!("netkit {} {} {}", self.netns.cookie, self.ifindex, self.attach_type)
    }

    fn attach(&self, program: &Path) -> Result<NewLink, Refusal> {
        let program = open_pin(program)?;
        let link = self
            .netns
            .open()?
            .enter(|| link_to_interface(&program, self.ifindex, self.attach_type, 0));
        link.map(NewLink::Raw).map_err(|error| match error.raw_os_error() {
            Some(libc::ENXIO) => {
                Refusal::NoTarget("it is not a netkit device\n  exclude it".into())
            }
            Some(libc::EACCES) => {
                Refusal::Final("it is the peer of its pair\n  name the primary device".into())
            }
            _ => needing((6, 7), "netkit devices", error),
        })
    }

    fn swaps(&self) -> bool {
        true
    }

    fn exists(&self) -> bool {
        let name =
            self.netns.open().and_then(|netns| netns.enter(|| Ok(if_indextoname(self.ifindex)?)));
        name.is_ok_and(|name| !name.is_empty())
    }
}
