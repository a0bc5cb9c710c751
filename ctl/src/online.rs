//! The commands that ask the daemon something, and report its answer.

use std::{
    fs::File,
    io,
    os::fd::{AsFd, OwnedFd},
    path::Path,
    thread,
    time::Duration,
};

use anyhow::{Context, Result, anyhow};
use bpfapp_api::{
    Fragment, Listing, Name, Paths, Release,
    bus::{ApplyOptions, Json, ManagerProxy},
    file::unguarded,
    status::{State, Status},
};

use crate::{
    Outcome,
    cli::Entry,
    client::{Error, connect},
    files,
    output::{complain, print, to_stderr},
    progress, render,
};

pub async fn status(paths: &Paths, app: Option<Name>, json: bool) -> Result<Outcome> {
    let names = app.as_deref();
    let manager = connect(paths).await?;
    let Json(statuses) = manager.describe(names.as_slice()).await.map_err(Error::from)?;
    print(&match (names, statuses.as_slice(), json) {
        (Some(_), [one], true) => serde_json::to_string_pretty(one)? + "\n",
        (Some(_), [one], false) => render::detail(one),
        (_, all, true) => serde_json::to_string_pretty(all)? + "\n",
        (_, all, false) => render::table(all) + &render::messages(all),
    })?;
    Ok(outcome(&statuses))
}

pub async fn reload(paths: &Paths, force: bool) -> Result<Outcome> {
    let manager = connect(paths).await?;
    let Json(mut statuses) = manager.reload(force).await.map_err(Error::from)?;
    let lacking =
        statuses.iter().filter(|it| it.state != State::Disabled && it.desired_digest.is_empty());
    let lacking = Vec::from_iter(lacking.map(|status| &*status.name));
    if !lacking.is_empty() {
        progress::await_pulls(&manager).await.map_err(Error::from)?;
        // This comes after the passes that the pulls have woken. It fails if one has gone meanwhile.
        let _ = manager.settle(&lacking).await;
        statuses = manager.describe(&[]).await.map_err(Error::from)?.0;
    }
    print(&render::table(&statuses))?;
    to_stderr(&render::messages(&statuses));
    Ok(outcome(&statuses))
}

pub async fn apply(
    paths: &Paths,
    file: &Path,
    runtime: bool,
    force: bool,
    confirm: Option<Duration>,
) -> Result<Outcome> {
    let ((name, text, options), manager) = connect_with(paths, file).await?;
    let confirm_usec = confirm.map(|time| time.as_micros().try_into().unwrap_or(u64::MAX));
    let options =
        ApplyOptions { runtime: Some(runtime), force: Some(force), confirm_usec, ..options };
    let applied = progress::showing(&manager, &name, manager.apply(&name, &text, options));
    let Json(status) = applied.await.map_err(Error::from)?;
    warn_of_overrides_left(&std::path::absolute(file)?, &status);
    report(&status)
}

pub async fn plan(paths: &Paths, file: &Path, json: bool) -> Result<Outcome> {
    let ((name, text, options), manager) = connect_with(paths, file).await?;
    let planned = progress::showing(&manager, &name, manager.plan(&name, &text, options));
    let Json(plan) = planned.await.map_err(Error::from)?;
    let text = if json {
        serde_json::to_string_pretty(&plan)? + "\n"
    } else {
        crate::render::describe_plan(&plan)
    };
    print(&text).map(|()| Outcome::Success)
}

type Submission = (Name, String, ApplyOptions);

/// The files are read while the daemon answers our greeting. A fault in them is the one reported.
async fn connect_with(paths: &Paths, file: &Path) -> Result<(Submission, ManagerProxy<'static>)> {
    let reading = async {
        tokio::task::yield_now().await;
        submission(file)
    };
    let (manager, submission) = tokio::join!(biased; connect(paths), reading);
    Ok((submission?, manager?))
}

fn submission(file: &Path) -> Result<Submission> {
    let name = Name::of_file(file)?;
    let text = Fragment::read_text(file, unguarded)?;
    // D-Bus cannot carry a NUL, and the parser says which line has it.
    if text.contains('\0') {
        Fragment::parse(file, &text)?;
    }
    let source = files::absolute_text(file)?;
    let options = ApplyOptions {
        object: open_object(source.as_ref(), &text).map(|object| OwnedFd::from(object).into()),
        source: Some(source),
        ..ApplyOptions::default()
    };
    Ok((name, text, options))
}

/// The daemon may not see what we see, in a private /tmp for example. If this fails, it says why.
fn open_object(file: &Path, text: &str) -> Option<File> {
    let source = Fragment::parse(file, text).ok()?.source(&Release::running().ok()?).ok()??;
    let object = source.fixed_file()?;
    object.is_file().then(|| File::open(object).ok())?
}

pub async fn confirm(paths: &Paths, app: &Name) -> Result<Outcome> {
    report(&connect(paths).await?.confirm(app).await.map_err(Error::from)?.0)
}

pub async fn rollback(paths: &Paths, app: &Name) -> Result<Outcome> {
    match connect(paths).await?.rollback(app).await.map_err(Error::from)?.0 {
        Some(status) => report(&status),
        None => print(&format!("{app}: removed\n")).map(|()| Outcome::Success),
    }
}

pub async fn get_entry(paths: &Paths, Entry { app, map, key }: &Entry) -> Result<Outcome> {
    let value = connect(paths).await?.get_map_entry(app, map, key).await.map_err(Error::from)?;
    print(&(value + "\n")).map(|()| Outcome::Success)
}

/// With no `value`, deletes the entry.
pub async fn change_entry(
    paths: &Paths,
    Entry { app, map, key }: &Entry,
    value: Option<&str>,
) -> Result<Outcome> {
    let manager = connect(paths).await?;
    let changed = match value {
        Some(value) => manager.set_map_entry(app, map, key, value).await,
        None => manager.delete_map_entry(app, map, key).await,
    };
    Ok(changed.map(|()| Outcome::Success).map_err(Error::from)?)
}

/// `check` merges the overrides beside a file, so their absence here could surprise.
fn warn_of_overrides_left(file: &Path, status: &Status) {
    let overrides = Listing::of_file(file).map(|(_, listing)| listing.overrides);
    for path in overrides.unwrap_or_default() {
        if !status.files.iter().any(|used| path == Path::new(used)) {
            complain(format_args!(
                "{} was not applied\n  overrides count only in a drop-in directory",
                path.display()
            ));
        }
    }
}

pub async fn remove(paths: &Paths, app: &Name) -> Result<Outcome> {
    let Json(uncovered) = connect(paths).await?.remove(app).await.map_err(Error::from)?;
    let Some(status) = uncovered else {
        print(&format!("{app}: removed\n"))?;
        return Ok(Outcome::Success);
    };
    let file = status.files.first().map_or("another file", String::as_str);
    print(&format!("{app}: removed, but {file} still declares it\n"))?;
    report(&status)
}

pub async fn enable(paths: &Paths, app: &Name) -> Result<Outcome> {
    report(&connect(paths).await?.enable(app).await.map_err(Error::from)?.0)
}

pub async fn disable(paths: &Paths, app: &Name) -> Result<Outcome> {
    report(&connect(paths).await?.disable(app).await.map_err(Error::from)?.0)
}

/// The daemon gets a pipe and not our standard output, so that it never holds a terminal, and so
/// that a reader who leaves can be told from a failure. It escapes the text itself.
pub async fn dump(paths: &Paths, app: &Name, map: &str, json: bool) -> Result<Outcome> {
    let manager = connect(paths).await?;
    let (mut reader, writer) = io::pipe().context("cannot make a pipe")?;
    let copier = thread::spawn(move || {
        io::copy(&mut reader, &mut io::stdout().lock())?;
        io::Write::flush(&mut io::stdout())
    });
    let dumped = manager.dump_map(app, map, json, writer.as_fd().into()).await;
    drop((writer, manager));
    match copier.join().map_err(|_| anyhow!("cannot copy the output"))? {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {}
        copied => {
            copied.context("cannot write the output")?;
            dumped.map_err(Error::from)?;
        }
    }
    Ok(Outcome::Success)
}

fn report(status: &Status) -> Result<Outcome> {
    let summary = render::summary(status);
    if status.state.is_faulty() {
        complain(summary);
        return Ok(Outcome::Failure);
    }
    print(&(summary + "\n"))?;
    Ok(Outcome::Success)
}

fn outcome(statuses: &[Status]) -> Outcome {
    Outcome::failure_if(statuses.iter().any(|status| status.state.is_faulty()))
}
