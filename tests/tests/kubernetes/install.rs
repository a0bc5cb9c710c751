//! The CRDs, and what the install lets a node do.

use super::*;

const DEFINITIONS: &str = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";

#[test]
fn the_controller_installs_the_crds_and_upgrades_only_its_own() {
    let cluster = Cluster::install(ControlPlane::start(), "--without-crds");
    cluster.controller.take().unwrap().terminate();
    let [own, foreign] = ["clusterbpfapplications", "bpfapplications"]
        .map(|kind| format!("{DEFINITIONS}/{kind}.bpfman.io"));
    let current = cluster.api.get(&own)["spec"].take();
    let mut older = current.clone();
    older["versions"][0]["schema"]["openAPIV3Schema"]["description"] = "older".into();
    let aged = |labels| json!({ "metadata": { "labels": labels, "annotations": { "bpfapp.org/digest": "0" } }, "spec": { "versions": older["versions"] } });
    cluster.api.patch(&own, &aged(json!({})));
    let untouched = cluster.api.patch(&foreign, &aged(Value::Null));

    let controller = cluster.start_controller("second");
    eventually("it has looked at both", || controller.log().contains("left as it is"));
    assert_eq!(cluster.api.get(&own)["spec"], current);
    assert_eq!(cluster.api.get(&foreign)["spec"], untouched["spec"]);
}

#[test]
fn a_node_writes_only_its_own_states() {
    let cluster = Cluster::start();
    let [a, b] = cluster.nodes(["a", "b"]);
    cluster.run("app", &guard(1));
    let collection = "/apis/bpfman.io/v1alpha1/clusterbpfapplicationstates";
    let [own, others] = [&a, &b].map(|node| {
        format!("{collection}/{}", cluster.state(node, "app")["metadata"]["name"].as_str().unwrap())
    });
    let by = |node: Option<&str>, method: &str, path: &str, body: Value| {
        cluster.api.request_as_node(node, method, &format!("{path}?dryRun=All"), &body).0
    };
    let by_a = |method: &str, path: &str, body| by(Some("a"), method, path, body);
    let (count, of) = (
        json!({ "status": { "updateCount": 9 } }),
        |node: &str| json!({ "annotations": { "bpfapp.org/node": node } }),
    );
    let new = |node| json!({ "apiVersion": "bpfman.io/v1alpha1", "kind": "ClusterBpfApplicationState", "metadata": of(node).with(json!({ "name": "new" })) });
    eventually("the policy is in force", || {
        by_a("PATCH", &format!("{others}/status"), count.clone()) == 403
    });
    assert_eq!(by_a("PATCH", &format!("{own}/status"), count.clone()), 200);
    assert_eq!([by_a("POST", collection, new("a")), by_a("DELETE", &own, Value::Null)], [201, 200]);
    let refused = [
        by_a("POST", collection, new("b")),
        by_a("DELETE", &others, Value::Null),
        by_a("PATCH", &others, json!({ "metadata": of("a") })),
        by_a("PATCH", &own, json!({ "metadata": of("b") })),
        by_a("PATCH", &format!("{own}/status"), json!({ "status": { "node": "b" } })),
        by(None, "PATCH", &format!("{own}/status"), count),
        by_a("PATCH", &path_of("app"), json!({})),
        by_a("PATCH", &format!("{}/status", path_of("app")), json!({})),
        by_a("GET", "/api/v1/secrets", Value::Null),
    ];
    assert_eq!(refused, [403; 9]);

    // Its real tokens do name the node, and it goes on working under the policy.
    cluster.run("app", &guard(2));
    cluster.delete("app");
}
