//! `bpfapp@NAME.service`, which is active while NAME is enforced.
//!
//! `systemctl` does the talking: it reaches systemd before the system bus exists, and knows how to
//! wait for a job.

use std::{
    collections::HashMap,
    io,
    process::{Command, Output, Stdio},
};

use bpfapp_api::{Fault, Name, Paths};
use parking_lot::Mutex;
use tracing::warn;

/// What `systemctl` exits with if the package's units are not installed.
const NO_SUCH_UNIT: i32 = 5;

pub struct Units {
    /// Whether this is the machine's own instance, and systemd runs the machine.
    in_use: bool,
    /// Starting a unit starts `bpfappd.service`, which a daemon run by hand must not.
    may_start: bool,
    /// Whether we last asked for each unit to be active.
    asked: Mutex<HashMap<Name, bool>>,
    /// Keeps a thousand applications from running a thousand commands at once.
    turn: Mutex<()>,
}

impl Units {
    pub fn new(paths: &Paths) -> Self {
        let in_use = paths.is_system() && sd_notify::booted().unwrap_or(false);
        let may_start = in_use && std::env::var_os("NOTIFY_SOCKET").is_some();
        Self { in_use, may_start, asked: Mutex::default(), turn: Mutex::default() }
    }

    /// Starts or stops the unit to match, with no wait for it.
    pub fn set_enforced(&self, name: &Name, enforced: bool) {
        if !self.in_use || (enforced && !self.may_start) {
            return;
        }
        let asked = self.asked.lock().insert(name.clone(), enforced);
        if asked == Some(enforced) {
            return;
        }
        let _turn = self.turn.lock();
        let unit = unit_of(name);
        // At boot, a unit that waits for a late interface must be left to wait.
        if asked.is_none()
            && !enforced
            && !self.property(&unit, "ActiveState").is_ok_and(|state| state == "active")
        {
            return;
        }
        if let Err(error) = change(&[if enforced { "start" } else { "stop" }, "--no-block", &unit])
        {
            warn!(bpfapp = %name, "cannot update {unit}: {error}");
            self.asked.lock().remove(name);
        }
    }

    /// Returns once the unit and every unit that is bound to it have stopped.
    pub fn stop(&self, name: &Name) -> Result<(), Fault> {
        if !self.in_use {
            return Ok(());
        }
        let unit = unit_of(name);
        self.asked.lock().insert(name.clone(), false);
        change(&["stop", &unit]).map_err(|error| {
            self.asked.lock().remove(name);
            Fault::new(format!("nothing is detached until {unit} has stopped: {error}")).transient()
        })
    }

    pub fn is_stopped(&self, name: &Name) -> bool {
        self.may_start && self.asked.lock().get(name) != Some(&true)
    }

    pub fn forget(&self, name: &Name) {
        self.asked.lock().remove(name);
    }

    /// A property of any unit, as `systemctl show` prints it.
    pub fn property(&self, unit: &str, property: &str) -> io::Result<String> {
        if !self.in_use {
            return Err(io::Error::other("this instance does not talk to systemd"));
        }
        let output = checked(systemctl(&["show", "--value", "--property", property, "--", unit])?)?;
        Ok(String::from_utf8_lossy(&output.stdout).trim().into())
    }
}

fn unit_of(name: &Name) -> String {
    format!("bpfapp@{name}.service")
}

fn change(arguments: &[&str]) -> io::Result<()> {
    match systemctl(arguments)? {
        output if output.status.code() == Some(NO_SUCH_UNIT) => Ok(()),
        output => checked(output).map(drop),
    }
}

fn systemctl(arguments: &[&str]) -> io::Result<Output> {
    Command::new("systemctl")
        .args(arguments)
        .env_remove("NOTIFY_SOCKET")
        .stdin(Stdio::null())
        .output()
}

fn checked(output: Output) -> io::Result<Output> {
    match output.status.success() {
        true => Ok(output),
        false => Err(io::Error::other(String::from_utf8_lossy(&output.stderr).trim())),
    }
}
