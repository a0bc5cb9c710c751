//! When an image is pulled, and how long the store keeps it.

use std::{fs, process::Command, time::Duration};

use super::*;

fn with_policy(image: &str, policy: &str) -> App {
    guard(&format!("image = '{image}', pull = '{policy}'"))
}

#[test]
fn only_always_follows_a_tag_and_it_does_so_with_no_gap() {
    let (rig, registry, wire) = (Rig::start(), Registry::start(), Wire::new("eth0"));
    let front = in_front_of(&registry, |_| None);
    let image = front.image("app:latest");
    registry.push(&object(1), "app:latest");
    rig.submit("app", with_policy(&image, "never"))
        .is("failed")
        .says(&["not in the store", "never"]);
    assert!(front.requests("").is_empty());

    let old = rig.run("app", from(&image));
    let (asked, traffic) = (front.requests("").len(), wire.traffic());
    registry.push(&object(2), "app:latest");
    for policy in ["if-not-present", "IfNotPresent", "Never"] {
        assert_eq!(rig.run("app", with_policy(&image, policy))["image"], old["image"]);
    }
    assert_eq!(front.requests("").len(), asked);

    assert_ne!(rig.run("app", with_policy(&image, "always"))["image"], old["image"]);
    traffic.flow();
    let seen = traffic.saw_only(&[&[1], &[2]]);
    assert_eq!(rig.hits("app", BLOCKED), seen.sent);

    registry.push(&object(1), "app:latest");
    rig.ctl("reload").succeeds();
    assert_eq!(wire.trail(), [1]);
    let (ids, asked) = (rig.ids("app"), front.requests("").len());
    throughout(Duration::from_secs(1), "nothing more is asked", || {
        front.requests("").len() == asked
    });
    rig.ctl("reload").succeeds();
    assert_eq!(rig.ids("app"), ids);
}

#[test]
fn rollback_and_revert_go_back_to_the_digest_that_ran() {
    let (rig, registry, wire) = (Rig::start(), Registry::start(), Wire::new("eth0"));
    let app = with_policy(&registry.image("app:latest"), "always");
    let first = registry.push(&object(1), "app:latest");
    apply(&rig, &app).succeeds();
    registry.push(&object(2), "app:latest");
    rig.ctl("apply app.toml --confirm 0.5").succeeds();
    wire.until_trail(&[1]);
    eventually("the trial is over", || rig.status("app")["confirm_by"].is_null());
    throughout(Duration::from_millis(500), "the tag is not followed again", || wire.trail() == [1]);

    rig.ctl("apply app.toml --confirm 60").succeeds();
    rig.ctl("confirm app").succeeds();
    assert_eq!(wire.trail(), [2]);
    throughout(Duration::from_millis(300), "it is ready", || rig.status("app")["state"] == "ready");
    drop(registry);
    rig.ctl("reload").fails().says(&["cannot pull"]);
    rig.ctl("rollback app").succeeds();
    assert_eq!(wire.trail(), [1]);
    reboot(&rig).until_trail(&[1]);
    assert_eq!(rig.until("app", "ready")["image"], first);
}

#[test]
fn a_damaged_store_is_never_loaded_and_is_pulled_again() {
    let (rig, registry) = (Rig::start(), Registry::start());
    let _wire = Wire::new("eth0");
    rig.run("app", from(&registry.push(&object(1), "app:v1")));
    let objects = rig.path("var/lib/bpfapp/objects");
    let stored = files::list(&objects);
    assert_eq!(stored.len(), 2);
    for file in stored {
        fs::copy(object(2), objects.join(file)).unwrap();
        let wire = reboot(&rig);
        rig.ctl("wait app --fail-fast");
        assert!(wire.is_bare() || wire.trail() == [1]);
        let _registry = Registry::start();
        rig.until("app", "ready");
        assert_eq!(wire.trail(), [1]);
    }
}

#[test]
fn the_store_keeps_what_is_referred_to_and_nothing_else() {
    let (rig, registry) = (Rig::start(), Registry::start());
    let _wire = Wire::new("eth0");
    let stored = |path: std::path::PathBuf| {
        rig.path("var/lib/bpfapp/objects").join(&digest(&fs::read(path).unwrap())[7..]).exists()
    };
    let oldest = temporary([fs::read(object(1)).unwrap(), vec![0]].concat());
    let versions = [oldest, object(1), object(2), paths::fixture("guard_broken")];
    for (number, version) in versions.iter().enumerate() {
        registry.push(version, &format!("app:{number}"));
        rig.submit("app", from(&registry.image(&format!("app:{number}"))));
    }
    rig.status("app").is("degraded");
    eventually("the oldest goes", || !stored(versions[0].clone()));
    assert!(
        versions[1..].iter().cloned().all(stored),
        "the previous, the running and the declared"
    );
    rig.delete("app");
    eventually("all go", || rig.stored().is_empty());
    eventually("only the registry runs beside the daemon", || rig.other_processes().len() == 1);
}

#[test]
fn apply_shows_a_progress_bar_on_a_terminal_only() {
    let (rig, registry, wire) = (Rig::start(), Registry::start(), Wire::new("eth0"));
    registry.push(&object(1), "app:v1");
    let mut manifest = registry.manifest("app:v1");
    let padding = registry.put_blob("app", "text/plain", &vec![b'x'; 2 << 20]);
    manifest["layers"].as_array_mut().unwrap().push(padding);
    registry.put_manifest("app:v1", &manifest);
    let address = registry.address;
    let slow = in_front_of(&registry, move |request| {
        let slowly = || Reply { duration: Duration::from_millis(800), ..request.send(address) };
        request.target.contains("blobs").then(slowly)
    });
    assert_eq!(apply(&rig, &with_policy(&slow.image("app:v1"), "always")).succeeds().stderr, "");

    let line = format!(
        "{} --root {} apply app.toml",
        paths::program("bpfappctl").display(),
        rig.path("").display()
    );
    let mut on_terminal = Command::new("script");
    on_terminal
        .args(["-qec", &line, "/dev/null"])
        .env("TERM", "xterm")
        .current_dir(rig.scratch(""));
    let shown = Running::start(&mut on_terminal).finish().succeeds();
    shown.says(&[&format!("pulling {}", slow.image("app:v1")), "KiB/2.01 MiB", "█░", "app: ready"]);
    assert!(wire.blocks());
}

#[test]
fn a_pull_for_a_change_that_does_not_last_upgrades_nothing() {
    let (rig, registry, wire) = (Rig::start(), Registry::start(), Wire::new("eth0"));
    let image = registry.image("app:v1");
    registry.push(&object(1), "app:v1");
    rig.run("app", from(&image));
    registry.push(&object(2), "app:v1");
    rig.write_scratch("app.toml", with_policy(&image, "always"));
    rig.ctl("plan app.toml").succeeds().says(&["replace"]);
    apply(&rig, &with_policy(&image, "always").program("absent")).fails();
    rig.run("other", with_policy(&image, "always").tag(5));
    assert_eq!(wire.trail(), [1, 5]);

    rig.write_scratch("app.toml", with_policy(&image, "always"));
    rig.ctl("apply app.toml --confirm 60").succeeds();
    assert_eq!(wire.trail(), [2, 5]);
    reboot(&rig).until_trail(&[1, 5]);
    rig.until("app", "ready");
}

#[test]
fn a_new_pin_pulls_the_tag_again() {
    let (rig, registry, wire) = (Rig::start(), Registry::start(), Wire::new("eth0"));
    for version in [1, 2] {
        registry.push(&object(version), "app:v1");
        let pin = digest(&fs::read(object(version)).unwrap());
        rig.run("app", guard(&format!("image = '{}', sha256 = '{pin}'", registry.image("app:v1"))));
        assert_eq!(wire.trail(), [version]);
    }
}

#[test]
fn an_application_that_is_switched_off_keeps_its_image() {
    let (rig, registry) = (Rig::start(), Registry::start());
    registry.push(&object(1), "app:v1");
    rig.submit("app", from(&registry.image("app:v1")));
    rig.ctl("disable app").succeeds();
    let wire = reboot(&rig);
    rig.run("other", App::fixture("probes").program("on_kill"));
    eventually("it has tidied up", || rig.other_processes().is_empty());
    rig.ctl("enable app").succeeds();
    assert!(wire.blocks());
}
