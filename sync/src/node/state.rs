//! This node's State of each application.

use std::{sync::Arc, time::Duration};

use anyhow::{Result, bail};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::{Agent, programs, report::Report};
use crate::{
    cluster::{Application, State, to_json},
    names::{self, Key},
    resources::{
        self,
        status::{Condition, Load, StateStatus},
    },
};

/// A State lists the link of every pod, so news of links alone is written no more often.
const PACE: Duration = Duration::from_millis(250);

impl Agent {
    pub(super) fn state_of(&self, application: &Key) -> Option<Arc<State>> {
        self.states.get(&application.state_on(&self.name))
    }

    pub(super) async fn remove_state(&self, application: &Key) -> Result<()> {
        let Some(state) = self.state_of(application) else { return Ok(()) };
        self.cluster.remove_state(&self.states, &application.state_on(&self.name), &state).await
    }

    /// Makes the State unless it is there. Its finalizer keeps it for as long as anything may run.
    pub(super) async fn open_state(&self, key: &Key, application: &Application) -> Result<()> {
        match self.state_of(key) {
            Some(state) if state.application_uid == application.uid && state.deleted.is_none() => {
                return Ok(());
            }
            _ => self.remove_state(key).await?,
        }
        let (own, kind) = (key.state_on(&self.name), key.scope().applications());
        let state = json!({ "metadata": {
            "name": own.name,
            "labels": {
                resources::APPLICATION_LABEL: names::label(&key.name),
                resources::NODE_LABEL: names::label(&self.name),
            },
            "annotations": {
                resources::APPLICATION_ANNOTATION: key.name,
                resources::UID_ANNOTATION: application.uid,
                resources::NODE_ANNOTATION: self.name,
            },
            "ownerReferences": [{
                "apiVersion": kind.api_version, "kind": kind.kind, "name": key.name,
                "uid": application.uid, "controller": true,
            }],
            "finalizers": [key.scope().state_finalizer()],
        }});
        self.states.of(key).add(self.cluster.states_beside(key).create(state).await?);
        Ok(())
    }

    /// They are read back, since the cache is too slim to hold them.
    async fn carry_over_programs(&self, state: &Key, status: &mut Value) -> Result<()> {
        let last = self.cluster.states_beside(state).get(&state.name).await?;
        for field in ["programs", "runningGeneration"] {
            if let Some(value) = last.as_ref().and_then(|it| it.data["status"].get(field)) {
                status[field] = value.clone();
            }
        }
        Ok(())
    }

    /// Writes only what is news.
    pub(super) async fn publish(
        &self,
        key: &Key,
        application: &Application,
        report: &Report,
    ) -> Result<()> {
        let own = key.state_on(&self.name);
        let Some(state) = self.states.get(&own) else { bail!("its State has gone") };
        let (pods, running) = (self.pods.all(), report.status.as_ref());
        let message = programs::with_pod_names(&report.message, &pods);
        let declared = application.spec.as_ref().map_or(&[][..], |spec| &spec.programs);
        let before = state.reported.condition.as_ref();
        let condition = Condition::new(report.verdict, &message, application.generation, before);
        if report.is_blind && before == Some(&condition) {
            return Ok(());
        }
        let stays_loaded = report.is_blind
            && (state.load, report.load) == (Some(Load::Loaded), Load::NotLoaded)
            && before.is_some_and(|it| it.observed_generation == application.generation);
        let load = if stays_loaded { Load::Loaded } else { report.load };
        let running_generation = self.folder(key).running(running).map(|it| it.generation);
        let is_only_links = (before, state.load, state.running_generation)
            == (Some(&condition), Some(load), running_generation);
        let pause = self.memory(key).written.and_then(|at| PACE.checked_sub(at.elapsed()));
        if is_only_links && let Some(pause) = pause {
            self.queue.wake_in(key, pause);
            return Ok(());
        }
        let mut status = to_json(&StateStatus {
            node: self.name.clone(),
            update_count: state.update_count.saturating_add(1),
            app_load_status: load,
            conditions: vec![condition],
            running_generation,
            programs: running.map_or(Vec::new(), |it| programs::of(it, key, declared, &pods)),
        });
        if report.is_blind {
            self.carry_over_programs(&own, &mut status).await?;
        }
        if state.reported.is_like(&status, self.memory(key).sent) {
            return Ok(());
        }
        let Some((written, sent)) =
            self.cluster.states_beside(key).set_status(&own.name, &state.uid, status).await?
        else {
            self.states.of(key).forget(&own, None);
            bail!("its State has gone");
        };
        self.states.of(key).note(written);
        let mut memory = self.memory(key);
        (memory.sent, memory.written) = (Some(sent), Some(Instant::now()));
        Ok(())
    }
}
