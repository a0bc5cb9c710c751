//! An application's status and its Events.

use anyhow::Result;
use k8s_openapi::{
    api::core::v1::Event,
    jiff::{SignedDuration, Timestamp},
};
use serde_json::json;

use super::{Controller, fold::Summary};
use crate::{
    cluster::{Application, Sent, to_json},
    names::{self, Key},
    resources::status::{ApplicationStatus, Condition, Verdict, abridge},
};

/// Mere progress is written no more often, however many nodes report it: each write goes to them all.
const PROGRESS: SignedDuration = SignedDuration::from_millis(500);
const MAX_EVENT_BYTES: usize = 1024;

#[derive(Clone, Default)]
pub struct Memory {
    sent: Option<Sent>,
    /// Since when there has been something to write.
    behind: Option<Timestamp>,
    /// What the last Event was about.
    announced: Option<(i64, String)>,
}

impl Controller {
    pub(super) async fn publish(
        &self,
        key: &Key,
        summary: Summary,
        application: &Application,
    ) -> Result<()> {
        let mut memory = self.memories.lock().get(key).cloned().unwrap_or_default();
        let outcome = self.write_status(key, summary, application, &mut memory).await;
        self.memories.lock().insert(key.clone(), memory);
        outcome
    }

    async fn write_status(
        &self,
        key: &Key,
        summary: Summary,
        application: &Application,
        memory: &mut Memory,
    ) -> Result<()> {
        let Summary { verdict, message, cause, counts } = summary;
        let (generation, before) =
            (application.generation, application.reported.condition.as_ref());
        let status = to_json(&ApplicationStatus {
            conditions: vec![Condition::new(verdict, &message, generation, before)],
            observed_generation: generation,
            nodes: counts,
        });
        let is_fault = matches!(verdict, Verdict::Error | Verdict::DeleteError);
        let fault = is_fault.then_some((generation, cause));
        if application.reported.is_like(&status, memory.sent) {
            (memory.behind, memory.announced) = (None, fault);
            return Ok(());
        }
        let is_same =
            before.is_some_and(|it| (it.verdict, it.observed_generation) == (verdict, generation));
        // A Success that `kubectl wait` would still believe is taken back at once.
        let misleads = before.is_some_and(|it| {
            (it.verdict, it.observed_generation) == (Verdict::Success, generation)
        });
        let is_progress = is_same || (verdict == Verdict::Pending && !misleads);
        if is_progress
            && !self.is_past(key, *memory.behind.get_or_insert_with(Timestamp::now) + PROGRESS)
        {
            return Ok(());
        }
        if fault.is_some() && fault != memory.announced {
            self.announce(key, application, verdict, &message).await;
        }
        memory.announced = fault;
        let applications = self.cluster.applications_beside(key);
        if let Some((written, sent)) =
            applications.set_status(&key.name, &application.uid, status).await?
        {
            self.applications.of(key).note(written);
            (memory.sent, memory.behind) = (Some(sent), None);
        }
        Ok(())
    }

    /// An Event that is lost is not worth holding back the status.
    async fn announce(
        &self,
        key: &Key,
        application: &Application,
        verdict: Verdict,
        message: &str,
    ) {
        let (kind, now) = (key.scope().applications(), format!("{:.0}", Timestamp::now()));
        let event = json!({
            "metadata": { "generateName": format!("{}-", names::label(&key.name)) },
            "involvedObject": {
                "apiVersion": kind.api_version, "kind": kind.kind, "namespace": key.namespace,
                "name": key.name, "uid": application.uid,
            },
            "type": "Warning", "reason": verdict, "message": abridge(message, MAX_EVENT_BYTES),
            "source": { "component": "bpfapp-sync" },
            "count": 1, "firstTimestamp": now, "lastTimestamp": now,
        });
        let events = self.cluster.all::<Event>(Some(key.namespace.as_deref().unwrap_or("default")));
        if let Err(error) = events.create(event).await {
            tracing::warn!("{key}: {error}");
        }
    }
}
