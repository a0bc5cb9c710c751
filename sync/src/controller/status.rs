//! An application's status and its Events.

use anyhow::Result;
use k8s_openapi::jiff::{SignedDuration, Timestamp};

use super::{Controller, fold::Summary};
use crate::{
    cluster::{Application, Sent, to_json},
    names::Key,
    resources::status::{ApplicationStatus, Condition, Verdict},
};

/// Mere progress is written no more often, however many nodes report it: each write goes to them all.
const PROGRESS: SignedDuration = SignedDuration::from_millis(500);
/// How long after a change a cordoned or tainted node is waited for.
const COURTESY: SignedDuration = SignedDuration::from_secs(10);

#[derive(Clone, Default)]
pub struct Memory {
    sent: Option<Sent>,
    /// Since when there has been something to write.
    behind: Option<Timestamp>,
    /// What the last Event was about.
    announced: Option<(i64, String)>,
    /// The UID and generation that were last seen, and the end of their [`COURTESY`].
    courtesy: Option<(String, i64, Timestamp)>,
}

impl Controller {
    pub(super) fn end_of_courtesy(&self, key: &Key, application: &Application) -> Timestamp {
        let Application { uid, generation, reported, .. } = application;
        let mut memories = self.memories.lock();
        let courtesy = &mut memories.entry(key.clone()).or_default().courtesy;
        courtesy.take_if(|seen| (&seen.0, seen.1) != (uid, *generation));
        // An earlier leader may have waited already.
        let is_decided = (reported.condition.as_ref()).is_some_and(|it| {
            it.observed_generation == *generation && it.verdict != Verdict::Pending
        });
        let end = Timestamp::now() + if is_decided { SignedDuration::ZERO } else { COURTESY };
        courtesy.get_or_insert((uid.clone(), *generation, end)).2
    }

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
            entries_from: self.entries_in_use(key, application),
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
            self.cluster.warn(key, &application.uid, &format!("{verdict:?}"), &message).await;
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
}
