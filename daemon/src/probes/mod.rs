//! Tracing hooks, attached with aya. Unlike a network hook, each link belongs to one application.

mod kprobe;
mod tracepoint;
mod trampoline;
mod uprobe;

use std::{
    io,
    path::{Path, PathBuf},
};

use aya::programs::{ProbeKind, ProgramError, links::FdLink};
use bpfapp_api::{Digest, Target};
use bpfapp_object::Kind;

use crate::{pins, sys};

pub enum Refusal {
    /// There is no such tracepoint, function or symbol.
    NoTarget(String),
    Failed(String),
}

impl<E: std::error::Error + Send + Sync + 'static> From<E> for Refusal {
    fn from(error: E) -> Self {
        Self::Failed(format!("{:#}", anyhow::Error::new(error)))
    }
}

/// One program on one target that exists.
#[derive(Clone, Debug)]
pub struct Probe {
    /// The name of its pin. Another program, or another file or process, gives another name.
    pub key: String,
    program: u32,
    kind: Kind,
    target: Target,
    subject: Option<uprobe::Subject>,
}

impl Probe {
    /// The error says what is awaited. `follow` is told of each file that would change the result.
    pub fn find(
        program: u32,
        kind: &Kind,
        target: &Target,
        follow: impl FnMut(&Path),
    ) -> Result<Self, String> {
        let subject = match target {
            Target::Uprobe(uprobe) => Some(uprobe::Subject::find(uprobe, follow)?),
            _ => None,
        };
        let place = match (target, &subject) {
            (Target::Uprobe(uprobe), Some(subject)) => subject.identify(uprobe),
            _ => target.to_string(),
        };
        let key = Digest::of(format!("{program} {place}").as_bytes()).short();
        Ok(Self { key, program, kind: kind.clone(), target: target.clone(), subject })
    }

    /// Whether the target is still the file and process that were found.
    pub fn is_current(&self) -> bool {
        self.subject.as_ref().is_none_or(uprobe::Subject::is_current)
    }

    pub fn pin_in(&self, directory: &Path) -> PathBuf {
        directory.join(&self.key)
    }

    pub fn is_attached(&self, directory: &Path) -> io::Result<bool> {
        match pins::Pinned::Link.open(&self.pin_in(directory))? {
            Some(link) => Ok(sys::link_facts(&link)?.program == self.program),
            None => Ok(false),
        }
    }

    pub fn attach(&self, program: &Path, directory: &Path) -> Result<(), Refusal> {
        let returns = matches!(self.kind, Kind::Kretprobe | Kind::Uretprobe | Kind::Fexit);
        let side = if returns { ProbeKind::Return } else { ProbeKind::Entry };
        let link: FdLink = match (&self.target, &self.subject) {
            (Target::Tracepoint { category, name }, _) => {
                tracepoint::attach(program, category, name)?
            }
            (Target::Kprobe { function, offset }, _) => {
                kprobe::attach(program, side, function, *offset)?
            }
            (Target::Trampoline { .. }, _) => trampoline::attach(program, side)?,
            (Target::Uprobe(uprobe), Some(subject)) => {
                uprobe::attach(program, side, uprobe, subject)?
            }
            (Target::Uprobe(_) | Target::Network(_), _) => unreachable!("`find` made this probe"),
        };
        let pin = self.pin_in(directory);
        pins::make_directory(directory)?;
        pins::remove(&pin)?;
        link.pin(pin)?;
        Ok(())
    }
}

/// The error number behind one of aya's errors.
fn errno(error: &ProgramError) -> Option<i32> {
    let mut causes = std::iter::successors(Some(error as &dyn std::error::Error), |e| e.source());
    causes.find_map(|cause| cause.downcast_ref::<io::Error>()?.raw_os_error())
}
