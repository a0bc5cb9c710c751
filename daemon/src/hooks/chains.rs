//! The loaded programs that run a hook's members. Hooks with the same members share one.

use std::{
    collections::HashMap,
    io,
    path::PathBuf,
    sync::{
        Arc, Weak,
        atomic::{AtomicU64, Ordering},
    },
};

use bpfapp_api::{Fault, NetworkHook};
use bpfapp_loader::{Cause, ChainLoad, ChainMember, Hook, Subject};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::Member;
use crate::{disk, pins, sys, worker::Workers};

/// What decides a chain's code: each member's program and the verdicts that it proceeds on.
type Key = Vec<(u32, Vec<i32>)>;

/// A chain as its hooks' notes describe it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Description {
    /// Its directory's name.
    number: u64,
    pub program: u32,
    /// The id of the program array that holds its further segments.
    segments: Option<u32>,
    pub inlined: Vec<bool>,
}

/// Unpinned when the last hook lets go of it. The daemon's exit drops nothing.
pub struct Chain {
    pub description: Description,
    directory: PathBuf,
}

impl Chain {
    /// A program array empties with its last pin, and a chain that has lost its segments drops.
    pub fn is_intact(&self) -> io::Result<bool> {
        let Description { program, segments, .. } = self.description;
        Ok(pins::holds(&self.directory.join("program"), program)?
            && segments.map_or(Ok(true), |id| pins::holds(&self.directory.join("segments"), id))?)
    }
}

impl Drop for Chain {
    fn drop(&mut self) {
        if self.description.segments.is_some() {
            sys::wait_for_running_programs();
        }
        let _ = disk::remove_tree(&self.directory);
    }
}

pub struct Chains {
    directory: PathBuf,
    /// The inner lock is held while the chain is built, so that it is built once.
    loaded: Mutex<HashMap<Key, Arc<Mutex<Weak<Chain>>>>>,
    next_number: AtomicU64,
}

impl Chains {
    pub fn new(directory: PathBuf) -> io::Result<Self> {
        let numbers = disk::names_in(&directory)?.into_iter().filter_map(|name| name.parse().ok());
        let next_number = AtomicU64::new(numbers.max().map_or(0, |last: u64| last + 1));
        Ok(Self { directory, loaded: Mutex::default(), next_number })
    }

    /// Takes over a chain that an earlier daemon loaded.
    pub fn adopt(&self, members: &[Member], description: Description) -> Arc<Chain> {
        let slot = self.slot(members);
        let mut slot = slot.lock();
        slot.upgrade().filter(|chain| chain.description == description).unwrap_or_else(|| {
            let directory = self.directory.join(description.number.to_string());
            let chain = Arc::new(Chain { description, directory });
            *slot = Arc::downgrade(&chain);
            chain
        })
    }

    pub fn get(
        &self,
        hook: NetworkHook,
        members: &[Member],
        is_usable: impl Fn(u32) -> bool,
        workers: &Workers,
    ) -> Result<Arc<Chain>, Fault> {
        let slot = self.slot(members);
        let mut slot = slot.lock();
        if let Some(chain) = slot.upgrade().filter(|chain| {
            is_usable(chain.description.program) && chain.is_intact().unwrap_or(false)
        }) {
            return Ok(chain);
        }
        let number = self.next_number.fetch_add(1, Ordering::Relaxed);
        let directory = self.directory.join(number.to_string());
        let description = load(hook, members, number, directory.clone(), workers)
            .inspect_err(|_| drop(disk::remove_tree(&directory)))?;
        let chain = Arc::new(Chain { description, directory });
        *slot = Arc::downgrade(&chain);
        Ok(chain)
    }

    /// Forgets the chains that have gone, and unpins all but `in_use`. No hook may change meanwhile.
    pub fn tidy(&self, in_use: impl Iterator<Item = Description>) {
        let mut loaded = self.loaded.lock();
        loaded.retain(|_, slot| is_in_use(slot));
        loaded.shrink_to_fit();
        let in_use: std::collections::HashSet<std::ffi::OsString> =
            in_use.map(|chain| chain.number.to_string().into()).collect();
        disk::sweep(&self.directory, |name| in_use.contains(name));
    }

    fn slot(&self, members: &[Member]) -> Arc<Mutex<Weak<Chain>>> {
        let key =
            members.iter().map(|member| (member.blueprint, member.proceed_on.clone())).collect();
        let mut loaded = self.loaded.lock();
        // A run of upgrades leaves no pause for tidying, so the table is pruned before it would grow.
        if loaded.len() == loaded.capacity() {
            loaded.retain(|_, slot| is_in_use(slot));
        }
        loaded.entry(key).or_default().clone()
    }
}

fn is_in_use(slot: &Arc<Mutex<Weak<Chain>>>) -> bool {
    Arc::strong_count(slot) > 1 || slot.lock().strong_count() > 0
}

fn load(
    hook: NetworkHook,
    members: &[Member],
    number: u64,
    directory: PathBuf,
    workers: &Workers,
) -> Result<Description, Fault> {
    let unpinnable = |error| Fault::new(format!("cannot pin the chain: {error}")).transient();
    pins::make_directory(&directory).map_err(unpinnable)?;
    let member = |member: &Member| ChainMember {
        blueprint: member.blueprint,
        proceed_on: member.proceed_on.clone(),
    };
    let request = ChainLoad {
        hook: if hook == NetworkHook::Xdp { Hook::Xdp } else { Hook::Tc },
        members: members.iter().map(member).collect(),
        directory: directory.clone(),
    };
    let loaded = workers.load_chain(request).map_err(|error| {
        let subject = match error.subject {
            Subject::Member(at) => members.get(at).map(ToString::to_string),
            _ => None,
        };
        let subject = subject.unwrap_or_else(|| "the chain".into());
        Fault::new(format!("{subject} cannot be linked: {}", error.message))
            .transient_if(matches!(error.cause, Cause::Transient))
    })?;
    let id = |pin| bpf::open_pin(&directory.join(pin)).and_then(|object| bpf::id_of(&object));
    Ok(Description {
        number,
        program: id("program").map_err(unpinnable)?,
        segments: directory
            .join("segments")
            .exists()
            .then(|| id("segments"))
            .transpose()
            .map_err(unpinnable)?,
        inlined: loaded.inlined,
    })
}
