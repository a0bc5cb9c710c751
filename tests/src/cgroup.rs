//! Cgroups that a test makes, named as systemd and container runtimes name theirs.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use crate::wait;

/// Dropping it kills its processes and removes it.
pub struct Cgroup(PathBuf);

impl Cgroup {
    /// A slice of the test's own, at the top of the tree.
    pub fn slice() -> Self {
        let root = ["/sys/fs/cgroup", "/sys/fs/cgroup/unified"].map(Path::new);
        let root = root.into_iter().find(|root| root.join("cgroup.controllers").exists());
        Self::make(root.expect("cgroup2 is not mounted").join(Self::unique("test.slice")))
    }

    /// A name that no other test uses, since all see the one tree.
    pub fn unique(name: &str) -> String {
        format!("bpfapp{}{name}", nix::unistd::gettid())
    }

    /// A container's id that no other test uses.
    pub fn container_id() -> String {
        format!("{:08x}{}", nix::unistd::gettid().as_raw(), "c".repeat(56))
    }

    pub fn child(&self, name: &str) -> Self {
        Self::make(self.0.join(name))
    }

    fn make(path: PathBuf) -> Self {
        fs::create_dir(&path).unwrap();
        Self(path)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn add(&self, pid: u32) {
        fs::write(self.0.join("cgroup.procs"), pid.to_string()).unwrap();
    }

    /// A shell that enters the cgroup and then runs `script`.
    pub fn shell(&self, script: &str) -> Command {
        let mut command = Command::new("bash");
        let script = format!("set -e; echo $$ >\"$0/cgroup.procs\"; {script}");
        command.arg("-c").arg(script).arg(&self.0);
        command
    }

    pub fn can(&self, script: &str) -> bool {
        self.shell(script).output().unwrap().status.success()
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        let _ = fs::write(self.0.join("cgroup.kill"), "1");
        wait::poll(|| fs::remove_dir(&self.0).is_ok());
    }
}
