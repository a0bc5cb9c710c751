//! Uprobes by unit and by container.

use std::{fs, path::Path, process::Command};

use bpfapp_tests::*;

fn probe_of(binary: &Path, group: &str) -> App {
    App::fixture("probes")
        .link("on_call", format!("target = {binary:?}, function = 'probed_a', {group}"))
}

fn start_in(cgroup: &Cgroup, binary: &Path) -> Callee {
    let callee = Callee::start(binary);
    cgroup.add(callee.pid());
    callee
}

#[test]
fn it_fires_for_all_of_a_unit_and_no_other_across_restarts() {
    let (rig, slice) = (Rig::start(), Cgroup::slice());
    let (binary, unit) = (rig.scratch("callee"), Cgroup::unique("web.service"));
    Callee::install(&binary);
    rig.submit("app", probe_of(&binary, &format!("unit = '{unit}'"))).is("waiting");
    let ids = rig.ids("app");
    for round in 1..=2 {
        let running = slice.child(&unit);
        let nested = running.child("workers");
        rig.ctl(&format!("settle --unit {unit} app")).succeeds();
        for (cgroup, n) in [(&running, 1), (&nested, 2), (&slice, 3)] {
            start_in(cgroup, &binary).call(n);
        }
        assert_eq!(rig.events("app"), (2 * round, 2));
    }
    assert_eq!(rig.ids("app"), ids);
}

#[test]
fn a_replaced_binary_fires_for_as_long_as_it_runs() {
    let (rig, slice) = (Rig::start(), Cgroup::slice());
    let (binary, unit) = (rig.scratch("callee"), Cgroup::unique("web.service"));
    let running = slice.child(&unit);
    Callee::install(&binary);
    let app = probe_of(&binary, &format!("unit = '{unit}'"));
    rig.run("app", &app);
    let mut old = start_in(&running, &binary);
    Callee::install_other_build(&binary);
    rig.ctl(&format!("settle --unit {unit} app")).succeeds();
    let mut new = start_in(&running, &binary);
    old.call(1);
    new.call(2);
    assert_eq!(rig.events("app"), (2, 1002));

    rig.restart_daemon();
    let status = rig.run("app", app.global("step", 10));
    new.call(3);
    old.call(4);
    assert_eq!(rig.events("app"), (22, 4));

    drop(old);
    let program = status.program("on_call")["id"].as_u64().unwrap() as u32;
    eventually("the old file is let go", || {
        rig.status("app").is("ready");
        kernel::links_of(program).len() == 1
    });
}

#[test]
fn a_container_that_restarts_with_another_binary_is_followed() {
    let (rig, slice) = (Rig::start(), Cgroup::slice());
    let (id, binary) = (Cgroup::container_id(), rig.scratch("bin/callee"));
    Callee::install(&binary);
    let mut on_host = Callee::start(&binary);
    rig.submit("app", probe_of(&binary, &format!("container = '{id}'"))).is("waiting");

    for (image, recorded) in [("one", 5), ("two", 1005)] {
        let image = rig.scratch(image);
        fs::create_dir(&image).unwrap();
        let install = if recorded == 5 { Callee::install } else { Callee::install_other_build };
        install(&image.join("real"));
        // An absolute link must be resolved in the container too.
        std::os::unix::fs::symlink(binary.with_file_name("real"), image.join("callee")).unwrap();
        let launch = |cgroup: &Cgroup| {
            let script = r#"mount --bind "$1" "${2%/*}"; echo $$ >"$0/cgroup.procs"; exec "$2""#;
            let mut command = Command::new("unshare");
            command.args(["--mount", "bash", "-ec", script]).args([cgroup.path(), &image, &binary]);
            Callee::run(command)
        };
        let container = slice.child(&format!("cri-containerd-{id}.scope"));
        let neighbour = slice.child("cri-containerd-neighbour.scope");
        let (mut inside, mut beside) = (launch(&container), launch(&neighbour));
        eventually("the container is probed", || {
            inside.call(5);
            rig.events("app").1 == recorded
        });
        let before = rig.events("app");
        beside.call(6);
        on_host.call(7);
        assert_eq!(rig.events("app"), before);
    }
}
