use std::path::Path;

use aya::programs::TracePoint;
use nix::mount::{MsFlags, mount};
use parking_lot::Mutex;

use super::{NewLink, Point, Refusal, errno};

pub const TRACEFS: &str = "/sys/kernel/tracing";

pub struct Tracepoint {
    pub category: String,
    pub name: String,
}

impl Point for Tracepoint {
    fn identity(&self) -> String {
        format!("{}/{}", self.category, self.name)
    }

    fn attach(&self, program: &Path) -> Result<NewLink, Refusal> {
        let Self { category, name } = self;
        mount_tracefs()?;
        let mut program = TracePoint::from_pin(program)?;
        let link = program.attach(category, name).map_err(|error| match errno(&error) {
            Some(libc::ENOENT | libc::ENOTDIR) => Refusal::NoTarget(format!(
                "this kernel has no such tracepoint\n  {TRACEFS}/available_events lists them"
            )),
            _ => error.into(),
        })?;
        Ok(NewLink::Aya(program.take_link(link)?.try_into()?))
    }
}

/// Only tracefs has a tracepoint's id. systemd mounts it; a container may not have it.
pub fn mount_tracefs() -> Result<(), Refusal> {
    static MOUNTING: Mutex<()> = Mutex::new(());
    let _alone = MOUNTING.lock();
    if Path::new(TRACEFS).join("events").exists() {
        return Ok(());
    }
    let flags = MsFlags::MS_NOSUID | MsFlags::MS_NODEV | MsFlags::MS_NOEXEC;
    mount(Some("tracefs"), TRACEFS, Some("tracefs"), flags, None::<&str>).map_err(|error| {
        match error {
            nix::Error::ENOENT | nix::Error::ENODEV => {
                Refusal::NoTarget("this kernel has no tracepoints\n  it needs CONFIG_FTRACE".into())
            }
            _ => Refusal::Failed(format!("cannot mount tracefs: {error}\n  mount it at {TRACEFS}")),
        }
    })
}
