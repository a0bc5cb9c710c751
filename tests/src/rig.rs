//! One test's machine: a root directory, a daemon on it, and the client.

use std::{
    cell::RefCell,
    fmt::Display,
    fs,
    path::{Path, PathBuf},
    process::Command,
    thread,
};

use nix::{
    mount::{MntFlags, umount2},
    sys::signal::Signal,
};

use crate::{
    Outcome, Process, Running, Status, Tripwire,
    command::without_network_settings,
    daemon::Daemon,
    files, paths,
    sandbox::{SCRATCH, Sandbox},
    wait,
};

/// Make it first, so that it is dropped last. It prints the daemon's log if the test fails.
pub struct Rig {
    daemon: RefCell<Option<Daemon>>,
    sandbox: Sandbox,
    root: PathBuf,
}

impl Rig {
    pub fn without_daemon() -> Self {
        let sandbox = Sandbox::enter();
        let root = Path::new(SCRATCH).join("root");
        let rig = Self { daemon: RefCell::default(), sandbox, root };
        fs::create_dir(&rig.root).unwrap();
        fs::create_dir(rig.scratch("")).unwrap();
        rig
    }

    pub fn start() -> Self {
        let rig = Self::without_daemon();
        rig.start_daemon();
        rig
    }

    /// For a test that traces the whole machine, which must be one that can be thrown away.
    pub fn start_in_guest() -> Self {
        assert!(wait::is_emulated(), "this test needs a guest: run `scripts/test guest`");
        Self::start()
    }

    /// Starts with `settings` as `daemon.toml`.
    pub fn start_with(settings: &str) -> Self {
        let rig = Self::without_daemon();
        rig.write("etc/bpfapp/daemon.toml", settings);
        rig.start_daemon();
        rig
    }

    pub fn start_daemon(&self) {
        let daemon = Daemon::start(&self.root, &self.scratch("daemon.log"));
        assert!(self.daemon.replace(Some(daemon)).is_none());
    }

    /// Takes the place of a daemon that the tripwire has killed, if there is one.
    pub fn start_daemon_behind(&self, tripwire: &Tripwire) {
        drop(self.daemon.take());
        let (root, log) = (self.root.clone(), self.scratch("daemon.log"));
        self.daemon.replace(Some(tripwire.watch(move || Daemon::start(&root, &log))));
    }

    pub fn stop_daemon(&self) {
        let status = self.daemon.take().unwrap().end(Signal::SIGTERM);
        assert!(status.success(), "SIGTERM ended the daemon with {status}");
    }

    pub fn kill_daemon(&self) {
        self.daemon.take().unwrap().end(Signal::SIGKILL);
    }

    pub fn restart_daemon(&self) {
        self.stop_daemon();
        self.start_daemon();
    }

    /// Cuts the power: processes, bpffs, `/run` and all interfaces go; `/etc` and `/var` stay.
    pub fn power_off(&self) {
        self.kill_daemon();
        self.sandbox.kill_processes();
        umount2(&self.path("sys/fs/bpf"), MntFlags::MNT_DETACH).unwrap();
        fs::remove_dir_all(self.path("run")).unwrap();
        self.sandbox.renew_network();
    }

    pub fn daemon(&self) -> Process {
        self.daemon.borrow().as_ref().unwrap().process()
    }

    /// A command that would start another daemon on this root.
    pub fn daemon_command(&self) -> Command {
        Daemon::command(&self.root)
    }

    /// Every process of this test but the daemon.
    pub fn other_processes(&self) -> Vec<Process> {
        let mut processes = self.sandbox.processes();
        processes.retain(|&process| process != self.daemon());
        processes
    }

    pub fn log(&self) -> String {
        let bytes = fs::read(self.scratch("daemon.log")).unwrap_or_default();
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// A path under the daemon's root.
    pub fn path(&self, relative: &str) -> PathBuf {
        self.root.join(relative)
    }

    /// A path outside the daemon's root, in the client's working directory.
    pub fn scratch(&self, relative: &str) -> PathBuf {
        Path::new(SCRATCH).join("home").join(relative)
    }

    /// Where the administrator's drop-in for an application goes.
    pub fn drop_in(&self, name: &str) -> PathBuf {
        self.path(&format!("etc/bpfapp/apps.d/{name}.toml"))
    }

    pub fn write(&self, relative: &str, text: impl Display) {
        files::put(self.path(relative), text.to_string());
    }

    /// Writes a file for the client to read.
    pub fn write_scratch(&self, relative: &str, text: impl Display) {
        files::put(self.scratch(relative), text.to_string());
    }

    /// Saves a drop-in, and does not wait.
    pub fn save(&self, name: &str, text: impl Display) {
        files::put(self.drop_in(name), text.to_string());
    }

    /// Saves a drop-in and reloads.
    #[track_caller]
    pub fn submit(&self, name: &str, text: impl Display) -> Status {
        self.save(name, text);
        self.reload();
        self.status(name)
    }

    /// Saves a drop-in and reloads; the application must then be ready.
    #[track_caller]
    pub fn run(&self, name: &str, text: impl Display) -> Status {
        self.submit(name, text).is("ready")
    }

    /// Deletes a drop-in and reloads.
    #[track_caller]
    pub fn delete(&self, name: &str) {
        fs::remove_file(self.drop_in(name)).unwrap();
        self.reload();
    }

    /// Reloads, whether or not all applications are well afterwards.
    #[track_caller]
    pub fn reload(&self) {
        let outcome = self.ctl("reload");
        assert!(matches!(outcome.code, Some(0 | 1)), "{outcome}");
    }

    pub fn ctl_command(&self, arguments: &str) -> Command {
        let mut command = Command::new(paths::program("bpfappctl"));
        command.arg("--root").arg(&self.root).args(arguments.split_whitespace());
        without_network_settings(&mut command).current_dir(self.scratch(""));
        command
    }

    pub fn ctl_in_background(&self, arguments: &str) -> Running {
        Running::start(&mut self.ctl_command(arguments))
    }

    #[track_caller]
    pub fn ctl(&self, arguments: &str) -> Outcome {
        self.ctl_in_background(arguments).finish()
    }

    #[track_caller]
    pub fn status(&self, name: &str) -> Status {
        Status(self.ctl(&format!("status {name} --json")).json())
    }

    #[track_caller]
    pub fn statuses(&self) -> Vec<Status> {
        let list = self.ctl("status --json").json();
        list.as_array().unwrap().iter().cloned().map(Status).collect()
    }

    #[track_caller]
    pub fn names(&self) -> Vec<String> {
        let mut names: Vec<_> =
            self.statuses().iter().map(|status| status.name().to_owned()).collect();
        names.sort();
        names
    }

    /// Waits, with no reload, until an application is in a state.
    #[track_caller]
    pub fn until(&self, name: &str, state: &str) -> Status {
        let mut last = None;
        wait::poll(|| {
            last = self.statuses().into_iter().find(|status| status.name() == name);
            last.as_ref().is_some_and(|status| status["state"] == state)
        });
        last.expect("the application never appeared").is(state)
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        let death = self.daemon.take().and_then(|mut daemon| daemon.exit_status());
        let log = self.log();
        let crashed = death.is_some() || log.contains("panicked at");
        if crashed || thread::panicking() {
            eprintln!("---- the daemon's log ----\n{log}---- its exit: {death:?} ----");
        }
        assert!(!crashed || thread::panicking(), "the daemon or its worker crashed");
    }
}
