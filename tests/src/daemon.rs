//! The `bpfappd` process.

use std::{
    fs::File,
    os::unix::net::UnixStream,
    path::Path,
    process::{Child, Command, ExitStatus, Stdio},
};

use nix::sys::{
    signal::Signal,
    socket::{getsockopt, sockopt::PeerCredentials},
};

use crate::{Process, command::without_network_settings, eventually, paths, sys};

pub(crate) struct Daemon(Child);

impl Daemon {
    /// Returns once the private socket accepts.
    pub fn start(root: &Path, log: &Path) -> Self {
        let log = File::options().create(true).append(true).open(log).unwrap();
        let mut command = Self::command(root);
        command.stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log);
        sys::die_with_this_thread(&mut command);
        let mut daemon = Self(command.spawn().unwrap());
        eventually("the daemon's socket accepts", || {
            assert_eq!(daemon.exit_status(), None, "the daemon did not start");
            // A worker that a killed daemon was just starting keeps the old socket open for a moment.
            UnixStream::connect(root.join("run/bpfapp/private")).is_ok_and(|stream| {
                getsockopt(&stream, PeerCredentials).unwrap().pid() == daemon.0.id().cast_signed()
            })
        });
        daemon
    }

    pub fn command(root: &Path) -> Command {
        let mut command = Command::new(paths::program("bpfappd"));
        command.arg("--root").arg(root);
        without_network_settings(&mut command)
            .env_remove("JOURNAL_STREAM")
            .env_remove("NOTIFY_SOCKET");
        command
    }

    pub fn process(&self) -> Process {
        Process(self.0.id())
    }

    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.0.try_wait().unwrap()
    }

    pub fn end(mut self, signal: Signal) -> ExitStatus {
        assert_eq!(self.exit_status(), None, "the daemon had died by itself");
        self.process().signal(signal);
        eventually("the daemon exits", || self.exit_status().is_some());
        self.0.wait().unwrap()
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
