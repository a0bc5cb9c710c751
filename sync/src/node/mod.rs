//! The node role: applications become drop-ins, and the daemon's statuses become States.

mod converge;
mod daemon;
mod folder;
mod followed;
mod mounts;
mod primary;
mod programs;
mod report;
mod running;
mod state;
mod trial;

use std::{collections::BTreeMap, path::PathBuf, sync::Arc, time::Duration};

use anyhow::Result;
use bpfapp_api::{Digest, Name, Paths, Release};
use daemon::Daemon;
use folder::Folder;
use followed::Followed;
use futures_util::future::try_join_all;
use k8s_openapi::api::core::v1 as core;
use kube::runtime::watcher::Config;
pub use mounts::Refusal;
use parking_lot::{MappedMutexGuard, Mutex, MutexGuard};
use tokio::sync::watch;
use tracing::{info, warn};

use crate::{
    cluster::{Application, Cache, Cluster, Node, Pod, Scoped, Sent, State, Tenants},
    names::{self, Key},
    probes::METRICS,
    queue::Queue,
    resources::{NODE_LABEL, Scope},
    template::Guests,
};

/// How often it is checked whether the Node's address has moved to another interface.
const ADDRESS_CHECK: Duration = Duration::from_secs(10);

pub struct Agent {
    /// The Node's.
    name: String,
    paths: Paths,
    directory: PathBuf,
    kernel: Release,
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
    sent: Option<Sent>,
}

impl Agent {
    pub fn new(name: String, paths: Paths, cluster: Cluster) -> Result<Self> {
        Ok(Self {
            name,
            directory: paths.kubernetes(),
            paths,
            kernel: Release::running()?,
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
        try_join_all(on_trial.map(|record| self.resume_trial(record))).await?;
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

    async fn follow(&self) {
        let Self { cluster, name, queue, .. } = self;
        let applications = self.applications.follow(
            cluster,
            Scope::applications,
            Config::default(),
            |key, old, new| {
                if Application::differs(old, new) {
                    queue.wake(key);
                    self.wake_map_users(key, [old, new]);
                }
            },
        );
        let own = Config::default().labels(&format!("{NODE_LABEL}={}", names::label(name)));
        let states = self.states.follow(cluster, Scope::states, own, |key, old, new| {
            for state in old.iter().chain(&new).filter(|state| state.node == *name) {
                let application = key.sibling(&state.application);
                if application.is_valid() {
                    queue.wake(&application);
                }
            }
        });
        let own = Config::default().fields(&format!("metadata.name={name}"));
        let node = self.node.follow(cluster.all::<core::Node>(None), own, |_, _, _| {
            self.find_primary_interface();
            self.wake_where(|_, _| true);
        });
        let own = Config::default().fields(&format!("spec.nodeName={name}"));
        let pods = self.pods.follow(cluster.all::<core::Pod>(None), own, |key, old, new| {
            let selects =
                |guests: &Guests| old.iter().chain(&new).any(|pod| guests.selects(key, pod));
            let memories = self.memories.lock();
            let concerned = memories.values().filter(|memory| memory.guests.iter().any(selects));
            concerned.for_each(|memory| queue.wake(&memory.application));
        });
        let tenants = self.tenants.follow(cluster, |namespace| {
            self.wake_where(|key, _| key.namespace.as_deref() == Some(namespace));
        });
        let socket = self.paths.socket();
        let daemon = self.daemon.follow(&socket, |name| self.daemon_changed(name));
        tokio::join!(applications, states, node, pods, tenants, daemon);
    }

    fn daemon_changed(&self, name: Option<&str>) {
        self.update_readiness();
        let concerned: Vec<_> = match name {
            Some(name) => {
                Vec::from_iter(self.memories.lock().get(name).map(|it| it.application.clone()))
            }
            None => self.memories.lock().values().map(|it| it.application.clone()).collect(),
        };
        for key in concerned {
            self.queue.wake(&key);
            if name.is_some() {
                self.wake_map_users(&key, [self.applications.get(&key).as_deref(), None]);
            }
        }
    }

    fn wake_map_users(&self, owner: &Key, versions: [Option<&Application>; 2]) {
        self.wake_where(|key, user| {
            let selector = user.spec.as_ref().ok().map(|spec| &spec.map_owner_selector);
            selector.filter(|it| !it.is_empty() && key.namespace == owner.namespace).is_some_and(
                |selector| versions.iter().flatten().any(|owner| selector.matches(&owner.labels)),
            )
        });
    }

    fn wake_where(&self, is_concerned: impl Fn(&Key, &Application) -> bool) {
        let concerned = self.applications.all().filter(|(key, it)| is_concerned(key, it));
        concerned.for_each(|(key, _)| self.queue.wake(&key));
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
                sent: None,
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
