//! The baseline for the daemon: bpftool, used as cheaply as it can be.

use std::{
    fmt::Write,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;
use tempfile::TempDir;

use crate::{kernel::Hook, process, sampling::milliseconds, sandbox};

pub fn run(arguments: &[&str]) -> Result<String> {
    process::run(Command::new("bpftool").args(arguments))
}

pub fn version() -> Result<String> {
    Ok(run(&["version"])?.lines().next().unwrap_or_default().to_owned())
}

/// Commands for one `bpftool batch`, so that any amount of work costs one process.
/// Dropping it removes what they pinned.
pub struct Batch {
    pins: TempDir,
    commands: String,
    programs: usize,
}

impl Batch {
    pub fn new() -> Result<Self> {
        Ok(Self { pins: sandbox::pin_directory()?, commands: String::new(), programs: 0 })
    }

    /// Loads an object, with further words for `prog load`, and returns its program's pin.
    pub fn load(&mut self, object: &Path, options: &str) -> PathBuf {
        self.programs += 1;
        let pin = self.pins.path().join(self.programs.to_string());
        let _ =
            writeln!(self.commands, "prog load {} {} {options}", object.display(), pin.display());
        pin
    }

    /// Loads an object and pins its maps, and returns the pins of its program and its one map.
    pub fn load_with_map(&mut self, object: &Path, options: &str) -> (PathBuf, PathBuf) {
        let maps = self.pins.path().join("maps");
        (self.load(object, &format!("pinmaps {} {options}", maps.display())), maps.join("state"))
    }

    /// Attaches to `ethN`. On XDP it replaces what is there.
    pub fn attach(&mut self, program: &Path, hook: Hook, interface: usize) {
        let (kind, options) = match hook {
            Hook::Xdp => ("xdpdrv", "overwrite"),
            Hook::Tcx => ("tcx_ingress", ""),
        };
        let program = program.display();
        let _ = writeln!(
            self.commands,
            "net attach {kind} pinned {program} dev eth{interface} {options}"
        );
    }

    /// The process that would run the commands so far.
    pub fn take_command(&mut self) -> Result<Command> {
        let commands = std::mem::take(&mut self.commands);
        let mut bpftool = Command::new("bpftool");
        // A lone command needs no batch, which in 7.5 reports a false error after `autoattach`.
        match commands.lines().count() {
            1 => bpftool.args(commands.split_whitespace()),
            _ => bpftool.args(["batch", "file"]).arg(sandbox::file(commands)?),
        };
        Ok(bpftool)
    }

    /// Runs the commands so far, and returns the milliseconds they took.
    pub fn time(&mut self) -> Result<f64> {
        let mut command = self.take_command()?;
        milliseconds(|| process::run(&mut command).map(drop))
    }
}

/// The milliseconds to load an object and attach it to each of so many new interfaces.
pub fn time_attach(object: &[u8], hook: Hook, interfaces: usize) -> Result<f64> {
    let _interfaces = sandbox::Interfaces::at_least(interfaces)?;
    let mut batch = Batch::new()?;
    let program = batch.load(&sandbox::unseen_object(object)?, "");
    (0..interfaces).for_each(|interface| batch.attach(&program, hook, interface));
    let time = batch.time()?;
    hook.expect_programs(interfaces)?;
    Ok(time)
}
