//! A process for uprobes to watch. `src/bin/bpfapp-callee.rs` is its program.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    os::unix::fs::PermissionsExt,
    path::Path,
    process::{Child, ChildStdout, Command, Stdio},
};

use crate::{files, paths};

pub struct Callee {
    child: Child,
    answers: BufReader<ChildStdout>,
}

impl Callee {
    /// Puts a private copy of the program at `path`. There `probed_a(n)` returns `2 * n`.
    pub fn install(path: &Path) {
        files::copy(paths::program("bpfapp-callee"), path);
    }

    /// Replaces `path` by a build in which `probed_a` is elsewhere, and gets `n + 1000`.
    pub fn install_other_build(path: &Path) {
        let mut bytes = fs::read(paths::program("bpfapp-callee")).unwrap();
        for end in 8..bytes.len() {
            match &bytes[end - 8..end] {
                b"probed_a" => bytes[end - 1] = b'b',
                b"probed_b" => bytes[end - 1] = b'a',
                _ => {}
            }
        }
        let new = path.with_extension("new");
        fs::write(&new, bytes).unwrap();
        fs::set_permissions(&new, PermissionsExt::from_mode(0o755)).unwrap();
        fs::rename(new, path).unwrap();
    }

    pub fn start(path: &Path) -> Self {
        Self::run(Command::new(path))
    }

    /// Starts a command that ends by executing the program.
    pub fn run(mut command: Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let answers = BufReader::new(child.stdout.take().unwrap());
        let mut callee = Self { child, answers };
        callee.await_line();
        callee
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Has it call `probed_a(n)` and libc's `getsid(n)`, once each.
    pub fn call(&mut self, n: u32) {
        writeln!(self.child.stdin.as_ref().unwrap(), "{n}").unwrap();
        self.await_line();
    }

    fn await_line(&mut self) {
        let length = self.answers.read_line(&mut String::new()).unwrap();
        assert_ne!(length, 0, "the probed process died");
    }
}

impl Drop for Callee {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
