//! What happens to a node behind the cluster's back.

use super::*;

#[test]
fn a_drop_in_whose_record_is_lost_is_still_updated_and_unloaded() {
    let cluster = Cluster::start();
    let [a] = cluster.nodes(["a"]);
    let folder = |name| a.path(&format!("etc/bpfapp/kubernetes.d/k8s_{name}.files"));
    for (name, tag) in [("damaged", 1), ("kept", 2), ("missing", 3)] {
        cluster.run(name, &guard(tag));
    }
    files::put(folder("damaged").join("record.json"), "{");
    cluster.delete("damaged");
    assert_eq!(a.wire.trail(), [2, 3]);

    a.kill_sync();
    set_ready(&a, "Unknown");
    a.patch(json!({ "spec": { "unschedulable": true } }));
    cluster.delete("missing");
    cluster.declare("kept", &guard(4));
    ["kept", "missing"].into_iter().for_each(|name| std::fs::remove_dir_all(folder(name)).unwrap());
    a.start_sync();
    a.wire.until_trail(&[4]);
    eventually("its files have gone", || a.files().iter().all(|file| file.contains("k8s_kept")));
}

#[test]
fn a_state_keeps_its_programs_while_the_daemon_is_away() {
    let cluster = Cluster::start();
    let [a] = cluster.nodes(["a"]);
    cluster.run("app", &guard(1));
    let before = cluster.until_on(&a, "app", "Success", &[]);
    a.daemon.take().unwrap().terminate();
    let after = cluster.until_on(&a, "app", "Error", &["cannot reach bpfappd"]);
    assert_eq!(a.wire.trail(), [1]);
    for field in ["appLoadStatus", "runningGeneration", "programs"] {
        assert_eq!(after[field], before[field]);
    }
}

#[test]
fn a_deletion_warns_of_an_administrators_copy_that_still_runs() {
    let cluster = Cluster::start();
    let [a] = cluster.nodes(["a"]);
    cluster.run("app", &guard(1));
    cluster.run("app", &guard(2));
    a.ctl("rollback k8s_app").succeeds();
    cluster.delete("app");
    assert_eq!(a.wire.trail(), [1]);
    let words = ["Warning", "k8s_app still runs on node a", "bpfappctl remove k8s_app"];
    cluster.kubectl("events").succeeds().says(&words);
}

#[test]
fn a_record_that_cannot_be_read_troubles_only_its_application() {
    let cluster = Cluster::start();
    let [a] = cluster.nodes(["a"]);
    cluster.run("app", &guard(1));
    a.kill_sync();
    let record = a.path("etc/bpfapp/kubernetes.d/k8s_app.files/record.json");
    let (before, kept) = (a.files(), std::fs::read(&record).unwrap());
    std::fs::remove_file(&record).unwrap();
    std::fs::create_dir(&record).unwrap();
    a.start_sync();
    cluster.until("app", "Error", &["cannot read", "record.json"]);
    cluster.run("other", &guard(2));
    assert_eq!(a.wire.trail(), [1, 2]);
    assert!(before.iter().all(|file| a.path("etc/bpfapp/kubernetes.d").join(file).exists()));

    // It is not forgotten, even if the cluster no longer has it.
    a.kill_sync();
    set_ready(&a, "Unknown");
    cluster.delete("app");
    a.start_sync();
    a.until_ready();
    std::fs::remove_dir(&record).unwrap();
    files::put(&record, kept);
    a.wire.until_trail(&[2]);
}
