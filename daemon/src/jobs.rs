//! Work for one application, on its way to the supervisor.

use std::{ops::BitOr, sync::Arc};

use bpfapp_api::{Name, bus::Error, status::Status};
use tokio::sync::{mpsc, oneshot};

use crate::{
    app::Call,
    pending::{Pending, Ticket},
};

/// Why an application should take a pass. Causes add up while it is busy.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cause(u8);

impl Cause {
    /// Its files may have changed.
    pub const FILES: Self = Self(1);
    /// Its targets, or what the kernel holds of it, may have changed.
    pub const TARGETS: Self = Self(2);
    /// A time that it asked for has come.
    pub const TIMER: Self = Self(4);
    /// Whoever writes its files says that they are as meant, so one that is absent has gone.
    pub const REFRESH: Self = Self(8 | Self::FILES.0 | Self::TARGETS.0);
    /// The administrator says that what is there now is meant.
    pub const RELOAD: Self = Self(Self::REFRESH.0 | Self::RESUME.0);
    pub const FORCE: Self = Self(16);
    /// It is going back to an earlier version, which a changed map must not prevent.
    pub const REVERT: Self = Self(32);
    /// What `unload --all` has unloaded may be loaded again.
    pub const RESUME: Self = Self(64);
    /// A pull has ended, or a map that it shares may have come, changed or gone.
    pub const AWAITED: Self = Self(128);

    pub fn has(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }
}

impl BitOr for Cause {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// A change to an application, asked for over D-Bus.
pub enum Control {
    Apply(Arc<Call>),
    Confirm,
    Rollback,
    Remove,
    Unload,
    Enable(bool),
}

pub enum Task {
    Pass(Cause),
    Control(Control),
}

/// The application's status afterwards, unless it has gone.
pub type Answer = Result<Option<Status>, Error>;

pub struct Job {
    pub name: Name,
    pub task: Task,
    pub reply: Option<oneshot::Sender<Answer>>,
    /// Open while the status does not yet reflect this job.
    pub unreported: Ticket,
}

#[derive(Clone)]
pub struct Jobs {
    sender: mpsc::UnboundedSender<Job>,
    pub unreported: Arc<Pending>,
}

impl Jobs {
    pub fn channel() -> (Self, mpsc::UnboundedReceiver<Job>) {
        let (sender, receiver) = mpsc::unbounded_channel();
        (Self { sender, unreported: Arc::default() }, receiver)
    }

    pub fn wake(&self, name: &Name, cause: Cause) {
        self.send(name, Task::Pass(cause), None);
    }

    /// The task is queued at once, and is done whether or not the answer is awaited.
    pub fn ask(&self, name: &Name, task: Task) -> impl Future<Output = Answer> + use<> {
        let (reply, answer) = oneshot::channel();
        self.send(name, task, Some(reply));
        async {
            answer.await.unwrap_or_else(|_| Err(Error::Failed("the daemon is stopping".into())))
        }
    }

    fn send(&self, name: &Name, task: Task, reply: Option<oneshot::Sender<Answer>>) {
        let job = Job { name: name.clone(), task, reply, unreported: self.unreported.announce() };
        // The supervisor ends only with the process.
        let _ = self.sender.send(job);
    }
}
