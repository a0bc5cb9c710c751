//! The process that leads to a pod's network.

use std::{
    collections::BTreeMap,
    io,
    path::{Path, PathBuf},
};

use parking_lot::Mutex;

use super::processes_in;
use crate::network::Namespace;

/// The last such process of each pod's cgroup, and the cookie of its namespace. Each pass opens the
/// network of every pod, and listing their cgroups would be most of its work.
static KNOWN: Mutex<BTreeMap<PathBuf, (u32, u64)>> = Mutex::new(BTreeMap::new());

/// `open` gives the namespace of a process. The sandbox comes first. A pod never leads to the host's
/// network, in which a runtime's helpers run, and each container for its first moment.
pub fn network_of_pod(
    pod: &Path,
    open: impl Fn(u32) -> io::Result<Option<Namespace>>,
) -> io::Result<Option<Namespace>> {
    let known = KNOWN.lock().get(pod).copied();
    if let Some((pid, cookie)) = known
        && let Ok(Some(namespace)) = open(pid)
        && namespace.cookie == cookie
    {
        return Ok(Some(namespace));
    }
    for pid in processes_in(pod) {
        if let Some(namespace) = open(pid)?.filter(|namespace| namespace.path().is_some()) {
            let mut known = KNOWN.lock();
            // Now and then, so that a new pod costs no look at each of the others.
            if known.len().is_power_of_two() {
                known.retain(|pod, _| pod.exists());
            }
            known.insert(pod.into(), (pid, namespace.cookie));
            return Ok(Some(namespace));
        }
    }
    Ok(None)
}
