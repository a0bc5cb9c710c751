//! What the node role holds.

use std::{thread, time::Duration};

use anyhow::Result;
use bpfapp_tests::kubernetes::{Cluster, Node};
use serde_json::json;

use super::{for_each, on, spec};
use crate::{process, sandbox, table::Table};

const APPLICATIONS: usize = 200;
const OTHER_PODS: usize = 5000;

pub fn measure(cluster: &Cluster, node: &Node, table: &mut Table) -> Result<()> {
    let read = |name| {
        thread::sleep(Duration::from_secs(2));
        let pid = node.sync.borrow().as_ref().map_or(0, |sync| sync.process().0);
        process::megabytes(pid, name)
    };
    let resident = || read("VmRSS");
    let object = sandbox::file(sandbox::read_object("counter_tc")?)?;
    let names: Vec<_> = (0..APPLICATIONS).map(|number| format!("app-{number}")).collect();
    node.patch(json!({ "metadata": { "labels": { "measured": "" } } }));
    let mut spec = spec(&object, on("wan0"));
    spec["nodeSelector"] = json!({ "matchLabels": { "measured": "" } });
    for name in &names {
        cluster.run(name, &spec);
    }
    let before = resident()?;
    table.state("node role with 200 applications: resident", "MB", before, Some(20.0));
    table.state("of that, anonymous", "MB", read("RssAnon")?, None);

    let api = cluster.api;
    for_each(OTHER_PODS, |number| {
        let spec = json!({ "nodeName": "elsewhere", "containers": [{ "name": "a", "image": "example.com/a" }] });
        api.create(
            "/api/v1/namespaces/shop/pods",
            &json!({ "metadata": { "name": format!("other-{number}") }, "spec": spec }),
        );
    });
    table.compare(
        "the same with 5,000 pods on other nodes, beside none",
        "MB",
        resident()?,
        before,
        Some(1.02),
    );
    node.kill_sync();
    node.start_sync();
    node.until_ready();
    table.state("the same after a restart", "MB", resident()?, Some(20.0));
    Ok(())
}
