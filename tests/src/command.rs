//! Running a command under a deadline, and judging its outcome.

use std::{
    fmt,
    fs::File,
    io::{Read, Seek},
    process::{Child, Command, Stdio},
};

use nix::sys::memfd::{MFdFlags, memfd_create};
use serde_json::Value;

use crate::eventually;

/// A command that has been started.
pub struct Running {
    line: String,
    child: Child,
    stdout: File,
    stderr: File,
}

impl Running {
    pub fn start(command: &mut Command) -> Self {
        let [stdout, stderr] = [c"stdout", c"stderr"]
            .map(|name| File::from(memfd_create(name, MFdFlags::MFD_CLOEXEC).unwrap()));
        let line = Vec::from_iter([command.get_program()].into_iter().chain(command.get_args()));
        let line = line.join(" ".as_ref()).to_string_lossy().into_owned();
        let child = command
            .stdin(Stdio::null())
            .stdout(stdout.try_clone().unwrap())
            .stderr(stderr.try_clone().unwrap())
            .spawn()
            .unwrap_or_else(|error| panic!("cannot run {line}: {error}"));
        Self { line, child, stdout, stderr }
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    #[track_caller]
    pub fn finish(mut self) -> Outcome {
        eventually(&format!("`{}` returns", self.line), || !self.is_running());
        Outcome {
            line: self.line.clone(),
            code: self.child.wait().unwrap().code(),
            stdout: contents(&self.stdout),
            stderr: contents(&self.stderr),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

fn contents(mut file: &File) -> String {
    let mut bytes = Vec::new();
    file.rewind().unwrap();
    file.read_to_end(&mut bytes).unwrap();
    String::from_utf8_lossy(&bytes).into_owned()
}

pub struct Outcome {
    line: String,
    /// None if a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert!(self.code == Some(code), "expected exit code {code}: {self}");
        self
    }

    #[track_caller]
    pub fn succeeds(self) -> Self {
        self.exits(0)
    }

    #[track_caller]
    pub fn fails(self) -> Self {
        self.exits(1)
    }

    /// Each of the words is in the output, on either stream.
    #[track_caller]
    pub fn says(self, words: &[&str]) -> Self {
        for word in words {
            let said = self.stdout.contains(word) || self.stderr.contains(word);
            assert!(said, "expected {word:?} in the output: {self}");
        }
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        match serde_json::from_str(&self.stdout) {
            Ok(value) => value,
            Err(error) => panic!("expected JSON ({error}): {self}"),
        }
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { line, code, stdout, stderr } = self;
        write!(f, "`{line}` ended with {code:?}\n{stdout}{stderr}")
    }
}

/// Keeps this machine's proxies and logins from a program that talks to registries.
pub(crate) fn without_network_settings(command: &mut Command) -> &mut Command {
    let names = ["ALL_PROXY", "HTTPS_PROXY", "HTTP_PROXY", "NO_PROXY", "REGISTRY_AUTH_FILE"];
    names
        .iter()
        .fold(command, |command, name| command.env_remove(name).env_remove(name.to_lowercase()))
}

#[track_caller]
pub fn ip(arguments: &str) -> String {
    tool("ip", arguments)
}

#[track_caller]
pub fn tc(arguments: &str) -> String {
    tool("tc", arguments)
}

#[track_caller]
fn tool(name: &str, arguments: &str) -> String {
    let running = Running::start(Command::new(name).args(arguments.split_whitespace()));
    running.finish().succeeds().stdout
}
