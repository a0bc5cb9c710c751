//! What a namespaced application may not borrow from the node.

use bpfapp_tests::registry::Registry;

use super::*;

#[test]
fn a_tenant_chooses_no_mode_hides_no_type_and_has_not_the_nodes_logins() {
    let cluster = Cluster::start();
    let [a] = cluster.nodes(["a"]);
    cluster.namespace("shop", true);
    let refuses = |object: &Value, program: Value, words: &[&str]| {
        let spec = json!({ "nodeSelector": {}, "byteCode": object, "programs": [program] });
        cluster.declare("shop/app", &spec);
        assert_eq!(cluster.until_on(&a, "shop/app", "Error", words)["programs"], json!([]));
    };
    let hooks = config_map_of(&cluster, "shop", &paths::fixture("socket_hooks"));
    let in_pods = json!({ "links": [{ "pods": { "pods": {} } }] });
    refuses(
        &hooks,
        json!({ "name": "on_flow", "cgroup": in_pods }),
        &["has the type flow_dissector"],
    );
    refuses(&hooks, json!({ "name": "on_lookup", "cgroup": in_pods }), &["has the type sk_lookup"]);
    refuses(&hooks, json!({ "name": "on_netfilter" }), &["has the type netfilter"]);
    let link = on("eth0").with(json!({ "networkNamespaces": { "pods": {} }, "mode": "Generic" }));
    refuses(
        &hooks,
        json!({ "name": "a", "xdp": { "links": [link] } }),
        &["cannot choose XDP's mode"],
    );

    let registry = within("a", || {
        Registry::start().push(&paths::fixture("guard"), "guard:1");
        Registry::start_with_password()
    });
    let login = registry::login(registry.address, registry::PASSWORD);
    let file = a.path("etc/bpfapp/auth.json");
    files::put(&file, login.to_string());
    std::fs::set_permissions(file, std::os::unix::fs::PermissionsExt::from_mode(0o600)).unwrap();
    let image = json!({ "image": { "url": registry.image("guard:1") } });
    refuses(&image, json!({ "name": "guard_xdp" }), &["no auth.json has a login"]);
    cluster.run("app", &guard(1).with(json!({ "byteCode": image })));
}
