//! The forms that an image may have, and those that are refused.

use std::fs;

use serde_json::{Value, json};

use super::*;

const TAR_GZIP: &str = "application/vnd.oci.image.layer.v1.tar+gzip";

/// A layer of these files, made by `tar` with `options`.
fn layer(options: &str, contents: &[(&str, &[u8])]) -> Vec<u8> {
    let directory = temporary("").with_file_name("files");
    contents.iter().for_each(|(name, bytes)| files::put(directory.join(name), bytes));
    let names = Vec::from_iter(contents.iter().map(|(name, _)| *name)).join(" ");
    output_of("tar", &format!("{options} -cf {{}} -C {} {names}", directory.display()))
}

fn bytes(version: u8) -> Vec<u8> {
    fs::read(object(version)).unwrap()
}

fn put(registry: &Registry, tag: &str, config: Value, layers: &[(&str, Vec<u8>)]) -> Value {
    let put = |media_type: &str, bytes: &[u8]| registry.put_blob("app", media_type, bytes);
    let manifest = json!({
        "schemaVersion": 2,
        "mediaType": MANIFEST,
        "config": put("application/vnd.oci.image.config.v1+json", config.to_string().as_bytes()),
        "layers": Vec::from_iter(layers.iter().map(|(media_type, bytes)| put(media_type, bytes))),
    });
    registry.put_manifest(&format!("app:{tag}"), &manifest)
}

fn bpfman_config() -> Value {
    let labels = json!({ "io.ebpf.programs": r#"{"guard_xdp":"xdp"}"#, "io.ebpf.maps": "{}" });
    json!({ "os": "linux", "architecture": "amd64", "config": { "Labels": labels } })
}

#[test]
fn what_we_push_is_copied_by_skopeo_and_runs_in_either_format() {
    let (rig, registry, wire) = (Rig::start(), Registry::start(), Wire::new("eth0"));
    let pushed = registry.push(&object(1), "team/app:v1");
    assert_eq!(registry.push(&object(1), "team/app:v1"), pushed, "a push is reproducible");
    let config = run(
        "skopeo",
        &format!("inspect --tls-verify=false --config docker://{}", registry.image("team/app:v1")),
    );
    let label = |name: &str| -> Value {
        serde_json::from_str(config.json()["config"]["Labels"][name].as_str().unwrap()).unwrap()
    };
    assert_eq!(label("io.ebpf.programs")["guard_xdp"], "xdp");
    assert_eq!(label("io.ebpf.maps")["hits"], "hash");

    let shown = rig.ctl(&format!("image inspect --json {}", registry.image("team/app:v1"))).json();
    assert_eq!((&shown["image"], &shown["programs"]["guard_tc"]), (&json!(pushed), &json!("tc")));
    rig.ctl(&format!("image inspect {pushed}"))
        .succeeds()
        .says(&["guard.bpf.o", "guard_xdp (xdp)"]);

    for format in ["oci", "v2s2"] {
        let copy = registry.image(&format!("copy:{format}"));
        let options =
            format!("--insecure-policy --src-tls-verify=false --dest-tls-verify=false -f {format}");
        run(
            "skopeo",
            &format!("copy {options} docker://{} docker://{copy}", registry.image("team/app:v1")),
        );
        let status = rig.run("app", from(&copy));
        assert!(wire.blocks());
        assert_eq!(status["digest"], digest(&bytes(1)));
        let by_skopeo =
            run("skopeo", &format!("inspect --tls-verify=false docker://{copy}")).json();
        assert_eq!(status["image"], format!("{copy}@{}", by_skopeo["Digest"].as_str().unwrap()));
        rig.delete("app");
    }
}

#[test]
fn an_index_gives_the_object_for_this_machine() {
    let (rig, registry, wire) = (Rig::start(), Registry::start(), Wire::new("eth0"));
    let (image, [one, two]) =
        (registry.image("app:v1"), [1, 2].map(|it| object(it).display().to_string()));
    rig.ctl(&format!("image push aaa={one} {two} zzz={one} {image}")).succeeds();
    for format in ["oci", "v2s2"] {
        let copy = registry.image(&format!("copy:{format}"));
        let options = "--insecure-policy --all --src-tls-verify=false --dest-tls-verify=false";
        run("skopeo", &format!("copy {options} -f {format} docker://{image} docker://{copy}"));
        apply(&rig, &from(&copy)).succeeds();
        assert_eq!(wire.trail(), [2]);
    }
    let other = rig.ctl(&format!("image inspect --json --arch zzz {image}")).json();
    assert_eq!(other["object"]["digest"], digest(&bytes(1)));

    rig.ctl(&format!("image push aaa={one} {}", registry.image("app:v2"))).succeeds();
    apply(&rig, &from(&registry.image("app:v2"))).fails().says(&["no object for", "aaa"]);
    rig.ctl(&format!("image push {one} {two} {image}")).fails().says(&["ARCH=FILE"]);
}

#[test]
fn images_and_artifacts_made_by_others_run() {
    let (rig, registry, wire) = (Rig::start(), Registry::start(), Wire::new("eth0"));
    let (one, two) = (bytes(1), bytes(2));
    let readme = ("text/plain", b"Drops a port.".to_vec());
    for (tag, config, layers, trail) in [
        (
            "bpfman",
            bpfman_config(),
            vec![(TAR_GZIP, layer("-z", &[("x", &two), ("y.o", &one)]))],
            2,
        ),
        ("bare", json!({}), vec![("application/octet-stream", one.clone())], 1),
        ("beside", json!({}), vec![readme, ("application/vnd.example.ebpf", two.clone())], 2),
        (
            "tar",
            json!({}),
            vec![("application/x-tar", layer("", &[("README", b"x"), ("a/b.o", &one)]))],
            1,
        ),
        ("zstd", json!({}), vec![("application/zstd", layer("--zstd", &[("a.o", &two)]))], 2),
    ] {
        put(&registry, tag, config, &layers);
        apply(&rig, &from(&registry.image(&format!("app:{tag}")))).succeeds();
        assert_eq!(wire.trail(), [trail], "{tag}");
    }
}

#[test]
fn a_bad_image_is_refused_by_its_cause_and_changes_nothing() {
    let (rig, registry, wire) = (Rig::start(), Registry::start(), Wire::new("eth0"));
    apply(&rig, &from(&registry.push(&object(1), "app:good"))).succeeds();
    let (two, whole) = (bytes(2), layer("-z", &[("a.o", &bytes(2))]));
    for (tag, layer, cause) in [
        ("none", layer("-z", &[("README", b"x")]), "holds no object"),
        ("two", layer("-z", &[("a.o", &two), ("b.o", &two)]), "more than one object: a.o, b.o"),
        ("cut", whole[..whole.len() / 2].to_vec(), "cannot unpack a layer"),
        ("bomb", layer("-z", &[("a.o", &vec![0; 66 << 20])]), "unpacks to more than 65 MiB"),
        ("program", layer("", &[("true", &fs::read("/bin/true").unwrap())]), "BPF"),
    ] {
        put(&registry, tag, json!({}), &[(TAR_GZIP, layer)]);
        apply(&rig, &from(&registry.image(&format!("app:{tag}"))))
            .fails()
            .says(&["app.toml:1", cause]);
    }
    let mut huge = registry.manifest("app:good");
    huge["layers"][0]["size"] = json!(1_u64 << 40);
    registry.put_manifest("app:huge", &huge);
    apply(&rig, &from(&registry.image("app:huge"))).fails().says(&["too large"]);
    apply(&rig, &from(&registry.image("app:absent"))).fails().says(&["has no absent in app"]);
    assert_eq!(wire.trail(), [1]);
    rig.status("app").is("ready");
}

#[test]
fn every_digest_is_checked() {
    let (rig, registry, wire) = (Rig::start(), Registry::start(), Wire::new("eth0"));
    let [one, two] = [1, 2].map(|it| object(it).display().to_string());
    let push = |objects: String, tag| {
        let pushed = rig.ctl(&format!("image push {objects} {}", registry.image(tag))).succeeds();
        let index = registry.manifest(tag);
        let entry = index["manifests"].as_array().unwrap().last().unwrap()["digest"].clone();
        let layer =
            registry.manifest(&format!("app@{}", entry.as_str().unwrap()))["layers"][0]["digest"]
                .clone();
        [json!(pushed.stdout.trim()), entry, layer].map(|it| it.as_str().unwrap().to_owned())
    };
    let (good, evil) =
        (push(format!("a={one} {one}"), "app:good"), push(format!("a={two} {two}"), "app:evil"));
    for (wanted, other) in good.iter().zip(&evil) {
        let sound = fs::read(registry.file_of(wanted)).unwrap();
        fs::copy(registry.file_of(other), registry.file_of(wanted)).unwrap();
        let refusal = apply(&rig, &from(&good[0])).fails();
        assert!(
            ["match its digest", "larger than"].iter().any(|it| refusal.stderr.contains(it)),
            "{refusal}"
        );
        fs::write(registry.file_of(wanted), sound).unwrap();
    }
    assert!(wire.is_bare());
    apply(&rig, &from(&good[0])).succeeds();
    assert_eq!(wire.trail(), [1]);
}

#[test]
fn sha256_pins_a_file_or_an_images_object() {
    let (rig, registry, wire) = (Rig::start(), Registry::start(), Wire::new("eth0"));
    let (file, pin) = (rig.scratch("app.o"), digest(&bytes(1)));
    files::copy(object(1), &file);
    rig.run("app", guard(&format!("path = {file:?}, sha256 = '{}'", pin[7..].to_uppercase())));
    files::copy(object(2), &file);
    rig.ctl("reload").fails().says(&["app.toml:1", &pin[7..], &digest(&bytes(2))[7..]]);
    let image = registry.push(&object(2), "app:v2");
    rig.submit("app", guard(&format!("image = '{image}', sha256 = '{pin}'")))
        .is("degraded")
        .says(&["correct sha256"]);
    assert_eq!(wire.trail(), [1]);
}
