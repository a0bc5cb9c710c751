//! The commands that units, the udev rule and the package's scripts run.

use std::{process::Command, time::Duration};

use anyhow::{Context, Result, bail};
use bpfapp_api::{
    Name, Paths,
    bus::Json,
    status::{LinkState, Status},
};
use tokio::time::timeout;

use crate::{
    Outcome,
    client::{Error, call_patiently, connect},
    render,
};

/// How long a daemon that is restarting is waited for. A stopped one must not stall udev for long.
const INTERFACE_PATIENCE: Duration = Duration::from_secs(3);
const UNIT_PATIENCE: Duration = Duration::from_secs(30);
/// Less than udev allows a rule.
const LONGEST_HOLD: Duration = Duration::from_secs(120);

pub async fn settle_interface(paths: &Paths, ifindex: u32) -> Result<Outcome> {
    let settled = call_patiently(paths, INTERFACE_PATIENCE, async |manager| {
        manager.settle_interface(ifindex).await
    });
    timeout(LONGEST_HOLD, settled)
        .await
        .context("bpfappd has not finished with the interface")??;
    Ok(Outcome::Success)
}

/// Fails, and so keeps the unit from starting, unless every link to it is attached.
pub async fn settle_unit(paths: &Paths, unit: &str, apps: &[Name]) -> Result<Outcome> {
    let names: Vec<&str> = apps.iter().map(|name| &**name).collect();
    let Json(statuses) =
        call_patiently(paths, UNIT_PATIENCE, async |manager| manager.settle(&names).await).await?;
    for status in &statuses {
        if !is_on_unit(status, unit) {
            bail!("{} is not attached to {unit}\n{}", status.name, render::summary(status));
        }
    }
    Ok(Outcome::Success)
}

fn is_on_unit(status: &Status, unit: &str) -> bool {
    let mut states =
        status.links().filter(|link| link.unit == unit).map(|link| link.state).peekable();
    states.peek().is_some()
        && states.all(|state| matches!(state, LinkState::Attached | LinkState::Skipped))
}

pub async fn unload_all(paths: &Paths) -> Result<Outcome> {
    match connect(paths).await {
        Err(Error::NotRunning { .. }) => {
            let daemon = std::env::current_exe()?.with_file_name("bpfappd");
            let run =
                Command::new(&daemon).arg("--root").arg(paths.root()).arg("--unload-all").status();
            let ended = run.with_context(|| format!("cannot run {}", daemon.display()))?;
            Ok(Outcome::failure_if(!ended.success()))
        }
        manager => {
            manager?.unload_all().await.map_err(Error::from)?;
            Ok(Outcome::Success)
        }
    }
}
