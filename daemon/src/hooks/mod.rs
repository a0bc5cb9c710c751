//! Network hooks, which applications share. Each application states its members of a hook; those
//! that do so at about the same time are served by one change in the kernel.

mod chains;
mod clsact;
mod hook;
mod note;
mod way;

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    fmt, io,
    path::PathBuf,
    sync::{Arc, OnceLock},
    time::Duration,
};

use bpfapp_api::{Digest, Fault, Name, NetworkHook, XdpMode, status::ChainMember};
use chains::Chains;
use hook::{Hook, Turn};
use parking_lot::{Mutex, RwLock};
use serde::{Deserialize, Serialize};

use crate::{
    disk,
    network::Namespace,
    pending::{Pending, Ticket},
    pins::Pins,
    systemd::Units,
    worker::Workers,
};

/// How long a change to an XDP hook waits for others to join it: about what it costs by itself.
const XDP_PATIENCE: Duration = Duration::from_millis(15);
/// How long the members of a hook whose note is lost get to claim it together.
const CLAIM_PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HookId {
    /// The namespace's cookie.
    pub netns: u64,
    pub ifindex: u32,
    pub hook: NetworkHook,
}

impl HookId {
    fn parse(name: &str) -> Option<Self> {
        let mut parts = name.splitn(3, '-');
        let (netns, ifindex) = (parts.next()?.parse().ok()?, parts.next()?.parse().ok()?);
        Some(Self { netns, ifindex, hook: serde_json::from_value(parts.next()?.into()).ok()? })
    }
}

impl fmt::Display for HookId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}-{}", self.netns, self.ifindex, self.hook)
    }
}

/// The interface of a hook, as a pass has found it.
#[derive(Clone)]
pub struct Site {
    pub namespace: Namespace,
    pub label: String,
    /// The XDP mode that applications yet to come will need.
    pub mode: Option<XdpMode>,
}

/// One program's place on a hook. Notes hold this, so a new field needs a default.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Member {
    pub application: Name,
    pub program: String,
    pub program_id: u32,
    /// The id of the note that holds its instructions.
    #[serde(rename = "image")]
    pub blueprint: u32,
    /// The ids of its application's maps, which live on here if their pins are lost.
    pub maps: BTreeMap<String, u32>,
    pub frags: bool,
    pub priority: i32,
    pub proceed_on: Vec<i32>,
    /// Its TC program was loaded with the test of `proceed_on` built in.
    #[serde(default)]
    pub is_chain_of_one: bool,
    pub mode: Option<XdpMode>,
    /// The interface was chosen as the primary one.
    pub primary: bool,
}

impl Member {
    pub fn order(&self) -> impl Ord + use<> {
        (self.priority, self.application.clone(), self.program.clone())
    }
}

impl fmt::Display for Member {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "program {} of {}", self.program, self.application)
    }
}

/// What the status says of a hook.
#[derive(Clone)]
pub struct Seat {
    pub mode: String,
    pub restored: u32,
    pub chain: Vec<ChainMember>,
}

/// What we have put on a hook.
pub struct Survey {
    pub id: HookId,
    pub netns: Option<PathBuf>,
    pub program: u32,
    pub members: Vec<Member>,
}

/// One application's wish for one hook.
pub struct Claim {
    pub application: Name,
    /// In running order; none to leave the hook.
    pub members: Vec<Member>,
    pub site: Option<Site>,
    pub force: bool,
    /// Members that the application has there already stay as they are.
    pub unless_present: bool,
}

type Outcome = Arc<OnceLock<Result<(), Fault>>>;

struct Shared {
    hook: RwLock<Hook>,
    /// Whoever gets the hook next serves all of these.
    queue: Mutex<Vec<(Claim, Outcome)>>,
}

pub struct Hooks {
    directory: PathBuf,
    all: Mutex<HashMap<HookId, Arc<Shared>>>,
    chains: Chains,
    workers: Arc<Workers>,
    units: Arc<Units>,
    /// Passes that may be about to claim a hook.
    arrivals: Arc<Pending>,
    /// Marks this instance's clsact filters.
    filter_handle: u32,
}

impl Hooks {
    /// Takes over what is attached.
    pub fn adopt(pins: &Pins, workers: Arc<Workers>, units: Arc<Units>) -> io::Result<Self> {
        let (directory, chains) = (pins.hooks(), Chains::new(pins.chains())?);
        let mut all = HashMap::new();
        for id in disk::names_in(&directory)?.iter().filter_map(|name| HookId::parse(name)) {
            all.insert(id, Shared::new(Hook::adopt(id, directory.join(id.to_string()), &chains)?));
        }
        chains.tidy(chains_of(&all));
        let instance = Digest::of(directory.as_os_str().as_encoded_bytes()).short();
        let filter_handle = u32::from_str_radix(&format!("b{}", &instance[..7]), 16).unwrap_or(0xb);
        Ok(Self {
            directory,
            all: Mutex::new(all),
            chains,
            workers,
            units,
            arrivals: Arc::default(),
            filter_handle,
        })
    }

    /// Until the ticket is dropped, a costly change waits a moment for the pass to join it.
    pub fn expect_pass(&self) -> Ticket {
        self.arrivals.announce()
    }

    pub fn survey(&self) -> Vec<Survey> {
        let all: Vec<_> = self.all.lock().values().cloned().collect();
        all.iter().filter_map(|shared| shared.hook.read().survey()).collect()
    }

    /// Each application's members of the hooks.
    pub fn memberships(&self) -> BTreeMap<Name, Vec<(HookId, Member)>> {
        let mut memberships = BTreeMap::<_, Vec<_>>::new();
        for (id, shared) in self.all.lock().iter() {
            for member in shared.hook.read().members() {
                memberships
                    .entry(member.application.clone())
                    .or_default()
                    .push((*id, member.clone()));
            }
        }
        memberships
    }

    /// Whether a claim would have to wait for another.
    pub fn is_busy(&self, id: HookId) -> bool {
        let shared = self.all.lock().get(&id).cloned();
        shared.is_some_and(|shared| shared.hook.try_upgradable_read().is_none())
    }

    pub fn members(&self, id: HookId) -> Vec<Member> {
        let shared = self.all.lock().get(&id).cloned();
        shared.map(|shared| shared.hook.read().members().to_vec()).unwrap_or_default()
    }

    /// The chains of these hooks stay loaded until the result is dropped.
    pub fn hold_chains(&self, hooks: &BTreeSet<HookId>) -> Vec<Arc<chains::Chain>> {
        let all = self.all.lock();
        hooks.iter().filter_map(|id| all.get(id)?.hook.try_read()?.chain.clone()).collect()
    }

    /// Returns once the hook runs the claim's members, or has refused them and is unchanged.
    pub fn claim(
        &self,
        id: HookId,
        claim: Claim,
        arrival: &mut Option<Ticket>,
    ) -> Result<(), Fault> {
        let vacant = || Shared::new(Hook::vacant(id, self.directory.join(id.to_string())));
        let shared = self.all.lock().entry(id).or_insert_with(vacant).clone();
        if shared.hook.try_read().is_some_and(|hook| claim.is_met(&hook)) {
            return Ok(());
        }
        let outcome = Outcome::default();
        shared.queue.lock().push((claim, outcome.clone()));
        *arrival = None;

        let mut hook = shared.hook.upgradable_read();
        if outcome.get().is_none() {
            if hook.is_unclaimed() {
                self.arrivals.wait(CLAIM_PATIENCE);
                // Those that were busy with another hook have announced nothing.
                std::thread::sleep(CLAIM_PATIENCE / 10);
            } else if id.hook == NetworkHook::Xdp {
                self.arrivals.wait(XDP_PATIENCE);
            }
            let mut batch = std::mem::take(&mut *shared.queue.lock());
            // If the batch has to be taken apart, those that ask least of the driver go first.
            batch.sort_by_key(|(claim, _)| claim.members.iter().any(|member| !member.frags));
            self.serve(&mut hook, &batch);
        }
        outcome.get().cloned().unwrap_or_else(|| Err(Fault::new("the change was lost").transient()))
    }

    /// What runs on a hook, if that is as we left it and has a `wanted` member.
    pub fn observe(&self, id: HookId, wanted: impl Fn(&Member) -> bool) -> Observation {
        let Some(shared) = self.all.lock().get(&id).cloned() else {
            return Observation::Absent;
        };
        let Some(hook) = shared.hook.try_read() else {
            return Observation::Changing;
        };
        if !hook.members().iter().any(wanted) {
            return Observation::Absent;
        }
        match (hook.is_sound(None), hook.seat()) {
            (Err(_), _) => Observation::Changing,
            (Ok(true), Some(seat)) => Observation::Seated(seat),
            _ => Observation::Lost,
        }
    }

    /// Forgets the hooks and chains that nobody uses. No pass may run meanwhile.
    pub fn tidy(&self) {
        let mut all = self.all.lock();
        all.retain(|_, shared| {
            let hook = &mut shared.hook.upgradable_read();
            !hook.members().is_empty() || Hook::change(hook, Vec::new(), None, false, self).is_err()
        });
        self.chains.tidy(chains_of(&all));
    }

    /// Halves a batch that fails until each claim that cannot be met stands alone.
    fn serve(&self, hook: &mut Turn<'_>, batch: &[(Claim, Outcome)]) {
        let claims = || batch.iter().map(|(claim, _)| claim);
        let mut members = hook.members().to_vec();
        for claim in claims() {
            let is_its = |member: &Member| member.application == claim.application;
            if !(claim.unless_present && members.iter().any(is_its)) {
                members.retain(|member| !is_its(member));
                members.extend(claim.members.iter().cloned());
            }
        }
        members.sort_by_cached_key(Member::order);
        members.shrink_to_fit();
        let site = claims().find_map(|claim| claim.site.as_ref());
        let result = match claims().all(|claim| claim.is_met(hook)) {
            true => Ok(()),
            false => Hook::change(hook, members, site, claims().all(|claim| claim.force), self),
        };
        if result.is_err() && batch.len() > 1 {
            let (first, second) = batch.split_at(batch.len() / 2);
            self.serve(hook, first);
            return self.serve(hook, second);
        }
        for (_, outcome) in batch {
            outcome.get_or_init(|| result.clone());
        }
    }
}

fn chains_of(hooks: &HashMap<HookId, Arc<Shared>>) -> impl Iterator<Item = chains::Description> {
    hooks.values().filter_map(|shared| Some(shared.hook.read().chain.as_ref()?.description.clone()))
}

pub enum Observation {
    Seated(Seat),
    /// Its members are being swapped, or the kernel cannot be asked just now.
    Changing,
    /// We have not put it there.
    Absent,
    /// We have, and the kernel no longer runs it as we left it.
    Lost,
}

impl Shared {
    fn new(hook: Hook) -> Arc<Self> {
        Arc::new(Self { hook: RwLock::new(hook), queue: Mutex::default() })
    }
}

impl Claim {
    pub fn new(application: &Name, members: Vec<Member>, site: Option<Site>) -> Self {
        Self {
            application: application.clone(),
            members,
            site,
            force: false,
            unless_present: false,
        }
    }

    fn is_met(&self, hook: &Hook) -> bool {
        let present = hook.members().iter().filter(|member| member.application == self.application);
        present.eq(&self.members)
            && (self.members.is_empty() || hook.is_sound(self.site.as_ref()).unwrap_or(false))
    }
}
