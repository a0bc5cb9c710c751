//! What a pass has to say of an application.

use anyhow::{Result, bail};
use bpfapp_api::status::{State, Status};

use super::folder::Folder;
use crate::{
    names::Key,
    resources::status::{Load, Verdict},
};

pub struct Report {
    pub verdict: Verdict,
    pub load: Load,
    pub message: String,
    /// What the kernel has.
    pub status: Option<Status>,
    /// It could not be learnt what the kernel has, so what was last reported of that stands.
    pub is_blind: bool,
    /// No event will tell when its cause has passed.
    pub needs_retry: bool,
}

impl Report {
    pub fn new(verdict: Verdict, load: Load, message: impl Into<String>) -> Self {
        Self {
            verdict,
            load,
            message: message.into(),
            status: None,
            is_blind: false,
            needs_retry: false,
        }
    }

    pub fn blind(verdict: Verdict, error: &anyhow::Error) -> Self {
        Self {
            is_blind: true,
            ..Self::new(verdict, Load::NotLoaded, format!("{error:#}")).retried()
        }
    }

    pub fn refused(generation: i64) -> Self {
        let message = format!(
            "generation {generation} is refused: the node lost the API server right after applying \
             it, and took it back\n  change the spec to try again"
        );
        Self::new(Verdict::Error, Load::Refused, message)
    }

    /// From the status that the daemon gave after reading the drop-in of template `id`.
    pub fn of(status: Option<Status>, id: &str, folder: &Folder) -> Self {
        let Some(found) = &status else {
            let message =
                "bpfappd does not find the drop-in\n  give both programs the same /etc/bpfapp";
            return Self::new(Verdict::Error, Load::NotLoaded, message).retried();
        };
        let runs = folder.runs(Some(found), id);
        let load = |otherwise| if runs { Load::Loaded } else { otherwise };
        let other = folder.other_drop_in(found);
        let (verdict, load, message) = match (found.state, other) {
            (_, Some(file)) => {
                (Verdict::Error, Load::NotLoaded, format!("{file} hides the drop-in on this node"))
            }
            (State::Ready, _) if runs => {
                (Verdict::Success, Load::Loaded, "it runs as declared".into())
            }
            (State::Ready, _) => (Verdict::Pending, Load::NotLoaded, "loading".into()),
            (State::Waiting, _) => (Verdict::Pending, load(Load::NotLoaded), found.message.clone()),
            (State::Degraded | State::Failed, _) => {
                (Verdict::Error, load(Load::Failed), found.message.clone())
            }
            (State::Disabled, _) => (Verdict::Error, Load::NotLoaded, found.message.clone()),
        };
        Self { status, ..Self::new(verdict, load, message) }
    }

    /// Adds the pods that are selected and left out.
    pub fn noting<'a>(mut self, barred: impl Iterator<Item = &'a Key>) -> Self {
        for pod in barred {
            self.message +=
                &format!("\npod {pod} is left out: it is a static pod, or uses the host's network");
        }
        self
    }

    pub fn retried(self) -> Self {
        Self { needs_retry: true, ..self }
    }

    pub fn outcome(self) -> Result<()> {
        if self.needs_retry {
            bail!(self.message);
        }
        Ok(())
    }
}
