//! An application's status: what its last pass left, checked against the kernel at each reading.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc};

use bpfapp_api::{
    Digest, Fault, Name, Reference,
    status::{LinkState, LinkStatus, MapStatus, ProgramStatus, State, Status},
};
use bpfapp_object::map_type_name;

use super::{
    starts::stopped_message,
    targets::{self, Attachment},
    way_back::Trial,
};
use crate::{
    hooks::{Hooks, Member, Observation},
    version::Version,
};

/// A message lists this many links at most.
const MOST_LINES: usize = 5;

#[derive(Default)]
pub struct Report {
    pub files: Vec<PathBuf>,
    pub hidden: Vec<PathBuf>,
    pub desired_bytecode: Option<Digest>,
    /// It is kept in the store, whether or not it runs.
    pub desired_image: Option<Reference>,
    /// Why the application is switched off, if it is.
    pub off: Option<String>,
    /// Why the version that runs is not the declared one.
    pub fault: Option<Fault>,
    /// The declared version is on its way.
    pub loading: bool,
    /// A pass is moving links, so the kernel may be ahead of `attachments`.
    pub switching: bool,
    /// The version has been adopted, and `attachments` is not yet known.
    pub unchecked: bool,
    pub trial: Option<Trial>,
    pub version: Option<Arc<Version>>,
    pub attachments: Vec<Attachment>,
}

pub struct Observed {
    pub status: Status,
    /// The kernel no longer has what we put there.
    pub drifted: bool,
}

impl Report {
    pub fn failed_links(&self) -> impl Iterator<Item = &Attachment> {
        self.attachments.iter().filter(|link| link.has_failed())
    }

    /// Whether a link waits for something that sends no event, such as a module or another tool's exit.
    pub fn needs_polling(&self) -> bool {
        let is_awaited = |link: &Attachment| {
            link.hook.is_none() && matches!(link.state, targets::State::NoTarget(_))
        };
        self.attachments.iter().any(|link| link.has_failed() || is_awaited(link))
    }

    pub fn observe(&mut self, name: &Name, hooks: &Hooks) -> Observed {
        let paths =
            |paths: &[PathBuf]| paths.iter().map(|path| path.display().to_string()).collect();
        let mut status = Status {
            name: name.to_string(),
            files: paths(&self.files),
            hidden: paths(&self.hidden),
            desired_digest: self.desired_bytecode.map(Digest::to_oci).unwrap_or_default(),
            confirm_by: self.trial.as_ref().map(|trial| trial.confirm_by),
            ..Status::default()
        };
        let Some(version) = self.version.clone() else {
            (status.state, status.message) = match (&self.fault, &self.off) {
                (Some(fault), _) if fault.is_awaited => (State::Waiting, fault.to_string()),
                (Some(fault), _) => (State::Failed, fault.to_string()),
                (None, Some(reason)) => (State::Disabled, reason.clone()),
                (None, None) => (State::Waiting, "loading".into()),
            };
            return Observed { status, drifted: false };
        };

        let (mut drifted, mut waiting) = (false, Vec::new());
        let mut links = BTreeMap::<_, Vec<_>>::new();
        let mut enforced = version.is_whole() && !self.unchecked;
        for attachment in &mut self.attachments {
            let (mut link, lost) = observe_link(attachment, &version, hooks, self.switching);
            drifted |= lost;
            let stands_by = link.state == LinkState::Waiting && attachment.stands_by();
            if let Some(unit) = &attachment.unit {
                link.unit.clone_from(&unit.name);
                if link.state == LinkState::Waiting && (unit.is_stopped || stands_by) {
                    link.message = stopped_message(&unit.name, unit.waits, name);
                }
            }
            if link.state == LinkState::Waiting && !stands_by {
                waiting.push(link.message.clone());
            }
            enforced &= attachment.optional || stands_by || link.state == LinkState::Attached;
            links.entry(attachment.instance.program.clone()).or_default().push(link);
        }
        let lost_pin = version.lost_pin().filter(|_| !self.switching);

        let application = version.application();
        status.description.clone_from(&application.description);
        status.digest = if version.certain { application.bytecode.to_oci() } else { String::new() };
        status.image.extend(application.image.iter().map(|image| image.reference.to_string()));
        status.enforced = enforced;
        for (name, program) in &application.programs {
            let loaded = version.programs.iter().find(|(instance, _)| instance.program == *name);
            status.programs.push(ProgramStatus {
                name: name.clone(),
                kind: program.kind.to_string(),
                id: loaded.map_or(0, |(_, loaded)| loaded.id),
                links: links.remove(name).unwrap_or_default(),
            });
        }
        for (name, map) in &version.maps {
            let pin = version.map_pin(name).display().to_string();
            let kind = map_type_name(map.map_type).into();
            status.maps.push(MapStatus { name: name.clone(), kind, id: map.id, pin });
        }
        let damage =
            lost_pin.as_ref().map(|pin| format!("{} was removed by another tool", pin.display()));
        let faults = self
            .fault
            .iter()
            .filter(|fault| !fault.is_awaited)
            .map(Fault::to_string)
            .chain(damage)
            .collect();
        let awaited = self.fault.as_ref().filter(|fault| fault.is_awaited).map(Fault::to_string);
        let awaited = awaited.or((self.loading || !version.is_whole()).then(|| "loading".into()));
        (status.state, status.message) = summarise(&status, faults, waiting, awaited);
        let on_trial = self.trial.as_ref().map(|_| {
            format!("it will be reverted unless `bpfappctl confirm {name}` comes in time")
        });
        let hides = application.rolled_back.then(|| match self.hidden.first() {
            Some(file) => format!("rolled back: {} has no effect until `bpfappctl remove {name}`", file.display()),
            None => "rolled back: overrides and entries files have no effect until the next `bpfappctl apply`".into(),
        });
        let lines = Some(status.message)
            .filter(|message| !message.is_empty())
            .into_iter()
            .chain(on_trial)
            .chain(hides);
        status.message = lines.collect::<Vec<_>>().join("\n");
        Observed { status, drifted: drifted || lost_pin.is_some() }
    }
}

/// Also returns whether the link was lost since the last pass.
fn observe_link(
    attachment: &mut Attachment,
    version: &Version,
    hooks: &Hooks,
    switching: bool,
) -> (LinkStatus, bool) {
    let mut link = LinkStatus {
        target: attachment.label.clone(),
        hook: attachment.hook.map(|hook| hook.to_string()).unwrap_or_default(),
        priority: attachment.order.as_ref().map(|(priority, _)| *priority),
        proceed_on: attachment.order.iter().flat_map(|it| &it.1).map(ToString::to_string).collect(),
        state: LinkState::Attached,
        ..LinkStatus::default()
    };
    let awaiting = if attachment.optional { LinkState::Skipped } else { LinkState::Waiting };
    let detached = || {
        (
            LinkState::Failed,
            format!(
                "{} is no longer attached to {}",
                attachment.instance.program, attachment.label
            ),
        )
    };
    let lost = match &mut attachment.state {
        targets::State::NoTarget(awaited) => {
            return (LinkStatus { state: awaiting, message: awaited.clone(), ..link }, false);
        }
        targets::State::Failed(fault) => {
            return (
                LinkStatus { state: LinkState::Failed, message: fault.to_string(), ..link },
                false,
            );
        }
        targets::State::OnHook { id, seat } => {
            let program = version.programs.get(&attachment.instance).map_or(0, |loaded| loaded.id);
            // In a switch the member may be another version's, or have left on purpose.
            let is_it = |member: &Member| match switching {
                true => member.application == version.application().name,
                false => member.program_id == program,
            };
            let lost = match hooks.observe(*id, is_it) {
                Observation::Seated(now) if !switching => seat.replace(now).and(None),
                Observation::Seated(_) | Observation::Changing => None,
                Observation::Absent if switching => None,
                Observation::Absent | Observation::Lost => Some(detached()),
            };
            if let Some(seat) = seat.clone().filter(|_| lost.is_none()) {
                (link.mode, link.restored, link.chain) = (seat.mode, seat.restored, seat.chain);
            }
            lost
        }
        targets::State::Plugged { plug, restored } => {
            link.restored = *restored;
            // Asked first: a target that goes takes its link along, and that is no other tool's doing.
            let is_attached = switching || plug.is_attached(version).unwrap_or(true);
            match () {
                () if switching => None,
                () if !plug.exists() => {
                    Some((awaiting, format!("{} has gone or changed", link.target)))
                }
                () if !is_attached => Some(detached()),
                () if plug.has_needless_link() => Some((LinkState::Attached, String::new())),
                () => None,
            }
        }
    };
    match lost {
        Some((state, message)) => (LinkStatus { state, message, ..link }, true),
        None if link.restored > 0 => {
            let message =
                format!("the link to {} was restored after another tool detached it", link.target);
            (LinkStatus { message, ..link }, false)
        }
        None => (link, false),
    }
}

fn summarise(
    status: &Status,
    mut faults: Vec<String>,
    waiting: Vec<String>,
    awaited: Option<String>,
) -> (State, String) {
    let messages = |state| -> Vec<_> {
        status.links().filter(|link| link.state == state).map(|link| link.message.clone()).collect()
    };
    let (attached, failed) = (messages(LinkState::Attached), messages(LinkState::Failed));
    let nothing_runs = attached.is_empty() && !failed.is_empty();
    faults.extend(failed);
    let (state, mut lines) = match () {
        () if nothing_runs => (State::Failed, faults),
        () if !faults.is_empty() => (State::Degraded, faults),
        () if awaited.is_some() => (State::Waiting, Vec::from_iter(awaited)),
        () if !waiting.is_empty() => (State::Waiting, waiting),
        () => (State::Ready, attached),
    };
    lines.retain(|line| !line.is_empty());
    lines.dedup();
    if lines.len() > MOST_LINES {
        let more = lines.split_off(MOST_LINES).len();
        lines.push(format!("and {more} more"));
    }
    (state, lines.join("\n"))
}
