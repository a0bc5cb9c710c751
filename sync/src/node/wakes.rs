//! Which applications an event concerns.

use k8s_openapi::api::core::v1 as core;
use kube::runtime::watcher::Config;

use super::Agent;
use crate::{
    cluster::{Application, State},
    names::{self, Key},
    resources::{NODE_LABEL, Scope},
    template::Guests,
};

impl Agent {
    /// Never returns.
    pub(super) async fn follow(&self) {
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
            if old.zip(new).is_some_and(|(old, new)| self.is_own_write(key, old, new)) {
                return;
            }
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

    /// Whether a State has changed only by the status that this node last sent.
    fn is_own_write(&self, key: &Key, old: &State, new: &State) -> bool {
        let [before, now] =
            [old, new].map(|it| (&it.uid, &it.application_uid, &it.node, it.deleted, it.turn));
        let application = Some(key.sibling(&new.application)).filter(Key::is_valid);
        let sent = application.and_then(|it| self.memories.lock().get(&it.in_daemon())?.sent);
        before == now && sent.is_some_and(|sent| sent.became(&new.reported))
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

    pub(super) fn wake_where(&self, is_concerned: impl Fn(&Key, &Application) -> bool) {
        let concerned = self.applications.all().filter(|(key, it)| is_concerned(key, it));
        concerned.for_each(|(key, _)| self.queue.wake(&key));
    }
}
