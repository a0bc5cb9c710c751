//! The records of aya-log. Its own crate decodes only from a buffer that it reads itself.
//!
//! A record is its length, six fields of header, and the parts of the message. Each field is a
//! byte for its kind, two for its length, and the value.

use std::net::{IpAddr, Ipv6Addr};

use serde::Serialize;

/// Each level's name and syslog priority, from level 1.
const LEVELS: [(&str, u8); 5] =
    [("error", 3), ("warn", 4), ("info", 6), ("debug", 7), ("trace", 7)];

// The kinds of part.
const HINT: u8 = 0;
const FIRST_SIGNED: u8 = 1;
const LAST_SIGNED: u8 = 5;
const LAST_UNSIGNED: u8 = 10;
const F32: u8 = 11;
const F64: u8 = 12;
const IPV4: u8 = 13;
const IPV6: u8 = 14;
const FIRST_ARRAY: u8 = 15;
const LAST_ARRAY: u8 = 17;
const SEGMENTS: u8 = 18;
const BYTES: u8 = 19;
const TEXT: u8 = 20;
const POINTER: u8 = 21;

// A hint says how to show the next part.
const LOWER_HEX: u8 = 2;
const UPPER_HEX: u8 = 3;
const IP: u8 = 4;
const LOWER_MAC: u8 = 5;
const UPPER_MAC: u8 = 6;

#[derive(Serialize)]
pub struct Line {
    pub level: &'static str,
    #[serde(skip)]
    pub priority: u8,
    pub message: String,
    pub target: String,
    pub file: String,
    pub line: u32,
}

pub fn parse(record: &[u8]) -> Option<Line> {
    let length = u16::from_ne_bytes(*record.first_chunk()?);
    let mut rest = record.get(2..length.into())?;
    let mut next = || {
        let (&[kind, a, b], after) = rest.split_first_chunk()?;
        let value;
        (value, rest) = after.split_at_checked(u16::from_ne_bytes([a, b]).into())?;
        Some((kind, value))
    };
    let mut header: [&[u8]; 6] = Default::default();
    for _ in 0..header.len() {
        let (kind, value) = next()?;
        *header.get_mut(usize::from(kind))? = value;
    }
    let [target, level, _module, file, line, parts] = header;
    let (mut message, mut hint) = (String::new(), 0);
    for _ in 0..u32::from_ne_bytes(parts.try_into().ok()?) {
        match next()? {
            (HINT, value) => hint = *value.first()?,
            (kind, value) => message += &show(kind, value, std::mem::take(&mut hint))?,
        }
    }
    let (level, priority) = *LEVELS.get(usize::from(*level.first()?).checked_sub(1)?)?;
    let [target, file] = [target, file].map(|text| String::from_utf8_lossy(text).into_owned());
    let line = u32::from_ne_bytes(line.try_into().ok()?);
    Some(Line { level, priority, message, target, file, line })
}

fn show(kind: u8, value: &[u8], hint: u8) -> Option<String> {
    let text = match (kind, hint) {
        (TEXT, _) => return Some(String::from_utf8_lossy(value).into()),
        (FIRST_SIGNED..=LAST_UNSIGNED, LOWER_HEX | UPPER_HEX) => format!("{:x}", number(value)?),
        (FIRST_SIGNED..=LAST_UNSIGNED, IP) => address(&(number(value)? as u32).to_be_bytes())?,
        (FIRST_SIGNED..=LAST_SIGNED, _) => {
            let (number, unused) = (number(value)?, 64 - 8 * value.len());
            ((number << unused).cast_signed() >> unused).to_string()
        }
        (FIRST_SIGNED..=LAST_UNSIGNED, _) => number(value)?.to_string(),
        (F32, _) => f32::from_ne_bytes(value.try_into().ok()?).to_string(),
        (F64, _) => f64::from_ne_bytes(value.try_into().ok()?).to_string(),
        (FIRST_ARRAY..=LAST_ARRAY | BYTES, LOWER_HEX | UPPER_HEX) | (BYTES, _) => {
            hex::encode(value)
        }
        (FIRST_ARRAY..=LAST_ARRAY, LOWER_MAC | UPPER_MAC) => {
            value.iter().map(|byte| format!("{byte:02x}")).collect::<Vec<_>>().join(":")
        }
        (IPV4 | IPV6 | FIRST_ARRAY..=LAST_ARRAY, _) => address(value)?,
        (SEGMENTS, _) => {
            let segments: [[u8; 2]; 8] = value.as_chunks().0.try_into().ok()?;
            Ipv6Addr::from(segments.map(u16::from_ne_bytes)).to_string()
        }
        (POINTER, _) => format!("{:#x}", number(value)?),
        _ => return None,
    };
    Some(if matches!(hint, UPPER_HEX | UPPER_MAC) { text.to_uppercase() } else { text })
}

fn number(bytes: &[u8]) -> Option<u64> {
    match *bytes {
        [a] => Some(a.into()),
        [a, b] => Some(u16::from_ne_bytes([a, b]).into()),
        [a, b, c, d] => Some(u32::from_ne_bytes([a, b, c, d]).into()),
        _ => bytes.try_into().ok().map(u64::from_ne_bytes),
    }
}

fn address(bytes: &[u8]) -> Option<String> {
    let v4 = <[u8; 4]>::try_from(bytes).map(IpAddr::from);
    v4.or(<[u8; 16]>::try_from(bytes).map(IpAddr::from)).ok().map(|address| address.to_string())
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_parts_give_a_line_or_none_and_a_cut_record_none(
            parts in vec((0..24_u8, vec(0..8_u8, 0..18)), 0..4),
        ) {
            let count = (parts.len() as u32).to_ne_bytes().to_vec();
            let header = [vec![], vec![3], vec![], vec![], vec![0; 4], count];
            let mut record = vec![0; 2];
            for (kind, value) in (0..).zip(header).chain(parts) {
                record.push(kind);
                record.extend((value.len() as u16).to_ne_bytes().into_iter().chain(value));
            }
            let length = record.len() as u16;
            record[..2].copy_from_slice(&length.to_ne_bytes());
            prop_assert!(parse(&record).is_none_or(|line| line.level == "info"));
            prop_assert!(parse(&record[..record.len() - 1]).is_none());
        }
    }
}
