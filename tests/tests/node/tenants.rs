//! What a namespaced application, and a pod of its namespace, cannot reach.

use serde_json::json;

use crate::{
    cluster::{Cluster, slowly},
    pods::pod,
};

pub fn a_tenant_gets_neither_the_hosts_network_nor_foreign_maps(cluster: &Cluster) {
    cluster.kubectl("create namespace acme");
    cluster.kubectl("label namespace acme bpfapp.org/applications=allowed");
    cluster.kubectl("-n acme wait --for create serviceaccount/default");
    let [inside, mut on_host, mut curious] =
        ["inside", "on-host", "curious"].map(|name| pod("acme", name, &["main"]));
    on_host["spec"]["hostNetwork"] = true.into();
    let attributes =
        json!({ "csi.bpfman.io/program": "pod-counter", "csi.bpfman.io/maps": "xdp_traffic" });
    let volume = json!({ "driver": "csi.bpfman.io", "volumeAttributes": attributes });
    curious["spec"]["volumes"] = json!([{ "name": "maps", "csi": volume }]);
    curious["spec"]["containers"][0]["volumeMounts"] =
        json!([{ "name": "maps", "mountPath": "/m" }]);
    [inside, on_host, curious].iter().for_each(|pod| cluster.apply(pod));
    cluster.ready("acme", "inside");
    cluster.ready("acme", "on-host");

    let everything = json!({
        "interfaceSelector": { "interfaces": ["/^e/"] }, "networkNamespaces": { "pods": {} },
    });
    let programs = json!([{ "name": "count_xdp", "xdp": { "links": [everything] } }]);
    cluster.declare(Some("acme"), "all", "counter", json!({ "programs": programs }));
    // The kernel marks an interface that has an XDP program: here, those of `web` and `inside`.
    slowly("its own pod has the program", || {
        cluster.shell("ip -all netns exec ip link").matches("prog/xdp").count() == 2
    });
    let on_node = cluster.shell("ip link");
    assert!(!on_node.contains("xdp"), "{on_node}");

    slowly("the volume is refused", || {
        let events = cluster.kubectl("-n acme events --for pod/curious");
        events.contains("PermissionDenied") && events.contains("allowedNamespaces")
    });
}
