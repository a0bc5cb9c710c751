//! One condition from all the States of an application.

use std::{collections::BTreeMap, sync::Arc};

use k8s_openapi::jiff::{SignedDuration, Timestamp};

use crate::{
    cluster::{Application, Node, State},
    names::Key,
    placement,
    resources::status::{Counts, Load, Verdict},
};

/// A node that has not answered its turn by then halts the rollout.
const SILENCE: SignedDuration = SignedDuration::from_secs(30);
const MOST_NAMED: usize = 5;

/// A node, as one application sees it.
pub struct Member<'a> {
    pub name: &'a str,
    pub is_selected: bool,
    pub is_dead: bool,
    is_gated: bool,
    pub state: Option<(&'a Key, &'a State)>,
    /// What it has said of this generation, unless its Node has changed since.
    pub answer: Option<(Verdict, Load, &'a str)>,
    /// When it was told to take this generation.
    pub turn: Option<Timestamp>,
}

pub struct Summary {
    pub verdict: Verdict,
    pub message: String,
    /// The first node's error, or the like. Only a new one makes an Event.
    pub cause: String,
    pub counts: Counts,
}

impl Summary {
    pub fn fail(&mut self, cause: String) {
        (self.verdict, self.message, self.cause) = (Verdict::Error, cause.clone(), cause);
    }
}

pub fn members<'a>(
    application: &Application,
    nodes: &'a [(Key, Arc<Node>)],
    states: &'a [(Key, Arc<State>)],
) -> Vec<Member<'a>> {
    let Ok(spec) = &application.spec else { return Vec::new() };
    let states = states.iter().filter(|(_, state)| state.application_uid == application.uid);
    let states: BTreeMap<_, _> =
        states.map(|(key, state)| (&state.node, (key, &**state))).collect();
    let member = |(key, node): &'a (Key, Arc<Node>)| {
        let (is_selected, is_gated) =
            (spec.node_selector.matches(&node.labels), placement::gate(spec, node).is_some());
        let state = states.get(&key.name).copied();
        let answer = state.and_then(|(_, state)| {
            let (condition, load) = (state.reported.condition.as_ref()?, state.load?);
            let is_outdated = condition.observed_generation != application.generation
                || (load == Load::NotSelected && is_selected)
                || (load == Load::Held && !is_gated);
            (!is_outdated).then_some((condition.verdict, load, &*condition.message))
        });
        let turn = state.and_then(|(_, state)| state.turn_for(application.generation));
        Member {
            name: &key.name,
            is_selected,
            is_dead: node.is_dead,
            is_gated,
            state,
            answer,
            turn,
        }
    };
    nodes.iter().map(member).collect()
}

enum Standing<'a> {
    Ready,
    Skipped,
    Pending(&'a str),
    Failed(&'a str),
}

impl<'a> Member<'a> {
    pub fn is_queued(&self) -> bool {
        matches!(self.answer, Some((_, Load::Queued, _)))
    }

    /// It has had its turn, and has not come through yet.
    pub fn is_changing(&self) -> bool {
        self.is_selected
            && self.turn.is_some()
            && !matches!(self.answer, Some((Verdict::Success, ..)))
    }

    fn standing(&self, is_past: &impl Fn(Timestamp) -> bool) -> Standing<'a> {
        let is_silent = |turn| {
            self.is_dead || ((self.answer.is_none() || self.is_queued()) && is_past(turn + SILENCE))
        };
        let still_runs = self
            .state
            .is_some_and(|(_, state)| state.load.is_some_and(|it| it != Load::NotSelected));
        match self.answer {
            Some((Verdict::Error, _, cause)) if !self.is_dead || self.is_changing() => {
                Standing::Failed(cause)
            }
            _ if self.is_changing() && self.turn.is_some_and(is_silent) => {
                Standing::Failed("it has fallen silent since its turn in the rollout")
            }
            _ if self.is_dead => Standing::Skipped,
            _ if !self.is_selected && still_runs && !self.is_gated => {
                Standing::Pending("it is being unloaded")
            }
            _ if !self.is_selected => Standing::Skipped,
            Some((Verdict::Success, Load::Loaded, _)) => Standing::Ready,
            Some((Verdict::Success, ..)) => Standing::Skipped,
            // In a rollout it waits for others, or they for it.
            _ if self.is_gated && !self.is_queued() && !self.is_changing() => Standing::Skipped,
            Some((.., cause)) => Standing::Pending(cause),
            None => Standing::Pending("it has not reported on this generation"),
        }
    }
}

pub fn fold(
    application: &Application,
    members: &[Member<'_>],
    is_past: impl Fn(Timestamp) -> bool,
) -> Summary {
    let (mut counts, mut pending, mut failed) = (Counts::default(), Vec::new(), Vec::new());
    for member in members {
        counts.selected += i32::from(member.is_selected);
        match member.standing(&is_past) {
            Standing::Ready => counts.ready += 1,
            Standing::Skipped => counts.skipped += i32::from(member.is_selected),
            // Those that only wait for their turn say least.
            Standing::Pending(cause) => {
                pending.push((member.is_queued() && member.turn.is_none(), member.name, cause))
            }
            Standing::Failed(cause) => failed.push((false, member.name, cause)),
        }
    }
    (counts.pending, counts.failed) = (pending.len() as i32, failed.len() as i32);
    pending.sort_unstable();
    let is_halted = application.spec.as_ref().is_ok_and(|it| it.rollout.is_some())
        && members.iter().any(Member::is_queued);
    let (verdict, lead, nodes) = match (&failed[..], &pending[..]) {
        ([], []) => {
            let message = format!(
                "it runs as declared on {} of {} selected nodes",
                counts.ready, counts.selected
            );
            return Summary { verdict: Verdict::Success, message, cause: String::new(), counts };
        }
        ([], pending) => (Verdict::Pending, "waiting for", pending),
        (failed, _) if is_halted => (Verdict::Error, "the rollout is halted by", failed),
        (failed, _) => (Verdict::Error, "it has failed on", failed),
    };
    let (names, (_, first, cause)) = (list(nodes.iter().map(|(_, name, _)| *name)), nodes[0]);
    Summary {
        verdict,
        message: format!("{lead} {names}\n{first}: {cause}"),
        cause: cause.into(),
        counts,
    }
}

pub fn list<'a>(names: impl ExactSizeIterator<Item = &'a str>) -> String {
    let more = names.len().saturating_sub(MOST_NAMED);
    let named = names.take(MOST_NAMED).collect::<Vec<_>>().join(", ");
    if more == 0 { named } else { format!("{named} and {more} more") }
}
