//! The controller role: it folds the States into each application's status, gives the turns of
//! rollouts, and lets deleted applications go.

mod definitions;
mod deletion;
mod fold;
mod grants;
mod lease;
mod rollout;
mod status;

use std::{collections::BTreeMap, fmt, sync::Arc};

use anyhow::Result;
use grants::Grants;
use k8s_openapi::{api::core::v1 as core, jiff::Timestamp};
use kube::runtime::watcher::Config;
use parking_lot::Mutex;

use crate::{
    cluster::{Application, Cache, Cluster, Node, Scoped, State, Tenants},
    names::Key,
    queue::Queue,
    resources::Scope,
};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Job {
    Application(Key),
    Grants,
}

impl fmt::Display for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Application(key) => key.fmt(f),
            Self::Grants => f.write_str("the nodes' access"),
        }
    }
}

/// It lasts for one term as the leader.
struct Controller {
    cluster: Cluster,
    queue: Queue<Job>,
    applications: Scoped<Application>,
    states: Scoped<State>,
    nodes: Cache<Node>,
    tenants: Tenants,
    grants: Grants,
    memories: Mutex<BTreeMap<Key, status::Memory>>,
}

/// Runs until `stop` has come.
pub async fn run(cluster: &Cluster, stop: impl Future<Output = ()>) {
    let lead = async || {
        let (queue, applications, states, nodes, tenants, grants, memories) = Default::default();
        let cluster = cluster.clone();
        let controller =
            Controller { cluster, queue, applications, states, nodes, tenants, grants, memories };
        definitions::install(&controller.cluster).await;
        tokio::join!(controller.follow(), controller.work());
    };
    let mut candidate = lease::Candidate::new(cluster);
    tokio::select! {
        () = candidate.campaign(lead) => {}
        () = stop => {}
    }
    candidate.resign().await;
}

impl Controller {
    async fn follow(&self) {
        let Self { cluster, queue, .. } = self;
        let applications = self.applications.follow(
            cluster,
            Scope::applications,
            Config::default(),
            |key, old, new| {
                self.wake(key);
                let [before, now] = [old, new].map(|it| it.map(|it| &it.entries_from));
                if Application::differs(old, new) || before != now {
                    queue.wake(&Job::Grants);
                }
            },
        );
        let states =
            self.states.follow(cluster, Scope::states, Config::default(), |key, old, new| {
                old.iter()
                    .chain(&new)
                    .for_each(|state| self.wake(&key.sibling(&state.application)));
            });
        let nodes =
            self.nodes.follow(cluster.all::<core::Node>(None), Config::default(), |key, _, new| {
                self.applications.all().for_each(|(key, _)| self.wake(&key));
                if new.is_none_or(|node| node.is_dead) {
                    let left = self.states.all().filter(|(_, state)| state.node == key.name);
                    left.for_each(|(key, state)| self.wake(&key.sibling(&state.application)));
                }
            });
        let tenants = self.tenants.follow(cluster, |namespace| {
            let within = self
                .applications
                .all()
                .filter(|(key, _)| key.namespace.as_deref() == Some(namespace));
            within.for_each(|(key, _)| self.wake(&key));
            queue.wake(&Job::Grants);
        });
        let grants = self.grants.follow(cluster, || queue.wake(&Job::Grants));
        tokio::join!(applications, states, nodes, tenants, grants);
    }

    async fn work(&self) {
        self.applications.until_listed().await;
        self.states.until_listed().await;
        self.nodes.until_listed().await;
        self.tenants.0.until_listed().await;
        self.grants.until_listed().await;
        let work = async |job| match job {
            Job::Application(key) => self.reconcile(&key).await,
            Job::Grants => self.grant().await,
        };
        self.queue.run(work).await;
    }

    fn wake(&self, application: &Key) {
        self.queue.wake(&Job::Application(application.clone()));
    }

    /// Returns whether `deadline` has passed. If not, the application is woken then.
    fn is_past(&self, application: &Key, deadline: Timestamp) -> bool {
        let Ok(left) = Timestamp::now().duration_until(deadline).try_into() else { return true };
        self.queue.wake_in(&Job::Application(application.clone()), left);
        false
    }

    fn states_of(&self, application: &Key) -> Vec<(Key, Arc<State>)> {
        let mut states = self.states.of(application).starting_with(&application.state_prefix());
        states.retain(|(_, state)| state.application == application.name);
        states
    }

    async fn reconcile(&self, key: &Key) -> Result<()> {
        let application = self.applications.get(key);
        self.release_states(key, application.as_deref()).await?;
        let Some(application) = application else {
            self.memories.lock().remove(key);
            return Ok(());
        };
        if application.deleted.is_some() {
            return self.finish_deletion(key, &application).await;
        }
        self.set_finalizer(key, true).await?;
        let (nodes, states) = (self.nodes.all(), self.states_of(key));
        let members = fold::members(&application, &nodes, &states);
        let courtesy = self.end_of_courtesy(key, &application);
        let mut summary =
            fold::fold(&application, &members, courtesy, |deadline| self.is_past(key, deadline));
        if let Some(cause) =
            self.tenants.admit(key).err().or(application.spec.as_ref().err().cloned())
        {
            summary.fail(cause);
        }
        self.give_turns(key, &application, &members, &summary).await?;
        self.publish(key, summary, &application).await
    }
}
