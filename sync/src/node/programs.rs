//! The daemon's programs and links, in a State's fields.

use std::collections::BTreeSet;

use bpfapp_api::{
    Digest,
    status::{self, LinkStatus, ProgramStatus, Status},
};

use crate::{
    names::Key,
    resources::{
        links::{Direction, Program, TC, Type, XDP},
        status::{LinkState, LinkStates, ProgramState, Verdict, abridge},
    },
    template::{Pods, TENANT_PRIORITY},
};

/// The condition has the whole of it.
const MAX_LINK_MESSAGE: usize = 512;

pub fn of(status: &Status, key: &Key, declared: &[Program], pods: &Pods) -> Vec<ProgramState> {
    let find = |name: &str| declared.iter().find(|program| program.name == name);
    status
        .programs
        .iter()
        .map(|program| describe(program, find(&program.name), key, pods))
        .collect()
}

fn loaded_type(kind: &str) -> Type {
    let is_cgroup = kind.starts_with("cgroup") || kind == "sockops";
    Type::named(kind).unwrap_or(if is_cgroup { Type::Cgroup } else { Type::Other })
}

fn describe(
    program: &ProgramStatus,
    declared: Option<&Program>,
    key: &Key,
    pods: &Pods,
) -> ProgramState {
    let kind = match (loaded_type(&program.kind), declared.and_then(|it| it.declared_type().ok()?))
    {
        (Type::Tc, Some(Type::Tcx)) => Type::Tcx,
        // bpfman-operator's States take only the types that their applications do.
        (_, Some(declared)) if program.links.is_empty() => declared,
        (loaded, _) => loaded,
    };
    let (mut links, mut seen) = (Vec::new(), BTreeSet::new());
    for link in &program.links {
        let state = link_state(link, kind, key, pods);
        let LinkStatus { target, hook, priority, proceed_on, .. } = link;
        let identity =
            format!("{key} {} {target} {hook} {priority:?} {proceed_on:?}", program.name);
        // Discovery that has found nothing is no link.
        let is_void =
            link.state == status::LinkState::Skipped && kind != Type::Other && state.pod.is_none();
        if !is_void && seen.insert(identity.clone()) {
            let hex = Digest::of(identity.as_bytes()).to_string();
            let uuid = [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..32]].join("-");
            links.push(LinkState { uuid, ..state });
        }
    }
    let verdict = |link: &LinkStatus| match link.state {
        status::LinkState::Attached | status::LinkState::Skipped => Verdict::Success,
        status::LinkState::Waiting => Verdict::Pending,
        status::LinkState::Failed => Verdict::Error,
    };
    // bpfman-operator's schema has an fentry's function on its block, and requires it.
    let function = matches!(kind, Type::FEntry | Type::FExit).then(|| {
        let on_block =
            declared.and_then(|it| it.fentry.as_ref().or(it.fexit.as_ref())?.function.clone());
        links
            .first()
            .and_then(|link| link.function.clone())
            .or(on_block)
            .unwrap_or("unknown".into())
    });
    ProgramState {
        name: program.name.clone(),
        kind,
        program_id: Some(program.id.into()).filter(|id| *id != 0),
        program_link_status: program.links.iter().map(verdict).max().unwrap_or(Verdict::Success),
        block: [(kind.block(), LinkStates { function, links })].into(),
    }
}

fn link_state(link: &LinkStatus, kind: Type, key: &Key, pods: &Pods) -> LinkState {
    let target = link.target.as_str();
    let message = abridge(&with_pod_names(&link.message, pods), MAX_LINK_MESSAGE);
    let (pod, container) = guest(target, pods).unzip();
    let common = LinkState {
        should_attach: true,
        link_status: match link.state {
            status::LinkState::Attached => "Attached",
            status::LinkState::Failed => "AttachError",
            status::LinkState::Waiting | status::LinkState::Skipped => "NotAttached",
        },
        message: Some(message).filter(|message| !message.is_empty()),
        pod: pod.map(Key::to_string),
        container: container.flatten(),
        ..LinkState::default()
    };
    match kind {
        Type::Xdp | Type::Tc | Type::Tcx => {
            let (netns, interface) =
                in_namespace(target).map_or((None, target), |(a, b)| (Some(a), b));
            let netns = netns.map(|name| match name.starts_with("pod ") || name.starts_with('/') {
                true => name.into(),
                false => format!("/run/netns/{name}"),
            });
            let shift = if key.namespace.is_some() { TENANT_PRIORITY } else { 0 };
            let verdicts = if kind == Type::Xdp { XDP.names } else { TC.names };
            let proceeds = |name: &&str| link.proceed_on.contains(&name.to_lowercase());
            LinkState {
                interface_name: Some(interface.into()),
                netns_path: netns,
                direction: match &*link.hook {
                    "ingress" => Some(Direction::Ingress),
                    "egress" => Some(Direction::Egress),
                    _ => None,
                },
                // An override on the node may have given it one that the schema does not allow.
                priority: link.priority.map(|it| it.saturating_sub(shift).clamp(0, 1000)),
                proceed_on: (kind != Type::Tcx)
                    .then(|| verdicts.iter().copied().filter(proceeds).collect()),
                ..common
            }
        }
        Type::TracePoint => LinkState { name: Some(target.into()), ..common },
        Type::FEntry | Type::FExit | Type::KRetProbe => {
            LinkState { function: Some(target.into()), ..common }
        }
        Type::KProbe => at(target, common),
        Type::UProbe | Type::URetProbe => {
            let (place, limit) = target.rsplit_once(" in ").unwrap_or((target, ""));
            let (file, function) = place.split_once(':').unwrap_or((place, ""));
            let pid = limit.strip_prefix("process ").and_then(|pid| pid.parse().ok());
            at(function, LinkState { target: Some(file.into()), pid, ..common })
        }
        Type::Cgroup | Type::Other => LinkState { target: Some(target.into()), ..common },
    }
}

/// Splits `NETNS:INTERFACES`. Those may be a list with `/regexes/`, whose colons part nothing.
fn in_namespace(target: &str) -> Option<(&str, &str)> {
    // A namespace's name has no slash, and its path has several.
    let opens_regex = |start: &str| start.matches('/').count() == 1 || start.contains(",/");
    target.split_once(':').filter(|(start, _)| !opens_regex(start))
}

/// `place` is `FUNCTION[+0xOFFSET]`.
fn at(place: &str, link: LinkState) -> LinkState {
    let (function, offset) = place.rsplit_once("+0x").unwrap_or((place, "0"));
    let function = Some(function.to_owned()).filter(|function| !function.is_empty());
    LinkState { function, offset: i64::from_str_radix(offset, 16).ok(), ..link }
}

/// The pod that a target is in, and the container's name if it is in one.
fn guest<'a>(target: &str, pods: &'a Pods) -> Option<(&'a Key, Option<String>)> {
    if let Some(rest) = target.strip_prefix("pod ") {
        let uid = rest.split(':').next()?;
        let (key, _) = pods.iter().find(|(_, pod)| pod.uid_on_node() == uid)?;
        return Some((key, None));
    }
    let (_, id) = target.rsplit_once("container ")?;
    pods.iter().find_map(|(key, pod)| {
        pod.containers
            .iter()
            .find(|(_, known)| known == id)
            .map(|(name, _)| (key, Some(name.clone())))
    })
}

/// The daemon knows pods and containers only by their ids.
pub fn with_pod_names(message: &str, pods: &Pods) -> String {
    let mut message = message.to_owned();
    if !message.contains("pod ") && !message.contains("container ") {
        return message;
    }
    for (key, pod) in pods {
        message = message.replace(&format!("pod {}", pod.uid_on_node()), &format!("pod {key}"));
        for (name, id) in &pod.containers {
            message = message
                .replace(&format!("container {id}"), &format!("container {name} of pod {key}"));
        }
    }
    message
}

#[cfg(test)]
mod tests {
    use serde_json::{from_value, json};

    use super::*;
    use crate::cluster::{Pod, to_json};

    #[test]
    fn a_message_names_a_static_pod_like_any_other() {
        let pod = |uid: &str, static_uid| Pod { uid: uid.into(), static_uid, ..Pod::default() };
        let pods = [("web", pod("12-ab", None)), ("etcd", pod("34-cd", Some("56ef".into())))];
        let pods = pods.map(|(name, pod)| (Key::new(Some("shop"), name), pod.into()));
        let named = with_pod_names("no pod 12-ab; no pod 56ef", &pods);
        assert_eq!(named, "no pod shop/web; no pod shop/etcd");
    }

    #[test]
    fn a_colon_in_a_regex_names_no_namespace() {
        for interface in ["eth0", "/^(?:eth)/", "eth*,/[[:digit:]]/", "/a/,/b{1,2}(?:c)/"] {
            for (prefix, netns) in [
                ("", None),
                ("blue:", Some("/run/netns/blue")),
                ("/proc/1/ns/net:", Some("/proc/1/ns/net")),
                ("pod 12-ab:", Some("pod 12-ab")),
            ] {
                let link =
                    LinkStatus { target: format!("{prefix}{interface}"), ..LinkStatus::default() };
                let state = link_state(&link, Type::Xdp, &Key::new(None, "app"), &[]);
                assert_eq!(
                    (state.netns_path.as_deref(), state.interface_name.as_deref()),
                    (netns, Some(interface))
                );
            }
        }
    }

    #[test]
    fn a_kernel_probe_has_the_fields_that_bpfman_operator_requires() {
        for (kind, target, name, function, offset) in [
            ("kprobe", "f+0x10", "KProbe", None, Some(16)),
            ("kretprobe", "f", "KRetProbe", None, None),
            ("fentry", "f", "FEntry", Some("f"), None),
            ("fexit", "f", "FExit", Some("f"), None),
        ] {
            let loaded = json!({ "name": "a", "type": kind, "links": [{ "target": target, "state": "attached" }] });
            let state =
                to_json(&describe(&from_value(loaded).unwrap(), None, &Key::new(None, "app"), &[]));
            let uuid = state[kind]["links"][0]["uuid"].as_str().unwrap();
            let link = json!({ "uuid": uuid, "shouldAttach": true, "linkStatus": "Attached", "function": "f", "offset": offset });
            let block = json!({ "function": function, "links": [link] });
            assert_eq!(
                state,
                to_json(
                    &json!({ "name": "a", "type": name, "programLinkStatus": "Success", kind: block })
                )
            );
        }
    }
}
