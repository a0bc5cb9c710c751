//! How soon a change is enforced.

use std::{cell::Cell, fs, time::Duration};

use anyhow::{Result, ensure};
use bpfapp_tests::{
    Cgroup, Hook, Running, ip,
    kubernetes::{Cluster, Node, Pod, collection_of},
};
use serde_json::{Value, json};

use super::{on, spec};
use crate::{
    sampling::{Sampler, milliseconds, wait_until},
    sandbox,
    table::Table,
};

const CONFIG_MAPS: &str = "/api/v1/namespaces/shop/configmaps";

pub fn apply(cluster: &Cluster, nodes: &[Node], sampler: Sampler, table: &mut Table) -> Result<()> {
    let bytes = sandbox::read_object("counter_tc")?;
    let attached = |node: &Node| node.wire.at(Hook::Ingress).attachments().len();
    let local = || {
        let (object, file) = (sandbox::unseen_object(&bytes)?, cluster.path("local.toml"));
        let link = "{ interface = 'wan0', direction = 'ingress' }";
        fs::write(&file, format!("bytecode = {object:?}\nprograms.member.links = [{link}]"))?;
        let mut command = nodes[0].ctl_command(&format!("apply {}", file.display()));
        let time = milliseconds(|| crate::process::run(&mut command).map(drop))?;
        ensure!(attached(&nodes[0]) == 1, "the local apply attached nothing");
        nodes[0].ctl("remove local").succeeds();
        Ok(time)
    };
    for (label, by_kubectl) in [("`kubectl apply`", true), ("a bare request", false)] {
        let time = |collection: &str, object: Value, is_done: &dyn Fn(&Value) -> bool| {
            let (mut watch, mut client) = (cluster.api.watch(collection), None);
            fs::write(cluster.path("timed.json"), object.to_string())?;
            let time = milliseconds(|| {
                match by_kubectl {
                    true => {
                        client = Some(Running::start(
                            &mut cluster.kubectl_command("-n shop apply -f timed.json"),
                        ))
                    }
                    false => drop(cluster.api.create(collection, &object)),
                }
                watch.until(|event| is_done(&event["object"]));
                Ok(())
            });
            client.map(|client| client.finish().succeeds());
            time
        };
        let bare = || {
            let object =
                json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "name": "timed" } });
            time(CONFIG_MAPS, object, &|_| true)
                .inspect(|_| cluster.api.delete(&format!("{CONFIG_MAPS}/timed")))
        };
        let whole = || {
            let object = json!({
                "apiVersion": "bpfman.io/v1alpha1", "kind": "ClusterBpfApplication",
                "metadata": { "name": "timed" }, "spec": spec(&sandbox::unseen_object(&bytes)?, on("wan0")),
            });
            let time = time(&collection_of("").0, object, &|it| {
                it["status"]["conditions"][0]["type"] == "Success"
            })?;
            ensure!(nodes.iter().all(|node| attached(node) == 1), "Success came too early");
            cluster.delete("timed");
            Ok(time)
        };
        let [bare, local, whole] = sampler.medians([&bare, &local, &whole])?;
        let work = format!("from {label} to enforced and reported");
        table.compare(&work, "ms", whole, 3.0 * bare + local, by_kubectl.then_some(1.0));
        table.state(&format!("bare round trip, by {label}"), "ms", bare, None);
        table.state("local apply", "ms", local, None);
    }
    Ok(())
}

/// The sandbox is there before the pod is selected or after, which are the two ways to a link.
pub fn pod(cluster: &Cluster, node: &Node, sampler: Sampler, table: &mut Table) -> Result<()> {
    let (slice, serial) = (Cgroup::slice(), Cell::new(0));
    let mut link = on("eth0");
    link["networkNamespaces"] = json!({ "pods": { "matchLabels": { "app": "web" } } });
    cluster.run("pods", &spec(&sandbox::file(sandbox::read_object("counter_tc")?)?, link));
    let time = |is_known: bool| {
        let name = format!("pod{}", serial.replace(serial.get() + 1));
        let label = if is_known { "web" } else { "other" };
        let mut pod = Pod::schedule(cluster, &slice, node, &format!("shop/{name}"), label, false);
        let wire = pod.network().at(Hook::Ingress);
        if !is_known {
            pod.start("main");
            pod.report();
        }
        std::thread::sleep(Duration::from_millis(100));
        let time = milliseconds(|| {
            if is_known {
                pod.start("main");
                pod.report();
            } else {
                pod.label("web");
            }
            wait_until("the pod has its program", || Ok(wire.attachments().len() == 1))
        });
        pod.delete();
        ip(&format!("netns delete {name}"));
        time
    };
    let [started, labelled] = sampler.medians([&|| time(true), &|| time(false)])?;
    table.state("from starting and reporting a pod's sandbox to its link", "ms", started, None);
    table.state("from labelling a running pod to its link", "ms", labelled, None);
    cluster.delete("pods");
    Ok(())
}
