//! The connection to `bpfappd`, which may come and go.

use std::{collections::BTreeSet, path::Path, time::Duration};

use anyhow::{Result, anyhow};
use bpfapp_api::{
    Name,
    bus::{self, Error, ManagerProxy},
    status::Status,
};
use futures_util::StreamExt;
use parking_lot::Mutex;
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout_at},
};
use tracing::{info, warn};

use crate::queue::pause_after;

/// A restart that is over by then is not reported.
const RESTART: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

#[derive(Clone)]
enum Line {
    Up(ManagerProxy<'static>),
    Down { since: Instant, cause: String },
}

pub struct Daemon {
    line: watch::Sender<Line>,
    /// The applications whose files it is known to have read as they are now. It may be set not to
    /// watch them, so the status of any other could be that of an earlier drop-in.
    current: Mutex<BTreeSet<Name>>,
}

impl Daemon {
    pub fn new() -> Self {
        let line = Line::Down { since: Instant::now(), cause: String::new() };
        Self { line: watch::Sender::new(line), current: Mutex::default() }
    }

    pub fn is_up(&self) -> bool {
        matches!(*self.line.borrow(), Line::Up(_))
    }

    /// Never returns. `changed` is told of an application, or with `None` that all may have changed.
    pub async fn follow(&self, socket: &Path, changed: impl Fn(Option<&str>)) {
        let (mut since, mut failures) = (Instant::now(), 0);
        loop {
            let cause = match self.listen(socket, &changed).await {
                Ok(()) => {
                    (since, failures) = (Instant::now(), 0);
                    "it has closed the connection".into()
                }
                Err(error) => error.to_string(),
            };
            let cause = format!("cannot reach bpfappd at {}: {cause}", socket.display());
            self.line.send_replace(Line::Down { since, cause: cause.clone() });
            if failures == 0 {
                warn!("{cause}");
                changed(None);
            }
            failures += 1;
            sleep(pause_after(failures, LONGEST_PAUSE)).await;
        }
    }

    async fn listen(&self, socket: &Path, changed: &impl Fn(Option<&str>)) -> Result<()> {
        let manager = bus::connect(socket).await?;
        let mut signals = manager.receive_changed().await?;
        info!("connected to bpfappd");
        self.current.lock().clear();
        self.line.send_replace(Line::Up(manager));
        changed(None);
        while let Some(signal) = signals.next().await {
            signal.args().iter().for_each(|arguments| changed(Some(arguments.name)));
        }
        Ok(())
    }

    /// Call it before changing an application's files.
    pub fn distrust(&self, name: &Name) {
        self.current.lock().remove(name);
    }

    /// What the kernel has of the files as they are now; `None` if there is no such application.
    pub async fn status(&self, name: &Name) -> Result<Option<Status>> {
        self.ask(name, false).await
    }

    /// Has it go back to an earlier version, which a changed map must not prevent.
    pub async fn revert(&self, name: &Name) -> Result<Option<Status>> {
        self.distrust(name);
        self.ask(name, true).await
    }

    async fn ask(&self, name: &Name, revert: bool) -> Result<Option<Status>> {
        let mut attempts = 0;
        loop {
            let manager = self.manager().await?;
            let is_current = self.current.lock().contains(name);
            let answer = match is_current {
                true => manager.describe(&[name]).await.map(|mut all| all.0.pop()),
                false => manager.refresh(name, revert).await.map(|status| status.0),
            };
            attempts += 1;
            match answer {
                Ok(None) | Err(Error::NoSuchApplication(_)) => {
                    self.distrust(name);
                    return Ok(None);
                }
                Ok(status) => {
                    self.current.lock().insert(name.clone());
                    return Ok(status);
                }
                // It may be restarting.
                Err(Error::ZBus(_)) if attempts < 3 => {
                    sleep(pause_after(attempts, LONGEST_PAUSE)).await
                }
                Err(error) => return Err(anyhow!("bpfappd: {}", error.message())),
            }
        }
    }

    /// For one who only looks, and does not write the application's files.
    pub async fn peek(&self, name: &Name) -> Result<Option<Status>> {
        match self.manager().await?.describe(&[name]).await {
            Err(Error::NoSuchApplication(_)) => Ok(None),
            answer => answer.map(|mut all| all.0.pop()).map_err(|error| anyhow!(error.message())),
        }
    }

    async fn manager(&self) -> Result<ManagerProxy<'static>> {
        let mut line = self.line.subscribe();
        loop {
            let now = line.borrow_and_update().clone();
            match now {
                Line::Up(manager) => return Ok(manager),
                Line::Down { since, cause } => {
                    if timeout_at(since + RESTART, line.changed()).await.is_err() {
                        return Err(anyhow!(cause));
                    }
                }
            }
        }
    }
}
