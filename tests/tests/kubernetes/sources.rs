//! What an application takes from other objects.

use bpfapp_tests::registry::Registry;

use super::*;

fn firewall(cluster: &Cluster) -> Value {
    let object = config_map_of(cluster, "default", &paths::example("firewall"));
    json!({ "nodeSelector": {}, "byteCode": object, "programs": [{ "name": "firewall" }] })
}

#[test]
fn entries_follow_a_config_map_that_nodes_may_read_only_while_it_is_named() {
    let cluster = Cluster::start();
    let [a] = cluster.nodes(["a"]);
    let may_read = |kind: &str, name: &str| {
        let list = format!(
            "--kubeconfig {} -n default get {kind} --field-selector metadata.name={name}",
            a.kubeconfig.display()
        );
        cluster.kubectl(&list).code == Some(0)
    };
    let path = "/api/v1/namespaces/default/configmaps";
    cluster.api.create(
        path,
        &json!({ "metadata": { "name": "lists" }, "data": { "bad": "192.0.2.0/24" } }),
    );
    assert!(!may_read("configmaps", "lists"));
    let blocked = json!({
        "entriesFrom": { "namespace": "default", "name": "lists", "key": "bad" },
        "entries": [{ "key": "203.0.113.0/24" }], "defaultValue": 1, "maxEntries": 8,
    });
    let spec = firewall(&cluster)
        .with(json!({ "maps": { "blocked": blocked, "packets": { "metric": "counter" } } }));
    cluster.run("app", &spec);
    assert!(
        may_read("configmaps", "lists")
            && !may_read("configmaps", "other")
            && !may_read("secrets", "lists")
    );
    let (map, loaded) =
        (a.map("app", "blocked"), a.status("app").program("firewall")["id"].clone());
    assert_eq!((map.keys().len(), map.max_entries()), (2, 8));
    for (text, count) in [("192.0.2.0/24\n198.51.100.7", 3), ("", 1)] {
        cluster.api.patch(&format!("{path}/lists"), &json!({ "data": { "bad": text } }));
        eventually("the map follows", || map.keys().len() == count);
    }
    assert_eq!(a.status("app").program("firewall")["id"], loaded);
    cluster.api.delete(&format!("{path}/lists"));
    cluster.until("app", "Error", &["no ConfigMap default/lists"]);
    assert_eq!(a.map("app", "blocked").id(), map.id());

    files::put(a.path("etc/bpfapp/daemon.toml"), "metrics_address = '198.18.1.2:9435'");
    a.ctl("reload").succeeds();
    cluster
        .kubectl("--server http://198.18.1.2:9435 get --raw /metrics")
        .says(&["ebpf_packets_passed_total{application=\"k8s_app\""]);
    cluster.delete("app");
    eventually("access ends", || !may_read("configmaps", "lists"));
}

#[test]
fn maps_are_shared_with_the_one_selected_owner() {
    let cluster = Cluster::start();
    let [a] = cluster.nodes(["a"]);
    let label = |name| {
        drop(
            cluster
                .api
                .patch(&path_of(name), &json!({ "metadata": { "labels": { "role": "owner" } } })),
        )
    };
    let selector = json!({ "mapOwnerSelector": { "matchLabels": { "role": "owner" } } });
    cluster.declare("user", &guard(2).with(selector.clone()));
    cluster.until("user", "Pending", &["matches no application"]);
    cluster.run("owner", &guard(1));
    label("owner");
    cluster.until("user", "Success", &[]);
    assert!(a.wire.probe(OPEN).is_some());
    assert_eq!(a.map("owner", "hits").number(OPEN.into()), 2);

    // It has none of the owner's maps, and the owner none of its.
    cluster.run("stranger", &firewall(&cluster).with(selector));
    label("stranger");
    cluster.until("user", "Error", &["matches both owner and stranger"]);
    assert_eq!(a.wire.trail(), [1, 2]);
}

#[test]
fn an_image_is_pulled_with_a_secret() {
    let cluster = Cluster::start();
    let [a] = cluster.nodes(["a"]);
    let registry = within("a", || {
        Registry::start().push(&paths::fixture("guard"), "guard:1");
        Registry::start_with_password()
    });
    let secrets = "/api/v1/namespaces/default/secrets";
    let pulled_with = |name: &str, policy: &str| {
        let secret = json!({ "namespace": "default", "name": name });
        let image = json!({ "url": registry.image("guard:1"), "imagePullSecret": secret, "imagePullPolicy": policy });
        cluster.declare("app", &guard(1).with(json!({ "byteCode": { "image": image } })));
    };
    let login = |password| json!({ registry.address.to_string(): { "username": "user", "password": password } });
    let current =
        |password| json!({ ".dockerconfigjson": json!({ "auths": login(password) }).to_string() });
    for (name, kind, data) in [
        ("opaque", "Opaque", current(registry::PASSWORD)),
        ("new", "kubernetes.io/dockerconfigjson", current("wrong")),
        (
            "other",
            "kubernetes.io/dockerconfigjson",
            json!({ ".dockerconfigjson": registry::login("example.com", "x").to_string() }),
        ),
        (
            "old",
            "kubernetes.io/dockercfg",
            json!({ ".dockercfg": login(registry::PASSWORD).to_string() }),
        ),
    ] {
        cluster.api.create(
            secrets,
            &json!({ "metadata": { "name": name }, "type": kind, "stringData": data }),
        );
    }
    for (secret, policy, words) in [
        ("absent", "Always", "no Secret default/absent"),
        ("opaque", "Always", "has the type Opaque"),
        ("old", "Never", "never"),
        ("other", "Always", "no auth.json has a login"),
        ("new", "IfNotPresent", "the login in"),
    ] {
        pulled_with(secret, policy);
        cluster.until("app", "Error", &[words]);
    }
    assert!(a.wire.is_bare());
    cluster
        .api
        .patch(&format!("{secrets}/new"), &json!({ "stringData": current(registry::PASSWORD) }));
    cluster.until("app", "Success", &[]);
    assert_eq!(a.wire.trail(), [1]);

    cluster.delete("app");
    pulled_with("old", "Always");
    cluster.until("app", "Success", &[]);
    assert_eq!(a.files().iter().filter(|file| file.ends_with("auth.json")).count(), 1);
}

#[test]
fn the_version_that_runs_follows_its_entries_whatever_holds_up_the_declared_one() {
    let cluster = Cluster::start();
    let nodes = cluster.nodes(["a", "b"]);
    let path = "/api/v1/namespaces/default/configmaps";
    cluster.api.create(path, &json!({ "metadata": { "name": "lists" }, "data": { "bad": "" } }));
    let put = |text: &str| {
        cluster.api.patch(&format!("{path}/lists"), &json!({ "data": { "bad": text } }))
    };
    let both_follow = |count| {
        put(&(0..count).map(|host| format!("192.0.2.{host}\n")).collect::<String>());
        eventually("both maps follow", || {
            nodes.iter().all(|node| node.map("app", "blocked").keys().len() == count)
        });
    };
    let place = json!({ "namespace": "default", "name": "lists", "key": "bad" });
    let spec = firewall(&cluster).with(json!({
        "maps": { "blocked": { "entriesFrom": place, "defaultValue": 1 } },
        "rollout": { "maxUnavailable": 1 },
    }));
    cluster.run("app", &spec);
    cluster.api.delete(&format!("{path}/firewall"));
    cluster.until("app", "Error", &["no ConfigMap default/firewall"]);
    both_follow(1);

    // One node refuses it and the other is queued. It names the ConfigMap no more.
    cluster.declare("app", &staged(1).with(broken()));
    cluster.until("app", "Error", &["halted", "invalid mem access"]);
    both_follow(2);
    nodes.iter().for_each(restart_sync);
    both_follow(3);
    put("nonsense");
    throughout(QUIET / 2, "bad entries change nothing", || {
        nodes.iter().all(|node| node.map("app", "blocked").keys().len() == 3)
    });
    both_follow(4);

    cluster.run("app", &guard(1));
    let roles = "/apis/rbac.authorization.k8s.io/v1/namespaces/default/roles";
    eventually("access ends", || cluster.api.list(roles).is_empty());
}
