//! One condition from all the States of an application.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use bpfapp_api::Release;
use k8s_openapi::jiff::{SignedDuration, Timestamp};

use crate::{
    cluster::{Application, Node, State},
    names::Key,
    placement,
    resources::status::{Counts, Load, Verdict},
    template::is_for_kernel,
};

/// A node that has not answered its turn by then halts the rollout.
const SILENCE: SignedDuration = SignedDuration::from_secs(30);
const MOST_NAMED: usize = 5;

/// For a time from the cluster, which may be the last that there is.
pub fn after(time: Timestamp, pause: SignedDuration) -> Timestamp {
    time.checked_add(pause).unwrap_or(Timestamp::MAX)
}

/// A node, as one application sees it.
pub struct Member<'a> {
    pub name: &'a str,
    pub is_selected: bool,
    pub is_dead: bool,
    is_gated: bool,
    /// As its Node reports it, if it does.
    kernel: &'a str,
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
            kernel: &node.kernel,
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
    /// Skipped, with no word that it runs this generation or need not.
    Unheard(&'a str),
    Pending(&'a str),
    Failed(&'a str),
}

impl<'a> Member<'a> {
    pub fn is_queued(&self) -> bool {
        matches!(self.answer, Some((_, Load::Queued, _)))
    }

    pub fn awaits_turn(&self) -> bool {
        self.is_queued() && self.turn.is_none()
    }

    /// It has had its turn, and has not come through yet.
    pub fn is_changing(&self) -> bool {
        self.turn.is_some() && !matches!(self.answer, Some((Verdict::Success, ..)))
    }

    fn standing(&self, courtesy: Timestamp, is_past: &impl Fn(Timestamp) -> bool) -> Standing<'a> {
        let is_silent = |turn| {
            self.is_dead
                || ((self.answer.is_none() || self.is_queued()) && is_past(after(turn, SILENCE)))
        };
        let load = self.state.and_then(|(_, state)| state.load);
        let is_placed = load.is_some_and(|it| {
            !matches!(it, Load::NotSelected | Load::Held | Load::NoKernelMapping)
        });
        let is_in_rollout = self.is_queued() || self.is_changing();
        let cause = match self.answer {
            _ if !self.is_selected && !is_in_rollout => "it is being unloaded",
            Some((.., cause)) => cause,
            None => "it has not reported on this generation",
        };
        match self.answer {
            Some((Verdict::Error, _, cause))
                if self.is_selected || !self.is_dead || self.is_changing() =>
            {
                Standing::Failed(cause)
            }
            _ if self.is_changing() && self.turn.is_some_and(is_silent) => {
                Standing::Failed("it has fallen silent since its turn in the rollout")
            }
            _ if !self.is_selected && (self.is_dead || !is_placed) => Standing::Skipped,
            _ if self.is_dead => Standing::Unheard("it is not Ready"),
            Some((Verdict::Success, Load::Loaded, _)) if self.is_selected => Standing::Ready,
            Some((Verdict::Success, ..)) if self.is_selected => Standing::Skipped,
            // In a rollout it waits for others, or they for it.
            _ if !self.is_gated || is_in_rollout || (is_placed && !is_past(courtesy)) => {
                Standing::Pending(cause)
            }
            _ if self.is_selected => Standing::Unheard(cause),
            _ => Standing::Skipped,
        }
    }
}

/// Until `courtesy`, a cordoned or tainted node that has the application is waited for.
pub fn fold(
    application: &Application,
    members: &[Member<'_>],
    courtesy: Timestamp,
    is_past: impl Fn(Timestamp) -> bool,
) -> Summary {
    let mut counts = Counts::default();
    let [mut pending, mut queued, mut unheard, mut failed] = [const { Vec::new() }; 4];
    for member in members {
        counts.selected += i32::from(member.is_selected);
        match member.standing(courtesy, &is_past) {
            Standing::Ready => counts.ready += 1,
            Standing::Skipped => counts.skipped += i32::from(member.is_selected),
            Standing::Unheard(cause) => unheard.push((member.name, cause)),
            Standing::Pending(cause) if member.awaits_turn() => queued.push((member.name, cause)),
            Standing::Pending(cause) => pending.push((member.name, cause)),
            Standing::Failed(cause) => failed.push((member.name, cause)),
        }
    }
    counts.skipped += unheard.len() as i32;
    (counts.pending, counts.failed) = ((pending.len() + queued.len()) as i32, failed.len() as i32);
    let is_halted = application.spec.as_ref().is_ok_and(|it| it.rollout.is_some())
        && members.iter().any(Member::is_queued);
    if is_halted && let Some(mistake) = leaves_every_node(application, members) {
        let cause = format!(
            "the rollout is halted: {mistake}, so it would be unloaded everywhere\n  \
             correct that; or to unload it, delete it or remove `rollout`"
        );
        return Summary { verdict: Verdict::Error, message: cause.clone(), cause, counts };
    }
    let (verdict, lead, nodes) = match () {
        () if !failed.is_empty() && is_halted => {
            (Verdict::Error, "the rollout is halted by", failed)
        }
        () if !failed.is_empty() => (Verdict::Error, "it has failed on", failed),
        () if !pending.is_empty() && is_halted => {
            (Verdict::Pending, "the rollout waits for", pending)
        }
        () if !pending.is_empty() => (Verdict::Pending, "waiting for", pending),
        () if !queued.is_empty() => (Verdict::Pending, "waiting for", queued),
        () if counts.ready == 0 && !unheard.is_empty() => {
            let verdict = if is_past(courtesy) { Verdict::Error } else { Verdict::Pending };
            (verdict, "no node is known to run it, with no result from", unheard)
        }
        () => {
            let message = format!(
                "it runs as declared on {} of {} selected nodes",
                counts.ready, counts.selected
            );
            return Summary { verdict: Verdict::Success, message, cause: String::new(), counts };
        }
    };
    let (names, (first, cause)) = (list(nodes.iter().map(|(name, _)| *name)), nodes[0]);
    Summary {
        verdict,
        message: format!("{lead} {names}\n{first}: {cause}"),
        cause: cause.into(),
        counts,
    }
}

/// What in the spec takes it from the nodes that wait for their turns, and gives it to none.
fn leaves_every_node(application: &Application, members: &[Member<'_>]) -> Option<&'static str> {
    members.iter().find(|member| member.awaits_turn() && !member.is_dead)?;
    let spec = application.spec.as_ref().ok()?;
    let selected = members.iter().filter(|member| member.is_selected);
    let kernels: BTreeSet<_> = selected.map(|member| member.kernel).collect();
    let lacks_object = |kernel: &&str| {
        !kernel.is_empty() && is_for_kernel(spec, &Release::new(kernel)) == Ok(false)
    };
    match kernels.is_empty() {
        true => Some("nodeSelector matches no node"),
        false => {
            kernels.iter().all(lacks_object).then_some("kernelMappings match no selected node")
        }
    }
}

pub fn list<'a>(names: impl ExactSizeIterator<Item = &'a str>) -> String {
    let more = names.len().saturating_sub(MOST_NAMED);
    let named = names.take(MOST_NAMED).collect::<Vec<_>>().join(", ");
    if more == 0 { named } else { format!("{named} and {more} more") }
}
