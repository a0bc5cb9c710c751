//! The hooks of a network namespace as a whole.

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
};

use aya::programs::{FlowDissector, SkLookup};
use bpfapp_api::NamespaceHook;

use super::{Finder, Found, NewLink, Point, Refusal, errno, netfilter, one};
use crate::network::Namespace;

/// A network namespace, which this does not keep alive.
#[derive(Clone)]
pub struct Netns {
    path: Option<PathBuf>,
    pub cookie: u64,
}

impl Netns {
    /// The inner error says what is awaited.
    pub fn find(
        finder: &mut Finder,
        netns: Option<&bpfapp_api::Netns>,
    ) -> io::Result<Result<Self, String>> {
        let found = finder.namespace(netns)?;
        Ok(found.map(|it| Self { path: it.path().map(Into::into), cookie: it.cookie }))
    }

    pub fn open(&self) -> io::Result<Namespace> {
        Namespace::reopen(self.path.as_deref(), self.cookie)?.ok_or(io::ErrorKind::NotFound.into())
    }

    pub fn exists(&self) -> bool {
        !self.open().is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
    }

    fn file(&self) -> io::Result<File> {
        self.open()?.enter(|| File::open("/proc/thread-self/ns/net"))
    }
}

pub fn find(
    finder: &mut Finder,
    netns: Option<&bpfapp_api::Netns>,
    hook: NamespaceHook,
) -> io::Result<Found> {
    Ok(Netns::find(finder, netns)?.and_then(|netns| match hook {
        NamespaceHook::SkLookup => one(SocketLookup(netns)),
        NamespaceHook::FlowDissector => one(Dissector(netns)),
        NamespaceHook::Netfilter(place) => one(netfilter::Hook { netns, place }),
    }))
}

struct SocketLookup(Netns);

impl Point for SocketLookup {
    fn identity(&self) -> String {
        format!("sk_lookup {}", self.0.cookie)
    }

    fn attach(&self, program: &Path) -> Result<NewLink, Refusal> {
        let mut program = SkLookup::from_pin(program)?;
        let link = program.attach(self.0.file()?)?;
        Ok(NewLink::Aya(program.take_link(link)?.into()))
    }

    fn swaps(&self) -> bool {
        true
    }

    fn exists(&self) -> bool {
        self.0.exists()
    }
}

struct Dissector(Netns);

impl Point for Dissector {
    fn identity(&self) -> String {
        format!("flow_dissector {}", self.0.cookie)
    }

    fn attach(&self, program: &Path) -> Result<NewLink, Refusal> {
        let mut program = FlowDissector::from_pin(program)?;
        let link = program.attach(self.0.file()?).map_err(|error| match errno(&error) {
            Some(libc::EEXIST | libc::E2BIG) => Refusal::Failed(
                "another flow dissector covers this namespace, which takes one\n  `bpftool net` shows it".into(),
            ),
            _ => error.into(),
        })?;
        Ok(NewLink::Aya(program.take_link(link)?.try_into()?))
    }

    fn swaps(&self) -> bool {
        true
    }

    fn exists(&self) -> bool {
        self.0.exists()
    }
}
