//! A copy of a collection, kept up to date by a watch.

use std::{collections::BTreeMap, pin::pin, sync::Arc, time::Duration};

use futures_util::{StreamExt, future::join_all};
use kube::{
    api::ApiResource,
    runtime::watcher::{self, Config, Event},
};
use parking_lot::Mutex;
use tokio::sync::watch;
use tracing::warn;

use super::{Cluster, Collection, Object, describe};
use crate::{names::Key, queue::pause_after, resources::Scope};

/// A page is held whole while it is read.
const PAGE: u32 = 50;
/// A watch whose connection has died in silence is noticed after this many seconds.
const WATCH_SECONDS: u32 = 120;
const LONGEST_PAUSE: Duration = Duration::from_secs(8);

/// What is kept of an object. A change to anything else is no news.
pub trait Slim: PartialEq {
    fn of(object: Object) -> Self;
}

struct Entry<T> {
    version: u64,
    /// `None` from when we have deleted it until the watch has caught up.
    item: Option<Arc<T>>,
    /// What the follower was last told. The answer to a write may bring others' changes with it,
    /// and those are told when their events come.
    told: Option<Arc<T>>,
}

pub struct Cache<T> {
    entries: Mutex<BTreeMap<Key, Entry<T>>>,
    /// Whether it has had a complete list, or else why not.
    listed: watch::Sender<Result<(), String>>,
}

impl<T> Default for Cache<T> {
    fn default() -> Self {
        let listed = watch::Sender::new(Err("the API server has not answered yet".into()));
        Self { entries: Mutex::default(), listed }
    }
}

fn key_of(object: &Object) -> Key {
    let metadata = &object.metadata;
    Key::new(metadata.namespace.as_deref(), metadata.name.as_deref().unwrap_or_default())
}

fn version_of(object: &Object) -> u64 {
    object.metadata.resource_version.as_ref().and_then(|it| it.parse().ok()).unwrap_or(0)
}

impl<T: Slim> Entry<T> {
    fn of(object: Object) -> Self {
        let (version, item) = (version_of(&object), Some(Arc::new(T::of(object))));
        Self { version, told: item.clone(), item }
    }
}

impl<T: Slim> Cache<T> {
    pub fn get(&self, key: &Key) -> Option<Arc<T>> {
        self.entries.lock().get(key)?.item.clone()
    }

    /// Also gives the `resourceVersion`, for a write that must not overtake another.
    pub fn versioned(&self, key: &Key) -> Option<(Arc<T>, String)> {
        let entries = self.entries.lock();
        let entry = entries.get(key)?;
        Some((entry.item.clone()?, entry.version.to_string()))
    }

    pub fn all(&self) -> Vec<(Key, Arc<T>)> {
        let entries = self.entries.lock();
        entries.iter().filter_map(|(key, it)| Some((key.clone(), it.item.clone()?))).collect()
    }

    /// Those of its namespace whose names start with its name.
    pub fn starting_with(&self, prefix: &Key) -> Vec<(Key, Arc<T>)> {
        let entries = self.entries.lock();
        let near = entries.range(prefix..).take_while(|(key, _)| {
            key.namespace == prefix.namespace && key.name.starts_with(&prefix.name)
        });
        near.filter_map(|(key, it)| Some((key.clone(), it.item.clone()?))).collect()
    }

    /// Takes in the answer to a change, so that the next decision need not wait for the watch.
    /// If the watch has been quicker and it has gone, it stays so.
    pub fn note(&self, object: Object) {
        if self.entries.lock().contains_key(&key_of(&object)) {
            self.add(object);
        }
    }

    /// The same for one that may be new.
    pub fn add(&self, object: Object) {
        let mut entries = self.entries.lock();
        let entry =
            entries.entry(key_of(&object)).or_insert(Entry { version: 0, item: None, told: None });
        if entry.version < version_of(&object) {
            *entry = Entry { told: entry.told.take(), ..Entry::of(object) };
        }
    }

    /// Takes in that it has gone. `last` is the latest that was seen of it.
    pub fn forget(&self, key: &Key, last: Option<&Object>) {
        if let Some(entry) = self.entries.lock().get_mut(key) {
            (entry.version, entry.item) = (entry.version.max(last.map_or(0, version_of)), None);
        }
    }

    pub fn listed(&self) -> Result<(), String> {
        self.listed.borrow().clone()
    }

    pub async fn until_listed(&self) {
        let _ = self.listed.subscribe().wait_for(Result::is_ok).await;
    }

    /// Never returns. `changed` is told what an object was and what it is.
    pub async fn follow(
        &self,
        collection: Collection,
        config: Config,
        changed: impl Fn(&Key, Option<&T>, Option<&T>),
    ) {
        let config = config.page_size(PAGE).timeout(WATCH_SECONDS);
        let mut events = pin!(watcher::watcher(collection.api, config));
        let (mut list, mut failures, mut complaint) = (BTreeMap::new(), 0, String::new());
        while let Some(event) = events.next().await {
            match event {
                Ok(Event::Init) => {
                    list.clear();
                    continue;
                }
                Ok(Event::InitApply(object)) => {
                    drop(list.insert(key_of(&object), Entry::of(object)))
                }
                Ok(Event::InitDone) => self.replace(std::mem::take(&mut list), &changed),
                Ok(Event::Apply(object)) => self.put(object, &changed),
                Ok(Event::Delete(object)) => self.remove(&object, &changed),
                Err(error) => {
                    let cause = explain(&error);
                    if cause != complaint {
                        warn!("cannot watch {}: {cause}", collection.resource.plural);
                    }
                    if self.listed().is_err() {
                        let _ = self.listed.send_replace(Err(cause.clone()));
                    }
                    (failures, complaint) = (failures + 1, cause);
                    tokio::time::sleep(pause_after(failures, LONGEST_PAUSE)).await;
                    continue;
                }
            }
            (failures, complaint) = (0, String::new());
        }
    }

    fn replace(
        &self,
        list: BTreeMap<Key, Entry<T>>,
        changed: &impl Fn(&Key, Option<&T>, Option<&T>),
    ) {
        let mut before = std::mem::replace(&mut *self.entries.lock(), list);
        for (key, now) in self.all() {
            let old = before.remove(&key).and_then(|entry| entry.told);
            if old.as_ref() != Some(&now) {
                changed(&key, old.as_deref(), Some(&now));
            }
        }
        before.iter().for_each(|(key, gone)| changed(key, gone.told.as_deref(), None));
        let _ = self.listed.send_replace(Ok(()));
    }

    fn put(&self, object: Object, changed: &impl Fn(&Key, Option<&T>, Option<&T>)) {
        let key = key_of(&object);
        self.add(object);
        let (old, now) = match self.entries.lock().get_mut(&key) {
            Some(entry) => {
                (std::mem::replace(&mut entry.told, entry.item.clone()), entry.item.clone())
            }
            None => return,
        };
        if old != now {
            changed(&key, old.as_deref(), now.as_deref());
        }
    }

    fn remove(&self, object: &Object, changed: &impl Fn(&Key, Option<&T>, Option<&T>)) {
        let (key, mut entries) = (key_of(object), self.entries.lock());
        // We may have made another of the same name since.
        if entries.get(&key).is_some_and(|known| known.version <= version_of(object)) {
            let old = entries.remove(&key).and_then(|entry| entry.told);
            drop(entries);
            changed(&key, old.as_deref(), None);
        }
    }
}

fn explain(error: &watcher::Error) -> String {
    use watcher::Error::*;
    match error {
        InitialListFailed(error) | WatchStartFailed(error) | WatchFailed(error) => describe(error),
        WatchError(status) => status.message.clone(),
        NoResourceVersion => error.to_string(),
    }
}

/// The cluster's and the namespaced kind together.
pub struct Scoped<T>([Cache<T>; 2]);

impl<T> Default for Scoped<T> {
    fn default() -> Self {
        Self(Default::default())
    }
}

impl<T: Slim> Scoped<T> {
    pub fn of(&self, key: &Key) -> &Cache<T> {
        &self.0[key.scope() as usize]
    }

    pub fn get(&self, key: &Key) -> Option<Arc<T>> {
        self.of(key).get(key)
    }

    pub fn all(&self) -> impl Iterator<Item = (Key, Arc<T>)> {
        self.0.iter().flat_map(Cache::all)
    }

    pub async fn until_listed(&self) {
        join_all(self.0.iter().map(Cache::until_listed)).await;
    }

    pub async fn follow(
        &self,
        cluster: &Cluster,
        resource: fn(Scope) -> ApiResource,
        config: Config,
        changed: impl Fn(&Key, Option<&T>, Option<&T>),
    ) {
        join_all(Scope::BOTH.map(|scope| {
            let collection = cluster.collection(resource(scope), None);
            self.0[scope as usize].follow(collection, config.clone(), &changed)
        }))
        .await;
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use serde_json::{from_value, json};

    use super::*;

    impl Slim for u64 {
        fn of(object: Object) -> Self {
            version_of(&object)
        }
    }

    #[test]
    fn a_write_is_seen_at_once_and_hides_no_change_from_the_follower() {
        let at = |version: u64| {
            from_value(
                json!({ "metadata": { "name": "a", "resourceVersion": version.to_string() } }),
            )
            .unwrap()
        };
        let (cache, key, told) =
            (Cache::<u64>::default(), Key::new(None, "a"), RefCell::new(Vec::new()));
        let tell = |_: &Key, old: Option<&u64>, new: Option<&u64>| {
            told.borrow_mut().push((old.copied(), new.copied()))
        };
        cache.put(at(1), &tell);
        cache.note(at(3));
        cache.put(at(2), &tell);
        assert_eq!(cache.get(&key).as_deref(), Some(&3));
        cache.put(at(3), &tell);
        cache.forget(&key, Some(&at(4)));
        cache.put(at(4), &tell);
        assert_eq!(cache.get(&key), None);
        assert_eq!(*told.borrow(), [(None, Some(1)), (Some(1), Some(3)), (Some(3), None)]);
    }
}
