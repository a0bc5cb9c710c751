//! When to try again what has failed.

use std::time::{Duration, Instant};

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Retry {
    pub at: Instant,
    /// It needs no timer of its own.
    pub by_audit: bool,
    pub(super) pause: Duration,
}

impl Retry {
    /// The attempt after `last`, or `last` itself if that is still to come.
    pub fn after(last: Option<Self>, now: Instant) -> Self {
        let pause = match last {
            Some(last) if last.at > now => return last,
            Some(last) => (last.pause * 2).min(LONGEST_PAUSE),
            None => FIRST_PAUSE,
        };
        Self { at: now + pause, by_audit: false, pause }
    }

    /// Whether something that comes every `interval` anyway would do as well as a timer.
    pub fn is_as_rare_as(self, interval: Duration) -> bool {
        self.pause >= interval.min(LONGEST_PAUSE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_double_up_to_a_limit_and_other_passes_do_not_lengthen_them() {
        let first = Retry::after(None, Instant::now());
        assert_eq!(Retry::after(Some(first), first.at - FIRST_PAUSE / 2), first);
        let retries =
            std::iter::successors(Some(first), |last| Some(Retry::after(Some(*last), last.at)));
        let pauses: Vec<_> = retries.take(9).map(|retry| retry.pause.as_millis()).collect();
        assert_eq!(pauses, [250, 500, 1000, 2000, 4000, 8000, 16000, 30000, 30000]);
    }
}
