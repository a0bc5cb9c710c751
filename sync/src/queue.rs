//! Work by key: one piece at a time for each, and failures retried ever more rarely.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    fmt::Display,
    hash::{BuildHasher, RandomState},
    time::Duration,
};

use anyhow::Result;
use futures_util::{StreamExt, stream::FuturesUnordered};
use parking_lot::Mutex;
use tokio::{
    sync::Notify,
    time::{Instant, sleep_until},
};
use tracing::warn;

use crate::probes::METRICS;

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// Between any two retries, whatever their keys.
const RETRY_SPACING: Duration = Duration::from_millis(100);
/// So many pieces start at once, which bounds the memory that a burst takes.
const MOST_YOUNG: usize = 8;
/// A piece that is older is waiting for something, and holds up no other.
const YOUNG: Duration = Duration::from_millis(250);

/// Doubles with each failure, and differs from node to node.
pub fn pause_after(failures: u32, longest: Duration) -> Duration {
    let pause = FIRST_PAUSE.saturating_mul(1 << failures.min(20)).min(longest);
    pause.mul_f64(0.5 + (RandomState::new().hash_one(failures) % 512) as f64 / 1024.0)
}

pub struct Queue<K> {
    schedule: Mutex<Schedule<K>>,
    news: Notify,
}

struct Schedule<K> {
    due: BTreeMap<K, Instant>,
    /// The same by time, less the keys that are busy.
    order: BTreeSet<(Instant, K)>,
    busy: BTreeSet<K>,
    failures: BTreeMap<K, u32>,
    /// The times that retries have taken.
    retries: BTreeSet<Instant>,
}

impl<K> Default for Queue<K> {
    fn default() -> Self {
        let (due, order, busy, failures, retries) = Default::default();
        Self {
            schedule: Mutex::new(Schedule { due, order, busy, failures, retries }),
            news: Notify::new(),
        }
    }
}

impl<K: Clone + Ord + Display> Queue<K> {
    pub fn wake(&self, key: &K) {
        self.wake_in(key, Duration::ZERO);
    }

    pub fn wake_in(&self, key: &K, pause: Duration) {
        self.schedule.lock().add(key, Instant::now() + pause);
        self.news.notify_one();
    }

    /// Never returns.
    pub async fn run<F: Future<Output = Result<()>>>(&self, work: impl Fn(K) -> F) {
        let (mut pieces, mut young) = (FuturesUnordered::new(), VecDeque::<(Instant, K)>::new());
        loop {
            let now = Instant::now();
            young.retain(|(until, _)| *until > now);
            while young.len() < MOST_YOUNG
                && let Some(key) = self.schedule.lock().start(now)
            {
                METRICS.passes.add_one();
                young.push_back((now + YOUNG, key.clone()));
                let piece = work(key.clone());
                pieces.push(async move { (key, piece.await) });
            }
            let next = match young.front().filter(|_| young.len() == MOST_YOUNG) {
                Some((until, _)) => Some(*until),
                None => self.schedule.lock().order.first().map(|(at, _)| *at),
            };
            tokio::select! {
                Some((key, outcome)) = pieces.next() => {
                    young.retain(|(_, other)| *other != key);
                    if let Err(error) = &outcome {
                        METRICS.failures.add_one();
                        warn!("{key}: {error:#}");
                    }
                    self.schedule.lock().finish(&key, outcome.is_ok(), Instant::now());
                }
                () = self.news.notified() => {}
                () = sleep_until(next.unwrap_or(now)), if next.is_some() => {}
            }
        }
    }
}

impl<K: Clone + Ord> Schedule<K> {
    fn add(&mut self, key: &K, at: Instant) {
        let due = self.due.entry(key.clone()).or_insert(at);
        self.order.remove(&(*due, key.clone()));
        *due = at.min(*due);
        if !self.busy.contains(key) {
            self.order.insert((*due, key.clone()));
        }
    }

    fn start(&mut self, now: Instant) -> Option<K> {
        self.order.first().filter(|(at, _)| *at <= now)?;
        let (_, key) = self.order.pop_first()?;
        self.due.remove(&key);
        self.busy.insert(key.clone());
        Some(key)
    }

    fn finish(&mut self, key: &K, succeeded: bool, now: Instant) {
        self.busy.remove(key);
        if succeeded {
            self.failures.remove(key);
        } else {
            let failures = self.failures.entry(key.clone()).or_default();
            *failures += 1;
            let wanted = now + pause_after(*failures, LONGEST_PAUSE);
            let at = self.place_retry(wanted, now);
            self.add(key, at);
        }
        if let Some(at) = self.due.get(key).copied() {
            self.add(key, at);
        }
    }

    /// The first time from `at` on that is not too near another retry's.
    fn place_retry(&mut self, mut at: Instant, now: Instant) -> Instant {
        self.retries.retain(|taken| *taken + RETRY_SPACING > now);
        for taken in self.retries.iter().copied() {
            if taken < at + RETRY_SPACING {
                at = at.max(taken + RETRY_SPACING);
            }
        }
        self.retries.insert(at);
        at
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn schedule() -> Schedule<u32> {
        Queue::default().schedule.into_inner()
    }

    #[test]
    fn a_key_that_is_woken_while_busy_runs_once_more_afterwards() {
        let (mut schedule, now) = (schedule(), Instant::now());
        schedule.add(&1, now);
        assert_eq!(schedule.start(now), Some(1));
        (0..3).for_each(|_| schedule.add(&1, now));
        assert_eq!(schedule.start(now), None);
        schedule.finish(&1, true, now);
        assert_eq!([schedule.start(now), schedule.start(now)], [Some(1), None]);
    }

    #[test]
    fn one_key_backs_off_and_many_share_one_rate() {
        let (mut schedule, now) = (schedule(), Instant::now());
        let mut fail = |key| {
            schedule.finish(&key, false, now);
            schedule.due.remove(&key).unwrap() - now
        };
        let pauses: Vec<_> = (0..12).map(|_| fail(0)).collect();
        assert!(pauses[0] <= 2 * FIRST_PAUSE && pauses[11] >= LONGEST_PAUSE / 2, "{pauses:?}");
        let mut others: Vec<_> = (1..100).map(fail).collect();
        others.sort();
        assert!(others[0] < Duration::from_secs(1), "one key's long pause holds up the rest");
        assert!(others.windows(2).all(|pair| pair[1] - pair[0] >= RETRY_SPACING));
    }
}
