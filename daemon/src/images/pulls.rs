//! The pulls that are under way, and how many of them a registry gets.

use std::{
    collections::HashMap,
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use bpfapp_api::{Image, Name, Reference, Registry, bus::PullProgress};
use parking_lot::{Condvar, Mutex};

/// Each is a process. The cap is for one registry, so that a slow one holds up no other.
const MOST_AT_ONCE: usize = 8;

struct Pull {
    application: Name,
    image: Reference,
    /// How many bytes have come, of how many, and when that was last heard.
    news: Mutex<(u64, u64, Instant)>,
}

#[derive(Default)]
pub struct Pulls {
    under_way: Mutex<Vec<Weak<Pull>>>,
    registries: Mutex<HashMap<Registry, Demand>>,
    freed: Condvar,
}

#[derive(Default)]
struct Demand {
    pulls: usize,
    /// Until when it has asked to be left alone, and with what answer.
    held_off: Option<(Instant, String)>,
}

/// A pull is listed for as long as this lives.
pub struct Progress(Arc<Pull>);

pub struct Turn<'a> {
    pulls: &'a Pulls,
    registry: &'a Registry,
}

impl Pulls {
    pub fn announce(&self, name: &Name, image: &Image) -> Progress {
        let (application, image) = (name.clone(), image.reference.clone());
        let pull = Arc::new(Pull { application, image, news: Mutex::new((0, 0, Instant::now())) });
        let mut under_way = self.under_way.lock();
        under_way.retain(|pull| pull.strong_count() > 0);
        under_way.push(Arc::downgrade(&pull));
        Progress(pull)
    }

    pub fn list(&self) -> Vec<PullProgress> {
        self.each(|pull| {
            let (received, size, heard) = *pull.news.lock();
            let (application, image) = (pull.application.to_string(), pull.image.to_string());
            let silent_usec = heard.elapsed().as_micros() as u64;
            PullProgress { application, image, received, size, silent_usec }
        })
    }

    pub fn images(&self) -> Vec<Reference> {
        self.each(|pull| pull.image.clone())
    }

    fn each<T>(&self, read: impl Fn(&Pull) -> T) -> Vec<T> {
        self.under_way.lock().iter().filter_map(Weak::upgrade).map(|pull| read(&pull)).collect()
    }

    /// Fails with the registry's last answer for as long as its `Retry-After` holds.
    pub(super) fn take_turn<'a>(&'a self, registry: &'a Registry) -> Result<Turn<'a>, String> {
        let mut registries = self.registries.lock();
        loop {
            let demand = registries.entry(registry.clone()).or_default();
            demand.held_off.take_if(|(until, _)| *until <= Instant::now());
            if let Some((_, answer)) = &demand.held_off {
                return Err(answer.clone());
            }
            if demand.pulls < MOST_AT_ONCE {
                demand.pulls += 1;
                return Ok(Turn { pulls: self, registry });
            }
            self.freed.wait(&mut registries);
        }
    }
}

impl Progress {
    pub(super) fn set(&self, received: u64, size: u64) {
        *self.0.news.lock() = (received, size, Instant::now());
    }
}

impl Turn<'_> {
    pub fn hold_off(&self, delay: Duration, answer: &str) {
        if let Some(demand) = self.pulls.registries.lock().get_mut(self.registry) {
            demand.held_off = Some((Instant::now() + delay, answer.into()));
        }
    }
}

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        let mut registries = self.pulls.registries.lock();
        registries.entry(self.registry.clone()).and_modify(|demand| demand.pulls -= 1);
        registries.retain(|_, demand| demand.pulls > 0 || demand.held_off.is_some());
        self.pulls.freed.notify_all();
    }
}
