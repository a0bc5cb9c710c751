//! A registry that is down, slow or overloaded.

use std::{
    net::TcpListener,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use super::*;

/// Scenario 28.
#[test]
fn after_a_reboot_with_the_registry_down_every_application_starts() {
    let (rig, registry) = (Rig::start(), Registry::start());
    let _wire = Wire::new("eth0");
    let [one, two] =
        [1, 2].map(|version| registry.push(&object(version), &format!("app:{version}")));
    rig.run("a", from(&registry.image("app:1")));
    rig.run("b", from(&two));
    rig.run("c", guard(&format!("image = '{}', pull = 'always'", registry.image("app:1"))).tag(5));
    rig.run("d", from(&one).tag(7));
    drop(registry);
    rig.submit("d", from("127.0.0.1:5000/app:3")).is("degraded");

    let wire = reboot(&rig);
    rig.ctl("wait").succeeds();
    assert_eq!(wire.trail(), [1, 2, 5, 7]);
    rig.status("a").is("ready");
    rig.status("b").is("ready");
    rig.until("c", "degraded").says(&["cannot pull"]).is_enforced(true);
    rig.until("d", "degraded").says(&["cannot pull"]).is_enforced(true);

    let registry = Registry::start();
    registry.push(&object(2), "app:3");
    wire.until_trail(&[1, 2, 5, 2]);
    rig.until("c", "ready");
}

#[test]
fn a_silent_registry_holds_up_neither_others_nor_the_version_that_runs() {
    let (rig, registry) = (Rig::start(), Registry::start());
    let wire = Wire::new("eth0");
    let _silent = TcpListener::bind("127.0.0.1:5002").unwrap();
    let everywhere =
        |image: &str| App::guard(Hook::Xdp, "eth*").source(&format!("image = '{image}'"));
    rig.run("app", everywhere(&registry.push(&object(1), "app:v1")));
    let start = Instant::now();
    for number in 0..12 {
        rig.save(&format!("stuck{number}"), from(&format!("127.0.0.1:5002/app:{number}")));
    }
    rig.submit("app", everywhere("127.0.0.1:5002/app:v2"))
        .is("waiting")
        .is_enforced(true)
        .says(&["pulling"]);
    rig.status("stuck0").is("waiting").is_enforced(false);

    Wire::new("eth1").until_trail(&[1]);
    rig.run("other", from(&registry.push(&object(2), "other:v1")));
    assert_eq!(wire.trail(), [1, 2]);
    rig.restart_daemon();
    rig.ctl("wait app other").succeeds();
    rig.status("stuck0").is("waiting");
    assert!(start.elapsed() < Duration::from_secs(25), "a pull's time-out was waited for");

    (0..12)
        .for_each(|number| std::fs::remove_file(rig.drop_in(&format!("stuck{number}"))).unwrap());
    rig.delete("app");
    eventually("the pulls that nobody wants end", || rig.other_processes().len() == 1);
}

#[test]
fn an_edit_is_applied_while_always_waits_for_the_registry() {
    let (rig, registry, wire) = (Rig::start(), Registry::start(), Wire::new("eth0"));
    registry.push(&object(1), "app:v1");
    let app = guard(&format!("image = '{}', pull = 'always'", registry.image("app:v1")));
    rig.run("app", &app);
    drop(registry);
    let _silent = TcpListener::bind("127.0.0.1:5000").unwrap();
    rig.save("app", app.tag(9));
    wire.until_trail(&[9]);
    rig.status("app").is("waiting").is_enforced(true);
}

#[test]
fn a_pull_that_takes_too_long_fails() {
    let (rig, registry) = (Rig::start_with("pull_timeout = 1"), Registry::start());
    registry.push(&object(1), "app:v1");
    let address = registry.address;
    let slow = in_front_of(&registry, move |request| {
        Some(Reply { duration: Duration::from_secs(60), ..request.send(address) })
    });
    apply(&rig, &from(&slow.image("app:v1"))).fails().says(&["raise pull_timeout"]);
    assert!(rig.names().is_empty());
}

#[test]
fn failed_pulls_come_ever_more_rarely_and_the_status_holds_still() {
    let (rig, registry, wire) = (Rig::start(), Registry::start(), Wire::new("eth0"));
    registry.push(&object(1), "app:v1");
    let is_down = Arc::new(AtomicBool::new(true));
    let down = is_down.clone();
    let front =
        in_front_of(&registry, move |_| down.load(Ordering::Relaxed).then(|| Reply::new(503, "")));
    rig.save("app", from(&front.image("app:v1")));
    let failed = rig.until("app", "failed").says(&["503"]);
    throughout(Duration::from_secs(4), "the status is the same", || rig.status("app") == failed);
    let attempts = front.requests("manifests").len();
    assert!((2..=6).contains(&attempts), "{attempts} attempts");
    is_down.store(false, Ordering::Relaxed);
    wire.until_trail(&[1]);
}

#[test]
fn retry_after_is_honoured_by_all_applications_and_by_reload() {
    let (rig, registry, wire) = (Rig::start(), Registry::start(), Wire::new("eth0"));
    registry.push(&object(1), "app:v1");
    registry.push(&object(2), "app:v2");
    let is_first = AtomicBool::new(true);
    let front = in_front_of(&registry, move |_| {
        is_first.swap(false, Ordering::Relaxed).then(|| Reply::new(429, "").with("retry-after", 3))
    });
    rig.save("a", from(&front.image("app:v1")));
    rig.until("a", "failed").says(&["429"]);
    rig.submit("b", from(&front.image("app:v2")));
    wire.until_trail(&[1, 2]);
    let requests = front.requests("");
    assert!(requests[1].0 - requests[0].0 >= Duration::from_secs(3));
}

/// Holds back each answer until the flag is cleared.
fn stalled(registry: &Registry) -> (Server, Arc<AtomicBool>) {
    let is_stalled = Arc::new(AtomicBool::new(true));
    let stall = is_stalled.clone();
    let wait = move |_: &Request| {
        eventually("the stall ends", || !stall.load(Ordering::Relaxed));
        None
    };
    (in_front_of(registry, wait), is_stalled)
}

#[test]
fn an_apply_that_waits_for_its_pull_holds_up_no_revert_and_undoes_no_later_call() {
    let (rig, registry, wire) = (Rig::start(), Registry::start(), Wire::new("eth0"));
    registry.push(&object(2), "app:v2");
    let (front, is_stalled) = stalled(&registry);
    let local = |tag| App::guard(Hook::Xdp, "eth0").tag(tag);
    apply(&rig, &local(5)).succeeds();
    rig.write_scratch("app.toml", local(6));
    rig.ctl("apply app.toml --confirm 1").succeeds();
    rig.write_scratch("slow/app.toml", from(&front.image("app:v2")));
    let slow = rig.ctl_in_background("apply slow/app.toml");
    eventually("it pulls", || front.requests("").len() == 1);
    wire.until_trail(&[5]);

    apply(&rig, &local(7)).succeeds();
    slow.finish().fails().says(&["a later call"]);
    let interrupted = rig.ctl_in_background("apply slow/app.toml");
    eventually("it pulls again", || front.requests("").len() == 2);
    drop(interrupted);
    eventually("both pulls have ended", || rig.other_processes().len() == 1);
    is_stalled.store(false, Ordering::Relaxed);
    throughout(Duration::from_millis(500), "the later call holds", || wire.trail() == [7]);
}

#[test]
fn reload_waits_for_a_registry_that_is_far_away() {
    let (rig, registry, wire) = (Rig::start(), Registry::start(), Wire::new("eth0"));
    registry.push(&object(1), "app:v1");
    let far = in_front_of(&registry, |_| {
        std::thread::sleep(Duration::from_millis(600));
        None
    });
    rig.run("app", from(&far.image("app:v1")));
    assert!(wire.blocks());
}
