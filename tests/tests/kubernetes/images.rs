//! Tags that move, and pulls that take a while.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use bpfapp_tests::registry::{self, Registry, Request};

use super::*;

/// A registry on the loopback of node `a`, behind a server that can hold back its answers.
struct Images {
    registry: Registry,
    front: registry::Server,
    is_stalled: Arc<AtomicBool>,
}

impl Images {
    fn start() -> Self {
        within("a", || {
            let (registry, is_stalled) = (Registry::start(), Arc::<AtomicBool>::default());
            let (address, stall) = (registry.address, is_stalled.clone());
            let front = registry::Server::start("127.0.0.1:5001", move |request: &Request| {
                eventually("the stall ends", || !stall.load(Ordering::Relaxed));
                request.send(address)
            });
            Self { registry, front, is_stalled }
        })
    }

    /// `guard` stamps 1, and `guard_v2` stamps 2.
    fn push(&self, fixture: &str) {
        within("a", || self.registry.push(&paths::fixture(fixture), "guard:latest"));
    }

    fn stall(&self, is_stalled: bool) {
        self.is_stalled.store(is_stalled, Ordering::Relaxed);
    }

    fn requests(&self) -> usize {
        self.front.requests("").len()
    }

    fn pulled(&self, tag: &str, policy: &str) -> Value {
        let url = self.front.image(&format!("guard:{tag}"));
        json!({ "globals": null, "byteCode": { "image": { "url": url, "imagePullPolicy": policy } } })
    }
}

/// On `wan0` and in every pod.
fn with_pods(cluster: &Cluster) -> Value {
    cluster.namespace("shop", false);
    let links = [on("wan0"), on("eth0").with(json!({ "networkNamespaces": { "pods": {} } }))];
    staged(1).with(json!({ "programs": [{ "name": "guard_xdp", "xdp": { "links": links } }] }))
}

#[test]
fn only_a_new_generation_follows_a_tag() {
    let cluster = Cluster::start();
    let [a] = cluster.nodes(["a"]);
    let (images, slice, mut pods) = (Images::start(), Cgroup::slice(), Vec::new());
    let spec = with_pods(&cluster).with(images.pulled("latest", "Always"));
    images.push("guard");
    cluster.run("app", &spec);
    images.push("guard_v2");
    let requests = images.requests();
    let mut start_pod = |name| {
        let mut pod = Pod::schedule(&cluster, &slice, &a, name, "web", false);
        pod.run().until_trail(&[1]);
        pods.push(pod);
        throughout(QUIET / 2, "the old object runs", || a.wire.trail() == [1]);
        assert_eq!(images.requests(), requests);
    };
    start_pod("shop/first");
    a.daemon.take();
    a.start_daemon();
    restart_sync(&a);
    start_pod("shop/second");

    cluster.controller.take().unwrap().terminate();
    cluster.declare("app", &spec.with(json!({ "rollout": { "maxUnavailable": 2 } })));
    cluster.until_on(&a, "app", "Pending", &["turn"]);
    start_pod("shop/third");
    let _controller = cluster.start_controller("second");
    cluster.until("app", "Success", &[]);
    assert_eq!(a.wire.trail(), [2]);
}

#[test]
fn a_trial_lasts_until_the_pull_ends_and_goes_back_to_the_digest_that_ran() {
    let cluster = Cluster::start();
    let [a] = cluster.nodes(["a"]);
    let images = Images::start();
    images.push("guard");
    cluster.run("app", &staged(1).with(images.pulled("latest", "IfNotPresent")));
    images.push("guard_v2");
    images.stall(true);
    cluster.declare("app", &staged(1).with(images.pulled("latest", "Always")));
    cluster.until_on(&a, "app", "Pending", &["pulling"]);
    std::thread::sleep(QUIET);
    cluster.kill_api_server();
    images.stall(false);
    a.wire.until_trail(&[2]);
    a.wire.until_trail(&[1]);
    cluster.start_api_server();
    restart_sync(&a);
    assert_eq!(cluster.until_on(&a, "app", "Error", &["is refused"])["runningGeneration"], 1);
    assert_eq!(a.wire.trail(), [1]);
}

#[test]
fn pods_that_start_meanwhile_do_not_restart_the_pull_of_an_upgrade() {
    let cluster = Cluster::start();
    let [a] = cluster.nodes(["a"]);
    let (images, slice) = (Images::start(), Cgroup::slice());
    let spec = with_pods(&cluster);
    cluster.run("app", &spec);
    images.push("guard_v2");
    images.stall(true);
    cluster.declare("app", &spec.with(images.pulled("latest", "Always")));
    eventually("the pull has begun", || images.requests() == 1);
    let pods = ["shop/first", "shop/second"].map(|name| {
        let mut pod = Pod::schedule(&cluster, &slice, &a, name, "web", false);
        let wire = pod.run();
        wire.until_trail(&[1]);
        (pod, wire)
    });
    throughout(QUIET, "it is the same pull", || images.requests() == 1);
    images.stall(false);
    cluster.until("app", "Success", &[]);
    assert!(pods.iter().all(|(_, wire)| wire.trail() == [2]));
}

#[test]
fn a_kernel_mapping_without_a_secret_pulls_with_the_nodes_login() {
    let cluster = Cluster::start();
    let [a] = cluster.nodes(["a"]);
    let registry = within("a", || {
        Registry::start().push(&paths::fixture("guard"), "guard:1");
        Registry::start_with_password()
    });
    let login = |host: &str| registry::login(host, registry::PASSWORD).to_string();
    files::put(a.path("etc/bpfapp/auth.json"), login(&registry.address.to_string()));
    let secret = json!({
        "metadata": { "name": "other" }, "type": "kubernetes.io/dockerconfigjson",
        "stringData": { ".dockerconfigjson": login("127.0.0.1:5001") },
    });
    cluster.api.create("/api/v1/namespaces/default/secrets", &secret);
    let secret = json!({ "namespace": "default", "name": "other" });
    let default = json!({ "image": { "url": "127.0.0.1:5001/guard", "imagePullSecret": secret } });
    let mapping =
        json!({ "regexp": ".", "byteCode": { "image": { "url": registry.image("guard:1") } } });
    cluster.run("app", &guard(1).with(json!({ "byteCode": default, "kernelMappings": [mapping] })));
    assert_eq!(a.wire.trail(), [1]);
}
