//! Signatures by the real cosign. The test's namespace has no route to any service.

use serde_json::json;

use super::*;

const SIGNER: &str = "release@example.com";

fn demand(rig: &Rig, prefix: &str, keys: &[&Key]) {
    let keys = Vec::from_iter(keys.iter().map(|key| &key.public));
    rig.write("etc/bpfapp/daemon.toml", format!("[signatures.'{prefix}']\nkeys = {keys:?}"));
}

/// Scenario 27.
fn only_an_image_that_the_key_has_signed_loads(format: Format) {
    let (rig, registry, wire) = (Rig::start(), Registry::start(), Wire::new("eth0"));
    let (key, other) = (Key::generate(), Key::generate());
    demand(&rig, &registry.image("team"), &[&key]);
    rig.reload();
    let image = registry.push(&object(1), "team/app:v1");
    rig.submit("app", from(&image)).is("failed").says(&["is not signed", "daemon.toml:1"]);
    other.sign(&image, format);
    rig.submit("app", from(&image)).is("failed").says(&["another key"]);
    rig.ctl(&format!("image inspect {image}")).fails().says(&["another key"]);
    assert!(wire.is_bare());

    key.sign(&image, format);
    wire.until_trail(&[1]);
    rig.ctl(&format!("image inspect {image}")).succeeds().says(&[&key.public.to_string_lossy()]);
    rig.run("uncovered", from(&registry.push(&object(2), "teammate/app:v1")));

    let unsigned = registry.push(&object(2), "team/app:v2");
    rig.submit("app", from(&unsigned)).is("degraded").says(&["is not signed"]);
    assert_eq!(wire.trail(), [1, 2]);
    rig.run("app", from(&image));
    reboot(&rig).until_trail(&[1, 2]);
    rig.until("app", "ready");
}

cases!(only_an_image_that_the_key_has_signed_loads: bundle = Format::Bundle, legacy = Format::Legacy);

fn a_signature_does_not_carry_over_to_another_image(format: Format) {
    let (rig, registry, key) = (Rig::without_daemon(), Registry::start(), Key::generate());
    demand(&rig, "*", &[&key]);
    rig.start_daemon();
    let [signed, other] = [1, 2].map(|version| registry.push(&object(version), "app:v1"));
    key.sign(&signed, format);
    let suffix = if format == Format::Legacy { ".sig" } else { "" };
    let tag = |image: &str| format!("app:sha256-{}{suffix}", image.rsplit(':').next().unwrap());
    registry.put_manifest(&tag(&other), &registry.manifest(&tag(&signed)));
    apply(&rig, &from(&other)).fails().says(&["another image"]);
}

cases!(a_signature_does_not_carry_over_to_another_image: bundle = Format::Bundle, legacy = Format::Legacy);

#[test]
fn an_attestation_is_no_signature() {
    let (rig, registry, key) = (Rig::without_daemon(), Registry::start(), Key::generate());
    demand(&rig, "*", &[&key]);
    rig.start_daemon();
    let image = registry.push(&object(1), "app:v1");
    key.attest(&image);
    apply(&rig, &from(&image)).fails().says(&["attestation"]);
}

#[test]
fn a_signed_index_is_found_by_the_referrers_api() {
    let (rig, registry, wire) = (Rig::without_daemon(), Registry::start(), Wire::new("eth0"));
    let key = Key::generate();
    demand(&rig, "*", &[&key]);
    rig.start_daemon();
    let push = format!("image push a={0} {0} {1}", object(1).display(), registry.image("app:v1"));
    key.sign(rig.ctl(&push).succeeds().stdout.trim(), Format::Bundle);
    // This registry has no such API, so its list under a tag is served as one.
    let address = registry.address;
    let front = in_front_of(&registry, move |request| {
        let target = request.target.replace("referrers/sha256:", "manifests/sha256-");
        match request.target.contains("sha256-") {
            true => Some(Reply::new(404, "")),
            false => Some(Request { target, ..request.clone() }.send(address)),
        }
    });
    apply(&rig, &from(&front.image("app:v1"))).succeeds();
    assert!(wire.blocks());
}

#[test]
fn what_is_cached_or_ran_before_is_held_to_a_new_rule() {
    let (rig, registry, wire) = (Rig::start(), Registry::start(), Wire::new("eth0"));
    let (old, new) = (Key::generate(), Key::generate());
    let [unsigned, signed] = [1, 2].map(|it| registry.push(&object(it), &format!("app:{it}")));
    old.sign(&signed, Format::Legacy);
    new.sign(&signed, Format::Bundle);
    rig.run("a", from(&unsigned));
    rig.run("b", from(&unsigned).tag(5));
    demand(&rig, "*", &[&old]);
    rig.run("b", from(&signed));
    rig.status("a").is("degraded").says(&["is not signed"]);
    assert_eq!(wire.trail(), [1, 2], "a new rule detaches nothing");

    drop(registry);
    for policy in ["never", "if-not-present", "always"] {
        apply(&rig, &guard(&format!("image = '{unsigned}', pull = '{policy}'"))).fails();
    }
    rig.ctl("rollback b").fails();
    demand(&rig, "*", &[&new]);
    let wire = reboot(&rig);
    rig.until("b", "ready");
    rig.until("a", "failed").says(&["is not signed"]);
    assert_eq!(wire.trail(), [2]);

    demand(&rig, "*", &[&Key::generate()]);
    let wire = reboot(&rig);
    rig.until("b", "failed").says(&["another key"]);
    assert!(wire.is_bare());
}

#[test]
fn broken_settings_lift_no_rule_and_stop_no_signed_image() {
    let (rig, registry, key) = (Rig::without_daemon(), Registry::start(), Key::generate());
    let [signed, unsigned] = [1, 2].map(|it| registry.push(&object(it), &format!("app:{it}")));
    key.sign(&signed, Format::Bundle);
    let wire = Wire::new("eth0");
    rig.write("etc/bpfapp/daemon.toml", "[signature.'*']");
    rig.start_daemon();
    rig.submit("a", from(&signed)).is("failed").says(&["daemon.toml", "invalid"]);
    demand(&rig, "*", &[&key]);
    rig.ctl("reload").succeeds();
    assert!(wire.blocks());

    for spoiled in
        ["\n".into(), "= broken".into(), format!("signatures.'*'.keys = {:?}", temporary("no key"))]
    {
        rig.write("etc/bpfapp/daemon.toml", spoiled);
        rig.ctl("reload").fails().says(&["daemon.toml:"]);
        let (wire, _registry) = (reboot(&rig), Registry::start());
        rig.until("a", "ready");
        apply(&rig, &from(&unsigned)).fails().says(&["is not signed"]);
        assert_eq!(wire.trail(), [1]);
    }
}

/// Scenario 27.
fn a_keyless_signature_needs_the_identity_and_the_root((format, log): (Format, bool)) {
    let (rig, registry, wire) = (Rig::start(), Registry::start(), Wire::new("eth0"));
    let image = registry.push(&object(1), "app:v1");
    let sigstore = Sigstore::start();
    sigstore.sign(&image, SIGNER, format, log);
    let (root, other_witness) = (sigstore.trust_root(log), sigstore.trust_root(!log));
    drop(sigstore);
    let mut other_authority: serde_json::Value =
        serde_json::from_slice(&std::fs::read(&root).unwrap()).unwrap();
    let certificate =
        format!("x509 -in {} -outform DER -out {{}}", Authority::root().certificate.display());
    let certificate = base64::Engine::encode(
        &base64::prelude::BASE64_STANDARD,
        output_of("openssl", &certificate),
    );
    other_authority["certificateAuthorities"][0]["certChain"]["certificates"] =
        json!([{ "rawBytes": certificate }]);
    let other_authority = temporary(other_authority.to_string()).display().to_string();

    let under = |identity: &str, issuer: &str, root: &str| {
        let rule = format!("identity = '{identity}'\nissuer = '{issuer}'\ntrust_root = '{root}'");
        rig.write("etc/bpfapp/daemon.toml", format!("[signatures.'*']\n{rule}"));
        rig.ctl("reload").succeeds();
        apply(&rig, &from(&image))
    };
    under("other@example.com", ISSUER, &root).fails().says(&[SIGNER]);
    under("/release@example/", ISSUER, &root).fails().says(&[SIGNER]);
    under(SIGNER, "https://other.example.com", &root).fails().says(&["issuer"]);
    under(SIGNER, ISSUER, &other_witness).fails().says(&["no signature"]);
    under(SIGNER, ISSUER, &other_authority).fails().says(&["certificate"]);
    assert!(wire.is_bare());
    under(SIGNER, ISSUER, &root).succeeds();
    under(r"/.*@example\.com/", ISSUER, &root).succeeds();
    assert!(wire.blocks());
    reboot(&rig).until_trail(&[1]);
}

cases!(a_keyless_signature_needs_the_identity_and_the_root:
    bundle_with_a_timestamp = (Format::Bundle, false),
    legacy_with_a_timestamp = (Format::Legacy, false),
    legacy_in_a_log = (Format::Legacy, true),
);

#[test]
fn a_new_rule_looks_at_the_digest_that_runs_wherever_its_tag_has_gone() {
    let (rig, registry, wire) = (Rig::start(), Registry::start(), Wire::new("eth0"));
    let (early, late) = (Key::generate(), Key::generate());
    let signed = registry.push(&object(1), "app:v1");
    early.sign(&signed, Format::Bundle);
    rig.run("app", from(&registry.image("app:v1")));
    late.sign(&registry.push(&object(2), "app:v1"), Format::Bundle);
    drop((registry, wire));
    demand(&rig, "*", &[&early]);
    let wire = reboot(&rig);
    rig.until("app", "ready");

    let _registry = Registry::start();
    late.sign(&signed, Format::Legacy);
    demand(&rig, "*", &[&late]);
    rig.ctl("reload").succeeds();
    assert_eq!(wire.trail(), [1]);
}

fn one_signature_that_cannot_be_had_hides_no_other(status: u16) {
    let (rig, registry, wire) = (Rig::without_daemon(), Registry::start(), Wire::new("eth0"));
    let (key, other) = (Key::generate(), Key::generate());
    demand(&rig, "*", &[&key]);
    rig.start_daemon();
    let image = registry.push(&object(1), "app:v1");
    key.sign(&image, Format::Legacy);
    other.sign(&image, Format::Bundle);
    let index = registry.manifest(&format!("app:sha256-{}", image.rsplit(':').next().unwrap()));
    let bundle =
        registry.manifest(&format!("app@{}", index["manifests"][0]["digest"].as_str().unwrap()));
    std::fs::remove_file(registry.file_of(bundle["layers"][0]["digest"].as_str().unwrap()))
        .unwrap();
    let front = in_front_of(&registry, move |it| {
        it.target.contains("referrers").then(|| Reply::new(status, ""))
    });
    apply(&rig, &from(&front.image("app:v1"))).succeeds();
    assert!(wire.blocks());
}

cases!(one_signature_that_cannot_be_had_hides_no_other: unimplemented = 501, overloaded = 503);
