//! What a change costs the API server.

use std::{thread, time::Duration};

use anyhow::Result;
use bpfapp_api::Digest;
use bpfapp_tests::{
    eventually,
    kubernetes::{Api, Cluster, Node, path_of},
};
use serde_json::{Value, json};

use super::{for_each, on, spec};
use crate::{sandbox, table::Table};

const ALL_NODES: usize = 500;
const STATES: &str = "/apis/bpfman.io/v1alpha1/clusterbpfapplicationstates";
const NAME: &str = "counted";

pub fn count(cluster: &Cluster, real: &[Node], table: &mut Table) -> Result<()> {
    let (api, object) = (cluster.api, sandbox::file(sandbox::read_object("counter_tc")?)?);
    let few = life(cluster, &real[0], &spec(&object, on("wan0")), 0);
    let simulated = ALL_NODES - real.len();
    for_each(simulated, |number| {
        api.create("/api/v1/nodes", &json!({ "metadata": { "name": node_name(number) } }));
        api.patch(
            &format!("/api/v1/nodes/{}", node_name(number)),
            &json!({ "spec": { "taints": null } }),
        );
    });
    let many = life(cluster, &real[0], &spec(&object, on("wan0")), simulated);
    for_each(simulated, |number| api.delete(&format!("/api/v1/nodes/{}", node_name(number))));

    for ((change, few), many) in ["create", "change", "delete"].into_iter().zip(few).zip(many) {
        table.state(&format!("writes to {change}, at 3 nodes"), "", few, None);
        let work =
            format!("writes to {change}, at 500 nodes, beside as many for each node as at 3");
        table.compare(
            &work,
            "",
            many,
            (few * ALL_NODES as f64 / real.len() as f64).round(),
            Some(1.0),
        );
    }
    Ok(())
}

fn node_name(number: usize) -> String {
    format!("simulated-{number}")
}

fn state_name(number: usize) -> String {
    format!(
        "{NAME}-{}",
        &Digest::of(format!("{NAME}/{}", node_name(number)).as_bytes()).short()[..12]
    )
}

/// As a node would, under its account and the admission policy.
fn write_as(api: Api, number: usize, method: &str, path: &str, body: &Value) {
    let (code, answer) = api.request_as_node(Some(&node_name(number)), method, path, body);
    assert!(code < 300, "{method} {path}: {answer}");
}

/// The writes for an application's creation, a change and its deletion.
fn life(cluster: &Cluster, model: &Node, spec: &Value, simulated: usize) -> [f64; 3] {
    let api = cluster.api;
    let written = || cluster.writes().iter().filter(|write| write.resource != "leases").count();
    let counting = |work: &dyn Fn()| {
        let before = written();
        work();
        thread::sleep(Duration::from_secs(1));
        (written() - before) as f64
    };
    let report = |spec: &Value, is_first: bool| {
        cluster.declare(NAME, spec);
        cluster.until_on(model, NAME, "Success", &[]);
        let model = cluster.state(model, NAME);
        for_each(simulated, |number| {
            let (mut state, node) = (model.clone(), json!(node_name(number)));
            let metadata = &mut state["metadata"];
            (metadata["name"], metadata["resourceVersion"]) =
                (state_name(number).into(), Value::Null);
            metadata["labels"]["kubernetes.io/hostname"] = node.clone();
            metadata["annotations"]["bpfapp.org/node"] = node.clone();
            state["status"]["node"] = node;
            let status = json!({ "status": state["status"].take() });
            if is_first {
                write_as(api, number, "POST", STATES, &state);
            }
            write_as(
                api,
                number,
                "PATCH",
                &format!("{STATES}/{}/status", state_name(number)),
                &status,
            );
        });
        let ready = cluster.until(NAME, "Success", &[])["nodes"]["ready"].clone();
        assert_eq!(ready, simulated + 3);
    };
    let mut changed = spec.clone();
    changed["programs"][0]["tcx"]["links"][0]["priority"] = 1.into();
    let delete = || {
        api.delete(&path_of(NAME));
        for_each(simulated, |number| {
            let path = format!("{STATES}/{}", state_name(number));
            write_as(api, number, "PATCH", &path, &json!({ "metadata": { "finalizers": null } }));
            write_as(api, number, "DELETE", &path, &Value::Null);
        });
        eventually("it has gone", || api.get(&path_of(NAME)).is_null());
    };
    [counting(&|| report(spec, true)), counting(&|| report(&changed, false)), counting(&delete)]
}
