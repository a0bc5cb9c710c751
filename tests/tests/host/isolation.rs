//! One application's work or trouble is its own.

use bpfapp_tests::{Hook::*, *};
use nix::sys::signal::Signal;

fn slow() -> App {
    (0..6).fold(App::fixture("slow"), |app, n| app.program(&format!("slow_{n}")))
}

/// Waits until a worker of the daemon has been in the verifier for a while.
fn busy_worker(rig: &Rig) -> Process {
    let mut busy = None;
    eventually("a worker is verifying", || {
        busy = rig.other_processes().into_iter().find(|process| process.kernel_ticks() >= 20);
        busy.is_some()
    });
    busy.unwrap()
}

#[test]
fn twenty_clients_apply_at_once() {
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    for tag in 1..=20 {
        rig.write_scratch(&format!("app{tag:02}.toml"), App::guard(Xdp, "eth0").tag(tag));
    }
    let clients = Vec::from_iter(
        (1..=20).map(|tag| rig.ctl_in_background(&format!("apply app{tag:02}.toml"))),
    );
    for client in clients {
        client.finish().succeeds();
    }
    assert_eq!(wire.trail(), Vec::from_iter(1..=20));
}

#[test]
fn twenty_clients_that_apply_one_name_leave_one_whole_version() {
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    for tag in 1..=20 {
        let app = App::guard(Xdp, "eth0").tag(tag);
        rig.write_scratch(&format!("{tag}/app.toml"), format!("description = '{tag}'\n{app}"));
    }
    let clients =
        Vec::from_iter((1..=20).map(|tag| rig.ctl_in_background(&format!("apply {tag}/app.toml"))));
    for client in clients {
        client.finish().succeeds();
    }
    let trail = wire.trail();
    rig.ctl("reload").succeeds();
    let description = rig.status("app")["description"].as_str().unwrap().parse::<u8>().unwrap();
    assert_eq!([trail, wire.trail()], [[description]; 2]);
}

#[test]
fn an_object_that_is_slow_to_verify_delays_no_other() {
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    rig.write_scratch("quick.toml", App::guard(Xdp, "eth0"));
    rig.save("slow", slow());
    busy_worker(&rig);

    rig.ctl("apply quick.toml").succeeds();
    assert!(wire.blocks());
    rig.ctl("remove quick").succeeds();
    rig.status("slow").is("waiting");
}

#[test]
fn a_load_that_outlasts_its_timeout_fails_and_says_so() {
    let rig = Rig::start_with("load_timeout = 1");
    rig.submit("slow", slow()).is("failed").says(&["load_timeout"]);
    rig.write("etc/bpfapp/daemon.toml", "");
    rig.run("slow", App::fixture("slow").program("slow_0"));
}

#[test]
fn a_detach_shows_while_the_chain_of_its_hook_is_being_verified() {
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    rig.run("a", App::guard(Xdp, "eth0"));
    rig.run("b", App::guard(Xdp, "eth0").tag(2));
    let workers = rig.other_processes();
    workers.iter().for_each(|worker| worker.signal(Signal::SIGSTOP));
    // A new order needs a new chain, and no other load.
    rig.save("b", App::guard(Xdp, "eth0").tag(2).with("priority = 1"));
    rig.status("a").is("ready");

    wire.detach();
    // The second time, its own pass is waiting for the hook.
    for _ in 0..2 {
        rig.status("a").is("failed").is_enforced(false);
    }
    workers.iter().for_each(|worker| worker.signal(Signal::SIGCONT));
    wire.until_trail(&[2, 1]);
}

#[test]
fn an_interface_that_appears_is_covered_while_a_chain_on_another_is_being_verified() {
    let rig = Rig::start();
    let _eth0 = Wire::new("eth0");
    rig.run("app", App::guard(Xdp, "eth*"));
    rig.run("other", App::guard(Xdp, "eth1").tag(2).with("optional = true"));
    let workers = rig.other_processes();
    workers.iter().for_each(|worker| worker.signal(Signal::SIGSTOP));
    let shared = Wire::new("eth1");
    rig.status("app");
    Wire::new("eth2").until_trail(&[1]);

    workers.iter().for_each(|worker| worker.signal(Signal::SIGCONT));
    shared.until_trail(&[1, 2]);
}

#[test]
fn a_worker_that_dies_takes_nothing_with_it() {
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    rig.run("app", App::guard(Xdp, "eth0"));
    let traffic = wire.traffic();
    rig.save("slow", slow());
    busy_worker(&rig).signal(Signal::SIGKILL);

    rig.save("app", App::guard(Xdp, "eth0").tag(2));
    wire.until_trail(&[2]);
    traffic.saw_only(&[&[1], &[2]]);
}

#[test]
fn a_client_that_dies_mid_call_leaves_the_daemon_well() {
    let rig = Rig::start();
    let wire = Wire::new("eth0");
    rig.write_scratch("slow.toml", slow());
    let client = rig.ctl_in_background("apply slow.toml");
    busy_worker(&rig);
    drop(client);
    rig.save("app", App::guard(Xdp, "eth0"));
    wire.until_trail(&[1]);
    rig.until("app", "ready");
}

#[test]
fn an_interface_that_appears_during_a_slow_upgrade_is_covered_at_once() {
    let rig = Rig::start();
    let _eth0 = Wire::new("eth0");
    rig.run("app", App::guard(Xdp, "eth*"));
    rig.save("app", slow());
    let worker = busy_worker(&rig);
    worker.signal(Signal::SIGSTOP);
    let eth1 = Wire::new("eth1");
    eth1.until_trail(&[1]);
    rig.status("app").is("waiting").is_enforced(true);

    worker.signal(Signal::SIGKILL);
    rig.delete("app");
    assert!(eth1.is_bare());
}
