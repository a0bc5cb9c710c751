//! IP addresses, MAC addresses and networks as text.

use std::net::IpAddr;

use super::scalar::quote;
use crate::ValueError;

/// The bytes of an IPv4, IPv6 or MAC address, in network order.
pub(super) fn parse(text: &str) -> Option<Vec<u8>> {
    parse_ip(text).or_else(|| parse_mac(text))
}

fn parse_ip(text: &str) -> Option<Vec<u8>> {
    Some(match text.parse().ok()? {
        IpAddr::V4(address) => address.octets().to_vec(),
        IpAddr::V6(address) => address.octets().to_vec(),
    })
}

fn parse_mac(text: &str) -> Option<Vec<u8>> {
    let octet = |digits: &str| {
        let mut byte = [0];
        hex::decode_to_slice(digits, &mut byte).ok().map(|()| byte[0])
    };
    let octets: Vec<_> = text.split(':').map(octet).collect::<Option<_>>()?;
    (octets.len() == 6).then_some(octets)
}

/// The kind of address that has this size, with an example.
pub(super) fn kind(size: usize) -> Option<&'static str> {
    match size {
        4 => Some("an IPv4 address such as \"192.0.2.1\""),
        6 => Some("a MAC address such as \"02:00:00:00:00:01\""),
        16 => Some("an IPv6 address such as \"2001:db8::1\""),
        _ => None,
    }
}

/// Whether text was probably meant as an address, though it may be mistyped or have a prefix.
pub(super) fn resembles_one(text: &str) -> bool {
    let address = text.split_once('/').map_or(text, |(address, _)| address);
    let is_dotted = address.matches('.').count() == 3
        && address.bytes().all(|b| b == b'.' || b.is_ascii_digit());
    is_dotted || address.matches(':').count() >= 2
}

/// The prefix length and address of `192.0.2.0/24`. A lone address is a network of one.
pub(super) fn parse_network(text: &str, size: usize) -> Result<(u32, Vec<u8>), ValueError> {
    let bits = size as u32 * 8;
    let (address, prefix) = match text.split_once('/') {
        Some((address, prefix)) => (address, prefix.parse().ok()),
        None => (text, Some(bits)),
    };
    let Some(address) = parse_ip(address).filter(|address| address.len() == size) else {
        let wanted = if size == 4 {
            "IPv4 network such as \"192.0.2.0/24\""
        } else {
            "IPv6 network such as \"2001:db8::/32\""
        };
        return Err(ValueError::new(format!("{} is not an {wanted}", quote(text))));
    };
    let Some(prefix) = prefix.filter(|&prefix| prefix <= bits) else {
        return Err(ValueError::new(format!(
            "{} has a bad prefix length; give 0 to {bits}",
            quote(text)
        )));
    };
    let mut network = address.clone();
    for bit in prefix as usize..bits as usize {
        network[bit / 8] &= !(0x80 >> (bit % 8));
    }
    if network != address
        && let Some(network) = ip(&network)
    {
        return Err(ValueError::new(format!(
            "{} has bits set beyond its prefix; the network is \"{network}/{prefix}\"",
            quote(text)
        )));
    }
    Ok((prefix, address))
}

pub(super) fn ip(bytes: &[u8]) -> Option<IpAddr> {
    let v4 = <[u8; 4]>::try_from(bytes).map(IpAddr::from);
    v4.or_else(|_| <[u8; 16]>::try_from(bytes).map(IpAddr::from)).ok()
}
