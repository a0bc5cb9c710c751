//! One buffer's way into the journal, at a limited rate.

use std::time::{Duration, Instant};

use bpfapp_api::{Name, log::Log, members};
use parking_lot::Mutex;
use tracing::{info, warn};

use super::{
    aya_log,
    buffer::Item,
    format::Format,
    journal::{Entry, Journal},
};

/// A burst may use up this many seconds of the rate.
const BURST_SECONDS: f64 = 10.0;
const REPORT_INTERVAL: Duration = Duration::from_secs(1);
const WARNING: u8 = 4;
const INFO: u8 = 6;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Counts {
    pub logged: u64,
    /// Over the rate, or not taken by the journal.
    pub dropped: u64,
    /// The kernel had no room for them.
    pub lost: u64,
}

pub struct Logger {
    pub application: Name,
    pub map: String,
    state: Mutex<State>,
    /// Apart from the state, which is held while the journal is waited for.
    counts: Mutex<Counts>,
}

struct State {
    format: Format,
    options: Log,
    journal: Option<Journal>,
    /// How much of a burst is used up, and when that was so.
    spent: (f64, Instant),
    /// The counts at the last report of drops, and when it was made.
    reported: (Counts, Instant),
}

impl State {
    fn admits_one(&mut self) -> bool {
        let (rate, (spent, at), now) = (f64::from(self.options.rate), self.spent, Instant::now());
        let spent = (spent - (now - at).as_secs_f64() * rate).max(0.0);
        let admits = spent + 1.0 <= rate * BURST_SECONDS;
        self.spent = (spent + f64::from(admits), now);
        admits
    }
}

impl Logger {
    pub fn new(application: Name, map: String) -> Self {
        let state = State {
            format: Format::Raw,
            options: Log::default(),
            journal: Journal::open(),
            spent: (0.0, Instant::now()),
            reported: (Counts::default(), Instant::now()),
        };
        Self { application, map, state: state.into(), counts: Mutex::default() }
    }

    pub fn configure(&self, format: Format, options: &Log) {
        let mut state = self.state.lock();
        (state.format, state.options) = (format, options.clone());
        state.spent.0 = state.spent.0.min(f64::from(options.rate) * BURST_SECONDS);
    }

    pub fn is_forced(&self) -> bool {
        self.state.lock().options.force
    }

    pub fn counts(&self) -> Counts {
        *self.counts.lock()
    }

    /// A backlog built up while nothing read, so it is not held to the rate.
    pub fn take(&self, item: Item<'_>, in_backlog: bool) {
        let (bytes, padded) = match item {
            Item::Record { bytes, padded } => (bytes, padded),
            Item::Lost(count) => return self.counts.lock().lost += count,
        };
        let mut state = self.state.lock();
        let is_logged = (in_backlog || state.admits_one()) && self.write(&mut state, bytes, padded);
        let mut counts = self.counts.lock();
        *if is_logged { &mut counts.logged } else { &mut counts.dropped } += 1;
    }

    fn write(&self, State { format, journal, .. }: &mut State, bytes: &[u8], padded: bool) -> bool {
        let (bpfapp, bpfapp_map) = (&*self.application, &*self.map);
        if let Some(line) =
            matches!(format, Format::AyaLog).then(|| aya_log::parse(bytes)).flatten()
        {
            let Some(journal) = journal else {
                info!(%bpfapp, bpfapp_map, "{}: {}", line.level, line.message.escape_debug());
                return true;
            };
            let mut entry = self.entry(line.priority, &line.message);
            entry.add("EVENT_TARGET", &line.target);
            entry.add("EVENT_FILE", &line.file);
            entry.add("EVENT_LINE", &line.line.to_string());
            return journal.send(&entry);
        }
        let mut json = String::new();
        let rest = format.decode(bytes, padded, &mut json);
        let Some(journal) = journal else {
            info!(%bpfapp, bpfapp_map, "{json}");
            return true;
        };
        let mut entry = self.entry(INFO, &format!("{bpfapp}/{bpfapp_map}: {json}"));
        for (name, value) in members::of_json(&json) {
            let name = format!("EVENT_{}", members::identifier(&name).to_uppercase());
            entry.add(name.trim_end_matches('_'), &members::text(value));
        }
        if !rest.is_empty() {
            entry.add("BPFAPP_REST", &hex::encode(rest));
        }
        journal.send(&entry)
    }

    /// Says how many records are missing, once a second. Returns whether that is still to be said.
    pub fn report_drops(&self, at_once: bool) -> bool {
        let (mut state, counts) = (self.state.lock(), self.counts());
        let (reported, at) = state.reported;
        let (dropped, lost) = (counts.dropped - reported.dropped, counts.lost - reported.lost);
        if dropped + lost == 0 || !(at_once || at.elapsed() >= REPORT_INTERVAL) {
            return dropped + lost > 0;
        }
        let message = format!(
            "{}/{}: {dropped} records dropped (the limit is {} a second), {lost} lost in the kernel",
            self.application, self.map, state.options.rate
        );
        let mut entry = self.entry(WARNING, &message);
        entry.add("BPFAPP_DROPPED", &dropped.to_string());
        entry.add("BPFAPP_LOST", &lost.to_string());
        let is_said = match &mut state.journal {
            Some(journal) => journal.send(&entry),
            None => {
                warn!(bpfapp = %self.application, "{message}");
                true
            }
        };
        state.reported = (if is_said { counts } else { reported }, Instant::now());
        !is_said
    }

    fn entry(&self, priority: u8, message: &str) -> Entry {
        let mut entry = Entry::default();
        entry.add("MESSAGE", message);
        entry.add("PRIORITY", &priority.to_string());
        entry.add("SYSLOG_IDENTIFIER", "bpfappd");
        entry.add("BPFAPP", &self.application);
        entry.add("BPFAPP_MAP", &self.map);
        entry
    }
}
