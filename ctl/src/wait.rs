//! `wait`: follows the daemon, through its restarts, until applications are enforced.

use std::{cell::RefCell, pin::pin, time::Duration};

use anyhow::{Result, bail};
use bpfapp_api::{
    Name, Paths,
    bus::{self, Json, ManagerProxy},
    status::{State, Status},
};
use futures_util::StreamExt;
use tokio::{select, time::sleep};

use crate::{
    Outcome,
    client::{Error, connect},
    render,
};

const FIRST_RETRY: Duration = Duration::from_millis(5);
const LONGEST_RETRY: Duration = Duration::from_millis(200);

/// How long a time-out is put off for the first answer, so that `--timeout 0` asks once.
const FIRST_ANSWER: Duration = Duration::from_secs(2);

/// Why the wait goes on, as last learnt. Empty until the first answer.
type Reasons = RefCell<Vec<String>>;

pub async fn wait(
    paths: &Paths,
    apps: &[Name],
    timeout: Option<Duration>,
    fail_fast: bool,
) -> Result<Outcome> {
    let names: Vec<&str> = apps.iter().map(|name| &**name).collect();
    let reasons = Reasons::default();
    let timeout = timeout.unwrap_or(Duration::MAX);
    let expiry = async {
        let mut patience = pin!(sleep(FIRST_ANSWER));
        sleep(timeout).await;
        while reasons.borrow().is_empty() {
            select! {
                () = &mut patience => reasons.borrow_mut().push("bpfappd does not answer".into()),
                () = sleep(FIRST_RETRY) => {}
            }
        }
    };
    select! {
        biased;
        enforced = keep_trying(paths, &names, fail_fast, &reasons) => match enforced? {
            true => Ok(Outcome::Success),
            false => bail!("not enforced\n{}", reasons.borrow().join("\n")),
        },
        () = expiry => bail!("not enforced after {} s\n{}", timeout.as_secs_f64(), reasons.borrow().join("\n")),
    }
}

async fn keep_trying(
    paths: &Paths,
    names: &[&str],
    fail_fast: bool,
    reasons: &Reasons,
) -> Result<bool, Error> {
    let mut pause = FIRST_RETRY;
    loop {
        match follow(paths, names, fail_fast, reasons).await {
            Ok(enforced) => return Ok(enforced),
            Err(denied @ Error::Denied(_)) => return Err(denied),
            Err(transient) => *reasons.borrow_mut() = vec![transient.to_string()],
        }
        sleep(pause).await;
        pause = LONGEST_RETRY.min(pause * 2);
    }
}

/// Waits on one connection. Returns whether all are enforced.
async fn follow(
    paths: &Paths,
    names: &[&str],
    fail_fast: bool,
    reasons: &Reasons,
) -> Result<bool, Error> {
    let manager = connect(paths).await?;
    // Subscribed before the first question, so that no change falls between the two.
    let signals = manager.receive_changed().await.map_err(bus::Error::from)?;
    let mut changes = pin!(signals.filter(|signal| {
        let concerns_us =
            names.is_empty() || signal.args().is_ok_and(|args| names.contains(&args.name));
        std::future::ready(concerns_us)
    }));
    let stopped = || Error::Lost("it has stopped".into());
    loop {
        let mut question = pin!(describe(&manager, names));
        let mut is_stale = false;
        // Signals that nobody takes would fill their queue and hold up the answer.
        let statuses = loop {
            select! {
                biased;
                answer = &mut question => break answer?,
                change = changes.next() => is_stale = change.map(|_| true).ok_or_else(stopped)?,
            }
        };
        *reasons.borrow_mut() = unenforced(names, &statuses);
        if reasons.borrow().is_empty() {
            return Ok(true);
        }
        if fail_fast && is_hopeless(names, &statuses) {
            return Ok(false);
        }
        if !is_stale {
            changes.next().await.ok_or_else(stopped)?;
        }
    }
}

async fn describe(manager: &ManagerProxy<'_>, names: &[&str]) -> Result<Vec<Status>, Error> {
    let Json(statuses) = match manager.describe(names).await {
        // Its file may be on the way, and the others still need their reasons.
        Err(bus::Error::NoSuchApplication(_)) => manager.describe(&[]).await?,
        answer => answer?,
    };
    Ok(statuses)
}

/// Whether one that is waited for is neither enforced nor on its way.
fn is_hopeless(names: &[&str], statuses: &[Status]) -> bool {
    if names.is_empty() {
        return statuses.iter().any(|status| !status.enforced && status.state.is_faulty());
    }
    let has_hope = |name: &&str| {
        statuses.iter().any(|status| {
            status.name == *name && (status.enforced || status.state == State::Waiting)
        })
    };
    !names.iter().all(has_hope)
}

fn unenforced(names: &[&str], statuses: &[Status]) -> Vec<String> {
    let reason = |status: &Status| (!status.enforced).then(|| render::summary(status));
    if names.is_empty() {
        let wanted = statuses.iter().filter(|status| status.state != State::Disabled);
        return wanted.filter_map(reason).collect();
    }
    let by_name = |name: &&str| match statuses.iter().find(|status| status.name == *name) {
        Some(status) => reason(status),
        None => Some(format!("{name}: no such application")),
    };
    names.iter().filter_map(by_name).collect()
}
