//! The interface of the default route.

use std::{
    fs::File,
    io::{self, BufRead, BufReader},
    time::{Duration, Instant},
};

use super::Namespace;

/// How long another interface must have the default route before it becomes the primary one.
const STEADY: Duration = Duration::from_secs(10);

/// The name of the interface that has the best default route, IPv4 before IPv6, among the allowed.
pub fn default_route(
    namespace: &Namespace,
    is_allowed: impl Fn(&str) -> bool,
) -> io::Result<Option<String>> {
    namespace.enter(|| {
        let mut best = None;
        // The kernel lists IPv4 routes by destination, so a full table need not be read.
        for line in routes("route")?.skip(1) {
            match line?.split_whitespace().collect::<Vec<_>>()[..] {
                [name, "00000000", _, flags, _, _, metric, "00000000", ..] if is_allowed(name) => {
                    consider(&mut best, name, flags, metric.parse().ok());
                }
                [_, "00000000", ..] => {}
                _ => break,
            }
        }
        for line in routes("ipv6_route")?.take(if best.is_none() { usize::MAX } else { 0 }) {
            if let [_, "00", _, _, _, metric, _, _, flags, name] =
                line?.split_whitespace().collect::<Vec<_>>()[..]
                && is_allowed(name)
            {
                consider(&mut best, name, flags, u32::from_str_radix(metric, 16).ok());
            }
        }
        Ok(best.map(|(_, name)| name))
    })
}

/// A kernel without the protocol has no such file.
fn routes(table: &str) -> io::Result<impl Iterator<Item = io::Result<String>>> {
    let file = match File::open(format!("/proc/thread-self/net/{table}")) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => None,
        opened => Some(opened?),
    };
    Ok(file.into_iter().flat_map(|file| BufReader::new(file).lines()))
}

fn consider(best: &mut Option<(u32, String)>, name: &str, flags: &str, metric: Option<u32>) {
    let flags = u32::from_str_radix(flags, 16).unwrap_or(0);
    let usable = flags & u32::from(libc::RTF_REJECT) == 0 && !matches!(name, "*" | "lo");
    if let Some(metric) = metric
        && usable
        && best.as_ref().is_none_or(|(least, _)| metric < *least)
    {
        *best = Some((metric, name.into()));
    }
}

/// A choice of primary interface that stays put when routes flap.
#[derive(Clone, Copy, Debug, Default)]
pub struct Primary {
    chosen: Option<u32>,
    challenger: Option<(u32, Instant)>,
}

/// When a choice gives way to the interface that has the route now.
#[derive(Clone, Copy)]
pub enum Moving {
    Never,
    OnceSteady,
    AtOnce,
}

impl Primary {
    pub fn chosen(index: u32) -> Self {
        Self { chosen: Some(index), challenger: None }
    }

    /// `routed` has the default route now.
    pub fn update(
        &mut self,
        routed: Option<u32>,
        exists: impl Fn(u32) -> bool,
        moving: Moving,
        now: Instant,
    ) -> Option<u32> {
        self.chosen = self.chosen.filter(|index| exists(*index)).or(routed);
        self.challenger = routed.filter(|_| routed != self.chosen).map(|routed| {
            self.challenger.filter(|(index, _)| *index == routed).unwrap_or((routed, now))
        });
        let is_time = |due| match moving {
            Moving::Never => false,
            Moving::OnceSteady => due <= now,
            Moving::AtOnce => true,
        };
        if self.due().is_some_and(is_time) {
            *self = Self { chosen: routed, challenger: None };
        }
        self.chosen
    }

    pub fn index(&self) -> Option<u32> {
        self.chosen
    }

    /// When the choice will change if the routes do not.
    pub fn due(&self) -> Option<Instant> {
        self.challenger.map(|(_, since)| since + STEADY)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_moves_only_to_a_steady_route_or_from_a_lost_interface() {
        let start = Instant::now();
        let mut primary = Primary::default();
        let mut at = |second, routed, lost| {
            primary.update(
                routed,
                |index| index != lost,
                Moving::OnceSteady,
                start + Duration::from_secs(second),
            )
        };
        assert_eq!(at(0, None, 0), None);
        assert_eq!(at(1, Some(1), 0), Some(1));
        assert_eq!(at(60, None, 0), Some(1));
        assert_eq!(at(61, Some(2), 0), Some(1));
        assert_eq!(at(65, Some(1), 0), Some(1));
        assert_eq!(at(66, Some(2), 0), Some(1));
        assert_eq!(at(75, Some(2), 0), Some(1));
        assert_eq!(at(76, Some(2), 0), Some(2));
        assert_eq!(at(77, Some(3), 2), Some(3));
    }
}
