//! Staged rollouts. A turn is an annotation on a State, so only its node hears of it.

use anyhow::Result;
use futures_util::future::try_join_all;
use k8s_openapi::jiff::Timestamp;
use serde_json::json;

use super::{
    Controller,
    fold::{Member, Summary},
};
use crate::{
    cluster::{Application, State},
    names::Key,
    resources::{TURN_ANNOTATION, status::Verdict},
};

impl Controller {
    /// The next few nodes go once all before them have succeeded, so one that fails or says nothing
    /// halts the rest.
    pub(super) async fn give_turns(
        &self,
        key: &Key,
        application: &Application,
        members: &[Member<'_>],
        summary: &Summary,
    ) -> Result<()> {
        let Some(rollout) = application.spec.as_ref().ok().and_then(|spec| spec.rollout.as_ref())
        else {
            return Ok(());
        };
        let changing = members.iter().filter(|it| it.is_changing()).count();
        // The first few are filled up as the nodes ask for their turns.
        let is_first = members.iter().filter(|it| it.turn.is_some()).count() == changing;
        if summary.verdict == Verdict::Error || (changing > 0 && !is_first) {
            return Ok(());
        }
        // Those that the change takes it from count too.
        let concerned =
            members.iter().filter(|it| it.is_selected || it.is_queued() || it.turn.is_some());
        let room = rollout.max_unavailable.of(concerned.count()).saturating_sub(changing);
        let queued = members.iter().filter(|it| it.awaits_turn() && !it.is_dead);
        let next = queued.filter_map(|member| member.state).take(room);
        let turn = format!("{} {:.0}", application.generation, Timestamp::now());
        let give = async |(key, state): (&Key, &State)| {
            let patch = json!({ "metadata": { "uid": state.uid, "annotations": { TURN_ANNOTATION: turn } } });
            let states = self.cluster.states_beside(key);
            match states.merge(&key.name, patch).await? {
                Some(written) => self.states.of(key).note(written),
                None => self.states.of(key).forget(key, None),
            }
            anyhow::Ok(())
        };
        if !try_join_all(next.map(give)).await?.is_empty() {
            // That pass sets the time by which they must answer.
            self.wake(key);
        }
        Ok(())
    }
}
