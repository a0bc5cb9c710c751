use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::from_value;

use super::*;
use crate::cluster::Pod;

/// The drop-in of a spec with these fields, on a node with one pod in each of two namespaces.
fn drop_in(namespace: Option<&str>, fields: Value) -> Result<Value, String> {
    pinned(namespace, fields, None)
}

fn pinned(namespace: Option<&str>, fields: Value, image: Option<&str>) -> Result<Value, String> {
    let image = image.map(|image| image.parse().unwrap());
    let mut spec = json!({ "nodeSelector": {}, "byteCode": { "image": { "url": "example.com/a" } }, "programs": [{ "name": "a" }] });
    fields.as_object().unwrap().iter().for_each(|(key, value)| spec[key] = value.clone());
    let surroundings = Surroundings {
        reported_kernel: Release::new("6.1.2-cloud"),
        running_kernel: Release::new("6.1.2-cloud"),
        primary_interface: Ok("eth0".into()),
        sources: BTreeMap::new(),
        owner: None,
    };
    let pod = |namespace, uid: &str, uses_host_network, static_uid: Option<&str>| {
        let (containers, static_uid) =
            (vec![("main".into(), uid.into())], static_uid.map(Into::into));
        let pod = Pod {
            uid: uid.into(),
            is_up: true,
            containers,
            uses_host_network,
            static_uid,
            ..Pod::default()
        };
        (Key::new(Some(namespace), uid), Arc::new(pod))
    };
    let pods = [
        pod("own", "01", false, None),
        pod("other", "02", false, None),
        pod("own", "03", true, None),
        pod("own", "04", false, Some("02")),
    ];
    let (template, _) =
        Template::build(&Key::new(namespace, "app"), 7, &from_value(spec).unwrap(), &surroundings)?;
    let kept: Template = serde_json::from_slice(&template.to_bytes()).unwrap();
    let parsed: Value =
        toml::from_str(&kept.render(&pods, image.as_ref()).map_err(|error| error.to_string())?)
            .unwrap();
    let label = Label { application: Key::new(namespace, "app"), generation: 7, id: template.id() };
    assert_eq!(Label::parse(parsed["description"].as_str().unwrap()), Some(label));
    Ok(parsed)
}

#[test]
fn kernel_probes_take_their_function_from_the_link_or_from_the_block() {
    for (block, declared, expected) in [
        (
            "kprobe",
            json!({ "links": [{ "function": "f", "offset": 4 }] }),
            json!([{ "function": "f", "offset": 4 }]),
        ),
        ("kretprobe", json!({ "links": [{ "function": "f" }] }), json!([{ "function": "f" }])),
        (
            "fentry",
            json!({ "function": "f", "links": [{ "mode": "Attach" }] }),
            json!([{ "function": "f" }]),
        ),
        (
            "fexit",
            json!({ "function": "f", "links": [{ "function": "g" }, {}] }),
            json!([{ "function": "g" }, { "function": "f" }]),
        ),
        ("fexit", json!({ "function": "f" }), json!([])),
    ] {
        let found =
            drop_in(None, json!({ "programs": [{ "name": "a", block: declared }] })).unwrap();
        assert_eq!(found["programs"]["a"]["links"], expected);
        assert_eq!(found["programs"]["a"]["load_for"], declared["function"]);
    }
}

#[test]
fn all_mappings_reach_the_daemon_for_a_boot_into_another_kernel() {
    let mapping = |regexp, path| json!({ "regexp": regexp, "byteCode": { "path": path } });
    let mappings = [mapping("^5", "/old"), mapping("^6", "/${KERNEL_X}")];
    let found = drop_in(None, json!({ "byteCode": null, "kernelMappings": mappings })).unwrap();
    let entry = |release, path| json!({ "release": release, "path": path });
    let kernels =
        [entry("6.1.2-cloud", "/6"), entry("/^5/", "/old"), entry("/^6/", "/${KERNEL_X}")];
    assert_eq!(found["bytecode"], json!({ "unmatched": "skip", "kernels": kernels }));

    let found = drop_in(None, json!({ "kernelMappings": mappings })).unwrap();
    let last = &found["bytecode"]["kernels"][3];
    assert_eq!(last["image"], "example.com/a");
    assert_eq!(Release::new("7.0").matches(last["release"].as_str().unwrap()), Ok(true));
}

#[test]
fn a_digest_is_pinned_for_no_kernel_that_names_another_image() {
    let image = format!("example.com/a:6@sha256:{}", "0".repeat(64));
    let object =
        json!({ "image": { "url": "EXAMPLE.com/a:${KERNEL_X}", "imagePullPolicy": "Always" } });
    let found = pinned(None, json!({ "byteCode": object }), Some(&image)).unwrap();
    let first = json!({ "release": "6.1.2-cloud", "image": image, "pull": "if-not-present" });
    assert_eq!(found["bytecode"]["kernels"][0], first);
    assert_eq!(found.to_string().matches("@sha256").count(), 1);
}

/// Any block, with any of the fields that say where a link goes.
fn program() -> impl Strategy<Value = Value> {
    use prop::sample::{select, subsequence};
    let blocks = select(crate::resources::links::Type::ALL.map(|kind| kind.block()).to_vec());
    let interfaces = select(vec![
        json!({ "interfaces": ["eth0"] }),
        json!({ "primaryNodeInterface": true }),
        json!({ "interfacesDiscoveryConfig": { "interfaceAutoDiscovery": true } }),
    ]);
    let keys = subsequence(
        vec!["networkNamespaces", "containers", "pods", "pid", "unit", "path", "netns"],
        0..3,
    );
    (blocks, interfaces, keys, select(vec!["", "own", "other"])).prop_map(|(block, interfaces, keys, namespace)| {
        let mut link = json!({ "interfaceSelector": interfaces, "direction": "Ingress", "target": "libc" });
        for key in keys {
            link[key] = match key {
                "pid" => json!(1),
                "unit" | "path" | "netns" => json!("/"),
                _ => json!({ "namespace": namespace, "pods": {} }),
            };
        }
        json!({ "name": "a", block: { "links": [link] } })
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(8), ..Default::default() })]

    #[test]
    fn each_link_of_a_tenant_is_in_an_ordinary_pod_of_its_own(program in program()) {
        let Ok(found) = drop_in(Some("own"), json!({ "programs": [program] })) else { return Ok(()) };
        let links = found["programs"]["a"]["links"].as_array().unwrap();
        prop_assert_eq!(links.len(), 1);
        let places = ["pod", "container", "pid", "unit", "cgroup", "netns"].map(|key| links[0].get(key));
        prop_assert_eq!(places.into_iter().flatten().collect::<Vec<_>>(), ["01"]);
    }

    #[test]
    fn text_stays_text(name in any::<String>(), text in "[\"'\\\\\n\r\0#=\\[\\]a]{0,12}") {
        let globals = json!({ name: { &text: [text, 1, u64::MAX.to_string()] } });
        prop_assert_eq!(&drop_in(None, json!({ "globals": globals })).unwrap()["globals"], &globals);
    }
}
