//! Every application's report, for those who ask and those who listen.

use std::{collections::BTreeMap, sync::Arc};

use bpfapp_api::{
    Name,
    status::{State, Status},
};
use parking_lot::Mutex;
use tokio::sync::broadcast;
use tracing::{info, warn};

use crate::{
    app::{Observed, Report, first_aid::FirstAid},
    hooks::Hooks,
};

/// How many changes a listener may fall behind.
const BACKLOG: usize = 4096;

#[derive(Clone)]
pub enum Change {
    Added(Arc<Status>),
    Changed(Arc<Status>),
    Removed(Name),
}

pub struct Entry {
    pub name: Name,
    pub report: Mutex<Report>,
    pub first_aid: Mutex<FirstAid>,
    /// What listeners were last told.
    announced: Mutex<Option<Arc<Status>>>,
}

impl Entry {
    pub fn new(name: Name) -> Arc<Self> {
        Arc::new(Self {
            name,
            report: Mutex::default(),
            first_aid: Mutex::default(),
            announced: Mutex::default(),
        })
    }
}

pub struct Board {
    entries: Mutex<BTreeMap<Name, Arc<Entry>>>,
    changes: Mutex<Option<broadcast::Sender<Change>>>,
}

impl Board {
    pub fn new() -> Self {
        Self { entries: Mutex::default(), changes: Mutex::default() }
    }

    pub fn listen(&self) -> broadcast::Receiver<Change> {
        self.changes.lock().get_or_insert_with(|| broadcast::Sender::new(BACKLOG)).subscribe()
    }

    pub fn get(&self, name: &str) -> Option<Arc<Entry>> {
        self.entries.lock().get(name).cloned()
    }

    pub fn all(&self) -> Vec<Arc<Entry>> {
        self.entries.lock().values().cloned().collect()
    }

    pub fn show(&self, entry: &Arc<Entry>) {
        self.entries.lock().entry(entry.name.clone()).or_insert_with(|| entry.clone());
    }

    pub fn hide(&self, entry: &Entry) {
        let _report = entry.report.lock();
        self.entries.lock().remove(&entry.name);
        if entry.announced.lock().take().is_some() {
            info!(bpfapp = %entry.name, "removed");
            self.send(Change::Removed(entry.name.clone()));
        }
    }

    /// Reads the status from the kernel, and tells the listeners and the log if it is news.
    pub fn observe(&self, entry: &Entry, hooks: &Hooks) -> Observed {
        let mut report = entry.report.lock();
        let observed = report.observe(&entry.name, hooks);
        let status = &observed.status;
        let mut announced = entry.announced.lock();
        if announced.as_deref() == Some(status) || self.get(&entry.name).is_none() {
            return observed;
        }
        let gist = |status: &Status| (status.state, status.message.clone(), status.digest.clone());
        if announced.as_deref().map(gist) != Some(gist(status)) && !report.loading {
            log(status);
        }
        let now = Arc::new(status.clone());
        self.send(match announced.replace(now.clone()) {
            None => Change::Added(now),
            Some(_) => Change::Changed(now),
        });
        observed
    }

    fn send(&self, change: Change) {
        if let Some(changes) = &*self.changes.lock() {
            let _ = changes.send(change);
        }
    }
}

fn log(Status { name, state, message, .. }: &Status) {
    let separator = if message.is_empty() { "" } else { ": " };
    match state {
        State::Degraded | State::Failed => warn!(bpfapp = %name, "{name} is {state}: {message}"),
        _ => info!(bpfapp = %name, "{name} is {state}{separator}{message}"),
    }
}
