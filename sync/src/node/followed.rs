//! One watch for each ConfigMap or Secret that an application of this node names.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use kube::runtime::watcher::Config;
use parking_lot::Mutex;
use tokio::{
    task::JoinSet,
    time::{Instant, timeout_at},
};

use crate::{
    cluster::{Cache, Cluster},
    names::Key,
    queue::Queue,
    sources::{Contents, Source},
};

/// Time for the controller to grant access, before the wait is reported.
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Default)]
struct Shared {
    cache: Cache<Contents>,
    users: Mutex<BTreeSet<Key>>,
}

struct Watch {
    shared: Arc<Shared>,
    started: Instant,
    /// Dropping it ends the watch.
    _task: JoinSet<()>,
}

#[derive(Default)]
pub struct Followed(Mutex<BTreeMap<Source, Watch>>);

impl Followed {
    /// From now on `user` is woken by changes to `sources`.
    pub fn add(
        &self,
        user: &Key,
        sources: &BTreeSet<Source>,
        cluster: &Cluster,
        queue: &Arc<Queue<Key>>,
    ) {
        let mut watches = self.0.lock();
        for source in sources {
            let watch = watches
                .entry(source.clone())
                .or_insert_with(|| Watch::start(source, cluster, queue));
            watch.shared.users.lock().insert(user.clone());
        }
    }

    /// From now on `user` is woken by no others than `sources`.
    pub fn keep_only(&self, user: &Key, sources: &BTreeSet<Source>) {
        self.0.lock().retain(|source, watch| {
            let mut users = watch.shared.users.lock();
            if !sources.contains(source) {
                users.remove(user);
            }
            !users.is_empty()
        });
    }

    /// Those of `sources` that exist, or else why one cannot be read yet.
    pub async fn read(
        &self,
        sources: BTreeSet<Source>,
    ) -> Result<BTreeMap<Source, Arc<Contents>>, String> {
        let mut found = BTreeMap::new();
        for source in sources {
            let watch = self.0.lock().get(&source).map(|it| (it.shared.clone(), it.started));
            let Some((shared, started)) = watch else { continue };
            let _ = timeout_at(started + PATIENCE, shared.cache.until_listed()).await;
            shared.cache.listed().map_err(|cause| format!("cannot read {source} yet: {cause}"))?;
            found.extend(shared.cache.get(&source.key).map(|contents| (source, contents)));
        }
        Ok(found)
    }
}

impl Watch {
    fn start(source: &Source, cluster: &Cluster, queue: &Arc<Queue<Key>>) -> Self {
        let collection =
            cluster.collection(source.kind.resource(), source.key.namespace.as_deref());
        let only = Config::default().fields(&format!("metadata.name={}", source.key.name));
        let (shared, queue, mut task) = (Arc::<Shared>::default(), queue.clone(), JoinSet::new());
        let own = shared.clone();
        task.spawn(async move {
            let wake = || own.users.lock().iter().for_each(|user| queue.wake(user));
            // An empty list is news too.
            let first = async {
                own.cache.until_listed().await;
                wake();
            };
            tokio::join!(own.cache.follow(collection, only, |_, _, _| wake()), first);
        });
        Self { shared, started: Instant::now(), _task: task }
    }
}
