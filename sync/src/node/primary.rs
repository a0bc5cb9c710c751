//! The interface that has the Node's address.

use std::net::IpAddr;

use nix::ifaddrs::getifaddrs;

/// The first of `addresses` that any interface has decides.
pub fn interface_with(addresses: &[IpAddr]) -> Result<String, String> {
    let interfaces =
        getifaddrs().map_err(|error| format!("cannot list the interfaces: {error}"))?;
    let held: Vec<_> = interfaces
        .filter_map(|interface| {
            let address = interface.address?;
            let v4 = address.as_sockaddr_in().map(|it| IpAddr::from(it.ip()));
            Some((
                v4.or(address.as_sockaddr_in6().map(|it| it.ip().into()))?,
                interface.interface_name,
            ))
        })
        .collect();
    let found =
        addresses.iter().find_map(|wanted| held.iter().find(|(address, _)| address == wanted));
    // An IPv4 address may have a label of its own, as in `eth0:1`.
    let name = found.and_then(|(_, label)| label.split(':').next());
    name.map(Into::into).ok_or_else(|| match addresses {
        [] => "primaryNodeInterface needs an InternalIP, and the Node has none".into(),
        _ => format!("no interface has an InternalIP of the Node: {addresses:?}"),
    })
}
