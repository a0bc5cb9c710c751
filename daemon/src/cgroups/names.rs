//! What the kubelet and the container runtimes call their cgroups.

/// What runtimes put before a container's id in the name of its cgroup.
const RUNTIMES: [&str; 6] = ["", "cri-containerd-", "crio-", "docker-", "libpod-", "nerdctl-"];
const FULL_ID: usize = 64;
const SHORT_ID: usize = 12;
/// A static pod's; the others have dashes too.
const SHORTEST_UID: usize = 32;

/// Containers are not searched, since they may name their cgroups as they like.
pub fn is_outside_containers(name: &str) -> bool {
    !name.ends_with(".scope") && !ids_in(name).any(is_full_id)
}

pub fn is_outside_pods(name: &str) -> bool {
    is_outside_containers(name) && uid_in(name).is_none_or(|uid| uid.len() < SHORTEST_UID)
}

/// The kubelet makes `podUID`, or through systemd `PARENTS-podUID.slice` with `_` for each dash.
pub fn uid_in(name: &str) -> Option<String> {
    let slice = name.strip_suffix(".slice").and_then(|slice| slice.rsplit('-').next());
    slice.unwrap_or(name).strip_prefix("pod").map(|uid| uid.replace('_', "-"))
}

pub fn is_container(name: &str, id: &str) -> bool {
    let abbreviates = |full: &str| id.len() >= SHORT_ID && is_full_id(full) && full.starts_with(id);
    ids_in(name).any(|found| found == id || abbreviates(found))
}

/// The start that an id shares with all its abbreviations.
pub fn abridge(id: &str) -> &str {
    id.get(..SHORT_ID).unwrap_or(id)
}

pub fn ids_in(name: &str) -> impl Iterator<Item = &str> {
    // With no systemd to read it, containerd leaves a name as `SLICE:cri-containerd:ID`.
    let name = name.strip_suffix(".scope").or(name.rsplit(':').next()).unwrap_or(name);
    RUNTIMES.iter().filter_map(move |runtime| name.strip_prefix(runtime))
}

fn is_full_id(id: &str) -> bool {
    id.len() == FULL_ID && id.bytes().all(|byte| byte.is_ascii_hexdigit())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pod_is_known_under_both_of_the_kubelets_drivers() {
        for (name, expected) in [
            ("pod12ab-34cd", true),
            ("kubepods-pod12ab_34cd.slice", true),
            ("kubelet-kubepods-burstable-pod12ab_34cd.slice", true),
            ("pod12ab-34cde", false),
            ("kubepods-pod12ab_34cd.slice:cri-containerd:1", false),
            ("pod12ab-34cd.service", false),
        ] {
            assert_eq!(uid_in(name).as_deref() == Some("12ab-34cd"), expected, "{name}");
        }
    }

    #[test]
    fn a_container_is_known_under_each_runtime_and_its_monitor_is_not() {
        let id = "0123456789abcdef".repeat(4);
        for (name, expected) in [
            ("ID", true),
            ("docker-ID.scope", true),
            ("cri-containerd-ID.scope", true),
            ("kubepods-pod1.slice:cri-containerd:ID", true),
            ("crio-ID", true),
            ("crio-conmon-ID.scope", false),
            ("libpod-conmon-ID.scope", false),
            ("ID.service", false),
        ] {
            let name = name.replace("ID", &id);
            assert_eq!(is_container(&name, &id), expected, "{name}");
            assert_eq!(is_container(&name, &id[..SHORT_ID]), expected, "{name}");
            assert!(!is_container(&name, &id[..SHORT_ID - 1]), "{name}");
        }
    }
}
