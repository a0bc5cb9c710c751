//! Every application's report, for those who ask and those who listen.

use std::{collections::BTreeMap, sync::Arc};

use bpfapp_api::{
    Name,
    bus::Error,
    status::{LinkState, State, Status},
};
use parking_lot::Mutex;
use tokio::sync::mpsc;
use tracing::{info, warn};

use crate::{
    app::{Observed, Report, first_aid::FirstAid},
    hooks::Hooks,
    version::Version,
};

/// How many changes a listener may fall behind before it is cut off.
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

    /// The version that runs.
    pub fn version(&self) -> Option<Arc<Version>> {
        self.report.lock().version.clone()
    }

    pub fn version_with_maps(&self) -> Result<Arc<Version>, Error> {
        let message = || format!("{} is not loaded, so it has no maps", self.name);
        self.version().ok_or_else(|| Error::NoSuchMap(message()))
    }
}

#[derive(Default)]
pub struct Board {
    entries: Mutex<BTreeMap<Name, Arc<Entry>>>,
    listeners: Mutex<Vec<mpsc::Sender<Change>>>,
}

impl Board {
    pub fn listen(&self) -> mpsc::Receiver<Change> {
        let (sender, receiver) = mpsc::channel(BACKLOG);
        let mut listeners = self.listeners.lock();
        listeners.retain(|listener| !listener.is_closed());
        listeners.push(sender);
        receiver
    }

    pub fn listeners(&self) -> usize {
        self.listeners.lock().iter().filter(|listener| !listener.is_closed()).count()
    }

    pub fn get(&self, name: &str) -> Option<Arc<Entry>> {
        self.entries.lock().get(name).cloned()
    }

    pub fn all(&self) -> Vec<Arc<Entry>> {
        self.entries.lock().values().cloned().collect()
    }

    /// The states that listeners were last told.
    pub fn states(&self) -> impl Iterator<Item = State> {
        self.all()
            .into_iter()
            .filter_map(|entry| entry.announced.lock().as_ref().map(|status| status.state))
    }

    pub fn show(&self, entry: &Arc<Entry>) {
        self.entries.lock().entry(entry.name.clone()).or_insert_with(|| entry.clone());
    }

    pub fn hide(&self, entry: &Entry) {
        let _report = entry.report.lock();
        self.entries.lock().remove(&entry.name);
        if entry.announced.lock().take().is_some() {
            info!(bpfapp = %entry.name, "{} is removed", entry.name);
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
        log_links(announced.as_deref(), status);
        let now = Arc::new(status.clone());
        self.send(match announced.replace(now.clone()) {
            None => Change::Added(now),
            Some(_) => Change::Changed(now),
        });
        observed
    }

    fn send(&self, change: Change) {
        self.listeners.lock().retain(|listener| listener.try_send(change.clone()).is_ok());
    }
}

/// Logs each link that has come, gone or changed its state, with fields to search by.
fn log_links(before: Option<&Status>, now: &Status) {
    fn links(status: Option<&Status>) -> BTreeMap<(&str, &str, &str), LinkState> {
        let programs = status.into_iter().flat_map(|status| &status.programs);
        let links =
            programs.flat_map(|program| program.links.iter().map(move |link| (program, link)));
        links
            .map(|(program, link)| ((&*program.name, &*link.target, &*link.hook), link.state))
            .collect()
    }
    let (before, after) = (links(before), links(Some(now)));
    let gone = before
        .iter()
        .filter(|(link, state)| **state == LinkState::Attached && !after.contains_key(*link));
    let changed = after.iter().filter(|(link, state)| before.get(*link) != Some(state));
    let gone = gone.map(|(link, _)| (link, "detached".into()));
    for ((program, target, _), state) in
        gone.chain(changed.map(|(link, state)| (link, state.to_string())))
    {
        let (bpfapp_program, bpfapp_target) = (*program, *target);
        info!(bpfapp = %now.name, bpfapp_program, bpfapp_target, "{} on {}: {state}", program.escape_debug(), target.escape_debug());
    }
}

fn log(Status { name, state, message, .. }: &Status) {
    let separator = if message.is_empty() { "" } else { ": " };
    match state {
        State::Degraded | State::Failed => warn!(bpfapp = %name, "{name} is {state}: {message}"),
        _ => info!(bpfapp = %name, "{name} is {state}{separator}{message}"),
    }
}
