//! A real bpfappd, and the ways to give it work.

use std::{
    fs,
    os::unix::net::UnixStream,
    path::{Path, PathBuf},
    process::{Child, Command},
    thread,
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use bpfapp_api::{
    bus::{self, ApplyOptions, ManagerProxy},
    status::State,
};
use libbpf_rs::MapHandle;
use nix::mount::{MntFlags, umount2};
use tempfile::TempDir;
use tokio::runtime::{self, Runtime};

use crate::{
    kernel::Hook,
    process,
    sampling::{milliseconds, wait_until},
    sandbox,
};

/// An application of one program, which all the benchmark's objects call `member`.
pub struct DropIn {
    name: String,
    text: String,
}

impl DropIn {
    pub fn new(name: &str, object: &Path, links: &str) -> Self {
        let text = format!("bytecode = {object:?}\n[programs.member]\nlinks = [{links}]\n");
        Self { name: name.to_owned(), text }
    }

    /// The application `app-N`, with priority N.
    pub fn on_hook(number: usize, object: &Path, hook: Hook, interface: &str) -> Self {
        let key = match hook {
            Hook::Xdp => r#"mode = "native""#,
            Hook::Tcx => r#"direction = "ingress""#,
        };
        let link = format!(r#"{{ interface = "{interface}", priority = {number}, {key} }}"#);
        Self::new(&format!("app-{number}"), object, &link)
    }

    /// The same with its object from `image`, if there is one.
    pub fn pulled(mut self, image: Option<&str>) -> Self {
        if let (Some(image), Some(end)) = (image, self.text.find('\n')) {
            self.text.replace_range(..end, &format!("bytecode.image = {image:?}"));
        }
        self
    }

    /// The same with a link to the interface `absentN`.
    pub fn with_optional_link(&self, number: usize) -> Self {
        let link =
            format!(r#"{{ interface = "absent{number}", direction = "egress", optional = true }}"#);
        Self {
            name: self.name.clone(),
            text: self.text.replace("links = [", &format!("links = [{link}, ")),
        }
    }

    pub fn with_entries(mut self, file: &Path) -> Self {
        self.text += &format!("[maps.state]\nentries_file = {file:?}\n");
        self
    }

    fn write_into(&self, directory: &Path) -> Result<PathBuf> {
        let path = directory.join(format!("{}.toml", self.name));
        fs::write(&path, &self.text)?;
        Ok(path)
    }
}

/// Killed on drop.
pub struct Running(pub Child);

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub struct Daemon {
    manager: ManagerProxy<'static>,
    runtime: Runtime,
    process: Running,
    root: TempDir,
}

impl Daemon {
    pub fn start() -> Result<Self> {
        let root = sandbox::directory()?;
        let runtime = runtime::Builder::new_current_thread().enable_all().build()?;
        let (process, manager) = Self::spawn(root.path(), &runtime)?;
        let daemon = Self { manager, runtime, process, root };
        fs::create_dir_all(daemon.drop_ins())?;
        Ok(daemon)
    }

    fn spawn(root: &Path, runtime: &Runtime) -> Result<(Running, ManagerProxy<'static>)> {
        let process = Command::new(sandbox::built("bpfappd")?)
            .arg("--root")
            .arg(root)
            .stderr(fs::File::create(root.join("log"))?)
            .spawn()
            .map(Running)
            .context("cannot start bpfappd")?;
        let socket = root.join("run/bpfapp/private");
        wait_until("bpfappd listens", || Ok(UnixStream::connect(&socket).is_ok()))?;
        Ok((process, runtime.block_on(bus::connect(&socket))?))
    }

    pub fn stop(&mut self) {
        let _ = self.process.0.kill();
        let _ = self.process.0.wait();
    }

    /// Starts another process on the same root.
    pub fn resume(&mut self) -> Result<()> {
        (self.process, self.manager) = Self::spawn(self.root.path(), &self.runtime)?;
        Ok(())
    }

    pub fn pid(&self) -> u32 {
        self.process.0.id()
    }

    fn drop_ins(&self) -> PathBuf {
        self.root.path().join("etc/bpfapp/apps.d")
    }

    pub fn ctl(&self, arguments: &[&str]) -> Result<String> {
        let mut command = Command::new(sandbox::built("bpfappctl")?);
        process::run(command.arg("--root").arg(self.root.path()).args(arguments))
    }

    pub fn set_settings(&self, text: &str) -> Result<()> {
        fs::write(self.root.path().join("etc/bpfapp/daemon.toml"), text)?;
        self.ctl(&["reload"]).map(drop)
    }

    /// Calls `Apply` on the held connection.
    pub fn apply(&self, drop_in: &DropIn) -> Result<()> {
        let call = self.manager.apply(&drop_in.name, &drop_in.text, ApplyOptions::default());
        let status = self.runtime.block_on(call)?.0;
        ensure!(
            status.state == State::Ready,
            "{} is {}: {}",
            status.name,
            status.state,
            status.message
        );
        Ok(())
    }

    pub fn time_bus_apply(&self, drop_in: &DropIn) -> Result<f64> {
        self.warm_worker()?;
        milliseconds(|| self.apply(drop_in))
    }

    pub fn time_ctl_apply(&self, drop_in: &DropIn) -> Result<f64> {
        let directory = sandbox::directory()?;
        let file = drop_in.write_into(directory.path())?;
        self.warm_worker()?;
        milliseconds(|| self.ctl(&["apply", &file.to_string_lossy()]).map(drop))
    }

    /// Writes the drop-in, and leaves it to the daemon to notice.
    pub fn save(&self, drop_in: &DropIn) -> Result<()> {
        drop_in.write_into(&self.drop_ins()).map(drop)
    }

    /// Saves all the drop-ins and runs `bpfappctl reload`, and returns the milliseconds for both.
    pub fn bring_up(&self, drop_ins: &[DropIn]) -> Result<f64> {
        self.warm_worker()?;
        let time = milliseconds(|| {
            drop_ins.iter().try_for_each(|drop_in| self.save(drop_in))?;
            self.ctl(&["reload"]).map(drop)
        })?;
        let ready = self.count_ready()?;
        ensure!(ready == drop_ins.len(), "{ready} of {} applications are ready", drop_ins.len());
        Ok(time)
    }

    /// Calls `Describe` on the held connection.
    pub fn count_ready(&self) -> Result<usize> {
        let all = self.runtime.block_on(self.manager.describe(&[]))?.0;
        Ok(all.iter().filter(|status| status.state == State::Ready).count())
    }

    /// A call on the held connection that gives the daemon nothing to do.
    pub fn time_empty_call(&self) -> Result<f64> {
        milliseconds(|| Ok(self.runtime.block_on(self.manager.pulls()).map(drop)?))
    }

    pub fn remove(&self, drop_in: &DropIn) -> Result<()> {
        self.runtime.block_on(self.manager.remove(&drop_in.name))?;
        Ok(())
    }

    /// Removes every application, however it came.
    pub fn clear(&self) -> Result<()> {
        for file in fs::read_dir(self.drop_ins())? {
            fs::remove_file(file?.path())?;
        }
        for applied in self.runtime.block_on(self.manager.reload(false))?.0 {
            self.runtime.block_on(self.manager.remove(&applied.name))?;
        }
        Ok(())
    }

    /// Has the worker load something else, so that it is running for the next two seconds.
    pub fn warm_worker(&self) -> Result<()> {
        let object = sandbox::unseen_object(&sandbox::read_object("by_source")?)?;
        let unattached = DropIn::new("warm-up", &object, "");
        self.apply(&unattached)?;
        self.remove(&unattached)
    }

    pub fn wait_for_worker_exit(&self) -> Result<()> {
        wait_until("the worker exits", || {
            thread::sleep(Duration::from_millis(100));
            Ok(!process::has_running_child(self.pid())?)
        })
    }

    /// The one map of the application `app-N`.
    pub fn map(&self, number: usize) -> Result<MapHandle> {
        let pin = format!("sys/fs/bpf/bpfapp/apps/app-{number}/maps/state");
        Ok(MapHandle::from_pinned_path(self.root.path().join(pin))?)
    }

    pub fn print_log_tail(&self) {
        let log = fs::read_to_string(self.root.path().join("log")).unwrap_or_default();
        let skipped = log.lines().count().saturating_sub(20);
        log.lines().skip(skipped).for_each(|line| eprintln!("bpfappd: {line}"));
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        // Its pins would outlive it, and keep programs in the kernel during the next group.
        let _ = umount2(&self.root.path().join("sys/fs/bpf"), MntFlags::MNT_DETACH);
    }
}
