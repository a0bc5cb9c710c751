//! The thread that reads one buffer, for as long as anything wants its records.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    io::{self, Read, Write},
    os::{fd::AsFd, unix::net::UnixStream},
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    thread::{self, JoinHandle},
};

use bpfapp_api::Name;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use parking_lot::Mutex;

use super::{
    buffer::{self, Buffer, Item, SMALLEST_RECORD},
    client::Client,
    log::Logger,
    rivals,
};
use crate::version::PinnedMap;

/// How soon a log says that it has dropped records.
const REPORT_DELAY_MS: u16 = 1000;

/// By map id. A reader may start while the last one still drains, and a ring takes one at a time.
static TURNS: Mutex<BTreeMap<u32, Weak<Mutex<()>>>> = Mutex::new(BTreeMap::new());

fn turn_at(map: &PinnedMap) -> Arc<Mutex<()>> {
    let mut turns = TURNS.lock();
    turns.retain(|_, turn| turn.strong_count() > 0);
    let turn = turns.get(&map.id).and_then(Weak::upgrade).unwrap_or_default();
    turns.insert(map.id, Arc::downgrade(&turn));
    turn
}

#[derive(Clone)]
pub enum Sink {
    Log(Arc<Logger>),
    Client(Arc<Client>),
}

impl Sink {
    pub fn application(&self) -> &Name {
        match self {
            Self::Log(log) => &log.application,
            Self::Client(client) => &client.application,
        }
    }

    pub fn map(&self) -> &String {
        match self {
            Self::Log(log) => &log.map,
            Self::Client(client) => &client.map,
        }
    }

    fn is_forced(&self) -> bool {
        match self {
            Self::Log(log) => log.is_forced(),
            Self::Client(client) => client.options.force == Some(true),
        }
    }

    fn is(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Log(one), Self::Log(other)) => Arc::ptr_eq(one, other),
            (Self::Client(one), Self::Client(other)) => Arc::ptr_eq(one, other),
            _ => false,
        }
    }
}

#[derive(Default)]
struct Shared {
    /// Replaced whole, so that no lock is held while a record is handed over.
    sinks: Mutex<Arc<Vec<Sink>>>,
    /// A record has been taken since the last audit.
    has_read: AtomicBool,
    /// How many bytes are left of those that were waiting when the buffer was opened.
    backlog: AtomicUsize,
}

impl Shared {
    fn sinks(&self) -> Arc<Vec<Sink>> {
        self.sinks.lock().clone()
    }

    fn deliver(&self, item: Item<'_>) {
        self.has_read.store(true, Relaxed);
        let backlog = self.backlog.load(Relaxed);
        if let Item::Record { bytes, .. } = item {
            let size = SMALLEST_RECORD + bytes.len().next_multiple_of(SMALLEST_RECORD);
            self.backlog.store(backlog.saturating_sub(size), Relaxed);
        }
        for sink in self.sinks().iter() {
            match sink {
                Sink::Log(log) => log.take(item, backlog > 0),
                Sink::Client(client) => client.take(item),
            }
        }
    }

    /// Returns whether a report is still to come.
    fn report_drops(&self, at_once: bool) -> bool {
        let is_pending = |sink: &&Sink| matches!(sink, Sink::Log(log) if log.report_drops(at_once));
        self.sinks().iter().filter(is_pending).count() > 0
    }
}

pub struct Reader {
    map: PinnedMap,
    shared: Arc<Shared>,
    /// A byte makes the thread look at the buffer, and the end of the stream stops it.
    bell: UnixStream,
    thread: Option<JoinHandle<()>>,
}

impl Reader {
    /// Has `sink` get the records of `map`. `refusal` words the error if another process reads it.
    pub fn join(
        readers: &mut BTreeMap<u32, Self>,
        map: &PinnedMap,
        sink: Sink,
        refusal: impl FnOnce(&str) -> String,
    ) -> Result<(), String> {
        match readers.entry(map.id) {
            Entry::Occupied(reader) => {
                let mut sinks = reader.get().shared.sinks.lock();
                if !sinks.iter().any(|present| present.is(&sink)) {
                    Arc::make_mut(&mut sinks).push(sink);
                }
            }
            Entry::Vacant(place) => {
                if let Some(rival) =
                    (!sink.is_forced()).then(|| rivals::other_readers(map)).flatten()
                {
                    return Err(refusal(&rival));
                }
                let started = Self::start(map, sink);
                place.insert(started.map_err(|error| format!("cannot open the buffer: {error}"))?);
            }
        }
        Ok(())
    }

    fn start(map: &PinnedMap, sink: Sink) -> io::Result<Self> {
        let shared = Arc::new(Shared { sinks: Arc::new(vec![sink]).into(), ..Shared::default() });
        let (for_buffer, for_thread) = (shared.clone(), shared.clone());
        let buffer = Buffer::open(map, move |item| for_buffer.deliver(item))?;
        let turn = turn_at(map);
        let (bell, ear) = UnixStream::pair()?;
        bell.set_nonblocking(true)?;
        let thread = thread::Builder::new().name("records".into());
        let thread = Some(thread.spawn(move || run(buffer, &ear, &for_thread, &turn))?);
        Ok(Self { map: *map, shared, bell, thread })
    }

    /// Drops the sinks that are not `wanted`. Returns false if none is left, and then it is for the
    /// caller to drop the reader: the sinks get what is still in the buffer.
    pub fn keep(&mut self, wanted: impl Fn(&Sink) -> bool) -> bool {
        let mut sinks = self.shared.sinks.lock();
        let goes_on = sinks.iter().any(&wanted);
        if goes_on && !sinks.iter().all(&wanted) {
            Arc::make_mut(&mut sinks).retain(wanted);
        }
        goes_on
    }

    /// Takes no further record.
    pub fn take_sinks(&self) -> Vec<Sink> {
        Arc::unwrap_or_clone(std::mem::take(&mut *self.shared.sinks.lock()))
    }

    /// Returns the map if it is worth looking for another reader of it.
    pub fn audit(&self) -> Option<PinnedMap> {
        let was_read = self.shared.has_read.swap(false, Relaxed);
        // Another reader of a perf buffer takes our slots, and then we see no record at all.
        let is_suspect = (was_read || !buffer::is_ring(&self.map))
            && !self.shared.sinks().iter().any(Sink::is_forced);
        is_suspect.then_some(self.map)
    }

    /// Takes back the slots of a perf buffer, and the records whose program woke nobody.
    pub fn refresh(&self) {
        let _ = (&self.bell).write(&[0]);
    }
}

/// Waits for the last records to be delivered, so no lock should be held.
impl Drop for Reader {
    fn drop(&mut self) {
        let _ = self.bell.shutdown(std::net::Shutdown::Both);
        self.thread.take().map(JoinHandle::join);
    }
}

fn run(mut buffer: Buffer, mut ear: &UnixStream, shared: &Shared, turn: &Mutex<()>) {
    let is_wanted = || !shared.sinks().is_empty();
    let first_turn = turn.lock();
    shared.backlog.store(buffer.backlog(), Relaxed);
    buffer.drain(is_wanted);
    shared.backlog.store(0, Relaxed);
    drop(first_turn);
    loop {
        let timeout = PollTimeout::from(shared.report_drops(false).then_some(REPORT_DELAY_MS));
        let sources = [ear.as_fd()].into_iter().chain(buffer.descriptors());
        let mut sources: Vec<_> = sources.map(|fd| PollFd::new(fd, PollFlags::POLLIN)).collect();
        let has_rung = poll(&mut sources, timeout).is_ok() && sources[0].any() == Some(true);
        let _turn = turn.lock();
        if has_rung && matches!(ear.read(&mut [0; 16]), Ok(0) | Err(_)) {
            // A client that has left would only throw the records away.
            let is_listening = |sink: &Sink| !matches!(sink, Sink::Client(one) if one.has_left());
            buffer.drain(|| shared.sinks().iter().any(is_listening));
            shared.report_drops(true);
            return;
        }
        if has_rung {
            buffer.fill_slots();
        }
        buffer.drain(is_wanted);
    }
}
