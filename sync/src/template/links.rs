//! A program's links, in a drop-in's keys.

use bpfapp_api::DEFAULT_PRIORITY;
use serde_json::{Value, json};

use super::{Builder, Guests, Link};
use crate::{
    cluster::to_json,
    resources::links::{
        Block, CgroupLink, Direction, NetworkLink, OtherLink, Program, TC, TcxLink, Trampoline,
        Type, UprobeLink, Verdicts, XDP,
    },
};

/// Added to a namespaced application's priorities, so that it runs after the cluster's.
pub const TENANT_PRIORITY: i32 = 10_000;

/// The daemon's names for the programs that a namespaced application may have in each block.
const TENANT_KINDS: [(&[Type], &[&str]); 4] = [
    (&[Type::Xdp], &["xdp"]),
    (&[Type::Tc, Type::Tcx], &["tc"]),
    (&[Type::UProbe, Type::URetProbe], &["uprobe", "uretprobe", "uprobe.multi", "uretprobe.multi"]),
    (
        &[Type::Cgroup],
        &[
            "cgroup_skb",
            "cgroup_sock",
            "cgroup_sock_addr",
            "cgroup_sockopt",
            "cgroup_sysctl",
            "cgroup_device",
            "sockops",
        ],
    ),
];

/// Only the object knows a program's real type, so the daemon checks it against these.
pub(super) fn tenant_kinds(block: Option<Type>) -> Vec<&'static str> {
    let rows =
        TENANT_KINDS.iter().filter(|(blocks, _)| block.is_none_or(|it| blocks.contains(&it)));
    rows.flat_map(|(_, kinds)| *kinds).copied().collect()
}

type Links = Result<Vec<Link>, String>;

fn each<L>(block: &Option<Block<L>>, translate: impl Fn(&L) -> Links) -> Links {
    let links = block.iter().flat_map(|block| &block.links).map(translate);
    Ok(links.collect::<Result<Vec<_>, _>>()?.concat())
}

fn proceed_on(names: &[String], verdicts: &Verdicts) -> Vec<String> {
    let default = [verdicts.default.to_owned()];
    let names = if names.is_empty() { &default } else { names };
    names
        .iter()
        .filter(|name| *name != Verdicts::EMPTY_SLOT)
        .map(|name| name.to_lowercase())
        .collect()
}

fn side(direction: Direction) -> String {
    format!("{direction:?}").to_lowercase()
}

impl Builder<'_> {
    pub(super) fn links(&self, program: &Program) -> Links {
        let Some(kind) = program.declared_type()? else { return Ok(Vec::new()) };
        let on_node = |keys| self.link(keys, None);
        if tenant_kinds(Some(kind)).is_empty() {
            self.only_for_cluster(&format!("have a program of type {}", kind.block()))?;
        }
        match kind {
            Type::Xdp => each(&program.xdp, |link| {
                if link.mode.is_some() {
                    // An interface has one mode, so its choice could keep the cluster's program off.
                    self.only_for_cluster("choose XDP's mode\n  remove `mode`")?;
                }
                let mode = link.mode.as_deref().map(str::to_lowercase);
                let keys =
                    json!({ "proceed_on": proceed_on(&link.proceed_on, &XDP), "mode": mode });
                self.network(&link.network, keys)
            }),
            Type::Tc => {
                each(&program.tc, |link| self.tc(&link.hook, proceed_on(&link.proceed_on, &TC)))
            }
            // As in the kernel's TCX, any other verdict is final.
            Type::Tcx => each(&program.tcx, |link| self.tc(link, vec!["unspec".into()])),
            Type::FEntry => self.trampoline(&program.fentry),
            Type::FExit => self.trampoline(&program.fexit),
            Type::KProbe => each(&program.kprobe, |link| {
                on_node(json!({ "function": link.function, "offset": link.offset }))
            }),
            Type::KRetProbe => {
                each(&program.kretprobe, |link| on_node(json!({ "function": link.function })))
            }
            Type::UProbe => each(&program.uprobe, |link| self.uprobe(link)),
            Type::URetProbe => each(&program.uretprobe, |link| self.uprobe(link)),
            Type::TracePoint => {
                each(&program.tracepoint, |link| on_node(json!({ "name": link.name })))
            }
            Type::Cgroup => each(&program.cgroup, |link| self.cgroup(link)),
            Type::Other => each(&program.other, |link| self.other(link)),
        }
    }

    /// Every link is made here, so none of a namespaced application leads out of its namespace.
    fn link(&self, keys: Value, mut guests: Option<Guests>) -> Links {
        match (&self.application.namespace, guests.as_mut().map(Guests::namespace_mut)) {
            (Some(own), Some(named)) if named.is_empty() || named == own => named.clone_from(own),
            (_, Some(other)) => {
                self.only_for_cluster(&format!("select pods of namespace {other}"))?
            }
            (_, None) => self.only_for_cluster("attach to the node\n  select pods in each link")?,
        }
        Ok(vec![Link { keys: to_json(&keys), guests }])
    }

    fn tc(&self, link: &TcxLink, proceed_on: Vec<String>) -> Links {
        self.network(
            &link.network,
            json!({ "direction": side(link.direction), "proceed_on": proceed_on }),
        )
    }

    fn network(&self, link: &NetworkLink, mut keys: Value) -> Links {
        let is_tenant = self.application.namespace.is_some();
        let priority = link.priority.unwrap_or(DEFAULT_PRIORITY);
        keys["priority"] = (priority + if is_tenant { TENANT_PRIORITY } else { 0 }).into();
        for (key, value) in
            self.interfaces(&link.interface_selector)?.as_object().into_iter().flatten()
        {
            keys[key] = value.clone();
        }
        if is_tenant || link.interface_selector.interfaces_discovery_config.is_none() {
            return self.link(keys, link.network_namespaces.clone().map(Guests::Networks));
        }
        let on_node = self.link(keys.clone(), None)?;
        keys["netns"] = "*".into();
        Ok([on_node, self.link(keys, None)?].concat())
    }

    fn trampoline(&self, block: &Option<Trampoline>) -> Links {
        let Some(Trampoline { function, links }) = block else { return Ok(Vec::new()) };
        let functions = links.iter().map(|link| link.function.as_ref().or(function.as_ref()));
        let links = functions.map(|function| self.link(json!({ "function": function }), None));
        Ok(links.collect::<Result<Vec<_>, _>>()?.concat())
    }

    fn uprobe(&self, link: &UprobeLink) -> Links {
        let UprobeLink { target, function, offset, pid, containers } = link;
        if target.contains('/') && !target.starts_with('/') {
            return Err(format!(
                "the target {target:?} is neither an absolute path nor a bare name"
            ));
        }
        // bpfman-operator's CRDs fill in an offset of 0, and take a pid of 0 for none.
        let (offset, pid) = (offset.filter(|it| *it != 0), pid.filter(|it| *it != 0));
        if pid.is_some() && containers.is_some() {
            return Err("a link takes `pid` or `containers`, not both".into());
        }
        let keys = json!({ "target": target, "function": function, "offset": offset, "pid": pid });
        self.link(keys, containers.clone().map(Guests::Containers))
    }

    fn cgroup(&self, CgroupLink { pods, containers, unit, path, direction }: &CgroupLink) -> Links {
        let given = [pods.is_some(), containers.is_some(), unit.is_some(), path.is_some()];
        if given.into_iter().filter(|given| *given).count() != 1 {
            return Err("a cgroup link takes one of `pods`, `containers`, `unit` and `path`".into());
        }
        let guests =
            pods.clone().map(Guests::Cgroups).or(containers.clone().map(Guests::Containers));
        self.link(json!({ "unit": unit, "cgroup": path, "direction": direction.map(side) }), guests)
    }

    fn other(&self, OtherLink { network_namespaces, containers, keys }: &OtherLink) -> Links {
        let guests = match (network_namespaces.clone(), containers.clone()) {
            (Some(_), Some(_)) => {
                return Err("a link takes `networkNamespaces` or `containers`, not both".into());
            }
            (pods, containers) => pods.map(Guests::Networks).or(containers.map(Guests::Containers)),
        };
        self.link(json!(keys), guests)
    }
}
