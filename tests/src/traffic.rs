//! Steady traffic that accounts for every frame.

use std::{
    collections::BTreeSet,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    thread::{self, JoinHandle},
};

use crate::{eventually, frame::Round, wait::pause_in_traffic};

/// A thread that sends a blocked frame and an allowed one, over and over.
pub struct Traffic {
    progress: Arc<Progress>,
    thread: Option<JoinHandle<Seen>>,
}

#[derive(Default)]
struct Progress {
    rounds: AtomicU64,
    stop: AtomicBool,
}

#[derive(Debug, Default)]
pub struct Seen {
    /// Blocked frames sent, and as many allowed ones.
    pub sent: u64,
    /// Blocked frames that came through.
    pub leaked: u64,
    /// Allowed frames that did not.
    pub lost: u64,
    /// Every trail that an allowed frame had.
    pub trails: BTreeSet<Vec<u8>>,
}

impl Traffic {
    pub(crate) fn start(round: impl Fn() -> Round + Send + 'static) -> Self {
        let progress = Arc::new(Progress::default());
        let shared = progress.clone();
        let thread = thread::spawn(move || {
            let mut seen = Seen::default();
            while !shared.stop.load(Relaxed) {
                let Round { probes, marker } = round();
                seen.sent += 1;
                seen.leaked += probes.len() as u64;
                seen.lost += u64::from(marker.is_none());
                seen.trails.extend(marker.map(|frame| frame.trail));
                shared.rounds.fetch_add(1, Relaxed);
                thread::sleep(pause_in_traffic());
            }
            seen
        });
        let traffic = Self { progress, thread: Some(thread) };
        traffic.flow();
        traffic
    }

    /// Waits until frames have met the present state of the hooks.
    #[track_caller]
    pub fn flow(&self) {
        let target = self.progress.rounds.load(Relaxed) + 3;
        eventually("traffic flows", || self.progress.rounds.load(Relaxed) >= target);
    }

    #[track_caller]
    pub fn stop(mut self) -> Seen {
        self.flow();
        self.progress.stop.store(true, Relaxed);
        self.thread.take().unwrap().join().unwrap()
    }

    /// Stops. No blocked frame may have passed, and no allowed one been lost.
    #[track_caller]
    pub fn had_no_gap(self) -> Seen {
        let seen = self.stop();
        assert!(seen.leaked == 0 && seen.lost == 0, "there was a gap: {seen:?}");
        seen
    }

    /// Stops. There was no gap, and frames had these trails, all of them and no other.
    #[track_caller]
    pub fn saw_only(self, trails: &[&[u8]]) -> Seen {
        let seen = self.had_no_gap();
        assert_eq!(seen.trails, trails.iter().map(|trail| trail.to_vec()).collect());
        seen
    }
}

impl Drop for Traffic {
    fn drop(&mut self) {
        self.progress.stop.store(true, Relaxed);
        if let Some(thread) = self.thread.take() {
            let _ = thread.join();
        }
    }
}
