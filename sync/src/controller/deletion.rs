//! An application goes once its States have. A node removes its own when it has unloaded, and the
//! controller removes those that no node will.

use anyhow::Result;
use futures_util::future::try_join_all;
use k8s_openapi::jiff::SignedDuration;
use serde_json::json;

use super::{
    Controller,
    fold::{self, Summary},
};
use crate::{
    cluster::{Application, State},
    names::Key,
    resources::{
        APPLICATION_FINALIZER,
        status::{Counts, Load, Verdict},
    },
};

/// How long a node that seems alive is waited for. It unloads when it is back.
const GRACE: SignedDuration = SignedDuration::from_secs(30);

impl Controller {
    pub(super) async fn release_states(
        &self,
        key: &Key,
        application: Option<&Application>,
    ) -> Result<()> {
        let is_abandoned = |(own, state): &(Key, std::sync::Arc<State>)| {
            // One of bpfman-operator's names no node, and is left alone unless we have its application.
            let Some(node) = self
                .nodes
                .get(&Key::new(None, &state.node))
                .filter(|_| *own == key.state_on(&state.node))
            else {
                return application.is_some() || !state.node.is_empty();
            };
            let current = application.filter(|it| it.uid == state.application_uid);
            match current.and_then(|it| it.deleted).or(state.deleted) {
                _ if node.is_dead => {
                    current.is_none_or(|it| it.deleted.is_some()) || state.deleted.is_some()
                }
                Some(since) => {
                    state.load != Some(Load::UnloadError)
                        && self.is_past(key, fold::after(since, GRACE))
                }
                None => false,
            }
        };
        let abandoned: Vec<_> = self.states_of(key).into_iter().filter(is_abandoned).collect();
        let removals = abandoned
            .iter()
            .map(|(key, state)| self.cluster.remove_state(&self.states, key, state));
        try_join_all(removals).await.map(drop)
    }

    pub(super) async fn finish_deletion(&self, key: &Key, application: &Application) -> Result<()> {
        let mut states = self.states_of(key);
        states.retain(|(_, state)| state.application_uid == application.uid);
        if states.is_empty() {
            return self.set_finalizer(key, false).await;
        }
        let failed: Vec<_> =
            states.iter().filter(|(_, state)| state.load == Some(Load::UnloadError)).collect();
        let pending = (states.len() - failed.len()) as i32;
        let counts = Counts { pending, failed: failed.len() as i32, ..Counts::default() };
        let summary = match failed.first() {
            Some((_, first)) => {
                let cause = first
                    .reported
                    .condition
                    .as_ref()
                    .map(|it| it.message.clone())
                    .unwrap_or_default();
                let names = fold::list(failed.iter().map(|(_, state)| &*state.node));
                let message = format!("it cannot be unloaded on {names}\n{}: {cause}", first.node);
                Summary { verdict: Verdict::DeleteError, message, cause, counts }
            }
            None => {
                let message = format!(
                    "it is being unloaded on {}",
                    fold::list(states.iter().map(|(_, it)| &*it.node))
                );
                Summary { verdict: Verdict::Pending, message, cause: String::new(), counts }
            }
        };
        self.publish(key, summary, application).await
    }

    pub(super) async fn set_finalizer(&self, key: &Key, wanted: bool) -> Result<()> {
        let cache = self.applications.of(key);
        let Some((application, version)) = cache.versioned(key) else { return Ok(()) };
        let mut finalizers = application.finalizers.clone();
        finalizers.retain(|finalizer| finalizer != APPLICATION_FINALIZER);
        let has_it = finalizers.len() < application.finalizers.len();
        if has_it == wanted || wanted == application.deleted.is_some() {
            return Ok(());
        }
        finalizers.extend(wanted.then(|| APPLICATION_FINALIZER.into()));
        let patch = json!({ "metadata": { "resourceVersion": version, "finalizers": finalizers } });
        match self.cluster.applications_beside(key).merge(&key.name, patch).await? {
            Some(written) if !finalizers.is_empty() => cache.note(written),
            gone => cache.forget(key, gone.as_ref()),
        }
        Ok(())
    }
}
