//! `bpfapp-sync`, on the tests' cluster: a real API server, and nodes in network namespaces.

mod latency;
mod memory;
mod writes;

use std::{path::Path, thread};

use anyhow::{Result, anyhow};
use bpfapp_tests::kubernetes::Cluster;
use serde_json::{Value, json};

use crate::{sampling::Sampler, table::Table};

pub fn run(sampler: Sampler) -> Result<Table> {
    let mut table = Table::new(
        "Kubernetes",
        "etcd, the API server, the controller and three nodes share this machine. An application is \
         one TCX program. The baseline for an apply is a bare round trip, from creating a ConfigMap \
         with the same client to its watch event, taken three times, plus `bpfappctl apply` on one \
         node. Memory and writes are single readings. Writes are from the audit log, less lease \
         renewals; all but three of 500 nodes are simulated, by repeating a real node's writes.",
    );
    // The cluster moves its thread into namespaces of its own.
    let measure = || {
        let cluster = Cluster::start();
        let nodes = cluster.nodes(["a", "b", "c"]);
        cluster.namespace("shop", false);
        latency::apply(&cluster, &nodes, sampler, &mut table)?;
        latency::pod(&cluster, &nodes[0], sampler, &mut table)?;
        writes::count(&cluster, &nodes, &mut table)?;
        memory::measure(&cluster, &nodes[0], &mut table)
    };
    let outcome = thread::scope(|scope| scope.spawn(measure).join());
    outcome.map_err(|_| anyhow!("the cluster has failed"))?.map(|()| table)
}

/// The counter, with one link.
fn spec(object: &Path, mut link: Value) -> Value {
    link["direction"] = "Ingress".into();
    json!({
        "nodeSelector": {},
        "byteCode": { "path": object },
        "programs": [{ "name": "member", "tcx": { "links": [link] } }],
    })
}

fn on(interface: &str) -> Value {
    json!({ "interfaceSelector": { "interfaces": [interface] } })
}

/// Does `work` for each number, a few at a time.
fn for_each(count: usize, work: impl Fn(usize) + Sync) {
    const AT_ONCE: usize = 8;
    thread::scope(|scope| {
        for first in 0..AT_ONCE {
            let work = &work;
            scope.spawn(move || (first..count).step_by(AT_ONCE).for_each(work));
        }
    });
}
