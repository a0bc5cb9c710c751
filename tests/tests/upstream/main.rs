//! bpfman-operator's own CRDs and samples, from the directory that `BPFAPP_UPSTREAM` names.

mod in_guest;

use std::{env, path::PathBuf, time::Duration};

use bpfapp_tests::{kubernetes::*, registry::Registry, *};
use serde_json::{Value, json};

/// The hooks that only a guest may try.
const IN_GUEST: [&str; 4] = ["KProbe", "KRetProbe", "FEntry", "FExit"];

fn upstream(part: &str) -> PathBuf {
    let path = PathBuf::from(env::var_os("BPFAPP_UPSTREAM").unwrap_or_default()).join(part);
    assert!(path.exists(), "no {}: set BPFAPP_UPSTREAM", path.display());
    path
}

fn sample(cluster: &Cluster, name: &str) -> Value {
    let path = upstream(&format!("samples/bpfman.io_v1alpha1_{name}.yaml"));
    cluster.kubectl(&format!("create --dry-run=client -o json -f {}", path.display())).json()
}

/// The controller installs our CRDs, unless theirs are there.
fn start(with_upstream_crds: bool) -> Cluster {
    let plane = ControlPlane::start();
    if with_upstream_crds {
        plane.kubectl(&format!("create -f {}", upstream("crds").display())).succeeds();
    }
    Cluster::install(plane, "--without-crds")
}

#[test]
fn every_sample_applies_to_our_crds_and_loses_no_field() {
    let cluster = Cluster::start();
    cluster.namespace("acme", true);
    let samples = files::list(upstream("samples"));
    assert_eq!(samples.len(), 7);
    for sample in samples {
        let apply =
            format!("apply --validate=strict -f {}", upstream("samples").join(sample).display());
        assert_eq!(cluster.kubectl(&apply).succeeds().stderr, "");
    }
    // With no node, this says that each spec could be read.
    for name in ["", "-netns", "-if-dicovery"].map(|it| format!("clusterbpfapplication-sample{it}"))
    {
        cluster.until(&name, "Success", &[]);
    }
    cluster.until("acme/bpfapplication-sample", "Success", &[]);
}

fn the_samples_run(with_upstream_crds: bool) {
    let cluster = start(with_upstream_crds);
    let [node] = cluster.nodes(["a"]);
    let slice = Cgroup::slice();
    cluster.namespace("acme", true);
    let mut pod = Pod::schedule(&cluster, &slice, &node, "acme/target", "test-target", false);
    let wire = pod.run();
    let (_registry, image) = within("a", || {
        let registry = Registry::start();
        let image = registry.push(&paths::fixture("sample"), "sample:1");
        (registry, image)
    });
    ip("link add peer-veth0 up type veth peer name veth0 netns a");
    ip("-n a link set veth0 up");
    let discovered = Wire::open(Some("a"), "veth0", "peer-veth0");

    let through = |wire: &Wire, hook| wire.at(hook).open_trail();
    let checks: [(&str, &dyn Fn(Report)); 5] = [
        ("bpfapplication", &|state| {
            assert_eq!(through(&wire, Hook::Xdp), [1, 1]);
            assert_eq!(state.links("uprobe_test")[0]["linkStatus"], "Attached");
        }),
        ("clusterbpfapplication", &|state| {
            assert_eq!(state.links("tc_pass_test")[0]["interfaceName"], "eth0");
            assert_eq!(state.links("tracepoint_test")[0]["linkStatus"], "Attached");
            assert_eq!(within("a", || kernel::attachments("eth0", Hook::Xdp)).len(), 1);
        }),
        ("clusterbpfapplication_netns", &|_| assert_eq!(through(&wire, Hook::Egress), [7])),
        ("clusterbpfapplication_no_links", &|state| {
            assert_eq!(state["programs"].as_array().unwrap().len(), 6)
        }),
        ("clusterbpfapplication_with_intf_discovery", &|_| {
            assert_eq!(through(&discovered, Hook::Xdp), [1, 1]);
            assert_eq!(through(&wire, Hook::Xdp), [1]);
        }),
    ];
    for (file, check) in checks {
        let mut sample = sample(&cluster, file);
        sample["spec"]["byteCode"]["image"]["url"] = image.as_str().into();
        let programs = sample["spec"]["programs"].as_array_mut().unwrap();
        programs.retain(|program| !IN_GUEST.iter().any(|kind| program["type"] == *kind));
        let name = ["namespace", "name"].map(|part| sample["metadata"][part].as_str());
        let name = name.into_iter().flatten().collect::<Vec<_>>().join("/");
        cluster.apply(&sample).succeeds();
        cluster.until(&name, "Success", &[]);
        check(cluster.until_on(&node, &name, "Success", &[]));

        // The fields that the server drops are not written again and again.
        std::thread::sleep(Duration::from_millis(300));
        let count = || cluster.writes().iter().filter(|write| write.resource != "leases").count();
        let written = count();
        node.patch(json!({ "metadata": { "labels": { "last": file } } }));
        throughout(Duration::from_secs(1), "nothing is written", || count() == written);

        cluster.api.patch(&path_of(&name), &json!({ "spec": { "globalData": { "absent": [1] } } }));
        cluster.until(&name, "Error", &["no global"]);
        cluster.delete(&name);
        assert_eq!(cluster.states(&name), [Value::Null; 0]);
    }
    let invalid: Vec<_> =
        cluster.writes().into_iter().filter(|it| !matches!(it.code, ..300 | 409)).collect();
    assert!(invalid.is_empty(), "{invalid:?}");
    let ours = cluster.kubectl("get crds -l app.kubernetes.io/managed-by=bpfapp -o name").stdout;
    assert_eq!(ours.is_empty(), with_upstream_crds);
}

cases!(the_samples_run: under_their_own_crds = true, under_ours = false);
