//! What `apply` would do, in the words of the planner that it uses.

use std::collections::BTreeSet;

use bpfapp_api::{
    Application, Fault, Name,
    bus::Error,
    findings::{Plan, Step},
};

use crate::{
    app::Call,
    context::Context,
    store::Candidate,
    version::{Build, Fate, sharing},
};

pub fn of_call(context: &Context, name: &Name, call: &Call) -> Result<Plan, Error> {
    context.catch_up();
    let file = name.file_in(&context.paths.control(call.options.runtime == Some(true)));
    call.submit(&file, &context.kernel, |submission| {
        let merged = submission.merge(name, &file, context)?;
        plan(context, name, merged.candidate.filter(|_| merged.may_run))
    })
}

/// With no `candidate`, the application is not to run.
fn plan(context: &Context, name: &Name, candidate: Option<Candidate>) -> Result<Plan, Fault> {
    let version = context.board.get(name).and_then(|entry| entry.version());
    let old = version.as_ref().map(|version| version.application());
    let outline = |action: &str, message: &str| Plan {
        name: name.to_string(),
        action: action.into(),
        message: message.into(),
        ..Plan::default()
    };
    let Some(candidate) = &candidate else {
        return Ok(outline("store", "it is disabled, so the file would only be kept"));
    };
    let new = &*candidate.record.application;
    let build = Build::plan(candidate, version.as_deref(), false, context);
    // Planning marks the application as a user of the maps that it shares.
    if let Some(_alone) = context.activity.try_write() {
        sharing::sweep_marks(context);
    }
    let build = match build {
        Err(fault) if fault.is_awaited => return Ok(outline("wait", &fault.message)),
        build => build?,
    };
    let mut plan = outline(if old.is_some() { "change" } else { "start" }, "");
    let step = |name: &String, action: &str, note: Option<&str>| Step {
        name: name.clone(),
        action: action.into(),
        note: note.unwrap_or_default().into(),
    };
    let both = || old.into_iter().chain([new]);
    for name in BTreeSet::from_iter(both().flat_map(|one| one.programs.keys())) {
        let links = |one: &Application| {
            let links = one.programs.get(name).into_iter().flat_map(|program| &program.links);
            Vec::from_iter(links.map(|link| (link.target.clone(), link.optional)))
        };
        let action = match old.is_some_and(|old| old.programs.contains_key(name)) {
            _ if !new.programs.contains_key(name) => "unload",
            _ if !build.loads(name) => "keep",
            true => "replace",
            false => "load",
        };
        let relinks = old.is_some_and(|old| links(old) != links(new));
        plan.programs.push(step(name, action, relinks.then_some("its links change")));
    }
    for name in BTreeSet::from_iter(both().flat_map(|one| one.maps.keys())) {
        let entries = |one: &Application| one.entries_digest(name);
        let action = match build.fate(name) {
            None => "drop",
            Some(Fate::Keep) => "keep",
            Some(Fate::Copy) => "copy",
            Some(Fate::Take) => "share",
            Some(Fate::New) if old.is_some_and(|old| old.maps.contains_key(name)) => "recreate",
            Some(Fate::New) => "create",
        };
        let edits = old.and_then(entries) != entries(new);
        plan.maps.push(step(name, action, edits.then_some("its declared entries change")));
    }
    for name in BTreeSet::from_iter(both().flat_map(|one| one.globals.keys())) {
        let (before, now) = (old.and_then(|old| old.globals.get(name)), new.globals.get(name));
        if before.map(|global| &global.bytes) != now.map(|global| &global.bytes) {
            plan.globals.push(step(name, if now.is_some() { "set" } else { "unset" }, None));
        }
    }
    Ok(plan)
}
