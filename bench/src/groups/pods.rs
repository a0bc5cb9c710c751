//! What one more pod costs a node, by how many it has.

use std::{cell::Cell, thread, time::Instant};

use anyhow::{Result, anyhow};
use bpfapp_tests::{
    Cgroup, Hook, Wire, ip,
    kubernetes::{Cluster, Pod},
};
use serde_json::json;

use crate::{
    sampling::{Sampler, milliseconds, wait_until},
    sandbox,
    table::Table,
};

/// The last is one short of a kubelet's default limit.
const NEIGHBOURS: [usize; 3] = [0, 30, 109];

pub fn run(sampler: Sampler) -> Result<Table> {
    // The cluster moves its thread into namespaces of its own.
    let outcome = thread::scope(|scope| scope.spawn(|| measure(sampler)).join());
    outcome.map_err(|_| anyhow!("the cluster has failed"))?
}

fn measure(sampler: Sampler) -> Result<Table> {
    let mut table = Table::new(
        "Pods",
        "From reporting a pod's sandbox, which has just started, until the kernel has a TCX program \
         in it. One application selects all the pods of one node. A pod is a process in a cgroup and \
         a network namespace. The baseline is the same report's way to a bare watch.",
    );
    let cluster = Cluster::start();
    let [node] = cluster.nodes(["a"]);
    cluster.namespace("shop", false);
    let link = json!({
        "direction": "Ingress",
        "interfaceSelector": { "interfaces": ["eth0"] },
        "networkNamespaces": { "pods": {} },
    });
    let object = sandbox::file(sandbox::read_object("counter_tc")?)?;
    let programs = json!([{ "name": "member", "tcx": { "links": [link] } }]);
    let spec = json!({ "nodeSelector": {}, "byteCode": { "path": object }, "programs": programs });
    cluster.run("pods", &spec);

    let (slice, serial) = (Cgroup::slice(), Cell::new(0));
    let schedule = || {
        let name = format!("pod{}", serial.replace(serial.get() + 1));
        let pod = Pod::schedule(&cluster, &slice, &node, &format!("shop/{name}"), "web", false);
        let wire = pod.network().at(Hook::Ingress);
        (name, pod, wire)
    };
    let attached = |wire: &Wire| wait_until("it is attached", || Ok(wire.attachments().len() == 1));
    let time = |until_attached: bool| {
        let (name, mut pod, wire) = schedule();
        let mut watch = cluster.api.watch("/api/v1/namespaces/shop/pods");
        let mut starting = 0.0;
        let time = milliseconds(|| {
            let start = Instant::now();
            pod.start("main");
            starting = start.elapsed().as_secs_f64() * 1e3;
            pod.report();
            watch.until(|event| event["object"]["status"]["phase"] == "Running");
            if until_attached { attached(&wire) } else { Ok(()) }
        })?;
        pod.delete();
        ip(&format!("netns delete {name}"));
        Ok(time - starting)
    };

    let mut neighbours = Vec::new();
    for count in NEIGHBOURS {
        while neighbours.len() < count {
            let (_, mut pod, wire) = schedule();
            pod.start("main");
            pod.report();
            attached(&wire)?;
            neighbours.push(pod);
        }
        let [ours, bare] = sampler.medians([&|| time(true), &|| time(false)])?;
        table.compare(&format!("beside {count} other pods"), "ms", ours, bare, None);
    }
    Ok(table)
}
