//! A process that runs until the test is done with it.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    thread,
};

use nix::sys::signal::Signal;

use crate::{Process, eventually, sys};

const SHOWN_LINES: usize = 40;

/// Dropping it kills it, and prints the end of its log if the test has failed.
pub struct Server {
    child: Child,
    log: PathBuf,
}

impl Server {
    pub fn start(command: &mut Command, log: &Path) -> Self {
        sys::die_with_this_thread(command);
        let file = File::options().create(true).append(true).open(log).unwrap();
        command.stdin(Stdio::null()).stdout(file.try_clone().unwrap()).stderr(file);
        let child = command.spawn().unwrap_or_else(|error| panic!("{command:?}: {error}"));
        Self { child, log: log.into() }
    }

    pub fn process(&self) -> Process {
        Process(self.child.id())
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    /// Stops it as a kubelet would.
    pub fn terminate(mut self) {
        self.process().signal(Signal::SIGTERM);
        eventually("it exits", || !self.is_running());
        assert!(self.child.wait().unwrap().success(), "SIGTERM made it fail");
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if thread::panicking() {
            let log = self.log();
            let lines: Vec<_> = log.lines().collect();
            let end = lines[lines.len().saturating_sub(SHOWN_LINES)..].join("\n");
            eprintln!("---- {} ----\n{end}", self.log.display());
        }
    }
}
