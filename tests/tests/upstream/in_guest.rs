//! All ten program types, on a node that is a guest.

use std::{process::Command, time::Instant};

use super::*;

const NODE: &str = "198.18.0.2";
const NAME: &str = "clusterbpfapplication-sample";
const BOOT: Duration = Duration::from_secs(180);

const SCRIPT: &str = r#"
    modprobe virtio_net
    ip link set eth0 up
    ip address add "$1/24" dev eth0
    printenv BPFAPP_KUBECONFIG >/run/kubeconfig
    PATH=$0:$PATH
    bpfappd &
    KUBECONFIG=/run/kubeconfig bpfapp-sync node --node-name guest &
    while sleep 2; do
        touch /tmp/file && rm /tmp/file
        bpfappctl map get "k8s_$2" .bss fired | tr -d ' '
    done
"#;

#[test]
fn the_main_sample_is_loaded_and_then_attached_under_their_crds() {
    let cluster = start(true);
    ip("tuntap add tap0 mode tap");
    ip("link set tap0 up");
    ip(&format!("route add {NODE} dev tap0"));
    let status = json!({ "addresses": [{ "type": "InternalIP", "address": NODE }] });
    cluster
        .api
        .create("/api/v1/nodes", &json!({ "metadata": { "name": "guest" }, "status": status }));
    cluster.api.patch("/api/v1/nodes/guest", &json!({ "spec": { "taints": null } }));
    let kubeconfig = cluster.kubeconfig("bpfapp", "bpfapp-node", Some("guest"));
    let flat = cluster
        .kubectl(&format!("--kubeconfig {} config view --raw --flatten", kubeconfig.display()));
    let mut guest = Command::new(paths::work_tree().join("scripts/guest"));
    guest.env("TMPDIR", cluster.path("")).env("BPFAPP_KUBECONFIG", flat.stdout);
    guest.args(["--tap", "tap0", "6.12", "bash", "-c", SCRIPT]);
    guest.arg(paths::program("bpfappd").parent().unwrap()).args([NODE, NAME]);
    let mut guest = Server::start(&mut guest, &cluster.path("guest.log"));

    let mut run = |file| {
        let mut sample = sample(&cluster, file);
        sample["spec"]["byteCode"] = json!({ "path": paths::fixture("sample") });
        cluster.apply(&sample).succeeds();
        let (generation, start) =
            (cluster.api.get(&path_of(NAME))["metadata"]["generation"].take(), Instant::now());
        while !cluster
            .states(NAME)
            .iter()
            .any(|it| it["status"]["conditions"][0]["observedGeneration"] == generation)
        {
            assert!(guest.is_running() && start.elapsed() < BOOT, "the guest does not report");
            std::thread::sleep(Duration::from_millis(250));
        }
        cluster.until(NAME, "Success", &[]);
        Report(cluster.states(NAME)[0]["status"].take())
    };
    let ids = |state: &Report| {
        Vec::from_iter(
            state["programs"]
                .as_array()
                .unwrap()
                .iter()
                .map(|it| it["programId"].as_u64().unwrap()),
        )
    };
    let loaded = ids(&run("clusterbpfapplication_no_links"));
    assert_eq!(loaded.len(), 10);
    let attached = run("clusterbpfapplication");
    assert_eq!(ids(&attached), loaded, "links reloaded a program");
    for kind in IN_GUEST {
        assert_eq!(
            attached.links(&format!("{}_test", kind.to_lowercase()))[0]["linkStatus"],
            "Attached"
        );
    }
    eventually("each has run", || guest.log().contains("[1,1,1,1]"));
}
