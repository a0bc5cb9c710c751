//! The guest's own daemon, reached as an administrator reaches it.

use std::{
    fmt::Display,
    fs,
    path::{Path, PathBuf},
    process::Command,
    thread,
};

use bpfapp_tests::*;
use libbpf_rs::MapHandle;

pub const APPS: &str = "/etc/bpfapp/apps.d";
pub const MANAGER: &str = "org.bpfapp.Manager1 /org/bpfapp/Manager1 org.bpfapp.Manager1";

/// Make it first. It takes away the test's applications, and prints the journal if the test fails.
pub struct Machine {
    cursor: String,
    cleanup: Vec<String>,
}

impl Machine {
    pub fn take() -> Self {
        assert_guest();
        let last = out("journalctl --quiet --lines 0 --show-cursor");
        Self { cursor: last.trim_start_matches("-- cursor: ").into(), cleanup: Vec::new() }
    }

    /// Runs a shell command at the end of the test.
    pub fn finally(&mut self, line: impl Into<String>) {
        self.cleanup.push(line.into());
    }

    pub fn wire(&mut self, name: &str) -> Wire {
        self.finally(format!("ip link delete {name}"));
        Wire::new(name)
    }

    /// What has been logged since the test began.
    pub fn journal(&self, options: &str) -> String {
        out(format!("journalctl --sync; journalctl -q --after-cursor '{}' {options}", self.cursor))
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("{}", self.journal("--lines 60 --output short-monotonic"));
        }
        let files = format!("{APPS}/* /etc/bpfapp/control.d/* /run/bpfapp/control.d/*");
        let cleanup = self.cleanup.join("\n");
        sh(format!("{cleanup}\nrm -rf {files}; systemctl start bpfappd; bpfappctl reload"));
    }
}

pub fn assert_guest() {
    let is_guest = Path::new("/job/command").exists() && Path::new("/run/systemd/system").exists();
    assert!(is_guest, "this test changes the whole machine: run `scripts/test systemd`");
}

pub fn background(line: impl Display) -> Running {
    Running::start(Command::new("sh").arg("-c").arg(line.to_string()).current_dir("/"))
}

#[track_caller]
pub fn sh(line: impl Display) -> Outcome {
    background(line).finish()
}

/// The output of a command that must succeed.
#[track_caller]
pub fn out(line: impl Display) -> String {
    sh(line).succeeds().stdout.trim().into()
}

/// The command, as another user.
pub fn by(user: &str, line: impl Display) -> String {
    format!("exec setpriv --reuid {user} --regid {user} --init-groups {line}")
}

#[track_caller]
pub fn property(unit: &str, name: &str) -> String {
    out(format!("systemctl show --value --property {name} {unit}"))
}

#[track_caller]
pub fn until_unit(unit: &str, state: &str) {
    eventually(&format!("{unit} is {state}"), || property(unit, "ActiveState") == state);
}

#[track_caller]
pub fn until_on_bus() {
    eventually("the daemon has its name", || {
        sh(format!("busctl call {MANAGER} List")).code == Some(0)
    });
}

pub fn save(name: &str, text: impl Display) {
    files::put(format!("{APPS}/{name}.toml"), text.to_string());
}

#[track_caller]
pub fn status(name: &str) -> Status {
    sh(format!("bpfappctl status {name} --json")).json().into()
}

#[track_caller]
pub fn submit(name: &str, text: impl Display) -> Status {
    save(name, text);
    sh("bpfappctl reload");
    status(name)
}

#[track_caller]
pub fn run(name: &str, text: impl Display) -> Status {
    submit(name, text).is("ready")
}

/// A fixture whose object is on the guest's disk, where the next boot and every user can read it.
pub fn fixture(name: &str) -> App {
    let object = PathBuf::from(format!("/opt/{name}.bpf.o"));
    if !object.exists() {
        files::copy(paths::fixture(name), &object);
    }
    App::new(object)
}

pub fn guard(interface: &str) -> App {
    fixture("guard").link("guard_xdp", Hook::Xdp.on(interface))
}

pub fn unverifiable(interface: &str) -> App {
    fixture("guard_broken").link("guard_xdp", Hook::Xdp.on(interface))
}

/// Opens the pin from outside the service's mount namespace.
#[track_caller]
pub fn map(app: &str, name: &str) -> Map {
    Map(MapHandle::from_pinned_path(format!("/sys/fs/bpf/bpfapp/apps/{app}/maps/{name}")).unwrap())
}

/// How often a tracing fixture has fired, and the last value that it recorded.
#[track_caller]
pub fn events(app: &str) -> (u64, u64) {
    let events = map(app, "events");
    (events.number(0), events.number(1))
}

/// Empty until something has written it.
pub fn read(path: &str) -> String {
    fs::read_to_string(path).unwrap_or_default()
}

pub fn daemon() -> Process {
    Process(property("bpfappd", "MainPID").parse().unwrap())
}

pub fn package(revision: u32) -> String {
    format!("{}/target/package/debug/bpfapp_*-{revision}_*.deb", paths::work_tree().display())
}
