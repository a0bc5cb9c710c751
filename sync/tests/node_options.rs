//! The options of `manifests` that change the DaemonSet's pod.

use std::process::Command;

fn print(options: &[&str]) -> Option<String> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_bpfapp-sync"));
    let output = command.args(["manifests", "--without-crds"]).args(options).output().unwrap();
    output.status.success().then(|| String::from_utf8(output.stdout).unwrap())
}

#[test]
fn without_csi_nothing_is_privileged_or_sees_the_kubelet() {
    let (with, without) = (print(&[]).unwrap(), print(&["--without-csi"]).unwrap());
    for word in ["CSIDriver", "privileged: true", "kubelet", "/sys/fs/bpf"] {
        assert!(with.contains(word) && !without.contains(word), "{word}");
    }
}

#[test]
fn the_kubelets_directory_moves_everywhere_and_must_be_a_plain_absolute_path() {
    let moved = print(&["--kubelet-dir", "/data/kubelet"]).unwrap();
    assert_eq!(moved.replace("/data/kubelet", "/var/lib/kubelet"), print(&[]).unwrap());
    assert!(!moved.contains("/var/lib/kubelet"));
    for wrong in ["kubelet", "/$(NODE_NAME)"] {
        assert_eq!(print(&["--kubelet-dir", wrong]), None);
    }
}
