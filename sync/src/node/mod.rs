//! The node role: applications become drop-ins, and the daemon's statuses become States.

mod converge;
mod daemon;
mod folder;
mod followed;
mod mounts;
mod plan;
mod primary;
mod programs;
mod record;
mod report;
mod running;
mod state;
mod trial;
mod unload;
mod wakes;

use std::{collections::BTreeMap, fs, path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use bpfapp_api::{Digest, Name, Paths, Release};
use daemon::Daemon;
use folder::Folder;
use followed::Followed;
use futures_util::future::join_all;
pub use mounts::Refusal;
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use tokio::{sync::watch, time::Instant};
use tracing::{info, warn};

use crate::{
    cluster::{Application, Cache, Cluster, Node, Pod, Scoped, Sent, State, Tenants},
    names::Key,
    probes::METRICS,
    queue::Queue,
    template::Guests,
};

/// How often it is checked whether the Node's address has moved to another interface.
const ADDRESS_CHECK: Duration = Duration::from_secs(10);
const BOOT_ID: &str = "/proc/sys/kernel/random/boot_id";

pub struct Agent {
    /// The Node's.
    name: String,
    paths: Paths,
    directory: PathBuf,
    kernel: Release,
    boot: String,
    cluster: Cluster,
    daemon: Daemon,
    queue: Arc<Queue<Key>>,
    applications: Scoped<Application>,
    states: Scoped<State>,
    node: Cache<Node>,
    pods: Cache<Pod>,
    tenants: Tenants,
    followed: Followed,
    /// Whether all of those have had a complete list.
    is_listed: watch::Sender<bool>,
    primary_interface: Mutex<Result<String, String>>,
    memories: Mutex<BTreeMap<Name, Memory>>,
}

/// What is known of an application between passes, and can be lost.
struct Memory {
    application: Key,
    /// The selectors whose pods wake it.
    guests: Vec<Guests>,
    /// The digest of the last drop-in that the daemon was seen to run.
    running: Option<Digest>,
    /// That of the last one whose new entries it would not take.
    rejected: Option<Digest>,
    /// The template and the object that were last forced on an earlier application's maps.
    forced: Option<(String, String)>,
    /// When the daemon last failed to take a change back.
    reverted: Option<Instant>,
    sent: Option<Sent>,
    /// When its State was last written.
    written: Option<Instant>,
}

impl Agent {
    pub fn new(name: String, paths: Paths, cluster: Cluster) -> Result<Self> {
        Ok(Self {
            name,
            directory: paths.kubernetes(),
            paths,
            kernel: Release::running()?,
            boot: fs::read_to_string(BOOT_ID).context(BOOT_ID)?.trim().into(),
            cluster,
            daemon: Daemon::new(),
            queue: Arc::default(),
            applications: Scoped::default(),
            states: Scoped::default(),
            node: Cache::default(),
            pods: Cache::default(),
            tenants: Tenants::default(),
            followed: Followed::default(),
            is_listed: watch::Sender::new(false),
            primary_interface: Mutex::new(Err(String::new())),
            memories: Mutex::default(),
        })
    }

    /// Returns only if it cannot start.
    pub async fn run(&self) -> Result<()> {
        tokio::select! {
            () = self.follow() => Ok(()),
            outcome = self.work() => outcome,
        }
    }

    async fn work(&self) -> Result<()> {
        let records = Folder::records(&self.directory)?;
        records.iter().for_each(|record| self.queue.wake(&record.application));
        // The change on trial may be what keeps the lists from coming.
        let on_trial = records.into_iter().filter(|record| record.trial.is_some());
        join_all(on_trial.map(|record| self.resume_trial(record))).await;
        // Until then, an application that seems to have gone may only not have been heard of.
        self.applications.until_listed().await;
        self.states.until_listed().await;
        self.node.until_listed().await;
        self.pods.until_listed().await;
        self.tenants.0.until_listed().await;
        self.is_listed.send_replace(true);
        self.update_readiness();
        match self.own_node() {
            Some(_) => info!("following the applications of node {}", self.name),
            None => warn!("there is no Node {}: nothing is placed until there is", self.name),
        }
        tokio::join!(self.queue.run(|key| self.reconcile(key)), async {
            loop {
                tokio::time::sleep(ADDRESS_CHECK).await;
                if self.find_primary_interface() {
                    self.wake_where(|_, _| true);
                }
            }
        });
        Ok(())
    }

    /// Returns whether it has changed.
    fn find_primary_interface(&self) -> bool {
        let Some(node) = self.own_node() else { return false };
        let found = primary::interface_with(&node.internal_addresses);
        std::mem::replace(&mut *self.primary_interface.lock(), found.clone()) != found
    }

    fn update_readiness(&self) {
        METRICS.ready.set(*self.is_listed.borrow() && self.daemon.is_up());
    }

    fn own_node(&self) -> Option<Arc<Node>> {
        self.node.get(&Key::new(None, &self.name))
    }

    fn folder(&self, application: &Key) -> Folder {
        Folder::new(&self.directory, application)
    }

    fn memory(&self, application: &Key) -> MappedMutexGuard<'_, Memory> {
        MutexGuard::map(self.memories.lock(), |memories| {
            memories.entry(application.in_daemon()).or_insert_with(|| Memory {
                application: application.clone(),
                guests: Vec::new(),
                running: None,
                rejected: None,
                forced: None,
                reverted: None,
                sent: None,
                written: None,
            })
        })
    }

    async fn reconcile(&self, key: Key) -> Result<()> {
        let known = self.applications.get(&key);
        let Some(application) = known.as_ref().filter(|it| it.deleted.is_none()) else {
            if let Err(failure) = self.unload(&key).await {
                if let Some(application) = known.filter(|_| self.state_of(&key).is_some()) {
                    self.publish(&key, &application, &failure).await?;
                }
                return failure.outcome();
            }
            self.memories.lock().remove(&key.in_daemon());
            return self.remove_state(&key).await;
        };
        // A Node that was deleted by mistake comes back, and its programs have run meanwhile.
        let Some(node) = self.own_node() else { return Ok(()) };
        drop(self.memory(&key));
        let (opened, report) = tokio::join!(
            self.open_state(&key, application),
            self.converge(&key, application, &node)
        );
        opened?;
        self.publish(&key, application, &report).await?;
        report.outcome()
    }
}
