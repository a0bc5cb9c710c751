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

    /// Runs the commands so far in one process, and returns the milliseconds they took.
    pub fn time(&mut self) -> Result<f64> {
        self.time_by(usize::MAX)
    }

    /// The same with a process for every so many commands.
    pub fn time_by(&mut self, per_process: usize) -> Result<f64> {
        let commands = std::mem::take(&mut self.commands);
        let commands = Vec::from_iter(commands.lines());
        let mut processes = Vec::new();
        for share in commands.chunks(per_process) {
            let mut bpftool = Command::new("bpftool");
            // A lone command needs no batch, which in 7.5 reports a false error after `autoattach`.
            match share {
                [command] => bpftool.args(command.split_whitespace()),
                _ => bpftool.args(["batch", "file"]).arg(sandbox::file(share.join("\n") + "\n")?),
            };
            processes.push(bpftool);
        }
        milliseconds(|| processes.iter_mut().try_for_each(|it| process::run(it).map(drop)))
    }
}

/// The milliseconds to load an object and attach it to each of so many new interfaces.
pub fn time_attach(object: &[u8], hook: Hook, interfaces: usize) -> Result<f64> {
    time_attach_by(object, hook, interfaces, usize::MAX)
}

pub fn time_attach_by(
    object: &[u8],
    hook: Hook,
    interfaces: usize,
    per_process: usize,
) -> Result<f64> {
    let _interfaces = sandbox::Interfaces::at_least(interfaces)?;
    let mut batch = Batch::new()?;
    let program = batch.load(&sandbox::unseen_object(object)?, "");
    (0..interfaces).for_each(|interface| batch.attach(&program, hook, interface));
    let time = batch.time_by(per_process)?;
    hook.expect_programs(interfaces)?;
    Ok(time)
}
